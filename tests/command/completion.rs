//! What the shell's completion script is offered.

use crate::client::Client;
use crate::kit::*;

/// The completions for the last word of `line`.
fn offered(case: &Case, line: &str) -> Vec<String> {
    let mut command = case.command(&format!("-- rolecast {line}"));
    let outcome = Outcome::of(command.env("_ROLECAST_COMPLETE", "fish").spawn().unwrap()).exits(0);
    let words = outcome.stdout.lines().filter_map(|line| line.split('\t').next());
    words.filter(|word| !word.starts_with('-')).map(str::to_owned).collect()
}

#[test]
fn skills_are_offered_where_a_skill_is_taken() {
    let case = Case::new();
    case.skill("zebra-care", "").file("zoo/SKILL.md", "");
    for line in ["run --skill zeb", "show zeb", "audit zeb", "approve zeb", "test coder zeb"] {
        assert_eq!(offered(&case, line), ["zebra-care"], "{line}");
    }
    assert_eq!(offered(&case, "check zoo/S"), ["zoo/SKILL.md"]);
    assert!(offered(&case, "new zeb").is_empty());
    case.run("completions bash").exits(0).prints("_ROLECAST_COMPLETE");
}

#[test]
fn runs_are_offered_unless_a_shell_would_run_their_id() {
    let case = Case::new();
    let mut client = Client::open(&case, json!({}));
    for id in ["job-1", "job-$(reboot)"] {
        let answer = client.ask("run", json!({ "prompt": "Hello.", "options": { "runId": id } }));
        assert_eq!(answer["result"]["runId"], id);
    }
    for command in ["resume", "replay", "view", "diff", "undo", "redo"] {
        assert_eq!(offered(&case, &format!("{command} job")), ["job-1"], "{command}");
    }
}
