use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use indexmap::IndexMap;
use tokio::sync::{OnceCell, OwnedSemaphorePermit};

use super::equipment::Equipment;
use super::{Event, EventKind, Plan, Tree};
use crate::control::{self, Control};
use crate::model::{Cached, ToolSpec};
use crate::permission::{Access, Decision, Grant, Guard, Layer, Need, Rule, canonical_tool_name};
use crate::skill::Entry;
use crate::tool::Body;
use crate::{Kind, Model, Policy, Tool, ToolError, lock};

/// Tools by name, with the runtime's own after the application's.
#[derive(Default)]
pub(crate) struct Toolbox(IndexMap<String, Tool>);

impl Toolbox {
    pub fn new(tools: impl IntoIterator<Item = Tool>) -> Self {
        let mut all: IndexMap<_, _> = tools.into_iter().map(|tool| (tool.name().to_owned(), tool)).collect();
        for tool in control::tools() {
            all.entry(tool.name().into()).or_insert_with(|| tool.clone());
        }
        Self(all)
    }

    pub fn with(self: &Arc<Self>, more: &[Tool]) -> Arc<Self> {
        if more.is_empty() { self.clone() } else { Arc::new(Self::new(self.iter().chain(more).cloned())) }
    }

    pub fn get(&self, name: &str) -> Option<&Tool> {
        self.0.get(name).or_else(|| self.0.get(canonical_tool_name(name)))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Tool> + Clone {
        self.0.values()
    }

    pub fn workspace(&self) -> Option<Arc<Path>> {
        self.iter().find_map(Tool::workspace).cloned()
    }
}

/// What a frame hands down to its children.
#[derive(Clone)]
pub(crate) struct Setting {
    pub tools: Arc<Toolbox>,
    pub model: Arc<dyn Model>,
    pub policies: Vec<(Layer, Arc<Policy>)>,
    pub anchor: Option<Arc<Path>>,
    pub max_steps: Option<u32>,
    /// What a frame without a skill is called.
    pub unnamed: &'static str,
    /// A skill above the frame that the policy has denied since the run began.
    pub revoked: Option<Arc<str>>,
}

impl Setting {
    /// The setting of a child, with what the run says of that delegate.
    pub fn for_delegate(&self, tree: &Tree, skill: &str) -> Self {
        let mut setting = Self { max_steps: None, unnamed: control::GENERAL, ..self.clone() };
        if let Some(delegate) = tree.delegates.iter().find(|delegate| delegate.name == skill) {
            setting.tools = delegate.tools.clone().unwrap_or(setting.tools);
            setting.anchor = setting.anchor.or_else(|| setting.tools.workspace());
            setting.policies.extend(delegate.policy.clone().map(|policy| (Layer::Delegate, policy)));
            setting.max_steps = delegate.max_steps;
        }
        setting
    }

    /// The same setting with a folder of the workspace as its whole workspace.
    pub fn moved_to(&self, folder: &str) -> Result<Self, ToolError> {
        let Some(root) = self.tools.workspace().map(|workspace| workspace.join(folder)) else {
            return Ok(self.clone());
        };
        let tools = self.tools.iter().map(|tool| tool.moved_to(&root)).collect::<Result<Vec<_>, _>>()?;
        let tools = Arc::new(Toolbox::new(tools));
        Ok(Self { anchor: tools.workspace(), tools, ..self.clone() })
    }
}

/// One skill at work, with its own grant and depth.
pub(crate) struct Frame {
    pub tree: Arc<Tree>,
    pub path: Arc<str>,
    pub depth: u32,
    pub plan: Plan,
    pub setting: Setting,
    pub guard: Guard,
    pub max_steps: u32,
    /// The instructions that `load_skill` brought, by skill.
    pub loaded: Mutex<IndexMap<String, String>>,
    pub equipment: OnceCell<Result<Equipment, String>>,
    /// Skills of the kind `tool` that the frame may call.
    tool_skills: OnceLock<Vec<Arc<Entry>>>,
    seat: Mutex<Option<OwnedSemaphorePermit>>,
}

impl Frame {
    pub fn activate(
        tree: Arc<Tree>,
        path: Arc<str>,
        plan: Plan,
        mut setting: Setting,
        caller: Option<&Frame>,
    ) -> Arc<Self> {
        let (shared, skill) = (&tree.shared, &plan.whole.skill);
        let delegate = tree.delegates.iter().find(|delegate| caller.is_some() && delegate.name == skill.name);
        let chosen = delegate.and_then(|delegate| delegate.model.as_ref());
        if let Some(model) = chosen.or_else(|| shared.models.get(skill.model.as_ref()?)) {
            setting.model = model.clone();
        }

        let mut grant = Grant::default();
        for part in &plan.parts {
            let (declared, disallowed) = tree.rules_of(part);
            grant
                .declared
                .extend(declared.iter().chain(shared.grants.get(&part.skill.name).into_iter().flatten()).cloned());
            grant.disallowed.extend_from_slice(disallowed);
            grant.folders.extend(part.skill.folder.clone());
        }
        // The remedy that a refusal shows names the frame, which may be several skills.
        grant
            .declared
            .extend(shared.grants.get(&skill.name).into_iter().flatten().filter(|_| plan.parts.len() != 1).cloned());
        grant.delegates =
            plan.delegates.iter().map(|entry| Rule::for_tool(control::delegate_tool(entry).name())).collect();
        if skill.tools.is_none() && skill.allowed_tools.is_none() {
            let given_tools = delegate.and_then(|delegate| delegate.tools.as_ref());
            let own = given_tools
                .into_iter()
                .flat_map(|tools| tools.iter())
                .filter(|tool| matches!(tool.body(), Body::Effect(_)));
            grant.declared.extend(own.map(|tool| Rule::for_tool(tool.name())));
            grant.declared.extend(caller.is_none().then(|| Rule::for_tool("*")));
            grant.inherited = caller.map(|caller| caller.guard.grant.clone());
        }
        grant.direct = shared.direct.clone().filter(|_| caller.is_none());

        let guard = Guard {
            skill: skill.name.as_str().into(),
            folders: Mutex::new(grant.folders.clone()),
            grant: Arc::new(grant),
            policies: setting.policies.clone(),
            anchor: setting.anchor.clone(),
            has_files: plan.parts.iter().any(|part| part.skill.has_files),
        };
        let max_steps = skill.max_steps.into_iter().chain(setting.max_steps).fold(tree.limits.max_steps, u32::min);
        let (depth, (loaded, equipment, tool_skills, seat)) =
            (caller.map_or(0, |caller| caller.depth + 1), Default::default());
        Arc::new(Self { tree, path, depth, plan, setting, guard, max_steps, loaded, equipment, tool_skills, seat })
    }

    pub fn emit(&self, kind: impl FnOnce() -> EventKind) {
        self.emit_as(false, kind);
    }

    pub fn emit_as(&self, recalled: bool, kind: impl FnOnce() -> EventKind) {
        let (tree, skill) = (&self.tree, &self.guard.skill);
        tree.emit(|| Event {
            run_id: tree.id.clone(),
            frame: self.path.clone(),
            skill: skill.clone(),
            recalled,
            kind: kind(),
        });
    }

    /// The tool that a call means, whether or not the frame may use it.
    pub fn tool(&self, name: &str) -> Option<Tool> {
        let equipped = self.equipment.get().and_then(|equipment| equipment.as_ref().ok());
        let own = equipped.into_iter().flat_map(|equipment| &equipment.tools).find(|tool| tool.name() == name);
        let delegate = || {
            let mut tools = self.delegates().map(|entry| control::delegate_tool(entry));
            name.starts_with("delegate_").then(|| tools.find(|tool| tool.name() == name)).flatten()
        };
        let aliased =
            || self.setting.tools.get(self.tree.stored_aliases.get(name).or(self.tree.shared.aliases.get(name))?);
        own.or_else(delegate).or_else(|| self.setting.tools.get(name)).or_else(aliased).cloned()
    }

    /// The tools that the model is shown: those that it could use, with the frame's `own` ahead of the runtime's.
    pub fn offered(&self, own: &[Tool]) -> Vec<Cached<ToolSpec>> {
        let registered = self.setting.tools.iter().filter(|tool| own.iter().all(|own| own.name() != tool.name()));
        let delegates = self.delegates().map(|entry| control::delegate_tool(entry));
        let usable = own.iter().chain(registered).chain(delegates).filter(|tool| self.is_offered(tool));
        usable.map(|tool| tool.spec().clone()).collect()
    }

    pub fn is_offered(&self, tool: &Tool) -> bool {
        let useful = || match tool.body() {
            Body::Effect(_) | Body::Control(Control::Batch) => true,
            Body::Control(control) if control.spawns() && self.depth >= self.tree.limits.max_depth => false,
            Body::Control(Control::Delegate(skill)) => self.may_call(tool, skill),
            Body::Control(Control::Task | Control::ParallelTask | Control::Team)
                if self.may_call(tool, control::GENERAL) =>
            {
                true
            }
            Body::Control(_) => self.tree.skills().iter().any(|entry| self.may_invoke(tool, entry)),
        };
        self.guard.could_run(tool) && useful()
    }

    /// The declared delegates, then the skills that are offered as tools without being declared.
    pub fn delegates(&self) -> impl Iterator<Item = &Arc<Entry>> {
        let tool_skills = self.tool_skills.get_or_init(|| {
            let declared = |entry: &Arc<Entry>| self.plan.delegates.iter().any(|other| Arc::ptr_eq(entry, other));
            let mut skills = if self.guard.offers("delegate_") { self.tree.skills() } else { Vec::new() };
            skills.retain(|entry| {
                entry.skill.kind == Kind::Tool
                    && !declared(entry)
                    && self.may_invoke(control::delegate_tool(entry), entry)
            });
            skills
        });
        self.plan.delegates.iter().chain(tool_skills)
    }

    /// The skills that the model may pick by name, through any tool.
    pub fn callable_skills(&self) -> Vec<Arc<Entry>> {
        let by_name = |tool: &&Tool| matches!(tool.body(), Body::Control(control) if control.takes_any_skill());
        let tools: Vec<_> = self.setting.tools.iter().filter(by_name).filter(|tool| self.is_offered(tool)).collect();
        let mut skills = if tools.is_empty() { Vec::new() } else { self.tree.skills() };
        skills.retain(|entry| tools.iter().any(|tool| self.may_invoke(tool, entry)));
        skills
    }

    fn may_invoke(&self, tool: &Tool, entry: &Entry) -> bool {
        let active = self.plan.parts.iter().any(|part| part.skill.name == entry.skill.name);
        entry.skill.model_invocable && !active && self.may_call(tool, &entry.skill.name)
    }

    pub fn may_call(&self, tool: &Tool, skill: &str) -> bool {
        self.guard.check(tool, &[Need::required(Access::Skill(skill.into()))], false).decision != Decision::Deny
    }

    /// Waits until fewer than `swarm.max` frames of the skill are at work.
    pub(super) async fn take_seat(&self) {
        let Some(max) = self.plan.whole.skill.swarm.and_then(|swarm| swarm.max) else { return };
        if lock(&self.seat).is_none() {
            let seat = self.tree.seats(&self.guard.skill, max).acquire_owned().await;
            *lock(&self.seat) = seat.ok();
        }
    }

    /// A frame that waits for children is not at work, so a cycle of skills cannot deadlock on seats.
    pub fn leave_seat(&self) {
        lock(&self.seat).take();
    }
}
