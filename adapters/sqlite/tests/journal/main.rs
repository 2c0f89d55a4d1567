//! The store, through a runtime.

mod conversations;
mod format_1;

use std::path::{Path, PathBuf};
use std::time::Duration;

use rolecast_core::journal::{Journal, RunQuery};
use rolecast_core::model::Reply;
use rolecast_core::{Limits, Runtime, ScriptedModel, Tool};
use rolecast_sqlite::SqliteJournal;
use serde_json::{Value, json};

/// Calls a tool as many times as the prompt says. The prompt `hang` never ends.
fn runtime(journal: &SqliteJournal) -> Runtime {
    let model = ScriptedModel::from_async(|request| {
        let prompt = request.messages[0].content.clone();
        let reply = if request.step() < prompt.parse().unwrap_or(0) {
            Reply::call("page", json!({}))
        } else {
            Reply::say("ok")
        };
        async move { if prompt == "hang" { std::future::pending().await } else { Ok(reply) } }
    });
    let page = Tool::with_schema("page", "", json!({}), async |_: Value| Ok("marked ".repeat(200)));
    let limits = Limits { max_steps: 500, ..Limits::default() };
    Runtime::builder(model).tool(page).limits(limits).journal(journal.clone()).build().unwrap()
}

fn place() -> (tempfile::TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state/runs.db");
    (folder, path)
}

async fn stored(path: &Path, id: &str, steps: u32) -> u64 {
    runtime(&SqliteJournal::open(path).unwrap()).run(steps.to_string()).id(id).await.unwrap();
    path.metadata().unwrap().len()
}

#[tokio::test]
async fn it_is_private_and_grows_with_the_run_and_shrinks_when_pruned() {
    let (_folder, path) = place();
    let (empty, short, long) =
        (stored(&path, "a", 0).await, stored(&path, "b", 20).await, stored(&path, "c", 200).await);
    assert!(long - short < (short - empty) * 13, "{empty} {short} {long}");
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o077, 0);
    assert_eq!(SqliteJournal::open(&path).unwrap().prune(Duration::ZERO).await.unwrap(), 3);
    assert!(path.metadata().unwrap().len() <= empty);
}

#[tokio::test]
async fn one_holder_at_a_time() {
    let (_folder, path) = place();
    let (first, second) = (SqliteJournal::open(&path).unwrap(), SqliteJournal::open(&path).unwrap());
    let at_work = runtime(&first).run("hang").id("run-1").stream().await.unwrap();
    assert!(runtime(&second).resume("run-1").await.unwrap_err().to_string().contains("at work in another"));
    assert!(runtime(&second).run("0").id("run-1").await.unwrap_err().to_string().contains("already"));
    assert_eq!(
        (
            second.prune(Duration::ZERO).await.unwrap(),
            second.list(RunQuery::default()).await.unwrap()[0].status.as_str()
        ),
        (0, "running")
    );
    drop(at_work);
    assert_eq!(
        (second.list(RunQuery::default()).await.unwrap()[0].status.as_str(), second.find("ru").await.unwrap()),
        ("interrupted", "run-1".into())
    );
    assert!(runtime(&second).resume("run-1").stream().await.is_ok());
}

#[tokio::test]
async fn many_handles_make_and_share_one_file() {
    let (_folder, path) = place();
    std::thread::scope(|scope| {
        for n in 0..8 {
            let path = &path;
            scope.spawn(move || {
                tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(stored(
                    path,
                    &n.to_string(),
                    5,
                ))
            });
        }
    });
    assert_eq!(
        SqliteJournal::open(&path)
            .unwrap()
            .list(RunQuery::default())
            .await
            .unwrap()
            .iter()
            .filter(|run| run.status == "done")
            .count(),
        8
    );
}

#[tokio::test]
async fn pruning_keeps_the_earlier_turns_of_a_kept_conversation() {
    let (_folder, path) = place();
    let journal = SqliteJournal::open(&path).unwrap();
    let runtime = runtime(&journal);
    runtime.run("0").await.unwrap();
    let mut session = runtime.session();
    session.keep(&session.turn("0").await.unwrap());
    let _at_work = session.turn("more").stream().await.unwrap();
    assert_eq!(
        (journal.prune(Duration::ZERO).await.unwrap(), journal.list(RunQuery::default()).await.unwrap().len()),
        (1, 2)
    );
}

#[tokio::test]
async fn damage_is_named_and_spares_other_runs() {
    let (_folder, path) = place();
    stored(&path, "sound", 0).await;
    stored(&path, "hurt", 1).await;
    let mut bytes = std::fs::read(&path).unwrap();
    let at = bytes.windows(6).rposition(|window| window == b"marked").unwrap();
    bytes[at] = b'p';
    std::fs::write(&path, &bytes).unwrap();
    let runtime = runtime(&SqliteJournal::open(&path).unwrap());
    assert!(runtime.replay("hurt").await.unwrap_err().to_string().contains("is damaged"));
    assert_eq!(runtime.replay("sound").await.unwrap().content, "ok");
    drop(runtime);

    for (at, byte, wanted) in [(0, b'X', "is damaged"), (63, 9, "newer Rolecast"), (71, 9, "another program")] {
        let mut altered = bytes.clone();
        altered[at] = byte;
        std::fs::write(&path, &altered).unwrap();
        let error = SqliteJournal::open(&path).err().unwrap().to_string();
        assert!(error.contains(wanted) && error.contains("runs.db"), "{error}");
        assert_eq!(std::fs::read(&path).unwrap(), altered);
    }
}

#[tokio::test]
async fn pruned_text_leaves_the_disk() {
    let (folder, path) = place();
    let journal = SqliteJournal::open(&path).unwrap();
    runtime(&journal).run("3").await.unwrap();
    let _kept = runtime(&journal).run("hang").stream().await.unwrap();
    assert_eq!(journal.prune(Duration::ZERO).await.unwrap(), 1);
    for file in ["runs.db", "runs.db-wal"] {
        let bytes = std::fs::read(folder.path().join("state").join(file)).unwrap();
        assert!(!bytes.windows(6).any(|window| window == b"marked"), "{file}");
    }
}

#[tokio::test]
async fn waiting_for_another_writer_leaves_the_thread_free() {
    let (_folder, path) = place();
    let runtime = runtime(&SqliteJournal::open(&path).unwrap());
    let other = rusqlite::Connection::open(&path).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    // The test has one thread, so the other writer commits only if the run gives way.
    let commit = async {
        tokio::task::yield_now().await;
        other.execute_batch("COMMIT").unwrap();
    };
    let (result, ()) = tokio::join!(biased; runtime.run("1").finish(), commit);
    assert_eq!(result.unwrap().content, "ok");
}

#[tokio::test]
async fn a_large_journal_holds_back_room_for_pruning() {
    let (_folder, path) = place();
    let journal = SqliteJournal::open(&path).unwrap();
    let reserve = journal.files().pop().unwrap();
    let runtime = Runtime::builder(ScriptedModel::new([Reply::say("ok")])).journal(journal).build().unwrap();
    assert!(!reserve.exists());
    runtime.run("x".repeat(9 << 20)).await.unwrap();
    drop(runtime);
    let journal = SqliteJournal::open(&path).unwrap();
    assert!(reserve.metadata().unwrap().len() > 4 << 20);
    assert_eq!(journal.prune(Duration::ZERO).await.unwrap(), 1);
    assert!(!reserve.exists());
}
