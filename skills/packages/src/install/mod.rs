//! Installs packages in a workspace's `.agents/skills`, and pins them in its `rolecast.lock`.

mod disk;
mod git;
mod http;
mod lock;
mod marketplace;
mod opened;
mod pick;
mod plan;
mod powers;
mod registry;
mod request;
mod solve;
mod source;
mod store;
mod sync;
mod tool;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use rolecast_core::{Skill, did_you_mean};

use crate::error::{At, Result, ensure, error};
use crate::tree::{Kind, Tree};
use crate::{Package, Signer, files, omit, plugins};
use lock::{Lock, Origin};
pub use pick::Offered;
pub use plan::{Change, Plan};
pub use registry::{Listing, Registry};
use request::Request;
pub use source::Source;
use source::Wanted;
use store::{Layout, Store};
pub use sync::Synced;
pub use tool::install_skill;

const DOWNLOADS_AT_ONCE: usize = 4;

/// Manages one workspace's packages. Its methods block, and none changes anything until a [`Plan`] is applied.
///
/// ```no_run
/// use rolecast_packages::{Installer, Registry, Source};
///
/// let installer = Installer::new(".")?.registry("team", Registry::new("https://skills.example.com")?);
/// let plan = installer.add(&[Source::parse("planner@^1")?], |_| Ok(Vec::new()))?;
/// plan.changes().iter().for_each(|change| println!("{change}"));
/// plan.apply()?;
/// # Ok::<(), rolecast_packages::Error>(())
/// ```
pub struct Installer {
    workspace: PathBuf,
    layout: Layout,
    registries: BTreeMap<String, Registry>,
    publishers: Vec<(String, Signer)>,
    accepted_signers: Vec<String>,
    force: bool,
    skips_failures: bool,
    catalog: Box<dyn Fn() -> Vec<Skill> + Send + Sync>,
    mcp_skills: Option<Box<FetchSkill>>,
}

type FetchedSkill = std::result::Result<BTreeMap<String, Vec<u8>>, String>;
type FetchSkill = dyn Fn(&str, &str) -> FetchedSkill + Send + Sync;

impl Installer {
    /// An installer with no registries, which takes packages from any publisher.
    pub fn new(workspace: impl AsRef<Path>) -> Result<Self> {
        let workspace = workspace.as_ref().canonicalize().at(workspace.as_ref().display())?;
        let (registries, publishers, accepted_signers) = Default::default();
        Ok(Self {
            workspace,
            layout: Layout::WORKSPACE,
            registries,
            publishers,
            accepted_signers,
            force: false,
            skips_failures: false,
            catalog: Box::new(Vec::new),
            mcp_skills: None,
        })
    }

    /// An installer for all of a user's workspaces. It keeps `skills` and `rolecast.lock` in Rolecast's home folder.
    pub fn for_user(home: impl AsRef<Path>) -> Result<Self> {
        std::fs::create_dir_all(&home).at(home.as_ref().display())?;
        Ok(Self { layout: Layout::USER, ..Self::new(home)? })
    }

    /// Undoes an install that was killed part-way. Call it before loading a workspace's skills: it costs one `stat`.
    pub fn recover(workspace: &Path) -> Result<()> {
        Self::recover_in(workspace, Layout::WORKSPACE)
    }

    /// Like [`Self::recover`], for the folder of [`Self::for_user`].
    pub fn recover_for_user(home: &Path) -> Result<()> {
        Self::recover_in(home, Layout::USER)
    }

    fn recover_in(folder: &Path, layout: Layout) -> Result<()> {
        if Store::is_unsettled(folder, layout) {
            Store::open(&Self::new(folder)?.workspace, layout)?;
        }
        Ok(())
    }

    /// Whether the workspace's lock file pins a skill of this name, which [`Self::sync`] then installs.
    pub fn pins(workspace: &Path, name: &str) -> bool {
        Lock::read(workspace).is_ok_and(|lock| lock.is_some_and(|lock| lock.skills.contains_key(name)))
    }

    /// Adds a registry to look names up in.
    #[must_use]
    pub fn registry(mut self, name: impl Into<String>, registry: Registry) -> Self {
        self.registries.insert(name.into(), registry);
        self
    }

    /// Says how to read the source `mcp:SERVER/SKILL`. `fetch` takes the two names, and gives the files by their paths.
    #[must_use]
    pub fn mcp_skills(self, fetch: impl Fn(&str, &str) -> FetchedSkill + Send + Sync + 'static) -> Self {
        Self { mcp_skills: Some(Box::new(fetch)), ..self }
    }

    /// Trusts a publisher. From the first on, every package must be signed by one of them.
    #[must_use]
    pub fn trust(mut self, name: impl Into<String>, key: Signer) -> Self {
        self.publishers.push((name.into(), key));
        self
    }

    /// Lets a skill's signer change to the key with this fingerprint, or to `none`.
    #[must_use]
    pub fn accept_signer(mut self, fingerprint: impl Into<String>) -> Self {
        self.accepted_signers.push(fingerprint.into());
        self
    }

    /// Whether local edits may be discarded.
    #[must_use]
    pub fn force(self, force: bool) -> Self {
        Self { force, ..self }
    }

    /// Whether [`Self::add`] goes on without a picked skill that cannot be installed. [`Plan::left_out`] names each.
    #[must_use]
    pub fn skip_failures(self, skips_failures: bool) -> Self {
        Self { skips_failures, ..self }
    }

    /// Says which skills exist besides the packages, since they can meet dependencies. It is called only when needed.
    #[must_use]
    pub fn catalog(self, skills: impl Fn() -> Vec<Skill> + Send + Sync + 'static) -> Self {
        Self { catalog: Box::new(skills), ..self }
    }

    /// Plans to add skills and what they need. For each source but a registry, `pick` names those to take from it.
    pub fn add(
        &self,
        sources: &[Source],
        mut pick: impl FnMut(&Offered) -> std::result::Result<Vec<String>, String>,
    ) -> Result<Plan> {
        let (mut request, mut open_ended) = (Request::new(self)?, Vec::new());
        for Source(wanted) in sources {
            match wanted {
                Wanted::Named(name, range) => {
                    ensure!(
                        !self.registries.is_empty(),
                        "no registry is configured to look '{name}' up in. Add one under [registries] in \
                         rolecast.toml, or write a folder as ./{name}"
                    );
                    open_ended.extend(range.is_none().then_some(name));
                    request.named.insert(name.clone());
                    request.targets.insert(name.clone(), Some(range.clone().unwrap_or_default()));
                }
                Wanted::At(place, within) => request.pick_from(place, within, &mut pick)?,
            }
        }
        let mut after = request.solve_or_skip()?;
        for (_, pin) in after.skills.iter_mut().filter(|(name, _)| open_ended.contains(name)) {
            pin.wanted = Some(format!("^{}", pin.version).parse().at(&pin.version)?);
        }
        Plan::new(request, after)
    }

    /// Plans to take these skills anew from where they came, within their ranges. No names means all.
    pub fn update(&self, names: &[String]) -> Result<Plan> {
        let mut request = Request::new(self)?;
        check_installed(&request.lock, names)?;
        let mut pins = request.lock.skills.clone();
        pins.retain(|name, _| names.is_empty() || names.contains(name));
        for (name, pin) in pins {
            if let Origin::Source { source: place, part, .. } = &pin.from {
                let source = request.open(place)?;
                let opened = &request.opened[source];
                let moved = || {
                    if plugins::has_form_of_part(part) {
                        opened.part_of_plugin(&name)
                    } else {
                        opened.part_of(&name).cloned()
                    }
                };
                match if opened.has(&name, part) { Some(part.clone()) } else { moved() } {
                    Some(part) => drop(request.take(source, &part)?),
                    // What needed it may no longer do so.
                    None if pin.wanted.is_none() => {}
                    None => {
                        return Err(error!(
                            "'{name}' no longer loads from {place}: remove it, or update the others by name"
                        ));
                    }
                }
            } else {
                self.configured(&name, &pin.from)?;
            }
            request.targets.insert(name, None);
        }
        let after = request.solve()?;
        Plan::new(request, after)
    }

    /// Plans to remove these skills, and the dependencies that nothing else needs.
    pub fn remove(&self, names: &[String]) -> Result<Plan> {
        let request = Request::new(self)?;
        check_installed(&request.lock, names)?;
        let mut after = request.lock.clone();
        after.skills.iter_mut().filter(|(name, _)| names.contains(name)).for_each(|(_, pin)| pin.wanted = None);
        after.prune();
        for (holder, pin) in after.skills.iter().filter(|(holder, _)| !names.contains(holder)) {
            if let Some(name) = names.iter().find(|name| pin.dependencies.contains_key(*name)) {
                return Err(error!("'{holder}' needs '{name}': remove both, or keep both"));
            }
        }
        Plan::new(request, after)
    }

    fn registry_of(&self, origin: &Origin) -> Option<&Registry> {
        let Origin::Registry { registry: place } = origin else { return None };
        self.registries.values().find(|registry| registry.place.seen_from(&self.workspace) == *place)
    }

    /// A lock file can pin bytes in any registry, but only the config says where new ones may come from.
    fn configured(&self, name: &str, origin: &Origin) -> Result<&Registry> {
        let remedy = "add it under [registries] in rolecast.toml";
        self.registry_of(origin).ok_or_else(|| error!("'{name}' is from {origin}, which is not configured: {remedy}"))
    }

    /// The trusted publisher who holds this key. It is an error if there are some and none does.
    fn publisher(&self, name: &str, signer: Option<&Signer>) -> Result<Option<&str>> {
        let found =
            self.publishers.iter().find(|(_, key)| Some(key) == signer).map(|(publisher, _)| publisher.as_str());
        let how = || signer.map_or("is not signed".into(), |signer| format!("is signed by {signer}"));
        ensure!(
            found.is_some() || self.publishers.is_empty(),
            "{name} {}, and only packages from the keys under [publishers] in rolecast.toml are taken here",
            how()
        );
        Ok(found)
    }

    /// Who stands behind a package, in words.
    fn vouch(&self, package: &Package) -> Result<String> {
        Ok(match (self.publisher(package.name(), package.signer())?, package.signer()) {
            (Some(publisher), _) => format!("signed by {publisher}"),
            (None, Some(signer)) => format!("signed by the unlisted key {}", signer.fingerprint()),
            (None, None) => "not signed".into(),
        })
    }
}

fn check_installed(lock: &Lock, names: &[String]) -> Result<()> {
    let Some(name) = names.iter().find(|name| !lock.skills.contains_key(*name)) else { return Ok(()) };
    let hint = did_you_mean(name, lock.skills.keys().map(String::as_str));
    Err(error!("{} has no skill '{name}'.{hint} Only skills that were added are managed.", lock::FILE))
}

/// On threads of its own, since downloads wait where the shared pool's work computes.
fn in_parallel<T: Send>(names: &[String], fetch: impl Fn(&String) -> Result<T> + Sync) -> Result<Vec<T>> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(names.len().clamp(1, DOWNLOADS_AT_ONCE)).build();
    pool.at("cannot start threads")?.install(|| names.par_iter().map(&fetch).collect())
}

/// A hash of a skill's file or folder, or of a plugin's, that changes with any file but other programs' litter.
pub fn digest_of(path: &Path) -> Result<String> {
    if path.is_file() {
        let bytes = files::read_file(path, files::MAX_PACKAGE_BYTES).at(path.display())?;
        return Ok(files::File::new(bytes, false).sha256);
    }
    let tree = Tree::folder(path).at(path.display())?;
    let mut all = files::Files::new();
    for (name, entry) in tree.below("").filter(|(name, _)| !omit::is_litter(name) && *name != ".git") {
        // A link counts by where it leads.
        let bytes = if entry.kind == Kind::Other { Vec::new() } else { (tree.reader)(entry).at(name)? };
        all.insert(name.into(), files::File::new(bytes, entry.kind == Kind::Link));
    }
    Ok(files::digest(&all))
}
