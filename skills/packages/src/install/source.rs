//! Where skills come from: as people write it, and as the lock file keeps it.

use std::fmt;
use std::path::{Path, PathBuf};

use rolecast_core::SkillDefinition;
use semver::VersionReq;
use serde::{Deserialize, Serialize};

use super::{Installer, git, http};
use crate::collection::Collection;
use crate::error::{At, Result, ensure, error};
use crate::files::MAX_ARCHIVE_BYTES;
use crate::tree::{Tree, slashed};

const GIT_HOSTS: [&str; 4] = ["github.com", "gitlab.com", "codeberg.org", "bitbucket.org"];

/// What to add: a file, a folder, a git repository, a URL, or a name in a registry.
#[derive(Clone, Debug, PartialEq)]
pub struct Source(pub(crate) Wanted);

#[derive(Clone, Debug, PartialEq)]
pub enum Wanted {
    Named(String, Option<VersionReq>),
    /// With the sub-folder to look in.
    At(Place, String),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Place {
    /// Absolute, or from the workspace.
    Path(String),
    Url(String),
    Git {
        url: String,
        #[serde(rename = "ref", default, skip_serializing_if = "Option::is_none")]
        reference: Option<String>,
    },
    /// A configured MCP server, by its name.
    Mcp {
        server: String,
        skill: String,
    },
}

impl Source {
    /// Reads `PATH`, `NAME[@RANGE]`, `OWNER/REPO[/FOLDER]`, `mcp:SERVER/SKILL`, a URL, or a git URL with an optional
    /// `#REF[:FOLDER]`.
    pub fn parse(text: &str) -> Result<Self> {
        if let Some(named) = text.strip_prefix("mcp:") {
            let names = named.rsplit_once('/').filter(|(_, skill)| !skill.is_empty());
            let (server, skill) = names
                .ok_or_else(|| error!("{text}: write mcp:SERVER/SKILL. `rolecast mcp skills SERVER` lists them"))?;
            return Ok(Self(Wanted::At(Place::Mcp { server: server.into(), skill: skill.into() }, String::new())));
        }
        let (path, name) = (Path::new(text), text.split('@').next().unwrap_or_default());
        // A workspace's `docs` folder must not stand in for the skill `docs`.
        if path.exists() && (!SkillDefinition::is_valid_name(text) || rolecast_skills::load(path).is_ok()) {
            return Ok(Self(Wanted::At(Place::Path(slashed(&std::path::absolute(path).at(text)?)), String::new())));
        }
        if let Some((place, within)) = remote(text)? {
            return Ok(Self(Wanted::At(place, within)));
        }
        if SkillDefinition::is_valid_name(name) {
            return Self::named(text);
        }
        let (path, pin) = text.split_at(text.find('#').unwrap_or(text.len()));
        let parts: Vec<_> = path.splitn(3, '/').collect();
        let is_file = [".skill", ".zip", ".md", ".json"].iter().any(|ending| path.to_lowercase().ends_with(ending));
        // A mistyped local path must not fetch a stranger's repository.
        let is_short = parts.len() > 1 && SkillDefinition::is_valid_name(parts[0]) && !Path::new(parts[0]).exists();
        ensure!(is_short && !is_file, "{text}: there is no such file or folder");
        let url = format!("https://github.com/{}/{}", parts[0], parts[1]);
        let (place, within) = repository(&url, pin.trim_start_matches('#'), parts.get(2).unwrap_or(&""))?;
        Ok(Self(Wanted::At(place, within)))
    }

    /// Reads `NAME` or `NAME@RANGE`, which only a registry can supply.
    pub fn named(text: &str) -> Result<Self> {
        let (name, range) = text.split_once('@').map_or((text, None), |(name, range)| (name, Some(range)));
        ensure!(SkillDefinition::is_valid_name(name), "{text:?} is not a skill's name: write NAME or NAME@RANGE");
        let range = range.map(str::parse).transpose();
        Ok(Self(Wanted::Named(name.into(), range.map_err(|_| error!("{text}: write the range as in {name}@^1.2"))?)))
    }
}

/// The place and sub-folder that a URL names, or None if the text is no URL.
pub fn remote(text: &str) -> Result<Option<(Place, String)>> {
    let (marked, pin) = text.split_once('#').unwrap_or((text, ""));
    let address = marked.strip_prefix("git+").unwrap_or(marked);
    if !address.contains("://") && !git::is_scp_like(address) {
        return Ok(None);
    }
    let is_web = address.starts_with("http://") || address.starts_with("https://");
    if !is_web || address != marked || address.trim_end_matches('/').ends_with(".git") {
        return repository(address, pin, "").map(Some);
    }
    let url = http::checked(address)?;
    let host = url.host_str().filter(|host| GIT_HOSTS.contains(host));
    Ok(Some(match (host, &url.path().trim_matches('/').splitn(5, '/').collect::<Vec<_>>()[..]) {
        (Some(_), [_, _]) => repository(address, pin, "")?,
        (Some(host), [owner, name, "tree" | "blob", reference, within @ ..]) => {
            repository(&format!("https://{host}/{owner}/{name}"), reference, &within.concat())?
        }
        _ => (Place::Url(url.into()), String::new()),
    }))
}

fn repository(url: &str, pin: &str, within: &str) -> Result<(Place, String)> {
    let (reference, within) = pin.split_once(':').unwrap_or((pin, within));
    let reference = Some(reference).filter(|name| !name.is_empty());
    git::check(url, reference)?;
    let within = within.trim_start_matches("./").trim_matches('/');
    Ok((Place::Git { url: url.into(), reference: reference.map(Into::into) }, within.into()))
}

impl Place {
    /// Its skills and, for git, the commit that they are from. `commit` takes the place of the ref.
    pub fn open(&self, installer: &Installer, commit: Option<&str>) -> Result<(Collection, Option<String>)> {
        let open = || match self {
            Self::Path(path) => Ok((Collection::at(&installer.workspace.join(path))?, None)),
            Self::Mcp { server, skill } => {
                let fetch = installer.mcp_skills.as_ref().ok_or_else(|| error!("this installer has no MCP servers"))?;
                let files = fetch(server, skill).map_err(|problem| error!("{problem}"))?;
                Ok((Collection::Many(Tree::of_files(skill, files)?), None))
            }
            Self::Url(url) => {
                let name = http::checked(url)?.path().trim_start_matches('/').to_owned();
                Ok((Collection::of_file(http::get(url, MAX_ARCHIVE_BYTES)?, &name)?, None))
            }
            Self::Git { url, reference } => {
                let (tree, found) = git::open(url, commit.or(reference.as_deref()))?;
                ensure!(commit.is_none_or(|pinned| pinned == found), "it gave the commit {found}, not the pinned one");
                Ok((Collection::Many(tree), Some(found)))
            }
        };
        open().at(self)
    }

    /// A web page's URL does not show where a branch with a slash ends, so its rest was taken for the folder.
    pub fn with_longer_reference(&self, within: &str) -> Option<(Self, String)> {
        let Self::Git { url, reference: Some(start) } = self else { return None };
        if within.is_empty() {
            return None;
        }
        let (reference, within) = git::split_reference(url, &format!("{start}/{within}"))?;
        Some((Self::Git { url: url.clone(), reference: Some(reference) }, within))
    }

    /// Writes a path from the workspace, so that it holds in another checkout and names no home folder.
    pub fn seen_from(&self, workspace: &Path) -> Self {
        let Self::Path(path) = self else { return self.clone() };
        let real = workspace.join(path).canonicalize().unwrap_or_else(|_| path.into());
        let shared = workspace.iter().zip(&real).take_while(|(a, b)| a == b).count();
        if shared <= 1 {
            return Self::Path(slashed(&real));
        }
        let steps: PathBuf =
            workspace.iter().skip(shared).map(|_| "..".as_ref()).chain(real.iter().skip(shared)).collect();
        Self::Path(if steps.as_os_str().is_empty() { ".".into() } else { slashed(&steps) })
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Git { url, reference: Some(reference) } => write!(f, "{url}#{reference}"),
            Self::Mcp { server, skill } => write!(f, "mcp:{server}/{skill}"),
            Self::Path(text) | Self::Url(text) | Self::Git { url: text, .. } => f.write_str(text),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn git_sources_are_told_from_downloads() {
        let read = |text| match Source::parse(text).unwrap().0 {
            Wanted::At(place @ Place::Git { .. }, within) => format!("git {place} {within}"),
            Wanted::At(place, _) => format!("get {place}"),
            Wanted::Named(name, range) => format!("name {name} {}", range.unwrap_or_default()),
        };
        for (text, meaning) in [
            ("acme/skills", "git https://github.com/acme/skills "),
            ("acme/skills/a/b#v1", "git https://github.com/acme/skills#v1 a/b"),
            ("https://github.com/acme/skills/tree/main/a/b", "git https://github.com/acme/skills#main a/b"),
            ("https://github.com/acme/skills/releases/a.skill", "get https://github.com/acme/skills/releases/a.skill"),
            ("https://example.com/s.git#:a/", "git https://example.com/s.git a"),
            ("git+https://example.com/s#fix/it:a", "git https://example.com/s#fix/it a"),
            ("git@example.com:acme/s", "git git@example.com:acme/s "),
            ("planner@^1.2", "name planner ^1.2"),
        ] {
            assert_eq!(read(text), meaning);
        }
    }

    #[test]
    fn unsafe_and_mistyped_sources_are_refused() {
        for text in [
            "ext::sh -c true",
            "git+ext::sh://x",
            "--upload-pack=x",
            "file:///r#--upload-pack=x",
            "git://example.com/r",
            "http://example.com/a.skill",
            "https://user:token@example.com/r.git",
            "-oProxyCommand=x@host:r",
            "dist/missing.skill",
            "src/missing",
        ] {
            assert!(Source::parse(text).is_err(), "{text}");
        }
    }
}
