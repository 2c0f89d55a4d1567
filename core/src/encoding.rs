//! Bytes to text and back. A byte-order mark gives the encoding, or else the caller does, or else it is UTF-8.

use std::io::Read;
use std::str::FromStr;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Deserialize;

/// A text encoding, parsed from a name such as `utf-8`, `utf-16le`, `windows-1252` or `shift_jis`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Encoding(&'static encoding_rs::Encoding);

/// What [`Encoding::decode`] made of some bytes.
#[derive(Debug)]
#[non_exhaustive]
pub struct Decoded {
    /// The text without its byte-order mark, and with U+FFFD for bytes that are not valid.
    pub text: String,
    /// Set if there were such bytes, as in "it is not valid UTF-8 (line 3)".
    pub fault: Option<String>,
}

/// Decodes a file that is UTF-8, unless it has a byte-order mark. The error has the line and the remedy.
pub fn decode(bytes: &[u8]) -> Result<String, String> {
    let Decoded { text, fault } = Encoding::default().decode(bytes);
    fault.map_or(Ok(text), |fault| Err(format!("{fault}: save it as UTF-8")))
}

impl Default for Encoding {
    fn default() -> Self {
        Self(UTF_8)
    }
}

impl FromStr for Encoding {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let find = |name: &str| encoding_rs::Encoding::for_label_no_replacement(name.as_bytes());
        // Python writes latin1 as latin-1.
        let found = find(name).or_else(|| find(&name.replace('-', "")));
        let examples = "utf-8, utf-16le, windows-1252, shift_jis or gbk";
        found.map(Self).ok_or_else(|| format!("no encoding is named '{name}': give one such as {examples}"))
    }
}

impl TryFrom<String> for Encoding {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse()
    }
}

impl std::fmt::Display for Encoding {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(self.0.name())
    }
}

impl Encoding {
    /// Decodes `bytes`. A byte-order mark overrides this encoding.
    pub fn decode(self, bytes: &[u8]) -> Decoded {
        let (text, used, is_malformed) = self.0.decode(bytes);
        let fault = is_malformed.then(|| {
            let before = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
            format!("it is not valid {} (line {})", used.name(), before.matches('\n').count() + 1)
        });
        Decoded { text: text.into_owned(), fault }
    }

    /// The same for a stream. Bytes that should be UTF-8 pass unchecked, which keeps a search fast.
    pub fn reader<R: Read>(self, source: R) -> impl Read + use<R> {
        let named = Some(self.0).filter(|_| !self.is_utf8());
        let mut builder = DecodeReaderBytesBuilder::new();
        builder.encoding(named).bom_override(true).utf8_passthru(true).strip_bom(true).build(source)
    }

    /// The encoding that a byte-order mark at the start of `bytes` stands for, and the mark's length.
    pub fn of_mark(bytes: &[u8]) -> Option<(Self, usize)> {
        encoding_rs::Encoding::for_bom(bytes).map(|(encoding, length)| (Self(encoding), length))
    }

    /// Whether this is UTF-8.
    pub fn is_utf8(self) -> bool {
        self.0 == UTF_8
    }

    /// Whether this is UTF-16, in either byte order.
    pub fn is_utf16(self) -> bool {
        self.0 == UTF_16LE || self.0 == UTF_16BE
    }

    /// Encodes `text`, without a mark. The error is a character that this encoding lacks.
    pub fn encode(self, text: &str) -> Result<Vec<u8>, char> {
        // encoding_rs writes no UTF-16.
        if self.is_utf16() {
            let to_bytes = if self.0 == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
            return Ok(text.encode_utf16().flat_map(to_bytes).collect());
        }
        let (bytes, _, has_unmappable) = self.0.encode(text);
        if !has_unmappable {
            return Ok(bytes.into_owned());
        }
        let is_unmappable = |letter: &char| self.0.encode(letter.encode_utf8(&mut [0; 4])).2;
        Err(text.chars().find(is_unmappable).unwrap_or(char::REPLACEMENT_CHARACTER))
    }
}
