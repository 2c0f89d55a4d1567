//! Claude Code's hooks, as middleware. Their outcomes are therefore journaled, and a replay runs none.

mod input;
mod reply;
mod run;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use rolecast_core::middleware::{AnswerStep, FrameInfo, ModelStep, TaskStep, ToolResult, ToolStep};
use rolecast_core::model::Cached;
use rolecast_core::{Address, CallStatus, Message, Middleware, Skill, Tool, ToolError, lock};
use rolecast_skills::{Hook, HookEvent};
use rolecast_tools::Workspace;
use serde_json::json;

use input::ShownCall;
use run::Occasion;

/// How many conversations are remembered as begun. After that, one that goes on counts as resumed.
const MAX_SESSIONS: usize = 10_000;

/// The hooks of one settings file, plugin or skill, which the user has agreed to.
pub(crate) struct HookSource {
    /// What messages call it.
    pub label: String,
    pub hooks: Vec<Hook>,
    /// Set if they run only in the frames that use this skill.
    pub skill: Option<Skill>,
    /// `CLAUDE_PROJECT_DIR`, if that is not the workspace.
    pub project: Option<PathBuf>,
    /// A plugin's folder, and the folder of its data.
    pub plugin: Option<(PathBuf, PathBuf)>,
    /// The folder of their scripts, which may be outside the workspace.
    pub scripts: Option<PathBuf>,
}

pub(crate) struct HookRunner {
    workspace: Workspace,
    /// Any tool of the workspace, through which a run's state is reached.
    tool: Tool,
    sources: Vec<HookSource>,
    /// The conversations that have had a turn in this process, each with the text of its `CLAUDE_ENV_FILE`.
    sessions: Mutex<HashMap<String, String>>,
}

/// What the hooks of one run remember between steps.
#[derive(Default)]
struct RunState {
    /// Each frame's latest request, for `transcript_path`.
    messages: HashMap<Address, Vec<Cached<Message>>>,
    compacting: HashSet<Address>,
    /// Why a hook has ended the run.
    halt: Option<String>,
}

impl HookRunner {
    /// None if there is nothing to run, so that such runs need no middleware.
    pub fn new(workspace: &Workspace, mut sources: Vec<HookSource>) -> Option<Self> {
        sources.retain(|source| !source.hooks.is_empty());
        sources.first()?;
        let tool = workspace.reading_tools().pop()?;
        Some(Self { workspace: workspace.clone(), tool, sources, sessions: Mutex::default() })
    }

    fn state(&self, frame: FrameInfo<'_>) -> Arc<Mutex<RunState>> {
        frame.context_for(&self.tool).run_state()
    }

    fn session_id(&self, frame: FrameInfo<'_>) -> String {
        frame.context_for(&self.tool).conversation().unwrap_or(frame.run_id).into()
    }

    fn remember(&self, frame: FrameInfo<'_>, messages: &[Cached<Message>]) {
        lock(&self.state(frame)).messages.insert(frame.address.clone(), messages.to_vec());
    }

    /// Why a session starts with this task, if one does.
    fn cause_of_start(&self, step: &TaskStep<'_>) -> Option<&'static str> {
        let mut sessions = lock(&self.sessions);
        if sessions.len() >= MAX_SESSIONS {
            sessions.clear();
        }
        let id = self.session_id(step.frame);
        let is_new_here = !sessions.contains_key(&id);
        sessions.entry(id).or_default();
        if step.earlier.is_empty() { Some("startup") } else { is_new_here.then_some("resume") }
    }

    /// The context that the hooks give. They cannot keep a session from starting.
    async fn start_session(&self, frame: FrameInfo<'_>, source: &str) -> Vec<String> {
        let occasion = Occasion::new(HookEvent::SessionStart, json!({ "source": source })).named([source]);
        let reply = self.run(frame, occasion).await;
        if !reply.exports.is_empty() {
            lock(&self.sessions).insert(self.session_id(frame), reply.exports);
        }
        reply.context
    }

    fn check_not_halted(&self, frame: FrameInfo<'_>) -> Result<(), ToolError> {
        lock(&self.state(frame)).halt.clone().map_or(Ok(()), |reason| Err(reason.into()))
    }
}

impl Middleware for HookRunner {
    async fn before_task(&self, step: &mut TaskStep<'_>) -> Result<(), ToolError> {
        let frame = step.frame;
        if !frame.address.is_root() {
            return Ok(());
        }
        self.remember(frame, step.earlier);
        if let Some(source) = self.cause_of_start(step) {
            self.start_session(frame, source).await.into_iter().for_each(|text| step.add_context(text));
        }
        let reply = self.run(frame, Occasion::new(HookEvent::UserPromptSubmit, json!({ "prompt": step.task }))).await;
        reply.check()?;
        reply.context.into_iter().for_each(|text| step.add_context(text));
        self.check_not_halted(frame)
    }

    async fn before_model(&self, step: &mut ModelStep<'_>) -> Result<(), ToolError> {
        let frame = step.frame;
        self.check_not_halted(frame)?;
        let state = self.state(frame);
        if step.is_summary {
            // One compaction may take several requests.
            if lock(&state).compacting.insert(frame.address.clone()) {
                let fields = json!({ "trigger": "auto", "custom_instructions": "" });
                self.run(frame, Occasion::new(HookEvent::PreCompact, fields).named(["auto"])).await.check()?;
            }
            return Ok(());
        }
        self.remember(frame, step.request().messages);
        let was_compacted = lock(&state).compacting.remove(frame.address);
        if was_compacted && frame.address.is_root() {
            self.start_session(frame, "compact").await.into_iter().for_each(|text| step.add_context(text));
        }
        Ok(())
    }

    async fn before_tool(&self, step: &mut ToolStep<'_>) -> Result<(), ToolError> {
        self.check_not_halted(step.frame)?;
        if let Some(exports) = lock(&self.sessions).get(&self.session_id(step.frame)).filter(|it| !it.is_empty()) {
            rolecast_tools::set_exports(&step.frame.context_for(&self.tool), exports);
        }
        let call = ShownCall::of(step);
        let reply = self.run(step.frame, Occasion::of_call(HookEvent::PreToolUse, &call)).await;
        reply.check()?;
        self.check_not_halted(step.frame)?;
        if let Some(input) = &reply.updated_input {
            call.apply(input, &mut step.arguments);
        }
        reply.asks.into_iter().for_each(|reason| step.ask(reason));
        reply.context.into_iter().for_each(|text| step.add_context(text));
        Ok(())
    }

    async fn after_tool(&self, step: &ToolStep<'_>, result: &mut ToolResult) -> Result<(), ToolError> {
        if result.status != CallStatus::Ok {
            return Ok(());
        }
        let call = ShownCall::of(step);
        let mut occasion = Occasion::of_call(HookEvent::PostToolUse, &call);
        occasion.fields["tool_response"] = call.response(&result.content);
        let reply = self.run(step.frame, occasion).await;
        // The call has been made, so a refusal can only be told to the model.
        for text in reply.refusals.iter().chain(&reply.context) {
            result.content += &format!("\n\n{text}");
        }
        Ok(())
    }

    async fn before_answer(&self, step: &mut AnswerStep<'_>) -> Result<(), ToolError> {
        let frame = step.frame;
        self.remember(frame, step.messages);
        let answer = step.messages.last().map_or("", |message| &message.content);
        let fields = json!({ "stop_hook_active": step.was_sent_back, "last_assistant_message": answer });
        let occasion = if frame.address.is_root() {
            Occasion::new(HookEvent::Stop, fields)
        } else {
            Occasion::new(HookEvent::SubagentStop, fields).named([frame.skill])
        };
        let reply = self.run(frame, occasion).await;
        let state = self.state(frame);
        let mut state = lock(&state);
        state.messages.remove(frame.address);
        match &state.halt {
            Some(reason) => frame.notify(reason),
            None => reply.refusals.into_iter().chain(reply.context).for_each(|text| step.send_back(text)),
        }
        Ok(())
    }
}
