//! One streamed POST, for every wire format.

use std::num::NonZeroUsize;
use std::time::Duration;

use futures::SinkExt;
use futures::future::{Either, select};
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Body, Method, Request, Response};
use rolecast_core::model::ModelError;
use rolecast_core::root_cause;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sse_core::{SseDecoder, SseEvent};
use tokio::time::timeout;
use url::Url;

use crate::failure::{Failure, Kind};
use crate::stall::{StallWatch, stalled};

const MAX_ERROR_BYTES: usize = 64 << 10;
const MAX_EVENT_BYTES: NonZeroUsize = NonZeroUsize::new(32 << 20).unwrap();
const MAX_STREAM_BYTES: usize = 256 << 20;
/// A longer body is sent in parts of this size, so that a long conversation is never held twice.
const PART_BYTES: usize = 96 << 10;
/// How long to wait, after `[DONE]`, for the end of the body, which frees the connection for the next request.
const LINGER: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub(crate) struct Transport {
    http: reqwest::Client,
    url: Url,
    headers: HeaderMap,
    stall: Duration,
    pub origin: String,
}

impl Transport {
    pub fn new(url: Url, mut headers: HeaderMap, loopback: bool, stall: Duration) -> Result<Self, ModelError> {
        // A redirect would carry the key to another host.
        let mut builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        builder = builder.connect_timeout(Duration::from_secs(20));
        builder = builder.user_agent(concat!("rolecast/", env!("CARGO_PKG_VERSION")));
        if loopback {
            builder = builder.no_proxy();
        }
        if loopback && url.scheme() == "http" {
            // Reading the system's certificates is most of the cost of starting.
            builder = builder.tls_certs_only([]);
        }
        let http =
            builder.build().map_err(|error| ModelError::new(format!("no HTTP client: {}", root_cause(&error))))?;
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        Ok(Self {
            http,
            origin: url.origin().ascii_serialization(),
            url,
            headers,
            stall: stall.min(Duration::from_secs(1 << 26)),
        })
    }

    /// The same connections and headers, for another path of the server.
    pub fn with_url(&self, url: Url) -> Self {
        Self { url, ..self.clone() }
    }

    /// Posts `body`, and gives each event to `absorb`. `Ok(true)` means that the stream ended with `[DONE]`, after some event.
    pub async fn stream<E: DeserializeOwned>(
        &self,
        body: impl Serialize,
        mut absorb: impl FnMut(E) -> Result<(), Failure>,
    ) -> Result<bool, Failure> {
        let mut response = timeout(self.stall, Box::pin(self.post(body))).await.map_err(|_| stalled())??;
        let mut decoder = SseDecoder::with_limit(MAX_EVENT_BYTES);
        let mut watch = StallWatch::new(self.stall);
        let mut received = 0;
        let mut any = false;
        let too_long = || Failure::new(Kind::Refused, "an event is over 32 MiB, or the stream over 256 MiB");
        loop {
            let chunk = watch.next_chunk(&mut response).await?;
            // Some servers leave out the blank line after their last event.
            let (mut bytes, mut progressed) = (chunk.as_deref().unwrap_or(b"\n\n"), false);
            received += bytes.len();
            while let Some(event) = decoder.next(&mut bytes) {
                let SseEvent::Message(message) = event.map_err(|_| too_long())? else { continue };
                match (&*message.event, message.data.trim()) {
                    ("ping" | "keepalive", _) | (_, "") => {}
                    (_, "[DONE]") => {
                        let _ = timeout(LINGER, response.chunk()).await;
                        return Ok(any);
                    }
                    (_, data) => {
                        let unreadable =
                            |error| Failure::passing(format!("an event of the stream cannot be read: {error}"));
                        absorb(serde_json::from_str(data).map_err(unreadable)?)?;
                        (progressed, any) = (true, true);
                    }
                }
            }
            if chunk.is_none() {
                return Ok(false);
            } else if received > MAX_STREAM_BYTES {
                return Err(too_long());
            } else if progressed {
                watch.note_event();
            }
        }
    }

    async fn post(&self, body: impl Serialize) -> Result<Response, Failure> {
        let (mut request, size) = (Request::new(Method::POST, self.url.clone()), Window::of(&body, 0..0).seen);
        *request.headers_mut() = self.headers.clone();
        let mut response = if size <= PART_BYTES {
            *request.body_mut() = Some(Window::of(&body, 0..size).kept.into());
            self.http.execute(request).await?
        } else {
            request.headers_mut().insert(CONTENT_LENGTH, size.into());
            let (mut parts, queue) = futures::channel::mpsc::channel::<std::io::Result<Vec<u8>>>(0);
            *request.body_mut() = Some(Body::wrap_stream(queue));
            let feed = async move {
                for start in (0..size).step_by(PART_BYTES) {
                    let part = Window::of(&body, start..size.min(start + PART_BYTES)).kept;
                    parts.send(Ok(part)).await.ok()?;
                }
                Some(())
            };
            match select(Box::pin(self.http.execute(request)), Box::pin(feed)).await {
                Either::Left((response, _)) => response?,
                Either::Right((_, response)) => response.await?,
            }
        };
        let kind = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
        if response.status().is_success() && !kind.starts_with("application/json") && !kind.starts_with("text/html") {
            return Ok(response);
        }
        let mut text = Vec::new();
        while let (true, Ok(Some(chunk))) = (text.len() < MAX_ERROR_BYTES, response.chunk().await) {
            text.extend_from_slice(&chunk);
        }
        Err(Failure::from_response(response.status().as_u16(), response.headers(), &String::from_utf8_lossy(&text)))
    }
}

/// A range of a body's JSON. Its pieces were serialized earlier, so passing over the rest costs next to nothing.
struct Window {
    range: std::ops::Range<usize>,
    kept: Vec<u8>,
    seen: usize,
}

impl Window {
    fn of(body: &impl Serialize, range: std::ops::Range<usize>) -> Self {
        let mut window = Self { kept: Vec::with_capacity(range.len()), range, seen: 0 };
        // Neither this writer nor a body's values can fail.
        let _ = serde_json::to_writer(&mut window, body);
        window
    }
}

impl std::io::Write for Window {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        let within = |at: usize| at.saturating_sub(self.seen).min(bytes.len());
        self.kept.extend_from_slice(&bytes[within(self.range.start)..within(self.range.end)]);
        self.seen += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let (unreachable, cause) = (error.is_connect(), root_cause(&error.without_url()).to_string());
        if unreachable { Self::unreachable(cause) } else { Self::passing(format!("the connection broke: {cause}")) }
    }
}
