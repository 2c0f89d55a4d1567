//! Finds the names that tell of a secret, such as `API_KEY` and `setPassword`.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::is_secret_name;

/// Names with these words are not those of secrets.
const PLAIN_WORDS: [&str; 10] =
    ["AUTHOR-", "PUBLI", "CACHE", "PRIMARY", "FOREIGN", "PARTITION", "IDEMPOTENCY", "TOKENIZ", "KEYB", "AUTHOR_"];
const TELLING_ENDINGS: [&str; 10] = [
    "token",
    "secret",
    "password",
    "passwd",
    "passphrase",
    "pwd",
    "credential",
    "authorization",
    "bearer",
    "identified",
];
/// These say that a key is neither a map's nor a keyboard's.
const KINDS_OF_KEY: [&str; 14] = [
    "api",
    "access",
    "app",
    "auth",
    "client",
    "encryption",
    "license",
    "master",
    "private",
    "secret",
    "service",
    "session",
    "signing",
    "subscription",
];
/// What is called so is about a secret, and is none.
const OTHER_THINGS: [&str; 16] = [
    "id",
    "ids",
    "uuid",
    "guid",
    "oid",
    "hash",
    "digest",
    "checksum",
    "sha",
    "fingerprint",
    "integrity",
    "commit",
    "rev",
    "version",
    "address",
    "pub",
];
const LONGEST_NAME: usize = 100;

/// The regex engine finds these quickly, and the name around them is then read by hand.
static PART: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new("(?i-u)token|secret|pass|pwd|pw\\b|key|auth|credential|bearer|identified").ok());

/// A name that has a part such as `key` in it.
pub(super) struct Name<'a> {
    text: &'a [u8],
    pub place: Range<usize>,
}

/// How much a name says of the value after it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Weight {
    Nothing,
    /// `key` alone, which maps and lists have too.
    BareKey,
    /// The part is inside another word, as in `keystore`.
    Faint,
    Telling,
}

pub(super) fn names_in(text: &[u8]) -> impl Iterator<Item = Name<'_>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let part = PART.as_ref()?.find_at(text, at)?;
        let before =
            text[at..part.start()].iter().rev().take(LONGEST_NAME).take_while(|byte| is_in_name(**byte)).count();
        at = part.end() + text[part.end()..].iter().take_while(|byte| is_in_name(**byte)).count();
        // The dash of `->` is no part of it.
        let end = at - usize::from(text[at - 1] == b'-');
        Some(Name { text, place: part.start() - before..end })
    })
}

pub(super) fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-'
}

/// Whether a name is that of an id, a hash or the like.
pub(super) fn is_other_thing(name: &[u8]) -> bool {
    words(name).any(|word| OTHER_THINGS.iter().any(|other| word.eq_ignore_ascii_case(other.as_bytes())))
}

/// The words of a name in snake case, kebab case or camel case.
fn words(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    let parts = name.split(|byte| !byte.is_ascii_alphabetic());
    parts.flat_map(|part| part.chunk_by(|a, b| !(a.is_ascii_lowercase() && b.is_ascii_uppercase())))
}

impl Name<'_> {
    pub fn bytes(&self) -> &[u8] {
        &self.text[self.place.clone()]
    }

    /// The text before it.
    pub fn before(&self) -> &[u8] {
        &self.text[..self.place.start]
    }

    /// Whether it is written as an environment variable is.
    pub fn is_variable(&self) -> bool {
        !self.bytes().iter().any(u8::is_ascii_lowercase)
    }

    /// People make passwords of words, so a value after such a name is not taken for code.
    pub fn is_of_password(&self) -> bool {
        let name = self.bytes().to_ascii_lowercase();
        ["password", "passwd", "pass", "pwd", "passphrase", "identified"]
            .iter()
            .any(|end| name.ends_with(end.as_bytes()))
    }

    /// Whether it has several words, as no word of a sentence does.
    pub fn is_compound(&self) -> bool {
        words(self.bytes()).nth(1).is_some() || self.bytes().starts_with(b"--")
    }

    pub fn weight(&self) -> Weight {
        let name = String::from_utf8_lossy(self.bytes()).to_ascii_uppercase();
        let is_secret = is_secret_name(&name) || ["BEARER", "IDENTIFIED", "_PW"].iter().any(|end| name.ends_with(end));
        if !is_secret || name.len() > LONGEST_NAME || PLAIN_WORDS.iter().any(|word| name.contains(word)) {
            return Weight::Nothing;
        }
        if matches!(name.trim_start_matches('-'), "KEY" | "KEYS") {
            return if self.is_variable() || self.follows_kind_of_key() { Weight::Telling } else { Weight::BareKey };
        }
        let is_telling = words(self.bytes()).any(is_telling_word) && !is_other_thing(self.bytes());
        if is_telling { Weight::Telling } else { Weight::Faint }
    }

    /// As in `API key` and `api.key`.
    fn follows_kind_of_key(&self) -> bool {
        let Some(before) = self.before().strip_suffix(b" ").or(self.before().strip_suffix(b".")) else { return false };
        let word =
            before[before.len().saturating_sub(LONGEST_NAME)..].rsplit(|byte| !byte.is_ascii_alphabetic()).next();
        word.is_some_and(|word| KINDS_OF_KEY.iter().any(|kind| word.eq_ignore_ascii_case(kind.as_bytes())))
    }
}

fn is_telling_word(word: &[u8]) -> bool {
    let word = String::from_utf8_lossy(word).to_ascii_lowercase();
    let word = word.strip_suffix('s').filter(|_| !word.ends_with("ss")).unwrap_or(&word);
    let is_key = word.strip_suffix("key").is_some_and(|kind| kind.is_empty() || KINDS_OF_KEY.contains(&kind));
    is_key
        || matches!(word, "pass" | "pw" | "auth" | "requirepass")
        || TELLING_ENDINGS.iter().any(|end| word.ends_with(end))
}
