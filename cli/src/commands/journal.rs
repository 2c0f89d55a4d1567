//! `runs`, `replay` and `view`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use clap::Args;
use rolecast::host::settings::Time;
use rolecast::host::{RunChanges, Setup, StoredRun, find_run};
use rolecast::journal::{Journal, RunQuery};
use rolecast::model::{BoxFuture, ModelError, Progress, Reply, Request};
use rolecast::{Caller, ErrorKind, Faults, Model, RunSummary, Runtime, Usage};

use super::DONE;
use super::drive::Output;
use crate::globals::Globals;
use crate::terminal;

#[derive(Args)]
pub struct Runs {
    /// How many to list [default: 20, or all with --json]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Remove the runs that have rested this long, as in 30d
    #[arg(long, value_name = "AGE", value_parser = age)]
    prune: Option<Time>,
    /// Erase the runs, conversations and skills of the caller that --caller names
    #[arg(long, conflicts_with_all = ["prune", "limit"])]
    forget: bool,
}

/// Requires a unit. A user who meant 30 days would otherwise remove every run that is over 30 seconds old.
fn age(text: &str) -> Result<Time, String> {
    if text.parse::<f64>().is_ok_and(|number| number != 0.0) {
        Err(format!("give a unit, as in {text}d"))
    } else {
        text.parse()
    }
}

impl Runs {
    pub async fn execute(self, globals: &Globals) -> Result<u8> {
        let (caller, json) = (globals.caller()?, globals.json);
        let caller = caller.as_deref();
        let setup = globals.quiet_setup().await?;
        let journal = journal_of(&setup).await?;
        if let Some(age) = self.prune {
            ensure!(caller.is_none(), "--prune removes the runs of every caller: leave out --caller");
            return Ok(report_removed(setup.prune(&journal, age.duration()).await?, json));
        }
        if self.forget {
            let caller = caller.context("--forget erases one caller's data: add --caller")?;
            return Ok(report_removed(setup.forget(&journal, caller).await?, json));
        }
        let limit = self.limit.unwrap_or(if json { usize::MAX } else { 20 });
        let runs = journal.list(globals.visible_runs(limit)?).await?;
        if json {
            terminal::print_json(&runs);
            return Ok(DONE);
        }
        if let (Some(address), None) = (&setup.settings().temporal, &setup.given().temporal) {
            terminal::note(&format!("`rolecast runs --temporal {address}` lists the runs on workers."));
        }
        if runs.is_empty() {
            terminal::note("The journal has no runs.");
        }
        terminal::print_table(&runs.into_iter().map(row).collect::<Vec<_>>());
        if let Some(id) = caller {
            let all = journal.list(RunQuery::default().caller(caller)).await?;
            let mut total = Usage::default();
            all.iter().filter_map(|run| run.usage).for_each(|usage| total += usage);
            let cost = total.cost.map(|cost| format!(", cost {cost:.4}")).unwrap_or_default();
            let (count, input, output) = (all.len(), total.input_tokens, total.output_tokens);
            terminal::note(&format!("The {count} runs of {id}: {input} tokens in, {output} out{cost}."));
        }
        Ok(DONE)
    }
}

async fn journal_of(setup: &Setup) -> Result<Arc<dyn Journal>, Faults> {
    if setup.given().temporal.is_some() { setup.temporal_runs().await } else { setup.open_journal() }
}

/// The journal that has a run, and the run's whole id.
async fn find(globals: &Globals, setup: &Setup, start: &str) -> Result<(Arc<dyn Journal>, String)> {
    let caller = globals.caller()?;
    let mut journal = journal_of(setup).await?;
    let mut found = find_run(&journal, start, caller.as_deref()).await;
    // The run may be on the server that the config names.
    let has_other_place = setup.settings().temporal.is_some() && setup.given().temporal.is_none();
    if has_other_place && found.as_ref().is_err_and(|faults| faults.kind() == ErrorKind::NotFound) {
        journal = setup.temporal_runs().await?;
        found = find_run(&journal, start, caller.as_deref()).await;
    }
    Ok((journal, found?))
}

fn report_removed(removed: usize, json: bool) -> u8 {
    if json {
        terminal::print_json(&serde_json::json!({ "removed": removed }))
    } else {
        terminal::note(&format!("Removed {removed} runs."))
    }
    DONE
}

fn row(run: RunSummary) -> [String; 5] {
    // A damaged time must stay within the years that can be formatted.
    let began = UNIX_EPOCH + Duration::from_millis(run.began_ms.clamp(0, 1 << 47) as u64);
    let began = humantime::format_rfc3339_seconds(began).to_string();
    [run.run_id, began, run.status, run.skills.join("+"), run.prompt]
}

#[derive(Args)]
pub struct Replay {
    /// The run, or the start of its id
    id: String,
    #[command(flatten)]
    output: Output,
}

impl Replay {
    pub async fn execute(self, globals: &Globals) -> Result<u8> {
        let json = globals.json;
        let (journal, id) = find(globals, &globals.quiet_setup().await?, &self.id).await?;
        let stored = StoredRun::read(&journal, &id).await?;
        let model = RecordedModel { name: stored.settings().model.clone().unwrap_or_else(|| "recorded".into()) };
        let runtime = Runtime::builder(model).journal(journal).build()?;
        let run = runtime.replay(id).caller(stored.caller().map(Caller::new).unwrap_or_default());
        Ok(self.output.exit_code(&self.output.drive(run, json).await?))
    }
}

/// Gives a replay's events the name of the run's model. Every reply comes from the journal.
struct RecordedModel {
    name: String,
}

impl Model for RecordedModel {
    fn name(&self) -> &str {
        &self.name
    }

    fn complete<'a>(&'a self, _: Request<'a>, _: Progress<'a>) -> BoxFuture<'a, Result<Reply, ModelError>> {
        Box::pin(async { Err(ModelError::new("a replay asks no model")) })
    }
}

#[derive(Args)]
pub struct View {
    /// The run, or the start of its id
    id: String,
    /// Where to write the page, or - for standard output [default: a file beside the journal]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl View {
    pub async fn execute(self, globals: &Globals) -> Result<u8> {
        let json = globals.json;
        let setup = globals.quiet_setup().await?;
        let (journal, id) = find(globals, &setup, &self.id).await?;
        let diff = diff_of(&StoredRun::read(&journal, &id).await?, &setup).await;
        let page = rolecast::view::page_with_diff(journal, &id, &diff).await?;
        let path = match self.output {
            Some(path) => path,
            None => setup.page_file(&id)?,
        };
        if path.as_os_str() == "-" {
            terminal::print(&page);
            return Ok(DONE);
        }
        let may_replace = || std::fs::read(&path).is_ok_and(|old| old.is_empty() || rolecast::view::is_page(&old));
        ensure!(
            !path.is_file() || may_replace(),
            "{} exists and is not a run's page: choose another name with -o",
            path.display()
        );
        // The page holds the whole run, so it is as private as the journal.
        rolecast::view::save(&path, &page).with_context(|| path.display().to_string())?;
        if json {
            terminal::print_json(&serde_json::json!({ "path": path.to_string_lossy() }));
        } else {
            terminal::print(&path.to_string_lossy());
        }
        Ok(DONE)
    }
}

/// What the run changed in its workspace, if it had one. The page is worth having without that.
async fn diff_of(run: &StoredRun, setup: &Setup) -> String {
    let Ok(changes) = RunChanges::of(run, setup) else { return String::new() };
    match changes.diff().await {
        Ok(changes) => {
            let skipped = changes.skipped.iter().map(|one| format!("{} is not shown: {}\n", one.path, one.reason));
            skipped.chain([changes.diff]).collect()
        }
        Err(error) => format!("They cannot be shown: {error}"),
    }
}
