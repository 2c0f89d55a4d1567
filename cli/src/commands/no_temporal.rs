//! Stands in for `temporal` in a build without that feature.

use anyhow::{Result, bail};

use super::drive::Output;
use crate::app::App;

pub async fn finish(app: &App, _: rolecast::Run, _: Output) -> Result<u8> {
    worker(app).await
}

pub async fn worker(_: &App) -> Result<u8> {
    bail!("this build has no Temporal: install it with `cargo install --locked --path cli --features temporal`")
}
