//! The checks of a skill that depend on the other skills, the tools and the models here.

use rolecast_core::{Fault, Runtime, Scope, Skill};
use rolecast_evals::Suite;
use rolecast_skills::{self as skills, Diagnostic, Found};

use crate::Setup;
use crate::error::Result;

impl Setup {
    /// What is wrong with the names that these skills use, and with their evals. `found` has the other skills.
    pub fn check_in_catalog(&self, checked: &[Skill], found: Found) -> Result<Vec<Diagnostic>> {
        let mut problems = hidden_builtins(checked, &found);
        problems.extend(unknown_names(self, checked, found.skills)?);
        problems.extend(checked.iter().filter_map(|skill| Suite::of(skill).err()));
        Ok(problems)
    }
}

fn hidden_builtins(checked: &[Skill], found: &Found) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    for builtin in found.skills.iter().filter(|skill| skill.scope == Scope::Builtin) {
        if let Some(skill) = checked.iter().find(|skill| skill.name == builtin.name) {
            let path = skill.source.clone().unwrap_or_default();
            let message = format!("it hides the built-in skill '{}'", skill.name);
            warnings.push(Diagnostic::warning(path, message, "rename it, unless that is meant"));
        }
    }
    warnings
}

/// Checks the names of tools, delegates and hooks as a run would.
fn unknown_names(setup: &Setup, checked: &[Skill], mut catalog: Vec<Skill>) -> Result<Vec<Diagnostic>> {
    catalog.extend_from_slice(checked);
    let runtime = setup.preview_runtime_with(catalog)?;
    let caller = setup.caller()?;
    let mut problems = Vec::new();
    for skill in checked {
        if let Err(faults) = runtime.run("").caller(caller.clone()).skill(skill.name.as_str()).validate() {
            problems.extend(faults.iter().map(to_diagnostic));
        }
        let typos = typos(setup, &runtime, skill);
        problems.extend(unknown_tools(setup, &runtime, skill, &typos));
        problems.extend(unknown_model(setup, skill));
        problems.extend(typos);
    }
    Ok(problems)
}

/// The tools whose names are close to one of ours.
fn typos(setup: &Setup, runtime: &Runtime, skill: &Skill) -> Vec<Diagnostic> {
    let mut rules = Vec::new();
    // A hook may bring tools of any name.
    if skill.on_activate.is_none() {
        rules.extend(skill.allowed_tools.iter().flatten().map(|rule| ("allowedTools", rule)));
    }
    rules.extend(skill.disallowed_tools.iter().map(|rule| ("disallowedTools", rule)));

    let path = skill.source.clone().unwrap_or_default();
    let mut warnings = Vec::new();
    for (field, text) in rules {
        if let Ok(rule) = text.parse()
            && let Some(typo) = setup.typo_in(runtime, &rule)
            && let Some(hint) = typo.hint
        {
            warnings.push(Diagnostic::warning(&path, typo.message, hint).at(skills::locate(&path, field, Some(text))));
        }
    }
    warnings
}

/// The tools that it lists and that do not exist here, apart from those among `typos`.
fn unknown_tools(setup: &Setup, runtime: &Runtime, skill: &Skill, typos: &[Diagnostic]) -> Option<Diagnostic> {
    let mut unknown = setup.unknown_tools(runtime, skill);
    unknown.retain(|tool| !typos.iter().any(|typo| typo.message.contains(tool)));
    let path = skill.source.clone().unwrap_or_default();
    let position = skills::locate(&path, "allowedTools", Some(unknown.first()?));
    let message = if unknown.len() == skill.allowed_tools.as_ref()?.len() {
        format!("none of the tools that it lists exists here: {}", unknown.join(", "))
    } else {
        format!("these tools do not exist here, and have no effect: {}", unknown.join(", "))
    };
    let remedy = "list Rolecast's tools, configure their MCP server, or map the names under [tool-aliases]";
    Some(Diagnostic::warning(&path, message, remedy).at(position))
}

fn unknown_model(setup: &Setup, skill: &Skill) -> Option<Diagnostic> {
    let message = format!("the model '{}' has no effect here, so it runs on its parent's", setup.unknown_model(skill)?);
    let path = skill.source.clone().unwrap_or_default();
    let remedy = "give a model that name under [models], or write haiku, sonnet or opus";
    Some(Diagnostic::warning(&path, message, remedy).at(skills::locate(&path, "model", None)))
}

fn to_diagnostic(fault: &Fault) -> Diagnostic {
    let path = fault.source.clone().unwrap_or_default();
    let position = fault.field.and_then(|field| skills::locate(&path, field, fault.item.as_deref()));
    Diagnostic::error(path, &fault.message, fault.remedy.as_deref().unwrap_or("correct it")).at(position)
}
