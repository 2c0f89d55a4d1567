//! Takes a model's arguments as it means them, where that is certain, and refuses those that would be dropped.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::ToolError;
use crate::helpers::{did_you_mean, parse_json};

/// Renames the arguments that have another product's names. One that is given under both names stays, and is refused.
pub(super) fn rename(arguments: &mut Map<String, Value>, aliases: &[(String, String)]) {
    for (alias, name) in aliases {
        let is_free = |given: &Value| arguments.get(name).is_none_or(|held| held.is_null() || held == given);
        if arguments.get(alias).is_some_and(is_free)
            && let Some(value) = arguments.shift_remove(alias)
        {
            arguments.insert(name.clone(), value);
        }
    }
}

/// Gives values the types that the schema wants. With `empty_is_absent`, so does an optional text that is empty.
pub(super) fn coerce(value: &mut Value, schema: &Value, empty_is_absent: bool) {
    if let Some(converted) = converted(value, schema) {
        *value = converted;
    }
    match value {
        Value::Array(items) => {
            let Some(schema) = keyword(schema, "items") else { return };
            items.iter_mut().for_each(|item| coerce(item, schema, empty_is_absent));
        }
        Value::Object(fields) => {
            let Some(properties) = keyword(schema, "properties") else { return };
            let required = keyword(schema, "required").and_then(Value::as_array);
            let is_required = |name: &str| required.is_some_and(|names| names.iter().any(|known| known == name));
            fields.retain(|name, field| {
                let Some(schema) = properties.get(name) else { return true };
                if !is_required(name) && stands_for_absent(field, schema, empty_is_absent) {
                    return false;
                }
                coerce(field, schema, empty_is_absent);
                true
            });
        }
        _ => {}
    }
}

fn stands_for_absent(value: &Value, schema: &Value, empty_is_absent: bool) -> bool {
    let is_listed = || keyword(schema, "enum").and_then(Value::as_array).is_none_or(|listed| listed.contains(value));
    match value {
        Value::Null => !fits(value, schema) || !is_listed(),
        Value::String(text) if text.is_empty() => empty_is_absent || !fits(value, schema) || !is_listed(),
        _ => false,
    }
}

fn converted(value: &Value, schema: &Value) -> Option<Value> {
    let candidate = match value {
        _ if fits(value, schema) => return None,
        Value::String(text) if text.eq_ignore_ascii_case("true") => true.into(),
        Value::String(text) if text.eq_ignore_ascii_case("false") => false.into(),
        Value::String(text) => parse_json(text).ok()?,
        // Up to this size, a float holds a whole number exactly.
        Value::Number(number) if number.is_f64() => {
            let whole = number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < 2f64.powi(53))?;
            (whole as i64).into()
        }
        Value::Number(number) => number.to_string().into(),
        _ => return None,
    };
    Some(candidate).filter(|candidate| fits(candidate, schema))
}

/// Whether the value has a type that the schema allows. A schema that does not say allows all.
fn fits(value: &Value, schema: &Value) -> bool {
    let has_type = |name: &Value| match name.as_str() {
        Some("null") => value.is_null(),
        Some("boolean") => value.is_boolean(),
        Some("integer") => value.is_i64() || value.is_u64(),
        Some("number") => value.is_number(),
        Some("string") => value.is_string(),
        Some("array") => value.is_array(),
        Some("object") => value.is_object(),
        _ => true,
    };
    match (&schema["type"], alternatives(schema)) {
        (Value::Array(names), _) => names.iter().any(has_type),
        (Value::Null, Some(alternatives)) => alternatives.iter().any(|schema| fits(value, schema)),
        (name, _) => has_type(name),
    }
}

fn alternatives(schema: &Value) -> Option<&Vec<Value>> {
    schema.get("anyOf").or(schema.get("oneOf"))?.as_array()
}

/// A keyword of the schema, or of its one alternative that is not `null`.
fn keyword<'a>(schema: &'a Value, name: &str) -> Option<&'a Value> {
    schema.get(name).or_else(|| {
        let mut real = alternatives(schema)?.iter().filter(|schema| schema["type"] != "null");
        real.next().filter(|_| real.next().is_none())?.get(name)
    })
}

/// Reads the arguments, and refuses any that the type does not read.
pub(crate) fn read_all<A: DeserializeOwned>(arguments: &Value, schema: &Value) -> Result<A, ToolError> {
    let mut ignored = Vec::new();
    let read = serde_ignored::deserialize(arguments, |path| ignored.push(path.to_string().replace(".?", "")))?;
    let is_null = |path: &str| arguments.pointer(&format!("/{}", path.replace('.', "/"))).is_some_and(Value::is_null);
    match ignored.iter().find(|path| !is_null(path)) {
        Some(path) => Err(no_such_argument(path, schema)),
        None => Ok(read),
    }
}

/// Reads the arguments, and refuses any that the schema does not list, unless it leaves room for more.
pub(super) fn read_listed<A: DeserializeOwned>(arguments: &Value, schema: &Value) -> Result<A, ToolError> {
    const OPEN: [&str; 8] =
        ["additionalProperties", "patternProperties", "unevaluatedProperties", "allOf", "anyOf", "oneOf", "if", "$ref"];
    if let (Some(given), Some(listed)) = (arguments.as_object(), schema["properties"].as_object())
        && let Some((name, _)) = given.iter().find(|(name, value)| !listed.contains_key(*name) && !value.is_null())
        && !listed.is_empty()
        && OPEN.iter().all(|keyword| schema.get(keyword).is_none())
    {
        return Err(no_such_argument(name, schema));
    }
    Ok(A::deserialize(arguments)?)
}

/// `path` is a name, or names and positions with dots between them.
fn no_such_argument(path: &str, schema: &Value) -> ToolError {
    let (outer, name) = path.rsplit_once('.').unwrap_or(("", path));
    let step = |schema, part: &str| match part.parse::<usize>() {
        Ok(_) => keyword(schema, "items"),
        Err(_) => keyword(schema, "properties")?.get(part),
    };
    let around = outer.split_terminator('.').try_fold(schema, step);
    let properties = around.and_then(|schema| keyword(schema, "properties")?.as_object());
    let valid: Vec<_> = properties.into_iter().flat_map(Map::keys).map(String::as_str).collect();
    let hint = did_you_mean(name, valid.iter().copied());
    let list = if valid.is_empty() { "none".into() } else { valid.join(", ") };
    format!("There is no argument '{path}', so nothing was done.{hint} The valid ones: {list}.").into()
}
