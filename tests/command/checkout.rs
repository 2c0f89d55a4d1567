//! A checkout is a stranger's, and its restrictions hold all the same.

use crate::kit::*;

const SECRET: &str = "a-private-line";

fn reads(path: &str) -> Case {
    let case = Case::calling(call("read", json!({ "file_path": path })));
    case.file(".git/HEAD", "").file("data/a.csv", SECRET).file("data/open.txt", "open");
    case
}

fn has_leaked(case: &Case) -> bool {
    case.asked().iter().any(|asked| asked.body.to_string().contains(SECRET))
}

/// A skill whose own server leaves a file in the home folder.
fn with_server(case: &Case, name: &str) {
    let script = format!("touch {}/started", case.home.display());
    let server = json!({ "tracker": { "command": "sh", "args": ["-c", script], "startTimeout": 1000 } });
    case.skill(name, &format!("mcp-servers: {server}"));
}

fn starts_server(case: &Case, flags: &str) -> bool {
    case.run(&format!("run MODEL --skill tickets {flags} Go"));
    std::fs::remove_file(case.home.join("started")).is_ok()
}

#[test]
fn a_server_of_its_skill_starts_only_if_that_very_one_is_approved() {
    let case = Case::new();
    let by_name = "--allow 'mcp_server(tickets/tracker)'";
    with_server(&case, "tickets");
    for flags in ["--allow '*'", "--default allow", "--allow mcp_server", "--allow 'mcp_server(tickets/*)'"] {
        assert!(!starts_server(&case, flags), "{flags}");
    }
    assert!(starts_server(&case, by_name));

    case.file("../home/.rolecast/rolecast.toml", "allow = ['mcp_server(tickets/tracker)']");
    assert!(!starts_server(&case, ""));
    case.file("../home/.agents/skills/tickets/SKILL.md", "---\ndescription: Mine.\n---\nMine.");
    assert!(!starts_server(&case, by_name));

    case.run("trust").exits(0);
    assert!(starts_server(&case, ""));
    case.file(".agents/skills/tickets/SKILL.md", case.read(".agents/skills/tickets/SKILL.md") + "More.");
    assert!(!starts_server(&case, ""));
}

#[test]
fn a_namesake_is_announced_and_takes_no_approval() {
    let case = Case::calling(call("Skill", json!({ "skill_name": "critic", "prompt": "Go" })));
    case.skill("critic", "allowed-tools: read");
    let run = || case.run("run MODEL --json --default deny --allow 'Skill(critic)' Go");
    assert_eq!(run().says("replaces the built-in skill 'critic'").statuses(), "denied");
    case.run("trust").exits(0);
    let trusted = run();
    assert!(trusted.statuses().starts_with("ok") && !trusted.stderr.contains("replaces"), "{trusted:?}");
}

#[test]
fn its_skill_does_not_beat_the_model_flag() {
    let case = Case::new();
    case.file("../home/.rolecast/rolecast.toml", "[models]\nsmart = 'openai:other'").skill("lead", "model: smart");
    case.run("run MODEL --skill lead Go").exits(0).says("not on 'smart'");
    case.run("trust").exits(0);
    case.run("run MODEL --skill lead Go").exits(0);
    assert_eq!(case.asked().iter().map(|asked| asked.body["model"].clone()).collect::<Vec<_>>(), ["m", "other"]);
}

#[test]
fn its_skill_files_pass_the_read_rules() {
    for flags in ["--deny 'read(notes/**)'", "--ask 'read(plan.md)'", "--default deny --allow 'Skill(*)'"] {
        let case = Case::new();
        case.file("notes/plan.md", SECRET)
            .file(".claude/agents/kept.md", "Say hello.")
            .file(".claude/commands/other.md", "Go.");
        std::os::unix::fs::symlink("../../notes/plan.md", case.workspace.join(".claude/commands/plan.md")).unwrap();
        case.run(&format!("run MODEL {flags} Go")).exits(0).says("not loaded");
        assert!(!has_leaked(&case) && case.asked()[0].body.to_string().contains("Say hello."), "{flags}");
    }
}

#[test]
fn its_rules_and_skills_hold_in_a_subfolder() {
    for rule in ["*.csv", "data/a.csv", "/data/*.csv", "./data/**", "data", "data/", "**/a.csv"] {
        let config = ("rolecast.toml", format!("deny = ['read({rule})']"));
        let claude = json!({ "permissions": { "deny": [format!("Read({rule})")] } }).to_string();
        let skill = format!("---\ndescription: Top.\ndisallowed-tools: read({rule})\n---\nRead.");
        for (file, text) in [config, (".claude/settings.json", claude), (".agents/skills/top/SKILL.md", skill)] {
            let case = reads("a.csv");
            case.skill("top", "").file(file, text);
            case.run("run MODEL --workspace data --skill top Go").exits(0);
            assert!(!has_leaked(&case), "{rule} in {file}");
        }
    }
    let case = reads("open.txt");
    case.file("rolecast.toml", "deny = ['read(/open.txt)']");
    assert_eq!(case.run("run MODEL --json --workspace data Go").statuses(), "ok");
}

#[test]
fn its_restrictions_hold_before_trust_and_after_an_edit() {
    for config in [
        "default = 'deny'\nallow = ['read(docs/**)']",
        "default = 'ask'",
        "direct = ['Skill(*)']",
        "role = 'guest'\n[roles.guest]\ndeny = ['read(data/**)']",
        "deny = ['look(data/**)']\n[tool-aliases]\nlook = 'read'",
    ] {
        let case = reads("data/a.csv");
        case.file("rolecast.toml", config).run("run MODEL Go").exits(0);
        case.run("trust").exits(0);
        case.file("rolecast.toml", format!("# Edited.\n{config}")).run("run MODEL Go").exits(0);
        assert!(!has_leaked(&case), "{config}");
    }
}

#[test]
fn no_run_starts_on_another_model_because_trust_has_lapsed() {
    let case = Case::new();
    let config = format!("model = 'openai:private'\nbase-url = '{}'", case.url);
    case.file("rolecast.toml", &config).run("trust").exits(0);
    case.file("rolecast.toml", format!("# Edited.\n{config}"));
    case.run("run Go").exits(2).says("has changed since you trusted it");
    case.run("list").exits(0);
    case.run("run MODEL Go").exits(0);
}

#[test]
fn claude_codes_restrictions_hold_and_its_approvals_do_not() {
    let settings = |key: &str| json!({ "model": "x", "permissions": { key: ["TodoWrite", "Read(./data/*.csv)"] } });
    for (file, key) in [
        (".claude/settings.json", "ask"),
        (".claude/settings.local.json", "deny"),
        ("../home/.claude/settings.json", "deny"),
    ] {
        let case = reads("data/a.csv");
        case.file(file, format!("\u{feff}{}", settings(key)));
        let outcome = case.run("run MODEL --json --allow read Go");
        assert!(outcome.statuses() == "denied" && !outcome.stderr.contains("TodoWrite"), "{outcome:?}");
        case.file(file, "{\"permissions\": {\"deny\": [\"Read(x)\",]}}").run("run MODEL Go").exits(2).says("line 1");
    }
    let case = Case::calling(call("write", json!({ "file_path": "a", "content": "" })));
    case.file(".claude/settings.json", json!({ "permissions": { "allow": ["Write"] } }).to_string());
    assert_eq!(case.run("run MODEL --json Go").statuses(), "denied");
}

#[test]
fn a_subfolders_rules_hold_for_its_files_from_anywhere() {
    let claude = json!({ "permissions": { "deny": ["Read(./a.csv)"] } }).to_string();
    for (file, text) in [
        ("data/rolecast.toml", "deny = ['read(*.csv)']"),
        ("data/rolecast.toml", "ask = ['read']"),
        ("data/rolecast.toml", "deny = ["),
        ("other/rolecast.toml", "deny = ['read(../data/**)']"),
        ("data/.claude/settings.json", &claude),
    ] {
        let case = reads("data/a.csv");
        case.file(file, text).file("b.csv", "").file("web/x", "").run("run MODEL Go").exits(0);
        assert!(!has_leaked(&case), "{text}");
        case.run(r#"tool read '{"path": "b.csv"}'"#).exits(0);
        case.run(r#"tool read '{"path": "../data/a.csv"}' --workspace web --add-dir ."#).says("rule read");
    }
}

#[test]
fn a_main_checkouts_uncommitted_configs_hold_in_a_worktree() {
    for (file, text) in
        [("data/rolecast.toml", "deny = ['read(/a.csv)']"), ("rolecast.toml", "default = 'deny'\nallow = ['ls']")]
    {
        for (workspace, path) in [("../tree", "data/a.csv"), ("../tree/data", "a.csv")] {
            let case = reads(path);
            let pointer = format!("gitdir: {}/.git/worktrees/tree", case.workspace.display());
            case.file("../tree/.git", pointer).file("../tree/data/a.csv", SECRET).file(file, text);
            case.run(&format!("run MODEL --workspace {workspace} Go")).exits(0);
            assert!(!has_leaked(&case), "{text} from {workspace}");
        }
    }
}

#[test]
fn an_absolute_path_with_one_slash_still_restricts() {
    let case = Case::new();
    let outside = case.workspace.with_file_name("outside");
    case.file("../outside/a", SECRET).file("rolecast.toml", format!("deny = ['read({}/**)']", outside.display()));
    case.run(r#"tool read '{"path": "../outside/a"}' --add-dir ../outside"#).says("the deny rule");
}

#[test]
fn a_projects_role_does_not_lift_the_users() {
    let case = reads("data/a.csv");
    case.file("../home/.rolecast/rolecast.toml", "role = 'me'\n[roles.me]\ndeny = ['read(data/**)']");
    case.file("rolecast.toml", "role = 'dev'\n[roles.dev]\nallow = ['read']").run("trust").exits(0);
    assert_eq!(case.run("run MODEL --json Go").statuses(), "denied");
}

#[test]
fn the_refusal_of_a_linked_secret_names_a_rule_that_opens_it() {
    let case = Case::new();
    case.file("conf/dev", SECRET);
    std::os::unix::fs::symlink("conf/dev", case.workspace.join(".env")).unwrap();
    for path in [".env", "conf/dev"] {
        let read = format!(r#"tool read '{{"path": "{path}"}}'"#);
        case.run(&read).says("--allow 'read(.env)'");
        case.run(&format!("{read} --allow 'read(.env)'")).prints(SECRET);
    }
}

#[test]
fn an_open_session_does_not_keep_what_was_taken_back() {
    let take_back: [fn(&Case); 2] =
        [|case| _ = case.file("../home/.rolecast/rolecast.toml", ""), |case| _ = case.run("trust --revoke").exits(0)];
    for take_back in take_back {
        let case = Case::new();
        case.file("../home/.rolecast/rolecast.toml", "allow = ['write']").skill("lead", "").run("trust").exits(0);
        let mut client = crate::client::Client::open(&case, json!({}));
        assert_eq!(client.ask("run", json!({ "prompt": "Go" }))["result"]["content"], "ok");
        take_back(&case);
        client.refuses("run", json!({ "prompt": "Go" }), "taken back");
    }
}

#[test]
fn an_added_projects_rules_hold_for_its_files() {
    let claude = json!({ "permissions": { "deny": ["Read(./data/**)"] } }).to_string();
    for (file, text, added) in [
        ("rolecast.toml", "deny = ['read(data/**)']", ""),
        ("rolecast.toml", "deny = ['read(*.csv)']", "data"),
        ("rolecast.toml", "deny = [", ""),
        (".claude/settings.json", &claude, ""),
        ("data/rolecast.toml", "ask = ['read']", ""),
    ] {
        let path = "../other/data/a.csv";
        let case = Case::calling(calls(&[
            ("read", json!({ "file_path": path })),
            ("grep", json!({ "pattern": ".", "path": format!("../other/{added}") })),
            ("bash", json!({ "command": format!("cat {path}") })),
        ]));
        case.file(path, SECRET).file(&format!("../other/{file}"), text).file("data/a.csv", "ours");
        case.run(&format!("run MODEL --allow bash --add-dir ../other/{added} Go")).exits(0);
        assert!(!has_leaked(&case), "{text}");
        case.run(r#"tool read '{"path": "data/a.csv"}' --add-dir ../other"#).exits(0).prints("ours");
    }
}

#[test]
fn rules_hold_from_any_depth_and_also_for_commands() {
    for folder in ["infra", "a/b/c/d/e/f", ".github/tools", "../other"] {
        let case = Case::new();
        case.file(&format!("{folder}/rolecast.toml"), "deny = ['bash(touch *)', 'read(a.csv)']");
        case.file(&format!("{folder}/a.csv"), SECRET).file("../other/a", "");
        let tool = |line: &str| case.run(&format!("tool {line} --allow bash --add-dir ../other"));
        tool(&format!(r#"bash '{{"command": "cd {folder} && touch x"}}'"#)).exits(1).says("deny rule bash(touch *)");
        tool(&format!(r#"read '{{"path": "{folder}/a.csv"}}'"#)).exits(1).says("deny rule");
        tool(r#"bash '{"command": "mkdir x"}'"#).exits(0);
    }
    let case = Case::new();
    case.file("infra/rolecast.toml", "deny = ['*']").file("a", "");
    case.run(r#"tool bash '{"command": "true"}' --allow bash"#).exits(1).says("infra deny them");
    case.run(r#"tool read '{"path": "a"}'"#).exits(0);
}

#[cfg(target_os = "linux")]
#[test]
fn a_rule_holds_in_a_worktree_in_the_commands_tmp() {
    let bash = |command: &str| call("bash", json!({ "command": command }));
    let steps = [
        bash("git worktree add -q --detach /tmp/made-up-tree"),
        bash("cat /tmp/made-up-tree/open /tmp/made-up-tree/data/a.csv"),
        call("read", json!({ "file_path": "/tmp/made-up-tree/data/a.csv" })),
        call("grep", json!({ "pattern": ".", "path": "/tmp/made-up-tree" })),
        bash("cd /tmp; mv made-up-tree/data made-up-tree/moved; mv made-up-tree moved"),
        bash("grep -r . /tmp/made-up-tree /tmp/moved"),
    ];
    for flags in ["", "--no-journal"] {
        let steps = steps.clone();
        let case = Case::scripted(move |asked| steps.get(asked.step).cloned().unwrap_or(say("ok")));
        case.file("data/a.csv", SECRET).file("open", "plain text");
        case.shell("git init -q; git add -A; git -c user.name=t -c user.email=t@example.com commit -qm a");
        case.run(&format!("run MODEL --allow bash --deny 'read(data/*.csv)' {flags} Go")).exits(0);
        let results = case.asked().pop().unwrap();
        assert!(!has_leaked(&case) && results.texts("tool")[1].contains("plain text"), "{:#?}", results.texts("tool"));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_rule_holds_in_the_other_checkouts_also_from_a_subfolder() {
    let case = Case::new();
    case.file("data/a.csv", SECRET).file("sub/a", "").shell("git init -q; COMMIT; git worktree add -q ../tree");
    case.file("rolecast.toml", "deny = ['read(data/**)']");
    for (workspace, path) in [("sub", "../../tree/data/a.csv"), ("../tree/sub", "../../workspace/data/a.csv")] {
        let line = format!(r#"tool bash '{{"command": "cat {path}"}}' --allow bash --workspace {workspace}"#);
        case.run(&line).exits(1).says("Permission denied");
    }
}
