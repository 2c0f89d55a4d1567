//! The process's one exporter of traces, if the environment configures any.

use std::sync::{Mutex, Once};

use rolecast::host::HostBuilder;
use rolecast::otel::{Exporter, from_env};

use crate::terminal;

static EXPORTER: Mutex<Option<Exporter>> = Mutex::new(None);
static WARNED: Once = Once::new();

pub fn attach(mut builder: HostBuilder) -> HostBuilder {
    let mut exporter = rolecast::lock(&EXPORTER);
    if exporter.is_none() {
        // The variables are often set for a whole machine, so a fault in them costs only the traces.
        *exporter = from_env().unwrap_or_else(|error| {
            WARNED.call_once(|| terminal::warning(&error.to_string()));
            None
        });
    }
    if let Some(exporter) = &*exporter {
        builder = builder.observer(exporter.observer());
    }
    builder
}

/// Puts a run that is about to start under its caller's span.
pub fn set_parent(run_id: &str, traceparent: Option<String>) {
    if let Some(traceparent) = traceparent
        && let Some(exporter) = &*rolecast::lock(&EXPORTER)
        && !exporter.traces().set_parent(run_id, &traceparent)
    {
        terminal::warning(&format!("run {run_id} gets a trace of its own, since its traceparent is not in W3C's form"));
    }
}

pub fn flush() {
    if let Some(Err(error)) = rolecast::lock(&EXPORTER).take().map(Exporter::finish) {
        terminal::warning(&error.to_string());
    }
}
