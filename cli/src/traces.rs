//! The process's one exporter of traces, if the environment configures any.

use std::sync::Mutex;

use anyhow::Result;
use rolecast::RuntimeBuilder;
use rolecast::otel::{Exporter, from_env};

use crate::terminal;

static EXPORTER: Mutex<Option<Exporter>> = Mutex::new(None);

pub fn attach(builder: RuntimeBuilder) -> Result<RuntimeBuilder> {
    let mut exporter = rolecast::lock(&EXPORTER);
    if exporter.is_none() {
        *exporter = from_env()?;
    }
    Ok(exporter.iter().map(Exporter::observer).fold(builder, RuntimeBuilder::observer))
}

pub fn flush() {
    if let Some(Err(error)) = rolecast::lock(&EXPORTER).take().map(Exporter::finish) {
        terminal::warning(&error.to_string());
    }
}
