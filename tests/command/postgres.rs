//! The command on a PostgreSQL journal. `.ci/postgres` runs this.

use crate::kit::*;

#[test]
#[ignore = "needs a PostgreSQL server: run .ci/postgres"]
fn another_machine_answers_what_waits() {
    let url =
        format!("{}/postgres?sslmode=require", std::env::var("POSTGRES_URL").unwrap().replace('@', ":hush-hush@"));
    let case = Case::calling(call("write", json!({ "file_path": "a", "content": "x" })));
    let trusting = |line: &str| {
        let mut command = case.command(line);
        command.env("SSL_CERT_FILE", std::env::var("SSL_CERT_FILE").unwrap());
        command
    };
    let start = format!("run MODEL --journal {url} --on-ask wait --json Go");
    case.run(&start).says("certificate");
    let id = Outcome::of(trusting(&start).spawn().unwrap()).exits(4).json()["runId"].clone();
    assert!(!case.home.join("state/journal/runs.db").exists());

    let elsewhere = tempfile::tempdir().unwrap();
    let there = |line: &str| {
        Outcome::of(
            trusting(line).env("ROLECAST_HOME", elsewhere.path()).env("ROLECAST_JOURNAL", &url).spawn().unwrap(),
        )
    };
    there(&format!("resume {id} --approve")).exits(0);
    assert_eq!(case.read("a"), "x");
    assert!(!there(&format!("view {id} -o -")).exits(0).stdout.contains("hush-hush"));
    there("runs").exits(0).prints("done");
}
