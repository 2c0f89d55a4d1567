//! A config that came with a checkout may only narrow, until the user has accepted it as it stands.

use std::path::{Path, PathBuf};

use rolecast_core::Limits;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::{ConfigFile, Settings, is_unset};
use crate::Notice;
use crate::error::{Result, invalid_at};
use crate::notice::Notifier;

pub(crate) fn digest(bytes: impl AsRef<[u8]>) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

/// The user's trust in one config, which ends when the config changes. Its methods block.
pub struct Trust {
    /// The file in the home folder that holds the fingerprint which the user accepted.
    record: PathBuf,
    fingerprint: String,
}

impl Trust {
    /// The trust that the user with this home folder has in `file`.
    pub fn of(file: &ConfigFile, home: &Path) -> Self {
        // MCP configs start programs and the skills of hooks get credentials, so a change to those ends the trust too.
        let mut digests = digest(&file.text);
        for path in &file.settings.mcp_config {
            let bytes = if path.is_file() { std::fs::read(path).unwrap_or_default() } else { Vec::new() };
            digests += &digest(bytes);
        }
        for path in file.settings.hooks.values().flat_map(|hook| &hook.skills) {
            let definition = rolecast_skills::load(path).map(|skill| rolecast_skills::stable_json(&skill));
            digests += &digest(definition.unwrap_or_default());
        }
        let record = home.join("trusted").join(digest(file.path.as_os_str().as_encoded_bytes()));
        Self { record, fingerprint: format!("1 {}\n", digest(digests)) }
    }

    /// Whether the user has accepted the config as it now stands.
    pub fn is_given(&self) -> bool {
        std::fs::read_to_string(&self.record).is_ok_and(|stored| stored == self.fingerprint)
    }

    /// Accepts the config as it now stands.
    pub fn give(&self) -> Result<()> {
        let failed = |error| invalid_at(self.record.display(), error);
        if let Some(folder) = self.record.parent() {
            std::fs::create_dir_all(folder).map_err(failed)?;
        }
        std::fs::write(&self.record, &self.fingerprint).map_err(failed)
    }

    /// Takes the trust back, if it was given.
    pub fn withdraw(&self) -> Result<()> {
        if self.record.exists() {
            std::fs::remove_file(&self.record).map_err(|error| invalid_at(self.record.display(), error))?;
        }
        Ok(())
    }
}

/// The file's `deny` and `ask` rules, and the limits that it lowers. A notice names the keys that are left out.
pub(super) fn narrowing_part(file: &ConfigFile, user: &Settings, notifier: &Notifier) -> Result<Settings> {
    let limits = user.limits(Limits::default());
    let bounds = json!({
        "max-steps": limits.max_steps,
        "max-depth": limits.max_depth,
        "max-spawns": limits.max_spawns,
        "max-calls": limits.max_calls,
        "max-parallel": limits.max_parallel,
        "max-tokens": limits.max_tokens,
        "max-cost": limits.max_cost,
        "timeout": limits.timeout.map(|time| time.as_secs_f64()),
    });
    let narrows = |(key, value): &(String, Value)| match bounds.get(key) {
        // The file's own prices are ignored, and with no prices a cost limit would stop every run.
        Some(_) if key == "max-cost" && user.prices.is_empty() => false,
        Some(bound) => bound.is_null() || value.as_f64() <= bound.as_f64(),
        None => key == "deny" || key == "ask",
    };
    let set = file.settings.to_map()?.into_iter().filter(|(_, value)| !is_unset(value));
    let (kept, ignored): (Map<_, _>, Map<_, _>) = set.partition(narrows);
    if !ignored.is_empty() {
        let ignored = ignored.keys().cloned().collect();
        notifier.send(Notice::UntrustedConfig { path: file.path.clone(), ignored });
    }
    Settings::from_map(kept)
}
