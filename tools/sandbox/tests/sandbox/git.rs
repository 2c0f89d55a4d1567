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
async fn a_closed_file_counts_as_unchanged_and_stays_closed() {
    let (world, sandbox) = repository("touch c");
    world.host("echo hidden | tee .npmrc private/a; echo changed > a");
    for sandbox in [sandbox.clone(), sandbox.clone().read_only(["."])] {
        let diff = passes(&sandbox, "git diff; git diff HEAD").await;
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
        assert_eq!(hint(&output, &world.workspace), Some(Hint::AllowWrite(".git/config".into())));
    }
    let output = passes(&sandbox, "git checkout far; git push origin far:new").await;
    assert!(!output.contains("track") && !output.contains("error"), "{output}");
    passes(&sandbox.writable([".git/config"]), "git push -u origin far; git rev-parse @{upstream}").await;
}
