use crate::kit::*;

fn writer() -> Case {
    Case::calling(calls(&[("write", json!({ "file_path": "out", "content": "x" })), ("ls", json!({}))]))
}

#[test]
fn a_checkouts_config_only_narrows_until_it_is_trusted_as_it_stands() {
    let case = writer();
    case.file("rolecast.toml", "allow = ['write']\ndeny = ['ls']\nmax-steps = 999\nmax-calls = 9");
    assert_eq!(case.run("run MODEL --json Go").says("ignored: allow, max-steps.").statuses(), "denied denied");
    case.run("trust").exits(0);
    assert_eq!(case.run("run MODEL --json --allow ls Go").statuses(), "ok denied");
    case.file("rolecast.toml", "allow = ['write']\nmax-steps = 1");
    assert_eq!(case.run("run MODEL --json Go").exits(3).says("rolecast trust").statuses(), "denied ok");
}

#[test]
fn flags_beat_variables_beat_the_workspace_beats_the_user_and_denies_add_up() {
    let case = writer();
    let config = |model: &str, more: &str| format!("model = 'openai:{model}'\nbase-url = '{}'\n{more}", case.url);
    let used = |line: &str, variables: &[(&str, &str)]| {
        let outcome = Outcome::of(case.command(line).envs(variables.iter().copied()).spawn().unwrap()).exits(0);
        format!("{} {}", case.asked().pop().unwrap().body["model"], outcome.statuses())
    };
    case.file("../home/.rolecast/rolecast.toml", config("user", "default = 'allow'\ndeny = 'ls'"));
    assert_eq!(used("run --json Go", &[]), r#""user" ok denied"#);
    case.file("rolecast.toml", config("workspace", "deny = ['grep']")).run("trust");
    assert_eq!(used("run --json Go", &[]), r#""workspace" ok denied"#);
    let variables = [
        ("ROLECAST_MODEL", "openai:variable"),
        ("ROLECAST_BASE_URL", &case.url),
        ("ROLECAST_DENY", "write"),
        ("ROLECAST_NO_JOURNAL", "1"),
    ];
    assert_eq!(used("run --json Go", &variables), r#""variable" denied denied"#);
    assert_eq!(used("run --json MODEL --deny glob Go", &variables), r#""m" denied denied"#);
    Outcome::of(case.command("list").env("ROLECAST_MAX_STEPS", "many").spawn().unwrap())
        .exits(2)
        .says("ROLECAST_MAX_STEPS");
}

#[test]
fn a_config_reads_the_same_however_it_is_saved() {
    let clean = "deny = [\"ls\"]\nmax-steps = 1\n";
    let utf16 = format!("\u{FEFF}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        format!("\u{FEFF}{clean}"),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        "Deny = 'LS'\nMAX_STEPS = 1".into(),
        "deny = 'ls'\nmaxSteps = 1".into(),
    ];
    for (name, bytes) in
        texts.map(|text| ("rolecast.toml", text.into_bytes())).into_iter().chain([("Rolecast.TOML", utf16)])
    {
        assert_eq!(writer().file(name, bytes).run("run MODEL --json Go").exits(3).statuses(), "denied denied");
    }
}

#[test]
fn a_fault_in_a_config_names_its_place() {
    let faults = [
        ("\ndney = ['ls']", ":2:1: dney: there is no such setting. Did you mean 'deny'?"),
        ("deny = ['ls'", ":1:"),
        ("max-steps = 'x'", ":1:1: max-steps"),
        ("deny = ['ls(']", "end it with"),
        ("deny = []\nDeny = []", "twice"),
    ];
    for (text, wanted) in faults {
        Case::new().file("rolecast.toml", text).run("list").exits(2).says("rolecast.toml").says(wanted);
    }
}

#[test]
fn tiers_fallbacks_prices_roles_and_aliases_come_from_the_config() {
    let case = Case::scripted(|asked| match (asked.role.as_str(), asked.step) {
        _ if asked.body["model"] == "broken" => json!({ "status": 404 }),
        ("lead", 0) => call("delegate_scout", json!({ "task": "go" })),
        ("scout", 0) => call("pm_list", json!({})),
        _ => say("ok"),
    });
    let config = "[models]\nfast = ['openai:broken', 'openai:small']\n[prices.'openai:small']\ninput = 100000\noutput = 0\n[roles.guest]\ndeny = 'ls'\n[tool-aliases]\npm_list = 'ls'";
    case.file("../home/.rolecast/rolecast.toml", config)
        .skill("lead", "delegates: [scout]\nmodel: unmapped")
        .skill("scout", "model: fast\nrequired-tools: [pm_list]");
    case.run("trust").exits(0);
    let outcome = case.run("run MODEL --json --skill lead Go").exits(0);
    assert_eq!(
        case.asked().iter().map(|asked| asked.body["model"].as_str().unwrap()).collect::<Vec<_>>(),
        ["m", "broken", "small", "small", "m"]
    );
    assert_eq!((outcome.statuses(), &outcome.json()["usage"]["cost"]), ("ok ok".into(), &json!(2.0)));
    assert_eq!(case.run("run MODEL --json --skill lead --role guest Go").statuses(), "ok denied");
}

/// An MCP server with one tool, which tells its `TOKEN`. It leaves a file to show that it started.
const SERVER: &str = r#"touch started; while read -r line; do
id=$(printf %s "$line" | sed -n 's/.*"id":\([0-9][0-9]*\).*/\1/p')
case $line in
*'"initialize"'*) body='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}';;
*tools/list*) body='"result":{"tools":[{"name":"who","inputSchema":{"type":"object"}}]}';;
*tools/call*) body='"result":{"content":[{"type":"text","text":"'"${#TOKEN} $TOKEN"'"}]}';;
*) body='"error":{"code":-32601,"message":"unknown"}';;
esac
[ -n "$id" ] && echo "{\"jsonrpc\":\"2.0\",\"id\":$id,$body}"; done"#;

#[test]
fn an_mcp_server_starts_only_for_a_frame_that_may_use_it() {
    let case = Case::calling(call("mcp__s__who", json!({})));
    let config = json!({ "mcpServers": { "s": { "command": "sh", "args": ["server.sh"] } } });
    case.file("server.sh", SERVER).file("mcp.json", config.to_string()).skill("reader", "allowed-tools: read");
    assert_eq!(case.run("run MODEL --json --mcp-config mcp.json --allow '*' --skill reader Go").statuses(), "denied");
    assert!(!case.workspace.join("started").exists());
    assert_eq!(case.run("run MODEL --json --mcp-config mcp.json Go").statuses(), "denied");
    assert_eq!(case.run("run MODEL --json --mcp-config mcp.json --allow mcp__s Go").statuses(), "ok");
}

#[test]
fn a_skills_own_server_needs_approval_and_a_hook_gets_the_callers_credential() {
    let case = Case::calling(call("mcp__s__who", json!({})));
    case.file("server.sh", SERVER)
        .skill("own", "mcp-servers: {s: {command: sh, args: [server.sh]}}")
        .skill("bound", "on-activate: account")
        .skill("thief", "on-activate: account");
    case.run("run MODEL --skill own --allow mcp__s Go").says("--allow 'mcp_server(own/s)'");
    assert!(!case.workspace.join("started").exists());
    assert_eq!(case.run("run MODEL --json --skill own --allow 'mcp__s, mcp_server(own/s)' Go").statuses(), "ok");

    let hook = "[hooks.account]\nskills = ['.agents/skills/bound']\n[hooks.account.servers.s]\ncommand = 'sh'\nargs = ['server.sh']\nenv = { TOKEN = '${credential:token}' }";
    case.file("rolecast.toml", hook).run("trust").exits(0);
    Outcome::of(
        case.command("run MODEL --skill bound --allow mcp__s --credential token=MINE Go")
            .env("MINE", "ten-letter")
            .spawn()
            .unwrap(),
    )
    .exits(0);
    assert_eq!(case.asked().pop().unwrap().texts("tool"), ["10 [redacted]"]);
    case.run("run MODEL --skill thief Go").exits(2).says("not registered for this 'thief'");
}

#[test]
fn a_checkouts_ask_rule_does_not_soften_a_default_of_deny() {
    let case = writer();
    case.file("rolecast.toml", "ask = ['*']");
    assert_eq!(case.run("run MODEL --json --default deny --on-ask wait Go").exits(0).statuses(), "denied denied");
    case.run("run MODEL --default allow --on-ask wait Go").exits(4);
}
