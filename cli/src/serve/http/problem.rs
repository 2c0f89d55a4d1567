//! Errors, in the form that OpenAI's clients read.

use axum::Json;
use axum::body::to_bytes;
use axum::http::StatusCode;
use axum::http::header::{ALLOW, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use rolecast::{ErrorKind, Faults};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub struct Problem {
    pub status: StatusCode,
    kind: ErrorKind,
    message: String,
}

impl Problem {
    pub fn new(kind: ErrorKind, message: impl ToString) -> Self {
        let status = match kind {
            ErrorKind::Invalid | ErrorKind::Overflow => StatusCode::BAD_REQUEST,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::Forbidden => StatusCode::FORBIDDEN,
            ErrorKind::Busy | ErrorKind::Conflict => StatusCode::CONFLICT,
            ErrorKind::RateLimit => StatusCode::TOO_MANY_REQUESTS,
            // It is the provider that refused a key, and not we the token.
            ErrorKind::Auth => StatusCode::BAD_GATEWAY,
            ErrorKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self { status, kind, message: message.to_string() }
    }

    pub fn invalid(message: impl ToString) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub fn to_json(&self) -> Value {
        json!({ "error": { "message": self.message, "type": self.kind, "kind": self.kind } })
    }
}

impl From<Faults> for Problem {
    fn from(faults: Faults) -> Self {
        Self::new(faults.kind(), faults)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, Json(self.to_json())).into_response()
    }
}

/// Gives this form to the refusals of axum itself, as of a query, a path, a body or a method.
pub async fn reword(response: Response) -> Response {
    let is_json = response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind == "application/json");
    if is_json || !response.status().is_client_error() {
        return response;
    }
    let (parts, body) = response.into_parts();
    let text = to_bytes(body, usize::MAX).await.unwrap_or_default();
    let reason = match parts.status {
        StatusCode::METHOD_NOT_ALLOWED => "the route does not take this method".into(),
        _ => String::from_utf8_lossy(&text),
    };
    let problem = Problem { status: parts.status, ..Problem::invalid(format!("{reason}: see /openapi.json")) };
    let mut reworded = problem.into_response();
    reworded.headers_mut().extend(parts.headers.get(ALLOW).map(|methods| (ALLOW, methods.clone())));
    reworded
}

/// Reads a request's body, which may be empty if nothing in it is required.
pub fn read<T: DeserializeOwned>(body: &str) -> Result<T, Problem> {
    crate::serve::messages::read(if body.trim().is_empty() { "{}" } else { body }).map_err(Problem::invalid)
}
