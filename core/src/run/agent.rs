use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use futures::channel::mpsc::{self, UnboundedReceiver, UnboundedSender};
use futures::future::BoxFuture;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::children::Children;
use super::control::{ChildRun, Joining, Successor};
use crate::effect::{Attempt, CallResult, Effect, Effects, Frame, Outcome};
use crate::helpers::lock;
use crate::journal::{Opening, Recorder};
use crate::model::{Cached, Messages, Note, Usage};
use crate::report::{Address, CallRecord, Ending, Pending};

/// What the loops of one run share.
pub(super) struct Tree {
    effects: Arc<dyn Effects>,
    /// Set if the run has a journal. It is then the outermost layer of `effects`.
    pub recorder: Option<Arc<Recorder>>,
    pub has_middleware: bool,
    pub checks_output: bool,
    pub check_replaces_schema: bool,
    /// A run in format 1 took each reply and argument as it came. It must go on so, or its records would not fit.
    pub is_format_1: bool,
    /// None for a run that was stored before tasks had an opening.
    pub opening: Option<Opening>,
    /// The tiers that the user has been told there is no model for.
    pub missing_tiers: Mutex<HashSet<String>>,
    pub usage: Mutex<Usage>,
    pub calls: Mutex<Vec<(Address, CallRecord)>>,
    /// Takes the children that work beside their parents.
    pub background: UnboundedSender<Box<ChildRun>>,
    /// The other end of that, until the run starts.
    pub started_in_background: Option<UnboundedReceiver<Box<ChildRun>>>,
    /// For each skill that limits how many of its frames work at once.
    seats: Mutex<HashMap<Arc<str>, Arc<Semaphore>>>,
}

impl Tree {
    pub fn new(effects: Arc<dyn Effects>, has_middleware: bool) -> Self {
        let (background, started) = mpsc::unbounded();
        Self {
            background,
            started_in_background: Some(started),
            effects,
            recorder: None,
            has_middleware,
            checks_output: false,
            check_replaces_schema: false,
            is_format_1: false,
            opening: None,
            missing_tiers: Mutex::default(),
            usage: Mutex::default(),
            calls: Mutex::default(),
            seats: Mutex::default(),
        }
    }

    pub fn recorded(recorder: Arc<Recorder>, has_middleware: bool) -> Self {
        Self {
            recorder: Some(recorder.clone()),
            is_format_1: recorder.is_format_1,
            ..Self::new(recorder, has_middleware)
        }
    }

    /// The run's calls in the order of their addresses, which does not depend on timing.
    pub fn take_calls(&self) -> Vec<CallRecord> {
        let mut calls = std::mem::take(&mut *lock(&self.calls));
        calls.sort_by(|a, b| a.0.cmp(&b.0));
        calls.into_iter().map(|(_, call)| call).collect()
    }
}

/// A frame, while the loop works in it.
pub(super) struct Agent<'t> {
    pub tree: &'t Tree,
    pub frame: Arc<Frame>,
    /// While the calls of a reply run, the notes that count only from the next reply on.
    pub unread_notes: Mutex<Option<Vec<Note>>>,
    /// While they run, the request that the reply is to.
    pub last_request: Mutex<Option<LastRequest>>,
    pub children: Mutex<Children>,
    pub successor: Mutex<Option<Successor>>,
    pub joining: Mutex<Vec<Joining>>,
    /// The calls of this frame, and of its foreground children, that wait on a person.
    pub waiting: Mutex<Vec<Pending>>,
    seat: Mutex<Option<OwnedSemaphorePermit>>,
}

pub(super) struct LastRequest {
    pub system: Cached<String>,
    /// They end with the reply.
    pub messages: Messages,
    pub size: u64,
}

impl<'t> Agent<'t> {
    pub fn new(tree: &'t Tree, frame: Arc<Frame>) -> Self {
        Self {
            tree,
            frame,
            unread_notes: Mutex::default(),
            last_request: Mutex::default(),
            children: Mutex::default(),
            successor: Mutex::default(),
            joining: Mutex::default(),
            waiting: Mutex::default(),
            seat: Mutex::default(),
        }
    }

    /// The loop's only way to the outside.
    pub fn perform<'a>(&'a self, address: &'a Address, effect: &'a Effect) -> BoxFuture<'a, Outcome> {
        self.tree.effects.perform(Attempt::new(&self.frame, address, effect))
    }

    pub fn note_wait(&self, result: &CallResult) {
        if let Some(request) = result.stopped.as_deref().and_then(Ending::pending) {
            lock(&self.waiting).push(request);
        }
    }

    /// The frame's ending, if one of its calls waits on a person. It can ask its model nothing without that result.
    pub fn first_wait(&self) -> Option<Ending> {
        lock(&self.waiting).iter().min_by(|a, b| a.call().cmp(b.call())).cloned().map(Ending::from)
    }

    /// The same, for the parts of one call.
    pub fn wait_in(&self, call: &Address) -> Option<Ending> {
        lock(&self.waiting).iter().find(|request| request.call().is_part_of(call)).cloned().map(Ending::from)
    }

    /// Waits until fewer frames of this skill are at work than its `swarm.max`.
    pub async fn take_seat(&self) {
        let plan = &self.frame.plan;
        let Some(max) = plan.skills.whole.skill.swarm.and_then(|swarm| swarm.max) else { return };
        if lock(&self.seat).is_some() {
            return;
        }
        let new_seats = || Arc::new(Semaphore::new(max as usize));
        let seats = lock(&self.tree.seats).entry(plan.guard.skill.clone()).or_insert_with(new_seats).clone();
        let stop = self.frame.stop.clone().unwrap_or_default();
        let seat = Box::pin(stop.run_until_cancelled(seats.acquire_owned())).await;
        *lock(&self.seat) = seat.and_then(Result::ok);
    }

    /// A frame that waits for children is not at work, so a cycle of skills cannot deadlock on seats.
    pub fn leave_seat(&self) {
        lock(&self.seat).take();
    }
}
