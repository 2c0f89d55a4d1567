//! The smallest real model, through the same code as the default one. Run these with `--release`.

use crate::kit::*;

#[test]
#[ignore = "downloads a model of 270 MB, and is slow in a debug build"]
fn the_embedded_model_answers_from_a_real_file() {
    let case = Case::new();
    case.file(
        ".agents/skills/facts.md",
        "---\ndescription: Answers.\nallowed-tools: []\ntemperature: 0\n---\nAnswer from the text, in one sentence.",
    );
    case.file("notes.txt", "The lighthouse at Skerry Point is painted green.\n");
    let mut command = case.command(
        "run --model local:HuggingFaceTB/SmolLM2-135M-Instruct --skill facts 'What colour is the lighthouse?'",
    );
    command
        .envs(std::env::vars_os())
        .env("ROLECAST_HOME", &case.home)
        .stdin(std::fs::File::open(case.workspace.join("notes.txt")).unwrap());
    Outcome::of(command.spawn().unwrap()).exits(0).prints("green");
}

#[test]
fn with_no_key_the_embedded_model_is_chosen_and_a_broken_download_says_what_to_do() {
    let (case, closed) = (Case::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    let child = case
        .command("run Go")
        .env_remove("OPENAI_API_KEY")
        .env("HF_ENDPOINT", format!("http://{closed}"))
        .spawn()
        .unwrap();
    let outcome = Outcome::of(child).exits(1).says("Using local:").says("download");
    assert_eq!(outcome.stderr.matches("error:").count(), 1);
}
