//! Finding skills by what they are for.

mod cache;
mod choose;
mod index;
mod lexical;
mod meaning;
mod shortlist;
mod tool;
mod words;

use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex};

use rolecast_core::Skill;
use rolecast_core::lock;

use cache::Vector;
use choose::Query;
use index::Index;
pub use meaning::Embed;
use meaning::{Meaning, Pace};
pub use shortlist::Shortlist;

/// Frames and callers see different skills, so the indexes of this many lists are kept.
const INDEXES: usize = 8;

type Load = Box<dyn FnOnce() -> Option<Meaning> + Send>;

/// Ranks skills against a query. Clones share what has been worked out. The default is lexical.
///
/// ```
/// use std::sync::Arc;
/// use rolecast_skills::{Search, builtin};
///
/// let skills = [builtin::coder(), builtin::summarizer()].map(Arc::new);
/// let hits = Search::default().rank(&skills, &["condense my meeting notes"], 5);
/// assert_eq!(hits[0][0].skill.name, "summarizer");
/// ```
#[derive(Clone, Default)]
pub struct Search {
    /// The one used last is first.
    indexes: Arc<Mutex<Vec<Arc<Index>>>>,
    meaning: Option<Arc<LazyLock<Option<Meaning>, Load>>>,
}

/// A skill that matches a query.
#[derive(Clone, Debug)]
pub struct Hit {
    /// The skill.
    pub skill: Arc<Skill>,
    /// Higher is better.
    pub score: f32,
}

impl Search {
    /// Ranks by meaning as well as by words, and keeps the skills' vectors in `cache_dir`.
    ///
    /// The first search calls `load`, and waits for it: for a run, give one that never downloads. If it gives None,
    /// every search is lexical.
    pub fn with_embeddings<E: Embed + 'static>(
        load: impl FnOnce() -> Option<E> + Send + 'static,
        cache_dir: impl Into<PathBuf>,
    ) -> Self {
        let folder = cache_dir.into();
        let load: Load = Box::new(move || Some(Meaning::new(Box::new(load()?), &folder)));
        Self { meaning: Some(Arc::new(LazyLock::new(load))), ..Self::default() }
    }

    /// The best matches for each query, best first. It blocks until every skill has a vector.
    pub fn rank(&self, skills: &[Arc<Skill>], queries: &[&str], limit: usize) -> Vec<Vec<Hit>> {
        self.hits(skills, queries, limit, Pace::Patient)
    }

    /// Up to three skills to activate for a mission, with at most one persona. None, if nothing fits well.
    ///
    /// It blocks briefly: it embeds only a few new skills at a call, and is lexical until all have a vector.
    pub fn choose(&self, skills: &[Arc<Skill>], mission: &str, role: Option<&str>) -> Vec<Arc<Skill>> {
        let texts: Vec<_> = [mission].into_iter().chain(role).collect();
        let index = self.index(skills);
        let vectors = self.vectors(&index, &texts, Pace::Prompt).unwrap_or_default();
        let role = role.map(|text| Query { text, vector: vectors.get(1) });
        choose::choose(&index, role, Query { text: mission, vector: vectors.first() })
    }

    fn hits(&self, skills: &[Arc<Skill>], queries: &[&str], limit: usize, pace: Pace) -> Vec<Vec<Hit>> {
        let index = self.index(skills);
        let vectors = self.vectors(&index, queries, pace).unwrap_or_default();
        // A model gives even an empty text a vector, which is near some skills.
        let vector = |at: usize| vectors.get(at).filter(|_| !queries[at].trim().is_empty());
        queries.iter().enumerate().map(|(at, query)| index.hits(query, vector(at), limit)).collect()
    }

    fn index(&self, skills: &[Arc<Skill>]) -> Arc<Index> {
        let kept = lock(&self.indexes).iter().find(|index| index.is_of(skills)).cloned();
        let index = kept.unwrap_or_else(|| Arc::new(Index::new(skills)));
        let mut indexes = lock(&self.indexes);
        indexes.retain(|other| !other.is_of(skills));
        indexes.insert(0, index.clone());
        indexes.truncate(INDEXES);
        index
    }

    /// The queries' vectors, provided that the index has those of its skills or can be given them.
    fn vectors(&self, index: &Index, queries: &[&str], pace: Pace) -> Option<Vec<Vector>> {
        let meaning = self.meaning.as_ref().filter(|_| !index.skills.is_empty() && !queries.is_empty())?;
        let meaning = LazyLock::force(meaning).as_ref()?;
        let vectors = meaning.queries(queries)?;
        if index.vectors.get().is_none() {
            let skills = meaning.skills(&index.skills, vectors.first()?.len(), pace)?;
            index.vectors.get_or_init(|| skills);
        }
        Some(vectors)
    }
}
