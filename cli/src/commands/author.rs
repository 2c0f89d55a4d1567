//! `new` and `check`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use rolecast::skills::{self, Diagnostic};
use rolecast::{Fault, Scope, SkillDefinition};

use super::{DONE, FAILED};
use crate::app::App;
use crate::models::Models;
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
    /// Skill files, or folders of them [default: every skill that Rolecast finds]
    paths: Vec<PathBuf>,
    /// Also hold them to the Agent Skills specification
    #[arg(long, alias = "strict")]
    spec: bool,
}

impl Check {
    pub fn execute(self, app: &App) -> Result<u8> {
        let (mut found, mut problems) = (app.discover()?, Vec::new());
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

fn placed(fault: &Fault) -> Diagnostic {
    let path = fault.source.clone().unwrap_or_default();
    let position = fault.field.and_then(|field| skills::locate(&path, field, fault.item.as_deref()));
    let (message, remedy) = fault.message.split_once(". ").unwrap_or((&fault.message, "correct it"));
    Diagnostic::error(path, message, remedy).at(position)
}
