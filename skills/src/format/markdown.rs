//! Markdown skills: where the front matter ends and the prompt begins.

use pulldown_cmark::{Event, Parser, Tag};
use serde_json::{Map, Value};

use super::{Document, keys, yaml};
use crate::Diagnostic;
use crate::source::Source;

pub fn parse<'a>(source: &'a Source<'a>) -> Result<Document<'a>, Diagnostic> {
    let mut document = Document { source, fields: Vec::new(), body: None, notes: Vec::new() };
    let start = skip_comments(&source.text);
    let body = match start.split_once('\n').filter(|(first, _)| is_fence(first)) {
        Some((_, rest)) => {
            let (front, body) = split_at_fence(rest).ok_or_else(|| {
                source.error(source.offset_of(start), "the front matter is never closed", "end it with a line of '---'")
            })?;
            yaml::read(front, &mut document)?;
            refuse_stray_limit(source, after_front_matter(body))?;
            body
        }
        None => {
            refuse_stray_limit(source, &source.text)?;
            &source.text
        }
    };
    document.body = Some(body.trim());
    Ok(document)
}

/// The front matter of a `SKILL.md` as it is written, if it is valid YAML. Nothing is repaired or renamed.
pub fn front_matter(text: &str) -> Option<Map<String, Value>> {
    let (_, rest) = skip_comments(text).split_once('\n').filter(|(first, _)| is_fence(first))?;
    Some(yaml::parse(split_at_fence(rest)?.0).ok()?.into_iter().collect())
}

/// Licence notices and lint switches are often put above the front matter.
fn skip_comments(mut text: &str) -> &str {
    loop {
        text = text.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        match text.strip_prefix("<!--").and_then(|comment| comment.split_once("-->")) {
            Some((_, rest)) => text = rest,
            None => return text,
        }
    }
}

fn is_fence(line: &str) -> bool {
    line.starts_with("---") && line.trim_end().bytes().all(|byte| byte == b'-')
}

fn split_at_fence(text: &str) -> Option<(&str, &str)> {
    let mut end = 0;
    for line in text.split_inclusive('\n') {
        if is_fence(line) {
            return Some((&text[..end], &text[end + line.len()..]));
        }
        end += line.len();
    }
    None
}

/// The part of a body that may be more front matter: a second block, or keys that an early fence cut off.
fn after_front_matter(body: &str) -> &str {
    let paragraph = body.trim_start().split("\n\n").next().unwrap_or_default();
    let touches_fence = !body.starts_with('\n') || paragraph.lines().any(is_fence);
    if touches_fence && !paragraph.starts_with("```") { paragraph } else { "" }
}

/// A limit in misplaced front matter would be read as prose, and the skill would run without it.
fn refuse_stray_limit(source: &Source, text: &str) -> Result<(), Diagnostic> {
    let mut in_code = false;
    for (number, line) in text.trim_start().lines().enumerate() {
        // A code fence on the first line wraps the whole file, as when it is pasted from a chat.
        in_code ^= number > 0 && (line.starts_with("```") || line.starts_with("~~~"));
        if !in_code && line.contains([':', '=']) && keys::sets_limit(line) {
            let remedy = "put it between two lines of '---' at the very top of the file";
            return Err(source.error(source.offset_of(line), "this limit is outside the front matter", remedy));
        }
    }
    Ok(())
}

/// The first paragraph on one line, or the first line of a body that has no paragraph.
pub fn first_paragraph(body: &str) -> String {
    let paragraph = Parser::new(body).into_offset_iter().find(|(event, _)| *event == Event::Start(Tag::Paragraph));
    let first_line = || body.lines().next().unwrap_or_default().trim_start_matches('#');
    paragraph.map_or_else(first_line, |(_, range)| &body[range]).split_whitespace().collect::<Vec<_>>().join(" ")
}
