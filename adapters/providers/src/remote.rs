//! The retry loop around one wire format.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;

use rolecast_core::model::{BoxFuture, Delta, ModelError, Progress, Reply, Request};
use rolecast_core::{ErrorKind, Model};
use tokio::time::Instant;

use crate::failure::{Failure, Kind};
use crate::transport::Transport;
use crate::wire::{self, Api, Extra, Format, Options, PER_REQUEST};
use crate::{Provider, truncation};

/// A server that refuses connections is more likely down than busy, so people hear of it soon.
const ATTEMPTS_WHEN_UNREACHABLE: u32 = 3;
const LONGEST_BACKOFF: Duration = Duration::from_secs(20);
/// A server that asks for a longer wait has failed for good: the run can be resumed later.
const LONGEST_DELAY: Duration = Duration::from_secs(180);

/// A model behind an HTTP API. Make one with [`Provider`].
pub struct RemoteModel {
    name: String,
    pub(crate) settings: Provider,
    transport: Transport,
    pub(crate) first_party: bool,
    /// The [`Extra`]s that the server has refused.
    refused: AtomicU16,
    /// When the server is busy, every frame that uses it waits, not only the one that was told.
    quiet_until: Mutex<Option<Instant>>,
}

impl RemoteModel {
    pub(crate) fn new(settings: Provider, transport: Transport, first_party: bool) -> Self {
        Self {
            name: settings.name(),
            // Chat Completions is spoken only by imitators.
            first_party: first_party && settings.api != Api::Chat,
            settings,
            transport,
            refused: AtomicU16::new(0),
            quiet_until: Mutex::default(),
        }
    }

    async fn persist<F: Format>(&self, request: Request<'_>, progress: Progress<'_>) -> Result<Reply, ModelError> {
        let (Provider { model, max_output_tokens, .. }, mut attempt, mut given_up) = (&self.settings, 0, 0);
        loop {
            while let Some(until) = self.quiet(None) {
                Box::pin(tokio::time::sleep_until(until + self.settings.first_backoff.mul_f64(fastrand::f64() / 2.0)))
                    .await;
            }
            let (refused, first_party) = (self.refused.load(Ordering::Relaxed) | given_up, self.first_party);
            let options = Options { request, model, max_output_tokens: *max_output_tokens, first_party, refused };
            let mut format = F::default();
            let streamed = self.transport.stream(F::body(&options), |event| format.absorb(event, progress)).await;
            let cache_writes = format.cache_writes();
            let failure = match streamed.and_then(|done| format.finish(done)) {
                Ok(mut reply) => {
                    wire::restore_names(&mut reply.message.calls, request.tools);
                    if self.settings.api == Api::Responses && !first_party {
                        // llama.cpp calls a reply complete when it has run into the limit.
                        reply.truncated |=
                            max_output_tokens.is_some_and(|most| reply.usage.output_tokens == u64::from(most));
                    }
                    reply.usage.cost = self.settings.prices.map(|prices| prices.of(reply.usage, cache_writes));
                    // Only a reply shows that a refusal was read rightly.
                    self.refused.fetch_or(given_up & !PER_REQUEST, Ordering::Relaxed);
                    if self.is_ollama()
                        && let Err(message) = truncation::check(&self.name, request, &mut reply)
                    {
                        // This takes back the text that was streamed. The frame then compacts, if it can.
                        progress(Delta::Retry(&message));
                        return Err(ModelError::new(message).with_kind(ErrorKind::Overflow));
                    }
                    return Ok(reply);
                }
                Err(failure) => failure,
            };
            if let Some((extra, name)) = Extra::refused_in(&failure, &options, F::EXTRAS) {
                given_up |= extra.bit();
                progress(Delta::Retry(&format!("{} refused {name}. Trying again without.", self.name)));
                continue;
            }
            attempt += 1;
            let wait = self.wait_after(&failure, attempt).ok_or_else(|| self.explain(&failure, attempt))?;
            let shown = failure.shown(self.settings.key.as_deref());
            progress(Delta::Retry(&format!("{}: {shown}. Trying again in {:.1} s.", self.name, wait.as_secs_f32())));
            if failure.kind == Kind::Busy || failure.delay.is_some() {
                self.quiet(Some(Instant::now() + wait));
            } else {
                Box::pin(tokio::time::sleep(wait)).await;
            }
        }
    }

    /// People also reach Ollama through the `openai` preset, on its usual port.
    fn is_ollama(&self) -> bool {
        self.settings.preset.name == "ollama" || self.transport.origin.ends_with(":11434")
    }

    /// The end of the quiet time, extended to `at_least`, unless it has passed.
    fn quiet(&self, at_least: Option<Instant>) -> Option<Instant> {
        let mut until = rolecast_core::lock(&self.quiet_until);
        *until = (*until).max(at_least).filter(|until| *until > Instant::now());
        *until
    }

    fn wait_after(&self, failure: &Failure, attempt: u32) -> Option<Duration> {
        let attempts = match failure.kind {
            Kind::Passing | Kind::Busy => self.settings.attempts,
            Kind::Unreachable => self.settings.attempts.min(ATTEMPTS_WHEN_UNREACHABLE),
            _ => 1,
        };
        let backoff = self.settings.first_backoff.saturating_mul(1 << (attempt - 1).min(16)).min(LONGEST_BACKOFF);
        let wait = failure.delay.unwrap_or_default().max(backoff.mul_f64(0.5 + fastrand::f64() / 2.0));
        (attempt < attempts && wait <= LONGEST_DELAY).then_some(wait)
    }

    fn explain(&self, failure: &Failure, attempts: u32) -> ModelError {
        let (name, origin, shown) = (&self.name, &self.transport.origin, failure.shown(self.settings.key.as_deref()));
        let message = match failure.kind {
            Kind::Overflow => format!("{name}: {shown}."),
            Kind::Unreachable => {
                format!("{name} cannot be reached at {origin}: {shown}. Start the server, or correct the base URL.")
            }
            Kind::BadKey => {
                format!("{name} refused the key: {shown}. Check {}.", self.settings.preset.key_variables[0])
            }
            Kind::Spent => format!("{name} has no quota left: {shown}. Add credit, or use another model."),
            Kind::NotFound => {
                format!("{name} is not served at {origin}: {shown}. Check the model's name and the base URL.")
            }
            Kind::Refused => format!("{name} refused the request: {shown}."),
            Kind::Passing | Kind::Busy => match failure.delay.filter(|delay| *delay > LONGEST_DELAY) {
                Some(delay) => {
                    format!("{name} is busy: {shown}. Try again in {} minutes.", delay.as_secs().div_ceil(60))
                }
                None => format!("{name} gave no reply by try {attempts}: {shown}. Try again later."),
            },
        };
        ModelError::new(message).with_kind(failure.kind.into())
    }
}

impl Model for RemoteModel {
    fn name(&self) -> &str {
        &self.name
    }

    fn context_window(&self) -> Option<u64> {
        self.settings.context_window
    }

    fn secrets(&self) -> Vec<String> {
        // A short key is a placeholder for a server that needs none, and blanking it would garble results.
        self.settings.key.iter().filter(|key| key.len() >= 12).cloned().collect()
    }

    fn complete<'a>(
        &'a self,
        request: Request<'a>,
        progress: Progress<'a>,
    ) -> BoxFuture<'a, Result<Reply, ModelError>> {
        match self.settings.api {
            Api::Chat => Box::pin(self.persist::<wire::Chat>(request, progress)),
            Api::Responses => Box::pin(self.persist::<wire::Responses>(request, progress)),
            Api::Anthropic => Box::pin(self.persist::<wire::Anthropic>(request, progress)),
            Api::Gemini => Box::pin(self.persist::<wire::Gemini>(request, progress)),
        }
    }
}
