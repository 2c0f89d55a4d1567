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

#[test]
#[ignore = "needs a Temporal server: run .ci/temporal"]
fn a_guarded_server_with_payloads_in_postgres_streams_lists_and_views_a_run() {
    let variable = |name: &str| std::env::var(name).unwrap();
    let case = Case::calling(call("read", json!({ "file_path": "long" })));
    case.file("long", "word ".repeat(5000));
    let files = variable("CERTIFICATES");
    let address = format!("--temporal {} --temporal-ca {files}/ca.pem", variable("TEMPORAL_GUARDED_ADDRESS"));
    let certificate = format!("--temporal-cert {files}/client.pem --temporal-key {files}/client.key");
    let store = format!("--temporal-queue g{} --journal {}/postgres", std::process::id(), variable("POSTGRES_URL"));
    let with_key = |line: String, key: &str| {
        let mut command = case.command(&format!("{line} {address} {store}"));
        command.env("TEMPORAL_API_KEY", key).env("SSL_CERT_FILE", variable("SSL_CERT_FILE")).spawn().unwrap()
    };
    let key = "open-sesame-open-sesame";
    let run = |line: &str| Outcome::of(with_key(format!("{line} {certificate}"), key));

    let refused = Outcome::of(with_key(format!("runs {certificate}"), "another-key"));
    assert!(refused.code != 0 && !refused.stderr.contains("another-key"));
    refused.says("Check the API key");
    Outcome::of(with_key("runs".into(), key)).says("the certificates");

    let mut worker = with_key(format!("worker MODEL {certificate}"), key);
    let streamed = std::iter::repeat_with(|| run("run --events --caller ann Go")).take(5).find(|run| run.code == 0);
    worker.kill().and_then(|()| worker.wait()).unwrap();
    let events: Vec<Value> = streamed.unwrap().stdout.lines().map(|line| line.parse().unwrap()).collect();
    let types: Vec<_> = events.iter().map(|event| event["type"].as_str().unwrap()).collect();
    let expected = "frameStarted modelAsked modelReplied callStarted decided callEnded \
        modelAsked text modelReplied frameEnded runEnded";
    assert_eq!(types.join(" "), expected);
    assert!(!case.home.join("state/temporal").exists());

    // A run that is over needs no worker.
    let id = events[0]["runId"].as_str().unwrap();
    run(&format!("view {id} -o -")).exits(0).prints("word word");
    run(&format!("resume {id} --caller bob")).says("another caller");
    let is_listed = |caller: &str| {
        let listed = run(&format!("runs --json --caller {caller}")).exits(0).json();
        listed.as_array().unwrap().iter().any(|run| run["runId"] == id && run["status"] == "done")
    };
    assert!((0..100).any(|_| is_listed("ann")) && !is_listed("bob"));
}
