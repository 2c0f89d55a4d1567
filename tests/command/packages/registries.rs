use crate::kit::*;

fn needing(name: &str, range: &str) -> String {
    format!("allowed-tools: read\ndelegates: [{name}]\nskill-versions: {{{name}: {range}}}")
}

#[test]
fn versions_are_solved_and_conflicts_explained() {
    let case = Case::new();
    case.publish("c", "1.0.0", "").publish("c", "2.0.0", "").publish("c", "2.1.0-rc.1", "");
    case.publish("a", "1.0.0", &needing("c", "^1")).run("add a --yes").exits(0);
    case.publish("c", "1.1.0", "").publish("b", "1.0.0", &needing("c", "^1")).publish(
        "b",
        "2.0.0",
        &needing("c", "^2"),
    );
    case.run("add b@2 --yes").exits(2).says("a 1.0.0 needs c ^1").says("b 2.0.0 needs c ^2");
    case.run("add b@3 --yes").exits(2).says("needs b ^3, but only 2.0.0, 1.0.0");
    case.run("add b --yes").exits(0);
    assert_eq!(case.installed(), "a 1.0.0, b 1.0.0, c 1.0.0");
    case.run("update").exits(0);
    assert_eq!(case.installed(), "a 1.0.0, b 1.0.0, c 1.1.0");
    case.run("remove a").exits(0);
    case.run("add b --yes").exits(0);
    assert_eq!(case.installed(), "b 2.0.0, c 2.0.0");
}

#[test]
fn a_dependency_may_be_a_skill_that_is_no_package() {
    let case = Case::new();
    case.publish("own", "1.0.0", "").publish("a", "1.0.0", "delegates: [own, coder, lost]").skill("own", "");
    case.run("add a --yes").exits(2).says("a 1.0.0 needs lost, which is not installed");
    case.skill("lost", "").run("add a --yes").exits(0);
    assert_eq!(case.installed(), "a 1.0.0, lost, own");
}

#[test]
fn a_published_version_never_changes() {
    let case = Case::new();
    let index = case.publish("a", "1.0.0", "").source("b", "1.0.0", "").read("../registry/index.json");
    for version in ["1.0.0", "1.0.0+again"] {
        case.source("a", version, "tags: [x]")
            .run("publish ../src/b ../src/a --to team")
            .exits(2)
            .says("already published");
    }
    assert_eq!(case.read("../registry/index.json"), index);
    case.source("a", "1.0.0", "tags: [x]").run("pack ../src/a -o ../registry/a/a-1.0.0.skill").exits(0);
    case.run("add a --yes").exits(2).says("is not the package that was listed");
}

#[test]
fn registries_come_only_from_a_trusted_config_and_are_never_guessed_between() {
    let case = Case::new();
    case.publish("a", "1.0.0", "")
        .config("")
        .file("rolecast.toml", "[registries]\none = '../registry'\ntwo = '../copy'");
    case.shell("cp -r ../registry ../copy").run("add a --yes").exits(2).says("no registry is configured");
    case.run("trust").exits(0);
    case.run("search --remote --lexical the a skill").exits(0).prints("(1.0.0 in two) The a skill.");
    case.run("add a --yes").exits(2).says("'one' and 'two' both have 'a'");
    case.run("add a --yes --registry two").exits(0).says("registry ../copy");
    case.run("update").exits(0);
}

#[test]
fn install_skill_asks_and_makes_the_skill_callable_at_once() {
    let case = Case::scripted(|asked| match (&*asked.role, asked.step) {
        ("root", 0) => call("install_skill", json!({ "source": "a" })),
        ("root", 1) => call("Skill", json!({ "skill_name": "a", "prompt": "go" })),
        ("a", 0) => call("delegate_b", json!({ "task": "go" })),
        _ => say("ok"),
    });
    case.publish("b", "1.0.0", "allowed-tools: bash").publish("a", "1.0.0", &needing("b", "^1"));
    case.run("run go MODEL").exits(0).says("install_skill(a@1.0.0)");
    case.run("run go MODEL --allow install_skill --deny install_skill(b)").exits(0);
    case.run("run go MODEL --on-ask wait").exits(4).says("add b 1.0.0").says("+ may call bash");
    assert_eq!(case.installed(), "");
    assert_eq!(case.run("run go MODEL --allow install_skill --json").statuses(), "ok ok ok");
    assert_eq!(case.installed(), "a 1.0.0, b 1.0.0");

    case.publish("coder", "1.0.0", "").publish("b", "1.1.0", "");
    for (source, reason) in [("../src/coder", "registries only"), ("coder", "would replace"), ("b", "would replace")] {
        let line = format!("tool install_skill '{}' --allow install_skill --json", json!({ "source": source }));
        case.run(&line).exits(1).prints(reason);
    }
}

#[test]
#[ignore = "needs ssh-keygen and ssh-agent"]
fn publishers_are_required_and_a_changed_signer_is_refused() {
    let case = Case::new();
    case.shell("ssh-keygen -q -t ed25519 -N secret -f one; ssh-keygen -q -t ed25519 -N '' -f two");
    case.shell("printf '#!/bin/sh\\necho secret' > ask; chmod +x ask").source("a", "1.0.0", "");
    let (binary, asking) = (env!("CARGO_BIN_EXE_rolecast"), "export SSH_ASKPASS=$PWD/ask SSH_ASKPASS_REQUIRE=force");
    case.shell(&format!("{asking}; '{binary}' pack ../src/a -o encrypted.skill --key one"));
    case.shell(&format!(
        "{asking}; ssh-agent sh -ec \"ssh-add one; rm one; '{binary}' pack ../src/a -o a.skill --key one.pub\""
    ));
    case.shell("cmp a.skill encrypted.skill").run("pack ../src/a --key one.pub").exits(2).says("cannot sign");

    case.config(&format!("publishers.first = '{}'", case.read("one.pub").trim()));
    case.run("add ../src/a --yes").exits(2).says("a is not signed");
    case.run("add a.skill --yes").exits(0).says("signed by first");
    case.source("a", "1.1.0", "").run("pack ../src/a -o a.skill").exits(0);
    case.config("").run("update --yes").exits(2).says("--accept-signer none");
    let packed = case.run("pack ../src/a -o a.skill --key two --json").json();
    case.run("update --yes").exits(2).says("the signer of a changed");
    case.run(&format!("update --accept-signer {}", packed["signer"])).exits(0);

    let [one, two] = ["one.pub", "two.pub"].map(|file| case.read(file).split(' ').nth(1).unwrap().to_owned());
    case.config(&format!("publishers.first = 'ssh-ed25519 {one}'")).run("sync").exits(2).says("only packages from");
    case.file("rolecast.lock", case.read("rolecast.lock").replace(&two, &one)).shell("rm -r .agents");
    case.run("sync").exits(2).says("is not what rolecast.lock pins");
}

#[test]
fn slips_with_packages_are_named() {
    let case = Case::new();
    case.publish("alpha", "1.0.0", "").run("add alpah --yes").exits(2).says("Did you mean 'alpha'?");
    case.run("add alpha --yes").exits(0);
    case.run("add ../src/alpha --dry-run").exits(0).says("pin alpha to ../src/alpha");
    case.run(&format!("add '{}/a.md?token=x' --yes", case.url)).exits(2).says("credentials in a URL");
    case.shell("rm -r .agents").run("run MODEL --skill alpha Go").exits(2).says("rolecast sync");

    let key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";
    case.file("rolecast.toml", format!("publishers.first = '{key}'"));
    for line in ["sync", "add ../src/alpha --yes"] {
        case.run(line).exits(2).says("[publishers] of rolecast.toml are not trusted");
    }
}
