//! Jupyter notebooks are shown as the JSON that `edit` works on, without the pictures that fill most of it.

use std::borrow::Cow;
use std::path::Path;
use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};

static PICTURE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r#"(?-u)("(?:image/[a-z]+|application/pdf)": *")([A-Za-z0-9+/=\\]{64}[A-Za-z0-9+/=\\]*)""#).ok()
});

/// None unless the file is a notebook with pictures. Each line keeps its number.
pub(super) fn without_pictures(path: &Path, bytes: &[u8]) -> Option<Vec<u8>> {
    if !path.extension()?.eq_ignore_ascii_case("ipynb") {
        return None;
    }
    let describe = |found: &Captures| {
        let note = format!("[{} bytes of base64 are not shown, so use edit and not write]\"", found[2].len());
        [&found[1], note.as_bytes()].concat()
    };
    match PICTURE.as_ref()?.replace_all(bytes, describe) {
        Cow::Owned(shorter) => Some(shorter),
        Cow::Borrowed(_) => None,
    }
}
