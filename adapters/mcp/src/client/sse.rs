//! An HTTP client that sends a server's OAuth token, and mends the messages in its event streams.

use std::collections::HashMap;
use std::sync::Arc;

use futures::stream::{BoxStream, StreamExt, TryStreamExt};
use reqwest::header::{HeaderName, HeaderValue};
use reqwest::{Client, Method};
use rmcp::model::ClientJsonRpcMessage;
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse,
};
use sse_stream::Sse;

use super::message::mend;
use super::oauth::{Auth, Head};

pub(super) type Events = BoxStream<'static, Result<Sse, SseError>>;
pub(super) type Headers = HashMap<HeaderName, HeaderValue>;
pub(super) type Outcome<T> = Result<T, StreamableHttpError<reqwest::Error>>;

#[derive(Clone)]
pub(super) struct HttpClient {
    pub client: Client,
    pub auth: Option<Arc<Auth>>,
}

impl HttpClient {
    async fn send<T, F>(&self, method: Method, uri: &str, headers: Headers, send: impl Fn(Headers) -> F) -> Outcome<T>
    where
        F: Future<Output = Outcome<T>>,
    {
        match &self.auth {
            Some(auth) => auth.send(Head { client: &self.client, method, uri, headers }, send).await,
            None => send(headers).await,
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
        let post = |headers| self.client.post_message(uri.clone(), message.clone(), session.clone(), None, headers);
        Ok(match self.send(Method::POST, &uri, headers, post).await? {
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
        let delete = |headers| self.client.delete_session(uri.clone(), session.clone(), None, headers);
        self.send(Method::DELETE, &uri, headers, delete).await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        headers: Headers,
    ) -> Outcome<Events> {
        let get = |headers| self.client.get_stream(uri.clone(), session.clone(), last_event.clone(), None, headers);
        self.send(Method::GET, &uri, headers, get).await.map(mended)
    }
}
