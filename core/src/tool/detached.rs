//! The context of work that outlives its call.

use std::sync::Arc;

use futures::future::BoxFuture;
use serde_json::{Map, Value};

use super::{CallScope, Question, Refusal, Tool, ToolContext, ToolError, ToolState};
use crate::permission::{Caller, Decision, Guard, Need, refusal};
use crate::skill::{Skill, SkillDefinition};

impl ToolContext {
    /// The context for work that goes on after the call, such as a background command.
    ///
    /// It does not keep the run alive, so it can be stored in the [conversation's state](Self::conversation_state). It
    /// has the call's rules, but no notes, skills or shared state, and [`Self::require`] has nobody to ask.
    #[must_use]
    pub fn detached(&self) -> Self {
        let scope = Detached {
            tool: self.tool.clone(),
            caller: self.caller().clone(),
            run_id: self.run_id().into(),
            guard: self.scope.guard().snapshot(),
            frame: self.frame().into(),
            call: self.call().into(),
            metadata: self.metadata(),
            conversation: self.conversation().map(Into::into),
            approved_reach: self.scope.approved_reach(),
            state: ToolState::default(),
        };
        Self { scope: Arc::new(scope), ..self.clone() }
    }
}

struct Detached {
    tool: Tool,
    caller: Caller,
    run_id: String,
    guard: Guard,
    frame: String,
    call: String,
    metadata: Map<String, Value>,
    conversation: Option<String>,
    approved_reach: Vec<String>,
    state: ToolState,
}

impl CallScope for Detached {
    fn caller(&self) -> &Caller {
        &self.caller
    }

    fn run_id(&self) -> &str {
        &self.run_id
    }

    fn call(&self) -> &str {
        &self.call
    }

    fn metadata(&self) -> Option<&Map<String, Value>> {
        Some(&self.metadata)
    }

    fn guard(&self) -> &Guard {
        &self.guard
    }

    fn frame(&self) -> &str {
        &self.frame
    }

    fn conversation(&self) -> Option<&str> {
        self.conversation.as_deref()
    }

    fn notes(&self, _: &str) -> Vec<Value> {
        Vec::new()
    }

    fn add_note(&self, _: String, _: Value) {}

    fn run_state(&self) -> &ToolState {
        &self.state
    }

    fn conversation_state(&self) -> &ToolState {
        &self.state
    }

    fn require(&self, needs: Vec<Need>, _: Option<String>) -> BoxFuture<'_, Result<(), ToolError>> {
        let verdict = self.guard.check(self.tool.traits(), &needs, false);
        let outcome = match verdict.decision {
            Decision::Allow => Ok(()),
            Decision::Ask if verdict.objections.iter().all(|it| self.approved_reach.contains(&it.subject)) => Ok(()),
            Decision::Ask => {
                let text = refusal(self.tool.name(), &verdict.objections);
                Err(Refusal(format!("{text}. Nobody is asked about work in the background.")).into())
            }
            Decision::Deny => Err(Refusal(refusal(self.tool.name(), &verdict.objections)).into()),
        };
        Box::pin(std::future::ready(outcome))
    }

    fn ask_user(&self, _: Vec<Question>) -> BoxFuture<'_, Result<Option<String>, ToolError>> {
        Box::pin(std::future::ready(Ok(None)))
    }

    fn approved_reach(&self) -> Vec<String> {
        self.approved_reach.clone()
    }

    fn skills(&self) -> Vec<Arc<Skill>> {
        Vec::new()
    }

    fn confine(&self, _: SkillDefinition) -> Result<SkillDefinition, ToolError> {
        Err("the call has ended, so it cannot make a skill".into())
    }

    fn add_skill(&self, _: Skill) {}
}
