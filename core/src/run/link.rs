//! Steers, cancels and follows a run that another process holds. The journal carries the requests and the replies.

use std::future::ready;
use std::sync::Arc;

use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::handle::too_late;
use super::history::check_owner;
use super::{Run, RunHandle, Runtime};
use crate::error::{ErrorKind, Faults};
use crate::helpers::from_deep_json;
use crate::journal::{Journal, JournalError, Responder, RunSummary};
use crate::permission::Caller;
use crate::report::{EventKind, EventLog, NumberedEvent, RunResult};

const MAX_EVENTS_IN_A_REPLY: usize = 256;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Request {
    Send(String),
    Cancel,
    Follow(Option<String>),
}

/// The first reply says whether the holder has taken the request. Only the later ones have events.
type Reply = Result<Vec<NumberedEvent>, (ErrorKind, String)>;
type Batches = BoxStream<'static, Result<Vec<NumberedEvent>, Faults>>;

/// A run in the journal, whichever process is working on it. [`Runtime::link`] gives one.
///
/// To reach a run at work, the journal must be one that [carries requests](Journal::carries_requests), as PostgreSQL
/// does. With any journal, a run that has ended can be followed, and one that waits can be cancelled.
///
/// ```no_run
/// # use futures::TryStreamExt;
/// # async fn example(runtime: rolecast_core::Runtime) -> Result<(), rolecast_core::Faults> {
/// let run = runtime.link("job-17").caller(rolecast_core::Caller::new("ann"));
/// run.send("Use metric units.").await?;
/// let mut events = run.follow(None).await?;
/// while let Some(next) = events.try_next().await? {
///     println!("{}: {:?}", next.id, next.event.kind);
/// }
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct RunLink {
    runtime: Runtime,
    run_id: String,
    caller: Caller,
}

impl Runtime {
    /// Reaches a journaled run by its id, to steer, cancel or follow it from any replica.
    pub fn link(&self, run_id: impl Into<String>) -> RunLink {
        RunLink { runtime: self.clone(), run_id: run_id.into(), caller: Caller::default() }
    }
}

impl RunLink {
    /// Says who asks. Another caller's run is refused as [`ErrorKind::Forbidden`].
    #[must_use]
    pub fn caller(self, caller: Caller) -> Self {
        Self { caller, ..self }
    }

    /// Steers the run, as [`RunHandle::send`] does.
    pub async fn send(&self, text: impl Into<String>) -> Result<(), Faults> {
        self.ask_holder(Request::Send(text.into())).await?.map(drop).ok_or_else(too_late)
    }

    /// Cancels the run if it is at work, waits on a person or was interrupted, and gives the result that it then has.
    pub async fn cancel(&self) -> Result<RunResult, Faults> {
        if let Some(until_the_end) = self.ask_holder(Request::Cancel).await? {
            until_the_end.try_collect::<Vec<_>>().await?;
        }
        if self.summary().await?.is_unfinished() {
            return self.runtime.abandon(&self.run_id, &self.caller).await;
        }
        self.result().await
    }

    /// The result of a run that has ended.
    pub async fn result(&self) -> Result<RunResult, Faults> {
        self.replay().await?.finish().await
    }

    /// The run's events after the one with this id, or else from its start. The last holds the result.
    ///
    /// The ids change when the run ends or is resumed, and an earlier id then gives all events again. The stream ends
    /// with an error if the run's process dies.
    pub async fn follow(
        &self,
        last_id: Option<&str>,
    ) -> Result<BoxStream<'static, Result<NumberedEvent, Faults>>, Faults> {
        if let Some(batches) = self.ask_holder(Request::Follow(last_id.map(Into::into))).await? {
            let events = batches.map_ok(|batch| stream::iter(batch).map(Ok)).try_flatten().boxed();
            return Ok(to_the_end(events, self.interrupted()));
        }
        let events = self.replay().await?.stream().await?.zip(stream::iter(1..));
        // A replay gives the same events each time, until a resume adds to them.
        let last = self.journal()?.read_last(&self.run_id).await?;
        let pass = format!("{:x}", last.map_or(0, |record| record.span().to));
        let seen = NumberedEvent::count_seen(&pass, last_id);
        Ok(events.skip(seen).map(move |(event, number)| Ok(NumberedEvent::new(&pass, number, Arc::new(event)))).boxed())
    }

    fn journal(&self) -> Result<&dyn Journal, Faults> {
        self.runtime.0.journal.as_deref().ok_or_else(|| "to reach a run by its id, use a journal".into())
    }

    async fn summary(&self) -> Result<RunSummary, Faults> {
        let summary = RunSummary::of(self.journal()?, &self.run_id).await?;
        check_owner(&self.run_id, summary.caller.as_deref(), self.caller.id())?;
        Ok(summary)
    }

    async fn replay(&self) -> Result<Run, Faults> {
        let summary = self.summary().await?;
        if summary.is_running() {
            return Err(JournalError::busy_run(&self.run_id).into());
        }
        if !summary.has_ended() {
            return Err(self.interrupted());
        }
        let mut run = self.runtime.replay(&self.run_id).caller(self.caller.clone());
        run.unobserved = true;
        Ok(run)
    }

    /// The replies after the first. There are none if the run is not at work.
    async fn ask_holder(&self, request: Request) -> Result<Option<Batches>, Faults> {
        if !self.summary().await?.is_running() {
            return Ok(None);
        }
        let replies = self.journal()?.ask_holder(&self.run_id, to_json(&request)).await?;
        let mut batches = replies.map(|reply| read_reply(&reply?)).boxed();
        Ok(batches.try_next().await?.map(|_| batches))
    }

    fn interrupted(&self) -> Faults {
        let message =
            format!("the process that worked on run {} has stopped: resume the run, or cancel it", self.run_id);
        Faults::new(ErrorKind::Conflict, message)
    }
}

/// Ends with the event that has the result, or else with an error.
fn to_the_end(
    events: BoxStream<'static, Result<NumberedEvent, Faults>>,
    cut_off: Faults,
) -> BoxStream<'static, Result<NumberedEvent, Faults>> {
    let rest = stream::unfold(Some((events, cut_off)), async |state| {
        let (mut events, cut_off) = state?;
        let next = events.next().await.unwrap_or_else(|| Err(cut_off.clone()));
        let goes_on = next.as_ref().is_ok_and(|next| !matches!(next.event.kind, EventKind::RunEnded { .. }));
        Some((next, goes_on.then_some((events, cut_off))))
    });
    rest.boxed()
}

fn to_json(value: &impl Serialize) -> String {
    // Events have string keys alone, so this cannot fail.
    serde_json::to_string(value).unwrap_or_default()
}

fn read_reply(json: &str) -> Result<Vec<NumberedEvent>, Faults> {
    let reply: Reply = from_deep_json(json.as_bytes()).map_err(other_version)?;
    reply.map_err(|(kind, message)| Faults::new(kind, message))
}

fn other_version(error: serde_json::Error) -> Faults {
    let message = format!("a replica's message cannot be read ({error}): use one version for all replicas");
    Faults::new(ErrorKind::Unavailable, message)
}

/// The holder's end.
#[derive(Clone)]
struct Controls {
    handle: RunHandle,
    cancel: CancellationToken,
    events: EventLog,
}

impl Run {
    /// What answers other processes for this run, if the journal would bring their requests.
    pub(super) fn responder(&mut self, journal: &dyn Journal) -> Option<Responder> {
        if !journal.carries_requests() {
            return None;
        }
        // The application's token may stop other runs too.
        let cancel = self.cancel.as_ref().map(CancellationToken::child_token).unwrap_or_default();
        self.cancel = Some(cancel.clone());
        let controls = Controls { handle: self.handle(), cancel, events: self.event_log() };
        Some(Arc::new(move |request| controls.clone().respond(request).map(|reply| to_json(&reply)).boxed()))
    }
}

impl Controls {
    fn respond(self, request: &str) -> BoxStream<'static, Reply> {
        let refusal = |faults: Faults| (faults.kind(), faults.to_string());
        let taken = stream::once(ready(Ok(Vec::new())));
        match serde_json::from_str(request) {
            Err(error) => stream::once(ready(Err(refusal(other_version(error))))).boxed(),
            Ok(Request::Send(text)) => {
                self.handle.send(text).map(move |sent| sent.map(|()| Vec::new()).map_err(refusal)).into_stream().boxed()
            }
            Ok(Request::Cancel) => {
                self.cancel.cancel();
                taken.chain(async move { self.events.result().await }.map(|_| Ok(Vec::new())).into_stream()).boxed()
            }
            Ok(Request::Follow(last_id)) => {
                let batches = self.events.follow(last_id.as_deref()).ready_chunks(MAX_EVENTS_IN_A_REPLY);
                taken.chain(batches.map(Ok)).boxed()
            }
        }
    }
}
