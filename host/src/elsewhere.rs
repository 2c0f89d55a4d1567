//! Runs that work outside this process: on Temporal's workers, or on a replica that shares the journal.

use futures::{FutureExt, TryStreamExt};
use rolecast_core::journal::RunSummary;
use rolecast_core::{Caller, CancellationToken, ErrorKind, Event, EventKind, Faults, Run, RunResult};

use crate::Host;
use crate::error::Result;
use crate::resume::foreign_run;

impl Host {
    /// Like [`Run::finish`]. If the host was opened as [remote](crate::OpenOptions::remote), workers do the run.
    pub fn finish(&self, run: Run) -> impl Future<Output = Result<RunResult>> + Send + use<> {
        if !self.options.is_remote {
            return run.finish().left_future();
        }
        let host = self.clone();
        async move { host.finish_on_workers(run).await }.boxed().right_future()
    }

    /// Steers the run with this id, wherever it works.
    pub async fn send(&self, run_id: &str, caller: Caller, message: String) -> Result<()> {
        if !self.options.is_remote {
            return self.runtime.link(run_id).caller(caller).send(message).await;
        }
        self.check_owner_on_workers(run_id, &caller).await?;
        self.send_to_workers(run_id, message).await
    }

    /// Cancels the run with this id, wherever it works, and gives its result.
    pub async fn cancel(&self, run_id: &str, caller: Caller) -> Result<RunResult> {
        if !self.options.is_remote {
            return self.runtime.link(run_id).caller(caller).cancel().await;
        }
        self.check_owner_on_workers(run_id, &caller).await?;
        let at_once = CancellationToken::new();
        at_once.cancel();
        self.finish_on_workers(self.runtime.resume(run_id).cancel_on(at_once)).await
    }

    /// Shows `observer` the events of the run with this id, from its start, and gives its result.
    pub async fn follow(
        &self,
        run_id: &str,
        caller: Caller,
        observer: impl Fn(&Event) + Send + Sync + 'static,
    ) -> Result<RunResult> {
        if self.options.is_remote {
            self.check_owner_on_workers(run_id, &caller).await?;
            return self.finish_on_workers(self.runtime.resume(run_id).observer(observer)).await;
        }
        let mut events = self.runtime.link(run_id).caller(caller).follow(None).await?;
        while let Some(next) = events.try_next().await? {
            observer(&next.event);
            if let EventKind::RunEnded { result } = &next.event.kind {
                return Ok(RunResult::clone(result));
            }
        }
        Err(Faults::new(ErrorKind::Other, "the run ended without a result"))
    }

    /// Who started a run on workers.
    pub async fn caller_on_workers(&self, run_id: &str) -> Result<Caller> {
        let run = RunSummary::of(self.runs_on_workers().await?, run_id).await?;
        Ok(run.caller.map(Caller::new).unwrap_or_default())
    }

    pub(crate) async fn check_owner_on_workers(&self, run_id: &str, caller: &Caller) -> Result<()> {
        if self.caller_on_workers(run_id).await?.id() == caller.id() { Ok(()) } else { Err(foreign_run()) }
    }
}
