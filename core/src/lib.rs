//! Rolecast's skill definition, permission check and loop. Applications depend on the `rolecast` crate.
//!
//! This crate opens no file and no socket: models, tools and journals plug in behind its types.

pub mod audit;
mod control;
mod effects;
mod error;
mod helpers;
pub mod journal;
pub mod model;
pub mod permission;
mod prompt;
pub mod remote;
mod run;
mod skill;
mod tool;

pub use error::ErrorKind;
pub use helpers::did_you_mean;
#[doc(hidden)]
pub use helpers::{clip, is_loopback, lock, root_cause};
pub use model::{Image, Message, Model, ScriptedModel, Usage};
pub use permission::{Decision, Policy, Rule};
pub use run::{
    Activation, Approval, ApprovalRequest, CallRecord, CallStatus, Caller, Delegate, Ending, Event, EventKind, Events,
    Fault, Faults, Limit, Limits, Run, RunError, RunResult, Runtime, RuntimeBuilder, Session, SkillRef, ToolServers,
};
pub use skill::{Example, Isolation, Kind, Scope, Skill, SkillDefinition, Swarm, ToolExample, split_rules};
pub use tokio_util::sync::CancellationToken;
pub use tool::{Action, Output, Tool, ToolContext, ToolError};
