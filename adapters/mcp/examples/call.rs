//! Lists the tools of the servers in an `mcpServers` file, or calls one: `call FILE [TOOL JSON]`.

use rolecast_core::{Policy, Runtime, ScriptedModel, ToolError, ToolServers};
use rolecast_mcp::McpServers;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), ToolError> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let (file, call) = arguments.split_first().ok_or("usage: call FILE [TOOL JSON]")?;
    let servers = McpServers::from_file(file).map_err(|error| error.to_string())?;
    if let [tool, json] = call {
        let policy = Policy::default().allow(tool)?;
        let runtime = Runtime::builder(ScriptedModel::new([])).servers(servers).policy(policy).build()?;
        println!("{}", runtime.call(tool, json.parse()?).await.map_err(|error| error.to_string())?.content);
    } else {
        for name in servers.names() {
            servers.shared(&name).await?.iter().for_each(|tool| println!("{} {}", tool.name(), tool.spec().parameters));
        }
    }
    Ok(())
}
