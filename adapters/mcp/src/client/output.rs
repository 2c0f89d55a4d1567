//! From a server's result to what the model gets.

use base64::prelude::{BASE64_STANDARD, Engine};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use rolecast_core::{Image, Output, ToolError};
use serde_json::Value;

use super::secrets::Secrets;

pub(super) const MAX_TEXT_BYTES: usize = 100_000;
const MAX_IMAGES: usize = 8;

pub(super) fn of(result: CallToolResult, secrets: &Secrets) -> Result<Output, ToolError> {
    let mut images = Vec::new();
    // Beside media, structured content repeats them in base64.
    let has_media = result.content.iter().any(is_binary);
    let mut parts: Vec<_> = result.content.into_iter().map(|block| text_of(block, &mut images)).collect();
    if let Some(data) = result.structured_content.filter(|_| !has_media)
        && !parts.iter().any(|text| repeats(text, &data))
    {
        parts.push(data.to_string());
    }
    let text = cut(secrets.blank(parts.join("\n")), MAX_TEXT_BYTES);
    if result.is_error == Some(true) {
        return Err(if text.is_empty() { "The tool failed, and gave no reason.".into() } else { text.into() });
    }
    let mut output = Output::from(text);
    output.images = images;
    Ok(output)
}

pub(super) fn cut(mut text: String, most: usize) -> String {
    let (whole, kept) = (text.len(), text.floor_char_boundary(most));
    if kept < whole {
        text.replace_range(kept.., &format!("\n[Cut after {kept} of {whole} bytes.]"));
    }
    text
}

fn is_binary(block: &ContentBlock) -> bool {
    match block {
        ContentBlock::Resource(held) => matches!(held.resource, ResourceContents::BlobResourceContents { .. }),
        block => matches!(block, ContentBlock::Image(_) | ContentBlock::Audio(_)),
    }
}

/// Whether the text is the data, or the one field in which a server wraps data that is no object.
fn repeats(text: &str, data: &Value) -> bool {
    let wrapped = data.as_object().filter(|fields| fields.len() == 1).and_then(|fields| fields.values().next());
    let parsed = serde_json::from_str::<Value>(text).ok();
    [data].into_iter().chain(wrapped).any(|data| data == text || Some(data) == parsed.as_ref())
}

fn text_of(block: ContentBlock, images: &mut Vec<Image>) -> String {
    match block {
        ContentBlock::Text(text) => text.text,
        ContentBlock::Image(image) => format!("[{}]", attach(image.mime_type, image.data, images)),
        ContentBlock::Audio(audio) => format!("[{}]", attach(audio.mime_type, audio.data, images)),
        ContentBlock::ResourceLink(link) => {
            format!("[Link to {}: {}] {}", link.name, link.uri, link.description.unwrap_or_default()).trim_end().into()
        }
        ContentBlock::Resource(held) => match held.resource {
            ResourceContents::TextResourceContents { uri, text, .. } => format!("[{uri}]\n{text}"),
            ResourceContents::BlobResourceContents { uri, mime_type, blob, .. } => {
                format!("[{uri}: {}]", attach(mime_type.unwrap_or_else(|| "binary data".into()), blob, images))
            }
            _ => "[A resource of an unknown kind, left out]".into(),
        },
        _ => "[Content of an unknown kind, left out]".into(),
    }
}

/// Adds an image if a model can take it, and says what became of it.
fn attach(label: String, data: String, images: &mut Vec<Image>) -> String {
    let start = BASE64_STANDARD.decode(data.get(..16).unwrap_or(&data)).unwrap_or_default();
    let Some(media_type) = Image::type_of(&start) else { return format!("{label}, left out") };
    if data.len() / 4 * 3 > Image::MAX_BYTES || images.len() == MAX_IMAGES {
        return format!(
            "{media_type}, left out: a result holds {MAX_IMAGES} images of up to {} bytes",
            Image::MAX_BYTES
        );
    }
    images.push(Image { media_type: media_type.into(), data });
    format!("Image {}", images.len())
}
