//! The `deny` and `ask` rules of Claude Code's settings. Its skills are loaded as they are, so its limits hold too.

use std::path::{Path, PathBuf};

use rolecast_core::Rule;
use serde::Deserialize;

use super::Rules;
use super::file::read_text;
use super::rules::rebased;
use crate::error::{Result, invalid_at};
use crate::project::Project;

const PROJECT_FILES: [&str; 2] = [".claude/settings.json", ".claude/settings.local.json"];
const MANAGED_FILE: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/ClaudeCode/managed-settings.json"
} else if cfg!(windows) {
    r"C:\Program Files\ClaudeCode\managed-settings.json"
} else {
    "/etc/claude-code/managed-settings.json"
};

#[derive(Default, Deserialize)]
struct File {
    permissions: Option<Permissions>,
}

#[derive(Default, Deserialize)]
struct Permissions {
    deny: Option<Vec<String>>,
    ask: Option<Vec<String>>,
}

/// One policy for each file that restricts something: the project's, the user's and the machine's.
pub(super) fn restrictions(project: &Project) -> Result<Vec<Rules>> {
    let in_folder = |(levels, folder): (usize, &Path)| PROJECT_FILES.map(|name| (levels, folder.join(name)));
    let mut files: Vec<_> = project.levels().flat_map(in_folder).collect();
    files.extend(user_folder().map(|folder| (0, folder.join("settings.json"))));
    files.push((0, MANAGED_FILE.into()));

    let mut all = Vec::new();
    // A folder of that name is the sandbox's placeholder.
    for (levels, path) in files.iter().filter(|(_, path)| path.exists() && !path.is_dir()) {
        let Permissions { deny, ask } = read(path)?;
        let deny = rules(&deny.unwrap_or_default(), *levels, path)?;
        let ask = rules(&ask.unwrap_or_default(), *levels, path)?;
        if !deny.is_empty() || !ask.is_empty() {
            all.push(Rules { deny, ask, ..Rules::default() });
        }
    }
    Ok(all)
}

fn user_folder() -> Option<PathBuf> {
    let named = std::env::var_os("CLAUDE_CONFIG_DIR").filter(|folder| !folder.is_empty());
    named.map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".claude")))
}

fn read(path: &Path) -> Result<Permissions> {
    let text = read_text(path)?;
    if text.trim().is_empty() {
        return Ok(Permissions::default());
    }
    let file: File = serde_json::from_str(&text).map_err(|error| unreadable(path, error))?;
    Ok(file.permissions.unwrap_or_default())
}

/// Claude Code starts some paths at the project and others at the current folder, so a rule holds from both.
fn rules(texts: &[String], levels: usize, path: &Path) -> Result<Vec<String>> {
    let parse = |text: &String| text.parse::<Rule>().map_err(|error| unreadable(path, error));
    let parsed = texts.iter().map(parse).collect::<Result<Vec<_>>>()?;
    let mut rules = rebased(&parsed, levels)?;
    for rule in parsed.iter().filter(|rule| rule.path_pattern().is_some_and(|pattern| !pattern.starts_with('/'))) {
        if !rules.contains(&rule.to_string()) {
            rules.push(rule.to_string());
        }
    }
    Ok(rules)
}

fn unreadable(path: &Path, error: impl std::fmt::Display) -> rolecast_core::Faults {
    invalid_at(path.display(), format!("{error}. Its deny and ask rules hold for Rolecast too, so correct the file"))
}
