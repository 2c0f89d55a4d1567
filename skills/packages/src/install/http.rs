//! Bounded downloads over HTTPS, or over HTTP from this machine.

use std::sync::OnceLock;
use std::time::Duration;

use reqwest::{Client, redirect};
use tokio::runtime::{Builder, Runtime};
use url::Url;

use crate::error::{At, Result, ensure, error};

const MAX_SILENCE: Duration = Duration::from_secs(30);
const MAX_TIME: Duration = Duration::from_secs(300);
const MAX_REDIRECTS: usize = 10;
/// Words in the names by which private and presigned links carry their credentials.
const SECRET_PARAMETERS: [&str; 10] =
    ["sig", "signature", "key", "apikey", "secret", "auth", "credential", "password", "jwt", "code"];

pub fn is_loopback(url: &Url) -> bool {
    rolecast_core::is_loopback(url.host_str())
}

/// An address that is safe to fetch from, and to write into a lock file.
pub fn checked(address: &str) -> Result<Url> {
    let url = Url::parse(address).at("this is not a URL")?;
    let is_private = url.scheme() == "https" || (url.scheme() == "http" && is_loopback(&url));
    ensure!(is_private, "anybody on the way could alter what {}:// brings: use https://", url.scheme());
    let is_secret = |name: &str| {
        let name = name.to_lowercase();
        name.split(['-', '_']).any(|word| SECRET_PARAMETERS.contains(&word)) || name.ends_with("token")
    };
    ensure!(
        url.username().is_empty() && url.password().is_none() && !url.query_pairs().any(|(name, _)| is_secret(&name)),
        "credentials in a URL would be written into rolecast.lock: download the file and add that, or use git with SSH or a credential helper"
    );
    Ok(url)
}

pub fn get(address: &str, limit: u64) -> Result<Vec<u8>> {
    static RUNTIME: OnceLock<std::io::Result<Runtime>> = OnceLock::new();
    let (url, runtime) =
        (checked(address)?, RUNTIME.get_or_init(|| Builder::new_current_thread().enable_all().build()));
    let runtime = runtime.as_ref().at("cannot download")?;
    // The caller may be inside a runtime of its own, where blocking on another is not allowed.
    let done = std::thread::scope(|scope| scope.spawn(|| runtime.block_on(download(url, limit))).join());
    done.map_err(|_| error!("the download stopped"))?
}

/// One for this machine, which a proxy would take for itself, and one for the rest.
fn client(is_local: bool) -> Result<&'static Client> {
    static CLIENTS: [OnceLock<reqwest::Result<Client>>; 2] = [const { OnceLock::new() }; 2];
    let follow = redirect::Policy::custom(move |step| {
        let is_safe = if is_loopback(step.url()) { is_local } else { step.url().scheme() == "https" };
        match step.previous().len() {
            _ if !is_safe => step.error("it redirects to plain HTTP, or to this machine"),
            ..=MAX_REDIRECTS => step.follow(),
            _ => step.error("it redirects too often"),
        }
    });
    let build = || {
        let builder = Client::builder().user_agent(concat!("rolecast/", env!("CARGO_PKG_VERSION"))).redirect(follow);
        let builder = builder.connect_timeout(MAX_SILENCE).read_timeout(MAX_SILENCE).timeout(MAX_TIME);
        if is_local { builder.no_proxy() } else { builder }.build()
    };
    CLIENTS[usize::from(is_local)].get_or_init(build).as_ref().at("cannot download")
}

async fn download(url: Url, limit: u64) -> Result<Vec<u8>> {
    let failed = |problem: reqwest::Error| error!("cannot download it: {}", rolecast_core::root_cause(&problem));
    let mut response = client(is_loopback(&url))?.get(url).send().await.map_err(failed)?;
    ensure!(response.status().is_success(), "the server answered {}: check the address", response.status());
    let mut bytes = Vec::new();
    loop {
        let expected = response.content_length().unwrap_or(0).max(bytes.len() as u64);
        ensure!(expected <= limit, "it is larger than the limit of {} MiB", limit >> 20);
        let Some(chunk) = response.chunk().await.map_err(failed)? else { return Ok(bytes) };
        bytes.extend_from_slice(&chunk);
    }
}
