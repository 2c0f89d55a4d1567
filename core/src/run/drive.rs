//! From a root frame to the run's result.

use std::sync::Arc;
use std::time::Instant;

use futures::future::{OptionFuture, join3};
use serde_json::Value;

use super::agent::{Agent, Tree};
use super::agent_loop::{FrameResult, Task};
use super::control::run_in_background;
use super::conversation::Conversation;
use super::handle::steer;
use super::{Run, RunHandle, Runtime, Steering};
use crate::effect::{Call, Frame};
use crate::error::ErrorKind;
use crate::helpers::{lock, random_id};
use crate::journal::StoredTurn;
use crate::model::{Cached, Messages};
use crate::report::{AttachedTranscript, CallStatus, Ending, EventKind, Limit, RunResult, Transcript, TurnId};
use crate::tool::Shield;

/// A run whose root frame is ready.
pub(super) struct Launched {
    pub root: Arc<Frame>,
    runtime: Runtime,
    tree: Tree,
    work: Work,
    steering: Option<Steering>,
    earlier: Arc<Transcript>,
    conversation: Conversation,
}

enum Work {
    Task(Task),
    Call(String, Value),
    Compaction(String),
}

impl Launched {
    pub fn new(run: Run, mut tree: Tree, root: Arc<Frame>, earlier: Arc<Transcript>) -> Box<Self> {
        let Run { runtime, spec, steering, .. } = run;
        if let Some(id) = spec.conversation {
            root.run.conversation.get_or_init(|| id);
        }
        tree.opening = spec.opening;
        tree.checks_output = spec.checks_output;
        tree.check_replaces_schema = spec.checks_output && spec.check_replaces_schema;
        let work = match spec.call {
            Some((tool, arguments)) => Work::Call(tool, arguments),
            None if spec.compacts => Work::Compaction(spec.prompt),
            None => {
                Work::Task(Task { prompt: spec.prompt, images: spec.images, documents: spec.documents, system: None })
            }
        };
        let conversation = Conversation::after(&earlier, spec.history);
        Box::new(Self { root, runtime, tree, work, steering, earlier, conversation })
    }

    pub async fn drive(mut self: Box<Self>) -> RunResult {
        let started = Instant::now();
        let shield = Shield(&self.root.run.tool_state);
        let children = self.tree.started_in_background.take();
        let mut agent = Agent::new(&self.tree, self.root.clone());
        let is_turn = self.root.run.conversation.get().is_some();
        let history = is_turn.then(|| self.conversation.messages.clone());
        // A run that is one call has no model to read a message.
        let steering = self.steering.take().filter(|_| matches!(self.work, Work::Task(_)));
        let handle = steering.as_ref().map(Steering::handle);
        let steering = steering.map(|steering| Box::pin(steer(Agent::new(&self.tree, self.root.clone()), steering)));
        let (work, conversation) = (self.work, &mut self.conversation);
        let root = async {
            let result = match work {
                Work::Task(task) => agent.work_as_root(conversation, task).await,
                Work::Compaction(prompt) => Box::pin(agent.compact_alone(conversation, prompt)).await,
                Work::Call(tool, arguments) => Box::pin(call_alone(&agent, tool, arguments)).await,
            };
            agent.tree.background.close_channel();
            handle.inspect(RunHandle::close);
            result
        };
        let background = children.map(|children| run_in_background(&self.tree, children));
        // Steering comes first, so that a message which was sent before the start is in the first request.
        let (_, result, _) = join3(OptionFuture::from(steering), root, OptionFuture::from(background)).await;
        shield.finish().await;
        let FrameResult { ending, content, output, waiting } = result;
        let mut result = RunResult {
            content,
            output,
            waiting,
            steps: self.conversation.replies,
            duration_ms: started.elapsed().as_millis().try_into().unwrap_or(u64::MAX),
            usage: *lock(&self.tree.usage),
            tool_calls: self.tree.take_calls(),
            ..RunResult::new(self.root.run.id.to_string(), ending)
        };
        result.usage += *lock(&self.root.run.retry_usage);
        if let Some(history) = history {
            Box::pin(end_turn(&self.runtime, &agent, &self.earlier, history, self.conversation, &mut result)).await;
        } else {
            let messages = Messages::unwrap_or_clone(self.conversation.messages);
            result.messages = messages.into_iter().map(Cached::into_inner).collect();
            if let Some(recorder) = &self.tree.recorder {
                Box::pin(recorder.end(&self.root, &mut result, None)).await;
            }
        }
        self.root.emit(|| EventKind::RunEnded { result: Box::new(result.clone()) });
        result
    }
}

/// Stores the turn's new messages with its end, and attaches the whole conversation to the result.
async fn end_turn(
    runtime: &Runtime,
    agent: &Agent<'_>,
    earlier: &Transcript,
    history: Messages,
    conversation: Conversation,
    result: &mut RunResult,
) {
    let root = &agent.frame;
    let mut transcript = Transcript {
        run_id: Some(result.run_id.clone()),
        conversation: root.run.conversation.get().cloned(),
        messages: conversation.messages,
        size: conversation.size,
        ..Transcript::default()
    };
    result.messages = transcript.to_vec();
    // A message that the model cannot take would otherwise make every later turn fail too.
    let was_refused = matches!(result.ending, Ending::Failed { .. } | Ending::Limit { limit: Limit::Context });
    if was_refused && !conversation.is_answered && !root.plan.planner.is_replay {
        transcript = Transcript { messages: history, size: earlier.size, is_rolled_back: true, ..transcript };
    }
    if let Some(recorder) = &agent.tree.recorder {
        let id = TurnId { run: result.run_id.clone(), ending: random_id() };
        let turn = StoredTurn::between(earlier, &transcript, id.ending.clone(), root.run.caller.id.clone());
        if recorder.end(root, result, Some(turn)).await {
            runtime.0.recent_turns.replace(earlier.stored_as.as_ref(), id.clone(), transcript.messages.clone());
            transcript.stored_as = Some(id);
        }
    }
    result.transcript = AttachedTranscript(Some(Arc::new(transcript)));
}

async fn call_alone(agent: &Agent<'_>, tool: String, arguments: Value) -> FrameResult {
    let result = agent.call(Call::new(agent.frame.address.call(1), tool, arguments)).await;
    let ending = match (result.status, result.stopped.map(|ending| *ending)) {
        (CallStatus::Ok, _) => Ending::Done,
        // The call's own text says which child failed, and holds the work of the others.
        (_, Some(Ending::Failed { kind, .. })) => Ending::failed(kind, &result.content),
        (_, Some(ending)) => ending,
        (CallStatus::Denied, None) => Ending::failed(ErrorKind::Forbidden, &result.content),
        (CallStatus::Error, None) => Ending::failed(ErrorKind::Other, &result.content),
    };
    let waiting = agent.all_waiting(&ending);
    FrameResult { ending, content: result.content, output: None, waiting }
}
