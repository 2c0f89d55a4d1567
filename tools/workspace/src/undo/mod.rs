//! Records what each run changes in the workspace, and takes it back.
//!
//! A file tool says what it changes. A command does not, so a [`Mirror`] holds a copy of the workspace, and is brought
//! up to date before and after each one. What differs the second time is the command's work.

mod changes;
mod kept;
mod mirror;
mod restore;
mod state;
mod store;
mod tracked;
#[cfg_attr(not(target_os = "linux"), path = "no_watcher.rs")]
mod watcher;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rolecast_core::{ToolContext, ToolError};

pub use self::changes::{Changes, Skipped};
use self::mirror::Mirror;
pub use self::restore::Undone;
use self::state::{State, Step};
pub use self::store::prune_undo;
use self::store::{Store, Transaction};
use crate::blocking::{Stop, blocking};
use crate::{Workspace, lock};

const UNFINISHED: &str = "a command has not ended, or Rolecast was killed during it, so its changes are not known";

/// Keeps the record of one workspace.
pub(crate) struct Recorder {
    file: PathBuf,
    session: Mutex<Session>,
}

#[derive(Default)]
struct Session {
    store: Option<Store>,
    /// It is made for the first command.
    mirror: Option<Mirror>,
    /// The run of each command under way.
    running: Vec<String>,
}

impl Workspace {
    /// Records what runs change in this file, for [`changes`](Self::changes) and [`undo`](Self::undo).
    ///
    /// The file holds a copy of the workspace. Give each workspace its own, in a folder that holds nothing else and is
    /// [closed](Self::close) to the tools.
    pub fn record_changes(mut self, file: impl Into<PathBuf>) -> Self {
        self.recorder = Some(Arc::new(Recorder { file: file.into(), session: Mutex::default() }));
        self
    }

    /// Brings the copy up to date on another thread, so that the first command need not wait. It makes no first copy.
    pub fn prepare_record(&self) {
        let Some(recorder) = self.recorder.clone().filter(|recorder| recorder.file.exists()) else { return };
        let workspace = self.clone();
        // After a failure, the first command tries again and reports it.
        _ = std::thread::Builder::new().name("undo".into()).spawn(move || {
            _ = lock(&recorder.session).transact(&recorder, |session, record| {
                if session.mirror.is_none() && record.has_files()? {
                    session.mirror.insert(Mirror::load(record)?).refresh(&workspace, record, &Stop::default())?;
                }
                Ok(())
            });
        });
    }

    /// The record, if anything was ever recorded.
    fn open_record(&self) -> io::Result<Option<Store>> {
        let file = self.record_file()?;
        file.exists().then(|| Store::open(file)).transpose()
    }

    fn record_file(&self) -> io::Result<&Path> {
        let recorder = self.recorder.as_ref().ok_or_else(|| io::Error::other("this workspace records no changes"))?;
        Ok(&recorder.file)
    }

    /// Does a file tool's `replace`, which says whether it changed the file. The text is a note for the result.
    pub(crate) fn record_write(
        &self,
        context: &ToolContext,
        file: &Path,
        replace: impl FnOnce() -> io::Result<bool>,
    ) -> io::Result<(bool, String)> {
        let Some(recorder) = self.recorder.as_ref().filter(|_| self.private.is_none()) else {
            return Ok((replace()?, String::new()));
        };
        let mut session = lock(&recorder.session);
        let new_folders = file.ancestors().skip(1).take_while(|folder| !folder.exists());
        let mut steps: Vec<_> = new_folders.map(|folder| Step::new(folder, State::Missing, State::Folder)).collect();
        let before = session.transact(recorder, |session, record| {
            // New rules must not take the files that they match out of undo's care.
            if file.ends_with(".gitignore") {
                session.follow(self, record, &Stop::default())?;
            } else {
                session.catch_up(self, record, true)?;
            }
            State::at(self, file, record)
        });
        if !replace()? {
            return Ok((false, String::new()));
        }
        let recorded = before.and_then(|before| {
            session.transact(recorder, |session, record| {
                session.catch_up(self, record, false)?;
                steps.push(Step::new(file, before, State::at(self, file, record)?));
                record.add_steps(context.run_id(), &steps)
            })
        });
        Ok((true, recorded.err().map(not_covered).unwrap_or_default()))
    }
}

impl Session {
    /// The mirror is dropped after a failure, since it may then be ahead of the store.
    fn transact<T>(
        &mut self,
        recorder: &Recorder,
        work: impl FnOnce(&mut Self, &Transaction) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut store = match self.store.take() {
            Some(store) => store,
            None => Store::open_to_record(&recorder.file)?,
        };
        // Another process may have removed contents that the mirror counts on.
        if self.running.is_empty() && store.has_changed_elsewhere()? {
            self.mirror = None;
        }
        let done = store.transact(|record| work(self, record));
        match done {
            Ok(_) => self.store = Some(store),
            Err(_) => self.mirror = None,
        }
        done
    }

    /// Brings the mirror up to date while commands run. What has changed is theirs, if `is_theirs`.
    fn catch_up(&mut self, workspace: &Workspace, record: &Transaction, is_theirs: bool) -> io::Result<()> {
        let Some(mirror) = self.mirror.as_mut().filter(|_| !self.running.is_empty()) else { return Ok(()) };
        let steps = mirror.refresh(workspace, record, &Stop::default())?;
        let mut runs = if is_theirs { self.running.clone() } else { Vec::new() };
        runs.sort();
        runs.dedup();
        runs.iter().try_for_each(|run| record.add_steps(run, &steps))
    }

    /// Gives the entry that says, until the command has ended, that its changes are not known.
    fn begin(&mut self, workspace: &Workspace, record: &Transaction, run: &str, stop: &Stop) -> io::Result<i64> {
        let mirror = self.follow(workspace, record, stop)?;
        record.add_gap(run, mirror.shortfall().unwrap_or(UNFINISHED))
    }

    /// Brings the mirror up to date, and makes it if there is none.
    fn follow(&mut self, workspace: &Workspace, record: &Transaction, stop: &Stop) -> io::Result<&Mirror> {
        self.catch_up(workspace, record, true)?;
        let mirror = self.mirror.take().map_or_else(|| Mirror::load(record), Ok)?;
        let mirror = self.mirror.insert(mirror);
        if self.running.is_empty() {
            mirror.refresh(workspace, record, stop)?;
        }
        Ok(mirror)
    }
}

/// A command under way. It records its changes on drop too, since a call may be cancelled.
pub(crate) struct Recording {
    workspace: Arc<Workspace>,
    run: String,
    /// See [`Session::begin`]. None once it is finished.
    gap: Option<io::Result<i64>>,
}

impl Recording {
    pub async fn begin(workspace: &Arc<Workspace>, context: &ToolContext) -> Result<Self, ToolError> {
        let workspace = workspace.around.as_ref().unwrap_or(workspace).clone();
        let run = context.run_id().to_owned();
        blocking(move |stop| {
            let gap = workspace.recorder.as_ref().map(|recorder| {
                let mut session = lock(&recorder.session);
                let gap =
                    session.transact(recorder, |session, record| session.begin(&workspace, record, &run, stop))?;
                session.running.push(run.clone());
                Ok(gap)
            });
            Ok(Self { workspace, run, gap })
        })
        .await
    }

    /// Gives a note for the result, which is empty unless the changes could not be recorded.
    pub async fn finish(mut self) -> Result<String, ToolError> {
        blocking(move |_| Ok(self.end().err().map(not_covered).unwrap_or_default())).await
    }

    fn end(&mut self) -> io::Result<()> {
        let (Some(gap), Some(recorder)) = (self.gap.take(), &self.workspace.recorder) else { return Ok(()) };
        let gap = gap?;
        let mut session = lock(&recorder.session);
        let ended = session.transact(recorder, |session, record| {
            session.catch_up(&self.workspace, record, true)?;
            let is_covered = session.mirror.as_ref().is_some_and(|mirror| mirror.shortfall().is_none());
            if is_covered { record.remove_gap(gap) } else { Ok(()) }
        });
        if let Some(at) = session.running.iter().position(|run| *run == self.run) {
            session.running.swap_remove(at);
        }
        ended
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        // After a failure the gap stays, and `diff` reports it.
        _ = self.end();
    }
}

fn not_covered(error: io::Error) -> String {
    format!("\n[The user cannot undo this call, as its changes could not be recorded: {error}.]")
}
