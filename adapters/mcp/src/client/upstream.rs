//! One server across its restarts, and its tools as the runtime sees them.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use rmcp::ServiceError;
use rmcp::model::{self, CallToolRequestParams, JsonObject};
use rolecast_core::{Action, Output, Tool, ToolContext, ToolError};
use serde_json::json;
use tokio::sync::Mutex;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::config::{Config, ConfigError, ToolFilter};
use super::connection::{Address, Connection, Service, Target};
use super::http::Endpoint;
use super::listing::Listed;
use super::oauth::{Auth, Logins};
use super::output::{self, cut};
use super::process::Program;
use super::resources;
use super::secrets::Secrets;
use super::template::{Filler, Values};

/// How long a server that never answered is left alone, so that not every frame waits for it.
const REST: Duration = Duration::from_secs(300);
const MAX_DESCRIPTION_BYTES: usize = 8000;

pub(super) struct Upstream {
    pub name: String,
    target: Target,
    filter: ToolFilter,
    state: Mutex<State>,
}

#[derive(Clone)]
struct Running {
    connection: Arc<Connection>,
    tools: Arc<[Listed]>,
}

enum State {
    Stopped,
    Running(Running),
    Failed { error: String, until: Instant },
}

impl Upstream {
    /// `logins` are the user's, for a server that may have them.
    pub fn new(
        config: &Config,
        values: Values,
        workspace: Option<&Path>,
        logins: Option<Logins>,
    ) -> Result<Arc<Self>, ConfigError> {
        if let Some(fault) = &config.unreadable {
            return Err(fault.clone());
        }
        let mut filler = Filler { config, values, workspace, secrets: Secrets::default() };
        let address = match &config.command {
            Some(command) => Address::Program(Program::new(command, &mut filler)?),
            None => Address::Endpoint(Endpoint::new(&mut filler, logins)?),
        };
        let (start_timeout, call_timeout) = (config.start_timeout(), config.call_timeout());
        let target =
            Target { name: config.name.clone(), address, secrets: filler.secrets, start_timeout, call_timeout };
        Ok(Arc::new(Self {
            name: config.name.clone(),
            target,
            filter: config.tool_filter(),
            state: Mutex::new(State::Stopped),
        }))
    }

    /// Each tool keeps the server alive.
    pub async fn tools(self: &Arc<Self>) -> Result<Vec<Tool>, String> {
        let running = self.running(true).await?;
        let instructions = running.connection.instructions().map(|text| {
            let text = self.shown(text.trim());
            Arc::<str>::from(format!("## {0} (the tools mcp__{0}__*)\n\n{text}", self.name))
        });
        let mut taken = HashSet::new();
        let kept = running.tools.iter().enumerate().filter(|(_, listed)| self.filter.keeps(&listed.name));
        let tools = kept.map(|(at, listed)| {
            let mut name = self.full_name(&listed.name);
            while !taken.insert(name.clone()) {
                name += &format!("_{at}");
            }
            match (&listed.tool, &instructions) {
                (Err(fault), _) => Tool::unusable(&name, &self.shown(&format!("{fault}. Tell the server's author"))),
                (Ok(tool), Some(text)) => self.tool(&name, tool).server_instructions(text.clone()),
                (Ok(tool), None) => self.tool(&name, tool),
            }
        });
        let mut tools: Vec<_> = tools.collect();
        if running.connection.has_resources() {
            let make = [(resources::LIST, Self::list_tool as fn(_, &_) -> _), (resources::READ, Self::read_tool)];
            for (own, make) in make.into_iter().filter(|(own, _)| self.filter.keeps(own)) {
                let name = self.full_name(own);
                if !taken.contains(&name) {
                    tools.push(as_servers(make(self, &name)).idempotent());
                }
            }
        }
        Ok(tools)
    }

    /// The name of a tool or a prompt here.
    pub(super) fn full_name(&self, own: &str) -> String {
        // Other characters would mean something in a rule.
        let own = own.replace(|c: char| !c.is_alphanumeric() && !"-_.".contains(c), "_");
        format!("mcp__{}__{own}", self.name)
    }

    pub(super) fn secrets(&self) -> &Secrets {
        &self.target.secrets
    }

    pub(super) fn auth(&self) -> Option<&Arc<Auth>> {
        self.target.auth()
    }

    /// A server's text as a model or a person may see it.
    pub(super) fn shown(&self, text: &str) -> String {
        cut(self.secrets().blank(text.into()), MAX_DESCRIPTION_BYTES)
    }

    fn tool(self: &Arc<Self>, name: &str, listed: &model::Tool) -> Tool {
        let description = self.shown(listed.description.as_deref().unwrap_or_default());
        let schema = serde_json::from_str(&self.secrets().blank(listed.schema_as_json_value().to_string()));
        let schema = schema.unwrap_or_else(|_| json!({"type": "object"}));
        let (upstream, own_name) = (self.clone(), listed.name.clone());
        let prepare = move |arguments: JsonObject| {
            let request = CallToolRequestParams::new(own_name.clone()).with_arguments(arguments);
            let upstream = upstream.clone();
            Ok(Action::new(Vec::new(), move |context| upstream.call(request, context)))
        };
        let tool = as_servers(Tool::guarded_with_schema(name, &description, schema, prepare));
        let reads_only = listed.annotations.as_ref().is_some_and(|hints| hints.read_only_hint == Some(true));
        if reads_only { tool.idempotent() } else { tool.ordered() }
    }

    async fn call(self: Arc<Self>, request: CallToolRequestParams, context: ToolContext) -> Result<Output, ToolError> {
        output::of(self.request(Some(&context), |service| service.call_tool(request).boxed()).await?, self.secrets())
    }

    /// Makes a request, for the call that `context` is of if there is one.
    pub(super) async fn request<T>(
        self: &Arc<Self>,
        context: Option<&ToolContext>,
        send: impl FnOnce(&Service) -> BoxFuture<'_, Result<T, ServiceError>>,
    ) -> Result<T, ToolError> {
        let failed = |error| cut(format!("The MCP server '{}' failed: {error}", self.name), output::MAX_TEXT_BYTES);
        let connection = self.running(false).await.map_err(failed)?.connection;
        Ok(connection.request(&self.target, context, send(&connection.service)).await?.map_err(failed)?)
    }

    /// Starts the server unless it runs. Those who ask meanwhile wait, and share the outcome.
    async fn running(self: &Arc<Self>, wants_list: bool) -> Result<Running, String> {
        // In a task of its own, so that a run which is not being polled cannot keep the lock from other runs.
        let upstream = self.clone();
        let start = AbortOnDropHandle::new(tokio::spawn(async move { upstream.start(wants_list).await }));
        start.await.map_err(|error| error.to_string())?
    }

    async fn start(&self, wants_list: bool) -> Result<Running, String> {
        let asked = Instant::now();
        let mut state = self.state.lock().await;
        let open = match &*state {
            State::Failed { error, until } if asked < *until => return Err(error.clone()),
            State::Running(running) if running.connection.is_open() => Some(running.clone()),
            _ => None,
        };
        let deadline = Instant::now() + self.target.start_timeout;
        let outcome = match open {
            Some(running) if !(wants_list && running.connection.is_list_old()) => return Ok(running),
            // A list that cannot be renewed is no reason to end a session that others are using.
            Some(running) => Ok(self.listed(running.connection.clone(), deadline).await.unwrap_or(running)),
            None => async { self.listed(Connection::open(&self.target, deadline).await?.into(), deadline).await }.await,
        };
        let (outcome, now) = (outcome.map_err(|error| cut(error, MAX_DESCRIPTION_BYTES)), Instant::now());
        *state = match outcome.clone() {
            Ok(running) => State::Running(running),
            Err(error) => State::Failed { error, until: if now < deadline { now } else { now + REST } },
        };
        outcome
    }

    async fn listed(&self, connection: Arc<Connection>, deadline: Instant) -> Result<Running, String> {
        Ok(Running { tools: connection.list(&self.target, deadline).await?.into(), connection })
    }
}

/// Every call asks. It has our own time-outs, which say more than the runtime's and wait for a user who is asked.
fn as_servers(tool: Tool) -> Tool {
    tool.needs_confirmation().timeout(Duration::MAX)
}
