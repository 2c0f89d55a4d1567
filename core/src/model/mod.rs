//! What the runtime asks of a model, in no provider's shape.

mod attachment;
mod cached;
mod effort;
mod fixed;
mod message;
mod scripted;
mod state;

use std::ops::AddAssign;
use std::sync::Arc;

pub use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{ErrorKind, Faults};
pub use attachment::Attachment;
pub use cached::Cached;
pub use effort::Effort;
pub use fixed::Surroundings;
pub(crate) use fixed::{Expansion, FixedPrompt};
pub use message::{Image, Message, Role, ToolCall};
pub(crate) use message::{LoadedSkill, Note};
pub use scripted::ScriptedModel;
pub(crate) use state::{ChildProfile, FrameState, ListEntry, Restrictions, StoredChild, TaskStatus, Worktree};

/// A cautious guess, for text that no reply has counted yet.
pub(crate) const BYTES_PER_TOKEN: u64 = 3;

/// A language model. Implement it to use one that no provider adapter reaches.
///
/// The runtime calls [`Model::complete`] once for each step, from many runs at once. It cancels a request by dropping
/// the future, which must stop the work. It does not retry, so an error ends the frame.
///
/// A request has the whole conversation, so a model keeps no state. Its reply is either an answer or calls of tools.
/// Report the tokens in [`Reply::usage`], since limits and compaction count them. If the conversation is too long,
/// return [`ModelError::overflow`], and the runtime compacts it and asks again.
///
/// ```
/// use rolecast_core::model::{BoxFuture, Delta, ModelError, Progress, Reply, Request};
/// use rolecast_core::{Model, Runtime, Usage};
///
/// struct Echo;
///
/// impl Model for Echo {
///     fn name(&self) -> &str {
///         "echo"
///     }
///
///     fn complete<'a>(&'a self, request: Request<'a>, progress: Progress<'a>) -> BoxFuture<'a, Result<Reply, ModelError>> {
///         Box::pin(async move {
///             let last = request.messages.last().ok_or(ModelError::new("there is no message"))?;
///             progress(Delta::Text(&last.content));
///             Ok(Reply { usage: Usage::new(1, 1), ..Reply::say(last.content.clone()) })
///         })
///     }
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let runtime = Runtime::builder(Echo).build()?;
/// assert_eq!(runtime.run("Hello.").await?.content, "Hello.");
/// # Ok(()) }
/// ```
pub trait Model: Send + Sync + 'static {
    /// The name that people know it by, such as `openai:gpt-5`.
    fn name(&self) -> &str;

    /// How many tokens a request and its reply may hold, if that is known. Frames compact as they near it.
    fn context_window(&self) -> Option<u64> {
        None
    }

    /// Its keys. The runtime blanks them out of prompts, tool results and errors.
    fn secrets(&self) -> Vec<String> {
        Vec::new()
    }

    /// The model that a tier such as `haiku` means to a frame on this model, unless the runtime maps that name.
    ///
    /// It must be on the same server, since a skill may not choose where prompts go. `None` means this model.
    fn tier(&self, _name: &str) -> Option<Arc<dyn Model>> {
        None
    }

    /// Produces the next message, and reports its text to `progress` as it arrives.
    fn complete<'a>(&'a self, request: Request<'a>, progress: Progress<'a>)
    -> BoxFuture<'a, Result<Reply, ModelError>>;
}

impl Model for Arc<dyn Model> {
    fn name(&self) -> &str {
        (**self).name()
    }

    fn context_window(&self) -> Option<u64> {
        (**self).context_window()
    }

    fn secrets(&self) -> Vec<String> {
        (**self).secrets()
    }

    fn tier(&self, name: &str) -> Option<Arc<dyn Model>> {
        (**self).tier(name)
    }

    fn complete<'a>(
        &'a self,
        request: Request<'a>,
        progress: Progress<'a>,
    ) -> BoxFuture<'a, Result<Reply, ModelError>> {
        (**self).complete(request, progress)
    }
}

/// The messages of a conversation. Clones share them, until one is changed.
pub(crate) type Messages = Arc<Vec<Cached<Message>>>;

/// Receives a reply while it is being written.
pub type Progress<'a> = &'a (dyn Fn(Delta<'_>) + Sync);

/// A change to the reply that is being written.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Delta<'a> {
    /// More text.
    Text(&'a str),
    /// The attempt failed for this reason and is being made again, so its text is withdrawn.
    Retry(&'a str),
    /// More of the model's reasoning or commentary, which is not part of its answer.
    Reasoning(&'a str),
    /// Tokens that no reply's usage will hold, such as those of a failed attempt. If they use up a limit of the run,
    /// the request is cancelled when it next waits.
    Spent(Usage),
}

/// One request to a model. Each request of a frame extends the one before.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Request<'a> {
    /// The system prompt, which may be empty.
    pub system: &'a Cached<String>,
    /// The tools on offer.
    pub tools: &'a [Cached<ToolSpec>],
    /// The conversation so far.
    pub messages: &'a [Cached<Message>],
    /// Advisory: a model that refuses it drops it.
    pub temperature: Option<f64>,
    /// Advisory, like the temperature.
    pub effort: Option<Effort>,
    /// The schema of the final answer, for a model that can enforce one. The prompt states it too.
    pub output_schema: Option<&'a Value>,
    /// The id of who the run is for. It is not for the provider, but for keeping tenants apart.
    pub caller: Option<&'a str>,
}

impl<'a> Request<'a> {
    /// A request that leaves the temperature to the model.
    pub fn new(system: &'a Cached<String>, tools: &'a [Cached<ToolSpec>], messages: &'a [Cached<Message>]) -> Self {
        Self { system, tools, messages, temperature: None, effort: None, output_schema: None, caller: None }
    }
}

/// A tool, as a model sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    /// What the model calls it.
    pub name: String,
    /// When and how to use it.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub parameters: Value,
}

/// A model's whole answer to one request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    /// An assistant message. Its call ids may be empty or repeated: the runtime makes them unique.
    pub message: Message,
    /// The tokens that this request took.
    pub usage: Usage,
    /// Whether the model ran out of room before it had finished.
    pub truncated: bool,
}

/// Tokens spent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Usage {
    /// Tokens read, cached ones included.
    pub input_tokens: u64,
    /// Tokens written.
    pub output_tokens: u64,
    /// The input tokens that came from a cache.
    #[serde(default)]
    pub cached_tokens: u64,
    /// The price of these tokens, where the model has prices.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
}

impl Usage {
    /// Usage with nothing cached.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self { input_tokens, output_tokens, cached_tokens: 0, cost: None }
    }

    /// Whether nothing was spent.
    pub fn is_zero(&self) -> bool {
        self.total() == 0 && self.cost.is_none_or(|cost| cost == 0.0)
    }

    /// Input and output together.
    pub fn total(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(other.cached_tokens);
        self.cost = self.cost.into_iter().chain(other.cost).reduce(|a, b| a + b);
    }
}

/// A request that failed for good. The message gives the cause and the remedy, and holds no credential.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ModelError {
    message: String,
    kind: ErrorKind,
}

impl ModelError {
    /// An error with this message.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), kind: ErrorKind::Other }
    }

    /// Says what sort of error it is.
    #[must_use]
    pub fn with_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    /// What sort of error it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The request does not fit the model's context. The frame compacts its messages and asks again.
    pub fn overflow(message: impl Into<String>) -> Self {
        Self::new(message).with_kind(ErrorKind::Overflow)
    }

    /// Whether it was made by [`ModelError::overflow`].
    pub fn is_overflow(&self) -> bool {
        self.kind == ErrorKind::Overflow
    }
}

impl From<ModelError> for Faults {
    fn from(error: ModelError) -> Self {
        Self::new(error.kind, error.message)
    }
}
