//! One server across its restarts, and its tools as the runtime sees them.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{self, CallToolRequestParams, JsonObject};
use rolecast_core::{Action, Output, Tool, ToolError};
use serde_json::json;
use tokio::sync::Mutex;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::config::{Config, ConfigError, ToolFilter};
use super::connection::{Address, Connection, Target};
use super::http::Endpoint;
use super::listing::Listed;
use super::output::{self, cut};
use super::process::Program;
use super::secrets::Secrets;
use super::template::{Filler, Values};

/// How long a server that never answered is left alone, so that not every frame waits for it.
const REST: Duration = Duration::from_secs(300);
/// Keeps the runtime's own time-out behind ours, which say more.
const MARGIN: Duration = Duration::from_secs(10);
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
    pub fn new(config: &Config, values: Values, workspace: Option<&Path>) -> Result<Arc<Self>, ConfigError> {
        if let Some(fault) = &config.unreadable {
            return Err(fault.clone());
        }
        let mut filler = Filler { config, values, workspace, secrets: Secrets::default() };
        let address = match &config.command {
            Some(command) => Address::Program(Program::new(command, &mut filler)?),
            None => Address::Endpoint(Endpoint::new(&mut filler)?),
        };
        let (start_timeout, call_timeout) = (config.start_timeout(), config.call_timeout());
        let target = Target { address, secrets: filler.secrets, start_timeout, call_timeout };
        Ok(Arc::new(Self {
            name: config.name.clone(),
            target,
            filter: config.tool_filter(),
            state: Mutex::new(State::Stopped),
        }))
    }

    /// Each tool keeps the server alive.
    pub async fn tools(self: &Arc<Self>) -> Result<Vec<Tool>, String> {
        let running = self.running().await?;
        let instructions = running.connection.instructions().map(|text| {
            let text = self.shown(text.trim());
            Arc::<str>::from(format!("## {0} (the tools mcp__{0}__*)\n\n{text}", self.name))
        });
        let mut taken = HashSet::new();
        let kept = running.tools.iter().enumerate().filter(|(_, listed)| self.filter.keeps(&listed.name));
        let tools = kept.map(|(at, listed)| {
            // Other characters would mean something in a rule.
            let own = listed.name.replace(|c: char| !c.is_alphanumeric() && !"-_.".contains(c), "_");
            let mut name = format!("mcp__{}__{own}", self.name);
            while !taken.insert(name.clone()) {
                name += &format!("_{at}");
            }
            match (&listed.tool, &instructions) {
                (Err(fault), _) => Tool::unusable(&name, &self.shown(&format!("{fault}. Tell the server's author"))),
                (Ok(tool), Some(text)) => self.tool(&name, tool).server_instructions(text.clone()),
                (Ok(tool), None) => self.tool(&name, tool),
            }
        });
        Ok(tools.collect())
    }

    /// A server's text as a model or a person may see it.
    fn shown(&self, text: &str) -> String {
        cut(self.target.secrets.blank(text.into()), MAX_DESCRIPTION_BYTES)
    }

    fn tool(self: &Arc<Self>, name: &str, listed: &model::Tool) -> Tool {
        let Target { secrets, start_timeout, call_timeout, .. } = &self.target;
        let description = self.shown(listed.description.as_deref().unwrap_or_default());
        let schema = serde_json::from_str(&secrets.blank(listed.schema_as_json_value().to_string()));
        let schema = schema.unwrap_or_else(|_| json!({"type": "object"}));
        let (upstream, own_name) = (self.clone(), listed.name.clone());
        let prepare = move |arguments: JsonObject| {
            let request = CallToolRequestParams::new(own_name.clone()).with_arguments(arguments);
            let upstream = upstream.clone();
            Ok(Action::new(Vec::new(), move |_| upstream.call(request)))
        };
        let tool = Tool::guarded_with_schema(name, &description, schema, prepare)
            .needs_confirmation()
            .timeout(*start_timeout + *call_timeout + MARGIN);
        let reads_only = listed.annotations.as_ref().is_some_and(|hints| hints.read_only_hint == Some(true));
        if reads_only { tool.idempotent() } else { tool.ordered() }
    }

    async fn call(self: Arc<Self>, request: CallToolRequestParams) -> Result<Output, ToolError> {
        let failed = |error| cut(format!("The MCP server '{}' failed: {error}", self.name), output::MAX_TEXT_BYTES);
        let connection = self.running().await.map_err(failed)?.connection;
        output::of(connection.call(&self.target, request).await.map_err(failed)?, &self.target.secrets)
    }

    /// Starts the server unless it runs. Those who ask meanwhile wait, and share the outcome.
    async fn running(self: &Arc<Self>) -> Result<Running, String> {
        // In a task of its own, so that a run which is not being polled cannot keep the lock from other runs.
        let upstream = self.clone();
        let start = AbortOnDropHandle::new(tokio::spawn(async move { upstream.start().await }));
        start.await.map_err(|error| error.to_string())?
    }

    async fn start(&self) -> Result<Running, String> {
        let asked = Instant::now();
        let mut state = self.state.lock().await;
        let open = match &*state {
            State::Failed { error, until } if asked < *until => return Err(error.clone()),
            State::Running(running) if running.connection.is_open() => Some(running.clone()),
            _ => None,
        };
        let deadline = Instant::now() + self.target.start_timeout;
        let outcome = match open {
            Some(running) if !running.connection.tools_changed() => return Ok(running),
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
