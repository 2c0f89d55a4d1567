//! Remembers the random values that stand after a secret's name, so that they are blanked without the name too.
//!
//! A command such as `cut` prints one before any tool has shown its file, so the files are searched beforehand.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::fs::{self, File};
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use aho_corasick::AhoCorasick;
use memchr::memmem;

use super::known::{MAX_FILE_BYTES, SAMPLES, is_secret_file};
use super::random::reads_as_words;
use super::{RANDOM_PASSWORD, confirmed_matches, named};
use crate::shell::confine::is_generated;
use crate::{Encoding, Workspace, lock};

const MAX_VALUES: usize = 10_000;
/// So many new values are searched one by one, before the automaton is built again.
const MAX_RECENT: usize = 8;
/// The search takes the files that are nearest the top, and of those the settings first.
const MAX_ENTRIES: usize = 20_000;
const MAX_BYTES: u64 = 16 << 20;
const SETTINGS_ENDINGS: [&str; 10] = ["yml", "yaml", "toml", "ini", "conf", "cfg", "config", "properties", "tf", "sh"];
/// A workspace that takes longer to list is not listed before every call, but for a tenth of the time at most.
const QUICK_LISTING: Duration = Duration::from_millis(25);

#[derive(Default)]
pub(crate) struct Sighted {
    values: Mutex<Values>,
    search: Mutex<Search>,
}

#[derive(Default)]
struct Values {
    all: BTreeSet<Vec<u8>>,
    automaton: Option<Arc<AhoCorasick>>,
    /// Those that the automaton lacks.
    recent: Vec<Vec<u8>>,
}

/// A file's size, and when it last changed.
type Version = (u64, Option<SystemTime>);

#[derive(Default)]
struct Search {
    read: HashMap<PathBuf, Version>,
    not_before: Option<Instant>,
}

impl Sighted {
    pub(super) fn add<'a>(&self, values: impl IntoIterator<Item = &'a [u8]>) {
        let mut known = lock(&self.values);
        // A password such as `Password1` may be a name elsewhere.
        for value in values.into_iter().filter(|value| !reads_as_words(value)) {
            if known.all.len() < MAX_VALUES && known.all.insert(value.into()) {
                known.recent.push(value.into());
            }
        }
    }

    pub(super) fn find(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut values = lock(&self.values);
        if values.recent.len() > MAX_RECENT
            && let Ok(automaton) = AhoCorasick::new(&values.all)
        {
            values.automaton = Some(Arc::new(automaton));
            values.recent.clear();
        }
        let (automaton, recent) = (values.automaton.clone(), values.recent.clone());
        drop(values);
        let mut found: Vec<_> =
            automaton.iter().flat_map(|it| it.find_overlapping_iter(text)).map(|it| it.range()).collect();
        for value in &recent {
            found.extend(memmem::find_iter(text, value).map(|at| at..at + value.len()));
        }
        found
    }

    pub(super) fn is_empty(&self) -> bool {
        lock(&self.values).all.is_empty()
    }

    /// Learns from a file.
    pub(super) fn read(&self, file: &Path) {
        const SNIFFED_BYTES: u64 = 4096;
        let mut bytes = Vec::new();
        // The kernel's files have no size, and reading one may block.
        let has_text = file.metadata().is_ok_and(|about| about.is_file() && about.len() > 0);
        let Some(mut file) = has_text.then(|| File::open(file).ok()).flatten() else { return };
        _ = file.by_ref().take(SNIFFED_BYTES).read_to_end(&mut bytes);
        if Encoding::default().decode(&bytes).text.contains('\0') {
            return;
        }
        _ = file.take(MAX_FILE_BYTES).read_to_end(&mut bytes);
        let text = Encoding::default().decode(&bytes).text;
        let text = text.as_bytes();
        self.add(named::find(text).into_iter().map(|found| &text[found.secret]));
        let addresses = RANDOM_PASSWORD.iter().flat_map(|pattern| confirmed_matches(pattern, text));
        self.add(addresses.filter_map(|groups| Some(groups.name("random")?.as_bytes())).collect::<Vec<_>>());
    }
}

impl Workspace {
    /// Learns from the files that are new or changed. It also comes across the secret files that lie deep.
    pub(super) fn search_for_secrets(&self) {
        // No text may be shown before this is known, so the lock is held throughout.
        let mut search = lock(&self.sighted.search);
        let began = Instant::now();
        if search.not_before.is_some_and(|time| began < time) {
            return;
        }
        let mut files = self.nearest_files();
        let listing = began.elapsed();
        self.vault.watch(files.iter().map(|(file, _)| file));
        files.retain(|(file, (size, _))| *size <= MAX_FILE_BYTES && is_ordinary(file));
        files.sort_by_cached_key(|(file, _)| !is_settings(file));
        let mut total = 0;
        for (file, version) in files {
            total += version.0;
            if total > MAX_BYTES {
                break;
            }
            if search.read.get(&file) != Some(&version) {
                self.sighted.read(&file);
                // A second change within the clock's tick leaves the time as it is.
                if version.1.is_some_and(|time| time.elapsed().is_ok_and(|age| age.as_secs() >= 2)) {
                    search.read.insert(file, version);
                }
            }
        }
        search.not_before = (listing > QUICK_LISTING).then(|| Instant::now() + listing * 10);
    }

    /// Learns from the files that a command line names, however large the workspace is.
    pub(crate) fn search_files_in(&self, line: &str) {
        let words = line.split(|letter: char| letter.is_whitespace() || "\"'`=<>|;&(),".contains(letter));
        let files: BTreeSet<_> =
            words.filter(|word| !word.is_empty()).take(200).map(|word| self.absolute(word.as_ref())).collect();
        let is_inside = |file: &&PathBuf| self.anchors.root_of(file).is_some();
        files.iter().filter(is_inside).filter(|file| is_ordinary(file)).for_each(|file| self.sighted.read(file));
    }

    fn nearest_files(&self) -> Vec<(PathBuf, Version)> {
        let mut waiting: VecDeque<_> = self.folders().map(PathBuf::from).collect();
        let mut files = Vec::new();
        let mut room = MAX_ENTRIES;
        while let Some(folder) = waiting.pop_front().filter(|_| room > 0) {
            // One folder of data must not use up the room.
            for entry in fs::read_dir(folder).into_iter().flatten().flatten().take(room.min(MAX_ENTRIES / 10)) {
                room -= 1;
                let (path, Ok(about)) = (entry.path(), entry.metadata()) else { continue };
                if about.is_file() {
                    files.push((path, (about.len(), about.modified().ok())));
                } else if about.is_dir()
                    && !path.ends_with(".git")
                    && !is_generated(&path)
                    && self.closed_paths().all(|it| *it != path)
                {
                    waiting.push_back(path);
                }
            }
        }
        files
    }
}

/// A secret file's values are known for as long as it is closed, and a sample's are no secrets.
fn is_ordinary(file: &Path) -> bool {
    !is_secret_file(file) && !file.file_name().is_some_and(|name| SAMPLES.iter().any(|sample| name == *sample))
}

fn is_settings(file: &Path) -> bool {
    let stem = file.file_stem().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let has_ending = file.extension().is_some_and(|ending| SETTINGS_ENDINGS.iter().any(|it| ending == *it));
    has_ending || ["config", "setting", "secret", "dockerfile"].iter().any(|word| stem.contains(word))
}
