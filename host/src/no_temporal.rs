//! Stands in for `temporal` in a build without that feature.

use std::sync::Arc;

use rolecast_core::journal::Journal;
use rolecast_core::{CancellationToken, Limits, Run, RunResult};

use crate::error::Result;
use crate::{Host, Setup};

pub(crate) type Connection = ();

const MISSING: &str =
    "this build has no Temporal: install it with `cargo install --locked --path cli --features temporal`";

impl Setup {
    /// Fails, since this build lacks the feature `temporal`.
    pub async fn temporal_runs(&self) -> Result<Arc<dyn Journal>> {
        Err(MISSING.into())
    }
}

impl Host {
    /// Fails, since this build lacks the feature `temporal`.
    pub async fn work(&self, _: CancellationToken) -> Result<()> {
        let () = self.temporal;
        Err(MISSING.into())
    }

    pub(crate) async fn finish_on_workers(&self, _: Run) -> Result<RunResult> {
        Err(MISSING.into())
    }

    pub(crate) async fn send_to_workers(&self, _: &str, _: String) -> Result<()> {
        Err(MISSING.into())
    }

    pub(crate) async fn runs_on_workers(&self) -> Result<&dyn Journal> {
        Err(MISSING.into())
    }

    pub(crate) async fn limits_on_workers(&self, _: &str) -> Result<Limits> {
        Err(MISSING.into())
    }
}
