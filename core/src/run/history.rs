//! Finds the messages that a turn comes after.

use std::sync::{Arc, Mutex};

use indexmap::{IndexMap, IndexSet};

use super::abandon::is_unfinished;
use super::{Run, Runtime};
use crate::error::{ErrorKind, Faults};
use crate::helpers::lock;
use crate::journal::{
    HistorySource, Journal, JournalError, Recording, RunQuery, RunSummary, StoredTurn, read_transcript,
};
use crate::model::Messages;
use crate::permission::Caller;
use crate::report::{Transcript, TurnId};

/// How many conversations a runtime keeps in memory between their turns.
const MAX_RECENT_TURNS: usize = 64;
const MAX_ID_BYTES: usize = 256;

/// The messages after the latest turns, the oldest first. With them, the next turn reads one record and not one a turn.
#[derive(Default)]
pub(crate) struct RecentTurns(Mutex<IndexMap<TurnId, Messages>>);

impl RecentTurns {
    pub fn replace(&self, earlier: Option<&TurnId>, turn: TurnId, messages: Messages) {
        let mut turns = lock(&self.0);
        if let Some(earlier) = earlier {
            turns.shift_remove(earlier);
        }
        if turns.len() == MAX_RECENT_TURNS {
            turns.shift_remove_index(0);
        }
        turns.insert(turn, messages);
    }

    fn get(&self, turn: &TurnId) -> Option<Messages> {
        lock(&self.0).get(turn).cloned()
    }
}

pub(crate) fn check_owner(run_id: &str, owner: Option<&str>, caller: Option<&str>) -> Result<(), Faults> {
    if owner == caller {
        return Ok(());
    }
    let message = format!("run {run_id} belongs to another caller: give the caller that started it");
    Err(Faults::new(ErrorKind::Forbidden, message))
}

impl Run {
    /// What a new run comes after.
    pub(super) async fn earlier_turn(&mut self, journal: &dyn Journal) -> Result<Arc<Transcript>, Faults> {
        if let Some(id) = self.spec.conversation.clone().filter(|_| self.follows_journal)
            && let Some(latest) = Box::pin(latest_run(journal, &id, &self.caller)).await?
        {
            if latest.is_unfinished() && !Box::pin(self.overtake(journal, &latest.run_id)).await? {
                return Err(JournalError::busy_conversation(&id).into());
            }
            return Ok(Arc::new(Box::pin(self.runtime.transcript(journal, &latest.run_id, &self.caller)).await?));
        }
        let earlier = self.earlier.take().unwrap_or_default();
        let Some(run_id) = &earlier.run_id else { return Ok(earlier) };
        let last = match journal.read_last(run_id).await {
            // It was pruned while the session was open, so this turn stores the whole history.
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Ok(Arc::new(Transcript { run_id: None, stored_as: None, ..Transcript::clone(&earlier) }));
            }
            found => found?,
        };
        if !is_unfinished(last.as_ref()) {
            return Ok(earlier);
        }
        let records = journal.read(run_id).await?;
        let conversation = records.first().and_then(|first| first.start()?.conversation);
        let is_same_conversation = conversation.is_some() && conversation == self.spec.conversation.as_deref();
        let is_cancelled = is_same_conversation && Box::pin(self.overtake(journal, run_id)).await?;
        // Messages that the application has edited name no conversation, and count in place of the stored ones.
        if !is_cancelled || earlier.conversation.is_none() {
            return Ok(earlier);
        }
        Ok(Arc::new(Box::pin(self.runtime.transcript(journal, run_id, &self.caller)).await?))
    }

    /// What a stored run came after, apart from the history in its own spec.
    pub(super) async fn stored_history(&mut self, journal: &dyn Journal) -> Result<Arc<Transcript>, Faults> {
        if let Some(earlier) = self.earlier.take() {
            return Ok(earlier);
        }
        let transcript = match (&self.spec.after, &self.spec.history_source) {
            (None, _) | (_, Some(HistorySource::Spec)) => Transcript::default(),
            (Some(run_id), None) => self.runtime.transcript(journal, run_id, &self.caller).await?,
            (Some(run_id), Some(HistorySource::Stored { ending, count })) => {
                let lost = || Faults::new(ErrorKind::Unavailable, format!("the journal has lost the end of {run_id}"));
                let turn = StoredTurn::read(journal, run_id, Some(ending)).await?.ok_or_else(lost)?;
                let mut transcript = self.runtime.read(journal, run_id, turn).await?;
                transcript.truncate(*count);
                transcript
            }
        };
        Ok(Arc::new(transcript))
    }
}

impl Runtime {
    /// A stored conversation as its next turn finds it. It is empty if there is none with this id.
    pub(super) async fn latest_turn(
        &self,
        journal: &dyn Journal,
        id: &str,
        caller: &Caller,
    ) -> Result<Transcript, Faults> {
        match latest_run(journal, id, caller).await? {
            Some(latest) => self.transcript(journal, &latest.run_id, caller).await,
            None => Ok(Transcript::default()),
        }
    }

    /// The messages at the end of a run.
    pub(super) async fn transcript(
        &self,
        journal: &dyn Journal,
        run_id: &str,
        caller: &Caller,
    ) -> Result<Transcript, Faults> {
        let Some(turn) = StoredTurn::read(journal, run_id, None).await? else {
            return self.replayed_transcript(journal, run_id, caller).await;
        };
        check_owner(run_id, turn.owner.as_deref(), caller.id())?;
        Ok(self.read(journal, run_id, turn).await?)
    }

    async fn read(&self, journal: &dyn Journal, run_id: &str, turn: StoredTurn) -> Result<Transcript, JournalError> {
        read_transcript(journal, run_id, turn, |turn| self.0.recent_turns.get(turn)).await
    }

    /// For a run that stored no messages: it was killed, was no turn, or is in format 1.
    async fn replayed_transcript(
        &self,
        journal: &dyn Journal,
        run_id: &str,
        caller: &Caller,
    ) -> Result<Transcript, Faults> {
        let mut replayed = None;
        for id in runs_to_replay(journal, run_id).await?.into_iter().rev() {
            let mut run = self.replay(&id).caller(caller.clone());
            run.earlier = replayed.take().map(Arc::new);
            run.unobserved = true;
            let result = run.finish().await?;
            replayed = Some(match result.transcript.0 {
                Some(transcript) => Arc::unwrap_or_clone(transcript),
                None => Transcript::unstored(&id, result.messages),
            });
        }
        Ok(replayed.unwrap_or_default())
    }
}

/// The latest turn of a conversation, if the caller may go on from it.
async fn latest_run(journal: &dyn Journal, id: &str, caller: &Caller) -> Result<Option<RunSummary>, Faults> {
    if id.trim().is_empty() || id.len() > MAX_ID_BYTES {
        return Err(format!("a conversation's id must be 1 to {MAX_ID_BYTES} bytes of text: choose another").into());
    }
    let Some(latest) = journal.list(RunQuery::latest(1).conversation(id)).await?.pop() else { return Ok(None) };
    if latest.caller.as_deref() != caller.id() {
        return Err(JournalError::foreign_conversation(id).into());
    }
    if latest.is_running() {
        return Err(JournalError::busy_conversation(id).into());
    }
    Ok(Some(latest))
}

/// A run and, in format 1, all the turns before it. The latest comes first.
async fn runs_to_replay(journal: &dyn Journal, run_id: &str) -> Result<IndexSet<String>, Faults> {
    let mut chain = IndexSet::new();
    let mut next = Some(run_id.to_owned());
    while let Some(id) = next {
        let spec = Recording::new(journal.read(&id).await?)?.spec;
        if !chain.insert(id) {
            let message = format!("the journal is damaged: run {run_id} continues itself");
            return Err(Faults::new(ErrorKind::Unavailable, message));
        }
        next = spec.after.filter(|_| spec.history_source.is_none());
    }
    Ok(chain)
}
