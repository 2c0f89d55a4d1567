//! What a run changed in its workspace, and taking that back.

use std::path::{Path, PathBuf};

use rolecast_core::{Caller, ErrorKind, Faults};
use rolecast_tools::{Changes, Undone, Workspace};

use crate::error::{Result, blocking};
use crate::resume::foreign_run;
use crate::{Host, Setup, StoredRun};

impl Host {
    /// What a run changed in its workspace, by tools or by commands.
    ///
    /// The error is `NotFound` if no run has this id, and `Forbidden` if the run was started for another caller.
    pub async fn diff(&self, run_id: &str, caller: &Caller) -> Result<Changes> {
        self.changes_of(run_id, caller).await?.diff().await
    }

    /// Takes back what [`Host::diff`] shows, except where that would discard a later change.
    ///
    /// ```no_run
    /// # async fn example(host: rolecast_host::Host) -> Result<(), Box<dyn std::error::Error>> {
    /// let result = host.start("coder", "Tidy the imports").await?;
    /// for skipped in host.undo(&result.run_id, &host.caller()).await?.skipped {
    ///     eprintln!("{} stays, as {}", skipped.path, skipped.reason);
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn undo(&self, run_id: &str, caller: &Caller) -> Result<Undone> {
        self.changes_of(run_id, caller).await?.undo().await
    }

    /// Reverses [`Host::undo`] for these files and folders, given from the workspace, or for all if none is named.
    pub async fn redo(&self, run_id: &str, files: Vec<PathBuf>, caller: &Caller) -> Result<Undone> {
        self.changes_of(run_id, caller).await?.redo(files).await
    }

    async fn changes_of(&self, run_id: &str, caller: &Caller) -> Result<RunChanges> {
        let journal = self.journal.as_ref().ok_or("diff and undo need the journal: leave out no-journal")?;
        let run = StoredRun::read(journal, run_id).await?;
        if run.caller() != caller.id() {
            return Err(foreign_run());
        }
        let changes = RunChanges::of(&run, &self.setup)?;
        if self.setup.workspace.as_ref() != Some(&changes.workspace) {
            let message = format!("run {run_id} worked in {}: open that workspace", changes.workspace.display());
            return Err(Faults::new(ErrorKind::Conflict, message));
        }
        Ok(changes)
    }
}

/// The recorded changes of a run, for a program that has no [`Host`] open.
#[derive(Clone)]
pub struct RunChanges {
    run_id: String,
    workspace: PathBuf,
    record: PathBuf,
    passed_env: Vec<String>,
}

impl RunChanges {
    /// `setup` names the journal that holds the run.
    pub fn of(run: &StoredRun, setup: &Setup) -> Result<Self> {
        let run_id = run.id().to_owned();
        let Some(workspace) = run.workspace() else {
            return Err(Faults::new(ErrorKind::Conflict, format!("run {run_id} had no workspace to change")));
        };
        Ok(Self { run_id, record: setup.undo_record(&workspace), workspace, passed_env: run.settings().env.clone() })
    }

    /// The folder that the run worked in.
    pub fn workspace(&self) -> &Path {
        &self.workspace
    }

    /// See [`Host::diff`].
    pub async fn diff(&self) -> Result<Changes> {
        self.with(Workspace::changes).await
    }

    /// See [`Host::undo`].
    pub async fn undo(&self) -> Result<Undone> {
        self.with(Workspace::undo).await
    }

    /// See [`Host::redo`].
    pub async fn redo(&self, files: Vec<PathBuf>) -> Result<Undone> {
        self.with(move |workspace, run| workspace.redo(run, &files)).await
    }

    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Workspace, &str) -> std::io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let Self { run_id, workspace, record, passed_env } = self.clone();
        blocking(move || {
            let workspace = Workspace::new(workspace).map(|opened| opened.pass_env(passed_env).record_changes(record));
            let done = workspace.and_then(|workspace| work(&workspace, &run_id));
            done.map_err(|error| Faults::new(ErrorKind::Unavailable, error.to_string()))
        })
        .await
    }
}
