//! Mistakes that must not pass in silence, least of all where they would open something.

use crate::kit::*;

#[test]
fn a_switch_takes_its_value_after_an_equals_sign() {
    let case = Case::new();
    case.run("run MODEL --no-sandbox false Go").exits(2).says("write --no-sandbox=false");
    case.run("run MODEL --net No Go").exits(2).says("write --net=false");
    case.run("run MODEL --net -- false").exits(0);
    case.run("run MODEL --env A=b Go").exits(2).says("the name alone");
}

#[test]
fn a_rule_that_fell_into_a_table_is_refused() {
    let case = Case::new();
    for text in
        ["[models]\ndeny = ['read']", "[mcp-servers.a]\ncommand = 'a'\nmax_steps = 3", "[models]\ndefault = 'Deny'"]
    {
        case.file("rolecast.toml", text).run("list").exits(2).says("Move it above the first table");
    }
    case.file(
        "rolecast.toml",
        "[models]\ndefault = 'openai:m'\n[mcp-servers.a]\nenv.max_steps = 'x'\n[tool-aliases]\nask = 'task'",
    )
    .run("list")
    .exits(0);
}

#[test]
fn slips_in_rules_are_named() {
    let case = Case::new();
    case.file("mcp.json", r#"{"mcpServers": {"my_files": {"command": "true"}}}"#);
    case.run(&format!("list --deny 'read({}/a/**)'", case.workspace.display())).exits(2).says("two slashes");
    for (flags, meant) in [
        ("--deny mcp__myfiles --mcp-config mcp.json", "my_files"),
        ("--deny 'Skill(codr)'", "coder"),
        ("--deny 'task(codr)'", "coder"),
        ("--deny delegate_codr", "coder"),
        ("--allow bsh", "bash"),
        ("--grant codr=read", "coder"),
    ] {
        case.run(&format!("list {flags}")).exits(0).says(&format!("Did you mean '{meant}'?"));
    }
    assert_eq!(case.run("list --deny 'read(/src/**), Skill(coder), mcp__other' --allow 'TodoWrite, sed'").stderr, "");
    case.skill("s", "allowed-tools: raed, TodoWrite, git\ndisallowed-tools: wirte");
    case.run("check s").exits(0).prints("'read'?").prints("'write'?").prints(" git;").says("Warnings: 3");
    case.file(".agents/skills/s/evals/evals.json", "{").run("check s").exits(1).prints("evals.json");
}

#[test]
fn the_base_url_gets_no_other_providers_key() {
    let case = Case::new();
    case.file("../home/.rolecast/rolecast.toml", "[models]\nmain = ['openai:m']\nfast = 'anthropic:y'");
    case.skill("s", "model: fast").run("trust").exits(0);
    // Only a loopback base URL would let it go without a key.
    case.run(&format!("run --model main --base-url {} --skill s Go", case.url)).exits(1).says("ANTHROPIC_API_KEY");
    case.run(&format!("run --model main --base-url {} Go", case.url)).exits(0);
    case.file("../home/.rolecast/rolecast.toml", "[models.main]\nmodel = 'groq:m'");
    case.run(&format!("run --model main --base-url {} Go", case.url)).exits(0);
    assert_eq!(case.asked().len(), 2);
    case.run("run --model mian Go").exits(2).says("Did you mean 'main'?");
}

#[test]
fn a_resume_needs_a_base_url_that_was_withheld() {
    let case = Case::calling(call("ls", json!({})));
    let url = format!("--base-url {}?key=1", case.url);
    let id = case.run(&format!("run --model groq:m {url} --max-steps 1 --json Go")).exits(3).json()["runId"].clone();
    case.run(&format!("resume {id} --model groq:other")).exits(2).says("pass --base-url again");
    case.run(&format!("resume {id} --max-steps 2")).exits(2).says("pass --base-url again");
    case.run(&format!("resume {id} --max-steps 2 {url}")).exits(0);
}

#[test]
fn what_a_config_opened_lapses_with_its_trust() {
    let case = Case::scripted(|asked| match asked.step {
        1 => call("write", json!({ "file_path": "out", "content": "x" })),
        _ => say("ok"),
    });
    case.file("rolecast.toml", "default = 'allow'\nmax-cost = 1").run("run MODEL Go").exits(0);
    case.file("rolecast.toml", "default = 'allow'").run("trust").exits(0);
    case.pipe("one\n", "chat MODEL").exits(0);
    case.run("trust --revoke").exits(0);
    case.pipe("two\n", "chat -c").says("blocked by permission policy");
    assert_eq!(case.read("out"), "");
}

#[test]
fn the_journals_commands_lose_nothing_over_a_typo() {
    let case = Case::new();
    let id = case.file("notes.txt", "mine").run("run MODEL --json Go").json()["runId"].clone();
    case.run("runs --prune 30").exits(2).says("30d");
    case.run("resume ''").exits(2).says("empty");
    case.run(&format!("view {id} -o notes.txt")).exits(2).says("is not a run's page");
    for _ in 0..2 {
        assert_eq!(case.run(&format!("view {id} -o page.html --json")).exits(0).json()["path"], "page.html");
    }
    case.run(&format!("replay {id} --events")).prints(r#""model":"openai:m""#);
    assert_eq!(
        (case.read("notes.txt"), case.run("pack nope --json").json()["status"].clone()),
        ("mine".into(), json!("invalid"))
    );
}

#[test]
fn a_tools_failure_is_printed_once() {
    let case = Case::new();
    let outcome = case.run(r#"tool read '{"file_path": "nonesuch"}'"#).exits(1);
    assert_eq!(outcome.stderr.matches("nonesuch").count(), 1, "{outcome:?}");
}

#[test]
fn help_shows_the_options_that_a_command_uses() {
    let case = Case::new();
    let shows = |command| case.run(&format!("{command} --help")).exits(0).stdout.contains("--max-steps");
    assert_eq!(["run", "pack", "list", ""].map(shows), [true, false, false, false]);
}
