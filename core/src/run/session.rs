use super::{Caller, Faults, Run, RunResult, Runtime};
use crate::Message;
use crate::journal::Recording;

/// A conversation: each turn is a run that continues the last. With a journal, a later process can pick it up.
///
/// ```
/// # use rolecast_core::{Runtime, ScriptedModel, model::Reply};
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let runtime = Runtime::builder(ScriptedModel::new([Reply::say("Hello."), Reply::say("Ada.")])).build()?;
/// let mut session = runtime.session();
/// for prompt in ["I am Ada.", "Who am I?"] {
///     let result = session.turn(prompt).await?;
///     session.keep(&result);
/// }
/// assert_eq!(session.messages().len(), 4);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Session {
    runtime: Runtime,
    caller: Caller,
    last_run: Option<String>,
    messages: Vec<Message>,
}

impl Session {
    pub(super) fn new(runtime: Runtime) -> Self {
        Self { runtime, caller: Caller::default(), last_run: None, messages: Vec::new() }
    }

    /// Says who the conversation is with.
    #[must_use]
    pub fn caller(self, caller: Caller) -> Self {
        Self { caller, ..self }
    }

    /// Picks up the conversation that led to, and includes, a journaled run.
    pub async fn after(self, run_id: &str) -> Result<Self, Faults> {
        let messages = self.runtime.conversation(run_id, &self.caller).await?;
        Ok(Self { last_run: Some(run_id.into()), messages, ..self })
    }

    /// Prepares the next turn. Each turn may use other skills.
    pub fn turn(&self, prompt: impl Into<String>) -> Run {
        let mut run = self.runtime.run(prompt).caller(self.caller.clone()).history(self.messages.clone());
        run.brief.after = self.last_run.clone();
        run
    }

    /// Makes a turn part of the conversation.
    pub fn keep(&mut self, result: &RunResult) {
        (self.last_run, self.messages) = (Some(result.run_id.clone()), result.messages.clone());
    }

    /// The conversation so far.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// The id of the last turn, which [`Session::after`] takes.
    pub fn last_run(&self) -> Option<&str> {
        self.last_run.as_deref()
    }
}

impl Runtime {
    /// The messages at the end of a run. Each turn stores only its own, so the chain is replayed from its start.
    pub(super) async fn conversation(&self, run_id: &str, caller: &Caller) -> Result<Vec<Message>, Faults> {
        let journal = self.0.journal.as_ref().ok_or("a kept conversation needs a journal on the runtime")?;
        let mut chain = indexmap::IndexSet::from([run_id.to_owned()]);
        while let Some(earlier) = Recording::new(journal.read(&chain[chain.len() - 1]).await?, false)?.brief.after {
            if !chain.insert(earlier) {
                return Err(format!("the journal is damaged: run {run_id} continues itself").into());
            }
        }
        let mut messages = Vec::new();
        for id in chain.into_iter().rev() {
            let mut run = self.replay(id).caller(caller.clone()).history(messages);
            run.unobserved = true;
            messages = run.finish().await?.messages;
        }
        Ok(messages)
    }
}
