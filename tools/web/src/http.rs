//! HTTP clients that follow no redirects, and bounded downloads.

use std::error::Error;
use std::net::IpAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::CONTENT_ENCODING;
use reqwest::{Client, Response, redirect};
use rolecast_core::{ToolError, is_loopback, root_cause};
use url::Url;

use crate::address;

pub(crate) const MAX_BYTES: usize = 5 << 20;
pub(crate) const MAX_TIME: Duration = Duration::from_secs(30);
const USER_AGENT: &str = concat!("Mozilla/5.0 (compatible; rolecast/", env!("CARGO_PKG_VERSION"), ")");

/// How a request reaches its host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    /// To public addresses only. It takes no proxy, which would look the name up again, unchecked.
    Public,
    /// To any address, through the system's proxy if there is one.
    Trusted,
    /// To this machine, which a proxy would take for itself.
    Loopback,
}

impl Route {
    /// The route to a host that the operator chose.
    pub fn trusted(url: &Url) -> Self {
        let name = url.domain().and_then(|name| name.trim_end_matches('.').rsplit('.').next());
        if is_loopback(url.host_str()) || name == Some("localhost") { Self::Loopback } else { Self::Trusted }
    }
}

/// A client for each route, so that no route reuses another's connections. Each is built at its first use.
#[derive(Default)]
pub(crate) struct Clients([Arc<OnceLock<Result<Client, String>>>; 3]);

impl Clients {
    pub async fn get(&self, route: Route) -> Result<Client, ToolError> {
        let cell = self.0[route as usize].clone();
        if let Some(built) = cell.get() {
            return Ok(built.clone()?);
        }
        let build = move || {
            let builder = Client::builder().user_agent(USER_AGENT).redirect(redirect::Policy::none()).timeout(MAX_TIME);
            let builder = match route {
                Route::Public => builder.no_proxy().dns_resolver(PublicNames),
                Route::Trusted => builder,
                Route::Loopback => builder.no_proxy(),
            };
            builder.build().map_err(|error| format!("No HTTP client: {}", cause(&error)))
        };
        // Building reads the system's certificates from disk. It goes on even if the run that asked is not polled.
        Ok(tokio::task::spawn_blocking(move || cell.get_or_init(build).clone()).await??)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0} is not a public address")]
pub(crate) struct NotPublic(pub IpAddr);

/// Checks inside the client's own lookup, so the addresses that pass are the ones that it connects to.
struct PublicNames;

impl Resolve for PublicNames {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let found: Vec<_> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            match found.iter().find(|socket| !address::is_public(socket.ip())) {
                Some(socket) => Err(NotPublic(socket.ip()).into()),
                None => Ok(Box::new(found.into_iter()) as Addrs),
            }
        })
    }
}

/// Why a request failed, without its URL.
pub(crate) fn cause(error: &reqwest::Error) -> String {
    match error.source() {
        _ if error.is_timeout() => format!("it took more than {} seconds", MAX_TIME.as_secs()),
        Some(source) => root_cause(source).to_string(),
        None => "the request failed".into(),
    }
}

/// The start of a response's body.
pub(crate) struct Body {
    pub bytes: Vec<u8>,
    /// Whether there was more than [`MAX_BYTES`].
    pub cut: bool,
}

impl Body {
    pub async fn read(mut response: Response) -> Result<Self, String> {
        let coding = response.headers().get(CONTENT_ENCODING).map(|value| value.as_bytes().to_ascii_lowercase());
        if matches!(coding.as_deref(), Some(b"gzip" | b"deflate" | b"br" | b"zstd")) {
            return Err("the server compressed its answer unasked".into());
        }
        let mut bytes = Vec::new();
        while bytes.len() <= MAX_BYTES
            && let Some(chunk) = response.chunk().await.map_err(|error| cause(&error))?
        {
            bytes.extend_from_slice(&chunk);
        }
        let cut = bytes.len() > MAX_BYTES;
        bytes.truncate(MAX_BYTES);
        Ok(Self { bytes, cut })
    }
}
