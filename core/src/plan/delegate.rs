use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Toolbox;
use crate::model::Model;
use crate::permission::Policy;
use crate::skill::{Skill, SkillDefinition};
use crate::tool::Tool;

/// A skill for a run: the name of a registered one, or one given whole.
#[derive(Clone, Debug)]
pub struct SkillRef {
    pub(crate) name: String,
    pub(crate) given: Option<Box<Skill>>,
}

impl From<String> for SkillRef {
    fn from(name: String) -> Self {
        Self { name, given: None }
    }
}

impl From<&str> for SkillRef {
    fn from(name: &str) -> Self {
        name.to_owned().into()
    }
}

impl From<Skill> for SkillRef {
    fn from(skill: Skill) -> Self {
        Self { name: skill.name.clone(), given: Some(Box::new(skill)) }
    }
}

impl From<SkillDefinition> for SkillRef {
    fn from(definition: SkillDefinition) -> Self {
        Skill::from(definition).into()
    }
}

/// A skill that the root of one run can delegate to. Its settings hold wherever that run spawns the skill.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Delegate {
    pub(crate) name: String,
    pub(crate) max_steps: Option<u32>,
    pub(crate) policy: Option<Arc<Policy>>,
    /// Tools and a model cannot be stored, so a resumed run must be given them again.
    pub(crate) has_code: bool,
    #[serde(skip)]
    pub(crate) given: Option<Box<Skill>>,
    #[serde(skip)]
    pub(crate) tools: Option<Arc<Toolbox>>,
    #[serde(skip)]
    pub(crate) model: Option<Arc<dyn Model>>,
}

impl Delegate {
    /// Offers the skill as `delegate_<name>`.
    pub fn to(skill: impl Into<SkillRef>) -> Self {
        let SkillRef { name, given } = skill.into();
        Self { name, given, max_steps: None, policy: None, has_code: false, tools: None, model: None }
    }

    /// Gives its subtree these tools in place of the runtime's. What the skill declares still bounds their use.
    #[must_use]
    pub fn tools(self, tools: impl IntoIterator<Item = Tool>) -> Self {
        Self { tools: Some(Arc::new(Toolbox::new(tools))), has_code: true, ..self }
    }

    /// Runs it on another model.
    #[must_use]
    pub fn model(self, model: impl Model) -> Self {
        Self { model: Some(Arc::new(model)), has_code: true, ..self }
    }

    /// Lowers its step limit.
    #[must_use]
    pub fn max_steps(self, steps: u32) -> Self {
        Self { max_steps: Some(steps), ..self }
    }

    /// Narrows the policy for its subtree. It never widens it.
    #[must_use]
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy: Some(Arc::new(policy)), ..self }
    }
}
