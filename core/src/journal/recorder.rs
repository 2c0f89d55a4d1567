use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use futures::future::BoxFuture;

use super::record::now;
use super::{Body, JournalError, Record, Recording, RunLog, StoredTurn};
use crate::effect::{Attempt, Budget, CallResult, ControlCall, ControlKind, Effect, Effects, Frame, Outcome};
use crate::error::ErrorKind;
use crate::helpers::lock;
use crate::plan::{CatalogEntry, Planner};
use crate::report::{Address, Ending, EventKind, RunResult};
use crate::skill::Skill;

/// Takes outcomes from the journal where it has them, and stores those that it lacks. A replay stores none.
pub(crate) struct Recorder {
    pub is_format_1: bool,
    is_abandoned: bool,
    inner: Budget,
    log: Mutex<Option<Arc<dyn RunLog>>>,
    /// The stored outcomes that the loop has yet to come to.
    outcomes: Mutex<HashMap<Address, Outcome>>,
    started: Mutex<HashSet<Address>>,
    /// The requests that were stopped before a resume.
    stopped: HashSet<Address>,
    stored_skills: Mutex<HashSet<String>>,
    /// How many of the approvals for the whole run are stored.
    stored_approvals: Mutex<usize>,
    recorded_ms: u64,
}

impl Effects for Recorder {
    fn perform<'a>(&'a self, attempt: Attempt<'a>) -> BoxFuture<'a, Outcome> {
        Box::pin(async move {
            match self.recall(&attempt) {
                Some(outcome) => outcome,
                None => self.record(&attempt).await.unwrap_or_else(Outcome::from),
            }
        })
    }
}

impl Recorder {
    pub fn new(inner: Budget, recording: Recording) -> Self {
        let Recording {
            mut outcomes,
            tentative,
            started,
            duration_ms,
            approvals,
            is_format_1,
            is_abandoned,
            stopped,
            ..
        } = recording;
        outcomes.extend(tentative);
        Self {
            is_format_1,
            is_abandoned,
            inner,
            log: Mutex::default(),
            outcomes: Mutex::new(outcomes),
            started: Mutex::new(started),
            stopped,
            stored_skills: Mutex::default(),
            stored_approvals: Mutex::new(approvals.for_run().len()),
            recorded_ms: duration_ms,
        }
    }

    /// The skills that a run starts with, for its first record.
    pub fn first_skills(&self, root: &Frame) -> Vec<Arc<Skill>> {
        let plan = &root.plan;
        let used = [&plan.skills.parts[..], &plan.skills.delegates, &plan.skills.handoffs, &plan.planner.own_skills()]
            .concat();
        self.unstored(&plan.planner, used)
    }

    /// Stores the record that begins or resumes the run. Later ones go to the same log.
    pub async fn attach(&self, log: Box<dyn RunLog>, body: Body) -> Result<(), JournalError> {
        log.append(&Record::since(now(), body)).await?;
        *lock(&self.log) = Some(log.into());
        Ok(())
    }

    /// Whether the result of the call at this address will come from the journal.
    pub fn has_result(&self, address: &Address) -> bool {
        matches!(lock(&self.outcomes).get(address), Some(Outcome::Settled { .. } | Outcome::Stopped { .. }))
    }

    /// Stores the end of the run, and lets go of it. It says whether the end was stored.
    pub async fn end(&self, root: &Frame, result: &mut RunResult, turn: Option<StoredTurn>) -> bool {
        if root.plan.planner.is_replay {
            result.duration_ms = self.recorded_ms;
            // Only the replay that abandons a run holds it.
            if lock(&self.log).is_none() {
                return false;
            }
        } else {
            result.duration_ms += self.recorded_ms;
        }
        let ended = Body::Ended {
            ending: result.ending.clone(),
            usage: result.usage,
            waiting: result.waiting.clone(),
            turn: turn.map(Box::new),
        };
        let stored = self.store(root, now(), ended).await;
        lock(&self.log).take();
        stored.map_err(|failure| result.ending = failure).is_ok()
    }

    fn recall(&self, attempt: &Attempt<'_>) -> Option<Outcome> {
        let Attempt { frame, address, effect, .. } = *attempt;
        let stored = lock(&self.outcomes).remove(address);
        if let Some(outcome) = stored {
            report_recalled_reply(frame, effect, &outcome);
            return Some(outcome);
        }
        // Middleware that was added at a resume must not change a call that the stored work already builds on.
        if let Effect::BeforeControl(call) | Effect::AfterControl(call, _) = effect
            && self.has_work_since(frame, &call.address)
        {
            return effect.without_middleware();
        }
        if !frame.plan.planner.is_replay {
            return None;
        }
        // A replay asks in any case, since only the journal knows whether the run had a workspace.
        if matches!(effect, Effect::Survey(_)) {
            return Some(Outcome::Surveyed(Box::default()));
        }
        let message = "the journal ends here: the run was interrupted, or is still at work";
        let ending = if self.is_abandoned { Ending::Cancelled } else { Ending::failed(ErrorKind::Other, message) };
        Some(self.with_doubt(address, ending.into()))
    }

    fn has_work_since(&self, frame: &Frame, call: &Address) -> bool {
        lock(&self.outcomes).keys().any(|stored| {
            let is_of_call = stored == call || stored.is_within(call) || stored.is_part_of(call);
            is_of_call || stored.frame_of_request() == Some(&frame.address)
        })
    }

    async fn record(&self, attempt: &Attempt<'_>) -> Result<Outcome, Ending> {
        let Attempt { frame, address, effect, .. } = *attempt;
        let began = AtomicU64::new(now());
        let on_start = |is_idempotent| -> BoxFuture<'_, _> {
            // The time that a call waited for approval or for a slot is not part of it.
            began.store(now(), Ordering::Relaxed);
            Box::pin(self.start(frame, address, is_idempotent))
        };
        let is_repeat = lock(&self.started).contains(address) || self.stopped.contains(address);
        let outcome = self.inner.perform(Attempt { is_repeat, on_start: Some(&on_start), ..*attempt }).await;
        let outcome = self.with_doubt(address, outcome);

        self.store_approvals(frame).await?;
        self.store_skills(frame, effect, &outcome).await?;
        let body = Body::Outcome { at: address.clone(), outcome: outcome.clone() };
        self.store(frame, began.load(Ordering::Relaxed), body).await?;
        Ok(outcome)
    }

    async fn start(&self, frame: &Frame, address: &Address, is_idempotent: bool) -> Result<(), Ending> {
        self.store_approvals(frame).await?;
        if !is_idempotent {
            self.store(frame, now(), Body::Started { at: address.clone() }).await?;
            lock(&self.started).insert(address.clone());
        }
        Ok(())
    }

    /// If a call was stopped after it began, a later turn of the conversation must hear that it may have had its effect.
    fn with_doubt(&self, address: &Address, outcome: Outcome) -> Outcome {
        let had_started = lock(&self.started).remove(address);
        match outcome.stop() {
            Some(ending) if had_started => {
                CallResult { stopped: Some(Box::new(ending.clone())), ..CallResult::in_doubt() }.into()
            }
            _ => outcome,
        }
    }

    async fn store_approvals(&self, frame: &Frame) -> Result<(), Ending> {
        let keys: Vec<_> = {
            let approvals = lock(&frame.run.approvals);
            let stored = std::mem::replace(&mut *lock(&self.stored_approvals), approvals.for_run().len());
            approvals.for_run().iter().skip(stored).cloned().collect()
        };
        if keys.is_empty() { Ok(()) } else { self.store(frame, now(), Body::Approved { keys }).await }
    }

    /// Stores the skills that a call was admitted to or has made, so that a resume has them as they are now.
    async fn store_skills(&self, frame: &Frame, effect: &Effect, outcome: &Outcome) -> Result<(), Ending> {
        let planner = &frame.plan.planner;
        let used = match (effect, outcome) {
            (Effect::Admit(call), Outcome::Admitted { .. }) => {
                skill_names(call).filter_map(|name| planner.skill(name)).collect()
            }
            (Effect::CallTool(_), _) => planner.own_skills(),
            _ => Vec::new(),
        };
        let skills = self.unstored(planner, used);
        if skills.is_empty() { Ok(()) } else { self.store(frame, now(), Body::Skills { skills }).await }
    }

    /// These skills and all that they name, less those that the journal has.
    fn unstored(&self, planner: &Planner, mut waiting: Vec<Arc<CatalogEntry>>) -> Vec<Arc<Skill>> {
        let mut stored = lock(&self.stored_skills);
        let mut skills = Vec::new();
        while let Some(entry) = waiting.pop() {
            if !entry.is_journaled && stored.insert(entry.skill.name.clone()) {
                let named = entry.skill.named_skills().map(|name| planner.meant_by(name, [&*entry.skill]));
                waiting.extend(named.filter_map(|name| planner.skill(&name)));
                skills.push(planner.for_journal(&entry));
            }
        }
        skills
    }

    /// After a failure the run halts, since what it did next would be lost.
    async fn store(&self, frame: &Frame, from: u64, body: Body) -> Result<(), Ending> {
        let Some(log) = lock(&self.log).clone() else { return frame.run.check_not_halted() };
        let Err(error) = log.append(&Record::since(from, body)).await else { return Ok(()) };
        lock(&self.log).take();
        let failure = Ending::failed(error.kind(), error);
        frame.run.halt(failure.clone());
        Err(failure)
    }
}

fn skill_names(call: &ControlCall) -> impl Iterator<Item = &String> {
    let named = match &call.kind {
        ControlKind::Use => None,
        ControlKind::Load(skill) | ControlKind::Activate(skill) => Some(skill),
        ControlKind::Spawn(child) => Some(&child.skill),
    };
    call.later_skills.iter().chain(named)
}

/// Gives the events that the model call would have given.
fn report_recalled_reply(frame: &Frame, effect: &Effect, outcome: &Outcome) {
    let (Effect::CallModel(call), Outcome::Replied { reply, received, .. }) = (effect, outcome) else { return };
    if call.is_summary {
        return;
    }
    for letter in received {
        frame.emit_as(true, || letter.to_event());
    }
    frame.emit_as(true, || EventKind::ModelAsked { ask: call.number });
    if !reply.message.content.is_empty() {
        frame.emit_as(true, || EventKind::Text { text: reply.message.content.clone() });
    }
}
