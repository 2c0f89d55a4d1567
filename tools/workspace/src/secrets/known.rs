//! Knows the values that secret files hold and have held, so that they are blanked by whatever way they come out.
//!
//! Closing a file does not close its copies: a log, a hard link, a clone, or an old commit.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};
use std::time::SystemTime;

use aho_corasick::AhoCorasick;
use memchr::memmem;
use regex::Regex;
use rolecast_core::permission::{holds_secrets, is_namesake};

use super::escaped::Unescaped;
use super::history::History;
use super::random::{has_random_part, is_random, reads_as_words};
use super::{SHORTEST_VALUE, is_secret_name, is_secret_value, named, password_in, spellings};
use crate::{Encoding, lock};

/// A larger file is not looked into.
pub(super) const MAX_FILE_BYTES: u64 = 1 << 20;
/// A word of this length that looks drawn at random is a secret, whatever its name.
const SHORTEST_UNNAMED: usize = 16;
pub(super) const SAMPLES: [&str; 4] = [".env.example", ".env.sample", ".env.template", ".env.dist"];

/// A text that gives a secret away, and where the secret starts in it.
type Clue = (Vec<u8>, usize);

/// What the secret files in and around a workspace have held since it was opened, and in git's history.
#[derive(Default)]
pub(crate) struct Vault {
    files: Mutex<BTreeMap<PathBuf, Learned>>,
    /// By the top of each repository.
    history: Mutex<BTreeMap<PathBuf, History>>,
}

#[derive(Default)]
struct Learned {
    /// The size and time of the version that was read last.
    version: Option<(u64, SystemTime)>,
    clues: BTreeSet<Clue>,
}

/// Finds the secrets of a [`Vault`] in a text.
pub(crate) struct Known {
    clues: AhoCorasick,
    offsets: Vec<usize>,
}

impl Vault {
    /// Keeps an eye on those of these files that have a secret's name.
    pub fn watch<'a>(&self, files: impl IntoIterator<Item = &'a PathBuf>) {
        let mut watched = lock(&self.files);
        for file in files.into_iter().filter(|file| is_secret_file(file)) {
            watched.entry(file.clone()).or_default();
        }
    }

    /// Reads the secret files in the commits that are new since the last call.
    pub fn read_history(&self, top: &Path) {
        // Another command must not start before this is known, so the lock is held throughout.
        let mut history = lock(&self.history);
        for (file, text) in history.entry(top.into()).or_default().new_versions(top) {
            let clues = clues_in(&file, &text);
            lock(&self.files).entry(file).or_default().clues.extend(clues);
        }
    }

    /// The secrets of the files that `is_closed`, as they are now and were before. None if there are none.
    pub fn known(&self, folders: &BTreeSet<&Path>, is_closed: impl Fn(&Path) -> bool) -> Option<Known> {
        let at_top: Vec<_> =
            folders.iter().flat_map(|folder| folder.read_dir()).flatten().flatten().map(|entry| entry.path()).collect();
        self.watch(&at_top);
        let mut files = lock(&self.files);
        files.iter_mut().for_each(|(file, learned)| learned.catch_up(file));
        let closed = files.iter().filter(|(file, learned)| !learned.clues.is_empty() && is_closed(file));
        let all: BTreeSet<_> = closed.flat_map(|(_, learned)| &learned.clues).collect();
        if all.is_empty() {
            return None;
        }
        let clues = AhoCorasick::new(all.iter().map(|(text, _)| text)).ok()?;
        Some(Known { clues, offsets: all.iter().map(|(_, offset)| *offset).collect() })
    }
}

impl Learned {
    fn catch_up(&mut self, file: &Path) {
        let Some(about) = file.metadata().ok().filter(|it| it.is_file() && it.len() <= MAX_FILE_BYTES) else { return };
        let version = about.modified().ok().map(|time| (about.len(), time));
        // A second change within the clock's tick leaves the time as it is.
        let is_settled = version.is_some_and(|(_, time)| time.elapsed().is_ok_and(|age| age.as_secs() >= 2));
        if version.is_none() || version != self.version {
            self.version = version.filter(|_| is_settled);
            self.clues.extend(clues_in(file, &std::fs::read(file).unwrap_or_default()));
        }
    }
}

impl Known {
    /// Each secret, with the start of what gives it away.
    pub(super) fn find(&self, text: &[u8]) -> impl Iterator<Item = (usize, Range<usize>)> {
        let found = self.clues.find_overlapping_iter(text);
        found.map(|clue| (clue.start(), clue.start() + self.offsets[clue.pattern()]..clue.end()))
    }
}

pub(super) fn is_secret_file(file: &Path) -> bool {
    file.file_name().and_then(|name| name.to_str()).is_some_and(holds_secrets) && !is_namesake(file)
}

fn clues_in(file: &Path, bytes: &[u8]) -> Vec<Clue> {
    // What a sample has too is no secret.
    let samples = SAMPLES.iter().map(|name| file.with_file_name(name)).filter(|sample| sample.is_file());
    let samples = samples.flat_map(std::fs::read).collect::<Vec<_>>().concat();
    let mut clues = clues_in_text(&Encoding::default().decode(bytes).text);
    clues.retain(|(text, _)| memmem::find(&samples, text).is_none());
    clues
}

fn clues_in_text(text: &str) -> Vec<Clue> {
    static PAIR: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let value = r#"(?:"((?:[^"\\\n]|\\.)*)"|'([^'\n]*)'|([^\s"'{\[][^\n]*))"#;
        Regex::new(&format!(r#"([\w.-]+)"?[ \t]*[:=][ \t]*{value}"#)).ok()
    });
    let mut clues = Vec::new();
    let mut anywhere = Vec::new();
    for pair in PAIR.iter().flat_map(|pattern| pattern.captures_iter(text)) {
        let (Some(name), Some(written)) = (pair.get(1), pair.iter().skip(2).flatten().next()) else { continue };
        let comment = if pair.get(4).is_some() { written.as_str().find(" #") } else { None };
        let value = written.as_str()[..comment.unwrap_or(written.len())].trim_end();
        let is_named = is_secret_name(name.as_str());
        let is_reference = value.contains("${") && !is_random(value.as_bytes());
        if !is_secret_value(name.as_str(), value) || is_reference || (!is_named && is_plain(value)) {
            continue;
        }
        // A value such as `postgres` would match all over, so it is known only after its name.
        let before = &text[name.start()..written.start()];
        clues.push((format!("{before}{value}").into(), before.len()));
        if is_named && value.len() >= SHORTEST_VALUE && (!is_plain(value) || is_passphrase(name.as_str(), value)) {
            anywhere.push(value);
            // Some programs take the rest for a comment, and others for a variable.
            anywhere.extend(value.split(['#', '$']).next().filter(|start| is_random(start.as_bytes())));
        }
    }
    // Not every secret file has pairs: `.netrc` does not, and a key's file may hold nothing else.
    let named = named::find(text.as_bytes()).into_iter().filter_map(|found| text.get(found.secret));
    anywhere.extend(named.filter(|value| !reads_as_words(value.as_bytes())));
    let whole = text.trim();
    if !whole.contains(['\n', '=', ':'])
        && !whole.starts_with('#')
        && (is_random(whole.as_bytes()) || whole.split(' ').count() >= 4)
    {
        anywhere.push(whole);
    }
    let words = || text.split(|letter: char| letter.is_whitespace() || "\"',".contains(letter));
    let passwords = words().filter_map(password_in);
    clues.extend(passwords.clone().map(|password| (format!(":{password}@").into(), 1)));
    anywhere.extend(passwords.filter(|password| password.len() >= SHORTEST_VALUE && !is_plain(password)));
    let parts = words().flat_map(|word| word.split(|letter: char| !letter.is_ascii_alphanumeric()));
    anywhere.extend(parts.filter(|part| part.len() >= SHORTEST_UNNAMED && has_random_part(part.as_bytes())));
    let unescaped = anywhere.iter().filter_map(|value| Unescaped::of(value.as_bytes()));
    clues.extend(unescaped.map(|value| (value.text, 0)).filter(|(value, _)| value.len() >= SHORTEST_VALUE));
    clues.extend(anywhere.into_iter().flat_map(spellings).map(|value| (value, 0)));
    clues
}

/// Whether plain words are too many to turn up by chance, and have the name of the secret itself.
fn is_passphrase(name: &str, value: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let is_secret = name.contains("PASS") || ["SECRET", "KEY", "TOKEN", "PWD"].iter().any(|end| name.ends_with(end));
    let is_long = value.len() >= if value.contains(' ') { 12 } else { 20 };
    is_secret && is_long && !value.contains('/')
}

/// Whether a value is only small words and numbers, as `test-token-123` and `http://localhost:3000` are.
fn is_plain(value: &str) -> bool {
    let is_word = |part: &str| part.bytes().all(|byte| byte.is_ascii_lowercase());
    let is_short = |part: &str| part.len() <= 3 && !part.contains(char::is_uppercase);
    let mut parts = value.split([' ', '-', '_', '.', '/', ':']);
    parts.all(|part| is_word(part) || is_short(part) || part.parse::<u16>().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn knows(file: &str, text: &str) -> bool {
        clues_in_text(file).iter().any(|(clue, _)| memmem::find(text.as_bytes(), clue).is_some())
    }

    #[test]
    fn a_distinct_value_is_known_alone_and_a_common_one_after_its_name() {
        for (file, text) in [
            ("export API_TOKEN='Hidden value' # ours", "got Hidden value"),
            ("DB_PASSWORD=hunter2hunter2\r\n", "login failed for hunter2hunter2"),
            ("DB_PASSWORD=postgres", "+DB_PASSWORD=postgres"),
            ("PASSPHRASE=\"correct horse battery staple\"", "with correct horse battery staple."),
            ("DB_PASSWORD=correct-horse-battery-staple", "correct-horse-battery-staple"),
            ("SECRET='an odd #1 ${x phrase'", "an odd #1 ${x phrase"),
            ("machine a.test login ada password Hidd3n!x9", "Hidd3n!x9"),
            ("correct horse battery staple\n", "correct horse battery staple"),
            ("A=HIDDEN_2", "A=HIDDEN_2"),
            ("URL=pg://app:Hidd%40en1@db/x", "Hidd@en1"),
            ("HOOK=https://a.test/T0/h1dd3nh1dd3nh1dd3n", "h1dd3nh1dd3nh1dd3n"),
            (r#"{"a": {"secret": "Hid\"den1"}}"#, r#"Hid\"den1"#),
            ("//registry.test/:_authToken=Hidden-1234", "Hidden-1234"),
        ] {
            assert!(knows(file, text), "{file}");
        }
        let settings = "PORT=3000\nNODE_ENV=production\nAPI=http://localhost:3000/v1\nREGION=eu-west-1\nDEBUG=true\n";
        assert!(!knows(settings, settings));
        assert!(!knows("DB_PASSWORD=postgres\nTOKEN=test-token-123", "postgres test-token-123"));
    }
}
