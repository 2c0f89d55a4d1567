//! What the user has approved for one conversation. It is kept as long as the conversation is.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::saved::replace_file;
use crate::Host;
use crate::error::{Result, invalid_at};

/// The answers that hold for the rest of a conversation.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Answers {
    /// The front end's own keys for what was approved.
    pub approved: BTreeSet<String>,
    /// What the user was shown for each answer.
    pub shown: Vec<String>,
    /// Whether all edits and all commands in the sandbox are approved.
    pub approves_confined: bool,
}

/// Where a conversation's [`Answers`] are stored. Its methods block.
#[derive(Clone)]
pub struct StoredAnswers(PathBuf);

impl Host {
    /// The answers of a conversation in this workspace. None if conversations are not stored.
    pub fn answers_of(&self, conversation: &str) -> Option<StoredAnswers> {
        self.journal()?;
        let setup = self.setup();
        let name = crate::folders::short_digest(setup.workspace().ok()?.as_os_str().as_encoded_bytes());
        let folder = rolecast_tools::scratch_of(&setup.scratch_folder(), conversation);
        Some(StoredAnswers(folder.join(name).with_extension("json")))
    }
}

impl StoredAnswers {
    /// A file that is missing or damaged approves nothing.
    pub fn read(&self) -> Answers {
        std::fs::read(&self.0).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
    }

    /// Replaces them.
    pub fn write(&self, answers: &Answers) -> Result<()> {
        replace_file(&self.0, answers).map_err(|error| invalid_at(self.0.display(), error))
    }
}
