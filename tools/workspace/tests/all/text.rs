//! Encodings, line ends, near misses and what commands print.

use crate::kit::*;

const LATIN: &[u8] = b"T\xFCr\r\nwidth = 80\r\n";

fn edit(old: &str, new: &str) -> Value {
    json!({ "file_path": "f", "old_string": old, "new_string": new })
}

fn encoded(mut arguments: Value, encoding: &str) -> Value {
    arguments["encoding"] = encoding.into();
    arguments
}

fn holding(bytes: impl AsRef<[u8]>) -> Folder {
    let folder = Folder::with(&[]);
    folder.put("f", bytes);
    folder
}

fn bytes(folder: &Folder) -> Vec<u8> {
    std::fs::read(folder.root.join("f")).unwrap()
}

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(to_bytes).collect()
}

#[tokio::test]
async fn a_file_that_is_not_valid_is_named_and_read_with_its_encoding() {
    let folder = holding(LATIN);
    assert!(folder.text("read", path("f")).await.contains("not valid UTF-8 (line 1)"));
    assert_eq!(folder.text("read", encoded(path("f"), "latin-1")).await, "1\tTür\n2\twidth = 80\n");
    assert!(folder.text("grep", json!({ "pattern": "^T" })).await.contains("not valid UTF-8"));
    assert!(folder.text("grep", json!({ "pattern": "Tür" })).await.contains("read as UTF-8"));
    assert_eq!(folder.text("grep", json!({ "pattern": "Tür", "encoding": "cp1252" })).await, "f:1:Tür\n");
    assert!(folder.call("read", encoded(path("f"), "klingon")).await.1.contains("windows-1252"));
    assert!(folder.bash("cat f").await.1.contains("not valid UTF-8"));
    assert_eq!(holding("\u{FFFD}").text("read", path("f")).await, "1\t\u{FFFD}\n");
}

#[tokio::test]
async fn every_change_keeps_the_encoding_and_the_mark() {
    let (old, new) = ("§1\r\nend\r\n", "§1\r\n§2\r\n");
    let marked = |text| format!("\u{FEFF}{text}");
    let files = [
        ("windows-1252", b"\xA71\r\nend\r\n".to_vec(), b"\xA71\r\n\xA72\r\n".to_vec()),
        ("shift_jis", b"\x81\x981\r\nend\r\n".to_vec(), b"\x81\x981\r\n\x81\x982\r\n".to_vec()),
        ("utf-16le", utf16(old, u16::to_le_bytes), utf16(new, u16::to_le_bytes)),
        ("utf-8", utf16(&marked(old), u16::to_be_bytes), utf16(&marked(new), u16::to_be_bytes)),
        ("windows-1252", marked(old).into(), marked(new).into()),
    ];
    let changes = [
        ("write", json!({ "file_path": "f", "content": "§1\n§2\n" })),
        ("edit", edit("§1\nend", "§1\n§2")),
        ("patch", json!({ "file_path": "f", "diff": "@@\n §1\n-end\n+§2" })),
    ];
    for (encoding, old, new) in &files {
        for (tool, arguments) in &changes {
            let folder = holding(old);
            let calls = [("read", encoded(path("f"), encoding)), (tool, encoded(arguments.clone(), encoding))];
            let said = folder.in_turn(calls).await;
            assert_eq!(bytes(&folder), *new, "{tool} in {encoding}: {said:?}");
        }
    }
}

#[tokio::test]
async fn no_change_mixes_encodings() {
    let write = json!({ "file_path": "f", "content": "width = 90\n", "encoding": "latin1" });
    let cases: [(&[u8], _, _, _); 6] = [
        (LATIN, "edit", edit("width", "Höhe"), "not valid UTF-8"),
        (LATIN, "write", json!({ "file_path": "f", "content": "ö", "append": true }), "not valid UTF-8"),
        (LATIN, "edit", encoded(edit("width", "幅"), "latin1"), "U+5E45"),
        (LATIN, "write", write, "only a part"),
        ("Tür width".as_bytes(), "edit", encoded(edit("width", "Höhe"), "latin1"), "it is UTF-8"),
        (b"\x87\x90 width", "edit", encoded(edit("width", "w"), "shift_jis"), "would alter other text"),
    ];
    for (old, tool, arguments, wanted) in cases {
        let folder = holding(old);
        let (_, said) = &folder.in_turn([("read", path("f")), (tool, arguments)]).await[1];
        assert!(said.contains(wanted) && bytes(&folder) == old, "{said}");
    }
    let folder = holding(LATIN);
    folder.text("edit", edit("80", "90")).await;
    assert_eq!(bytes(&folder), b"T\xFCr\r\nwidth = 90\r\n");
}

#[tokio::test]
async fn another_encoding_does_not_reveal_a_secret() {
    let folder = holding(format!("-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\n", "A".repeat(64)));
    assert!(!folder.text("read", encoded(path("f"), "utf-16le")).await.contains('\u{4141}'));
    assert!(!folder.call("edit", edit(&format!("{}B", "A".repeat(50)), "")).await.1.contains("AAAA"));
}

#[tokio::test]
async fn a_change_across_mixed_line_ends_leaves_the_other_lines_alone() {
    let diff = json!({ "file_path": "f", "diff": "@@\n a\n-b\n+x\n+y\n c\n d" });
    for (tool, arguments) in [("edit", edit("a\nb\nc\nd", "a\nx\ny\nc\nd")), ("patch", diff)] {
        let folder = holding("50%\r100%\na\r\nb\nc\r\nd\n");
        folder.text(tool, arguments).await;
        assert_eq!(folder.get("f"), "50%\r100%\na\r\nx\ny\nc\r\nd\n", "{tool}");
    }
}

#[tokio::test]
async fn a_miss_says_what_was_near() {
    let folder = holding("func main() {\n\tsay(“hi”)\n\treturn 1 // of the two\n}\n");
    let misses = [
        ("func main() {\n    say(“hi”)", "line 2, which is `\tsay(“hi”)` (with a tab)"),
        ("say(\"hi\")", "U+201C, U+201D"),
        ("return 2 // of the two", "line 3"),
        ("\treturn 1 // of the two\n};", "line 4"),
    ];
    for (old, wanted) in misses {
        let (_, said) = folder.call("edit", edit(old, "x")).await;
        assert!(said.contains(wanted), "{said}");
    }
    assert!(!folder.call("edit", edit("something else", "x")).await.1.contains("nearest"));
    assert!(holding("a\rb\r").call("edit", edit("a\nb", "x")).await.1.contains("lone CR"));
    let diff = json!({ "file_path": "f", "diff": "@@ -1 +1 @@\n-func main(){\n+x" });
    assert!(folder.call("patch", diff).await.1.contains("line 1"));

    let folder = Folder::with(&[("9.15\u{202F}AM.txt", ""), ("plan.md", "")]).deny("read(plan.md)");
    assert!(folder.call("read", path("9.15 AM.txt")).await.1.contains("'9.15\u{202F}AM.txt'? (with U+202F)"));
    assert_eq!(folder.call("read", path("plans.md")).await.1, "plans.md: there is no such file.");
}

#[tokio::test]
async fn a_search_that_misses_says_what_it_skipped() {
    let late_nul = format!("{}\0\nlate\n", "fine\n".repeat(40_000));
    let folder = Folder::with(&[(".gitignore", "jobs/*"), ("jobs/a", "needle"), ("b", "\0needle"), ("log", &late_nul)]);
    let said = folder.text("grep", json!({ "pattern": "needle" })).await;
    assert!(said.contains("no_ignore") && said.contains("1 binary"), "{said}");
    assert_eq!(folder.text("grep", json!({ "pattern": "needle", "no_ignore": true })).await, "jobs/a:1:needle\n");
    assert_eq!(folder.text("glob", json!({ "pattern": "jobs/*", "no_ignore": true })).await, "jobs/a\n");
    assert_eq!(folder.text("grep", json!({ "pattern": "late" })).await, "log:40002:late\n");
}

#[tokio::test]
async fn a_glob_may_hold_brackets_and_commas() {
    let folder = Folder::with(&[("app/[user-id]/a.ts", ""), ("app/[id]/b.js", ""), ("c1", "")]);
    let both = "app/[id]/b.js\napp/[user-id]/a.ts\n";
    let cases = [("app/[user-id]/*", "app/[user-id]/a.ts\n"), ("app/[id]/*", "app/[id]/b.js\n"), ("c[0-9]", "c1\n")];
    for (pattern, wanted) in cases.into_iter().chain([("*.ts, *.js", both)]) {
        assert_eq!(folder.text("glob", json!({ "pattern": pattern })).await, wanted);
    }
}

#[tokio::test]
async fn a_notebook_is_read_without_its_pictures_and_cannot_lose_them() {
    let notebook = format!("{{\n\"image/png\": \"{}\\n\",\n\"source\": \"draw()\"\n}}", "iVBO".repeat(50_000));
    let folder = Folder::with(&[("a.ipynb", &notebook)]);
    let write = json!({ "file_path": "a.ipynb", "content": "{}" });
    let said = folder.in_turn([("read", path("a.ipynb")), ("write", write)]).await;
    assert!(said[0].1.len() < 300 && said[0].1.contains("3\t\"source\""), "{said:?}");
    assert_eq!(said[1].0, Error);
}

#[tokio::test]
async fn an_image_that_a_provider_would_refuse_is_not_sent() {
    let folder = holding(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x08\0\0\x23\x28\x08\0\0\0\0");
    assert!(folder.call("read", path("f")).await.1.contains("8 by 9000 pixels"));
}

#[tokio::test]
async fn a_diff_with_many_hunks_applies() {
    let lines = |word: &'static str| (0..20_000).map(move |n| format!("{word} {n}\n"));
    let diff: String = lines("-old").zip(lines("+new")).map(|(old, new)| format!("@@\n{old}{new}")).collect();
    let folder = holding(lines("old").collect::<String>());
    folder.text("patch", json!({ "file_path": "f", "diff": diff })).await;
    assert!(folder.get("f") == lines("new").collect::<String>());
}

#[tokio::test]
async fn output_is_shown_as_a_terminal_would_leave_it() {
    let folder = Folder::with(&[]);
    let bar = r"printf '\033[2K\rgot %d' $(seq 20000); echo";
    let (_, said) = folder.bash(&format!(r"{bar}; printf '\033[31mwarning\033[0m\r\n1%%\033[1G2%%\r'")).await;
    assert!(said.starts_with("got 20000\nwarning\r\n2%\n[Left out: 20000 lines"), "{said}");
}

#[tokio::test]
async fn git_waits_for_no_editor() {
    let folder = Folder::with(&[]);
    folder.host(
        "git init -q; git config user.name t; git config user.email t@example.com; git config core.editor 'sleep 99;'",
    );
    let line = "git commit -q --allow-empty -m kept && git commit -q --allow-empty --amend && git log --format=%s";
    assert_eq!(folder.bash(line).await, (Fine, "kept\n".into()));
}
