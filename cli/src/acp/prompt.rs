//! Between an editor's content blocks and our messages.

use std::path::Path;

use agent_client_protocol::v1::schema::{self, ContentBlock, EmbeddedResourceResource};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rolecast::model::Message;
use rolecast::permission::holds_secrets;
use rolecast::{Attachment, Faults, Host};

#[derive(Default)]
pub struct Prompt {
    pub text: String,
    pub attachments: Vec<Attachment>,
    /// What the model does not get, for the user.
    pub warnings: Vec<String>,
}

/// Reading a PDF takes a while, so this is for a blocking thread.
pub fn read(
    blocks: Vec<ContentBlock>,
    workspace: &Path,
    host: &Host,
    rules_close: impl Fn(&Path) -> bool,
) -> Result<Prompt, Faults> {
    let mut prompt = Prompt::default();
    let mut linked = Vec::new();
    for block in blocks {
        match linked_if_closed(block, &rules_close) {
            ContentBlock::Text(block) => prompt.add_text(&block.text),
            ContentBlock::ResourceLink(link) => match name_of(&link.uri, workspace) {
                Some(name) => {
                    prompt.add_text(&mention(&name));
                    linked.push(name);
                }
                None => prompt.add_text(&format!("`{}`", link.uri)),
            },
            ContentBlock::Image(image) => prompt.attachments.push(decode("the image", &image.data)?),
            ContentBlock::Resource(embedded) => {
                let (name, mut attachment) = embed(embedded.resource, workspace)?;
                if let Attachment::Text { text, .. } = &mut attachment {
                    *text = host.blank(text)?;
                }
                prompt.add_text(&format!("`{name}`"));
                prompt.add_file(attachment);
            }
            _ => return Err("a prompt takes text, images and files, and no audio".into()),
        }
    }
    if prompt.text.trim().is_empty() && prompt.attachments.is_empty() {
        return Err("the prompt is empty".into());
    }
    prompt.warn_of_unread(&linked, workspace);
    Ok(prompt)
}

impl Prompt {
    fn add_text(&mut self, piece: &str) {
        // A mention is a word of its own.
        if self.text.ends_with(|c: char| !c.is_whitespace()) && piece.starts_with(|c: char| !c.is_whitespace()) {
            self.text.push(' ');
        }
        self.text += piece;
    }

    /// An editor sends a file whole, whatever its size. The model gets as much as `read` would show.
    fn add_file(&mut self, mut attachment: Attachment) {
        if let Attachment::Text { name, text } = &mut attachment {
            let (kept, size) = (rolecast::tools::first_page(text).len(), text.len());
            if kept < size {
                text.truncate(kept);
                let lines = text.lines().count();
                *text += &format!("\n[Cut after line {lines}, at {kept} of {size} bytes. Read the file for the rest.]");
                self.warnings.push(format!("{name} is long, so the model gets its first {kept} of {size} bytes."));
            }
        }
        self.attachments.push(attachment);
    }

    fn warn_of_unread(&mut self, linked: &[String], workspace: &Path) {
        let mentions = rolecast::mentions(&self.text);
        for name in linked {
            let reason = if !workspace.join(rolecast::path_and_lines(name).0).is_file() {
                "it is not a file on the disk"
            } else if !mentions.contains(name) {
                "a quote or a backtick hides its name"
            } else {
                continue;
            };
            self.warnings.push(format!("The model gets only the name of {name}, as {reason}."));
        }
    }
}

/// The editor, and not the user, chooses between a file's text and a link to it. So a closed file is always a link.
fn linked_if_closed(block: ContentBlock, rules_close: impl Fn(&Path) -> bool) -> ContentBlock {
    let ContentBlock::Resource(embedded) = &block else { return block };
    let uri = match &embedded.resource {
        EmbeddedResourceResource::TextResourceContents(file) => &file.uri,
        EmbeddedResourceResource::BlobResourceContents(file) => &file.uri,
        _ => return block,
    };
    let Some(path) = url::Url::parse(uri).ok().and_then(|url| url.to_file_path().ok()) else { return block };
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if holds_secrets(&name) || rules_close(&path) {
        return ContentBlock::ResourceLink(schema::ResourceLink::new(name.into_owned(), uri.clone()));
    }
    block
}

/// A file's path, from the workspace if it is in there, with the lines that the URI names. None for any other URI.
fn name_of(uri: &str, workspace: &Path) -> Option<String> {
    let url = url::Url::parse(uri).ok().filter(|url| url.scheme() == "file")?;
    let path = url.to_file_path().ok()?;
    let inside = path.strip_prefix(workspace).ok().filter(|inside| *inside != Path::new(""));
    let path = inside.unwrap_or(&path).display();
    let with_lines = format!("{path}#{}", url.fragment().unwrap_or_default());
    let has_lines = rolecast::path_and_lines(&with_lines).1.is_some();
    Some(if has_lines { with_lines } else { path.to_string() })
}

/// A linked file is read as `@path` is, under the policy.
fn mention(name: &str) -> String {
    let forms = [format!("@{name}"), format!("@\"{name}\"")];
    forms.into_iter().find(|form| rolecast::mentions(form) == [name]).unwrap_or_else(|| format!("{name:?}"))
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
