use std::os::unix::fs::symlink;

use rolecast_packages::{MAX_FILES, MAX_PACKAGE_BYTES, Package};
use tempfile::TempDir;

use crate::{SKILL, refused};

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (path, text) in [("SKILL.md", SKILL)].iter().chain(files) {
        let path = folder.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).and_then(|()| std::fs::write(path, text)).unwrap();
    }
    folder
}

fn with_front(front: &str) -> Result<Package, rolecast_packages::Error> {
    Package::from_files("a", [("SKILL.md", format!("---\ndescription: A.\n{front}\n---\nAct."))])
}

#[test]
fn secrets_and_litter_are_left_out_and_named() {
    let key = format!("-----BEGIN OPENSSH PRIVATE KEY-----\n{}\n", "A".repeat(70));
    let folder = folder(&[
        (".env", "A=1"),
        (".env.example", "A="),
        ("deploy/id", &key),
        ("guide.md", "A key opens with -----BEGIN PRIVATE KEY----- and goes on."),
        (".git/config", ""),
        (".claude-plugin/plugin.json", "{}"),
        ("invoice-1.2.0.skill", ""),
    ]);
    symlink(".env", folder.path().join("settings")).unwrap();
    let package = Package::pack(folder.path()).unwrap();
    assert_eq!(package.paths().collect::<Vec<_>>(), [".env.example", "SKILL.md", "guide.md"]);
    let named: Vec<_> = package.left_out().iter().filter_map(|line| line.split(':').next()).collect();
    assert_eq!(named, [".claude-plugin", ".env", ".git", "deploy/id", "invoice-1.2.0.skill", "settings"]);
}

#[test]
fn a_link_inside_is_copied_and_any_other_is_refused() {
    let inside = folder(&[("docs/a.md", "text")]);
    symlink("../docs/a.md", inside.path().join("docs/b.md")).unwrap();
    assert_eq!(Package::pack(inside.path()).unwrap().file("docs/b.md"), Some(&b"text"[..]));
    for target in ["../outside", "/SKILL.md", "link", "missing"] {
        let folder = folder(&[]);
        symlink(target, folder.path().join("link")).unwrap();
        refused(Package::pack(folder.path()), "the link link does not lead");
    }
}

#[test]
fn limits_hold() {
    let folder = folder(&[]);
    std::fs::File::create(folder.path().join("large")).unwrap().set_len(MAX_PACKAGE_BYTES).unwrap();
    refused(Package::pack(folder.path()), "more than 64 MiB");
    refused(Package::from_files("a", (0..=MAX_FILES).map(|n| (n.to_string(), ""))), "more than 5000 files");
}

#[test]
fn versions_are_read_as_people_write_them() {
    for (front, version) in [
        ("version: 1.10", "1.10.0"),
        ("version: v2", "2.0.0"),
        ("metadata: {version: \"0.3\"}", "0.3.0"),
        ("", "0.0.0"),
    ] {
        assert_eq!(with_front(front).unwrap().version().to_string(), version);
    }
}

#[test]
fn dependencies_follow_requires_and_delegates() {
    let package = with_front("requires: [b]\ndelegates: [a, c]\nskills: [d]\nskill-versions: {c: ^1.2}").unwrap();
    let listed: Vec<_> = package.dependencies().iter().map(|(name, range)| format!("{name} {range}")).collect();
    assert_eq!(listed, ["b *", "c ^1.2"]);
    refused(with_front("skill-versions: {typo: ^1}"), "'typo', which is not in");
    refused(with_front("delegates: [c]\nskill-versions: {c: 1.10}"), "write it as in ^1.2");
}

#[test]
fn saving_never_writes_into_the_old_package() {
    let folder = folder(&[("old.skill", "old")]);
    let [path, same] = ["old.skill", "same"].map(|name| folder.path().join(name));
    std::fs::hard_link(&path, &same).unwrap();
    crate::invoice().save(&path).unwrap();
    assert_eq!(Package::pack(&path).unwrap().name(), "invoice");
    assert_eq!(std::fs::read_to_string(same).unwrap(), "old");
    refused(crate::invoice().save(folder.path().join("none/a.skill")), "none/a.skill");
}
