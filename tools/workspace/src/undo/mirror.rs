//! What the workspace held when it was last looked at.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use cap_fs_ext::{DirExt, MetadataExt};
use cap_std::fs::{Dir, Metadata};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::state::{self, State, Step, Unsaved};
use super::store::Transaction;
use super::tracked::Tracked;
use super::watcher::Watcher;
use crate::Workspace;
use crate::blocking::Stop;
use crate::handle::split;
use crate::shell::confine::is_generated;
use crate::workspace::repository_top;

const MAX_ENTRIES: usize = 300_000;
const MAX_DEPTH: usize = 200;
const MAX_NEW_BYTES: u64 = 512 << 20;
const TOO_MANY: &str = "the workspace has over 300,000 files that are not ignored, so commands' changes are not known";
/// A file system's clock lags behind ours by a tick.
const CLOCK_TICK: Duration = Duration::from_millis(20);
/// The stamp of an entry that must be read again.
const UNKNOWN: i64 = 0;
/// The sandbox marks its placeholders so.
const STICKY: u32 = 0o1000;

#[derive(Default)]
pub(super) struct Mirror {
    folders: HashMap<PathBuf, Folder>,
    /// The rules from above the workspace and from git's own settings, nearest first.
    outer_rules: Vec<Gitignore>,
    tracked: Tracked,
    watcher: Watcher,
    refreshed: Option<SystemTime>,
    is_too_large: bool,
}

#[derive(Default)]
struct Folder {
    rules: Option<Gitignore>,
    entries: HashMap<OsString, Entry>,
}

#[derive(Clone, Copy, PartialEq)]
struct Entry {
    state: State,
    stamp: i64,
    inode: u64,
}

const MISSING: Entry = Entry { state: State::Missing, stamp: UNKNOWN, inode: 0 };

impl Mirror {
    /// Starts from what the last process saw, so that only the files which have changed since are read.
    pub fn load(record: &Transaction) -> io::Result<Self> {
        let mut mirror = Self::default();
        record.each_file(|path, state, stamp| {
            let Ok((folder, name)) = split(path) else { return };
            mirror.folder(folder).entries.insert(name.into(), Entry { state, stamp, inode: 0 });
        })?;
        Ok(mirror)
    }

    /// Why it does not follow the workspace, if it does not.
    pub fn shortfall(&self) -> Option<&'static str> {
        self.is_too_large.then_some(TOO_MANY)
    }

    /// Looks again, and gives what has changed.
    pub fn refresh(&mut self, workspace: &Workspace, record: &Transaction, stop: &Stop) -> io::Result<Vec<Step>> {
        if self.is_too_large {
            return Ok(Vec::new());
        }
        let workspace = workspace.around.as_deref().unwrap_or(workspace);
        let since = self.refreshed.replace(SystemTime::now()).map(|time| time - CLOCK_TICK);
        let mut touched = self.watcher.touched();
        self.tracked.follow(workspace.root());
        let newly_tracked = self.tracked.refresh();
        if let Some(touched) = &mut touched {
            touched.extend(newly_tracked);
        }
        if touched.is_none() {
            self.watcher = Watcher::new();
            self.outer_rules = outer_rules(workspace.root());
        }
        let mut scan = Scan { mirror: self, workspace, record, stop, since, found: Found::default() };
        match touched {
            Some(paths) => paths.iter().try_for_each(|path| scan.look_again(path))?,
            None => scan.folder(&workspace.open_folder(workspace.root(), false)?, workspace.root(), State::Missing)?,
        }
        let found = scan.found;
        if found.entries > MAX_ENTRIES {
            *self = Self { is_too_large: true, ..Self::default() };
        }
        Ok(found.into_steps())
    }

    fn folder(&mut self, path: &Path) -> &mut Folder {
        self.folders.entry(path.into()).or_default()
    }

    fn entry(&self, folder: &Path, name: &OsStr) -> Entry {
        self.folders.get(folder).and_then(|folder| folder.entries.get(name)).copied().unwrap_or(MISSING)
    }

    fn is_ignored(&self, path: &Path, is_dir: bool) -> bool {
        let own = path.ancestors().skip(1).filter_map(|folder| self.folders.get(folder)?.rules.as_ref());
        let mut verdicts = own.chain(&self.outer_rules).map(|rules| rules.matched_path_or_any_parents(path, is_dir));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }
}

fn outer_rules(root: &Path) -> Vec<Gitignore> {
    let top = repository_top(root).unwrap_or(root);
    let above = root.ancestors().skip(1).take_while(|folder| folder.starts_with(top));
    let mut files: Vec<_> = above.map(|folder| (folder, folder.join(".gitignore"))).collect();
    files.extend(rolecast_sandbox::git_dir(root).map(|git| (top, git.join("info/exclude"))));
    files.extend(ignore::gitignore::gitconfig_excludes_path().map(|file| (top, file)));
    let all = files.iter().filter_map(|(folder, file)| rules_in(folder, file));
    // A repository of dotfiles may ignore the whole workspace.
    let is_inside =
        |rules: &Gitignore| root == rules.path() || !rules.matched_path_or_any_parents(root, true).is_ignore();
    all.filter(is_inside).collect()
}

/// As git does, it passes over the lines that it cannot read.
fn rules_in(folder: &Path, file: &Path) -> Option<Gitignore> {
    let mut builder = GitignoreBuilder::new(folder);
    file.is_file().then(|| builder.add(file))?;
    builder.build().ok()
}

/// One look at the workspace.
struct Scan<'a> {
    mirror: &'a mut Mirror,
    workspace: &'a Workspace,
    record: &'a Transaction<'a>,
    stop: &'a Stop,
    /// The time of the look before.
    since: Option<SystemTime>,
    found: Found,
}

#[derive(Default)]
struct Found {
    steps: Vec<Step>,
    /// The new files that are older than the last look, and so were moved: their steps' numbers, and their inodes.
    moved: Vec<(usize, u64)>,
    /// The inodes of the saved files that were replaced or removed.
    vacated: HashSet<u64>,
    entries: usize,
    new_bytes: u64,
}

impl Found {
    fn into_steps(mut self) -> Vec<Step> {
        // Undo deletes a new file, which is safe for a moved one only if it also comes back under its old name.
        for (step, _) in self.moved.iter().filter(|(_, inode)| !self.vacated.contains(inode)) {
            self.steps[*step].before = State::Unsaved { why: Unsaved::MovedIn, stamp: 0 };
        }
        self.steps
    }
}

impl Scan<'_> {
    fn look_again(&mut self, path: &Path) -> io::Result<()> {
        let (folder, name) = split(path)?;
        // A folder that is gone or new is dealt with as an entry of the one above it.
        let is_known = self.mirror.folders.contains_key(folder);
        let Some(dir) = self.workspace.open_folder(folder, false).ok().filter(|_| is_known) else { return Ok(()) };
        if name == ".gitignore" || (name == ".git" && self.mirror.tracked.follow(folder)) {
            return self.folder(&dir, folder, State::Missing);
        }
        self.entry(&dir, folder, name, State::Missing)
    }

    /// `unknown` is what an entry was if the mirror lacks it.
    fn folder(&mut self, dir: &Dir, path: &Path, unknown: State) -> io::Result<()> {
        self.stop.check()?;
        // The watch comes first, so that no change falls between the two.
        self.mirror.watcher.add(path);
        let Ok(entries) = dir.entries() else { return Ok(()) };
        let mut names: HashSet<_> = entries.flatten().map(|entry| entry.file_name()).collect();
        if names.contains(OsStr::new(".git")) {
            self.mirror.tracked.follow(path);
        }
        let folder = self.mirror.folder(path);
        let has_rules = names.contains(OsStr::new(".gitignore"));
        folder.rules = if has_rules { rules_in(path, &path.join(".gitignore")) } else { None };
        let gone: Vec<_> = folder.entries.keys().filter(|name| !names.contains(*name)).cloned().collect();
        names.extend(gone);
        names.iter().try_for_each(|name| self.entry(dir, path, name, unknown))
    }

    fn entry(&mut self, dir: &Dir, folder: &Path, name: &OsStr, unknown: State) -> io::Result<()> {
        self.found.entries += 1;
        if name == ".git" || self.found.entries > MAX_ENTRIES {
            return Ok(());
        }
        let known = self.mirror.entry(folder, name);
        let about = dir.symlink_metadata(name).ok().filter(|about| !about.is_dir() || state::mode(about) & STICKY == 0);
        let path = folder.join(name);
        let now = match &about {
            Some(about) => self.examine(dir, &path, about, known)?,
            None => MISSING,
        };
        if known.state == State::Folder && now.state != State::Folder {
            self.forget_contents(&path)?;
        }
        if now != known {
            self.change(&path, known, now)?;
        }
        if now.state != known.state {
            let before = if known.state == State::Missing { unknown } else { known.state };
            let born = about.and_then(|about| about.created().ok()).map(|time| time.into_std());
            let is_old = born.zip(self.since).is_some_and(|(born, since)| born < since);
            if before == State::Missing && is_old && now.state.content().is_some() {
                self.found.moved.push((self.found.steps.len(), now.inode));
            }
            self.found.steps.push(Step::new(&path, before, now.state));
        }
        if now.state == State::Folder
            && let Ok(dir) = dir.open_dir_nofollow(name)
        {
            self.folder(&dir, &path, if known.state == State::IGNORED { State::IGNORED } else { unknown })?;
        }
        Ok(())
    }

    fn examine(&mut self, dir: &Dir, path: &Path, about: &Metadata, known: Entry) -> io::Result<Entry> {
        let inode = about.ino();
        if known.stamp != UNKNOWN && known.stamp == state::stamp(about) {
            return Ok(Entry { inode, ..known });
        }
        // As in git, new rules do not hold for what is already followed.
        let is_followed = !matches!(known.state, State::Missing | State::IGNORED);
        if !is_followed && self.is_left_out(path, about.is_dir()) {
            return Ok(Entry { state: State::IGNORED, ..MISSING });
        }
        let state = if self.found.new_bytes > MAX_NEW_BYTES && about.is_file() {
            State::Unsaved { why: Unsaved::NoRoom, stamp: state::stamp(about) }
        } else {
            State::of(self.workspace, dir, path, about, self.record)?
        };
        if state.content().is_some() {
            self.found.new_bytes += about.len();
        }
        let stamp = if about.is_dir() || state::is_fresh(about) { UNKNOWN } else { state::stamp(about) };
        Ok(Entry { state, stamp, inode })
    }

    fn is_left_out(&self, path: &Path, is_dir: bool) -> bool {
        // Rolecast's own folder may lie in the workspace.
        let is_ours = |folder: &PathBuf| folder == path && self.workspace.closed_paths().any(|it| it.starts_with(path));
        let is_ours = || self.workspace.guarded.iter().chain(self.workspace.closed_paths()).any(is_ours);
        let is_too_deep = || path.components().count() > MAX_DEPTH;
        if is_dir && (is_ours() || is_too_deep()) {
            return true;
        }
        let tracked = &self.mirror.tracked;
        if tracked.contains(path) {
            return false;
        }
        // A generated folder is entered only for the sake of the files that git tracks there.
        let is_in_generated = path.ancestors().skip(1).take_while(|folder| tracked.contains(folder)).any(is_generated);
        (is_dir && is_generated(path)) || is_in_generated || self.mirror.is_ignored(path, is_dir)
    }

    fn change(&mut self, path: &Path, known: Entry, now: Entry) -> io::Result<()> {
        let (folder, name) = split(path)?;
        if known.state.content().is_some() && known.inode != now.inode {
            self.found.vacated.insert(known.inode);
        }
        let entries = &mut self.mirror.folder(folder).entries;
        if now.state == State::Missing {
            entries.remove(name);
        } else {
            entries.insert(name.into(), now);
        }
        if (now.state, now.stamp) == (known.state, known.stamp) {
            return Ok(());
        }
        self.record.set_file(path, now.state, now.stamp)
    }

    fn forget_contents(&mut self, folder: &Path) -> io::Result<()> {
        for (name, known) in self.mirror.folders.remove(folder).unwrap_or_default().entries {
            let path = folder.join(name);
            self.forget_contents(&path)?;
            self.found.vacated.extend(known.state.content().map(|_| known.inode));
            self.record.set_file(&path, State::Missing, UNKNOWN)?;
            self.found.steps.push(Step::new(&path, known.state, State::Missing));
        }
        Ok(())
    }
}
