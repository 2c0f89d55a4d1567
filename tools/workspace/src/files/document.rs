//! A file as the tools change it: as UTF-8 without a mark, which is then stored as the file was.

use crate::Encoding;

const MARK: &str = "\u{FEFF}";

pub(super) struct Document {
    /// UTF-8, unless there is a `fault`. The bytes are then as they were stored.
    pub text: Vec<u8>,
    pub encoding: Encoding,
    /// Set if the file should be UTF-8 and is not.
    pub fault: Option<String>,
    has_mark: bool,
}

impl Document {
    /// `named` is the encoding that the call gives.
    pub fn open(stored: &[u8], named: Encoding) -> Result<Self, String> {
        let mark = Encoding::of_mark(stored);
        let (encoding, mark_length) = mark.unwrap_or((named, 0));
        let decoded = encoding.decode(stored);
        if decoded.text.contains('\0') {
            return Err("it is binary. If it is UTF-16 without a mark, set encoding to utf-16le or utf-16be".into());
        }
        // Other programs know new UTF-16 only by its mark.
        let has_mark = mark.is_some() || (stored.is_empty() && encoding.is_utf16());
        if encoding.is_utf8() {
            return Ok(Self { text: stored[mark_length..].into(), encoding, fault: decoded.fault, has_mark });
        }
        if let Some(fault) = decoded.fault {
            return Err(format!("{fault}. Give its true encoding, or change it with a shell command"));
        }
        // Most encodings take any bytes, so a wrong name would mix two of them in one file.
        let is_utf8 = !stored.contains(&0) && str::from_utf8(stored).is_ok_and(|text| text != decoded.text);
        if is_utf8 {
            return Err(format!("it is UTF-8, and not {encoding}. Leave out encoding"));
        }
        let document = Self { text: decoded.text.into_bytes(), encoding, fault: None, has_mark };
        // Some encodings have two codes for one character.
        if !stored.is_empty() && document.encode(&document.text)? != stored {
            return Err(format!("saving it as {encoding} would alter other text. Change it with a shell command"));
        }
        Ok(document)
    }

    /// The bytes to store for a new text.
    pub fn encode(&self, text: &[u8]) -> Result<Vec<u8>, String> {
        let mark = if self.has_mark && !text.starts_with(MARK.as_bytes()) { MARK } else { "" };
        let text = [mark.as_bytes(), text].concat();
        if self.encoding.is_utf8() {
            return Ok(text);
        }
        self.encoding.encode(&String::from_utf8_lossy(&text)).map_err(|letter| {
            let code = u32::from(letter);
            format!("{} has no {letter} (U+{code:04X}). Use another character, or convert the file", self.encoding)
        })
    }
}
