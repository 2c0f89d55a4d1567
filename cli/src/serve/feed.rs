//! One run's events, at the pace of their reader.

use std::collections::{HashSet, VecDeque};
use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use rolecast::{Address, Event, EventKind, Faults, RunResult, lock};
use serde::Serialize;
use serde_json::Value;

use super::event_type::EventType;
use super::messages::EventParams;
use super::peer::Peer;
use super::use_chat::Chunks;

/// With this many events unsent, a run stands still even if it is busy.
const MAX_BACKLOG: usize = 4096;

pub struct Feed {
    peer: Arc<Peer>,
    id: Value,
    wanted: Option<Vec<EventType>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// How many more events the client will take.
    credit: usize,
    backlog: VecDeque<Unsent>,
    /// Set for a `chat`, whose reader gets chunks in place of events.
    chunks: Option<Chunks>,
    /// The calls under way, and the frames that are starting. Pausing the run now could make them time out.
    busy: HashSet<Address>,
    /// Wakes the run when credit arrives.
    waker: Option<Waker>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Unsent {
    Event(Box<Event>),
    Chunk(Value),
}

impl Feed {
    pub fn new(
        peer: Arc<Peer>,
        id: Value,
        credit: usize,
        wanted: Option<Vec<EventType>>,
        chunks: Option<Chunks>,
    ) -> Arc<Self> {
        Arc::new(Self { peer, id, wanted, state: Mutex::new(State { credit, chunks, ..State::default() }) })
    }

    pub fn observer(self: &Arc<Self>) -> impl Fn(&Event) + Send + Sync + use<> {
        let feed = self.clone();
        move |event| feed.on_event(event)
    }

    /// Runs to the end, standing still while the observer's events wait for credit. The result comes once all are sent.
    pub async fn pace(&self, run: impl Future<Output = Result<RunResult, Faults>>) -> Result<RunResult, Faults> {
        let mut run = Box::pin(run);
        let may_work = |state: &State| !state.busy.is_empty() && state.backlog.len() < MAX_BACKLOG;
        let result = poll_fn(|context| {
            std::task::ready!(self.caught_up(context, may_work));
            run.as_mut().poll(context)
        });
        let result = result.await;
        poll_fn(|context| self.caught_up(context, |_| false)).await;
        result
    }

    pub fn grant(&self, credit: usize) {
        let mut state = lock(&self.state);
        state.credit = state.credit.saturating_add(credit);
        let sendable = state.credit.min(state.backlog.len());
        state.credit -= sendable;
        for event in state.backlog.drain(..sendable) {
            self.peer.event(EventParams { id: &self.id, event: &event });
        }
        if let Some(waker) = state.waker.take() {
            waker.wake();
        }
    }

    /// Is ready once every event is sent, or sooner if `may_go_on` says so.
    fn caught_up(&self, context: &Context, may_go_on: impl Fn(&State) -> bool) -> Poll<()> {
        let mut state = lock(&self.state);
        if state.backlog.is_empty() || may_go_on(&state) {
            return Poll::Ready(());
        }
        state.waker = Some(context.waker().clone());
        Poll::Pending
    }

    fn on_event(&self, event: &Event) {
        let State { credit, backlog, busy, chunks, .. } = &mut *lock(&self.state);
        match &event.kind {
            EventKind::FrameStarted { .. } => {
                // A call that starts frames only waits for them. Frame 0/2.1 is one of those of call 0/2.
                busy.retain(|call| !event.frame.is_part_of(call));
                busy.insert(event.frame.clone());
            }
            EventKind::Text { .. } | EventKind::ModelReplied { .. } if event.recalled => {}
            EventKind::Text { .. }
            | EventKind::Reasoning { .. }
            | EventKind::ModelReplied { .. }
            | EventKind::FrameEnded { .. } => {
                busy.remove(&event.frame);
            }
            EventKind::CallStarted { call, .. } => drop(busy.insert(call.clone())),
            EventKind::CallEnded { call, .. } => drop(busy.remove(call)),
            _ => {}
        }
        if let Some(chunks) = chunks {
            for chunk in chunks.of(event) {
                if !self.try_send(credit, &chunk) {
                    backlog.push_back(Unsent::Chunk(chunk));
                }
            }
        } else if EventType::is_wanted(self.wanted.as_deref(), &event.kind) && !self.try_send(credit, event) {
            backlog.push_back(Unsent::Event(Box::new(event.clone())));
        }
    }

    fn try_send(&self, credit: &mut usize, event: &impl Serialize) -> bool {
        if *credit == 0 {
            return false;
        }
        *credit -= 1;
        self.peer.event(EventParams { id: &self.id, event });
        true
    }
}
