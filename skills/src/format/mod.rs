//! From text to a definition. Each format yields a [`Document`] of fields, and one builder reads those.

mod build;
mod claude;
mod entry;
mod json;
pub mod keys;
mod markdown;
mod pairs;
mod repair;
pub mod shape;
mod yaml;

use std::path::Path;

use serde_json::Value;

pub use build::slug;
pub use markdown::front_matter;

use crate::Diagnostic;
use crate::source::Source;
use keys::Key;

/// A key and its value, as a file gives them.
pub struct Field<'a> {
    /// The key as it is spelled.
    pub name: String,
    /// What the key means, if it is one of ours.
    pub key: Option<&'static Key>,
    pub value: Value,
    /// The offset of the key.
    pub at: usize,
    /// The value's source text.
    pub written: &'a str,
}

/// A file, split into its parts.
pub struct Document<'a> {
    pub source: &'a Source<'a>,
    pub fields: Vec<Field<'a>>,
    /// The Markdown after the front matter. JSON has none.
    pub body: Option<&'a str>,
    /// What was repaired or set aside.
    pub notes: Vec<Diagnostic>,
}

impl<'a> Document<'a> {
    /// Takes the format from the file's extension or, failing that, from its first character.
    pub fn parse(source: &'a Source<'a>) -> Result<Self, Diagnostic> {
        let is = |extension: &str| has_extension(source.path, extension);
        if is("json") || !is("md") && source.text.trim_start().starts_with('{') {
            json::parse(source)
        } else {
            markdown::parse(source)
        }
    }

    /// The field that fills `target`, a name from the JSON form.
    pub fn field(&self, target: &str) -> Option<&Field<'a>> {
        self.fields.iter().rfind(|field| field.key.is_some_and(|key| key.target == target))
    }

    /// Warnings about fields that look like limits and are not applied.
    pub fn lost_limits(&self) -> Vec<Diagnostic> {
        let mut warnings = Vec::new();
        for field in &self.fields {
            let mut warn = |message: String, remedy: String| {
                warnings.push(self.source.warning(field.at, message, remedy));
            };
            let name = &field.name;
            match (field.key, &field.value) {
                (None, _) => {
                    if let Some(meant) = keys::limit_like(name) {
                        warn(format!("'{name}' limits nothing here"), format!("write '{meant}' to set a limit"));
                    }
                }
                (Some(key), Value::Object(map)) if key.target == "metadata" => {
                    for inner in map.keys().filter(|inner| keys::find(inner).is_some_and(Key::is_rules)) {
                        if self.field("allowedTools").is_none() || keys::same(inner, "disallowed-tools") {
                            warn(
                                format!("'{inner}' limits nothing inside '{name}'"),
                                "move it to the top level".into(),
                            );
                        }
                    }
                }
                _ => {}
            }
        }
        warnings
    }
}

pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

pub fn is_skill_md(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.eq_ignore_ascii_case("SKILL.md"))
}
