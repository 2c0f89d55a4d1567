//! What an improvement has found out so far, as lines of JSON. With it, starting again repeats no work.

use std::collections::HashMap;
use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::{Mutex, OnceLock};

use serde::{Deserialize, Serialize};

use super::proposal::Proposal;
use crate::{Spent, Status, Trial, lock};

/// What came of one run of a case.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Outcome {
    pub passed: bool,
    pub answer: String,
    pub failures: Vec<String>,
}

impl From<Trial> for Outcome {
    fn from(trial: Trial) -> Self {
        let refusals = trial.refusals.iter().map(|refusal| format!("refused: {refusal}"));
        let failures = trial.failures.into_iter().chain(refusals).collect();
        Self { passed: trial.status == Status::Passed, answer: trial.answer, failures }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Line {
    Spent(Spent),
    Ran(String, Outcome),
    /// The error says why the proposer's reply in this round was of no use.
    Proposed(usize, Result<Proposal, String>),
}

#[derive(Default)]
pub(super) struct Log {
    pub spent: Spent,
    pub outcomes: HashMap<String, Outcome>,
    pub proposals: HashMap<usize, Result<Proposal, String>>,
    file: Option<Mutex<File>>,
    failure: OnceLock<String>,
}

impl Log {
    /// Reads the file, and holds it until the log is dropped.
    pub fn open(path: &Path, is_fresh: bool) -> io::Result<Self> {
        std::fs::create_dir_all(path.parent().unwrap_or(path))?;
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let mut file = options.read(true).append(true).create(true).open(path)?;
        file.try_lock().map_err(|_| io::Error::other("another process is improving this skill"))?;
        if is_fresh {
            file.set_len(0)?;
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        // A kill may have cut the last line short.
        file.write_all(b"\n")?;

        let mut log = Self { file: Some(Mutex::new(file)), ..Self::default() };
        for line in bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()) {
            match line {
                Line::Spent(more) => log.spent.add(more),
                Line::Ran(key, outcome) => drop(log.outcomes.insert(key, outcome)),
                Line::Proposed(round, proposal) => drop(log.proposals.insert(round, proposal)),
            }
        }
        Ok(log)
    }

    pub fn append(&self, line: &Line) {
        let Some(file) = &self.file else { return };
        let text = serde_json::to_string(line).map_err(io::Error::other);
        if let Err(error) = text.and_then(|text| lock(file).write_all(format!("{text}\n").as_bytes())) {
            self.failure.get_or_init(|| format!("the progress cannot be stored: {error}"));
        }
    }

    /// Why a line was lost, if one was.
    pub fn failure(&self) -> Option<&String> {
        self.failure.get()
    }
}
