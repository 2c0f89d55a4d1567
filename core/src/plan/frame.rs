use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use serde_json::Value;

use super::{ActiveSkills, CatalogEntry, Planner, Toolbox, control};
use crate::error::Faults;
use crate::permission::{Grant, Guard, Layer, NET, Policy, Rule, implied_exclusions};

/// What a frame hands down to its children.
#[derive(Clone)]
pub(crate) struct FrameEnv {
    pub tools: Arc<Toolbox>,
    pub policies: Vec<(Layer, Arc<Policy>)>,
    /// The workspace that path patterns start from.
    pub anchor: Option<Arc<Path>>,
    pub max_steps: Option<u32>,
    /// What a frame without a skill is called.
    pub unnamed: &'static str,
}

impl FrameEnv {
    pub fn root(tools: Arc<Toolbox>, policies: Vec<(Layer, Arc<Policy>)>) -> Self {
        Self { anchor: tools.workspace(), tools, policies, max_steps: None, unnamed: "root" }
    }

    /// The environment of a child, with what the run says about that delegate.
    pub(super) fn for_child(&self, planner: &Planner, skill: &str) -> Self {
        let mut env = Self { max_steps: None, unnamed: control::GENERAL, ..self.clone() };
        let Some(delegate) = planner.delegate(skill) else { return env };
        if let Some(tools) = &delegate.tools {
            env.anchor = env.anchor.or_else(|| tools.workspace());
            env.tools = tools.clone();
        }
        if let Some(policy) = &delegate.policy {
            env.policies.push((Layer::Delegate, policy.clone()));
        }
        env.max_steps = delegate.max_steps;
        env
    }
}

/// All that follows from a frame's skills and its place in the tree.
pub(crate) struct FramePlan {
    pub planner: Arc<Planner>,
    pub depth: u32,
    pub skills: ActiveSkills,
    pub env: FrameEnv,
    pub guard: Guard,
    pub max_steps: u32,
    /// What was approved for the skill whose work this frame does.
    pub(super) borrowed_approvals: Vec<Rule>,
    /// Skills of the kind `tool` that the frame may call.
    pub(super) shares_tasks: OnceLock<bool>,
    pub(super) tool_skills: OnceLock<Vec<Arc<CatalogEntry>>>,
}

impl FramePlan {
    /// Plans the root frame of these skills, and checks all that they delegate to.
    pub fn root(
        planner: Arc<Planner>,
        names: &[String],
        command: Option<&str>,
        output_schema: Option<Value>,
        env: FrameEnv,
    ) -> Result<Self, Faults> {
        let names: Vec<_> = names.iter().map(|name| planner.own_name(name.clone())).collect();
        let delegates: Vec<_> = planner.delegates.iter().map(|delegate| delegate.name.clone()).collect();
        let mut skills = planner.resolve(&names, &delegates, output_schema.clone(), &env)?;
        if let Some(command) = command {
            let standing = skills.parts.len();
            let with_command = [&names[..], &[command.to_owned()]].concat();
            skills = planner.resolve(&with_command, &delegates, output_schema, &env)?;
            skills.invoked = skills.parts.len() - standing;
        }
        let root = Self::new(planner, skills, env, None);
        if !root.planner.is_replay {
            root.check_prerequisites(&names)?;
        }
        Ok(root)
    }

    /// The operator chose the root's skills, but not their prerequisites, so `deny` rules hold for those.
    fn check_prerequisites(&self, chosen: &[String]) -> Result<(), Faults> {
        let root = &self.guard.skill;
        let mut faults = Vec::new();
        for name in self.skills.parts.iter().map(|part| &part.skill.name).filter(|name| !chosen.contains(name)) {
            if let Some(rule) = self.guard.denial_by_name(name) {
                faults.push(format!("'{root}' requires '{name}', which the deny rule {rule} refuses. Remove either."));
            }
        }
        Faults::unless_empty(faults)
    }

    pub fn new(planner: Arc<Planner>, skills: ActiveSkills, env: FrameEnv, parent: Option<&Self>) -> Self {
        let skill = &skills.whole.skill;
        let grant = grant(&planner, &skills, parent);
        let borrowed_approvals = planner.borrowed_approvals(&skills, parent);
        let guard = Guard {
            skill: skill.name.as_str().into(),
            folders: Mutex::new(grant.folders.clone()),
            grant: Arc::new(grant),
            policies: planner.with_approved(&env.policies, &skills.parts, &borrowed_approvals),
            anchor: env.anchor.clone(),
            has_files: skills.parts.iter().any(|part| part.skill.has_files),
        };
        let max_steps = [skill.max_steps, env.max_steps].into_iter().flatten().fold(planner.max_steps, u32::min);
        let depth = parent.map_or(0, |parent| parent.depth + 1);
        Self {
            planner,
            depth,
            skills,
            env,
            guard,
            max_steps,
            borrowed_approvals,
            shares_tasks: OnceLock::new(),
            tool_skills: OnceLock::new(),
        }
    }

    /// Plans the skill that takes over this frame. What was laid on the frame from outside goes on holding.
    pub fn successor(&self, skills: ActiveSkills, mut env: FrameEnv) -> Self {
        env.max_steps = env.max_steps.into_iter().chain(self.env.max_steps).min();
        let mut plan = Self::new(self.planner.clone(), skills, env, Some(self));
        let direct = self.guard.grant.direct.clone();
        plan.guard.grant = Arc::new(Grant { direct, ..grant(&self.planner, &plan.skills, Some(self)) });
        Self { depth: self.depth, ..plan }
    }
}

fn grant(planner: &Planner, skills: &ActiveSkills, parent: Option<&FramePlan>) -> Grant {
    let whole = &skills.whole.skill;
    let mut grant = Grant::default();
    declare(&mut grant, planner, &skills.parts, &skills.delegates);
    // A refusal suggests a grant for the frame's name, such as `a+b` or `root`, so that name must work too.
    if skills.parts.len() != 1 {
        grant.declared.extend(added_by_operator(planner, &whole.name));
    }
    for successor in &skills.handoffs {
        grant.delegates.push(Rule::for_tool(control::handoff_tool(successor).name()));
    }

    // A slash command adds to the grant of the conversation that it joins. One that forks is held to its own.
    let forks = skills.parts.last().is_some_and(|last| last.skill.forks());
    let deciding = if forks { &skills.parts } else { skills.standing() };
    let declares_nothing = deciding.iter().all(|part| part.skill.tools.is_none() && part.skill.allowed_tools.is_none());
    match parent {
        None => {
            grant.direct = planner.registry.direct.clone();
            if declares_nothing {
                grant.declared.push(Rule::for_tool("*"));
            }
        }
        Some(parent) if declares_nothing => {
            grant.limits_hosts |= parent.guard.grant.limits_hosts;
            grant.inherited = Some(parent.guard.grant.clone());
            if let Some(given) = planner.delegate(&whole.name).and_then(|delegate| delegate.tools.as_ref()) {
                let ordinary = given.iter().filter(|tool| tool.control().is_none() && !tool.only_asks());
                grant.declared.extend(ordinary.map(|tool| Rule::for_tool(tool.name())));
            }
        }
        Some(_) => {}
    }
    grant
}

/// Adds to a grant what these skills declare, and what they take out.
pub(super) fn declare(
    grant: &mut Grant,
    planner: &Planner,
    parts: &[Arc<CatalogEntry>],
    delegates: &[Arc<CatalogEntry>],
) {
    for part in parts {
        let rules = planner.rules_of(part);
        grant.declared.extend_from_slice(&rules.declared);
        grant.declared.extend(added_by_operator(planner, &part.skill.name));
        if let Some(name) = part.skill.name_in_plugin() {
            grant.declared.extend(added_by_operator(planner, &name));
        }
        grant.limits_hosts |= part.skill.network.is_some() || rules.declared.iter().any(|rule| rule.tool() == NET);
        grant.disallowed.extend_from_slice(&rules.disallowed);
        grant.folders.extend(part.skill.folders().cloned());
    }
    grant.disallowed.extend(implied_exclusions(&grant.disallowed));
    for delegate in delegates {
        grant.delegates.push(Rule::for_tool(control::delegate_tool(delegate).name()));
    }
}

fn added_by_operator(planner: &Planner, skill: &str) -> impl Iterator<Item = Rule> {
    planner.registry.grants.get(skill).into_iter().flatten().cloned()
}
