//! Works out which skills `test` was asked to test.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use rolecast::host::load_if_path;
use rolecast::skills::{Diagnostic, discover};
use rolecast::{Scope, Skill, did_you_mean};

/// The skills that the user named, each by its name, its path or a folder that holds it.
#[derive(Default)]
pub struct Selection {
    /// The skills that were named one by one. Each must exist and have evals.
    pub named: Vec<String>,
    /// The skills in folders of several. One without evals is skipped.
    in_folders: Vec<String>,
    /// The files in those folders that did not load.
    pub problems: Vec<Diagnostic>,
}

impl Selection {
    /// Reads the words, and adds the skills that are given by path to `catalog`.
    pub fn read(words: &[String], catalog: &mut Vec<Skill>) -> Result<Self> {
        let mut selection = Self::default();
        for word in words {
            let (skills, problems) = skills_at(word, catalog)?;
            let names = skills.iter().map(|skill| skill.name.clone());
            if skills.len() > 1 || !problems.is_empty() {
                selection.in_folders.extend(names);
            } else if skills.is_empty() {
                selection.named.push(word.clone());
            } else {
                selection.named.extend(names);
            }
            selection.problems.extend(problems);
            for skill in skills {
                let namesake = catalog.iter().find(|other| other.scope == Scope::Run && other.name == skill.name);
                let is_unique = namesake.is_none_or(|other| other.folder == skill.folder);
                ensure!(is_unique, "two skills are named '{}'", skill.name);
                catalog.push(skill.in_scope(Scope::Run));
            }
        }
        Ok(selection)
    }

    pub fn contains(&self, name: &String) -> bool {
        self.named.contains(name) || self.in_folders.contains(name)
    }

    pub fn check_names(&self, known: &[&str]) -> Result<()> {
        if let Some(name) = self.named.iter().find(|name| !known.contains(&name.as_str())) {
            bail!("no skill is named '{name}'.{}", did_you_mean(name, known.iter().copied()));
        }
        Ok(())
    }
}

/// The skills at a path, and the files there that did not load. A name gives neither.
fn skills_at(word: &str, known: &[Skill]) -> Result<(Vec<Skill>, Vec<Diagnostic>)> {
    let is_known = |name: &str| known.iter().any(|skill| skill.name == name);
    let word = match word.strip_suffix("evals/evals.json") {
        Some("") => ".",
        Some(folder) => folder,
        None => word,
    };
    match load_if_path(word, is_known) {
        Ok(Some(skill)) => Ok((vec![skill], Vec::new())),
        _ if !is_known(word) && Path::new(word).is_dir() => {
            let found = discover([(word.into(), Scope::Run)]);
            let problems: Vec<_> = found.problems.into_iter().filter(Diagnostic::is_error).collect();
            ensure!(!found.skills.is_empty() || !problems.is_empty(), "{word}: there is no skill in this folder");
            Ok((found.skills, problems))
        }
        Ok(None) => Ok((Vec::new(), Vec::new())),
        Err(faults) => Err(faults.into()),
    }
}
