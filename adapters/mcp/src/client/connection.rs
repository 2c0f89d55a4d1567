//! One session with a server, from its handshake to its end.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rmcp::model::{
    ClientCapabilities, ClientConfig, ClientRequest, ElicitRequestParams, ElicitResult, ElicitationCapability,
    ErrorCode, ListToolsRequest, PaginatedRequestParams, ProtocolVersion,
};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, ClientServiceExt, NotificationContext, RequestContext, RunningService,
};
use rmcp::transport::streamable_http_client::StreamableHttpError;
use rmcp::{ClientHandler, ErrorData, RoleClient, ServiceError};
use rolecast_core::{ToolContext, ToolError, lock};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout, timeout_at};

use super::elicit::Requests;
use super::failure::Failure;
use super::form;
use super::http::Endpoint;
use super::listing::Listed;
use super::oauth::Auth;
use super::process::{Process, Program};
use super::secrets::Secrets;

/// A list of tools is kept at least this long, so that a run with many frames does not ask for it in each.
const SHORTEST_LIST_LIFE: Duration = Duration::from_secs(10);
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
    pub name: String,
    pub address: Address,
    pub secrets: Secrets,
    pub start_timeout: Duration,
    pub call_timeout: Duration,
}

impl Target {
    pub fn auth(&self) -> Option<&Arc<Auth>> {
        if let Address::Endpoint(endpoint) = &self.address { endpoint.auth.as_ref() } else { None }
    }
}

#[derive(Default)]
pub(super) struct Listener {
    tools_changed: AtomicBool,
    requests: Requests,
}

impl ClientHandler for Listener {
    fn get_info(&self) -> ClientConfig {
        let mut capabilities = ClientCapabilities::default();
        capabilities.elicitation =
            Some(ElicitationCapability::new().with_form(Default::default()).with_url(Default::default()));
        ClientConfig::new(capabilities, crate::identity())
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn create_elicitation(
        &self,
        form: ElicitRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        Ok(self.requests.show(form).await)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.tools_changed.store(true, Ordering::SeqCst);
    }
}

pub(super) type Service = RunningService<RoleClient, Listener>;

pub(super) struct Connection {
    pub service: Service,
    process: Option<Process>,
    lost: AtomicBool,
    /// From protocol 2026-07-28, a list says how long it holds, and no notification comes.
    list_expires: Mutex<Option<Instant>>,
}

impl Connection {
    /// Errors here and below are ready to show: they hold no secret.
    pub async fn open(target: &Target, deadline: Instant) -> Result<Self, String> {
        let mut process = None;
        let greeted = timeout_at(deadline, async {
            match &target.address {
                Address::Program(program) => greet_program(program, &mut process).await,
                Address::Endpoint(endpoint) => greet_endpoint(endpoint, target.start_timeout / 2).await,
            }
        });
        match greeted.await.unwrap_or(Err(Failure::Late("startTimeout", target.start_timeout))) {
            Ok(service) => Ok(Self { service, process, lost: AtomicBool::new(false), list_expires: Mutex::default() }),
            Err(failure) => Err(failure.describe(target, process.as_ref()).await),
        }
    }

    pub fn is_open(&self) -> bool {
        let exited = self.process.as_ref().is_some_and(Process::has_exited);
        !(exited || self.lost.load(Ordering::SeqCst) || self.service.is_transport_closed())
    }

    pub fn is_list_old(&self) -> bool {
        let has_expired = lock(&self.list_expires).is_some_and(|time| time <= Instant::now());
        has_expired || self.service.service().tools_changed.load(Ordering::SeqCst)
    }

    pub fn has_resources(&self) -> bool {
        self.service.peer_info().is_some_and(|info| info.capabilities.resources.is_some())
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
            let life = page["ttlMs"].as_u64().map(|millis| Duration::from_millis(millis).max(SHORTEST_LIST_LIFE));
            *lock(&self.list_expires) = life.and_then(|life| Instant::now().checked_add(life));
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

    /// Makes a request, and puts the server's forms to the user of the call that `context` is of. The time-out does not
    /// count while they answer. The outer error says that the run now waits for them.
    ///
    /// Dropping the future, as a deadline or a cancelled run does, tells the server to stop.
    pub async fn request<T>(
        &self,
        target: &Target,
        context: Option<&ToolContext>,
        request: impl Future<Output = Result<T, ServiceError>>,
    ) -> Result<Result<T, String>, ToolError> {
        let run = context.map_or("", ToolContext::run_id);
        let (request, mut forms) = self.service.service().requests.watch(run, self.ask(request));
        let mut request = pin!(request);
        let answer = loop {
            let (form, mut reply) = tokio::select! {
                answer = timeout(target.call_timeout, &mut request) => break answer,
                Some(asked) = forms.recv() => asked,
            };
            let Some(context) = context else { continue };
            let form = serde_json::from_str(&target.secrets.blank(json!(form).to_string()))?;
            tokio::select! {
                filled = form::fill(&target.name, &form, context) => drop(reply.send(filled?)),
                () = reply.closed() => {}
            }
        };
        Ok(self.settle(target, answer.unwrap_or(Err(Failure::Late("timeout", target.call_timeout)))).await)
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
        self.lost.fetch_or(matches!(failure, Failure::Lost(_) | Failure::Unauthorized(_)), Ordering::SeqCst);
        Err(failure.describe(target, self.process.as_ref()).await)
    }
}

fn discover() -> ClientLifecycleMode {
    ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] }
}

/// The process is left in `process`, so that a failure can quote it.
async fn greet_program(program: &Program, process: &mut Option<Process>) -> Result<Service, Failure> {
    let mut spawn = || {
        let (started, pipes) = program.spawn().map_err(Failure::Refused)?;
        *process = Some(started);
        Ok::<_, Failure>(pipes)
    };
    // Some programs die of a probe, so the protocol without a handshake is tried second.
    let refusal = match Listener::default().serve_with_lifecycle(spawn()?, ClientLifecycleMode::Initialize).await {
        Err(ClientInitializeError::JsonRpcError(error)) if NO_HANDSHAKE.contains(&error.code) => error,
        greeted => return Ok(greeted?),
    };
    match Listener::default().serve_with_lifecycle(spawn()?, discover()).await {
        // The server knows only the handshake, so its first refusal says what is wrong.
        Err(ClientInitializeError::JsonRpcError(second)) if second.code == ErrorCode::METHOD_NOT_FOUND => {
            Err(ClientInitializeError::JsonRpcError(refusal).into())
        }
        greeted => Ok(greeted?),
    }
}

/// Tries the protocols from the newest. Older servers refuse a probe in many ways, so any failure leads to the next.
async fn greet_endpoint(endpoint: &Endpoint, probe_time: Duration) -> Result<Service, Failure> {
    let client = endpoint.client().map_err(Failure::Refused)?;
    if !endpoint.is_old_sse() {
        let greet = |mode| Listener::default().serve_with_lifecycle(endpoint.transport(client.clone()), mode);
        match timeout(probe_time, greet(discover())).await {
            Ok(Ok(service)) => return Ok(service),
            Ok(Err(error)) if error.is_authorization_required() || is_about_tokens(&error) => return Err(error.into()),
            _ => {}
        }
        match greet(ClientLifecycleMode::Initialize).await {
            Err(error) if endpoint.may_be_old_sse() && !error.is_authorization_required() => {}
            greeted => return Ok(greeted?),
        }
    }
    Ok(Listener::default()
        .serve_with_lifecycle(endpoint.old_sse(client).await?, ClientLifecycleMode::Initialize)
        .await?)
}

/// An authorization server that has refused us is not asked again at once.
fn is_about_tokens(error: &ClientInitializeError) -> bool {
    let ClientInitializeError::TransportError { error, .. } = error else { return false };
    matches!(error.error.downcast_ref(), Some(StreamableHttpError::<reqwest::Error>::Auth(_)))
}
