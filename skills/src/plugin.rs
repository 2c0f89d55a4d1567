//! Claude Code plugin folders: which of their parts hold skills.

use std::path::{Component, Path, PathBuf};

use serde_json::Value;

use crate::Diagnostic;
use crate::source::{self, Source};

pub const MARKER: &str = ".claude-plugin";
pub const MANIFEST: &str = ".claude-plugin/plugin.json";
const PARTS: [&str; 3] = ["skills", "agents", "commands"];

pub fn is_root(folder: &Path) -> bool {
    folder.join(MANIFEST).is_file()
}

/// The plugin in one of whose usual parts a real path lies.
pub fn root_above(real: &Path) -> Option<PathBuf> {
    let parts = real.ancestors().filter(|folder| PARTS.iter().any(|part| folder.ends_with(part)));
    parts.filter_map(Path::parent).find(|folder| is_root(folder)).map(Into::into)
}

/// The usual parts that a plugin has, relative to its root.
pub fn usual_parts(root: &Path) -> impl Iterator<Item = PathBuf> {
    PARTS.iter().filter(|part| root.join(part).exists()).map(PathBuf::from)
}

/// The name in its manifest, or else its folder's.
pub fn name(root: &Path) -> Option<String> {
    let manifest = read_manifest(&root.join(MANIFEST)).unwrap_or_default();
    manifest["name"].as_str().or_else(|| root.file_name()?.to_str()).map(Into::into)
}

fn read_manifest(path: &Path) -> Result<Value, Diagnostic> {
    serde_json::from_str(&Source::decode(&source::read(path)?, path)?.text)
        .map_err(|error| Diagnostic::error(path, format!("this is not JSON: {error}"), "correct the manifest"))
}

/// The further files and folders that its manifest lists.
pub fn listed_parts(root: &Path) -> Result<Vec<PathBuf>, Diagnostic> {
    let path = root.join(MANIFEST);
    let manifest = read_manifest(&path)?;
    let lists = PARTS.iter().filter_map(|part| manifest.get(part));
    let listed = lists.flat_map(|list| list.as_array().map_or(std::slice::from_ref(list), Vec::as_slice));
    let inside = |part: &str| {
        let steps = Path::new(part).components().filter(|step| *step != Component::CurDir);
        if steps.clone().all(|step| matches!(step, Component::Normal(_))) {
            return Ok(steps.collect());
        }
        Err(Diagnostic::error(&path, format!("'{part}' leaves the plugin"), "list paths inside its folder"))
    };
    listed.filter_map(Value::as_str).map(inside).collect()
}
