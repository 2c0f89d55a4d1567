//! `worker`, and `run` and `resume` with `--temporal`.

use anyhow::Result;
use rolecast::host::{OpenOptions, Setup};
use rolecast::temporal::{Error, Temporal};
use rolecast::{CancellationToken, Host, Run};

use super::drive::Output;
use super::{CANCELLED, DONE, FAILED};
use crate::signals::Signals;
use crate::terminal;

/// Submits a run to the workers, and prints its outcome.
pub async fn finish(host: &Host, run: Run, output: Output, json: bool) -> Result<u8> {
    let options = host.setup().temporal_options()?;
    let resume_flags = format!(" --temporal {}", options.address);
    let run = run.cancel_on(cancel_on_signal()?);
    let outcome = async { Temporal::connect(options).await?.finish(run).await }.await;
    if json && let Err(Error::Unavailable(error)) = &outcome {
        terminal::print_json(&serde_json::json!({ "status": "failed", "error": error }));
    }
    report_outage(outcome.map(|result| output.conclude(&result, json, &resume_flags)))
}

pub async fn worker(setup: Setup) -> Result<u8> {
    let options = setup.temporal_options()?;
    let stop = cancel_on_signal()?;
    // The server keeps the record of each run.
    let host = setup.open(OpenOptions::default().use_journal(false)).await?;
    let runtime = host.runtime().clone();
    terminal::note(&format!("Working on the queue {} at {}.", options.task_queue, options.address));
    // All workflows share one thread, so their jobs need a runtime with more.
    let work = move || -> Result<u8> {
        let threads = tokio::runtime::Runtime::new()?;
        let outcome = threads.block_on(async { Temporal::connect(options).await?.work(runtime, stop).await });
        report_outage(outcome.map(|()| DONE))
    };
    tokio::task::spawn_blocking(work).await?
}

/// A token that the first signal cancels. A second one ends the process.
fn cancel_on_signal() -> Result<CancellationToken> {
    let mut signals = Signals::new()?;
    let token = CancellationToken::new();
    let cancel = token.clone();
    tokio::spawn(async move {
        signals.next().await;
        cancel.cancel();
        signals.next().await;
        std::process::exit(CANCELLED.into());
    });
    Ok(token)
}

/// An outage is a failure of the run. Any other error means that nothing ran.
fn report_outage(outcome: Result<u8, Error>) -> Result<u8> {
    match outcome {
        Err(Error::Unavailable(message)) => {
            terminal::error(&message);
            Ok(FAILED)
        }
        other => Ok(other?),
    }
}
