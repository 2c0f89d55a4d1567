//! The worker: it hosts workflows, and does their jobs under its own runtime.

use std::sync::Arc;
use std::time::Duration;

use rolecast_core::remote::{self, Job, JobResult};
use rolecast_core::{CancellationToken, Runtime};
use temporalio_macros::activities;
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use temporalio_sdk::{Worker, WorkerOptions};

use crate::workflow::RunWorkflow;
use crate::{Error, Temporal};

/// A cancel reaches a tool or a model with the reply to a heartbeat.
const HEARTBEAT: Duration = Duration::from_secs(2);
/// How long a run waits for the worker that has it cached, which may be dead, before another replays it.
const STICKY_TIMEOUT: Duration = Duration::from_secs(2);
/// How long the jobs under way may take once the worker is told to stop.
const GRACE: Duration = Duration::from_secs(30);
/// How long a run's hook tools and servers outlive its last job here.
const IDLE: Duration = Duration::from_secs(600);

pub struct Effects(Arc<remote::Worker>);

#[activities]
impl Effects {
    #[activity(name = "rolecast-effect")]
    pub async fn perform(self: Arc<Self>, ctx: ActivityContext, job: Job) -> Result<JobResult, ActivityError> {
        let (beating, done) = (ctx.clone(), CancellationToken::new());
        // In a task of its own, so that a tool which blocks its thread does not pass for a dead worker.
        tokio::spawn(done.clone().run_until_cancelled_owned(async move {
            loop {
                tokio::time::sleep(HEARTBEAT).await;
                let _ = beating.record_heartbeat(()).await;
            }
        }));
        let _stops_the_heartbeat = done.drop_guard();
        tokio::select! {
            result = self.0.perform(&job, ctx.info().attempt > 1) => Ok(result?),
            () = ctx.cancelled() => Err(ActivityError::cancelled()),
        }
    }
}

impl Temporal {
    /// Works on the task queue with the models, tools, hooks, middleware and policy of `runtime`, until `stop` is cancelled.
    ///
    /// The future is not `Send`: await it in `main`, or in `block_on`.
    pub async fn work(&self, runtime: Runtime, stop: CancellationToken) -> Result<(), Error> {
        let failed = |error: &dyn std::error::Error| {
            let causes: Vec<_> = std::iter::successors(Some(error), |e| e.source()).map(|e| e.to_string()).collect();
            Error::Unavailable(format!("the worker failed: {}", causes.join(": ")))
        };
        let effects = Arc::new(remote::Worker::new(runtime, self.store.clone()));
        let options = WorkerOptions::new(&self.options.task_queue)
            .register_activities(Effects(effects.clone()))
            .register_workflow::<RunWorkflow>()
            .map_err(|error| failed(&error))?
            .max_heartbeat_throttle_interval(HEARTBEAT / 2)
            .sticky_queue_schedule_to_start_timeout(STICKY_TIMEOUT)
            .graceful_shutdown_period(GRACE)
            .build();
        let sdk = temporalio_sdk::Runtime::from_current_tokio(Default::default()).map_err(|error| failed(&error))?;
        let mut worker = Worker::new(&sdk, self.client.clone(), options).map_err(|error| failed(&error))?;
        let shut_down = worker.shutdown_handle();
        let tend = async {
            while tokio::time::timeout(IDLE / 10, stop.cancelled()).await.is_err() {
                effects.forget(IDLE);
            }
            shut_down();
            std::future::pending().await
        };
        tokio::select! {
            ended = worker.run() => ended.map_err(|error| failed(&error)),
            never = tend => never,
        }
    }
}
