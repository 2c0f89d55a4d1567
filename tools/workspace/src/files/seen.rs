//! What each frame has seen of each file, so that `write` replaces nothing else.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rolecast_core::ToolContext;

use crate::lock;

/// A line, from 1, and a byte in it.
pub(super) type Position = (u64, u64);
pub(super) const START: Position = (1, 0);
pub(super) const END: Position = (u64::MAX, 0);

/// Stands for a file's content. Times would miss a quick change, and take a `touch` for one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Version(u64);

impl Version {
    pub fn of(content: &[u8]) -> Self {
        let mut hasher = DefaultHasher::new();
        hasher.write(content);
        Self(hasher.finish())
    }
}

/// How much a frame has seen of a file as it is now.
#[derive(PartialEq, Eq)]
pub(super) enum Knowledge {
    Unread,
    Outdated,
    Partial,
    Whole,
}

struct Record {
    version: Version,
    /// Sorted by their starts.
    parts: Vec<Range<Position>>,
}

#[derive(Default)]
struct Records {
    by_frame: HashMap<(String, PathBuf), Record>,
    written: HashSet<PathBuf>,
}

/// One frame's records. A resumed run starts with none, so its files must be read again.
pub(crate) struct Seen {
    frame: String,
    records: Arc<Mutex<Records>>,
}

impl Seen {
    pub fn by(context: &ToolContext) -> Self {
        Self { frame: context.frame().into(), records: context.run_state() }
    }

    pub(super) fn add(&self, file: &Path, version: Version, part: Range<Position>) {
        let mut records = lock(&self.records);
        let fresh = || Record { version, parts: Vec::new() };
        let record = records.by_frame.entry(self.key(file)).or_insert_with(fresh);
        if record.version != version {
            *record = fresh();
        }
        if !record.parts.contains(&part) {
            record.parts.push(part);
            record.parts.sort_by_key(|part| part.start);
        }
    }

    pub(super) fn knowledge(&self, file: &Path, version: Version) -> Knowledge {
        let records = lock(&self.records);
        let Some(record) = records.by_frame.get(&self.key(file)) else { return Knowledge::Unread };
        if record.version != version {
            return Knowledge::Outdated;
        }
        let mut reached = START;
        for part in &record.parts {
            if part.start <= reached {
                reached = reached.max(part.end);
            }
        }
        if reached == END { Knowledge::Whole } else { Knowledge::Partial }
    }

    pub(super) fn mark_written(&self, file: &Path) {
        lock(&self.records).written.insert(file.into());
    }

    /// Whether a file tool of any frame wrote the file.
    pub fn was_written(&self, file: &Path) -> bool {
        lock(&self.records).written.contains(file)
    }

    fn key(&self, file: &Path) -> (String, PathBuf) {
        (self.frame.clone(), file.into())
    }
}
