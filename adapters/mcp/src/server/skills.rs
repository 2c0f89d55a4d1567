//! The skills extension: each skill as files that a client can load into its own model.

use std::io::Read;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use rmcp::ErrorData;
use rmcp::model::{self, Resource, ResourceContents, SKILL_MD, SkillResource, SkillResources};
use rolecast_core::Skill;
use rolecast_core::permission::holds_secrets;
use rolecast_skills::{front_matter, slug, to_markdown};
use serde_json::json;

use super::SkillServer;

/// The extension's limits for one skill.
const MAX_FILES: usize = 512;
const MAX_BYTES: u64 = 16 << 20;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'/');

/// The extension takes only lowercase words with hyphens.
fn plain_name(skill: &Skill) -> String {
    let name = slug(&skill.short_name().replace('_', "-"));
    if name.is_empty() { "skill".into() } else { name }
}

/// It ends in the plain name. Another name comes before that, since two skills may have one plain name.
fn folder_of(skill: &Skill) -> String {
    let plain = plain_name(skill);
    if plain == skill.name { format!("{plain}/") } else { format!("{}/{plain}/", skill.name) }
}

fn uri_of(skill: &Skill, file: &str) -> String {
    format!("skill://{}", utf8_percent_encode(&(folder_of(skill) + file), ESCAPED))
}

/// Skills load from many formats, so this is written anew from the skill as it was loaded.
fn skill_md(skill: &Skill) -> String {
    let mut definition = skill.definition.clone();
    definition.name = plain_name(skill);
    if definition.description.is_empty() {
        definition.description.clone_from(&skill.name);
    }
    to_markdown(&definition)
}

pub(super) fn resource(skill: &Skill) -> Resource {
    Resource::new(uri_of(skill, SKILL_MD), plain_name(skill))
        .with_description(&skill.description)
        .with_mime_type("text/markdown")
}

/// These read files, so they are for a blocking thread.
impl SkillServer {
    pub(super) fn skill_entry(&self, skill: &Skill) -> Result<model::Skill, ErrorData> {
        let text = skill_md(skill);
        let front = serde_json::from_value(front_matter(&text).unwrap_or_default().into());
        let front = front.map_err(|error| ErrorData::internal_error(format!("{}: {error}", skill.name), None))?;
        let files = self.manifest(skill, &text).map_or(SkillResources::Dynamic, SkillResources::Files);
        Ok(model::Skill::new(uri_of(skill, SKILL_MD), front, files))
    }

    /// None if the skill is over the limits. Its files can still be read one by one.
    fn manifest(&self, skill: &Skill, skill_md: &str) -> Option<Vec<SkillResource>> {
        let mut files = vec![SkillResource::from_bytes(uri_of(skill, SKILL_MD), skill_md.as_bytes())];
        let mut size = skill_md.len() as u64;
        let Some(folder) = skill.folder.as_ref().filter(|_| skill.has_files) else { return Some(files) };
        let mut walk = ignore::WalkBuilder::new(folder);
        for entry in walk.standard_filters(false).hidden(true).sort_by_file_name(Ord::cmp).build().flatten() {
            let Some(name) = entry.path().strip_prefix(folder).ok().and_then(Path::to_str) else { continue };
            let name = name.replace(std::path::MAIN_SEPARATOR, "/");
            let Some(path) = self.served_file(skill, &name) else { continue };
            let bytes = read(&path).ok()?;
            if (self.has_secret)(&path, &bytes) {
                continue;
            }
            size += bytes.len() as u64;
            files.push(SkillResource::from_bytes(uri_of(skill, &name), &bytes));
            if files.len() > MAX_FILES || size > MAX_BYTES {
                return None;
            }
        }
        Some(files)
    }

    /// A file beside the `SKILL.md`, unless it is hidden, a link, a secret, or closed by a rule.
    fn served_file(&self, skill: &Skill, name: &str) -> Option<PathBuf> {
        let is_plain = |part: &str| !part.is_empty() && !part.starts_with('.') && !holds_secrets(part);
        if name.eq_ignore_ascii_case(SKILL_MD) || !name.split('/').all(is_plain) {
            return None;
        }
        let folder = skill.folder.as_ref()?;
        let path = folder.join(name);
        let is_inside = path.starts_with(folder) && path.canonicalize().ok()? == path;
        (is_inside && path.is_file() && !self.sketch("").rules_close(&path)).then_some(path)
    }

    /// The skill that a URI is in, and the file's name there.
    pub(super) fn locate(&self, uri: &str) -> Option<(std::sync::Arc<Skill>, String)> {
        let path = percent_decode_str(uri.strip_prefix("skill://")?).decode_utf8().ok()?;
        let skill = self.find(path.split('/').next()?, |skill| self.is_permitted(skill)).ok()?;
        let file = path.strip_prefix(&folder_of(&skill))?.to_owned();
        Some((skill, file))
    }

    pub(super) fn read_file(&self, uri: &str) -> Result<ResourceContents, ErrorData> {
        let missing = || ErrorData::resource_not_found("Resource not found", Some(json!({"uri": uri})));
        let (skill, name) = self.locate(uri).ok_or_else(missing)?;
        let bytes = match name.as_str() {
            SKILL_MD => skill_md(&skill).into_bytes(),
            _ => {
                let path = self.served_file(&skill, &name).ok_or_else(missing)?;
                let unreadable = |error| ErrorData::internal_error(format!("{uri} cannot be read: {error}"), None);
                let bytes = read(&path).map_err(unreadable)?;
                if (self.has_secret)(&path, &bytes) {
                    return Err(ErrorData::resource_not_found(format!("{uri} seems to hold a secret"), None));
                }
                bytes
            }
        };
        Ok(match String::from_utf8(bytes) {
            Ok(text) if name.ends_with(".md") => ResourceContents::text(text, uri).with_mime_type("text/markdown"),
            Ok(text) => ResourceContents::text(text, uri),
            Err(binary) => ResourceContents::blob(BASE64_STANDARD.encode(binary.into_bytes()), uri),
        })
    }
}

fn read(path: &Path) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if std::fs::File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        return Err(std::io::Error::other(format!("it is larger than {} MiB", MAX_BYTES >> 20)));
    }
    Ok(bytes)
}
