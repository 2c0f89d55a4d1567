//! Comparing skills and queries by their embeddings.

use std::path::Path;
use std::sync::Arc;

use rolecast_core::Skill;

use super::cache::{Cache, Vector, hash};
use super::words::{keywords, parts};

/// Sentence models read about this many bytes of a text.
const TEXT_BYTES: usize = 1_200;
/// The bytes of skills' text that one search embeds during a run.
const RUN_BYTES: usize = 6_000;
/// The cache is saved after this many skills, so that an interrupted search keeps its work.
const BATCH: usize = 256;
/// What a skill's name weighs in its vector, where its description weighs 1.
const NAME_WEIGHT: f32 = 0.5;

/// A model that turns texts into vectors, for [`Search::with_embeddings`](super::Search::with_embeddings).
///
/// Ranking is balanced for models, such as the `all-MiniLM` ones, that give unrelated texts a similarity near 0.
pub trait Embed: Send + Sync {
    /// Names the model in the cache. Models that give different vectors need different ids.
    fn id(&self) -> &str;

    /// One vector of length 1 for each text. After a failure, report it and give None: the search is then lexical.
    fn embed(&self, texts: &[&str]) -> Option<Vec<Vec<f32>>>;

    /// Called while [`Search::rank`](super::Search::rank) embeds the skills that are not in the cache.
    fn progress(&self, _done: usize, _total: usize) {}
}

/// Whether a search may take the time to embed every skill.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pace {
    Patient,
    Prompt,
}

/// Two texts that make one vector.
type Pair = [String; 2];

pub(super) struct Meaning {
    model: Box<dyn Embed>,
    cache: Cache,
}

impl Meaning {
    pub fn new(model: Box<dyn Embed>, folder: &Path) -> Self {
        Self { cache: Cache::new(folder, model.id()), model }
    }

    /// Each query is blended with its keywords, so that its subject weighs more than its manner.
    pub fn queries(&self, queries: &[&str]) -> Option<Vec<Vector>> {
        let pairs: Vec<_> =
            queries.iter().map(|query| cut(query)).map(|query| [query.into(), keywords(query)]).collect();
        self.blend(pairs.iter(), 1.0)
    }

    /// A vector of this length for every skill, or None while some have none.
    pub fn skills(&self, skills: &[Arc<Skill>], length: usize, pace: Pace) -> Option<Vec<Vector>> {
        let pairs: Vec<_> = skills.iter().map(|skill| describe(skill)).collect();
        let keys: Vec<_> = pairs.iter().map(|pair| hash(pair.join("\0"))).collect();
        let mut vectors = self.cache.get(&keys, length);
        let mut bytes = 0;
        let affordable = |&at: &usize| {
            bytes += pairs[at].iter().map(String::len).sum::<usize>();
            pace == Pace::Patient || bytes <= RUN_BYTES
        };
        let missing: Vec<_> = (0..skills.len()).filter(|&at| vectors[at].is_none()).take_while(affordable).collect();
        let report = |done| {
            if pace == Pace::Patient && !missing.is_empty() {
                self.model.progress(done, missing.len());
            }
        };
        for (done, batch) in (0..).step_by(BATCH).zip(missing.chunks(BATCH)) {
            report(done);
            let made = self.blend(batch.iter().map(|&at| &pairs[at]), NAME_WEIGHT)?;
            self.cache.add(batch.iter().map(|&at| keys[at]).zip(made.clone()), &keys);
            batch.iter().zip(made).for_each(|(&at, vector)| vectors[at] = Some(vector));
        }
        report(missing.len());
        vectors.into_iter().collect()
    }

    /// For each pair, the first text's vector plus `weight` times the second's, scaled to length 1.
    fn blend<'a>(&self, pairs: impl Iterator<Item = &'a Pair>, weight: f32) -> Option<Vec<Vector>> {
        let texts: Vec<_> = pairs.flatten().map(String::as_str).collect();
        let vectors = self.model.embed(&texts).filter(|vectors| vectors.len() == texts.len())?;
        let blend = |[first, second]: &[Vec<f32>; 2]| {
            let sum: Vec<_> = first.iter().zip(second).map(|(first, second)| first + weight * second).collect();
            let length = dot(&sum, &sum).sqrt();
            length.is_finite().then(|| sum.iter().map(|number| number / length.max(f32::EPSILON)).collect())
        };
        vectors.as_chunks().0.iter().map(blend).collect()
    }
}

pub(super) fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn describe(skill: &Skill) -> Pair {
    let about = skill.tags.iter().chain(&skill.category).fold(skill.summary(), |text, label| text + " " + label);
    [cut(&about).into(), parts(cut(skill.title.as_ref().unwrap_or(&skill.name))).join(" ")]
}

fn cut(text: &str) -> &str {
    &text[..text.floor_char_boundary(TEXT_BYTES)]
}
