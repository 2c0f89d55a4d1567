use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use futures::FutureExt;
use serde_json::Value;

use super::{BoxFuture, Delta, Message, Model, ModelError, Progress, Reply, Request, Role, ToolCall, Usage};
use crate::helpers::lock;

type Script = dyn Fn(Request<'_>) -> BoxFuture<'static, Result<Reply, ModelError>> + Send + Sync;

/// A model that follows a script, for testing skills with no key and no network. Clones share the script.
///
/// ```
/// # use rolecast_core::{ScriptedModel, model::Reply};
/// let model = ScriptedModel::new([Reply::call("read", serde_json::json!({"file_path": "a.txt"})), Reply::say("Done.")]);
/// ```
#[derive(Clone)]
pub struct ScriptedModel(Arc<Script>);

impl ScriptedModel {
    /// Gives these replies in turn, and fails when asked for more.
    pub fn new(replies: impl IntoIterator<Item = Reply>) -> Self {
        let replies = Mutex::new(VecDeque::from_iter(replies));
        Self::from_async(move |_| {
            let next = lock(&replies).pop_front();
            async { next.ok_or_else(|| ModelError::new("the scripted model has no reply left: add one to its script")) }
        })
    }

    /// Answers each request by looking at it, which suits frames that run concurrently.
    pub fn from_fn(reply: impl Fn(Request<'_>) -> Reply + Send + Sync + 'static) -> Self {
        Self::from_async(move |request| std::future::ready(Ok(reply(request))))
    }

    /// Like [`ScriptedModel::from_fn`], for a script that waits or fails.
    pub fn from_async<F>(reply: impl Fn(Request<'_>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Reply, ModelError>> + Send + 'static,
    {
        Self(Arc::new(move |request| reply(request).boxed()))
    }
}

impl Model for ScriptedModel {
    fn name(&self) -> &str {
        "scripted"
    }

    fn complete<'a>(
        &'a self,
        request: Request<'a>,
        progress: Progress<'a>,
    ) -> BoxFuture<'a, Result<Reply, ModelError>> {
        Box::pin(async move {
            let reply = self.0(request).await?;
            reply.message.content.split_inclusive(' ').for_each(|word| progress(Delta::Text(word)));
            Ok(reply)
        })
    }
}

impl Reply {
    /// A final answer, for a script.
    pub fn say(text: impl Into<String>) -> Self {
        Self { message: Message::assistant(text, Vec::new()), usage: Usage::default(), truncated: false }
    }

    /// One tool call, for a script.
    pub fn call(tool: &str, arguments: Value) -> Self {
        Self::say("").and_call(tool, arguments)
    }

    /// Adds a call to the reply.
    #[must_use]
    pub fn and_call(mut self, tool: &str, arguments: Value) -> Self {
        self.message.calls.push(ToolCall { id: String::new(), name: tool.into(), arguments: arguments.to_string() });
        self
    }
}

impl Request<'_> {
    /// How many replies the conversation holds so far.
    pub fn step(&self) -> usize {
        self.messages.iter().filter(|message| message.role == Role::Assistant).count()
    }

    /// The text of each tool result so far.
    pub fn results(&self) -> Vec<&str> {
        self.messages.iter().filter(|message| message.role == Role::Tool).map(|message| &*message.content).collect()
    }
}
