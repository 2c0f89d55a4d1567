//! One streamed POST, on async-openai's bring-your-own-types path, for every wire format.

use std::time::Duration;

use async_openai::config::Config;
use async_openai::error::OpenAIError;
use async_openai::middleware::HttpRequestFactory;
use futures::{StreamExt, stream};
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use rolecast_core::model::ModelError;
use secrecy::SecretString;
use serde::Serialize;
use serde::de::DeserializeOwned;
use url::Url;

use crate::failure::{Failure, causes};

/// The client ends its stream in the same way at `[DONE]` and at a cut. This event, added after the last byte, is
/// seen only if there was no `[DONE]`.
const END_OF_BODY: &str = "end of body";
const END_OF_BODY_EVENT: &[u8] = b"\n\ndata: end of body\n\n";
const MAX_ERROR_BYTES: usize = 64 * 1024;

pub(crate) struct Transport {
    client: async_openai::Client<Endpoint>,
    pub origin: String,
}

struct Endpoint {
    url: String,
    headers: HeaderMap,
    unused_key: SecretString,
}

impl Config for Endpoint {
    fn headers(&self) -> HeaderMap {
        self.headers.clone()
    }

    fn url(&self, _: &str) -> String {
        self.url.clone()
    }

    fn query(&self) -> Vec<(&str, &str)> {
        Vec::new()
    }

    fn api_base(&self) -> &str {
        &self.url
    }

    fn api_key(&self) -> &SecretString {
        &self.unused_key
    }
}

impl Transport {
    pub fn new(url: Url, headers: HeaderMap, loopback: bool, stall: Duration) -> Result<Self, ModelError> {
        // A redirect would carry the key to another host.
        let mut builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        builder = builder.connect_timeout(Duration::from_secs(20)).read_timeout(stall);
        if loopback {
            builder = builder.no_proxy();
        }
        if loopback && url.scheme() == "http" {
            // Reading the system's certificates is most of the cost of starting.
            builder = builder.tls_certs_only([]);
        }
        let http = builder.build().map_err(|error| ModelError::new(format!("no HTTP client: {}", causes(&error))))?;
        let origin = url.origin().ascii_serialization();
        let endpoint = Endpoint { url: url.into(), headers, unused_key: SecretString::default() };
        let client = async_openai::Client::build(http.clone(), endpoint);
        Ok(Self {
            client: client.with_http_service(tower::service_fn(move |request| send(http.clone(), request))),
            origin,
        })
    }

    /// Posts `body`, and gives each event to `absorb`. `Ok(true)` means that the stream ended with `[DONE]`.
    pub async fn stream<E>(
        &self,
        body: impl Serialize,
        mut absorb: impl FnMut(E) -> Result<(), Failure>,
    ) -> Result<bool, Failure>
    where
        E: DeserializeOwned + Send + 'static,
    {
        let mut events = self.client.chat().create_stream_byot::<_, E>(body).await?;
        let mut any = false;
        while let Some(event) = events.next().await {
            match event {
                Ok(event) => absorb(event)?,
                Err(OpenAIError::JSONDeserialize(_, data)) if data == END_OF_BODY => return Ok(false),
                Err(OpenAIError::JSONDeserialize(_, data)) if data.trim().is_empty() => {}
                Err(error) => return Err(error.into()),
            }
            any = true;
        }
        Ok(any)
    }
}

/// Stands in for the client's own service, which retries by itself and drops a failure's headers.
async fn send(http: reqwest::Client, request: HttpRequestFactory) -> Result<reqwest::Response, OpenAIError> {
    let mut response = http.execute(request.build().await?).await?;
    let kind = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    if !response.status().is_success() || kind.starts_with("application/json") || kind.starts_with("text/html") {
        let mut body = Vec::new();
        while let (true, Ok(Some(chunk))) = (body.len() < MAX_ERROR_BYTES, response.chunk().await) {
            body.extend_from_slice(&chunk);
        }
        let failure =
            Failure::from_response(response.status().as_u16(), response.headers(), &String::from_utf8_lossy(&body));
        return Err(OpenAIError::Boxed(Box::new(failure)));
    }
    let body = response.bytes_stream().chain(stream::iter([Ok(END_OF_BODY_EVENT.into())]));
    Ok(http::Response::new(reqwest::Body::wrap_stream(body)).into())
}

impl From<OpenAIError> for Failure {
    fn from(error: OpenAIError) -> Self {
        match error {
            OpenAIError::Boxed(error) => {
                error.downcast().map_or_else(|error| Self::passing(error.to_string()), |failure| *failure)
            }
            OpenAIError::Reqwest(error) if error.is_connect() => Self::unreachable(causes(&error.without_url())),
            OpenAIError::Reqwest(error) if error.is_timeout() => Self::passing("the server stopped sending"),
            OpenAIError::Reqwest(error) => Self::passing(causes(&error.without_url())),
            OpenAIError::JSONDeserialize(error, _) => {
                Self::passing(format!("an event of the stream cannot be read: {error}"))
            }
            other => Self::passing(format!("the stream broke: {other}")),
        }
    }
}
