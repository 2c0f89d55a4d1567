use serde::{Deserialize, Serialize};

use crate::model::{Cached, Message, Messages};

/// A conversation as it stands after one of its turns.
#[derive(Clone, Default)]
pub(crate) struct Transcript {
    /// That turn's run.
    pub run_id: Option<String>,
    /// Set if the journal holds these messages, so that the next turn need store only its own.
    pub stored_as: Option<TurnId>,
    pub conversation: Option<String>,
    pub messages: Messages,
    /// About how many tokens the messages are, or 0 if no reply has told.
    pub size: u64,
    /// Set if the turn failed before the model replied, so that these are the messages from before it.
    pub is_rolled_back: bool,
}

/// One ending of a turn. A turn that is resumed ends more than once.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct TurnId {
    pub run: String,
    pub ending: String,
}

impl Transcript {
    /// The messages at the end of a run that did not store them.
    pub fn unstored(run_id: &str, messages: Vec<Message>) -> Self {
        let messages = Messages::new(messages.into_iter().map(Cached::new).collect());
        Self { run_id: Some(run_id.into()), messages, ..Self::default() }
    }

    pub fn to_vec(&self) -> Vec<Message> {
        self.messages.iter().map(|message| Message::clone(message)).collect()
    }

    pub fn holds(&self, messages: &[Message]) -> bool {
        self.messages.iter().map(|message| &**message).eq(messages)
    }

    /// Keeps the first `count` messages.
    pub fn truncate(&mut self, count: usize) {
        if count < self.messages.len() {
            Messages::make_mut(&mut self.messages).truncate(count);
        }
    }
}
