//! Makes names, schemas and arguments acceptable on the wire. Calls are still checked against the originals.

use std::borrow::Cow;

use rolecast_core::model::{Cached, ToolCall, ToolSpec};
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

const MAX_NAME: usize = 64;

/// A name that every provider takes: the same one if possible, and else a stable, distinct stand-in.
pub(super) fn name(name: &str) -> Cow<'_, str> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    if starts_well && name.len() <= MAX_NAME && name.chars().all(allowed) {
        return name.into();
    }
    let letters = name.chars().map(|c| if allowed(c) { c } else { '_' });
    let stem: String = (!starts_well).then_some('_').into_iter().chain(letters).take(MAX_NAME - 9).collect();
    format!("{stem}_{:08x}", crc32fast::hash(name.as_bytes())).into()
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
    let is_object =
        call.arguments.trim_start().starts_with('{') && serde_json::from_str::<IgnoredAny>(&call.arguments).is_ok();
    if is_object { &call.arguments } else { "{}" }
}

pub(super) fn arguments_value(call: &ToolCall) -> Value {
    serde_json::from_str(arguments(call)).unwrap_or_else(|_| json!({}))
}

/// A plain object schema. Providers refuse any other root, alternatives at the root, and arrays without `items`.
pub(super) fn parameters(schema: &Value) -> Value {
    let mut root = schema.as_object().cloned().unwrap_or_default();
    let mut properties = root.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
    for key in ["oneOf", "anyOf", "allOf"] {
        let branches = root.shift_remove(key).unwrap_or_default();
        let more = branches.as_array().into_iter().flatten().filter_map(|branch| branch["properties"].as_object());
        for (name, property) in more.flatten() {
            let known = properties.entry(name).or_insert_with(|| property.clone());
            if known != property {
                *known = json!({ "anyOf": [known, property] });
            }
        }
    }
    root.retain(|key, _| !matches!(key.as_str(), "$schema" | "enum" | "not" | "const"));
    root.insert("type".into(), "object".into());
    root.insert("properties".into(), properties.into());
    let mut root = Value::Object(root);
    complete(&mut root);
    root
}

fn complete(schema: &mut Value) {
    if *schema == true {
        *schema = Map::new().into();
    }
    let Value::Object(schema) = schema else { return };
    let is_array =
        |kind: &Value| kind == "array" || kind.as_array().is_some_and(|kinds| kinds.iter().any(|kind| kind == "array"));
    if schema.get("type").is_some_and(is_array) {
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
