//! Writes `SKILL.md` files.

use rolecast_core::SkillDefinition;
use serde_json::{Map, Value, json};

use crate::format::keys::KEYS;
use crate::format::shape::Shape;

/// The skill as a `SKILL.md`.
///
/// It loads back equal, except that the prompt's line ends become `\n` and text fields lose the white space around
/// them, and that a restriction on `write` or `edit` gains the other tools that write. A prompt
/// that itself opens with front matter that sets a limit does not load back.
pub fn to_markdown(skill: &SkillDefinition) -> String {
    let mut skill = skill.clone();
    skill.lift_metadata();
    // Loading adds each name in `skills` to `requires`, which must not give the skill a new prerequisite.
    skill.preloads.retain(|name| skill.requires.contains(name));
    let mut fields = json!(skill);
    let mut front = Map::new();
    for key in KEYS {
        let value = match key.target {
            "systemPrompt" | "metadata" => None,
            // Claude Code reads only the negated key.
            "modelInvocable" if key.shape == Shape::NegatedFlag && !skill.model_invocable => Some(true.into()),
            "modelInvocable" => None,
            target => fields.as_object_mut().and_then(|fields| fields.remove(target)),
        };
        if let Some(value) = value {
            front.insert(key.name.into(), value);
        }
    }
    if !skill.metadata.is_empty() {
        front.insert("metadata".into(), skill.metadata.into());
    }
    let front = Value::from(front);
    // JSON is YAML too.
    let yaml = serde_saphyr::to_string(&front).unwrap_or_else(|_| format!("{front}\n"));
    format!("---\n{yaml}---\n\n{}\n", skill.system_prompt.trim())
}

/// A `SKILL.md` for an author to fill in. It grants reading alone.
pub fn template(name: &str) -> String {
    include_str!("template.md").replace("{name}", serde_saphyr::to_string(&name).unwrap_or_default().trim_end())
}
