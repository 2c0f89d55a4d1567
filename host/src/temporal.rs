//! The Temporal server that the settings name.

use rolecast_core::{Faults, Limits};
use rolecast_temporal::{Options, Temporal};

use crate::Setup;
use crate::error::Result;

impl Setup {
    /// How a client or a worker reaches the Temporal server.
    pub fn temporal_options(&self) -> Result<Options> {
        let settings = &self.settings;
        let address = settings.temporal.clone().ok_or("name the server, as in --temporal 127.0.0.1:7233")?;
        let folder = settings.temporal_folder.clone().unwrap_or_else(|| self.home.join("temporal"));
        let mut options = Options::new(address, folder);
        if let Some(namespace) = &settings.temporal_namespace {
            options.namespace = namespace.clone();
        }
        if let Some(queue) = &settings.temporal_queue {
            options.task_queue = queue.clone();
        }
        Ok(options)
    }

    /// A resume that changes one limit needs these, so that it keeps the others.
    pub(crate) async fn limits_on_workers(&self, run_id: &str) -> Result<Limits> {
        let options = self.temporal_options()?;
        let limits = async { Temporal::connect(options).await?.limits(run_id).await }.await;
        limits.map_err(|error| Faults::new(error.kind(), error.to_string()))
    }
}
