//! What stays out of a package.

use rolecast_core::permission::{SECRET_FOLDERS, holds_secrets};

use crate::archive::{MANIFEST, SIGNATURE};

/// Made by other programs, which make it again.
const LITTER: [&str; 7] =
    [".ds_store", "thumbs.db", "__macosx", "__pycache__", ".pytest_cache", "node_modules", ".venv"];
/// A repository's hooks run code, and a plugin's marker would bring in skills that nobody was shown.
const NOT_CONTENT: [&str; 5] = [".git", ".hg", ".claude-plugin", MANIFEST, SIGNATURE];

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
    names_any(path, &SECRET_FOLDERS) || path.rsplit('/').next().is_some_and(holds_secrets)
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
