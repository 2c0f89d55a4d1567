//! Takes a run's changes back, and keeps every later one. It also makes them again.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use cap_fs_ext::DirExt;
use schemars::JsonSchema;
use serde::Serialize;

use super::changes::{Skipped, gaps, is_about_file, is_ignored, is_shown};
use super::kept::Kept;
use super::state::{State, Step};
use super::store::{Transaction, path_from};
use crate::Workspace;
use crate::blocking::Stop;
use crate::handle::split;

const CHANGED_SINCE: &str = "it has changed since, in a way that this would discard";
const NOT_UNDONE: &str = "no change of this run to it has been undone";
const MAYBE_ONLY_COPY: &str = "the run also removed something that is ignored, and this may be its only copy";

/// What an undo or a redo did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Undone {
    /// The files whose changes were taken back, or made again.
    pub files: Vec<String>,
    /// The changes that stay.
    pub skipped: Vec<Skipped>,
    /// The ignored files and folders that the run's commands made or removed. They stay as they are.
    pub ignored: Vec<String>,
    /// The folder with a copy of each file that was replaced or removed, if there was one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept: Option<String>,
}

impl Workspace {
    /// Takes back what the run with this id changed. A second call tries only what the first one skipped. It blocks.
    pub fn undo(&self, run: &str) -> io::Result<Undone> {
        let Some(mut store) = self.open_record()? else { return Ok(Undone::default()) };
        store.transact(|record| {
            let gaps = gaps(record, run)?;
            let mut undone = self.take_back(run, record.steps(run, Some(false))?, true, record)?;
            undone.skipped.splice(..0, gaps);
            Ok(undone)
        })
    }

    /// Reverses [`undo`](Self::undo) for these files and folders of the workspace, or for all if none is named. It blocks.
    pub fn redo(&self, run: &str, files: &[PathBuf]) -> io::Result<Undone> {
        let Some(mut store) = self.open_record()? else { return Ok(Undone::default()) };
        let wanted = files.iter().map(|file| self.root().join(file)).collect::<Vec<_>>();
        store.transact(|record| {
            let mut all = record.steps(run, Some(true))?;
            all.retain(|path, _| wanted.is_empty() || wanted.iter().any(|wanted| path.starts_with(wanted)));
            let unknown = wanted.iter().filter(|wanted| !all.keys().any(|path| path.starts_with(wanted)));
            let unknown: Vec<_> =
                unknown.map(|path| Skipped { path: self.shown(path), reason: NOT_UNDONE.into() }).collect();
            for steps in all.values_mut() {
                *steps = steps.iter().rev().map(|step| Step::new(&step.path, step.after, step.before)).collect();
            }
            let mut redone = self.take_back(run, all, false, record)?;
            redone.skipped.extend(unknown);
            Ok(redone)
        })
    }

    /// Takes these steps out of their files. They are the run's own if `is_undo`, and otherwise those of its undo.
    fn take_back(
        &self,
        run: &str,
        all: BTreeMap<PathBuf, Vec<Step>>,
        is_undo: bool,
        record: &Transaction,
    ) -> io::Result<Undone> {
        let mut undone = Undone::default();
        let mut kept = Kept::new(self.record_file()?, run);
        let mut plans = Vec::new();
        let lost_ignored = all.iter().any(|(path, steps)| was_removed_unseen(path, steps));
        for (path, steps) in all {
            if is_ignored(&steps) {
                undone.ignored.push(self.shown(&path));
                continue;
            }
            let mut plan = self.plan(&path, &steps, record);
            if lost_ignored {
                plan = plan.and_then(|step| if_not_lost(step, record));
            }
            plans.push((plan.and_then(|step| self.keep(step, &mut kept, record)), path));
        }
        // A folder is emptied before it goes, and made before it is filled.
        for (plan, _) in plans.iter_mut().rev() {
            if let Ok(Err(error)) = plan.as_ref().map(|step| self.clear_way(step)) {
                *plan = Err(error);
            }
        }
        for (plan, path) in plans {
            match plan.and_then(|step| self.put_back(&step, record).map(|()| step)) {
                Ok(step) => {
                    record.mark_undone(run, &path, is_undo)?;
                    if step.before != step.after && is_about_file(&step) {
                        undone.files.push(self.shown(&path));
                    }
                }
                Err(error) => undone.skipped.push(Skipped { path: self.shown(&path), reason: error.to_string() }),
            }
        }
        undone.kept = kept.folder().map(|folder| folder.display().to_string());
        Ok(undone)
    }

    /// Copies the file that a step would replace or remove. Without the copy, the step is not taken.
    fn keep(&self, step: Step, kept: &mut Kept, record: &Transaction) -> io::Result<Step> {
        if let State::File { content, mode } = step.before
            && step.before != step.after
        {
            let path = step.path.strip_prefix(self.root()).unwrap_or(&step.path);
            let copied = kept.add(path, &record.content(content)?, mode);
            copied.map_err(|error| io::Error::other(format!("no copy of it could be kept: {error}")))?;
        }
        Ok(step)
    }

    /// The step from what the path holds now to what it would hold without `steps`.
    fn plan(&self, path: &Path, steps: &[Step], record: &Transaction) -> io::Result<Step> {
        if let Some(why) = steps.iter().find_map(Step::unsaved) {
            return Err(io::Error::other(why.reason()));
        }
        let now = State::at(self, path, record)?;
        let wanted = steps.iter().rev().try_fold(now, |state, step| without(step, state, record))?;
        // Nothing may be removed for a copy that turns out to be gone.
        wanted.content().map(|id| record.content(id)).transpose()?;
        Ok(Step::new(path, now, wanted))
    }

    /// Removes what is there, unless it can be replaced in one step.
    fn clear_way(&self, step: &Step) -> io::Result<()> {
        let (folder, name) = split(&step.path)?;
        match (step.before, step.after) {
            (now, wanted) if now == wanted => Ok(()),
            (State::Missing, _) | (State::File { .. }, State::File { .. }) => Ok(()),
            (State::Folder, wanted) => match self.open_folder(folder, false)?.remove_dir(name) {
                // It holds later or ignored files.
                Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty && wanted == State::Missing => Ok(()),
                removed => removed,
            },
            _ => self.open_folder(folder, false)?.remove_file_or_symlink(name),
        }
    }

    fn put_back(&self, step: &Step, record: &Transaction) -> io::Result<()> {
        let (folder, name) = split(&step.path)?;
        match step.after {
            wanted if wanted == step.before => Ok(()),
            State::Folder => self.open_folder(&step.path, true).map(drop),
            State::Link { target } => {
                let target = path_from(record.content(target)?);
                let dir = self.open_folder(folder, true)?;
                cfg_select! {
                    unix => dir.symlink_contents(target, name),
                    _ => DirExt::symlink(&dir, target, name),
                }
            }
            State::File { content, mode } => {
                let mut expected = None;
                if let State::File { content, mode } = step.before {
                    // A read-only file would not be replaced.
                    self.set_mode(&step.path, mode | 0o200)?;
                    expected = Some(record.content(content)?);
                }
                if !self.replace_file(&step.path, expected.as_deref(), &record.content(content)?, &Stop::default())? {
                    return Err(io::Error::other(CHANGED_SINCE));
                }
                self.set_mode(&step.path, mode)
            }
            State::Missing | State::Unsaved { .. } => Ok(()),
        }
    }

    fn set_mode(&self, _file: &Path, _mode: u32) -> io::Result<()> {
        cfg_select! {
            unix => self.open_file(_file)?.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(_mode)),
            _ => Ok(()),
        }
    }
}

/// Whether an ignored path was there before the run, and is gone.
fn was_removed_unseen(path: &Path, steps: &[Step]) -> bool {
    is_ignored(steps) && steps.first().is_some_and(|step| step.before != State::Missing) && !path.exists()
}

/// Refuses to remove a file whose content `diff` could not give back.
fn if_not_lost(step: Step, record: &Transaction) -> io::Result<Step> {
    match (step.before, step.after) {
        (State::File { content, .. }, State::Missing) if !is_shown(&record.content(content)?) => {
            Err(io::Error::other(MAYBE_ONLY_COPY))
        }
        _ => Ok(step),
    }
}

/// `state` with one step taken out. Later changes to other lines of a text are kept.
fn without(step: &Step, state: State, record: &Transaction) -> io::Result<State> {
    if state == step.after || state == step.before {
        return Ok(step.before);
    }
    let parts = |state| match state {
        State::File { content, mode } => Ok((record.content(content)?, mode)),
        _ => Err(io::Error::other(CHANGED_SINCE)),
    };
    let (old, old_mode) = parts(step.before)?;
    let (new, new_mode) = parts(step.after)?;
    let (now, mode) = parts(state)?;
    let merged = if now == new {
        old
    } else if old == new {
        now
    } else {
        let is_text = [&old, &new, &now].iter().all(|bytes| !bytes.contains(&0));
        let merged = is_text.then(|| diffy::merge_bytes(&new, &now, &old).ok()).flatten();
        merged.ok_or_else(|| io::Error::other(CHANGED_SINCE))?
    };
    Ok(State::File { content: record.save(&merged)?, mode: if mode == new_mode { old_mode } else { mode } })
}
