use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Address, Approval, CallStatus, Ending, RunResult, Todo};
use crate::model::Usage;
use crate::permission::Verdict;
use crate::skill::Scope;

pub(crate) type Observer = Arc<dyn Fn(&Event) + Send + Sync>;

/// Something that happened in a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Event {
    /// The run.
    pub run_id: Arc<str>,
    /// The frame's path: `0` is the root, and a child has the address of the call that started it, such as `0/2`.
    pub frame: Address,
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
    /// More of the model's reasoning or commentary, which is not part of the answer.
    Reasoning { text: String },
    /// The reply's text so far is void: the request failed and is being made again.
    TextWithdrawn { reason: String },
    /// The reply is whole. It is not the answer if it makes calls.
    ModelReplied { ask: u32, content: String, calls: usize, usage: Usage },
    /// The model called a tool.
    CallStarted { call: Address, name: String, arguments: Value },
    /// How far a call has come, such as the last lines of a command. It replaces the text that came before.
    CallProgress { call: Address, text: String },
    /// The permission check decided. `approval` is the answer, if somebody was asked.
    Decided { call: Address, name: String, verdict: Verdict, approval: Option<Approval> },
    /// The call has its result. `stopped` says what cut it short, such as a cancel or its child's failure.
    CallEnded {
        call: Address,
        name: String,
        status: CallStatus,
        content: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        stopped: Option<Ending>,
    },
    /// A message goes into the frame's next request. It is from `user`, from `parent`, or from the child with that name.
    MessageReceived { from: String, text: String },
    /// The event's skill has taken over the frame and its conversation from another.
    HandedOff { from: String, reason: Option<String> },
    /// The frame has written its plan.
    TodosChanged { todos: Vec<Todo> },
    /// A skill's instructions joined the frame.
    SkillLoaded { name: String },
    /// The frame made or installed a skill.
    SkillCreated { name: String, scope: Scope },
    /// Earlier messages were replaced by a summary.
    Compacted { messages_before: usize, messages_after: usize },
    /// Something that the operator should know.
    Notice { message: String },
    /// Words for the user that are no warning, such as a hook's `systemMessage`.
    Remark { message: String },
    /// The frame ended.
    FrameEnded {
        #[serde(flatten)]
        ending: Ending,
        content: String,
    },
    /// The run ended. This is the last event.
    RunEnded { result: Box<RunResult> },
}
