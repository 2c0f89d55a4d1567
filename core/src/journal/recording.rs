use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{Body, FORMAT_VERSION, JournalError, Record, RunSpec};
use crate::effect::{Approvals, Letter, Outcome, Spent};
use crate::error::ErrorKind;
use crate::model::{ListEntry, Usage};
use crate::report::{Address, Pending};
use crate::skill::Skill;

/// What a run's records amount to.
///
/// An outcome that was stopped, by an outage, a limit or a cancel, is *tentative* until a model has replied to it. A
/// resume drops what is still tentative, and so tries it again. A replay keeps it, and so ends as the run did.
#[derive(Default)]
pub(crate) struct Recording {
    pub spec: RunSpec,
    pub skills: Vec<Arc<Skill>>,
    pub spent: Spent,
    /// The part of `spent` that no reply holds.
    pub retry_usage: Usage,
    pub approvals: Approvals,
    /// The calls that wait on a person.
    pub waiting: Vec<Pending>,
    /// Every letter that was sent or read.
    pub letters: Vec<Letter>,
    /// Every change to the task list.
    pub tasks: Vec<ListEntry>,
    /// The background children whose end no parent has seen.
    unreported: HashSet<Address>,
    pub(super) is_format_1: bool,
    /// Set if the run was cancelled where its records stop.
    pub(super) is_abandoned: bool,
    /// The requests that were stopped before a resume.
    pub(super) stopped: HashSet<Address>,
    pub(super) outcomes: HashMap<Address, Outcome>,
    pub(super) tentative: Vec<(Address, Outcome)>,
    /// The calls that began to run and are not safe to repeat.
    pub(super) started: HashSet<Address>,
    /// The time that the run has worked, without the pauses before its resumes.
    pub(super) duration_ms: u64,
}

impl Recording {
    pub fn new(records: Vec<Record>) -> Result<Self, JournalError> {
        let Some(first) = records.first().filter(|first| first.start().is_some()) else {
            let message = "the run was interrupted before it began, so there is nothing to take up: start it again";
            return Err(JournalError::new(ErrorKind::NotFound, message));
        };
        let mut recording = Self::default();
        let mut time = first.span.from;
        for Record { body, span } in records {
            if !matches!(body, Body::Resumed { .. } | Body::Abandoned) {
                recording.duration_ms += span.to.saturating_sub(time);
            }
            time = span.to;
            recording.add(body)?;
        }
        Ok(recording)
    }

    /// Takes in a resume, or any other record.
    pub fn add(&mut self, body: Body) -> Result<(), JournalError> {
        match body {
            Body::Begun { version, .. } if version > FORMAT_VERSION => {
                let message = format!("the run is in format {version}, from a newer Rolecast: upgrade to open it");
                return Err(JournalError::new(ErrorKind::Invalid, message));
            }
            Body::Begun { version, spec, skills } => {
                self.is_format_1 = version == 1;
                self.spec = *spec;
                self.skills = skills;
            }
            Body::Resumed { answer, answers, changes, .. } => {
                self.is_abandoned = false;
                self.spec.apply(*changes);
                let stopped = self.tentative.drain(..).map(|(address, _)| address);
                self.stopped.extend(stopped.filter(|address| address.frame_of_request().is_some()));
                for answer in answer.as_deref().into_iter().chain(&answers) {
                    if let Some(index) = self.waiting.iter().position(|request| answer.is_of(request)) {
                        self.approvals.answer(&self.waiting.remove(index), answer.to_answer());
                    }
                }
            }
            Body::Abandoned => {
                self.is_abandoned = true;
                self.waiting.clear();
                self.tentative.iter_mut().for_each(|(_, outcome)| outcome.cancel_wait());
            }
            Body::Skills { skills } => self.skills.extend(skills),
            Body::Approved { keys } => self.approvals.add_keys(keys),
            Body::Started { at } => drop(self.started.insert(at)),
            // Format 1 has only the ending.
            Body::Ended { ending, waiting, .. } if waiting.is_empty() => {
                self.waiting = Vec::from_iter(ending.pending())
            }
            Body::Ended { waiting, .. } => self.waiting = waiting,
            Body::Outcome { at, outcome } => self.add_outcome(at, outcome),
        }
        Ok(())
    }

    fn add_outcome(&mut self, at: Address, outcome: Outcome) {
        // These stay spent even if a resume tries the call again.
        self.retry_usage += outcome.retry_usage();
        self.spent.usage += outcome.retry_usage();
        match &outcome {
            _ if outcome.stop().is_some() => return self.tentative.push((at, outcome)),
            Outcome::Admitted { spawn, background } => {
                self.spent.spawns += u32::from(*spawn);
                if *background {
                    self.unreported.insert(at.clone());
                }
            }
            Outcome::Replied { reply, received, .. } => {
                self.spent.calls += 1;
                self.spent.usage += reply.usage;
                for letter in received {
                    self.unreported.remove(&letter.id);
                }
                self.letters.extend_from_slice(received);
                self.settle(at.frame_of_request().unwrap_or_default());
            }
            Outcome::Listed { changed, .. } => self.tasks.extend_from_slice(changed),
            Outcome::Sent { letter } => self.letters.push(letter.clone()),
            Outcome::ChildEnded { child, report } if !child.is_root() => {
                self.unreported.remove(child);
                self.letters.extend(report.clone());
                self.outcomes.extend(self.tentative.extract_if(.., |(address, _)| address.is_within(child)));
            }
            _ => {}
        }
        self.outcomes.insert(at, outcome);
    }

    /// The frame's model has seen how everything below it went, so that can no longer change. The exception is a
    /// background child whose report it has not read.
    fn settle(&mut self, frame: &str) {
        let is_unreported = |at: &Address| at.branch_of(frame).is_some_and(|child| self.unreported.contains(&child));
        self.outcomes.extend(self.tentative.extract_if(.., |(at, _)| at.is_within(frame) && !is_unreported(at)));
    }
}
