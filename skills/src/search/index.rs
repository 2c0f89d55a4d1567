//! One list of skills, ready to be searched.

use std::sync::{Arc, OnceLock};

use rolecast_core::Skill;

use super::Hit;
use super::cache::Vector;
use super::lexical::Lexical;
use super::meaning::dot;
use super::words::{keywords, words};

/// What one point of the lexical score adds to the similarity.
const LEXICAL_WEIGHT: f32 = 0.075;
/// The most that the lexical score adds. It grows with the length of a query, and the similarity does not.
const LEXICAL_LIMIT: f32 = 0.5;
/// What a word of the instructions counts beside one of the description, for a short query and for a long one.
const BODY_WEIGHTS: (f32, f32) = (0.5, 2.0);
/// Between those, the weight is 1 for a query of this many keywords.
const KEYWORDS_AT_PAR: f32 = 8.0;
/// Below this similarity, a skill that shares no word with the query is no match.
const RELATED: f32 = 0.15;

pub(super) struct Index {
    pub skills: Vec<Arc<Skill>>,
    pub lexical: Lexical,
    bodies: OnceLock<Lexical>,
    pub vectors: OnceLock<Vec<Vector>>,
}

impl Index {
    pub fn new(skills: &[Arc<Skill>]) -> Self {
        Self {
            skills: skills.to_vec(),
            lexical: Lexical::new(skills),
            bodies: OnceLock::new(),
            vectors: OnceLock::new(),
        }
    }

    pub fn is_of(&self, skills: &[Arc<Skill>]) -> bool {
        self.skills.len() == skills.len() && self.skills.iter().zip(skills).all(|(a, b)| Arc::ptr_eq(a, b))
    }

    /// The places and scores of the skills that match, best first.
    pub fn ranking(&self, query: &str, vector: Option<&Vector>) -> Vec<(usize, f32)> {
        self.rank(self.lexical.scores(query, &[]), query, vector)
    }

    fn rank(&self, mut scores: Vec<f32>, query: &str, vector: Option<&Vector>) -> Vec<(usize, f32)> {
        if let Some((vector, vectors)) = vector.zip(self.vectors.get()) {
            let weight = LEXICAL_WEIGHT.min(LEXICAL_LIMIT / best(&scores));
            for (score, skill) in scores.iter_mut().zip(vectors) {
                let similarity = dot(vector, skill).max(0.0);
                if *score > 0.0 || similarity >= RELATED {
                    *score = similarity + weight * *score;
                }
            }
        }
        let (name, top) = (query.trim(), best(&scores) + 1.0);
        for (score, skill) in scores.iter_mut().zip(&self.skills) {
            if skill.name.eq_ignore_ascii_case(name) {
                *score = top + f32::from(skill.name == name);
            }
        }
        let mut ranking: Vec<_> = scores.into_iter().enumerate().filter(|(_, score)| *score > 0.0).collect();
        ranking.sort_by(|a, b| b.1.total_cmp(&a.1));
        ranking
    }

    pub fn hits(&self, query: &str, vector: Option<&Vector>, limit: usize) -> Vec<Hit> {
        let hit = |(at, score): (usize, f32)| Hit { skill: self.skills[at].clone(), score };
        let in_bodies = self.bodies.get_or_init(|| Lexical::of_bodies(&self.skills)).scores(query, &[]);
        let both = self.lexical.scores(query, &[]).into_iter().zip(in_bodies);
        let weight = body_weight(query);
        let scores = both.map(|(summary, body)| summary + weight * body).collect();
        self.rank(scores, query, vector).into_iter().take(limit).map(hit).collect()
    }
}

/// A few words name a subject, as a description does. A whole request is mostly details, as instructions are.
fn body_weight(query: &str) -> f32 {
    (words(&keywords(query)).count() as f32 / KEYWORDS_AT_PAR).clamp(BODY_WEIGHTS.0, BODY_WEIGHTS.1)
}

fn best(scores: &[f32]) -> f32 {
    scores.iter().copied().fold(0.0, f32::max)
}
