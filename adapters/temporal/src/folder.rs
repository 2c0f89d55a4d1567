//! The shared folder: files that are named for their content, so that any number of processes can write them.

use std::fs::DirBuilder;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::future::BoxFuture;
use rolecast_core::remote::{RemoteError, Store};
use sha2::{Digest, Sha256};

#[derive(Clone)]
pub(crate) struct Folder(Arc<Path>);

impl Folder {
    pub fn open(path: &Path) -> Result<Self, RemoteError> {
        let folder = Self(path.into());
        make_private(path)
            .and_then(|()| tempfile::tempfile_in(path))
            .map_err(|error| folder.failure("write", &error))?;
        Ok(folder)
    }

    fn failure(&self, verb: &str, error: &dyn std::fmt::Display) -> RemoteError {
        RemoteError(format!(
            "cannot {verb} the shared folder {}: {error}. Clients and workers all need to read and write one folder.",
            self.0.display()
        ))
    }

    fn path(&self, key: &str) -> io::Result<PathBuf> {
        if key.len() != 64 || !key.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(io::Error::other("a key is malformed"));
        }
        Ok(self.0.join(&key[..2]).join(key))
    }

    /// A file that exists is written again, so that its age says when a run last stored it.
    fn write(&self, text: &str) -> io::Result<String> {
        let key = key_of(text);
        let path = self.path(&key)?;
        let shelf = path.parent().unwrap_or(&self.0);
        make_private(shelf)?;
        let mut file = tempfile::NamedTempFile::new_in(shelf)?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
        // The history will name the file, so its name must outlast a power cut too.
        #[cfg(unix)]
        std::fs::File::open(shelf)?.sync_all()?;
        Ok(key)
    }

    fn read(&self, key: &str) -> io::Result<String> {
        let text = std::fs::read_to_string(self.path(key)?)?;
        if key_of(&text) == key { Ok(text) } else { Err(io::Error::other(format!("the file {key} is damaged"))) }
    }

    async fn blocking(
        &self,
        verb: &str,
        work: impl FnOnce(&Self) -> io::Result<String> + Send + 'static,
    ) -> Result<String, RemoteError> {
        let folder = self.clone();
        let done = tokio::task::spawn_blocking(move || work(&folder)).await;
        done.unwrap_or_else(|error| Err(error.into())).map_err(|error| self.failure(verb, &error))
    }
}

fn key_of(text: &str) -> String {
    format!("{:x}", Sha256::digest(text))
}

fn make_private(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

impl Store for Folder {
    fn put(&self, text: String) -> BoxFuture<'_, Result<String, RemoteError>> {
        Box::pin(self.blocking("write", move |folder| folder.write(&text)))
    }

    fn get<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<String, RemoteError>> {
        let key = key.to_owned();
        Box::pin(self.blocking("read", move |folder| folder.read(&key)))
    }
}
