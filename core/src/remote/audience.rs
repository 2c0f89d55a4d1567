//! Shows a client's observers the events of a run that works elsewhere.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::history::{Batch, EventBatch};
use super::wire::unpack;
use super::{RemoteError, Report};
use crate::error::Faults;
use crate::report::{Address, Event, EventKind, Observer, RunResult};

/// The observers of a submitted run, and how far they have come.
pub struct Audience {
    observers: Vec<Observer>,
    run_id: Arc<str>,
    /// The skill of the root's latest event.
    root_skill: Arc<str>,
    seen: usize,
}

impl Audience {
    pub(super) fn new(run_id: &str, observers: Vec<Observer>) -> Self {
        Self { observers, run_id: run_id.into(), root_skill: "".into(), seen: 0 }
    }

    /// Whether nobody wants events.
    pub fn is_empty(&self) -> bool {
        self.observers.is_empty()
    }

    /// What to give [`History::events`](super::History::events).
    pub fn seen(&self) -> usize {
        self.seen
    }

    /// Shows the events, and says whether there are more already.
    pub fn show(&mut self, batch: &EventBatch) -> Result<bool, RemoteError> {
        Ok(self.show_batch(unpack(batch.0.get())?))
    }

    /// Shows the last events, which the report has, and gives its result.
    pub fn conclude(mut self, report: &Report) -> Result<RunResult, Faults> {
        let (result, last_events) = report.result_and_events()?;
        self.show_batch(last_events);
        self.emit_for_root(|| EventKind::RunEnded { result: Box::new(result.clone()) });
        Ok(result)
    }

    fn show_batch(&mut self, Batch { pass_start, first, events, has_more }: Batch) -> bool {
        let missed = first.saturating_sub(self.seen.max(pass_start));
        if missed > 0 {
            let message = format!("{missed} earlier events are left out: a replay has them");
            self.emit_for_root(|| EventKind::Notice { message });
        }
        for event in events.iter().skip(self.seen.saturating_sub(first)) {
            if event.frame.is_root() {
                self.root_skill = event.skill.clone();
            }
            self.emit(event);
        }
        self.seen = self.seen.max(first + events.len());
        has_more
    }

    fn emit_for_root(&self, kind: impl FnOnce() -> EventKind) {
        if !self.is_empty() {
            let (run_id, skill) = (self.run_id.clone(), self.root_skill.clone());
            self.emit(&Event { run_id, frame: Address::root(), skill, recalled: false, kind: kind() });
        }
    }

    fn emit(&self, event: &Event) {
        for observer in &self.observers {
            // As in a local run, an observer cannot stop it by panicking.
            let _ = catch_unwind(AssertUnwindSafe(|| observer(event)));
        }
    }
}
