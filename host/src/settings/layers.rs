//! Merges the settings of several sources.

use std::path::Path;

use serde_json::Value;

use super::{ConfigFile, Settings, Trust, is_unset, trust};
use crate::error::Result;
use crate::notice::Notifier;

/// These lists do not add up, because a longer one would permit or activate more than the nearer source meant to.
const REPLACED_LISTS: [&str; 2] = ["skill", "direct"];

impl Settings {
    /// These settings over those of the workspace's config and the user's.
    pub(crate) fn with_files(self, workspace: &Path, home: &Path, notifier: &Notifier) -> Result<Self> {
        let user_file = ConfigFile::find(home)?;
        let is_user_file = |file: &ConfigFile| user_file.as_ref().is_some_and(|user| user.path == file.path);
        let workspace_file = ConfigFile::find(workspace)?.filter(|file| !is_user_file(file));
        let user = user_file.map(|file| file.settings).unwrap_or_default();

        let Some(file) = workspace_file else { return self.over(user) };
        if Trust::of(&file, home).is_given() {
            return self.over(file.settings)?.over(user);
        }
        let mut narrowing = trust::narrowing_part(&file, &user, notifier)?;
        // Among the user's own `ask` rules, these would turn a default of `deny` into asking.
        let untrusted_ask = std::mem::take(&mut narrowing.ask);
        let mut settings = self.over(narrowing)?.over(user)?;
        settings.untrusted_ask = untrusted_ask;
        settings.has_untrusted_publishers = !file.settings.publishers.is_empty();
        Ok(settings)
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
