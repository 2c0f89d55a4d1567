//! `trust`.

use anyhow::{Context, Result};
use clap::Args;
use rolecast::host::settings::{self, ConfigFile};
use rolecast::host::{default_home, find_workspace};

use super::DONE;
use crate::globals::Globals;
use crate::terminal;

#[derive(Args)]
pub struct Trust {
    /// Take the trust back
    #[arg(long)]
    revoke: bool,
}

impl Trust {
    pub fn execute(self, globals: &Globals) -> Result<u8> {
        let workspace = find_workspace(globals.workspace.as_deref())?;
        let file = ConfigFile::find(&workspace)?
            .with_context(|| format!("{} has no rolecast.toml to trust", workspace.display()))?;
        let trust = settings::Trust::of(&file, &default_home()?);
        if self.revoke {
            trust.withdraw()?;
            terminal::note(&format!("{} may now only add deny and ask rules and lower limits.", file.path.display()));
        } else {
            trust.give()?;
            terminal::note(&format!("{} counts in full until it changes.", file.path.display()));
        }
        if globals.json {
            terminal::print_json(&serde_json::json!({ "path": file.path.to_string_lossy(), "trusted": !self.revoke }));
        }
        Ok(DONE)
    }
}
