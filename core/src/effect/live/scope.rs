//! Answers what a running tool asks through its `ToolContext`.

use std::sync::{Arc, Mutex};

use futures::future::BoxFuture;
use serde_json::{Map, Value};

use crate::effect::{Call, Frame};
use crate::helpers::lock;
use crate::model::Note;
use crate::permission::{Access, Caller, Guard, Need};
use crate::plan::CatalogEntry;
use crate::report::EventKind;
use crate::skill::{Scope, Skill, SkillDefinition};
use crate::tool::{Approved, CallScope, Declined, Preview, Question, Refusal, Tool, ToolContext, ToolError, ToolState};

pub(super) struct LiveCall {
    pub frame: Arc<Frame>,
    pub call: Arc<Call>,
    pub tool: Tool,
    pub new_notes: Mutex<Vec<Note>>,
}

impl LiveCall {
    pub fn new(frame: &Arc<Frame>, call: &Arc<Call>, tool: &Tool) -> Arc<Self> {
        Arc::new(Self { frame: frame.clone(), call: call.clone(), tool: tool.clone(), new_notes: Mutex::default() })
    }

    pub fn context(self: &Arc<Self>, approved: Approved) -> ToolContext {
        ToolContext { scope: self.clone(), tool: self.tool.clone(), approved }
    }
}

impl Frame {
    /// The view that a call of `tool` would have, for work that the frame does outside any call.
    pub fn context_for(self: &Arc<Self>, tool: &Tool) -> ToolContext {
        let call = Arc::new(Call::new(self.start_up(), tool.name(), Value::Null));
        LiveCall::new(self, &call, tool).context(Approved::default())
    }
}

impl CallScope for LiveCall {
    fn caller(&self) -> &Caller {
        &self.frame.run.caller
    }

    fn run_id(&self) -> &str {
        &self.frame.run.id
    }

    fn call(&self) -> &str {
        &self.call.address
    }

    fn metadata(&self) -> Option<&Map<String, Value>> {
        Some(&self.frame.plan.planner.context.as_ref()?.metadata)
    }

    fn guard(&self) -> &Guard {
        &self.frame.plan.guard
    }

    fn frame(&self) -> &str {
        &self.frame.address
    }

    fn conversation(&self) -> Option<&str> {
        self.frame.run.conversation.get().map(String::as_str)
    }

    fn notes(&self, key: &str) -> Vec<Value> {
        lock(&self.frame.notes).iter().filter(|note| note.0 == key).map(|(_, value)| value.clone()).collect()
    }

    fn add_note(&self, key: String, value: Value) {
        lock(&self.new_notes).push((key, value));
    }

    fn report_progress(&self, text: String) {
        let frame = &self.frame;
        frame.emit(|| EventKind::CallProgress { call: self.call.address.clone(), text: frame.run.redacted(text) });
    }

    fn run_state(&self) -> &ToolState {
        &self.frame.run.tool_state
    }

    fn conversation_state(&self) -> &ToolState {
        self.frame.run.session_state.as_deref().unwrap_or(self.run_state())
    }

    fn require(&self, needs: Vec<Need>, preview: Option<String>) -> BoxFuture<'_, Result<(), ToolError>> {
        Box::pin(async move {
            let preview = preview.map(|text| Arc::new(move || text.clone()) as Preview);
            match self.frame.permit(&self.call, self.tool.traits(), &needs, preview).await {
                Ok(_) => Ok(()),
                Err(result) if result.stopped.is_some() => Err(result.into()),
                Err(result) => Err(Refusal(result.content).into()),
            }
        })
    }

    fn confirm(&self, access: Access, preview: String) -> BoxFuture<'_, bool> {
        Box::pin(async move {
            let run = &self.frame.run;
            if run.waits || run.services.approver.is_none() {
                return false;
            }
            let needs = [Need::incidental(access)];
            let preview: Preview = Arc::new(move || preview.clone());
            self.frame.permit(&self.call, self.tool.traits(), &needs, Some(preview)).await.is_ok()
        })
    }

    fn ask_user(&self, questions: Vec<Question>) -> BoxFuture<'_, Result<Option<String>, ToolError>> {
        Box::pin(async {
            match self.frame.ask_user(&self.call, questions).await {
                Err(result) if result.stopped.is_none() => Err(Declined(result.content).into()),
                answer => Ok(answer?),
            }
        })
    }

    fn waits(&self) -> bool {
        self.frame.run.waits
    }

    fn approved_reach(&self) -> Vec<String> {
        lock(&self.frame.run.approvals).reach_of(&self.guard().skill)
    }

    fn skills(&self) -> Vec<Arc<Skill>> {
        self.frame.plan.callable_skills().iter().map(|entry| entry.skill.clone()).collect()
    }

    fn confine(&self, definition: SkillDefinition) -> Result<SkillDefinition, ToolError> {
        Ok(self.frame.plan.confine(definition)?)
    }

    fn add_skill(&self, skill: Skill) {
        let entry = CatalogEntry::new(skill);
        self.frame.plan.planner.add(entry.clone());
        if entry.skill.scope != Scope::Run {
            self.frame.run.services.add_skill(entry.clone());
        }
        self.frame.emit(|| EventKind::SkillCreated { name: entry.skill.name.clone(), scope: entry.skill.scope });
    }
}
