use crate::kit::*;

#[test]
#[ignore = "needs a Temporal server: run .ci/temporal"]
fn a_worker_runs_what_a_client_submits_under_its_own_policy() {
    let write = |path: &str| ("write", json!({ "file_path": path, "content": "x" }));
    let case = Case::calling(calls(&[write("closed"), write("open")]));
    let server =
        format!("--temporal {} --temporal-queue q{}", std::env::var("TEMPORAL_ADDRESS").unwrap(), std::process::id());
    let mut worker = case.command(&format!("worker MODEL {server} --deny 'write(closed)'")).spawn().unwrap();
    let mut waiting = case.run(&format!("run {server} --json --on-ask wait --allow '*' Go"));
    if waiting.code == 1 {
        // The worker was not up yet.
        waiting = case.run(&format!("run {server} --json --on-ask wait --allow '*' Go"));
    }
    let done = case.run(&format!("resume {} {server} --approve --json", waiting.json()["runId"]));
    worker.kill().and_then(|()| worker.wait()).unwrap();
    waiting.exits(4).says("--approve");
    assert_eq!((done.exits(0).statuses(), case.read("open")), ("denied ok".into(), "x".into()));
}
