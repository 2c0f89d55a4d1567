//! Search by meaning, on the embedded models.

use std::path::PathBuf;

use crate::local::{DEFAULT_EMBEDDER, Embedder, Error, Options};
use crate::skills::{Embed, Search};

/// Two small models err in different places, and together rank better than either.
const MODELS: [&str; 2] = [DEFAULT_EMBEDDER, "sentence-transformers/all-MiniLM-L12-v2"];

/// A [`Search`] that also ranks by meaning, and keeps the skills' vectors in `cache_dir`.
///
/// With `download`, the first search fetches the models. Without it, as a run should have it, search is lexical until
/// they are there. After a failure, which goes to `report`, it is lexical too.
pub fn local_search(options: Options, cache_dir: impl Into<PathBuf>, download: bool, report: fn(Error)) -> Search {
    let open = move |name| {
        if download { Embedder::open(name, &options).map(Some) } else { Embedder::open_cached(name, &options) }
    };
    let load = move || {
        let models = MODELS.into_iter().map(|name| open(name).map_err(report).ok()?).collect::<Option<_>>()?;
        Some(Ensemble { id: MODELS.join("+"), models, report })
    };
    Search::with_embeddings(load, cache_dir)
}

struct Ensemble {
    id: String,
    models: Vec<Embedder>,
    report: fn(Error),
}

impl Embed for Ensemble {
    fn id(&self) -> &str {
        &self.id
    }

    /// The models' vectors end to end, so that a dot product is the mean of their similarities.
    fn embed(&self, texts: &[&str]) -> Option<Vec<Vec<f32>>> {
        let (mut joined, scale) = (vec![Vec::new(); texts.len()], (self.models.len() as f32).sqrt().recip());
        for model in &self.models {
            let vectors = model.embed(texts).map_err(self.report).ok()?;
            joined
                .iter_mut()
                .zip(vectors)
                .for_each(|(all, own)| all.extend(own.into_iter().map(|number| number * scale)));
        }
        Some(joined)
    }
}
