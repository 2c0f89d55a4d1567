//! Merges the settings of several sources.

use std::path::Path;

use serde_json::Value;

use super::rules::{parse_rules, rebased};
use super::untrusted::Untrusted;
use super::{ConfigFile, Rules, Settings, Trust, claude, is_unset};
use crate::error::Result;
use crate::notice::Notifier;
use crate::project::Project;

/// These lists do not add up, because a longer one would permit or activate more than the nearer source meant to.
const REPLACED_LISTS: [&str; 2] = ["skill", "direct"];

impl Settings {
    /// These settings over those of the project's configs, nearest first, and then the user's.
    pub(crate) fn with_files(self, project: &Project, home: &Path, notifier: &Notifier) -> Result<Self> {
        let mut below = ConfigFile::find(home)?.map(|file| file.settings).unwrap_or_default();
        let users = below.clone();
        let mut untrusted = Untrusted::default();
        for (levels, mut file) in project.configs(home)?.into_iter().rev() {
            let trust = Trust::of(&file, home);
            if levels > 0 {
                file.settings.rebase_rules(levels)?;
            }
            if trust.is_given() {
                below = file.settings.over(below)?;
                continue;
            }
            if trust.has_lapsed() {
                untrusted.note_lapse(&file, &self)?;
            }
            let effective = self.clone().over(below.clone())?;
            below = untrusted.narrowing_part(file, &effective, &below, notifier)?.over(below)?;
        }
        let mut settings = self.over(below)?;
        untrusted.add_to(&mut settings);
        // The user's paths start at the workspace. Their restrictions also hold from the top of its repository.
        settings.add_restrictions(&users, project.top_level())?;
        for (levels, main) in project.main_checkouts() {
            if let Some(file) = ConfigFile::find(&main)? {
                settings.add_restrictions(&file.settings, levels)?;
            }
        }
        settings.narrowing.extend(claude::restrictions(project)?);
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
