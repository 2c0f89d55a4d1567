//! What the permission check says of shell lines. None of them runs.

use rolecast_core::Decision::{Allow, Ask, Deny};

use crate::kit::*;

fn verdict(folder: &Folder, grant: &str, line: &str) -> Decision {
    let skill = SkillDefinition::new("s", "d", "p").allowed_tools(split_rules(grant));
    folder.runtime().run("").skill(skill).explain(&format!("bash({line})")).unwrap()[0].1.decision
}

#[test]
fn a_line_is_granted_only_if_all_of_it_is() {
    let folder = Folder::with(&[("docs/a", ""), ("src/a", "")]);
    let grant = "Bash(git:*), bash(echo *), bash(cargo test), bash(npm run test:*), bash(kubectl apply -f *), write(docs/**), read(*.txt)";
    let granted = [
        "git",
        "git log --oneline",
        "'git' \"log\"",
        "cargo  test",
        "cargo \\\n test",
        "npm run test:unit",
        "kubectl apply -f a.yaml",
        "echo 'a | b && touch x'",
        "echo $HOME ${X:-y} $((1+2)) *.rs",
        "git log | head -n 5 | wc -l",
        "cd src && git status; true",
        "echo a 2>&1 >/dev/null",
        "echo a > docs/x",
        "cd docs && echo a >> x",
        "git apply < fix.txt",
        "echo $(git log) `git log`",
        "git commit -m \"$(cat <<'E'\nIt's (a) `test`\nE\n)\"",
        "for f in a b; do echo $f; done",
        "if git diff; then echo a; fi # touch x",
        "echo <(git log)",
        "echo \"cost: 5$\"",
    ];
    let refused = [
        "gitk",
        "./git log",
        "cargo test --all",
        "'cargo test'",
        "X=1 git log",
        "PATH=/x; git log",
        "env git log",
        "cd src",
        "true",
        "echo a && touch x",
        "echo a; touch x",
        "echo a\ntouch x",
        "echo a & touch x",
        "echo a | sh",
        "(touch x)",
        "{ touch x; }",
        "echo $(touch x)",
        "echo \"`touch x`\"",
        "echo <(touch x)",
        "echo a > >(touch x)",
        "echo ${X:-$(touch x)}",
        "echo ${X@P}",
        "echo ${X:=y}",
        "echo $((x))",
        "echo $[x]",
        "echo ${a[$(touch x)]}",
        "git log <<E\n$(touch x)\nE",
        "git log <<< $(touch x)",
        "echo `echo \\`touch x\\``",
        "echo a > x",
        "echo a &> x",
        "echo a >& x",
        "echo a >| x",
        "> x",
        "{ echo a; } > x",
        "echo a > $F",
        "echo a > docs/../x",
        "echo a <> docs/x",
        "cd src && echo a > docs/x",
        "cd docs; echo a > x",
        "cd docs || echo a > x",
        "cd docs | true && echo a > x",
        "! cd docs && echo a > x",
        "cd $D && echo a > docs/x",
        "git log < src/a",
        "git log < /etc/passwd.txt",
        "git log | cat src/a",
        "git log | head -n 1 src/a",
        "git log | wc --files0-from=x",
        "git log | cat -n 5",
        "$CMD",
        "git() { echo a; }; git",
        "for PATH in /x; do git log; done",
        "[[ -v 'a[$(touch x)]' ]] && git log",
        "echo 'open",
        "while git log; do touch x; done",
        "case a in $(touch x)) echo;; esac",
    ];
    for (line, wanted) in granted.map(|line| (line, Allow)).into_iter().chain(refused.map(|line| (line, Deny))) {
        assert_eq!(verdict(&folder, grant, line), wanted, "{line}");
    }
}

#[test]
fn a_deny_looks_past_disguises_and_what_it_cannot_read_asks() {
    let folder = Folder::with(&[]).deny("bash(git push *), bash(rm:*), edit(locked/**)");
    let denied = [
        "git push",
        "git -C x push origin",
        "A=1 /usr/bin/git push",
        "env -i A=1 git push",
        "timeout -s KILL 5 nice git push",
        "echo x | xargs -n 1 rm",
        "sh -c 'true; git push'",
        "bash -lc \"sh -c 'rm x'\"",
        "eval git push",
        "find . -exec rm {} +",
        "g\\it pu'sh'",
        "command rm x",
        "\\rm x",
        "time rm x",
        "echo $(rm x)",
        "f() { rm x; }",
        "flock lock rm x",
        "trap 'rm x' EXIT",
        "echo a > locked/x",
        "sh -c 'echo a > locked/x'",
    ];
    let unclear = [
        "git $VERB",
        "$X push",
        "echo 'rm x' | sh",
        "sh -c \"$X\"",
        "xargs git",
        "r? x",
        "git pu{s,}h",
        "echo 'open",
        "$'\\x72m' x",
        ". <(echo rm x)",
        "echo a > .git/config",
    ];
    let harmless = [
        "git status",
        "git commit -m 'push it'",
        "echo rm git push",
        "ls $HOME",
        "rmdir x",
        "sh build.sh",
        "timeout 5 ls $X",
        "find . -name rm",
        "echo a > x",
        "echo a > /tmp/x",
    ];
    let cases = denied
        .map(|line| (line, Deny))
        .into_iter()
        .chain(unclear.map(|line| (line, Ask)))
        .chain(harmless.map(|line| (line, Allow)));
    cases.for_each(|(line, wanted)| assert_eq!(verdict(&folder, "bash", line), wanted, "{line}"));
    assert_eq!(verdict(&Folder::with(&[]), "bash", "$X 'open"), Allow);
}

#[test]
fn a_rule_may_name_the_home_folder_a_folder_of_programs_or_a_family_of_scripts() {
    let folder = Folder::with(&[]).deny("bash(ls ~), bash(./scripts/*), bash(npm run deploy:*)");
    for line in ["ls ~", "scripts/a x", "timeout .5 ./scripts/a", "npm -s run deploy:prod"] {
        assert_eq!(verdict(&folder, "bash", line), Deny, "{line}");
    }
    assert_eq!(
        (verdict(&folder, "bash", "ls scripts"), verdict(&folder, "bash(~/bin/t *)", "~/bin/t x")),
        (Allow, Allow)
    );
}

#[test]
fn an_allow_pattern_does_not_approve_a_redirection() {
    let mut folder = Folder::with(&[]);
    folder.policy = Policy::default().allow("bash(sort *)").unwrap();
    for (line, wanted) in [("sort < a", Allow), ("sort a > b", Ask), ("sort < .env", Ask), ("sort < /etc/hosts", Ask)] {
        assert_eq!(verdict(&folder, "bash", line), wanted, "{line}");
    }
}

#[test]
fn deep_or_long_lines_are_judged_and_do_not_overflow() {
    let folder = Folder::with(&[]);
    for (open, close) in [
        ("$(", ")"),
        ("( ", " )"),
        ("${a:-", "}"),
        ("if ", "; then :; fi"),
        ("{ ", "; }"),
        ("\"$(", ")\""),
        ("$((", "))"),
        ("eval ", ""),
        ("(", ""),
    ] {
        for depth in [7, 8000] {
            assert_eq!(
                verdict(&folder, "bash(echo *)", &format!("{}touch x{}", open.repeat(depth), close.repeat(depth))),
                Deny
            );
        }
    }
    assert_eq!(verdict(&folder, "bash(echo *)", "echo a && ".repeat(3000).trim_end_matches("&& ")), Allow);
}

/// Real bash is the oracle: a line that is granted must run no other program and write no file.
#[test]
fn no_random_line_gets_past_a_grant() {
    let parts = [
        "echo ", "echo ", " ", "mark", " mark ", "'", "\"", "\\", "$", "$(", ")", "(", "`", "${", "}", "{", "x:-", ";",
        "&&", "|", "\n", "#", ">", "<", "<<", "E", "\nE\n", "$'", "$((", "[", "]", "=", "\\\n", "-",
    ];
    let (folder, mut granted) = (Folder::with(&[]), 0);
    let (runtime, skill) = (folder.runtime(), SkillDefinition::new("s", "d", "p").allowed_tools(["bash(echo *)"]));
    let rounds = std::env::var("ROLECAST_FUZZ_ROUNDS").map_or(3000, |rounds| rounds.parse().unwrap());
    for seed in 0..rounds {
        let mut rng = fastrand::Rng::with_seed(seed);
        let line =
            format!("echo {}", (0..rng.usize(2..10)).map(|_| parts[rng.usize(..parts.len())]).collect::<String>());
        if runtime.run("").skill(skill.clone()).explain(&format!("bash({line})")).unwrap()[0].1.decision == Allow {
            granted += 1;
            let script = format!("command_not_found_handle() {{ : > ran; }}\n{line}");
            std::process::Command::new("/bin/bash")
                .args(["-c", &script])
                .env("PATH", "/none")
                .current_dir(&folder.root)
                .output()
                .unwrap();
            assert_eq!(folder.root.read_dir().unwrap().count(), 0, "seed {seed}: {line:?}");
        }
    }
    assert!(granted > 150, "{granted}");
}
