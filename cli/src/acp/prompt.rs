//! Between an editor's content blocks and our messages.

use std::path::Path;

use agent_client_protocol::v1::schema::{self, ContentBlock, EmbeddedResourceResource};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rolecast::model::Message;
use rolecast::{Attachment, Faults};

/// The prompt's text and its attachments. Reading a PDF takes a while, so this is for a blocking thread.
pub fn read(blocks: Vec<ContentBlock>, workspace: &Path) -> Result<(String, Vec<Attachment>), Faults> {
    let mut text = String::new();
    let mut attachments = Vec::new();
    for block in blocks {
        let piece = match block {
            ContentBlock::Text(block) => block.text,
            ContentBlock::ResourceLink(link) => mention(&link.uri, workspace),
            ContentBlock::Image(image) => {
                attachments.push(decode("the image", &image.data)?);
                continue;
            }
            ContentBlock::Resource(embedded) => {
                let (name, attachment) = embed(embedded.resource, workspace)?;
                attachments.push(attachment);
                format!("`{name}`")
            }
            _ => return Err("a prompt takes text, images and files, and no audio".into()),
        };
        // A mention is a word of its own.
        if text.ends_with(|c: char| !c.is_whitespace()) && piece.starts_with(|c: char| !c.is_whitespace()) {
            text.push(' ');
        }
        text += &piece;
    }
    if text.trim().is_empty() && attachments.is_empty() {
        return Err("the prompt is empty".into());
    }
    Ok((text, attachments))
}

/// A file's path, from the workspace if it is in there, with the lines that the URI names. Any other URI stays as it is.
fn name_of(uri: &str, workspace: &Path) -> Option<String> {
    let url = url::Url::parse(uri).ok().filter(|url| url.scheme() == "file")?;
    let path = url.to_file_path().ok()?;
    let path = path.strip_prefix(workspace).unwrap_or(&path).display();
    Some(url.fragment().map_or_else(|| path.to_string(), |lines| format!("{path}#{lines}")))
}

/// A linked file is read as `@path` is, under the policy.
fn mention(uri: &str, workspace: &Path) -> String {
    match name_of(uri, workspace) {
        Some(path) if rolecast::mentions(&format!("@{path}")) == [&*path] && !path.contains('#') => format!("@{path}"),
        name => format!("`{}`", name.as_deref().unwrap_or(uri)),
    }
}

fn embed(resource: EmbeddedResourceResource, workspace: &Path) -> Result<(String, Attachment), Faults> {
    let name = |uri: String| name_of(&uri, workspace).unwrap_or(uri);
    match resource {
        EmbeddedResourceResource::TextResourceContents(file) => {
            let name = name(file.uri);
            attach(&name, file.text.as_bytes()).map(|attachment| (name, attachment))
        }
        EmbeddedResourceResource::BlobResourceContents(file) => {
            let name = name(file.uri);
            decode(&name, &file.blob).map(|attachment| (name, attachment))
        }
        _ => Err("an embedded file needs a text or a blob".into()),
    }
}

fn decode(name: &str, data: &str) -> Result<Attachment, Faults> {
    attach(name, &BASE64_STANDARD.decode(data).map_err(|_| format!("{name}: its data is not base64"))?)
}

fn attach(name: &str, bytes: &[u8]) -> Result<Attachment, Faults> {
    Ok(rolecast::tools::attachment(name, bytes).map_err(|error| format!("{name}: {error}"))?)
}

pub fn blocks_of(message: &Message) -> impl Iterator<Item = ContentBlock> {
    let images = message.images.iter().map(|image| schema::ImageContent::new(&image.data, &image.media_type));
    [message.content.as_str().into()].into_iter().chain(images.map(ContentBlock::Image))
}
