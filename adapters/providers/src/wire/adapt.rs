//! Makes names, schemas and arguments acceptable on the wire. Calls are still checked against the originals.

use std::borrow::Cow;

use rolecast_core::model::{Cached, ToolCall, ToolSpec};
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use super::text_of;

const MAX_NAME: usize = 64;

/// A name that every provider takes: the same one if possible, and else a stable, distinct stand-in.
pub(super) fn name(name: &str) -> Cow<'_, str> {
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    if starts_well && name.len() <= MAX_NAME && name.chars().all(allowed) {
        return name.into();
    }
    let letters = name.chars().map(|c| if allowed(c) { c } else { '_' });
    let stem: String = (!starts_well).then_some('_').into_iter().chain(letters).take(MAX_NAME - 9).collect();
    format!("{stem}_{:08x}", crc32fast::hash(name.as_bytes())).into()
}

pub(super) fn allowed(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

/// Makes a call's id nine letters and digits, which suits the strictest provider.
pub(super) fn shorten_id(id: &mut String) {
    if id.len() != 9 || !id.chars().all(|c| c.is_ascii_alphanumeric()) {
        *id = format!("x{:08x}", crc32fast::hash(id.as_bytes()));
    }
}

pub(super) fn is_whole_object(json: &str) -> bool {
    let trimmed = json.trim();
    trimmed.starts_with('{') && trimmed.ends_with('}') && serde_json::from_str::<IgnoredAny>(json).is_ok()
}

pub(crate) fn restore_names(calls: &mut [ToolCall], tools: &[Cached<ToolSpec>]) {
    for call in calls.iter_mut().filter(|call| tools.iter().all(|tool| tool.name != call.name)) {
        if let Some(tool) = tools.iter().find(|tool| name(&tool.name) == call.name) {
            call.name.clone_from(&tool.name);
        }
    }
}

/// A call's arguments as they are sent back. Servers refuse a history that holds any but a JSON object.
pub(super) fn arguments(call: &ToolCall) -> &str {
    if is_whole_object(&call.arguments) { &call.arguments } else { "{}" }
}

pub(super) fn arguments_value(call: &ToolCall) -> Value {
    serde_json::from_str(arguments(call)).unwrap_or_else(|_| json!({}))
}

/// Bounds the recursion through a chain of references.
const MAX_REFERENCES: usize = 256;

/// A plain object schema. Providers refuse any other root, alternatives at the root, and arrays without `items`.
pub(super) fn parameters(schema: &Value) -> Value {
    let mut root = schema.as_object().cloned().unwrap_or_default();
    let mut properties = Map::new();
    gather_properties(schema, schema, &mut Vec::new(), &mut properties);
    root.retain(|key, _| !matches!(key.as_str(), "oneOf" | "anyOf" | "allOf" | "$ref"));
    root.retain(|key, _| !matches!(key.as_str(), "$schema" | "enum" | "not" | "const"));
    root.insert("type".into(), "object".into());
    root.insert("properties".into(), properties.into());
    let mut root = Value::Object(root);
    complete(&mut root);
    root
}

/// The properties of a schema, of its alternatives, and of what they refer to in `root`.
fn gather_properties<'a>(schema: &'a Value, root: &'a Value, seen: &mut Vec<&'a str>, all: &mut Map<String, Value>) {
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        let known = all.entry(name).or_insert_with(|| property.clone());
        if known != property {
            *known = json!({ "anyOf": [known, property] });
        }
    }
    if let Some(pointer) = schema["$ref"].as_str().and_then(|reference| reference.strip_prefix('#'))
        && !seen.contains(&pointer)
        && seen.len() < MAX_REFERENCES
        && let Some(target) = root.pointer(pointer)
    {
        seen.push(pointer);
        gather_properties(target, root, seen, all);
    }
    for key in ["oneOf", "anyOf", "allOf"] {
        for branch in schema[key].as_array().into_iter().flatten() {
            gather_properties(branch, root, seen, all);
        }
    }
}

fn complete(schema: &mut Value) {
    if *schema == true {
        *schema = Map::new().into();
    }
    let Value::Object(schema) = schema else { return };
    if schema.get("type").is_some_and(|kinds| has_type(kinds, "array")) {
        schema.entry("items").or_insert_with(|| json!({}));
    }
    for (key, value) in schema {
        match (key.as_str(), value) {
            ("properties" | "$defs" | "definitions", Value::Object(named)) => named.values_mut().for_each(complete),
            ("anyOf" | "oneOf" | "allOf" | "prefixItems", Value::Array(listed)) => listed.iter_mut().for_each(complete),
            ("items", items) => complete(items),
            _ => {}
        }
    }
}

/// An answer's schema in the subset that providers enforce: closed objects, and no bounds. There is none if that would
/// keep out what the answer is meant to hold, as for a map, or if `all_required` and a property is optional.
pub(super) fn closed(schema: &Value, all_required: bool) -> Option<Value> {
    let inner = |schema: &Value| closed(schema, all_required);
    let mut subset = Map::new();
    for (key, value) in schema.as_object()? {
        let (key, value) = match key.as_str() {
            "type" | "enum" | "const" | "required" | "description" | "$ref" => (key.as_str(), value.clone()),
            "items" => ("items", inner(value)?),
            "anyOf" | "oneOf" => ("anyOf", value.as_array()?.iter().map(inner).collect::<Option<_>>()?),
            "properties" | "$defs" | "definitions" => {
                let named = value.as_object()?.iter().map(|(name, schema)| Some((name.clone(), inner(schema)?)));
                (key.as_str(), named.collect::<Option<_>>()?)
            }
            "additionalProperties" if *value == false => continue,
            "additionalProperties" | "patternProperties" | "prefixItems" | "allOf" | "if" => return None,
            _ => continue,
        };
        subset.insert(key.into(), value);
    }
    if has_type(&schema["type"], "object") {
        let properties = schema["properties"].as_object().filter(|named| !named.is_empty())?;
        let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
        let described = required.iter().all(|name| properties.contains_key(text_of(name)));
        if !described || (all_required && required.len() < properties.len()) || subset.contains_key("anyOf") {
            return None;
        }
        subset.insert("additionalProperties".into(), false.into());
    }
    ["type", "enum", "const", "anyOf", "$ref"].iter().any(|key| subset.contains_key(*key)).then(|| subset.into())
}

fn has_type(kinds: &Value, kind: &str) -> bool {
    kinds == kind || kinds.as_array().is_some_and(|kinds| kinds.iter().any(|listed| listed == kind))
}
