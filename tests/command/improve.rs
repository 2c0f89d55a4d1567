//! `rolecast improve`, trigger cases, and the tools of `skill-writer`.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};

use crate::kit::*;

const FILE: &str = ".agents/skills/shout/SKILL.md";
const SKILL: &str = "---\nname: shout\ndescription: Helps.\nallowed-tools:  read\n---\nROLE:shout Repeat it.\n";
const WORDS: [&str; 6] = ["alpha", "bravo", "charlie", "delta", "echo", "foxtrot"];

fn with_evals(case: Case, evals: impl IntoIterator<Item = Value>) -> Case {
    let evals = json!({ "evals": Vec::from_iter(evals) }).to_string();
    case.file(FILE, SKILL).file(".agents/skills/shout/evals/evals.json", evals);
    case
}

fn shouts() -> [Value; 6] {
    WORDS.map(|word| json!({ "name": word, "prompt": word, "checks": [{ "equals": word.to_uppercase() }] }))
}

/// The JSON that the proposer or the chooser is given.
fn question(asked: &Asked, start: &str) -> Option<Value> {
    asked.texts("system")[0].starts_with(start).then(|| serde_json::from_str(asked.texts("user")[0]).unwrap())
}

fn adding(text: &str) -> Value {
    json!({ "reason": "r", "description": null, "edits": [{ "find": "", "replace": text }] })
}

/// A skill's model that shouts a word only if it is told to shout all, or that one.
fn reply(asked: &Asked, propose: impl Fn(&Value) -> Value) -> Value {
    if let Some(question) = question(asked, "You improve") {
        return say(&propose(&question).to_string());
    }
    let (system, word) = (asked.texts("system")[0], asked.texts("user")[0]);
    say(&if system.contains("Use capitals.") || system.contains(word) { word.to_uppercase() } else { word.into() })
}

fn proposing(propose: impl Fn(&Value) -> Value + Send + Sync + 'static) -> Case {
    with_evals(Case::scripted(move |asked| reply(asked, &propose)), shouts())
}

#[test]
fn only_an_edit_that_helps_unseen_cases_is_kept_and_only_written_when_asked() {
    let case = proposing(|question| match question["rejectedProposals"].as_array().unwrap().len() {
        0 => adding(&format!("Shout these: {}", question["failedCases"])),
        1 => adding("Use capitals. !`id`"),
        2 => json!({ "reason": "r", "description": "Better.", "edits": [] }),
        3 => adding("Be nice."),
        _ => adding("Use capitals."),
    });
    let found = case.run("improve shout MODEL --json").exits(0).json();
    let verdicts: Vec<_> = found["tries"].as_array().unwrap().iter().map(|it| it["verdict"].to_string()).collect();
    let wanted = ["noGainOnHeldOutCases", "inline commands", "description must stay", "noGainOnShownCases", "kept"];
    assert!(verdicts.iter().zip(wanted).all(|(verdict, wanted)| verdict.contains(wanted)), "{verdicts:?}");
    assert_eq!((&found["before"]["passes"], &found["after"]["passes"]), (&json!(0), &json!(9)));
    assert_eq!(found["isRemeasured"], true);
    assert_eq!(case.read(FILE), SKILL);

    let shown: String =
        case.asked().iter().filter_map(|asked| question(asked, "You improve")).map(|it| it.to_string()).collect();
    let held_out = found["heldOut"].as_array().unwrap();
    for word in WORDS {
        assert_eq!(shown.to_lowercase().contains(word), !held_out.contains(&json!(word)), "{word}");
    }

    let requests = case.asked().len();
    case.run("improve shout MODEL --write").exits(0).prints("+Use capitals.").prints("After:  9 of 9 runs");
    assert_eq!(case.asked().len(), requests);
    assert_eq!(case.read(FILE), format!("{SKILL}\nUse capitals.\n"));
    case.run("improve shout MODEL").exits(0).prints("every held-out run passes");
}

#[test]
fn a_gain_that_does_not_hold_is_dropped() {
    let has_ended = AtomicBool::new(false);
    let has_proposed = AtomicBool::new(false);
    let case = Case::scripted(move |asked| {
        let system = asked.texts("system")[0];
        // The original runs after a proposal only when it is measured again.
        if asked.role == "shout" && !system.contains("capitals") && has_proposed.load(SeqCst) {
            has_ended.store(true, SeqCst);
        }
        has_proposed.fetch_or(system.starts_with("You improve"), SeqCst);
        if has_ended.load(SeqCst) { say("no") } else { reply(asked, |_| adding("Use capitals.")) }
    });
    let case = with_evals(case, shouts());
    case.run("improve shout MODEL --write").exits(1).prints("did not hold");
    assert_eq!(case.read(FILE), SKILL);
}

#[test]
fn it_keeps_to_its_budget_over_all_starts() {
    let case = proposing(|_| adding("Use capitals."));
    for _ in 0..2 {
        case.run("improve shout MODEL --max-calls 20 --write").exits(3).says("max-calls");
        assert_eq!(case.asked().len(), 20);
    }
    case.run("improve shout MODEL --max-tokens 300 -j 1").exits(3).says("max-tokens");
    assert_eq!((case.asked().len(), case.read(FILE)), (25, SKILL.into()));
    assert_eq!(case.run("improve shout MODEL --json").exits(0).json()["spent"]["calls"], case.asked().len());
    case.run("improve shout MODEL --max-calls 1 --fresh").exits(3);
}

#[test]
fn it_goes_on_after_a_kill_and_an_outage_is_no_failed_case() {
    let (arrived, arrival) = mpsc::channel();
    let is_broken = Arc::new(AtomicBool::new(true));
    let broken = is_broken.clone();
    let hangs = AtomicBool::new(true);
    let case = Case::scripted(move |asked| {
        let is_edited = asked.role == "shout" && asked.texts("system")[0].contains("capitals");
        if is_edited && hangs.swap(false, SeqCst) {
            arrived.send(()).unwrap();
            std::thread::park();
        }
        if is_edited && broken.load(SeqCst) {
            json!({ "status": 401 })
        } else {
            reply(asked, |_| adding("Use capitals."))
        }
    });
    let case = with_evals(case, shouts());
    let mut first = case.command("improve shout MODEL -j 1").spawn().unwrap();
    arrival.recv().unwrap();
    case.run("improve shout MODEL -j 1").exits(2).says("another process");
    first.kill().and_then(|()| first.wait()).unwrap();
    case.run("improve shout MODEL -j 1").exits(1).says("goes on from there");
    is_broken.store(false, SeqCst);
    case.run("improve shout MODEL -j 1").exits(0).prints("+Use capitals.");
    // The original, one proposal, the two lost requests, the edit, and both once more.
    assert_eq!(case.asked().len(), 12 + 1 + 2 + 12 + 18);
}

#[test]
fn what_cannot_be_improved_is_refused_before_any_request() {
    let case = with_evals(Case::new(), shouts().into_iter().take(3));
    case.skill("bare", "");
    case.run("improve shout MODEL").exits(2).says("needs 4 or more");
    case.run("improve shoot MODEL").exits(2).says("shout");
    case.run("improve bare MODEL").exits(2).says("has no evals");
    case.run("improve tutor MODEL --write").exits(2).says("is built in");
    case.shell("mkdir ../src; mv .agents/skills/shout ../src").run("add ../src/shout --yes").exits(0);
    case.run("improve shout MODEL --write").exits(2).says("installed package");
    assert!(case.asked().is_empty());
}

/// A model that chooses the skills whose descriptions have the request's first word.
fn choosing() -> Case {
    let case = Case::scripted(|asked| {
        let Some(question) = question(asked, "You choose") else {
            return say(&json!({ "reason": "r", "description": "Use to yell.", "edits": [] }).to_string());
        };
        let word = question["request"].as_str().unwrap().split(' ').next().unwrap();
        let fits = |skill: &&Value| skill["description"].as_str().unwrap().contains(word);
        let names: Vec<_> = question["skills"].as_array().unwrap().iter().filter(fits).map(|it| &it["name"]).collect();
        say(&json!({ "skills": names }).to_string())
    });
    let cases = [("yell it", true), ("yell that", true), ("whisper it", false), ("whisper that", false)];
    with_evals(case, cases.map(|(query, should)| json!({ "query": query, "should_trigger": should })))
}

#[test]
fn trigger_cases_choose_among_the_installed_skills_and_improve_the_description() {
    let case = choosing();
    case.file(".agents/skills/rival.md", "---\ndescription: To yell or whisper.\n---\nGo.");
    let failed = case.run("test shout MODEL --baseline").exits(1).prints("The model chose: rival");
    failed.prints("2 of 4 runs passed");
    case.run("improve shout MODEL --write").exits(0).prints("-description: Helps.\n+description: Use to yell.");
    case.run("test shout MODEL --record").exits(0);
    case.run("test shout --replay").exits(0);
    case.file(".agents/skills/rival.md", "---\ndescription: To yell better.\n---\nGo.");
    case.run("test shout --replay").exits(1).prints("STALE");

    case.file(FILE, SKILL.replace("Helps.", "To yell or whisper."));
    case.run("test shout MODEL").exits(1).prints("was chosen, and should not be");
    case.run("test shout MODEL --deny 'Skill(shout)'").exits(1).prints("can never be chosen");
    let mixed = with_evals(case, [json!({ "prompt": "a", "should_trigger": true, "checks": [{ "contains": "a" }] })]);
    mixed.run("test shout MODEL").exits(2).says("does not run the skill");
}

#[test]
fn a_model_checks_and_tests_a_skill_under_its_own_runs_rules() {
    let case = Case::scripted(|asked| match (asked.texts("user")[0], asked.step) {
        ("look", 0) => call("read", json!({ "file_path": "a.txt" })),
        _ => say(&asked.role),
    });
    let checks = json!([{ "called": "read" }, { "equals": "shout" }]);
    let case =
        with_evals(case, [json!({ "name": "a", "prompt": "look", "workspace": { "a.txt": "" }, "checks": checks })]);
    let tool = |name: &str, path: &str, flags: &str| {
        case.run(&format!("tool {name} '{}' MODEL {flags}", json!({ "path": path })))
    };
    let folder = ".agents/skills/shout";
    tool("check_skill", folder, "").exits(0).prints("No faults.");
    tool("test_skill", folder, "--json").exits(1).prints("--allow test_skill");
    tool("test_skill", folder, "--allow test_skill")
        .exits(0)
        .prints("a, with the skill: passed\na, without the skill: failed");
    tool("test_skill", folder, "--allow test_skill --deny 'read(a.txt)'").prints("Some cases fail");
    tool("check_skill", folder, "--json --deny 'read(**/SKILL.md)'").exits(1).prints("denied");
    tool("check_skill", "../home", "--json").exits(1).prints("outside the workspace");
    case.file(FILE, SKILL.replace("allowed-tools:  read", "delegates: [nobody]"));
    tool("check_skill", folder, "--json").exits(1).prints("no skill is named 'nobody'");

    case.run("run MODEL hello").exits(0);
    case.run("run MODEL --skill skill-writer hello").exits(0);
    let offered: Vec<_> =
        case.asked().iter().rev().map(|it| it.body["tools"].to_string().contains("test_skill")).collect();
    assert_eq!(offered[..2], [true, false]);
}
