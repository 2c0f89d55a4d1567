//! What jobs and outcomes hold.

use std::path::PathBuf;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::stand_in::{Outline, Profile};
use super::{Order, RemoteError};
use crate::effects::{Call, CallResult};
use crate::model::Reply;
use crate::run::Answer;
use crate::{ApprovalRequest, Ending, Message, Skill};

/// The version of all that [`pack`] writes.
const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) enum Work {
    /// Resolves the run under a performer's runtime, and stores the order.
    Open(Order),
    Effect(Box<Errand>),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Errand {
    /// The key of the stored order.
    pub order: String,
    /// The frames below the root, down to the one that has the effect.
    pub lineage: Vec<Link>,
    /// The folders of that frame's active and loaded skills.
    pub folders: Vec<PathBuf>,
    /// The skills that the run has made or installed.
    pub made: Vec<Arc<Skill>>,
    pub answers: Vec<Answer>,
    /// What was approved for the whole run.
    pub approved: Vec<String>,
    pub effect: Effect,
}

/// How a frame came from its caller.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Link {
    pub path: String,
    pub tool: String,
    pub skill: String,
    pub output_schema: Option<Value>,
    /// Its git worktree, within the caller's workspace.
    pub worktree: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Effect {
    Think { ask: u32, steps_taken: u32, size: u64, aside: bool, page: Page },
    Call { call: Call, started_before: bool },
    Admit { call: Call, aim: Aim },
}

/// An owned [`Purpose`](crate::effects::Purpose).
#[derive(Serialize, Deserialize)]
pub(super) enum Aim {
    Use,
    Load(String),
    Spawn(String, Option<Value>),
}

/// What a request adds to the one before it.
#[derive(Serialize, Deserialize)]
pub(super) struct Page {
    pub after: After,
    pub messages: Vec<Message>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum After {
    SystemPrompt(String),
    /// The stored page with this key.
    Page(String),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Done {
    Opened {
        order: String,
        profile: Box<Profile>,
    },
    Invalid(String),
    Replied {
        reply: Reply,
        /// The key of the request's page.
        page: String,
        /// With a frame's first reply, the tools that its hooks and servers brought.
        tools: Option<Vec<Outline>>,
    },
    Settled {
        result: CallResult,
        made: Vec<Arc<Skill>>,
    },
    Admitted,
    Asks {
        request: Box<ApprovalRequest>,
        /// Whether the tool was already running when it asked.
        started: bool,
        /// What an approval for the whole run adds to [`Errand::approved`].
        #[serde(default)]
        keys: Vec<String>,
    },
    Stopped(Ending),
    /// No performer gave an outcome, for this reason.
    Lost(String),
}

pub(super) fn pack(value: &impl Serialize) -> Box<RawValue> {
    // Only a path that is not Unicode fails, and `unpack` reports it.
    let packed = serde_json::value::to_raw_value(&(FORMAT_VERSION, value));
    packed.or_else(|error| serde_json::value::to_raw_value(&error.to_string())).unwrap_or_default()
}

pub(super) fn unpack<T: DeserializeOwned>(text: &str) -> Result<T, RemoteError> {
    let unreadable = |error| RemoteError(format!("the run's data cannot be read: {error}"));
    let (version, body): (u32, &RawValue) = serde_json::from_str(text).map_err(unreadable)?;
    if version != FORMAT_VERSION {
        return Err(RemoteError(format!(
            "the run's data is in format {version}, and this Rolecast has format {FORMAT_VERSION}: \
             use one version for clients and workers"
        )));
    }
    // Arguments that a model nested as deep as they may go lie deeper still in a job.
    let mut reader = serde_json::Deserializer::from_str(body.get());
    reader.disable_recursion_limit();
    T::deserialize(&mut reader).map_err(unreadable)
}
