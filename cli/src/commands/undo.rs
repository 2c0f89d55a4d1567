//! `diff`, `undo` and `redo`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use rolecast::host::{RunChanges, StoredRun, find_run};
use rolecast::tools::{Changes, Skipped, Undone};

use super::{DONE, FAILED};
use crate::globals::Globals;
use crate::terminal;

const MAX_LISTED: usize = 20;
const NOT_COVERED: &str =
    "Not covered: what commands did to ignored files, to git's own files or outside the workspace.";

#[derive(Args)]
pub struct RunId {
    /// The run, or the start of its id
    id: String,
}

#[derive(Args)]
pub struct Redo {
    #[command(flatten)]
    run: RunId,
    /// Only these files or folders, as `undo` named them
    files: Vec<PathBuf>,
}

impl Redo {
    pub async fn run(self, globals: &Globals) -> Result<u8> {
        let redone = self.run.changes(globals).await?.redo(self.files).await?;
        if globals.json {
            terminal::print_json(&redone);
        } else {
            print_files(&redone, "redo", "Brought back");
            print_skipped(&redone.skipped, "stays as it is");
        }
        Ok(if redone.skipped.is_empty() { DONE } else { FAILED })
    }
}

impl RunId {
    pub async fn diff(self, globals: &Globals) -> Result<u8> {
        let changes = self.changes(globals).await?.diff().await?;
        if globals.json {
            terminal::print_json(&changes);
        } else {
            print_changes(&changes);
        }
        Ok(DONE)
    }

    pub async fn undo(self, globals: &Globals) -> Result<u8> {
        let undone = self.changes(globals).await?.undo().await?;
        if globals.json {
            terminal::print_json(&undone);
        } else {
            print_undone(&undone, &self.id);
        }
        Ok(if undone.skipped.is_empty() { DONE } else { FAILED })
    }

    async fn changes(&self, globals: &Globals) -> Result<RunChanges> {
        let setup = globals.quiet_setup().await?;
        let journal = setup.open_journal()?;
        let id = find_run(&journal, &self.id, globals.caller()?.as_deref()).await?;
        Ok(RunChanges::of(&StoredRun::read(&journal, &id).await?, &setup)?)
    }
}

pub fn print_changes(changes: &Changes) {
    terminal::print_diff(&changes.diff);
    if changes.files.is_empty() && changes.skipped.is_empty() {
        terminal::note("No changes are recorded for that run. They are kept for 30 days.");
    }
    print_limits(&changes.skipped, &changes.ignored, "is not shown");
}

pub fn print_undone(undone: &Undone, run_id: &str) {
    print_files(undone, "undo", "Took back");
    if !undone.files.is_empty() {
        let remedy = format!("`rolecast redo {run_id} [FILE]...` reverses this");
        terminal::note(&format!("What you saved while a command ran is taken back too. {remedy}."));
    }
    print_limits(&undone.skipped, &undone.ignored, "stays as it is");
}

fn print_files(undone: &Undone, command: &str, outcome: &str) {
    match &undone.files[..] {
        [] if undone.skipped.is_empty() => terminal::note(&format!("There is nothing to {command}.")),
        [] => {}
        files => terminal::print(&format!("{outcome} the changes to {}.", listed(files))),
    }
    if let Some(folder) = &undone.kept {
        terminal::note(&format!("The files that were replaced or removed are kept for 30 days in {folder}."));
    }
}

fn print_limits(skipped: &[Skipped], ignored: &[String], outcome: &str) {
    print_skipped(skipped, outcome);
    terminal::note(NOT_COVERED);
    if !ignored.is_empty() {
        terminal::note(&format!("They made or removed these ignored ones: {}.", listed(ignored)));
    }
}

fn print_skipped(skipped: &[Skipped], outcome: &str) {
    for Skipped { path, reason, .. } in skipped.iter().take(MAX_LISTED) {
        terminal::warning(&if path == "." { reason.clone() } else { format!("{path} {outcome}: {reason}") });
    }
    if skipped.len() > MAX_LISTED {
        terminal::warning(&format!("{} more are skipped: --json lists them all", skipped.len() - MAX_LISTED));
    }
}

/// The first few of these paths.
pub fn listed(paths: &[String]) -> String {
    let first = paths[..paths.len().min(MAX_LISTED)].join(", ");
    if paths.len() > MAX_LISTED { format!("{first} and {} more", paths.len() - MAX_LISTED) } else { first }
}
