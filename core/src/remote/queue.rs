//! Where the loop's effects wait for their results.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Mutex;

use futures::channel::oneshot;

use super::Job;
use super::wire::{Done, Work, pack};
use crate::helpers::lock;
use crate::report::Ending;

/// Permission checks take no slot of `max_parallel`, and engines bound how much a run may have under way.
const MAX_JOBS_OUT: usize = 256;

#[derive(Default)]
pub(super) struct JobQueue(Mutex<Jobs>);

#[derive(Default)]
struct Jobs {
    waiting: VecDeque<(Job, oneshot::Sender<Done>)>,
    out: BTreeMap<u64, oneshot::Sender<Done>>,
    last_ticket: u64,
    stopped: Option<Ending>,
}

impl JobQueue {
    pub async fn send(&self, work: Work) -> Done {
        if let Some(ending) = self.stopped() {
            return Done::Stopped(ending);
        }
        let (sender, result) = oneshot::channel();
        lock(&self.0).waiting.push_back((Job(pack(&work)), sender));
        result.await.unwrap_or_else(|_| Done::Stopped(self.stopped().unwrap_or(Ending::Cancelled)))
    }

    /// The jobs that can go out now, each with its ticket.
    pub fn issue(&self) -> Vec<(u64, Job)> {
        let jobs = &mut *lock(&self.0);
        let mut issued = Vec::new();
        while jobs.out.len() < MAX_JOBS_OUT
            && let Some((job, sender)) = jobs.waiting.pop_front()
        {
            jobs.last_ticket += 1;
            jobs.out.insert(jobs.last_ticket, sender);
            issued.push((jobs.last_ticket, job));
        }
        issued
    }

    pub fn settle(&self, ticket: u64, done: Done) {
        if let Some(sender) = lock(&self.0).out.remove(&ticket) {
            let _ = sender.send(done);
        }
    }

    /// Every job, now and later, ends with this.
    pub fn stop(&self, ending: Ending) {
        let mut jobs = lock(&self.0);
        jobs.stopped.get_or_insert(ending);
        jobs.waiting.clear();
        jobs.out.clear();
    }

    fn stopped(&self) -> Option<Ending> {
        lock(&self.0).stopped.clone()
    }
}
