//! The runs of this process. A run works on whether or not anybody reads its events.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use rolecast::{CancellationToken, ErrorKind, EventLog, Events, Run, RunHandle, RunResult, lock};

use super::Problem;

const MAX_AT_WORK: usize = 2000;
const KEPT_AFTER_END: Duration = Duration::from_secs(60);

#[derive(Clone, Default)]
pub struct Logs(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    by_run: HashMap<String, Arc<Log>>,
    at_work: usize,
}

pub struct Log {
    pub cancel: CancellationToken,
    pub handle: RunHandle,
    pub events: EventLog,
}

impl Logs {
    pub fn get(&self, run_id: &str) -> Option<Arc<Log>> {
        lock(&self.0).by_run.get(run_id).cloned()
    }

    /// Starts a run on a task of its own.
    pub async fn start(&self, run_id: String, mut run: Run) -> Result<Arc<Log>, Problem> {
        if lock(&self.0).at_work >= MAX_AT_WORK {
            return Err(Problem::new(
                ErrorKind::RateLimit,
                format!("{MAX_AT_WORK} runs are at work, which is the limit: try again"),
            ));
        }
        if self.get(&run_id).is_some_and(|log| !log.events.has_ended()) {
            return Err(Problem::new(ErrorKind::Busy, format!("run {run_id} is at work: wait for it, or cancel it")));
        }
        let log = Arc::new(Log { cancel: CancellationToken::new(), handle: run.handle(), events: run.event_log() });
        let started = run.cancel_on(log.cancel.clone()).stream().await?;
        let mut state = lock(&self.0);
        state.at_work += 1;
        state.by_run.insert(run_id.clone(), log.clone());
        tokio::spawn(self.clone().keep(run_id, log.clone(), started));
        Ok(log)
    }

    async fn keep(self, run_id: String, log: Arc<Log>, started: Events) {
        started.for_each(async |_| {}).await;
        lock(&self.0).at_work -= 1;
        tokio::time::sleep(KEPT_AFTER_END).await;
        let mut state = lock(&self.0);
        // A resume may have taken its place.
        if state.by_run.get(&run_id).is_some_and(|kept| Arc::ptr_eq(kept, &log)) {
            state.by_run.remove(&run_id);
        }
    }

    pub async fn cancel_all(&self) {
        let logs: Vec<_> = lock(&self.0).by_run.values().cloned().collect();
        logs.iter().for_each(|log| log.cancel.cancel());
        for log in logs {
            log.events.result().await;
        }
    }
}

impl Log {
    /// Waits for the run's end.
    pub async fn result(&self) -> Result<RunResult, Problem> {
        self.events.result().await.ok_or_else(|| Problem::new(ErrorKind::Other, "the run ended without a result"))
    }
}
