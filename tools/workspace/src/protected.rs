//! The paths that ask even where their tool is allowed, each with the name that an `allow` rule must spell out.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use ignore::WalkBuilder;
use rolecast_core::permission::{Place, SECRET_FOLDERS, holds_secrets, is_namesake};
use rolecast_sandbox::{CREDENTIALS, GitConfig};

use crate::Workspace;
use crate::shell::confine::is_generated;
use crate::workspace::real_path;

/// Where the next run would read its config and skills from.
pub(crate) const SETTINGS: [&str; 7] = [
    "rolecast.toml",
    "rolecast.lock",
    ".rolecast",
    ".agents/skills",
    ".claude/skills",
    ".claude/agents",
    ".claude/commands",
];

/// Files from which other tools run commands with no sandbox, when somebody opens the folder or commits in it.
pub(crate) const LAUNCHERS: &[&str] = &[
    // Agents.
    ".claude/hooks",
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".codex/config.toml",
    ".cursor/hooks.json",
    ".cursor/mcp.json",
    ".gemini/settings.json",
    ".mcp.json",
    "opencode.json",
    // Editors.
    ".devcontainer",
    ".devcontainer.json",
    ".vscode/launch.json",
    ".vscode/mcp.json",
    ".vscode/settings.json",
    ".vscode/tasks.json",
    ".zed/settings.json",
    ".zed/tasks.json",
    // Git and its hook managers.
    ".gitconfig",
    ".githooks",
    ".husky",
    ".lefthook.yml",
    ".pre-commit-config.yaml",
    "lefthook.yml",
    // Shells.
    ".bash_profile",
    ".bashrc",
    ".envrc",
    ".mise.toml",
    ".profile",
    ".zprofile",
    ".zshenv",
    ".zshrc",
    "mise.toml",
];

/// The places that need protection under another name: where a protected link leads, and what git's config names.
pub(crate) fn indirect_paths(root: &Path) -> Vec<PathBuf> {
    let named = SETTINGS.iter().chain(LAUNCHERS).chain(&[".git/hooks", ".git/config"]).map(|name| root.join(name));
    let linked = named.filter_map(|path| real_path(&path).ok().filter(|real| *real != path));
    let of_git = GitConfig::of(root).launchers().into_iter().filter_map(|path| real_path(&path).ok());
    linked.chain(of_git).collect()
}

/// The files, and links to files, that have a secret's name.
pub(crate) fn secret_files(root: &Path) -> Vec<PathBuf> {
    // This runs at each start, so it looks only where projects keep such files.
    const DEPTH: usize = 3;
    let mut walk = WalkBuilder::new(root);
    walk.standard_filters(false).same_file_system(true).max_depth(Some(DEPTH));
    walk.filter_entry(|entry| entry.file_name() != ".git" && !is_generated(entry.path()));
    let named = walk.build().flatten().filter(|entry| entry.file_name().to_str().is_some_and(holds_secrets));
    named.map(ignore::DirEntry::into_path).filter(|path| path.is_file()).collect()
}

/// Whether a file with this name, in lower case, can be protected although its folder is not.
pub(crate) fn may_be_protected(name: &str) -> bool {
    static LAST_PARTS: LazyLock<HashSet<String>> = LazyLock::new(|| {
        let all = SETTINGS.iter().chain(LAUNCHERS).chain(CREDENTIALS.iter());
        all.filter_map(|path| path.rsplit('/').next()).map(str::to_lowercase).collect()
    });
    name.starts_with('.') || LAST_PARTS.contains(name) || holds_secrets(name)
}

/// The protected name that `parts` start with.
fn protected_start(parts: &[&str]) -> Option<String> {
    // Not only hooks and config: other files in `.git` can point git at them.
    if parts.first()?.eq_ignore_ascii_case(".git") {
        return Some(parts[..parts.len().min(2)].join("/"));
    }
    let is_start = |name: &&&str| {
        let mut parts = parts.iter();
        name.split('/').all(|wanted| parts.next().is_some_and(|part| part.eq_ignore_ascii_case(wanted)))
    };
    // This runs for each file before each command, so most names are ruled out by their first letter.
    let initial = parts.first()?.bytes().next()?.to_ascii_lowercase();
    let mut candidates = SETTINGS.iter().chain(LAUNCHERS).filter(|name| name.as_bytes()[0] == initial);
    candidates.find(is_start).map(|name| name.to_string())
}

impl Workspace {
    pub(crate) fn secret_name(&self, place: &Place) -> Option<String> {
        spellings(place).find_map(|path| {
            let file =
                path.file_name()?.to_str().filter(|file| !place.is_dir && holds_secrets(file) && !is_namesake(path));
            let in_home = self.anchors.home.as_ref().and_then(|home| path.strip_prefix(home).ok());
            let maybe_listed =
                in_home.filter(|rest| matches!(rest.as_os_str().as_encoded_bytes().first(), Some(b'.' | b'L')));
            let credential =
                maybe_listed.and_then(|rest| CREDENTIALS.iter().copied().find(|entry| rest.starts_with(entry)));
            let folder = || self.parts(path).find(|part| SECRET_FOLDERS.contains(part));
            credential.or_else(folder).or(file).map(Into::into).or_else(|| self.listed(&self.secret, path))
        })
    }

    pub(crate) fn guarded_name(&self, place: &Place) -> Option<String> {
        spellings(place).find_map(|path| {
            let parts: Vec<_> = self.parts(path).collect();
            let known = (0..parts.len()).find_map(|at| protected_start(&parts[at..]));
            known.or_else(|| {
                [&self.guarded, &self.indirect, &self.secret].iter().find_map(|list| self.listed(list, path))
            })
        })
    }

    /// The components below the root that holds `path`: the operator chose that root, wherever it lies.
    fn parts<'a>(&self, path: &'a Path) -> impl Iterator<Item = &'a str> {
        let below = self.anchors.root_of(path).and_then(|root| path.strip_prefix(root).ok());
        below.unwrap_or(path).iter().map(|part| part.to_str().unwrap_or_default())
    }

    fn listed(&self, list: &[PathBuf], path: &Path) -> Option<String> {
        let found = list.iter().find(|listed| path.starts_with(listed) && !self.root().starts_with(listed))?;
        Some(found.file_name()?.to_string_lossy().into_owned())
    }
}

fn spellings(place: &Place) -> impl Iterator<Item = &Path> {
    std::iter::once(&place.real).chain(&place.aliases).map(PathBuf::as_path)
}
