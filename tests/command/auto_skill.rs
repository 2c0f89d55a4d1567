//! A model's choice of skills, in the command and the protocol.

use crate::client::Client;
use crate::kit::*;

/// A model that gives this answer when it is asked to choose.
fn choosing(answer: &'static str) -> Case {
    let case = Case::scripted(move |asked| {
        say(if asked.texts("system")[0].starts_with("You choose") { answer } else { "ok" })
    });
    case.file(".agents/skills/tides.md", "---\ndescription: Predicts ocean tides.\n---\nROLE:tides Predict.");
    case.skill("moon", "");
    case
}

fn roles(case: &Case) -> Vec<String> {
    case.asked().into_iter().map(|asked| asked.role).collect()
}

#[test]
fn the_model_overrules_the_search_and_may_choose_none() {
    let case = choosing(r#"{"skills": ["moon"]}"#);
    case.run("run MODEL --auto-skill Predict the tides").exits(0).says("Skills: moon");
    assert_eq!(roles(&case), ["root", "moon"]);
    assert!(case.asked()[0].body["tools"].is_null());
    case.run("run MODEL --auto-skill --max-calls 1 Predict the tides").exits(3);

    choosing(r#"{"skills": []}"#).run("run MODEL --auto-skill Predict the tides").exits(0).says("No skill matches.");
}

#[test]
fn without_a_usable_answer_the_search_chooses() {
    for answer in ["ok", r#"{"skills": ["nonesuch"]}"#] {
        let outcome = choosing(answer).run("run MODEL --auto-skill Predict the tides").exits(0);
        outcome.says("the search chose the skills").says("Skills: tides");
    }
}

#[test]
fn a_skill_that_would_ask_is_not_offered_and_one_that_cannot_start_is_left_out() {
    let case = choosing(r#"{"skills": ["moon"]}"#);
    case.skill("moon", "required-tools: [telescope]");
    let outcome = case.run("run MODEL --auto-skill --ask 'Skill(tides)' Predict the sea").exits(0);
    outcome.says("'moon' was chosen, and is left out").says("No skill matches.");
    assert!(!case.asked()[0].body.to_string().contains("tides"));
}

#[test]
fn a_client_has_it_too_under_the_runs_own_policy() {
    let case = choosing(r#"{"skills": ["moon"]}"#);
    let mut client = Client::open(&case, json!({}));
    let options = json!({ "autoSkill": true, "policy": { "deny": ["Skill(tides)"] } });
    assert_eq!(
        client.ask("run", json!({ "prompt": "Predict the sea", "options": options }))["result"]["status"],
        "done"
    );
    assert_eq!(roles(&case), ["root", "moon"]);
    assert!(!case.asked()[0].body.to_string().contains("tides"));
    client.refuses("call", json!({ "name": "host", "arguments": {}, "options": options }), "no prompt");
}
