//! Runs a prepared run at the terminal: its progress, its outcome and the exit code.

use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::Args;
use futures::{Stream, StreamExt};
use rolecast::{
    CallRecord, CallStatus, CancellationToken, Ending, Event, EventKind, Faults, Host, Limit, Pending, Run, RunResult,
};

use super::{CANCELLED, DONE, FAILED, LIMIT, WAITING};
use crate::signals::Signals;
use crate::terminal::{self, Live};

#[derive(Args, Clone, Copy, Default)]
#[command(about = None, long_about = None)]
pub struct Output {
    /// Print each event as a line of JSON
    #[arg(long)]
    events: bool,
    /// Show no progress; refusals and warnings still appear
    #[arg(long, short)]
    quiet: bool,
    /// Exit with 1 if any call was refused, even though the run is done
    #[arg(long)]
    fail_on_denied: bool,
    /// Whether the run is one tool call. Its result is then printed as the outcome, and not as progress.
    #[arg(skip)]
    pub is_one_call: bool,
    /// Whether to tell the user how to resume a run that stops early.
    #[arg(skip)]
    pub is_resumable: bool,
    /// A chat has its own ways to go on.
    #[arg(skip)]
    pub is_chat: bool,
}

impl Output {
    /// Runs to the end and prints the outcome. An interrupt cancels the run, and a second one ends the process.
    pub async fn drive(self, run: Run, json: bool) -> Result<RunResult> {
        self.drive_until(run, json, CancellationToken::new()).await
    }

    /// Like [`Output::drive`], for a command that ends with its run. It gives the exit code.
    pub async fn finish(self, host: &Host, run: Run, json: bool) -> Result<u8> {
        let result = self.drive(run, json).await?;
        mention_kept_tmp(host, &result.run_id);
        Ok(self.exit_code(&result))
    }

    /// Like [`Output::drive`], and `cancel` stops the run too.
    pub async fn drive_until(self, run: Run, json: bool, cancel: CancellationToken) -> Result<RunResult> {
        let signals = Signals::new()?;
        terminal::set_deadline(run.time_limit().and_then(|limit| Instant::now().checked_add(limit)));
        let events = run.cancel_on(cancel.clone()).stream().await?;
        self.show_all(events.map(Ok), signals, json, cancel, "").await
    }

    /// Shows a run's events and prints its outcome. `resume` needs `resume_flags` to find the run.
    pub async fn show_all(
        self,
        events: impl Stream<Item = Result<Event, Faults>>,
        mut signals: Signals,
        json: bool,
        cancel: CancellationToken,
        resume_flags: &str,
    ) -> Result<RunResult> {
        let mut events = pin!(events);
        let mut live = Live::new(!json && !self.events, self.quiet);
        if self.is_chat {
            live.show_in_full();
        }
        let mut redraw = tokio::time::interval(Duration::from_millis(100));
        redraw.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
        let is_drawn = live.is_drawn();
        let mut was_streamed = false;
        let result = loop {
            tokio::select! {
                event = events.next() => {
                    let event = event.context("the run ended without a result")??;
                    self.show(&mut live, &event)?;
                    match event.kind {
                        EventKind::Text { .. } if event.frame.is_root() => was_streamed = live.streams,
                        EventKind::RunEnded { result } => break *result,
                        _ => {}
                    }
                }
                () = signals.next() => {
                    if cancel.is_cancelled() {
                        terminal::typing::stop();
                        std::process::exit(CANCELLED.into());
                    }
                    terminal::end_line();
                    cancel.cancel();
                }
                _ = redraw.tick(), if is_drawn => live.draw(),
            }
        };
        self.print(&result, json, was_streamed);
        // A reader that keeps up gets the answer before the remarks on it.
        let _ = tokio::time::timeout(Duration::from_millis(50), terminal::flush()).await;
        self.explain_ending(&result, resume_flags);
        Ok(result)
    }

    pub fn exit_code(self, result: &RunResult) -> u8 {
        match result.ending {
            Ending::Done if self.fail_on_denied && refused(result).next().is_some() => FAILED,
            Ending::Done => DONE,
            Ending::Limit { .. } => LIMIT,
            Ending::Waiting { .. } | Ending::Asking { .. } => WAITING,
            Ending::Cancelled => CANCELLED,
            _ => FAILED,
        }
    }

    /// Whether the progress is drawn in place, as it is at a terminal.
    pub fn is_drawn(self, json: bool) -> bool {
        !json && !self.events && Live::new(false, self.quiet).is_drawn()
    }

    fn show(self, live: &mut Live, event: &Event) -> Result<()> {
        let is_outcome = self.is_one_call && matches!(&event.kind, EventKind::CallEnded { call, .. } if call == "0/1");
        if !is_outcome {
            live.show(event);
        }
        if self.events {
            terminal::print(&serde_json::to_string(event)?);
        }
        Ok(())
    }

    fn print(self, result: &RunResult, json: bool, was_streamed: bool) {
        if json {
            terminal::print_json(result);
        } else if !self.events && !was_streamed && !matches!(result.ending, Ending::Failed { .. }) {
            match &result.output {
                Some(output) => terminal::print(&output.to_string()),
                None => terminal::print(&result.content),
            }
        }
    }

    /// Says why a run is not done, and how to go on.
    fn explain_ending(self, result: &RunResult, resume_flags: &str) {
        let ending = &result.ending;
        match ending {
            Ending::Done => return report_refusals(result),
            Ending::Failed { error, .. } => terminal::failure(error),
            _ if ending.is_waiting() => {
                result
                    .waiting
                    .iter()
                    .for_each(|request| terminal::note(&console::strip_ansi_codes(&describe(request))));
                let others = if result.waiting.len() > 1 {
                    format!(", and for {} more", result.waiting.len() - 1)
                } else {
                    String::new()
                };
                terminal::warning(&format!("the run {ending}{others}"));
            }
            _ => terminal::warning(&format!("the run {ending}")),
        }
        let can_go_on = self.is_resumable || ending.is_waiting();
        if can_go_on && !self.is_chat {
            terminal::note(&remedy(result, &format!("rolecast resume {}{resume_flags}", result.run_id)));
        }
    }
}

/// A model that says "I moved it to /tmp" means another folder than the user's.
pub fn mention_kept_tmp(host: &Host, id: &str) {
    if let Some(folder) = host.setup().kept_tmp(id) {
        terminal::note(&format!("What commands left in /tmp is in {}, until `runs --prune`.", folder.display()));
    }
}

/// An answer can sound complete although the work behind it was refused.
fn report_refusals(result: &RunResult) {
    let mut names: Vec<_> = refused(result).map(|call| terminal::one_line(&call.name, 64)).collect();
    let count = match names.len() {
        0 => return,
        1 => "1 call was".into(),
        count => format!("{count} calls were"),
    };
    names.sort();
    names.dedup();
    terminal::warning(&format!("{count} refused ({}), so the answer may be incomplete", names.join(", ")));
}

fn refused(result: &RunResult) -> impl Iterator<Item = &CallRecord> {
    result.tool_calls.iter().filter(|call| call.status == CallStatus::Denied)
}

fn describe(request: &Pending) -> String {
    match request {
        Pending::Approval { approval } => terminal::describe(approval),
        Pending::Question { question } => terminal::describe_question(question),
        _ => request.to_string(),
    }
}

fn how_to_answer(request: &Pending, resume: &str) -> String {
    let call = request.call();
    match request {
        Pending::Question { .. } => format!("`{resume} --call {call} --answer TEXT` or `--refuse={call}`"),
        _ => format!("`{resume} --approve={call}` or `--refuse={call}`"),
    }
}

/// `resume` is the command that resumes the run.
fn remedy(result: &RunResult, resume: &str) -> String {
    match &result.ending {
        Ending::Limit { limit: Limit::Output | Limit::Answer | Limit::Repeats } => {
            format!("`{resume}` asks the model again, and `--model` asks another.")
        }
        Ending::Limit { limit: Limit::Context } => "Give it less at once, or use a model with a longer context.".into(),
        Ending::Limit { limit: Limit::Timeout } => format!("Go on with `{resume} --timeout N`."),
        Ending::Limit { limit: Limit::Steps } => {
            format!("Go on with `{resume} --max-steps N`. A skill's own lower max-steps still holds.")
        }
        Ending::Limit { limit } => format!("Go on with `{resume} --max-{} N`.", format!("{limit:?}").to_lowercase()),
        ending if ending.is_waiting() => match &result.waiting[..] {
            [only] => format!("Go on with {}.", how_to_answer(only, resume)),
            all => {
                let line = |request| {
                    format!(
                        "For {}: {}.",
                        terminal::one_line(&format!("{request}"), 100),
                        how_to_answer(request, resume)
                    )
                };
                all.iter().map(line).collect::<Vec<_>>().join("\n")
            }
        },
        Ending::Cancelled => format!("Go on with `{resume}`."),
        _ => format!("If the cause can be mended, `{resume}` then goes on."),
    }
}
