//! The text that stands for a definition in a stored hash.

use rolecast_core::{Skill, SkillDefinition};
use serde_json::{Map, Value, json};

use crate::format::keys::{KEYS, Role};
use crate::walk;

/// The skill's definition as JSON, for a hash that is stored and must hold from one release to the next.
///
/// The fields that [`SkillDefinition::lift_metadata`] fills are inside `metadata` here, in the order of the skill's
/// file. If it has no file, or differs from it, they follow the other keys.
pub fn stable_json(skill: &Skill) -> String {
    match unlifted_from_file(skill) {
        Some(unlifted) => json!(unlifted).to_string(),
        None => json!(unlifted_from_fields(skill)).to_string(),
    }
}

fn unlifted_from_file(skill: &Skill) -> Option<SkillDefinition> {
    let file = walk::skill_file(skill.source.as_ref()?, None).ok()?;
    let (current, unlifted) = file.open(|mut document| Ok((document.build()?, document.build_unlifted()?))).ok()?;
    // A skill that was changed after loading must not pass for its file.
    (current == skill.definition).then_some(unlifted)
}

fn unlifted_from_fields(skill: &SkillDefinition) -> SkillDefinition {
    let fields = json!(skill);
    let mut lifted = Map::<String, Value>::new();
    for key in KEYS.iter().filter(|key| key.role == Role::Lifted) {
        if let Some(value) = fields.get(key.target) {
            lifted.insert(key.name.into(), value.clone());
        }
    }
    // With one name in both places, moving the field would hide a change to either value.
    if lifted.keys().any(|name| skill.metadata.contains_key(name)) {
        return skill.clone();
    }
    let mut unlifted = skill.clone();
    unlifted.metadata.extend(lifted);
    unlifted.when_to_use = None;
    unlifted.arguments = None;
    unlifted.argument_hint = None;
    unlifted.preloads.clear();
    unlifted.hooks = None;
    unlifted.isolation = None;
    unlifted.effort = None;
    unlifted
}
