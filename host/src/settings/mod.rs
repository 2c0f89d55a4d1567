//! Settings come from flags, then `ROLECAST_*` variables, then the project's `rolecast.toml` files, then the user's.

mod answers;
mod claude;
mod claude_trusted;
mod environment;
mod fields;
mod file;
mod layers;
mod paths;
mod rules;
mod saved;
mod subprojects;
mod time;
mod trust;
mod untrusted;

use serde_json::{Map, Value};

pub use answers::{Answers, StoredAnswers};
pub(crate) use claude::files as claude_files;
pub(crate) use claude_trusted::ClaudeFile;
pub use environment::parse_switch;
pub use fields::{ConfigHook, OnAsk, Settings, headings};
pub use file::ConfigFile;
pub(crate) use file::read_text;
pub use rules::{Rules, parse_rules};
pub use saved::SavedRules;
pub(crate) use subprojects::files as subproject_files;
pub use time::Time;
pub use trust::Trust;
pub(crate) use trust::digest;

use crate::error::{Result, invalid};

impl Settings {
    /// Every key of a config, with its value here.
    fn to_map(&self) -> Result<Map<String, Value>> {
        serde_json::to_value(self).and_then(serde_json::from_value).map_err(invalid)
    }

    fn from_map(map: Map<String, Value>) -> Result<Self> {
        serde_json::from_value(map.into()).map_err(invalid)
    }
}

fn is_unset(value: &Value) -> bool {
    value.is_null() || value.as_array().is_some_and(Vec::is_empty) || value.as_object().is_some_and(Map::is_empty)
}
