//! A namespace's runs as a journal that can only be read, for lists, replays and the viewer.

use std::future::ready;
use std::time::SystemTime;

use futures::{StreamExt, TryStreamExt};
use rolecast_core::ErrorKind;
use rolecast_core::journal::{Journal, JournalError, JournalFuture, Record, RunLog, RunQuery, RunSummary, only_match};
use temporalio_client::{Memo, WorkflowExecutionStatus};

use crate::client::Attached;
use crate::workflow::SUMMARY_MEMO;
use crate::{Error, Temporal};

impl From<Error> for JournalError {
    fn from(error: Error) -> Self {
        Self::new(error.kind(), error.to_string())
    }
}

impl Journal for Temporal {
    fn create<'a>(&'a self, run_id: &'a str) -> JournalFuture<'a, Box<dyn RunLog>> {
        self.reopen(run_id)
    }

    fn reopen<'a>(&'a self, _: &'a str) -> JournalFuture<'a, Box<dyn RunLog>> {
        let message = "only workers add to Temporal's runs: give the run to `Temporal::finish`";
        Box::pin(ready(Err(JournalError::new(ErrorKind::Invalid, message))))
    }

    fn read<'a>(&'a self, run_id: &'a str) -> JournalFuture<'a, Vec<Record>> {
        Box::pin(async { Ok(Attached::new(self, run_id.into()).records().await?) })
    }

    fn list(&self, query: RunQuery) -> JournalFuture<'_, Vec<RunSummary>> {
        Box::pin(async move { Ok(self.summaries(&query).await?) })
    }

    fn find<'a>(&'a self, start: &'a str) -> JournalFuture<'a, String> {
        Box::pin(async move {
            if self.summary_by_id(start).await?.is_some() {
                return Ok(start.into());
            }
            let ids = self.summaries(&RunQuery::default()).await?.into_iter().map(|run| run.run_id);
            only_match(start, ids.filter(|id| id.starts_with(start)).collect())
        })
    }
}

impl Temporal {
    /// Temporal lists the open runs first, so a limit keeps those. Its list lags a moment behind the runs.
    async fn summaries(&self, query: &RunQuery) -> Result<Vec<RunSummary>, Error> {
        // A run on workers has neither.
        if query.conversation.is_some() || query.label.is_some() {
            return Ok(Vec::new());
        }
        let is_wanted = |run: &RunSummary| query.caller.as_ref().is_none_or(|caller| run.caller == *caller);
        if let Some(id) = &query.id {
            return Ok(self.summary_by_id(id).await?.into_iter().filter(is_wanted).collect());
        }
        let listed = self.client.list_workflows("WorkflowType = 'rolecast-run'", Default::default());
        let listed = listed.map_err(|error| Error::Unavailable(format!("Temporal cannot list its runs: {error}")));
        let all = listed.map_ok(|run| summary(run.id(), run.status(), run.start_time(), &run.memo()));
        let wanted = all.try_filter(|run| ready(is_wanted(run))).take(query.limit.unwrap_or(usize::MAX));
        let mut runs: Vec<_> = wanted.try_collect().await?;
        runs.sort_by_key(|run| std::cmp::Reverse(run.began_ms));
        Ok(runs)
    }

    async fn summary_by_id(&self, id: &str) -> Result<Option<RunSummary>, Error> {
        match Attached::new(self, id.into()).describe().await {
            Ok(run) => Ok(Some(summary(id, run.status(), run.start_time(), &run.memo()))),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }
}

/// The runs of the first release have no memo.
fn summary(id: &str, status: WorkflowExecutionStatus, began: Option<SystemTime>, memo: &Memo) -> RunSummary {
    let mut summary: RunSummary = memo.get(SUMMARY_MEMO).ok().flatten().unwrap_or_default();
    summary.run_id = id.into();
    let since_1970 = began.and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
    summary.began_ms = since_1970.map_or(0, |since| since.as_millis() as i64);
    summary.status = match status {
        WorkflowExecutionStatus::Running if summary.status.is_empty() => "running".into(),
        WorkflowExecutionStatus::Completed if summary.status.is_empty() => "ended".into(),
        WorkflowExecutionStatus::Running | WorkflowExecutionStatus::Completed => summary.status,
        _ => "interrupted".into(),
    };
    summary
}
