//! `diff` and `undo`.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::client::Client;
use crate::kit::*;

fn bash(command: &str) -> Value {
    call("bash", json!({ "command": command }))
}

/// A model that runs its prompt as a command, for at most two seconds if it sleeps.
fn shell() -> Case {
    Case::scripted(|asked| {
        let command = asked.texts("user")[0];
        let timeout = if command.contains("sleep") { 2 } else { 120 };
        if asked.step == 0 { call("bash", json!({ "command": command, "timeout": timeout })) } else { say("ok") }
    })
}

/// Gives the run's id.
fn run_command(case: &Case, command: &str) -> String {
    case.pipe(command, "run MODEL --allow bash --json").json()["runId"].as_str().unwrap().into()
}

/// Every entry below `folder`, with its mode and its content or target.
fn tree(folder: &Path) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
    let mut all = BTreeMap::new();
    for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let about = path.symlink_metadata().unwrap();
        if about.is_dir() {
            all.extend(tree(&path));
        }
        let target = path.read_link().map(|target| target.into_os_string().into_encoded_bytes());
        let content = target.or_else(|_| std::fs::read(&path)).unwrap_or_default();
        all.insert(path, (about.permissions().mode(), content));
    }
    all
}

#[test]
fn any_mix_of_changes_is_taken_back() {
    let changes = [
        "echo more >> a",
        "rm -r a",
        "rm -r d; echo now a file > d",
        "rm -r b; mkdir -p b/c; echo x > b/c/new",
        "mv d moved; echo more >> moved/e/f",
        "mv b a",
        "chmod 555 a",
        "ln -sfn /etc link",
        "rm -r d; ln -s /tmp d",
        "printf '\\0\\1' > $'odd\\n\\xff'",
        "cp -p b kept; echo B > b; touch -r kept b",
    ];
    for seed in 0..changes.len() as u64 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut steps: Vec<_> = (0..4).map(|_| bash(changes[random.usize(..changes.len())])).collect();
        steps.insert(random.usize(..4), call("write", json!({ "file_path": "x/y/z", "content": "new" })));
        steps.insert(random.usize(..4), bash(changes[seed as usize]));
        let case = Case::scripted(move |asked| steps.get(asked.step).cloned().unwrap_or(say("ok")));
        case.file("a", "a\n").file("b", "b\n").file("d/e/f", "f\n");
        std::os::unix::fs::symlink("a", case.workspace.join("link")).unwrap();
        let before = tree(&case.workspace);
        let id = case.run("run MODEL --json --allow 'bash, write' Go").json()["runId"].clone();
        let after = tree(&case.workspace);
        assert_ne!(after, before);
        case.run(&format!("undo {id}")).exits(0);
        assert_eq!(tree(&case.workspace), before, "seed {seed}");
        case.run(&format!("undo {id}")).exits(0).says("nothing to undo");
        case.run(&format!("redo {id}")).exits(0);
        assert_eq!(tree(&case.workspace), after, "seed {seed}");
    }
}

#[test]
fn a_runs_page_has_its_diff() {
    let case = shell();
    case.file("count.txt", "41\n");
    let id = run_command(&case, "expr 41 + 1 > count.txt");
    case.run(&format!("view {id} -o -")).exits(0).prints(r"-41\n+42\n");
}

#[test]
fn a_later_change_is_never_discarded() {
    let case = shell();
    case.file("far", "1\n2\n3\n4\n5\n").file("near", "1\n").file("gone", "1\n");
    let id = run_command(&case, "sed -i s/1/run/ far near; rm gone; mkdir new; echo run | tee new/a new/b");
    case.file("far", "run\n2\n3\n4\nmine\n").file("near", "mine\n").file("gone", "mine\n").file("new/a", "mine\n");
    let undone = case.run(&format!("undo {id} --json")).exits(1).json();
    assert_eq!(undone["files"], json!(["far", "new/b"]));
    assert_eq!(case.read("far"), "1\n2\n3\n4\nmine\n");
    assert_eq!(["near", "gone", "new/a"].map(|name| case.read(name)), ["mine\n"; 3]);

    case.file("near", "run\n").run(&format!("undo {id}")).exits(1).prints("to near.").says("gone stays as it is");
}

#[test]
fn what_the_user_changes_between_commands_is_not_the_runs() {
    let folder = std::sync::Arc::new(std::sync::OnceLock::<PathBuf>::new());
    let workspace = folder.clone();
    let case = Case::scripted(move |asked| {
        std::fs::write(workspace.get().unwrap().join("mine"), asked.step.to_string()).unwrap();
        if asked.step < 2 { bash("echo run >> theirs") } else { say("ok") }
    });
    folder.set(case.workspace.clone()).unwrap();
    let id = case.run("run MODEL --json --allow bash Go").json()["runId"].clone();
    let expected = "diff --git a/theirs b/theirs\nnew file mode 100644\n--- /dev/null\n+++ b/theirs\n@@ -0,0 +1,2 @@\n+run\n+run\n";
    assert_eq!(case.run(&format!("diff {id}")).exits(0).stdout, expected);
}

#[test]
fn what_has_no_copy_is_named_and_never_deleted() {
    let case = shell();
    case.file(".gitignore", "data\nlogs\n").file("data/only", "mine").file("logs/old", "mine");
    case.file("large", vec![b'x'; 11 << 20]).file("plain", "1");
    run_command(&case, "touch plain");
    let id = run_command(&case, "mv data/only moved; echo data > .gitignore; echo x >> large; mkdir node_modules");
    let undone = case.run(&format!("undo {id} --json")).exits(1).json();
    let skipped: Vec<_> = undone["skipped"].as_array().unwrap().iter().map(|skipped| &skipped["path"]).collect();
    assert_eq!(skipped, ["large", "moved"]);
    assert_eq!(undone["ignored"], json!(["logs", "logs/old", "node_modules"]));
    assert_eq!(["moved", "logs/old", ".gitignore"].map(|name| case.read(name)), ["mine", "mine", "data\nlogs\n"]);
}

#[test]
fn a_command_that_timed_out_is_covered_and_git_is_left_alone() {
    let case = shell();
    case.file("a", "1");
    run_command(&case, "git init -q && git add a");
    let git = tree(&case.workspace.join(".git"));
    case.run(&format!("undo {}", run_command(&case, "rm a; sleep 60"))).exits(0).prints("to a.");
    assert_eq!(case.read("a"), "1");
    assert!(git.iter().all(|(path, entry)| tree(&case.workspace.join(".git"))[path] == *entry));
}

#[test]
fn only_its_caller_reaches_a_runs_changes() {
    let case = Case::calling(call("write", json!({ "file_path": "a", "content": "new" })));
    let mut client = Client::open(&case, json!({ "settings": { "allow": ["write"] } }));
    let ada = json!({ "id": "ada" });
    let id = client.ask("run", json!({ "prompt": "Go", "options": { "caller": ada } }))["result"]["runId"].clone();
    for method in ["diff", "undo", "redo"] {
        client.refuses(method, json!({ "runId": id }), "another caller");
        case.run(&format!("{method} {id} --caller bo")).exits(2);
        assert_eq!(client.ask(method, json!({ "runId": id, "caller": ada }))["result"]["files"], json!(["a"]));
    }
    assert_eq!(case.read("a"), "new");
}

#[test]
fn pruning_erases_the_copies_and_secrets_are_never_copied() {
    let case = shell();
    case.file("a", "an-only-copy").file(".env", "a-secret-value");
    let is_stored = |text: &str| {
        let files = tree(&case.home.join(".rolecast/journal/undo"));
        files.values().any(|(_, bytes)| String::from_utf8_lossy(bytes).contains(text))
    };
    run_command(&case, "rm a");
    assert!(is_stored("an-only-copy") && !is_stored("a-secret-value"));
    case.run("runs --prune 0").exits(0);
    assert!(!is_stored("an-only-copy"));
}

#[test]
fn a_copy_of_a_removed_ignored_file_is_kept() {
    let case = shell();
    case.file(".gitignore", "*.db\n").file("old.db", "only\0copy");
    let id = run_command(&case, "cp old.db new.sqlite; rm old.db; echo text > notes");
    case.run(&format!("undo {id}")).exits(1).prints("to notes.").says("new.sqlite stays as it is");
    assert_eq!(case.read("new.sqlite"), "only\0copy");
}

#[test]
fn a_rule_that_the_run_writes_takes_no_file_out_of_undo() {
    let steps = [call("write", json!({ "file_path": ".gitignore", "content": "notes\n" })), bash("rm -r notes")];
    let case = Case::scripted(move |asked| steps.get(asked.step).cloned().unwrap_or(say("ok")));
    case.file("notes/a", "mine");
    let id = case.run("run MODEL --json --allow 'bash, write' Go").json()["runId"].clone();
    assert!(!case.workspace.join("notes").exists());
    case.run(&format!("undo {id}")).exits(0);
    assert_eq!(case.read("notes/a"), "mine");
}

#[test]
fn a_tracked_file_is_covered_although_a_rule_ignores_it() {
    let case = shell();
    let tracked = ["a.log", "dist/b/c.js", "node_modules/d/e.js", "inner/f.log"];
    tracked.iter().chain(&["dist/other", "node_modules/d/other", "late.log"]).for_each(|name| _ = case.file(name, "1"));
    case.file(".gitignore", "*.log\ndist\n");
    case.shell("git init -q; git add -f a.log dist/b node_modules/d/e.js; cd inner; git init -q; git add -f f.log");
    let id = run_command(&case, "echo 2 | tee a.log dist/other node_modules/d/* inner/f.log; rm -r dist/b");
    assert_eq!(case.run(&format!("undo {id} --json")).exits(0).json()["files"].as_array().unwrap().len(), 4);
    assert_eq!(tracked.map(|name| case.read(name)), ["1"; 4]);

    let steps = [bash("git add -f late.log"), bash("rm late.log")];
    let later = Case::scripted(move |asked| steps.get(asked.step).cloned().unwrap_or(say("ok")));
    later.file(".gitignore", "*.log\n").file("late.log", "1").shell("git init -q");
    let id = later.run("run MODEL --json --allow bash Go").json()["runId"].clone();
    later.run(&format!("diff {id}")).prints("-1");
    later.run(&format!("undo {id}")).exits(0);
    assert_eq!(later.read("late.log"), "1");
}

#[test]
fn what_the_user_saves_during_a_command_is_kept_and_can_be_brought_back() {
    let case = shell();
    case.file("notes", "old");
    let id = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !case.workspace.join("began").exists() {
                std::thread::yield_now();
            }
            case.file("notes", "mine").file("new/picture", "mine\0too").file("saved", "");
        });
        run_command(&case, "touch began; until [ -e saved ]; do :; done")
    });
    let after = tree(&case.workspace);
    let kept = PathBuf::from(case.run(&format!("undo {id} --json")).exits(0).json()["kept"].as_str().unwrap());
    assert_eq!(
        ["notes", "new/picture"].map(|name| std::fs::read_to_string(kept.join(name)).unwrap()),
        ["mine", "mine\0too"]
    );

    case.run(&format!("redo {id} new other")).exits(1).prints("to new/picture.").says("other stays as it is");
    assert_eq!(["notes", "new/picture"].map(|name| case.read(name)), ["old", "mine\0too"]);
    case.run(&format!("redo {id}")).exits(0);
    assert_eq!(tree(&case.workspace), after);
    case.run(&format!("undo {id}")).exits(0).says("are kept for 30 days in").says(&format!("rolecast redo {id}"));
    case.file("notes", "later").run(&format!("redo {id} notes")).exits(1);
    assert_eq!(case.read("notes"), "later");
    case.run("runs --prune 0").exits(0);
    assert!(!kept.exists());
}

#[test]
fn a_kept_skill_obeys_the_rules_for_writing_and_can_be_undone() {
    let arguments = json!({ "skill": "---\nname: kept\ndescription: d\n---\nGo.", "scope": "workspace" });
    let case = Case::calling(call("create_skill", arguments));
    let file = ".rolecast/skills/kept/SKILL.md";
    for rule in ["--deny write", "--deny 'Edit(.rolecast/**)'", "--ask 'write(**/*.md)'"] {
        let run = case.run(&format!("run MODEL --json --allow create_skill {rule} Go"));
        assert_eq!((run.statuses().as_str(), case.read(file).as_str()), ("denied", ""), "{rule}");
    }
    let id = case.run("run MODEL --json --allow create_skill --deny 'write(src/**)' Go").json()["runId"].clone();
    case.run(&format!("diff {id}")).prints(file);
    case.run(&format!("undo {id}")).exits(0);
    assert_eq!(case.read(file), "");
}
