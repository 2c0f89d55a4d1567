//! How the loop reaches the outside.
//!
//! Whatever timing, a person or the file system decides is the [`Outcome`] of an [`Effect`] at an [`Address`]. Both
//! are plain data, so the journal stores them and a workflow sends them as they are. The loop is otherwise
//! deterministic.
//!
//! An effect passes through layers that each implement [`Effects`]: the journal's recorder, then [`Budget`], and last
//! [`Live`], or whatever sends it to a worker.

mod approvals;
mod budget;
mod call;
mod delivery;
mod equipment;
mod frame;
mod live;
mod mail;
pub mod middleware;
mod permit;
mod secrets;
mod services;
mod state;
mod task_list;

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::sync::Arc;

pub(crate) use approvals::{ApprovalKey, Approvals, StoredAnswer};
pub(crate) use budget::{Allowance, Budget, Spent};
pub(crate) use call::{Call, CallResult};
#[cfg(feature = "remote")]
pub(crate) use equipment::Equipment;
pub(crate) use frame::{ChildMode, ChildSpec, Frame};
pub(crate) use live::{Live, survey_now};
pub(crate) use mail::{AfterAnswer, Letter, Mail, MailCall, Sender};
pub(crate) use secrets::Secrets;
pub(crate) use services::Services;
pub use services::{Activation, ServerPrompt, ToolServers};
pub(crate) use state::{OutputCheck, RunState};
pub(crate) use task_list::{ListCall, TaskList};

use crate::error::ErrorKind;
use crate::model::{Cached, ListEntry, Messages, Reply, Usage};
use crate::report::{Address, Ending};
use crate::tool::{Findings, Survey};

/// One thing that the loop wants done.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Effect {
    /// One request to the frame's model. It gives [`Outcome::Replied`].
    CallModel(ModelCall),
    /// Checks a call of an ordinary tool, and runs it. It gives [`Outcome::Settled`].
    CallTool(Arc<Call>),
    /// Checks a call that the loop carries out itself. It gives [`Outcome::Admitted`], or a refusal as `Settled`.
    Admit(Box<ControlCall>),
    /// Shows such a call to the middleware. It gives [`Outcome::Prepared`], or a refusal as `Settled`.
    BeforeControl(Arc<Call>),
    /// Shows such a call's result to the middleware. It gives [`Outcome::Settled`].
    AfterControl(Arc<Call>, Box<CallResult>),
    /// Sends a message, or turns to a background child or the task list. It always happens where the loop is.
    Mail(Box<MailCall>),
    /// Asks the workspace for the prompt's sections and for the files that a text names. It gives [`Outcome::Surveyed`].
    Survey(Survey),
    /// Shows a new task to the middleware, with the messages before it. It gives [`Outcome::Prepared`].
    BeforeTask(String, Messages),
    /// Shows the middleware a conversation that ends in an answer. It gives `Prepared`, whose context sends it back.
    BeforeAnswer { messages: Messages, was_sent_back: bool },
    /// Shows the root's parsed answer to the run's own check. It gives `Prepared`, whose context is a complaint.
    CheckOutput(Value),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ModelCall {
    /// Counts the frame's requests from 1.
    pub number: u32,
    pub steps_taken: u32,
    pub system: Cached<String>,
    pub messages: Messages,
    /// How often the messages have been compacted. While this stays the same, each request extends the last.
    pub compactions: u32,
    /// About how many tokens the request holds, or 0 if compacting would not help.
    pub size: u64,
    /// A request for a summary has no tools and is not shown.
    pub is_summary: bool,
    /// Set if the frame has asked again often enough, or waits on a person. The call then stops with this.
    pub gives_up: Option<Box<Ending>>,
    /// Set if the frame has background children to hear from, so that no reply can be its last.
    pub awaits_reports: bool,
}

/// A call that steers the run, on its way to the permission check.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ControlCall {
    pub call: Call,
    pub kind: ControlKind,
    /// More skills that the call depends on from now on, which the journal must keep as they are.
    pub later_skills: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum ControlKind {
    /// Only the use of the tool is checked now. The calls that it makes are checked one by one.
    Use,
    Load(String),
    Activate(String),
    Spawn(ChildSpec),
}

impl ControlKind {
    pub fn mode(&self) -> Option<ChildMode> {
        if let Self::Spawn(child) = self { Some(child.mode) } else { None }
    }
}

/// What came of an [`Effect`]. Its JSON form is part of the journal's format.
#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
#[allow(clippy::large_enum_variant, reason = "the large one, a reply, is also the most common")]
pub(crate) enum Outcome {
    Replied {
        reply: Reply,
        /// The letters that came at the end of the request.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        received: Vec<Letter>,
        /// What middleware added to the request, as a message from the user.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        context: Option<String>,
        /// What the attempts before the reply took.
        #[serde(default, skip_serializing_if = "Usage::is_zero")]
        retried: Usage,
    },
    Settled {
        result: CallResult,
    },
    Admitted {
        spawn: bool,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        background: bool,
    },
    Sent {
        letter: Letter,
    },
    /// A background child has ended. With `report`, the call's result has that, and no message will.
    ChildEnded {
        child: Address,
        report: Option<Letter>,
    },
    /// A call on the task list has its answer.
    Listed {
        text: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        changed: Vec<ListEntry>,
    },
    Prepared(Preparation),
    Surveyed(Box<Findings>),
    /// Any effect can be stopped by a limit, a cancel, an outage or a wait on a person.
    Stopped {
        ending: Ending,
        /// What the attempts of a model call took.
        #[serde(default, skip_serializing_if = "Usage::is_zero")]
        retried: Usage,
    },
}

/// What middleware did before a call.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Preparation {
    /// Set if it changed them.
    pub arguments: Option<Value>,
    /// What it added for the model to read after the result.
    pub context: Option<String>,
    /// Why it wants somebody to approve the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub asks: Option<String>,
}

impl Effect {
    /// For an effect that only shows something to the middleware, the outcome that changes nothing.
    pub fn without_middleware(&self) -> Option<Outcome> {
        match self {
            Self::BeforeControl(_) => Some(Outcome::Prepared(Preparation::default())),
            Self::AfterControl(_, result) => Some(CallResult::clone(result).into()),
            _ => None,
        }
    }
}

impl Outcome {
    /// Why the effect did not finish, if it did not. A resume tries it again, unless a model has replied to it.
    pub fn stop(&self) -> Option<&Ending> {
        match self {
            Self::Stopped { ending, .. } => Some(ending),
            Self::Settled { result } => result.stopped.as_deref(),
            _ => None,
        }
    }

    /// Turns a wait on a person into a cancel.
    pub fn cancel_wait(&mut self) {
        match self {
            _ if !self.stop().is_some_and(Ending::is_waiting) => {}
            Self::Stopped { ending, .. } => *ending = Ending::Cancelled,
            Self::Settled { result } => result.cancel_wait(),
            _ => {}
        }
    }

    /// The tokens that a model call took, beyond those of its reply.
    pub fn retry_usage(&self) -> Usage {
        match self {
            Self::Replied { retried, .. } | Self::Stopped { retried, .. } => *retried,
            _ => Usage::default(),
        }
    }

    /// For an outcome that is not the one that its effect should give.
    pub fn into_ending(self) -> Ending {
        let mismatch = "the journal does not match this run: resume it with the tools that it started with";
        self.stop().cloned().unwrap_or_else(|| Ending::failed(ErrorKind::Conflict, mismatch))
    }

    pub fn into_result(self) -> CallResult {
        match self {
            Self::Settled { result } => result,
            other => other.into_ending().into(),
        }
    }
}

impl From<Ending> for Outcome {
    fn from(ending: Ending) -> Self {
        Self::Stopped { ending, retried: Usage::default() }
    }
}

impl From<CallResult> for Outcome {
    fn from(result: CallResult) -> Self {
        Self::Settled { result }
    }
}

/// A layer that effects pass through.
pub(crate) trait Effects: Send + Sync {
    fn perform<'a>(&'a self, attempt: Attempt<'a>) -> BoxFuture<'a, Outcome>;
}

/// One try at an effect.
#[derive(Clone, Copy)]
pub(crate) struct Attempt<'a> {
    pub frame: &'a Arc<Frame>,
    pub address: &'a Address,
    pub effect: &'a Effect,
    /// Set if an earlier try may have started the tool, or if one at this model call was stopped.
    pub is_repeat: bool,
    /// What is left of the run's limits, for the retries of a model call.
    pub allowance: Allowance,
    /// Awaited when a permitted tool is about to run. If it fails, the tool does not run.
    pub on_start: Option<&'a OnStart<'a>>,
}

/// Its argument says whether the tool is safe to repeat.
pub(crate) type OnStart<'a> = dyn Fn(bool) -> BoxFuture<'a, Result<(), Ending>> + Sync + 'a;

impl<'a> Attempt<'a> {
    pub fn new(frame: &'a Arc<Frame>, address: &'a Address, effect: &'a Effect) -> Self {
        Self { frame, address, effect, is_repeat: false, allowance: Allowance::default(), on_start: None }
    }

    pub async fn report_start(&self, is_idempotent: bool) -> Result<(), Ending> {
        match self.on_start {
            Some(on_start) => on_start(is_idempotent).await,
            None => Ok(()),
        }
    }
}
