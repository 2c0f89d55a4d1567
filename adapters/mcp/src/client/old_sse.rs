//! The transport of protocol 2024-11-05, which rmcp no longer has: one event stream in, and a POST for each message out.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use reqwest::Url;
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::streamable_http_client::{StreamableHttpClient, StreamableHttpError};

use super::sse::{Events, Headers, HttpClient, Outcome};

pub(super) struct OldSse {
    client: HttpClient,
    headers: Headers,
    events: Events,
    inbox: Arc<str>,
}

impl OldSse {
    pub async fn connect(client: HttpClient, url: &Url, headers: Headers) -> Outcome<Self> {
        let unexpected = |problem: &'static str| StreamableHttpError::UnexpectedServerResponse(problem.into());
        let mut events = client.get_stream(url.as_str().into(), None, None, None, headers.clone()).await?;
        let named = loop {
            match events.try_next().await? {
                Some(event) if event.event.as_deref() == Some("endpoint") => break event.data.unwrap_or_default(),
                Some(_) => {}
                None => return Err(unexpected("its stream named no endpoint: try \"type\": \"http\"")),
            }
        };
        // Headers and tokens are meant for one origin.
        let inbox = url.join(named.trim()).ok().filter(|inbox| inbox.origin() == url.origin());
        let inbox = inbox.ok_or_else(|| unexpected("it wants its messages at another origin"))?;
        Ok(Self { client, headers, events, inbox: inbox.as_str().into() })
    }
}

impl Transport<RoleClient> for OldSse {
    type Error = StreamableHttpError<reqwest::Error>;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = Outcome<()>> + Send + 'static {
        let (client, inbox, headers) = (self.client.clone(), self.inbox.clone(), self.headers.clone());
        async move { client.post_message(inbox, message, None, None, headers).await.map(drop) }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let event = self.events.next().await?.ok()?;
            if let Some(message) = event.data.and_then(|data| serde_json::from_str(&data).ok()) {
                return Some(message);
            }
        }
    }

    async fn close(&mut self) -> Outcome<()> {
        Ok(())
    }
}
