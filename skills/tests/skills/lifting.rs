//! The fields that may also be written inside `metadata`.

use rolecast_core::{Isolation, Skill, SkillDefinition};
use rolecast_skills::{check, discover, parse, stable_json, to_markdown};
use serde_json::{Value, json};

use crate::{Folder, front, with_front};

fn bare() -> SkillDefinition {
    SkillDefinition::new("tidy", "Tidies.", "Body.").requires(["base"])
}

fn with_fields() -> SkillDefinition {
    let skill = bare().when_to_use("Often").argument_hint("[a]").arguments(["a"]).preloads(["base"]);
    skill.hooks(json!({"Stop": []})).isolation(Isolation::Worktree)
}

fn with_metadata(metadata: Value) -> SkillDefinition {
    let mut skill = bare();
    skill.metadata = serde_json::from_value(metadata).unwrap();
    skill
}

fn all_keys() -> Value {
    json!({
        "when_to_use": "Often", "argument-hint": "[a]", "arguments": ["a"], "skills": ["base"],
        "hooks": {"Stop": []}, "isolation": "worktree",
    })
}

#[test]
fn every_way_in_lifts_the_keys() {
    let earlier = with_metadata(all_keys());
    assert_eq!(Skill::from(earlier.clone()).definition, with_fields());
    assert_eq!(serde_json::from_value::<SkillDefinition>(json!(earlier)).unwrap(), with_fields());

    let journaled = json!({"definition": earlier, "scope": "run", "hasFiles": false});
    assert_eq!(serde_json::from_value::<Skill>(journaled).unwrap().definition, with_fields());

    let nested = with_front(&format!("description: Tidies.\nrequires: base\nmetadata: {}", all_keys()));
    for text in [nested, json!(earlier).to_string(), json!(with_fields()).to_string(), to_markdown(&earlier)] {
        assert_eq!(parse(&text, "tidy").unwrap().definition, with_fields(), "{text}");
    }
}

#[test]
fn the_top_level_wins_over_metadata() {
    let skill = front("when_to_use: Top\nmetadata: {when_to_use: Nested}").unwrap();
    assert_eq!(skill["whenToUse"], "Top");
    assert_eq!(skill["metadata"], Value::Null);
}

#[test]
fn a_value_that_does_not_fit_is_kept_and_reported() {
    for (lines, metadata) in [
        ("isolation: worktre", json!({"isolation": "worktre"})),
        ("effort: 3 days", json!({"effort": "3 days"})),
        ("skills: {a: b}", json!({"skills": {"a": "b"}})),
        ("arguments: 3", json!({"unread-arguments": 3})),
        ("metadata: {when_to_use: [a]}", json!({"when_to_use": ["a"]})),
        ("metadata: {skills: [sql]}", json!({"skills": ["sql"]})),
    ] {
        let wanted = json!({"name": "tidy", "description": "Body.", "systemPrompt": "Body.", "metadata": metadata});
        assert_eq!(front(lines).unwrap(), wanted);

        let folder = Folder::new();
        let path = folder.file("tidy.md", with_front(&format!("description: d\n{lines}")));
        let problems = discover([(folder.root.clone(), Default::default())]).problems;
        assert_eq!(problems.len(), 1, "{lines}");
        assert_eq!(problems[0].line, Some(3), "{lines}");
        assert_eq!(check(path, false), problems);
    }
}

#[test]
fn a_value_that_partly_fits_has_the_effect_that_it_had() {
    let metadata = json!({"argument-hint": ["file"], "skills": ["base", "sql"]});
    let skill = Skill::from(with_metadata(metadata.clone()));
    assert_eq!(skill.arguments, Some(Vec::new()));
    assert_eq!(skill.preloads, ["base"]);
    assert_eq!(skill.requires, ["base"]);
    assert_eq!(json!(skill.metadata), metadata);
}

#[test]
fn composing_unites_preloads_and_takes_the_last_of_the_rest() {
    let later = bare().when_to_use("Seldom").preloads(["extra"]);
    let all = SkillDefinition::compose("tidy", [&with_fields(), &later]);
    let mut wanted = with_fields().when_to_use("Seldom").preloads(["base", "extra"]);
    wanted.description = "Tidies. Tidies.".into();
    wanted.system_prompt = "Body.\n\nBody.".into();
    assert_eq!(all, wanted);
}

#[test]
fn a_skill_without_a_file_is_hashed_with_its_fields_in_metadata() {
    assert_eq!(stable_json(&with_fields().into()), json!(with_metadata(all_keys())).to_string());
}

#[test]
fn effort_is_a_field_and_keeps_the_fingerprint_that_it_had_as_metadata() {
    assert_eq!(front("effort: max").unwrap()["effort"], "max");
    let before = with_metadata(json!({"effort": "max"}));
    assert_eq!(stable_json(&before.clone().into()), json!(before).to_string());
}
