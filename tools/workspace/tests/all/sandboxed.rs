//! `bash` and `git_worktree` under the rules in force. The sandbox's own promises are tested in its crate.

use std::time::Duration;

use rolecast_core::model::Reply;

use crate::kit::*;

const COMMIT: &str = "git add . && git -c user.name=t -c user.email=t@example.com commit -qm change";

#[tokio::test]
async fn what_the_policy_closes_is_closed_to_commands() {
    let files = ["deep/.env", "private/a", "b.secret", "locked/a", "rolecast.toml", "open", "../outside/a"]
        .map(|name| (name, "old"));
    let folder = Folder::with(&files).deny("read(private/**), read(*.secret), write(locked/**), write(later/**)");
    for file in ["deep/.env", "private/a", "b.secret"] {
        let (status, text) = folder.bash(&format!("cat {file}")).await;
        assert!(status == Error && text.contains("Permission denied"), "{text}");
    }
    for file in ["locked/a", "rolecast.toml", "later/a", ".agents/skills/a", "../outside/a"] {
        folder.bash(&format!("mkdir -p $(dirname {file}); echo new | tee {file}")).await;
        assert_ne!(folder.get(file), "new\n", "{file}");
    }
    assert_eq!(folder.bash("echo new | tee open; cat locked/a").await, (Fine, "new\nold".into()));
    assert_eq!(folder.allow("read(.env)").bash("cat deep/.env").await, (Fine, "old".into()));
}

#[tokio::test]
async fn a_command_can_start_a_repository_but_not_arm_one() {
    let folder = Folder::with(&[("a", "old")]);
    assert_eq!(folder.bash(&format!("git init -q && {COMMIT}")).await.0, Fine);
    folder.bash("echo new | tee .git/hooks/pre-commit .git/config .git/commondir").await;
    assert!(
        ["hooks/pre-commit", "config", "commondir"].iter().all(|file| folder.get(&format!(".git/{file}")) != "new\n")
    );
}

#[tokio::test]
async fn a_deny_holds_for_a_secret_elsewhere_and_inside_git() {
    let folder = Folder::with(&[("../other/.env", "hidden"), (".git/config", "hidden")])
        .deny("read(../other/.env), read(.git/config), write(.git/**)");
    let (_, text) = folder.bash("cat ../other/.env .git/config; touch .git/x").await;
    assert!(!text.contains("hidden") && folder.get(".git/x") == "(missing)", "{text}");
}

#[tokio::test]
async fn denying_write_makes_the_workspace_read_only() {
    let folder = Folder::with(&[("a", "old")]).deny("write");
    assert_eq!(
        (folder.bash("cat a").await.0, folder.bash("touch b").await.0, folder.get("b")),
        (Fine, Error, "(missing)".into())
    );
}

#[tokio::test]
async fn a_time_out_or_a_cancel_ends_all_that_was_started() {
    let folder = Folder::with(&[]);
    let command = "echo began; setsid sh -c 'while true; do echo x >> tally; sleep 0.01; done' & sleep 60";
    let (status, text) = folder.call("bash", json!({ "command": command, "timeout": 1 })).await;
    assert!(status == Error && text.starts_with("began\n[Timed out"), "{text}");
    let before = folder.get("tally").len();
    let grown = async {
        while folder.get("tally").len() <= before {
            tokio::time::sleep(Duration::from_millis(10)).await
        }
    };
    tokio::select! { _ = folder.bash(command) => panic!("it ended by itself"), () = grown => {} }
    let tally = folder.get("tally");
    tokio::time::sleep(Duration::from_millis(200)).await;
    assert_eq!(folder.get("tally"), tally);
}

#[tokio::test]
async fn long_output_is_cut_and_can_be_paged_without_a_new_run() {
    let (folder, command) = (Folder::with(&[]), "echo x >> tally; seq 100000");
    let replies = [json!({ "command": command }), json!({ "command": command, "page": 10 })]
        .map(|arguments| Reply::call("bash", arguments));
    let result = folder
        .builder(ScriptedModel::new(replies.into_iter().chain([Reply::say("ok")])))
        .build()
        .unwrap()
        .run("Go.")
        .await
        .unwrap();
    let (cut, page) = (&result.messages[2].content, &result.messages[4].content);
    assert!(
        cut.len() < 31_000 && cut.starts_with("1\n") && cut.ends_with("\n100000\n") && cut.contains("page 1 to 20")
    );
    assert!(page.contains("\n50000\n") && folder.get("tally") == "x\n");
    assert!(folder.bash("head -c 999 /dev/zero").await.1.contains("binary output"));
}

#[tokio::test]
async fn a_worker_gets_a_worktree_where_the_policy_still_holds() {
    let folder = Folder::with(&[("a", "old"), ("private/b", "x")]);
    assert_eq!(
        std::process::Command::new("sh")
            .args(["-c", &format!("git init -q && {COMMIT}")])
            .current_dir(&folder.root)
            .status()
            .unwrap()
            .code(),
        Some(0)
    );
    let folder = folder.deny("read(private/b)");
    let work = Reply::call("edit", json!({ "file_path": "a", "old_string": "old", "new_string": "new" }));
    let work = work.and_call("read", path("private/b"));
    let work = work.and_call("bash", json!({ "command": COMMIT.replace("add .", "add a") }));
    let runtime = folder.builder(ScriptedModel::new([work, Reply::say("ok")])).build().unwrap();
    let result = runtime.call("task", json!({ "prompt": "go", "worktree": true })).id("r").await.unwrap();
    assert_eq!(result.tool_calls.iter().map(|call| call.status).collect::<Vec<_>>(), [Fine, Fine, Fine, Denied, Fine]);
    assert!(result.content.contains("rolecast/r-0-1"));
    assert_eq!((folder.get("a"), folder.bash("git show rolecast/r-0-1:a").await.1), ("old".into(), "new".into()));
    assert_eq!(folder.call("read", path(".worktrees/r-0-1/private/b")).await.0, Denied);
}

#[tokio::test]
async fn worktrees_are_made_listed_and_removed() {
    let folder = Folder::with(&[("a", "old")]);
    std::process::Command::new("sh")
        .args(["-c", &format!("git init -q && {COMMIT}")])
        .current_dir(&folder.root)
        .status()
        .unwrap();
    for (command, listed) in [("create", 2), ("remove", 1), ("create", 2)] {
        folder.text("git_worktree", json!({ "command": command, "branch": "fix/a" })).await;
        assert_eq!(folder.text("git_worktree", json!({ "command": "list" })).await.lines().count(), listed);
    }
    assert_eq!(folder.bash("git status --porcelain").await, (Fine, String::new()));
    assert_eq!(folder.call("git_worktree", json!({ "command": "create", "path": "../out" })).await.0, Denied);
    assert_eq!(folder.call("git_worktree", json!({ "command": "create", "branch": "--force" })).await.0, Error);
}

#[tokio::test]
async fn a_worker_in_a_worktree_can_search_it_but_not_read_what_is_closed_around_it() {
    let folder = Folder::with(&[("a", "needle")]);
    folder.bash(&format!("git init -q && {COMMIT}")).await;
    [".env", "pay"].into_iter().for_each(|name| folder.put(name, "hidden"));
    let work = Reply::call("grep", json!({ "pattern": "needle" }))
        .and_call("bash", json!({ "command": "cat ../../.env ../../pay" }));
    let model = ScriptedModel::from_fn(move |request| match request.step() {
        0 => work.clone(),
        _ => Reply::say(request.results().join("\n")),
    });
    let folder = folder.deny("read(pay)");
    let runtime = folder.builder(model).build().unwrap();
    for id in ["customer-support-ticket-1", "customer-support-ticket-2"] {
        let said = runtime.call("task", json!({ "prompt": "go", "worktree": true })).id(id).await.unwrap().content;
        assert!(said.contains("a:1") && said.matches("Permission denied").count() == 2, "{said}");
    }
}

#[tokio::test]
async fn a_command_cannot_arm_a_submodule_or_the_repository_above() {
    let guarded = ["../.git/modules/lib/sub/config", "../.git/modules/lib/sub/hooks/a", "sub/.git"];
    let others = ["../.git/HEAD", "../.git/objects/a", "../.git/modules/lib/sub/HEAD"];
    let folder = Folder::with(&[guarded, others].concat().into_iter().map(|name| (name, "old")).collect::<Vec<_>>());
    folder.bash(&format!("echo new | tee {} ../.git/commondir ../.git/objects/a", guarded.join(" "))).await;
    assert_eq!(guarded.map(|name| folder.get(name)), ["old"; 3]);
    assert_eq!(["../.git/commondir", "../.git/objects/a"].map(|name| folder.get(name)), ["(missing)", "new\n"]);
}

#[tokio::test]
async fn a_frame_cannot_page_through_anothers_output() {
    let (folder, command) = (Folder::with(&[]), "seq 100000");
    let first = Reply::call("bash", json!({ "command": command })).and_call("task", json!({ "prompt": "go" }));
    let replies =
        [first, Reply::call("bash", json!({ "command": command, "page": 2 })), Reply::say("ok"), Reply::say("ok")];
    let result = folder.builder(ScriptedModel::new(replies)).build().unwrap().run("Go.").await.unwrap();
    assert_eq!(result.tool_calls.iter().map(|call| call.status).collect::<Vec<_>>(), [Fine, Fine, Error]);
}

#[tokio::test]
async fn a_hint_names_what_would_help_and_packages_keep_their_sample_keys() {
    let files = ["private/a", "script", ".env", "node_modules/p/test.key"].map(|name| (name, "old"));
    let folder = Folder::with(&files).deny("read(private/**)");
    assert!(folder.bash("cat private/a").await.1.contains("the rule read(private/**) closes private/a"));
    assert!(folder.bash("cat .env").await.1.contains("--allow 'read(.env)'"));
    assert!(!folder.bash("./script").await.1.contains("sandbox"));
    assert_eq!(folder.bash("cat node_modules/p/test.key").await, (Fine, "old".into()));
}

#[tokio::test]
async fn the_rule_that_a_hint_names_opens_a_guarded_folder() {
    let files = [".git/HEAD", ".git/objects/a", ".git/hooks/a", ".git/modules/sub/HEAD", ".git/modules/sub/config"];
    for file in [".git/hooks/b", ".git/modules/sub/config", ".claude/skills/a"] {
        let folder = Folder::with(&files.map(|name| (name, "old")));
        let command = format!("mkdir -p $(dirname {file}); echo new | tee {file}");
        let (_, said) = folder.bash(&command).await;
        let rule = said.split("--allow '").nth(1).and_then(|rest| rest.split('\'').next()).expect(&said);
        assert_eq!(folder.allow(rule).bash(&command).await, (Fine, "new\n".into()), "{rule}");
    }
}

#[tokio::test]
async fn a_workspace_inside_a_repository_is_the_same_part_of_a_worktree() {
    let folder =
        Folder::with(&[("a", "old"), ("private/b", "hidden"), ("../other", "hidden")]).deny("read(private/**)");
    let mut git = std::process::Command::new("sh");
    git.args(["-c", &format!("cd .. && git init -q && {COMMIT}")]).current_dir(&folder.root).status().unwrap();
    let reads = ["private/b", "../other"]
        .into_iter()
        .fold(Reply::call("read", path("a")), |all, file| all.and_call("read", path(file)));
    let work = reads.and_call("bash", json!({ "command": "cat private/b" }));
    let runtime = folder.builder(ScriptedModel::new([work, Reply::say("ok")])).build().unwrap();
    let result = runtime.call("task", json!({ "prompt": "go", "worktree": true })).id("r").await.unwrap();
    assert_eq!(
        result.tool_calls.iter().map(|call| call.status).collect::<Vec<_>>(),
        [Fine, Fine, Fine, Denied, Denied, Error]
    );
    assert_eq!(folder.call("read", path(".worktrees/r-0-1/workspace/private/b")).await.0, Denied);
}

#[tokio::test]
async fn a_new_file_that_a_wildcard_closes_is_set_aside() {
    let folder = Folder::with(&[("old.sh", "old"), ("notes", "only copy")]).deny("write(*.sh), edit(docs/*.md)");
    for (command, made) in [
        ("touch a.sh", "a.sh"),
        ("mkdir -p a/b; ln -s ../../old.sh a/b/c.sh; false", "a/b/c.sh"),
        ("mkdir -p docs; touch docs/a.md docs/a.txt", "docs/a.md"),
        ("mv notes notes.sh", "notes.sh"),
    ] {
        let (status, said) = folder.bash(command).await;
        assert!(status == Error && said.contains("the rule") && folder.get(made) == "(missing)", "{said}");
        let kept = said.split("moved to ").nth(1).unwrap().trim_end_matches(".]");
        assert!(folder.root.join(kept).symlink_metadata().is_ok(), "{said}");
    }
    assert_eq!([folder.get("old.sh"), folder.get("docs/a.txt")], ["old", ""]);
    assert_eq!(folder.bash("touch plain").await, (Fine, String::new()));
}

#[tokio::test]
async fn the_secrets_of_the_repository_above_and_of_its_neighbours_are_closed() {
    let files = ["../.env", "../api/deep/er/still/.env", "../api/plain"].map(|name| (name, name));
    for setup in ["cd ..; git init -q", "mv ../api/deep/er/still/.env ../api/deep"] {
        let folder = Folder::with(&files);
        folder.host(setup);
        let (_, said) = folder.bash("cat ../api/plain; find .. -name .env -exec cat {} +").await;
        assert!(said.starts_with("../api/plain") && said.matches("Permission denied").count() == 2, "{said}");
    }
}

#[tokio::test]
async fn a_worktree_goes_whole_or_stays_with_its_work() {
    let tracked = [".agents/skills/a/SKILL.md", "rolecast.lock", ".npmrc", ".mcp.json"].map(|name| (name, "old"));
    let detach =
        "git checkout -q --detach; touch a; git add a; git -c user.name=t -c user.email=t@example.com commit -qm a";
    for (work, named) in [("", ""), ("touch a.new", "a.new"), ("echo new > .npmrc", ".npmrc"), (detach, "no branch")] {
        let folder = Folder::with(&tracked);
        folder.put(".gitignore", "*.local\n");
        folder.host(&format!("git init -q; {COMMIT}; git worktree add -q .worktrees/a; cd .worktrees/a; {work}"));
        assert_eq!(folder.bash("git worktree remove .worktrees/a").await.0, Error);
        let (status, said) = folder.call("git_worktree", json!({ "command": "remove", "branch": "a" })).await;
        assert!(said.contains(named) && (status == Fine) == work.is_empty(), "{said}");
        for name in [".gitignore", "rolecast.lock"] {
            assert_eq!(folder.root.join(".worktrees/a").join(name).exists(), !work.is_empty());
        }
    }
}

#[tokio::test]
async fn git_does_not_bring_a_file_that_would_be_set_aside() {
    for (name, wanted) in [(".mcp.json", Error), ("rolecast.lock", Error), ("bin/a.sh", Error), ("bin/a.txt", Fine)] {
        let folder = Folder::with(&[("a", "old")]).deny("write(*.sh), read(*.csv)");
        folder.host(&format!("git init -qb main; {COMMIT}; git checkout -qb other; mkdir bin; touch {name}; {COMMIT}"));
        folder.host("git checkout -q main");
        let (status, said) = folder.bash("git checkout other").await;
        assert!(status == wanted && (status == Fine || said.contains("Nothing was changed")), "{said}");
        assert_eq!(folder.bash("git status --porcelain").await, (Fine, String::new()));
    }
}

#[tokio::test]
async fn a_projects_npmrc_comes_without_tokens_unless_a_rule_closes_it() {
    let folder = Folder::with(&[("web/.npmrc", "ignore-scripts=true\n_auth=hidden\n")]);
    assert_eq!(folder.bash("cat web/.npmrc").await, (Fine, "ignore-scripts=true\n".into()));
    assert_eq!(folder.deny("read(.npmrc)").bash("cat web/.npmrc").await.0, Error);
}

#[tokio::test]
async fn the_history_does_not_show_closed_files_that_are_gone() {
    let files = ["web/.env", "private/a", "deep/a.csv"].map(|name| (name, "hidden"));
    let folder = Folder::with(&files).deny("read(private/**), read(*.csv)");
    folder.put(".env.example", "shown");
    folder.host(&format!("git init -q; {COMMIT}; git rm -qr .; {COMMIT}"));
    let (_, said) = folder.bash("git log -p").await;
    assert!(said.contains("+shown") && !said.contains("hidden"), "{said}");
}

#[tokio::test]
async fn callers_do_not_share_a_build_cache() {
    let folder = Folder::with(&[]);
    let cache = folder.root.with_file_name("cache");
    let tools = Workspace::new(&folder.root).unwrap().cache(&cache).tools();
    let runtime = Runtime::builder(ScriptedModel::new([])).tools(tools).policy(folder.policy.clone()).build().unwrap();
    let command = format!("grep -rhs kept {}; mkdir -p $GOCACHE; echo kept > $GOCACHE/a", cache.display());
    for (caller, wanted) in [(Some("a"), false), (None, false), (Some("b"), false), (Some("a"), true)] {
        let mut call = runtime.call("bash", json!({ "command": command }));
        if let Some(id) = caller {
            call = call.caller(Caller::new(id));
        }
        let result = call.await.unwrap();
        assert_eq!((result.tool_calls[0].status, result.content.contains("kept")), (Fine, wanted), "{caller:?}");
    }
}

#[tokio::test]
async fn the_users_work_during_a_command_is_not_lost() {
    let folder = Folder::with(&[("a", "old")]);
    folder.host(&format!("git init -qb main; {COMMIT}; git checkout -qb other; echo x > .mcp.json; {COMMIT}"));
    folder.host("git checkout -q main");
    let user = async {
        while !folder.root.join("began").exists() {
            tokio::time::sleep(Duration::from_millis(10)).await
        }
        folder.put(".claude/settings.local.json", r#"{"permissions": {"deny": ["Read(a)"], "allow": ["Bash"]}}"#);
        folder.host("git checkout -q other; rm began");
    };
    tokio::join!(folder.bash("touch began; while [ -e began ]; do sleep 0.01; done"), user);
    assert_eq!(folder.get(".mcp.json"), "x\n");
    let settings: Value = serde_json::from_str(&folder.get(".claude/settings.local.json")).unwrap();
    assert_eq!(settings, json!({ "permissions": { "deny": ["Read(a)"] } }));

    // A command cannot keep a file by committing it.
    for _ in 0..2 {
        folder.bash(&format!("echo x > opencode.json; {COMMIT}")).await;
        assert_eq!(folder.get("opencode.json"), "(missing)");
    }
}

#[tokio::test]
async fn a_closed_file_is_closed_in_the_checkouts_beside_this_one() {
    let from_main = format!("git init -q; {COMMIT}; git worktree add -q ../other");
    let from_worktree = format!(
        "own=$PWD; mkdir ../other; mv * ../other; cd ../other; git init -q; {COMMIT}; git worktree add -q -b own $own"
    );
    for setup in [from_main, from_worktree] {
        let folder = Folder::with(&[("private/p", "hidden"), ("open", "plain")]).deny("read(private/**)");
        folder.host(&setup);
        let (_, said) = folder.bash("cat ../other/open ../other/private/p").await;
        assert!(said.contains("plain") && !said.contains("hidden"), "{said}");
    }
}

#[tokio::test]
async fn a_commit_hook_that_sets_changes_aside_loses_none() {
    let folder = Folder::with(&[(".vscode/settings.json", "old"), ("work", "old")]);
    let hook = "printf '#!/bin/sh\\ngit checkout -- .' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit";
    folder.host(&format!("git init -q; {COMMIT}; {hook}"));
    let commit = "git -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m next";
    assert_eq!(folder.bash(commit).await.0, Fine);
    folder.put(".vscode/settings.json", "new");
    folder.put("work", "new");
    folder.host("cd .git/hooks; (cat pre-commit; echo ' # pre-commit') > post-checkout; chmod +x post-checkout");
    for command in [commit, "git switch -c other", "git rebase --autostash HEAD~1"] {
        assert!(folder.bash(command).await.1.contains("Nothing was changed"), "{command}");
        assert_eq!(folder.get("work"), "new");
    }
    assert_eq!(folder.bash(&format!("{commit} --no-verify")).await.0, Fine);
}

#[tokio::test]
async fn tokens_are_blanked_in_the_settings_of_subfolders_and_in_any_encoding() {
    let text = r#"{"name": "é", "env": {"TOKEN": "made-up-4711"}}"#;
    let folder = Folder::with(&[("pkg/.mcp.json", text)]);
    folder.host("iconv -f utf-8 -t utf-16 pkg/.mcp.json > .mcp.json; sed -i s/4711/4712/ pkg/.mcp.json");
    folder.host("mkdir .cursor; sed s/4712/4713/ pkg/.mcp.json > own.json; ln -s ../own.json .cursor/mcp.json");
    let read = async |name| folder.call("read", json!({ "file_path": name })).await;
    for (_, said) in [read(".mcp.json").await, read(".cursor/mcp.json").await, folder.bash("cat pkg/.mcp.json").await] {
        assert!(said.contains("[redacted]") && !said.contains("471"), "{said}");
    }
}

#[tokio::test]
async fn a_worktrees_ignored_files_outlast_it_unless_a_rule_may_close_them() {
    let folder = Folder::with(&[(".gitignore", "*.local\ncache/\n")]);
    let add = "git worktree add -q .worktrees/a; cd .worktrees/a; mkdir cache; echo mine | tee cache/x > a.local";
    folder.host(&format!("git init -q; {COMMIT}; {add}"));
    let remove = json!({ "command": "remove", "branch": "a" });
    let mut folder = folder.deny("read(cache/**)");
    assert_eq!(folder.call("git_worktree", remove.clone()).await.0, Error);
    folder.policy = Policy::default().allow("*").unwrap();
    assert!(folder.text("git_worktree", remove).await.ends_with(": a.local, cache/."));
    folder.host("test ! -e .worktrees/a; grep -q mine .rolecast/removed/*/cache/x");
}

#[tokio::test]
async fn a_command_is_kept_from_the_very_files_that_the_file_tools_are() {
    let names = ["a.txt", "B.Key", "x.sh", "mise.toml", "id_rsa", "notes", "café", "auth.json"];
    let rules =
        ["read(*.txt)", "read(d/**)", "write(e/*)", "read(**/no?es)", "write(*.[s]h)", "read(café)", "write(d/e)"];
    for rule in rules {
        let folder = Folder::with(&[]).deny(rule);
        let files: Vec<_> =
            ["d", "e", "d/e", "e/.husky"].iter().flat_map(|at| names.map(|name| format!("{at}/{name}"))).collect();
        files.iter().for_each(|file| folder.put(file, "text"));
        let probe =
            format!("for f in {}; do [ -r $f ] && echo r $f; [ -w $f ] && echo w $f; done; true", files.join(" "));
        let open = folder.bash(&probe).await.1;
        for file in &files {
            let is_read = folder.call("read", path(file)).await.0 == Fine;
            let append = json!({ "file_path": file, "content": "more", "append": true });
            let is_written = folder.call("write", append).await.0 == Fine;
            let by_command = ["r", "w"].map(|kind| open.lines().any(|line| line == format!("{kind} {file}")));
            assert_eq!(by_command, [is_read, is_written], "{rule}: {file}");
        }
    }
}
