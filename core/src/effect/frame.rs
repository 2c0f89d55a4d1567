use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use super::equipment::Equipment;
use super::{CallResult, RunState};
use crate::error::ErrorKind;
use crate::helpers::lock;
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
    pub equipment: OnceCell<Result<Equipment, Ending>>,
    /// The notes of its finished calls, and of those in its history.
    pub notes: Mutex<Vec<Note>>,
    pub origin: Option<Box<Origin>>,
    /// Set in a background child and below it. Its parent stops it with this.
    pub stop: Option<CancellationToken>,
    /// Set if the rules deny the skill, which they allowed when the frame began in an earlier process.
    is_revoked: bool,
}

pub(crate) struct Origin {
    /// The frame that started this one, or that handed off to it.
    pub frame: Arc<Frame>,
    pub call: Address,
    pub spec: ChildSpec,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum ChildMode {
    #[default]
    Foreground,
    Background,
    /// The new frame takes the place, and so the address, of the one that starts it.
    Handoff,
    /// The new frame is the same one, which a skill has joined.
    Activation,
}

impl ChildMode {
    /// Whether the new frame works at the address of the earlier one.
    pub fn is_in_place(self) -> bool {
        matches!(self, Self::Handoff | Self::Activation)
    }
}

/// How a frame comes from another.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct ChildSpec {
    pub mode: ChildMode,
    /// What its parent calls it, if not by its skill.
    pub name: Option<String>,
    /// A tier or alias in place of the skill's.
    pub model: Option<String>,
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
        let model = model_for(
            &run,
            plan.skills.whole.skill.model.as_deref(),
            run.own_model.as_ref().or(run.services.model.as_ref()),
        );
        let equipment = OnceCell::new();
        Arc::new(Self {
            run,
            address: Address::root(),
            plan,
            model,
            equipment,
            notes: Mutex::default(),
            origin: None,
            stop: None,
            is_revoked: false,
        })
    }

    /// The frame that an admitted call starts.
    pub fn child(self: &Arc<Self>, call: Address, spec: ChildSpec) -> Result<Arc<Self>, CallResult> {
        let planner = &self.plan.planner;
        let tool = self.control_tool(&spec.tool)?;
        if spec.mode == ChildMode::Activation {
            return self.joined(tool, call, spec);
        }
        let (skills, mut env) = self.plan.resolve_child(tool, &spec.skill, spec.output_schema.as_ref())?;
        if let Some(folder) = spec.worktree.as_ref().filter(|_| !planner.is_replay) {
            env = moved_to(env, folder).map_err(CallResult::error)?;
        }
        let (plan, address) = match spec.mode {
            ChildMode::Handoff => (self.plan.successor(skills, env), self.address.clone()),
            _ => (FramePlan::new(planner.clone(), skills, env, Some(&self.plan)), call.clone()),
        };
        let stop = match (&self.stop, spec.mode) {
            (Some(stop), ChildMode::Background) => Some(stop.child_token()),
            (None, ChildMode::Background) => Some(CancellationToken::new()),
            (stop, _) => stop.clone(),
        };
        let chosen = planner.delegate(&spec.skill).and_then(|delegate| delegate.model.clone());
        let tier = spec.model.as_deref().or(plan.skills.whole.skill.model.as_deref());
        Ok(Arc::new(Self {
            run: self.run.clone(),
            address,
            model: chosen.or_else(|| model_for(&self.run, tier, self.model.as_ref())),
            plan,
            equipment: OnceCell::new(),
            notes: Mutex::default(),
            stop,
            is_revoked: !self.plan.may_call(tool, &spec.skill),
            origin: Some(Box::new(Origin { frame: self.clone(), call, spec })),
        }))
    }

    fn joined(self: &Arc<Self>, tool: &Tool, call: Address, spec: ChildSpec) -> Result<Arc<Self>, CallResult> {
        let skills = self.plan.resolve_activation(tool, &spec.skill)?;
        Ok(Arc::new(Self {
            run: self.run.clone(),
            address: self.address.clone(),
            model: self.model.clone(),
            plan: self.plan.joined_by(&[skills]),
            equipment: OnceCell::new(),
            notes: Mutex::new(lock(&self.notes).clone()),
            stop: self.stop.clone(),
            is_revoked: self.plan.policy_denies_activation(tool, &spec.skill),
            origin: Some(Box::new(Origin { frame: self.clone(), call, spec })),
        }))
    }

    /// This frame as it was before its latest activation.
    pub fn before_activation(&self) -> Option<&Self> {
        let origin = self.origin.as_deref().filter(|origin| origin.spec.mode == ChildMode::Activation)?;
        Some(&origin.frame)
    }

    /// The origins of this frame and of each before it, back to the root's first skill.
    pub fn lineage(&self) -> impl Iterator<Item = &Origin> {
        std::iter::successors(self.origin.as_deref(), |origin| origin.frame.origin.as_deref())
    }

    /// How its parent started it, whatever hand-offs and activations there have been since.
    pub fn as_child(&self) -> Option<&Origin> {
        self.lineage().find(|origin| !origin.spec.mode.is_in_place())
    }

    pub fn is_in_background(&self) -> bool {
        self.as_child().is_some_and(|origin| origin.spec.mode == ChildMode::Background)
    }

    /// Where the work before its first request happens. A successor's is under the call that handed off to it.
    pub fn start_up(&self) -> Address {
        match self.origin.as_deref() {
            Some(origin) if origin.spec.mode == ChildMode::Handoff => origin.call.part(0),
            Some(origin) if origin.spec.mode == ChildMode::Activation => origin.frame.start_up(),
            _ => self.address.start_up(),
        }
    }

    /// Whether the runtime or this frame's model has a model for a tier or alias.
    pub fn knows_tier(&self, tier: &str) -> bool {
        self.run.tier(tier).is_some() || self.model.as_ref().is_none_or(|model| model.tier(tier).is_some())
    }

    /// Fails if the frame may start no further effect. What it finished earlier still counts.
    pub fn check_may_work(&self) -> Result<(), Ending> {
        self.run.check_not_halted()?;
        if self.stop.as_ref().is_some_and(CancellationToken::is_cancelled) {
            return Err(Ending::Cancelled);
        }
        let mut frame = self;
        while let Some(origin) = &frame.origin {
            if frame.is_revoked {
                let message = format!("the policy now denies Skill({})", origin.spec.skill);
                return Err(Ending::failed(ErrorKind::Forbidden, message));
            }
            frame = &origin.frame;
        }
        Ok(())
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

/// The tier as the runtime maps it, or else as the caller's model does, or else the caller's model.
fn model_for(run: &RunState, tier: Option<&str>, callers: Option<&Arc<dyn Model>>) -> Option<Arc<dyn Model>> {
    let Some(tier) = tier else { return callers.cloned() };
    let mapped = run.tier(tier).cloned();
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
