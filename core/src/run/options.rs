use std::collections::HashMap;
use std::sync::Arc;

use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::event::Observer;
use super::{Approval, Caller, Delegate, Event, Events, Faults, Limits, RunError, RunResult, Runtime, SkillRef};
use crate::tool::schema_of;
use crate::{CancellationToken, Image, Message, Policy, Skill, Tool};

/// What a run was asked to do: the part of it that the journal stores.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Brief {
    pub prompt: String,
    pub images: Vec<Image>,
    /// Set when the run is one tool call.
    pub call: Option<(String, Value)>,
    pub skills: Vec<String>,
    pub delegates: Vec<Delegate>,
    pub history: Vec<Message>,
    /// The run whose conversation this one continues. The journal then stores no history.
    pub after: Option<String>,
    pub caller: Option<String>,
    pub role: Option<String>,
    pub policies: Vec<Arc<Policy>>,
    pub limits: Option<Limits>,
    pub output_schema: Option<Value>,
    pub waits: Option<bool>,
    pub aliases: HashMap<String, String>,
    pub note: Value,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    Prompt,
    Resume,
    Replay,
}

/// A run that has not started. Await it for the answer, or call [`Run::stream`] for its events.
#[must_use = "a run does nothing until it is awaited"]
pub struct Run {
    pub(super) runtime: Runtime,
    pub(crate) origin: Origin,
    pub(super) id: Option<String>,
    pub(crate) brief: Brief,
    pub(crate) given: Vec<Skill>,
    pub(crate) tools: Vec<Tool>,
    pub(crate) caller: Caller,
    pub(super) observers: Vec<Observer>,
    pub(crate) cancel: Option<CancellationToken>,
    pub(crate) answer: Option<Approval>,
    /// Set for a replay that only rebuilds messages, and is given those before it.
    pub(super) unobserved: bool,
}

impl Run {
    pub(super) fn new(runtime: Runtime, prompt: String, origin: Origin) -> Self {
        let (given, tools, caller, observers) = Default::default();
        let brief = Brief { prompt, ..Brief::default() };
        Self {
            runtime,
            origin,
            id: None,
            brief,
            given,
            tools,
            caller,
            observers,
            cancel: None,
            answer: None,
            unobserved: false,
        }
    }

    /// Makes the root frame this skill. Several compose: prompts in order, grants united.
    pub fn skill(mut self, skill: impl Into<SkillRef>) -> Self {
        let SkillRef { name, given } = skill.into();
        self.brief.skills.push(name);
        self.given.extend(given.map(|skill| *skill));
        self
    }

    /// Registers a skill for this run alone, without activating it.
    pub fn with_skill(mut self, skill: impl Into<Skill>) -> Self {
        self.given.push(skill.into());
        self
    }

    /// Gives the root one more delegate, or sets how one that its skills declare runs.
    pub fn delegate(mut self, mut delegate: Delegate) -> Self {
        self.given.extend(delegate.given.take().map(|skill| *skill));
        self.brief.delegates.retain(|earlier| earlier.name != delegate.name);
        self.brief.delegates.push(delegate);
        self
    }

    /// Registers tools for this run alone.
    pub fn tools(mut self, tools: impl IntoIterator<Item = Tool>) -> Self {
        self.tools.extend(tools);
        self
    }

    /// Adds a picture to the prompt.
    pub fn image(mut self, image: Image) -> Self {
        self.brief.images.push(image);
        self
    }

    /// Continues from earlier messages, such as [`RunResult::messages`].
    pub fn history(mut self, messages: impl IntoIterator<Item = Message>) -> Self {
        self.brief.history.extend(messages);
        self
    }

    /// Says who the run is for.
    pub fn caller(self, caller: Caller) -> Self {
        Self { caller, ..self }
    }

    /// Narrows the runtime's policy for this run. It never widens it.
    pub fn policy(mut self, policy: Policy) -> Self {
        self.brief.policies.push(Arc::new(policy));
        self
    }

    /// Replaces the runtime's limits, or a resumed run's.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.brief.limits = Some(limits);
        self
    }

    /// Requires the answer to meet this JSON Schema, in place of any that the skills declare.
    pub fn output_schema(mut self, schema: Value) -> Self {
        self.brief.output_schema = Some(schema);
        self
    }

    /// Shows this run's events to `observer`, which should return quickly.
    pub fn observer(mut self, observer: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.observers.push(Arc::new(observer));
        self
    }

    /// Ends the run as cancelled when `token` is. Dropping a run stops it too, but gives no result.
    pub fn cancel_on(self, token: CancellationToken) -> Self {
        Self { cancel: Some(token), ..self }
    }

    /// Names the run, so that the application can resume it after a crash. The default is a random id.
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// Stores the application's own data with the run in the journal.
    pub fn note(mut self, note: Value) -> Self {
        self.brief.note = note;
        self
    }

    /// Ends the run as waiting when the policy asks, so that a later [`Runtime::resume`] can answer.
    pub fn wait_for_approval(mut self, wait: bool) -> Self {
        self.brief.waits = Some(wait);
        self
    }

    /// Answers the call that a resumed run is waiting for.
    pub fn answer(self, approval: Approval) -> Self {
        Self { answer: Some(approval), ..self }
    }

    /// Runs to the end, and gives the result whatever the ending.
    pub async fn finish(self) -> Result<RunResult, Faults> {
        Ok(self.launch().await?.drive().await)
    }

    /// Runs to the end, and gives the answer as a `T`, whose schema the model is held to.
    pub async fn typed<T: DeserializeOwned + JsonSchema>(self) -> Result<T, RunError> {
        self.output_schema(schema_of::<T>()).await?.parse()
    }

    /// Starts the run as a stream of events, of which the last holds the result.
    pub async fn stream(self) -> Result<Events, Faults> {
        let launched = self.launch().await?;
        Ok(Events::new(|observer| {
            launched.observe(observer);
            Box::pin(async { drop(launched.drive().await) })
        }))
    }
}

impl IntoFuture for Run {
    type Output = Result<RunResult, RunError>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { self.finish().await?.done() })
    }
}
