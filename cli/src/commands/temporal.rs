//! `worker`, and `run` and `resume` with `--temporal`.

use anyhow::Result;
use futures::channel::mpsc;
use futures::{FutureExt, StreamExt, stream};
use rolecast::host::{OpenOptions, Setup};
use rolecast::{CancellationToken, ErrorKind, Faults, Host, Run, RunResult};

use super::drive::Output;
use super::{CANCELLED, DONE, FAILED};
use crate::signals::Signals;
use crate::terminal;

/// Submits a run to the workers, and shows its progress and its outcome. Preparing a resume may meet an outage too.
pub async fn finish(host: &Host, prepared: Result<Run>, output: Output, json: bool) -> Result<u8> {
    let shown = async { follow(host, prepared?, output, json).await }.await;
    if json && let Some(error) = shown.as_ref().err().and_then(outage) {
        terminal::print_json(&serde_json::json!({ "status": "failed", "error": error.to_string() }));
    }
    report_outage(shown.map(|result| output.exit_code(&result)))
}

async fn follow(host: &Host, run: Run, output: Output, json: bool) -> Result<RunResult> {
    let resume_flags = format!(" --temporal {}", host.settings().temporal.as_deref().unwrap_or_default());
    let cancel = CancellationToken::new();
    let (sender, events) = mpsc::unbounded();
    let run = run.cancel_on(cancel.clone()).observer(move |event| drop(sender.unbounded_send(Ok(event.clone()))));
    let failure = host.finish(run).into_stream().filter_map(async |outcome| outcome.err().map(Err));
    output.show_all(stream::select(events, failure), Signals::new()?, json, cancel, &resume_flags).await
}

pub async fn worker(setup: Setup) -> Result<u8> {
    let stop = cancel_on_signal()?;
    // The server keeps the record of each run.
    let host = setup.open(OpenOptions::default().use_journal(false)).await?;
    #[cfg(feature = "temporal")]
    {
        let options = host.setup().temporal_options()?;
        terminal::note(&format!("Working on the queue {} at {}.", options.task_queue, options.address));
    }
    report_outage(host.work(stop).await.map(|()| DONE).map_err(Into::into))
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

fn outage(error: &anyhow::Error) -> Option<&Faults> {
    error.downcast_ref::<Faults>().filter(|faults| faults.kind() == ErrorKind::Unavailable)
}

/// An outage is a failure of the run. Any other error means that nothing ran.
fn report_outage(outcome: Result<u8>) -> Result<u8> {
    let Some(error) = outcome.as_ref().err().and_then(outage) else { return outcome };
    terminal::error(&error.to_string());
    Ok(FAILED)
}
