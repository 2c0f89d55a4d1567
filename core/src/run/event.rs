use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use futures::future::BoxFuture;
use futures::{FutureExt, Stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Approval, CallStatus, Ending, RunResult};
use crate::permission::Verdict;
use crate::{Scope, Usage, lock};

pub(crate) type Observer = Arc<dyn Fn(&Event) + Send + Sync>;

/// Something that happened in a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Event {
    /// The run.
    pub run_id: Arc<str>,
    /// The frame's path: `0` is the root, and a child has the address of the call that started it, such as `0/2`.
    pub frame: Arc<str>,
    /// The frame's skill.
    pub skill: Arc<str>,
    /// Set when a request or call is not made now, but taken from the journal.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub recalled: bool,
    /// What happened.
    #[serde(flatten)]
    pub kind: EventKind,
}

/// What an [`Event`] reports. `call` is a call's address, and `ask` counts a frame's requests to its model from 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
#[allow(missing_docs, reason = "the variants' docs cover their fields")]
#[non_exhaustive]
pub enum EventKind {
    /// A skill was activated on a task.
    FrameStarted { depth: u32, model: String, task: String },
    /// The frame asks its model.
    ModelAsked { ask: u32 },
    /// More of the reply's text.
    Text { text: String },
    /// The reply's text so far is void: the request failed and is being made again.
    TextWithdrawn { reason: String },
    /// The reply is whole. It is not the answer if it makes calls.
    ModelReplied { ask: u32, content: String, calls: usize, usage: Usage },
    /// The model called a tool.
    CallStarted { call: String, name: String, arguments: Value },
    /// The permission check decided. `approval` is the answer, if somebody was asked.
    Decided { call: String, name: String, verdict: Verdict, approval: Option<Approval> },
    /// The call has its result.
    CallEnded { call: String, name: String, status: CallStatus, content: String },
    /// A skill's instructions joined the frame.
    SkillLoaded { name: String },
    /// The frame made or installed a skill.
    SkillCreated { name: String, scope: Scope },
    /// Earlier messages were replaced by a summary.
    Compacted { messages_before: usize, messages_after: usize },
    /// Something that the operator should know.
    Notice { message: String },
    /// The frame ended.
    FrameEnded {
        #[serde(flatten)]
        ending: Ending,
        content: String,
    },
    /// The run ended. This is the last event.
    RunEnded { result: Box<RunResult> },
}

/// A run as a stream. It advances only while it is polled, so a slow reader holds it back, and dropping it stops it.
pub struct Events {
    run: Option<BoxFuture<'static, ()>>,
    queue: Arc<Mutex<Queue>>,
}

#[derive(Default)]
struct Queue {
    events: VecDeque<Event>,
    reader: Option<Waker>,
}

impl Events {
    pub(super) fn new(start: impl FnOnce(Observer) -> BoxFuture<'static, ()>) -> Self {
        let queue = Arc::new(Mutex::new(Queue::default()));
        let sink = queue.clone();
        let run = start(Arc::new(move |event| {
            let mut queue = lock(&sink);
            queue.events.push_back(event.clone());
            // A model may report from a thread of its own.
            queue.reader.take().into_iter().for_each(Waker::wake);
        }));
        Self { run: Some(run), queue }
    }
}

impl Stream for Events {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Event>> {
        if lock(&self.queue).events.is_empty() {
            self.run.take_if(|run| run.poll_unpin(context).is_ready());
        }
        let mut queue = lock(&self.queue);
        match queue.events.pop_front() {
            None if self.run.is_some() => {
                queue.reader = Some(context.waker().clone());
                Poll::Pending
            }
            next => Poll::Ready(next),
        }
    }
}
