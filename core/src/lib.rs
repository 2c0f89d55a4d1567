//! Rolecast's skill definition, permission check and loop. Applications depend on the `rolecast` crate.

pub mod model;
mod skill;

pub use model::{Message, Model, Usage};
pub use skill::{Example, Kind, Scope, Skill, SkillDefinition, Swarm, ToolExample, split_rules};
