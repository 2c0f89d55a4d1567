//! Why a request got no result, in words that hold no secret.

use std::error::Error;
use std::time::Duration;

use rmcp::ServiceError;
use rmcp::service::ClientInitializeError;
use rmcp::transport::streamable_http_client::StreamableHttpError;

use super::connection::{Address, Target};
use super::process::Process;

pub(super) enum Failure {
    /// The server answered, with an error.
    Refused(String),
    /// The session is over.
    Lost(String),
    /// The server wants a token, or a better one. This is its `WWW-Authenticate` header.
    Unauthorized(String),
    /// No answer came in the time that this setting gives.
    Late(&'static str, Duration),
}

impl From<ServiceError> for Failure {
    fn from(error: ServiceError) -> Self {
        if let Some(challenge) = error.auth_challenge() {
            return Self::Unauthorized(challenge.into());
        }
        match error {
            ServiceError::McpError(error) => Self::Refused(format!("{} (error {})", error.message, error.code.0)),
            ServiceError::TransportClosed => Self::closed(),
            ServiceError::TransportSend(error) => Self::Lost(causes(&*error.error)),
            ServiceError::ResponseTooLarge { max_line_length } => {
                Self::Refused(format!("its answer is larger than {} MiB: ask for less", max_line_length >> 20))
            }
            other => Self::Refused(other.to_string()),
        }
    }
}

impl From<ClientInitializeError> for Failure {
    fn from(error: ClientInitializeError) -> Self {
        if let Some(challenge) = error.auth_challenge() {
            return Self::Unauthorized(challenge.into());
        }
        match error {
            ClientInitializeError::ConnectionClosed(_) => Self::closed(),
            ClientInitializeError::TransportError { error, .. } => Self::Lost(causes(&*error.error)),
            other => Self::Lost(other.to_string()),
        }
    }
}

impl From<StreamableHttpError<reqwest::Error>> for Failure {
    fn from(error: StreamableHttpError<reqwest::Error>) -> Self {
        error
            .auth_challenge()
            .map_or_else(|| Self::Lost(causes(&error)), |challenge| Self::Unauthorized(challenge.into()))
    }
}

impl Failure {
    pub fn closed() -> Self {
        Self::Lost("the connection closed".into())
    }

    pub async fn describe(self, target: &Target, process: Option<&Process>) -> String {
        let cause = match (self, &target.address) {
            (Self::Refused(reason), _) => return target.secrets.blank(reason),
            (Self::Lost(cause), Address::Endpoint(endpoint)) => endpoint.without_url(&cause),
            (Self::Lost(cause), Address::Program(_)) => cause,
            (Self::Unauthorized(challenge), _) => demand(target, challenge).await,
            (Self::Late(setting, time), _) => format!("no answer came in {time:?}; its '{setting}' can allow more"),
        };
        let last_words = match process {
            Some(process) => process.last_words(&target.secrets).await,
            None => String::new(),
        };
        format!("{}.{last_words}", target.secrets.blank(cause))
    }
}

async fn demand(target: &Target, challenge: String) -> String {
    let wish = if challenge.contains("insufficient_scope") { "more permission" } else { "authorization" };
    let remedy = match target.auth().filter(|auth| auth.takes_login()) {
        Some(auth) => match auth.note_challenge(challenge).await {
            Ok(()) => auth.advice(&target.name),
            Err(error) => format!("no login can be stored. {error}"),
        },
        None => "put a valid token in its 'headers', or check its 'oauth'".into(),
    };
    format!("it asks for {wish}: {remedy}")
}

/// An error and its sources, each said once.
fn causes(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(error.source(), |&error| error.source()).map(ToString::to_string);
    chain.fold(error.to_string(), |all, cause| if all.contains(&cause) { all } else { format!("{all}: {cause}") })
}
