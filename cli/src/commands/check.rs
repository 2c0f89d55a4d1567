//! `check`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use rolecast::host::Setup;
use rolecast::skills::{self, Found, Hidden};
use rolecast::{Scope, Skill};

use super::{DONE, FAILED};
use crate::terminal;

#[derive(Args)]
pub struct Check {
    /// Skills' names, files or folders [default: every skill that Rolecast finds]
    #[arg(value_name = "NAME|PATH")]
    paths: Vec<PathBuf>,
    /// Also hold them to the Agent Skills specification
    #[arg(long, alias = "strict")]
    spec: bool,
}

impl Check {
    pub fn execute(self, setup: &Setup, json: bool) -> Result<u8> {
        let found = setup.discover()?;
        let mut problems = Vec::new();
        let mut paths = Vec::new();
        let checked: Vec<Skill> = if self.paths.is_empty() {
            problems.extend(setup.claude_settings_problems());
            problems.extend(found.hidden.iter().map(Hidden::diagnostic));
            paths.extend(setup.skill_folders()?.into_iter().map(|(folder, _)| folder).filter(|folder| folder.is_dir()));
            found.skills.iter().filter(|skill| skill.scope != Scope::Builtin).cloned().collect()
        } else {
            for word in &self.paths {
                paths.push(path_of(word, &found)?);
            }
            skills_at(&paths)
        };
        problems.extend(paths.iter().flat_map(|path| skills::check(path, self.spec)));
        problems.extend(setup.check_in_catalog(&checked, found)?);
        problems.sort_by(|a, b| (&a.path, a.line, &a.message).cmp(&(&b.path, b.line, &b.message)));
        problems.dedup();

        setup.mcp_config_faults()?.iter().for_each(|fault| terminal::warning(fault));

        let errors = problems.iter().filter(|problem| problem.is_error()).count();
        if json {
            terminal::print_json(&problems);
        } else {
            terminal::print(&problems.iter().map(|problem| format!("{problem}\n")).collect::<String>());
            let warnings = problems.len() - errors;
            terminal::note(&format!("Skills that load: {}. Errors: {errors}. Warnings: {warnings}.", checked.len()));
        }
        Ok(if errors == 0 { DONE } else { FAILED })
    }
}

/// The file or folder that a word means. The word is a path or a skill's name.
fn path_of(word: &Path, found: &Found) -> Result<PathBuf> {
    if word.exists() {
        return Ok(word.into());
    }
    if let Some(plugin) = found.plugins.iter().find(|plugin| word == Path::new(&plugin.name)) {
        return Ok(plugin.root.clone());
    }
    if let Some(skill) = found.skills.iter().find(|skill| skill.answers_to(&word.to_string_lossy())) {
        return skill.source.clone().with_context(|| format!("'{}' is built in, and has no file to check", skill.name));
    }
    // A skill that does not load has no name, so it is found by its folder.
    let mut broken = found.problems.iter().map(|problem| problem.path.as_path());
    Ok(broken.find(|path| path.parent().is_some_and(|folder| folder.ends_with(word))).unwrap_or(word).into())
}

/// The skills that load from these files and folders.
fn skills_at(paths: &[PathBuf]) -> Vec<Skill> {
    let (folders, files): (Vec<_>, Vec<_>) = paths.iter().cloned().partition(|path| path.is_dir());
    let mut loaded = skills::discover(folders.into_iter().map(|folder| (folder, Scope::Run))).skills;
    loaded.extend(files.iter().filter_map(|file| skills::load(file).ok()).map(|skill| skill.in_scope(Scope::Run)));
    loaded
}
