//! `evals/evals.json`: the Agent Skills convention, with `workspace`, `setup`, `checks` and `should_trigger` added.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use rolecast_core::{Scope, Skill};
use rolecast_skills::{Diagnostic, builtin};
use serde::Deserialize;
use serde_json::Value;

use crate::EVALS;
use crate::check::Check;
use crate::files::{self, Relative, Version};

const MAX_MIB: u64 = 1;
const MAX_CASES: usize = 1000;
const MAX_INPUTS: usize = 10_000;
const MAX_INPUT_MIB: u64 = 256;
const REMEDY: &str = "correct it there (docs/evals.md lists the keys)";

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with an `evals` list")]
struct Document {
    #[serde(rename = "version")]
    _version: Option<Version>,
    #[serde(rename = "skill_name")]
    _skill_name: Option<String>,
    #[serde(rename = "description")]
    _description: Option<String>,
    evals: Vec<Written>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a case with a `prompt`")]
struct Written {
    id: Option<Value>,
    name: Option<String>,
    #[serde(alias = "query")]
    prompt: String,
    should_trigger: Option<bool>,
    expected_output: Option<String>,
    #[serde(default)]
    files: Vec<Relative>,
    #[serde(default)]
    workspace: BTreeMap<Relative, String>,
    setup: Option<String>,
    #[serde(default)]
    assertions: Vec<String>,
    #[serde(default)]
    expectations: Vec<String>,
    #[serde(default)]
    checks: Vec<Check>,
}

pub(crate) enum Input {
    Copy(PathBuf),
    Text(String),
}

pub(crate) struct Case {
    pub name: String,
    pub prompt: String,
    /// Set if the case only tests whether the skill is chosen for the prompt.
    pub should_trigger: Option<bool>,
    pub inputs: BTreeMap<Relative, Input>,
    /// A shell line that runs in the workspace once the files are there.
    pub setup: Option<String>,
    pub checks: Vec<Check>,
    /// What a judge must find true.
    pub statements: Vec<String>,
    pub expected: Option<String>,
    /// The case as JSON, whatever its layout in the file.
    pub source: String,
}

/// A skill and its cases.
pub struct Suite {
    pub(crate) skill: Skill,
    pub(crate) cases: Vec<Case>,
}

impl Suite {
    /// Loads a skill's evals, if it has any.
    pub fn of(skill: &Skill) -> Result<Option<Self>, Diagnostic> {
        let file = Path::new(EVALS).join("evals.json");
        let path = skill.folder.clone().unwrap_or_else(|| skill.name.as_str().into()).join(&file);
        let bytes = match (&skill.folder, builtin::evals(&skill.name)) {
            (Some(folder), _) if path.symlink_metadata().is_ok() => files::inside(folder, file)
                .and_then(|real| files::read(&real, MAX_MIB))
                .map_err(|error| Diagnostic::error(&path, error.to_string(), "keep a plain file there"))?,
            (None, Some(text)) if skill.scope == Scope::Builtin => text.into(),
            _ => return Ok(None),
        };
        let Document { evals, .. } = files::parse(&bytes, &path, REMEDY)?;
        if evals.len() > MAX_CASES {
            return Err(Diagnostic::error(path, format!("there are over {MAX_CASES} cases"), "remove some"));
        }
        let mut sources: Value = files::parse(&bytes, &path, REMEDY)?;
        sources.sort_all_objects();
        let (mut names, mut room) = (HashSet::new(), (MAX_INPUTS, MAX_INPUT_MIB << 20));
        let mut cases = Vec::new();
        for (at, written) in evals.into_iter().enumerate() {
            let fault = |message: String| Diagnostic::error(&path, format!("evals[{at}]: {message}"), REMEDY);
            let case = written.build(at, sources["evals"][at].to_string(), skill, &mut room).map_err(fault)?;
            if !names.insert(case.name.clone()) {
                return Err(fault(format!("an earlier case is called '{}' too", case.name)));
            }
            cases.push(case);
        }
        Ok((!cases.is_empty()).then(|| Self { skill: skill.clone(), cases }))
    }
}

impl Written {
    fn build(self, at: usize, source: String, skill: &Skill, room: &mut (usize, u64)) -> Result<Case, String> {
        let name = match (self.name, self.id) {
            (Some(name), _) | (_, Some(Value::String(name))) => name,
            (_, Some(Value::Number(number))) => number.to_string(),
            (_, None) => (at + 1).to_string(),
            _ => return Err("`id` is neither a number nor text".into()),
        };
        let expected = self.expected_output.filter(|text| !text.trim().is_empty());
        let mut statements = [self.assertions, self.expectations].concat();
        if statements.iter().any(|statement| statement.trim().is_empty()) {
            return Err("an assertion is empty".into());
        }
        let checks_nothing = statements.is_empty() && self.checks.is_empty();
        if self.should_trigger.is_some() {
            let has_files = !self.files.is_empty() || !self.workspace.is_empty() || self.setup.is_some();
            if !checks_nothing || expected.is_some() || has_files {
                return Err(
                    "a case with `should_trigger` does not run the skill: move its other keys to a case of their own"
                        .into(),
                );
            }
        } else if checks_nothing {
            let missing =
                "the case checks nothing: it needs `checks`, `assertions`, an `expected_output` or `should_trigger`";
            statements.push(format!("The work fits this description: {}", expected.as_ref().ok_or(missing)?));
        }
        let (mut inputs, mut prompt) = (BTreeMap::new(), self.prompt);
        for file in &self.files {
            gather(skill, file, &mut inputs, room).map_err(|error| format!("files: {}: {error}", file.0))?;
        }
        if !self.files.is_empty() {
            let names: Vec<_> = self.files.iter().map(|file| file.0.as_str()).collect();
            prompt += &format!("\n\nInput files: {}", names.join(", "));
        }
        for (path, text) in self.workspace {
            if inputs.insert(path.clone(), Input::Text(text)).is_some() {
                return Err(format!("{} is in both `files` and `workspace`", path.0));
            }
        }
        Ok(Case {
            name,
            prompt,
            should_trigger: self.should_trigger,
            inputs,
            setup: self.setup,
            checks: self.checks,
            statements,
            expected,
            source,
        })
    }
}

/// Adds a file of the skill, or all the files of one of its folders.
fn gather(
    skill: &Skill,
    named: &Relative,
    inputs: &mut BTreeMap<Relative, Input>,
    room: &mut (usize, u64),
) -> io::Result<()> {
    let folder = skill.folder.as_ref().ok_or(io::ErrorKind::NotFound)?;
    let start = files::inside(folder, &named.0)?;
    for path in files::walk(&start, |_| false) {
        let path = path?;
        let (real, name) = (files::inside(folder, &path)?, format!("{}/{}", named.0, files::name_in(&start, &path)));
        let about = real.metadata()?;
        if !about.is_file() {
            return Err(io::Error::other(format!("{} is not a regular file", path.display())));
        }
        let too_much = || io::Error::other(format!("the cases name over {MAX_INPUTS} files or {MAX_INPUT_MIB} MiB"));
        *room = room.0.checked_sub(1).zip(room.1.checked_sub(about.len())).ok_or_else(too_much)?;
        inputs.insert(name.try_into().map_err(io::Error::other)?, Input::Copy(real));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_file_loads_or_is_refused_with_a_place() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..500 {
            let mut bytes = builtin::evals("coder").unwrap().as_bytes().to_vec();
            let at = random.usize(..bytes.len());
            bytes[at] = random.u8(..128);
            bytes.truncate(random.usize(at..bytes.len() * 4));
            if let Err(fault) = files::parse::<Document>(&bytes, Path::new("evals.json"), REMEDY) {
                assert!(fault.line.is_some(), "{fault}");
            }
        }
    }
}
