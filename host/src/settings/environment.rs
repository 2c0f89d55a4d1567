//! Reads the `ROLECAST_*` variables.

use clap::{Args, FromArgMatches};

use super::Settings;
use crate::error::{Result, invalid, invalid_at};

impl Settings {
    /// These settings over those of the environment's variables, with their paths made absolute.
    pub fn with_environment(self) -> Result<Self> {
        let mut settings = self.over(Self::from_environment()?)?;
        settings.anchor_paths(&std::env::current_dir().map_err(invalid)?);
        Ok(settings)
    }

    /// Each variable is read as the flag that it is named for.
    fn from_environment() -> Result<Self> {
        let mut settings = Self::default();
        let known = settings.to_map()?;
        for (variable, value) in std::env::vars_os() {
            let Some(name) = variable.to_str().and_then(|name| name.strip_prefix("ROLECAST_")) else { continue };
            let flag = name.to_lowercase().replace('_', "-");
            if !known.contains_key(&flag) || value.is_empty() {
                continue;
            }
            let value = value.to_string_lossy();
            let mut parsed = Self::from_flag(&flag, &value);
            if parsed.is_err()
                && let Some(is_on) = parse_switch(&value)
            {
                parsed = Self::from_flag(&flag, &is_on.to_string());
            }
            settings = parsed.map_err(|error| invalid_at(variable.display(), summary(&error)))?.over(settings)?;
        }
        Ok(settings)
    }

    fn from_flag(flag: &str, value: &str) -> std::result::Result<Self, clap::Error> {
        let command = Self::augment_args(clap::Command::new("rolecast").no_binary_name(true));
        Self::from_arg_matches(&command.try_get_matches_from([format!("--{flag}={value}")])?)
    }
}

/// A flag's error without the advice on usage, which does not apply to a variable.
fn summary(error: &clap::Error) -> String {
    error.to_string().lines().next().unwrap_or_default().replace("error: ", "")
}

/// Whether a word such as `yes`, `off` or `1` turns a switch on. It is `None` for any other word.
pub fn parse_switch(word: &str) -> Option<bool> {
    match word.to_lowercase().as_str() {
        "1" | "yes" | "on" | "true" => Some(true),
        "0" | "no" | "off" | "false" => Some(false),
        _ => None,
    }
}
