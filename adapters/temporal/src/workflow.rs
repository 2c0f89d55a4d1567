//! The workflow: it gives the driver's jobs to activities, and keeps the time.

use std::future::{pending, poll_fn};
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use futures::FutureExt;
use rolecast_core::remote::{
    Driver, EventBatch, History, Job, JobResult, Order, Progress, Records, Report, Resumption, Wait,
};
use rolecast_core::{Ending, ErrorKind, Limit, Limits};
use temporalio_common::{MemoValue, RetryPolicy};
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{ActivityOptions, SyncWorkflowContext, WorkflowContext, WorkflowContextView, WorkflowResult};

use crate::worker::Effects;

/// A worker that is silent for this long is taken for dead.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(15);
/// Bounds the harm of a job that kills every worker that takes it.
const MOST_ATTEMPTS: u32 = 5;
/// Temporal terminates a workflow at 51,200 events, and then there is no result.
const MOST_EVENTS: u32 = 48_000;
/// Temporal needs a bound on every activity and timer. Tools and models have their own.
const FOREVER: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// The memo that holds the run's line in a list.
pub(crate) const SUMMARY_MEMO: &str = "rolecast-summary";

type Context = WorkflowContext<RunWorkflow>;
type Activity<'a> = Pin<Box<dyn Future<Output = (u64, Result<JobResult, String>)> + 'a>>;

#[workflow]
#[derive(Default)]
pub(crate) struct RunWorkflow {
    wait: Option<Wait>,
    resumption: Option<Resumption>,
    /// The messages that the driver has yet to get.
    messages: Vec<String>,
    history: History,
}

/// Why a run did not take a resumption or a message.
pub(crate) type Refusal = (ErrorKind, String);

#[workflow_methods]
impl RunWorkflow {
    #[run(name = "rolecast-run")]
    pub async fn run(ctx: &mut WorkflowContext<Self>, order: Order) -> WorkflowResult<Report> {
        let mut driver = Driver::new(order);
        ctx.state_mut(|state| state.history = driver.history());
        let mut spent = Duration::ZERO;
        loop {
            let pause = work(ctx, &mut driver, &mut spent).await;
            post_summary(ctx, &driver);
            match pause {
                Pause::Ended(report) => return Ok(report),
                Pause::Waiting(wait) => ctx.state_mut(|state| state.wait = Some(wait)),
            }
            let _cancelled = ctx.wait_condition(|state| state.resumption.is_some()).await;
            ctx.state_mut(|state| state.wait = None);
            match ctx.state_mut(|state| state.resumption.take()) {
                Some(resumption) => driver.resume(resumption),
                None => driver.stop(Ending::Cancelled),
            }
            post_summary(ctx, &driver);
        }
    }

    #[query]
    pub fn waiting(&self, _: &WorkflowContextView) -> Option<Report> {
        self.wait.as_ref().map(|wait| wait.report.clone())
    }

    #[query]
    pub fn events(&self, _: &WorkflowContextView, seen: usize) -> EventBatch {
        self.history.events(seen)
    }

    #[query]
    pub fn records(&self, _: &WorkflowContextView) -> Records {
        self.history.records()
    }

    #[query]
    pub fn limits(&self, _: &WorkflowContextView) -> Option<Limits> {
        self.wait.as_ref().map(|wait| wait.limits)
    }

    #[update]
    pub fn send(&mut self, _: &mut SyncWorkflowContext<Self>, text: String) -> Option<Refusal> {
        if self.wait.is_some() {
            return Some((ErrorKind::Conflict, "the run waits on a person, so it takes no message: answer it".into()));
        }
        self.messages.push(text);
        None
    }

    #[update]
    pub fn resume(&mut self, _: &mut SyncWorkflowContext<Self>, resumption: Resumption) -> Option<Refusal> {
        let Some(wait) = &self.wait else {
            return Some((ErrorKind::Conflict, "another client has just resumed the run: look at it again".into()));
        };
        if let Err(faults) = wait.check(&resumption) {
            return Some((faults.kind(), faults.to_string()));
        }
        self.wait = None;
        self.resumption = Some(resumption);
        None
    }
}

fn post_summary(ctx: &Context, driver: &Driver) {
    // A summary is plain data, so converting it cannot fail.
    let _ = ctx.upsert_memo([(SUMMARY_MEMO, Some(MemoValue::new(driver.summary())))]);
}

enum Pause {
    Waiting(Wait),
    Ended(Report),
}

/// Goes on until the run ends or waits. Activities that are still out when it ends learn so at their next heartbeat.
async fn work(ctx: &Context, driver: &mut Driver, spent: &mut Duration) -> Pause {
    let began = ctx.workflow_time();
    let before = *spent;
    let timer = driver.timeout().map(|timeout| ctx.timer(timeout.clamp(Duration::from_millis(1), FOREVER)));
    let mut expired = pin!(async {
        match timer {
            Some(timer) => drop(timer.await),
            None => pending().await,
        }
    });
    let mut cancelled = pin!(ctx.cancelled());
    let mut activities = Vec::<Activity<'_>>::new();
    loop {
        let elapsed = ctx.workflow_time().zip(began).and_then(|(now, began)| now.duration_since(began).ok());
        *spent = before + elapsed.unwrap_or_default();
        if let Some(now) = ctx.workflow_time() {
            driver.set_time(now);
        }
        if ctx.history_length() > MOST_EVENTS {
            let error = "the run has filled its Temporal history: split the task".into();
            driver.stop(Ending::Failed { error, kind: ErrorKind::Other });
        }
        if ctx.state(|state| !state.messages.is_empty()) {
            ctx.state_mut(|state| std::mem::take(&mut state.messages)).into_iter().for_each(|text| driver.send(text));
        }
        match driver.advance(*spent) {
            Progress::Working(jobs) => activities.extend(jobs.into_iter().map(|job| start(ctx, job))),
            Progress::Waiting(wait) => return Pause::Waiting(wait),
            Progress::Ended(report) => return Pause::Ended(report),
        }
        let mut messaged = pin!(ctx.wait_condition(|state| !state.messages.is_empty()));
        // A replay must see what is ready in the same order, so the order of these polls is fixed.
        let next = poll_fn(|cx| {
            if cancelled.poll_unpin(cx).is_ready() {
                return Poll::Ready(Err(Ending::Cancelled));
            } else if expired.poll_unpin(cx).is_ready() {
                return Poll::Ready(Err(Limit::Timeout.into()));
            } else if messaged.poll_unpin(cx).is_ready() {
                return Poll::Ready(Ok(None));
            }
            let mut polls = activities.iter_mut().map(|activity| activity.poll_unpin(cx)).enumerate();
            let ready = polls.find(|(_, poll)| poll.is_ready());
            ready.map_or(Poll::Pending, |(at, poll)| poll.map(|settled| Ok(Some((at, settled)))))
        });
        match next.await {
            Ok(None) => {}
            Ok(Some((at, (ticket, outcome)))) => {
                drop(activities.remove(at));
                driver.settle(ticket, outcome);
            }
            Err(ending) => driver.stop(ending),
        }
    }
}

fn start(ctx: &Context, (ticket, job): (u64, Job)) -> Activity<'_> {
    let retries = RetryPolicy::builder().maximum_attempts(MOST_ATTEMPTS).build();
    let options = ActivityOptions::with_start_to_close_timeout(FOREVER)
        .heartbeat_timeout(HEARTBEAT_TIMEOUT)
        .retry_policy(retries)
        .build();
    Box::pin(ctx.execute_activity(Effects::perform, job, options).map(move |outcome| {
        let lost = outcome.map_err(|error| {
            let cause = error.failure().and_then(|failure| failure.cause.as_ref());
            let cause = cause.map_or_else(|| error.to_string(), |cause| cause.message.clone());
            format!("no worker finished a step in {MOST_ATTEMPTS} attempts: {cause}")
        });
        (ticket, lost)
    }))
}
