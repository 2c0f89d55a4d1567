//! Installers and registries, as the settings configure them.

use std::sync::Arc;

use rolecast_core::{ErrorKind, Faults, Scope, Skill, SkillDefinition};
use rolecast_packages::{Installer, Registry};
use rolecast_skills::{self as skills, builtin};

use crate::Setup;
use crate::error::{Result, invalid, invalid_at};

const UNTRUSTED_PUBLISHERS: &str =
    "the [publishers] of rolecast.toml are not trusted as they stand: read them, then run `rolecast trust`";

impl Setup {
    /// An installer with the configured publishers, and with every configured registry or the one that is named.
    pub fn installer(&self, only_registry: Option<&str>) -> Result<Installer> {
        let make = self.installer_factory(only_registry)?;
        make()
    }

    /// Like [`Setup::installer`], for the skills that the user has in every workspace.
    pub fn user_installer(&self, only_registry: Option<&str>) -> Result<Installer> {
        let make = self.installers_for(Scope::User, only_registry)?;
        make()
    }

    /// Gives a function that makes installers. Each new one reads the registries' indexes again.
    pub(crate) fn installer_factory(&self, only: Option<&str>) -> Result<impl Fn() -> Result<Installer> + use<>> {
        self.installers_for(Scope::Workspace, only)
    }

    fn installers_for(&self, scope: Scope, only: Option<&str>) -> Result<impl Fn() -> Result<Installer> + use<>> {
        let mut registries = self.settings.registries.clone();
        if let Some(only) = only {
            registries.retain(|name, _| name == only);
            if registries.is_empty() {
                return Err(format!("--registry {only}: [registries] in rolecast.toml has no such name").into());
            }
        }
        let is_for_user = scope == Scope::User;
        let folder = if is_for_user { self.home.clone() } else { self.workspace()?.to_owned() };
        let publishers = self.settings.publishers.clone();
        let has_untrusted_publishers = self.settings.has_untrusted_publishers;
        let mut folders = self.skill_folders()?;
        // One workspace's skills cannot meet the needs of a skill that runs in all of them.
        folders.retain(|(_, found_in)| *found_in <= scope);
        let has_builtins = self.settings.has_builtins();
        let catalog = move || {
            let mut skills = skills::discover(folders.clone()).skills;
            if has_builtins {
                skills.extend(builtin::all());
            }
            skills
        };
        let setup = Arc::new(self.clone());
        Ok(move || {
            if has_untrusted_publishers {
                return Err(Faults::new(ErrorKind::Forbidden, UNTRUSTED_PUBLISHERS));
            }
            let installer = if is_for_user { Installer::for_user(&folder) } else { Installer::new(&folder) };
            let mut installer = installer.map_err(invalid)?.catalog(catalog.clone());
            let setup = setup.clone();
            installer = installer
                .mcp_skills(move |server, skill| setup.fetch_mcp_skill(server, skill).map_err(|it| it.to_string()));
            for (name, location) in &registries {
                installer = installer.registry(name, Registry::new(location).map_err(invalid)?);
            }
            for (name, key) in &publishers {
                installer = installer.trust(name, key.clone());
            }
            Ok(installer)
        })
    }

    /// What the configured registries offer, as skills that a search can rank.
    pub fn remote_skills(&self) -> Result<Vec<Arc<Skill>>> {
        if self.settings.registries.is_empty() {
            return Err("no registry is configured: add one under [registries] in rolecast.toml".into());
        }
        let unavailable = |error: rolecast_packages::Error| Faults::new(ErrorKind::Unavailable, error.to_string());
        let mut skills = Vec::new();
        for (label, location) in &self.settings.registries {
            let registry =
                Registry::new(location).map_err(|error| invalid_at(format!("[registries] {label}"), error))?;
            for (name, listing) in registry.newest().map_err(unavailable)? {
                let description = format!("({} in {label}) {}", listing.version, listing.description);
                skills.push(Arc::new(SkillDefinition::new(name, description, "").into()));
            }
        }
        Ok(skills)
    }
}
