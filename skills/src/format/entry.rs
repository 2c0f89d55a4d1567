//! Front matter cut into its top-level entries by eye, which works on text that is not YAML.

use super::keys::{self, Key};

/// One key, with all lines up to the next.
pub struct Entry<'a> {
    pub name: &'a str,
    pub key: Option<&'static Key>,
    /// The key, the colon and the value.
    pub text: &'a str,
    /// What follows the colon.
    pub rest: &'a str,
}

impl<'a> Entry<'a> {
    /// The value as written, without the comment lines that lead up to the next key.
    pub fn value(&self) -> &'a str {
        let mut value = self.rest.trim();
        while let Some((before, _)) = value.rsplit_once('\n').filter(|(_, last)| last.starts_with('#')) {
            value = before.trim_end();
        }
        value
    }

    pub fn is_description(&self) -> bool {
        self.key.is_some_and(|key| matches!(key.target, "description" | "when_to_use"))
    }
}

/// Splits at every line that starts with a key. With `spill`, a description keeps the lines that only look like keys.
pub fn split(front: &str, spill: bool) -> Vec<Entry<'_>> {
    let mut entries: Vec<Entry> = Vec::new();
    let (mut start, mut end, mut spilled) = (0, 0, false);
    for line in front.split_inclusive('\n') {
        let in_description = spill && entries.last().is_some_and(Entry::is_description);
        let found = key_of(line).filter(|(name, _)| !(in_description && is_prose(name, spilled)));
        end += line.len();
        if let Some((name, rest)) = found {
            (start, spilled) = (end - line.len(), false);
            entries.push(Entry { name, key: keys::find(name), text: line, rest });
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
    (name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_') && (is_word || keys::find(name).is_some()))
        .then_some((name, rest))
}

/// Sub-agent descriptions often run on, unindented, into sample dialogues.
fn is_prose(name: &str, spilled: bool) -> bool {
    let dialogue = ["user", "User", "assistant", "Assistant", "commentary", "Context", "Example", "Examples"];
    let is_ours = || keys::find(name).is_some() || keys::limit_like(name).is_some();
    dialogue.contains(&name) || spilled && name.starts_with(char::is_uppercase) && !is_ours()
}
