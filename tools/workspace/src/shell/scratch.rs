//! The temporary folders of stored conversations and runs, which last as long as those do.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use rolecast_core::{ToolContext, ToolError};
use rolecast_sandbox::Sandbox;
use sha2::{Digest, Sha256};

use crate::{Workspace, lock};

/// A conversation's sandbox for each workspace.
#[derive(Default)]
struct Sandboxes(Mutex<HashMap<PathBuf, Sandbox>>);

/// The stored temporary folders of a single run. Most runs leave nothing there.
#[derive(Default)]
struct RemovedIfEmpty(Mutex<HashSet<PathBuf>>);

impl Drop for RemovedIfEmpty {
    fn drop(&mut self) {
        for folder in lock(&self.0).iter() {
            // The sandbox leaves empty folders on which it has mounted.
            folder.read_dir().into_iter().flatten().flatten().for_each(|entry| _ = std::fs::remove_dir(entry.path()));
            folder.ancestors().take(2).for_each(|folder| _ = std::fs::remove_dir(folder));
        }
    }
}

/// A sandbox with the conversation's temporary folder and loopback. A child in a worktree shares them.
pub(crate) fn sandbox_for(workspace: &Workspace, context: &ToolContext) -> Result<Sandbox, ToolError> {
    let outer = workspace.around.as_deref().unwrap_or(workspace).root();
    let sandboxes = context.conversation_state::<Sandboxes>();
    let mut sandbox = match lock(&sandboxes.0).entry(outer.into()) {
        Entry::Occupied(known) => known.get().clone(),
        Entry::Vacant(new) => new.insert(Sandbox::new(outer)?).clone(),
    };
    if let Some(tmp) = workspace.shell.scratch.as_ref().map(|all| folder_for(all, context, outer)) {
        sandbox = sandbox.tmp(&tmp)?;
        if context.conversation().is_none() {
            lock(&context.run_state::<RemovedIfEmpty>().0).insert(tmp);
        }
    }
    Ok(sandbox.moved_to(workspace.root())?)
}

/// The folder for a call's conversation, or else its run. Each caller and each workspace has its own, in case an id is used again.
fn folder_for(scratch: &Path, context: &ToolContext, workspace: &Path) -> PathBuf {
    let user = format!("{:?} {workspace:?}", context.caller().id());
    scratch.join(file_name(context.conversation().unwrap_or(context.run_id()))).join(file_name(&user))
}

/// An id can be any text, so it cannot be a file's name itself.
pub(crate) fn file_name(id: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(&Sha256::digest(id)[..18])
}

/// Removes from a [`Workspace::scratch`](crate::Workspace::scratch) folder the files of all conversations and runs but `kept`.
///
/// `listed_at` is when `kept` was made. A conversation that has begun since then is left alone.
pub fn prune_scratch<'a>(
    scratch: &Path,
    kept: impl IntoIterator<Item = &'a str>,
    listed_at: SystemTime,
) -> io::Result<()> {
    if !scratch.exists() {
        return Ok(());
    }
    let kept: HashSet<_> = kept.into_iter().map(|id| scratch.join(file_name(id))).collect();
    for entry in scratch.read_dir()? {
        let entry = entry?;
        if !kept.contains(&entry.path()) && entry.metadata()?.modified()? < listed_at {
            rolecast_sandbox::remove_tree(&entry.path())?;
        }
    }
    Ok(())
}

/// The part of a [`Workspace::scratch`](crate::Workspace::scratch) folder that is pruned with this conversation or run.
/// Commands see only a folder inside it.
pub fn scratch_of(scratch: &Path, id: &str) -> PathBuf {
    scratch.join(file_name(id))
}

/// The `/tmp` of this conversation or run in a [`Workspace::scratch`](crate::Workspace::scratch) folder, if commands
/// have left something there.
pub fn kept_tmp(scratch: &Path, id: &str) -> Option<PathBuf> {
    let entries = |folder: &Path| folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    // The sandbox leaves empty files and folders on which it has mounted.
    let has_content = |path: PathBuf| match path.symlink_metadata() {
        Ok(about) if about.is_dir() => entries(&path).next().is_some(),
        about => about.is_ok_and(|about| about.len() > 0),
    };
    entries(&scratch_of(scratch, id)).find(|tmp| entries(tmp).any(has_content))
}
