//! The seam through which the loop reaches the outside.
//!
//! Whatever timing, a person or the file system decides is the outcome of an effect, so the loop is otherwise
//! deterministic. [`Live`] does the real thing. [`Budget`] and the journal's recorder wrap it.

mod budget;
mod live;

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use budget::{Budget, Spent};
pub(crate) use live::Live;

use crate::model::{Cached, Image, Message, Reply};
use crate::run::{Frame, Plan, Setting};
use crate::skill::Entry;
use crate::{Action, CallStatus, Ending, RunResult, Tool, ToolContext, ToolError};

pub(crate) trait Effects: Send + Sync {
    /// One request to the frame's model.
    fn think<'a>(&'a self, frame: &'a Frame, question: Question<'a>) -> BoxFuture<'a, Result<Reply, Ending>>;

    /// Checks a call of an ordinary tool. `Err` is the call's result, without running it.
    fn authorize<'a>(
        &'a self,
        frame: &'a Arc<Frame>,
        call: &'a Arc<Call>,
    ) -> BoxFuture<'a, Result<Permitted, CallResult>>;

    /// Runs a permitted call.
    fn perform<'a>(&'a self, frame: &'a Frame, permitted: Permitted) -> BoxFuture<'a, CallResult>;

    /// Checks a call that steers the run, and gives the skills that it resolved to.
    fn admit<'a>(&'a self, frame: &'a Frame, entrance: Entrance<'a>) -> BoxFuture<'a, Result<Admission, CallResult>>;

    /// Whether a call's result is already recorded.
    fn recalls(&self, _: &Call) -> bool {
        false
    }

    /// Notes skills that the run depends on.
    fn keep_skills<'a>(&'a self, _: &'a Frame, _: &'a [Arc<Entry>]) -> BoxFuture<'a, ()> {
        Box::pin(async {})
    }

    /// Notes the end of the run.
    fn end<'a>(&'a self, _: &'a Frame, _: &'a mut RunResult) -> BoxFuture<'a, ()> {
        Box::pin(async {})
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Question<'a> {
    /// With the frame's path, the effect's address.
    pub ask: u32,
    pub steps_taken: u32,
    pub system: &'a Cached<String>,
    pub messages: &'a [Cached<Message>],
    /// About how many tokens it holds, or 0 if compacting would not help.
    pub size: u64,
    /// A request for a summary, which has no tools and is not shown.
    pub aside: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Call {
    /// The frame's path and the call's number, such as `0/2`. A call inside another adds its own, as in `0/2.1`.
    pub address: String,
    pub name: String,
    pub arguments: Value,
    /// Written in the skill's own text, and so part of its grant.
    pub declared: bool,
}

impl Call {
    pub fn new(address: String, name: String, arguments: Value) -> Self {
        Self { address, name, arguments, declared: false }
    }

    /// The arguments, if they meet the tool's schema.
    pub fn checked(&self, tool: &Tool) -> Result<&Value, CallResult> {
        let not_json = self.arguments.as_str().and_then(|text| serde_json::from_str::<Value>(text).err());
        let problem = not_json
            .map(|error| format!("they are not JSON ({error})"))
            .or_else(|| tool.validate(&self.arguments).err());
        problem.map_or(Ok(&self.arguments), |problem| {
            Err(CallResult::error(format!("Invalid arguments for '{}': {problem}", self.name)))
        })
    }
}

pub(crate) struct Permitted {
    pub action: Action,
    pub context: ToolContext,
    pub slot: Option<tokio::sync::OwnedSemaphorePermit>,
}

/// A call that steers the run, on its way to the permission check.
#[derive(Clone, Copy)]
pub(crate) struct Entrance<'a> {
    pub call: &'a Call,
    pub tool: &'a Tool,
    pub purpose: Purpose<'a>,
}

#[derive(Clone, Copy)]
pub(crate) enum Purpose<'a> {
    /// The tool alone: what it does next is checked piece by piece.
    Use,
    Load(&'a str),
    /// A child frame of this skill, under this output schema in place of its own.
    Spawn(&'a str, Option<&'a Value>),
}

pub(crate) enum Admission {
    Use,
    Load(Vec<Arc<Entry>>),
    Spawn(Plan, Setting),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct CallResult {
    pub status: CallStatus,
    pub content: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    /// Set if the run, and not the call, is why it has no real result. A resume tries such a call again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopped: Option<Box<Ending>>,
}

impl CallResult {
    fn new(status: CallStatus, content: String) -> Self {
        Self { status, content, images: Vec::new(), stopped: None }
    }

    pub fn ok(content: String) -> Self {
        Self::new(CallStatus::Ok, content)
    }

    pub fn error(content: impl fmt::Display) -> Self {
        Self::new(CallStatus::Error, content.to_string())
    }

    pub fn denied(content: String) -> Self {
        Self::new(CallStatus::Denied, content)
    }
}

impl From<Ending> for CallResult {
    fn from(ending: Ending) -> Self {
        let result = Self::error(format!("The call did not finish: it {ending}."));
        Self { stopped: Some(Box::new(ending)), ..result }
    }
}

impl fmt::Display for CallResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.content)
    }
}

impl std::error::Error for CallResult {}

/// Turns a panic in the application's code into an error.
pub(crate) async fn guarded<T>(work: impl Future<Output = Result<T, ToolError>>) -> Result<T, ToolError> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(format!("it panicked: {}", message.unwrap_or("no message")).into())
    })
}
