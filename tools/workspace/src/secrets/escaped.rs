//! Undoes the escapes of addresses, JSON, HTML and shells, so that a known value is found however it was written.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

static ESCAPE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let entity = "&(?:amp|lt|gt|quot|apos|#[0-9]{2,3}|#x[0-9a-fA-F]{2});";
    Regex::new(&format!(r"(?-u)%[0-9a-fA-F]{{2}}|\\u00[0-7][0-9a-fA-F]|\\[[:punct:] ]|{entity}")).ok()
});

/// A text with each escape replaced by its byte.
pub(super) struct Unescaped {
    pub text: Vec<u8>,
    /// The end of each escape, here and in the original.
    ends: Vec<(usize, usize)>,
}

impl Unescaped {
    /// None if there is no escape.
    pub fn of(original: &[u8]) -> Option<Self> {
        let (mut text, mut ends) = (Vec::new(), Vec::new());
        let mut taken = 0;
        for escape in ESCAPE.as_ref()?.find_iter(original) {
            let Some(byte) = byte_of(escape.as_bytes()) else { continue };
            text.extend_from_slice(&original[taken..escape.start()]);
            text.push(byte);
            taken = escape.end();
            ends.push((text.len(), taken));
        }
        ends.first()?;
        text.extend_from_slice(&original[taken..]);
        Some(Self { text, ends })
    }

    /// Where a place of this text is in the original.
    pub fn original(&self, at: usize) -> usize {
        let earlier = &self.ends[..self.ends.partition_point(|(end, _)| *end <= at)];
        earlier.last().map_or(at, |(end, original)| original + (at - end))
    }

    pub fn original_range(&self, range: Range<usize>) -> Range<usize> {
        self.original(range.start)..self.original(range.end)
    }
}

fn byte_of(escape: &[u8]) -> Option<u8> {
    let number = |digits: &[u8], radix| u8::from_str_radix(str::from_utf8(digits).ok()?, radix).ok();
    match escape {
        [b'\\', byte] => Some(*byte),
        [b'%', digits @ ..] | [b'\\', b'u', digits @ ..] | [b'&', b'#', b'x', digits @ .., b';'] => number(digits, 16),
        [b'&', b'#', digits @ .., b';'] => number(digits, 10),
        b"&amp;" => Some(b'&'),
        b"&lt;" => Some(b'<'),
        b"&gt;" => Some(b'>'),
        b"&quot;" => Some(b'"'),
        _ => Some(b'\''),
    }
}
