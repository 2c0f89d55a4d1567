//! What the model is shown of a download.

use base64::prelude::{BASE64_STANDARD, Engine};
use encoding_rs::{Encoding, UTF_8};
use mime::Mime;
use reqwest::StatusCode;
use rolecast_core::{Image, Output};
use url::Url;

use super::markdown;
use crate::html::{self, selector};
use crate::http::{Body, MAX_BYTES};
use crate::one_line;

const PART_BYTES: usize = 20_000;
/// In base64 this stays under the 5 MB that the strictest provider takes.
const MAX_IMAGE_BYTES: usize = 3 << 20;
const HEAD_BYTES: usize = 4096;

pub(super) struct Download {
    pub url: Url,
    pub status: StatusCode,
    pub kind: Mime,
    pub body: Body,
}

impl Download {
    pub fn show(&self, offset: usize) -> Result<Output, String> {
        if !self.status.is_success() {
            let said = self.text().ok().flatten().unwrap_or_default();
            return Err(format!("the server answered {}. {}", self.status, one_line(&said, 500)).trim_end().into());
        }
        let (bytes, limit) = (&self.body.bytes, MAX_BYTES >> 20);
        let size = if self.body.cut { format!("over {limit} MiB") } else { format!("{} bytes", bytes.len()) };
        if let Some(media_type) = image_type(bytes) {
            if bytes.len() > MAX_IMAGE_BYTES {
                return Ok(
                    format!("[{media_type}, {size}: not shown, the limit is {} MiB.]", MAX_IMAGE_BYTES >> 20).into()
                );
            }
            let mut output = Output::from(format!("[{media_type}, {size}]"));
            output.images.push(Image { media_type: media_type.into(), data: BASE64_STANDARD.encode(bytes) });
            return Ok(output);
        }
        let Some(mut text) = self.text()? else {
            return Ok(format!("[{}, {size}: binary, not shown.]", one_line(self.kind.essence_str(), 100)).into());
        };
        if self.body.cut {
            text += &format!("\n\n[The download stopped here, at the limit of {limit} MiB.]");
        }
        part(&text, offset).map(Output::from)
    }

    /// None for a binary file.
    fn text(&self) -> Result<Option<String>, String> {
        let bytes = &self.body.bytes;
        let head = &bytes[..bytes.len().min(HEAD_BYTES)];
        let is_html = matches!(self.kind.essence_str(), "text/html" | "application/xhtml+xml");
        let encoding = charset(&self.kind).or_else(|| is_html.then(|| meta_charset(head))?).unwrap_or(UTF_8);
        let (text, _, malformed) = encoding.decode(bytes);
        if is_html {
            return markdown::convert(&text, &self.url).map(Some);
        }
        // Servers send source files under all sorts of types, so any type may turn out to be text.
        let is_text =
            self.kind.type_() == mime::TEXT || (self.kind.subtype() != mime::PDF && (!malformed || self.body.cut));
        Ok((is_text && !text.contains('\0')).then(|| text.into_owned()))
    }
}

fn charset(kind: &Mime) -> Option<&'static Encoding> {
    Encoding::for_label(kind.get_param(mime::CHARSET)?.as_str().as_bytes())
}

fn meta_charset(head: &[u8]) -> Option<&'static Encoding> {
    let page = html::parse(&String::from_utf8_lossy(head)).ok()?;
    let declared = page.select(&selector("meta[charset], meta[http-equiv=content-type i]")).find_map(|meta| match meta
        .attr("charset")
    {
        Some(label) => Encoding::for_label(label.as_bytes()),
        None => charset(&meta.attr("content")?.parse().ok()?),
    });
    // A tag that could be read as ASCII is not in UTF-16, whatever it says.
    declared.map(Encoding::output_encoding)
}

/// Told by the bytes, because a provider rejects the whole request over a mislabelled image.
fn image_type(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}

fn part(text: &str, offset: usize) -> Result<String, String> {
    let total = text.len();
    if total == 0 {
        return Ok("[The answer is empty.]".into());
    }
    if offset >= total {
        return Err(format!("offset {offset} is past the end of its {total} bytes"));
    }
    let start = text.floor_char_boundary(offset);
    let end = text.floor_char_boundary(start + PART_BYTES);
    let more = if end < total {
        format!("\n\n[Cut at byte {end} of {total}. Go on with offset={end}.]")
    } else {
        String::new()
    };
    Ok(format!("{}{more}", &text[start..end]))
}
