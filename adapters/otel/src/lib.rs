//! Runs as OpenTelemetry traces, in the GenAI semantic conventions.
//!
//! [`from_env`] exports over OTLP/HTTP if the standard variables ask for it. [`Traces`] uses a tracer of your own.
//!
//! ```
//! # use rolecast_core::{Runtime, ScriptedModel};
//! # let model = ScriptedModel::new([]);
//! let traces = rolecast_otel::Traces::new(opentelemetry::global::tracer("my-app"));
//! let runtime = Runtime::builder(model).observer(traces.observer()).build()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod conventions;
mod export;
mod trace;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use lru::LruCache;
use opentelemetry::Context;
use opentelemetry::global::BoxedTracer;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{TraceContextExt, Tracer};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use rolecast_core::lock;
use rolecast_core::{Event, EventKind};

pub use export::{ExportError, Exporter, from_env};
use trace::Trace;

/// A dropped run sends no last event, so a run counts as abandoned after this long without one.
const MAX_SILENCE: Duration = Duration::from_secs(6 * 60 * 60);
/// Past this many open runs, the one that has been silent longest counts as abandoned.
const MAX_RUNS: usize = 16_384;

/// Turns events into spans. Clones share the runs that are open.
#[derive(Clone)]
pub struct Traces {
    tracer: Arc<BoxedTracer>,
    content: bool,
    open: Arc<Mutex<LruCache<Arc<str>, Open>>>,
    /// The spans of other processes, by the runs that are about to start under them.
    parents: Arc<Mutex<LruCache<String, Context>>>,
}

struct Open {
    heard: Instant,
    trace: Arc<Mutex<Trace>>,
}

impl Traces {
    /// Makes spans with `tracer`. A run's trace continues the span that is current when the run starts.
    pub fn new(tracer: impl Tracer<Span: Send + Sync + 'static> + Send + Sync + 'static) -> Self {
        let content = setting("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT");
        Self {
            tracer: Arc::new(BoxedTracer::new(Box::new(tracer))),
            content: matches!(content.as_deref(), Some("true" | "span_only" | "span_and_event")),
            open: Arc::new(Mutex::new(LruCache::unbounded())),
            parents: Arc::new(Mutex::new(LruCache::unbounded())),
        }
    }

    /// Sets whether spans hold tasks, replies, arguments, results and error messages.
    ///
    /// By default they do not, unless `OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT` asks for it.
    #[must_use]
    pub fn capture_content(self, content: bool) -> Self {
        Self { content, ..self }
    }

    /// Puts the next start or resume of a run under the span that a W3C `traceparent` names.
    ///
    /// It says whether the text is one. If not, the run begins a trace of its own.
    pub fn set_parent(&self, run_id: &str, traceparent: &str) -> bool {
        let headers = HashMap::from([("traceparent".to_owned(), traceparent.to_owned())]);
        let parent = TraceContextPropagator::new().extract_with_context(&Context::new(), &headers);
        let is_valid = parent.has_active_span();
        let mut parents = lock(&self.parents);
        // A run that is refused never comes for its parent.
        if parents.len() >= MAX_RUNS {
            parents.pop_lru();
        }
        parents.put(run_id.into(), parent);
        is_valid
    }

    /// An observer for a runtime or a run.
    pub fn observer(&self) -> impl Fn(&Event) + Send + Sync + use<> {
        let traces = self.clone();
        move |event| {
            if let Some(trace) = traces.trace_of(event) {
                lock(&trace).record(event);
            }
        }
    }

    fn trace_of(&self, event: &Event) -> Option<Arc<Mutex<Trace>>> {
        // Declared before the guard, so that their spans end with the lock released.
        let mut abandoned = Vec::new();
        let mut open = lock(&self.open);
        let starts = match &event.kind {
            EventKind::RunEnded { .. } => return open.pop(&event.run_id).map(|run| run.trace),
            EventKind::FrameStarted { depth, .. } => *depth == 0,
            // A run that is one tool call has no frame.
            EventKind::CallStarted { call, .. } => call == "0/1" && !open.contains(&event.run_id),
            _ => false,
        };
        let heard = Instant::now();
        if starts {
            while open.len() >= MAX_RUNS || open.peek_lru().is_some_and(|(_, run)| heard - run.heard > MAX_SILENCE) {
                abandoned.extend(open.pop_lru().map(|(_, run)| run));
            }
            let outer = lock(&self.parents).pop(&*event.run_id).unwrap_or_else(Context::current);
            let trace = Arc::new(Mutex::new(Trace::new(self.tracer.clone(), self.content, outer)));
            abandoned.extend(open.put(event.run_id.clone(), Open { heard, trace }));
        }
        let run = open.get_mut(&event.run_id)?;
        run.heard = heard;
        Some(run.trace.clone())
    }
}

/// An environment variable in lower case. An empty one counts as unset.
fn setting(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_lowercase()).filter(|value| !value.is_empty())
}
