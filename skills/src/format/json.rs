//! JSON skills: a definition, a definition in an envelope, or a swarm manifest.

use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::keys::{self, Role, same};
use super::pairs::Pairs;
use super::{Document, Field};
use crate::Diagnostic;
use crate::source::Source;

/// A manifest's keys, and ours.
const MANIFEST_KEYS: &[(&str, &str)] = &[
    ("skill_id", "name"),
    ("name", "title"),
    ("prerequisite_skills", "requires"),
    ("model_tier_preference", "model"),
    ("system_prompt_suffix", "system-prompt"),
    ("context_variables", "variables"),
];

pub fn parse<'a>(source: &'a Source<'a>) -> Result<Document<'a>, Diagnostic> {
    let mut fields = object(source, &source.text)?;
    let is_envelope = !fields.iter().any(|field| same(&field.name, "system-prompt") || same(&field.name, "skill_id"));
    if let Some(skill) = fields.iter().find(|field| is_envelope && same(&field.name, "skill")) {
        if let Some(limit) = fields.iter().find(|field| field.key.is_some_and(|key| key.role == Role::Limit)) {
            return Err(source.error(limit.at, format!("'{}' is outside 'skill'", limit.name), "move it inside"));
        }
        fields = object(source, skill.written)?;
    }
    if fields.iter().any(|field| same(&field.name, "skill_id")) {
        fields = manifest(source, fields)?;
    }
    Ok(Document { source, fields, body: None, notes: Vec::new() })
}

fn object<'a>(source: &'a Source<'a>, text: &'a str) -> Result<Vec<Field<'a>>, Diagnostic> {
    let Pairs::<&RawValue>(pairs) = from_part(source, text)?;
    let field = |(name, raw): (String, &'a RawValue)| {
        let written = raw.get();
        let before = source.text[..source.offset_of(written)].trim_end_matches(|c| c != '"');
        let at = before.len().saturating_sub(name.len() + 2);
        let key = keys::find(markdown_name(&name));
        Ok(Field { name, key, value: from_part(source, written)?, at, written })
    };
    pairs.into_iter().map(field).collect()
}

/// Two fields go by another name in Markdown.
fn markdown_name(name: &str) -> &str {
    if same(name, "tools") {
        "required-tools"
    } else if name == "preloads" {
        "skills"
    } else {
        name
    }
}

fn from_part<'a, T: Deserialize<'a>>(source: &Source, part: &'a str) -> Result<T, Diagnostic> {
    serde_json::from_str(part).map_err(|error| {
        let lines_before = part.split_inclusive('\n').take(error.line().saturating_sub(1));
        let at = source.offset_of(part) + lines_before.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
        let message = error.to_string();
        let reason = message.rsplit_once(" at line ").map_or(&*message, |split| split.0);
        source.error(at, format!("this is not a JSON skill: {reason}"), "write one object, in plain JSON")
    })
}

/// Lifts the keys of a manifest's two sections to the top, and gives each the meaning that it has there.
fn manifest<'a>(source: &'a Source<'a>, outer: Vec<Field<'a>>) -> Result<Vec<Field<'a>>, Diagnostic> {
    let mut fields = Vec::new();
    for field in outer {
        let is_swarm = same(&field.name, "swarm_config");
        if field.value.is_null() || !is_swarm && !same(&field.name, "injections") {
            fields.push(field);
            continue;
        }
        let mut swarm = json!({});
        for inner in object(source, field.written)? {
            let sizes = [("default_ants", "default"), ("max_parallel_ants", "max")];
            match sizes.iter().find(|size| is_swarm && same(size.0, &inner.name)) {
                Some((_, size)) => swarm[size] = inner.value,
                None => fields.push(inner),
            }
        }
        if swarm != json!({}) {
            fields.push(Field { key: keys::find("swarm"), value: swarm, ..field });
        }
    }
    for field in &mut fields {
        if let Some((_, ours)) = MANIFEST_KEYS.iter().find(|(theirs, _)| same(theirs, &field.name)) {
            field.key = keys::find(ours);
        }
    }
    Ok(fields)
}
