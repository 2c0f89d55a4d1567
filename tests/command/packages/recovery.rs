use std::time::Duration;

use crate::kit::*;

/// Twenty skills that each go up a version, one that goes and one that comes.
fn release(case: &Case, major: usize) -> String {
    let (version, extra) = (format!("{major}.0.0"), format!("extra{}", major % 2));
    let names = (10..30).map(|number| format!("s{number}"));
    case.source(&extra, &version, "tools: []");
    let roles = names.map(|name| {
        case.source(&name, &version, &format!("tools: []\ndelegates: [{extra}]"));
        format!("{name} {version}")
    });
    [format!("{extra} {version}")].into_iter().chain(roles).collect::<Vec<_>>().join(", ")
}

/// Most of an update is spent before it writes, so the kills are aimed at the moments after it starts to.
#[test]
fn a_killed_update_leaves_the_old_or_the_new_state() {
    let (case, mut random) = (Case::new(), fastrand::Rng::with_seed(7));
    let only = (10..30).map(|number| format!("s{number}")).collect::<Vec<_>>().join(",");
    let (mut major, mut old) = (1, release(&case, 1));
    case.run(&format!("add ../src --only {only} --yes")).exits(0);
    let mut mixed = 0;
    for _ in 0..std::env::var("KILL_ROUNDS").map_or(12, |rounds| rounds.parse().unwrap()) {
        let (new, lock) = (release(&case, major + 1), case.read("rolecast.lock"));
        let mut child = case.command("update --yes").stderr(std::process::Stdio::null()).spawn().unwrap();
        let (sign, longest) = random.choice([("", 20_000), ("journal", 1_000), ("old-s12", 100)]).unwrap();
        let sign = case.workspace.join(".rolecast/packages/staging").join(sign);
        while !sign.exists() && child.try_wait().unwrap().is_none() {
            std::thread::yield_now();
        }
        std::thread::sleep(Duration::from_micros(random.u64(..longest)));
        child.kill().and_then(|()| child.wait()).unwrap();
        mixed += usize::from(![&old, &new].contains(&&case.installed()));

        case.run("list").exits(0);
        if case.read("rolecast.lock") != lock {
            (major, old) = (major + 1, new);
        }
        assert_eq!(case.installed(), old);
        assert_eq!(case.run("sync --locked --json").exits(0).json()["installed"], json!([]));
    }
    println!("{} updates finished, and {mixed} were undone from half way", major - 1);
}

#[test]
fn a_change_stopped_half_way_is_undone_by_any_command() {
    let case = Case::new();
    case.source("a", "2.0.0", "").source("b", "1.0.0", "");
    let digest = case.run("pack ../src/a --json").json()["digest"].clone();
    case.source("a", "1.0.0", "").run("add ../src --all --yes").exits(0);
    case.source("a", "2.0.0", "").file(".rolecast/packages/staging/lock", "");
    case.file(
        ".rolecast/packages/staging/journal",
        json!({ "format": 1, "skills": { "a": digest, "b": "" } }).to_string(),
    );
    case.shell(
        "for s in a b; do mv .agents/skills/$s .rolecast/packages/staging/old-$s; done; cp -r ../src/a .agents/skills",
    );
    case.run("show a").exits(0).prints("ROLE:a 1.0.0");
    assert_eq!(case.installed(), "a 1.0.0, b 1.0.0");
}
