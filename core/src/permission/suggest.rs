//! The rules that a person may want to add, so that calls like this one do not ask again.

use indexmap::IndexSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::need::Weight;
use super::{Access, Command, Layer, Need, Objection, Rule};

/// Programs whose first argument says what they do.
const WITH_SUBCOMMANDS: &str = "apt brew bun bundle cargo composer deno docker dotnet flutter gh git go gradle gradlew just \
    kubectl make mix mvn npm pip pip3 pnpm poetry rake rustup swift terraform uv yarn";
/// Programs and subcommands whose next argument names the script or program to run.
const RUNNERS: &str = "bash bunx node npx perl php python python3 ruby sh uvx zsh -m dlx exec run";
/// Words after which the arguments decide what is destroyed, sent or run, so that each line is worth reading.
const CAUTIOUS: &str = ". awk chmod chown cp curl dd eval find kill ln mv pkill rm rsync scp sed source ssh sudo tee truncate \
    wget xargs api apply branch checkout clean config delete destroy publish push rebase reset restore stash";

/// These come together, in any order and mix, so they are offered together.
const COMMITTING: [&str; 3] = ["git add", "git commit", "git status"];

/// Rules that would let a call run unasked, and others like it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SuggestedRules {
    /// For the `allow` setting, such as `bash(cargo test *)`.
    pub allow: Vec<String>,
    /// For the `grant` setting, as `SKILL=RULE`.
    pub grant: Vec<String>,
}

impl SuggestedRules {
    /// One key for each rule, in the form of an approval request's `lasting_keys`.
    pub fn keys(&self) -> impl Iterator<Item = String> {
        let allow = self.allow.iter().map(|rule| format!("allow {rule}"));
        allow.chain(self.grant.iter().map(|rule| format!("grant {rule}")))
    }

    /// None unless such rules lift every objection. None lifts an `ask` rule, and a protected path is asked for each time.
    pub(crate) fn against<'a>(
        objections: &[Objection],
        skill: &str,
        need_of: impl Fn(&str) -> Option<&'a Need>,
    ) -> Option<Self> {
        let mut allow = IndexSet::new();
        let mut grant = IndexSet::new();
        for objection in objections {
            if objection.rule.is_some() {
                return None;
            }
            let rules = like(need_of(&objection.subject)?, &objection.subject)?;
            // A rule that is read back as several, or not at all, would mean something else.
            if !rules.iter().all(|rule| Rule::parse_list(rule).is_ok_and(|parsed| parsed.len() == 1)) {
                return None;
            }
            match objection.layer {
                Layer::Policy => allow.extend(rules),
                Layer::Grant => grant.extend(rules.iter().map(|rule| format!("{skill}={rule}"))),
                _ => return None,
            }
        }
        Some(Self { allow: allow.into_iter().collect(), grant: grant.into_iter().collect() })
    }
}

/// `subject` is the narrowest rule for the need.
fn like(need: &Need, subject: &str) -> Option<Vec<String>> {
    let tool = subject.split('(').next()?;
    let is_in_workspace = need.place().is_some_and(|place| place.anchors.root_of(&place.real).is_some());
    let is_edit = need.weight == Weight::Required || (need.weight == Weight::Redirection && is_in_workspace);
    let is_file_tool = matches!(tool, "edit" | "write" | "patch") && is_edit;
    Some(match &need.access {
        // A rule for a secret would hold for every skill that declares it.
        Access::Opaque(_) | Access::Secret(_) => return None,
        Access::Command(command) => {
            let prefix = prefix(command)?.join(" ");
            let kin = if COMMITTING.contains(&&*prefix) { &COMMITTING[..] } else { &[&*prefix] };
            kin.iter().map(|prefix| format!("{tool}({prefix} *)")).collect()
        }
        // It removes no worktree that has work in it.
        Access::Text(_) if tool == "git_worktree" => vec![tool.into()],
        Access::Write(_) if is_file_tool => vec!["edit".into(), "write".into(), "patch".into()],
        Access::Text(_) if tool == "web_search" => vec![tool.into()],
        Access::Text(text) if text.contains('*') => return None,
        _ => vec![subject.into()],
    })
}

/// The first words, which say what kind of work a command is. None if that takes the whole line.
fn prefix(command: &Command) -> Option<Vec<&str>> {
    // An assignment or a wrapper changes what runs.
    if command.programs.first() != Some(&0) || command.programs.len() > 1 {
        return None;
    }
    let is_among = |list: &str, word: &str| list.split(' ').any(|known| known == word);
    let mut words = Vec::new();
    for word in &command.words {
        let text = word.text.as_str();
        let is_plain =
            word.literal && text.chars().all(|letter| letter.is_alphanumeric() || "-_./:@+".contains(letter));
        let name = text.rsplit('/').next()?;
        // `python3.12` is `python3`.
        let name = name.strip_prefix("python").map_or(name, |_| "python");
        let is_option = text.starts_with('-') && text != "-m";
        if !is_plain || text.is_empty() || is_option || is_among(CAUTIOUS, name) {
            return None;
        }
        words.push(text);
        let is_own_program = matches!(words[..], ["cargo" | "dotnet" | "swift", "run"]);
        if is_own_program || (!is_among(WITH_SUBCOMMANDS, name) && !is_among(RUNNERS, name)) {
            return Some(words);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::permission::Word;

    fn prefix_of(line: &str) -> Option<String> {
        let words = line.split(' ').map(|text| Word { text: text.into(), literal: !text.contains('$') }).collect();
        prefix(&Command { words, programs: vec![0], home: None }).map(|words| words.join(" "))
    }

    #[test]
    fn a_prefix_names_the_kind_of_work() {
        for (line, expected) in [
            ("cargo test --lib", "cargo test"),
            ("cargo run -- a", "cargo run"),
            ("pytest -x a.py", "pytest"),
            ("npm run test:unit -- a", "npm run test:unit"),
            ("uv run python3.12 -m pytest a", "uv run python3.12 -m pytest"),
            ("bash scripts/check.sh a", "bash scripts/check.sh"),
            ("git commit -m $A", "git commit"),
        ] {
            assert_eq!(prefix_of(line).as_deref(), Some(expected));
        }
    }

    #[test]
    fn a_line_that_is_worth_reading_each_time_has_none() {
        for line in [
            "rm -rf a",
            "/bin/rm a",
            "git push",
            "git -C a status",
            "python3 -",
            "python3",
            "sh -c a",
            "npm run $A",
            "a* b",
        ] {
            assert_eq!(prefix_of(line), None, "{line}");
        }
    }
}
