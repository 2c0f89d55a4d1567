//! The models that run inside the process.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rolecast_core::{ErrorKind, Faults, Model};
use rolecast_local::{DEFAULT_MODEL, LocalModel, Options, Progress, Stage, local_search};
use rolecast_skills::Search;

use super::{LOCAL, LazyModel, ModelTable};
use crate::Notice;
use crate::error::Result;
use crate::notice::Notifier;

const LARGE_BYTES: u64 = 1 << 30;

pub fn default_name() -> String {
    format!("{LOCAL}:{DEFAULT_MODEL}")
}

pub fn search(home: &Path, download: bool, notifier: &Notifier) -> Search {
    let options = options(&home.join("models"), notifier);
    let notifier = notifier.clone();
    let report = move |error: rolecast_local::Error| notifier.send(Notice::LexicalSearch { error: error.to_string() });
    local_search(options, home.join("search"), download, report)
}

pub(super) fn open(name: &str, table: &ModelTable, cache: &Path, notifier: &Notifier) -> Result<Arc<dyn Model>> {
    let name = if name.is_empty() { DEFAULT_MODEL } else { name }.to_owned();
    let mut options = options(cache, notifier);
    if let Some(tokens) = table.context_window {
        options.context_tokens = tokens as usize;
    }
    if let Some(tokens) = table.max_output_tokens {
        options.output_tokens = tokens as usize;
    }
    let full_name = format!("{LOCAL}:{name}");
    let load = move || -> Result<Arc<dyn Model>> {
        match LocalModel::open(&name, &options) {
            Ok(model) => Ok(Arc::new(model)),
            Err(error) => Err(Faults::new(ErrorKind::Unavailable, error.to_string())),
        }
    };
    Ok(Arc::new(LazyModel::new(&full_name, load)))
}

fn options(cache: &Path, notifier: &Notifier) -> Options {
    let notifier = notifier.clone();
    let has_warned = AtomicBool::new(false);
    Options::new(cache).on_progress(move |Progress { stage, done, total }| {
        let is_large_download = matches!(stage, Stage::Downloading(_)) && total - done.min(total) > LARGE_BYTES;
        if is_large_download && !has_warned.swap(true, Ordering::Relaxed) {
            notifier.send(Notice::LargeDownload);
        }
        notifier.send(match stage {
            Stage::Reading => Notice::Reading { done, total },
            _ => Notice::Progress { stage: stage.to_string(), done, total },
        });
    })
}
