use std::sync::OnceLock;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{ValidationError, Validator};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::Value;

const MOST_FAULTS: usize = 8;
const MAX_REASON_LENGTH: usize = 1000;
const MAX_EXPLAINED_DEPTH: usize = 4;

/// The schema of `T`, without the parts that only cost tokens.
pub(crate) fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.meta_schema = None;
        settings.inline_subschemas = true;
        settings.transforms.push(Box::new(RecursiveTransform(without_number_format)));
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema.to_value()
}

/// Formats such as `uint64` are Rust's, and some providers refuse them.
fn without_number_format(schema: &mut schemars::Schema) {
    let format = schema.get("format").and_then(Value::as_str).unwrap_or_default();
    if ["int", "uint", "float", "double"].iter().any(|number| format.starts_with(number)) {
        schema.remove("format");
    }
}

/// A validator that is compiled at its first use, so that unused tools cost nothing.
#[derive(Default)]
pub(crate) struct Schema(OnceLock<Result<Validator, String>>);

impl Schema {
    pub(crate) fn compile(&self, schema: &Value) -> Result<&Validator, String> {
        let compile = || jsonschema::validator_for(schema).map_err(|error| format!("the schema is not valid: {error}"));
        self.0.get_or_init(compile).as_ref().map_err(String::clone)
    }

    pub(crate) fn validate(&self, schema: &Value, value: &Value) -> Result<(), String> {
        let validator = self.compile(schema)?;
        if validator.is_valid(value) {
            return Ok(());
        }
        // Listing the faults tries every alternative at every level, which takes exponential time if they recur.
        if is_deeper_than(value, MAX_EXPLAINED_DEPTH) && has_references(schema) {
            return Err("a value does not meet the schema: check the type of each, down to the innermost".into());
        }
        let faults = validator.iter_errors(value).take(MOST_FAULTS).map(|error| describe(&error));
        Err(faults.collect::<Vec<_>>().join("; "))
    }
}

fn describe(error: &ValidationError<'_>) -> String {
    let path = error.instance_path().as_str();
    match error.kind() {
        ValidationErrorKind::AnyOf { context } | ValidationErrorKind::OneOfNotValid { context }
            if !context.is_empty() =>
        {
            describe_alternatives(context, path)
        }
        _ if path.is_empty() => error.masked().to_string(),
        _ => format!("{path}: {}", error.masked()),
    }
}

/// Says why each alternative fails. Those for another type, such as `null`, count only if all are.
fn describe_alternatives(alternatives: &[Vec<ValidationError<'static>>], path: &str) -> String {
    let is_wrong_type = |error: &ValidationError<'_>| {
        matches!(error.kind(), ValidationErrorKind::Type { .. }) && error.instance_path().as_str() == path
    };
    let mut closest: Vec<_> = alternatives.iter().filter(|errors| !errors.iter().any(is_wrong_type)).collect();
    if closest.is_empty() {
        closest.extend(alternatives);
    }
    let mut reasons = indexmap::IndexSet::new();
    for errors in closest.into_iter().take(MOST_FAULTS) {
        reasons.insert(errors.iter().take(MOST_FAULTS).map(describe).collect::<Vec<_>>().join(" and "));
    }
    crate::helpers::clip(&Vec::from_iter(reasons).join(", or else "), MAX_REASON_LENGTH).to_string()
}

fn is_deeper_than(value: &Value, depth: usize) -> bool {
    let goes_on = |inner| depth == 0 || is_deeper_than(inner, depth - 1);
    match value {
        Value::Array(items) => items.iter().any(goes_on),
        Value::Object(fields) => fields.values().any(goes_on),
        _ => false,
    }
}

/// Whether the schema has both alternatives and references, so that the alternatives may recur.
fn has_references(schema: &Value) -> bool {
    let text = schema.to_string();
    let has = |keywords: &[&str]| keywords.iter().any(|keyword| text.contains(&format!("\"{keyword}\":")));
    has(&["$ref", "$dynamicRef", "$recursiveRef"]) && has(&["anyOf", "oneOf"])
}
