//! Turns the rules in force into the concrete paths that the sandbox closes and opens.

use std::fs::FileType;
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;
use rolecast_core::ToolContext;
use rolecast_core::permission::{Access, Place, holds_secrets, secret_patterns};
use rolecast_sandbox::{Sandbox, is_tool_config};

use super::tree::Next;
use super::{scratch, strays};
use crate::Workspace;
use crate::blocking::Stop;
use crate::protected::{LAUNCHERS, SETTINGS};
use crate::secrets::is_agent_settings;
use crate::workspace::repository_top;

const SUBMODULES: &str = ".git/modules";
/// Nobody approved a command that only looks, so its diffs also leave out the rarer names of secrets, and some
/// namesakes with them.
const LIKELY_SECRETS: &str = ".env.[!estd]* .env.dev* .env.stag* .env.test* .env[-_~]* *.env *.pem *.tfvars* \
    *.tfstate* *.kubeconfig id_rsa* id_dsa* id_ecdsa* id_ed25519* client_secret*.json auth.json secrets.y*ml \
    .ssh .aws .gnupg *.backup *.bak *.old *.orig *.save *.swp *~";
/// How far below the folder that holds the project its neighbours are searched for secrets.
const NEIGHBOUR_DEPTH: usize = 3;

#[derive(Default)]
struct Paths {
    writable: Vec<PathBuf>,
    readable: Vec<PathBuf>,
    unreadable: Vec<PathBuf>,
    read_only: Vec<PathBuf>,
    agent_settings: Vec<PathBuf>,
}

/// It also gives the agents' settings that it came across, whose tokens must be blanked in the output.
pub(super) fn confine(
    sandbox: Sandbox,
    workspace: &Workspace,
    context: &ToolContext,
    stop: &Stop,
) -> (Sandbox, Vec<PathBuf>) {
    let Paths { writable, mut readable, mut read_only, mut unreadable, agent_settings } =
        paths(workspace, context, stop);
    // From a worktree, the checkout around it can be read like any folder of the system.
    if let Some(around) = &workspace.around {
        readable.push(around.root().into());
        unreadable.extend(paths(around, context, stop).unreadable);
    }
    if let Some((with_tmp, worktrees)) = workspace.worktrees_in_tmp(&sandbox) {
        unreadable.extend(scan(&with_tmp, context, worktrees.into_iter(), stop).unreadable);
    }
    if let Some(worktree) = &workspace.shell.unguarded {
        read_only.retain(|path| !path.starts_with(worktree));
        unreadable.retain(|path| !path.starts_with(worktree));
    }
    // A file that a rule closes stays closed whole.
    let is_only_secret = |file: &Path| {
        let place = workspace.locate(file).ok().filter(|place| !place.is_dir);
        place.is_some_and(|place| context.rule_against(workspace.reading(&place)).is_none())
    };
    let redacted: Vec<_> = unreadable.extract_if(.., |file| is_tool_config(file) && is_only_secret(file)).collect();
    let sandbox =
        with_cache(sandbox, workspace, context).redacted(redacted).undiffable(closed_patterns(workspace, context));
    unreadable.extend(workspace.closed_paths().cloned());
    if context.caller().id().is_some() {
        unreadable.extend(workspace.per_caller.iter().map(|folder| folder.real.clone()));
    }
    let sandbox = sandbox.reserved(strays::patterns(workspace, context));
    (sandbox.writable(writable).readable(readable).read_only(read_only).unreadable(unreadable), agent_settings)
}

/// The paths in and around the workspace that a command may not read.
pub(super) fn unreadable(workspace: &Workspace, context: &ToolContext, stop: &Stop) -> Vec<PathBuf> {
    let all = [Some(workspace), workspace.around.as_deref()].into_iter().flatten();
    all.flat_map(|workspace| paths(workspace, context, stop).unreadable).collect()
}

/// Gives each caller a build cache of their own, and closes the others.
fn with_cache(sandbox: Sandbox, workspace: &Workspace, context: &ToolContext) -> Sandbox {
    let Some(cache) = &workspace.shell.cache else { return sandbox };
    let cache = workspace.root().join(cache);
    let callers = cache.join("callers");
    // Another skill's command could otherwise install a package that runs with the secret.
    let holds_secrets = super::running::given_secrets(context).next().is_some();
    let part =
        if holds_secrets { Path::new("skills").join(scratch::file_name(context.skill())) } else { PathBuf::new() };
    let Some(id) = context.caller().id() else { return sandbox.cache(cache.join(part)).unreadable([callers]) };
    let own = callers.join(scratch::file_name(id));
    let entries = [&cache, &callers].into_iter().flat_map(std::fs::read_dir).flatten().flatten();
    let others = entries.map(|entry| entry.path()).filter(|path| !own.starts_with(path));
    sandbox.cache(own.join(part)).unreadable(others)
}

fn paths(workspace: &Workspace, context: &ToolContext, stop: &Stop) -> Paths {
    let named: Vec<_> =
        context.path_patterns().into_iter().filter_map(|pattern| workspace.locate(stem(pattern)?).ok()).collect();
    let is_covered = |name: &&&str| !has_no_placeholder(name) || workspace.root().join(name).exists();
    let names = SETTINGS.iter().chain(LAUNCHERS).filter(is_covered).map(PathBuf::from);
    let standing = names.chain(workspace.guarded.clone()).chain(workspace.secret.clone());
    let standing: Vec<_> = standing
        .chain([".git/hooks".into(), ".git/config".into(), SUBMODULES.into()])
        .filter_map(|path| workspace.locate(path).ok())
        .collect();
    let is_inside = |place: &&Place| workspace.anchors.root_of(&place.real).is_some();
    let may_read = |place: &&Place| context.may_touch(workspace.reading(place));
    let may_write = |place: &&Place| context.may_touch(workspace.writing(place));
    let path = |place: &Place| place.real.clone();

    let outside = named.iter().filter(|place| !is_inside(place) && workspace.secret_name(place).is_none()).map(path);
    // Git needs the whole repository, of which the workspace may be a part.
    let top = project_top(workspace);
    let above = Some(top.to_owned()).filter(|top| top != workspace.root());
    let roots = std::iter::once(workspace.root().to_owned()).chain(workspace.anchors.added.iter().cloned());
    let starts = roots.chain(outside).chain(above).chain(open_checkouts(top, workspace, context));
    let Paths { mut unreadable, read_only, agent_settings, .. } = scan(workspace, context, starts, stop);
    let nearby = secrets_beside(top, workspace, stop).into_iter().filter_map(|path| workspace.locate(path).ok());
    unreadable.extend(nearby.filter(|place| !may_read(&place)).map(|place| place.real));
    // These may not exist yet, so the scan cannot find them. A missing one is closed as a folder would be.
    let missing =
        named.iter().filter(|place| !place.real.exists()).map(|place| Place { is_dir: true, ..place.clone() });
    let missing: Vec<_> = missing.collect();
    // The sandbox guards an existing repository itself.
    let needs_cover = |place: &&Place| !place.real.starts_with(workspace.root().join(".git"));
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
    workspace.vault.watch(&unreadable);
    Paths {
        writable: workspace.anchors.added.iter().cloned().chain(opened_git.filter(may_write).map(path)).collect(),
        readable: [skill_folders(context), opened_secrets.map(path).collect(), allowed(workspace, context)].concat(),
        read_only: read_only.into_iter().chain(closed.chain(closed_in_git).map(path)).collect(),
        unreadable: unreadable.into_iter().chain(secret.chain(hidden_in_git).map(path)).collect(),
        agent_settings,
    }
}

/// The other checkouts that a command can read, if a rule may close something in them. The home folder is closed whole.
fn open_checkouts(top: &Path, workspace: &Workspace, context: &ToolContext) -> Vec<PathBuf> {
    let worktrees = if context.closes_paths() { workspace.linked_worktrees() } else { Vec::new() };
    let mut copies: Vec<_> = worktrees.into_iter().map(|worktree| worktree.top).collect();
    let is_in_home = |copy: &Path| workspace.anchors.home.as_ref().is_some_and(|home| copy.starts_with(home));
    copies.retain(|copy| !copy.starts_with(top) && !is_in_home(copy));
    copies
}

/// Paths with wildcards for the closed files, of which git may have some that the checkout lacks.
fn closed_patterns(workspace: &Workspace, context: &ToolContext) -> Vec<PathBuf> {
    let top = project_top(workspace);
    // A pattern, taken for a name, is a sample of what it matches.
    let sample = |path: PathBuf| workspace.reading(&workspace.place(path, false, &[]));
    let names = secret_patterns().filter(|name| !context.may_touch(sample(workspace.root().join(name))));
    let mut patterns: Vec<_> = names.map(|name| top.join("**").join(name)).collect();
    if workspace.shell.only_looks {
        patterns.extend(LIKELY_SECRETS.split_whitespace().map(|name| top.join("**").join(name)));
    }
    for pattern in context.path_patterns() {
        let Ok(Place { real, .. }) = workspace.locate(as_path(pattern)) else { continue };
        if [real.clone(), real.join("x")].into_iter().any(|path| context.rule_against(sample(path)).is_some()) {
            let name = pattern.trim_end_matches('/');
            patterns.push(if name.contains('/') { real } else { workspace.root().join("**").join(name) });
        }
    }
    patterns
}

/// Whether a protected name may be made while it is missing, to be [taken away](super::strays) afterwards.
pub(super) fn has_no_placeholder(name: &str) -> bool {
    name == "rolecast.lock" || LAUNCHERS.contains(&name)
}

/// The folders whose scripts a skill may run: its own, and its plugin's.
fn skill_folders(context: &ToolContext) -> Vec<PathBuf> {
    let mut folders = context.skill_folders();
    let is_plugin = |folder: &&Path| folder.join(".claude-plugin/plugin.json").is_file();
    let around: Vec<_> = folders.iter().filter_map(|own| own.ancestors().find(is_plugin)).map(PathBuf::from).collect();
    folders.extend(around);
    folders.extend(context.skills().iter().filter_map(|skill| skill.plugin_root.clone()));
    folders.sort();
    folders.dedup();
    folders
}

/// The files and whole folders outside the workspace that an `allow` rule for reading names.
fn allowed(workspace: &Workspace, context: &ToolContext) -> Vec<PathBuf> {
    let opened = |pattern| {
        let stem = stem(pattern)?;
        let place = workspace.locate(&stem).ok().filter(|place| workspace.anchors.root_of(&place.real).is_none())?;
        // Only an `allow` rule opens a protected path, so this tells one from a `deny` with the same stem.
        let name = stem.trim_end_matches('/').rsplit('/').next()?;
        let as_protected = Place { protected: Some(name.into()), ..place.clone() };
        context.may_touch(Access::Read(as_protected)).then_some(place.real)
    };
    context.path_patterns().into_iter().filter_map(opened).collect()
}

/// The top of the repository, or else the workspace. A repository of dotfiles does not make the home folder a project.
pub(crate) fn project_top(workspace: &Workspace) -> &Path {
    let holds_home = |top: &Path| workspace.anchors.home.as_ref().is_some_and(|home| home.starts_with(top));
    repository_top(workspace.root()).filter(|top| !holds_home(top)).unwrap_or(workspace.root())
}

/// The secret files of the projects beside `top`. In the home folder and in `/tmp`, the sandbox closes those whole.
fn secrets_beside(top: &Path, workspace: &Workspace, stop: &Stop) -> Vec<PathBuf> {
    let home = workspace.anchors.home.clone();
    let is_in_home = move |path: &Path| home.as_ref().is_some_and(|home| path.starts_with(home));
    let is_shared = |folder: &Path| folder.parent().is_none() || folder == Path::new("/tmp");
    let Some(around) = top.parent().filter(|around| !is_shared(around) && !is_in_home(around)) else {
        return Vec::new();
    };
    let top = top.to_owned();
    let mut walk = WalkBuilder::new(around);
    walk.standard_filters(false).same_file_system(true).max_depth(Some(NEIGHBOUR_DEPTH)).filter_entry(move |entry| {
        let path = entry.path();
        path != top && !path.ends_with(".git") && !is_generated(path) && !is_in_home(path)
    });
    let entries = walk.build().take_while(|_| !stop.requested()).flatten();
    entries
        .filter(|entry| entry.file_name().to_str().is_some_and(holds_secrets))
        .map(ignore::DirEntry::into_path)
        .collect()
}

/// In a rule, one slash starts at the workspace and two at the root.
pub(super) fn as_path(pattern: &str) -> &str {
    if pattern.starts_with("//") { &pattern[1..] } else { pattern.trim_start_matches('/') }
}

/// The folder or file that a path pattern starts with, before any wildcard.
fn stem(pattern: &str) -> Option<String> {
    let plain: Vec<_> = as_path(pattern).split('/').take_while(|part| !part.contains(['*', '?', '[', '{'])).collect();
    Some(plain.join("/").replace('\\', "")).filter(|stem| !stem.is_empty())
}

/// Asks the permission check about everything under these paths.
fn scan(workspace: &Workspace, context: &ToolContext, starts: impl Iterator<Item = PathBuf>, stop: &Stop) -> Paths {
    let mut found = Paths::default();
    let worktrees = workspace.linked_worktrees();
    let thorough = context.closes_paths();
    let mut visit = |path: &Path, kind: FileType| {
        let (is_root, is_dir, is_link) = (path == workspace.root(), kind.is_dir(), kind.is_symlink());
        let place = workspace.place(path.into(), is_dir, &worktrees);
        // Git writes its own folder at each commit, so only what would run code later is closed there.
        if place.real.ends_with(".git") {
            let is_nested = place.real.parent().is_some_and(|top| !workspace.root().starts_with(top));
            let risky =
                ["hooks", "config"].map(|name| place.real.join(name)).into_iter().filter(|_| is_dir && is_nested);
            // A submodule's is a file that says where its config is. A worktree's must stay removable.
            let is_worktree =
                || place.real.parent().is_some_and(|top| worktrees.iter().any(|copy| copy.top.starts_with(top)));
            let is_opened = || workspace.locate(SUBMODULES).is_ok_and(|all| context.may_touch(workspace.writing(&all)));
            let is_pointer = !is_dir && !is_link && is_nested && !is_worktree() && !is_opened();
            found.read_only.extend(risky.chain(is_pointer.then(|| place.real.clone())));
            let plain = Access::Read(place.clone());
            if !context.may_touch(plain) {
                found.unreadable.push(place.real);
            }
            return Next::Skip;
        }
        let is_sample = |plain: fn(Place) -> Access| {
            let mut folders = place.real.ancestors().take_while(|folder| *folder != workspace.root());
            place.real.starts_with(workspace.root())
                && folders.any(is_generated)
                && context.may_touch(plain(place.clone()))
        };
        if !is_root && !context.may_touch(workspace.reading(&place)) && !is_sample(Access::Read) {
            // A link is closed by closing what it leads to.
            found.unreadable.extend(if is_link { place.real.canonicalize().ok() } else { Some(place.real) });
            return Next::Skip;
        }
        if is_agent_settings(&place.real) {
            found.agent_settings.push(place.real.clone());
        }
        let is_inside = workspace.anchors.root_of(&place.real).is_some();
        if !is_link && is_inside && !context.may_touch(workspace.writing(&place)) && !is_sample(Access::Write) {
            // The walk goes depth first, so a closed folder around it is the last on the list.
            let is_covered = found.read_only.last().is_some_and(|closed| path.starts_with(closed));
            found.read_only.extend((!is_covered).then(|| place.real.clone()));
        }
        if !is_dir || (!is_root && !thorough && is_generated(path)) {
            return Next::Skip;
        }
        // A rule that opens a protected folder need not open the files in it.
        let is_protected = workspace.secret_name(&place).is_some() || workspace.guarded_name(&place).is_some();
        if is_protected { Next::All } else { Next::Likely }
    };
    for start in starts {
        // A folder above the workspace leads into it a second time.
        let visit_once =
            |path: &Path, kind| if path == workspace.root() && path != start { Next::Skip } else { visit(path, kind) };
        workspace.walk(context, &start, stop, visit_once);
    }
    found
}

/// Installed packages and build output: large, and home to sample keys that builds must read.
pub(crate) fn is_generated(folder: &Path) -> bool {
    let name = folder.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    matches!(name, "node_modules" | "site-packages" | "__pycache__")
        || (name == "target" && folder.join("CACHEDIR.TAG").exists())
}
