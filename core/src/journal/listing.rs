use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Journal, JournalError};
use crate::error::ErrorKind;
use crate::model::Usage;

/// For [`Journal::find`](super::Journal::find): the run that `start` means, among the first two ids that begin with it.
pub fn only_match(start: &str, mut ids: Vec<String>) -> Result<String, JournalError> {
    let problem = match &ids[..] {
        _ if start.is_empty() => "the run's id is empty: see `rolecast runs`".into(),
        [] => return Err(JournalError::no_such_run(start)),
        [first, rest @ ..] if first == start || rest.is_empty() => return Ok(ids.swap_remove(0)),
        _ => format!("several runs start with {start}: give more of the id"),
    };
    Err(JournalError::new(ErrorKind::Invalid, problem))
}

/// Which runs to list. The default is all of them.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RunQuery {
    /// No more than this many.
    pub limit: Option<usize>,
    /// Only the run with this id.
    pub id: Option<String>,
    /// Only the runs of this caller. `Some(None)` is the anonymous one.
    pub caller: Option<Option<String>>,
    /// Only the turns of this conversation.
    pub conversation: Option<String>,
    /// Only the runs with this label.
    pub label: Option<String>,
}

impl RunQuery {
    /// The latest runs.
    pub fn latest(count: usize) -> Self {
        Self { limit: Some(count), ..Self::default() }
    }

    /// Only the run with this id.
    #[must_use]
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// Only the runs of the caller with this id, or of the anonymous one.
    #[must_use]
    pub fn caller(self, id: Option<&str>) -> Self {
        Self { caller: Some(id.map(Into::into)), ..self }
    }

    /// Only the turns of this conversation.
    #[must_use]
    pub fn conversation(self, id: impl Into<String>) -> Self {
        Self { conversation: Some(id.into()), ..self }
    }

    /// Only the runs that were given this label.
    #[must_use]
    pub fn label(self, label: impl Into<String>) -> Self {
        Self { label: Some(label.into()), ..self }
    }
}

/// A line of the list of runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(!default)]
#[non_exhaustive]
pub struct RunSummary {
    /// The run.
    pub run_id: String,
    /// An ending's status, or else `running` or `interrupted`.
    pub status: String,
    /// When it began, in milliseconds since 1970.
    pub began_ms: i64,
    /// The start of its prompt.
    pub prompt: String,
    /// The root's skills.
    pub skills: Vec<String>,
    /// The id of who it was for.
    pub caller: Option<String>,
    /// The run whose conversation it continues.
    pub after: Option<String>,
    /// The id of the conversation that it is a turn of.
    pub conversation: Option<String>,
    /// Its tokens, once it has ended.
    pub usage: Option<Usage>,
}

impl RunSummary {
    /// The summary of the run that has exactly this id.
    pub async fn of(journal: &dyn Journal, run_id: &str) -> Result<Self, JournalError> {
        let listed = journal.list(RunQuery::default().id(run_id)).await?;
        listed.into_iter().find(|run| run.run_id == run_id).ok_or_else(|| JournalError::no_such_run(run_id))
    }

    /// Whether a process is working on the run.
    pub fn is_running(&self) -> bool {
        self.status == "running"
    }

    /// Whether the run waits on a person, or was interrupted.
    pub fn is_unfinished(&self) -> bool {
        matches!(&*self.status, "waiting" | "interrupted")
    }

    /// Whether the run has a result. One that waits on a person has.
    pub fn has_ended(&self) -> bool {
        !self.is_running() && self.status != "interrupted"
    }
}
