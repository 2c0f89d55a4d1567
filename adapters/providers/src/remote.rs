//! The retry loop around one wire format.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rolecast_core::model::{BoxFuture, Delta, ModelError, Progress, Reply, Request};
use rolecast_core::{ErrorKind, Model, Usage};
use tokio::time::Instant;

use crate::failure::{Failure, Kind};
use crate::omitted::Omitted;
use crate::tiers::Tiers;
use crate::transport::Transport;
use crate::wire::{self, Api, Extra, Format, Options, PER_REQUEST};
use crate::{Provider, truncation};

/// A server that refuses connections is more likely down than busy, so people hear of it soon.
const ATTEMPTS_WHEN_UNREACHABLE: u32 = 3;
const LONGEST_BACKOFF: Duration = Duration::from_secs(20);
/// A server that asks for a longer wait has failed for good: the run can be resumed later.
const LONGEST_DELAY: Duration = Duration::from_secs(180);
/// A reply that is still not whole after this many further requests counts as cut.
const MAX_CONTINUATIONS: usize = 16;

/// A model behind an HTTP API. Make one with [`Provider`].
pub struct RemoteModel {
    name: String,
    pub(crate) settings: Provider,
    transport: Transport,
    pub(crate) first_party: bool,
    /// The [`Extra`]s that the server has refused.
    refused: AtomicU32,
    /// When the server is busy, all frames of the caller that was told wait. A gateway may limit each caller on their
    /// own, so the others go on.
    quiet_until: Mutex<HashMap<Option<String>, Instant>>,
    tiers: Tiers,
}

impl RemoteModel {
    pub(crate) fn new(settings: Provider, transport: Transport, first_party: bool) -> Self {
        Self {
            name: settings.name(),
            // Chat Completions is spoken only by imitators.
            first_party: first_party && settings.api != Api::Chat,
            settings,
            transport,
            refused: AtomicU32::new(0),
            quiet_until: Mutex::default(),
            tiers: Tiers::default(),
        }
    }

    pub(crate) fn on_same_server(&self, settings: Provider) -> Option<Self> {
        let transport = self.transport.with_url(settings.url().ok()?);
        Some(Self::new(settings, transport, self.first_party))
    }

    async fn persist<F: Format>(&self, request: Request<'_>, progress: Progress<'_>) -> Result<Reply, ModelError> {
        let mut attempt = 0;
        let mut given_up = 0;
        loop {
            while let Some(until) = self.end_of_quiet(request.caller) {
                Box::pin(tokio::time::sleep_until(until + self.settings.first_backoff.mul_f64(fastrand::f64() / 2.0)))
                    .await;
            }
            let omitted = Omitted::of(given_up);
            let messages = omitted.apply(request.messages, &self.name);
            let mut options = Options {
                request,
                settings: &self.settings,
                first_party: self.first_party,
                refused: self.refused.load(Ordering::Relaxed) | given_up,
                continuation: None,
            };
            options.request.messages = &messages;
            let failure = match self.attempt::<F>(&options, progress).await {
                Ok(mut reply) => {
                    // Only a reply shows that a refusal was read rightly.
                    self.refused.fetch_or(given_up & !PER_REQUEST, Ordering::Relaxed);
                    omitted.note_in(&mut reply.message, &self.name);
                    return self.checked(reply, request, progress);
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
            let shown = failure.shown(self.credentials());
            progress(Delta::Retry(&format!("{}: {shown}. Trying again in {:.1} s.", self.name, wait.as_secs_f32())));
            if failure.kind == Kind::Busy || failure.delay.is_some() {
                self.keep_quiet(request.caller, wait);
            } else {
                Box::pin(tokio::time::sleep(wait)).await;
            }
        }
    }

    /// One try at a reply. It reports the tokens that the reply will not hold.
    async fn attempt<F: Format>(&self, options: &Options<'_>, progress: Progress<'_>) -> Result<Reply, Failure> {
        let mut format = F::default();
        let mut continuation = None;
        let mut continuations = 0;
        let (streamed, usage) = loop {
            let options = Options { continuation: continuation.as_deref(), ..*options };
            let streamed = self.transport.stream(F::body(&options), |event| format.absorb(event, progress)).await;
            let usage = self.priced(format.usage(), format.cache_writes());
            if streamed.is_err() || continuations == MAX_CONTINUATIONS {
                break (streamed, usage);
            }
            let Some(token) = format.take_continuation() else { break (streamed, usage) };
            continuation = Some(token);
            continuations += 1;
            report_spent(usage, progress).await;
        };
        let failure = match streamed.map(|done| format.finish(done, progress)) {
            Ok(Ok(reply)) => return Ok(Reply { usage, ..reply }),
            Ok(Err(failure)) if failure.kind == Kind::Overflow => {
                // No retry follows that would take back the text.
                progress(Delta::Retry(&format!("{}: {failure}.", self.name)));
                failure
            }
            Ok(Err(failure)) | Err(failure) => failure,
        };
        report_spent(usage, progress).await;
        Err(failure)
    }

    /// The user's prices come first, then the cost that the server gave, then the known prices.
    fn priced(&self, mut usage: Usage, cache_writes: u64) -> Usage {
        let by_user = self.settings.prices.get(&self.name).map(|prices| prices.of(usage, cache_writes));
        let by_table = self.settings.known.map(|known| known.prices(usage.input_tokens).of(usage, cache_writes));
        usage.cost = by_user.or(usage.cost).or(by_table);
        usage
    }

    /// Makes up for what some servers do not say of their reply.
    fn checked(&self, mut reply: Reply, request: Request<'_>, progress: Progress<'_>) -> Result<Reply, ModelError> {
        wire::restore_names(&mut reply.message.calls, request.tools);
        if self.settings.api == Api::Responses && !self.first_party {
            // llama.cpp calls a reply complete when it has run into the limit.
            reply.truncated |= self.settings.max_output_tokens.map(u64::from) == Some(reply.usage.output_tokens);
        }
        if self.is_ollama()
            && let Err(message) = truncation::check(&self.name, request, &mut reply)
        {
            // This takes back the text that was streamed. The frame then compacts, if it can.
            progress(Delta::Retry(&message));
            progress(Delta::Spent(reply.usage));
            return Err(ModelError::new(message).with_kind(ErrorKind::Overflow));
        }
        Ok(reply)
    }

    /// The key, and the values of the headers whose names suggest one.
    fn credentials(&self) -> impl Iterator<Item = &String> {
        let is_secret =
            |name: &str| ["auth", "key", "token", "secret", "cookie"].iter().any(|word| name.contains(word));
        let headers = self.settings.headers.iter().filter(move |(name, _)| is_secret(&name.to_lowercase()));
        self.settings.key.iter().chain(headers.map(|(_, value)| value))
    }

    /// People also reach Ollama through the `openai` preset, on its usual port.
    fn is_ollama(&self) -> bool {
        self.settings.preset.name == "ollama" || self.transport.origin.ends_with(":11434")
    }

    fn end_of_quiet(&self, caller: Option<&str>) -> Option<Instant> {
        let until = *rolecast_core::lock(&self.quiet_until).get(&caller.map(Into::into))?;
        (until > Instant::now()).then_some(until)
    }

    fn keep_quiet(&self, caller: Option<&str>, wait: Duration) {
        let now = Instant::now();
        let mut by_caller = rolecast_core::lock(&self.quiet_until);
        by_caller.retain(|_, until| *until > now);
        let until = by_caller.entry(caller.map(Into::into)).or_insert(now);
        *until = (*until).max(now + wait);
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
        let (name, origin, shown) = (&self.name, &self.transport.origin, failure.shown(self.credentials()));
        let message = match failure.kind {
            Kind::Overflow => format!("{name}: {shown}."),
            Kind::Unreachable => {
                format!("{name} cannot be reached at {origin}: {shown}. Start the server, or correct the base URL.")
            }
            Kind::BadKey => {
                let variable = self.settings.key_variable.unwrap_or(self.settings.preset.key_variables[0]);
                format!("{name} refused the key: {shown}. Check {variable}.")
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

async fn report_spent(usage: Usage, progress: Progress<'_>) {
    if !usage.is_zero() {
        progress(Delta::Spent(usage));
        // The run may now be over its limit, and must have the chance to stop the next request.
        tokio::task::yield_now().await;
    }
}

impl Model for RemoteModel {
    fn name(&self) -> &str {
        &self.name
    }

    fn context_window(&self) -> Option<u64> {
        self.settings.context_window.or(self.settings.known.map(|known| known.context))
    }

    fn secrets(&self) -> Vec<String> {
        // A short key is a placeholder for a server that needs none, and blanking it would garble results.
        self.credentials().filter(|key| key.len() >= 12).cloned().collect()
    }

    fn tier(&self, name: &str) -> Option<Arc<dyn Model>> {
        self.tiers.get(self, name)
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
