use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ApprovalRequest, Limit};
use crate::error::ErrorKind;

/// How a frame or a run ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "status", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Ending {
    /// The model gave its answer.
    Done,
    /// The model, a hook or the journal failed.
    Failed {
        /// The cause and the remedy.
        error: String,
        /// What sort of error it is.
        #[serde(default)]
        kind: ErrorKind,
    },
    /// A limit stopped it.
    Limit {
        /// Which one.
        limit: Limit,
    },
    /// A call needs an approval that a later resume can give.
    Waiting {
        /// That call.
        approval: Box<ApprovalRequest>,
    },
    /// It was cancelled.
    Cancelled,
}

impl Ending {
    /// The `status` of its JSON form.
    pub fn status(&self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Failed { .. } => "failed",
            Self::Limit { .. } => "limit",
            Self::Waiting { .. } => "waiting",
            Self::Cancelled => "cancelled",
        }
    }

    pub(crate) fn failed(kind: ErrorKind, error: impl fmt::Display) -> Self {
        Self::Failed { error: error.to_string(), kind }
    }
}

impl From<Limit> for Ending {
    fn from(limit: Limit) -> Self {
        Self::Limit { limit }
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Done => f.write_str("finished"),
            Self::Failed { error, .. } => write!(f, "failed: {error}"),
            Self::Limit { limit } => write!(f, "stopped at {limit}"),
            Self::Waiting { approval } => write!(f, "is waiting for approval of {}", approval.subjects().join(", ")),
            Self::Cancelled => f.write_str("was cancelled"),
        }
    }
}
