//! The command as a client of MCP servers: many tools, prompts, skills and logins.

use crate::kit::*;

pub const FAKE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../adapters/mcp/tests/mcp/fake.sh");

fn configure(case: &Case, mode: &str) {
    case.file("mcp.json", json!({ "it": { "command": "sh", "args": [FAKE, case.workspace, mode] } }).to_string());
}

/// A server with this many tools, of the size that real ones have.
fn with_tools(case: Case, count: usize) -> Case {
    let things = ["issue", "branch", "comment", "label", "release"];
    let tool = |n: usize| {
        let (verb, thing) = (["list", "create", "update", "delete"][n % 4], things[n / 4 % 5]);
        let field = |text: &str| json!({ "type": "string", "description": text });
        let fields = json!({ "owner": field("The project's owner."), "filter": field("Which items to work on.") });
        let description = format!("Can {verb} each {thing} of project {}, and gives the result as JSON.", n / 20);
        let name = format!("{verb}_{thing}s_{}", n / 20);
        json!({ "name": name, "description": description, "inputSchema": { "type": "object", "properties": fields } })
    };
    case.file("list", json!({ "tools": (0..count).map(tool).collect::<Vec<_>>() }).to_string());
    configure(&case, "listing");
    case
}

const RUN: &str = "run MODEL --json --mcp-config mcp.json --allow mcp__it";

#[test]
fn five_hundred_tools_cost_no_more_than_twenty() {
    let bytes = |count, flags: &str| {
        let case = with_tools(Case::new(), count);
        case.run(&format!("{RUN} {flags} Go")).exits(0);
        case.asked()[0].body.to_string().len()
    };
    let (none, twenty, many, listed) = (bytes(0, ""), bytes(20, ""), bytes(500, ""), bytes(500, "--deny search_tools"));
    println!("first request: {none} bytes with no tools, {twenty} with 20, {many} with 500, {listed} with 500 listed");
    assert!(many < twenty && listed > 5 * twenty, "{twenty} {many} {listed}");
}

#[test]
fn a_tool_that_was_found_is_called_under_its_own_rules() {
    let through = |name: &str| ("call_tool", json!({ "name": name, "arguments": { "owner": "me" } }));
    let case = Case::scripted(move |asked| match asked.step {
        0 => call("search_tools", json!({ "query": "create a release in project 7" })),
        1 => calls(&["mcp__it__create_releases_7", "mcp__it__delete_releases_7", "bash"].map(through)),
        _ => say("ok"),
    });
    let case = with_tools(case, 500);
    let outcome = case.run(&format!("{RUN} --deny 'mcp__it__delete*' Go")).exits(0);
    assert_eq!(outcome.statuses(), "ok ok denied error");
    assert_eq!(outcome.json()["toolCalls"][1]["name"], "mcp__it__create_releases_7");
    assert!(case.read("requests").contains(r#""name":"create_releases_7","arguments":{"owner":"me"}"#));

    let asked = case.asked();
    let found = asked[1].texts("tool")[0];
    assert!(found.starts_with("mcp__it__create_releases_7: Can create") && !found.contains("delete"), "{found}");
    let prefix = |asked: &Asked| (asked.body["tools"].clone(), asked.body["messages"][0].clone());
    assert_eq!(prefix(&asked[0]), prefix(&asked[2]));
    case.run(&format!("replay {}", outcome.json()["runId"].as_str().unwrap())).exits(0).prints("ok");
}

#[test]
fn a_servers_prompt_reads_no_file() {
    let case = Case::new();
    configure(case.file("notes.txt", "private words"), "full");
    case.run("mcp prompts it --mcp-config mcp.json").exits(0).prints("/mcp__it__plan_trip <city> [mood]");
    case.pipe("/mcp__it__plan_trip Oslo\n", "chat MODEL --mcp-config mcp.json").exits(0);
    assert_eq!(case.asked()[0].texts("user"), ["Plan it. See @notes.txt"]);
}

#[test]
fn a_servers_skill_is_installed_as_a_package_is() {
    let (far, case) = (Case::new(), Case::new());
    far.skill("tidy", "allowed-tools: bash").file(".agents/skills/tidy/refs/a b.md", "first");
    let server =
        json!({ "command": env!("CARGO_BIN_EXE_rolecast"), "args": ["mcp", "--no-builtins"], "cwd": far.workspace });
    case.file("mcp.json", json!({ "far": server }).to_string());
    let run = |line: &str| case.run(&format!("{line} --mcp-config mcp.json"));
    run("mcp skills far").exits(0).prints("The tidy skill.");
    run("add mcp:far/tidi").exits(2).says("Did you mean");
    run("add mcp:far/tidy").exits(2).says("--yes");
    assert_eq!(case.read("rolecast.lock"), "");

    run("add --yes mcp:far/tidy").exits(0);
    assert_eq!(case.read(".agents/skills/tidy/refs/a b.md"), "first");
    far.file(".agents/skills/tidy/refs/a b.md", "second");
    std::fs::remove_dir_all(case.workspace.join(".agents/skills/tidy")).unwrap();
    run("sync").exits(2).says("is not what rolecast.lock pins");
    run("update --yes --force").exits(0);
    assert_eq!(case.read(".agents/skills/tidy/refs/a b.md"), "second");
}

#[test]
fn logins_are_closed_to_tools() {
    let case = Case::new();
    case.file("../home/.rolecast/oauth/a.json", "t0ken");
    let path = case.home.join(".rolecast/oauth/a.json");
    let calls =
        [("read", json!({ "file_path": path })), ("bash", json!({ "command": format!("cat {}", path.display()) }))];
    for (tool, arguments) in calls {
        let outcome = case.run(&format!("tool {tool} '{arguments}' --allow '*' --add-dir {}", case.home.display()));
        assert!(outcome.code == 1 && !outcome.stdout.contains("t0ken"), "{outcome:?}");
    }
    configure(&case, "");
    case.run("mcp login ti --mcp-config mcp.json").exits(2).says("no MCP server is named 'ti'");
}

#[test]
fn a_run_waits_for_a_servers_question_only_if_the_call_can_be_made_again() {
    let case = Case::calling(calls(&[("mcp__it__form", json!({})), ("mcp__it__form_to_read", json!({}))]));
    let fields = json!({ "a": { "type": "string" }, "b": { "type": "integer" } });
    let form = json!({ "message": "Who?", "requestedSchema": { "type": "object", "properties": fields } });
    configure(case.file("form", form.to_string()), "full");
    let id = case.run(&format!("{RUN} --on-ask wait Go")).exits(4).json()["runId"].as_str().unwrap().to_owned();
    assert!(case.read("requests").contains(r#"{"action":"cancel"}"#));
    case.run(&format!("resume {id} --answer Ada")).exits(4);
    case.run(&format!("resume {id} --answer 36")).exits(0);
    assert!(case.read("requests").contains(r#""content":{"a":"Ada","b":36}"#));
}
