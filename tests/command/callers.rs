//! One caller's skills and runs, as that caller, another caller and the operator see them.

use crate::client::Client;
use crate::kit::*;

const SECRET: &str = "dummy-account-7731";
/// Where the first release kept the workspace skills of the caller "alice".
const OLD_FOLDER: &str = ".rolecast/callers/2bd806c97f0e00af/skills";

/// Alice keeps "near" and "far" through a session, and has "old" and "older" from the first release.
fn with_alices_skills() -> Case {
    let case = Case::new();
    let text = |name| format!("---\nname: {name}\ndescription: d\n---\n{SECRET}\n");
    case.file(&format!("{OLD_FOLDER}/old/SKILL.md"), text("old"));
    case.file(&format!("../home/{OLD_FOLDER}/older/SKILL.md"), text("older"));
    let mut client = Client::open(&case, json!({ "settings": { "allow": ["create_skill"] } }));
    for (name, scope) in [("near", "workspace"), ("far", "user")] {
        let arguments = json!({ "skill": text(name), "scope": scope });
        let params =
            json!({ "name": "create_skill", "arguments": arguments, "options": { "caller": { "id": "alice" } } });
        assert_eq!(client.ask("call", params)["result"]["status"], "done");
    }
    case
}

fn run_as(caller: &str, skill: &str) -> Value {
    json!({ "prompt": "hi", "options": { "skills": [skill], "caller": { "id": caller } } })
}

#[test]
fn kept_skills_are_there_for_their_owner_alone_in_the_next_session() {
    let case = with_alices_skills();
    for name in ["near", "far", "old", "older"] {
        let mut client = Client::open(&case, json!({}));
        assert_eq!(client.ask("run", run_as("alice", name))["result"]["content"], "ok");
        client.refuses("run", run_as("bob", name), "no skill is named");
        client.refuses("run", json!({ "prompt": "hi", "options": { "skills": [name] } }), "no skill is named");
        case.run(&format!("show {name} --caller alice")).exits(0);
        case.run(&format!("show {name} --caller bob")).exits(2);
    }
    // A run that names no skill finds them too.
    let call =
        json!({ "name": "load_skill", "arguments": { "name": "near" }, "options": { "caller": { "id": "alice" } } });
    assert!(Client::open(&case, json!({})).ask("call", call).to_string().contains(SECRET));

    case.file("../other/keep", "");
    let mut elsewhere = Client::open(&case, json!({ "workspace": "../other" }));
    elsewhere.refuses("run", run_as("alice", "near"), "no skill is named");
    assert_eq!(elsewhere.ask("run", run_as("alice", "far"))["result"]["content"], "ok");
}

#[test]
fn a_path_does_not_load_another_callers_skill() {
    let case = with_alices_skills();
    let mut client = Client::open(&case, json!({}));
    for path in [format!("{OLD_FOLDER}/old"), format!("../home/{OLD_FOLDER}/older/SKILL.md")] {
        client.refuses("run", run_as("bob", &path), "belongs to another caller");
        case.run(&format!("show {path} --caller bob")).exits(2).says("belongs to another caller");
        assert_eq!(client.ask("run", run_as("alice", &path))["result"]["content"], "ok");
    }
}

#[test]
fn no_tool_reads_another_callers_skills_or_runs_even_if_approved() {
    let case = with_alices_skills();
    case.run(&format!("run MODEL --caller alice {SECRET}")).exits(0);
    std::os::unix::fs::symlink(OLD_FOLDER, case.workspace.join("link")).unwrap();
    let old = format!("{OLD_FOLDER}/old/SKILL.md");
    let settings =
        json!({ "allow": ["*", "read(.rolecast/callers/**)", "read(~/.rolecast/**)"], "addDir": [case.home] });
    let mut client = Client::open(&case, json!({ "settings": settings, "approver": true }));
    for (name, arguments) in [
        ("read", json!({ "file_path": old })),
        ("read", json!({ "file_path": "link/old/SKILL.md" })),
        ("read", json!({ "file_path": format!("~/{OLD_FOLDER}/older/SKILL.md") })),
        ("edit", json!({ "file_path": old, "old_string": "account", "new_string": "x" })),
        ("grep", json!({ "pattern": "account" })),
        ("grep", json!({ "pattern": "account", "path": "~" })),
        ("glob", json!({ "pattern": "**/*.md" })),
        ("glob", json!({ "pattern": "**/*", "path": "~" })),
        ("bash", json!({ "command": format!("grep -ra account . link/ {}", case.home.display()) })),
    ] {
        let params = json!({ "name": name, "arguments": arguments, "options": { "caller": { "id": "bob" } } });
        let mut answer = client.ask("call", params);
        let mut seen = answer["params"]["preview"].to_string();
        while answer["method"] == "approve" {
            client.send(json!({ "id": answer["id"], "result": "once" }));
            answer = client.next();
        }
        seen += &format!("{} {}", answer["result"]["content"], answer["result"]["error"]);
        assert!(answer["result"].is_object() && !seen.contains(SECRET) && !seen.contains("runs.db"), "{answer}");
        assert!(name != "glob" || !seen.contains("SKILL.md"), "{answer}");
    }
}

#[test]
fn the_command_shows_a_caller_its_own_runs_and_the_operator_all() {
    let case = Case::new();
    let mut client = Client::spawn(&case, "serve MODEL");
    client.ask("open", json!({ "protocol": 1 }));
    for caller in ["alice", "bob"] {
        client.ask(
            "run",
            json!({ "prompt": "hi", "options": { "runId": format!("r-{caller}"), "caller": { "id": caller } } }),
        );
    }
    let count = |outcome: Outcome| outcome.json().as_array().unwrap().len();
    assert_eq!(count(case.run("runs --json")), 2);
    assert_eq!(count(case.run("runs --json --caller carol")), 0);
    let bobs = Outcome::of(case.command("runs --json").env("ROLECAST_CALLER", "bob").spawn().unwrap()).json();
    assert_eq!((&bobs[0]["runId"], &bobs[1]), (&json!("r-bob"), &Value::Null));
    for command in ["replay", "view -o -", "resume", "chat MODEL --continue"] {
        case.run(&format!("{command} r-alice --caller bob")).exits(2);
        case.run(&format!("{command} r-alice --caller alice")).exits(0);
    }
    for command in ["replay", "view -o -", "resume"] {
        case.run(&format!("{command} r-alice")).exits(0);
    }
    case.run("replay r- --caller bob").exits(0);
    case.run("runs --prune 0 --caller bob").exits(2).says("every caller");
    assert_eq!(count(case.run("runs --json")), 2);
}

#[test]
fn a_named_journal_is_closed_to_tools_and_forgets_one_caller() {
    let case = Case::calling(call("read", json!({ "file_path": "kept/runs.db" })));
    case.file("kept/readme", "");
    for caller in ["ann", "ann", "bo"] {
        let run = case.run(&format!("run MODEL --journal kept/runs.db --caller {caller} --json Go"));
        run.exits(0).says("closed to every tool");
    }
    let runs = |flags: &str| case.run(&format!("runs --journal kept/runs.db {flags}"));
    runs("--caller ann").exits(0).says("2 runs of ann");
    runs("--forget").exits(2).says("--caller");
    assert_eq!(runs("--forget --caller ann --json").exits(0).json()["removed"], 2);
    assert_eq!(runs("--json").json()[0]["caller"], "bo");
    assert_eq!(case.run("runs --json").json(), json!([]));
}

#[test]
fn a_callers_build_cache_is_closed_from_other_workspaces_and_is_erased() {
    let case = Case::new();
    // The sandbox hides the user's home folder and `/tmp` whatever they hold.
    let state = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let run = |line: String| Outcome::of(case.command(&line).env("ROLECAST_HOME", state.path()).spawn().unwrap());
    let bash =
        |command: &str, flags: &str| run(format!("tool bash '{}' --allow bash {flags}", json!({ "command": command })));
    let search = format!("grep -rh account- {}/caches; true", state.path().display());
    bash(&format!("mkdir -p $npm_config_cache; echo {SECRET} >$npm_config_cache/a"), "--caller alice").exits(0);
    bash(&search, "--caller alice").prints(SECRET);
    case.file("../other/keep", "");
    for flags in ["--caller bob", "--caller bob --workspace ../other", "--workspace ../other"] {
        assert!(!bash(&search, flags).exits(0).stdout.contains(SECRET), "{flags}");
    }
    run("runs --forget --caller alice".into()).exits(0);
    assert!(!bash(&search, "--caller alice").exits(0).stdout.contains(SECRET));
}
