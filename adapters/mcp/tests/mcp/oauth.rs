//! Logins against a small provider. The conformance suite tests the protocol's cases, and these test what we keep.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Json, Router, extract::Query};
use rolecast_core::ToolServers;
use rolecast_mcp::{Login, McpServers};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::kit::*;

/// Only the latest tokens work, and a refresh token works once.
#[derive(Default)]
struct Tokens {
    issued: u32,
    is_revoked: bool,
    refuses_refresh: bool,
    /// The error that the token endpoint gives to everyone.
    error: Option<&'static str>,
}

struct Provider {
    url: String,
    tokens: Arc<Mutex<Tokens>>,
    folder: TempDir,
}

fn issue(tokens: &mut Tokens, headers: &HeaderMap, form: &str) -> Response {
    if let Some(error) = tokens.error {
        return (StatusCode::BAD_REQUEST, Json(json!({"error": error}))).into_response();
    }
    let is_fresh = form.contains(&format!("refresh_token=refresh-{}", tokens.issued)) && !tokens.refuses_refresh;
    // This is "client:s3cret-of-client".
    let is_client = headers["authorization"] == "Basic Y2xpZW50OnMzY3JldC1vZi1jbGllbnQ=";
    if !is_client || !(is_fresh || form.contains("code_verifier=")) {
        return (StatusCode::BAD_REQUEST, Json(json!({"error": "invalid_grant"}))).into_response();
    }
    *tokens = Tokens { issued: tokens.issued + 1, ..Tokens::default() };
    let [access, refresh] = ["access", "refresh"].map(|kind| format!("{kind}-{}", tokens.issued));
    Json(json!({"access_token": access, "refresh_token": refresh, "token_type": "Bearer", "expires_in": 3600}))
        .into_response()
}

/// Its one tool repeats the token that it was called with.
fn serve(tokens: &Tokens, headers: &HeaderMap, request: &Value) -> Response {
    let given = headers.get("authorization").map_or("", |value| value.to_str().unwrap());
    if tokens.is_revoked || given != format!("Bearer access-{}", tokens.issued) {
        return (StatusCode::UNAUTHORIZED, [("www-authenticate", "Bearer")]).into_response();
    }
    let result = match request["method"].as_str().unwrap() {
        "server/discover" => json!({
            "resultType": "complete", "supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}},
            "ttlMs": 0, "cacheScope": "private",
        }),
        "tools/list" => json!({"tools": [{"name": "who", "inputSchema": {"type": "object"}}]}),
        _ => json!({"content": [{"type": "text", "text": given}]}),
    };
    Json(json!({"jsonrpc": "2.0", "id": request["id"], "result": result})).into_response()
}

impl Provider {
    async fn new() -> Self {
        let tokens = Arc::<Mutex<Tokens>>::default();
        let (issuing, serving) = (tokens.clone(), tokens.clone());
        let origin = listen(|origin| {
            let resource = json!({"resource": format!("{origin}/mcp"), "authorization_servers": [origin]});
            let metadata = json!({
                "issuer": origin,
                "authorization_endpoint": format!("{origin}/authorize"),
                "token_endpoint": format!("{origin}/token"),
                "registration_endpoint": format!("{origin}/register"),
            });
            let client = json!({"client_id": "client", "client_secret": "s3cret-of-client", "redirect_uris": []});
            let authorize = async |Query(asked): Query<HashMap<String, String>>| {
                Redirect::to(&format!("{}?code=c&state={}", asked["redirect_uri"], asked["state"]))
            };
            Router::new()
                .route("/.well-known/oauth-protected-resource/mcp", get(Json(resource)))
                .route("/.well-known/oauth-authorization-server", get(Json(metadata)))
                .route("/register", post(Json(client)))
                .route("/authorize", get(authorize))
                .route(
                    "/token",
                    post(async move |headers: HeaderMap, form: String| {
                        issue(&mut issuing.lock().unwrap(), &headers, &form)
                    }),
                )
                .route(
                    "/mcp",
                    post(async move |headers: HeaderMap, Json(request): Json<Value>| {
                        serve(&serving.lock().unwrap(), &headers, &request)
                    }),
                )
        });
        Self { url: origin.await + "/mcp", tokens, folder: TempDir::new().unwrap() }
    }

    /// As a new process would have them.
    fn servers(&self) -> McpServers {
        server(json!({"url": self.url})).logins(self.folder.path().join("oauth"))
    }

    async fn log_in(&self) {
        Self::visit(self.servers().login("it").await.unwrap()).await;
    }

    async fn visit(login: Login) {
        let browser = reqwest::Client::builder().no_proxy().build().unwrap();
        let page = url::Url::parse(login.url()).unwrap();
        let (_, back) = page.query_pairs().find(|(key, _)| key == "redirect_uri").unwrap();
        browser.get(format!("{back}?error=forged&state=other")).send().await.unwrap();
        browser.get(page).send().await.unwrap();
        let callback = login.callback().await;
        login.finish(&callback).await.unwrap();
    }

    fn file(&self) -> std::path::PathBuf {
        let files = self.folder.path().join("oauth").read_dir().unwrap().map(|entry| entry.unwrap().path());
        files.into_iter().find(|path| path.extension().unwrap() == "json").unwrap()
    }

    async fn who(&self) -> Result<String, String> {
        call(&allowing(self.servers()), "who", json!({})).await
    }
}

#[tokio::test]
async fn a_login_is_private_and_lasts_until_the_logout() {
    let provider = Provider::new().await;
    let running = provider.servers();
    holds(&start_error(&running).await, &["run `rolecast mcp login it`"]);
    provider.log_in().await;
    let runtime = allowing(running.clone());
    assert_eq!(call(&runtime, "who", json!({})).await.unwrap(), "Bearer [redacted]");
    #[cfg(unix)]
    for (path, mode) in [(provider.file(), 0o600), (provider.folder.path().join("oauth"), 0o700)] {
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o777, mode);
    }

    let of_a_skill = json!({"url": provider.url});
    holds(&running.private("own", &of_a_skill).await.unwrap_err().to_string(), &["asks for authorization"]);
    let namesake = Provider::new().await;
    namesake.tokens.lock().unwrap().issued = 1;
    holds(&start_error(&running.merge(server(json!({"url": namesake.url})))).await, &["mcp login"]);

    assert!(provider.servers().logout("it").await.unwrap());
    holds(&call(&runtime, "who", json!({})).await.unwrap_err(), &["mcp login it"]);
    assert!(!provider.servers().logout("it").await.unwrap());
}

#[tokio::test]
async fn a_token_that_is_old_or_refused_is_renewed_once() {
    let provider = Provider::new().await;
    provider.log_in().await;
    provider.tokens.lock().unwrap().is_revoked = true;
    let answers = futures::future::join_all((0..4).map(|_| provider.who())).await;
    assert_eq!(answers, vec![Ok("Bearer [redacted]".into()); 4]);
    assert_eq!(provider.tokens.lock().unwrap().issued, 2);

    let mut stored: Value = std::fs::read_to_string(provider.file()).unwrap().parse().unwrap();
    stored["login"]["credentials"]["token_received_at"] = 1.into();
    std::fs::write(provider.file(), stored.to_string()).unwrap();
    provider.who().await.unwrap();
    assert_eq!(provider.tokens.lock().unwrap().issued, 3);

    *provider.tokens.lock().unwrap() = Tokens { issued: 3, is_revoked: true, refuses_refresh: true, error: None };
    holds(&start_error(&provider.servers()).await, &["mcp login it"]);
}

#[tokio::test]
async fn faults_of_a_login_name_their_remedy() {
    let provider = Provider::new().await;
    let login = provider.servers().login("it").await.unwrap();
    let refused = login.finish("http://localhost/callback?error=access_denied").await.unwrap_err();
    holds(&refused.to_string(), &["refused: access_denied"]);
    provider.log_in().await;
    std::fs::write(provider.file(), "{\"format\": \"access-1\"}").unwrap();
    let unreadable = start_error(&provider.servers()).await;
    assert!(unreadable.contains("log out, then log in") && !unreadable.contains("access-1"), "{unreadable}");
    assert!(provider.servers().logout("it").await.unwrap());

    for (config, remedy) in [
        (json!({"url": "http://plain.invalid/mcp"}), "use an https:// URL"),
        (json!({"command": "it"}), "a server with a 'url'"),
        (json!({"url": provider.url, "oauth": false}), "is not off"),
        (json!({"url": provider.url, "oauth": {"callbackPort": "x"}}), "it.oauth.callbackPort"),
        (json!({"url": provider.url, "oauth": {"clientSecret": "x"}}), "give the 'clientId' too"),
    ] {
        let error = server(config).logins(provider.folder.path()).login("it").await.err().unwrap();
        holds(&error.to_string(), &[remedy]);
    }
}

#[tokio::test]
async fn a_server_that_is_in_no_config_is_logged_in_to_by_its_url() {
    let provider = Provider::new().await;
    let of_an_editor = provider.servers().unlisted(["it"]);
    holds(&start_error(&of_an_editor).await, &[&format!("run `rolecast mcp login {}`", provider.url)]);
    let command = McpServers::default().logins(provider.folder.path().join("oauth"));
    Provider::visit(command.login(&provider.url).await.unwrap()).await;
    assert_eq!(provider.who().await.unwrap(), "Bearer [redacted]");
    assert!(command.logout(&provider.url).await.unwrap());

    let with_key = command.merge(server(json!({"url": format!("{}?k=hidden", provider.url)}))).unlisted(["it"]);
    let advice = start_error(&with_key).await;
    assert!(advice.contains("mcp login URL") && !advice.contains("hidden"), "{advice}");
}

#[tokio::test]
async fn a_login_that_the_provider_has_forgotten_says_to_log_in() {
    let provider = Provider::new().await;
    provider.log_in().await;
    for (error, advice) in [("server_error", "If this lasts, log in again"), ("invalid_client", "mcp login it")] {
        *provider.tokens.lock().unwrap() = Tokens { is_revoked: true, error: Some(error), ..Tokens::default() };
        holds(&start_error(&provider.servers()).await, &[advice]);
    }
}

#[tokio::test]
async fn a_key_has_the_usual_spellings() {
    let provider = Provider::new().await;
    for key in ["clientID", "client-id", "CLIENT_ID"] {
        let servers = server(json!({"url": provider.url, "oauth": {key: "mine"}})).logins(provider.folder.path());
        // A URL stands for the server that is configured with it.
        holds(servers.login(&provider.url).await.unwrap().url(), &["client_id=mine"]);
    }
}
