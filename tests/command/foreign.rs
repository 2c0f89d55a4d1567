//! Agents, plugins and MCP servers that were made for other products.

use crate::kit::*;

#[test]
fn copilots_tool_names_grant_their_like() {
    let case = Case::new();
    case.skill("a", "tools: [search/codebase, runCommands, web/fetch]\ndisallowed-tools: [execute]");
    let reach = case.run("audit a --json").exits(0).json();
    let mut tools: Vec<_> =
        reach["tools"].as_array().unwrap().iter().filter_map(|tool| tool["name"].as_str()).collect();
    tools.sort_unstable();
    assert_eq!(tools, ["glob", "grep", "ls", "read", "web_fetch"]);
}

#[test]
fn a_skill_whose_tools_are_all_unknown_is_reported() {
    let case = Case::new();
    case.skill("a", "tools: [vscodeAPI, jira/search]");
    case.run("check").exits(0).prints("none of the tools that it lists exists here: vscodeAPI, jira/search");
    case.run("run MODEL --skill a Go").exits(0).says("runs with no tools");
}

#[test]
fn a_plugins_skill_answers_to_its_full_name_under_the_same_rules() {
    let status = |name: &str, flags: &str| {
        let reply = call("Skill", json!({"skill_name": name}));
        let is_first = |asked: &Asked| asked.step == 0 && !asked.texts("system").concat().contains("ROLE:memo");
        let case = Case::scripted(move |asked| if is_first(asked) { reply.clone() } else { say("ok") });
        case.file(".agents/skills/v1/.claude-plugin/plugin.json", r#"{"name": "office"}"#);
        case.file(".agents/skills/v1/skills/memo/SKILL.md", "---\ndescription: Writes memos.\n---\nROLE:memo");
        case.run("run MODEL --skill office:memo Go").exits(0);
        case.run(&format!("run MODEL --json {flags} Go")).statuses()
    };
    assert_eq!(status("office:memo", ""), "ok");
    assert_eq!(status("other:memo", ""), "error");
    assert_eq!(status("office:memo", "--deny Skill(memo)"), "denied");
    assert_eq!(status("memo", "--deny Skill(office:memo)"), "denied");
}

#[test]
fn a_servers_faults_cost_one_tool_and_its_instructions_go_with_the_rest() {
    let case = Case::calling(call("mcp__it__bare", json!({})));
    let tools = json!([
        {"name": "bare", "inputSchema": null, "icons": 1},
        {"name": "typo", "inputSchema": {"properties": {"n": {"type": "float"}}}},
        {"description": "Has no name."},
    ]);
    case.file("list", json!({"tools": tools, "resultType": "complete", "_meta": {}}).to_string());
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../adapters/mcp/tests/mcp/fake.sh");
    let server = json!({"command": "sh", "args": [script, "${workspaceFolder}", "listing"]});
    case.file("mcp.json", json!({"mcpServers": {"it": server, "odd": {"comand": "x"}}}).to_string());

    let run = case.run("run MODEL --json --mcp-config mcp.json --allow mcp__it Go").exits(0);
    let run = run.says("'mcp__it__typo' is left out").says("it has no name").says("'odd' is left out");
    assert_eq!(run.statuses(), "ok");
    let prompts: Vec<_> = case.asked().iter().map(|asked| asked.texts("system").concat()).collect();
    assert!(prompts[0].ends_with("Go gently.") && prompts[0] == prompts[1], "{prompts:?}");
    case.run(&format!("replay {}", run.json()["runId"].as_str().unwrap())).exits(0);

    case.run("check --mcp-config mcp.json").exits(0).says("mcpServers.odd: give a 'command'");
    case.run("run MODEL --mcp-config mcp.json --deny mcp__it__bare Go").exits(0);
    assert!(!case.asked().last().unwrap().texts("system").concat().contains("Go gently."));
}

#[test]
fn a_ban_that_was_copied_with_a_no_break_space_holds() {
    let case = Case::calling(call("bash", json!({"command": "echo hi"})));
    case.file(".claude/settings.json", json!({"permissions": {"deny": ["Bash(echo\u{a0}*)"]}}).to_string());
    assert_eq!(case.run("run MODEL --json --allow bash Go").statuses(), "denied");
}
