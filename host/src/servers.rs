//! The configured MCP servers, outside any run.

use std::collections::BTreeMap;

use rolecast_mcp::McpServers;

use crate::Setup;
use crate::error::Result;

/// The folder of the logins, in the home folder.
pub(crate) const LOGINS: &str = "oauth";

impl Setup {
    /// The MCP servers of the configs and of the approved plugins, with the user's logins. None has started.
    pub fn all_mcp_servers(&self) -> Result<McpServers> {
        let mut found = self.discover()?;
        self.with_own_servers(self.consent(&mut found).servers)
    }

    pub(crate) fn with_own_servers(&self, of_plugins: McpServers) -> Result<McpServers> {
        Ok(self.in_workspace(of_plugins.merge(self.mcp_servers()?)).logins(self.home.join(LOGINS)))
    }

    /// An installer blocks, perhaps on a thread of the async runtime, so this has a thread and a runtime of its own.
    pub(crate) fn fetch_mcp_skill(&self, server: &str, skill: &str) -> Result<BTreeMap<String, Vec<u8>>> {
        let fetch = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            runtime.block_on(async { self.all_mcp_servers()?.skill_files(server, skill).await })
        };
        let fetched = std::thread::scope(|scope| scope.spawn(fetch).join());
        fetched.unwrap_or_else(|_| Err("the client has crashed".into())).map_err(|error| error.to_string().into())
    }
}
