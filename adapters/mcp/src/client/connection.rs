//! One session with a server, from its handshake to its end.

use std::error::Error;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, CallToolResult, ClientConfig, ClientRequest, ErrorCode, ListToolsRequest,
    PaginatedRequestParams, ProtocolVersion,
};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, ClientServiceExt, NotificationContext, RunningService,
};
use rmcp::{ClientHandler, ErrorData, RoleClient, ServiceError};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout, timeout_at};

use super::http::Endpoint;
use super::listing::Listed;
use super::process::{Process, Program};
use super::secrets::Secrets;

const MAX_PAGES: usize = 1000;
/// How servers of the protocol without a handshake refuse one.
const NO_HANDSHAKE: [ErrorCode; 6] = [
    ErrorCode::UNSUPPORTED_PROTOCOL_VERSION,
    ErrorCode::METHOD_NOT_FOUND,
    ErrorCode::HEADER_MISMATCH,
    ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY,
    ErrorCode::INVALID_PARAMS,
    ErrorCode::INVALID_REQUEST,
];

pub(super) enum Address {
    Program(Program),
    Endpoint(Endpoint),
}

/// All that it takes to reach a server, with its variables filled in.
pub(super) struct Target {
    pub address: Address,
    pub secrets: Secrets,
    pub start_timeout: Duration,
    pub call_timeout: Duration,
}

/// Why a request got no result.
enum Failure {
    /// The server answered, with an error.
    Refused(String),
    /// The session is over.
    Lost(String),
    /// No answer came in the time that this setting gives.
    Late(&'static str, Duration),
}

impl From<ServiceError> for Failure {
    fn from(error: ServiceError) -> Self {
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
        match error {
            _ if error.is_authorization_required() => {
                Self::Lost("it asks for authorization: put a valid token in its 'headers'".into())
            }
            ClientInitializeError::ConnectionClosed(_) => Self::closed(),
            ClientInitializeError::TransportError { error, .. } => Self::Lost(causes(&*error.error)),
            other => Self::Lost(other.to_string()),
        }
    }
}

impl Failure {
    fn closed() -> Self {
        Self::Lost("the connection closed".into())
    }

    async fn describe(self, target: &Target, process: Option<&Process>) -> String {
        let cause = match (self, &target.address) {
            (Self::Refused(reason), _) => return target.secrets.blank(reason),
            (Self::Lost(cause), Address::Endpoint(endpoint)) => endpoint.without_url(&cause),
            (Self::Lost(cause), Address::Program(_)) => cause,
            (Self::Late(setting, time), _) => format!("no answer came in {time:?}; its '{setting}' can allow more"),
        };
        let last_words = match process {
            Some(process) => process.last_words(&target.secrets).await,
            None => String::new(),
        };
        format!("{}.{last_words}", target.secrets.blank(cause))
    }
}

/// An error and its sources, each said once.
fn causes(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(error.source(), |&error| error.source()).map(ToString::to_string);
    chain.fold(error.to_string(), |all, cause| if all.contains(&cause) { all } else { format!("{all}: {cause}") })
}

#[derive(Default)]
struct Listener {
    tools_changed: AtomicBool,
}

impl ClientHandler for Listener {
    fn get_info(&self) -> ClientConfig {
        ClientConfig::new(Default::default(), crate::identity())
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.tools_changed.store(true, Ordering::SeqCst);
    }
}

type Service = RunningService<RoleClient, Listener>;

pub(super) struct Connection {
    service: Service,
    process: Option<Process>,
    lost: AtomicBool,
}

impl Connection {
    /// Errors here and below are ready to show: they hold no secret.
    pub async fn open(target: &Target, deadline: Instant) -> Result<Self, String> {
        let mut process = None;
        let greeted = timeout_at(deadline, async {
            // Most servers need the handshake, and some die of a probe, so the protocol without one is tried second.
            match greet(target, ClientLifecycleMode::Initialize, &mut process).await? {
                Err(ClientInitializeError::JsonRpcError(error)) if NO_HANDSHAKE.contains(&error.code) => {
                    let discover = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
                    greet(target, discover, &mut process).await?.map_err(|second| match second {
                        // The server knows only the handshake, so its first refusal says what is wrong.
                        ClientInitializeError::JsonRpcError(second) if second.code == ErrorCode::METHOD_NOT_FOUND => {
                            ClientInitializeError::JsonRpcError(error).into()
                        }
                        second => second.into(),
                    })
                }
                greeted => Ok(greeted?),
            }
        });
        match greeted.await.unwrap_or(Err(Failure::Late("startTimeout", target.start_timeout))) {
            Ok(service) => Ok(Self { service, process, lost: AtomicBool::new(false) }),
            Err(failure) => Err(failure.describe(target, process.as_ref()).await),
        }
    }

    pub fn is_open(&self) -> bool {
        let exited = self.process.as_ref().is_some_and(Process::has_exited);
        !(exited || self.lost.load(Ordering::SeqCst) || self.service.is_transport_closed())
    }

    pub fn tools_changed(&self) -> bool {
        self.service.service().tools_changed.load(Ordering::SeqCst)
    }

    pub async fn list(&self, target: &Target, deadline: Instant) -> Result<Vec<Listed>, String> {
        self.service.service().tools_changed.store(false, Ordering::SeqCst);
        if self.service.peer_info().is_some_and(|info| info.capabilities.tools.is_none()) {
            return Ok(Vec::new());
        }
        let listed = timeout_at(deadline, self.ask(self.list_pages())).await;
        let listed = listed.unwrap_or(Err(Failure::Late("startTimeout", target.start_timeout)));
        Ok(self.settle(target, listed).await?.into_iter().map(Listed::read).collect())
    }

    /// The entries as JSON, since rmcp's own listing fails as a whole if one is faulty.
    async fn list_pages(&self) -> Result<Vec<Value>, ServiceError> {
        let mut entries = Vec::new();
        let mut cursor = None;
        for _ in 0..MAX_PAGES {
            let request = ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
            let page = json!(self.service.send_request(ClientRequest::ListToolsRequest(request)).await?);
            entries.extend_from_slice(page["tools"].as_array().ok_or(ServiceError::UnexpectedResponse)?);
            cursor = page["nextCursor"].as_str().filter(|next| !next.is_empty()).map(String::from);
            if cursor.is_none() {
                return Ok(entries);
            }
        }
        Err(ServiceError::McpError(ErrorData::internal_error("its list of tools does not end", None)))
    }

    pub fn instructions(&self) -> Option<String> {
        self.service.peer_info()?.instructions.clone().filter(|text| !text.trim().is_empty())
    }

    /// Dropping the future, as a deadline or a cancelled run does, tells the server to stop.
    pub async fn call(&self, target: &Target, request: CallToolRequestParams) -> Result<CallToolResult, String> {
        let answered = timeout(target.call_timeout, self.ask(self.service.call_tool(request))).await;
        self.settle(target, answered.unwrap_or(Err(Failure::Late("timeout", target.call_timeout)))).await
    }

    async fn ask<T>(&self, request: impl Future<Output = Result<T, ServiceError>>) -> Result<T, Failure> {
        let Some(process) = &self.process else { return Ok(request.await?) };
        tokio::select! {
            biased;
            answer = request => Ok(answer?),
            () = process.gone() => Err(Failure::closed()),
        }
    }

    async fn settle<T>(&self, target: &Target, outcome: Result<T, Failure>) -> Result<T, String> {
        let failure = match outcome {
            Ok(value) => return Ok(value),
            Err(failure) => failure,
        };
        self.lost.fetch_or(matches!(failure, Failure::Lost(_)), Ordering::SeqCst);
        Err(failure.describe(target, self.process.as_ref()).await)
    }
}

/// The process is left in `process`, so that a failure can quote it.
async fn greet(
    target: &Target,
    mode: ClientLifecycleMode,
    process: &mut Option<Process>,
) -> Result<Result<Service, ClientInitializeError>, Failure> {
    Ok(match &target.address {
        Address::Program(program) => {
            let (started, pipes) = program.spawn().map_err(Failure::Refused)?;
            *process = Some(started);
            Listener::default().serve_with_lifecycle(pipes, mode).await
        }
        Address::Endpoint(endpoint) => {
            Listener::default().serve_with_lifecycle(endpoint.transport().map_err(Failure::Refused)?, mode).await
        }
    })
}
