//! Rewrites the entries that YAML rejects or misreads into what their authors plainly meant.

use rolecast_core::split_rules;
use serde_json::Value;

use super::entry::FrontEntry;
use super::keys::{self, Role};
use super::shape::Shape;
use super::{Document, yaml};
use crate::Diagnostic;

/// Whether YAML would accept the entry and lose part of it, as in `description: Fixes bug #12`.
pub fn is_misread(entry: &FrontEntry) -> bool {
    let is_plain = || !entry.value().starts_with(['"', '\'', '|', '>', '#']);
    let is_cut = || entry.rest.split_once(" #").is_some_and(|(_, after)| !after.starts_with([' ', '\n']));
    !entry.rest.starts_with([' ', '\t', '\n']) || entry.is_description() && is_plain() && is_cut()
}

/// Returns `front` with its broken entries rewritten, each on its own lines so that positions still hold.
pub fn repair(front: &str, entries: &[FrontEntry], document: &mut Document) -> Result<String, Diagnostic> {
    let source = document.source;
    let mut repaired = front[..front.len() - entries.iter().map(|entry| entry.text.len()).sum::<usize>()].to_owned();
    for entry in entries {
        if !is_misread(entry) && is_one_pair(entry.text) || uses_anchor(entry, front) {
            repaired += entry.text;
            continue;
        }
        if let Some(line) =
            entry.text.lines().skip(1).find(|line| keys::sets_limit(line.trim_start_matches([' ', '-'])))
        {
            let message = format!("this limit would be read as part of '{}'", entry.name);
            return Err(source.error(source.offset_of(line), message, "write it as 'key: value', not indented"));
        }
        let name = entry.name;
        let at = source.offset_of(entry.text);
        let Some((text, remedy)) = rewrite(entry) else {
            let expected = entry.key.map_or("YAML", |key| key.shape.expected());
            return Err(source.error(at, format!("cannot understand '{name}'"), format!("write {expected}")));
        };
        document.notes.push(source.warning(at, format!("'{name}' is not YAML as meant, and was repaired"), remedy));
        let missing_lines = entry.text.matches('\n').count().saturating_sub(text.matches('\n').count());
        repaired += &text;
        repaired += &"\n".repeat(missing_lines);
    }
    Ok(repaired)
}

fn is_one_pair(text: &str) -> bool {
    yaml::parse(text).is_ok_and(|pairs| pairs.len() == 1)
}

/// An entry with an alias cannot be judged alone.
fn uses_anchor(entry: &FrontEntry, front: &str) -> bool {
    let aliases = entry.rest.split([' ', '\n', ',', '[', ']', '{', '}']).filter_map(|word| word.strip_prefix('*'));
    aliases.take(8).any(|alias| alias.starts_with(keys::is_key_char) && front.contains(&format!(" &{alias}")))
}

/// The entry as YAML, and the change to suggest.
fn rewrite(entry: &FrontEntry) -> Option<(String, String)> {
    let name = entry.name;
    let value = entry.value();
    let quoted = |value: Value| {
        let line = format!("{name}: {value}");
        let remedy = if line.len() <= 100 { format!("write {line}") } else { "put the value in quotes".into() };
        Some((line, remedy))
    };
    if !entry.is_description() {
        let spaced = format!("{name}: {}", entry.rest);
        if is_one_pair(&spaced) {
            return Some((spaced, "put a space after the colon".into()));
        }
        if let Some(nested) = nested(entry) {
            return Some((nested, "indent with spaces, and put the values below it in quotes".into()));
        }
    }
    match entry.key {
        Some(key) if matches!(key.shape, Shape::Rules | Shape::Names | Shape::Tags) => quoted(items(value)?.into()),
        Some(key) if key.role == Role::Limit => None,
        _ => quoted(prose(value).into()),
    }
}

/// Mends a block of lines one by one.
fn nested(entry: &FrontEntry) -> Option<String> {
    let block = entry.rest.trim_start_matches(' ').strip_prefix('\n')?;
    let mut text = format!("{}:\n", entry.name);
    for line in block.lines() {
        let content = line.trim();
        if content.ends_with(['|', '>']) {
            return None; // The lines of a block of text are not to be quoted.
        }
        text += &line[..line.len() - line.trim_start().len()].replace('\t', "  ");
        let item = content.strip_prefix("- ").unwrap_or(content);
        let value = item.split_once(": ").filter(|(key, _)| key.chars().all(keys::is_key_char)).map_or(item, |kv| kv.1);
        if is_one_pair(&format!("key:\n {content}")) {
            text += content;
        } else {
            text += &format!("{}{}", &content[..content.len() - value.len()], Value::from(unquote(value)));
        }
        text.push('\n');
    }
    is_one_pair(&text).then_some(text)
}

/// The items of a list on one line, or in brackets.
fn items(value: &str) -> Option<Vec<&str>> {
    let list = match value.strip_prefix('[') {
        Some(open) => open.strip_suffix(']')?,
        None if value.contains('\n') => return None,
        None => value.split(" # ").next()?,
    };
    let items: Vec<_> = split_rules(list).into_iter().map(unquote).collect();
    items.iter().all(|item| !item.starts_with(['"', '\'', '{', '[', '#'])).then_some(items)
}

fn prose(value: &str) -> String {
    let is_block_header = |line: &str| matches!(line.trim_end().trim_end_matches(['-', '+']), "|" | ">");
    let value = value.split_once('\n').filter(|(first, _)| is_block_header(first)).map_or(value, |split| split.1);
    unquote(value).lines().map(str::trim).collect::<Vec<_>>().join("\n")
}

/// Takes off quotes that wrap all of the text, and leaves those of `"this" or "that"`.
fn unquote(text: &str) -> &str {
    let inside = |quote: char| {
        let inner = text.strip_prefix(quote)?.strip_suffix(quote)?;
        let closes_early = inner
            .split_once(quote)
            .is_some_and(|(before, after)| !before.ends_with([' ', '\\']) && after.starts_with([' ', ',']));
        (!closes_early).then_some(inner)
    };
    inside('"').or_else(|| inside('\'')).unwrap_or(text)
}
