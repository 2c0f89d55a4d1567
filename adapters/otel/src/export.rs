//! An OTLP/HTTP exporter that the standard environment variables set up.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use opentelemetry::trace::TracerProvider;
use opentelemetry::{InstrumentationScope, Key};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use rolecast_core::Event;

use crate::{Traces, lock, setting};

/// How long a collector may hold up the end of the program.
const PATIENCE: Duration = Duration::from_secs(1);

/// Sends spans in batches from a thread of its own, so that no run waits for the collector.
///
/// Keep it until the program ends. Dropping it is [`Exporter::finish`] without the report.
pub struct Exporter {
    provider: SdkTracerProvider,
    traces: Traces,
    failure: Arc<OnceLock<String>>,
}

/// Keeps the first failure, which the batch processor drops.
#[derive(Debug)]
struct Watched(opentelemetry_otlp::SpanExporter, Arc<OnceLock<String>>);

impl SpanExporter for Watched {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        self.0.export(batch).await.inspect_err(|error| _ = self.1.set(error.to_string()))
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.0.set_resource(resource);
    }
}

/// Traces could not be set up or delivered. The message gives the remedy.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ExportError(String);

/// An exporter, if `OTEL_EXPORTER_OTLP_ENDPOINT` or `OTEL_EXPORTER_OTLP_TRACES_ENDPOINT` is set.
pub fn from_env() -> Result<Option<Exporter>, ExportError> {
    let otlp = |name| {
        setting(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or_else(|| setting(&format!("OTEL_EXPORTER_OTLP_{name}")))
    };
    let disabled = setting("OTEL_SDK_DISABLED").is_some_and(|value| value == "true")
        || setting("OTEL_TRACES_EXPORTER").is_some_and(|exporters| !exporters.contains("otlp"));
    let Some(endpoint) = otlp("ENDPOINT").filter(|_| !disabled) else { return Ok(None) };
    let invalid = |problem: &str| ExportError(format!("traces cannot be exported: {problem}"));
    if !endpoint.starts_with("http://") && !endpoint.starts_with("https://") {
        return Err(invalid("set OTEL_EXPORTER_OTLP_ENDPOINT to a URL, such as http://localhost:4318"));
    } else if otlp("PROTOCOL").is_some_and(|protocol| protocol == "grpc") {
        return Err(invalid("set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf, and use the collector's HTTP port"));
    }
    let (http, failure) = (opentelemetry_otlp::SpanExporter::builder().with_http().build(), Arc::default());
    let exporter = Watched(http.map_err(|error| invalid(&error.to_string()))?, Arc::clone(&failure));
    let provider = SdkTracerProvider::builder().with_resource(resource()).with_batch_exporter(exporter).build();
    let scope = InstrumentationScope::builder("rolecast").with_version(env!("CARGO_PKG_VERSION")).build();
    Ok(Some(Exporter { traces: Traces::new(provider.tracer_with_scope(scope)), provider, failure }))
}

fn resource() -> Resource {
    let detected = Resource::builder().build();
    let name = detected.get(&Key::new("service.name"));
    let is_named = name.is_some_and(|name| !name.as_str().starts_with("unknown_service"));
    if is_named { detected } else { Resource::builder().with_service_name("rolecast").build() }
}

impl Exporter {
    /// An observer for a runtime or a run.
    pub fn observer(&self) -> impl Fn(&Event) + Send + Sync + use<> {
        self.traces.observer()
    }

    /// What makes its spans.
    pub fn traces(&self) -> &Traces {
        &self.traces
    }

    /// Ends the spans of runs that were dropped, and sends all that is left. It blocks for a second at most.
    pub fn finish(self) -> Result<(), ExportError> {
        let failure = self.shut_down().err().map(|error| error.to_string()).or_else(|| self.failure.get().cloned());
        let Some(error) = failure else { return Ok(()) };
        Err(ExportError(format!("traces may be lost ({error}): check the collector at OTEL_EXPORTER_OTLP_ENDPOINT")))
    }

    fn shut_down(&self) -> OTelSdkResult {
        lock(&self.traces.open).clear();
        self.provider.shutdown_with_timeout(PATIENCE)
    }
}

impl Drop for Exporter {
    fn drop(&mut self) {
        let _ = self.shut_down();
    }
}
