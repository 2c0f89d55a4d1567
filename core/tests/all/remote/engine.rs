//! An engine in one process. All that passes through it goes by way of JSON.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::BoxFuture;
use rolecast_core::remote::{
    Audience, Driver, Job, JobResult, Order, Progress, RemoteError, Request, Store, Submission, Wait, Worker,
};

use crate::kit::{Approval, Faults, Run, RunResult, Runtime, ScriptedModel, answer_to};

#[derive(Default)]
pub struct Memory(pub Mutex<HashMap<String, String>>);

impl Store for Memory {
    fn put(&self, text: String) -> BoxFuture<'_, Result<String, RemoteError>> {
        let key = format!("{:016x}", BuildHasherDefault::<DefaultHasher>::default().hash_one(&text));
        self.0.lock().unwrap().insert(key.clone(), text);
        Box::pin(async { Ok(key) })
    }

    fn get<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<String, RemoteError>> {
        Box::pin(async move { Ok(self.0.lock().unwrap()[key].clone()) })
    }
}

pub struct Engine {
    pub driver: Driver,
    pub store: Arc<Memory>,
    /// Jobs go to these in turn.
    pub workers: Vec<Worker>,
    pub out: Vec<(u64, String)>,
    pub order: String,
    /// Each ticket with its job and its outcome, in the order of the outcomes.
    pub history: Vec<(u64, String, String)>,
    pub rng: fastrand::Rng,
    /// Does every job twice, as if its first worker had died before it could report.
    pub twice: bool,
    wait: Option<Wait>,
    audience: Option<Audience>,
}

pub fn text(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).unwrap()
}

impl Engine {
    pub fn new(run: Run, workers: &[&Runtime]) -> Self {
        let Submission { request: Request::Start(order), audience, .. } = run.submit().unwrap() else {
            panic!("the run is not new")
        };
        let (order, store) = (text(&order), Arc::new(Memory::default()));
        let workers = workers.iter().map(|&runtime| Worker::new(runtime.clone(), store.clone())).collect();
        let driver = Driver::new(serde_json::from_str::<Order>(&order).unwrap());
        let (out, history, rng) = (Vec::new(), Vec::new(), fastrand::Rng::with_seed(0));
        Self { driver, store, workers, out, order, history, rng, twice: false, wait: None, audience: Some(audience) }
    }

    /// Does one of the jobs that are out, at random, unless the run has ended or waits.
    pub async fn step(&mut self) -> Option<Result<RunResult, Faults>> {
        match self.driver.advance(Duration::ZERO) {
            Progress::Working(jobs) => self.out.extend(jobs.iter().map(|(ticket, job)| (*ticket, text(job)))),
            Progress::Waiting(wait) => return Some(self.wait.insert(wait).report.result()),
            Progress::Ended(report) => return Some(self.audience.take().unwrap().conclude(&report)),
        }
        let (ticket, sent) = self.out.remove(self.rng.usize(..self.out.len()));
        let job: Job = serde_json::from_str(&sent).unwrap();
        let mut turns = self.workers.iter().cycle().skip(self.history.len());
        if self.twice {
            turns.next().unwrap().perform(&job, false).await.unwrap();
        }
        let outcome = text(&turns.next().unwrap().perform(&job, self.twice).await.unwrap());
        self.driver.settle(ticket, Ok(serde_json::from_str::<JobResult>(&outcome).unwrap()));
        self.history.push((ticket, sent, outcome));
        None
    }

    pub fn ask_for_events(&mut self) {
        let audience = self.audience.as_mut().unwrap();
        while audience.show(&self.driver.history().events(audience.seen())).unwrap() {}
    }

    pub async fn try_finish(&mut self) -> Result<RunResult, Faults> {
        loop {
            if let Some(result) = self.step().await {
                return result;
            }
        }
    }

    pub async fn finish(&mut self) -> RunResult {
        self.try_finish().await.unwrap()
    }

    /// Gives the waiting run what a client's `resume` has.
    pub fn resume(&mut self, run: Run) -> Result<(), Faults> {
        let Request::Resume(resumption) = run.submit()?.request else { return Ok(()) };
        let wait = self.wait.as_ref().expect("the run does not wait");
        let resumption = serde_json::from_str(&text(&resumption)).unwrap();
        wait.check(&resumption)?;
        self.driver.resume(resumption);
        Ok(())
    }

    pub fn answer(&mut self, approval: Approval) {
        let result = self.wait.as_ref().unwrap().report.result().unwrap();
        let client = Runtime::builder(ScriptedModel::new([])).build().unwrap();
        self.resume(client.resume("").answer(answer_to(&result, approval))).unwrap();
    }

    /// All that an engine would keep.
    pub fn kept(&self) -> String {
        let history = self.history.iter().flat_map(|(_, job, outcome)| [job.clone(), outcome.clone()]);
        history.chain(self.store.0.lock().unwrap().values().cloned()).chain([self.order.clone()]).collect()
    }
}
