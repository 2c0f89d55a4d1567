//! Leads a small model through its work, one checked step at a time.

mod checks;
mod examples;
mod lack;
mod menu;
mod questions;
mod step;
#[cfg(test)]
mod tests;
mod transcript;

use std::sync::Arc;

use rolecast_core::Model;
use rolecast_core::model::{BoxFuture, Cached, Delta, Message, ModelError, Progress, Reply, Request, ToolCall, Usage};
use serde::Deserialize;
use serde_json::{Value, json};

use checks::Task;
use lack::Lack;
use menu::Menu;
use questions::Need;
use step::{Action, Step};

/// A call that has been made already is tried again with this much chance in it.
const TEMPERATURE_AFTER_REPEAT: f64 = 0.7;
const TRY_ANOTHER: &str = "I have made that call already, and it would give the same result. I go on in another way.";
const NO_TOOL_NEEDED: &str = "This needs no file and no command, so I answer it myself.";
const NO_TOOL_FITS: &str = "No tool gives what the user asks for, so I answer without one.";

/// A model of a few billion parameters, with the help that it needs to use tools.
///
/// It is shown few tools, in short words and with examples. It then chooses between a call and the answer, under a
/// schema, so its server must enforce schemas. It may not answer while the job is not done: it goes on, or the request
/// fails. A request without tools passes through as it is.
pub struct Guided(Arc<dyn Model>);

impl Guided {
    /// Guides this model. A large one does better without.
    pub fn new(model: impl Model) -> Self {
        Self(Arc::new(model))
    }
}

impl Model for Guided {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn context_window(&self) -> Option<u64> {
        self.0.context_window()
    }

    fn secrets(&self) -> Vec<String> {
        self.0.secrets()
    }

    fn complete<'a>(
        &'a self,
        request: Request<'a>,
        progress: Progress<'a>,
    ) -> BoxFuture<'a, Result<Reply, ModelError>> {
        if request.tools.is_empty() {
            return self.0.complete(request, progress);
        }
        let menu = Menu::of(request.tools, request.messages);
        let system = Cached::new(transcript::system(&menu, request.system));
        let messages = transcript::messages(request.messages);
        let turn = Turn { model: &*self.0, request, progress, menu, system, messages, latest: Usage::default() };
        Box::pin(turn.take())
    }
}

/// The requests that make one reply.
struct Turn<'a> {
    model: &'a dyn Model,
    request: Request<'a>,
    progress: Progress<'a>,
    menu: Menu,
    system: Cached<String>,
    messages: Vec<Cached<Message>>,
    /// The usage of the latest request that held the conversation. The runtime takes that for its size.
    latest: Usage,
}

impl Turn<'_> {
    async fn take(mut self) -> Result<Reply, ModelError> {
        let task = Task::of(self.request.messages);
        let Some(step) = self.decide(&task).await? else {
            let message = Message::assistant("", Vec::new());
            return Ok(Reply { message, usage: self.latest, truncated: true });
        };
        (self.progress)(Delta::Reasoning(&step.thought));
        let mut reply = match step.action {
            Action::Call => {
                Reply { message: Message::assistant("", step.calls()), usage: self.latest, truncated: false }
            }
            Action::Answer => self.answer(&step).await?,
        };
        transcript::keep_thought(&mut reply.message, step.thought);
        Ok(reply)
    }

    /// The next step. None if the model ran out of room.
    async fn decide(&mut self, task: &Task<'_>) -> Result<Option<Step>, ModelError> {
        task.check_gets_on()?;
        if let Some(lack) = task.next_move(&self.menu) {
            return self.make_up(task, lack).await;
        }
        let Some(step) = self.free_step(task).await? else { return Ok(None) };
        let calls = step.calls();
        let lack = match calls.first() {
            Some(_) if task.is_untouched() && !self.fits(task, &calls).await? => {
                return Ok(Some(Step::answer(NO_TOOL_FITS)));
            }
            Some(call) if self.is_needless(task, call).await? => return Ok(Some(Step::answer(NO_TOOL_NEEDED))),
            Some(call) => task.better_than(call, &self.menu),
            None => self.lack(task, &step.thought).await?,
        };
        let Some(lack) = lack else { return Ok(Some(step)) };
        self.make_up(task, lack).await
    }

    /// A step that makes up for a lack.
    async fn make_up(&mut self, task: &Task<'_>, lack: Lack) -> Result<Option<Step>, ModelError> {
        task.check_may_go_on(lack)?;
        let calls = self.menu.calls_among(lack.tools(), &task.choices(lack), task.has_read());
        let (thought, temperature) = task.reminder(lack);
        self.step(step::schema(Some(&thought), &calls, false), temperature).await
    }

    /// The step that the model chooses itself, short of repeating a call.
    async fn free_step(&mut self, task: &Task<'_>) -> Result<Option<Step>, ModelError> {
        let calls = self.menu.calls(task.has_read());
        let step = self.step(step::schema(None, &calls, true), 0.0).await?;
        if !step.as_ref().is_some_and(|step| task.has_made(&step.calls())) {
            return Ok(step);
        }
        let again = self.step(step::schema(Some(TRY_ANOTHER), &calls, true), TEMPERATURE_AFTER_REPEAT).await?;
        Ok(again.filter(|step| !task.has_made(&step.calls())).or_else(|| Some(Step::answer(TRY_ANOTHER))))
    }

    async fn step(&mut self, schema: Value, temperature: f64) -> Result<Option<Step>, ModelError> {
        let reply = self.ask(Some(&schema), Some(temperature), &|_| {}).await?;
        if reply.truncated { Ok(None) } else { parse(&reply).map(Some) }
    }

    /// What must still happen before the task can be called done.
    async fn lack(&self, task: &Task<'_>, thought: &str) -> Result<Option<Lack>, ModelError> {
        if let Some(lack) = task.loose_end(thought, &self.menu) {
            return Ok(Some(lack));
        }
        if !task.could_lack(&self.menu) {
            return Ok(None);
        }
        Ok(task.lack(self.need(task).await?, &self.menu))
    }

    async fn need(&self, task: &Task<'_>) -> Result<Need, ModelError> {
        Ok(self.consult::<questions::Job>(questions::job(task.text)).await?.need())
    }

    /// A small model searches the workspace for the capital of a country. With no skill to follow and nothing to go
    /// on from, the request alone says whether tools are of use.
    async fn is_needless(&self, task: &Task<'_>, call: &ToolCall) -> Result<bool, ModelError> {
        let is_bare = task.is_untouched()
            && self.menu.has_only_everyday_tools()
            && transcript::skill_in(self.request.system).is_empty();
        Ok(is_bare && !task.names_file_of(call) && self.need(task).await? == Need::Nothing)
    }

    /// A small model calls its only tool whatever it is asked. Among several, a call may prepare for another.
    async fn fits(&self, task: &Task<'_>, calls: &[ToolCall]) -> Result<bool, ModelError> {
        let Some(tool) = self.menu.only_tool().filter(|_| calls.len() == 1) else { return Ok(true) };
        let fit: questions::Fit = self.consult(questions::fit(task.text, tool)).await?;
        Ok(fit.same)
    }

    /// Asks a short question apart from the conversation.
    async fn consult<T: for<'de> Deserialize<'de>>(&self, question: questions::Question) -> Result<T, ModelError> {
        let (system, messages) = (Cached::new(question.system.into()), [Cached::new(Message::user(question.text))]);
        let mut request = self.request;
        (request.system, request.tools, request.messages) = (&system, &[], &messages);
        request.temperature = Some(0.0);
        request.output_schema = Some(&question.schema);
        let reply = self.model.complete(request, &|_| {}).await?;
        (self.progress)(Delta::Spent(reply.usage));
        parse(&reply)
    }

    async fn answer(&mut self, step: &Step) -> Result<Reply, ModelError> {
        self.messages.extend(transcript::before_answer(&step.thought, &transcript::skill_in(self.request.system)));
        // Chance makes a small model stray from what it has found.
        let (output_schema, temperature) = (self.request.output_schema, self.request.temperature.or(Some(0.0)));
        let mut reply = self.ask(output_schema, temperature, self.progress).await?;
        if output_schema.is_none() && step::is_step(&reply.message.content) {
            (self.progress)(Delta::Retry("the model wrote a step in place of its answer"));
            let schema = step::object(json!({ "answer": { "type": "string" } }));
            reply = self.ask(Some(&schema), temperature, &|_| {}).await?;
            reply.message.content = parse::<Value>(&reply)?["answer"].as_str().unwrap_or_default().into();
            (self.progress)(Delta::Text(&reply.message.content));
        }
        Ok(Reply { message: Message::assistant(reply.message.content, Vec::new()), ..reply })
    }

    async fn ask(
        &mut self,
        schema: Option<&Value>,
        temperature: Option<f64>,
        progress: Progress<'_>,
    ) -> Result<Reply, ModelError> {
        (self.progress)(Delta::Spent(std::mem::take(&mut self.latest)));
        let mut request = self.request;
        (request.system, request.tools, request.messages) = (&self.system, &[], &self.messages);
        request.temperature = temperature;
        request.output_schema = schema;
        let reply = self.model.complete(request, progress).await?;
        self.latest = reply.usage;
        Ok(reply)
    }
}

fn parse<T: for<'de> Deserialize<'de>>(reply: &Reply) -> Result<T, ModelError> {
    serde_json::from_str(&reply.message.content).map_err(|error| {
        ModelError::new(format!("a guided model must keep to a JSON Schema, and this one did not: {error}"))
    })
}
