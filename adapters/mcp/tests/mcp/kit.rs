use std::process::Command;
use std::time::Duration;

use rolecast_core::{Policy, Runtime, RuntimeBuilder, ScriptedModel, ToolServers};
use rolecast_mcp::McpServers;
use serde_json::{Value, json};
use tempfile::TempDir;

/// Cargo sets `CARGO_PKG_NAME` to this for tests, which gives them a variable without changing the environment.
pub const VARIABLE_VALUE: &str = env!("CARGO_PKG_NAME");

/// The server of `fake.sh`, and the folder in which it notes what happens to it.
pub struct Fake {
    pub folder: TempDir,
    pub config: Value,
}

impl Fake {
    pub fn new(mode: &str) -> Self {
        let (folder, script) = (TempDir::new().unwrap(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mcp/fake.sh"));
        Self { config: json!({"command": "sh", "args": [script, folder.path(), mode]}), folder }
    }

    pub fn with(mut self, key: &str, value: Value) -> Self {
        self.config[key] = value;
        self
    }

    pub fn servers(&self) -> McpServers {
        server(self.config.clone())
    }

    pub fn runtime(&self) -> Runtime {
        allowing(self.servers())
    }

    pub fn noted(&self, file: &str) -> Vec<String> {
        std::fs::read_to_string(self.folder.path().join(file)).unwrap_or_default().lines().map(Into::into).collect()
    }

    pub async fn receives(&self, text: &str) {
        eventually(text, || self.noted("requests").iter().any(|line| line.contains(text))).await;
    }

    pub async fn is_gone(&self) {
        let ids = [self.noted("starts"), self.noted("grandchild")].concat();
        assert!(!ids.is_empty());
        eventually("the end of the server", || !ids.iter().any(|id| is_running(id))).await;
    }
}

/// One server, named `it`.
pub fn server(config: Value) -> McpServers {
    McpServers::from_value(json!({"it": config}), "test").unwrap()
}

pub fn builder(model: ScriptedModel) -> RuntimeBuilder {
    Runtime::builder(model).policy(Policy::default().allow("mcp__it").unwrap())
}

pub fn allowing(servers: McpServers) -> Runtime {
    builder(ScriptedModel::new([])).servers(servers).build().unwrap()
}

pub async fn call(runtime: &Runtime, tool: &str, arguments: Value) -> Result<String, String> {
    let result = runtime.call(format!("mcp__it__{tool}"), arguments).finish().await.unwrap();
    let content = result.content.clone();
    result.done().map(|result| result.content).map_err(|_| content)
}

pub async fn start_error(servers: &McpServers) -> String {
    servers.shared("it").await.unwrap_err().to_string()
}

#[track_caller]
pub fn holds(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "{part:?} is not in {text:?}"));
}

pub async fn eventually(what: &str, happened: impl Fn() -> bool) {
    for _ in 0..1200 {
        if happened() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    panic!("still waiting for {what}");
}

pub fn is_running(id: &str) -> bool {
    let state = Command::new("ps").args(["-o", "stat=", "-p", id]).output().unwrap().stdout;
    state.trim_ascii().first().is_some_and(|state| *state != b'Z')
}

/// Serves the routes on loopback, and gives their origin.
pub async fn listen(routes: impl FnOnce(&str) -> axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes(&origin)).into_future());
    origin
}
