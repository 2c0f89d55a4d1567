use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, SystemTime};

use futures::FutureExt;
use futures::future::{BoxFuture, Fuse};

use super::dispatch::Dispatch;
use super::order::RemoteRunSpec;
use super::wire::{Done, Work, pack, unpack};
use super::{History, Job, JobResult, Order, Report, Resumption};
use crate::effect::Services;
use crate::error::Faults;
use crate::helpers::lock;
use crate::journal::{RunChanges, RunStart, RunSummary};
use crate::plan::Registry;
use crate::report::{Answer, Ending, Limits, Pending, RunResult};
use crate::run::{Origin, RunHandle, Shared, Steering, check_owner};

/// The loop of one run, which moves only when it is told to.
///
/// It is an ordinary run with a journal in memory. When it waits on a person it ends, and an answer resumes it.
pub struct Driver {
    spec: Option<RemoteRunSpec>,
    dispatch: Arc<Dispatch>,
    summary: RunSummary,
    /// The workers' tools and rules, once a pass has ended with them.
    registry: Option<Arc<Registry>>,
    /// The run from its start or its latest resume.
    pass: Fuse<BoxFuture<'static, Result<Pass, Faults>>>,
    handle: Option<RunHandle>,
    is_waiting: bool,
    has_had_answers: bool,
    woken: Arc<Woken>,
}

struct Pass {
    result: RunResult,
    registry: Option<Arc<Registry>>,
}

/// Where a run stands.
pub enum Progress {
    /// It needs results. These jobs are new, and each has a ticket for [`Driver::settle`].
    Working(Vec<(u64, Job)>),
    /// No job is out, and it needs [`Driver::resume`].
    Waiting(Wait),
    /// It is over.
    Ended(Report),
}

/// A run that waits on a person.
pub struct Wait {
    /// What to tell its client.
    pub report: Report,
    /// The limits in force.
    pub limits: Limits,
    run_id: String,
    caller: Option<String>,
    waiting: Vec<Pending>,
    has_had_answers: bool,
    registry: Arc<Registry>,
}

impl Wait {
    /// Whether the run can take this. If it cannot, the engine tells the client and lets the run wait on.
    pub fn check(&self, resumption: &Resumption) -> Result<(), Faults> {
        check_owner(&self.run_id, self.caller.as_deref(), resumption.caller.as_deref())?;
        Answer::match_all(&resumption.answers, &self.waiting, self.has_had_answers)?;
        let RunChanges { policies, delegates, .. } = &*resumption.changes;
        let mut faults = Vec::new();
        for policy in policies.iter().chain(delegates.iter().flat_map(|delegate| &delegate.policy)) {
            self.registry.bind_policy(&mut policy.clone(), &mut faults);
        }
        Faults::unless_empty(faults)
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
        let mut driver = Self {
            spec: None,
            dispatch: Arc::default(),
            summary: RunSummary::default(),
            registry: None,
            pass: Fuse::terminated(),
            handle: None,
            is_waiting: false,
            has_had_answers: false,
            woken: Arc::default(),
        };
        match unpack(order.0.get()) {
            Ok(spec) => driver.spec = Some(spec),
            Err(error) => driver.pass = async { Err(error.into()) }.boxed().fuse(),
        }
        driver.start_pass(Origin::Prompt, Vec::new());
        driver
    }

    /// The time that the run has from its start and from each resume. The engine keeps it, and calls [`Self::stop`].
    pub fn timeout(&self) -> Option<Duration> {
        self.limits().timeout
    }

    /// The run's events and records, which grow as it works.
    pub fn history(&self) -> History {
        self.dispatch.history.clone()
    }

    /// The run's line in a list, but for its id and its beginning, which the engine knows.
    pub fn summary(&self) -> RunSummary {
        let Some(RemoteRunSpec { spec, .. }) = &self.spec else { return self.summary.clone() };
        let prompt = RunStart { prompt: &spec.prompt, ..RunStart::default() }.listed_prompt().into();
        RunSummary { prompt, skills: spec.skills.clone(), caller: spec.caller.clone(), ..self.summary.clone() }
    }

    /// Dates the records that follow. It decides nothing.
    pub fn set_time(&mut self, now: SystemTime) {
        let since_1970 = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        self.dispatch.history.set_time(since_1970.as_millis().try_into().unwrap_or(u64::MAX));
    }

    fn limits(&self) -> Limits {
        self.spec.as_ref().and_then(|remote| remote.spec.limits).unwrap_or_default()
    }

    /// Runs the loop as far as it goes. `elapsed` is the duration for a report.
    pub fn advance(&mut self, elapsed: Duration) -> Progress {
        let Poll::Ready(pass) = self.poll() else { return Progress::Working(self.dispatch.queue.issue()) };
        let history = &self.dispatch.history;
        let Pass { mut result, registry } = match pass {
            Ok(pass) => pass,
            Err(faults) => {
                self.summary.status = "failed".into();
                return Progress::Ended(Report::new(Err(faults), history, true));
            }
        };
        result.duration_ms = elapsed.as_millis().try_into().unwrap_or(u64::MAX);
        self.summary.status = result.ending.status().into();
        self.summary.usage = Some(result.usage);
        self.handle = None;
        self.registry.clone_from(&registry);
        let Some(registry) = registry.filter(|_| !result.waiting.is_empty()) else {
            return Progress::Ended(Report::new(Ok(result), history, true));
        };
        self.is_waiting = true;
        let run_id = result.run_id.clone();
        let waiting = result.waiting.clone();
        let report = Report::new(Ok(result), history, false);
        Progress::Waiting(Wait {
            report,
            limits: self.limits(),
            run_id,
            caller: self.spec.as_ref().and_then(|remote| remote.spec.caller.clone()),
            waiting,
            has_had_answers: self.has_had_answers,
            registry,
        })
    }

    fn poll(&mut self) -> Poll<Result<Pass, Faults>> {
        let waker = Waker::from(self.woken.clone());
        loop {
            let poll = self.pass.poll_unpin(&mut Context::from_waker(&waker));
            if poll.is_ready() || !self.woken.0.swap(false, Ordering::Relaxed) {
                return poll;
            }
        }
    }

    /// Takes a job's result, or the reason why the engine has given up on it.
    pub fn settle(&mut self, ticket: u64, result: Result<JobResult, String>) {
        let done = result.and_then(|result| unpack(result.0.get()).map_err(|error| error.0));
        self.dispatch.queue.settle(ticket, done.unwrap_or_else(Done::Lost));
    }

    /// Lets a waiting run go on, with something that has passed [`Wait::check`].
    pub fn resume(&mut self, Resumption { answers, changes, .. }: Resumption) {
        if !std::mem::take(&mut self.is_waiting) {
            return;
        }
        if let Some(remote) = &mut self.spec {
            remote.spec.apply(*changes);
        }
        self.has_had_answers |= !answers.is_empty();
        self.start_pass(Origin::Resume, answers);
    }

    /// Steers a run whose last progress was [`Progress::Working`]. The next [`Self::advance`] takes the message in.
    pub fn send(&mut self, text: String) {
        drop(self.handle.as_ref().map(|handle| handle.send(text)));
    }

    /// Makes the next [`Self::advance`] end the run. The engine stops the jobs that are out.
    pub fn stop(&mut self, ending: Ending) {
        self.dispatch.queue.stop(ending);
        self.resume(Resumption::default());
    }

    fn start_pass(&mut self, origin: Origin, answers: Vec<Answer>) {
        let Some(remote) = self.spec.clone() else { return };
        let dispatch = self.dispatch.clone();
        let history = self.history();
        history.begin_pass();
        self.summary = RunSummary { status: "running".into(), ..RunSummary::default() };
        let known = self.registry.clone();
        let steering = Steering::default();
        self.handle = Some(steering.handle());
        let pass = async move {
            // Each pass opens the order again, so that the workers get the rules that a resume has added.
            let registry = match (dispatch.queue.send(Work::Open(Order(pack(&remote)))).await, known) {
                (Done::Opened { order, outline }, known) => {
                    *lock(&dispatch.order) = order;
                    known.unwrap_or_else(|| Arc::new(outline.into_registry(&remote.skills)))
                }
                // The pass goes on without jobs, so that the result has the work so far.
                (Done::Stopped(_), Some(known)) => known,
                (Done::Invalid(faults), _) => return Err(faults.into()),
                (other, _) => {
                    return Ok(Pass { result: RunResult::new(remote.run_id, other.into_ending()), registry: None });
                }
            };
            let shared = remote.shared(Registry::clone(&registry), Services::default());
            let shared = Shared { executor: dispatch, journal: Some(Arc::new(history.clone())), ..shared };
            let mut run = remote.run_on(shared).observer(move |event| history.observe(event));
            run.origin = origin;
            run.answers = answers;
            run.steering = Some(steering);
            // The engine keeps the time.
            run.spec.limits = Some(Limits { timeout: None, ..run.limits_in_force() });
            Ok(Pass { result: run.finish().await?, registry: Some(registry) })
        };
        // Tokio makes a busy task yield, and when it does depends on all else that the task has done.
        self.pass = tokio::task::coop::unconstrained(pass).boxed().fuse();
    }
}
