//! Tokens for a program that has credentials of its own.

use std::time::SystemTime;

use oauth2::http::Request;
use oauth2::{ClientSecret, TokenResponse};
use reqwest::header::CONTENT_TYPE;
use rmcp::transport::auth::enterprise::{EmaAuthorizationServer, EmaClientAuthentication, EmaExchangeRequest};
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, ClientCredentialsConfig, JwtSigningAlgorithm,
    OAuthTokenResponse,
};
use rolecast_core::clip;
use tokio::runtime::Handle;

use super::settings::{Algorithm, Grant};
use super::{Auth, Token};

fn failed(error: impl ToString) -> AuthError {
    AuthError::TokenExchangeFailed(error.to_string())
}

fn token_of(response: &OAuthTokenResponse) -> Token {
    Token::new(response.access_token().secret(), SystemTime::now(), response.expires_in())
}

impl Auth {
    pub(super) async fn machine_token(&self, grant: &Grant, rejected: Option<&str>) -> Result<Token, AuthError> {
        let mut held = self.machine_token.lock().await;
        if let Some(token) = held.clone().filter(|token| token.is_good(rejected)) {
            return Ok(token);
        }
        let (mut manager, _) = self.manager(None).await?;
        let metadata = manager.resolve_metadata().await?.metadata;
        manager.set_metadata(metadata.clone());
        let token = match grant {
            Grant::ClientCredentials { private_key, algorithm } => {
                self.by_client_credentials(manager, private_key.as_deref(), *algorithm).await?
            }
            Grant::JwtBearer { assertion } => self.by_assertion(&metadata, assertion).await?,
            Grant::Enterprise { issuer, token_endpoint, client_id, id_token } => {
                let provider = EmaAuthorizationServer::new(issuer, token_endpoint, client_id);
                self.by_identity_provider(metadata, provider, id_token).await?
            }
        };
        Ok(held.insert(token).clone())
    }

    fn client_id(&self) -> String {
        self.settings.client_id.clone().unwrap_or_default()
    }

    async fn by_client_credentials(
        &self,
        mut manager: AuthorizationManager,
        private_key: Option<&str>,
        algorithm: Option<Algorithm>,
    ) -> Result<Token, AuthError> {
        let (client_id, scopes, resource) =
            (self.client_id(), self.settings.scopes.clone(), Some(self.url.to_string()));
        let client = match private_key {
            None => {
                let client_secret = self.settings.client_secret.clone().unwrap_or_default();
                ClientCredentialsConfig::ClientSecret { client_id, client_secret, scopes, resource }
            }
            Some(key) => ClientCredentialsConfig::PrivateKeyJwt {
                client_id,
                signing_key: key.into(),
                signing_algorithm: match algorithm {
                    Some(Algorithm::Es256) => JwtSigningAlgorithm::ES256,
                    Some(Algorithm::Rs256) | None => JwtSigningAlgorithm::RS256,
                },
                token_endpoint_audience: None,
                scopes,
                resource,
            },
        };
        manager.validate_client_credentials_metadata(&client)?;
        manager.configure_client_credentials(&client)?;
        // rmcp's future for this is not `Send`, so it stays on one thread.
        let exchange = move || Handle::current().block_on(manager.exchange_client_credentials(&client));
        Ok(token_of(&tokio::task::spawn_blocking(exchange).await.map_err(failed)??))
    }

    async fn by_identity_provider(
        &self,
        metadata: AuthorizationMetadata,
        provider: EmaAuthorizationServer,
        id_token: &str,
    ) -> Result<Token, AuthError> {
        let issuer = metadata.issuer.unwrap_or_default();
        let mut server = EmaAuthorizationServer::new(issuer, metadata.token_endpoint, self.client_id());
        if let Some(secret) = self.settings.client_secret.clone() {
            server = server
                .with_client_authentication(EmaClientAuthentication::ClientSecretBasic(ClientSecret::new(secret)));
        }
        let request = EmaExchangeRequest::new_with_id_token(provider, server, self.url.as_str(), id_token);
        let http = self.provider_client(None);
        let token = request.with_scopes(self.settings.scopes.clone()).exchange(&http, &http).await.map_err(failed)?;
        Ok(Token::new(token.access_token.secret(), SystemTime::now(), token.expires_in))
    }

    /// RFC 7523, which rmcp has only as a step of the enterprise grant.
    async fn by_assertion(&self, metadata: &AuthorizationMetadata, assertion: &str) -> Result<Token, AuthError> {
        let (client_id, scope) = (self.client_id(), self.settings.scopes.join(" "));
        let fields = [
            ("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"),
            ("assertion", assertion),
            ("client_id", &client_id),
            ("resource", self.url.as_str()),
            ("scope", &scope),
        ];
        let given = fields.into_iter().filter(|(_, value)| !value.is_empty());
        let form = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
        let request = Request::post(&metadata.token_endpoint).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let request = request.body(form.into_bytes()).map_err(failed)?;
        let response = self.provider_client(None).send(request).await.map_err(failed)?;
        let body = String::from_utf8_lossy(response.body()).into_owned();
        if !response.status().is_success() {
            return Err(failed(format!("{}: {}", response.status(), clip(&self.secrets.blank(body), 500))));
        }
        Ok(token_of(&serde_json::from_str(&body).map_err(|_| failed("the answer holds no token"))?))
    }
}
