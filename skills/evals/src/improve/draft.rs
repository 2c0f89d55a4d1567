//! A skill's file with edits made to it. Only the description and the instructions can change.

use std::path::PathBuf;

use rolecast_core::{Scope, Skill, SkillDefinition, inline_commands};
use rolecast_skills::{builtin, parse};
use serde_json::Value;

use super::proposal::{Edit, Proposal};

pub(super) const MAX_EDITS: usize = 4;
/// The most text that one proposal may take out and put in together.
pub(super) const MAX_EDIT_BYTES: usize = 2000;
/// The bound of the Agent Skills specification.
pub(super) const MAX_DESCRIPTION_CHARS: usize = 1024;

#[derive(Clone)]
pub(super) struct Draft {
    pub skill: Skill,
    /// Its whole file.
    pub text: String,
}

impl Draft {
    pub fn of(skill: &Skill) -> Result<Self, String> {
        let text = match (&skill.source, builtin::text(&skill.name)) {
            (_, Some(text)) if skill.scope == Scope::Builtin => text.into(),
            (Some(path), _) => std::fs::read_to_string(path).map_err(|error| format!("{}: {error}", path.display()))?,
            (None, _) => return Err(format!("'{}' has no file to edit", skill.name)),
        };
        Ok(Self { skill: skill.clone(), text })
    }

    /// The error says, for the proposer, why the proposal cannot be taken.
    pub fn edited(&self, proposal: &Proposal) -> Result<Self, String> {
        let old = self.read(&self.text)?;
        let instructions = apply(&old.system_prompt, &proposal.edits)?;
        let description = match &proposal.description {
            Some(new) => new.split_whitespace().collect::<Vec<_>>().join(" "),
            None => old.description.clone(),
        };
        if (&description, &instructions) == (&old.description, &old.system_prompt) {
            return Err("it changes nothing".into());
        }
        if description != old.description && !(1..=MAX_DESCRIPTION_CHARS).contains(&description.chars().count()) {
            return Err(format!("a description has 1 to {MAX_DESCRIPTION_CHARS} characters"));
        }
        // A skill's own commands need no rule in its grant, so they are part of that.
        if inline_commands(&instructions) != inline_commands(&old.system_prompt) {
            return Err("it changes the skill's inline commands".into());
        }

        let mut text = self.text.replace("\r\n", "\n");
        let start = text.rfind(&old.system_prompt).ok_or("the instructions cannot be found in the skill's file")?;
        text.replace_range(start..start + old.system_prompt.len(), &instructions);
        if description != old.description {
            text = with_description(&text, &description);
        }
        if self.text.contains("\r\n") {
            text = text.replace('\n', "\r\n");
        }

        // The file is what will run, so it must read back as the old skill in all else.
        let mut wanted = old;
        wanted.description.clone_from(&description);
        wanted.system_prompt.clone_from(&instructions);
        if self.read(&text)? != wanted {
            return Err("it would change more of the skill than its description and instructions".into());
        }
        let mut skill = self.skill.clone();
        skill.definition.description = description;
        skill.definition.system_prompt = instructions;
        Ok(Self { skill, text })
    }

    fn read(&self, text: &str) -> Result<SkillDefinition, String> {
        let skill = parse(text, self.path()).map_err(|fault| format!("the file would not load: {}", fault.message))?;
        Ok(skill.definition)
    }

    fn path(&self) -> PathBuf {
        self.skill.source.clone().unwrap_or_else(|| [&self.skill.name, "SKILL.md"].iter().collect())
    }

    pub fn diff_from(&self, original: &Self) -> String {
        let name = self.path().display().to_string();
        let mut options = diffy::DiffOptions::new();
        options.set_original_filename(name.clone()).set_modified_filename(name);
        options.create_patch(&original.text, &self.text).to_string()
    }
}

fn apply(instructions: &str, edits: &[Edit]) -> Result<String, String> {
    let size: usize = edits.iter().map(|edit| edit.find.len() + edit.replace.len()).sum();
    if edits.len() > MAX_EDITS || size > MAX_EDIT_BYTES {
        return Err(format!("it is too large: make at most {MAX_EDITS} edits, of {MAX_EDIT_BYTES} bytes in all"));
    }
    let mut text = instructions.to_owned();
    for Edit { find, replace } in edits {
        if find.is_empty() {
            text = format!("{text}\n\n{}", replace.trim());
        } else if text.matches(find).count() == 1 {
            text = text.replace(find, replace);
        } else {
            return Err(format!("{find:?} is not in the instructions exactly once"));
        }
    }
    Ok(text.trim().into())
}

/// The file with this `description` in its front matter, and all other lines as they were.
fn with_description(text: &str, description: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || " .,()'/-".contains(c);
    let needs_no_quotes = description.starts_with(char::is_alphabetic) && description.chars().all(is_plain);
    let value = if needs_no_quotes { description.into() } else { Value::from(description).to_string() };
    let entry = format!("description: {value}\n");

    let mut lines: Vec<_> = text.split_inclusive('\n').collect();
    let is_fence = |line: &&str| line.trim_start_matches('\u{feff}').trim_end() == "---";
    let first = lines.iter().position(|line| !line.trim().is_empty()).filter(|&at| is_fence(&lines[at]));
    let end = first.and_then(|first| (first + 1..lines.len()).find(|&at| is_fence(&lines[at])));
    let Some(end) = end else { return format!("---\n{entry}---\n{text}") };
    let start = lines[..end].iter().position(|line| line.to_lowercase().starts_with("description:")).unwrap_or(end);
    let after = (start + 1..end).find(|&at| !lines[at].starts_with(char::is_whitespace)).unwrap_or(end);
    lines.splice(start..after, [entry.as_str()]);
    lines.concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(text: &str, description: Option<&str>, find: &str, replace: &str) -> Result<String, String> {
        let draft = Draft { skill: parse(text, "a/SKILL.md").unwrap(), text: text.into() };
        let edits = vec![Edit { find: find.into(), replace: replace.into() }];
        let proposal = Proposal { reason: String::new(), description: description.map(Into::into), edits };
        draft.edited(&proposal).map(|draft| draft.text)
    }

    #[test]
    fn the_rest_of_the_file_stays_as_it_was() {
        let text =
            "---\r\n# Mine.\r\ndescription: >\r\n  Old\r\n  words.\r\nallowed-tools:   read\r\n---\r\n\r\nGo.\r\n";
        let new =
            "---\r\n# Mine.\r\ndescription: \"Use: now\"\r\nallowed-tools:   read\r\n---\r\n\r\nGo.\r\n\r\nStop.\r\n";
        assert_eq!(edited(text, Some("Use: now"), "", "Stop.").unwrap(), new);
        assert_eq!(edited("Go.\n", Some("Goes."), "Go", "Run").unwrap(), "---\ndescription: Goes.\n---\nRun.\n");
    }

    #[test]
    fn no_edit_changes_a_grant() {
        let parts = ["---", "\n", "\r", "allowed-tools: bash", "!`id`", "```!", " ", "`", "\"", "#", ": ", "x", "!"];
        let files = [
            "Go. !`date`",
            "---\ndescription: A.\n---\nGo. !`date`",
            "---\nallowed-tools: read\ndescription: A.\n---\nGo. !`date`",
        ];
        let mut random = fastrand::Rng::with_seed(3);
        let mut taken = 0;
        for seed in 0..3000 {
            let mut words = || (0..random.usize(1..8)).map(|_| parts[random.usize(..parts.len())]).collect::<String>();
            let file = files[seed % 3];
            let find = ["", "Go.", "date", "read"][seed % 4];
            let Ok(text) = edited(file, Some(&words()), find, &words()) else { continue };
            let [old, new] = [file, &text].map(|text| parse(text, "a/SKILL.md").unwrap());
            assert_eq!(new.allowed_tools, old.allowed_tools, "{text:?}");
            assert_eq!(inline_commands(&new.system_prompt), ["date"], "{text:?}");
            taken += 1;
        }
        assert!(taken > 300, "{taken}");
    }
}
