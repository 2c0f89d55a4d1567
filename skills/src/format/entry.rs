//! Front matter cut into its top-level entries by eye, which works on text that is not YAML.

use super::keys::{self, Key};

/// One key, with all lines up to the next.
pub struct FrontEntry<'a> {
    pub name: &'a str,
    pub key: Option<&'static Key>,
    /// The key, the colon and the value.
    pub text: &'a str,
    /// What follows the colon.
    pub rest: &'a str,
}

impl<'a> FrontEntry<'a> {
    /// The value as written, without the comment lines that lead up to the next key.
    pub fn value(&self) -> &'a str {
        let mut value = self.rest.trim();
        while let Some((before, _)) = value.rsplit_once('\n').filter(|(_, last)| last.starts_with('#')) {
            value = before.trim_end();
        }
        value
    }

    pub fn is_description(&self) -> bool {
        self.key.is_some_and(|key| matches!(key.target, "description" | "whenToUse"))
    }
}

/// Splits at every line that starts with a key. With `spill`, a description keeps the lines that only look like keys.
pub fn split(front: &str, spill: bool) -> Vec<FrontEntry<'_>> {
    let mut entries: Vec<FrontEntry> = Vec::new();
    let mut start = 0;
    let mut end = 0;
    let mut spilled = false;
    for line in front.split_inclusive('\n') {
        let in_description = spill && entries.last().is_some_and(FrontEntry::is_description);
        let found = key_of(line).filter(|(name, _)| !(in_description && is_prose(name, spilled)));
        end += line.len();
        if let Some((name, rest)) = found {
            start = end - line.len();
            spilled = false;
            entries.push(FrontEntry { name, key: keys::find(name), text: line, rest });
        } else if let Some(entry) = entries.last_mut() {
            spilled |= !line.starts_with([' ', '\t', '\n', '#']);
            entry.rest = &front[start + entry.text.len() - entry.rest.len()..end];
            entry.text = &front[start..end];
        }
    }
    entries
}

fn key_of(line: &str) -> Option<(&str, &str)> {
    let (name, rest) = line.split_once(':')?;
    let name = name.trim_end().trim_matches(['"', '\'']);
    let is_word = name.chars().all(keys::is_key_char) && rest.starts_with([' ', '\t', '\n']);
    let starts_as_key = name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
    if starts_as_key && (is_word || keys::find(name).is_some()) { Some((name, rest)) } else { None }
}

/// Sub-agent descriptions often run on, unindented, into sample dialogues.
fn is_prose(name: &str, spilled: bool) -> bool {
    let dialogue = ["user", "User", "assistant", "Assistant", "commentary", "Context", "Example", "Examples"];
    let is_ours = || keys::find(name).is_some() || keys::limit_like(name).is_some();
    dialogue.contains(&name) || spilled && name.starts_with(char::is_uppercase) && !is_ours()
}
