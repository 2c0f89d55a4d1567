//! A turn's end stores the messages that it added, so the next turn reads them and replays nothing.

use serde::{Deserialize, Serialize};

use super::{Body, Journal, JournalError, Record};
use crate::error::ErrorKind;
use crate::model::{Cached, Message, Messages};
use crate::report::{Transcript, TurnId};

/// Its JSON form is part of the journal's format.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct StoredTurn {
    /// Tells this ending of the run from the others that resumes bring.
    pub ending: String,
    pub conversation: Option<String>,
    pub owner: Option<String>,
    /// The turn whose first `kept` messages come before these. It is not needed after a compaction.
    earlier: Option<TurnId>,
    kept: usize,
    messages: Vec<Cached<Message>>,
    size: u64,
}

impl StoredTurn {
    /// What `after` has that the stored part of `before` lacks.
    pub fn between(before: &Transcript, after: &Transcript, ending: String, owner: Option<String>) -> Self {
        let stored = if before.stored_as.is_some() { &before.messages[..] } else { &[] };
        let kept = stored.iter().zip(after.messages.iter()).take_while(|(old, new)| old.is(new)).count();
        Self {
            ending,
            conversation: after.conversation.clone(),
            owner,
            earlier: before.stored_as.clone().filter(|_| kept > 0),
            kept,
            messages: after.messages[kept..].to_vec(),
            size: after.size,
        }
    }

    /// What a run stored with the named ending, or else with the ending that it now has.
    pub async fn read(journal: &dyn Journal, run_id: &str, ending: Option<&str>) -> Result<Option<Self>, JournalError> {
        let is_wanted = |turn: &Self| ending.is_none_or(|ending| turn.ending == ending);
        let last = journal.read_last(run_id).await?.and_then(Self::of).filter(is_wanted);
        if last.is_some() || ending.is_none() {
            return Ok(last);
        }
        Ok(journal.read(run_id).await?.into_iter().filter_map(Self::of).find(is_wanted))
    }

    fn of(record: Record) -> Option<Self> {
        if let Body::Ended { turn, .. } = record.body { turn.map(|turn| *turn) } else { None }
    }
}

/// Puts together the messages that end with `last`. It reads back to the last compaction, or to a turn that is `known`.
pub(crate) async fn read_transcript(
    journal: &dyn Journal,
    run_id: &str,
    last: StoredTurn,
    known: impl Fn(&TurnId) -> Option<Messages>,
) -> Result<Transcript, JournalError> {
    let id = TurnId { run: run_id.into(), ending: last.ending.clone() };
    let mut transcript = Transcript {
        run_id: Some(run_id.into()),
        stored_as: Some(id.clone()),
        conversation: last.conversation.clone(),
        messages: Messages::default(),
        size: last.size,
        is_rolled_back: false,
    };
    if let Some(messages) = known(&id) {
        return Ok(Transcript { messages, ..transcript });
    }
    let mut turns = indexmap::IndexMap::from([(id, last)]);
    while let Some(earlier) = turns.last().and_then(|(_, turn)| turn.earlier.clone()) {
        if let Some(messages) = known(&earlier) {
            transcript.messages = messages;
            break;
        }
        let turn = StoredTurn::read(journal, &earlier.run, Some(&earlier.ending)).await?;
        let Some(turn) = turn.filter(|_| !turns.contains_key(&earlier)) else {
            let message = format!("the journal is damaged: an earlier turn of run {run_id} is lost");
            return Err(JournalError::new(ErrorKind::Unavailable, message));
        };
        turns.insert(earlier, turn);
        // A store may answer at once each time, and other runs share this thread.
        tokio::task::yield_now().await;
    }
    for turn in turns.into_values().rev() {
        transcript.truncate(turn.kept);
        Messages::make_mut(&mut transcript.messages).extend(turn.messages);
    }
    Ok(transcript)
}
