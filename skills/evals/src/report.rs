//! What a bench found.

use rolecast_core::{RunResult, Usage};
use serde::Serialize;

/// The outcome of some suites.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Report {
    /// One for each case and each model, with and without the skill.
    pub results: Vec<CaseResult>,
    /// The skills that the caller found to have no evals.
    pub without_evals: Vec<String>,
    /// What went wrong outside the cases, such as a recording that could not be saved.
    pub problems: Vec<String>,
}

impl Report {
    /// Whether some case ran, and every run with its skill passed. A baseline is free to fail.
    pub fn passed(&self) -> bool {
        let mut results = self.results.iter().filter(|result| !result.baseline).peekable();
        self.problems.is_empty() && results.peek().is_some() && results.all(|result| result.status() == Status::Passed)
    }
}

/// The runs of one case on one model.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CaseResult {
    /// The skill.
    pub skill: String,
    /// The case's name, or else its id.
    pub case: String,
    /// The model. Empty if the recording is stale.
    pub model: String,
    /// Whether the runs were made without the skill.
    pub baseline: bool,
    /// Each run.
    pub runs: Vec<Trial>,
}

impl CaseResult {
    /// How many runs passed.
    pub fn passes(&self) -> usize {
        self.runs.iter().filter(|run| run.status == Status::Passed).count()
    }

    /// That of its worst run.
    pub fn status(&self) -> Status {
        self.runs.iter().map(|run| run.status).max().unwrap_or(Status::Failed)
    }

    /// The time of all its runs.
    pub fn seconds(&self) -> f64 {
        self.runs.iter().map(|run| run.duration_ms as f64 / 1000.0).sum()
    }
}

/// One run of a case.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Trial {
    /// How it went.
    pub status: Status,
    /// Why it did not pass.
    pub failures: Vec<String>,
    /// The calls that were refused, each with what would permit it.
    pub refusals: Vec<String>,
    /// The model's answer.
    pub answer: String,
    /// The tokens of the run, without the judge's.
    pub usage: Usage,
    /// The time of the run, without the judge's.
    pub duration_ms: u64,
}

impl Trial {
    pub(crate) fn of(run: RunResult, failures: Vec<String>) -> Self {
        Self { failures, answer: run.content, usage: run.usage, duration_ms: run.duration_ms, ..Self::default() }
    }

    pub(crate) fn unrun(status: Status, why: impl ToString) -> Self {
        Self { status, failures: vec![why.to_string()], ..Self::default() }
    }
}

/// How a run went.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// It finished, and every check held.
    Passed,
    /// It did not finish, or a check failed.
    #[default]
    Failed,
    /// The recording is missing or no longer fits.
    Stale,
}
