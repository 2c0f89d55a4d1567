//! The crate's tests, in one binary.

mod authoring;
mod builtin;
mod discovery;
mod json;
mod lifting;
mod markdown;
mod properties;
mod search;

use std::fs;
use std::path::PathBuf;

use rolecast_skills::{Diagnostic, parse};
use serde_json::{Value, json};

/// A temporary folder, by its real path.
struct Folder {
    root: PathBuf,
    _guard: tempfile::TempDir,
}

impl Folder {
    fn new() -> Self {
        let guard = tempfile::tempdir().unwrap();
        Self { root: guard.path().canonicalize().unwrap(), _guard: guard }
    }

    fn file(&self, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }
}

fn with_front(lines: &str) -> String {
    format!("---\n{lines}\n---\nBody.\n")
}

/// The JSON form of a skill with this front matter.
fn front(lines: &str) -> Result<Value, Diagnostic> {
    parse(with_front(lines), "tidy/SKILL.md").map(|skill| json!(skill.definition))
}
