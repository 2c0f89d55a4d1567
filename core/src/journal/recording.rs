use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::record::Entry;
use super::{FORMAT_VERSION, JournalError, Record};
use crate::effects::Spent;
use crate::run::{Answer, Brief};
use crate::{ApprovalRequest, Ending, ErrorKind, Skill};

/// What a run's records amount to.
#[derive(Default)]
pub(crate) struct Recording {
    pub brief: Brief,
    pub skills: Vec<Skill>,
    pub spent: Spent,
    pub answers: Vec<Answer>,
    pub pending: Option<ApprovalRequest>,
    pub(super) outcomes: HashMap<String, Entry>,
    pub(super) started: HashSet<String>,
    pub(super) duration_ms: u64,
}

impl Recording {
    /// An outcome such as an outage, a limit or a cancel is tentative until a model has acted on it. A resume drops
    /// what is still tentative, and so tries again. A replay keeps it, and so ends as the run did.
    pub fn new(records: Vec<Record>, resuming: bool) -> Result<Self, JournalError> {
        let (mut recording, mut tentative) = (Self::default(), Vec::<(String, Entry)>::new());
        let mut previous =
            records.first().filter(|first| first.start().is_some()).map(|first| first.span.from).ok_or_else(|| {
                JournalError::new(
                    ErrorKind::NotFound,
                    "the run was interrupted before it began, so there is nothing to take up: start it again",
                )
            })?;
        for Record { entry, span } in records {
            if !matches!(entry, Entry::Resumed { .. }) {
                recording.duration_ms += span.to.saturating_sub(previous);
            }
            previous = span.to;
            match entry {
                Entry::Begun { version, .. } if version > FORMAT_VERSION => {
                    return Err(JournalError::new(
                        ErrorKind::Invalid,
                        format!("the run is in format {version}, from a newer Rolecast: upgrade to open it"),
                    ));
                }
                Entry::Begun { brief, skills, .. } => (recording.brief, recording.skills) = (*brief, unshared(skills)),
                Entry::Skills { skills } => recording.skills.extend(unshared(skills)),
                Entry::Resumed { answer, limits, .. } => {
                    recording.brief.limits = Some(limits);
                    tentative.clear();
                    recording.pending = recording.pending.take().filter(|_| answer.is_none());
                    recording.answers.extend(answer);
                }
                Entry::Ended { ending, .. } => {
                    recording.pending = if let Ending::Waiting { approval } = ending { Some(*approval) } else { None };
                }
                Entry::Started { at } => drop(recording.started.insert(at)),
                Entry::Stopped { ref at, .. } => tentative.push((at.clone(), entry)),
                Entry::Settled { ref at, ref result } if result.stopped.is_some() => {
                    tentative.push((at.clone(), entry))
                }
                Entry::Settled { ref at, .. } => drop(recording.outcomes.insert(at.clone(), entry)),
                Entry::Admitted { ref at, spawn } => {
                    recording.spent.spawns += u32::from(spawn);
                    recording.outcomes.insert(at.clone(), entry);
                }
                Entry::Replied { ref at, ref reply } => {
                    recording.spent.calls += 1;
                    recording.spent.usage += reply.usage;
                    let frame = at.split('#').next().unwrap_or_default();
                    let below =
                        |address: &str| address.strip_prefix(frame).is_some_and(|rest| rest.starts_with(['/', '#']));
                    recording.outcomes.extend(tentative.extract_if(.., |(address, _)| below(address)));
                    recording.outcomes.insert(at.clone(), entry);
                }
            }
        }
        if !resuming {
            recording.outcomes.extend(tentative);
        }
        Ok(recording)
    }
}

fn unshared(skills: Vec<Arc<Skill>>) -> Vec<Skill> {
    skills.into_iter().map(Arc::unwrap_or_clone).collect()
}
