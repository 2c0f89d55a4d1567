//! Arguments, variables and inline commands in a skill's text.
//!
//! Commands are found before anything is substituted, and nothing substituted is scanned again, so neither an
//! argument nor a command's output can add a command.

use std::path::Path;

use super::plain;
use crate::skill::Skill;

#[derive(Debug, PartialEq, Eq)]
pub enum Piece {
    Text(String),
    Command(String),
}

pub(super) struct Values<'a> {
    pub skill: &'a Skill,
    pub task: &'a str,
    pub workspace: Option<&'a Path>,
    pub run_id: &'a str,
}

pub(super) fn pieces(values: &Values<'_>) -> Vec<Piece> {
    let fill = |(text, is_command): (&str, bool)| match values.substitute(text, is_command) {
        Some(command) if is_command => Piece::Command(command),
        Some(text) => Piece::Text(text),
        None => Piece::Text(format!("[`{text}` was not run: its argument cannot be quoted safely there.]")),
    };
    split(&values.skill.system_prompt).into_iter().map(fill).collect()
}

/// The commands that a prompt runs at activation, as written.
pub fn inline_commands(prompt: &str) -> Vec<&str> {
    split(prompt).into_iter().filter_map(|(text, is_command)| is_command.then_some(text)).collect()
}

/// Cuts a prompt at ``!`command` `` after white space, and at blocks fenced with ` ```! `.
fn split(prompt: &str) -> Vec<(&str, bool)> {
    let mut pieces = Vec::new();
    let mut taken = 0;
    for (at, _) in prompt.match_indices('!') {
        let Some(before) = prompt.get(taken..at) else { continue };
        let after = &prompt[at + 1..];
        let opens = |before: &str| before.chars().next_back().map_or(taken == 0, char::is_whitespace);
        let (text, found) = match (before.strip_suffix("```"), after.strip_prefix('`')) {
            (Some(text), _) if opens(text) && after.starts_with('\n') => (text, after.split_once("\n```")),
            (_, Some(code)) if opens(before) => (before, code.split_once('`').filter(|(code, _)| !code.contains('\n'))),
            _ => continue,
        };
        if let Some((command, rest)) = found.filter(|(command, _)| !command.trim().is_empty()) {
            pieces.extend([(text, false), (command.trim(), true)]);
            taken = prompt.len() - rest.len();
        }
    }
    pieces.push((&prompt[taken..], false));
    pieces
}

impl Values<'_> {
    fn substitute(&self, text: &str, in_shell: bool) -> Option<String> {
        let mut filled = String::with_capacity(text.len());
        let mut taken = 0;
        for at in memchr::memchr2_iter(b'$', b'{', text.as_bytes()) {
            let Some(before) = text.get(taken..at) else { continue };
            let Some((value, rest)) = self.placeholder(&text[at..]) else { continue };
            filled += before;
            filled += &if in_shell { quoted(&value, &text[..at])? } else { value };
            taken = text.len() - rest.len();
        }
        Some(filled + &text[taken..])
    }

    /// The value of the placeholder that `text` starts with, and the text after it.
    fn placeholder<'t>(&self, text: &'t str) -> Option<(String, &'t str)> {
        let word = |text: &'t str| {
            text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len()))
        };
        let closed = |inner: &'t str, close| {
            let end = inner.find(|c: char| !c.is_alphanumeric() && !matches!(c, '_' | '-' | '.' | ' '))?;
            Some((inner[..end].trim(), inner[end..].strip_prefix(close)?))
        };
        if let Some(inner) = text.strip_prefix("{{") {
            let (name, rest) = closed(inner, "}}")?;
            Some((plain(self.skill.variables.get(name)?), rest))
        } else if let Some(inner) = text.strip_prefix("${") {
            let (name, rest) = closed(inner, "}")?;
            Some((self.value(name).or_else(|| self.skill.variables.get(name).map(plain))?, rest))
        } else if let Some(inner) = text.strip_prefix("$ARGUMENTS[") {
            let (index, rest) = closed(inner, "]")?;
            Some((self.argument(index.parse().ok()?).unwrap_or_default(), rest))
        } else if let Some(rest) = text.strip_prefix("{baseDir}") {
            Some((self.value("CLAUDE_SKILL_DIR")?, rest))
        } else {
            let (name, rest) = word(text.strip_prefix('$')?);
            Some((self.value(name)?, rest))
        }
    }

    fn value(&self, name: &str) -> Option<String> {
        let skill = self.skill;
        let path = |path: Option<&Path>| Some(path?.display().to_string());
        let folder = || skill.folder.as_deref().or_else(|| skill.source.as_ref()?.parent());
        match name {
            "ARGUMENTS" => Some(self.task.into()),
            "CLAUDE_SKILL_DIR" | "SKILL_DIR" => path(folder()),
            "CLAUDE_PLUGIN_ROOT" => path(skill.plugin_root.as_deref()),
            "CLAUDE_PROJECT_DIR" => path(self.workspace),
            "CLAUDE_SESSION_ID" => Some(self.run_id.into()),
            // Elsewhere `$1` is a price or a field of awk.
            _ if skill.arguments.is_none() && skill.argument_hint.is_none() => None,
            _ => match skill.arguments.iter().flatten().position(|declared| declared == name) {
                Some(index) => Some(self.argument(index).unwrap_or_default()),
                None => self.argument(name.parse().ok()?),
            },
        }
    }

    /// A word of the task. Quotes group words, as in a shell, where they pair up.
    fn argument(&self, index: usize) -> Option<String> {
        // An apostrophe inside a word is not a quote. It is masked with a noncharacter while the words are split.
        const APOSTROPHE: char = '\u{FFFF}';
        let task = self.task;
        let in_word =
            |at| task[..at].ends_with(char::is_alphanumeric) && task[at + 1..].starts_with(char::is_alphabetic);
        let masked: String =
            task.char_indices().map(|(at, c)| if c == '\'' && in_word(at) { APOSTROPHE } else { c }).collect();
        let word = match masked.contains(['"', '\'']).then(|| shlex::split(&masked)).flatten() {
            Some(words) => words.into_iter().nth(index),
            None => masked.split_whitespace().nth(index).map(Into::into),
        };
        word.map(|word| word.replace(APOSTROPHE, "'"))
    }
}

/// Quotes `value` for the shell, to follow the code `before`. None if that code leaves it unclear which quoting applies.
fn quoted(value: &str, before: &str) -> Option<String> {
    if value.chars().all(|c| c.is_alphanumeric() || "_-./:=@,+%".contains(c)) {
        return Some(value.into());
    }
    let in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    // Inside `${NAME:-…}` quotes are plain text, and the index in `NAME[…]` is evaluated even when quoted.
    let expands = before.split("${").skip(1).any(|rest| !rest.trim_start_matches(in_name).starts_with('}'));
    let in_index = before.replace("[ ", "").matches('[').count() > before.replace(" ]", "").matches(']').count()
        || before.match_indices("[ ").any(|(at, _)| before[..at].ends_with(|c: char| !c.is_whitespace()));
    let nests = ["$(", "$[", "`", "<<", "$'", "#", "((", "[["].iter().any(|nesting| before.contains(nesting));
    if expands || in_index || nests || before.ends_with(['\\', '$']) {
        return None;
    }
    let mut open = None;
    let mut escaped = false;
    for c in before.chars() {
        match (c, open) {
            _ if std::mem::take(&mut escaped) => {}
            ('\\', None | Some('"')) => escaped = true,
            ('\'' | '"', None) => open = Some(c),
            _ if open == Some(c) => open = None,
            _ => {}
        }
    }
    let reopen = open.map(String::from).unwrap_or_default();
    Some(format!("{reopen}'{}'{reopen}", value.replace('\'', r"'\''")))
}
