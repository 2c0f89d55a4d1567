//! `add`, `remove`, `update` and `sync`.

use anyhow::Result;
use clap::Args;
use rolecast::host::Setup;
use rolecast::packages::{Change, Installer, Offered, Plan, Source};
use serde_json::json;

use super::{consent, summary};
use crate::terminal;

#[derive(Args)]
struct Force {
    /// Discard local edits to the skills that change
    #[arg(long)]
    force: bool,
}

#[derive(Args)]
struct Agreement {
    /// Agree to what the skills can reach
    #[arg(short, long)]
    yes: bool,
    /// Show what would change, and stop
    #[arg(long)]
    dry_run: bool,
    /// Let a skill's signer change to this key, or to 'none'
    #[arg(long, value_name = "FINGERPRINT")]
    accept_signer: Vec<String>,
    #[command(flatten)]
    edits: Force,
}

impl Agreement {
    fn installer(&self, setup: &Setup, registry: Option<&str>) -> Result<Installer> {
        let mut installer = setup.installer(registry)?.force(self.edits.force);
        for fingerprint in &self.accept_signer {
            installer = installer.accept_signer(fingerprint);
        }
        Ok(installer)
    }

    fn finish(&self, setup: &Setup, plan: &Plan, must_ask: bool, json: bool) -> Result<()> {
        consent::show(setup, plan)?;
        if must_ask && !self.yes && !self.dry_run {
            consent::ask()?;
        }
        if !self.dry_run {
            plan.apply()?;
        }
        report(plan, self.dry_run, json);
        Ok(())
    }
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
    /// A file, a folder, an HTTPS URL, GIT-URL[#REF[:FOLDER]], OWNER/REPO, or NAME[@RANGE] in a registry
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<String>,
    /// Of a source with many skills, take these
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    only: Vec<String>,
    /// Of a source with many skills, take all
    #[arg(long, conflicts_with = "only")]
    all: bool,
    /// Look in this one of [registries] alone
    #[arg(long, value_name = "NAME")]
    registry: Option<String>,
    #[command(flatten)]
    agreement: Agreement,
}

impl Add {
    pub fn execute(self, setup: &Setup, json: bool) -> Result<()> {
        let sources = self.sources.iter().map(|text| Source::parse(text)).collect::<Result<Vec<_>, _>>()?;
        let plan =
            self.agreement.installer(setup, self.registry.as_deref())?.add(&sources, |offered| self.pick(offered))?;
        self.agreement.finish(setup, &plan, !plan.changes().is_empty(), json)
    }

    fn pick(&self, offered: &Offered) -> Result<Vec<String>, String> {
        offered.problems.iter().for_each(|problem| terminal::warning(problem));
        match &offered.skills[..] {
            _ if !self.only.is_empty() => Ok(self.only.clone()),
            skills if self.all || skills.len() == 1 => Ok(skills.iter().map(|skill| skill.name.clone()).collect()),
            skills => consent::choose(skills),
        }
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
    edits: Force,
}

impl Remove {
    pub fn execute(self, setup: &Setup, json: bool) -> Result<()> {
        let plan = Installer::new(setup.workspace()?)?.force(self.edits.force).remove(&self.names)?;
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
    edits: Force,
}

impl Sync {
    pub fn execute(self, setup: &Setup, json: bool) -> Result<()> {
        let synced = setup.installer(None)?.force(self.edits.force).sync(self.locked)?;
        for name in &synced.edited {
            terminal::warning(&format!(
                "{name} has local edits, which were kept. `rolecast sync --force` discards them."
            ));
        }
        if json {
            terminal::print_json(&synced);
        } else if !setup.workspace()?.join("rolecast.lock").exists() {
            terminal::note(&format!(
                "{} has no rolecast.lock, so there is nothing to install.",
                setup.workspace()?.display()
            ));
        } else {
            terminal::note(&format!("Installed: {}. Removed: {}.", synced.installed.len(), synced.removed.len()));
        }
        Ok(())
    }
}
