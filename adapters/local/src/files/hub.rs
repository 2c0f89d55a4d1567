use std::path::{Path, PathBuf};
use std::{env, fs, io};

use super::download::Download;
use super::{create_once, create_parent, is_plain_name};
use crate::{Error, Options, Result};

/// A Hugging Face hub, and the cache of it that Hugging Face's own tools share.
#[derive(Clone)]
#[non_exhaustive]
pub struct Hub {
    /// The hub's address.
    pub endpoint: String,
    /// The folder of downloads.
    pub cache: PathBuf,
    /// The access token for gated and private models.
    pub token: Option<String>,
    /// Whether to use only what is in the cache.
    pub offline: bool,
}

impl Hub {
    /// Follows `HF_ENDPOINT`, `HF_HOME`, `HF_HUB_CACHE`, `HF_TOKEN` and `HF_HUB_OFFLINE`.
    pub fn from_env() -> Self {
        let var = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let path = |name| var(name).map(PathBuf::from);
        let user_cache = path("XDG_CACHE_HOME").unwrap_or_else(|| env::home_dir().unwrap_or_default().join(".cache"));
        let home = path("HF_HOME").unwrap_or_else(|| user_cache.join("huggingface"));
        let token = var("HF_TOKEN").or_else(|| fs::read_to_string(home.join("token")).ok());
        Self {
            endpoint: var("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into()),
            cache: path("HF_HUB_CACHE").unwrap_or_else(|| home.join("hub")),
            token: token.map(|token| token.trim().into()),
            offline: var("HF_HUB_OFFLINE").is_some_and(|on| ["1", "true", "yes", "on"].contains(&&*on.to_lowercase())),
        }
    }
}

/// One model's folder in the hub's cache.
pub(super) struct Repository<'a> {
    name: &'a str,
    folder: String,
    options: &'a Options,
}

impl<'a> Repository<'a> {
    /// `None` unless `name` has the form `owner/model`.
    pub fn new(name: &'a str, options: &'a Options) -> Option<Self> {
        let (owner, model) = name.split_once('/')?;
        let folder = format!("models--{owner}--{model}");
        (is_plain_name(owner) && is_plain_name(model)).then_some(Self { name, folder, options })
    }

    pub fn cached(&self, file: &str) -> Option<PathBuf> {
        Some(self.path("snapshots").join(self.commit()?).join(file)).filter(|path| path.is_file())
    }

    /// Fetches a file into the cache. `None` if the hub does not have it.
    pub fn download(&self, file: &str) -> Result<Option<PathBuf>> {
        if self.options.hub.offline {
            return Err(Error::Offline { name: self.name.into() });
        }
        // The blocking HTTP client panics on a thread that drives async tasks, which the caller's may be.
        std::thread::scope(|scope| scope.spawn(|| self.fetch(file)).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    fn fetch(&self, file: &str) -> Result<Option<PathBuf>> {
        // Staying on the first commit seen keeps the files of one model from mixing versions.
        let pinned = self.commit();
        let download = Download { name: self.name, file, options: self.options };
        let Some(remote) = download.describe(pinned.as_deref().unwrap_or("main"))? else { return Ok(None) };

        let blob = self.path("blobs").join(&remote.etag);
        let lock = self.options.hub.cache.join(".locks").join(&self.folder).join(format!("{}.lock", remote.etag));
        create_once(&blob, &lock, |partial, path| download.resume(&remote, partial, path))?;

        let entry = self.path("snapshots").join(pinned.as_ref().unwrap_or(&remote.commit)).join(file);
        create_parent(&entry)?;
        link(&remote.etag, &entry).map_err(Error::io(&entry))?;
        if pinned.is_none() {
            let main = self.path("refs/main");
            create_parent(&main)?;
            fs::write(&main, &remote.commit).map_err(Error::io(&main))?;
        }
        Ok(Some(entry))
    }

    fn commit(&self) -> Option<String> {
        Some(fs::read_to_string(self.path("refs/main")).ok()?.trim().to_owned()).filter(|commit| is_plain_name(commit))
    }

    fn path(&self, part: &str) -> PathBuf {
        self.options.hub.cache.join(&self.folder).join(part)
    }
}

/// Points a snapshot's entry at its blob.
fn link(etag: &str, entry: &Path) -> io::Result<()> {
    let blob = Path::new("../../blobs").join(etag);
    #[cfg(unix)]
    let linked = std::os::unix::fs::symlink(blob, entry);
    #[cfg(not(unix))]
    let linked = fs::hard_link(entry.with_file_name(blob), entry);
    linked.or_else(|error| if entry.is_file() { Ok(()) } else { Err(error) })
}
