//! The shapes that give a secret away: tokens, credentials in addresses, and private keys.

use std::sync::LazyLock;

use memchr::memmem::{self, Finder};
use regex::bytes::{Captures, Regex};

use super::random::{has_random_part, is_token};
use super::{Found, LONGEST_SECRET};

// In each pattern, the groups that take part are the secrets. A named group needs a closer look: see `is_confirmed`.
pub(super) static CREDENTIAL: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let token_as_user = r"https?://([\w.~%+=-]{20,})(?::([^\s/]*))?@";
    let password = r"https?://[^\s/:]*:([^\s/$<{][^\s/]*)@";
    let header = r"(?:authorization: *(?:basic|bearer|token)|private-token:) +([\w.~+/=-]{8,})";
    let proxy = r#"proxy[ \t]*=[ \t]*"?[^\s/:]+:([^\s/$<{][^\s/]*)@"#;
    let short_token = r"https?://(?<user>[\w.~%+=-]+)(?::|:x-oauth-basic)?@";
    Regex::new(&format!("(?i-u){token_as_user}|{short_token}|{password}|{proxy}|{header}")).ok()
});
/// Tokens whose shape gives them away in any text.
pub(super) static KNOWN_SHAPE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let forges =
        r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{40,}|glpat-[\w-]{20,}|npm_[A-Za-z0-9]{36}|pypi-AgE[\w-]{40,}";
    let services = r"sk-[\w-]{32,}|[sr]k_live_\w{20,}|xox[abeprs]-[\w-]{20,}|hf_[A-Za-z0-9]{34}";
    let clouds = r"A[KS]IA[A-Z2-7]{16}\b|AIza[\w-]{35}";
    Regex::new(&format!(r"(?-u)\b(?<known>{forges}|{services}|{clouds})")).ok()
});
/// In an address, or after a user's name for curl.
pub(super) static RANDOM_PASSWORD: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let login = r#"[^\s/:@"']*:(?<random>[\w.~%+=!*-]+)"#;
    let forms = [format!("(?-u)://{login}@"), format!(r#"(?-u) (?:-u|--user) ["']?{login}"#)];
    forms.iter().flat_map(|form| Regex::new(form)).collect()
});
/// A file in a binary patch. It may be a closed one, and is of no use to a model anyway.
pub(super) static PACKED_FILE: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?m-u)^(?:literal|delta) \d+\n((?:[A-Za-z][!-~]{5,65}\n)+)").ok());
static GIT_SETTING: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"(?i-u)(?:token|password|pass|secret|api-?key)[ \t]*=[ \t]*"?([^\s";]+)"#).ok());
/// A part of a private key without its header, as `tail`, `grep` and diffs print it.
pub(super) static KEY_LINE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let full = r"(?:^[-+]?|[ \t:]|\d-)(?<line>[A-Za-z0-9+/]{64}|[A-Za-z0-9+/]{70})\r?$";
    let last = r"([A-Za-z0-9+/=]{4,})\r?\n[-+ \t]*-----END [A-Z ]*PRIVATE KEY";
    Regex::new(&format!("(?m-u){last}|{full}")).ok()
});
pub(super) static KEY_HEADER: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new("-----BEGIN "));

pub(super) fn confirmed_matches<'a>(pattern: &Regex, text: &'a [u8]) -> impl Iterator<Item = Captures<'a>> {
    pattern.captures_iter(text).filter(|groups| is_confirmed(groups, text))
}

/// Whether a match is a secret, where its pattern alone cannot tell.
fn is_confirmed(groups: &Captures, text: &[u8]) -> bool {
    if let Some(user) = groups.name("user") {
        return is_token(user.as_bytes()) || groups[0].ends_with(b":x-oauth-basic@");
    }
    if let Some(token) = groups.name("known").map(|token| token.as_bytes()) {
        let is_sample = token.ends_with(b"EXAMPLE") || token.windows(6).any(|run| run.iter().all(|it| *it == run[0]));
        let is_words = token.starts_with(b"sk-") && !has_random_part(token);
        return !is_sample && !is_words;
    }
    if let Some(value) = groups.name("random") {
        return has_random_part(value.as_bytes());
    }
    let Some(line) = groups.name("line") else { return true };
    // Hashes have one case, and paths have few capitals.
    let count = |is_kind: fn(&u8) -> bool| line.as_bytes().iter().filter(|byte| is_kind(byte)).count();
    let is_random = count(u8::is_ascii_uppercase) >= 12 && count(u8::is_ascii_lowercase) >= 4;
    // A header that is still open has said what this is, be it a key or a certificate.
    let before = &text[line.start().saturating_sub(LONGEST_SECRET)..line.start()];
    let header = memmem::rfind(before, b"-----BEGIN ").map(|at| &before[at..]);
    let is_public =
        header.is_some_and(|rest| ["-----END", "PRIVATE"].iter().all(|it| memmem::find(rest, it.as_bytes()).is_none()));
    is_random && !is_public
}

pub(super) fn git_patterns() -> Vec<&'static Regex> {
    CREDENTIAL.iter().chain(GIT_SETTING.iter()).collect()
}

/// The body of the PEM, OpenSSH or PGP private key whose header starts at `header`, also inside JSON or code.
pub(super) fn private_key(text: &[u8], header: usize) -> Option<Found> {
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

pub(super) fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=')
}

#[cfg(test)]
mod tests {
    use super::super::Secrets;
    use super::*;

    #[test]
    fn a_keys_lines_are_blanked_without_its_header() {
        let secrets = Secrets { patterns: CREDENTIAL.iter().chain(KEY_LINE.iter()).collect(), ..Secrets::default() };
        let line = "hiddenKEY0+/ABCD".repeat(4);
        let part = format!("+{line}\nf:3:  {line}\n  hidden==\n  -----END PRIVATE KEY-----\n");
        assert_eq!(secrets.all(part.as_bytes()).len(), 3);
        let public = format!("{}\nhttps://anna1985@a.test\n-----BEGIN CERTIFICATE-----\n{line}\n", "0a".repeat(32));
        assert!(secrets.all(public.as_bytes()).is_empty());
    }
}
