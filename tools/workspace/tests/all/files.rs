use std::os::unix::fs::PermissionsExt;

use rolecast_core::model::Reply;

use crate::kit::*;

fn write(path: &str) -> Value {
    json!({ "file_path": path, "content": "new" })
}

#[tokio::test]
async fn read_shows_text_however_it_was_saved() {
    let folder = Folder::with(&[("lf", "é\ntwo\n"), ("crlf", "\u{FEFF}é\r\ntwo")]);
    folder.put("utf16", "\u{FEFF}é\r\ntwo".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    for name in ["lf", "crlf", "utf16"] {
        assert_eq!(folder.text("read", path(name)).await, "1\té\n2\ttwo\n", "{name}");
    }
    folder.put("binary", [1, 0, 2]);
    assert!(folder.text("read", path("binary")).await.contains("binary file of 3 bytes"));
    std::process::Command::new("mkfifo").arg(folder.root.join("pipe")).status().unwrap();
    assert!(folder.call("read", path("pipe")).await.1.contains("not a regular file"));
}

#[tokio::test]
async fn following_the_notes_reads_all_of_a_large_file() {
    let whole: String =
        (0..3000).map(|n| format!("{}\n", "é€".repeat(if n == 2500 { 30_000 } else { n % 20 }))).collect();
    let (folder, mut seen, mut arguments) = (Folder::with(&[("big", &whole)]), String::new(), path("big"));
    loop {
        let page = folder.text("read", arguments.clone()).await;
        assert!(page.len() < rolecast_tools::MAX_RESULT_BYTES + 100);
        seen.extend(page.lines().filter_map(|line| Some(format!("{}\n", line.split_once('\t')?.1))));
        let Some((_, next)) = page.rsplit_once("go on with offset ") else { break };
        let numbers: Vec<u64> = next.split([' ', '.']).filter_map(|word| word.parse().ok()).collect();
        seen.truncate(seen.len() + 1 - numbers.len());
        (arguments["offset"], arguments["column"]) = (json!(numbers[0]), json!(numbers.get(1)));
    }
    assert!(seen == whole);
}

#[tokio::test]
async fn read_gives_an_image_to_the_model() {
    let folder = Folder::with(&[]);
    folder.put("a.dat", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR");
    let model = ScriptedModel::new([Reply::call("read", path("a.dat")), Reply::say("ok")]);
    let result = folder.builder(model).build().unwrap().run("Look.").await.unwrap();
    assert_eq!(
        result.messages[2].images,
        [Image { media_type: "image/png".into(), data: "iVBORw0KGgoAAAANSUhEUg==".into() }]
    );
}

#[tokio::test]
async fn changes_keep_line_ends_marks_and_modes() {
    let diff = "--- a/f\n+++ b/f\n@@ -7,9 +7,9 @@\n one\n-two\n+2\n+3\n";
    let changes = [
        ("write", json!({ "file_path": "f", "content": "one\n2\n3\n" })),
        ("edit", json!({ "file_path": "f", "old_string": "\ntwo", "new_string": "\n2\n3" })),
        ("patch", json!({ "file_path": "f", "diff": diff })),
    ];
    for ((tool, arguments), (start, end)) in
        changes.iter().flat_map(|change| [(change, ("", "\n")), (change, ("\u{FEFF}", "\r\n"))])
    {
        let folder = Folder::with(&[("f", &format!("{start}one{end}two{end}"))]);
        std::fs::set_permissions(folder.root.join("f"), PermissionsExt::from_mode(0o751)).unwrap();
        assert_eq!(folder.in_turn([("read", path("f")), (tool, arguments.clone())]).await[1].0, Fine);
        assert_eq!(folder.get("f"), format!("{start}one{end}2{end}3{end}"), "{tool}");
        assert_eq!(folder.root.join("f").metadata().unwrap().permissions().mode() & 0o777, 0o751);
        assert_eq!(folder.root.read_dir().unwrap().count(), 1);
    }
}

#[tokio::test]
async fn a_change_that_does_not_fit_changes_nothing() {
    let folder = Folder::with(&[("f", "aaa\nb\nb\n")]);
    for (old, wanted) in [("c", "nowhere"), ("b", "2 times"), ("aa", "2 times"), ("", "empty")] {
        let (status, text) =
            folder.call("edit", json!({ "file_path": "f", "old_string": old, "new_string": "x" })).await;
        assert!(status == Error && text.contains(wanted), "{text}");
    }
    for diff in
        ["@@ -1 +1 @@\n-aaa\n+x\n@@ -3 +3 @@\n-c\n+x\n", "no hunk", "@@ @@\n-aaa\n+x\n--- a/g\n+++ b/g\n@@ @@\n+y"]
    {
        assert_eq!(folder.call("patch", json!({ "file_path": "f", "diff": diff })).await.0, Error);
    }
    assert_eq!(folder.get("f"), "aaa\nb\nb\n");
    folder.text("edit", json!({ "file_path": "f", "old_string": "b", "new_string": "bb", "replace_all": true })).await;
    assert_eq!(folder.get("f"), "aaa\nbb\nbb\n");
}

#[tokio::test]
async fn any_diff_between_two_texts_applies() {
    let folder = Folder::with(&[]);
    let runtime = folder.runtime();
    for seed in 0..150 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut text = || {
            (0..rng.usize(..30))
                .map(|_| ["a\n", "b\n", "\n", "-- c\n", "d", "@@ e\n"][rng.usize(..6)])
                .collect::<String>()
        };
        let (old, new) = (text(), text());
        folder.put("f", &old);
        let diff = diffy::DiffOptions::new().set_context_len(seed as usize % 4).create_patch(&old, &new);
        let diff = diffy::PatchFormatter::new().suppress_blank_empty(false).fmt_patch(&diff).to_string();
        let (_, said) = outcome(runtime.call("patch", json!({ "file_path": "f", "diff": diff }))).await;
        assert_eq!(folder.get("f"), new, "seed {seed}: {said}\n{diff}");
    }
}

#[tokio::test]
async fn a_path_is_judged_by_where_it_leads() {
    let folder = Folder::with(&[("locked/a", "old"), ("open/a", "old"), ("../outside", "old")])
        .deny("edit(locked/**), read(alias/**)");
    [("in", "locked"), ("dangling", "locked/new"), ("out", "../outside"), ("loop", "loop"), ("alias", "open")]
        .iter()
        .for_each(|(at, to)| folder.link(at, to));
    for path in
        ["in/a", "in/new/b", "dangling", "out", "../outside", "open/../locked/a", "none/../locked/a", "none/../in/a"]
    {
        assert_eq!(folder.call("write", write(path)).await.0, Denied, "{path}");
    }
    assert_eq!(
        (folder.call("write", write("loop")).await.0, folder.call("read", path("alias/a")).await.0),
        (Error, Denied)
    );
    folder.text("write", write("alias/deep/b")).await;
    assert_eq!(folder.get("open/deep/b"), "new");
}

#[tokio::test]
async fn a_restriction_on_a_link_holds_however_the_path_is_spelled() {
    let folder = Folder::with(&[("envs/dev", "hidden"), ("data/a.csv", "hidden"), ("data/sub/b", ""), ("src/c", "")]);
    let folder = folder.deny("read(alias/*.csv)");
    for (at, to) in [(".env", "envs/dev"), ("chain", ".env"), ("alias", "data"), ("src/up", "..")] {
        folder.link(at, to);
    }
    for name in ["src/../.env", "none/../.env", "chain", "src/up/.env", "alias/sub/../a.csv", "alias/../alias/a.csv"] {
        assert_eq!(folder.call("read", path(name)).await.0, Denied, "{name}");
    }
    assert!(!folder.text("grep", json!({ "pattern": "hidden", "path": "src/../alias" })).await.contains("hidden"));
    assert!(!folder.text("ls", json!({ "path": "alias" })).await.contains("a.csv"));
    folder.text("read", path("alias/../src/c")).await;
}

#[tokio::test]
async fn a_link_swapped_in_after_the_check_leads_nowhere() {
    for (tool, swapped, target) in [
        ("read", "open", "locked"),
        ("write", "open", "locked"),
        ("read", "open/a", "../locked/a"),
        ("write", "open/a", "../locked/a"),
    ] {
        let mut folder = Folder::with(&[("locked/a", "secret"), ("open/a", "old")]).deny("read(locked), write(locked)");
        folder.policy = folder.policy.ask("*").unwrap();
        let at = folder.root.join(swapped);
        let swap = move |_| {
            std::fs::rename(&at, at.with_extension("old"))
                .and_then(|()| std::os::unix::fs::symlink(target, &at))
                .unwrap();
            async { Approval::Once }
        };
        let (status, text) =
            outcome(folder.builder(ScriptedModel::new([])).approver(swap).build().unwrap().call(tool, write("open/a")))
                .await;
        assert!(
            status == Error && !text.contains("secret") && folder.get("locked/a") == "secret",
            "{tool} {swapped}: {text}"
        );
    }
}

#[tokio::test]
async fn protected_paths_ask_until_a_rule_names_them() {
    let secret =
        [".env", "app/.ENV.local", "prod.env", "keys/id_ed25519", "tls/server.key", "privkey.pem", ".ssh/config"];
    let plain = [".env.example", "keys/id_ed25519.pub", "cacert.pem", "venv/.env/lib.py", "environment.rs"];
    let folder = Folder::with(&secret.iter().chain(&plain).map(|name| (*name, "needle")).collect::<Vec<_>>());
    for (name, wanted) in secret.map(|name| (name, Denied)).into_iter().chain(plain.map(|name| (name, Fine))) {
        assert_eq!(folder.call("read", path(name)).await.0, wanted, "{name}");
    }
    assert_eq!(folder.text("grep", json!({ "pattern": "needle" })).await.matches("needle").count(), plain.len());
    for name in [
        ".git/hooks/pre-commit",
        "sub/.git/config",
        "Rolecast.toml",
        ".agents/skills/x/SKILL.md",
        ".claude/agents/x.md",
    ] {
        assert_eq!(folder.call("write", write(name)).await.0, Denied, "{name}");
    }
    let folder = folder.allow("read(.env), write(.git/hooks/**)");
    folder.text("write", write(".git/hooks/pre-commit")).await;
    assert_eq!(folder.text("grep", json!({ "pattern": "needle" })).await.matches("needle").count(), plain.len() + 1);
}

#[tokio::test]
async fn searches_respect_ignore_files_and_the_policy() {
    let files = [".github/a.rs", "b.rs", "src/c.rs", "src/d.md", "target/e.rs", "private/f.rs", ".git/g.rs"]
        .map(|name| (name, "x\r\nneedle\r\n"));
    let folder = Folder::with(&files).deny("read(private/**)");
    folder.put(".gitignore", "target\n");
    let left_out = "[Left out: 1 closed by the permission policy.]\n";
    assert_eq!(
        folder.text("glob", json!({ "pattern": "*.rs" })).await,
        format!(".github/a.rs\nb.rs\nsrc/c.rs\n{left_out}")
    );
    assert_eq!(
        folder.text("grep", json!({ "pattern": "^needle$", "glob": "src/*.{rs,py}" })).await,
        format!("src/c.rs:2:needle\n{left_out}")
    );
    assert_eq!(
        folder.text("ls", json!({})).await,
        format!(".git/\n.github/\n.gitignore\nb.rs\nsrc/\ntarget/\n{left_out}")
    );
    assert_eq!(folder.text("glob", json!({ "pattern": folder.root.join("src/*.md") })).await, "src/d.md\n");
    for (tool, arguments) in [
        ("ls", json!({ "path": "private" })),
        ("grep", json!({ "pattern": "x", "path": "private/f.rs" })),
        ("glob", json!({ "pattern": "../*" })),
    ] {
        assert_eq!(folder.call(tool, arguments).await.0, Denied, "{tool}");
    }
    assert_eq!(
        folder.call("edit", json!({ "file_path": "private/f.rs", "old_string": "x", "new_string": "y" })).await.0,
        Denied
    );
}

#[tokio::test]
async fn many_matches_come_in_sorted_pages() {
    let folder = Folder::with(&[]);
    (0..40).for_each(|n| folder.put(&format!("{n:02}"), "hit\n".repeat(30)));
    let page = folder.text("grep", json!({ "pattern": "hit", "offset": 500 })).await;
    assert!(
        page.starts_with("16:21:hit\n")
            && page.ends_with("33:10:hit\n[There are 200 more: go on with offset 1000, or ask for less.]\n")
    );
}

#[tokio::test]
async fn the_policy_means_the_same_for_a_delegate_rooted_further_down() {
    let folder = Folder::with(&[("src/secret", "x"), ("src/open", "x"), ("top", "x")]).deny("read(src/secret)");
    let reads = Reply::call("read", path("secret")).and_call("read", path("open")).and_call("read", path("../top"));
    let runtime = folder.builder(ScriptedModel::new([reads, Reply::say("ok")])).build().unwrap();
    let coder = Delegate::to(SkillDefinition::new("coder", "d", "p"))
        .tools(rolecast_tools::workspace_tools(folder.root.join("src")).unwrap());
    let result = runtime.call("delegate_coder", json!({ "task": "go" })).delegate(coder).await.unwrap();
    assert_eq!(result.tool_calls.iter().map(|call| call.status).collect::<Vec<_>>(), [Fine, Denied, Fine, Denied]);
}

#[tokio::test]
async fn a_loose_diff_is_applied_as_meant_or_refused() {
    let cases = [
        ("a\nb", "@@ -2,0 +3 @@\n+c", Some("a\nb\nc")),
        ("a\nb", "```diff\n@@\n a\n-b\n+c\n```\n", Some("a\nc")),
        ("a\nb\n", "@@ -1 +1 @@\n-a\n+A\n\\ No newline at end of file", Some("A\nb\n")),
        ("a\n", "--- /dev/null\n+++ b/f\n@@ -0,0 +1 @@\n+a", None),
        ("a\n", "--- a/f\n+++ /dev/null\n@@ -1 +0,0 @@\n-a", None),
        ("x\nx\nx\n", "@@\n x\n-x\n+y", None),
        ("a\nb\nc\n", "@@ -3,0 +5 @@\n+C\n@@ -1,0 +2 @@\n+A", Some("a\nA\nb\nc\nC\n")),
        ("a\nb\nc\n", "@@ -99,0 +100 @@\n+z", None),
        ("f\nx\ng\nx\n", "@@ g\n-x\n+y", None),
        ("a\n```\nb\n", "@@\n-a\n+A\n```\n-b\n+B", None),
    ];
    for (old, diff, wanted) in cases {
        let folder = Folder::with(&[("f", old)]);
        let (status, _) = folder.call("patch", json!({ "file_path": "f", "diff": diff })).await;
        assert_eq!((status == Fine, folder.get("f")), (wanted.is_some(), wanted.unwrap_or(old).into()), "{diff}");
    }
    let folder = Folder::with(&[("f", "a\r\nb\r\nx\r\na\nb\n")]);
    folder
        .text("edit", json!({ "file_path": "f", "old_string": "a\nb", "new_string": "1\n2", "replace_all": true }))
        .await;
    assert_eq!(folder.get("f"), "1\r\n2\r\nx\r\n1\n2\n");
}

#[tokio::test]
async fn protection_follows_links_and_an_approval_covers_one_path() {
    let folder = Folder::with(&[("skills/a", ""), (".agents/keep", ""), (".env", ""), ("prod/.env", "")]);
    folder.link(".agents/skills", "../skills");
    assert_eq!(folder.call("write", write("skills/new/SKILL.md")).await.0, Denied);

    let replies = [".env", ".env", "prod/.env"].map(|name| Reply::call("read", path(name)));
    let first = std::sync::atomic::AtomicBool::new(true);
    let approve = move |_| {
        std::future::ready(if first.swap(false, std::sync::atomic::Ordering::SeqCst) {
            Approval::ForRun
        } else {
            Approval::No
        })
    };
    let runtime = folder
        .builder(ScriptedModel::new(replies.into_iter().chain([Reply::say("ok")])))
        .approver(approve)
        .build()
        .unwrap();
    assert_eq!(
        runtime.run("Go.").await.unwrap().tool_calls.iter().map(|call| call.status).collect::<Vec<_>>(),
        [Fine, Fine, Denied]
    );
}

#[tokio::test]
async fn grep_keeps_to_an_allow_list_of_paths() {
    let mut folder = Folder::with(&[("open/a", "needle"), ("other/b", "needle")]);
    folder.policy = Policy::default().allow("grep, read(open/**)").unwrap().otherwise(Decision::Deny);
    assert!(folder.text("grep", json!({ "pattern": "needle" })).await.starts_with("open/a:1:needle\n[Left out: 1 "));
}

#[tokio::test]
async fn the_preview_of_a_write_shows_no_file_that_may_not_be_read() {
    let mut folder = Folder::with(&[("pay", "hidden\n"), ("open", "plain\n")]).deny("read(pay)");
    folder.policy = folder.policy.ask("write").unwrap();
    let (sender, previews) = std::sync::mpsc::channel();
    let refuse = move |request: ApprovalRequest| {
        std::future::ready(sender.send(request.preview).map_or(Approval::Once, |()| Approval::No))
    };
    let runtime = folder.builder(ScriptedModel::new([])).approver(refuse).build().unwrap();
    for (file, shown) in [("pay", "pay, which may not be read, becomes 3 bytes"), ("open", "-plain")] {
        outcome(runtime.call("write", json!({ "file_path": file, "content": "new" }))).await;
        assert!(previews.recv().unwrap().unwrap().contains(shown), "{file}");
    }
}

#[tokio::test]
async fn a_tool_that_its_kins_rule_closes_is_not_offered() {
    let (_, tools) = Folder::with(&[]).deny("write").runtime().run("").preview().unwrap();
    let offers = |name| tools.iter().any(|tool| tool.name == name);
    assert_eq!(["read", "edit", "patch"].map(offers), [true, false, false]);
}

#[tokio::test]
async fn an_ignore_file_above_the_repository_hides_nothing() {
    let folder = Folder::with(&[("../.gitignore", "*"), (".git/HEAD", ""), ("a", "needle")]);
    assert!(folder.text("grep", json!({ "pattern": "needle" })).await.contains("a:1"));
}
