use crate::kit::*;

#[test]
fn all_installs_what_it_can_and_names_the_rest() {
    let case = Case::new();
    case.source("a", "1.0.0", "").source("needy", "1.0.0", "delegates: [absent]").source("mine", "1.0.0", "");
    case.source("linked", "1.0.0", "").shell("ln -s ../../nowhere ../src/linked/docs");
    case.file("../src/agents/A.md", "ROLE:upper").file("../src/old/a/SKILL.md", "ROLE:old");
    case.file("../src/hooks/hooks.json", "{}").file(".agents/skills/mine/SKILL.md", "ROLE:mine");
    let added = case.run("add ../src --all --yes").exits(0).says("left out hooks").says("left out A: agents/A.md");
    added.says("left out old/a: the name 'a'").says("left out needy").says("left out linked").says("left out mine");
    assert_eq!(case.installed(), "a 1.0.0, mine");
    case.run("add ../src --only needy --yes").exits(2).says("needs absent");
    case.run("add ../src/needy --all --yes").exits(2).says("no skill can be installed");
}

#[test]
fn many_skills_are_summed_up_and_what_runs_is_still_shown() {
    let case = Case::new();
    for number in 0..30 {
        case.source(&format!("s{number}"), "1.0.0", "tools: [runCommands, vscodeAPI]");
    }
    case.source("served", "1.0.0", "mcp-servers: {db: {command: db-server}}");
    let brief = case.run("add ../src --all --dry-run").exits(0).says("add 31 skills").says("db-server");
    let brief = brief.says("may call bash: s0, s1, s10, s11 and 26 more").says("grant nothing: vscodeAPI");
    assert!(brief.stderr.lines().count() < 15, "{}", brief.stderr);
    case.run("add ../src --all --dry-run --details").exits(0).says("add s29 1.0.0");
    case.run("add ../src --all --yes").exits(0).prints("Installed: 31.");
}

#[test]
fn except_holds_or_nothing_is_installed() {
    let case = Case::new();
    case.source("a", "1.0.0", "delegates: [b]").source("b", "1.0.0", "").source("c", "1.0.0", "");
    case.run("add ../src --except d --yes").exits(2).says("no source has a skill of that name");
    case.run("add ../src --except b --yes").exits(2).says("it is needed by a");
    case.run("add ../src --except a,b --yes").exits(0);
    assert_eq!(case.installed(), "c 1.0.0");
}

#[test]
fn the_users_skills_are_managed_apart_from_the_workspace() {
    let case = Case::new();
    case.source("a", "1.0.0", "").run("add ../src/a --user --yes").exits(0);
    assert_eq!(std::fs::read_dir(&case.workspace).unwrap().count(), 0);
    case.source("a", "2.0.0", "").run("update --user").exits(0);
    case.shell("rm -r ~/.rolecast/skills").run("sync --user --locked").exits(0);
    case.run("show a").exits(0).prints("ROLE:a 2.0.0");
    case.run("remove a").exits(2);
    case.run("remove a --user").exits(0).prints("removed a");
}

#[test]
fn links_within_the_source_become_copies_and_secrets_stay_out() {
    let case = Case::new();
    case.source("a", "1.0.0", "").file("../src/shared/guide.txt", "Read me.").file("../src/shared/.env", "KEY=1");
    case.shell("ln -s ../shared/ ../src/a/docs").run("add ../src --yes").exits(0).says("left out docs/.env");
    assert_eq!(case.read(".agents/skills/a/docs/guide.txt"), "Read me.");
    case.shell("ln -s ../a ../src/shared/back").run("update").exits(2).says("leads back to itself");
}

#[test]
fn what_will_not_work_is_warned_of() {
    let case = Case::new();
    case.file("../src/a/SKILL.md", "Run ${CLAUDE_PLUGIN_ROOT}/go.sh");
    case.file("../src/a/logo.png", "version https://git-lfs.github.com/spec/v1\n");
    case.run("add ../src --yes").exits(0).says("logo.png is only a Git LFS pointer").says("CLAUDE_PLUGIN_ROOT");
}

#[test]
fn a_branch_with_a_slash_is_told_from_its_folder() {
    let case = Case::new();
    case.source("a", "1.0.0", "").source("b", "1.0.0", "").shell("cd ../src; git init -q -b fix/it; COMMIT");
    let url = format!("file://{}/../src", case.workspace.display());
    case.run(&format!("add {url}#fix:it/a --yes")).exits(0).says("#fix/it at");
    assert_eq!(case.installed(), "a 1.0.0");
}

#[test]
fn line_ends_that_git_converted_are_no_edit() {
    let case = Case::new();
    let file = ".agents/skills/a/SKILL.md";
    case.source("a", "1.0.0", "").run("add ../src/a --yes").exits(0);
    case.file(file, case.read(file).replace('\n', "\r\n")).run("sync --locked").exits(0);
    case.run("sync --force").exits(0);
    assert!(!case.read(file).contains('\r'));
}
