//! `evals/recording.json`: the replies of a suite's runs, and hashes of all that they depend on.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::files::{self, Version};
use crate::suite::Case;
use crate::tape::Exchange;
use crate::{Bench, EVALS, Suite, fingerprint};

const MAX_MIB: u64 = 64;
const AGAIN: &str = "run the evals with --record";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recording {
    version: Version,
    skills: BTreeMap<String, String>,
    cases: BTreeMap<String, Recorded>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Recorded {
    hash: String,
    runs: Vec<Take>,
}

/// One run of a case.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Take {
    pub model: String,
    pub baseline: bool,
    pub replies: Vec<Exchange>,
}

impl Recording {
    /// The runs of a case, unless it changed since.
    pub fn take(&mut self, case: &Case) -> Result<Vec<Take>, String> {
        let hash = fingerprint::of_case(case).map_err(|error| error.to_string())?;
        match self.cases.remove(&case.name).filter(|found| found.runs.iter().any(|take| !take.baseline)) {
            Some(found) if found.hash == hash => Ok(found.runs),
            Some(_) => Err(format!("the case or its files changed since the recording: {AGAIN}")),
            None => Err(format!("the case is not in the recording: {AGAIN}")),
        }
    }
}

impl Bench {
    fn recording_path(&self, suite: &Suite) -> io::Result<PathBuf> {
        match &suite.skill.folder {
            Some(folder) => Ok(files::inside(folder, EVALS)?.join("recording.json")),
            None => Ok(self.recordings.join(format!("{}.json", suite.skill.name))),
        }
    }

    fn hashes(&self, suite: &Suite, used: Vec<String>) -> io::Result<BTreeMap<String, String>> {
        fingerprint::of_skills(self.family(suite, used))
    }

    /// The suite's recording, unless a skill in it changed since.
    pub(crate) fn load(&self, suite: &Suite) -> Result<Recording, String> {
        let path = self.recording_path(suite).map_err(|error| error.to_string())?;
        let bytes = files::inside(path.parent().unwrap_or(&path), path.file_name().unwrap_or_default())
            .and_then(|real| files::read(&real, MAX_MIB))
            .map_err(|error| format!("{}: {error}; {AGAIN}", path.display()))?;
        let recording: Recording = files::parse(&bytes, &path, AGAIN).map_err(|fault| fault.to_string())?;
        let then = &recording.skills;
        let now = self.hashes(suite, then.keys().cloned().collect()).map_err(|error| error.to_string())?;
        match then.keys().chain(now.keys()).find(|name| then.get(*name) != now.get(*name)) {
            Some(name) => Err(format!("skill '{name}' or its files changed since the recording: {AGAIN}")),
            None => Ok(recording),
        }
    }

    /// Replaces the suite's recording. `used` names the skills that its runs came to.
    pub(crate) fn save(&self, suite: &Suite, used: Vec<String>, takes: Vec<(&Case, Take)>) -> io::Result<()> {
        let mut cases = BTreeMap::new();
        for case in &suite.cases {
            cases.insert(case.name.clone(), Recorded { hash: fingerprint::of_case(case)?, runs: Vec::new() });
        }
        for (case, take) in takes {
            cases.entry(case.name.clone()).and_modify(|recorded| recorded.runs.push(take));
        }
        let text =
            serde_json::to_string_pretty(&Recording { version: Version, skills: self.hashes(suite, used)?, cases })?;
        if text.len() as u64 >= MAX_MIB << 20 {
            return Err(io::Error::other(format!("it would be over {MAX_MIB} MiB")));
        }
        let path = self.recording_path(suite)?;
        let folder = path.parent().unwrap_or(&path);
        std::fs::create_dir_all(folder)?;
        // A plain new file, as a temporary one would be readable by its owner alone.
        let mut file = tempfile::Builder::new().make_in(folder, |path| std::fs::File::create_new(path))?;
        writeln!(file, "{text}")?;
        file.persist(path).map(drop).map_err(|error| error.error)
    }
}

/// A model's name without the folders of a model that is a file.
pub fn portable(model: &str) -> String {
    match model.split_once(':') {
        Some((provider, path)) if Path::new(path).is_absolute() || path.starts_with(['.', '~']) => {
            format!("{provider}:{}", Path::new(path).file_name().unwrap_or_default().display())
        }
        _ => model.into(),
    }
}
