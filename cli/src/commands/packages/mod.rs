//! `pack`, `publish`, `add`, `remove`, `update` and `sync`.

mod consent;
mod install;
mod publish;

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use rolecast::packages::{Installer, Package, Registry};
use rolecast::skills::{self, builtin};
use rolecast::{Skill, SkillDefinition};
use serde_json::{Value, json};

use crate::app::App;
use crate::terminal;

#[derive(Subcommand)]
pub enum Command {
    /// Make a .skill package of a skill
    Pack(publish::Pack),
    /// Add versions of skills to a registry's folder
    Publish(publish::Publish),
    /// Install skills in .agents/skills, and pin them in rolecast.lock
    Add(install::Add),
    /// Remove added skills, and the dependencies that nothing else needs
    Remove(install::Remove),
    /// Take newer versions of added skills
    Update(install::Update),
    /// Install what rolecast.lock pins
    Sync(install::Sync),
}

impl Command {
    pub fn execute(self, app: &App) -> Result<u8> {
        match self {
            Self::Pack(command) => command.execute(app),
            Self::Publish(command) => command.execute(app),
            Self::Add(command) => command.execute(app),
            Self::Remove(command) => command.execute(app),
            Self::Update(command) => command.execute(app),
            Self::Sync(command) => command.execute(app),
        }
        .map(|()| super::DONE)
    }
}

impl App {
    /// Makes installers with the configured registries, or with one of them. Each reads the indexes afresh.
    pub fn installers(&self, only: Option<&str>) -> Result<impl Fn() -> Result<Installer> + use<>> {
        let (workspace, folders, publishers) =
            (self.workspace.clone(), self.skill_folders()?, self.settings.publishers.clone());
        let (mut registries, has_builtins) =
            (self.settings.registries.clone(), self.settings.no_builtins != Some(true));
        if let Some(only) = only {
            registries.retain(|name, _| name == only);
            ensure!(!registries.is_empty(), "--registry {only}: [registries] in rolecast.toml has no such name");
        }
        let is_undecided = self.settings.has_untrusted_publishers;
        Ok(move || {
            ensure!(
                !is_undecided,
                "the [publishers] of rolecast.toml are not trusted as they stand: read them, then run `rolecast trust`"
            );
            let folders = folders.clone();
            let builtins = move || has_builtins.then(builtin::all).into_iter().flatten();
            let catalog = move || skills::discover(folders.clone()).skills.into_iter().chain(builtins()).collect();
            let mut installer = Installer::new(&workspace)?.catalog(catalog);
            for (name, location) in &registries {
                installer = installer.registry(name, Registry::new(location)?);
            }
            Ok(publishers.iter().fold(installer, |installer, (name, key)| installer.trust(name, key.clone())))
        })
    }

    /// What the configured registries offer, as skills that can be ranked.
    pub fn remote_skills(&self) -> Result<Vec<Arc<Skill>>> {
        ensure!(
            !self.settings.registries.is_empty(),
            "no registry is configured: add one under [registries] in rolecast.toml"
        );
        let mut skills = Vec::new();
        for (label, location) in &self.settings.registries {
            for (name, listed) in Registry::new(location).with_context(|| format!("[registries] {label}"))?.newest()? {
                let description = format!("({} in {label}) {}", listed.version, listed.description);
                skills.push(Arc::new(SkillDefinition::new(name, description, "").into()));
            }
        }
        Ok(skills)
    }
}

fn warn_of_left_out(package: &Package) {
    for what in package.left_out() {
        terminal::warning(&terminal::one_line(&format!("{}: left out {what}", package.name()), usize::MAX));
    }
}

fn summary(package: &Package) -> Value {
    let signer = package.signer().map(|signer| signer.fingerprint());
    json!({ "name": package.name(), "version": package.version(), "digest": package.digest(), "signer": signer })
}
