use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{JournalError, RunChanges, RunSpec, StoredTurn};
use crate::effect::{ApprovalKey, Outcome, StoredAnswer};
use crate::error::ErrorKind;
use crate::helpers::from_deep_json;
use crate::model::Usage;
use crate::permission::Policy;
use crate::report::{Address, Ending, Limits, Pending};
use crate::skill::Skill;

/// The version of the JSON form of [`Record`]. Each version so far only adds to the one before.
pub const FORMAT_VERSION: u32 = 2;

/// One entry of a run's journal. A store keeps its JSON form, and need not look inside.
#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    #[serde(flatten)]
    pub(crate) body: Body,
    #[serde(flatten)]
    pub(crate) span: Span,
}

/// When an effect began and ended, in milliseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    /// The beginning.
    pub from: u64,
    /// The end.
    pub to: u64,
}

pub(super) fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis().try_into().unwrap_or(u64::MAX))
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
#[allow(clippy::large_enum_variant, reason = "most records are outcomes")]
pub(crate) enum Body {
    Begun {
        version: u32,
        #[serde(rename = "brief")]
        spec: Box<RunSpec>,
        skills: Vec<Arc<Skill>>,
    },
    Resumed {
        /// Format 1 has one answer at most, and has it here.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        answer: Option<Box<StoredAnswer>>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        answers: Vec<StoredAnswer>,
        note: Value,
        #[serde(flatten)]
        changes: Box<RunChanges>,
    },
    /// The run was cancelled while it waited on a person, or after its process had died.
    Abandoned,
    /// The run came to depend on these skills.
    Skills { skills: Vec<Arc<Skill>> },
    /// The approver allowed these for the rest of the run.
    Approved { keys: Vec<ApprovalKey> },
    /// A call that is not safe to repeat is about to run.
    Started { at: Address },
    Ended {
        ending: Ending,
        usage: Usage,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        waiting: Vec<Pending>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        turn: Option<Box<StoredTurn>>,
    },
    /// Most records are of this kind. The outcome brings its own `type`.
    #[serde(untagged)]
    Outcome {
        at: Address,
        #[serde(flatten)]
        outcome: Outcome,
    },
}

impl Body {
    pub fn begun(spec: RunSpec, skills: Vec<Arc<Skill>>) -> Self {
        Self::Begun { version: FORMAT_VERSION, spec: Box::new(spec), skills }
    }
}

/// How a run began.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct RunStart<'a> {
    /// Its prompt.
    pub prompt: &'a str,
    /// The root's skills.
    pub skills: &'a [String],
    /// The id of who it was for.
    pub caller: Option<&'a str>,
    /// That caller's role.
    pub role: Option<&'a str>,
    /// The run whose conversation it continues, and which must be kept as long as it is.
    pub after: Option<&'a str>,
    /// The conversation that it is a turn of. If that has turns already, the store should refuse this record:
    ///
    /// - as [`Forbidden`](crate::ErrorKind::Forbidden), if they are another caller's;
    /// - as [`Busy`](crate::ErrorKind::Busy), if one of them is held, or if the latest is not `after`.
    pub conversation: Option<&'a str>,
    /// What the application finds the run by.
    pub label: Option<&'a str>,
}

impl RunStart<'_> {
    /// As much of the prompt as a list of runs keeps.
    pub fn listed_prompt(&self) -> &str {
        &self.prompt[..self.prompt.floor_char_boundary(200)]
    }

    /// Checks a new turn against the id and the caller of its conversation's latest.
    pub fn check_follows(&self, latest: &str, owner: Option<&str>) -> Result<(), JournalError> {
        let conversation = self.conversation.unwrap_or_default();
        if owner != self.caller {
            return Err(JournalError::foreign_conversation(conversation));
        }
        if self.after != Some(latest) {
            return Err(JournalError::busy_conversation(conversation));
        }
        Ok(())
    }
}

impl Record {
    /// The form that a store keeps.
    pub fn to_json(&self) -> Result<String, JournalError> {
        let unstorable =
            |error| JournalError::new(ErrorKind::Unavailable, format!("a record cannot be stored: {error}"));
        serde_json::to_string(self).map_err(unstorable)
    }

    /// Reads that form. `run_id` is for the error.
    pub fn from_json(json: &[u8], run_id: &str) -> Result<Self, JournalError> {
        from_deep_json(json).map_err(|error| {
            let message = format!("run {run_id} is in a format that this Rolecast cannot read ({error}): upgrade");
            JournalError::new(ErrorKind::Invalid, message)
        })
    }

    /// A record of something that took from then until now.
    pub(super) fn since(from: u64, body: Body) -> Self {
        Self { body, span: Span { from, to: now() } }
    }

    /// When it happened.
    pub fn span(&self) -> Span {
        self.span
    }

    /// The address of the effect that it is about.
    pub fn address(&self) -> Option<&str> {
        match &self.body {
            Body::Started { at } | Body::Outcome { at, .. } => Some(at),
            _ => None,
        }
    }

    /// Set on a run's first record.
    pub fn start(&self) -> Option<RunStart<'_>> {
        let Body::Begun { spec, .. } = &self.body else { return None };
        Some(RunStart {
            prompt: &spec.prompt,
            skills: &spec.skills,
            caller: spec.caller.as_deref(),
            role: spec.role.as_deref(),
            after: spec.after.as_deref(),
            conversation: spec.conversation.as_deref(),
            label: spec.label.as_deref(),
        })
    }

    /// The limits in force from here on, on the records that begin or resume a run.
    pub fn limits(&self) -> Option<Limits> {
        match &self.body {
            Body::Begun { spec, .. } => spec.limits,
            Body::Resumed { changes, .. } => changes.limits,
            _ => None,
        }
    }

    /// The policies that the run itself was given, on the records that begin or resume it.
    pub fn policies(&self) -> &[Arc<Policy>] {
        match &self.body {
            Body::Begun { spec, .. } => &spec.policies,
            Body::Resumed { changes, .. } => &changes.policies,
            _ => &[],
        }
    }

    /// The application's own data, on the records that begin or resume a run with some.
    pub fn note(&self) -> Option<&Value> {
        let note = match &self.body {
            Body::Begun { spec, .. } => &spec.note,
            Body::Resumed { note, .. } => note,
            _ => return None,
        };
        Some(note).filter(|note| !note.is_null())
    }

    /// Set on the record that ends a run, until a resume goes on after it.
    pub fn end(&self) -> Option<(&Ending, Usage)> {
        if let Body::Ended { ending, usage, .. } = &self.body { Some((ending, *usage)) } else { None }
    }

    /// Whether losing this record would repeat a side effect.
    pub fn must_reach_disk(&self) -> bool {
        matches!(self.body, Body::Started { .. })
    }
}
