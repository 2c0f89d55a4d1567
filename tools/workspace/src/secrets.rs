//! Blanks the secrets that no file name gives away: private keys, git's tokens and the values passed to commands.

use std::io::{self, Cursor, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use memchr::memmem::{self, Finder};
use regex::bytes::Regex;

use crate::Workspace;

/// What stands for a secret, here and in the runtime.
pub(crate) const BLANK: &str = "[redacted]";

/// A stream holds back this much, so that no secret is cut in two.
const LONGEST_SECRET: usize = 16 << 10;
/// Shorter values, such as `true`, would match all over.
const SHORTEST_VALUE: usize = 8;
const SHORTEST_NAMED_SECRET: usize = 4;
const SECRET_WORDS: [&str; 7] = ["TOKEN", "KEY", "SECRET", "PASS", "PWD", "AUTH", "CREDENTIAL"];

// In each pattern, the groups that take part are the secrets.
static CREDENTIAL: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let token_as_user = r"https?://([\w.~%+=-]{20,})(?::([^\s/]*))?@";
    let password = r"https?://[^\s/:]*:([^\s/$<{][^\s/]*)@";
    let header = r"(?:authorization: *(?:basic|bearer|token)|private-token:) +([\w.~+/=-]{8,})";
    Regex::new(&format!("(?i-u){token_as_user}|{password}|{header}")).ok()
});
static GIT_SETTING: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"(?i-u)(?:token|password|pass|secret|api-?key)[ \t]*=[ \t]*"?([^\s";]+)"#).ok());
static KEY_HEADER: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new("-----BEGIN "));

/// What to blank in one text.
#[derive(Clone, Default)]
pub(crate) struct Secrets {
    values: Vec<Vec<u8>>,
    patterns: Vec<&'static Regex>,
}

/// A secret, and where the text that gives it away starts.
struct Found {
    clue: usize,
    secret: Range<usize>,
}

impl Workspace {
    pub(crate) fn secrets_in_file(&self, real: &Path) -> Secrets {
        // Elsewhere, an address with a password is most often a sample that the model has to work on.
        let patterns = if belongs_to_git(real) { git_patterns() } else { Vec::new() };
        Secrets { values: self.passed_values(), patterns }
    }

    pub(crate) fn secrets_in_output(&self) -> Secrets {
        let mut values = self.passed_values();
        let in_config = Secrets { values: Vec::new(), patterns: git_patterns() };
        for config in rolecast_sandbox::GitConfig::of(self.root()).texts() {
            let tokens = in_config.all(config.as_bytes());
            values.extend(tokens.into_iter().filter(|token| token.len() >= SHORTEST_VALUE).map(Vec::from));
        }
        Secrets { values, patterns: CREDENTIAL.iter().collect() }
    }

    fn passed_values(&self) -> Vec<Vec<u8>> {
        let mut values = Vec::new();
        for name in &self.shell.passed_env {
            let Some(value) = std::env::var_os(name) else { continue };
            let value = value.to_string_lossy();
            values.extend(value.lines().map(str::trim).filter(|line| is_secret_value(name, line)).map(Vec::from));
        }
        values
    }
}

fn git_patterns() -> Vec<&'static Regex> {
    CREDENTIAL.iter().chain(GIT_SETTING.iter()).collect()
}

fn belongs_to_git(real: &Path) -> bool {
    let mut names = real.iter().map(|name| name.as_encoded_bytes());
    let is_in_git_dir = names.any(|name| name == b".git");
    let is_bare_config = real.ends_with("config") && real.with_file_name("HEAD").exists();
    is_in_git_dir || is_bare_config || [".gitconfig", ".gitmodules", "git/config"].iter().any(|end| real.ends_with(end))
}

/// Blanking `production` or a folder's path would garble every file that mentions it.
fn is_secret_value(name: &str, value: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let path = Path::new(value);
    if path.is_absolute() && path.exists() {
        return false;
    }
    if SECRET_WORDS.iter().any(|word| name.contains(word)) && !matches!(value, "true" | "false") {
        return value.len() >= SHORTEST_NAMED_SECRET;
    }
    let is_word = value.len() <= 12 && value.bytes().all(|byte| byte.is_ascii_lowercase());
    value.len() >= SHORTEST_VALUE && !is_word
}

impl Secrets {
    /// The secrets in `text`.
    pub fn all<'a>(&self, text: &'a [u8]) -> Vec<&'a [u8]> {
        self.find(text).into_iter().map(|found| &text[found.secret]).collect()
    }

    /// `text` without its secrets. Each line keeps its number.
    pub fn blank(&self, text: &[u8]) -> Vec<u8> {
        blanked(text, &self.find(text))
    }

    pub fn stream(self) -> Blanker {
        Blanker { secrets: self, pending: Vec::new() }
    }

    pub fn reader<R: Read>(self, source: R) -> BlankReader<R> {
        BlankReader { source: Some(source), blanker: self.stream(), ready: Cursor::default() }
    }

    /// In the order of the text.
    fn find(&self, text: &[u8]) -> Vec<Found> {
        let mut found: Vec<_> = KEY_HEADER.find_iter(text).filter_map(|at| private_key(text, at)).collect();
        for value in &self.values {
            found.extend(memmem::find_iter(text, value).map(|at| Found { clue: at, secret: at..at + value.len() }));
        }
        for groups in self.patterns.iter().flat_map(|pattern| pattern.captures_iter(text)) {
            let clue = groups.get_match().start();
            found.extend(groups.iter().skip(1).flatten().map(|group| Found { clue, secret: group.range() }));
        }
        found.retain(|found| !found.secret.is_empty());
        found.sort_by_key(|found| found.secret.start);
        found
    }
}

/// The body of the PEM, OpenSSH or PGP private key whose header starts at `header`, also inside JSON or code.
fn private_key(text: &[u8], header: usize) -> Option<Found> {
    const DASHES: &[u8] = b"-----";
    const SHORTEST_LINE: usize = 40;
    const LONGEST_PREAMBLE: usize = 300;

    let text = &text[..text.len().min(header + LONGEST_SECRET)];
    let label = header + DASHES.len();
    let label_end = label + memmem::find(&text[label..], DASHES)?;
    memmem::find(&text[label..label_end], b"PRIVATE KEY")?;
    let body = label_end + DASHES.len();
    let footer = memmem::find(&text[body..], DASHES).map(|at| body + at);

    let mut lines = Vec::new();
    let mut start = body;
    for run in text[body..footer.unwrap_or(text.len())].split(|byte| !is_base64(*byte)) {
        if run.len() >= SHORTEST_LINE {
            lines.push(start..start + run.len());
        }
        start += run.len() + 1;
    }
    // Code that only names the header has no key after it.
    let first = lines.first().filter(|first| first.start - body <= LONGEST_PREAMBLE)?;
    Some(Found { clue: header, secret: first.start..footer.unwrap_or(lines.last()?.end) })
}

fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=')
}

fn blanked(text: &[u8], found: &[Found]) -> Vec<u8> {
    let mut result = Vec::with_capacity(text.len());
    let mut taken = 0;
    for Found { secret, .. } in found {
        if secret.end <= taken {
            continue;
        }
        let start = secret.start.max(taken);
        result.extend_from_slice(&text[taken..start]);
        for line in text[start..secret.end].split_inclusive(|byte| *byte == b'\n') {
            let content = line.trim_ascii_end();
            if !content.is_empty() {
                result.extend_from_slice(BLANK.as_bytes());
            }
            result.extend_from_slice(&line[content.len()..]);
        }
        taken = secret.end;
    }
    result.extend_from_slice(&text[taken..]);
    result
}

/// Blanks a text that arrives in pieces.
pub(crate) struct Blanker {
    secrets: Secrets,
    pending: Vec<u8>,
}

impl Blanker {
    const BATCH: usize = 8 * LONGEST_SECRET;

    /// Takes the next piece, and gives what is safe to show by now.
    pub fn push(&mut self, piece: &[u8]) -> Vec<u8> {
        self.pending.extend_from_slice(piece);
        if self.pending.len() < Self::BATCH { Vec::new() } else { self.release() }
    }

    /// Gives all that was held back.
    pub fn finish(&mut self) -> Vec<u8> {
        let text = std::mem::take(&mut self.pending);
        let found = self.secrets.find(&text);
        if found.is_empty() { text } else { blanked(&text, &found) }
    }

    fn release(&mut self) -> Vec<u8> {
        let mut found = self.secrets.find(&self.pending);
        let mut cut = self.pending.len() - LONGEST_SECRET;
        while let Some(split) = found.iter().find(|found| found.clue < cut && cut < found.secret.end) {
            cut = split.clue;
        }
        if cut == 0 {
            return self.finish();
        }
        found.retain(|found| found.secret.end <= cut);
        let ready = blanked(&self.pending[..cut], &found);
        self.pending.drain(..cut);
        ready
    }
}

/// Reads a text without its secrets.
pub(crate) struct BlankReader<R> {
    /// None after its end.
    source: Option<R>,
    blanker: Blanker,
    ready: Cursor<Vec<u8>>,
}

impl<R: Read> Read for BlankReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let size = self.ready.read(buffer)?;
            let Some(source) = self.source.as_mut().filter(|_| size == 0 && !buffer.is_empty()) else {
                return Ok(size);
            };
            let ready = match source.read(buffer)? {
                0 => {
                    self.source = None;
                    self.blanker.finish()
                }
                size => self.blanker.push(&buffer[..size]),
            };
            self.ready = Cursor::new(ready);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_blanks_the_same_wherever_it_is_cut() {
        let body = format!("{}\n", "A".repeat(64)).repeat(25);
        let key = format!("-----BEGIN PRIVATE KEY-----\n{body}-----END PRIVATE KEY-----\n");
        let filler = "plain text\n".repeat(90);
        let pieces = [&key, "https://bot:hunter2@example.com\n", "made-up-value", &filler];
        let secrets = Secrets { values: vec!["made-up-value".into()], patterns: git_patterns() };
        for seed in 0..8 {
            let mut random = fastrand::Rng::with_seed(seed);
            let text: String = (0..500).map(|_| pieces[random.usize(..4)]).collect();
            let mut blanker = secrets.clone().stream();
            let chunks = text.as_bytes().chunks(random.usize(1..9000));
            let mut streamed: Vec<u8> = chunks.flat_map(|chunk| blanker.push(chunk)).collect();
            streamed.extend(blanker.finish());
            assert!(streamed == secrets.blank(text.as_bytes()), "seed {seed}");
            let streamed = String::from_utf8(streamed).unwrap();
            assert!(!["AAAA", "hunter2", "made-up"].iter().any(|secret| streamed.contains(secret)));
            assert_eq!(streamed.lines().count(), text.lines().count());
        }
    }

    #[test]
    fn settings_are_told_from_secrets() {
        for (name, value) in [("NPM_TOKEN", "abcd"), ("DB_PASSWORD", "postgres"), ("DSN", "postgres://a:b@c/d")] {
            assert!(is_secret_value(name, value), "{name}");
        }
        for (name, value) in [("NODE_ENV", "production"), ("CI", "1"), ("USE_AUTH", "true"), ("KEY_FOLDER", "/usr")] {
            assert!(!is_secret_value(name, value), "{name}");
        }
    }
}
