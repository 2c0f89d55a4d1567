//! A server that is reached over HTTP.

use std::collections::HashMap;
use std::sync::Arc;

use reqwest::header::{AUTHORIZATION, HeaderName, HeaderValue};
use reqwest::redirect::{Attempt, Policy};
use reqwest::{Client, Url};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::common::client_side_sse::ExponentialBackoff;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;

use super::config::ConfigError;
use super::oauth::{Auth, Logins, Settings};
use super::old_sse::OldSse;
use super::sse::{HttpClient, Outcome};
use super::template::Filler;

const MAX_REDIRECTS: usize = 5;
const MAX_RECONNECTS: usize = 3;

pub(super) struct Endpoint {
    url: Url,
    headers: HashMap<HeaderName, HeaderValue>,
    /// The `type` of its config.
    kind: Option<String>,
    /// None if the config authorizes by a header, or turns OAuth off.
    pub auth: Option<Arc<Auth>>,
}

impl Endpoint {
    pub fn new(filler: &mut Filler, logins: Option<Logins>) -> Result<Self, ConfigError> {
        let config = filler.config;
        let url = Url::parse(&filler.fill("url", config.url.as_deref().unwrap_or_default())?).ok();
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| config.fault("url", "expected a URL that starts with http:// or https://"))?;
        filler.secrets.add_those_in(&url);
        let mut headers = HashMap::new();
        for (name, value) in &config.headers {
            let field = format!("headers.{name}");
            let name = HeaderName::try_from(name).map_err(|_| config.fault(&field, "this cannot name a header"))?;
            let mut value = HeaderValue::try_from(filler.fill(&field, &value.0)?.trim())
                .map_err(|_| config.fault(&field, "a header cannot hold a line break or a control character"))?;
            value.set_sensitive(true);
            let text = value.to_str().unwrap_or_default();
            // A server may repeat a token without its scheme, such as `Bearer`.
            let token = text.split_once(' ').filter(|_| name == AUTHORIZATION).map_or(text, |(_, token)| token);
            filler.secrets.add_if_secret(name.as_str(), token);
            headers.insert(name, value);
        }
        let settings = if headers.contains_key(&AUTHORIZATION) { None } else { Settings::read(filler)? };
        let auth = settings.map(|settings| Auth::new(&url, settings, logins, filler.secrets.clone()));
        Ok(Self { url, headers, kind: config.kind.clone(), auth })
    }

    pub fn is_old_sse(&self) -> bool {
        self.kind.as_deref() == Some("sse")
    }

    /// Configs of other products leave out the `type` of such a server.
    pub fn may_be_old_sse(&self) -> bool {
        self.kind.is_none() && self.url.path().trim_end_matches('/').ends_with("/sse")
    }

    pub fn client(&self) -> Result<HttpClient, String> {
        Ok(HttpClient { client: client_for(&self.url)?, auth: self.auth.clone() })
    }

    pub async fn old_sse(&self, client: HttpClient) -> Outcome<OldSse> {
        OldSse::connect(client, &self.url, self.headers.clone()).await
    }

    pub fn transport(&self, client: HttpClient) -> StreamableHttpClientTransport<HttpClient> {
        // By default a broken stream is retried for ever, and a call to a dead server waits out its time-out.
        let mut retries = ExponentialBackoff::default();
        retries.max_times = Some(MAX_RECONNECTS);
        let mut config = StreamableHttpClientTransportConfig::with_uri(self.url.as_str());
        config.retry_config = Arc::new(retries);
        StreamableHttpClientTransport::with_client(client, config.custom_headers(self.headers.clone()))
    }

    /// Errors quote the URL, and its path or query may be a key.
    pub fn without_url(&self, error: &str) -> String {
        let (before, after) = error.split_once(" for url (").unwrap_or((error, ""));
        let after = after.split_once("): ").map(|(_, cause)| format!(": {cause}")).unwrap_or_default();
        format!("{before}{after} (at {})", self.url.origin().ascii_serialization())
    }
}

pub(super) fn client_for(url: &Url) -> Result<Client, String> {
    // A connection that went idle between two calls may be closed by now, and a call cannot be sent twice.
    let client = Client::builder().pool_max_idle_per_host(0).redirect(Policy::custom(within_origin));
    let client = if rolecast_core::is_loopback(url.host_str()) { client.no_proxy() } else { client };
    client.build().map_err(|error| format!("no HTTP client could be made: {error}"))
}

/// Headers are meant for one origin, and only 307 and 308 keep a request's body.
fn within_origin(attempt: Attempt) -> reqwest::redirect::Action {
    let same = attempt.previous().iter().all(|url| url.origin() == attempt.url().origin());
    let follow = same && matches!(attempt.status().as_u16(), 307 | 308) && attempt.previous().len() <= MAX_REDIRECTS;
    if follow { attempt.follow() } else { attempt.stop() }
}
