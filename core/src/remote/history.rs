//! The records and events of a driver's one run. The engine makes them durable, by giving the driver the same results
//! again.

use std::collections::HashMap;
use std::future::ready;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::RemoteError;
use super::wire::{pack, unpack};
use crate::helpers::lock;
use crate::journal::{Journal, JournalFuture, Record, RunLog, Span};
use crate::report::{Address, Event, EventKind};

const MAX_EVENTS_IN_A_BATCH: usize = 256;

/// What a run has done so far. [`Driver::history`](super::Driver::history) gives it, and clones share it.
#[derive(Clone, Default)]
pub struct History(Arc<Mutex<Kept>>);

#[derive(Default)]
struct Kept {
    records: Vec<Record>,
    /// Those since the start or the latest resume, which first recalls the earlier ones.
    events: Vec<Event>,
    events_before_resume: usize,
    /// The engine's time. This machine's clock would date a replayed run wrongly.
    now_ms: u64,
    /// When the jobs that are out were made.
    began_ms: HashMap<Address, u64>,
}

/// A run's journal so far.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Records(Box<RawValue>);

impl Records {
    /// The records, in order.
    pub fn read(&self) -> Result<Vec<Record>, RemoteError> {
        unpack(self.0.get())
    }
}

/// Some of a run's events, for an [`Audience`](super::Audience).
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct EventBatch(pub(super) Box<RawValue>);

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Batch {
    /// The number of the first event since the start or the latest resume.
    pub pass_start: usize,
    /// The number of the first of `events`.
    pub first: usize,
    pub events: Vec<Event>,
    pub has_more: bool,
}

impl History {
    /// The next events for a reader that has had `seen` of them.
    pub fn events(&self, seen: usize) -> EventBatch {
        EventBatch(pack(&self.batch(seen)))
    }

    /// The run's journal.
    pub fn records(&self) -> Records {
        Records(pack(&lock(&self.0).records))
    }

    fn batch(&self, seen: usize) -> Batch {
        let kept = lock(&self.0);
        let pass_start = kept.events_before_resume;
        let first = seen.max(pass_start);
        let mut rest = kept.events.iter().skip(first - pass_start);
        let events = rest.by_ref().take(MAX_EVENTS_IN_A_BATCH).cloned().collect();
        Batch { pass_start, first, events, has_more: rest.next().is_some() }
    }

    pub(super) fn latest_events(&self) -> Batch {
        let count = {
            let kept = lock(&self.0);
            kept.events_before_resume + kept.events.len()
        };
        self.batch(count.saturating_sub(MAX_EVENTS_IN_A_BATCH))
    }

    pub(super) fn all_records(&self) -> Vec<Record> {
        lock(&self.0).records.clone()
    }

    pub(super) fn set_time(&self, now_ms: u64) {
        lock(&self.0).now_ms = now_ms;
    }

    pub(super) fn begin_job(&self, address: &Address) {
        let kept = &mut *lock(&self.0);
        kept.began_ms.insert(address.clone(), kept.now_ms);
    }

    pub(super) fn begin_pass(&self) {
        let kept = &mut *lock(&self.0);
        kept.events_before_resume += kept.events.drain(..).count();
    }

    /// The client makes the last event itself, from the report.
    pub(super) fn observe(&self, event: &Event) {
        if !matches!(event.kind, EventKind::RunEnded { .. }) {
            lock(&self.0).events.push(event.clone());
        }
    }
}

impl Journal for History {
    fn create<'a>(&'a self, run_id: &'a str) -> JournalFuture<'a, Box<dyn RunLog>> {
        self.reopen(run_id)
    }

    fn reopen<'a>(&'a self, _: &'a str) -> JournalFuture<'a, Box<dyn RunLog>> {
        Box::pin(ready(Ok(Box::new(self.clone()) as _)))
    }

    fn read<'a>(&'a self, _: &'a str) -> JournalFuture<'a, Vec<Record>> {
        Box::pin(ready(Ok(self.all_records())))
    }
}

impl RunLog for History {
    fn append<'a>(&'a self, record: &'a Record) -> JournalFuture<'a, ()> {
        let kept = &mut *lock(&self.0);
        let began = record.address().and_then(|address| kept.began_ms.get(&Address::from(address)));
        let span = Span { from: began.copied().unwrap_or(kept.now_ms), to: kept.now_ms };
        kept.records.push(Record { span, ..record.clone() });
        Box::pin(ready(Ok(())))
    }
}
