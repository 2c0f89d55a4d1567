//! A run's events with ids, for readers that come late or lose their connection.

use std::collections::VecDeque;
use std::sync::Arc;

use futures::{Stream, stream};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::{Event, EventKind, Observer, RunResult};
use crate::helpers::random_id;

/// A log keeps the latest events, and so many of them.
const MAX_EVENTS: usize = 100_000;

/// An event, and the id after which a reader can go on.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NumberedEvent {
    /// `PASS.NUMBER`. The pass differs for each start or resume of the run, and numbers count its events from 1.
    pub id: String,
    /// What happened.
    pub event: Arc<Event>,
}

impl NumberedEvent {
    pub(crate) fn new(pass: &str, number: usize, event: Arc<Event>) -> Self {
        Self { id: format!("{pass}.{number}"), event }
    }

    /// How many events of this pass a reader has had. With the id of another pass, it must begin again.
    pub(crate) fn count_seen(pass: &str, last_id: Option<&str>) -> usize {
        last_id.and_then(|id| id.strip_prefix(pass)?.strip_prefix('.')?.parse().ok()).unwrap_or(0)
    }
}

/// The latest 100,000 events of a run. [`Run::event_log`](crate::Run::event_log) gives one, and clones are cheap.
#[derive(Clone)]
pub struct EventLog {
    pass: Arc<str>,
    kept: watch::Receiver<Kept>,
}

#[derive(Default)]
struct Kept {
    /// How many were dropped from the front.
    dropped: usize,
    events: VecDeque<Arc<Event>>,
}

impl Kept {
    fn push(&mut self, event: &Event) {
        if self.events.len() == MAX_EVENTS {
            self.events.pop_front();
            self.dropped += 1;
        }
        self.events.push_back(Arc::new(event.clone()));
    }

    fn count(&self) -> usize {
        self.dropped + self.events.len()
    }

    fn result(&self) -> Option<&RunResult> {
        if let EventKind::RunEnded { result } = &self.events.back()?.kind { Some(result) } else { None }
    }
}

impl EventLog {
    /// A log, and the observer that fills it.
    pub(crate) fn new() -> (Self, Observer) {
        let (writer, kept) = watch::channel(Kept::default());
        let observer = Arc::new(move |event: &Event| {
            // A command in the background may still report after the end.
            if writer.borrow().result().is_none() {
                writer.send_modify(|kept| kept.push(event));
            }
        });
        (Self { pass: random_id().into(), kept }, observer)
    }

    /// Whether the run has its result.
    pub fn has_ended(&self) -> bool {
        self.kept.borrow().result().is_some()
    }

    /// Waits for the run's result. There is none if the run is dropped, or fails to start.
    pub async fn result(&self) -> Option<RunResult> {
        self.kept.clone().wait_for(|kept| kept.result().is_some()).await.ok()?.result().cloned()
    }

    /// The events after the one with this id, or else from the start, until the run ends. A gap shows in the ids.
    pub fn follow(&self, last_id: Option<&str>) -> impl Stream<Item = NumberedEvent> + Send + use<> {
        let seen = NumberedEvent::count_seen(&self.pass, last_id);
        stream::unfold((self.clone(), seen), async |(mut log, seen)| {
            let kept = log.kept.wait_for(|kept| kept.count() > seen || kept.result().is_some()).await.ok()?;
            let index = seen.max(kept.dropped);
            let event = kept.events.get(index - kept.dropped)?.clone();
            drop(kept);
            Some((NumberedEvent::new(&log.pass, index + 1, event), (log, index + 1)))
        })
    }
}
