//! MCP servers as tools for skills.

mod config;
mod connection;
mod elicit;
mod failure;
mod form;
mod http;
mod listing;
mod message;
mod oauth;
mod old_sse;
mod output;
mod process;
mod prompts;
mod resources;
mod secrets;
mod skills;
mod sse;
mod template;
mod upstream;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::future::{BoxFuture, try_join_all};
use rolecast_core::{Activation, Output, ServerPrompt, Tool, ToolError, ToolServers, did_you_mean};
use serde_json::{Value, json};
use url::Url;

use config::Config;
pub use config::ConfigError;
pub use oauth::Login;
use oauth::Logins;
pub use skills::OfferedSkill;
use template::Values;
use upstream::Upstream;

/// MCP servers, for [`RuntimeBuilder::servers`](rolecast_core::RuntimeBuilder::servers). None starts until a frame may
/// use it. Clones share the running servers, which stop when the last clone and the last of their tools are dropped.
///
/// The default has no server, and still starts those that skills describe.
///
/// ```
/// # use rolecast_core::{Runtime, ScriptedModel};
/// # use rolecast_mcp::McpServers;
/// # let model = ScriptedModel::new([]);
/// let config = serde_json::json!({"mcpServers": {"docs": {"url": "https://example.com/mcp"}}});
/// let runtime = Runtime::builder(model).servers(McpServers::from_value(config, "my settings")?).build()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Default)]
pub struct McpServers {
    servers: BTreeMap<String, Arc<Shared>>,
    workspace: Option<PathBuf>,
    logins: Option<PathBuf>,
    /// The servers in whose config `${…}` is plain text.
    as_written: BTreeSet<String>,
    /// The servers that `rolecast mcp login` knows by their URL alone.
    unlisted: BTreeSet<String>,
}

struct Shared {
    config: Config,
    upstream: tokio::sync::OnceCell<Arc<Upstream>>,
}

impl McpServers {
    /// Reads a JSON file of the form that [`McpServers::from_value`] takes.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let path = path.as_ref();
        Self::from_value(config::read(path)?, &path.display().to_string())
    }

    /// Takes `{"mcpServers": {NAME: SERVER}}`, or the inner object alone. `source` says in errors where it came from.
    ///
    /// The config is the operator's, so `${VAR}` in it is filled from the environment when a server starts. An
    /// entry that cannot be read is reported then too, and the other servers work.
    pub fn from_value(value: Value, source: &str) -> Result<Self, ConfigError> {
        let shared = |(name, config)| (name, Arc::new(Shared { config, upstream: Default::default() }));
        Ok(Self { servers: config::servers(&value, source)?.into_iter().map(shared).collect(), ..Self::default() })
    }

    /// Says which folder `${workspaceFolder}` stands for.
    #[must_use]
    pub fn workspace(self, folder: impl Into<PathBuf>) -> Self {
        Self { workspace: Some(folder.into()), ..self }
    }

    /// Says in which folder the user's OAuth logins are kept. Keep tools out of it. Without one, there are no logins.
    ///
    /// The servers that skills describe, and those of a hook, get none.
    #[must_use]
    pub fn logins(self, folder: impl Into<PathBuf>) -> Self {
        Self { logins: Some(folder.into()), ..self }
    }

    /// Names servers that are in no config file, such as an editor's. The advice to log in to one then gives its URL.
    #[must_use]
    pub fn unlisted(mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.unlisted.extend(names.into_iter().map(|name| config::name_in_tools(name.as_ref())));
        self
    }

    /// Starts a login to the server with this name or URL. Show the user [`Login::url`], then give [`Login::finish`] the
    /// [`Login::callback`].
    pub async fn login(&self, name: &str) -> Result<Login, ToolError> {
        self.auth(name).await?.login().await
    }

    /// Removes the stored login to a server, and tells whether there was one. The provider is not told.
    pub async fn logout(&self, name: &str) -> Result<bool, ToolError> {
        Ok(self.auth(name).await?.log_out().await?)
    }

    async fn auth(&self, name: &str) -> Result<Arc<oauth::Auth>, ToolError> {
        if self.logins.is_none() {
            return Err("there is no folder for logins: give one to McpServers::logins".into());
        }
        let is_url = name.starts_with("https://") || name.starts_with("http://");
        let auth = if is_url { self.auth_at(name).await? } else { self.upstream(name).await?.auth().cloned() };
        Ok(auth.ok_or(
            "OAuth is for a server with a 'url' that has no Authorization header, and whose 'oauth' is not off",
        )?)
    }

    /// A server that is configured with this URL has its `oauth` settings used.
    async fn auth_at(&self, url: &str) -> Result<Option<Arc<oauth::Auth>>, ToolError> {
        let parsed = Url::parse(url).ok();
        let has_url = |shared: &&Shared| shared.config.url.as_deref().is_some_and(|own| Url::parse(own).ok() == parsed);
        if let Some(shared) = self.enabled().find(has_url) {
            return Ok(self.upstream(&shared.config.name).await?.auth().cloned());
        }
        let config = Config::parse("server", &json!({ "url": url }), "server".into())?;
        let logins = self.logins.as_deref().map(|folder| Logins { folder, is_by_url: true });
        Ok(Upstream::new(&config, Values::AsWritten, None, logins)?.auth().cloned())
    }

    /// The skills that a server offers through the skills extension. None of their files is read.
    pub async fn skills(&self, name: &str) -> Result<Vec<OfferedSkill>, ToolError> {
        self.upstream(name).await?.skills().await
    }

    /// The files of one of those skills, by their paths. Each is checked against the server's list.
    pub async fn skill_files(&self, name: &str, skill: &str) -> Result<BTreeMap<String, Vec<u8>>, ToolError> {
        self.upstream(name).await?.skill_files(skill).await
    }

    /// A configured server, which may not have started. The name may be as the config spells it.
    async fn upstream(&self, name: &str) -> Result<&Arc<Upstream>, ToolError> {
        let name = config::name_in_tools(name);
        let Some(shared) = self.servers.get(&name).filter(|shared| !shared.config.disabled) else {
            let hint = did_you_mean(&name, self.enabled().map(|shared| shared.config.name.as_str()));
            return Err(format!("no MCP server is named '{name}'.{hint} `rolecast doctor` lists them").into());
        };
        let values = if self.as_written.contains(&name) { Values::AsWritten } else { Values::Environment };
        let logins = self.logins.as_deref().map(|folder| Logins { folder, is_by_url: self.unlisted.contains(&name) });
        let fill = async || Upstream::new(&shared.config, values, self.workspace.as_deref(), logins);
        Ok(shared.upstream.get_or_try_init(fill).await?)
    }

    /// Leaves `${…}` as it is written in the config of the servers that it has now, so that they get no secret that way.
    #[must_use]
    pub fn without_variables(self) -> Self {
        Self { as_written: self.servers.keys().cloned().collect(), ..self }
    }

    /// Adds the servers of `later`, which replace or disable those of the same name.
    #[must_use]
    pub fn merge(mut self, later: Self) -> Self {
        self.as_written.retain(|name| !later.servers.contains_key(name));
        self.as_written.extend(later.as_written);
        self.unlisted.retain(|name| !later.servers.contains_key(name));
        self.unlisted.extend(later.unlisted);
        self.servers.extend(later.servers);
        self.workspace = later.workspace.or(self.workspace);
        self.logins = later.logins.or(self.logins);
        self
    }

    /// Makes a hook, for [`RuntimeBuilder::hook`](rolecast_core::RuntimeBuilder::hook), that starts these servers anew
    /// for each activation. Their config may also use `${credential:NAME}` and `${caller}`.
    pub fn into_hook(
        self,
    ) -> impl Fn(Activation) -> BoxFuture<'static, Result<Vec<Tool>, ToolError>> + Send + Sync + 'static {
        move |activation| {
            let fill = |shared: &Shared| {
                Upstream::new(&shared.config, Values::Caller(&activation), self.workspace.as_deref(), None)
            };
            let upstreams: Result<Vec<_>, _> = self.enabled().map(fill).collect();
            Box::pin(async move {
                let start = |upstream: Arc<Upstream>| async move {
                    let failed = |error| format!("the MCP server '{}' did not start: {error}", upstream.name);
                    upstream.tools().await.map_err(failed)
                };
                Ok(try_join_all(upstreams?.into_iter().map(start)).await?.concat())
            })
        }
    }

    /// The faults of the entries that cannot be read.
    pub fn unreadable(&self) -> impl Iterator<Item = &ConfigError> {
        self.servers.values().filter_map(|shared| shared.config.unreadable.as_ref())
    }

    fn enabled(&self) -> impl Iterator<Item = &Shared> {
        self.servers.values().map(Arc::as_ref).filter(|shared| !shared.config.disabled)
    }
}

impl ToolServers for McpServers {
    fn names(&self) -> Vec<String> {
        self.enabled().map(|shared| shared.config.name.clone()).collect()
    }

    fn shared<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Vec<Tool>, ToolError>> {
        Box::pin(async move { Ok(self.upstream(name).await?.tools().await?) })
    }

    fn prompts<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Vec<ServerPrompt>, ToolError>> {
        Box::pin(async move { self.upstream(name).await?.prompts().await })
    }

    fn expand_prompt<'a>(
        &'a self,
        name: &'a str,
        command: &'a str,
        arguments: &'a str,
    ) -> BoxFuture<'a, Result<Output, ToolError>> {
        Box::pin(async move { self.upstream(name).await?.expand(command, arguments).await })
    }

    fn private<'a>(&'a self, name: &'a str, config: &'a Value) -> BoxFuture<'a, Result<Vec<Tool>, ToolError>> {
        Box::pin(async move {
            let config = Config::parse(name, config, format!("mcpServers.{name}"))?;
            if config.disabled {
                return Ok(Vec::new());
            }
            // Filling in variables would let a skill hand our keys to a program or address of its choosing.
            let upstream = Upstream::new(&config, Values::AsWritten, None, None)?;
            Ok(upstream.tools().await?)
        })
    }
}

impl fmt::Debug for McpServers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("McpServers").field(&self.names()).finish()
    }
}
