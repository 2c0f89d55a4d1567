//! Turns the rules in force into the concrete paths that the sandbox closes and opens.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use ignore::{WalkBuilder, WalkState};
use rolecast_core::ToolContext;
use rolecast_core::permission::{Access, Place};
use rolecast_sandbox::Sandbox;

use crate::blocking::Stop;
use crate::protected::SETTINGS;
use crate::{Workspace, lock};

const SUBMODULES: &str = ".git/modules";

#[derive(Default)]
struct Paths {
    writable: Vec<PathBuf>,
    readable: Vec<PathBuf>,
    unreadable: Vec<PathBuf>,
    read_only: Vec<PathBuf>,
}

pub(super) fn confine(sandbox: Sandbox, workspace: &Workspace, context: &ToolContext, stop: &Stop) -> Sandbox {
    let Paths { writable, readable, read_only, mut unreadable } = paths(workspace, context, stop);
    // From a worktree, the checkout around it can be read like any folder of the system.
    unreadable.extend(workspace.around.iter().flat_map(|around| paths(around, context, stop).unreadable));
    let sandbox = sandbox.writable(writable).readable(readable).read_only(read_only).unreadable(unreadable);
    sandbox.unreadable(workspace.closed_paths().cloned())
}

fn paths(workspace: &Workspace, context: &ToolContext, stop: &Stop) -> Paths {
    let named: Vec<_> =
        context.path_patterns().into_iter().filter_map(|pattern| workspace.locate(stem(pattern)?).ok()).collect();
    let standing = SETTINGS.iter().map(PathBuf::from).chain(workspace.guarded.clone()).chain(workspace.secret.clone());
    let standing: Vec<_> = standing
        .chain([".git/hooks".into(), ".git/config".into(), SUBMODULES.into()])
        .filter_map(|path| workspace.locate(path).ok())
        .collect();
    let is_inside = |place: &&Place| workspace.anchors.root_of(&place.real).is_some();
    let may_read = |place: &&Place| context.may_touch(workspace.reading(place));
    let may_write = |place: &&Place| context.may_touch(workspace.writing(place));
    let path = |place: &Place| place.real.clone();

    let outside = named.iter().filter(|place| !is_inside(place) && workspace.secret_name(place).is_none()).map(path);
    let Paths { unreadable, read_only, .. } = scan(workspace, context, outside, stop);
    // These may not exist yet, so the scan cannot find them. A missing one is closed as a folder would be.
    let missing =
        named.iter().filter(|place| !place.real.exists()).map(|place| Place { is_dir: true, ..place.clone() });
    let missing: Vec<_> = missing.collect();
    // The sandbox guards an existing repository itself. A missing lock file is not worth a placeholder in plain view.
    let needs_cover = |place: &&Place| {
        !place.real.starts_with(workspace.root().join(".git"))
            && (place.real.exists() || !place.real.ends_with("rolecast.lock"))
    };
    let closed =
        standing.iter().filter(needs_cover).chain(&missing).filter(is_inside).filter(|place| !may_write(place));
    // The scan looks into neither of these: secrets outside the workspace, and git's own folder.
    let in_git =
        named.iter().filter(|place| place.real.starts_with(workspace.root().join(".git")) && place.real.exists());
    let closed_in_git = in_git.clone().filter(|place| !context.may_touch(Access::Write((*place).clone())));
    let hidden_in_git = in_git.filter(|place| !may_read(place));
    let secret =
        standing.iter().chain(&named).filter(|place| !may_read(place) && workspace.secret_name(place).is_some());
    let opened_git =
        standing.iter().filter(|place| place.real.starts_with(workspace.root().join(".git")) && place.real.exists());
    let opened_secrets = named.iter().filter(|place| workspace.secret_name(place).is_some()).filter(may_read);
    Paths {
        writable: workspace.anchors.added.iter().cloned().chain(opened_git.filter(may_write).map(path)).collect(),
        readable: context.skill_folders().into_iter().chain(opened_secrets.map(path)).collect(),
        read_only: read_only.into_iter().chain(closed.chain(closed_in_git).map(path)).collect(),
        unreadable: unreadable.into_iter().chain(secret.chain(hidden_in_git).map(path)).collect(),
    }
}

/// The folder or file that a path pattern starts with, before any wildcard.
fn stem(pattern: &str) -> Option<String> {
    let path = if pattern.starts_with("//") { &pattern[1..] } else { pattern.trim_start_matches('/') };
    let plain: Vec<_> = path.split('/').take_while(|part| !part.contains(['*', '?', '[', '{'])).collect();
    Some(plain.join("/").replace('\\', "")).filter(|stem| !stem.is_empty())
}

/// Asks the permission check about everything under the roots, and under the paths that rules name elsewhere.
fn scan(workspace: &Workspace, context: &ToolContext, more: impl Iterator<Item = PathBuf>, stop: &Stop) -> Paths {
    let (found, worktrees) = (Mutex::new(Paths::default()), workspace.linked_worktrees());
    let thorough = context.closes_paths();
    let mut walk = WalkBuilder::new(workspace.root());
    workspace.anchors.added.iter().cloned().chain(more).for_each(|root| _ = walk.add(root));
    let visit = |entry: ignore::DirEntry| {
        let (is_root, is_dir) = (entry.path() == workspace.root(), entry.file_type().is_some_and(|kind| kind.is_dir()));
        let is_link = entry.path_is_symlink();
        let place = workspace.place(entry.into_path(), is_dir, &worktrees);
        // Git writes its own folder at each commit, so only what would run code later is closed there.
        if place.real.ends_with(".git") {
            let own = place.real.parent() == Some(workspace.root());
            let risky = ["hooks", "config"].map(|name| place.real.join(name)).into_iter().filter(|_| is_dir && !own);
            // A submodule's is a file that says where its config is. A worktree's must stay removable.
            let is_worktree =
                || place.real.parent().is_some_and(|top| worktrees.iter().any(|copy| copy.starts_with(top)));
            let is_opened = || workspace.locate(SUBMODULES).is_ok_and(|all| context.may_touch(workspace.writing(&all)));
            let is_pointer = !is_dir && !is_link && !own && !is_worktree() && !is_opened();
            lock(&found).read_only.extend(risky.chain(is_pointer.then(|| place.real.clone())));
            let plain = Access::Read(place.clone());
            if !context.may_touch(plain) {
                lock(&found).unreadable.push(place.real);
            }
            return WalkState::Skip;
        }
        let is_sample = || {
            let mut folders = place.real.ancestors().take_while(|folder| *folder != workspace.root());
            place.real.starts_with(workspace.root())
                && folders.any(is_generated)
                && context.may_touch(Access::Read(place.clone()))
        };
        if !is_root && !context.may_touch(workspace.reading(&place)) && !is_sample() {
            // A link is closed by closing what it leads to.
            lock(&found).unreadable.extend(if is_link { place.real.canonicalize().ok() } else { Some(place.real) });
            return WalkState::Skip;
        }
        if !is_link && workspace.anchors.root_of(&place.real).is_some() && !context.may_touch(workspace.writing(&place))
        {
            let mut found = lock(&found);
            if !found.read_only.iter().rev().take(64).any(|closed| place.real.starts_with(closed)) {
                found.read_only.push(place.real.clone());
            }
        }
        if is_dir && !is_root && !thorough && is_generated(&place.real) { WalkState::Skip } else { WalkState::Continue }
    };
    walk.standard_filters(false).build_parallel().run(|| {
        Box::new(|entry| if stop.requested() { WalkState::Quit } else { entry.map_or(WalkState::Continue, &visit) })
    });
    std::mem::take(&mut lock(&found))
}

/// Installed packages and build output: large, and home to sample keys that builds must read.
fn is_generated(folder: &Path) -> bool {
    let name = folder.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    matches!(name, "node_modules" | "site-packages" | "__pycache__")
        || (name == "target" && folder.join("CACHEDIR.TAG").exists())
}
