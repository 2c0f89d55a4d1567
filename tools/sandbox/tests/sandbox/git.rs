//! Git gives right results, or fails before it changes anything.

use rolecast_sandbox::{Hint, Sandbox, hint};

use crate::kit::*;

const STATE: &str = "git status --porcelain --branch; git for-each-ref refs/heads refs/stash; git diff";

/// A repository whose branch `other` has `change` and an ordinary one, and whose branch `plain` has only that.
fn repository(change: &str) -> (World, Sandbox) {
    let world = World::new();
    world.host(&format!(
        "git init -q -b main; mkdir skills private; echo old | tee a b skills/a skills/b .npmrc private/a
        git add .; git commit -qm first; git config alias.co 'checkout -q'
        git checkout -qb plain; echo new > a; git commit -qam plain
        git checkout -qb other; {change}; git add -A; git commit -qm other; git checkout -q main
        git clone -q --bare . .git/remote; git remote add origin .git/remote; git fetch -q
        git -C .git/remote branch far other; git fetch -q"
    ));
    let sandbox = world.sandbox().read_only(["skills", "lock"]).unreadable([".npmrc", "private"]);
    (world, sandbox)
}

#[tokio::test]
async fn what_would_change_a_protected_file_changes_nothing() {
    for change in ["echo new > skills/a", "echo new > skills/c", "rm skills/a", "echo new > lock", "echo new > .npmrc"]
    {
        let (world, sandbox) = repository(change);
        let before = world.host(STATE);
        for command in [
            "checkout other",
            "-C skills switch -c mine other",
            "co far",
            "checkout -f other",
            "merge -m text other",
            "rebase other",
            "reset --hard other",
            "cherry-pick main..other",
            "pull origin other",
            "diff main other | git apply",
        ] {
            fails(&sandbox, &format!("git {command}"), "Nothing was changed").await;
            assert_eq!(world.host(STATE), before, "{change}: {command}");
        }
    }
}

#[tokio::test]
async fn the_rest_works_beside_protected_files() {
    let (world, sandbox) = repository("echo new > skills/a");
    let script = "git checkout -q plain; git switch -q -; git checkout -qb mine; git checkout -q other -- a
        git diff main plain | git apply -R; git rm -qf b; ln -s $(type -p git) /tmp; PATH=/tmp:$PATH
        git reset -q --hard; echo new > b; git stash -q; git stash pop -q; git commit -qam mine
        git rebase -q plain; git checkout -q main; git merge -q mine; git status --porcelain; cat a b";
    assert!(passes(&sandbox, script).await.ends_with("new\nnew\n"));
    assert_eq!(world.host("git status --porcelain; git diff --name-only main~2"), "a\nb\n");
}

#[tokio::test]
async fn a_closed_file_can_be_taken_out_of_the_index() {
    for command in ["git reset -q HEAD~", "git rm -rq --cached . && git add a b", "git rm -q --cached .env"] {
        let (world, sandbox) = repository("touch c");
        world.host("echo hidden > .env; git add .env; git commit -qm slip; echo .env > .git/info/exclude");
        passes(&sandbox.unreadable([".env"]), command).await;
        assert_eq!(world.host("git ls-files .env; cat .env"), "hidden\n", "{command}");
    }
}

#[tokio::test]
async fn a_closed_file_counts_as_unchanged_and_stays_closed() {
    let (world, sandbox) = repository("touch c");
    world.host("echo hidden | tee .npmrc private/a; echo changed > a");
    for sandbox in [sandbox.clone(), sandbox.clone().read_only(["."])] {
        let note =
            "note: git diff leaves out any unstaged changes to files that the sandbox closes: .npmrc private/a\n";
        let diff = passes(&sandbox, "git diff; git diff HEAD").await.replace(note, "");
        assert!(diff.contains("+changed") && !diff.contains("hidden") && !diff.contains("npmrc"), "{diff}");
    }
    passes(&sandbox, "touch new; git add .; git commit -qam mine; git reset -q --hard").await;
    assert_eq!(
        world.host("git show --format= --name-only; git status --porcelain"),
        "a\nnew\n M .npmrc\n M private/a\n"
    );
}

#[tokio::test]
async fn the_users_change_to_a_protected_file_is_not_half_stashed() {
    let (world, sandbox) = repository("touch c");
    world.host("echo mine | tee a skills/a");
    for command in ["stash", "reset --hard", "checkout .", "rm -rf .", "restore ."] {
        fails(&sandbox, &format!("git {command}"), "Nothing was changed").await;
    }
    passes(&sandbox, "git stash push -q a; git stash pop -q; git restore a").await;
}

#[tokio::test]
async fn no_upstream_is_claimed_that_was_not_set() {
    let (world, sandbox) = repository("touch c");
    for command in [
        "push -u origin main:new",
        "push -qu origin main:new",
        "branch -u origin/main",
        "branch -m trunk",
        "remote rm origin",
        "switch --track origin/far",
    ] {
        let output = fails(&sandbox, &format!("git {command}"), "Nothing was changed").await;
        assert_eq!(hint(&output, &world.workspace, None), Some(Hint::AllowWrite(".git/config".into())));
    }
    let output = passes(&sandbox, "git checkout far; git push origin far:new").await;
    assert!(!output.contains("track") && !output.contains("error"), "{output}");
    passes(&sandbox.writable([".git/config"]), "git push -u origin far; git rev-parse @{upstream}").await;
}

#[tokio::test]
async fn a_worktree_out_of_sight_is_not_pruned() {
    let (world, sandbox) = repository("touch c");
    world.host(
        "git worktree add -q --detach ~/far; cd ~/far; touch kept; git add kept; git commit -qm kept
        touch staged; git add staged; find $OLDPWD/.git/worktrees -type f -exec touch -d '1 year ago' {} +",
    );
    passes(&sandbox, "git gc -q --prune=now; git worktree prune; git worktree remove ~/far || true").await;
    assert_eq!(world.host("cd ~/far; git status --porcelain; git log -1 --format=%s"), "A  staged\nkept\n");
    passes(&sandbox, "git worktree add -q /tmp/near").await;
    passes(&sandbox, "git -C /tmp/near commit -q --allow-empty -m a; git worktree remove /tmp/near").await;
}

#[tokio::test]
async fn placeholders_do_not_stop_a_stash_or_a_clean() {
    let (world, sandbox) = repository("touch c");
    let sandbox = sandbox.read_only(["empty/one", "mixed/a b", "ignored"]);
    world.host("mkdir -p ~/.config/git; printf 'ignored\\n*.log' > ~/.config/git/ignore");
    let mess = "mkdir -p mixed; touch new mixed/new x.log";
    world.host(&format!("{mess}; echo mine > a"));
    passes(&sandbox, "git stash -qu; test ! -e mixed/new -a -e x.log; git stash pop -q").await;
    fails(&sandbox, "git stash -a", "Nothing was changed").await;
    assert_eq!(world.host("git status --porcelain; git stash list"), " M a\n?? mixed/\n?? new\n");
    for (flags, left) in [("-fd", [false, true]), ("-qfdx", [false, false]), ("-fdX", [true, false])] {
        world.host(mess);
        passes(&sandbox, &format!("git clean {flags}")).await;
        assert_eq!(["mixed/new", "x.log"].map(|name| world.exists(name)), left, "{flags}");
    }
    world.host("touch skills/new");
    fails(&sandbox, "git clean -qfd", "Nothing was changed").await;
    passes(&sandbox, "test -e new; git clean -fd -e skills").await;
}

#[tokio::test]
async fn a_hook_in_the_home_folder_runs_or_stops_git() {
    for setup in [
        "ln -s ~/dotfiles/pre-commit .git/hooks",
        "git config core.hooksPath ~/dotfiles",
        "mkdir ~/hooks; ln -s ../dotfiles/pre-commit ~/hooks; git config --global core.hooksPath '~/hooks'",
    ] {
        let (world, sandbox) = repository("touch c");
        let hook = world.file("../home/dotfiles/pre-commit", "#!/bin/sh\necho stopped; exit 1\n");
        world.host(&format!("chmod +x ~/dotfiles/*; touch ~/dotfiles/diary; {setup}"));
        fails(&sandbox, "git commit --allow-empty -m a", "stopped").await;
        fails(&sandbox, "cat ~/dotfiles/diary", DENIED).await;
        fails(&sandbox.unreadable([hook]), "git commit --allow-empty -m a", "cannot run the hook").await;
    }
}

#[tokio::test]
async fn git_does_not_print_what_it_has_of_a_closed_file() {
    let (world, sandbox) = repository("touch c");
    world.host(
        "echo '* diff' > .gitattributes; echo hidden | tee private/a gone.key; git add .; git commit -qm a
        git rm -q gone.key; echo hidden > .npmrc; echo shown > a; git add .",
    );
    let sandbox = sandbox.undiffable(["**/*.key"]);
    let output = passes(&sandbox, "git diff --cached; git diff HEAD; git show; git log -p; git show :a").await;
    assert!(output.contains("+shown") && !output.contains("hidden"), "{output}");
    for command in ["show HEAD:private/a", "show :.npmrc", "cat-file -p HEAD:gone.key", "blame HEAD -- gone.key"] {
        fails(&sandbox, &format!("git {command}"), DENIED).await;
    }
}

#[tokio::test]
async fn a_redacted_copy_is_never_committed() {
    let (world, _) = repository("touch c");
    world.host("echo _authToken=hidden >> .npmrc; echo mine > a");
    let sandbox = world.sandbox().redacted([".npmrc"]);
    fails(&sandbox, "PATH=${PATH#*:} git add .npmrc", "rolecast-redacted").await;
    for verb in ["diff", "describe --always --dirty"] {
        assert!(passes(&sandbox, &format!("git {verb}")).await.contains("leaves out"), "{verb}");
    }
    let output = passes(&sandbox, "cat .npmrc; git commit -qam mine").await;
    assert!(output.starts_with("old\nnote: git commit leaves out") && output.contains(".npmrc"), "{output}");
    assert_eq!(world.host("git show --format= --name-only; git status --porcelain"), "a\n M .npmrc\n");
}

#[tokio::test]
async fn aliases_are_checked_and_messages_say_what_happened() {
    let (world, sandbox) = repository("echo new > skills/a");
    world.host("git config alias.up '!f() { git merge $1; }; f'; git config alias.u up; git clone -q --bare . ~/r.git");
    for alias in ["up", "u"] {
        fails(&sandbox, &format!("git {alias} other"), "Nothing was changed").await;
    }
    assert_eq!(passes(&sandbox, "git branch -qD plain").await, "");
    fails(&sandbox, "git branch -d other", "not fully merged").await;
    let output = fails(&sandbox, "git push ~/r.git main", "does not appear").await;
    assert_eq!(
        hint(&output, &world.workspace, None),
        Some(Hint::AddDir(world.home.join("r.git").display().to_string()))
    );
}

#[tokio::test]
async fn a_closed_files_history_is_not_shown_as_text_by_line_or_by_id() {
    let (world, sandbox) = repository("echo hidden > private/a");
    let id = world.host("git rev-parse --short other:private/a");
    for command in [
        "diff --text main other",
        "log -pa other",
        "grep -a . other",
        "log -L1,1:private/a other",
        "log -L 1,1:private/a other",
        &format!("show {id}"),
        &format!("cat-file -p {id}"),
    ] {
        assert!(!fails(&sandbox, &format!("git {command}"), "cannot show").await.contains("hidden"));
    }
    passes(&sandbox, "git log -L1,1:a; git log -Sbanana --all; git show $(git rev-parse plain:a); git grep old -- a")
        .await;
}

#[tokio::test]
async fn nothing_follows_the_checkout_of_a_closed_file_in_one_command() {
    let (world, sandbox) = repository("echo hidden > later.key");
    let sandbox = sandbox.undiffable([world.workspace.join("*.key")]);
    for command in ["switch other", "merge other", "checkout other -- later.key", "worktree add w other"] {
        fails(&sandbox, &format!("git {command}; cat later.key w/later.key"), "Run this git command alone").await;
    }
    passes(&sandbox, "git switch plain; cat a").await;
    passes(&sandbox, "git switch other").await;
    assert!(world.exists("later.key"));
}

#[tokio::test]
async fn a_closed_file_stays_out_of_the_diffs_of_a_repository_inside() {
    let (world, sandbox) = repository("touch c");
    world.host(
        "for r in ../lib inner; do git init -q $r; echo hidden | tee $r/a.key $r/b; git -C $r add .; git -C $r commit -qm a; done
        git -c protocol.file.allow=always submodule add -q $PWD/../lib lib; git commit -qm lib",
    );
    let sandbox = sandbox.undiffable([world.workspace.join("**/*.key")]).unreadable(["lib/b", "inner/b"]);
    let shown = passes(&sandbox, "git show --submodule=diff; git -C lib log -p; git -C inner show").await;
    assert!(!shown.contains("hidden") && shown.matches("Binary files").count() == 6, "{shown}");
}

#[tokio::test]
async fn a_closed_file_stays_out_of_diffs_below_a_plain_folder_and_in_an_added_one() {
    let (world, sandbox) = repository("touch c");
    world.host(
        "rm -rf .git
        for r in ../lib inner; do git init -q $r; echo hidden > $r/b; git -C $r add .; git -C $r commit -qm a; done",
    );
    let added = world.workspace.with_file_name("lib");
    let sandbox = sandbox.writable([&added]).unreadable([added.join("b"), "inner/b".into()]);
    let shown = passes(&sandbox, "git -C ../lib log -p; git -C inner show").await;
    assert!(!shown.contains("hidden") && shown.matches("Binary files").count() == 2, "{shown}");
}
