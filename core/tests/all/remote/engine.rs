//! An engine in one process. All that passes through it goes by way of JSON.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::BoxFuture;
use rolecast_core::remote::{Driver, Job, Order, Outcome, Performer, Progress, RemoteError, Request, Store};

use crate::kit::{Faults, Run, RunResult, Runtime};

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
    pub performers: Vec<Performer>,
    pub out: Vec<(u64, String)>,
    pub order: String,
    /// Each ticket with its job and its outcome, in the order of the outcomes.
    pub history: Vec<(u64, String, String)>,
    pub rng: fastrand::Rng,
    /// Does every job twice, as if its first performer had died before it could report.
    pub twice: bool,
}

pub fn text(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).unwrap()
}

impl Engine {
    pub fn new(run: Run, workers: &[&Runtime]) -> Self {
        let Request::Start(order) = run.submit().unwrap().request else { panic!("the run is not new") };
        let (order, store) = (text(&order), Arc::new(Memory::default()));
        let performers = workers.iter().map(|&runtime| Performer::new(runtime.clone(), store.clone())).collect();
        let driver = Driver::new(serde_json::from_str::<Order>(&order).unwrap());
        let (out, history, rng) = (Vec::new(), Vec::new(), fastrand::Rng::with_seed(0));
        Self { driver, store, performers, out, order, history, rng, twice: false }
    }

    /// Does one of the jobs that are out, at random, unless the run has ended or waits.
    pub async fn step(&mut self) -> Option<Result<RunResult, Faults>> {
        match self.driver.advance(Duration::ZERO) {
            Progress::Working(jobs) => self.out.extend(jobs.iter().map(|(ticket, job)| (*ticket, text(job)))),
            Progress::Waiting(_, report) | Progress::Ended(report) => return Some(report.result()),
        }
        let (ticket, sent) = self.out.remove(self.rng.usize(..self.out.len()));
        let job: Job = serde_json::from_str(&sent).unwrap();
        let mut turns = self.performers.iter().cycle().skip(self.history.len());
        if self.twice {
            turns.next().unwrap().perform(&job, false).await.unwrap();
        }
        let outcome = text(&turns.next().unwrap().perform(&job, self.twice).await.unwrap());
        self.driver.settle(ticket, Ok(serde_json::from_str::<Outcome>(&outcome).unwrap()));
        self.history.push((ticket, sent, outcome));
        None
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

    /// All that an engine would keep.
    pub fn kept(&self) -> String {
        let history = self.history.iter().flat_map(|(_, job, outcome)| [job.clone(), outcome.clone()]);
        history.chain(self.store.0.lock().unwrap().values().cloned()).chain([self.order.clone()]).collect()
    }
}
