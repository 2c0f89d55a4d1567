//! Picking the skills for a mission. An active skill narrows the run's tools, so a doubtful one is left out.

use std::sync::Arc;

use rolecast_core::{Kind, Skill};

use super::cache::Vector;
use super::index::Index;
use super::words::{keywords, words};

pub(super) const MOST: usize = 3;
/// The least fused score of a skill that fits.
const FUSED_FIT: f32 = 0.3;
/// The least lexical score of a skill that fits: more than one word of a description gives.
const LEXICAL_FIT: f32 = 1.2;
/// Past this many keywords, a query meets skills by chance, and the lexical score must grow with it.
const SHORT_QUERY: f32 = 12.0;
/// The share of the best score that a further skill needs.
const NEAR: f32 = 0.5;

/// The best skill for the role, if there is one, and then those that add something for the mission.
pub(super) fn choose(index: &Index, role: Option<Query>, mission: Query) -> Vec<Arc<Skill>> {
    let mut chosen = Vec::from_iter(role.and_then(|role| role.fitting(index).first().copied()));
    for at in mission.fitting(index) {
        if chosen.is_empty() || (chosen.len() < MOST && adds(index, mission.text, &chosen, at)) {
            chosen.push(at);
        }
    }
    chosen.into_iter().map(|at| index.skills[at].clone()).collect()
}

#[derive(Clone, Copy)]
pub(super) struct Query<'a> {
    pub text: &'a str,
    pub vector: Option<&'a Vector>,
}

impl Query<'_> {
    fn fitting(self, index: &Index) -> Vec<usize> {
        let mut ranking = index.ranking(self.text, self.vector);
        ranking.retain(|&(at, _)| index.skills[at].model_invocable);
        let fit = if self.vector.is_some() { FUSED_FIT } else { lexical_fit(self.text) };
        let least = ranking.first().map_or(fit, |best| fit.max(best.1 * NEAR));
        ranking.into_iter().take_while(|(_, score)| *score >= least).take(2 * MOST).map(|(at, _)| at).collect()
    }
}

fn lexical_fit(query: &str) -> f32 {
    LEXICAL_FIT * (words(&keywords(query)).count() as f32 / SHORT_QUERY).max(1.0).sqrt()
}

/// Whether a skill can join the chosen ones, and speaks to a part of the mission that they do not.
fn adds(index: &Index, mission: &str, chosen: &[usize], at: usize) -> bool {
    let (skill, mut others) = (&index.skills[at], chosen.iter().map(|&at| &index.skills[at]));
    if brings_persona(index, skill) && others.clone().any(|other| brings_persona(index, other)) {
        return false;
    }
    // Beside a skill that declares a grant, one that declares none loses the tools that it would inherit.
    let inherits = |skill: &Skill| skill.tools.is_none() && skill.allowed_tools.is_none();
    let factor = if others.any(|other| inherits(other) != inherits(skill)) { 2.0 } else { 1.0 };
    index.lexical.scores(mission, chosen)[at] >= factor * lexical_fit(mission)
}

/// Whether the skill or one of its prerequisites is a persona.
fn brings_persona(index: &Index, skill: &Skill) -> bool {
    let (mut seen, mut pending) = (foldhash::HashSet::default(), vec![skill]);
    while let Some(skill) = pending.pop() {
        if skill.kind == Kind::Persona {
            return true;
        }
        let required = |other: &&Skill| skill.requires.contains(&other.name);
        pending.extend(
            index.skills.iter().map(|other| &**other).filter(required).filter(|other| seen.insert(&other.name)),
        );
    }
    false
}
