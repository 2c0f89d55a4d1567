//! The Agent Skills specification, which is much narrower than what loads.

use serde_json::Value;

use crate::format::{Document, Field};
use crate::walk::SkillFile;
use crate::{Diagnostic, Severity, slug};

const KEYS: [&str; 6] = ["name", "description", "license", "compatibility", "metadata", "allowed-tools"];
const MAX_CHARS: [(&str, usize); 3] = [("name", 64), ("description", 1024), ("compatibility", 500)];

/// Takes a document that is not yet built, whose notes are therefore its repairs. They become errors.
pub fn check(document: &mut Document, file: &SkillFile) -> Vec<Diagnostic> {
    let source = document.source;
    let Some(folder) = file.folder.as_ref().and_then(|folder| folder.file_name()) else {
        return vec![Diagnostic::error(source.path, "the specification wants a folder", "save it as NAME/SKILL.md")];
    };
    let mut all: Vec<_> =
        document.notes.drain(..).map(|note| Diagnostic { severity: Severity::Error, ..note }).collect();
    if !file.path.ends_with("SKILL.md") && !file.path.ends_with("skill.md") {
        all.push(Diagnostic::error(source.path, "the specification fixes the file's name", "rename it SKILL.md"));
    }
    if !source.text.starts_with("---") {
        all.push(source.error(0, "the specification wants front matter first", "start the file with '---'"));
    }
    for required in ["name", "description"] {
        if document.fields.iter().all(|field| field.name != required) {
            all.push(source.error(0, format!("the specification requires '{required}'"), "add it to the front matter"));
        }
    }
    for field in &document.fields {
        let faults = faults(field, &folder.to_string_lossy());
        all.extend(faults.into_iter().map(|(message, remedy)| source.error(field.at, message, remedy)));
        let is_text_map = |map: &serde_json::Map<_, Value>| map.values().all(|v| !v.is_array() && !v.is_object());
        // The specification asks for these forms, but its reference validator lets others pass.
        let wanted = match field.name.as_str() {
            "metadata" if !field.value.as_object().is_some_and(is_text_map) => "a map of text values",
            "allowed-tools" if field.value.is_array() => "the rules on one line, with spaces between",
            _ => continue,
        };
        let message = format!("the specification gives '{}' another form", field.name);
        all.push(source.warning(field.at, message, format!("write {wanted}")));
    }
    all
}

fn faults(Field { name, value, written, .. }: &Field, folder: &str) -> Vec<(String, String)> {
    let mut faults = Vec::new();
    if !KEYS.contains(&name.as_str()) {
        faults.push((format!("the specification has no key '{name}'"), format!("use only {}", KEYS.join(", "))));
    }
    let opens_bracket = |line: &str| line.split_once(": ").map_or(line, |pair| pair.1).trim().starts_with(['[', '{']);
    if (value.is_array() || value.is_object())
        && (written.starts_with(['[', '{']) || written.lines().any(opens_bracket))
    {
        let message = format!("the specification's validator refuses the brackets in '{name}'");
        faults.push((message, "write one item a line, or quote the value".into()));
    }
    let Some(&(_, max)) = MAX_CHARS.iter().find(|limit| limit.0 == name) else { return faults };
    let text = if value.is_number() { written } else { value.as_str().unwrap_or_default().trim() };
    let length = text.chars().count();
    if !(1..=max).contains(&length) {
        faults.push((format!("'{name}' holds {length} characters of text"), format!("use 1 to {max}")));
    }
    if name == "name" && length > 0 {
        let is_word = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() && !c.is_uppercase());
        if !text.split('-').all(is_word) {
            let message = format!("'{text}' is not lowercase words joined by single hyphens");
            faults.push((message, format!("write '{}'", slug(&text.replace('_', "-")))));
        }
        if text != folder {
            faults.push((format!("the name '{text}' is not its folder's, '{folder}'"), "rename one of them".into()));
        }
    }
    faults
}
