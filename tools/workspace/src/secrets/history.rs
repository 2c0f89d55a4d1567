//! Reads the secret files that git has stored.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::known::{MAX_FILE_BYTES, is_secret_file};
use crate::shell::checkout::{git, git_with_input};

/// How many of the newest commits are searched. Of the older ones, only the files that the index still has are known.
const MAX_COMMITS: &str = "--max-count=2000";
const MAX_VERSIONS: usize = 500;

/// How much of a repository has been read.
#[derive(Default)]
pub(super) struct History {
    tips: Option<String>,
    blobs: BTreeSet<String>,
}

impl History {
    /// Each version of a secret file that is new since the last call, with the path that it has in the checkout.
    pub fn new_versions(&mut self, top: &Path) -> Vec<(PathBuf, Vec<u8>)> {
        let Some(tips) = git(top, &["rev-parse", "--all", "--revs-only", "HEAD"]) else { return Vec::new() };
        let tips = String::from_utf8_lossy(&tips).into_owned();
        if self.tips.as_ref() == Some(&tips) {
            return Vec::new();
        }
        let searched = self.tips.replace(tips);
        let mut found = in_commits(top, searched.as_deref().unwrap_or_default());
        if searched.is_none() {
            found.extend(in_index(top));
        }
        found.retain(|(id, _)| self.blobs.insert(id.clone()));
        found.truncate(MAX_VERSIONS);
        let ids: String = found.iter().map(|(id, _)| format!("{id}\n")).collect();
        found.into_iter().zip(contents(top, &ids)).map(|((_, name), text)| (top.join(name), text)).collect()
    }
}

/// The id and the path of each secret file in a commit that is not below one of the `searched` ones.
fn in_commits(top: &Path, searched: &str) -> Vec<(String, PathBuf)> {
    let excluded: String = searched.lines().map(|id| format!("^{id}\n")).collect();
    let list = ["rev-list", "--all", "--reflog", "--ignore-missing", MAX_COMMITS, "--stdin"];
    let commits = git_with_input(top, &list, excluded.as_bytes()).unwrap_or_default();
    let compare = ["diff-tree", "--stdin", "--root", "-r", "-z", "--no-commit-id", "--no-renames"];
    let changes = git_with_input(top, &compare, &commits).unwrap_or_default();
    // A change is `:MODE MODE OLD NEW KIND` and then its path.
    let fields: Vec<_> = changes.split(|byte| *byte == 0).map(String::from_utf8_lossy).collect();
    let changes = fields.as_chunks().0.iter().filter(|[_, path]| is_secret_file(Path::new(&**path)));
    let versions = changes.flat_map(|[about, path]| about.split(' ').skip(2).take(2).map(move |id| (id, path)));
    versions.map(|(id, path)| (id.into(), PathBuf::from(&**path))).collect()
}

fn in_index(top: &Path) -> Vec<(String, PathBuf)> {
    let entries = git(top, &["ls-files", "--stage", "-z"]).unwrap_or_default();
    let entries = String::from_utf8_lossy(&entries);
    let secret = entries.split('\0').filter_map(|it| it.split_once('\t')).filter(|it| is_secret_file(Path::new(it.1)));
    secret.filter_map(|(about, path)| Some((about.split(' ').nth(1)?.into(), path.into()))).collect()
}

/// One text for each line of `ids`. It is empty for an object that is missing or too large.
fn contents(top: &Path, ids: &str) -> Vec<Vec<u8>> {
    if ids.is_empty() {
        return Vec::new();
    }
    let sizes = git_with_input(top, &["cat-file", "--batch-check=%(objectsize)"], ids.as_bytes()).unwrap_or_default();
    let sizes = String::from_utf8_lossy(&sizes);
    let sizes: Vec<_> =
        sizes.lines().map(|size| size.parse().ok().filter(|size| *size as u64 <= MAX_FILE_BYTES)).collect();
    let wanted: String = ids.split_inclusive('\n').zip(&sizes).filter(|it| it.1.is_some()).map(|it| it.0).collect();
    let all = git_with_input(top, &["cat-file", "--batch="], wanted.as_bytes()).unwrap_or_default();
    // Each comes between two line ends.
    let mut rest = &all[..];
    let mut next = |size: usize| Some(rest.split_off(..size + 2)?[1..=size].to_vec());
    sizes.into_iter().map(|size| size.and_then(&mut next).unwrap_or_default()).collect()
}
