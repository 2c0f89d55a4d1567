use std::fmt;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ApprovalRequest, Faults, Limit};
use crate::{ErrorKind, Message, Usage};

/// How a frame or a run ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "status", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Ending {
    /// The model gave its answer.
    Done,
    /// The model, a hook or the journal failed.
    Failed {
        /// The cause and the remedy.
        error: String,
        /// What sort of error it is.
        #[serde(default)]
        kind: ErrorKind,
    },
    /// A limit stopped it.
    Limit {
        /// Which one.
        limit: Limit,
    },
    /// A call needs an approval that a later resume can give.
    Waiting {
        /// That call.
        approval: Box<ApprovalRequest>,
    },
    /// It was cancelled.
    Cancelled,
}

impl Ending {
    /// The `status` of its JSON form.
    pub fn status(&self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Failed { .. } => "failed",
            Self::Limit { .. } => "limit",
            Self::Waiting { .. } => "waiting",
            Self::Cancelled => "cancelled",
        }
    }

    pub(crate) fn failed(error: impl fmt::Display) -> Self {
        Self::Failed { error: error.to_string(), kind: ErrorKind::Other }
    }
}

impl From<Limit> for Ending {
    fn from(limit: Limit) -> Self {
        Self::Limit { limit }
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Done => f.write_str("finished"),
            Self::Failed { error, .. } => write!(f, "failed: {error}"),
            Self::Limit { limit } => write!(f, "stopped at {limit}"),
            Self::Waiting { approval } => write!(f, "is waiting for approval of {}", approval.subjects().join(", ")),
            Self::Cancelled => f.write_str("was cancelled"),
        }
    }
}

/// What a run did. Its JSON form is what `rolecast run --json` prints.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RunResult {
    /// Names the run in the journal.
    pub run_id: String,
    /// How it ended.
    #[serde(flatten)]
    pub ending: Ending,
    /// The answer, or the root's last words if it ended early.
    pub content: String,
    /// The parsed answer, under an output schema.
    pub output: Option<Value>,
    /// The root's model calls.
    pub steps: u32,
    /// How long it took.
    pub duration_ms: u64,
    /// Tokens of the whole tree.
    pub usage: Usage,
    /// Calls of the whole tree, depth first, in the order in which the models made them.
    pub tool_calls: Vec<CallRecord>,
    /// The root's conversation, from which a later run can continue.
    #[serde(skip)]
    pub messages: Vec<Message>,
}

impl RunResult {
    /// The run itself if it is done, and an error for every other ending.
    pub fn done(self) -> Result<Self, RunError> {
        if self.ending == Ending::Done { Ok(self) } else { Err(RunError::Unfinished(Box::new(self))) }
    }

    /// The parsed answer as a `T`.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, RunError> {
        T::deserialize(self.output.as_ref().unwrap_or(&Value::Null))
            .map_err(|error| RunError::Answer(error.to_string()))
    }
}

/// One tool call of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct CallRecord {
    /// The path of the frame that made it: `0` is the root, and `0/2` the child of its second call.
    pub frame: String,
    /// That frame's skill.
    pub skill: String,
    /// The tool.
    pub name: String,
    /// The arguments, or their text if that was not JSON.
    pub arguments: Value,
    /// How it went.
    pub status: CallStatus,
}

/// How a tool call went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CallStatus {
    /// It ran and succeeded.
    Ok,
    /// It failed, or could not be made.
    Error,
    /// The permission check refused it.
    Denied,
}

/// Why a run gave no answer.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RunError {
    /// It did not start.
    #[error(transparent)]
    Invalid(#[from] Faults),
    /// It ended before its answer. The result holds the work so far.
    #[error("the run {}", .0.ending)]
    Unfinished(Box<RunResult>),
    /// The answer met the schema but not the Rust type.
    #[error("the answer does not fit its type: {0}")]
    Answer(String),
}
