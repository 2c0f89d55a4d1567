//! Builds a definition from a document's fields.

use std::path::Path;

use rolecast_core::SkillDefinition;
use serde_json::{Map, Value};

use super::keys::{Key, Role};
use super::markdown::first_paragraph;
use super::shape::{Shape, rule_fault};
use super::{Document, Field, is_skill_md};
use crate::Diagnostic;

/// Values by their JSON names, on the way to a definition.
#[derive(Default)]
struct Draft {
    fields: Map<String, Value>,
    metadata: Map<String, Value>,
    notes: Vec<Diagnostic>,
}

impl Document<'_> {
    /// The skill that the document describes. What is set aside on the way joins its notes.
    pub fn build(&mut self) -> Result<SkillDefinition, Diagnostic> {
        let mut draft = Draft::default();
        for (index, field) in self.fields.iter().enumerate() {
            match field.key {
                Some(key) if self.counts(index, key, &mut draft.notes)? => self.read(field, key, &mut draft)?,
                _ => draft.keep(field),
            }
        }
        self.notes.append(&mut draft.notes);
        let skill = self.finish(draft)?;
        match skill.faults().first() {
            None => Ok(skill),
            Some(&(target, advice)) => {
                let field = self.field(target);
                let at = field.map_or(self.body.map_or(0, |body| self.source.offset_of(body)), |field| field.at);
                Err(match field {
                    Some(field) => self.source.error(at, format!("'{}' is not valid", field.name), advice),
                    None if self.body.is_some() => self.source.error(at, "the body is empty", "write the instructions"),
                    None => self.source.error(
                        at,
                        format!("'{target}' is missing"),
                        "add it, or move a file that is no skill",
                    ),
                })
            }
        }
    }

    /// Whether a field is the one that fills its target, when others have the same.
    fn counts(&self, index: usize, key: &Key, notes: &mut Vec<Diagnostic>) -> Result<bool, Diagnostic> {
        let Field { name, at, .. } = &self.fields[index];
        let gives_way = |key: &Key| key.name == "tools";
        if gives_way(key) && self.fields.iter().any(|other| other.key.is_some_and(|key| key.name == "allowed-tools")) {
            notes.push(self.source.warning(*at, format!("'{name}' is ignored beside 'allowed-tools'"), "join the two"));
            return Ok(false);
        }
        if key.target == "systemPrompt" && self.body.is_some_and(|body| !body.is_empty()) {
            notes.push(self.source.warning(*at, format!("'{name}' is ignored"), "move it into the body"));
            return Ok(false);
        }
        let mut earlier = self.fields[..index].iter().filter_map(|field| field.key);
        if earlier.any(|other| other.target == key.target && gives_way(other) == gives_way(key)) {
            let message = format!("'{name}' repeats an earlier key");
            if key.role == Role::Limit {
                return Err(self.source.error(*at, message, "give the limit once"));
            }
            notes.push(self.source.warning(*at, message, "keep one: the last counts"));
        }
        Ok(true)
    }

    fn read(&self, field: &Field, key: &Key, draft: &mut Draft) -> Result<(), Diagnostic> {
        let is_markdown = self.body.is_some();
        // `tools:` with nothing after it is an empty grant. Any other null is an absent value.
        if field.value.is_null() && !(is_markdown && key.is_rules()) {
            return Ok(());
        }
        let value = match key.shape {
            Shape::Text if is_markdown || field.value.is_number() => text(field),
            Shape::Text => field.value.is_string().then(|| field.value.clone()),
            shape => shape.read(&field.value),
        };
        let Some(mut value) = value else {
            let message = format!("cannot understand '{}'", field.name);
            let remedy = format!("write {}", key.shape.expected());
            if !is_markdown || matches!(key.role, Role::Limit | Role::Setting) {
                return Err(self.source.error(field.at, message, remedy));
            }
            draft.notes.push(self.source.warning(field.at, format!("{message}, so it has no effect"), remedy));
            if key.role != Role::Extra {
                draft.keep(field);
            }
            return Ok(());
        };
        match (key.target, &mut value) {
            // A rule that matches nothing is safe in a grant, but here it would leave a tool allowed.
            ("disallowedTools", Value::Array(rules)) => {
                if let Some((message, remedy)) = rules.iter().filter_map(Value::as_str).find_map(rule_fault) {
                    return Err(self.source.error(field.at, message, remedy));
                }
            }
            ("metadata", Value::Object(map)) if is_markdown => keep_version_digits(map, field.written),
            _ => {}
        }
        let place = if key.role == Role::Extra { &mut draft.metadata } else { &mut draft.fields };
        place.insert(key.target.into(), value);
        Ok(())
    }

    fn finish(&self, Draft { mut fields, metadata, .. }: Draft) -> Result<SkillDefinition, Diagnostic> {
        for required in ["name", "description", "systemPrompt"] {
            fields.entry(required).or_insert_with(|| "".into());
        }
        let mut skill: SkillDefinition = serde_json::from_value(fields.into())
            .map_err(|error| self.source.error(0, error.to_string(), "correct the value"))?;
        for preload in metadata.get("skills").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
        {
            if !skill.requires.iter().any(|name| name == preload) {
                skill.requires.push(preload.into());
            }
        }
        skill.metadata.extend(metadata);
        if let Some(body) = self.body.filter(|body| !body.is_empty()) {
            skill.system_prompt = body.into();
            if skill.description.is_empty() {
                skill.description = first_paragraph(body);
            }
        }
        skill.name = skill.name.trim().into();
        if skill.name.is_empty() {
            skill.name = name_from(self.source.path);
        }
        if !SkillDefinition::is_valid_name(&skill.name) {
            let slug = slug(&skill.name);
            if let Some(title) = skill.title.replace(std::mem::replace(&mut skill.name, slug)) {
                skill.metadata.insert("title".into(), title.into());
            }
        }
        Ok(skill)
    }
}

impl Draft {
    fn keep(&mut self, field: &Field) {
        self.metadata.insert(field.name.clone(), field.value.clone());
    }
}

/// Text that YAML took for something else, such as `1.10` or `[file]`, is taken as written.
fn text(field: &Field) -> Option<Value> {
    let written = || field.written.split(" # ").next().unwrap_or_default().trim();
    match &field.value {
        Value::String(text) => Some(text.trim().into()),
        Value::Array(_) if field.written.starts_with('-') => Shape::Text.read(&field.value).or(Some(written().into())),
        value if field.written.is_empty() || field.written.starts_with(['*', '&']) => Shape::Text.read(value),
        _ => Some(written().into()),
    }
}

/// The Agent Skills specification keeps the version in `metadata`, where `1.10` must not become 1.1 either.
fn keep_version_digits(metadata: &mut Map<String, Value>, written: &str) {
    let Some(version) = metadata.get_mut("version").filter(|version| version.is_f64()) else { return };
    let mut candidates = written.split("version:").filter_map(|after| after.trim().split([' ', '\n', ',', '}']).next());
    let printed = version.to_string();
    if let Some(digits) = candidates.find(|digits| digits.parse().ok() == version.as_f64() && *digits != printed) {
        *version = digits.into();
    }
}

fn name_from(path: &Path) -> String {
    let name = if is_skill_md(path) { path.parent().and_then(Path::file_name) } else { path.file_stem() };
    name.unwrap_or_default().to_string_lossy().into_owned()
}

/// A valid skill name made from any text: `PDF Tools` gives `pdf-tools`. Empty if the text has no letter or digit.
pub fn slug(text: &str) -> String {
    let ascii = deunicode::deunicode_with_tofu(text, " ").to_lowercase();
    let words = ascii.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    let mut slug = words.collect::<Vec<_>>().join("-");
    slug.truncate(64);
    slug.trim_end_matches('-').into()
}
