//! `rolecast.lock`. It may have come with a checkout, so nothing in it is taken on trust.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;

use rolecast_core::SkillDefinition;
use semver::{Version, VersionReq};
use serde::{Deserialize, Serialize};

use super::disk;
use super::source::Place;
use crate::error::{At, Result, ensure};
use crate::manifest::Dependencies;
use crate::{Package, Signer, files, json};

pub const FILE: &str = "rolecast.lock";
const MAX_BYTES: u64 = 16 << 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    #[serde(default, skip_serializing)]
    format: serde::de::IgnoredAny,
    pub skills: BTreeMap<String, Pin>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pin {
    pub version: Version,
    /// The versions that the user asked for. A skill that is only there for another has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wanted: Option<VersionReq>,
    pub from: Origin,
    pub digest: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signer: Option<Signer>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub dependencies: Dependencies,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "'from' names no registry or source")]
pub enum Origin {
    Registry {
        registry: Place,
    },
    Source {
        source: Place,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        commit: Option<String>,
        /// Where in the source the skill is.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        part: String,
    },
}

impl Lock {
    /// None if the workspace has no lock file.
    pub fn read(workspace: &Path) -> Result<Option<Self>> {
        let path = workspace.join(FILE);
        if !disk::is_taken(&path) {
            return Ok(None);
        }
        disk::refuse_link(&path)?;
        let remedy = "Finish its merge, or restore it from version control.";
        let lock: Self =
            files::read_file(&path, MAX_BYTES).and_then(|bytes| json::read(&bytes, remedy)).at(path.display())?;
        check_names(lock.skills.keys()).at(path.display())?;
        Ok(Some(lock))
    }

    /// Drops the skills that nobody asked for and nothing needs.
    pub fn prune(&mut self) {
        let mut waiting: Vec<_> =
            self.skills.iter().filter(|(_, pin)| pin.wanted.is_some()).map(|pair| pair.0).collect();
        let mut needed = BTreeSet::new();
        while let Some(name) = waiting.pop() {
            if needed.insert(name.clone()) {
                waiting.extend(self.skills.get(name).into_iter().flat_map(|pin| pin.dependencies.keys()));
            }
        }
        self.skills.retain(|name, _| needed.contains(name));
    }
}

/// Names become folders, so this is what keeps a lock file inside the skills folder.
pub fn check_names<'a>(names: impl IntoIterator<Item = &'a String>) -> Result<()> {
    let mut seen = BTreeMap::new();
    for name in names {
        ensure!(SkillDefinition::is_valid_name(name), "{name:?} is not a skill's name: take its entry out");
        let first = *seen.entry(name.to_ascii_lowercase()).or_insert(name);
        ensure!(first == name, "'{first}' and '{name}' differ only in letter case, and would share a folder: keep one");
    }
    Ok(())
}

impl Pin {
    pub fn of(package: &Package, from: Origin) -> Self {
        let (version, dependencies) = (package.version().clone(), package.dependencies().clone());
        Self {
            version,
            wanted: None,
            from,
            digest: package.digest().into(),
            signer: package.signer().cloned(),
            dependencies,
        }
    }

    /// Whether this is the package that an index or a lock file promised.
    pub fn describes(&self, name: &str, package: &Package) -> bool {
        (name, &self.version, self.digest.as_str(), &self.dependencies)
            == (package.name(), package.version(), package.digest(), package.dependencies())
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Registry { registry } => write!(f, "the registry {registry}"),
            Self::Source { source, commit: Some(commit), .. } => write!(f, "{source} at {commit:.12}"),
            Self::Source { source, .. } => write!(f, "{source}"),
        }
    }
}
