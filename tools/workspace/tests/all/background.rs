//! Background commands, and what the commands of a conversation share.

use std::fs::File;

use crate::kit::*;

fn start(command: &str) -> (&'static str, Value) {
    ("bash", json!({ "command": command, "run_in_background": true }))
}

fn bash(command: &str) -> (&'static str, Value) {
    ("bash", json!({ "command": command }))
}

fn wait_for(file: &str) -> (&'static str, Value) {
    bash(&format!("until [ -e {file} ]; do sleep 0.01; done"))
}

const HOLDS_LOCK: &str = "exec 9> alive; flock 9; echo up; touch ready; sleep 600";

fn has_ended(folder: &Folder) -> bool {
    File::open(folder.root.join("alive")).unwrap().try_lock().is_ok()
}

#[tokio::test]
async fn a_server_answers_the_next_command_and_no_other_conversation() {
    let server = r#"perl -MIO::Socket -e '$s = IO::Socket::INET->new(Listen => 1, LocalAddr => "127.0.0.1:48123");
        open F, ">$ENV{TMPDIR}/up"; print {$s->accept} "lights\n"'"#;
    let folder = Folder::with(&[]);
    let results = folder.in_turn([start(server), wait_for("$TMPDIR/up"), bash("cat < /dev/tcp/127.0.0.1/48123")]).await;
    assert_eq!(results[2], (Fine, "lights\n".into()));
    assert_eq!(folder.bash("test -e $TMPDIR/up").await.0, Error);
}

#[tokio::test]
async fn output_is_given_once_and_with_the_ending() {
    let results = Folder::with(&[])
        .in_turn([
            start("echo one; touch first; until [ -e go ]; do sleep 0.01; done; echo two; exit 3"),
            wait_for("first"),
            ("BashOutput", json!({ "bash_id": "bash-1", "block": false })),
            bash("touch go"),
            ("TaskOutput", json!({ "task_id": "bash-1", "timeout": 600_000 })),
            ("task_output", json!({ "name": "bash-2" })),
        ])
        .await;
    assert_eq!(results[2].1, "one\n['bash-1' is still running.]");
    assert_eq!(results[4].1, "two\n['bash-1' ended with exit code 3.]");
    assert_eq!(results[5], (Error, "nothing in the background is named 'bash-2'. Commands: bash-1.".into()));
}

#[tokio::test]
async fn a_stop_ends_a_command_and_frees_its_name() {
    let named = || ("bash", json!({ "command": HOLDS_LOCK, "run_in_background": true, "name": "web" }));
    let stop = ("KillShell", json!({ "shell_id": "web" }));
    let calls = [named(), wait_for("ready"), named(), stop, bash("flock -n alive true"), named()];
    let results = Folder::with(&[]).in_turn(calls).await;
    assert!(results[2].1.contains("'web' is still running"), "{results:?}");
    assert_eq!(results[3].1, "up\n['web' was stopped.]");
    assert_eq!((results[4].0, results[5].0), (Fine, Fine));
}

#[tokio::test]
async fn a_command_ends_with_its_run() {
    let folder = Folder::with(&[]);
    folder.in_turn([start(HOLDS_LOCK), wait_for("ready")]).await;
    assert!(has_ended(&folder));
}

#[tokio::test]
async fn a_command_lasts_for_its_session_and_is_missed_in_a_later_one() {
    let folder = Folder::with(&[]);
    let call = |(tool, arguments): (&str, Value)| model::Reply::call(tool, arguments);
    let look = || call(("task_output", json!({ "name": "bash-1", "wait": false })));
    let done = || model::Reply::say("ok");
    let replies = [call(start(HOLDS_LOCK)), call(wait_for("ready")), done(), look(), done(), look(), done()];
    let runtime = folder.builder(ScriptedModel::new(replies)).build().unwrap();
    let mut session = runtime.session();
    let mut last = None;
    for prompt in ["Start.", "Look."] {
        session.keep(last.insert(session.turn(prompt).await.unwrap()));
    }
    let last_result = |result: &RunResult| result.messages[result.messages.len() - 2].content.clone();
    assert!(last_result(last.as_ref().unwrap()).ends_with("is still running.]"));
    drop(session);
    assert!(has_ended(&folder));

    let mut session = runtime.session();
    session.keep(&last.unwrap());
    let text = last_result(&session.turn("Look again.").await.unwrap());
    assert!(text.contains("'bash-1' is no longer running"), "{text}");
}

/// Starts a command in one turn, lets the user act, and gives the next turn's look at it and what the user was told.
async fn after_the_user(folder: &Folder, script: &str, new_rules: Policy) -> (String, String) {
    let call = |(tool, arguments): (&str, Value)| model::Reply::call(tool, arguments);
    let line = "exec 9> alive; flock 9; touch ready; until [ -e go ]; do sleep 0.01; done; cat .env notes; touch done; sleep 600";
    let look = call(("task_output", json!({ "name": "bash-1" })));
    let replies = [call(start(line)), call(wait_for("ready")), model::Reply::say("ok"), look, model::Reply::say("ok")];
    let told = std::sync::Arc::<std::sync::Mutex<String>>::default();
    let log = told.clone();
    let tools = Workspace::new(&folder.root).unwrap().on_notice(move |text| *log.lock().unwrap() += &text).tools();
    let runtime = Runtime::builder(ScriptedModel::new(replies)).tools(tools).policy(folder.policy.clone());
    let mut session = runtime.build().unwrap().session();
    session.keep(&session.turn("Start.").await.unwrap());
    folder.host(&format!("{script}; touch go; until [ -e done ]; do sleep 0.01; done"));
    let result = session.turn("Look.").policy(new_rules).await.unwrap();
    assert!(has_ended(folder));
    (result.messages[result.messages.len() - 2].content.clone(), told.lock().unwrap().clone())
}

#[tokio::test]
async fn a_secret_that_is_saved_anew_stops_a_command_and_hides_its_output() {
    let folder = Folder::with(&[(".env", "A=old\n")]);
    let (text, told) = after_the_user(&folder, "echo A=hidden > new; mv new .env", Policy::default()).await;
    assert!(text.contains("withheld") && !text.contains("hidden") && told.contains(".env was made"), "{text} {told}");
}

#[tokio::test]
async fn a_new_rule_stops_a_command_and_hides_its_output() {
    let folder = Folder::with(&[("notes", "hidden\n")]);
    let (text, told) = after_the_user(&folder, "true", Policy::default().deny("read(notes)").unwrap()).await;
    assert!(!text.contains("hidden") && told.contains("deny read(notes)"), "{text} {told}");
}

#[tokio::test]
async fn a_new_protected_file_stays_and_the_user_is_told() {
    let folder = Folder::with(&[]);
    let (text, told) = after_the_user(&folder, "echo mine > .mcp.json", Policy::default()).await;
    assert!(text.contains("was stopped") && told.contains(".mcp.json is new"), "{text} {told}");
    assert_eq!(folder.get(".mcp.json"), "mine\n");
}

#[tokio::test]
async fn a_single_runs_tmp_is_kept_unless_it_is_empty() {
    let folder = Folder::with(&[("notes", "mine")]);
    let scratch = folder.root.with_file_name("scratch");
    let tools = Workspace::new(&folder.root).unwrap().scratch(&scratch).tools();
    let runtime = Runtime::builder(ScriptedModel::new([])).tools(tools).policy(folder.policy.clone()).build().unwrap();
    for command in ["true", "mv notes /tmp/kept"] {
        outcome(runtime.call("bash", json!({ "command": command }))).await;
    }
    assert_eq!(scratch.read_dir().unwrap().count(), 1);
    folder.host("grep -rq mine ../scratch");
}

#[tokio::test]
async fn the_file_tools_see_the_commands_tmp() {
    let folder = Folder::with(&[(".env", "TOKEN=hidden")]).deny("read(//tmp/harbour/closed)");
    let links = format!("ln -s {:?} link; ln -s /etc/passwd out", folder.root.join(".env"));
    let results = folder
        .in_turn([
            bash(&format!("mkdir /tmp/harbour; cd /tmp/harbour; echo tide | tee a > closed; {links}")),
            ("edit", json!({ "file_path": "/tmp/harbour/a", "old_string": "tide", "new_string": "tides" })),
            ("write", json!({ "file_path": "/tmp/harbour/b", "content": "moon\n" })),
            bash("cat /tmp/harbour/[ab]"),
            ("grep", json!({ "pattern": "tide", "path": "/tmp/harbour", "output_mode": "files_with_matches" })),
            ("glob", json!({ "pattern": "/tmp/harbour/b*" })),
            ("read", path("/tmp/harbour/closed")),
            ("read", path("/tmp/harbour/link")),
            ("read", path("/tmp/harbour/out")),
            ("read", path("/tmp/../etc/passwd")),
        ])
        .await;
    assert_eq!(results[3].1, "tides\nmoon\n");
    assert!(results[4].1.starts_with("/tmp/harbour/a\n") && !results[4].1.contains("harbour/closed"), "{results:?}");
    assert!(results[5].1.starts_with("/tmp/harbour/b"), "{results:?}");
    assert!(results[6..].iter().all(|(status, _)| *status == Denied), "{results:?}");
    assert!(!std::path::Path::new("/tmp/harbour").exists());
}

#[tokio::test]
async fn a_secret_that_is_saved_anew_is_blanked_in_a_commands_log() {
    let folder = Folder::with(&[(".env", "A=old\n")]);
    after_the_user(&folder, "echo A=Hidden_2 > new; mv new .env; cp .env log", Policy::default()).await;
    assert_eq!(folder.bash("cat log").await.1, "A=[redacted]\n");
}

#[tokio::test]
async fn the_thread_stays_free_while_a_command_tidies_up() {
    // It can end only once this thread has answered it.
    let line = "trap 'touch asked; until [ -e go ]; do sleep 0.01; done; touch tidy; exit' INT; touch ready
        while :; do sleep 0.01; done";
    for in_background in [false, true] {
        let folder = Folder::with(&[]);
        let appears = async |name: &str| {
            while !folder.root.join(name).exists() {
                tokio::time::sleep(std::time::Duration::from_millis(5)).await;
            }
        };
        let calls = if in_background { vec![start(line), bash("sleep 600")] } else { vec![bash(line)] };
        let model = ScriptedModel::new(calls.into_iter().map(|(tool, arguments)| model::Reply::call(tool, arguments)));
        let cancel = CancellationToken::new();
        let run = folder.builder(model).build().unwrap().run("Go.").cancel_on(cancel.clone()).finish();
        let user = async {
            appears("ready").await;
            cancel.cancel();
            appears("asked").await;
            folder.put("go", "");
        };
        assert_eq!(tokio::join!(run, user).0.unwrap().ending, Ending::Cancelled);
        assert!(folder.root.join("tidy").exists());
    }
}
