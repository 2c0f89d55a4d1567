//! Starts a run or attaches to one, and follows it until it ends or waits.

use std::convert::Infallible;
use std::fmt::Display;
use std::time::{Duration, SystemTime};

use rolecast_core::journal::Record;
use rolecast_core::remote::{Audience, Driver, Order, Report, Request, Resumption, Submission};
use rolecast_core::{ErrorKind, Faults, Limits, Run, RunResult, Steering};
use temporalio_client::errors::{WorkflowInteractionError, WorkflowStartError};
use temporalio_client::grpc::WorkflowService;
use temporalio_client::tonic::IntoRequest;
use temporalio_client::{
    Client, WorkflowExecutionDescription, WorkflowExecutionStatus, WorkflowHandle, WorkflowIdReusePolicy,
    WorkflowStartOptions,
};
use temporalio_common::MemoValues;
use temporalio_common::protos::temporal::api::enums::v1::{TaskQueueType, WorkflowTaskFailedCause as Cause};
use temporalio_common::protos::temporal::api::history::v1::history_event::Attributes;
use temporalio_common::protos::temporal::api::taskqueue::v1::TaskQueue;
use temporalio_common::protos::temporal::api::workflowservice::v1::DescribeTaskQueueRequest;
use tokio::time::{Instant, sleep, timeout};

use crate::workflow::{RunWorkflow, SUMMARY_MEMO};
use crate::{Error, Temporal};

/// How often a client looks whether its run waits or is stuck. The end of a run reaches it at once.
const LOOK: Duration = Duration::from_secs(1);
/// How often it asks for events, if the run has observers.
const ASK_FOR_EVENTS: Duration = Duration::from_millis(250);
/// How long a new run may lie untouched before the client asks whether any worker polls.
const PICK_UP: Duration = Duration::from_secs(3);
/// How long a client waits for a worker to tell how a run stands, or to cancel it.
const PATIENCE: Duration = Duration::from_secs(10);
/// A worker must replay a run's whole history in this time. A run also waits this long for a worker that died over it.
const WORKFLOW_TASK_TIMEOUT: Duration = Duration::from_secs(60);

impl Temporal {
    /// Like [`Run::finish`], on the workers. It takes a new run, or one from `Runtime::resume`.
    /// While a run waits, a resume can give it an answer, more rules and other limits.
    ///
    /// Its observers get the events of each step when that has ended, so a reply's text comes in one piece.
    ///
    /// The token of [`Run::cancel_on`] cancels the run. Dropping this future does not: the run goes on without a client.
    pub async fn finish(&self, run: Run) -> Result<RunResult, Error> {
        let Submission { run_id, request, cancel, steering, mut audience, .. } = run.submit()?;
        let run = Attached::new(self, run_id);
        let new = matches!(request, Request::Start(_));
        match request {
            Request::Start(order) => run.start(order).await?,
            Request::Attach => drop(run.look().await?),
            Request::Resume(resumption) => run.resume(resumption).await?,
        }
        let report = tokio::select! {
            biased;
            () = cancel.cancelled() => run.cancel().await,
            never = run.forward(steering) => match never {},
            paused = run.watch(new) => paused,
            ended = run.report() => ended,
            never = run.show_events(&mut audience) => match never {},
        };
        Ok(audience.conclude(&report?)?)
    }

    /// Steers a run at work, as [`RunHandle::send`](rolecast_core::RunHandle::send) does, from any client.
    pub async fn send(&self, run_id: &str, message: impl Into<String>) -> Result<(), Error> {
        Attached::new(self, run_id.into()).send(message.into()).await
    }

    /// The limits of a run that waits on a person. To change one at a resume, start from these.
    pub async fn limits(&self, run_id: &str) -> Result<Limits, Error> {
        let run = Attached::new(self, run_id.into());
        run.describe().await?;
        let limits = run.by_a_worker(run.handle.query(RunWorkflow::limits, (), Default::default())).await?;
        limits.ok_or_else(|| run.not_waiting())
    }
}

pub(crate) struct Attached<'a> {
    temporal: &'a Temporal,
    id: String,
    handle: WorkflowHandle<Client, RunWorkflow>,
}

impl<'a> Attached<'a> {
    pub fn new(temporal: &'a Temporal, id: String) -> Self {
        Self { temporal, handle: temporal.client.get_workflow_handle(&id), id }
    }

    async fn start(&self, order: Order) -> Result<(), Error> {
        let (Temporal { client, options, .. }, id) = (self.temporal, &self.id);
        let mut memo = MemoValues::new();
        memo.insert(SUMMARY_MEMO, Driver::new(order.clone()).summary());
        let options = WorkflowStartOptions::new(&options.task_queue, id)
            .memo(memo)
            .id_reuse_policy(WorkflowIdReusePolicy::AllowDuplicateFailedOnly)
            .task_timeout(WORKFLOW_TASK_TIMEOUT)
            .build();
        match client.start_workflow(RunWorkflow::run, order, options).await {
            Ok(_) => Ok(()),
            Err(WorkflowStartError::AlreadyStarted { .. }) => {
                Err(Faults::new(ErrorKind::Conflict, format!("run {id} exists: resume it, or choose another id"))
                    .into())
            }
            Err(error) => Err(Error::Unavailable(format!("run {id} could not be started: {error}"))),
        }
    }

    async fn resume(&self, resumption: Resumption) -> Result<(), Error> {
        self.look().await?.ok_or_else(|| self.not_waiting())?;
        let update = self.handle.execute_update(RunWorkflow::resume, resumption, Default::default());
        match self.by_a_worker(update).await? {
            Some((kind, message)) => Err(Faults::new(kind, message).into()),
            None => Ok(()),
        }
    }

    async fn send(&self, text: String) -> Result<(), Error> {
        if text.trim().is_empty() {
            return Err(Faults::from("the message is empty: write what the run should know").into());
        }
        if self.describe().await?.status() != WorkflowExecutionStatus::Running {
            return Err(
                Faults::new(ErrorKind::Conflict, format!("run {} has ended, so it takes no message", self.id)).into()
            );
        }
        match self.by_a_worker(self.handle.execute_update(RunWorkflow::send, text, Default::default())).await? {
            Some((kind, message)) => Err(Faults::new(kind, message).into()),
            None => Ok(()),
        }
    }

    /// Passes on what the run's handles send.
    async fn forward(&self, mut steering: Steering) -> Infallible {
        while let Some(message) = steering.next().await {
            let sent = self.send(message.text.clone()).await;
            message.confirm(sent.map_err(Into::into));
        }
        std::future::pending().await
    }

    /// A failure is left for [`Self::watch`] to report, since another worker may soon have the run.
    async fn show_events(&self, audience: &mut Audience) -> Infallible {
        if audience.is_empty() {
            return std::future::pending().await;
        }
        loop {
            sleep(ASK_FOR_EVENTS).await;
            while let Ok(batch) = self.handle.query(RunWorkflow::events, audience.seen(), Default::default()).await
                && audience.show(&batch) == Ok(true)
            {}
        }
    }

    /// While a run is open, only a worker has its records.
    pub async fn records(&self) -> Result<Vec<Record>, Error> {
        if self.describe().await?.status() == WorkflowExecutionStatus::Completed {
            return Ok(self.report().await?.records()?);
        }
        let records = self.by_a_worker(self.handle.query(RunWorkflow::records, (), Default::default())).await?;
        Ok(records.read().map_err(Faults::from)?)
    }

    /// Checks that the run exists and can move. If it waits, this gives its result so far.
    async fn look(&self) -> Result<Option<Report>, Error> {
        let is_running = self.describe().await?.status() == WorkflowExecutionStatus::Running;
        if is_running { self.waiting().await } else { Ok(None) }
    }

    async fn cancel(&self) -> Result<Report, Error> {
        match self.handle.cancel(Default::default()).await {
            Ok(()) | Err(WorkflowInteractionError::NotFound(_)) => {}
            Err(error) => return Err(self.lost(error)),
        }
        timeout(PATIENCE, self.report()).await.unwrap_or_else(|_| {
            Err(Error::Unavailable(format!("run {} is cancelled, and ends once a worker takes it up", self.id)))
        })
    }

    async fn report(&self) -> Result<Report, Error> {
        self.handle.get_result(Default::default()).await.map_err(|error| self.lost(error))
    }

    /// Gives the result of a run that waits for approval, or the error of one that cannot move.
    async fn watch(&self, new: bool) -> Result<Report, Error> {
        let began = Instant::now();
        loop {
            sleep(LOOK).await;
            let described = self.describe().await?;
            let (raw, running) = (described.raw(), described.status() == WorkflowExecutionStatus::Running);
            // A history begins with the start and the first task.
            let untouched = new && described.history_length() <= 2 && began.elapsed() > PICK_UP;
            match &raw.pending_workflow_task {
                Some(task) if task.attempt > 1 => self.check_not_failing().await?,
                Some(_) if untouched && !self.polled_since(described.start_time()).await? => {
                    // Or it would start whenever a worker does, with nobody expecting it.
                    self.handle.terminate(Default::default()).await.map_err(|error| self.lost(error))?;
                    return Err(self.no_worker());
                }
                None if running && raw.pending_activities.is_empty() => {
                    if let Ok(Some(result)) = self.waiting().await {
                        return Ok(result);
                    }
                }
                _ => {}
            }
        }
    }

    async fn waiting(&self) -> Result<Option<Report>, Error> {
        self.by_a_worker(self.handle.query(RunWorkflow::waiting, (), Default::default())).await
    }

    async fn by_a_worker<T>(&self, reply: impl Future<Output = Result<T, impl Display>>) -> Result<T, Error> {
        timeout(PATIENCE, reply).await.map_err(|_| self.no_worker())?.map_err(|error| self.lost(error))
    }

    pub async fn describe(&self) -> Result<WorkflowExecutionDescription, Error> {
        self.handle.describe(Default::default()).await.map_err(|error| match error {
            WorkflowInteractionError::NotFound(_) => {
                let (id, namespace) = (&self.id, &self.temporal.options.namespace);
                Faults::new(
                    ErrorKind::NotFound,
                    format!("there is no run {id} in the namespace '{namespace}': check both names"),
                )
                .into()
            }
            error => self.lost(error),
        })
    }

    /// The server lists a worker for minutes after its death, so only a later poll counts.
    async fn polled_since(&self, since: Option<SystemTime>) -> Result<bool, Error> {
        let Temporal { client, options, .. } = self.temporal;
        let request = DescribeTaskQueueRequest {
            namespace: options.namespace.clone(),
            task_queue: Some(TaskQueue { name: options.task_queue.clone(), ..Default::default() }),
            task_queue_type: TaskQueueType::Workflow.into(),
            ..Default::default()
        };
        let queue = client.clone().describe_task_queue(request.into_request()).await.map_err(|e| self.lost(e))?;
        let polls = queue.into_inner().pollers.into_iter().filter_map(|poller| poller.last_access_time);
        Ok(polls.map(|time| SystemTime::try_from(time).ok()).any(|time| time > since))
    }

    /// Temporal retries a workflow task for ever, and the history holds the first failure of a series.
    async fn check_not_failing(&self) -> Result<(), Error> {
        let events = self.handle.fetch_history(Default::default()).into_events().await.map_err(|e| self.lost(e))?;
        let latest = events.into_iter().rev().find_map(|event| match event.attributes? {
            // Other causes pass, such as a job that finished just as the run ended.
            Attributes::WorkflowTaskFailedEventAttributes(failed) => {
                let lasting =
                    matches!(failed.cause(), Cause::WorkflowWorkerUnhandledFailure | Cause::NonDeterministicError);
                Some(failed.failure.filter(|_| lasting))
            }
            Attributes::WorkflowTaskCompletedEventAttributes(_) => Some(None),
            _ => None,
        });
        latest.flatten().map_or(Ok(()), |failure| {
            let (id, cause) = (&self.id, failure.message);
            Err(Error::Unavailable(format!(
                "a worker cannot go on with run {id}, which is kept until one can: {cause}"
            )))
        })
    }

    fn not_waiting(&self) -> Error {
        let id = &self.id;
        let message = format!("run {id} is not waiting on a person, so it takes no answer, rule or limit");
        Faults::new(ErrorKind::Conflict, message + ": resume it plainly").into()
    }

    fn no_worker(&self) -> Error {
        let crate::Options { address, namespace, task_queue, .. } = &self.temporal.options;
        Error::Unavailable(format!(
            "no worker polls the task queue '{task_queue}' in the namespace '{namespace}': \
             start one with `rolecast worker --temporal {address}`, and try again"
        ))
    }

    fn lost(&self, cause: impl Display) -> Error {
        Error::Unavailable(format!(
            "cannot follow run {}: {cause}. If it is still open, resume attaches to it.",
            self.id
        ))
    }
}
