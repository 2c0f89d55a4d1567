//! `runs`, `resume`, `replay` and `view`.

use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use rolecast::journal::{Journal, Record};
use rolecast::{Approval, Caller, Limits, Run, Runtime, SqliteJournal};
use serde::Deserialize;

use super::DONE;
use super::drive::Output;
use crate::app::{App, open_journal};
use crate::models::{Lazy, Models, provider_of};
use crate::settings::{Settings, Time, time};
use crate::terminal;

#[derive(Args)]
pub struct Runs {
    /// How many to list [default: 20, or all with --json]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Remove the runs that have rested this long, as in 30d
    #[arg(long, value_name = "AGE", value_parser = age)]
    prune: Option<Time>,
}

/// A bare number is seconds elsewhere, and here that slip would remove nearly every run.
fn age(text: &str) -> Result<Time, String> {
    if text.parse::<f64>().is_ok_and(|number| number != 0.0) {
        Err(format!("give a unit, as in {text}d"))
    } else {
        time(text)
    }
}

impl Runs {
    pub async fn execute(self, json: bool) -> Result<u8> {
        let journal = open_journal()?;
        if let Some(age) = self.prune {
            let removed = journal.prune(age.duration()).await?;
            if json {
                terminal::print_json(&serde_json::json!({ "removed": removed }))
            } else {
                terminal::note(&format!("Removed {removed} runs."))
            }
            return Ok(DONE);
        }
        let runs = journal
            .list(rolecast::journal::RunQuery::latest(self.limit.unwrap_or(if json { usize::MAX } else { 20 })))
            .await?;
        if json {
            terminal::print_json(&runs);
            return Ok(DONE);
        }
        if runs.is_empty() {
            terminal::note("The journal has no runs.");
        }
        let rows = runs.into_iter().map(|run| {
            let began = humantime::format_rfc3339_seconds(
                UNIX_EPOCH + Duration::from_millis(run.began_ms.clamp(0, 1 << 47) as u64),
            );
            [run.run_id, began.to_string(), run.status, run.skills.join("+"), run.prompt]
        });
        terminal::print_table(&rows.collect::<Vec<_>>());
        Ok(DONE)
    }
}

/// What the command stored with a run.
pub struct Start {
    pub workspace: Option<PathBuf>,
    pub caller: Option<String>,
    pub skills: Vec<String>,
    pub is_chat: bool,
    pub settings: Settings,
    /// Set if the base URL may hold a secret, and so was not stored.
    is_url_withheld: bool,
    /// Set if an application gave the run tools.
    is_hosted: bool,
    limits: Limits,
}

impl Start {
    /// The settings that the run had, under these flags.
    pub fn recall(&self, workspace: Option<PathBuf>, flags: Settings, json: bool) -> Result<App> {
        let mut stored = self.settings.clone();
        // The skills that the run used are in the journal.
        stored.skills_dir.retain(|folder| folder.is_dir());
        let app = App::new(workspace.or(self.workspace.clone()), flags.over(stored)?, json)?;
        let provider = |settings: &Settings| settings.model.as_deref().map(provider_of);
        // The conversation must not go to the provider's public host in its place.
        ensure!(
            !self.is_url_withheld
                || app.settings.base_url.is_some()
                || provider(&app.settings) != provider(&self.settings),
            "the run's base URL was not stored, as it may hold a secret: pass --base-url again"
        );
        Ok(app)
    }
}

pub async fn start_of(journal: &SqliteJournal, id: &str) -> Result<Start> {
    let records = journal.read(id).await?;
    let start = records.first().and_then(Record::start).with_context(|| format!("run {id} has no first record"))?;
    let note = records.iter().rev().find_map(Record::note).cloned().unwrap_or_default();
    let settings = note.get("settings").map(Settings::deserialize).transpose();
    let settings =
        settings.with_context(|| format!("run {id} has settings from a newer Rolecast"))?.unwrap_or_default();
    let (workspace, caller) = (note["workspace"].as_str().map(Into::into), start.caller.map(Into::into));
    // A skill that was given by path is not in the catalog under its name.
    let by_path = |name: &String| {
        settings
            .skill
            .iter()
            .find(|path| path.contains('/') && rolecast::skills::load(path).is_ok_and(|skill| skill.name == *name))
    };
    let skills = start.skills.iter().map(|name| by_path(name).unwrap_or(name).clone()).collect();
    Ok(Start {
        workspace,
        caller,
        skills,
        is_chat: note["chat"] == true,
        is_url_withheld: note["urlWithheld"] == true,
        is_hosted: note["hosted"] == true,
        settings,
        limits: records.iter().rev().find_map(Record::limits).unwrap_or_default(),
    })
}

#[derive(Args)]
pub struct Resume {
    /// The run, or the start of its id
    id: String,
    /// Let the call that it waits for run
    #[arg(long, conflicts_with = "refuse")]
    approve: bool,
    /// Refuse that call
    #[arg(long)]
    refuse: bool,
    #[command(flatten)]
    output: Output,
}

impl Resume {
    pub async fn execute(self, workspace: Option<PathBuf>, flags: Settings, json: bool) -> Result<u8> {
        let answer = (self.approve || self.refuse).then_some(if self.approve { Approval::Once } else { Approval::No });
        let journal = open_journal()?;
        let found = journal.find(&self.id).await;
        // A run that is not here may be on the server that the config names.
        let elsewhere = flags.temporal.is_some() || found.is_err();
        let app = elsewhere.then(|| App::new(workspace.clone(), flags.clone(), json)).transpose()?;
        if let Some(app) = app.filter(|app| app.settings.temporal.is_some()) {
            let run = answer.into_iter().fold(app.runtime()?.resume(self.id).caller(app.caller()?), Run::answer);
            return super::temporal::finish(&app, run, self.output).await;
        }
        let id = found?;
        let start = start_of(&journal, &id).await?;
        ensure!(!start.is_hosted, "run {id} uses an application's own tools: resume it from that application");
        let limits = flags.limits(start.limits);
        let app = start.recall(workspace, flags, json)?;
        let models = Models::new(&app).checked()?;
        let runtime = app.live_runtime(models.clone(), Some(journal))?;
        let mut run = runtime.resume(id).caller(app.caller()?).limits(limits);
        run = app.recallable(run, &models, start.is_chat);
        Ok(self.output.drive(answer.into_iter().fold(run, Run::answer), json, true).await?.1)
    }
}

#[derive(Args)]
pub struct Replay {
    /// The run, or the start of its id
    id: String,
    #[command(flatten)]
    output: Output,
}

impl Replay {
    pub async fn execute(self, json: bool) -> Result<u8> {
        let journal = open_journal()?;
        let id = journal.find(&self.id).await?;
        let Start { caller, settings, .. } = start_of(&journal, &id).await?;
        let model = Lazy::new(settings.model.as_deref().unwrap_or("recorded"), || bail!("a replay asks no model"));
        let (runtime, caller) =
            (Runtime::builder(model).journal(journal).build()?, caller.map(Caller::new).unwrap_or_default());
        Ok(self.output.drive(runtime.replay(id).caller(caller), json, false).await?.1)
    }
}

/// Every run's page starts with the same bytes, of which these many tell it from other pages.
const PAGE_START: usize = 170;

#[derive(Args)]
pub struct View {
    /// The run, or the start of its id
    id: String,
    /// Where to write the page, or - for standard output [default: run-ID.html]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl View {
    pub async fn execute(self, json: bool) -> Result<u8> {
        let journal = open_journal()?;
        let id = journal.find(&self.id).await?;
        let page = rolecast::view::page(journal, &id).await?;
        let path = self
            .output
            .unwrap_or_else(|| format!("run-{}.html", id.replace(|c: char| !c.is_alphanumeric(), "-")).into());
        if path.as_os_str() == "-" {
            terminal::print(&page);
            return Ok(DONE);
        }
        let start = page.as_bytes().get(..PAGE_START).unwrap_or_default();
        let is_ours = || std::fs::read(&path).is_ok_and(|old| old.is_empty() || old.starts_with(start));
        ensure!(
            !path.is_file() || is_ours(),
            "{} exists and is not a run's page: choose another name with -o",
            path.display()
        );
        let mut options = std::fs::File::options();
        // It holds the whole run, so it is as private as the journal.
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let file = options.write(true).create(true).truncate(true).open(&path);
        file.and_then(|mut file| file.write_all(page.as_bytes())).with_context(|| path.display().to_string())?;
        match path.to_string_lossy() {
            path if json => terminal::print_json(&serde_json::json!({ "path": path })),
            path => terminal::print(&path),
        }
        Ok(DONE)
    }
}
