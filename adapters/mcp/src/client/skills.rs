//! The skills that a server offers through the skills extension. Their files are read only when they are installed.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::FutureExt;
use percent_encoding::percent_decode_str;
use rmcp::model::{ReadResourceRequestParams, ResourceContents, SKILL_MD, Skill, SkillResource, SkillResources};
use rolecast_core::{ToolError, did_you_mean};
use rolecast_skills::front_matter;
use serde_json::{Value, json};

use super::upstream::Upstream;

/// The limits of a package.
const MAX_FILES: usize = 5_000;
const MAX_BYTES: u64 = 64 << 20;

/// A skill in a server's list.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct OfferedSkill {
    /// Its name.
    pub name: String,
    /// What it is for.
    pub description: String,
}

impl Upstream {
    async fn list_skills(self: &Arc<Self>) -> Result<Vec<Skill>, ToolError> {
        self.request(None, |service| {
            Box::pin(async {
                let has_skills = service.peer_info().is_some_and(|info| info.capabilities.supports_skills());
                if has_skills { service.list_all_skills().await } else { Ok(Vec::new()) }
            })
        })
        .await
    }

    pub(super) async fn skills(self: &Arc<Self>) -> Result<Vec<OfferedSkill>, ToolError> {
        let offered = |skill: &Skill| OfferedSkill {
            name: self.shown(skill.name()),
            description: self.shown(&skill.frontmatter.description),
        };
        Ok(self.list_skills().await?.iter().map(offered).collect())
    }

    pub(super) async fn skill_files(self: &Arc<Self>, name: &str) -> Result<BTreeMap<String, Vec<u8>>, ToolError> {
        let skills = self.list_skills().await?;
        let skill = match &skills.iter().filter(|skill| skill.name() == name).collect::<Vec<_>>()[..] {
            [only] => *only,
            [] => {
                let hint = did_you_mean(name, skills.iter().map(Skill::name));
                return Err(format!(
                    "it has no skill named '{name}'.{hint} `rolecast mcp skills {}` lists them",
                    self.name
                )
                .into());
            }
            _ => return Err(format!("it has several skills named '{name}': tell the server's author").into()),
        };
        skill.validate()?;
        let SkillResources::Files(listed) = &skill.resources else {
            return Err("it does not list the skill's files, so they cannot be checked or pinned".into());
        };
        if listed.len() > MAX_FILES || listed.iter().fold(0, |sum: u64, file| sum.saturating_add(file.size)) > MAX_BYTES
        {
            return Err(format!("the skill has over {MAX_FILES} files or {} MiB", MAX_BYTES >> 20).into());
        }
        // The front matter is checked before any other file is read.
        let (own, others): (Vec<_>, Vec<_>) = listed.iter().partition(|file| file.uri == skill.uri);
        let folder = skill.uri.trim_end_matches(SKILL_MD);
        let mut files = BTreeMap::new();
        for file in own.into_iter().chain(others) {
            let bytes = self.read_checked(file).await?;
            let written = || str::from_utf8(&bytes).ok().and_then(front_matter).map(Value::Object);
            if file.uri == skill.uri && written() != Some(json!(skill.frontmatter)) {
                return Err("the skill's front matter is not what the server's list says".into());
            }
            let path = file.uri.strip_prefix(folder).ok_or_else(|| format!("{} is outside the skill", file.uri))?;
            files.insert(percent_decode_str(path).decode_utf8()?.into(), bytes);
        }
        Ok(files)
    }

    async fn read_checked(self: &Arc<Self>, file: &SkillResource) -> Result<Vec<u8>, ToolError> {
        let request = ReadResourceRequestParams::new(&file.uri);
        let read = self.request(None, |service| service.read_resource(request).boxed()).await?;
        let bytes = match read.contents.into_iter().next() {
            Some(ResourceContents::TextResourceContents { text, .. }) => text.into_bytes(),
            Some(ResourceContents::BlobResourceContents { blob, .. }) => BASE64_STANDARD.decode(blob)?,
            _ => return Err(format!("{} has no content", file.uri).into()),
        };
        file.verify(&bytes)?;
        Ok(bytes)
    }
}
