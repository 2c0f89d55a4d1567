//! Puts the token on a request to the server.

use std::sync::Arc;

use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Client, Method, Url};
use rmcp::transport::auth::AuthError;
use rmcp::transport::streamable_http_client::StreamableHttpError;
use rolecast_core::lock;

use super::dpop::{PROOF, USE_NONCE, nonce_in};
use super::{Auth, Token};
use crate::client::sse::{Headers, Outcome};

/// A request to the server, without its body.
pub(in crate::client) struct Head<'a> {
    pub client: &'a Client,
    pub method: Method,
    pub uri: &'a str,
    pub headers: Headers,
}

impl Auth {
    /// A request whose token is refused did nothing, so it is sent once more with a new one.
    pub async fn send<T, F>(self: &Arc<Self>, head: Head<'_>, send: impl Fn(Headers) -> F) -> Outcome<T>
    where
        F: Future<Output = Outcome<T>>,
    {
        let Some(token) = self.token(None).await? else { return send(head.headers).await };
        let refusal = match self.send_with(&token, &head, &send).await {
            Err(refusal @ StreamableHttpError::AuthRequired(_)) => refusal,
            outcome => return outcome,
        };
        match self.token(Some(token.text)).await? {
            Some(renewed) => self.send_with(&renewed, &head, &send).await,
            None => Err(refusal),
        }
    }

    async fn send_with<T, F>(&self, token: &Token, head: &Head<'_>, send: impl Fn(Headers) -> F) -> Outcome<T>
    where
        F: Future<Output = Outcome<T>>,
    {
        match send(self.headers(token, head)?).await {
            Err(StreamableHttpError::AuthRequired(refusal)) if refusal.www_authenticate_header.contains(USE_NONCE) => {}
            outcome => return outcome,
        }
        // rmcp drops the refusal's other headers, so a request without a body gets the nonce.
        let probe = head
            .client
            .request(head.method.clone(), head.uri)
            .headers(self.headers(token, head)?.into_iter().collect());
        let nonce = nonce_in(probe.send().await.map_err(StreamableHttpError::Client)?.headers());
        if nonce.is_some() {
            *lock(&self.nonce) = nonce;
        }
        send(self.headers(token, head)?).await
    }

    fn headers(&self, token: &Token, head: &Head<'_>) -> Result<Headers, AuthError> {
        let mut headers = head.headers.clone();
        let scheme = if token.key.is_some() { "DPoP" } else { "Bearer" };
        let value = HeaderValue::try_from(format!("{scheme} {}", token.text));
        let mut value = value.map_err(|_| AuthError::OAuthError("the token is not fit for a header".into()))?;
        value.set_sensitive(true);
        headers.insert(AUTHORIZATION, value);
        if let Some(key) = &token.key {
            let url = Url::parse(head.uri)?;
            headers.insert(PROOF, key.prove(&head.method, &url, Some(&token.text), lock(&self.nonce).as_deref())?);
        }
        Ok(headers)
    }
}
