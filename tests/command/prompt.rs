//! What a frame is told of where it works, and slash commands.

use crate::kit::*;

fn systems(case: &Case) -> Vec<String> {
    case.asked().iter().map(|asked| asked.texts("system").concat()).collect()
}

fn last_user_text(case: &Case) -> String {
    case.asked().last().unwrap().texts("user").last().unwrap().to_string()
}

#[test]
fn instructions_come_from_the_top_of_the_repository_down() {
    let case = Case::new();
    case.file(".git/HEAD", "").file("CLAUDE.md", "TOP see @docs/style.md and @.env").file("docs/style.md", "STYLE");
    case.file("app/AGENTS.md", "NEAR").file("app/CLAUDE.md", "UNUSED").file(".env", "KEY=private");
    case.run("run MODEL --workspace app Go").exits(0).says(".env is left out of the prompt");
    let system = systems(&case).remove(0);
    let places = ["# Environment", "network is closed", "# Project instructions", "TOP", "STYLE", "NEAR"];
    assert!(places.map(|text| system.find(text).expect(text)).is_sorted(), "{system}");
    assert!(!system.contains("UNUSED") && !system.contains("private\n"), "{system}");
}

#[test]
fn instructions_that_are_closed_or_lead_out_are_left_out() {
    let case = Case::new();
    case.file("AGENTS.md", "WORDS");
    case.run("run MODEL --deny read(AGENTS.md) Go").exits(0).says("AGENTS.md is left out");
    case.run("run MODEL --default deny --allow ls Go").exits(0);
    std::fs::rename(case.workspace.join("AGENTS.md"), case.home.join("notes")).unwrap();
    std::os::unix::fs::symlink(case.home.join("notes"), case.workspace.join("AGENTS.md")).unwrap();
    case.run("run MODEL Go").exits(0).says("it leads out of");
    assert!(systems(&case).iter().all(|system| system.contains("# Environment") && !system.contains("WORDS")));
}

#[test]
fn a_frame_without_workspace_tools_is_told_nothing() {
    let case = Case::new();
    case.file("AGENTS.md", "WORDS").skill("a", "tools: []").run("run MODEL --skill a Go").exits(0);
    assert_eq!(systems(&case), ["ROLE:a"]);
}

#[test]
fn the_prompt_stays_fixed_for_a_conversation_and_under_resume() {
    let case = Case::scripted(|asked| match asked.step {
        1 => call("write", json!({"file_path": "out", "content": "x"})),
        _ => say("ok"),
    });
    case.file("AGENTS.md", "FIRST").file(".claude/skills/a/SKILL.md", "ROLE:a $ARGUMENTS !`echo x >> count`");
    case.pipe("one\n", "chat MODEL --skill a --allow bash").exits(0);
    case.file("AGENTS.md", "SECOND");
    let waiting = case.pipe("two\n", "chat MODEL --continue --on-ask wait --json").exits(4).json();
    case.run(&format!("resume {} --approve", waiting["runId"].as_str().unwrap())).exits(0);
    let systems = systems(&case);
    assert!(systems[0].starts_with("ROLE:a one") && systems[0].contains("FIRST"), "{systems:?}");
    assert_eq!(systems, [&*systems[0]; 3]);
    assert_eq!(case.read("count"), "x\n");
}

#[test]
fn a_slash_command_is_expanded_once_and_keeps_the_conversations_tools() {
    let case = Case::new();
    let body = "PLAN $ARGUMENTS: !`printf '[%s]' $ARGUMENTS; echo x >> count` @notes.txt";
    case.file(".claude/commands/plan.md", format!("---\nallowed-tools: Bash(printf *)\n---\n{body}"));
    case.file("notes.txt", "NOTED");
    case.pipe("/plan \"a b\" --fast ;\nmore\n", "chat MODEL --allow bash").exits(0);
    let asked = case.asked();
    let first = asked[1].texts("user")[0];
    assert!(first.starts_with("PLAN \"a b\" --fast ;: [a b][--fast][;]") && first.contains("NOTED"), "{first}");
    assert_eq!(asked[1].texts("user")[1], "more");
    assert_eq!(
        (asked[0].texts("system"), &asked[0].body["tools"]),
        (asked[1].texts("system"), &asked[1].body["tools"])
    );
    assert!(!systems(&case)[0].contains("PLAN"));
    assert_eq!(case.read("count"), "x\n");
}

#[test]
fn a_runs_prompt_cannot_reach_past_the_roots_grant_by_a_slash() {
    let case = Case::new();
    case.skill("narrow", "tools: []").skill("wide", "tools: [bash]").skill("quiet", "user-invocable: false");
    case.run("run MODEL '/wide now'").exits(0);
    assert_eq!(last_user_text(&case), "ROLE:wide\n\nARGUMENTS: now");
    case.run("run MODEL --skill narrow '/wide now'").exits(0).says("/wide is taken as plain text");
    assert_eq!(last_user_text(&case), "/wide now");
    assert!(case.asked()[1].body["tools"].is_null());
    case.run("run MODEL '/tmp is full'").exits(0);
    assert_eq!(last_user_text(&case), "/tmp is full");
    case.run("run MODEL /quiet").exits(2).says("user-invocable");
    case.pipe("/wide\n", "chat MODEL --deny Skill(wide)").says("/wide is refused");
    assert_eq!(case.asked().len(), 3);
}

#[test]
fn a_forked_command_sees_no_earlier_turn_and_leaves_only_its_answer() {
    let case = Case::new();
    case.skill("dig", "context: fork\nagent: scout").skill("scout", "tools: [read]");
    case.pipe("before\n/dig here\nafter\n", "chat MODEL").exits(0);
    let asked = case.asked();
    assert_eq!(asked[1].texts("user"), ["ROLE:scout\n\nROLE:dig\n\nARGUMENTS: here"]);
    assert_eq!(asked[1].body["tools"].as_array().unwrap().len(), 1);
    assert_eq!(asked[2].texts("user"), ["before", "/dig here", "after"]);
    case.run(r#"tool load_skill '{"name": "dig"}'"#).exits(1).says("a context of its own");
}

#[test]
fn an_agent_is_shown_its_memory_and_may_write_it_once_approved() {
    let file = ".claude/agent-memory/a/MEMORY.md";
    let case = Case::calling(call("write", json!({"file_path": ".claude/agent-memory/a/more.md", "content": "x"})));
    case.skill("a", "tools: [grep]\nmemory: project").file(file, "LEARNED");
    assert_eq!(case.run("run MODEL --json --skill a Go").statuses(), "denied");
    assert!(systems(&case)[0].contains("LEARNED"));
    case.run("approve a --yes").exits(0).says("its memory");
    assert_eq!(case.run("run MODEL --json --skill a Go").statuses(), "ok");
}

#[test]
fn search_reads_the_instructions() {
    let case = Case::new();
    case.file(".agents/skills/a/SKILL.md", "---\ndescription: Helps.\n---\nCalibrate the sextant.");
    case.run("search --lexical sextant").exits(0).prints("Helps.");
}

#[test]
fn an_evals_setup_makes_a_repository() {
    let case = Case::calling(call("bash", json!({"command": "git log --format=%an:%s > log"})));
    let checks = json!([{"file": "log", "contains": "Evals:first"}]);
    let evals = |setup| json!({"evals": [{"prompt": "Go", "workspace": {"a": "x"}, "setup": setup, "checks": checks}]});
    let file = ".agents/skills/a/evals/evals.json";
    case.skill("a", "").file(file, evals("git init -q && git add . && git commit -qm first").to_string());
    case.run("test a MODEL --allow 'bash(git log *)'").exits(0);
    case.file(file, evals("echo broken; false").to_string())
        .run("test a MODEL")
        .exits(1)
        .prints("`setup` failed: broken");
}

#[test]
fn secrets_in_instructions_and_memory_are_blanked() {
    let case = Case::new();
    let token = format!("ghp_{}", "aB3dE6gH9".repeat(4));
    case.file("AGENTS.md", format!("Push with {token}. See @more.md")).file("more.md", "MORE harbour-lights-at-9");
    case.skill("a", "memory: project").file(".claude/agent-memory/a/MEMORY.md", format!("LEARNED {token}"));
    let mut command = case.command("run MODEL --skill a --env DEPLOY_KEY Go");
    Outcome::of(command.env("DEPLOY_KEY", "harbour-lights-at-9").spawn().unwrap()).exits(0);
    let system = systems(&case).remove(0);
    assert!(["Push with", "MORE", "LEARNED"].iter().all(|text| system.contains(text)), "{system}");
    assert!(!system.contains(&token) && !system.contains("harbour"), "{system}");
}

#[test]
fn each_caller_has_their_own_personal_memory() {
    for (scope, folder) in [("user", "~/.claude/agent-memory/a"), ("local", ".claude/agent-memory-local/a")] {
        let case = Case::scripted(move |asked| {
            let note = json!({ "file_path": format!("{folder}/MEMORY.md"), "content": asked.texts("user")[0], "append": true });
            let mut all = vec![
                ("read", json!({ "file_path": format!("{folder}/MEMORY.md") })),
                ("read", json!({ "file_path": format!("{folder}/../a/MEMORY.md") })),
                ("grep", json!({ "pattern": "NOTE", "path": folder })),
                ("grep", json!({ "pattern": "NOTE" })),
                ("bash", json!({ "command": format!("grep -r NOTE {folder} ~/.rolecast/callers") })),
            ];
            all.insert(0, ("write", note));
            if asked.step == 0 { calls(&all) } else { say("ok") }
        });
        case.file("../home/.claude/agents/a.md", format!("---\nname: a\ndescription: A.\nmemory: {scope}\n---\nHelp."));
        let people = [("", "NOTE-op"), ("--caller ada", "NOTE-ada"), ("--caller bo", "NOTE-bo")];
        for (round, (flag, note)) in people.repeat(2).into_iter().enumerate() {
            case.run(&format!("run MODEL --skill a --allow '*' {flag} '{note} {round}'")).exits(0);
            let asked = case.asked().pop().unwrap();
            let is_known = |(_, note): &&(&str, &str)| asked.body.to_string().contains(note);
            assert_eq!(people.iter().filter(is_known).count(), 1, "{scope} {flag}: {}", asked.body["messages"]);
            assert!(asked.texts("tool")[1].contains(note), "{scope} {flag}: {:?}", asked.texts("tool"));
            assert_eq!(asked.texts("system")[0].contains(note), round >= 3, "{scope} {flag}");
        }
    }
}
