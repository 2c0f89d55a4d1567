//! A session that names no workspace, in a current folder that is full of the application's own files.

use crate::client::Client;
use crate::kit::*;

pub fn open(case: &Case, mut params: Value) -> Client {
    let mut client = Client::start(case);
    params["protocol"] = 1.into();
    let answer = client.ask("open", params);
    assert_eq!(answer["result"]["protocol"], 1, "{answer}");
    client
}

fn has_tool(client: &mut Client, name: &str) -> bool {
    client.ask("tools", json!({}))["result"].as_array().unwrap().contains(&name.into())
}

#[test]
fn nothing_comes_from_the_current_folder() {
    let case = Case::new();
    case.skill("local", "").file("bare/SKILL.md", "---\nname: bare\ndescription: d\n---\nHi.\n");
    case.file("rolecast.toml", "not toml").file("rolecast.lock", "not a lock");
    case.file("../home/.agents/skills/mine/SKILL.md", "---\nname: mine\ndescription: d\n---\nHi.\n");
    case.file("../home/.rolecast/rolecast.toml", "deny = ['bash', 'read(*.csv)', 'web_fetch']");
    let mut client = open(&case, json!({}));
    let tools = client.ask("tools", json!({}))["result"].to_string();
    for name in ["read", "ls", "glob", "grep", "write", "edit", "patch", "bash", "git_worktree", "install_skill"] {
        assert!(!tools.contains(&format!("\"{name}\"")), "{tools}");
    }
    for name in ["local", "bare"] {
        client.refuses("run", json!({ "prompt": "hi", "options": { "skills": [name] } }), "no skill is named");
    }
    assert!(!client.ask("search", json!({ "query": "local" })).to_string().contains("The local skill"));
    for skill in ["mine", "./bare"] {
        assert_eq!(
            client.ask("run", json!({ "prompt": "hi", "options": { "skills": [skill] } }))["result"]["content"],
            "ok"
        );
    }
    let fetched = client.ask("call", json!({ "name": "web_fetch", "arguments": { "url": case.url } }));
    assert!(fetched["result"]["error"].as_str().unwrap().contains("web_fetch"), "{fetched}");
    assert_eq!(fetched["result"]["toolCalls"][0]["status"], "denied");
}

#[test]
fn the_parameter_the_flag_and_the_variable_each_name_one() {
    let case = Case::new();
    assert!(has_tool(&mut open(&case, json!({ "workspace": "." })), "read"));
    assert!(has_tool(&mut Client::open(&case, json!({})), "read"));
    for (variable, has_workspace) in [(".", true), ("", false)] {
        let mut client = Client::of(case.command("serve").env("ROLECAST_WORKSPACE", variable));
        client.ask("open", json!({ "protocol": 1 }));
        assert_eq!(has_tool(&mut client, "read"), has_workspace);
    }
}

#[test]
fn what_needs_a_workspace_says_so() {
    let case = Case::new();
    let skill = |name: &str, key: &str| json!({ "name": name, "description": "d", "systemPrompt": "p", key: ["Read"] });
    let settings = json!({ "allow": ["bash", "create_skill"], "addDir": ["."] });
    let skills = [skill("strict", "tools"), skill("loose", "allowedTools")];
    let mut client = open(&case, json!({ "skills": skills, "settings": settings }));
    client.refuses("run", json!({ "prompt": "hi", "options": { "skills": ["strict"] } }), "needs a workspace");
    for name in ["read", "Bash", "install_skill"] {
        assert!(client.ask("call", json!({ "name": name })).to_string().contains("needs a workspace"));
    }
    for (scope, status) in [("workspace", "failed"), ("user", "done")] {
        let arguments = json!({ "skill": { "name": "kept", "description": "d", "systemPrompt": "p" }, "scope": scope });
        assert_eq!(
            client.ask("call", json!({ "name": "create_skill", "arguments": arguments }))["result"]["status"],
            status
        );
    }
    assert!(!case.workspace.join(".rolecast").exists());
    client.ask("run", json!({ "prompt": "hi", "options": { "skills": ["coder"] } }));
    assert!(case.asked()[0].texts("system")[0].contains("There is no workspace here"));
    drop(client.child.stdin.take());
    Outcome::of(client.child).says("the skill 'loose'").says("the allow rule bash").says("the add-dir setting");
}

#[test]
fn a_resume_neither_gains_nor_loses_a_workspace() {
    let case = Case::scripted(|asked| if asked.step < 2 { call("grep", json!({ "pattern": "." })) } else { say("ok") });
    case.file("settings.py", "dummy-secret");
    let mut bare = open(&case, json!({ "settings": { "maxSteps": 1 } }));
    for id in ["first", "second"] {
        bare.ask("run", json!({ "prompt": "hi", "options": { "runId": id } }));
    }
    Client::open(&case, json!({})).refuses("resume", json!({ "runId": "first" }), "began with no workspace");
    case.run("resume first --workspace .").exits(2).says("began with no workspace");
    case.run("resume first --max-steps 9").exits(0);
    let mut later = open(&case, json!({ "settings": { "maxSteps": 9 } }));
    assert_eq!(later.ask("resume", json!({ "runId": "second" }))["result"]["content"], "ok");
    assert!(case.asked().iter().all(|asked| !asked.body.to_string().contains("dummy-secret")));

    let id = case.run("run MODEL --max-steps 1 --json hi").json()["runId"].clone();
    later.refuses("resume", json!({ "runId": id }), "resume it in that workspace");
}

#[test]
fn a_conversation_goes_on_in_the_next_session() {
    let case = Case::new();
    for prompt in ["one", "two"] {
        open(&case, json!({})).ask("run", json!({ "prompt": prompt, "options": { "conversation": "talk" } }));
    }
    assert_eq!(case.asked()[1].texts("user"), ["one", "two"]);
}
