//! `add`, `remove`, `update` and `sync`.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, bail};
use clap::Args;
use rolecast::did_you_mean;
use rolecast::host::Setup;
use rolecast::packages::{Change, Installer, Offered, Plan, Source};
use serde_json::json;

use super::{consent, summary};
use crate::commands::approve;
use crate::terminal;

/// More changes than this are summed up.
const MOST_IN_DETAIL: usize = 10;

#[derive(Args)]
struct Destination {
    /// Work on your own skills, which every workspace has
    #[arg(long)]
    user: bool,
    /// Discard local edits to the skills that change
    #[arg(long)]
    force: bool,
}

impl Destination {
    fn installer(&self, setup: &Setup, registry: Option<&str>) -> Result<Installer> {
        let installer = if self.user { setup.user_installer(registry)? } else { setup.installer(registry)? };
        Ok(installer.force(self.force))
    }

    /// The folder of the lock file.
    fn folder<'a>(&self, setup: &'a Setup) -> Result<&'a Path> {
        Ok(if self.user { setup.home() } else { setup.workspace()? })
    }
}

#[derive(Args)]
struct Agreement {
    /// Agree to what the skills can reach
    #[arg(short, long)]
    yes: bool,
    /// Show what would change, and stop
    #[arg(long)]
    dry_run: bool,
    /// Show each skill, however many there are
    #[arg(long)]
    details: bool,
    /// Let a skill's signer change to this key, or to 'none'
    #[arg(long, value_name = "FINGERPRINT")]
    accept_signer: Vec<String>,
    #[command(flatten)]
    destination: Destination,
}

impl Agreement {
    fn installer(&self, setup: &Setup, registry: Option<&str>) -> Result<Installer> {
        let mut installer = self.destination.installer(setup, registry)?;
        for fingerprint in &self.accept_signer {
            installer = installer.accept_signer(fingerprint);
        }
        Ok(installer)
    }

    fn finish(&self, setup: &Setup, plan: &Plan, must_ask: bool, json: bool) -> Result<()> {
        let is_brief = !self.details && plan.changes().len() > MOST_IN_DETAIL;
        consent::show(setup, plan, is_brief)?;
        if must_ask && !self.yes && !self.dry_run {
            consent::ask()?;
        }
        if !self.dry_run {
            plan.apply()?;
        }
        if is_brief && !json && !self.dry_run {
            report_counts(plan);
        } else {
            report(plan, self.dry_run, json);
        }
        if !self.dry_run {
            let installed = plan.changes().iter().filter(|change| change.package.is_some());
            let may_ask = !self.yes && !is_brief;
            approve::offer(setup, installed.map(|change| change.name.as_str()), may_ask)?;
        }
        Ok(())
    }
}

fn report_counts(plan: &Plan) {
    let installed = plan.changes().iter().filter(|change| change.package.is_some()).count();
    let removed = plan.changes().len() - installed;
    terminal::print(&format!("Installed: {installed}. Removed: {removed}."));
}

fn report(plan: &Plan, is_dry: bool, json: bool) {
    if json {
        let entry = |change: &Change| {
            let Change { name, old_version, package, gains, losses, .. } = change;
            json!({ "name": name, "oldVersion": old_version, "package": package.as_ref().map(summary), "gains": gains, "losses": losses })
        };
        terminal::print_json(&plan.changes().iter().map(entry).collect::<Vec<_>>());
    } else if plan.changes().is_empty() {
        terminal::note(if plan.repinned().is_empty() { "No skill changes." } else { "No skill's files change." });
    } else if !is_dry {
        for Change { name, package, .. } in plan.changes() {
            match package {
                Some(package) => terminal::print(&format!("installed {name} {}", package.version())),
                None => terminal::print(&format!("removed {name}")),
            }
        }
    }
}

#[derive(Args)]
pub struct Add {
    /// A file, a folder, an HTTPS URL, GIT-URL[#REF[:FOLDER]], OWNER/REPO, mcp:SERVER/SKILL, or NAME[@RANGE] in a registry
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<String>,
    /// Of a source with many skills or plugins, take these
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    only: Vec<String>,
    /// Of a source with many skills, take all that can be installed
    #[arg(long, conflicts_with = "only")]
    all: bool,
    /// Like --all, but not these
    #[arg(long, value_name = "NAME", value_delimiter = ',', conflicts_with = "only")]
    except: Vec<String>,
    /// Look in this one of [registries] alone
    #[arg(long, value_name = "NAME")]
    registry: Option<String>,
    #[command(flatten)]
    agreement: Agreement,
}

impl Add {
    pub fn execute(self, setup: &Setup, json: bool) -> Result<()> {
        let sources = self.sources.iter().map(|text| Source::parse(text)).collect::<Result<Vec<_>, _>>()?;
        let installer = self.agreement.installer(setup, self.registry.as_deref())?.skip_failures(self.takes_all());
        let mut seen = BTreeSet::new();
        let plan = installer.add(&sources, |offered| {
            seen.extend(offered.skills.iter().map(|skill| skill.name.clone()));
            self.pick(offered)
        })?;
        self.check_exceptions(&seen, &plan)?;
        self.agreement.finish(setup, &plan, !plan.changes().is_empty(), json)
    }

    fn takes_all(&self) -> bool {
        self.all || !self.except.is_empty()
    }

    fn pick(&self, offered: &Offered) -> Result<Vec<String>, String> {
        offered.problems.iter().for_each(|problem| terminal::warning(problem));
        if !self.only.is_empty() {
            return Ok(self.only.clone());
        }
        if !self.takes_all() && offered.skills.len() > 1 {
            return consent::choose(&offered.skills);
        }
        let names = offered.skills.iter().map(|skill| skill.name.clone());
        Ok(names.filter(|name| !self.except.contains(name)).collect())
    }

    /// A skill that `--except` names must not come in through a typo, or as another's dependency.
    fn check_exceptions(&self, offered: &BTreeSet<String>, plan: &Plan) -> Result<()> {
        let coming = || plan.changes().iter().filter_map(|change| change.package.as_ref());
        for name in &self.except {
            if coming().any(|package| package.name() == name) {
                let needing = coming().filter(|package| package.dependencies().contains_key(name));
                let needing: Vec<_> = needing.map(|package| package.name()).collect();
                bail!("--except {name}: it is needed by {}. Leave those out too, or take it", needing.join(", "));
            }
            if !offered.contains(name) {
                let hint = did_you_mean(name, offered.iter().map(String::as_str));
                bail!("--except {name}: no source has a skill of that name.{hint}");
            }
        }
        Ok(())
    }
}

#[derive(Args)]
pub struct Update {
    /// The skills [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    #[command(flatten)]
    agreement: Agreement,
}

impl Update {
    pub fn execute(self, setup: &Setup, json: bool) -> Result<()> {
        let plan = self.agreement.installer(setup, None)?.update(&self.names)?;
        self.agreement.finish(setup, &plan, plan.changes().iter().any(Change::grows), json)
    }
}

#[derive(Args)]
pub struct Remove {
    /// The skills
    #[arg(required = true, value_name = "NAME")]
    names: Vec<String>,
    #[command(flatten)]
    destination: Destination,
}

impl Remove {
    pub fn execute(self, setup: &Setup, json: bool) -> Result<()> {
        let folder = self.destination.folder(setup)?;
        let installer = if self.destination.user { Installer::for_user(folder)? } else { Installer::new(folder)? };
        let plan = installer.force(self.destination.force).remove(&self.names)?;
        plan.apply()?;
        report(&plan, false, json);
        Ok(())
    }
}

#[derive(Args)]
pub struct Sync {
    /// Fail unless every skill ends up with exactly the pinned bytes
    #[arg(long)]
    locked: bool,
    #[command(flatten)]
    destination: Destination,
}

impl Sync {
    pub fn execute(self, setup: &Setup, json: bool) -> Result<()> {
        let folder = self.destination.folder(setup)?;
        let synced = self.destination.installer(setup, None)?.sync(self.locked)?;
        for name in &synced.edited {
            terminal::warning(&format!(
                "{name} has local edits, which were kept. `rolecast sync --force` discards them."
            ));
        }
        if json {
            terminal::print_json(&synced);
        } else if !folder.join("rolecast.lock").exists() {
            terminal::note(&format!("{} has no rolecast.lock, so there is nothing to install.", folder.display()));
        } else {
            terminal::note(&format!("Installed: {}. Removed: {}.", synced.installed.len(), synced.removed.len()));
        }
        Ok(())
    }
}
