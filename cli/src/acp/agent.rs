//! The sessions of one editor.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, UNIX_EPOCH};

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{self, McpServer, SessionId};
use rolecast::host::{HostBuilder, Settings};
use rolecast::{ErrorKind, Faults, lock};
use serde_json::{Map, Value, json};

use super::Connection;
use super::editor::Editor;
use super::session::Session;
use crate::terminal::one_line;

pub struct Agent {
    builder: HostBuilder,
    flags: Settings,
    capabilities: Mutex<schema::ClientCapabilities>,
    sessions: Mutex<HashMap<SessionId, Arc<Session>>>,
}

/// What the three requests that open a session have in common.
pub struct Opening {
    earlier: Option<SessionId>,
    replays: bool,
    folder: PathBuf,
    more_folders: Vec<PathBuf>,
    servers: Vec<McpServer>,
}

impl From<schema::NewSessionRequest> for Opening {
    fn from(
        schema::NewSessionRequest { cwd, additional_directories, mcp_servers, .. }: schema::NewSessionRequest,
    ) -> Self {
        Self { earlier: None, replays: false, folder: cwd, more_folders: additional_directories, servers: mcp_servers }
    }
}

impl From<schema::LoadSessionRequest> for Opening {
    fn from(request: schema::LoadSessionRequest) -> Self {
        let (more_folders, servers) = (request.additional_directories, request.mcp_servers);
        Self { earlier: Some(request.session_id), replays: true, folder: request.cwd, more_folders, servers }
    }
}

impl From<schema::ResumeSessionRequest> for Opening {
    fn from(request: schema::ResumeSessionRequest) -> Self {
        let (more_folders, servers) = (request.additional_directories, request.mcp_servers);
        Self { earlier: Some(request.session_id), replays: false, folder: request.cwd, more_folders, servers }
    }
}

impl Agent {
    pub fn new(builder: HostBuilder, flags: Settings) -> Self {
        Self { builder, flags, capabilities: Mutex::default(), sessions: Mutex::default() }
    }

    pub fn initialize(&self, request: schema::InitializeRequest) -> schema::InitializeResponse {
        *lock(&self.capabilities) = request.client_capabilities;
        let sessions = schema::SessionCapabilities::new()
            .list(schema::SessionListCapabilities::new())
            .resume(schema::SessionResumeCapabilities::new())
            .close(schema::SessionCloseCapabilities::new())
            .additional_directories(schema::SessionAdditionalDirectoriesCapabilities::new());
        let capabilities = schema::AgentCapabilities::new()
            .load_session(true)
            .prompt_capabilities(schema::PromptCapabilities::new().image(true).embedded_context(true))
            .mcp_capabilities(schema::McpCapabilities::new().http(true).sse(true))
            .session_capabilities(sessions);
        let identity = schema::Implementation::new("rolecast", env!("CARGO_PKG_VERSION")).title("Rolecast");
        schema::InitializeResponse::new(ProtocolVersion::V1).agent_capabilities(capabilities).agent_info(identity)
    }

    pub fn open(
        self: &Arc<Self>,
        connection: Connection,
        opening: Opening,
    ) -> impl Future<Output = Result<Arc<Session>, Faults>> + use<> {
        let agent = self.clone();
        async move {
            if let Some(relative) = opening.more_folders.iter().chain([&opening.folder]).find(|it| it.is_relative()) {
                return Err(format!("{} is not an absolute path", relative.display()).into());
            }
            let mut settings = agent.flags.clone();
            settings.add_dir.extend(opening.more_folders);
            for server in opening.servers {
                settings.mcp_servers.extend([server_config(server)?]);
            }
            if let Some(id) = &opening.earlier {
                agent.close(id).await?;
            }
            let editor = Editor::new(connection, lock(&agent.capabilities).clone());
            let builder = agent.builder.clone().workspace(opening.folder).settings(settings);
            let session = Arc::new(Session::open(builder, editor, opening.earlier).await?);
            if opening.replays {
                session.replay().await;
            }
            lock(&agent.sessions).insert(session.id(), session.clone());
            Ok(session)
        }
    }

    pub fn session(&self, id: &SessionId) -> Result<Arc<Session>, Faults> {
        let found = lock(&self.sessions).get(id).cloned();
        found.ok_or_else(|| Faults::new(ErrorKind::NotFound, format!("the session '{id}' is not open: load it first")))
    }

    /// The chats of a folder, whether they were held in an editor or at the terminal.
    pub fn list(
        &self,
        folder: Option<PathBuf>,
    ) -> impl Future<Output = Result<schema::ListSessionsResponse, Faults>> + use<> {
        let builder = folder.into_iter().fold(self.builder.clone(), HostBuilder::workspace).on_notice(|_| {});
        async move {
            let setup = builder.load().await?;
            let mut sessions = Vec::new();
            for chat in setup.list_chats().await? {
                let time = UNIX_EPOCH + Duration::from_millis(chat.updated_ms.unsigned_abs());
                let info =
                    schema::SessionInfo::new(chat.id, setup.workspace()?).title(one_line(&chat.first_prompt, 80));
                sessions.push(info.updated_at(humantime::format_rfc3339_seconds(time).to_string()));
            }
            Ok(schema::ListSessionsResponse::new(sessions))
        }
    }

    pub fn close(&self, id: &SessionId) -> impl Future<Output = Result<schema::CloseSessionResponse, Faults>> + use<> {
        let session = lock(&self.sessions).remove(id);
        async move {
            if let Some(session) = session {
                session.stop().await;
            }
            Ok(schema::CloseSessionResponse::new())
        }
    }

    pub async fn close_all(&self) {
        let sessions = std::mem::take(&mut *lock(&self.sessions));
        futures::future::join_all(sessions.values().map(|session| session.stop())).await;
    }
}

/// The editor's server as an entry of `mcpServers`.
fn server_config(server: McpServer) -> Result<(String, Value), Faults> {
    let remote = |kind: &str, url: String, headers: Vec<schema::HttpHeader>| {
        let headers: Map<_, _> = headers.into_iter().map(|header| (header.name, header.value.into())).collect();
        json!({ "type": kind, "url": url, "headers": headers })
    };
    Ok(match server {
        McpServer::Http(server) => (server.name, remote("http", server.url, server.headers)),
        McpServer::Sse(server) => (server.name, remote("sse", server.url, server.headers)),
        McpServer::Stdio(server) => {
            let env: Map<_, _> =
                server.env.into_iter().map(|variable| (variable.name, variable.value.into())).collect();
            let config =
                json!({ "command": server.command, "args": server.args, "env": env, "cwd": "${workspaceFolder}" });
            (server.name, config)
        }
        _ => return Err("an MCP server has a transport that Rolecast lacks: use stdio, http or sse".into()),
    })
}
