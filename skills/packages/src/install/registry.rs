//! A registry: `index.json`, and `NAME/NAME-VERSION.skill` beside it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::OnceLock;

use semver::Version;
use serde::{Deserialize, Serialize};

use super::source::{self, Place};
use super::{disk, git, http};
use crate::error::{At, Result, ensure, error};
use crate::files::{self, MAX_ARCHIVE_BYTES};
use crate::manifest::{Dependencies, UNVERSIONED};
use crate::tree::{Tree, slashed};
use crate::{Package, json};

const INDEX: &str = "index.json";
const MAX_INDEX_BYTES: u64 = 32 << 20;

/// A static folder of packages: on disk, behind a web server, or at the top of a git repository.
///
/// Its index is read once, when it is first needed.
pub struct Registry {
    pub(crate) place: Place,
    commit: OnceLock<Result<Tree>>,
    index: OnceLock<Result<Index>>,
}

#[derive(Default, Serialize, Deserialize)]
struct Index {
    skills: BTreeMap<String, Vec<Listing>>,
}

/// One version of a skill, as an index lists it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Listing {
    /// The version.
    pub version: Version,
    /// What the skill is for.
    pub description: String,
    /// The package's [`digest`](Package::digest).
    pub digest: String,
    /// The package's [`dependencies`](Package::dependencies).
    pub dependencies: Dependencies,
}

fn package_path(name: &str, version: &Version) -> String {
    format!("{name}/{name}-{version}.skill")
}

impl Registry {
    /// The registry at a folder, an HTTPS URL or a git URL.
    pub fn new(location: &str) -> Result<Self> {
        Ok(Self::at(match source::remote(location)? {
            Some((_, within)) if !within.is_empty() => return Err(error!("a git registry is at its repository's top")),
            Some((Place::Url(url), _)) => Place::Url(url.trim_end_matches(INDEX).trim_end_matches('/').into()),
            Some((place, _)) => place,
            None => Place::Path(slashed(&std::path::absolute(location).at(location)?)),
        }))
    }

    pub(crate) fn at(place: Place) -> Self {
        Self { place, commit: OnceLock::new(), index: OnceLock::new() }
    }

    /// The newest version of each skill. A pre-release counts only where there is no release.
    pub fn newest(&self) -> Result<Vec<(&str, &Listing)>> {
        let skills =
            self.index()?.skills.iter().filter(|(name, _)| rolecast_core::SkillDefinition::is_valid_name(name));
        let newest = skills.filter_map(|(name, all)| {
            Some((name.as_str(), all.iter().max_by_key(|listed| (listed.version.pre.is_empty(), &listed.version))?))
        });
        Ok(newest.collect())
    }

    pub(crate) fn versions(&self, name: &str) -> Result<&[Listing]> {
        let listed = self.index()?.skills.get(name).filter(|_| rolecast_core::SkillDefinition::is_valid_name(name));
        Ok(listed.map_or(&[], Vec::as_slice))
    }

    pub(crate) fn package(&self, name: &str, version: &Version) -> Result<Package> {
        let path = package_path(name, version);
        self.read(&path, MAX_ARCHIVE_BYTES).and_then(|bytes| Package::from_bytes(&bytes)).at(self.address(&path))
    }

    fn index(&self) -> Result<&Index> {
        let read = || json::read(&self.read(INDEX, MAX_INDEX_BYTES)?, "Check the registry's address.");
        self.index.get_or_init(read).as_ref().at(self.address(INDEX))
    }

    fn address(&self, path: &str) -> String {
        format!("{}/{path}", self.place)
    }

    fn read(&self, path: &str, limit: u64) -> Result<Vec<u8>> {
        match &self.place {
            Place::Path(folder) => files::read_file(&Path::new(folder).join(path), limit),
            Place::Url(_) => http::get(&self.address(path), limit),
            Place::Mcp { .. } => Err(error!("an MCP server is no registry")),
            Place::Git { url, reference } => {
                let tree = self.commit.get_or_init(|| Ok(git::open(url, reference.as_deref())?.0));
                let tree = tree.as_ref().map_err(Clone::clone)?;
                let (_, entry) = tree.resolve(path)?;
                ensure!(entry.size <= limit, "it is larger than the limit of {} MiB", limit >> 20);
                (tree.reader)(entry)
            }
        }
    }

    /// Adds packages to a registry on disk, which is made if need be. If any version is there already, none is added.
    pub fn publish(&self, packages: &[Package]) -> Result<()> {
        let Place::Path(folder) = &self.place else {
            return Err(error!("{}: publish to the folder that it serves, then upload or push that", self.place));
        };
        let (folder, index_path) = (Path::new(folder), Path::new(folder).join(INDEX));
        std::fs::create_dir_all(folder).at(folder.display())?;
        let _turn = disk::take_turn(&folder.join(".publishing"))?;
        let mut index = Index::default();
        if index_path.exists() {
            let read = json::read(&self.read(INDEX, MAX_INDEX_BYTES).at(index_path.display())?, "Restore the file.");
            index = read.at(index_path.display())?;
        }
        for package in packages {
            self.admit(package, &mut index, folder)?;
        }
        let listed = json::write(&index)?;
        ensure!(listed.len() as u64 <= MAX_INDEX_BYTES, "{}: it is full: start another registry", index_path.display());
        // The index comes last, so that it never lists a package that is not there.
        for package in packages {
            std::fs::create_dir_all(folder.join(package.name())).at(folder.display())?;
            disk::replace(&folder.join(package_path(package.name(), package.version())), &package.to_bytes()?)?;
        }
        disk::replace(&index_path, &listed)
    }

    fn admit(&self, package: &Package, index: &mut Index, folder: &Path) -> Result<()> {
        let (name, version) = (package.name(), package.version());
        ensure!(
            *version != UNVERSIONED,
            "{name} has no version to publish: give it one of three numbers, as in `version: 1.0.0`"
        );
        if let Some(twin) = index.skills.keys().find(|known| *known != name && known.eq_ignore_ascii_case(name)) {
            return Err(error!("the registry has '{twin}', and '{name}' differs only in letter case: rename it"));
        }
        // A file that the index lacks is from a publish that was killed, or from before the index was lost.
        let is_other_file = folder.join(package_path(name, version)).exists()
            && !self.package(name, version).is_ok_and(|left| left.digest() == package.digest());
        let versions = index.skills.entry(name.into()).or_default();
        let is_taken = is_other_file || versions.iter().any(|listed| listed.version.cmp_precedence(version).is_eq());
        ensure!(!is_taken, "{name} {version} is already published, and a version never changes: raise the version");
        let (description, dependencies) = (package.skill().summary(), package.dependencies().clone());
        versions.push(Listing { version: version.clone(), description, digest: package.digest().into(), dependencies });
        versions.sort_by(|a, b| a.version.cmp(&b.version));
        Ok(())
    }
}
