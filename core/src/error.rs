//! Errors, and the kinds that let a program act on one without reading its message.

use std::fmt;
use std::path::PathBuf;

use indexmap::IndexSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What sort of error something is. A server can choose its status code from this.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The request, a setting or a skill is wrong. Trying again will not help.
    Invalid,
    /// There is no such run or conversation.
    NotFound,
    /// It belongs to another caller, or a rule or middleware refuses it.
    Forbidden,
    /// Another process or task is working on it. Try again later.
    Busy,
    /// It does not fit what is stored: the id is taken, or the run is not waiting for an answer.
    Conflict,
    /// A provider's key is missing or was refused.
    Auth,
    /// A provider wants fewer requests, or the quota is used up.
    RateLimit,
    /// The request does not fit the model's context.
    Overflow,
    /// A server, a worker or the journal cannot be reached or used.
    Unavailable,
    /// Any other cause.
    #[default]
    #[serde(other)]
    Other,
}

/// Everything that keeps a runtime or a run from starting.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Faults {
    kind: ErrorKind,
    faults: Vec<Fault>,
}

/// One of the [`Faults`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Fault {
    /// What is wrong.
    pub message: String,
    /// What to do about it, unless the message says so.
    pub remedy: Option<String>,
    /// The file of the skill at fault.
    pub source: Option<PathBuf>,
    /// The field at fault, by its JSON name.
    pub field: Option<&'static str>,
    /// The item of that field.
    pub item: Option<String>,
}

impl Faults {
    /// One fault of this kind. A plain string converts to one that is [`ErrorKind::Invalid`].
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, faults: vec![message.into().into()] }
    }

    /// What sort of error this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Each fault.
    pub fn iter(&self) -> impl Iterator<Item = &Fault> {
        self.faults.iter()
    }

    pub(crate) fn unless_empty(faults: Vec<impl Into<Fault>>) -> Result<(), Self> {
        if faults.is_empty() {
            return Ok(());
        }
        let unique: IndexSet<_> = faults.into_iter().map(Into::into).collect();
        Err(Self { kind: ErrorKind::Invalid, faults: unique.into_iter().collect() })
    }
}

impl Fault {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    pub(crate) fn with_remedy(self, remedy: &str) -> Self {
        Self { remedy: Some(remedy.trim().into()), ..self }
    }

    pub(crate) fn about(self, item: &str) -> Self {
        Self { item: Some(item.into()), ..self }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(path) = &self.source {
            write!(f, "{}: ", path.display())?;
        }
        match &self.remedy {
            Some(remedy) => write!(f, "{}. {remedy}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl fmt::Display for Faults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self.iter().map(Fault::to_string).collect();
        f.write_str(&lines.join("\n"))
    }
}

impl From<String> for Fault {
    fn from(message: String) -> Self {
        Self::new(message)
    }
}

impl From<String> for Faults {
    fn from(message: String) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }
}

impl From<&str> for Faults {
    fn from(message: &str) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }
}
