//! `worker`, and `run` and `resume` with `--temporal`.

use anyhow::{Context, Result};
use rolecast::temporal::{Error, Options, Temporal};
use rolecast::{CancellationToken, Run};

use super::drive::{Output, Signals};
use super::{DONE, FAILED};
use crate::app::App;
use crate::models::Models;
use crate::terminal;

fn options(app: &App) -> Result<Options> {
    let settings = app.settings.clone();
    let address = settings.temporal.context("name the server, as in --temporal 127.0.0.1:7233")?;
    let mut options = Options::new(address, settings.temporal_folder.unwrap_or_else(|| app.home.join("temporal")));
    options.namespace = settings.temporal_namespace.unwrap_or(options.namespace);
    options.task_queue = settings.temporal_queue.unwrap_or(options.task_queue);
    Ok(options)
}

/// A token that an interrupt cancels. A second one ends the process.
fn interrupt() -> Result<CancellationToken> {
    let (token, mut signals) = (CancellationToken::new(), Signals::new()?);
    let cancel = token.clone();
    tokio::spawn(async move {
        signals.next().await;
        cancel.cancel();
        signals.next().await;
        std::process::exit(super::drive::CANCELLED.into());
    });
    Ok(token)
}

fn exit_code(outcome: Result<u8, Error>) -> Result<u8> {
    match outcome {
        Err(Error::Unavailable(message)) => {
            terminal::error(&message);
            Ok(FAILED)
        }
        other => Ok(other?),
    }
}

pub async fn finish(app: &App, run: Run, output: Output) -> Result<u8> {
    let (options, run) = (options(app)?, run.cancel_on(interrupt()?));
    let flag = format!(" --temporal {}", options.address);
    let result = async { Temporal::connect(options).await?.finish(run).await }.await;
    if let (Err(Error::Unavailable(error)), true) = (&result, app.json) {
        terminal::print_json(&serde_json::json!({ "status": "failed", "error": error }));
    }
    exit_code(result.map(|result| output.conclude(&result, app.json, &flag)))
}

pub async fn worker(app: &App) -> Result<u8> {
    let (options, stop) = (options(app)?, interrupt()?);
    let runtime = app.finish(app.builder(Models::new(app).checked()?)?)?;
    terminal::note(&format!("Working on the queue {} at {}.", options.task_queue, options.address));
    // Workflows turn on one thread, so their jobs need others.
    let work = move || {
        let threads = tokio::runtime::Runtime::new()?;
        exit_code(
            threads.block_on(async { Temporal::connect(options).await?.work(runtime, stop).await }).map(|()| DONE),
        )
    };
    tokio::task::spawn_blocking(work).await?
}
