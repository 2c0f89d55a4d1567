//! A file that a user gives with a prompt.

use std::io::{self, Read};

use rolecast_core::Attachment;
use rolecast_core::encoding::decode;

use super::{pdf, read::image};

const MAX_FILE_BYTES: usize = 32 << 20;
/// This is more than any model's context holds.
const MAX_TEXT_BYTES: usize = 8 << 20;
const UNSUPPORTED: &str = "it is no PNG, JPEG, GIF, WebP, PDF or text file: convert it to one";

/// Reads a picture, a PDF or a text, whichever the bytes are. Of a PDF, the model gets the text. It blocks.
pub fn attachment(name: &str, file: impl Read) -> io::Result<Attachment> {
    let mut bytes = Vec::new();
    if file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)? > MAX_FILE_BYTES {
        return Err(io::Error::other("it is over 32 MiB: attach a part of it"));
    }
    if let Some(image) = image(&bytes[..])? {
        return Ok(image.into());
    }
    let text = if bytes.starts_with(b"%PDF-") {
        pdf::whole_text(&bytes, MAX_TEXT_BYTES)?
    } else {
        // Text in an older encoding has no zero byte, and nearly every other kind of file has.
        let hint = |fault| if bytes.contains(&0) { String::new() } else { format!(". If it is text, {fault}") };
        decode(&bytes).map_err(|fault| io::Error::other(format!("{UNSUPPORTED}{}", hint(fault))))?
    };
    if text.contains('\0') {
        return Err(io::Error::other(UNSUPPORTED));
    }
    if text.len() > MAX_TEXT_BYTES {
        return Err(io::Error::other("its text is over 8 MiB: attach a part of it"));
    }
    Ok(Attachment::Text { name: name.into(), text })
}
