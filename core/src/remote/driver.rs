use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};

use super::desk::Desk;
use super::dispatch::Dispatch;
use super::order::Terms;
use super::wire::{Done, Work, unpack};
use super::{Job, Order, Outcome, Report};
use crate::effects::{Budget, Spent};
use crate::run::{Answer, Launched, Tree};
use crate::{Approval, ApprovalRequest, Ending, Faults, Limits, RunResult, lock};

/// The loop of one run, which moves only when it is told to.
pub struct Driver {
    run_id: String,
    timeout: Option<Duration>,
    desk: Arc<Mutex<Desk>>,
    tree: Arc<OnceLock<Arc<Tree>>>,
    run: futures::future::Fuse<BoxFuture<'static, Result<RunResult, Faults>>>,
    woken: Arc<Woken>,
}

/// Where a run stands.
pub enum Progress {
    /// It needs outcomes. These jobs are new, and each has a ticket for [`Driver::settle`].
    Working(Vec<(u64, Job)>),
    /// No job is out, and it needs [`Driver::answer`] to this request.
    Waiting(Box<ApprovalRequest>, Report),
    /// It is over.
    Ended(Report),
}

/// An answer to one request, on its way from a client.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Ruling(Answer);

impl Ruling {
    /// Answers this request and no other.
    pub fn new(request: &ApprovalRequest, approval: Approval) -> Self {
        Self(request.answered(approval))
    }

    /// The answer, if it is to this request.
    pub fn on(&self, request: &ApprovalRequest) -> Option<Approval> {
        (self.0.call == request.call && self.0.subjects == request.subjects()).then_some(self.0.approval)
    }
}

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Driver {
    /// Takes up an order.
    pub fn new(order: Order) -> Self {
        let (terms, desk, tree) = (unpack::<Terms>(order.0.get()), Arc::default(), Arc::default());
        let (run_id, limits) =
            terms.as_ref().map(|terms| (terms.run_id.clone(), terms.brief.limits)).unwrap_or_default();
        let (its_desk, its_tree) = (Arc::clone(&desk), Arc::clone(&tree));
        let run = async move { drive(terms?, order, its_desk, &its_tree).await };
        // Tokio makes a busy task yield, and when it does depends on all else that the task has done.
        let run = tokio::task::coop::unconstrained(run).boxed().fuse();
        Self { run_id, timeout: limits.and_then(|limits| limits.timeout), desk, tree, run, woken: Arc::default() }
    }

    /// The time that the run has from its start and from each answer. The engine keeps it, and calls [`Self::stop`].
    pub fn timeout(&self) -> Option<Duration> {
        self.timeout
    }

    /// Turns the loop as far as it goes. `elapsed` is the duration for a report.
    pub fn advance(&mut self, elapsed: Duration) -> Progress {
        let duration_ms = elapsed.as_millis().try_into().unwrap_or(u64::MAX);
        let waker = Waker::from(self.woken.clone());
        loop {
            if let Poll::Ready(result) = self.run.poll_unpin(&mut Context::from_waker(&waker)) {
                return Progress::Ended(Report::new(result.map(|result| RunResult { duration_ms, ..result })));
            } else if !self.woken.0.swap(false, Ordering::Relaxed) {
                break;
            }
        }
        let mut desk = lock(&self.desk);
        let Some(approval) = desk.waiting().cloned().map(Box::new) else { return Progress::Working(desk.issue()) };
        let (usage, tool_calls) = self.tree.get().map(|tree| tree.tally_so_far()).unwrap_or_default();
        let (content, steps) = (desk.content.clone(), desk.steps);
        let waiting = unanswered(self.run_id.clone(), Ending::Waiting { approval: approval.clone() });
        Progress::Waiting(
            approval,
            Report::new(Ok(RunResult { content, steps, duration_ms, usage, tool_calls, ..waiting })),
        )
    }

    /// Takes a job's outcome, or the reason why the engine has given up on it.
    pub fn settle(&mut self, ticket: u64, outcome: Result<Outcome, String>) {
        let done = outcome.and_then(|outcome| unpack(outcome.0.get()).map_err(|error| error.0));
        lock(&self.desk).settle(ticket, done.unwrap_or_else(Done::Lost));
    }

    /// Answers the request that the run waits for.
    pub fn answer(&mut self, approval: Approval) {
        lock(&self.desk).answer(approval);
    }

    /// Makes the next [`Self::advance`] end the run. The engine stops the jobs that are out.
    pub fn stop(&mut self, ending: Ending) {
        lock(&self.desk).stop(ending);
    }
}

async fn drive(
    terms: Terms,
    order: Order,
    desk: Arc<Mutex<Desk>>,
    tree: &OnceLock<Arc<Tree>>,
) -> Result<RunResult, Faults> {
    let (order, profile) = match Desk::send(&desk, Work::Open(order)).await {
        Done::Opened { order, profile } => (order, profile),
        Done::Invalid(faults) => return Err(faults.into()),
        other => return Ok(unanswered(terms.run_id, other.ending())),
    };
    let limits = Limits { timeout: None, ..terms.brief.limits.unwrap_or_default() };
    let effects = Budget::new(Dispatch::new(desk, order), limits, Spent::default(), None);
    let runtime = profile.stand_in(&terms.skills)?;
    let (root, brief) = terms.root(&runtime, Box::new(effects))?;
    tree.get_or_init(|| root.tree.clone());
    Ok(Launched::new(root, brief).drive().await)
}

fn unanswered(run_id: String, ending: Ending) -> RunResult {
    let (content, output, steps, duration_ms, usage, tool_calls, messages) = Default::default();
    RunResult { run_id, ending, content, output, steps, duration_ms, usage, tool_calls, messages }
}
