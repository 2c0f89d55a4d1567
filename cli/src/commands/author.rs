//! `new` and `check`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use rolecast::evals::Suite;
use rolecast::skills::{self, Diagnostic};
use rolecast::{Fault, Runtime, Scope, Skill, SkillDefinition};

use super::{DONE, FAILED};
use crate::app::App;
use crate::models::Models;
use crate::spelling::Slip;
use crate::terminal;

#[derive(Args)]
pub struct New {
    /// Its name: lower-case letters, digits and hyphens
    name: String,
    /// The folder to make it in [default: .agents/skills in the workspace]
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
}

impl New {
    pub fn execute(self, app: &App) -> Result<u8> {
        let name = &self.name;
        ensure!(
            SkillDefinition::is_valid_name(name),
            "'{name}' cannot name a skill: use 1 to 64 letters, digits, '_' or '-'"
        );
        let folder = self.dir.unwrap_or_else(|| app.workspace.join(".agents/skills")).join(name);
        ensure!(!folder.exists(), "{} exists: edit it, or choose another name", folder.display());
        let file = folder.join("SKILL.md");
        std::fs::create_dir_all(&folder)
            .and_then(|()| std::fs::write(&file, skills::template(name)))
            .with_context(|| file.display().to_string())?;
        terminal::print(&file.to_string_lossy());
        terminal::note(&format!("Edit it, then try `rolecast check` and `rolecast run --skill {name} PROMPT`."));
        Ok(DONE)
    }
}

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
    pub fn execute(mut self, app: &App) -> Result<u8> {
        let (mut found, mut problems) = (app.discover()?, Vec::new());
        for word in self.paths.iter_mut().filter(|word| !word.exists()) {
            let named = found.skills.iter().find(|skill| *word == skill.name).and_then(|skill| skill.source.clone());
            // One that does not load is known by its folder.
            let mut broken = found.problems.iter().map(|problem| &problem.path);
            let broken = || broken.find(|path| path.parent().is_some_and(|folder| folder.ends_with(&word))).cloned();
            let is_builtin = named.is_none() && found.skills.iter().any(|skill| *word == skill.name);
            ensure!(!is_builtin, "'{}' is built in, and has no file to check", word.display());
            *word = named.or_else(broken).unwrap_or(word.clone());
        }
        let (paths, checked) = if self.paths.is_empty() {
            problems.extend(found.hidden.iter().map(skills::Hidden::diagnostic));
            let folders = app.skill_folders()?.into_iter().map(|(folder, _)| folder).filter(|folder| folder.is_dir());
            (
                folders.collect(),
                found.skills.iter().filter(|skill| skill.scope != Scope::Builtin).cloned().collect::<Vec<_>>(),
            )
        } else {
            let below =
                skills::discover(self.paths.iter().filter(|path| path.is_dir()).map(|path| (path.clone(), Scope::Run)))
                    .skills;
            let files = self.paths.iter().filter(|path| !path.is_dir()).filter_map(|path| skills::load(path).ok());
            (self.paths.clone(), below.into_iter().chain(files.map(|skill| skill.in_scope(Scope::Run))).collect())
        };
        problems.extend(paths.iter().flat_map(|path| skills::check(path, self.spec)));
        let builtins = found.skills.iter().filter(|skill| skill.scope == Scope::Builtin);
        for skill in builtins.filter_map(|builtin| checked.iter().find(|skill| skill.name == builtin.name)) {
            let message = format!("it hides the built-in skill '{}'", skill.name);
            problems.push(Diagnostic::warning(
                skill.source.clone().unwrap_or_default(),
                message,
                "rename it, unless that is meant",
            ));
        }

        // Names of tools, delegates and hooks are checked as a run would check them.
        found.skills.extend(checked.iter().cloned());
        let (runtime, caller) = (app.finish(app.builder_for(found.skills, Models::new(app))?)?, app.caller()?);
        let faults = checked
            .iter()
            .filter_map(|skill| runtime.run("").caller(caller.clone()).skill(skill.name.as_str()).validate().err());
        problems.extend(faults.flat_map(|faults| faults.iter().map(placed).collect::<Vec<_>>()));
        problems.extend(checked.iter().flat_map(|skill| slips(app, &runtime, skill)));
        problems.extend(checked.iter().filter_map(|skill| Suite::of(skill).err()));
        problems.sort_by(|a, b| (&a.path, a.line, &a.message).cmp(&(&b.path, b.line, &b.message)));
        problems.dedup();

        let errors = problems.iter().filter(|problem| problem.is_error()).count();
        if app.json {
            terminal::print_json(&problems);
        } else {
            terminal::print(&problems.iter().map(|problem| format!("{problem}\n")).collect::<String>());
            terminal::note(&format!(
                "Skills that load: {}. Errors: {errors}. Warnings: {}.",
                checked.len(),
                problems.len() - errors
            ));
        }
        Ok(if errors == 0 { DONE } else { FAILED })
    }
}

/// A name that no tool has is no error, since skills come from other products. One that is near a tool's is a slip.
fn slips(app: &App, runtime: &Runtime, skill: &Skill) -> Vec<Diagnostic> {
    let path = skill.source.clone().unwrap_or_default();
    let allowed = skill.allowed_tools.iter().flatten().filter(|_| skill.on_activate.is_none());
    let allowed = allowed.map(|rule| ("allowedTools", rule));
    let rules = allowed.chain(skill.disallowed_tools.iter().map(|rule| ("disallowedTools", rule)));
    let warn = |(field, text): (&str, &String)| {
        let Slip { message, hint } = app.slip(runtime, &text.parse().ok()?).filter(|slip| !slip.hint.is_empty())?;
        Some(Diagnostic::warning(&path, message, hint.trim()).at(skills::locate(&path, field, Some(text))))
    };
    rules.filter_map(warn).collect()
}

fn placed(fault: &Fault) -> Diagnostic {
    let path = fault.source.clone().unwrap_or_default();
    let position = fault.field.and_then(|field| skills::locate(&path, field, fault.item.as_deref()));
    Diagnostic::error(path, &fault.message, fault.remedy.as_deref().unwrap_or("correct it")).at(position)
}
