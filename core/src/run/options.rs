use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use super::{RunHandle, Runtime, Steering};
use crate::effect::{OutputCheck, Services};
use crate::error::Faults;
use crate::journal::RunSpec;
use crate::model::{Attachment, Image, Message, Model};
use crate::permission::{Caller, Policy};
use crate::plan::{Delegate, RunContext, SkillRef};
use crate::report::{Answer, ApprovalRequest, Event, EventLog, Events, Limits, Observer, QuestionRequest};
use crate::report::{RunError, RunResult, Transcript};
use crate::skill::Skill;
use crate::tool::{Tool, ToolError, ToolState, schema_of};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    Prompt,
    Resume,
    Replay,
    /// A replay that stores an end where the records stop.
    Abandon,
}

impl Origin {
    pub fn is_replay(self) -> bool {
        matches!(self, Self::Replay | Self::Abandon)
    }
}

/// A run that has not started. Await it for the answer, or call [`Run::stream`] for its events.
#[must_use = "a run does nothing until it is awaited"]
pub struct Run {
    pub(crate) runtime: Runtime,
    pub(crate) origin: Origin,
    pub(crate) id: Option<String>,
    pub(crate) spec: RunSpec,
    pub(crate) given: Vec<Skill>,
    pub(crate) tools: Vec<Tool>,
    pub(crate) model: Option<Arc<dyn Model>>,
    pub(crate) output_check: Option<OutputCheck>,
    /// The runtime's, with this run's own approver.
    pub(super) services: Arc<Services>,
    pub(crate) caller: Caller,
    pub(crate) cancel: Option<CancellationToken>,
    pub(crate) answers: Vec<Answer>,
    pub(crate) steering: Option<Steering>,
    /// Set if the turn comes after the latest stored one of its conversation, whichever process made that.
    pub(crate) follows_journal: bool,
    /// Otherwise, or if none is stored, it comes after this.
    pub(crate) earlier: Option<Arc<Transcript>>,
    pub(super) session_state: Option<Arc<ToolState>>,
    pub(crate) observers: Vec<Observer>,
    event_log: Option<EventLog>,
    /// Set for a replay that the application did not ask for, whose events its observers have had before.
    pub(super) unobserved: bool,
    /// Set until the prompt has been searched for a slash command.
    pub(super) slash_commands: Option<super::SlashCommands>,
}

impl Run {
    pub(super) fn new(runtime: Runtime, prompt: String, origin: Origin) -> Self {
        Self {
            services: runtime.0.services.clone(),
            runtime,
            origin,
            id: None,
            spec: RunSpec { prompt, opening: Some(Default::default()), ..RunSpec::default() },
            given: Vec::new(),
            tools: Vec::new(),
            model: None,
            output_check: None,
            caller: Caller::default(),
            cancel: None,
            answers: Vec::new(),
            steering: None,
            follows_journal: false,
            earlier: None,
            session_state: None,
            observers: Vec::new(),
            event_log: None,
            unobserved: false,
            slash_commands: None,
        }
    }

    /// Another run for the same caller, with the model, skills, tools, policies, limits and metadata given to this one
    /// so far, and cancelled with it. It has no active skill, and is no turn of a conversation.
    pub fn sibling(&self, prompt: impl Into<String>) -> Self {
        let mut run = Self::new(self.runtime.clone(), prompt.into(), Origin::Prompt).caller(self.caller.clone());
        run.given.clone_from(&self.given);
        run.tools.clone_from(&self.tools);
        run.model.clone_from(&self.model);
        run.cancel.clone_from(&self.cancel);
        run.spec.has_own_model = self.spec.has_own_model;
        run.spec.policies.clone_from(&self.spec.policies);
        run.spec.limits = self.spec.limits;
        match &self.spec.context {
            Some(context) => run.metadata(context.metadata.clone()),
            None => run,
        }
    }

    /// The prompt.
    pub fn get_prompt(&self) -> &str {
        &self.spec.prompt
    }

    /// The names of the root's skills so far.
    pub fn get_skills(&self) -> &[String] {
        &self.spec.skills
    }

    /// Makes the root frame this skill. Several compose: prompts in order, grants united.
    pub fn skill(mut self, skill: impl Into<SkillRef>) -> Self {
        let SkillRef { name, given } = skill.into();
        self.spec.skills.push(name);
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
        self.spec.delegates.retain(|earlier| earlier.name != delegate.name);
        self.spec.delegates.push(delegate);
        self
    }

    /// Registers tools for this run alone.
    pub fn tools(mut self, tools: impl IntoIterator<Item = Tool>) -> Self {
        self.tools.extend(tools);
        self
    }

    /// The names of the tools that the run and its delegates were given.
    pub fn tool_names(&self) -> Vec<String> {
        let of_delegates =
            self.spec.delegates.iter().flat_map(|delegate| &delegate.tools).flat_map(|tools| tools.iter());
        self.tools.iter().chain(of_delegates).map(|tool| tool.name().into()).collect()
    }

    /// Adds a picture to the prompt.
    pub fn image(mut self, image: Image) -> Self {
        self.spec.images.push(image);
        self
    }

    /// Adds a picture or a document to the prompt.
    pub fn attach(mut self, attachment: impl Into<Attachment>) -> Self {
        match attachment.into() {
            Attachment::Image(image) => self.spec.images.push(image),
            Attachment::Text { name, text } => self.spec.documents.push(Message::document(&name, &text)),
        }
        self
    }

    /// Runs on this model and its tiers, in place of all of the runtime's. A resume must be given it again.
    pub fn model(mut self, model: impl Model) -> Self {
        self.spec.has_own_model = true;
        Self { model: Some(Arc::new(model)), ..self }
    }

    /// Adds text to the end of the root's system prompt.
    pub fn instructions(mut self, text: impl Into<String>) -> Self {
        self.context().instructions = Some(text.into());
        self
    }

    /// Sets a variable in every skill that declares or quotes it. The root is told of it in any case.
    pub fn variable(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.context().variables.insert(name.into(), value.into());
        self
    }

    /// Gives tools these values, as [`ToolContext::metadata`](crate::ToolContext::metadata). They are stored with the
    /// run, and no model sees them.
    pub fn metadata(mut self, metadata: Map<String, Value>) -> Self {
        self.context().metadata = metadata;
        self
    }

    fn context(&mut self) -> &mut RunContext {
        Arc::make_mut(self.spec.context.get_or_insert_default())
    }

    /// Continues from earlier messages, such as [`RunResult::messages`].
    pub fn history(mut self, messages: impl IntoIterator<Item = Message>) -> Self {
        self.spec.history.extend(messages);
        self
    }

    /// Makes the run the next turn of the stored conversation with this id, or the first turn of a new one.
    ///
    /// A conversation belongs to the caller of its first turn, and one turn works on it at a time. Otherwise the run
    /// fails to start, as [`Forbidden`](crate::ErrorKind::Forbidden) or [`Busy`](crate::ErrorKind::Busy).
    pub fn conversation(mut self, id: impl Into<String>) -> Self {
        self.spec.conversation = Some(id.into());
        self.follows_journal = true;
        self.earlier = None;
        self
    }

    /// Stores a text by which [`RunQuery::label`](crate::journal::RunQuery::label) finds the run.
    pub fn label(mut self, label: impl Into<String>) -> Self {
        self.spec.label = Some(label.into());
        self
    }

    /// Says who the run is for.
    pub fn caller(self, caller: Caller) -> Self {
        Self { caller, ..self }
    }

    /// Who the run is for.
    pub fn get_caller(&self) -> &Caller {
        &self.caller
    }

    /// Narrows the runtime's policy for this run. It never widens it.
    pub fn policy(mut self, policy: Policy) -> Self {
        self.spec.policies.push(Arc::new(policy));
        self
    }

    /// Replaces the runtime's limits, or a resumed run's.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.spec.limits = Some(limits);
        self
    }

    /// The limits that the run has so far.
    pub fn get_limits(&self) -> Limits {
        self.limits_in_force()
    }

    /// Requires the answer to meet this JSON Schema, in place of any that the skills declare.
    pub fn output_schema(mut self, schema: Value) -> Self {
        self.spec.output_schema = Some(schema);
        self
    }

    /// Checks an answer that meets the output schema. The model reads an error, and gets two turns to repair its answer.
    ///
    /// A resume must be given the check again. It has no effect on a run that began without one.
    pub fn check_output<F>(mut self, check: impl Fn(Value) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), ToolError>> + Send + 'static,
    {
        self.spec.checks_output = true;
        Self { output_check: Some(Arc::new(move |output| check(output).boxed())), ..self }
    }

    /// Lets the check of [`Run::check_output`] alone decide on any answer that is JSON, in place of the output schema.
    pub fn check_replaces_schema(mut self) -> Self {
        self.spec.check_replaces_schema = true;
        self
    }

    /// Shows this run's events to `observer`, which should return quickly.
    pub fn observer(mut self, observer: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.observers.push(Arc::new(observer));
        self
    }

    /// Keeps the run's events, so that any number of readers can follow them from any point.
    pub fn event_log(&mut self) -> EventLog {
        let new_log = || {
            let (log, observer) = EventLog::new();
            self.observers.push(observer);
            log
        };
        self.event_log.get_or_insert_with(new_log).clone()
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
        self.spec.note = note;
        self
    }

    /// What [`Run::note`] has set.
    pub fn get_note(&self) -> &Value {
        &self.spec.note
    }

    /// Lets calls wait when the policy asks or a model has a question, so that a later [`Runtime::resume`] can answer.
    ///
    /// The run ends as waiting once nothing else in it can go on.
    pub fn wait_for_approval(mut self, wait: bool) -> Self {
        self.spec.waits = Some(wait);
        self
    }

    /// Like [`RuntimeBuilder::approver`](super::RuntimeBuilder::approver), for this run alone. It replaces the runtime's.
    pub fn approver<F>(mut self, approve: impl Fn(ApprovalRequest) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output: Into<Answer>> + Send + 'static,
    {
        Arc::make_mut(&mut self.services).set_approver(approve);
        self
    }

    /// Like [`RuntimeBuilder::on_question`](super::RuntimeBuilder::on_question), for this run alone.
    pub fn on_question<F>(mut self, answer: impl Fn(QuestionRequest) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Option<String>> + Send + 'static,
    {
        Arc::make_mut(&mut self.services).set_on_question(answer);
        self
    }

    /// Answers a call that a resumed run is waiting for. Call it once for each answer.
    ///
    /// Use [`Answer::to`], which names the call. A bare [`Approval`](crate::Approval) can approve only the first call
    /// that a run waits for, so that a request which is sent twice cannot approve a call that nobody has seen.
    pub fn answer(mut self, answer: impl Into<Answer>) -> Self {
        self.answers.push(answer.into());
        self
    }

    /// A handle through which the run takes messages while it works.
    pub fn handle(&mut self) -> RunHandle {
        self.steering.get_or_insert_default().handle()
    }

    /// Takes the messages of these handles, in place of those of [`Run::handle`].
    pub fn steered_by(self, steering: Steering) -> Self {
        Self { steering: Some(steering), ..self }
    }

    /// Runs to the end, and gives the result whatever the ending.
    pub fn finish(self) -> impl Future<Output = Result<RunResult, Faults>> + Send + 'static {
        // An `async fn` would hold the space of these options for as long as the run works.
        let launching = self.launch();
        async { Ok(launching.await?.drive().await) }
    }

    /// Runs to the end, and gives the answer as a `T`, whose schema the model is held to.
    pub async fn typed<T: DeserializeOwned + JsonSchema>(self) -> Result<T, RunError> {
        self.output_schema(schema_of::<T>()).await?.parse()
    }

    /// Starts the run as a stream of events, of which the last holds the result.
    pub async fn stream(self) -> Result<Events, Faults> {
        let launched = self.launch().await?;
        Ok(Events::new(|observer| {
            launched.root.run.observe([observer]);
            Box::pin(async { drop(launched.drive().await) })
        }))
    }
}

impl IntoFuture for Run {
    type Output = Result<RunResult, RunError>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.finish().map(|result| result?.done()))
    }
}
