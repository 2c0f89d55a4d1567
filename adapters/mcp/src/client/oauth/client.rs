//! The HTTP client for the exchanges that rmcp's own client cannot make. It keeps to the same addresses.

use std::time::Duration;

use oauth2::{HttpRequest, HttpResponse};
use reqwest::{Method, Request, Url};
use rmcp::transport::OAuthAddressPolicy;
use rmcp::transport::auth::{OAuthHttpClient, OAuthHttpClientError, OAuthHttpClientFuture, OAuthHttpRequest};

use super::dpop::{Key, PROOF, USE_NONCE, nonce_in};
use super::{Auth, is_protected};
use crate::client::http::client_for;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_BODY_BYTES: usize = 1 << 20;

pub(super) struct ProviderClient {
    addresses: OAuthAddressPolicy,
    key: Option<Key>,
}

impl Auth {
    pub(super) fn provider_client(&self, key: Option<Key>) -> ProviderClient {
        let mut addresses = OAuthAddressPolicy::new(&self.url);
        if self.settings.allow_private_addresses {
            addresses = addresses.allowing_private_addresses();
        }
        ProviderClient { addresses, key }
    }
}

impl ProviderClient {
    pub async fn send(&self, request: HttpRequest) -> Result<HttpResponse, OAuthHttpClientError> {
        let url = Url::parse(&request.uri().to_string())?;
        self.check(&url).await?;
        let Some(key) = self.key.as_ref().filter(|_| request.method() == Method::POST) else {
            return exchange(request).await;
        };
        let proved = |nonce: Option<&str>| {
            let mut request = request.clone();
            request.headers_mut().insert(PROOF, key.prove(&Method::POST, &url, None, nonce)?);
            Ok::<_, OAuthHttpClientError>(request)
        };
        let first = proved(None)?;
        let response = exchange(first).await?;
        let wants_nonce =
            response.status().is_client_error() && String::from_utf8_lossy(response.body()).contains(USE_NONCE);
        let Some(nonce) = nonce_in(response.headers()).filter(|_| wants_nonce) else { return Ok(response) };
        let second = proved(Some(&nonce))?;
        exchange(second).await
    }

    /// The server names these addresses, and must not lead us into the user's own network.
    async fn check(&self, url: &Url) -> Result<(), OAuthHttpClientError> {
        let mut is_allowed = is_protected(url) && self.addresses.allows_url(url);
        // Behind a proxy, a name may not resolve here.
        if let Some(name) = url.domain().filter(|_| is_allowed)
            && let Ok(mut found) = tokio::net::lookup_host((name, 443)).await
        {
            is_allowed = found.all(|address| self.addresses.allows_resolved_ip(address.ip()));
        }
        let origin = url.origin().ascii_serialization();
        is_allowed.then_some(()).ok_or_else(|| format!("{origin} is not a public https:// address").into())
    }
}

async fn exchange(request: HttpRequest) -> Result<HttpResponse, OAuthHttpClientError> {
    let mut request = Request::try_from(request)?;
    *request.timeout_mut() = Some(TIMEOUT);
    let mut response = client_for(request.url())?.execute(request).await?;
    let mut whole = HttpResponse::default();
    *whole.status_mut() = response.status();
    *whole.headers_mut() = response.headers().clone();
    while let Some(chunk) = response.chunk().await? {
        whole.body_mut().extend(chunk);
        if whole.body().len() > MAX_BODY_BYTES {
            return Err("the answer is larger than 1 MiB".into());
        }
    }
    Ok(whole)
}

impl OAuthHttpClient for ProviderClient {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(self.send(request.request))
    }
}
