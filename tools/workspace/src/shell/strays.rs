//! Takes away the files that a command made although it may not write them.
//!
//! A mount needs a path, so it cannot hold a wildcard. And an empty folder that stood in for another tool's settings
//! would confuse that tool while the command runs.

use std::collections::BTreeSet;
use std::fs::FileType;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use cap_std::fs::OpenOptions;
use ignore::WalkBuilder;
use rolecast_core::permission::Place;
use rolecast_core::{CancellationToken, ToolContext, ToolError};
use serde_json::{Value, json};

use super::checkout::Checkout;
use super::confine::{as_path, has_no_placeholder};
use super::tree::Next;
use crate::Workspace;
use crate::blocking::{Stop, blocking};
use crate::files::seen::Written;
use crate::handle::{read_whole, split};
use crate::protected::{LAUNCHERS, SETTINGS};
use crate::workspace::Worktree;

/// Such a file is moved here and not removed, as it may be a renamed one's only copy, or the user's own.
const FOLDER: &str = ".rolecast/refused";
const MAX_LISTED: usize = 20;
/// More files than this at once are not a person's work.
const MAX_ASKED: usize = 5;
const MAX_SHOWN_BYTES: u64 = 16 << 10;

/// Knows the closed files from before a command. It acts on drop too, since a call may be cancelled.
pub(super) struct Strays {
    workspace: Arc<Workspace>,
    context: ToolContext,
    written: Arc<Written>,
    began: Instant,
    before: Option<BTreeSet<PathBuf>>,
    checkout: Option<Checkout>,
    moves_on_drop: bool,
}

impl Strays {
    pub async fn watch(workspace: &Arc<Workspace>, context: &ToolContext) -> Result<Self, ToolError> {
        let mut strays = Self {
            workspace: workspace.clone(),
            context: context.detached(),
            written: context.conversation_state(),
            began: Instant::now(),
            before: None,
            checkout: None,
            moves_on_drop: true,
        };
        if workspace.shell.unconfined {
            return Ok(strays);
        }
        blocking(move |_| {
            strays.before = Some(strays.closed_files());
            strays.checkout = Checkout::of(strays.workspace.root());
            Ok(strays)
        })
        .await
    }

    /// For a command in the background. It runs for so long that a new file is likely to be the user's.
    pub fn leaving_them(mut self) -> Self {
        self.moves_on_drop = false;
        self
    }

    /// Moves the new ones away, and says so. Nothing tells who made a file, so a person who is at hand may keep it.
    pub async fn settle(self, context: &ToolContext, cancel: &CancellationToken) -> Result<Option<String>, ToolError> {
        let (mut strays, new) = blocking(move |_| {
            let new = self.new_files();
            Ok((self, new))
        })
        .await?;
        let mut refused = Vec::new();
        for file in &new {
            let is_kept =
                new.len() <= MAX_ASKED && cancel.run_until_cancelled(strays.ask(context, file)).await == Some(true);
            if !is_kept {
                refused.push(file.clone());
            }
        }
        strays.moves_on_drop = false;
        if refused.is_empty() { Ok(None) } else { blocking(move |_| Ok(strays.sweep(&refused))).await }
    }

    async fn ask(&self, context: &ToolContext, file: &Path) -> bool {
        let place = self.place(file, &[]);
        let may_show = context.may_touch(self.workspace.reading(&place));
        let (workspace, path) = (self.workspace.clone(), file.to_owned());
        let text = blocking(move |_| Ok(shown_text(&workspace, &path).filter(|_| may_show))).await.ok().flatten();
        let preview = format!(
            "The new file {} appeared while a command ran, and commands may not write it.\n\
             Say yes to keep it, as when you made it yourself. Otherwise it is moved to {FOLDER}.\n\n{}",
            self.workspace.shown(file),
            text.as_deref().unwrap_or("Its text is not shown here."),
        );
        context.confirm(self.workspace.writing(&place), preview).await
    }

    pub fn new_files(&self) -> Vec<PathBuf> {
        let Some(before) = &self.before else { return Vec::new() };
        let mut new = self.closed_files();
        // Another frame may have had the right to.
        new.retain(|file| !before.contains(file) && !self.written.since(self.began, file));
        // The user may have switched branches meanwhile.
        new.retain(|file| !self.checkout.as_ref().is_some_and(|checkout| checkout.brought(file)));
        new.into_iter().collect()
    }

    fn sweep(&self, new: &[PathBuf]) -> Option<String> {
        let batch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros().to_string();
        let mut notes: Vec<_> = new.iter().map(|file| self.note(file, self.move_away(file, &batch))).collect();
        if notes.len() > MAX_LISTED {
            notes.truncate(MAX_LISTED);
            notes.push(format!("[The same goes for {} more files.]", new.len() - MAX_LISTED));
        }
        (!notes.is_empty()).then(|| notes.join("\n"))
    }

    fn note(&self, file: &Path, moved: io::Result<PathBuf>) -> String {
        let name = self.workspace.shown(file);
        let why = match self.context.rule_against(self.workspace.writing(&self.place(file, &[]))) {
            Some(rule) => format!("the rule {rule} closes it"),
            None => format!("it is protected until `--allow 'write({name})'` opens it"),
        };
        match moved {
            Ok(new) if file.exists() => format!(
                "[{name} may not be made: {why}. Only its deny and ask rules were kept. The whole was moved to {}.]",
                self.workspace.shown(&new)
            ),
            Ok(new) => format!("[{name} may not be made: {why}. It was moved to {}.]", self.workspace.shown(&new)),
            Err(error) => format!("[{name} may not be made: {why}. Remove it, as it could not be moved: {error}.]"),
        }
    }

    fn move_away(&self, file: &Path, batch: &str) -> io::Result<PathBuf> {
        let workspace = &self.workspace;
        let root = workspace.anchors.root_of(file).unwrap_or(workspace.root());
        let all = root.join(FOLDER);
        let new =
            all.join(batch).join(file.strip_prefix(root).map_err(io::Error::other)?).with_added_extension("refused");
        let (from, name) = split(file)?;
        let (to, new_name) = split(&new)?;
        let folder = workspace.open_folder(from, false)?;
        let restrictions = restrictions_in(file);
        folder.rename(name, &workspace.open_folder(to, true)?, new_name)?;
        if let Some(settings) = restrictions {
            writeln!(folder.open_with(name, OpenOptions::new().write(true).create_new(true))?, "{settings:#}")?;
        }
        workspace.ignore_in_git(&all, &Stop::default())?;
        Ok(new)
    }

    fn closed_files(&self) -> BTreeSet<PathBuf> {
        let Self { workspace, context, .. } = self;
        let worktrees = workspace.linked_worktrees();
        let writing = |file: &PathBuf| workspace.writing(&self.place(file, &worktrees));
        let protected = uncovered_paths(workspace).flat_map(|path| files_below(&path));
        let mut closed: BTreeSet<_> = protected.filter(|file| !context.may_touch(writing(file))).collect();
        // Rules that are about reading alone need no walk.
        let may_close = |pattern| closes_writing(workspace, context, pattern).unwrap_or(true);
        if context.path_patterns().into_iter().any(may_close) {
            let mut visit = |path: &Path, kind: FileType| {
                if path.ends_with(".git") || path.ends_with(FOLDER) {
                    return Next::Skip;
                }
                if !kind.is_dir() && context.rule_against(writing(&path.into())).is_some() {
                    closed.insert(path.into());
                }
                Next::Likely
            };
            workspace.roots.iter().for_each(|(root, _)| workspace.walk(context, root, &Stop::default(), &mut visit));
        }
        closed
    }

    fn place(&self, file: &Path, worktrees: &[Worktree]) -> Place {
        self.workspace.place(file.into(), false, worktrees)
    }
}

impl Drop for Strays {
    fn drop(&mut self) {
        if self.moves_on_drop {
            self.sweep(&self.new_files());
        }
    }
}

fn shown_text(workspace: &Workspace, file: &Path) -> Option<String> {
    file.symlink_metadata().ok().filter(|about| about.is_file() && about.len() <= MAX_SHOWN_BYTES)?;
    let bytes = read_whole(&workspace.open_file(file).ok()?).ok()??;
    Some(String::from_utf8_lossy(&workspace.secrets_in_file(file).blank(&bytes)).into_owned())
}

/// Claude Code's settings with nothing but their `deny` and `ask` rules, which may be the user's and open nothing.
fn restrictions_in(file: &Path) -> Option<Value> {
    let is_settings = file.ends_with(".claude/settings.json") || file.ends_with(".claude/settings.local.json");
    if !is_settings || !file.symlink_metadata().ok()?.is_file() {
        return None;
    }
    let settings: Value = serde_json::from_slice(&std::fs::read(file).ok()?).ok()?;
    let mut rules = settings.get("permissions")?.as_object()?.clone();
    rules.retain(|kind, _| kind == "deny" || kind == "ask");
    (!rules.is_empty()).then(|| json!({ "permissions": rules }))
}

/// Shell patterns, from the workspace, for the files that would be taken away.
pub(super) fn patterns(workspace: &Workspace, context: &ToolContext) -> Vec<String> {
    let is_closed = |path: &PathBuf| !context.may_touch(workspace.writing(&workspace.place(path.clone(), true, &[])));
    let mut patterns: Vec<_> =
        uncovered_paths(workspace).filter(is_closed).map(|path| workspace.shown(&path)).collect();
    for pattern in context.path_patterns() {
        if closes_writing(workspace, context, pattern) == Some(true) {
            let plain = pattern.trim_start_matches("./").trim_matches('/').replace("**/", "*");
            if !pattern.trim_end_matches('/').contains('/') {
                patterns.push(format!("*/{plain}"));
            }
            patterns.push(plain);
        }
    }
    patterns
}

/// The protected paths that no mount covers while they are missing.
fn uncovered_paths(workspace: &Workspace) -> impl Iterator<Item = PathBuf> {
    let names = SETTINGS.iter().chain(LAUNCHERS).filter(|name| has_no_placeholder(name));
    let paths = names.map(|name| workspace.root().join(name)).chain(workspace.indirect.iter().cloned());
    paths.filter(|path| workspace.anchors.root_of(path).is_some() && path != workspace.root())
}

/// Whether a rule closes writing to a sample path that fits the pattern. None if no sample is at hand.
fn closes_writing(workspace: &Workspace, context: &ToolContext, pattern: &str) -> Option<bool> {
    if pattern.contains(['[', '{', '\\']) {
        return None;
    }
    let sample = workspace.locate(as_path(pattern).replace(['*', '?'], "x")).ok()?;
    let sample = Place { is_dir: pattern.ends_with('/'), ..sample };
    Some(context.rule_against(workspace.writing(&sample)).is_some())
}

/// All that is not a folder, links included.
fn files_below(start: &Path) -> Vec<PathBuf> {
    match start.symlink_metadata() {
        Err(_) => return Vec::new(),
        Ok(about) if !about.is_dir() => return vec![start.into()],
        Ok(_) => {}
    }
    let mut walk = WalkBuilder::new(start);
    walk.standard_filters(false).filter_entry(|entry| entry.file_name() != ".git" && !entry.path().ends_with(FOLDER));
    let files = walk.build().flatten().filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()));
    files.map(ignore::DirEntry::into_path).collect()
}
