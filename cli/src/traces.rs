//! The process's one exporter of traces, if the environment configures any.

use std::sync::Mutex;

use anyhow::Result;
use rolecast::host::HostBuilder;
use rolecast::otel::{Exporter, from_env};

use crate::terminal;

static EXPORTER: Mutex<Option<Exporter>> = Mutex::new(None);

pub fn attach(mut builder: HostBuilder) -> Result<HostBuilder> {
    let mut exporter = rolecast::lock(&EXPORTER);
    if exporter.is_none() {
        *exporter = from_env()?;
    }
    if let Some(exporter) = &*exporter {
        builder = builder.observer(exporter.observer());
    }
    Ok(builder)
}

pub fn flush() {
    if let Some(Err(error)) = rolecast::lock(&EXPORTER).take().map(Exporter::finish) {
        terminal::warning(&error.to_string());
    }
}
