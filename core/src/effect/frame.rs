use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::OnceCell;

use super::equipment::Equipment;
use super::{CallResult, RunState};
use crate::error::ErrorKind;
use crate::model::{Model, Note};
use crate::plan::{FrameEnv, FramePlan, Toolbox};
use crate::report::{Address, Ending, Event, EventKind};
use crate::tool::{Tool, ToolError};

/// One skill at work: its plan, its model, and the tools that its hooks and servers bring.
pub(crate) struct Frame {
    pub run: Arc<RunState>,
    pub address: Address,
    pub plan: FramePlan,
    /// None where the effects are performed on other machines.
    pub model: Option<Arc<dyn Model>>,
    pub equipment: OnceCell<Result<Equipment, String>>,
    /// The notes of its finished calls, and of those in its history.
    pub notes: Mutex<Vec<Note>>,
    /// The frame that started this one, and how.
    pub origin: Option<(Arc<Frame>, ChildSpec)>,
    /// Set if the rules deny the skill, which they allowed when the frame began in an earlier process.
    is_revoked: bool,
}

/// How a frame comes from its parent.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ChildSpec {
    /// The tool that was called.
    pub tool: String,
    pub skill: String,
    /// Replaces the skill's own.
    pub output_schema: Option<Value>,
    /// The child's git worktree, as a folder of the parent's workspace.
    pub worktree: Option<String>,
}

impl Frame {
    pub fn root(run: Arc<RunState>, plan: FramePlan) -> Arc<Self> {
        let model = model_for(&run, &plan, run.services.model.as_ref());
        let equipment = OnceCell::new();
        Arc::new(Self {
            run,
            address: Address::root(),
            plan,
            model,
            equipment,
            notes: Mutex::default(),
            origin: None,
            is_revoked: false,
        })
    }

    /// The frame that an admitted call starts.
    pub fn child(self: &Arc<Self>, address: Address, spec: ChildSpec) -> Result<Arc<Self>, CallResult> {
        let planner = &self.plan.planner;
        let tool = self.control_tool(&spec.tool)?;
        let (skills, mut env) = self.plan.resolve_child(tool, &spec.skill, spec.output_schema.as_ref())?;
        if let Some(folder) = spec.worktree.as_ref().filter(|_| !planner.is_replay) {
            env = moved_to(env, folder).map_err(CallResult::error)?;
        }
        let plan = FramePlan::new(planner.clone(), skills, env, Some(&self.plan));
        let chosen = planner.delegate(&spec.skill).and_then(|delegate| delegate.model.clone());
        Ok(Arc::new(Self {
            run: self.run.clone(),
            address,
            model: chosen.or_else(|| model_for(&self.run, &plan, self.model.as_ref())),
            plan,
            equipment: OnceCell::new(),
            notes: Mutex::default(),
            is_revoked: !self.plan.may_call(tool, &spec.skill),
            origin: Some((self.clone(), spec)),
        }))
    }

    /// Fails if the frame may start no further effect. What it finished earlier still counts.
    pub fn check_may_work(&self) -> Result<(), Ending> {
        self.run.check_not_halted()?;
        match &self.origin {
            Some((_, spec)) if self.is_revoked => {
                Err(Ending::failed(ErrorKind::Forbidden, format!("the policy now denies Skill({})", spec.skill)))
            }
            Some((parent, _)) => parent.check_may_work(),
            None => Ok(()),
        }
    }

    /// The tool that a call means, whether or not the frame may use it.
    pub fn tool(&self, name: &str) -> Option<&Tool> {
        let equipment = self.equipment.get().and_then(|equipment| equipment.as_ref().ok());
        let own = equipment.and_then(|equipment| equipment.tools.iter().find(|tool| tool.name() == name));
        own.or_else(|| self.plan.tool(name))
    }

    pub fn control_tool(&self, name: &str) -> Result<&Tool, CallResult> {
        self.plan.tool(name).ok_or_else(|| CallResult::error(format!("There is no tool named '{name}'.")))
    }

    pub fn emit(&self, kind: impl FnOnce() -> EventKind) {
        self.emit_as(false, kind);
    }

    /// `recalled` says that the event comes from the journal, and does not happen now.
    pub fn emit_as(&self, recalled: bool, kind: impl FnOnce() -> EventKind) {
        self.run.emit(|| Event {
            run_id: self.run.id.clone(),
            frame: self.address.clone(),
            skill: self.plan.guard.skill.clone(),
            recalled,
            kind: kind(),
        });
    }
}

/// The skill's tier as the runtime maps it, or else as the caller's model does, or else the caller's model.
fn model_for(run: &RunState, plan: &FramePlan, callers: Option<&Arc<dyn Model>>) -> Option<Arc<dyn Model>> {
    let Some(tier) = &plan.skills.whole.skill.model else { return callers.cloned() };
    let mapped = run.services.tiers.get(tier).cloned();
    mapped.or_else(|| callers?.tier(tier)).or_else(|| callers.cloned())
}

/// The same environment, with a folder of the workspace as its whole workspace.
fn moved_to(env: FrameEnv, folder: &str) -> Result<FrameEnv, ToolError> {
    let Some(workspace) = env.tools.workspace() else { return Ok(env) };
    let root = workspace.join(folder);
    let moved: Result<Vec<_>, _> = env.tools.iter().map(|tool| tool.moved_to(&root)).collect();
    let tools = Arc::new(Toolbox::new(moved?));
    Ok(FrameEnv { anchor: tools.workspace(), tools, ..env })
}
