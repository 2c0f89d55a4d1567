//! Settings come from flags, then `ROLECAST_*` variables, then the workspace's `rolecast.toml`, then the user's.

mod fields;
mod file;
mod trust;

use std::path::Path;

use anyhow::{Result, anyhow};
use clap::{Args, FromArgMatches};
use serde_json::{Map, Value};

pub use fields::{LIMITS, MODEL, OnAsk, PERMISSIONS, Rules, SKILLS, Settings, TEMPORAL, Time, time};
pub use file::ConfigFile;
pub use trust::{Trust, digest};

/// Where a longer list would permit or activate more than the nearer source meant to.
const REPLACED_LISTS: [&str; 2] = ["skill", "direct"];

impl Settings {
    /// These flags over the environment's variables, with their paths made absolute.
    pub fn with_environment(self) -> Result<Self> {
        let mut settings = self.over(Self::from_environment()?)?;
        settings.anchor_paths(&std::env::current_dir()?);
        Ok(settings)
    }

    /// Each variable is read as the flag that it is named for.
    fn from_environment() -> Result<Self> {
        let (mut settings, known) = (Self::default(), as_map(&Self::default())?);
        for (variable, value) in std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)))
        {
            let Some(flag) = variable.strip_prefix("ROLECAST_").map(|name| name.to_lowercase().replace('_', "-"))
            else {
                continue;
            };
            if !known.contains_key(&flag) || value.is_empty() {
                continue;
            }
            let parse = |value: &str| {
                let command = Self::augment_args(clap::Command::new("rolecast").no_binary_name(true));
                command
                    .try_get_matches_from([format!("--{flag}={value}")])
                    .and_then(|matches| Self::from_arg_matches(&matches))
            };
            let value = value.to_string_lossy();
            let as_switch = |error| switch(&value).map_or(Err(error), |is_on| parse(&is_on.to_string()));
            let first_line =
                |error: clap::Error| error.to_string().lines().next().unwrap_or_default().replace("error: ", "");
            settings = parse(&value)
                .or_else(as_switch)
                .map_err(|error| anyhow!("{variable}: {}", first_line(error)))?
                .over(settings)?;
        }
        Ok(settings)
    }

    /// These settings over those of the two config files.
    pub fn with_files(self, workspace: &Path, home: &Path) -> Result<Self> {
        let user = ConfigFile::find(home)?;
        let local =
            ConfigFile::find(workspace)?.filter(|local| user.as_ref().is_none_or(|user| user.path != local.path));
        let user = user.map(|file| file.settings).unwrap_or_default();
        let (local, untrusted) = match local {
            Some(file) if Trust::of(&file, home).is_given() => (file.settings, Self::default()),
            Some(file) => (Self { ask: Vec::new(), ..trust::narrowing_part(&file, &user)? }, file.settings),
            None => Default::default(),
        };
        let has_untrusted_publishers = !untrusted.publishers.is_empty();
        Ok(Self { untrusted_ask: untrusted.ask, has_untrusted_publishers, ..self.over(local)?.over(user)? })
    }

    /// Single values here replace those of `farther`. Lists and tables add up, so no `deny` is ever lost.
    pub fn over(self, mut farther: Self) -> Result<Self> {
        if self.model.is_some() && farther.model.is_some() && self.model != farther.model {
            farther.base_url = None;
        }
        for (name, role) in &self.roles {
            let merged = farther.roles.entry(name.clone()).or_default();
            merged.default = role.default.or(merged.default);
            for (all, more) in
                [(&mut merged.allow, &role.allow), (&mut merged.ask, &role.ask), (&mut merged.deny, &role.deny)]
            {
                all.extend_from_slice(more);
            }
        }
        let mut all = as_map(&farther)?;
        for (key, value) in as_map(&Self { roles: Default::default(), ..self })? {
            match (all.entry(&key).or_insert(Value::Null), value) {
                (_, value) if is_unset(&value) => {}
                (Value::Array(rest), Value::Array(first)) if !REPLACED_LISTS.contains(&key.as_str()) => {
                    rest.retain(|item| !first.contains(item));
                    rest.splice(..0, first);
                }
                (Value::Object(table), Value::Object(more)) => table.extend(more),
                (slot, value) => *slot = value,
            }
        }
        Ok(serde_json::from_value(all.into())?)
    }
}

/// What a word says of a switch.
pub fn switch(word: &str) -> Option<bool> {
    match word.to_lowercase().as_str() {
        "1" | "yes" | "on" | "true" => Some(true),
        "0" | "no" | "off" | "false" => Some(false),
        _ => None,
    }
}

fn as_map(settings: &Settings) -> Result<Map<String, Value>> {
    Ok(serde_json::from_value(serde_json::to_value(settings)?)?)
}

fn is_unset(value: &Value) -> bool {
    value.is_null() || value.as_array().is_some_and(Vec::is_empty) || value.as_object().is_some_and(Map::is_empty)
}
