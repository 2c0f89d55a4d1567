//! Lets the file tools see a folder under another path than its own: the commands' `/tmp`, or a caller's notes.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rolecast_core::permission::{Anchors, Place};
use rolecast_core::{ToolContext, ToolError};
use rolecast_sandbox::Sandbox;
use serde_json::Value;

use crate::Workspace;
use crate::shell::scratch;
use crate::workspace::open_root;

/// Where the folder is, and where the model sees it.
#[derive(Clone)]
pub(crate) struct PrivateFolder {
    real: PathBuf,
    seen_at: PathBuf,
    /// The workspace's anchors, which hold `seen_at`.
    anchors: Arc<Anchors>,
}

impl Workspace {
    /// This workspace with the private folder in it, if the call names a path there.
    pub(crate) fn with_tmp(&self, context: &ToolContext, arguments: &Value) -> Result<Option<Self>, ToolError> {
        let Some(path) = paths_in(arguments).find(|path| path.is_absolute() && self.anchors.root_of(path).is_none())
        else {
            return Ok(None);
        };
        let sandbox = scratch::sandbox_for(self, context)?;
        let real = sandbox.tmp_folder().to_owned();
        let seen_at = if self.shell.unconfined { real.clone() } else { sandbox.tmp_inside().to_owned() };
        let Ok(rest) = path.strip_prefix(&seen_at) else { return Ok(None) };
        if let Some(entry) = rest.iter().next().filter(|_| real != seen_at) {
            // What is in the real folder alone keeps its meaning, so that a refusal can say how to open it.
            let outer = seen_at.join(entry);
            let is_only_outside = outer.symlink_metadata().is_ok() && real.join(entry).symlink_metadata().is_err();
            if is_only_outside || self.shows_through(&outer, context) {
                return Ok(None);
            }
        }
        self.with_private(&real, &seen_at, true).map(Some)
    }

    /// This workspace with the private `/tmp` in it, and the git worktrees that commands have made there. None without any.
    pub(crate) fn worktrees_in_tmp(&self, sandbox: &Sandbox) -> Option<(Self, Vec<PathBuf>)> {
        let (real, seen_at) = (sandbox.tmp_folder(), sandbox.tmp_inside());
        let linked = self.linked_worktrees();
        let in_tmp = linked.iter().filter_map(|worktree| Some(real.join(worktree.top.strip_prefix(seen_at).ok()?)));
        let made: Vec<_> = in_tmp.filter(|worktree| worktree.is_dir()).collect();
        if made.is_empty() {
            return None;
        }
        Some((self.with_private(real, seen_at, true).ok()?, made))
    }

    /// This workspace with `real` in the place of `seen_at`, which becomes one of its folders if `is_added`.
    pub(crate) fn with_private(&self, real: &Path, seen_at: &Path, is_added: bool) -> Result<Self, ToolError> {
        let mut anchors = Anchors::clone(&self.anchors);
        if is_added {
            anchors.added.push(seen_at.into());
        }
        let root = open_root(real)?;
        let mut workspace = self.clone();
        workspace.private =
            Some(PrivateFolder { real: root.0.clone(), seen_at: seen_at.into(), anchors: Arc::new(anchors) });
        workspace.roots.push(root);
        Ok(workspace)
    }

    /// Whether commands see this entry of the real `/tmp`, since it holds something that they need.
    fn shows_through(&self, entry: &Path, context: &ToolContext) -> bool {
        let Anchors { workspace, added, home } = &*self.anchors;
        let skills = context.skill_folders();
        [workspace].into_iter().chain(added).chain(home).chain(&skills).any(|needed| needed.starts_with(entry))
    }
}

/// The paths that a call of a file tool may name.
pub(crate) fn paths_in(arguments: &Value) -> impl Iterator<Item = &Path> {
    ["file_path", "path", "pattern"].into_iter().filter_map(|name| arguments[name].as_str()).map(Path::new)
}

impl PrivateFolder {
    /// Where a path that a call names really is.
    pub fn outside(&self, path: &Path) -> Option<PathBuf> {
        // The workspace itself may lie in the real `/tmp`.
        if self.anchors.root_of(path).is_some_and(|root| !self.seen_at.starts_with(root)) {
            return None;
        }
        Some(self.real.iter().chain(path.strip_prefix(&self.seen_at).ok()?).collect())
    }

    /// What commands, rules and results call a real path.
    pub fn inside(&self, real: &Path) -> Option<PathBuf> {
        Some(self.seen_at.iter().chain(real.strip_prefix(&self.real).ok()?).collect())
    }

    /// The place as rules see it.
    pub fn place(&self, place: &Place) -> Option<Place> {
        let aliases = place.aliases.iter().map(|alias| self.inside(alias).unwrap_or_else(|| alias.clone())).collect();
        Some(Place { real: self.inside(&place.real)?, aliases, anchors: self.anchors.clone(), ..place.clone() })
    }
}
