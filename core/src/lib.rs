//! Rolecast's skill definition, permission check and loop. Applications depend on the `rolecast` crate.
//!
//! This crate opens no file and no socket: models, tools and journals plug in behind its types.

pub mod audit;
mod control;
mod effects;
pub mod journal;
pub mod model;
pub mod permission;
mod prompt;
pub mod remote;
mod run;
mod skill;
mod tool;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use model::{Image, Message, Model, ScriptedModel, Usage};
pub use permission::{Decision, Policy, Rule};
pub use run::{
    Activation, Approval, ApprovalRequest, CallRecord, CallStatus, Caller, Delegate, Ending, Event, EventKind, Events,
    Fault, Faults, Limit, Limits, Run, RunError, RunResult, Runtime, RuntimeBuilder, Session, SkillRef, ToolServers,
};
pub use skill::{Example, Kind, Scope, Skill, SkillDefinition, Swarm, ToolExample, split_rules};
pub use tokio_util::sync::CancellationToken;
pub use tool::{Action, Output, Tool, ToolContext, ToolError};

/// No lock here guards an invariant that a panic could leave half made, so poisoning is ignored.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// `text` cut to at most `bytes`, with a mark where it was cut. For Rolecast's own crates.
#[doc(hidden)]
pub fn clip(text: &str, bytes: usize) -> std::borrow::Cow<'_, str> {
    if text.len() <= bytes { text.into() } else { format!("{}…", &text[..text.floor_char_boundary(bytes)]).into() }
}

/// A sentence that names the known name nearest to a wrong one, or nothing if none is near.
pub fn did_you_mean<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let wrong = clip(wrong, 128).to_lowercase();
    let scored =
        known.into_iter().map(|name| (strsim::normalized_damerau_levenshtein(&wrong, &name.to_lowercase()), name));
    let best = scored.filter(|(score, _)| *score >= 0.5).max_by(|a, b| a.0.total_cmp(&b.0));
    best.map(|(_, name)| format!(" Did you mean '{name}'?")).unwrap_or_default()
}
