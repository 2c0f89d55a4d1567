//! Chooses versions with PubGrub, and says why when it cannot.

use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::rc::Rc;

use pubgrub::{Dependencies as Needs, DependencyProvider, DerivationTree, External, PubGrubError, Ranges};
use semver::{Version, VersionReq};

use super::lock::Pin;
use crate::error::{Error, Result, ensure, error};
use crate::manifest::{Dependencies, UNVERSIONED};

/// No skill can have this name.
const ROOT: &str = "the workspace";
const MAX_STEPS: u32 = 200_000;

#[derive(Clone)]
pub enum Offer {
    Package(Box<Pin>),
    /// A skill that is there without being a package: built in, or written by hand.
    Present(Version),
}

impl Offer {
    fn version(&self) -> &Version {
        match self {
            Self::Package(pin) => &pin.version,
            Self::Present(version) => version,
        }
    }
}

pub trait Supply {
    /// The versions of a skill, best first. `asker` is the first package that needed it.
    fn offers(&self, name: &str, asker: Option<&Pin>) -> Result<Vec<Offer>>;
    /// The dependencies of a package that take part.
    fn needs(&self, name: &str, pin: &Pin) -> Dependencies;
    /// Whether the user named it, so that it gets its best version before others narrow the choice.
    fn is_target(&self, name: &str) -> bool;
}

struct Solver<'a> {
    supply: &'a dyn Supply,
    wanted: &'a Dependencies,
    offers: RefCell<BTreeMap<String, Rc<[Offer]>>>,
    steps: Cell<u32>,
}

pub fn solve(supply: &dyn Supply, wanted: &Dependencies) -> Result<BTreeMap<String, Pin>> {
    let solver = Solver { supply, wanted, offers: RefCell::default(), steps: Cell::new(0) };
    let chosen = pubgrub::resolve(&solver, ROOT.to_owned(), UNVERSIONED).map_err(|failure| match failure {
        PubGrubError::NoSolution(why) => solver.explain(&why),
        PubGrubError::ErrorRetrievingDependencies { source, .. }
        | PubGrubError::ErrorChoosingVersion { source, .. }
        | PubGrubError::ErrorInShouldCancel(source) => source,
    })?;
    Ok(chosen.into_iter().filter_map(|(name, version)| Some((name.clone(), solver.pin(&name, &version)?))).collect())
}

/// Unlike Cargo's, `*` takes a pre-release too: it is the range of every dependency that states none.
fn accepts(range: &VersionReq, version: &Version) -> bool {
    *range == VersionReq::STAR || range.matches(version)
}

impl Solver<'_> {
    fn known(&self, name: &str) -> Rc<[Offer]> {
        self.offers.borrow().get(name).cloned().unwrap_or_default()
    }

    fn pin(&self, name: &str, version: &Version) -> Option<Pin> {
        match self.known(name).iter().find(|offer| offer.version() == version)? {
            Offer::Package(pin) => Some((**pin).clone()),
            Offer::Present(_) => None,
        }
    }

    fn needs(&self, name: &str, version: &Version) -> Dependencies {
        let own = || self.pin(name, version).map(|pin| self.supply.needs(name, &pin)).unwrap_or_default();
        if name == ROOT { self.wanted.clone() } else { own() }
    }

    /// Lists the requirements that the library found to be in conflict, with the ranges as their authors wrote them.
    fn explain(&self, why: &DerivationTree<String, Ranges<Version>, String>) -> Error {
        let (mut lines, mut waiting, mut seen) = (BTreeSet::new(), vec![why], HashSet::new());
        while let Some(cause) = waiting.pop() {
            match cause {
                DerivationTree::Derived(both) if both.shared_id.is_none_or(|id| seen.insert(id)) => {
                    waiting.extend([&*both.cause1, &*both.cause2]);
                }
                DerivationTree::External(External::Custom(_, _, line)) => drop(lines.insert(line.clone())),
                DerivationTree::External(External::FromDependencyOf(name, versions, needed, _)) => {
                    let known = self.known(name);
                    let all = known.iter().map(Offer::version).chain((name == ROOT).then_some(&ROOT_VERSION));
                    lines.extend(all.filter(|version| versions.contains(version)).filter_map(|version| {
                        Some(requirement(name, version, needed, self.needs(name, version).get(needed)?))
                    }));
                }
                _ => {}
            }
        }
        let lines: String = lines.iter().take(30).map(|line| format!("\n  {line}")).collect();
        error!(
            "these needs cannot all be met:{lines}\nAdd or update what is needed, ask for another version, or remove a skill."
        )
    }
}

static ROOT_VERSION: Version = UNVERSIONED;

fn requirement(name: &str, version: &Version, needed: &str, range: &VersionReq) -> String {
    let who = if name == ROOT { ROOT.into() } else { format!("{name} {version}") };
    if *range == VersionReq::STAR { format!("{who} needs {needed}") } else { format!("{who} needs {needed} {range}") }
}

fn shortage(offers: &[Offer]) -> String {
    let versions: Vec<_> = offers.iter().take(8).map(|offer| offer.version().to_string()).collect();
    match offers.first() {
        None => "which is not installed, and not in the source or a configured registry".into(),
        Some(Offer::Present(version)) => format!("but the skill of that name here is no package, and is {version}"),
        Some(Offer::Package(pin)) => format!("but only {} can be had from {}", versions.join(", "), pin.from),
    }
}

impl DependencyProvider for Solver<'_> {
    type P = String;
    type V = Version;
    type VS = Ranges<Version>;
    type Priority = (bool, u32, Reverse<usize>);
    type M = String;
    type Err = Error;

    fn prioritize(&self, name: &String, _: &Self::VS, past: &pubgrub::PackageResolutionStatistics) -> Self::Priority {
        (self.supply.is_target(name), past.conflict_count(), Reverse(self.known(name).len()))
    }

    fn choose_version(&self, name: &String, range: &Self::VS) -> Result<Option<Version>> {
        let best = || self.known(name).iter().map(Offer::version).find(|version| range.contains(version)).cloned();
        Ok(if name == ROOT { Some(UNVERSIONED) } else { best() })
    }

    fn get_dependencies(&self, name: &String, version: &Version) -> Result<Needs<String, Self::VS, String>> {
        let (mut needs, asker) = (Vec::new(), self.pin(name, version));
        for (needed, range) in self.needs(name, version) {
            if !self.offers.borrow().contains_key(&needed) {
                let offers = self.supply.offers(&needed, asker.as_ref())?;
                self.offers.borrow_mut().insert(needed.clone(), offers.into());
            }
            // A range is the set of known versions that it accepts, so semver's rules are not written again here.
            let offers = self.known(&needed);
            let fitting = offers.iter().map(Offer::version).filter(|version| accepts(&range, version));
            let only = |version: &Version| {
                (std::ops::Bound::Included(version.clone()), std::ops::Bound::Included(version.clone()))
            };
            let set: Self::VS = fitting.map(only).collect();
            if set.is_empty() {
                return Ok(Needs::Unavailable(format!(
                    "{}, {}",
                    requirement(name, version, &needed, &range),
                    shortage(&offers)
                )));
            }
            needs.push((needed, set));
        }
        Ok(Needs::Available(needs.into_iter().collect()))
    }

    fn should_cancel(&self) -> Result<()> {
        let steps = self.steps.replace(self.steps.get() + 1);
        ensure!(steps < MAX_STEPS, "no versions that fit were found in {MAX_STEPS} steps: ask for narrower ranges");
        Ok(())
    }
}
