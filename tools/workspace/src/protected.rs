//! The paths that ask even where their tool is allowed, each with the name that an `allow` rule must spell out.

use std::path::{Path, PathBuf};

use rolecast_core::permission::{Place, SECRET_FOLDERS, holds_secrets};
use rolecast_sandbox::CREDENTIALS;

use crate::Workspace;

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

impl Workspace {
    pub(crate) fn secret_name(&self, place: &Place) -> Option<String> {
        spellings(place).find_map(|path| {
            let file = path.file_name()?.to_str().filter(|file| !place.is_dir && holds_secrets(file));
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
            let known = (0..parts.len()).filter(|&at| parts[at].starts_with(['.', 'r', 'R'])).find_map(|at| {
                let (one, two) = (parts[at], parts[at..parts.len().min(at + 2)].join("/"));
                // Not only hooks and config: other files in `.git` can point git at them.
                if one.eq_ignore_ascii_case(".git") {
                    return Some(two);
                }
                SETTINGS
                    .iter()
                    .find(|name| name.eq_ignore_ascii_case(one) || name.eq_ignore_ascii_case(&two))
                    .map(|name| name.to_string())
            });
            known.or_else(|| self.listed(&self.guarded, path)).or_else(|| self.listed(&self.secret, path))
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
