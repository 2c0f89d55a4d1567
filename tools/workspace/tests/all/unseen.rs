//! No file tool destroys what the model has not seen.

use rolecast_core::model::Reply;

use crate::kit::*;

fn write(content: &str) -> (&'static str, Value) {
    ("write", json!({ "file_path": "f", "content": content }))
}

fn edit(old: &str, new: &str) -> (&'static str, Value) {
    ("edit", json!({ "file_path": "f", "old_string": old, "new_string": new }))
}

fn read(offset: u64, limit: u64) -> (&'static str, Value) {
    ("read", json!({ "file_path": "f", "offset": offset, "limit": limit }))
}

#[tokio::test]
async fn write_replaces_only_what_was_read_whole() {
    let cases = [
        (vec![], Some("not read it")),
        (vec![("grep", json!({ "pattern": "." }))], Some("not read it")),
        (vec![read(1, 2)], Some("only a part")),
        (vec![read(1, 1), read(3, 9)], Some("only a part")),
        (vec![read(9, 9)], Some("only a part")),
        (vec![edit("a", "A")], Some("not read it")),
        (vec![read(1, 9)], None),
        (vec![read(3, 9), read(1, 2)], None),
        (vec![read(1, 9), edit("a", "A")], None),
        (vec![read(1, 9), write("first")], None),
    ];
    for (before, refusal) in cases {
        let folder = Folder::with(&[("f", "a\nb\nc\n")]);
        let (_, said) = folder.in_turn(before.iter().cloned().chain([write("new")])).await.pop().unwrap();
        assert!(said.contains(refusal.unwrap_or("replaced")), "{before:?}: {said}");
        assert_eq!(folder.get("f") == "new", refusal.is_none(), "{before:?}");
    }
}

#[tokio::test]
async fn a_write_that_loses_nothing_needs_no_read() {
    for old in ["", "new"] {
        assert_eq!(Folder::with(&[("f", old)]).in_turn([write("new")]).await[0].0, Fine);
    }
    assert_eq!(Folder::with(&[("f", "new")]).deny("read(f)").in_turn([write("new")]).await[0].0, Error);
}

#[tokio::test]
async fn a_change_since_the_read_is_kept_also_after_an_edit() {
    let folder = Folder::with(&[("f", "a\nb\n")]);
    let file = folder.root.join("f");
    let model = ScriptedModel::from_fn(move |request| {
        if request.step() == 1 {
            std::fs::write(&file, "a\nc\n").unwrap();
        }
        let calls = [read(1, 9), write("new"), edit("a", "A"), write("new")];
        match calls.into_iter().nth(request.step()) {
            Some((tool, arguments)) => Reply::call(tool, arguments),
            None => Reply::say("ok"),
        }
    });
    let result = folder.builder(model).build().unwrap().run("Go.").await.unwrap();
    assert!(result.messages[4].content.contains("changed since you read it"));
    assert_eq!(folder.get("f"), "A\nc\n");
}

#[tokio::test]
async fn one_frames_read_does_not_count_for_another() {
    let folder = Folder::with(&[("f", "old")]);
    let call = |(tool, arguments)| Reply::call(tool, arguments);
    let task = Reply::call("task", json!({ "prompt": "go" }));
    let child = [call(write("child")), call(read(1, 9)), call(write("child")), Reply::say("ok")];
    let replies = [call(read(1, 9)), task].into_iter().chain(child).chain([call(write("parent")), Reply::say("ok")]);
    let result = folder.builder(ScriptedModel::new(replies)).build().unwrap().run("Go.").await.unwrap();
    let writes = result.tool_calls.iter().filter(|call| call.name == "write");
    assert_eq!(writes.map(|call| call.status).collect::<Vec<_>>(), [Error, Fine, Error]);
    assert_eq!(folder.get("f"), "child");
}

#[tokio::test]
async fn a_change_that_another_process_stores_first_is_kept() {
    let folder = Folder::with(&[("f", "a\n")]);
    // This is what the other process does.
    let lock = std::fs::File::open(&folder.root).unwrap();
    lock.lock().unwrap();
    let other = async {
        tokio::time::sleep(std::time::Duration::from_millis(300)).await;
        folder.put("f", "a\nb\n");
        lock.unlock().unwrap();
    };
    tokio::join!(folder.in_turn([edit("a", "A")]), other);
    assert_eq!(folder.get("f"), "A\nb\n");
}

#[tokio::test]
async fn an_approval_lapses_with_its_diff() {
    for (old, (tool, arguments)) in [(Some("a\n"), edit("a", "A")), (Some(""), write("new")), (None, write("a\nb\n"))] {
        let mut folder = Folder::with(&old.map(|old| ("f", old)).into_iter().collect::<Vec<_>>());
        folder.policy = folder.policy.ask("write, edit").unwrap();
        let file = folder.root.join("f");
        let approve = move |_| {
            std::fs::write(&file, "a\nb\n").unwrap();
            async { Approval::Once }
        };
        let runtime = folder.builder(ScriptedModel::new([])).approver(approve).build().unwrap();
        let (_, said) = outcome(runtime.call(tool, arguments)).await;
        assert!(said.contains("after the diff was shown") && folder.get("f") == "a\nb\n", "{said}");
    }
}

#[tokio::test]
async fn two_approved_edits_of_one_reply_both_land() {
    let mut folder = Folder::with(&[("f", "a\nb\n")]);
    folder.policy = folder.policy.ask("edit").unwrap();
    let reply = Reply::call("edit", edit("a", "A").1).and_call("edit", edit("b", "B").1);
    let builder = folder.builder(ScriptedModel::new([reply, Reply::say("ok")]));
    builder.approver(|_| async { Approval::Once }).build().unwrap().run("Go.").await.unwrap();
    assert_eq!(folder.get("f"), "A\nB\n");
}

#[tokio::test]
async fn what_read_showed_in_place_of_text_is_not_written_back() {
    let cases: [(&[u8], _); 5] = [
        (b"key: made-up-key\nport: 80\n", write("key: [redacted]\nport: 81\n")),
        (b"Gr\xF6\xDFe\nport: 80\n", write("Gr\u{FFFD}\u{FFFD}e\nport: 81\n")),
        (b"Gr\xF6\xDFe\nport: 80\n", write("port: 81\n")),
        (b"Gr\xF6\xDFe\nport: 80\n", edit("port", "Gr\u{FFFD}\u{FFFD}e")),
        (b"\xFF\xFEa\0\0\xD8", write("b")),
    ];
    for (old, change) in cases {
        let folder = Folder::with(&[]);
        folder.put("f", old);
        assert_eq!(folder.in_turn([read(1, 9), change.clone()]).await[1].0, Error, "{change:?}");
        assert_eq!(std::fs::read(folder.root.join("f")).unwrap(), old);
    }
    let folder = Folder::with(&[("f", "It shows [redacted].\n")]);
    assert_eq!(folder.in_turn([read(1, 9), write("It shows [redacted].\nMore.\n")]).await[1].0, Fine);
}
