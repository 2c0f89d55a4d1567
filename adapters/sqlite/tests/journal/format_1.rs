//! `format-1.db` is a journal as the first release stored it, so it is never edited. It has a chat of three turns that
//! loads a skill and is compacted, and a run whose child waits for approval. `format-1.json` is the history that this
//! release sent when it continued the chat.

use std::sync::{Arc, Mutex};

use rolecast_core::journal::{Journal, RunQuery};
use rolecast_core::model::Reply;
use rolecast_core::permission::{Access, Need};
use rolecast_core::*;
use rolecast_sqlite::SqliteJournal;
use serde_json::{Value, json};

fn open() -> (tempfile::TempDir, SqliteJournal) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("runs.db");
    std::fs::write(&path, include_bytes!("format-1.db")).unwrap();
    (folder, SqliteJournal::open(path).unwrap())
}

fn builder(journal: &SqliteJournal) -> RuntimeBuilder {
    Runtime::builder(ScriptedModel::from_fn(|_| Reply::say("ok"))).journal(journal.clone())
}

#[tokio::test]
async fn a_compacted_conversation_opens_whole_and_goes_on() {
    let (_folder, journal) = open();
    let runtime = builder(&journal).build().unwrap();
    let turns = journal.list(RunQuery::default().label("chat /tmp/project").caller(None)).await.unwrap();
    assert_eq!(turns.len(), 3);
    let mut session = runtime.session().after(&turns[0].run_id).await.unwrap();
    let history: Vec<_> = session.messages().iter().map(|message| json!([message.role, message.content])).collect();
    assert_eq!(history, serde_json::from_str::<Vec<Value>>(include_str!("format-1.json")).unwrap());

    session.keep(&session.turn("Go on.").await.unwrap());
    let later = builder(&journal).build().unwrap().session().open(session.id()).await.unwrap();
    assert_eq!((later.messages(), later.messages().len()), (session.messages(), history.len() + 2));
    for turn in turns {
        assert_eq!(runtime.replay(turn.run_id).await.unwrap().content, "Done.");
    }
}

#[tokio::test]
async fn a_waiting_run_takes_its_answer() {
    let (_folder, journal) = open();
    let written = Arc::new(Mutex::new(Vec::new()));
    let log = written.clone();
    let write = Tool::guarded("write", "", move |arguments: Value| {
        let path = arguments["file_path"].as_str().unwrap_or_default().to_owned();
        let log = log.clone();
        let action = Action::new(vec![Need::required(Access::Text(path.clone()))], async move |_| {
            log.lock().unwrap().push(path);
            Ok(String::new())
        });
        let diff = "--- filed.txt\n+++ filed.txt\n@@ -0,0 +1 @@\n+filed\n\\ No newline at end of file\n";
        Ok(action.preview(|| diff.into()))
    });
    let runtime = builder(&journal).tool(write.needs_confirmation()).build().unwrap();
    let runs = journal.list(RunQuery::default().caller(Some("tenant-1"))).await.unwrap();
    assert_eq!((runs.len(), runs[0].status.as_str()), (1, "waiting"));
    runtime.resume(&runs[0].run_id).caller(Caller::new("tenant-1")).answer(Approval::Once).await.unwrap();
    assert_eq!(*written.lock().unwrap(), ["filed.txt"]);
}
