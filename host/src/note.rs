//! What a host stores with each run, so that any other host can resume it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rolecast_core::journal::{Journal, Record};
use rolecast_core::{Decision, ErrorKind, Faults, Limits, Policy};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{Result, invalid, invalid_at};
use crate::models::{provider_of, root_model};
use crate::settings::Rules;
use crate::{ModelChoice, Settings, Setup};

/// The JSON form of this is stored in journals, so a key keeps its name and a new key needs a default.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Note {
    /// It is missing if the run had none, or did not begin on a host.
    pub workspace: Option<String>,
    /// Whether it began on a host that had no workspace.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub no_workspace: bool,
    pub settings: Settings,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub narrowing: Vec<Rules>,
    /// Whether the model's address is missing from `settings`.
    pub url_withheld: bool,
    /// Whether the search engine's address is missing from `settings`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub search_url_withheld: bool,
    /// Whether the run may depend on an application's own model, tools or hooks.
    pub hosted: bool,
    /// The run's own model, unless that has a secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub own_model: Option<ModelChoice>,
}

impl Note {
    /// The flags and variables, with the model and the restrictions that the config files added to them.
    ///
    /// The rest of the config is read again at a resume, so what a config permits ends when the trust in it does.
    pub fn of(setup: &Setup) -> Self {
        let effective = &setup.settings;
        let mut settings = setup.explicit.clone();
        settings.model = Some(root_model(setup).0);
        settings.base_url = effective.base_url.clone();
        settings.deny = effective.deny.clone();
        settings.ask = effective.ask.clone();
        settings.direct = effective.direct.clone();
        settings.role = effective.role.clone();
        settings.caller = effective.caller.clone();
        if effective.default != Some(Decision::Allow) {
            settings.default = effective.default;
        }

        // These may hold keys, tokens and passwords.
        settings.journal = None;
        settings.models.clear();
        settings.mcp_servers.clear();
        settings.hooks.clear();
        settings.registries.retain(|_, location| !may_hold_secret(location));
        let has_secret_base_url = settings.base_url.take_if(|url| may_hold_secret(url)).is_some();
        let has_secret_search_url = settings.search_engine.take_if(|url| may_hold_secret(url)).is_some();

        let extensions = &setup.builder.extensions;
        Self {
            workspace: setup.workspace.as_ref().map(|folder| folder.to_string_lossy().into_owned()),
            no_workspace: setup.workspace.is_none(),
            settings,
            narrowing: effective.narrowing.clone(),
            url_withheld: has_secret_base_url || extensions.model.is_some(),
            search_url_withheld: has_secret_search_url,
            hosted: extensions.has_own_code(),
            own_model: None,
        }
    }

    pub fn to_json(&self) -> Result<Value> {
        serde_json::to_value(self).map_err(|error| invalid_at("the settings cannot be stored", error))
    }
}

pub(crate) fn may_hold_secret(url: &str) -> bool {
    url.contains(['@', '?'])
}

/// How a run in the journal was set up, as of its latest start or resume.
#[derive(Clone)]
pub struct StoredRun {
    pub(crate) id: String,
    pub(crate) note: Note,
    pub(crate) limits: Limits,
    /// What this one run was given, beside its host's settings.
    pub(crate) policies: Vec<Arc<Policy>>,
    pub(crate) role: Option<String>,
    caller: Option<String>,
    pub(crate) skills: Vec<String>,
}

impl StoredRun {
    /// Reads the run that has exactly this id.
    pub async fn read(journal: &impl Journal, id: &str) -> Result<Self> {
        let records = journal.read(id).await?;
        let Some(start) = records.first().and_then(Record::start) else {
            return Err(Faults::new(ErrorKind::NotFound, format!("run {id} has no first record")));
        };
        // An application that uses the runtime directly may store a note of any shape.
        let note = match records.iter().rev().filter_map(Record::note).find(|note| note["settings"].is_object()) {
            Some(note) => Note::deserialize(note)
                .map_err(|error| invalid_at(format!("run {id} has settings from a newer Rolecast"), error))?,
            None => Note::default(),
        };
        Ok(Self {
            id: id.into(),
            note,
            limits: records.iter().rev().find_map(Record::limits).unwrap_or_default(),
            policies: records.iter().flat_map(Record::policies).cloned().collect(),
            role: start.role.map(Into::into),
            caller: start.caller.map(Into::into),
            skills: start.skills.to_vec(),
        })
    }

    /// The run's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The folder that it worked in, unless it had none or did not begin on a host.
    pub fn workspace(&self) -> Option<PathBuf> {
        self.note.workspace.as_ref().map(PathBuf::from)
    }

    /// The id of who it was for.
    pub fn caller(&self) -> Option<&str> {
        self.caller.as_deref()
    }

    /// The settings that were stored with it.
    pub fn settings(&self) -> &Settings {
        &self.note.settings
    }

    /// The root's skills, as names, or as paths for those that were given by path. It reads those files.
    pub fn skills(&self) -> Vec<String> {
        let is_path_of = |path: &str, name: &str| {
            path.contains('/') && rolecast_skills::load(Path::new(path)).is_ok_and(|skill| skill.name == name)
        };
        let paths = &self.note.settings.skill;
        self.skills
            .iter()
            .map(|name| paths.iter().find(|path| is_path_of(path, name)).unwrap_or(name).clone())
            .collect()
    }

    /// The stored settings without the skill folders that are gone. The journal has the skills that the run used.
    pub(crate) fn usable_settings(&self) -> Settings {
        let mut settings = self.note.settings.clone();
        settings.skills_dir.retain(|folder| folder.is_dir());
        settings
    }

    /// Requires an address that was not stored to be given again. A public service would otherwise take its place.
    pub(crate) fn check_withheld_urls(&self, setup: &Setup) -> Result<()> {
        let provider = |settings: &Settings| settings.model.as_deref().map(provider_of);
        let lacks_base_url = setup.builder.extensions.model.is_none()
            && setup.settings.base_url.is_none()
            && provider(&setup.settings) == provider(self.settings());
        if self.note.url_withheld && lacks_base_url {
            return Err(invalid("the run's base URL was not stored, as it may hold a secret: pass --base-url again"));
        }
        if self.note.search_url_withheld && setup.settings.search_engine.is_none() {
            return Err(invalid(
                "the run's search engine was not stored, as its URL may hold a secret: pass --search-engine again",
            ));
        }
        Ok(())
    }
}
