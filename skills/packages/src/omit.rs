//! What stays out of a package.

use crate::archive::{MANIFEST, SIGNATURE};

/// Made by other programs, which make it again.
const LITTER: [&str; 7] =
    [".ds_store", "thumbs.db", "__macosx", "__pycache__", ".pytest_cache", "node_modules", ".venv"];
/// A repository's hooks run code, and a plugin's marker would bring in skills that nobody was shown.
const NOT_CONTENT: [&str; 5] = [".git", ".hg", ".claude-plugin", MANIFEST, SIGNATURE];
const SECRET_NAMES: &str =
    ".ssh .aws .gnupg .envrc .netrc .npmrc .pypirc .pgpass .git-credentials credentials.json .dev.vars";
const SECRET_ENDINGS: &str = "env key p12 pfx p8 ppk jks keystore";
const SAMPLE_WORDS: &str = "example sample template dist defaults";

fn names_any(path: &str, names: &[&str]) -> bool {
    path.split('/').any(|part| names.iter().any(|name| part.eq_ignore_ascii_case(name)))
}

pub fn is_litter(path: &str) -> bool {
    names_any(path, &LITTER)
}

pub fn is_not_content(path: &str) -> bool {
    is_litter(path) || names_any(path, &NOT_CONTENT)
}

pub fn has_secret_name(path: &str) -> bool {
    let (path, is_in) = (path.to_ascii_lowercase(), |list: &str, word: &str| list.split(' ').any(|item| item == word));
    let name = path.rsplit('/').next().unwrap_or_default();
    let is_typical =
        name.starts_with(".env.") || name.rsplit_once('.').is_some_and(|(_, ending)| is_in(SECRET_ENDINGS, ending));
    path.split('/').any(|part| is_in(SECRET_NAMES, part))
        || (is_typical && !name.split(['.', '-', '_']).any(|word| is_in(SAMPLE_WORDS, word)))
}

/// A private key in PEM or OpenSSH form, bare or inside JSON. Prose that only quotes the header has no key after it.
pub fn holds_private_key(bytes: &[u8]) -> bool {
    const HEADER_END: &[u8] = b"PRIVATE KEY-----";
    memchr::memmem::find_iter(bytes, HEADER_END).any(|at| {
        let after = &bytes[at + HEADER_END.len()..];
        let mut runs = after[..after.len().min(200)].split(|&c| !c.is_ascii_alphanumeric() && c != b'+' && c != b'/');
        runs.any(|run| run.len() >= 64)
    })
}
