//! What jobs and their results hold. The effects and outcomes in them are the loop's own.

use std::path::PathBuf;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::outline::{RuntimeOutline, ToolOutline};
use super::{Order, RemoteError};
use crate::effect::{Allowance, Approvals, ChildSpec, Effect, Outcome};
use crate::error::ErrorKind;
use crate::helpers::from_deep_json;
use crate::model::Note;
use crate::report::{Address, Ending, Event};
use crate::skill::Skill;

const FORMAT_VERSION: u32 = 2;

#[derive(Serialize, Deserialize)]
pub(super) enum Work {
    /// Checks the order under a worker's runtime, and stores it.
    Open(Order),
    Perform(Box<EffectJob>),
}

#[derive(Serialize, Deserialize)]
pub(super) struct EffectJob {
    /// The key of the stored order.
    pub order: String,
    /// The frames below the root, down to the one that has the effect.
    pub lineage: Vec<(Address, ChildSpec)>,
    /// The folders of that frame's active and loaded skills.
    pub folders: Vec<PathBuf>,
    /// The skills that the run has made or installed.
    pub made: Vec<Arc<Skill>>,
    pub approvals: Approvals,
    /// For a tool call, the frame's notes.
    pub notes: Vec<Note>,
    pub address: Address,
    pub effect: Effect,
    pub is_repeat: bool,
    #[serde(default)]
    pub allowance: Allowance,
    /// For a model call, the key of the stored request that it extends. The effect then holds only the new messages.
    pub page: Option<String>,
    /// Set until the driver knows the tools that the frame's hooks and servers bring.
    pub wants_tools: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Done {
    Opened {
        order: String,
        outline: Box<RuntimeOutline>,
    },
    Invalid(String),
    Performed(Box<Performed>),
    /// No worker gave a result, for this reason.
    Lost(String),
    /// The run was stopped while the job was out.
    Stopped(Ending),
}

/// An outcome, and what performing the effect changed in the worker's copy of the run.
#[derive(Serialize, Deserialize)]
pub(super) struct Performed {
    pub outcome: Outcome,
    /// Set if a tool that is not safe to repeat may have begun.
    pub started: bool,
    pub made: Vec<Arc<Skill>>,
    pub approvals: Approvals,
    /// The key of a model call's stored request.
    pub page: Option<String>,
    pub tools: Option<Vec<ToolOutline>>,
    /// What the worker saw happen, such as the reply's text and the check's verdict.
    pub events: Vec<Event>,
}

impl Done {
    /// For a job that did not get the result of its kind.
    pub fn into_ending(self) -> Ending {
        let reason = match self {
            Self::Stopped(ending) => return ending,
            Self::Lost(reason) | Self::Invalid(reason) => reason,
            _ => "a worker's result does not fit its job: use one version for all workers".into(),
        };
        Ending::failed(ErrorKind::Unavailable, reason)
    }
}

pub(super) fn pack(value: &impl Serialize) -> Box<RawValue> {
    pack_as(FORMAT_VERSION, value)
}

pub(super) fn unpack<T: DeserializeOwned>(text: &str) -> Result<T, RemoteError> {
    unpack_as(FORMAT_VERSION, text)
}

pub(super) fn pack_as(version: u32, value: &impl Serialize) -> Box<RawValue> {
    // Only a path that is not Unicode fails, and `unpack` reports it.
    let packed = serde_json::value::to_raw_value(&(version, value));
    packed.or_else(|error| serde_json::value::to_raw_value(&error.to_string())).unwrap_or_default()
}

pub(super) fn unpack_as<T: DeserializeOwned>(expected: u32, text: &str) -> Result<T, RemoteError> {
    let unreadable = |error| RemoteError(format!("the run's data cannot be read: {error}"));
    let (version, body): (u32, &RawValue) = serde_json::from_str(text).map_err(unreadable)?;
    if version != expected {
        return Err(RemoteError(format!(
            "the run's data is in format {version}, and this Rolecast has format {expected}: \
             use one version for clients and workers"
        )));
    }
    from_deep_json(body.get().as_bytes()).map_err(unreadable)
}
