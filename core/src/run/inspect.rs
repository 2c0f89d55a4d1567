//! What a run would do, worked out without starting it.

use std::sync::Arc;

use super::Run;
use crate::effect::{Approvals, survey_now};
use crate::error::Faults;
use crate::helpers::{lock, random_id};
use crate::model::{Surroundings, ToolSpec};
use crate::permission::{Layer, Policy, Verdict};
use crate::plan::audit::{Reach, audit, explain};
use crate::plan::{CatalogEntry, FrameEnv, FramePlan, Planner};
use crate::report::Limits;
use crate::skill::Skill;
use crate::tool::Survey;

impl Run {
    /// The system prompt and tools that the root's model would get. No hook, server or inline command runs.
    pub fn preview(mut self) -> Result<(String, Vec<ToolSpec>), Faults> {
        let root = self.plan(Vec::new())?;
        Ok(self.preview_of(&root, None))
    }

    /// Like [`Run::preview`], with the environment, the project's instructions and the memory. It blocks to read those.
    pub fn preview_in_workspace(mut self) -> Result<(String, Vec<ToolSpec>), Faults> {
        let root = self.root(Vec::new(), Approvals::default())?;
        let wants_surroundings = root.plan.has_workspace_tools();
        let survey = Survey { wants_surroundings, memory_folders: root.plan.memory_folders(), mentions: Vec::new() };
        Ok(self.preview_of(&root.plan, survey_now(&root, &survey).surroundings.as_ref()))
    }

    fn preview_of(self, root: &FramePlan, surroundings: Option<&Surroundings>) -> (String, Vec<ToolSpec>) {
        let tools = root.offered(&[]).iter().map(|spec| ToolSpec::clone(spec)).collect();
        let task = self.runtime.0.services.secrets.redacted(self.spec.prompt);
        (root.preview_prompt(&task, &self.id.unwrap_or_else(random_id), surroundings), tools)
    }

    /// Resolves the run as starting it would, and reports every fault.
    pub fn validate(mut self) -> Result<(), Faults> {
        self.plan(Vec::new()).map(drop)
    }

    /// Whether the policy lets the root call or load this skill, perhaps after asking.
    pub fn may_call(mut self, skill: &str) -> Result<bool, Faults> {
        let root = self.plan(Vec::new())?;
        Ok(root.tool("Skill").is_some_and(|tool| root.may_call(tool, skill)))
    }

    /// The skills that a model may choose for this caller, under the policy.
    pub fn callable_skills(mut self) -> Result<Vec<Arc<Skill>>, Faults> {
        Ok(self.plan(Vec::new())?.callable_skills().into_iter().map(|entry| entry.skill.clone()).collect())
    }

    /// The skills that a model may choose, and that no rule refuses or asks about.
    pub fn freely_callable_skills(mut self) -> Result<Vec<Arc<Skill>>, Faults> {
        let root = self.plan(Vec::new())?;
        let Some(tool) = root.tool("Skill") else { return Ok(Vec::new()) };
        let is_free = |name| root.guard.check(tool.traits(), &root.needs_of_skill(name), false).objections.is_empty();
        let skills = root.planner.skills();
        let free = skills.iter().filter(|entry| entry.skill.model_invocable && is_free(&entry.skill.name));
        Ok(free.map(|entry| entry.skill.clone()).collect())
    }

    /// All that the run could reach, through every skill that it could call.
    pub fn audit(mut self) -> Result<Reach, Faults> {
        self.plan(Vec::new()).map(audit)
    }

    /// The verdict on a call, written as a rule such as `bash(git push)`, in every frame that the run could start.
    /// Each comes with the skills on the way to its frame.
    pub fn explain(mut self, call: &str) -> Result<Vec<(Vec<String>, Verdict)>, Faults> {
        explain(self.plan(Vec::new())?, call)
    }

    /// Whether a `deny` or `ask` rule keeps `read` from this file. It is for text that reaches a model by another way.
    pub fn rules_close(self, file: &std::path::Path) -> bool {
        let has_read = self.runtime.tools().any(|tool| tool.name() == "read");
        let Ok(verdicts) = self.explain(&format!("read({})", file.display())) else { return has_read };
        let mut objections = verdicts.iter().flat_map(|(_, verdict)| &verdict.objections);
        objections.any(|objection| objection.rule.is_some() && objection.layer != crate::permission::Layer::Direct)
    }

    /// How long the run may take, if that is limited.
    pub fn time_limit(&self) -> Option<std::time::Duration> {
        self.limits_in_force().timeout
    }

    pub(crate) fn limits_in_force(&self) -> Limits {
        self.spec.limits.unwrap_or(self.runtime.0.limits)
    }

    /// Plans the root frame. The `journaled` skills take the place of their namesakes.
    pub(super) fn plan(&mut self, journaled: Vec<Arc<Skill>>) -> Result<FramePlan, Faults> {
        let policies = if self.origin.is_replay() { Vec::new() } else { self.policies()? };
        let env = FrameEnv::root(self.runtime.0.registry.tools.with(&self.tools), policies);
        let planner = self.planner();
        for skill in journaled {
            planner.add(CatalogEntry::of(skill, true));
        }
        let planner = Arc::new(planner);
        let schema = self.spec.output_schema.clone();
        if self.may_have_command() {
            let plain = FramePlan::root(planner.clone(), &self.spec.skills, None, schema.clone(), env.clone())?;
            self.find_command(&plain)?;
        }
        let command = self.spec.opening.as_ref().and_then(|opening| opening.command.as_deref());
        FramePlan::root(planner, &self.spec.skills, command, schema, env)
    }

    pub(crate) fn planner(&mut self) -> Planner {
        let shared = &self.runtime.0;
        let limits = self.limits_in_force();
        let planner = Planner {
            registry: shared.registry.clone(),
            catalog: lock(&shared.services.catalog).clone(),
            own_skills: Default::default(),
            caller: self.caller.id.clone(),
            delegates: self.spec.delegates.clone(),
            context: self.spec.context.clone(),
            stored_aliases: self.spec.aliases.clone(),
            max_depth: limits.max_depth,
            max_steps: limits.max_steps,
            is_replay: self.origin.is_replay(),
        };
        for skill in self.given.drain(..) {
            planner.add(CatalogEntry::new(skill));
        }
        planner
    }

    /// The runtime's policies, the role's and the run's own.
    pub(crate) fn policies(&mut self) -> Result<Vec<(Layer, Arc<Policy>)>, Faults> {
        let registry = &self.runtime.0.registry;
        let mut faults = Vec::new();
        let mut current = Vec::new();
        if let Some(policies) = &self.runtime.0.narrow_each_run {
            current.extend(policies(&self.caller)?.into_iter().map(Arc::new));
        }
        let of_delegates = self.spec.delegates.iter_mut().flat_map(|delegate| &mut delegate.policy);
        for policy in self.spec.policies.iter_mut().chain(of_delegates).chain(&mut current) {
            registry.bind_policy(policy, &mut faults);
        }
        Faults::unless_empty(faults)?;

        let mut policies = vec![(Layer::Policy, registry.policy.clone())];
        policies.extend(registry.narrowing.iter().chain(&current).map(|policy| (Layer::Project, policy.clone())));
        if let Some(role) = self.caller.role() {
            policies.push((Layer::Role, registry.role(role)?.clone()));
        }
        policies.extend(self.spec.policies.iter().map(|policy| (Layer::Delegate, policy.clone())));
        Ok(policies)
    }
}
