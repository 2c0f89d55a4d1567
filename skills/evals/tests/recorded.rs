//! A recording must outlive the release that made it.
//!
//! Commit 3c1dadc made the one in `recorded/tidy`, when six of the skill's fields were keys of `metadata`.
//! Do not record it again.

use rolecast_core::{Runtime, ScriptedModel, Skill};
use rolecast_evals::{Bench, Mode, Status, Suite};

fn tidy() -> Skill {
    rolecast_skills::load(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/recorded/tidy")).unwrap()
}

async fn replay(skill: Skill) -> Status {
    let suite = Suite::of(&skill).unwrap().unwrap();
    let catalog = Runtime::builder(ScriptedModel::new([])).skill(skill.clone()).build().unwrap();
    let mut bench =
        Bench::new(catalog, move |stage| Ok(Runtime::builder(stage.model.clone()).skill(skill.clone()).build()?));
    bench.mode = Mode::Replay;
    bench.run(&[suite]).await.results[0].status()
}

#[tokio::test]
async fn a_recording_from_before_the_fields_still_replays() {
    assert_eq!(replay(tidy()).await, Status::Passed);
}

#[tokio::test]
async fn a_field_changed_after_loading_makes_it_stale() {
    let mut skill = tidy();
    skill.definition.when_to_use = Some("Never.".into());
    assert_eq!(replay(skill).await, Status::Stale);
}
