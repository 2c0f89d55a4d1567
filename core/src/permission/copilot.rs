//! The tool names in the agent files of GitHub Copilot and VS Code.

const SEARCH: &[&str] = &["read", "grep", "glob", "ls"];
const EDIT: &[&str] = &["edit", "write", "patch"];

/// A tool may also be written after its set, as in `edit/editFiles`.
const TOOLS: [(&[&str], &[&str]); 12] = [
    (&["search", "codebase"], SEARCH),
    (&["textSearch", "usages"], &["grep"]),
    (&["fileSearch", "findTestFiles"], &["glob"]),
    (&["listDirectory"], &["ls"]),
    (&["readFile", "view"], &["read"]),
    (&["editFiles"], EDIT),
    (&["createFile"], &["write"]),
    (&["execute", "runCommands", "runInTerminal", "terminalCommand", "powershell"], &["bash"]),
    (&["fetch"], &["web_fetch"]),
    (&["web"], &["web_fetch", "web_search"]),
    (&["websearch"], &["web_search"]),
    (&["runSubagent", "custom-agent"], &["task"]),
];
const SETS: [&str; 7] = ["agent", "edit", "execute", "read", "runCommands", "search", "web"];

/// The rules that stand for a tool of a Copilot agent, or none. `SERVER/TOOL` counts for these MCP `servers`.
pub fn copilot_equivalents(name: &str, servers: &[String]) -> Vec<String> {
    let tool = match name.split_once('/') {
        Some((server, tool)) if servers.iter().any(|known| known == server) => {
            return vec![format!("mcp__{server}__{tool}")];
        }
        Some((set, tool)) if SETS.contains(&set) => tool,
        _ => name,
    };
    let found = TOOLS.iter().find(|(names, _)| names.iter().any(|name| name.eq_ignore_ascii_case(tool)));
    found.into_iter().flat_map(|(_, ours)| ours.iter().map(|tool| tool.to_string())).collect()
}
