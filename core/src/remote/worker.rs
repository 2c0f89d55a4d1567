use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use indexmap::IndexMap;
use tokio::time::Instant;

use super::order::RemoteRunSpec;
use super::outline::RuntimeOutline;
use super::wire::{Done, EffectJob, Work, pack, unpack};
use super::worker_run::WorkerRun;
use super::{Job, JobResult, RemoteError, Store};
use crate::effect::{Approvals, Services};
use crate::error::Faults;
use crate::helpers::lock;
use crate::plan::Registry;
use crate::run::Runtime;

const MAX_RUNS: usize = 256;

/// Does the jobs of any run, with the models, tools, hooks, middleware and policy of its own runtime.
pub struct Worker {
    runtime: Runtime,
    store: Arc<dyn Store>,
    /// By the key of the order, with the time of the last job, the oldest first.
    runs: Mutex<IndexMap<String, (Arc<WorkerRun>, Instant)>>,
}

impl Worker {
    /// All workers of a run need the same `store`.
    pub fn new(runtime: Runtime, store: Arc<dyn Store>) -> Self {
        Self { runtime, store, runs: Mutex::default() }
    }

    /// Does a job. Dropping the future stops it.
    ///
    /// `again` says that an earlier attempt may have begun. A tool that is not idempotent is then reported in doubt.
    pub async fn perform(&self, job: &Job, again: bool) -> Result<JobResult, RemoteError> {
        let done = match unpack(job.0.get())? {
            Work::Open(order) => self.open(unpack(order.0.get())?).await?,
            Work::Perform(job) => self.perform_effect(EffectJob { is_repeat: job.is_repeat || again, ..*job }).await?,
        };
        Ok(JobResult(pack(&done)))
    }

    /// Lets go of the runs that have sent no job for this long, and so stops the servers of their skills.
    pub fn forget(&self, idle: Duration) {
        lock(&self.runs).retain(|_, (run, last_job)| last_job.elapsed() < idle || Arc::strong_count(run) > 1);
    }

    async fn open(&self, mut remote: RemoteRunSpec) -> Result<Done, RemoteError> {
        let registry = &self.runtime.0.registry;
        // Other workers must then have middleware too.
        remote.spec.has_middleware |= registry.has_middleware;
        let stored = pack(&remote).get().into();
        let run = match self.admit(remote) {
            Ok(run) => run,
            Err(faults) => return Ok(Done::Invalid(faults.to_string())),
        };
        let order = self.store.put(stored).await?;
        self.keep(&order, run);
        Ok(Done::Opened { order, outline: Box::new(RuntimeOutline::of(registry)) })
    }

    async fn perform_effect(&self, job: EffectJob) -> Result<Done, RemoteError> {
        let order = job.order.clone();
        let run = self.run(&order).await?;
        let performed = run.perform(job, &*self.store).await;
        if run.is_over() {
            lock(&self.runs).retain(|key, (kept, _)| *key != order || !Arc::ptr_eq(kept, &run));
        }
        Ok(Done::Performed(Box::new(performed?)))
    }

    async fn run(&self, order: &str) -> Result<Arc<WorkerRun>, RemoteError> {
        let kept = lock(&self.runs).get(order).map(|(run, _)| run.clone());
        let run = match kept.filter(|run| !run.is_over()) {
            Some(run) => run,
            None => {
                let admitted = self.admit(unpack(&self.store.get(order).await?)?);
                admitted.map_err(|faults| RemoteError(format!("a worker cannot take this run: {faults}")))?
            }
        };
        Ok(self.keep(order, run))
    }

    /// If two jobs each built the run, both get the first one.
    fn keep(&self, order: &str, run: Arc<WorkerRun>) -> Arc<WorkerRun> {
        let mut runs = lock(&self.runs);
        let run = runs.shift_remove(order).map(|(kept, _)| kept).filter(|kept| !kept.is_over()).unwrap_or(run);
        if runs.len() >= MAX_RUNS {
            runs.shift_remove_index(0);
        }
        runs.insert(order.into(), (run.clone(), Instant::now()));
        run
    }

    fn admit(&self, mut remote: RemoteRunSpec) -> Result<Arc<WorkerRun>, Faults> {
        let own = &self.runtime.0;
        if remote.spec.has_middleware && !own.registry.has_middleware {
            return Err("the run has middleware, and this worker has none: register it on every worker".into());
        }
        // A skill may read its folder, so an order could otherwise open any folder of this machine.
        let own_skills = self.runtime.skills(&remote.caller());
        let known: HashSet<_> = own_skills.iter().map(|skill| &skill.folder).collect();
        for skill in remote.skills.iter_mut().filter(|skill| !known.contains(&skill.folder)) {
            Arc::make_mut(skill).folder = None;
        }
        let shared = remote.shared(Registry::clone(&own.registry), Services::clone(&own.services));
        let root = remote.run_on(shared).root(Vec::new(), Approvals::default())?;
        Ok(Arc::new(WorkerRun::new(root)))
    }
}
