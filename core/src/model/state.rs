//! What a frame keeps from one task or turn to the next, beside its messages. It is part of the journal's format.

use std::collections::BTreeSet;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Messages;

/// What changed during one task. The task's last message holds it, so it goes wherever the conversation goes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct FrameState {
    /// The skill that the frame began with, and then each that it was handed off to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handoffs: Option<Vec<String>>,
    /// The skills that were activated since the last of those.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub activations: Option<Vec<String>>,
    /// The children that a message can still reach, the oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<StoredChild>,
    /// For the root, the entries of the task list that have changed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tasks: Vec<ListEntry>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredChild {
    pub profile: ChildProfile,
    pub messages: Messages,
    /// About how many tokens the messages are.
    pub size: u64,
}

/// How a child was started, which is also how it goes on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ChildProfile {
    /// The tool that was called.
    pub tool: String,
    pub skill: String,
    pub name: Option<String>,
    /// A tier or alias in place of the skill's.
    pub model: Option<String>,
    /// Set for a fork that works under its parent's system prompt.
    pub shares_prompt: bool,
    pub worktree: Option<Worktree>,
}

impl ChildProfile {
    /// What its parent calls it.
    pub fn label(&self) -> &str {
        self.name.as_ref().unwrap_or(&self.skill)
    }
}

/// A git worktree that was made for a child.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Worktree {
    pub branch: String,
    pub path: String,
}

/// A task of the shared list, or its team.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ListEntry {
    pub id: u32,
    /// Of two forms of one entry, that with the higher revision counts.
    pub revision: u32,
    pub subject: String,
    pub description: String,
    pub active_form: Option<String>,
    pub status: TaskStatus,
    pub owner: Option<String>,
    pub blocked_by: BTreeSet<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TaskStatus {
    #[default]
    Pending,
    InProgress,
    Completed,
    Deleted,
}

impl fmt::Display for TaskStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Pending => "pending",
            Self::InProgress => "in_progress",
            Self::Completed => "completed",
            Self::Deleted => "deleted",
        })
    }
}
