use std::fmt;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::Usage;

/// The bounds of one run. All but `max_steps` are counted over the whole tree.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Limits {
    /// Model calls of one frame.
    pub max_steps: u32,
    /// How deep frames nest. The root is 0, and no frame goes deeper than 64.
    pub max_depth: u32,
    /// Child frames.
    pub max_spawns: u32,
    /// Model calls.
    pub max_calls: u32,
    /// Model and tool calls under way at once.
    pub max_parallel: u32,
    /// Input and output tokens together.
    pub max_tokens: Option<u64>,
    /// Money, for models that have prices.
    pub max_cost: Option<f64>,
    /// Time from the start, or from a resume.
    pub timeout: Option<Duration>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_steps: 50,
            max_depth: 3,
            max_spawns: 100,
            max_calls: 500,
            max_parallel: 16,
            max_tokens: None,
            max_cost: None,
            timeout: None,
        }
    }
}

impl Limits {
    /// What is left after this many model calls with this usage.
    #[must_use]
    pub fn less(self, calls: u32, usage: Usage) -> Self {
        Self {
            max_calls: self.max_calls.saturating_sub(calls),
            max_tokens: self.max_tokens.map(|max| max.saturating_sub(usage.total())),
            max_cost: self.max_cost.map(|max| (max - usage.cost.unwrap_or(0.0)).max(0.0)),
            ..self
        }
    }
}

/// The limit that ended a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Limit {
    /// [`Limits::max_steps`], or a skill's or delegate's lower one.
    Steps,
    /// [`Limits::max_depth`].
    Depth,
    /// [`Limits::max_spawns`].
    Spawns,
    /// [`Limits::max_calls`].
    Calls,
    /// [`Limits::max_tokens`].
    Tokens,
    /// [`Limits::max_cost`].
    Cost,
    /// [`Limits::timeout`].
    Timeout,
    /// The longest reply that the model can write.
    Output,
    /// The model's context, with nothing left to compact.
    Context,
    /// How often a model that gives no answer is asked again.
    Answer,
    /// How often a model may repeat calls that fail in the same way.
    Repeats,
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Steps => "the step limit (max-steps)",
            Self::Depth => "the depth limit (max-depth)",
            Self::Spawns => "the limit on child runs (max-spawns)",
            Self::Calls => "the limit on model calls (max-calls)",
            Self::Tokens => "the token limit (max-tokens)",
            Self::Cost => "the cost limit (max-cost)",
            Self::Timeout => "the time limit (timeout)",
            Self::Output => "the model's output length",
            Self::Context => "the model's context length",
            Self::Answer => "the limit on replies that are empty or have a call as text",
            Self::Repeats => "the limit on repeating a call that fails",
        })
    }
}
