//! Rolecast's skill definition, permission check and loop. Applications depend on the `rolecast` crate.
//!
//! This crate opens no file and no socket: models, tools and journals plug in behind its types.

// Each module imports only from those above it in this list. A test checks that.
mod error;

mod helpers;

#[cfg(feature = "encoding")]
pub mod encoding;

pub mod model;

mod skill;

pub mod permission;

mod tool;

mod report;

mod plan;

mod effect;

pub mod journal;

mod run;

#[cfg(feature = "remote")]
pub mod remote;

pub use effect::middleware::{self, Middleware};
pub use effect::{Activation, ServerPrompt, ToolServers};
pub use error::{ErrorKind, Fault, Faults};
pub use helpers::did_you_mean;
#[doc(hidden)]
pub use helpers::{clip, is_loopback, lock, random_id, root_cause};
pub use model::{Attachment, Effort, Image, Message, Model, ScriptedModel, Usage};
pub use permission::{Caller, Decision, Policy, Rule, split_rules};
#[doc(hidden)]
pub use plan::prompt::{inline_commands, mentions, path_and_lines};
pub use plan::{Delegate, SkillRef, audit};
pub use report::{
    Address, Answer, Approval, ApprovalRequest, CallRecord, CallStatus, Ending, Event, EventKind, EventLog, Events,
    Limit, Limits, NumberedEvent, Pending, QuestionRequest, RunError, RunResult, Todo, TodoStatus,
};
pub use run::{
    Run, RunHandle, RunLink, Runtime, RuntimeBuilder, SentMessage, Session, SlashCommands, Steering, slash_command,
};
pub use skill::{Example, Isolation, Kind, Scope, Skill, SkillDefinition, Swarm, ToolExample};
pub use tokio_util::sync::CancellationToken;
pub use tool::{Action, Findings, Output, Question, QuestionOption, Survey, Tool, ToolContext, ToolError};
