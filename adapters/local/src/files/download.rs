use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::time::Duration;

use reqwest::blocking::{Client, Response};
use reqwest::redirect::Policy;
use reqwest::{Method, StatusCode};
use sha2::{Digest, Sha256};

use super::{is_plain_name, is_sha256};
use crate::{Error, Options, Result, Stage};

const MAX_REDIRECTS: usize = 10;
const DEFAULT_SILENCE_SECONDS: u32 = 30;

/// The transfer of one file from the hub.
pub(super) struct Download<'a> {
    pub name: &'a str,
    pub file: &'a str,
    pub options: &'a Options,
}

/// What the hub says of a file.
pub(super) struct Remote {
    pub commit: String,
    pub etag: String,
    size: u64,
}

impl Download<'_> {
    /// `None` if the hub has no such file.
    pub fn describe(&self, revision: &str) -> Result<Option<Remote>> {
        let response = self.send(Method::HEAD, revision, 0)?;
        let status = response.status();
        if status == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            return Err(Error::Refused { name: self.name.into(), status: status.to_string() });
        }
        let response = response.error_for_status().map_err(|error| self.interrupted(&error.without_url()))?;
        Remote::read(&response).map(Some).ok_or_else(|| self.failed("the server does not answer as a model hub does"))
    }

    /// Adds what `partial` lacks, and checks the whole.
    pub fn resume(&self, remote: &Remote, partial: &mut File, path: &Path) -> Result<()> {
        let disk = Error::io(path);
        let mut done = partial.seek(SeekFrom::End(0)).map_err(&disk)?;
        let report = |done| self.options.report(Stage::Downloading(self.file), done, remote.size);
        report(done.min(remote.size));
        if done < remote.size {
            let response = self.send(Method::GET, &remote.commit, done)?.error_for_status();
            let response = response.map_err(|error| self.interrupted(&error.without_url()))?;
            if response.status() != StatusCode::PARTIAL_CONTENT {
                done = 0;
                partial.rewind().map_err(&disk)?;
            }
            let mut body = response.take(remote.size - done);
            let mut buffer = vec![0; 1 << 20];
            while done < remote.size {
                let count = body.read(&mut buffer).map_err(|error| self.interrupted(&error))?;
                if count == 0 {
                    return Err(self.failed(format!("it ended after {done} of {} bytes", remote.size)));
                }
                partial.write_all(&buffer[..count]).map_err(&disk)?;
                done += count as u64;
                report(done);
            }
        }
        // Only large files are named by the SHA-256 of their content.
        if done != remote.size || is_sha256(&remote.etag) && sha256(partial).map_err(&disk)? != remote.etag {
            partial.set_len(0).map_err(&disk)?;
            return Err(self.failed("its checksum is wrong"));
        }
        Ok(())
    }

    fn send(&self, method: Method, revision: &str, from_byte: u64) -> Result<Response> {
        let (redirects, timeout) = match method {
            Method::HEAD => (within_host(), "HF_HUB_ETAG_TIMEOUT"),
            _ => (Policy::limited(MAX_REDIRECTS), "HF_HUB_DOWNLOAD_TIMEOUT"),
        };
        let seconds = std::env::var(timeout).ok().and_then(|text| text.parse().ok()).unwrap_or(DEFAULT_SILENCE_SECONDS);
        let hub = &self.options.hub;
        let url = format!("{}/{}/resolve/{revision}/{}", hub.endpoint.trim_end_matches('/'), self.name, self.file);
        let client = Client::builder()
            .user_agent(concat!("rolecast/", env!("CARGO_PKG_VERSION")))
            .redirect(redirects)
            .timeout(Duration::from_secs(seconds.into()))
            .build();
        let sent = client.and_then(|client| {
            let mut request = client.request(method, url).header("accept-encoding", "identity");
            if let Some(token) = &hub.token {
                request = request.bearer_auth(token);
            }
            if from_byte > 0 {
                request = request.header("range", format!("bytes={from_byte}-"));
            }
            request.send()
        });
        sent.map_err(|error| self.interrupted(&error.without_url()))
    }

    /// The innermost cause is the one that says what happened.
    fn interrupted(&self, mut error: &dyn std::error::Error) -> Error {
        while let Some(cause) = error.source() {
            error = cause;
        }
        self.failed(error.to_string())
    }

    fn failed(&self, reason: impl Into<String>) -> Error {
        Error::Download { name: self.name.into(), file: self.file.into(), reason: reason.into() }
    }
}

impl Remote {
    fn read(response: &Response) -> Option<Self> {
        let header = |name| response.headers().get(name)?.to_str().ok();
        let commit = header("x-repo-commit")?;
        let etag = header("x-linked-etag").or(header("etag"))?.trim_start_matches("W/").trim_matches('"');
        let size = header("x-linked-size").or(header("content-length"))?.parse().ok()?;
        (is_plain_name(commit) && is_plain_name(etag)).then(|| Self { commit: commit.into(), etag: etag.into(), size })
    }
}

/// The hub describes a large file in its redirect to the storage host, so that one is not followed.
fn within_host() -> Policy {
    Policy::custom(|attempt| {
        let same_host = attempt.previous().last().is_some_and(|last| last.origin() == attempt.url().origin());
        if same_host && attempt.previous().len() < MAX_REDIRECTS { attempt.follow() } else { attempt.stop() }
    })
}

fn sha256(file: &mut File) -> io::Result<String> {
    let mut hash = Sha256::new();
    file.rewind()?;
    io::copy(&mut io::BufReader::with_capacity(1 << 20, file), &mut hash)?;
    Ok(format!("{:x}", hash.finalize()))
}
