//! Search by meaning, on the embedded models.

use std::path::PathBuf;

use rolecast_skills::{Embed, Search};

use crate::{DEFAULT_EMBEDDER, Embedder, Error, Options};

/// Two small models err in different places, and together rank better than either.
const MODELS: [&str; 2] = [DEFAULT_EMBEDDER, "sentence-transformers/all-MiniLM-L12-v2"];

/// A [`Search`] that also ranks by meaning, and keeps the skills' vectors in `cache_dir`.
///
/// With `download`, the first search fetches the models. Without it, search matches by words alone until they are
/// there, which suits a run. It does the same after a failure, which goes to `report`.
pub fn local_search(
    options: Options,
    cache_dir: impl Into<PathBuf>,
    download: bool,
    report: impl Fn(Error) + Send + Sync + 'static,
) -> Search {
    let load = move || {
        let mut models = Vec::new();
        for name in MODELS {
            let opened =
                if download { Embedder::open(name, &options).map(Some) } else { Embedder::open_cached(name, &options) };
            models.push(opened.map_err(&report).ok().flatten()?);
        }
        Some(Ensemble { id: MODELS.join("+"), models, report: Box::new(report) })
    };
    Search::with_embeddings(load, cache_dir)
}

struct Ensemble {
    id: String,
    models: Vec<Embedder>,
    report: Box<dyn Fn(Error) + Send + Sync>,
}

impl Embed for Ensemble {
    fn id(&self) -> &str {
        &self.id
    }

    /// The models' vectors end to end, so that a dot product is the mean of their similarities.
    fn embed(&self, texts: &[&str]) -> Option<Vec<Vec<f32>>> {
        let mut joined = vec![Vec::new(); texts.len()];
        let scale = (self.models.len() as f32).sqrt().recip();
        for model in &self.models {
            let vectors = model.embed(texts).map_err(&self.report).ok()?;
            for (all, own) in joined.iter_mut().zip(vectors) {
                all.extend(own.into_iter().map(|number| number * scale));
            }
        }
        Some(joined)
    }
}
