//! Skills that join a frame while it works.

use std::sync::{Arc, Mutex, OnceLock};

use super::frame::declare;
use super::{ActiveSkills, CatalogEntry, FramePlan, Rejection};
use crate::helpers::lock;
use crate::permission::{ACTIVATE_SKILL, Decision, Grant, Guard, Layer, Objection};
use crate::skill::Skill;
use crate::tool::Tool;

impl FramePlan {
    /// The skills that activating one would bring: itself, its prerequisites and its delegates.
    pub fn resolve_activation(&self, tool: &Tool, name: &str) -> Result<ActiveSkills, Rejection> {
        self.check_invocable(tool, name)?;
        let skills = self.planner.resolve(&[name.to_owned()], &[], None, &self.env)?;
        let mut new = skills.parts.iter().filter(|part| !self.skills.has(part));
        if let Some(part) = new.find(|part| self.works_apart(&part.skill)) {
            return Err(Rejection::WorksApart(part.skill.name.clone()));
        }
        Ok(skills)
    }

    /// Whether the skill is held to something that only a frame of its own has.
    fn works_apart(&self, skill: &Skill) -> bool {
        let is_confined =
            self.planner.delegate(&skill.name).is_some_and(|it| it.policy.is_some() || it.tools.is_some());
        skill.forks() || skill.isolation.is_some() || is_confined
    }

    /// This frame with the grants, delegates and hooks of more skills.
    ///
    /// Its name, model and limits stay. So do its policies: what was approved for those skills' own frames is not.
    pub fn joined_by(&self, joining: &[ActiveSkills]) -> Self {
        let skills = self.skills.joined_by(joining);
        let grant = self.grant_with(&skills);
        let mut folders = lock(&self.guard.folders).clone();
        folders.extend_from_slice(&grant.folders[self.guard.grant.folders.len()..]);
        let guard = Guard {
            grant: Arc::new(grant),
            folders: Mutex::new(folders),
            has_files: skills.parts.iter().any(|part| part.skill.has_files),
            ..self.guard.snapshot()
        };
        Self {
            planner: self.planner.clone(),
            depth: self.depth,
            skills,
            env: self.env.clone(),
            guard,
            max_steps: self.max_steps,
            borrowed_approvals: self.borrowed_approvals.clone(),
            shares_tasks: OnceLock::new(),
            tool_skills: OnceLock::new(),
        }
    }

    fn grant_with(&self, skills: &ActiveSkills) -> Grant {
        let mut grant = self.guard.grant.to_widen();
        let parts = &skills.parts[self.skills.parts.len()..];
        let delegates = &skills.delegates[self.skills.delegates.len()..];
        declare(&mut grant, &self.planner, parts, delegates);
        grant
    }

    /// Whether the frame could gain by activating this skill.
    ///
    /// With `*` it has every tool and can call every skill, so most would bring it only their text.
    pub fn could_gain_from(&self, entry: &CatalogEntry) -> bool {
        let skill = &entry.skill;
        let is_hidden = |name: &String| self.planner.skill(name).is_some_and(|entry| !entry.skill.model_invocable);
        let brings_more_than_tools = skill.on_activate.is_some()
            || !skill.mcp_servers.is_empty()
            || !skill.secrets.is_empty()
            || skill.network.is_some()
            || skill.delegates.iter().any(is_hidden);
        brings_more_than_tools || self.guard.grant.spells_out(ACTIVATE_SKILL)
    }

    /// Whether a policy refuses the activation. The grant had its say when the call was admitted.
    pub fn policy_denies_activation(&self, tool: &Tool, name: &str) -> bool {
        let is_denial = |objection: &Objection| {
            objection.decision == Decision::Deny && !matches!(objection.layer, Layer::Grant | Layer::Direct)
        };
        self.guard.check(tool.traits(), &self.needs_of_skill(name), false).objections.iter().any(is_denial)
    }
}
