//! The models that run inside the process.

use rolecast::local::{DEFAULT_MODEL, LocalModel, Options};

use super::{Arc, Entry, LOCAL, Lazy, Model, Result, Search, terminal};

pub fn default_name() -> String {
    format!("{LOCAL}:{DEFAULT_MODEL}")
}

pub fn search(home: &std::path::Path, download: bool) -> Search {
    let report = |error| terminal::warning(&format!("search matches by words alone: {error}"));
    rolecast::local_search(options(&home.join("models")), home.join("search"), download, report)
}

fn options(cache: &std::path::Path) -> Options {
    Options::new(cache).on_progress(|at| terminal::progress(&at.stage.to_string(), at.done, at.total))
}

pub(super) fn open(name: &str, entry: &Entry, cache: &std::path::Path) -> Result<Arc<dyn Model>> {
    let (name, mut options) = (if name.is_empty() { DEFAULT_MODEL } else { name }.to_owned(), options(cache));
    options.context_tokens = entry.context_window.map_or(options.context_tokens, |tokens| tokens as usize);
    options.output_tokens = entry.max_output_tokens.map_or(options.output_tokens, |tokens| tokens as usize);
    Ok(Arc::new(Lazy::new(&format!("{LOCAL}:{name}"), move || Ok(Arc::new(LocalModel::open(&name, &options)?)))))
}
