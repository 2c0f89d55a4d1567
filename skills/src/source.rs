//! A file's text, and positions in it.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use rolecast_core::encoding::{Decoded, Encoding};

use crate::Diagnostic;

/// The size of the largest skill file that loads.
pub const MAX_FILE_BYTES: usize = 8 << 20;

/// Reads a file known to be a regular one, up to one byte past the limit.
pub fn read(path: &Path) -> Result<Vec<u8>, Diagnostic> {
    // Room for most skills, which saves asking for the size.
    let mut bytes = Vec::with_capacity(16 << 10);
    match File::open(path).and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)) {
        Ok(_) => Ok(bytes),
        Err(error) => Err(Diagnostic::unreadable(path, &error)),
    }
}

/// Decoded text with `\n` line ends.
pub struct Source<'a> {
    pub path: &'a Path,
    pub text: Cow<'a, str>,
}

impl<'a> Source<'a> {
    pub fn decode(bytes: &'a [u8], path: &'a Path) -> Result<Self, Diagnostic> {
        if bytes.len() > MAX_FILE_BYTES {
            let message = format!("the file is larger than {} MiB", MAX_FILE_BYTES >> 20);
            return Err(Diagnostic::error(path, message, "move reference material into files beside it"));
        }
        let Decoded { mut text, fault, .. } = Encoding::default().decode(bytes);
        if memchr::memchr(b'\r', text.as_bytes()).is_some() {
            text = text.replace("\r\n", "\n").replace('\r', "\n");
        }
        let source = Self { path, text: text.into() };
        let bad =
            if fault.is_some() { source.text.find('\u{fffd}') } else { memchr::memchr(0, source.text.as_bytes()) };
        match bad {
            Some(at) => Err(source.error(at, "this is not UTF-8 text", "save the file as UTF-8")),
            None => Ok(source),
        }
    }

    /// Where `part`, a slice of the text, starts.
    pub fn offset_of(&self, part: &str) -> usize {
        part.as_ptr().addr().saturating_sub(self.text.as_ptr().addr())
    }

    /// The line and column of a byte offset.
    pub fn position(&self, offset: usize) -> (usize, usize) {
        let before = &self.text[..self.text.floor_char_boundary(offset)];
        let line = before.rsplit('\n').next().unwrap_or_default();
        (memchr::memchr_iter(b'\n', before.as_bytes()).count() + 1, line.chars().count() + 1)
    }

    pub fn error(&self, offset: usize, message: impl Into<String>, remedy: impl Into<String>) -> Diagnostic {
        Diagnostic::error(self.path, message, remedy).at(self.position(offset))
    }

    pub fn warning(&self, offset: usize, message: impl Into<String>, remedy: impl Into<String>) -> Diagnostic {
        Diagnostic::warning(self.path, message, remedy).at(self.position(offset))
    }
}
