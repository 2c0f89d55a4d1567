//! The restrictions of a subfolder's settings, and of an added folder's. They hold from anywhere in the workspace.
//!
//! Those on files are about that folder's. Those on commands hold for all, since any command can go into the folder.

use std::path::{Path, PathBuf};

use rolecast_core::Rule;
use rolecast_core::permission::escaped;

use super::rules::{parse_rules, rebased};
use super::{ConfigFile, Rules, claude};
use crate::Notice;
use crate::error::{Result, invalid};
use crate::notice::Notifier;
use crate::project::{Project, Subprojects};

/// A rule that names one of these with no pattern is about the whole folder.
const FILE_TOOLS: [&str; 4] = ["read", "write", "edit", "patch"];
/// The rules on commands, and on what commands get.
const COMMAND_TOOLS: [&str; 3] = ["bash", "net", "secret"];

/// The files that may exist.
pub(crate) fn files(project: &Project, added: &[PathBuf]) -> Vec<PathBuf> {
    let names = claude::PROJECT_FILES.iter().chain(&["rolecast.toml"]);
    let folders = folders(project, added, &Notifier::default());
    folders.iter().flat_map(|(folder, _)| names.clone().map(|name| folder.join(name))).collect()
}

/// Each folder that may have settings, and where its paths start: from the top of the repository, or absolute.
fn folders(project: &Project, added: &[PathBuf], notifier: &Notifier) -> Vec<(PathBuf, PathBuf)> {
    let below = |project: &Project| {
        let Subprojects { folders, is_cut } = project.subprojects();
        if let Some(top) = project.repository().last().filter(|_| *is_cut) {
            notifier.send(Notice::SettingsSearchCut { folder: top.clone() });
        }
        folders.clone()
    };
    let mut all = below(project);
    for folder in added.iter().filter_map(|folder| folder.canonicalize().ok()) {
        let other = Project::around(&folder);
        let levels: Vec<_> = other.levels().map(|(_, level)| level.to_owned()).collect();
        let mut more: Vec<_> = levels.iter().map(|level| (level.clone(), level.clone())).collect();
        more.extend(other.main_checkouts().map(|(level, main)| (main, levels[level].clone())));
        let inner =
            below(&other).into_iter().map(|(inner, from_top)| (inner, levels[other.top_level()].join(from_top)));
        more.extend(inner.filter(|(_, start)| start.starts_with(&folder)));
        // The workspace's own hold already.
        more.retain(|(_, start)| project.levels().all(|(_, own)| own != start));
        all.extend(more);
    }
    all
}

/// One policy for each folder that restricts something.
pub(super) fn restrictions(project: &Project, added: &[PathBuf], notifier: &Notifier) -> Result<Vec<Rules>> {
    let mut all = Vec::new();
    for (folder, start) in folders(project, added, notifier) {
        // It may be a test's broken sample, which should not stop work elsewhere.
        let (deny, ask) = rules_in(&folder).unwrap_or_else(|error| {
            notifier.send(Notice::FolderClosed { folder: folder.clone(), error: error.to_string() });
            (Rule::parse_list("read, write").unwrap_or_default(), Vec::new())
        });
        if deny.iter().any(|rule| rule.names("bash") && rule.pattern().is_none()) {
            notifier.send(Notice::CommandsDenied { folder });
        }
        let from_workspace = |rules: &[Rule]| {
            let moved = rules.iter().flat_map(|rule| on_files(&start, rule).into_iter().chain(on_commands(rule)));
            let moved = moved.map(|text| text.parse().map_err(invalid)).collect::<Result<Vec<Rule>>>()?;
            rebased(&moved, project.top_level())
        };
        let rules = Rules { deny: from_workspace(&deny)?, ask: from_workspace(&ask)?, ..Rules::default() };
        if rules != Rules::default() && !all.contains(&rules) {
            all.push(rules);
        }
    }
    Ok(all)
}

/// A folder's `deny` rules, and its `ask` rules.
fn rules_in(folder: &Path) -> Result<(Vec<Rule>, Vec<Rule>)> {
    let mut rules = Rules::default();
    if let Some(file) = ConfigFile::find(folder)? {
        rules.add(file.settings.rules());
        rules.add(file.settings.role_rules().cloned().unwrap_or_default());
    }
    for name in claude::PROJECT_FILES {
        rules.add(claude::restrictions_in(&folder.join(name), 0, folder)?);
    }
    Ok((parse_rules(&rules.deny)?, parse_rules(&rules.ask)?))
}

/// What a rule says of commands.
fn on_commands(rule: &Rule) -> impl Iterator<Item = String> {
    let tools = COMMAND_TOOLS.into_iter().filter(|tool| rule.names(tool));
    tools.map(|tool| rule.pattern().map_or(tool.into(), |pattern| format!("{tool}({pattern})")))
}

/// What a rule of `folder` says of files, as it is written at the top.
fn on_files(folder: &Path, rule: &Rule) -> Vec<String> {
    if let Some(pattern) = rule.path_pattern() {
        return Vec::from_iter(written_in(folder, pattern).map(|pattern| format!("{}({pattern})", rule.tool())));
    }
    let tools = FILE_TOOLS.into_iter().filter(|tool| rule.names(tool));
    tools.filter_map(|tool| Some(format!("{tool}({})", written_in(folder, "/**")?))).collect()
}

fn written_in(folder: &Path, pattern: &str) -> Option<String> {
    if pattern.starts_with("//") || pattern.starts_with("~/") {
        return Some(pattern.into());
    }
    let mut folder = folder;
    let mut rest = pattern.trim_start_matches("./");
    while let Some(below) = rest.strip_prefix("../") {
        folder = folder.parent()?;
        rest = below;
    }
    let rest = match rest.trim_start_matches('/') {
        "" | "." => "**",
        rest => rest,
    };
    let any_depth = if pattern.trim_end_matches('/').contains('/') { "" } else { "**/" };
    // An absolute folder gives the two slashes with which an absolute pattern starts.
    let start = escaped(&folder.to_string_lossy());
    let slash = if start.is_empty() || start.ends_with('/') { "" } else { "/" };
    Some(format!("/{start}{slash}{any_depth}{rest}"))
}
