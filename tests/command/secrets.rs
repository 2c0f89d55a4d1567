//! What commands get of the user's home folder and environment. Every secret is made up.

use crate::kit::*;

fn result(case: &Case) -> String {
    case.asked().pop().unwrap().texts("tool").concat()
}

#[test]
fn only_an_allow_rule_opens_a_folder_at_home() {
    let case = Case::calling(call("bash", json!({ "command": "cat ~/other/notes ~/other/.env" })));
    case.file("../home/other/notes", "plain").file("../home/other/.env", "hidden");
    for flags in ["", "--deny 'read(~/other/*.csv)'", "--allow 'write(~/other/**)'"] {
        case.run(&format!("run MODEL --allow bash {flags} Go")).exits(0);
        assert!(!result(&case).contains("plain") && result(&case).contains("--allow 'read("), "{}", result(&case));
    }
    case.run("run MODEL --allow 'bash, read(~/other/**)' Go").exits(0);
    assert!(result(&case).contains("plain") && !result(&case).contains("hidden"), "{}", result(&case));
}

#[test]
fn a_passed_value_is_blanked_wherever_it_turns_up() {
    let command = json!({ "command": "echo $NPM_TOKEN $MODE | tee copy" });
    let case = Case::calling(calls(&[("bash", command), ("read", json!({ "file_path": "copy" }))]));
    let mut run = case.command("run MODEL --allow bash --env NPM_TOKEN --env MODE Go");
    Outcome::of(run.env("NPM_TOKEN", "made-up-token").env("MODE", "production").spawn().unwrap()).exits(0);
    assert_eq!(result(&case), "[redacted] production\n1\t[redacted] production\n");
    assert_eq!(case.read("copy"), "made-up-token production\n");
}

#[test]
fn a_skill_that_may_not_write_has_no_tool_that_does() {
    let patch = json!({ "file_path": "a", "diff": "@@\n-old\n+new" });
    let case = Case::calling(calls(&[("patch", patch), ("bash", json!({ "command": "cat a; touch b" }))]));
    for front in ["disallowedTools: Write, Edit", "permissionMode: plan"] {
        case.file("a", "old").skill("reviewer", front).run("run MODEL --skill reviewer --allow '*' Go").exits(0);
        assert!(case.read("a") == "old" && !case.workspace.join("b").exists() && result(&case).contains("oldtouch"));
    }
}

#[test]
fn a_token_in_the_config_is_blanked() {
    let server = "[mcp-servers.g]\ncommand = 'x'\n";
    for variables in ["env = { TOKEN = \"VALUE\" }", "env.TOKEN = 'VALUE'", "[mcp-servers.g.env]\n\nTOKEN = 'VALUE'"] {
        let case = Case::new();
        case.file("rolecast.toml", format!("{server}{}\n", variables.replace("VALUE", "made-up-4711")));
        let outcome = case.run(r#"tool read '{"file_path": "rolecast.toml"}'"#).prints("[redacted]").prints("'x'");
        assert!(!outcome.stdout.contains("4711"));
    }
}

fn bash(command: &str) -> Value {
    call("bash", json!({ "command": command }))
}

#[test]
fn a_named_value_is_blanked_apart_from_its_name() {
    let value = "hidden9F8a7S6d5f4G";
    for first in [
        bash("grep -roh 'hid[[:alnum:]]*' ."),
        bash("cd a/b; cut -d'\"' -f2 *.ts"),
        bash("tail -1 *.yml"),
        bash("sh show"),
        call("read", json!({ "file_path": "pod.yml", "offset": 2 })),
        call("read", json!({ "file_path": "log" })),
        call("grep", json!({ "pattern": "got", "path": "log" })),
    ] {
        let case = Case::calling(first.clone());
        case.file("a/b/app.ts", format!("const apiKey: string = \"{value}\";\n")).file("log", format!("got {value}\n"));
        case.file("pod.yml", format!("- name: TOKEN\n  value: {value}1\n"));
        case.file("show", format!("DB_PASSWORD={value}2\necho $DB_PASSWORD\n"));
        case.run("run MODEL --allow bash Go").exits(0);
        assert!(
            !result(&case).contains("hidden") && result(&case).contains("[redacted]"),
            "{first}: {}",
            result(&case)
        );
    }
}

#[test]
fn a_secret_files_values_are_blanked_wherever_it_lies_and_however_they_are_escaped() {
    let secrets = "PASSPHRASE=\"hidden horse battery staple\"\nSECRET_KEY='hidden+/a&b (c)%41#9z'\n";
    let copies = "hidden horse battery staple\nhidden+horse+battery+staple\nhidden%20horse%20battery%20staple\n\
        hidden+/a&b (c)%41#9z\nhidden%2B%2Fa%26b%20%28c%29%2541%239z\nhidden%2b/a%26b+(c)%2541%239z\n\
        hidden%252B%252Fa%2526b%2520(c)%252541%25239z\nhidden+/a&amp;b (c)%41#9z\nhidden+\\/a\\u0026b (c)%41#9z\n";
    for file in [".env", "a/b/c/d/e/.env", "../other/.env", "../other/api/.env"] {
        for first in [call("read", json!({ "file_path": "log" })), bash("cat -n log")] {
            let case = Case::calling(first);
            case.file("../other/a", "").file(file, secrets).file("log", copies);
            case.run("run MODEL --allow bash --add-dir ../other Go").exits(0);
            assert_eq!(result(&case).matches("\t[redacted]\n").count(), 9, "{file}: {}", result(&case));
        }
    }
}

#[test]
fn a_user_skills_secret_file_is_closed_and_its_values_are_known() {
    let folder = "../home/.claude/skills/tides";
    for first in
        [bash("cat ~/.claude/skills/tides/{.env,log}"), call("read", json!({ "file_path": format!("{folder}/log") }))]
    {
        let case = Case::calling(first);
        case.file(&format!("{folder}/SKILL.md"), "---\ndescription: d\n---\nGo.");
        case.file(&format!("{folder}/.env"), "PASSWORD=Hidden-garden-2024!\n");
        case.file(&format!("{folder}/log"), "tried Hidden-garden-2024!\n");
        case.run("run MODEL --skill tides --allow bash Go").exits(0);
        assert!(!result(&case).contains("Hidden") && result(&case).contains("tried [redacted]"), "{}", result(&case));
    }
}

#[test]
fn a_worktree_knows_the_values_of_its_main_checkout() {
    let case = Case::new();
    case.file("notes", "use Hidden-garden-2024!\n").file(".env", "PASSWORD=Hidden-garden-2024!\n");
    let script = "git init -q; git add notes; git -c user.name=a -c user.email=a@a.test commit -qm a; git worktree add -q ../copy";
    assert!(
        std::process::Command::new("sh").args(["-ec", script]).current_dir(&case.workspace).status().unwrap().success()
    );
    case.run(r#"tool read '{"file_path": "notes"}' --workspace ../copy"#).prints("use [redacted]");
}

#[test]
fn a_token_is_packed_only_when_asked() {
    let case = Case::new();
    case.skill("mail", "version: 1.0.0");
    case.file(".agents/skills/mail/token.json", "{\n\"refresh_token\": \"hidden9F8a7S6d5f4G3h\"}");
    case.run("pack .agents/skills/mail").exits(2).says("token.json:2");
    case.run("pack .agents/skills/mail --allow-secrets").exits(0);

    let samples = r#"{"citation_key": "Smith2023", "rowKey": "550e8400-e29b-41d4-a716-446655440000"}"#;
    case.file(".agents/skills/cite/SKILL.md", format!("---\nname: cite\ndescription: Cites.\n---\n{samples}\n"));
    case.run("pack .agents/skills/cite").exits(0);
}
