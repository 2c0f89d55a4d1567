//! Finds the skill that a call names, to start a child frame of it or to load it.

use std::sync::Arc;

use serde_json::Value;

use super::control::GENERAL;
use super::{ActiveSkills, CatalogEntry, FrameEnv, FramePlan};
use crate::error::Faults;
use crate::helpers::did_you_mean;
use crate::permission::{Access, Need, refusal};
use crate::skill::Skill;
use crate::tool::{Control, Tool};

/// Why a call cannot have the skill that it names.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Rejection {
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Denied(String),
    #[error("'{0}' works in a context of its own: call it with Skill, and give it the whole task.")]
    WorksApart(String),
    #[error(transparent)]
    Invalid(#[from] Faults),
}

impl FramePlan {
    /// The own name of the skill that a call of this frame means.
    pub fn own_name(&self, name: &str) -> String {
        self.planner.meant_by(name, self.skills.parts.iter().map(|part| &*part.skill))
    }

    pub fn need_of_skill(&self, skill: &str) -> Need {
        Need::skill(skill, self.planner.skill(skill).and_then(|entry| entry.skill.name_in_plugin()))
    }

    /// What calling or loading a skill needs. A denied skill must not come in as another's prerequisite.
    pub fn needs_of_skill(&self, skill: &str) -> Vec<Need> {
        let mut needs = vec![self.need_of_skill(skill)];
        for part in self.planner.with_prerequisites(skill).unwrap_or_default() {
            if part.skill.name != skill {
                needs.push(Need::incidental(Access::Skill(part.skill.name.clone())));
            }
            needs.extend(other_names(&part.skill).into_iter().map(|name| Need::incidental(Access::Skill(name))));
        }
        needs
    }

    /// The skills and the environment of a child. `output_schema` replaces the skill's own.
    pub fn resolve_child(
        &self,
        tool: &Tool,
        skill: &str,
        output_schema: Option<&Value>,
    ) -> Result<(ActiveSkills, FrameEnv), Rejection> {
        let may_have_no_skill = skill == GENERAL && tool.control().is_some_and(Control::has_default_skill);
        let mut names = Vec::new();
        if !may_have_no_skill || self.planner.skill(skill).is_some() {
            self.check_invocable(tool, skill)?;
            names.push(skill.to_owned());
        }
        let env = self.env.for_child(&self.planner, skill);
        let skills = self.planner.resolve(&names, &[], output_schema.cloned(), &env)?;
        Ok((skills, env))
    }

    /// A skill after its prerequisites, for `load_skill`.
    pub fn resolve_load(&self, tool: &Tool, skill: &str) -> Result<Vec<Arc<CatalogEntry>>, Rejection> {
        self.check_invocable(tool, skill)?;
        Ok(self.planner.with_prerequisites(skill)?)
    }

    pub(super) fn check_invocable(&self, tool: &Tool, name: &str) -> Result<(), Rejection> {
        let Some(entry) = self.planner.skill(name) else {
            let known = self.callable_skills();
            let hint = did_you_mean(name, known.iter().map(|entry| entry.skill.name.as_str()));
            let stop = if hint.is_empty() { "" } else { "." };
            return Err(Rejection::NotFound(format!("Skill '{name}' not found{stop}{hint}")));
        };
        if entry.skill.model_invocable || tool.control().and_then(Control::declared_skill).is_some() {
            return Ok(());
        }
        Err(Rejection::Denied(refusal(tool.name(), [format!("grant: only a person can start '{name}'.")])))
    }
}

/// Every other name by which a restriction may mean a plugin's skill.
fn other_names(skill: &Skill) -> Vec<String> {
    let Some(plugin) = &skill.plugin else { return Vec::new() };
    let in_plugin = [skill.short_name()].into_iter().chain(skill.file_name()).map(|name| format!("{plugin}:{name}"));
    in_plugin.chain([skill.short_name().into()]).collect()
}
