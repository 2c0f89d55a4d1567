//! A source that has been fetched, and what it holds.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use rolecast_core::Skill;

use super::source::Place;
use crate::collection::Collection;
use crate::tree::{Kind, join};

/// Files that other products install beside skills, by the end of their paths.
const NOT_INSTALLED: [(&str, &str); 4] = [
    ("/hooks.json", "hooks"),
    ("/.mcp.json", "MCP configs"),
    (".instructions.md", "instruction files"),
    (".prompt.md", "prompt files"),
];
const PATHS_SHOWN: usize = 3;

pub struct Opened {
    pub place: Place,
    pub commit: Option<String>,
    pub collection: Collection,
    /// Where each name is. It is read when a name is first looked for.
    parts: OnceCell<BTreeMap<String, String>>,
}

/// The skills of a source by name, and why other files there did not load.
#[derive(Default)]
pub struct Contents {
    pub skills: BTreeMap<String, Candidate>,
    pub problems: Vec<String>,
}

pub struct Candidate {
    pub skill: Skill,
    pub part: String,
    /// The parts that hold a different skill of the same name.
    pub namesakes: Vec<String>,
}

impl Opened {
    pub fn new(place: Place, commit: Option<String>, collection: Collection) -> Self {
        Self { place, commit, collection, parts: OnceCell::new() }
    }

    /// What a sub-folder holds.
    pub fn contents(&self, within: &str) -> Contents {
        let mut contents = Contents::default();
        for part in self.collection.parts(within) {
            match self.collection.peek(&part) {
                Ok(skill) => contents.add(skill, part),
                // Most JSON in a repository was never meant as a skill.
                Err(_) if part.ends_with(".json") && part != within => {}
                Err(problem) => contents.problems.push(problem.to_string()),
            }
        }
        contents
    }

    /// A line for each kind of thing in a sub-folder that is no skill, and that a user may expect to come along.
    pub fn extras(&self, within: &str) -> Vec<String> {
        let Collection::Many(tree) = &self.collection else { return Vec::new() };
        let parts = self.collection.parts(within);
        let is_in_skill =
            |path: &str| parts.iter().any(|part| part.is_empty() || part == path || path.starts_with(&join(part, "")));
        let mut by_kind: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (below, entry) in tree.below(within) {
            let path = join(within, below);
            let rooted = format!("/{path}");
            let kind = match entry.kind {
                Kind::Submodule => Some("git submodules"),
                _ => NOT_INSTALLED.iter().find(|(ending, _)| rooted.ends_with(ending)).map(|(_, kind)| *kind),
            };
            if let Some(kind) = kind.filter(|_| !is_in_skill(&path)) {
                by_kind.entry(kind).or_default().push(path);
            }
        }
        let line = |(kind, paths): (&str, Vec<String>)| {
            let shown = paths[..paths.len().min(PATHS_SHOWN)].join(", ");
            let more =
                if paths.len() > PATHS_SHOWN { format!(", … ({} in all)", paths.len()) } else { String::new() };
            format!("{kind}, as only skills are installed: {shown}{more}")
        };
        by_kind.into_iter().map(line).collect()
    }

    pub fn part_of(&self, name: &str) -> Option<&String> {
        let parts = || self.contents("").skills.into_iter().map(|(name, found)| (name, found.part)).collect();
        self.parts.get_or_init(parts).get(name)
    }

    /// Whether this part is still the skill of this name.
    pub fn has(&self, name: &str, part: &str) -> bool {
        self.collection.peek(part).is_ok_and(|skill| skill.name == name)
    }
}

impl Contents {
    fn add(&mut self, skill: Skill, part: String) {
        match self.skills.get_mut(&skill.name) {
            // Collections copy a skill into each plugin that uses it.
            Some(first) if first.skill.definition == skill.definition => {}
            Some(first) => first.namesakes.push(part),
            None => drop(self.skills.insert(skill.name.clone(), Candidate { skill, part, namesakes: Vec::new() })),
        }
    }
}
