//! The tools and skills that a frame's model is offered.

use std::sync::Arc;

use super::control::{GENERAL, delegate_tool, handoff_tool};
use super::{CatalogEntry, FramePlan};
use crate::model::{Cached, ToolSpec};
use crate::permission::{ACTIVATE_SKILL, Decision};
use crate::skill::Kind;
use crate::tool::{Control, Tool};

impl FramePlan {
    /// The tool that a call means, whether or not the frame may use it. Tools of hooks and servers are not known here.
    pub fn tool(&self, name: &str) -> Option<&Tool> {
        if (name.starts_with("delegate_") || name.starts_with("handoff_"))
            && let Some(tool) = self.skill_tools().find(|tool| tool.name() == name)
        {
            return Some(tool);
        }
        let tools = &self.env.tools;
        // The operator's alias comes before another product's spelling, but never hides a tool.
        let alias = self.planner.stored_aliases.get(name).or(self.planner.registry.aliases.get(name));
        tools.get(alias.filter(|_| !tools.has(name)).map_or(name, String::as_str))
    }

    /// The tools that the model is shown: those that it could use, with the frame's `own` ahead of the runtime's.
    pub fn offered(&self, own: &[Tool]) -> Vec<Cached<ToolSpec>> {
        let registered = self.env.tools.iter().filter(|tool| own.iter().all(|own| own.name() != tool.name()));
        let all = own.iter().chain(registered).chain(self.skill_tools());
        all.filter(|tool| self.is_offered(tool)).map(|tool| tool.spec().clone()).collect()
    }

    pub fn is_offered(&self, tool: &Tool) -> bool {
        let is_unused = matches!(tool.control(), Some(Control::List(_))) && !self.has_use_for_task_list();
        !is_unused && self.guard.could_run(tool.traits()) && self.has_use_for(tool)
    }

    /// Whether the model is offered any tool that works in the workspace.
    pub fn has_workspace_tools(&self) -> bool {
        self.env.tools.iter().any(|tool| tool.workspace().is_some() && self.is_offered(tool))
    }

    /// A tool that calls or loads skills is of no use if there is no skill that it could reach.
    fn has_use_for(&self, tool: &Tool) -> bool {
        match tool.control() {
            None => !tool.is_specialized() || self.guard.grant.spells_out(tool.name()),
            Some(Control::Batch | Control::Todos | Control::List(_)) => true,
            Some(Control::Message) => self.depth > 0 || self.offers_control(Control::spawns),
            Some(Control::Output | Control::Stop) => self.offers_control(Control::has_default_skill),
            Some(control) if control.spawns() && self.depth >= self.planner.max_depth => false,
            Some(Control::Delegate(skill) | Control::Handoff(skill)) => self.may_call(tool, skill),
            Some(Control::Activate) => {
                self.planner.skills().iter().any(|entry| self.could_gain_from(entry) && self.may_invoke(tool, entry))
            }
            Some(control) if control.has_default_skill() && self.may_call(tool, GENERAL) => true,
            Some(_) => self.planner.skills().iter().any(|entry| self.may_invoke(tool, entry)),
        }
    }

    fn offers_control(&self, is_wanted: fn(&Control) -> bool) -> bool {
        let mut tools = self.env.tools.iter().chain(self.skill_tools());
        tools.any(|tool| tool.control().is_some_and(is_wanted) && self.is_offered(tool))
    }

    /// The declared delegates, then the skills that are offered as tools without being declared.
    pub fn delegates(&self) -> impl Iterator<Item = &Arc<CatalogEntry>> {
        self.skills.delegates.iter().chain(self.tool_skills.get_or_init(|| self.find_tool_skills()))
    }

    /// The `delegate_*` and `handoff_*` tools.
    pub fn skill_tools(&self) -> impl Iterator<Item = &Tool> {
        let handoffs = self.skills.handoffs.iter().map(|entry| handoff_tool(entry));
        self.delegates().map(|entry| delegate_tool(entry)).chain(handoffs)
    }

    fn find_tool_skills(&self) -> Vec<Arc<CatalogEntry>> {
        if !self.guard.offers("delegate_") {
            return Vec::new();
        }
        let mut skills = self.planner.skills();
        skills.retain(|entry| {
            let is_declared = || self.skills.delegates.iter().any(|declared| Arc::ptr_eq(entry, declared));
            entry.skill.kind == Kind::Tool && !is_declared() && self.may_invoke(delegate_tool(entry), entry)
        });
        skills
    }

    /// The skills that the model may pick by name, through any tool.
    pub fn callable_skills(&self) -> Vec<Arc<CatalogEntry>> {
        let by_name = self.env.tools.iter().filter(|tool| tool.control().is_some_and(Control::takes_any_skill));
        let tools: Vec<_> = by_name.filter(|tool| self.is_offered(tool)).collect();
        if tools.is_empty() {
            return Vec::new();
        }
        let mut skills = self.planner.skills();
        skills.retain(|entry| tools.iter().any(|tool| self.may_invoke(tool, entry)));
        skills
    }

    fn may_invoke(&self, tool: &Tool, entry: &CatalogEntry) -> bool {
        let is_active = self.skills.standing().iter().any(|part| part.skill.name == entry.skill.name);
        entry.skill.model_invocable && !is_active && self.may_call(tool, &entry.skill.name)
    }

    /// Whether the rules let the frame reach this skill through this tool, perhaps after asking.
    pub fn may_call(&self, tool: &Tool, skill: &str) -> bool {
        let needs = [self.need_of_skill(skill)];
        self.guard.check(tool.traits(), &needs, false).decision != Decision::Deny
    }

    pub fn may_load(&self, skill: &str) -> bool {
        ["load_skill", ACTIVATE_SKILL].iter().filter_map(|name| self.tool(name)).any(|tool| self.may_call(tool, skill))
    }
}
