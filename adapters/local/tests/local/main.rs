//! Tests through the public API. The first run downloads SmolLM2-135M-Instruct and MiniLM, 360 MB together.

mod download;
mod embedder;
mod model;
mod opening;

use std::fs;
use std::path::{Path, PathBuf};

use rolecast_local::{LocalModel, Options};

const SMALL_MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

/// Options whose quantized copies are shared by all tests.
fn options() -> Options {
    Options::new(Path::new(env!("CARGO_TARGET_TMPDIR")).join("models"))
}

/// The folder in the hub's cache that holds a downloaded model's files.
fn snapshot(name: &str, options: &Options) -> PathBuf {
    let repository = options.hub.cache.join(format!("models--{}", name.replace('/', "--")));
    repository.join("snapshots").join(fs::read_to_string(repository.join("refs/main")).unwrap())
}

#[track_caller]
fn assert_refused(name: &str, options: &Options, phrases: &[&str]) {
    let message = LocalModel::open(name, options).err().expect("it should not open").to_string();
    assert!(phrases.iter().all(|phrase| message.contains(phrase)) && !message.contains('\n'), "{message}");
}
