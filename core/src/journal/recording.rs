use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{Body, FORMAT_VERSION, JournalError, Record, RunSpec};
use crate::effect::{Approvals, Outcome, Spent};
use crate::error::ErrorKind;
use crate::model::Usage;
use crate::report::{Address, ApprovalRequest, Ending};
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
    /// The request that the run waits for.
    pub pending: Option<ApprovalRequest>,
    pub(super) is_format_1: bool,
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
            if !matches!(body, Body::Resumed { .. }) {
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
            Body::Resumed { answer, changes, .. } => {
                self.spec.apply(*changes);
                let stopped = self.tentative.drain(..).map(|(address, _)| address);
                self.stopped.extend(stopped.filter(|address| address.frame_of_request().is_some()));
                if let Some(answer) = answer
                    && let Some(request) = self.pending.take()
                {
                    self.approvals.answer(&request, answer.approval, answer.reason);
                }
            }
            Body::Skills { skills } => self.skills.extend(skills),
            Body::Approved { keys } => self.approvals.add_keys(keys),
            Body::Started { at } => drop(self.started.insert(at)),
            Body::Ended { ending: Ending::Waiting { approval }, .. } => self.pending = Some(*approval),
            Body::Ended { .. } => self.pending = None,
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
            Outcome::Admitted { spawn } => self.spent.spawns += u32::from(*spawn),
            Outcome::Replied { reply, .. } => {
                self.spent.calls += 1;
                self.spent.usage += reply.usage;
                // The model has now seen how everything below its frame went, so that can no longer change.
                let frame = at.frame_of_request().unwrap_or_default();
                self.outcomes.extend(self.tentative.extract_if(.., |(address, _)| address.is_within(frame)));
            }
            _ => {}
        }
        self.outcomes.insert(at, outcome);
    }
}
