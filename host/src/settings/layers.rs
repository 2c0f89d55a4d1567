//! Merges the settings of several sources.

use std::path::Path;

use serde_json::Value;

use super::rules::{parse_rules, rebased};
use super::untrusted::Untrusted;
use super::{ClaudeFile, ConfigFile, Rules, SavedRules, Settings, Trust, claude, is_unset, subprojects};
use crate::error::Result;
use crate::notice::Notifier;
use crate::project::Project;

/// These lists do not add up, because a longer one would permit or activate more than the nearer source meant to.
const REPLACED_LISTS: [&str; 2] = ["skill", "direct"];

/// A config of the project, this many levels above the workspace.
struct Source {
    levels: usize,
    file: ConfigFile,
    only_narrows: bool,
}

/// The project's configs, farthest first. The main checkout's stand in for those that a linked worktree lacks.
fn sources(project: &Project, home: &Path) -> Result<Vec<Source>> {
    let own = project.configs(home)?.into_iter();
    let mut sources: Vec<_> = own.map(|(levels, file)| Source { levels, file, only_narrows: false }).collect();
    for (levels, main) in project.main_checkouts() {
        let Some(file) = ConfigFile::find(&main)? else { continue };
        let only_narrows = sources.iter().any(|known| known.levels == levels || known.file.path == file.path);
        sources.push(Source { levels, file, only_narrows });
    }
    sources.sort_by_key(|source| (std::cmp::Reverse(source.levels), source.only_narrows));
    Ok(sources)
}

impl Settings {
    /// These settings over those of the project's configs, nearest first, and then the user's.
    pub(crate) fn with_files(mut self, project: &Project, home: &Path, notifier: &Notifier) -> Result<Self> {
        let start = |levels: usize| project.levels().nth(levels).map_or(home, |(_, folder)| folder);
        self.add_absolute_readings(start(0))?;
        let mut below = ConfigFile::find(home)?.map(|file| file.settings).unwrap_or_default();
        below.add_absolute_readings(start(0))?;
        if let Some((_, workspace)) = project.levels().next() {
            let saved = SavedRules::of(workspace, home).read()?;
            below = Self { allow: saved.allow, grant: saved.grant, ..Self::default() }.over(below)?;
        }
        let users = below.clone();
        let mut untrusted = Untrusted::default();
        let mut replaced_roles = Vec::new();
        for Source { levels, mut file, only_narrows } in sources(project, home)? {
            let trust = Trust::of(&file, home);
            file.settings.add_absolute_readings(start(levels))?;
            if levels > 0 {
                file.settings.rebase_rules(levels)?;
            }
            if trust.is_given() && !only_narrows {
                if file.settings.role.is_some() && file.settings.role != below.role {
                    replaced_roles.extend(below.role.clone());
                }
                below = file.settings.over(below)?;
                continue;
            }
            if trust.has_lapsed() && !only_narrows {
                untrusted.note_lapse(&file, &self)?;
            }
            let effective = self.clone().over(below.clone())?;
            let notifier = if only_narrows { &Notifier::default() } else { notifier };
            below = untrusted.narrowing_part(file, &effective, &below, notifier)?.over(below)?;
        }
        let has_given_role = self.role.is_some();
        let mut settings = self.over(below)?;
        untrusted.add_to(&mut settings);
        // The user's paths start at the workspace. Their restrictions also hold from the top of its repository.
        settings.add_restrictions(&users, project.top_level())?;
        // A nearer config's role is checked as well as the farther one's. Only a flag takes the place of both.
        if !has_given_role {
            settings.narrowing.extend(replaced_roles.iter().filter_map(|name| settings.roles.get(name)).cloned());
        }
        settings.narrowing.extend(claude::restrictions(project)?);
        settings.add_trusted(&ClaudeFile::all(project, home));
        settings.narrowing.extend(subprojects::restrictions(project, &settings.add_dir, notifier)?);
        Ok(settings)
    }

    /// Adds the `deny` and `ask` rules of `other`, with their paths starting this many levels above the workspace.
    fn add_restrictions(&mut self, other: &Self, levels: usize) -> Result<()> {
        let from_there = |rules: &[String]| match levels {
            0 => Ok(rules.to_vec()),
            _ => rebased(&parse_rules(rules)?, levels),
        };
        for (name, rules) in &other.roles {
            let Some(role) = self.roles.get_mut(name) else { continue };
            role.add(Rules { deny: from_there(&rules.deny)?, ask: from_there(&rules.ask)?, ..Rules::default() });
        }
        let (mut deny, mut ask) = (from_there(&other.deny)?, from_there(&other.ask)?);
        deny.retain(|rule| !self.deny.contains(rule));
        ask.retain(|rule| !self.ask.contains(rule));
        if !deny.is_empty() || !ask.is_empty() {
            self.narrowing.push(Rules { deny, ask, ..Rules::default() });
        }
        Ok(())
    }

    /// Single values here replace those of `farther`. Lists and tables add up, so no `deny` is ever lost.
    pub fn over(mut self, mut farther: Self) -> Result<Self> {
        // A base URL belongs to the model that it was given with.
        if self.model.is_some() && farther.model.is_some() && self.model != farther.model {
            farther.base_url = None;
        }
        for (name, rules) in std::mem::take(&mut self.roles) {
            farther.roles.entry(name).or_default().add(rules);
        }
        let mut merged = farther.to_map()?;
        for (key, value) in self.to_map()? {
            if is_unset(&value) {
                continue;
            }
            match (merged.entry(&key).or_insert(Value::Null), value) {
                (Value::Array(list), Value::Array(nearer)) if !REPLACED_LISTS.contains(&key.as_str()) => {
                    list.retain(|item| !nearer.contains(item));
                    list.splice(..0, nearer);
                }
                (Value::Object(table), Value::Object(nearer)) => table.extend(nearer),
                (slot, value) => *slot = value,
            }
        }
        Self::from_map(merged)
    }
}
