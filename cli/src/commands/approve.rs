//! `approve`.

use anyhow::{Result, ensure};
use clap::Args;
use rolecast::host::{Declared, Setup};
use serde_json::json;

use super::DONE;
use super::packages::consent::say;
use crate::terminal::{self, one_line};

#[derive(Args)]
pub struct Approve {
    /// A skill, a plugin, or PLUGIN:NAME
    name: String,
    /// Agree without being asked
    #[arg(short, long)]
    yes: bool,
    /// Take the approval back
    #[arg(long, conflicts_with = "yes")]
    revoke: bool,
}

impl Approve {
    pub fn execute(self, setup: &Setup, json: bool) -> Result<u8> {
        let declared = setup.declared(&setup.discover()?, &self.name)?;
        let name = &declared.name;
        if self.revoke {
            declared.revoke()?;
            terminal::note(&format!("{name} is not approved."));
        } else if declared.is_empty() {
            terminal::note(&format!("{name} declares nothing that needs approval."));
        } else {
            show(&declared);
            if !self.yes {
                ensure!(
                    terminal::can_prompt(),
                    "nothing was approved, since there is no terminal to ask at: pass --yes"
                );
                ensure!(agrees(), "nothing was approved");
            }
            approve(&declared)?;
        }
        if json {
            let mut summary = json!(declared);
            summary["approved"] = declared.is_approved().into();
            terminal::print_json(&summary);
        }
        Ok(DONE)
    }
}

/// After an install: offers to approve what these skills and plugins declare, or says how to.
pub fn offer<'a>(setup: &Setup, names: impl Iterator<Item = &'a str>, may_ask: bool) -> Result<()> {
    let found = setup.discover()?;
    // A nearer skill may hide one that was just installed.
    let all = names.filter_map(|name| setup.declared(&found, name).ok());
    let mut still_off = Vec::new();
    for declared in all.filter(|declared| !declared.is_routine() && !declared.is_approved()) {
        if may_ask && terminal::can_prompt() {
            show(&declared);
            if agrees() {
                approve(&declared)?;
                continue;
            }
        }
        if !declared.hooks.is_empty() || !declared.servers.is_empty() {
            still_off.push(declared.name);
        }
    }
    for name in still_off {
        terminal::note(&format!("The hooks and servers of {name} need `rolecast approve {name}`."));
    }
    Ok(())
}

fn show(declared: &Declared) {
    say(&format!("{} declares:", declared.name));
    let lists = [
        ("Tools, which would run without asking", &declared.tools),
        ("Hosts, which its commands would reach", &declared.hosts),
        ("Secrets, which its commands would get from your environment", &declared.secrets),
        ("It seems to install packages, so these would be allowed too", &declared.packages),
        ("Hooks, which run in the sandbox", &declared.hooks),
        ("MCP servers, which run outside the sandbox", &declared.servers),
    ];
    for (title, lines) in lists.into_iter().filter(|(_, lines)| !lines.is_empty()) {
        say(&format!("  {title}:"));
        lines.iter().for_each(|line| say(&format!("    {}", one_line(line, usize::MAX))));
    }
    if declared.packages.iter().any(|line| line.contains(": bash, ")) {
        say("  With bash, all of that skill's commands would run without asking.");
    }
}

fn agrees() -> bool {
    matches!(&*terminal::answer("Approve this, in this workspace? [y/N] ").to_lowercase(), "y" | "yes")
}

fn approve(declared: &Declared) -> Result<()> {
    declared.approve()?;
    terminal::note(&format!("{} is approved in this workspace until its files change.", declared.name));
    Ok(())
}
