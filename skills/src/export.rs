//! Writes `SKILL.md` files.

use rolecast_core::SkillDefinition;
use serde_json::{Map, Value, json};

use crate::format::keys::{KEYS, Key, Role};
use crate::format::shape::Shape;

/// The skill as a `SKILL.md`.
///
/// It loads back equal, except that the prompt's line ends become `\n` and text fields lose the white space around
/// them. A prompt that itself opens with front matter that sets a limit does not load back.
pub fn to_markdown(skill: &SkillDefinition) -> String {
    let (mut fields, mut metadata) = (json!(skill), skill.metadata.clone());
    let mut front = Map::new();
    for key in KEYS {
        let value = match key.target {
            "systemPrompt" | "metadata" => None,
            // Claude Code reads only the negated key.
            "modelInvocable" => (key.shape == Shape::NegatedFlag && !skill.model_invocable).then_some(true.into()),
            _ if key.role == Role::Extra => lift(key, skill, &mut metadata),
            target => fields.as_object_mut().and_then(|fields| fields.remove(target)),
        };
        front.extend(value.map(|value| (key.name.to_owned(), value)));
    }
    if !metadata.is_empty() {
        front.insert("metadata".into(), metadata.into());
    }
    let front = Value::from(front);
    // JSON is YAML too.
    let yaml = serde_saphyr::to_string(&front).unwrap_or_else(|_| format!("{front}\n"));
    format!("---\n{yaml}---\n\n{}\n", skill.system_prompt.trim())
}

/// Moves a key out of `metadata` to where other products look for it, if it would be read back the same from there.
fn lift(key: &Key, skill: &SkillDefinition, metadata: &mut Map<String, Value>) -> Option<Value> {
    let value = metadata.get(key.target).filter(|value| !value.is_null())?;
    let is_padded = value.as_str().is_some_and(|text| text.trim() != text);
    let is_required = |name: &Value| skill.requires.iter().any(|required| name == required);
    let adds_prerequisite = key.target == "skills" && !value.as_array()?.iter().all(is_required);
    (key.shape.read(value)? == *value && !is_padded && !adds_prerequisite).then(|| metadata.shift_remove(key.target))?
}

/// A `SKILL.md` for an author to fill in. It grants reading alone.
pub fn template(name: &str) -> String {
    include_str!("template.md").replace("{name}", serde_saphyr::to_string(&name).unwrap_or_default().trim_end())
}
