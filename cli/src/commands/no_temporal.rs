//! Stands in for `temporal` in a build without that feature.

use anyhow::{Result, bail};
use rolecast::host::Setup;
use rolecast::{Host, Run};

use super::drive::Output;

const MISSING: &str =
    "this build has no Temporal: install it with `cargo install --locked --path cli --features temporal`";

pub async fn finish(_: &Host, _: Run, _: Output, _: bool) -> Result<u8> {
    bail!(MISSING)
}

pub async fn worker(_: Setup) -> Result<u8> {
    bail!(MISSING)
}
