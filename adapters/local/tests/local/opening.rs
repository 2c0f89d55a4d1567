use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rolecast_local::{LocalModel, Options, Stage};
use tempfile::{TempDir, tempdir};

use crate::{SMALL_MODEL, assert_refused, options, snapshot};

/// A copy of the small model that a test may damage.
fn folder() -> TempDir {
    LocalModel::open(SMALL_MODEL, &options()).unwrap();
    let folder = tempdir().unwrap();
    for file in ["config.json", "tokenizer.json", "model.safetensors"] {
        fs::copy(snapshot(SMALL_MODEL, &options()).join(file), folder.path().join(file)).unwrap();
    }
    folder
}

fn cut(path: &Path) {
    let file = File::options().write(true).open(path).unwrap();
    file.set_len(file.metadata().unwrap().len() / 2).unwrap();
}

#[test]
fn quantizes_once_for_each_set_of_weights() {
    let (folder, cache, runs) = (folder(), tempdir().unwrap(), Arc::new(AtomicUsize::new(0)));
    let counter = runs.clone();
    let options = Options::new(cache.path()).on_progress(move |at| {
        counter.fetch_add(usize::from(at.stage == Stage::Quantizing && at.done == at.total), Ordering::Relaxed);
    });
    let open = || LocalModel::open(folder.path().to_str().unwrap(), &options).unwrap();
    std::thread::scope(|scope| drop([scope.spawn(open), scope.spawn(open)]));
    assert_eq!(runs.load(Ordering::Relaxed), 1);

    let weights = File::options().write(true).open(folder.path().join("model.safetensors")).unwrap();
    weights.set_modified(std::time::UNIX_EPOCH).unwrap();
    open();
    assert_eq!(runs.load(Ordering::Relaxed), 2);
}

#[test]
fn a_cut_file_is_named() {
    let (folder, cache) = (folder(), tempdir().unwrap());
    let (name, options) = (folder.path().to_str().unwrap(), Options::new(cache.path()));
    LocalModel::open(name, &options).unwrap();
    let mut cached = fs::read_dir(&cache).unwrap().map(|entry| entry.unwrap().path());
    let copy = cached.find(|path| path.extension().unwrap() == "quantized").unwrap();
    let originals = ["model.safetensors", "tokenizer.json", "config.json"].map(|file| folder.path().join(file));
    for path in [copy].iter().chain(&originals) {
        cut(path);
        assert_refused(name, &options, &[path.file_name().unwrap().to_str().unwrap(), "is damaged", "Delete it"]);
    }
}

#[test]
fn a_config_that_cannot_run_is_refused() {
    let (folder, cache) = (folder(), tempdir().unwrap());
    let path = folder.path().join("config.json");
    let config: serde_json::Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    for (key, value, phrase) in [
        ("model_type", "gpt2".into(), "architecture is gpt2"),
        ("num_attention_heads", 0.into(), "config.json does not fit"),
        ("rope_scaling", serde_json::json!({"rope_type": "yarn"}), "scales rotary"),
        ("hidden_size", 64.into(), "belong together"),
    ] {
        let mut config = config.clone();
        config[key] = value;
        fs::write(&path, config.to_string()).unwrap();
        assert_refused(folder.path().to_str().unwrap(), &Options::new(cache.path()), &[phrase]);
    }
}

#[test]
fn a_name_that_is_no_model_is_refused() {
    for (name, phrase) in [("./missing", "no such folder"), ("Cargo.toml", "single file"), ("src", "no config.json")] {
        assert_refused(name, &options(), &[phrase, "Give a hub name"]);
    }
}
