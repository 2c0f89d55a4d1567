//! OAuth for one server: the token that each request carries. rmcp speaks the protocol.

mod client;
mod dpop;
mod login;
mod machine;
mod request;
mod settings;
mod store;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use oauth2::TokenResponse;
use reqwest::Url;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, CredentialStore, InMemoryCredentialStore, OAuthClientConfig, StoredCredentials,
};
use tokio::sync::Mutex;

use super::secrets::{Secrets, looks_random};
use dpop::Key;
pub use login::Login;
pub(super) use request::Head;
pub(super) use settings::{Settings, with_known_keys};
use store::{Saved, Store};

/// A token is renewed this long before it expires, or after half of its life.
const MARGIN: Duration = Duration::from_secs(30);

/// The errors of a token endpoint, beside `invalid_grant`, that only a new login can mend.
const DEAD_LOGIN: [&str; 4] = ["invalid_client", "unauthorized_client", "invalid_scope", "unsupported_grant_type"];

/// The user's logins, for a server that may have them.
#[derive(Clone, Copy)]
pub(super) struct Logins<'a> {
    pub folder: &'a Path,
    /// Whether `mcp login` needs the server's URL, as it does not know the name.
    pub is_by_url: bool,
}

pub(super) struct Auth {
    url: Url,
    is_by_url: bool,
    settings: Settings,
    /// Set for a server that may have the user's logins.
    store: Option<Store>,
    /// The token of a grant that needs no person. It is kept in memory alone.
    machine_token: Mutex<Option<Token>>,
    /// What the server wants in the next DPoP proof.
    nonce: std::sync::Mutex<Option<String>>,
    secrets: Secrets,
}

#[derive(Clone)]
struct Token {
    text: String,
    renew_at: Option<SystemTime>,
    /// Set if the token is bound to it.
    key: Option<Key>,
}

impl Token {
    fn new(text: &str, received: SystemTime, life: Option<Duration>) -> Self {
        let renew_at = life.and_then(|life| received.checked_add(life - MARGIN.min(life / 2)));
        Self { text: text.into(), renew_at, key: None }
    }

    fn stored(saved: &Saved) -> Option<Self> {
        let credentials = saved.credentials.as_ref()?;
        let response = credentials.token_response.as_ref()?;
        let received = UNIX_EPOCH.checked_add(Duration::from_secs(credentials.token_received_at.unwrap_or(0)))?;
        let is_bound = response.token_type().as_ref().eq_ignore_ascii_case("dpop");
        let key = saved.key().ok()?.filter(|_| is_bound);
        Some(Self { key, ..Self::new(response.access_token().secret(), received, response.expires_in()) })
    }

    fn is_good(&self, rejected: Option<&str>) -> bool {
        rejected != Some(&self.text) && self.renew_at.is_none_or(|time| SystemTime::now() < time)
    }
}

impl Auth {
    pub fn new(url: &Url, settings: Settings, logins: Option<Logins>, secrets: Secrets) -> Arc<Self> {
        let store = logins.map(|logins| Store::new(logins.folder, url));
        Arc::new(Self {
            url: url.clone(),
            is_by_url: logins.is_some_and(|logins| logins.is_by_url),
            settings,
            store,
            machine_token: Mutex::default(),
            nonce: Default::default(),
            secrets,
        })
    }

    /// Whether `mcp login` is the way to get a token.
    pub fn takes_login(&self) -> bool {
        self.store.is_some() && self.settings.grant.is_none()
    }

    /// How the user logs in to this server, which has this name.
    pub fn advice(&self, name: &str) -> String {
        if !self.is_by_url {
            return format!("run `rolecast mcp login {name}`");
        }
        // A query or a path may be a key, and the advice is stored with the run.
        let is_plain = self.url.as_str().chars().all(|letter| letter.is_alphanumeric() || ":/.-_~".contains(letter));
        if is_plain && !self.url.path().split('/').any(looks_random) {
            format!("run `rolecast mcp login {}`", self.url)
        } else {
            "run `rolecast mcp login URL`, with the server's whole URL".into()
        }
    }

    /// The token to send, which is not the `rejected` one. The file is read each time, so a login counts at once.
    async fn token(self: &Arc<Self>, rejected: Option<String>) -> Result<Option<Token>, AuthError> {
        let auth = self.clone();
        // A refresh token may work only once, so a cancelled call must not lose the new one.
        let token = tokio::spawn(async move {
            match (&auth.settings.grant, &auth.store) {
                (Some(grant), _) => auth.machine_token(grant, rejected.as_deref()).await.map(Some),
                (None, Some(store)) => auth.stored_token(store, rejected.as_deref()).await,
                (None, None) => Ok(None),
            }
        });
        let token = token.await.map_err(|error| AuthError::InternalError(error.to_string()))??;
        Ok(token.inspect(|token| self.secrets.add(&token.text)))
    }

    async fn stored_token(&self, store: &Store, rejected: Option<&str>) -> Result<Option<Token>, AuthError> {
        let token = Token::stored(&store.read().await?);
        if token.as_ref().is_none_or(|token| token.is_good(rejected)) {
            return Ok(token);
        }
        let _lock = store.lock().await?;
        let mut saved = store.read().await?;
        // Another call or process may have renewed it meanwhile.
        if Token::stored(&saved).is_some_and(|token| !token.is_good(rejected)) {
            saved.credentials = self.refreshed(&saved).await?;
            store.write(&saved).await?;
        }
        Ok(Token::stored(&saved))
    }

    /// None if the user must log in again.
    async fn refreshed(&self, saved: &Saved) -> Result<Option<StoredCredentials>, AuthError> {
        let Some(credentials) = saved.credentials.clone() else { return Ok(None) };
        let Some(refresh_token) = credentials.token_response.as_ref().and_then(TokenResponse::refresh_token) else {
            return Ok(None);
        };
        self.secrets.add(refresh_token.secret());
        let mut client = OAuthClientConfig::new(&credentials.client_id, self.url.as_str());
        client.client_secret = saved.client_secret.clone().or_else(|| self.settings.client_secret.clone());
        client.client_secret.iter().for_each(|secret| self.secrets.add(secret));
        let (mut manager, memory) = self.manager(saved.key()?).await?;
        memory.save(credentials).await?;
        // This drops a token that is from another authorization server than today's.
        if !manager.initialize_from_store().await? {
            return Ok(None);
        }
        manager.configure_client(client)?;
        match manager.refresh_token().await {
            Ok(_) => memory.load().await,
            Err(AuthError::AuthorizationRequired | AuthError::TokenRefreshRejected(_)) => Ok(None),
            // rmcp gives the provider's error code only inside this text.
            Err(AuthError::TokenRefreshFailed(cause)) if DEAD_LOGIN.iter().any(|code| cause.contains(code)) => Ok(None),
            Err(AuthError::TokenRefreshFailed(cause)) => {
                Err(AuthError::TokenRefreshFailed(format!("{cause}. If this lasts, log in again")))
            }
            Err(error) => Err(error),
        }
    }

    /// A manager that knows nothing yet, and where it puts what it gets. With a key, it asks for tokens bound to that.
    async fn manager(&self, key: Option<Key>) -> Result<(AuthorizationManager, InMemoryCredentialStore), AuthError> {
        if !is_protected(&self.url) {
            return Err(AuthError::OAuthError("a token is not sent over plain HTTP: use an https:// URL".into()));
        }
        let mut manager = if key.is_some() {
            AuthorizationManager::new_with_oauth_http_client(self.url.clone(), Arc::new(self.provider_client(key)))
                .await?
        } else if self.settings.allow_private_addresses {
            AuthorizationManager::new_allowing_private_addresses(self.url.clone()).await?
        } else {
            AuthorizationManager::new(self.url.clone()).await?
        };
        if let Some(issuer) = &self.settings.issuer {
            manager.set_expected_issuer(issuer)?;
        }
        let memory = InMemoryCredentialStore::new();
        manager.set_credential_store(memory.clone());
        Ok((manager, memory))
    }

    /// Keeps what the server asked for, such as another scope, for the next login.
    pub async fn note_challenge(&self, challenge: String) -> Result<(), AuthError> {
        let Some(store) = &self.store else { return Ok(()) };
        let _lock = store.lock().await?;
        store.write(&Saved { challenge: Some(challenge), ..store.read().await? }).await
    }

    /// Whether there was a login.
    pub async fn log_out(&self) -> Result<bool, AuthError> {
        let Some(store) = &self.store else { return Ok(false) };
        let _lock = store.lock().await?;
        // A file that cannot be read is removed too.
        let had_login = store.read().await.map_or(true, |saved| saved.credentials.is_some());
        store.remove().await.map(|()| had_login)
    }
}

fn is_protected(url: &Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && rolecast_core::is_loopback(url.host_str()))
}
