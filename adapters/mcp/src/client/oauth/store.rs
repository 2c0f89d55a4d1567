//! A login on disk. It belongs to a URL and not to a name, so a config that reuses the name cannot take it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use reqwest::Url;
use rmcp::model::sha256_digest;
use rmcp::transport::auth::{AuthError, StoredCredentials};
use serde::{Deserialize, Serialize};

use super::dpop::Key;

const FORMAT: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Saved {
    pub credentials: Option<StoredCredentials>,
    /// What the authorization server gave us when we registered.
    pub client_secret: Option<String>,
    /// The key that the tokens are bound to.
    pub dpop_key: Option<String>,
    /// The `WWW-Authenticate` header of the latest refusal since the login.
    pub challenge: Option<String>,
}

impl Saved {
    pub fn key(&self) -> Result<Option<Key>, AuthError> {
        self.dpop_key.as_deref().map(Key::read).transpose()
    }
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    login: T,
}

pub(super) struct Store {
    path: PathBuf,
}

impl Store {
    pub fn new(folder: &Path, url: &Url) -> Self {
        let digest = sha256_digest(url.as_str().as_bytes());
        Self { path: folder.join(digest.trim_start_matches("sha256:")).with_extension("json") }
    }

    pub async fn read(&self) -> Result<Saved, AuthError> {
        self.blocking(|path| {
            let bytes = match fs::read(path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Saved::default()),
                read => read?,
            };
            // The parser's own message could quote a token.
            let stored = serde_json::from_slice::<Stored<Saved>>(&bytes).ok().filter(|stored| stored.format == FORMAT);
            stored.map(|stored| stored.login).ok_or_else(|| io::Error::other("it cannot be read: log out, then log in"))
        })
        .await
    }

    /// Call it under the [lock](Self::lock).
    pub async fn write(&self, login: &Saved) -> Result<(), AuthError> {
        let bytes = serde_json::to_vec(&Stored { format: FORMAT, login });
        self.blocking(|path| {
            let draft = path.with_extension("new");
            let mut file = open_private(&draft)?;
            file.set_len(0)?;
            file.write_all(&bytes?)?;
            file.sync_all()?;
            fs::rename(draft, path)
        })
        .await
    }

    pub async fn remove(&self) -> Result<(), AuthError> {
        self.blocking(|path| if path.exists() { fs::remove_file(path) } else { Ok(()) }).await
    }

    /// Keeps other calls and processes from changing the login, until the file is dropped.
    pub async fn lock(&self) -> Result<File, AuthError> {
        self.blocking(|path| {
            let file = open_private(&path.with_extension("lock"))?;
            file.lock().map(|()| file)
        })
        .await
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T, AuthError> {
        let path = self.path.clone();
        let done = tokio::task::spawn_blocking(move || work(&path)).await.unwrap_or_else(|error| Err(error.into()));
        done.map_err(|error| AuthError::CredentialStoreError(format!("{}: {error}", self.path.display())))
    }
}

/// The file and its folder are for their owner alone.
fn open_private(path: &Path) -> io::Result<File> {
    let mut folder = fs::DirBuilder::new();
    let mut file = File::options();
    #[cfg(unix)]
    {
        use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
        folder.mode(0o700);
        file.mode(0o600);
    }
    folder.recursive(true).create(path.parent().unwrap_or(path))?;
    file.write(true).create(true).truncate(false).open(path)
}
