//! A config that came with a checkout may only narrow, until the user has accepted it as it stands.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rolecast::Limits;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::{ConfigFile, Settings, as_map, is_unset};
use crate::terminal;

pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

pub struct Trust {
    record: PathBuf,
    fingerprint: String,
}

impl Trust {
    pub fn of(file: &ConfigFile, home: &Path) -> Self {
        // The files that it names as MCP configs and for hooks start programs or get credentials, so they count too.
        let of_hooks = file.settings.hooks.values().flat_map(|hook| &hook.skills);
        let skills = of_hooks.map(|path| {
            rolecast::skills::load(path).map(|skill| rolecast::skills::stable_json(&skill).into_bytes()).ok()
        });
        let servers = file.settings.mcp_config.iter().map(|path| path.is_file().then(|| std::fs::read(path).ok())?);
        let parts: String = servers.chain(skills).map(|bytes| digest(bytes.unwrap_or_default())).collect();
        let record = home.join("trusted").join(digest(file.path.as_os_str().as_encoded_bytes()));
        Self { record, fingerprint: format!("1 {}\n", digest(digest(&file.text) + &parts)) }
    }

    pub fn is_given(&self) -> bool {
        std::fs::read_to_string(&self.record).is_ok_and(|stored| stored == self.fingerprint)
    }

    pub fn give(&self) -> Result<()> {
        let written = self
            .record
            .parent()
            .map_or(Ok(()), std::fs::create_dir_all)
            .and_then(|()| std::fs::write(&self.record, &self.fingerprint));
        written.with_context(|| self.record.display().to_string())
    }

    pub fn withdraw(&self) -> Result<()> {
        if self.record.exists() {
            std::fs::remove_file(&self.record).with_context(|| self.record.display().to_string())
        } else {
            Ok(())
        }
    }
}

/// Its `deny` and `ask` rules, and the limits that it lowers. The user is told of the rest.
pub(super) fn narrowing_part(file: &ConfigFile, user: &Settings) -> Result<Settings> {
    let Limits { max_steps, max_depth, max_spawns, max_calls, max_parallel, max_tokens, max_cost, timeout } =
        user.limits(Limits::default());
    let bounds = json!({
        "max-steps": max_steps, "max-depth": max_depth, "max-spawns": max_spawns, "max-calls": max_calls,
        "max-parallel": max_parallel, "max-tokens": max_tokens, "max-cost": max_cost, "timeout": timeout.map(|time| time.as_secs_f64()),
    });
    let narrows = |(key, value): &(String, Value)| match bounds.get(key) {
        // The file's own prices do not count, and without any this limit would stop every run.
        Some(_) if key == "max-cost" && user.prices.is_empty() => false,
        Some(bound) => bound.is_null() || value.as_f64() <= bound.as_f64(),
        None => key == "deny" || key == "ask",
    };
    let set = as_map(&file.settings)?.into_iter().filter(|(_, value)| !is_unset(value));
    let (kept, ignored): (Map<_, _>, Map<_, _>) = set.partition(narrows);
    if !ignored.is_empty() {
        let keys = ignored.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
        terminal::warning(&format!(
            "{} is not trusted as it stands, so these are ignored: {keys}. Read it, then run `rolecast trust`.",
            file.path.display()
        ));
    }
    Ok(serde_json::from_value(kept.into())?)
}
