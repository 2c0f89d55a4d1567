//! Core's modules form layers.

use std::path::{Path, PathBuf};

/// The lowest comes first.
const LAYERS: [&str; 13] = [
    "error",
    "helpers",
    "encoding",
    "model",
    "skill",
    "permission",
    "tool",
    "report",
    "plan",
    "effect",
    "journal",
    "run",
    "remote",
];

fn sources(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.with_extension("rs")],
    }
}

fn code(file: &Path) -> String {
    let text = std::fs::read_to_string(file).unwrap();
    text.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

#[test]
fn each_module_imports_only_from_those_below_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    assert_eq!(root.read_dir().unwrap().count(), LAYERS.len() + 1, "a module is missing from the list");
    for (height, layer) in LAYERS.iter().enumerate() {
        for file in sources(&root.join(layer)) {
            for path in code(&file).split("crate::").skip(1) {
                let module = path.split(|c: char| !c.is_alphanumeric()).next().unwrap();
                assert!(LAYERS[..=height].contains(&module), "{} uses crate::{module}", file.display());
            }
        }
    }
}

#[test]
fn planning_never_waits() {
    for file in sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src/plan")) {
        assert!(!code(&file).contains("async fn"), "{}", file.display());
    }
}
