//! Where the loop's effects wait for their outcomes.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Mutex;

use futures::channel::oneshot;

use super::Job;
use super::wire::{Done, Effect, Work, pack};
use crate::run::Answer;
use crate::{Approval, ApprovalRequest, Ending, lock};

/// Permission checks take no slot of `max_parallel`, and engines bound how much a run may have under way.
const MOST_JOBS_OUT: usize = 256;

struct Pending {
    work: Work,
    reply: oneshot::Sender<Done>,
}

#[derive(Default)]
pub(super) struct Desk {
    queued: VecDeque<Pending>,
    out: BTreeMap<u64, Pending>,
    issued: u64,
    /// While this is set, jobs that are out finish and no new one goes out.
    asked: Option<(ApprovalRequest, Vec<String>)>,
    answers: Vec<Answer>,
    approved: Vec<String>,
    stopped: Option<Ending>,
    /// The root's model calls and its last words, for the report of a run that waits.
    pub steps: u32,
    pub content: String,
}

impl Desk {
    pub async fn send(desk: &Mutex<Self>, work: Work) -> Done {
        let (reply, outcome) = oneshot::channel();
        if lock(desk).stopped.is_none() {
            lock(desk).queued.push_back(Pending { work, reply });
        } else {
            drop(reply);
        }
        outcome.await.unwrap_or_else(|_| Done::Stopped(lock(desk).stopped.clone().unwrap_or(Ending::Cancelled)))
    }

    /// The jobs that can go out now, each with its ticket.
    pub fn issue(&mut self) -> Vec<(u64, Job)> {
        let mut jobs = Vec::new();
        while self.asked.is_none()
            && self.out.len() < MOST_JOBS_OUT
            && let Some(mut pending) = self.queued.pop_front()
        {
            if let Work::Effect(errand) = &mut pending.work {
                let address = match &errand.effect {
                    Effect::Call { call, .. } | Effect::Admit { call, .. } => Some(&call.address),
                    Effect::Think { .. } => None,
                };
                // Call 0 of a frame starts its servers, which every performer does for itself.
                let concerns = |answer: &&Answer| Some(&answer.call) == address || answer.call.ends_with("/0");
                errand.answers = self.answers.iter().filter(concerns).cloned().collect();
                errand.approved.clone_from(&self.approved);
            }
            self.issued += 1;
            jobs.push((self.issued, Job(pack(&pending.work))));
            self.out.insert(self.issued, pending);
        }
        jobs
    }

    pub fn settle(&mut self, ticket: u64, done: Done) {
        let Some(mut pending) = self.out.remove(&ticket) else { return };
        if let (Work::Effect(errand), Done::Replied { reply, .. }) = (&pending.work, &done)
            && let ([], Effect::Think { aside, .. }) = (&errand.lineage[..], &errand.effect)
        {
            self.steps += 1;
            if !aside && !reply.message.content.is_empty() {
                self.content.clone_from(&reply.message.content);
            }
        }
        let Done::Asks { request, started, keys } = done else { return drop(pending.reply.send(done)) };
        if let Work::Effect(errand) = &mut pending.work
            && let Effect::Call { started_before, .. } = &mut errand.effect
        {
            *started_before |= started;
        }
        self.asked.get_or_insert((*request, keys));
        self.queued.push_back(pending);
    }

    /// The request that the run waits for, once nothing else is under way.
    pub fn waiting(&self) -> Option<&ApprovalRequest> {
        self.asked.as_ref().filter(|_| self.out.is_empty()).map(|(request, _)| request)
    }

    pub fn answer(&mut self, approval: Approval) {
        let Some((request, keys)) = self.asked.take() else { return };
        self.answers.push(request.answered(approval));
        if approval == Approval::ForRun {
            self.approved.extend(keys);
        }
    }

    pub fn stop(&mut self, ending: Ending) {
        *self = Self { stopped: self.stopped.take().or(Some(ending)), ..Self::default() };
    }

    pub fn stopped(&self) -> Option<&Ending> {
        self.stopped.as_ref()
    }
}
