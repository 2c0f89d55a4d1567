//! Goes through a large workspace before each command, at the cost of one `stat` for each folder.
//!
//! Only the names in each folder are remembered. What the rules say of them is asked anew each time.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, FileType};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use rolecast_core::ToolContext;

use crate::blocking::Stop;
use crate::protected::may_be_protected;
use crate::secrets::is_agent_settings;
use crate::{Workspace, lock};

const MAX_REMEMBERED_FOLDERS: usize = 200_000;
/// A change this soon after another may leave a folder's time as it is.
const CLOCK_TICK: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Listings(Mutex<HashMap<PathBuf, Arc<Listing>>>);

/// A folder's inode, and when its entries last changed.
type Stamp = (u64, SystemTime);

#[derive(Default)]
struct Listing {
    stamp: Option<Stamp>,
    /// Folders, links, and the files whose names may mean something whatever the rules are.
    notable: Vec<(OsString, FileType)>,
    plain: Vec<(OsString, FileType)>,
    /// The names of the plain files in lower case, to search all at once.
    plain_names: String,
}

/// What a visitor wants to see of a folder.
pub(super) enum Next {
    Skip,
    /// All but the files that no rule and no protected name can be about.
    Likely,
    All,
}

impl Workspace {
    /// Visits `start`, and what the visitor wants to see below it. No link is followed, except `start`.
    pub(super) fn walk(
        &self,
        context: &ToolContext,
        start: &Path,
        stop: &Stop,
        mut visit: impl FnMut(&Path, FileType) -> Next,
    ) {
        let clues = self.clues(context);
        let has_clue = |text: &str| clues.iter().any(|clue| text.contains(clue));
        // A rule's path may lead here by way of the workspace, as it does to a worktree.
        let is_all_likely = has_clue(&lowercase(self.root()));
        let mut waiting = Vec::from_iter(start.metadata().map(|about| (start.to_owned(), about.file_type())));
        while let Some((path, kind)) = waiting.pop().filter(|_| !stop.requested()) {
            let next = visit(&path, kind);
            if !kind.is_dir() || matches!(next, Next::Skip) {
                continue;
            }
            let listing = self.listings.of(&path);
            let entry = |(name, kind): &(OsString, FileType)| (path.join(name), *kind);
            waiting.extend(listing.notable.iter().map(entry));
            if matches!(next, Next::All) || path == start || is_all_likely || has_clue(&lowercase(&path)) {
                waiting.extend(listing.plain.iter().map(entry));
            } else if has_clue(&listing.plain_names) {
                waiting.extend(listing.plain.iter().filter(|(name, _)| has_clue(&lowercase(name.as_ref()))).map(entry));
            }
        }
    }

    /// A path that a rule or a setting closes has one of these in it.
    fn clues(&self, context: &ToolContext) -> Vec<String> {
        let targets = self.secret_links.iter().map(|(_, target)| target);
        let listed = self.guarded.iter().chain(&self.indirect).chain(&self.secret).chain(targets);
        // A folder among them is protected itself, and so is visited whole.
        let files = listed.filter(|path| !path.is_dir()).filter_map(|path| path.file_name());
        files.map(|name| lowercase(name.as_ref())).chain(context.closing_patterns().into_iter().map(clue_in)).collect()
    }
}

/// The last letters that a pattern spells out, with the dot before them. It is empty if any path may match.
fn clue_in(pattern: &str) -> String {
    if pattern.contains(['[', '{', '\\']) || pattern.split('/').any(|part| part == "..") {
        return String::new();
    }
    // An accent can be encoded in two ways, in one of which the plain letter comes first.
    let mut runs = pattern.split(|letter: char| !letter.is_ascii_alphanumeric() && !"._-".contains(letter));
    let is_ascii = pattern.is_ascii();
    runs.rfind(|run| is_ascii && *run != "." && !run.is_empty()).unwrap_or_default().to_ascii_lowercase()
}

fn lowercase(path: &Path) -> String {
    path.to_string_lossy().to_lowercase()
}

impl Listings {
    fn of(&self, folder: &Path) -> Arc<Listing> {
        let stamp = folder.metadata().ok().and_then(|about| stamp_of(&about));
        if let Some(known) = lock(&self.0).get(folder).filter(|known| stamp.is_some() && known.stamp == stamp) {
            return known.clone();
        }
        let is_settled = |(_, time): &Stamp| time.elapsed().is_ok_and(|age| age > CLOCK_TICK);
        let mut listing = Listing { stamp: stamp.filter(is_settled), ..Listing::default() };
        if listing.read(folder).is_err() {
            listing.stamp = None;
        }
        let listing = Arc::new(listing);
        let mut all = lock(&self.0);
        if all.len() >= MAX_REMEMBERED_FOLDERS {
            all.clear();
        }
        all.insert(folder.into(), listing.clone());
        listing
    }
}

impl Listing {
    fn read(&mut self, folder: &Path) -> std::io::Result<()> {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            // It may be gone by now.
            let Ok(kind) = entry.file_type() else { continue };
            let name = entry.file_name();
            let lower = name.to_string_lossy().to_lowercase();
            if !kind.is_file() || may_be_protected(&lower) || (lower.contains('.') && is_agent_settings(&entry.path()))
            {
                self.notable.push((name, kind));
            } else {
                self.plain_names += &lower;
                self.plain_names.push('/');
                self.plain.push((name, kind));
            }
        }
        Ok(())
    }
}

/// No program can set the time of the last change of status, as `touch` and `tar` set that of the last write.
#[cfg(unix)]
fn stamp_of(about: &fs::Metadata) -> Option<Stamp> {
    use std::os::unix::fs::MetadataExt;
    let changed = Duration::new(about.ctime().try_into().ok()?, about.ctime_nsec().try_into().ok()?);
    Some((about.ino(), SystemTime::UNIX_EPOCH + changed))
}

#[cfg(not(unix))]
fn stamp_of(_: &fs::Metadata) -> Option<Stamp> {
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clue_is_in_every_path_that_its_pattern_matches() {
        for (pattern, clue) in [("*.SH", ".sh"), ("secrets/**", "secrets"), ("./a/b?c/*", "c"), ("~/x/.", "x")] {
            assert_eq!(clue_in(pattern), clue);
        }
        for pattern in ["**", "./*", "*.[ch]", "a/../*", "café/**", "~/**"] {
            assert_eq!(clue_in(pattern), "", "{pattern}");
        }
    }

    #[cfg(unix)]
    #[test]
    fn a_listing_serves_only_while_its_folder_is_unchanged() {
        let folder = tempfile::tempdir().unwrap();
        let listings = Listings::default();
        assert!(listings.of(folder.path()).stamp.is_none(), "a folder that has just changed may change again unseen");
        let (inode, changed) = stamp_of(&folder.path().metadata().unwrap()).unwrap();
        for (time, is_kept) in [(changed, true), (changed - CLOCK_TICK, false)] {
            let old = Listing { stamp: Some((inode, time)), plain_names: "old".into(), ..Listing::default() };
            lock(&listings.0).insert(folder.path().into(), Arc::new(old));
            assert_eq!(listings.of(folder.path()).plain_names == "old", is_kept);
        }
    }
}
