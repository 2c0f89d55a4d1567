//! Keeps the build caches of workspaces and callers apart.

use std::io;
use std::path::{Path, PathBuf};

use rolecast_core::ToolContext;
use rolecast_sandbox::{Sandbox, remove_tree};

use super::running::given_secrets;
use super::scratch::file_name;
use crate::Workspace;

const CALLERS: &str = "callers";

/// Gives each caller a build cache of their own, and closes the others.
pub(super) fn with_cache(sandbox: Sandbox, workspace: &Workspace, context: &ToolContext) -> Sandbox {
    let Some(cache) = &workspace.shell.cache else { return sandbox };
    let cache = workspace.root().join(cache);
    let callers = cache.join(CALLERS);
    let of_other_workspaces = entries(workspace.shell.all_caches.as_ref()).filter(|path| !cache.starts_with(path));
    let sandbox = sandbox.unreadable(of_other_workspaces);
    // Another skill's command could otherwise install a package that runs with the secret.
    let holds_secrets = given_secrets(context).next().is_some();
    let part = if holds_secrets { Path::new("skills").join(file_name(context.skill())) } else { PathBuf::new() };
    let Some(id) = context.caller().id() else { return sandbox.cache(cache.join(part)).unreadable([callers]) };
    let own = callers.join(file_name(id));
    let others = entries([&cache, &callers]).filter(|path| !own.starts_with(path));
    sandbox.cache(own.join(part)).unreadable(others)
}

/// Removes a caller's build caches from a folder that was given to [`Workspace::all_caches`].
pub fn forget_caches(all_caches: &Path, caller: &str) -> io::Result<()> {
    let own = entries([all_caches]).map(|cache| cache.join(CALLERS).join(file_name(caller)));
    own.filter(|folder| folder.exists()).try_for_each(|folder| remove_tree(&folder))
}

fn entries(folders: impl IntoIterator<Item: AsRef<Path>>) -> impl Iterator<Item = PathBuf> {
    folders.into_iter().flat_map(std::fs::read_dir).flatten().flatten().map(|entry| entry.path())
}
