//! Finding skills by what they are for.

use std::collections::HashMap;
use std::sync::Arc;

use rolecast_core::{Skill, Tool};
use schemars::JsonSchema;
use serde::Deserialize;

/// Ranks skills against a query. Clones share what has been worked out.
#[derive(Clone, Default)]
pub struct Search {}

/// A skill that matches a query.
#[derive(Clone, Debug)]
pub struct Hit {
    /// The skill.
    pub skill: Arc<Skill>,
    /// Higher is better.
    pub score: f32,
}

#[derive(Deserialize, JsonSchema)]
struct Args {
    /// What you need done.
    query: String,
    limit: Option<usize>,
}

fn words(text: &str) -> Vec<String> {
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.map(|word| word.to_lowercase().trim_end_matches('s').to_owned()).collect()
}

impl Search {
    /// The best matches for each query, best first.
    pub fn rank(&self, skills: &[Arc<Skill>], queries: &[&str], limit: usize) -> Vec<Vec<Hit>> {
        let mut index = HashMap::<String, Vec<usize>>::new();
        for (at, skill) in skills.iter().enumerate() {
            words(&format!("{} {}", skill.name, skill.summary()))
                .into_iter()
                .for_each(|word| index.entry(word).or_default().push(at));
        }
        let rank = |query: &&str| {
            let mut scores = vec![0.0; skills.len()];
            for holders in words(query).iter().filter_map(|word| index.get(word)) {
                holders.iter().for_each(|&at| scores[at] += (1.0 + skills.len() as f32 / holders.len() as f32).ln());
            }
            let hits = skills.iter().zip(scores).filter(|(_, score)| *score > 0.0);
            let mut hits: Vec<_> = hits.map(|(skill, score)| Hit { skill: skill.clone(), score }).collect();
            hits.sort_by(|a, b| b.score.total_cmp(&a.score));
            hits.into_iter().take(limit).collect()
        };
        queries.iter().map(rank).collect()
    }

    /// The skills to activate for a mission.
    pub fn choose(&self, skills: &[Arc<Skill>], mission: &str, role: Option<&str>) -> Vec<Arc<Skill>> {
        let query = format!("{} {mission}", role.unwrap_or_default());
        self.rank(skills, &[&query], 1).concat().into_iter().map(|hit| hit.skill).collect()
    }

    /// The `search_skills` tool. It finds only what the calling frame may call or load.
    pub fn tool(&self) -> Tool {
        let search = self.clone();
        let prepare = move |Args { query, limit }| {
            let search = search.clone();
            Ok(rolecast_core::Action::new(Vec::new(), move |context| async move {
                let hits = search.rank(&context.skills(), &[&query], limit.unwrap_or(5).min(25)).concat();
                Ok(hits
                    .iter()
                    .map(|hit| format!("- {}: {}\n", hit.skill.name, hit.skill.summary()))
                    .collect::<String>())
            }))
        };
        Tool::guarded("search_skills", "Finds skills by what they are for.", prepare).idempotent()
    }
}
