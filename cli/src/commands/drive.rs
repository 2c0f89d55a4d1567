//! What every command that runs something shares: the runtime's last parts, signals, output and the exit code.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use futures::StreamExt;
use rolecast::{CancellationToken, Decision, Ending, EventKind, Limit, Run, RunResult, Runtime, SqliteJournal};
use serde_json::json;

use super::{DONE, FAILED};
use crate::app::{App, open_journal};
use crate::models::Models;
use crate::settings::{OnAsk, Settings};
use crate::terminal::{self, Live};

const LIMIT: u8 = 3;
const WAITING: u8 = 4;
pub const CANCELLED: u8 = 130;

#[derive(Args, Clone, Copy, Default)]
#[command(about = None, long_about = None)]
pub struct Output {
    /// Print each event as a line of JSON
    #[arg(long)]
    events: bool,
    /// Show no progress; refusals and warnings still appear
    #[arg(long, short)]
    quiet: bool,
    /// Set when the run is one call, whose result is then the outcome and not progress.
    #[arg(skip)]
    pub is_one_call: bool,
}

impl App {
    pub fn journal(&self) -> Result<Option<SqliteJournal>> {
        let off = self.settings.no_journal == Some(true);
        ensure!(
            !off || self.settings.on_ask != Some(OnAsk::Wait),
            "--on-ask wait needs the journal: leave out --no-journal"
        );
        (!off).then(open_journal).transpose()
    }

    /// A runtime that runs: with the journal, and with the person at the terminal to answer approvals.
    pub fn live_runtime(&self, models: Models, journal: Option<SqliteJournal>) -> Result<Runtime> {
        let mut builder = journal.into_iter().fold(self.builder(models)?, rolecast::RuntimeBuilder::journal);
        if self.settings.on_ask.is_none() && terminal::can_prompt() {
            builder = builder.approver(terminal::prompt);
        }
        self.finish(builder)
    }

    /// A runtime for a server, whose standard streams are not a person's.
    pub fn unattended_runtime(&self) -> Result<Runtime> {
        self.finish(
            self.journal()?.into_iter().fold(self.builder(Models::new(self))?, rolecast::RuntimeBuilder::journal),
        )
    }

    /// Adds what `resume` must recall. The config's other parts are read again then, and may hold secrets.
    pub fn recallable(&self, run: Run, models: &Models, is_chat: bool) -> Run {
        let Settings { deny, ask, direct, default, role, caller, base_url, .. } = self.settings.clone();
        let is_withheld = base_url.as_ref().is_some_and(|url| url.contains(['@', '?']));
        let base_url = base_url.filter(|_| !is_withheld);
        // What a config opens lapses with the trust in it.
        let default = self.given.default.or(default.filter(|decision| *decision != Decision::Allow));
        let settings = Settings {
            model: Some(models.name.clone()),
            base_url,
            deny,
            ask,
            direct,
            default,
            role,
            caller,
            ..self.given.clone()
        };
        let run = run.note(json!({
            "workspace": self.workspace.to_string_lossy(), "settings": settings, "chat": is_chat,
            "urlWithheld": is_withheld, "hosted": self.host.has_tools || self.host.has_hooks,
        }));
        run.wait_for_approval(self.settings.on_ask == Some(OnAsk::Wait))
    }
}

impl Output {
    /// Runs to the end and prints the outcome. An interrupt cancels the run, and a second one ends the process.
    pub async fn drive(self, run: Run, json: bool, resumable: bool) -> Result<(RunResult, u8)> {
        let (token, mut signals) = (CancellationToken::new(), Signals::new()?);
        let mut events = run.cancel_on(token.clone()).stream().await?;
        let mut live = Live::new(!json && !self.events, self.quiet);
        let mut redraw = tokio::time::interval(Duration::from_millis(100));
        redraw.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
        let (is_drawn, mut streamed) = (live.is_drawn(), false);
        let result = loop {
            tokio::select! {
                event = events.next() => {
                    let event = event.context("the run ended without a result")?;
                    if !(self.is_one_call && matches!(&event.kind, EventKind::CallEnded { call, .. } if call == "0/1")) {
                        live.show(&event);
                    }
                    if self.events {
                        terminal::print(&serde_json::to_string(&event)?);
                    }
                    match event.kind {
                        EventKind::Text { .. } if &*event.frame == "0" => streamed = live.streams,
                        EventKind::RunEnded { result } => break *result,
                        _ => {}
                    }
                }
                () = signals.next() => if token.is_cancelled() { std::process::exit(CANCELLED.into()) } else { terminal::end_line(); token.cancel() },
                _ = redraw.tick(), if is_drawn => live.draw(),
            }
        };
        self.print(&result, json, streamed);
        let code = report(&result, resumable, "");
        Ok((result, code))
    }

    /// Prints the outcome of a run that worked elsewhere, and that `resume` finds with these flags.
    #[cfg(feature = "temporal")]
    pub fn conclude(self, result: &RunResult, json: bool, flags: &str) -> u8 {
        self.print(result, json || self.events, false);
        report(result, false, flags)
    }

    fn print(self, result: &RunResult, json: bool, streamed: bool) {
        if json {
            terminal::print_json(result);
        } else if !self.events && !streamed && !matches!(result.ending, Ending::Failed { .. }) {
            terminal::print(&result.output.as_ref().map_or(result.content.clone(), ToString::to_string));
        }
    }
}

fn report(RunResult { run_id, ending, .. }: &RunResult, resumable: bool, flags: &str) -> u8 {
    let (code, remedy) = match ending {
        Ending::Done => return DONE,
        Ending::Limit { limit: Limit::Output } => (LIMIT, String::new()),
        Ending::Limit { limit: Limit::Context } => {
            (LIMIT, "Give it less at once, or use a model with a longer context.".into())
        }
        Ending::Limit { limit } => {
            let flag =
                if *limit == Limit::Timeout { "timeout".into() } else { format!("max-{limit:?}").to_lowercase() };
            let unless = if *limit == Limit::Steps { " A skill's own lower max-steps still holds." } else { "" };
            (LIMIT, format!("Go on with `rolecast resume {run_id} --{flag} N`.{unless}"))
        }
        Ending::Waiting { approval } => {
            terminal::note(&console::strip_ansi_codes(&terminal::describe(approval)));
            (WAITING, format!("Go on with `rolecast resume {run_id}{flags} --approve` or `--refuse`."))
        }
        Ending::Cancelled => (CANCELLED, format!("Go on with `rolecast resume {run_id}`.")),
        _ => (FAILED, format!("If the cause can be mended, `rolecast resume {run_id}` then goes on.")),
    };
    match ending {
        Ending::Failed { error, .. } => terminal::failure(error),
        _ => terminal::warning(&format!("the run {ending}")),
    }
    if (resumable || code == WAITING) && !remedy.is_empty() {
        terminal::note(&remedy);
    }
    code
}

static TERMINATED: AtomicBool = AtomicBool::new(false);

/// Interrupt and terminate.
pub struct Signals {
    #[cfg(unix)]
    kinds: [tokio::signal::unix::Signal; 2],
}

impl Signals {
    pub fn new() -> std::io::Result<Self> {
        #[cfg(unix)]
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self {
            #[cfg(unix)]
            kinds: [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?],
        })
    }

    /// An interrupt ends what is under way, and this the whole program.
    pub fn was_terminated() -> bool {
        TERMINATED.load(Ordering::Relaxed)
    }

    pub async fn next(&mut self) {
        #[cfg(unix)]
        if futures::future::select_all(self.kinds.iter_mut().map(|kind| Box::pin(kind.recv()))).await.1 == 1 {
            TERMINATED.store(true, Ordering::Relaxed);
        }
        #[cfg(not(unix))]
        let _ = tokio::signal::ctrl_c().await;
    }
}
