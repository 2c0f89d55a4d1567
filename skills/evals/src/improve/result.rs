//! What an improvement came to.

use std::fmt;
use std::io::{self, Write};
use std::path::PathBuf;

use rolecast_core::Ending;
use serde::Serialize;
use serde_json::Value;

use super::Score;
use crate::Spent;

/// The edits that were kept, their scores, and every try.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Improvement {
    /// The skill.
    pub skill: String,
    /// `done`, or the limit or the outage that cut it short. Running it again goes on from there.
    #[serde(flatten)]
    pub ending: Ending,
    /// The kept edits as a unified diff. Empty if there are none.
    pub diff: String,
    /// The held-out score of the skill as it is.
    pub before: Option<Score>,
    /// Its held-out score with the edits.
    pub after: Option<Score>,
    /// Whether those two come from new runs, made after the edits were chosen. Scores that chose an edit flatter it.
    pub is_remeasured: bool,
    /// The cases that the proposer never saw.
    pub held_out: Vec<String>,
    /// Each round's proposal.
    pub tries: Vec<Try>,
    /// What it has taken, with its earlier starts.
    pub spent: Spent,
    #[serde(skip)]
    pub(super) change: Option<FileChange>,
}

#[derive(Clone, Debug)]
pub(super) struct FileChange {
    pub path: PathBuf,
    pub old: String,
    pub new: String,
}

impl Improvement {
    /// Writes the kept edits to the skill's file, unless that has changed since.
    pub fn write(&self) -> io::Result<()> {
        let FileChange { path, old, new } =
            self.change.as_ref().ok_or_else(|| io::Error::other("no file has edits"))?;
        let path = path.canonicalize()?;
        if std::fs::read_to_string(&path)? != *old {
            return Err(io::Error::other(format!("{} has changed meanwhile: apply the diff yourself", path.display())));
        }
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        file.write_all(new.as_bytes())?;
        file.as_file().set_permissions(path.metadata()?.permissions())?;
        file.persist(path).map(drop).map_err(|error| error.error)
    }
}

/// One proposal, and what became of it.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Try {
    /// Counts from 1.
    pub round: usize,
    /// The proposer's `reason`, `description` and `edits`, or null if it gave none.
    pub proposal: Value,
    /// Its held-out score, if it came as far as that.
    pub score: Option<Score>,
    /// Whether it was kept, and why not.
    pub verdict: Verdict,
}

/// What became of a proposal. It displays as a phrase for a person.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Verdict {
    /// It raised the held-out score by more than repeats vary.
    Kept,
    /// It could not be taken, for this reason.
    Invalid(String),
    /// It passed no more of the proposer's own cases, so the held-out ones were not run.
    NoGainOnShownCases,
    /// It did not raise the held-out score by enough.
    NoGainOnHeldOutCases,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Kept => f.write_str("kept"),
            Self::Invalid(why) => write!(f, "not tried: {why}"),
            Self::NoGainOnShownCases => f.write_str("dropped: it passed no more of the proposer's own cases"),
            Self::NoGainOnHeldOutCases => f.write_str("dropped: the held-out score rose by no more than repeats vary"),
        }
    }
}
