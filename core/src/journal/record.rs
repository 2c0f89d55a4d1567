use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::effects::CallResult;
use crate::model::Reply;
use crate::run::{Answer, Brief};
use crate::{Ending, Limits, Skill, Usage};

/// The version of the JSON form of [`Record`].
pub const FORMAT_VERSION: u32 = 1;

/// One entry of a run's journal. A store keeps its JSON form, and need not look inside.
#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    #[serde(flatten)]
    pub(super) entry: Entry,
    #[serde(flatten)]
    pub(super) span: Span,
}

/// When an effect began and ended, in milliseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    /// The beginning.
    pub from: u64,
    /// The end.
    pub to: u64,
}

impl Span {
    pub(super) fn now() -> u64 {
        SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis().try_into().unwrap_or(u64::MAX))
    }
}

/// `at` is an effect's address: a call's, or a frame's path with `#` and the number of its request.
#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub(super) enum Entry {
    Begun {
        version: u32,
        brief: Box<Brief>,
        skills: Vec<Arc<Skill>>,
    },
    Resumed {
        answer: Option<Answer>,
        limits: Limits,
        note: Value,
    },
    Skills {
        skills: Vec<Arc<Skill>>,
    },
    Replied {
        at: String,
        reply: Reply,
    },
    Stopped {
        at: String,
        ending: Ending,
    },
    Admitted {
        at: String,
        spawn: bool,
    },
    /// A call that is not safe to repeat is about to run.
    Started {
        at: String,
    },
    Settled {
        at: String,
        result: CallResult,
    },
    Ended {
        ending: Ending,
        usage: Usage,
    },
}

/// How a run began.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct RunStart<'a> {
    /// Its prompt.
    pub prompt: &'a str,
    /// The root's skills.
    pub skills: &'a [String],
    /// The id of who it was for.
    pub caller: Option<&'a str>,
    /// The run whose conversation it continues, and which must be kept as long as it is.
    pub after: Option<&'a str>,
}

impl Record {
    /// When it happened.
    pub fn span(&self) -> Span {
        self.span
    }

    /// The address of the effect that it is about.
    pub fn address(&self) -> Option<&str> {
        match &self.entry {
            Entry::Replied { at, .. } | Entry::Stopped { at, .. } => Some(at),
            Entry::Admitted { at, .. } | Entry::Started { at } | Entry::Settled { at, .. } => Some(at),
            _ => None,
        }
    }

    /// Set on a run's first record.
    pub fn start(&self) -> Option<RunStart<'_>> {
        let Entry::Begun { brief, .. } = &self.entry else { return None };
        let Brief { prompt, skills, caller, after, .. } = &**brief;
        Some(RunStart { prompt, skills, caller: caller.as_deref(), after: after.as_deref() })
    }

    /// The limits in force from here on, on the records that begin or resume a run.
    pub fn limits(&self) -> Option<Limits> {
        match &self.entry {
            Entry::Begun { brief, .. } => brief.limits,
            Entry::Resumed { limits, .. } => Some(*limits),
            _ => None,
        }
    }

    /// The application's own data, on the records that begin or resume a run with some.
    pub fn note(&self) -> Option<&Value> {
        match &self.entry {
            Entry::Begun { brief, .. } => Some(&brief.note),
            Entry::Resumed { note, .. } => Some(note),
            _ => None,
        }
        .filter(|note| !note.is_null())
    }

    /// Set on the record that ends a run, until a resume goes on after it.
    pub fn end(&self) -> Option<(&Ending, Usage)> {
        if let Entry::Ended { ending, usage } = &self.entry { Some((ending, *usage)) } else { None }
    }

    /// Whether losing this record would repeat a side effect.
    pub fn must_reach_disk(&self) -> bool {
        matches!(self.entry, Entry::Started { .. })
    }
}
