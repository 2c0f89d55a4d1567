//! A login in the browser: discovery, registration, and the authorization code with PKCE.

use std::net::Ipv4Addr;
use std::sync::Arc;

use axum::extract::RawQuery;
use axum::routing::get;
use reqwest::Url;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, AuthorizationRequest, AuthorizationSession,
    CredentialStore, InMemoryCredentialStore, WWWAuthenticateParams,
};
use rolecast_core::ToolError;
use tokio::net::TcpListener;
use tokio::sync::{Mutex, mpsc};
use tokio_util::task::AbortOnDropHandle;

use super::dpop::Key;
use super::store::Saved;
use super::{Auth, is_protected};

const CLIENT_NAME: &str = "Rolecast";

/// A login that waits for the user. [`McpServers::login`](crate::McpServers::login) starts one.
pub struct Login {
    auth: Arc<Auth>,
    session: AuthorizationSession,
    memory: InMemoryCredentialStore,
    /// All that is to be stored, but for the tokens.
    to_save: Saved,
    callbacks: Mutex<mpsc::Receiver<String>>,
    _listener: AbortOnDropHandle<std::io::Result<()>>,
}

impl Auth {
    pub async fn login(self: Arc<Self>) -> Result<Login, ToolError> {
        let Some(store) = self.store.as_ref().filter(|_| self.takes_login()) else {
            return Err("it gets its tokens by the 'grant' in its config, so it needs no login".into());
        };
        let saved = store.read().await?;
        let takes_no_bearer =
            saved.challenge.as_ref().is_some_and(|it| it.starts_with("DPoP") && !it.contains("Bearer"));
        let dpop_key = self.settings.dpop.unwrap_or(takes_no_bearer).then(Key::generate).transpose()?;
        let mut to_save = Saved { dpop_key, ..Saved::default() };
        let (mut manager, memory) = self.manager(to_save.key()?).await?;
        let metadata = manager.resolve_metadata_from_challenge(saved.challenge.as_deref()).await?.metadata;
        manager.set_metadata(metadata.clone());

        let port = self.settings.callback_port;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port.unwrap_or(0))).await;
        let listener = listener.map_err(|error| format!("the port for the browser's answer is not free: {error}"))?;
        // A client that was registered by hand has this address in other products too.
        let host = if port.is_some() { "localhost" } else { "127.0.0.1" };
        let redirect = format!("http://{host}:{}/callback", listener.local_addr()?.port());

        let mut request = AuthorizationRequest::new(redirect).with_scopes(self.scopes(&manager, &saved).await);
        to_save.client_secret = self.identify(&mut request, &mut manager, &metadata).await?;
        let session = AuthorizationSession::new(manager, request).await.map_err(|(_, error)| error)?;
        let page = Url::parse(&session.auth_url)?;
        if !is_protected(&page) {
            return Err("its login page is not at an https:// URL".into());
        }
        let (callbacks, _listener) = listen(listener, parameter(&page, "state"));
        Ok(Login { auth: self, session, memory, to_save, callbacks: callbacks.into(), _listener })
    }

    /// Those of the config, or else what the server asks for. A demand for more keeps those that were granted.
    async fn scopes(&self, manager: &AuthorizationManager, saved: &Saved) -> Vec<String> {
        if !self.settings.scopes.is_empty() {
            return self.settings.scopes.clone();
        }
        let mut scopes = manager.select_initial_scopes(&[]).await;
        let challenge = WWWAuthenticateParams::parse(saved.challenge.as_deref().unwrap_or_default(), &self.url);
        if let Some(earlier) = saved.credentials.as_ref().filter(|_| challenge.is_insufficient_scope()) {
            scopes.retain(|scope| !earlier.granted_scopes.contains(scope));
            scopes.extend_from_slice(&earlier.granted_scopes);
        }
        scopes
    }

    /// Says in the request which client we are. rmcp could register by itself, but would not give us the secret to keep.
    async fn identify(
        &self,
        request: &mut AuthorizationRequest,
        manager: &mut AuthorizationManager,
        metadata: &AuthorizationMetadata,
    ) -> Result<Option<String>, ToolError> {
        request.client_id.clone_from(&self.settings.client_id);
        request.client_secret.clone_from(&self.settings.client_secret);
        request.client_metadata_url.clone_from(&self.settings.client_metadata_url);
        let takes_url = metadata.additional_fields.get("client_id_metadata_document_supported") == Some(&true.into());
        if request.client_id.is_some() || (takes_url && request.client_metadata_url.is_some()) {
            return Ok(None);
        }
        let scopes: Vec<_> = request.scopes.iter().map(String::as_str).collect();
        let registered = manager.register_client(CLIENT_NAME, &request.redirect_uri, &scopes).await;
        let remedy = "Register a client with its provider, and put 'oauth.clientId' in the server's config";
        let client = registered.map_err(|error| format!("{error}. {remedy}"))?;
        request.client_id = Some(client.client_id);
        request.client_secret.clone_from(&client.client_secret);
        Ok(client.client_secret)
    }
}

fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into())
}

/// Any page can make the browser call here, so only an answer that has our `state` counts.
fn listen(
    listener: TcpListener,
    state: Option<String>,
) -> (mpsc::Receiver<String>, AbortOnDropHandle<std::io::Result<()>>) {
    let (sender, callbacks) = mpsc::channel(1);
    let callback = async move |RawQuery(query)| {
        let url = format!("http://localhost/callback?{}", query.unwrap_or_default());
        if Url::parse(&url).is_ok_and(|url| parameter(&url, "state") == state) && sender.try_send(url).is_ok() {
            "Rolecast has the answer. You can close this page, and go back to the terminal."
        } else {
            "This is not the login that Rolecast waits for."
        }
    };
    let routes = axum::Router::new().route("/callback", get(callback));
    (callbacks, AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, routes).into_future())))
}

impl Login {
    /// The page that the user must open.
    pub fn url(&self) -> &str {
        &self.session.auth_url
    }

    /// Waits for a browser on this machine to come back, and gives the address that it came to.
    pub async fn callback(&self) -> String {
        self.callbacks.lock().await.recv().await.unwrap_or_default()
    }

    /// Gets the tokens and stores them. `callback` is the address at which the browser ended, on any machine.
    pub async fn finish(self, callback: &str) -> Result<(), ToolError> {
        let url = Url::parse(callback.trim()).map_err(|_| "that is not the address at which the browser ended")?;
        if let Some(error) = parameter(&url, "error") {
            let reason = parameter(&url, "error_description").unwrap_or(error);
            return Err(format!("the login was refused: {reason}").into());
        }
        let blanked = |error: AuthError| self.auth.secrets.blank(error.to_string());
        self.session.handle_callback_url(url.as_str()).await.map_err(blanked)?;
        let saved = Saved { credentials: self.memory.load().await?, ..self.to_save };
        let store = self.auth.store.as_ref().ok_or("there is no folder for logins")?;
        let _lock = store.lock().await?;
        Ok(store.write(&saved).await?)
    }
}
