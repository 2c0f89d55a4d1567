//! The rules that narrow an eval's run.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use rolecast_core::permission::RuleError;
use rolecast_core::{Decision, Policy, Rule, Skill};

const SKILL_TOOLS: &str = "Skill, load_skill, activate_skill, search_skills, task, parallel_task, run_team, install_skill, create_skill, delegate_*";

/// A rule on reading paths of `workspace`, spelled so that it means those files from any other workspace.
pub fn anchored(rule: &Rule, workspace: &Path) -> Option<Rule> {
    let pattern = rule.pattern().filter(|pattern| !pattern.starts_with("//") && !pattern.starts_with('~'));
    let pattern = pattern.filter(|_| rule.tool() == "read")?;
    let any_depth = if pattern.trim_end_matches('/').contains('/') { "" } else { "**/" };
    let here = pattern.trim_start_matches("./");
    let rest = here.trim_start_matches("../");
    let folder = workspace.ancestors().nth((here.len() - rest.len()) / 3)?;
    reading(folder, &format!("{any_depth}{}", rest.trim_start_matches('/'))).ok()
}

pub(crate) fn reading(folder: &Path, pattern: &str) -> Result<Rule, RuleError> {
    let mut literal = String::new();
    for c in folder.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/").trim_matches('/').chars() {
        match c {
            // A rule's own syntax has no escape for these.
            '(' | ')' | ',' => literal.push('?'),
            '*' | '?' | '[' | ']' | '{' | '}' | '\\' => literal.extend(['\\', c]),
            _ => literal.push(c),
        }
    }
    format!("read(//{literal}/{pattern})").parse()
}

/// No skill at all, and the tools of `skill` and its `family`, so that only the instructions differ.
pub(crate) fn baseline(skill: &Skill, family: &BTreeMap<String, Arc<Skill>>) -> Result<Policy, RuleError> {
    let rules = |texts: &mut dyn Iterator<Item = &String>| texts.filter_map(|text| text.parse().ok()).collect();
    let policy = Policy { deny: rules(&mut skill.disallowed_tools.iter()), ..Policy::default() }.deny(SKILL_TOOLS)?;
    let declares = |skill: &Skill| skill.tools.is_some() || skill.allowed_tools.is_some();
    let active = skill.requires.iter().filter_map(|name| family.get(name)).map(|skill| &**skill).chain([skill]);
    if !active.into_iter().any(declares) {
        return Ok(policy);
    }
    let mut granted = family.values().flat_map(|skill| skill.tools.iter().chain(&skill.allowed_tools).flatten());
    Ok(Policy { allow: rules(&mut granted), ..policy }.otherwise(Decision::Deny))
}
