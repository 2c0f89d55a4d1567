use crate::kit::*;

#[test]
fn a_new_skill_checks_clean_and_shows_in_every_form() {
    let case = Case::new();
    case.run("new tidy").exits(0).prints("tidy/SKILL.md");
    case.run("new tidy").exits(2).says("exists");
    assert_eq!(case.run("check --spec").exits(0).stdout, "");
    case.run("list").prints("tidy").prints("builtin-tools");
    case.file("copy/tidy.md", case.run("show tidy").stdout);
    assert_eq!(case.run("show copy/tidy.md --json").json(), case.run("show tidy --json").json());

    let shown = case.run("show planner --prompt --json").json();
    case.run("run MODEL --skill planner Go").exits(0);
    let asked = &case.asked()[0];
    assert_eq!(asked.texts("system"), [shown["system"].as_str().unwrap()]);
    assert_eq!(
        asked.body["tools"].as_array().unwrap().iter().map(|tool| tool["function"].clone()).collect::<Value>(),
        shown["tools"]
    );
}

#[test]
fn every_built_in_resolves_and_names_only_tools_that_exist() {
    let case = Case::new();
    for skill in case.run("list --json").json().as_array().unwrap() {
        let name = skill["name"].as_str().unwrap();
        let tools = case.run(&format!("show {name} --prompt --json")).exits(0).json()["tools"].to_string();
        for rule in case.run(&format!("show {name} --json")).json()["allowedTools"].as_array().into_iter().flatten() {
            assert!(
                tools.contains(&format!(r#""name":"{}""#, rule.as_str().unwrap().split('(').next().unwrap())),
                "{name}: {rule}"
            );
        }
    }
}

#[test]
fn check_places_unknown_names_and_says_what_is_hidden() {
    let case = Case::new();
    case.skill("lead", "delegates: [critic, codr]")
        .skill("coder", "")
        .file("../home/.claude/agents/lead.md", "Lead the work.");
    case.run("check")
        .exits(1)
        .prints("lead/SKILL.md:4:21: error:")
        .prints("mean 'coder'")
        .prints("agents/lead.md")
        .prints("hides the built-in");
    assert_eq!(case.run("check .agents/skills/lead --json").exits(1).json()[0]["line"], 4);
    case.run("check gone").exits(1);
}

#[test]
fn a_broken_file_is_named_and_stops_no_other() {
    let outcome = Case::new()
        .skill("good", "")
        .file(".agents/skills/bad/SKILL.md", [0, 255])
        .run("list --json --no-builtins")
        .exits(0)
        .says("bad/SKILL.md");
    assert_eq!(outcome.json()[0]["name"], "good");
}

#[test]
fn search_finds_by_description() {
    let case = Case::new();
    case.file(
        ".agents/skills/tides.md",
        "---\ndescription: Predicts ocean tides for a harbour.\n---\nROLE:tides Predict.",
    );
    let lines = case.pipe("harbour tides\n\nsummarize this text\n", "search --lexical --batch --limit 1").stdout;
    let best: Vec<_> =
        lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()[0]["name"].clone()).collect();
    assert_eq!(best, [json!("tides"), Value::Null, json!("summarizer")]);
}

#[test]
fn audit_shows_each_path_and_explains_a_call() {
    let case = Case::new();
    case.skill("lead", "allowed-tools: []\ndelegates: [worker]").skill("base", "allowed-tools: read(docs/**)");
    case.skill("worker", "allowed-tools: ['Bash(git:*)', 'bash(echo \"<b>\")']\nrequires: [base]\ndelegates: [lead]");
    let wanted = "lead
└─ worker, through delegate_worker
   ├─ read, only read(docs/**) [allow]
   ├─ bash, only Bash(git:*), bash(echo \"<b>\") [deny bash(git push *); else ask]
   ├─ net(*) [ask]
   ├─ requires: base
   └─ lead, through delegate_lead (shown in full elsewhere)

lead → worker could be made to leak, if you approve its calls. It can:
  read private data, by read in worker
  take in untrusted content, by net(*) in worker
  send data out, by net(*) in worker
";
    assert_eq!(case.run("audit lead --deny 'bash(git push *)'").stdout, wanted);
    case.run("audit lead --mermaid").prints("n1 -->|\"delegate_lead\"| n0").prints("#34;#60;b#62;#34;");
    case.run("audit lead --call 'bash(git -C x push)' --deny 'bash(git push *)'")
        .prints("lead → worker: deny\n    policy: the deny rule bash(git push *)");
    assert_eq!(case.run("audit worker --call 'read(docs/a)' --json").json()[0]["decision"], "allow");
}

#[test]
fn the_shown_prompt_is_the_one_that_a_run_sends() {
    let case = Case::scripted(|_| say("ok"));
    case.file("AGENTS.md", "Indent with tabs.").run("run MODEL --skill coder Go").exits(0);
    let shown = case.run("show coder --prompt --json").json();
    assert!(shown["system"].as_str().unwrap().contains("Indent with tabs."));
    assert_eq!(shown["system"], case.asked()[0].texts("system").concat());
}
