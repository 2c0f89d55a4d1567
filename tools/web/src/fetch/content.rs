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
const HEAD_BYTES: usize = 4096;

pub(super) struct Download {
    pub url: Url,
    pub status: StatusCode,
    pub kind: Mime,
    pub body: Body,
}

pub(super) enum Content {
    /// Shown a [`part`] at a time.
    Text(String),
    Whole(Output),
}

impl Download {
    pub fn content(&self) -> Result<Content, String> {
        if !self.status.is_success() {
            let said = self.text().ok().flatten().unwrap_or_default();
            return Err(format!("the server answered {}. {}", self.status, one_line(&said, 500)).trim_end().into());
        }
        let (bytes, limit) = (&self.body.bytes, MAX_BYTES >> 20);
        let size = if self.body.cut { format!("over {limit} MiB") } else { format!("{} bytes", bytes.len()) };
        if let Some(media_type) = Image::type_of(bytes) {
            if bytes.len() > Image::MAX_BYTES {
                let note = format!("[{media_type}, {size}: not shown, the limit is {} bytes.]", Image::MAX_BYTES);
                return Ok(Content::Whole(note.into()));
            }
            let mut output = Output::from(format!("[{media_type}, {size}]"));
            output.images.push(Image { media_type: media_type.into(), data: BASE64_STANDARD.encode(bytes) });
            return Ok(Content::Whole(output));
        }
        let Some(mut text) = self.text()? else {
            let note = format!("[{}, {size}: binary, not shown.]", one_line(self.kind.essence_str(), 100));
            return Ok(Content::Whole(note.into()));
        };
        if self.body.cut {
            text += &format!("\n\n[The download stopped here, at the limit of {limit} MiB.]");
        }
        Ok(Content::Text(text))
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

pub(super) fn part(text: &str, offset: usize) -> Result<String, String> {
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
