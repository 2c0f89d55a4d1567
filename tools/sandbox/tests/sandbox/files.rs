use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rolecast_sandbox::Error;

use crate::kit::*;

#[tokio::test]
async fn writes_reach_only_the_writable_folders() {
    let world = World::new();
    world.host("mkdir ../extra");
    let sandbox = world.sandbox().writable(["../extra"]);
    passes(&sandbox, "touch made ../extra/made; echo > /dev/null; echo > /dev/stderr").await;
    fails(&sandbox, "touch ~/made", READ_ONLY).await;
    fails(&sandbox, "chmod 777 ~/.gitconfig", READ_ONLY).await;
    assert!(world.exists("../extra/made"));
    assert_eq!(world.workspace.join("made").metadata().unwrap().uid(), world.home.metadata().unwrap().uid());
}

#[tokio::test]
async fn a_named_pipe_outside_tmp_takes_no_writes() {
    let (world, outside) = (World::new(), tempfile::tempdir_in("/var/tmp").unwrap());
    let pipe = outside.path().join("pipe");
    world.host(&format!("mkfifo {pipe:?}"));
    fails(&world.sandbox(), &format!("exec 3<> {pipe:?}"), DENIED).await;
}

#[tokio::test]
async fn a_planted_link_opens_nothing() {
    let world = World::new();
    world.file("../home/.ssh/key", "hidden");
    let sandbox = world.sandbox().writable(["out"]).readable(["notes"]);
    passes(&sandbox, "ln -s ~ out; ln -s ~/.ssh notes").await;
    fails(&sandbox, "touch out/made", READ_ONLY).await;
    fails(&sandbox, "cat notes/key", DENIED).await;
}

#[tokio::test]
async fn the_workspace_can_be_read_only() {
    let world = World::new();
    world.host("git init -q; mkdir sub");
    fails(&world.sandbox_in("sub").read_only(["."]), "touch made || touch ../.git/made", READ_ONLY).await;
}

#[tokio::test]
async fn the_temporary_folder_is_private_lasts_and_is_removed() {
    let world = World::new();
    let other = tempfile::NamedTempFile::new_in("/tmp").unwrap();
    let sandbox = world.sandbox();
    passes(
        &sandbox,
        &format!("test ! -e {:?}; mkdir -p /tmp/a/b; echo kept > /tmp/note; chmod 0 /tmp/a", other.path()),
    )
    .await;
    assert_eq!(passes(&sandbox.clone(), "cat $TMPDIR/note").await, "kept\n");
    fails(&world.sandbox(), "cat /tmp/note", "No such file").await;
    passes(&world.sandbox().readable([other.path()]), &format!("cat {:?}", other.path())).await;

    let (_, folder) = finish(sandbox.spawn_unconfined("printenv", ["TMPDIR"]).unwrap()).await;
    assert!(Path::new(folder.trim()).join("note").exists());
    drop(sandbox);
    assert!(!Path::new(folder.trim()).exists());
}

#[tokio::test]
async fn secrets_give_permission_denied() {
    let world = World::new();
    for path in [".env", "private/key", "../home/.ssh/key", "../home/.netrc", "../home/.cargo/credentials.toml"] {
        world.file(path, "hidden");
        let sandbox = world.sandbox().unreadable([".env", "private"]);
        fails(&sandbox, &format!("chmod 700 {path} private || cat {path}"), DENIED).await;
    }
}

#[tokio::test]
async fn a_secret_has_no_other_way_in() {
    let world = World::new();
    world.file("app/.env", "hidden");
    let sandbox = world.sandbox().unreadable(["app/.env"]);
    fails(&sandbox, "mv app/.env copy", BUSY).await;
    fails(&sandbox, "mv app moved", BUSY).await;
    fails(&sandbox, "ln app/.env copy", "failed to create hard link").await;
    fails(&sandbox, "umount app/.env || cat app/.env", DENIED).await;
    fails(&sandbox, "unshare -U true", "unshare failed").await;
    fails(&sandbox, "cat /proc/self/root$PWD/app/.env", DENIED).await;
    fails(&sandbox, "cat /proc/1/root$PWD/app/.env || cat /proc/1/environ || cat /proc/1/cmdline", "/proc/1").await;
    assert!(passes(&sandbox, "grep CapEff /proc/self/status").await.ends_with("0000000000000000\n"));
}

#[tokio::test]
async fn closing_a_folder_does_not_shake_off_protection() {
    let world = World::new();
    world.file("app/.env", "hidden");
    world.file("conf/other", "");
    let sandbox = world.sandbox().unreadable(["app/.env"]).read_only(["conf/new"]);
    passes(&sandbox, "chmod 0 app; chmod 555 conf").await;
    fails(&sandbox, "chmod 755 app || true; cat app/.env", DENIED).await;
    fails(&sandbox, "chmod 755 conf; touch conf/new/file", READ_ONLY).await;
    world.host("chmod 755 app conf");
}

#[tokio::test]
async fn a_credential_can_be_reopened_alone() {
    let world = World::new();
    world.file("../home/.ssh/key", "hidden");
    let hosts = world.file("../home/.ssh/known_hosts", "shown");
    let sandbox = world.sandbox().readable([&hosts]);
    assert_eq!(passes(&sandbox, "cat ~/.ssh/known_hosts").await, "shown");
    fails(&sandbox, "cat ~/.ssh/key", DENIED).await;
    fails(&sandbox.unreadable([hosts]), "cat ~/.ssh/known_hosts", DENIED).await;
}

#[tokio::test]
async fn read_only_paths_stay_as_they_are() {
    let world = World::new();
    world.file("a/b/locked/keep", "kept");
    world.file("real.toml", "kept");
    world.host("ln -s real.toml link.toml");
    let sandbox = world.sandbox().read_only(["a/b/locked", "link.toml"]);
    for script in ["echo > a/b/locked/keep", "touch a/b/locked/new", "echo > link.toml", "echo > real.toml"] {
        fails(&sandbox, script, READ_ONLY).await;
    }
    for script in ["mv a/b/locked x", "mv a/b x", "mv a x", "rm link.toml", "touch x; mv x real.toml"] {
        fails(&sandbox, script, BUSY).await;
    }
    // A hard link shows that the folders on the way are not separate devices to the command.
    assert_eq!(passes(&sandbox, "touch a/b/free; ln a/b/free .; cat link.toml a/b/locked/keep").await, "keptkept");
}

#[tokio::test]
async fn missing_read_only_paths_cannot_be_made_and_leave_nothing() {
    let world = World::new();
    world.host("git init -q; mkdir empty");
    let sandbox = world.sandbox().read_only(["rolecast.toml", ".agents/skills", "docs/locked", "empty"]);
    fails(&sandbox, "echo > rolecast.toml", "Is a directory").await;
    fails(&sandbox, "rmdir rolecast.toml || mv .agents x", BUSY).await;
    fails(&sandbox, "mkdir -p .agents/skills/new", READ_ONLY).await;
    assert_eq!(passes(&sandbox, "git status --short; touch docs/free").await, "");
    assert_eq!(world.host("LC_ALL=C ls -A . docs; find . -perm -1000"), ".:\n.git\ndocs\nempty\n\ndocs:\nfree\n");
}

#[tokio::test]
async fn a_missing_path_stays_guarded_until_the_last_command_ends() {
    let world = World::new();
    let sandbox = || world.sandbox().read_only(["a/locked"]);
    let first = started(start(&sandbox(), "echo; sleep 60")).await;
    let second = started(start(&sandbox(), "echo; until [ -e go ]; do sleep 0.01; done; mkdir -p a/locked/x")).await;
    drop(first);
    world.file("go", "");
    assert!(finish(second).await.1.contains(READ_ONLY));
    assert!(!world.exists("a"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn concurrent_commands_share_placeholders() {
    let world = World::new();
    let mut tasks = tokio::task::JoinSet::new();
    for sandbox in vec![world.sandbox().read_only(["a/locked"]); 4] {
        tasks.spawn(async move {
            for _ in 0..15 {
                fails(&sandbox, "mkdir -p a/locked/x", READ_ONLY).await;
            }
        });
    }
    tasks.join_all().await;
    assert!(!world.exists("a"));
}

#[tokio::test]
async fn hundreds_of_paths_work() {
    let world = World::new();
    let secrets: Vec<_> = (0..400).map(|n| world.file(&format!("{n}/.env"), "hidden")).collect();
    let sandbox = world.sandbox().unreadable(secrets).read_only((0..400).map(|n| format!("{n}/locked")));
    let output = fails(&sandbox, "cat */.env || mkdir {0..399}/locked/x", DENIED).await;
    assert_eq!((output.matches(DENIED).count(), output.matches(READ_ONLY).count()), (400, 400));
    assert_eq!(world.host("find . -name locked"), "");
}

#[tokio::test]
async fn errors_name_their_cause() {
    let world = World::new();
    let sandbox = world.sandbox().read_only(["locked"]);
    assert!(matches!(sandbox.spawn("no-such-program", [""]), Err(Error::Start(_))));
    assert!(!world.exists("locked"));
    assert!(matches!(world.sandbox().writable(["/"]).spawn("true", [""]), Err(Error::Path { .. })));
    std::fs::remove_dir(&world.workspace).unwrap();
    assert!(matches!(sandbox.spawn("true", [""]), Err(Error::Path { path, .. }) if path == world.workspace));
}
