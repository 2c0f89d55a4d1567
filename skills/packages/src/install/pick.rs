//! Takes the skills that the user picks of a source, and notes what is left out.

use std::cmp::Reverse;

use rolecast_core::{Skill, did_you_mean};
use semver::VersionReq;

use super::lock::{self, Lock};
use super::opened::{Candidate, Contents};
use super::request::Request;
use super::source::Place;
use super::{plan, solve};
use crate::error::{At, Result, ensure, error};

/// What a source holds.
#[non_exhaustive]
pub struct Offered<'a> {
    /// Its skills, by name. There is at least one.
    pub skills: Vec<&'a Skill>,
    /// Why other files that look like skills did not load.
    pub problems: Vec<String>,
}

impl Request<'_> {
    pub fn pick_from(
        &mut self,
        place: &Place,
        within: &str,
        pick: &mut impl FnMut(&Offered) -> std::result::Result<Vec<String>, String>,
    ) -> Result<()> {
        let (source, within) = match self.open(place) {
            Ok(source) => (source, within.to_owned()),
            Err(problem) => {
                let (place, within) = place.with_longer_reference(within).ok_or(problem)?;
                (self.open(&place)?, within)
            }
        };
        let place = self.opened[source].place.clone();
        let Contents { skills, problems } = self.opened[source].contents(&within);
        let extras = self.opened[source].extras(&within);
        if skills.is_empty() {
            let why: String = extras.iter().chain(&problems).take(20).map(|line| format!("\n{line}")).collect();
            return Err(error!("{place}: no skill loads from there. Check the path, ref and folder.{why}"));
        }

        let offered = Offered { skills: skills.values().map(|found| &found.skill).collect(), problems };
        let mut names = pick(&offered).at(&place)?;
        // Of two names that differ only in letter case, the lowercase one comes first and is kept.
        names.sort_by_cached_key(|name| (name.to_ascii_lowercase(), Reverse(name.clone())));
        names.dedup();
        if self.installer.skips_failures || names.len() == skills.len() {
            self.left_out.extend(extras);
        }
        for name in names {
            let hint = || did_you_mean(&name, skills.keys().map(String::as_str));
            let found = skills.get(&name).ok_or_else(|| error!("{place} has no skill '{name}'.{}", hint()))?;
            match self.add_target(source, found) {
                Err(problem) if self.installer.skips_failures => self.left_out.push(format!("{name}: {problem}")),
                outcome => outcome?,
            }
        }
        Ok(())
    }

    fn add_target(&mut self, source: usize, Candidate { skill, part, namesakes }: &Candidate) -> Result<()> {
        let name = &skill.name;
        let mut taken = self.lock.skills.keys().chain(self.targets.keys());
        if let Some(twin) = taken.find(|other| *other != name && other.eq_ignore_ascii_case(name)) {
            lock::check_names([twin, name]).at(part)?;
        }
        self.take(source, part)?;
        let digest = self.packages.borrow()[name].0.digest().to_owned();
        if let Err(problem) = plan::check_replaceable(self, name, &self.store.state(name), Some(&digest)) {
            self.packages.borrow_mut().remove(name);
            return Err(problem);
        }
        self.targets.insert(name.clone(), Some(VersionReq::STAR));
        if !namesakes.is_empty() {
            let remedy = "To have another, add it by its path";
            self.left_out.push(format!("{}: the name '{name}' goes to {part}. {remedy}", namesakes.join(", ")));
        }
        Ok(())
    }

    /// Like `solve`, but leaves out the picked skills whose own needs cannot be met, if failures may be skipped.
    pub fn solve_or_skip(&mut self) -> Result<Lock> {
        if !self.installer.skips_failures {
            return self.solve();
        }
        if self.solve().is_err() {
            let picked: Vec<_> = self.targets.keys().filter(|name| !self.named.contains(*name)).cloned().collect();
            for name in picked {
                if let Err(problem) = solve::solve(self, &[(name.clone(), VersionReq::STAR)].into()) {
                    self.targets.remove(&name);
                    self.packages.borrow_mut().remove(&name);
                    self.left_out.push(format!("{name}: {problem}"));
                }
            }
        }
        let has_failed_wholly = self.targets.is_empty() && !self.left_out.is_empty();
        ensure!(!has_failed_wholly, "no skill can be installed:\n{}", self.left_out.join("\n"));
        self.solve()
    }
}
