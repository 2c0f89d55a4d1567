//! An HTTP client that sends a server's OAuth token, and mends the messages in its event streams.

use std::collections::HashMap;
use std::sync::Arc;

use futures::stream::{BoxStream, StreamExt, TryStreamExt};
use reqwest::Client;
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::ClientJsonRpcMessage;
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse,
};
use sse_stream::Sse;

use super::message::mend;
use super::oauth::Auth;

pub(super) type Events = BoxStream<'static, Result<Sse, SseError>>;
pub(super) type Headers = HashMap<HeaderName, HeaderValue>;
pub(super) type Outcome<T> = Result<T, StreamableHttpError<reqwest::Error>>;

#[derive(Clone)]
pub(super) struct HttpClient {
    pub client: Client,
    pub auth: Option<Arc<Auth>>,
}

impl HttpClient {
    /// A request whose token is refused did nothing, so it is sent once more with a new one.
    async fn authorized<T, F>(&self, send: impl Fn(Option<String>) -> F) -> Outcome<T>
    where
        F: Future<Output = Outcome<T>>,
    {
        let Some(auth) = &self.auth else { return send(None).await };
        let token = auth.token(None).await?;
        match send(token.clone()).await {
            Err(refusal @ StreamableHttpError::AuthRequired(_)) if token.is_some() => match auth.token(token).await? {
                Some(renewed) => send(Some(renewed)).await,
                None => Err(refusal),
            },
            outcome => outcome,
        }
    }
}

fn mended(events: Events) -> Events {
    events.map_ok(|event| Sse { data: event.data.map(|data| mend(&data).into_owned()), ..event }).boxed()
}

impl StreamableHttpClient for HttpClient {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Outcome<StreamableHttpPostResponse> {
        let post =
            |token| self.client.post_message(uri.clone(), message.clone(), session.clone(), token, headers.clone());
        Ok(match self.authorized(post).await? {
            StreamableHttpPostResponse::Sse(events, id) => StreamableHttpPostResponse::Sse(mended(events), id),
            other => other,
        })
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Outcome<()> {
        self.authorized(|token| self.client.delete_session(uri.clone(), session.clone(), token, headers.clone())).await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        headers: Headers,
    ) -> Outcome<Events> {
        let get =
            |token| self.client.get_stream(uri.clone(), session.clone(), last_event.clone(), token, headers.clone());
        self.authorized(get).await.map(mended)
    }
}
