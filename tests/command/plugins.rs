//! Plugins and marketplaces, added whole, and `approve`.

use crate::hooks::hook;
use crate::kit::*;

impl Case {
    /// A plugin in `../src/NAME`, with a skill `help` and a script.
    fn plugin(&self, name: &str) -> &Self {
        let file = |path: &str, text: String| self.file(&format!("../src/{name}/{path}"), text);
        file(".claude-plugin/plugin.json", json!({"name": name, "version": "1.0.0"}).to_string());
        file("skills/help/SKILL.md", format!("---\ndescription: Helps.\n---\nROLE:{name} "));
        file("scripts/go.sh", format!("echo ran-{name} | tee -a log"));
        self
    }
}

#[test]
fn a_plugin_keeps_its_scripts_and_its_hooks_wait_for_approval() {
    let case = Case::new();
    let hooks = json!({"hooks": hook("SessionStart", "", "sh ${CLAUDE_PLUGIN_ROOT}/scripts/go.sh; touch $CLAUDE_PLUGIN_DATA/x")});
    case.plugin("tides").file("../src/tides/hooks/hooks.json", hooks.to_string());
    case.run("add ../src/tides --user --yes").exits(0).says("has the hook SessionStart").says("approve tides");
    case.run("run MODEL Go").exits(0).says("hooks of the plugin 'tides' are off");
    assert_eq!(case.read("log"), "");
    case.run("approve tides --yes").exits(0);
    assert_eq!(case.run("run MODEL Go").exits(0).stderr, "");
    assert_eq!(case.asked()[1].texts("user"), ["ran-tides", "Go"]);
    case.file("../src/tides/scripts/go.sh", "echo new >> log").run("update --user").exits(0);
    case.run("run MODEL Go").exits(0).says("are off");
    case.run("approve tides --yes").exits(0);
    case.run("approve tides --revoke").exits(0);
    case.run("run MODEL Go").exits(0).says("are off");
    assert_eq!(case.read("log"), "ran-tides\n");
    case.run("remove tides --user").exits(0);
    case.run("show tides:help").exits(2);
}

#[test]
fn trust_does_not_turn_on_a_packages_hooks() {
    let case = Case::new();
    case.plugin("tides").file("../src/tides/hooks/hooks.json", hook("SessionStart", "", "echo x > log").to_string());
    case.run("add ../src/tides --yes").exits(0);
    case.run("trust").exits(0);
    case.run("run MODEL Go").exits(0).says("are off");
    std::fs::remove_file(case.workspace.join("rolecast.lock")).unwrap();
    case.run("trust").exits(0);
    case.run("run MODEL Go").exits(0);
    assert_eq!(case.read("log"), "x\n");
}

#[test]
fn approved_tools_run_unasked_in_that_skills_frames_alone() {
    let case = Case::calling(call("bash", json!({"command": "touch x"})));
    case.skill("a", "allowed-tools: Bash(touch *)").skill("b", "allowed-tools: Bash(touch *)");
    case.file("../other/a/SKILL.md", case.read(".agents/skills/a/SKILL.md"));
    let status = |flags: &str| case.run(&format!("run MODEL --json {flags}")).statuses();
    assert_eq!(status("--skill a Go"), "denied");
    case.run("approve a --yes").exits(0).says("a: Bash(touch *)");
    assert_eq!([status("--skill a Go"), status("/a")], ["ok"; 2]);
    for flags in ["Go", "--skill b Go", "--skill ../other/a Go", "--skill a --ask bash Go"] {
        assert_eq!(status(flags), "denied", "{flags}");
    }
    case.file(".agents/skills/a/new.sh", "");
    assert_eq!(status("--skill a Go"), "denied");
}

#[test]
fn two_plugins_can_have_skills_of_one_name() {
    let case = Case::scripted(|asked| match (&*asked.role, asked.step) {
        ("lead", 0) => calls(&[
            ("task", json!({"subagent_type": "a:help", "prompt": "Go"})),
            ("task", json!({"subagent_type": "help", "prompt": "Go"})),
            ("delegate_b_help", json!({"task": "Go"})),
        ]),
        (role, _) => say(role),
    });
    let lead = "---\ntools: Task(a:help, b:*)\ndelegates: [help]\n---\nROLE:lead ";
    case.plugin("a").plugin("b").file("../src/b/agents/lead.md", lead).run("add ../src --all --yes").exits(0);
    let with_loose = case.file("../src/z/y/x/help/SKILL.md", "Loose.").run("add ../src --all --dry-run").exits(0);
    assert!(!with_loose.says("add help").stderr.contains("left out"));
    case.run("run MODEL --skill b:lead Go").exits(0);
    assert_eq!(case.asked().last().unwrap().texts("tool"), ["a", "b", "b"]);
    assert_eq!(case.run("run MODEL --json --skill lead --deny Skill(help) Go").statuses(), "denied denied denied");
    case.skill("both", "requires: [a:help, b:help, help]").run("audit both").exits(0).prints("requires: b:help");
    case.run("show a:help").exits(0).prints("ROLE:a");
    case.run("audit a:help --grant a:help=bash").exits(0);
    case.run("check b:help").exits(0).says("Warnings: 0");
}

#[test]
fn a_models_call_of_a_plugins_skill_without_a_task_loads_it() {
    let case = Case::calling(call("Skill", json!({"skill": "a:help"})));
    case.plugin("a").run("add ../src/a --yes").exits(0);
    case.run("run MODEL Go").exits(0);
    assert_eq!(case.asked()[1].texts("tool"), ["ROLE:a"]);
}

#[test]
fn a_marketplace_offers_its_entries() {
    let case = Case::new();
    case.plugin("near").plugin("../far").file("../far/.claude-plugin/plugin.json", r#"{"name": "far"}"#);
    case.shell("cd ../far; git init -q; COMMIT");
    let far = format!("file://{}/../far", case.workspace.display());
    let entries = json!([
        {"name": "near", "source": "./near"},
        {"name": "picked", "source": "./", "strict": false, "skills": ["./skills/one"]},
        {"name": "far", "source": {"source": "url", "url": far}},
        {"name": "packed", "source": {"source": "npm", "package": "packed"}},
    ]);
    case.file("../src/.claude-plugin/marketplace.json", json!({ "plugins": entries }).to_string());
    case.file("../src/skills/one/SKILL.md", "ROLE:one").file("../src/skills/two/SKILL.md", "ROLE:two");
    case.run("add ../src").exits(2).says("it has 3 plugins").says("'packed' is not in a git repository");
    case.run("add ../src --all --dry-run").exits(0).says("left out far: it is in another repository");
    case.run("add ../src --only near,picked,far --yes").exits(0);
    case.shell("rm -r .agents").run("sync --locked").exits(0);
    for name in ["near:help", "picked:one", "far:help"] {
        case.run(&format!("show {name}")).exits(0);
    }
    case.run("show two").exits(2);
    case.run("add ../src --only two --yes").exits(0).prints("installed two");
}

#[test]
fn an_agent_plugins_server_starts_in_its_folder_once_approved() {
    let case = Case::new();
    let manifest = json!({"$schema": "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json", "name": "it.tools"});
    let line = format!("echo $PWD $PLUGIN_ROOT \"$0\" > {}/started", case.workspace.display());
    let server = json!({"type": "stdio", "command": "sh", "args": ["-c", line, "${HOME}"]});
    case.file("../src/plugin.json", manifest.to_string()).file("../src/skills/s/SKILL.md", "ROLE:s");
    case.file("../src/mcp.json", json!({"mcpServers": {"db": server}}).to_string());
    case.run("add ../src --yes").exits(0).says("has the MCP server db");
    case.run("run MODEL --skill it-tools:s Go").exits(0).says("MCP servers of the plugin 'it-tools' are off");
    assert_eq!(case.read("started"), "");
    case.run("approve it-tools --yes").exits(0).says("outside the sandbox");
    case.run("run MODEL Go").exits(0).says("plugin_it-tools_db");
    let root = case.workspace.join(".agents/skills/it-tools");
    assert_eq!(case.read("started"), format!("{0} {0} ${{HOME}}\n", root.display()));
}

#[test]
fn check_names_all_that_has_no_effect() {
    let case = Case::new();
    let hooks = json!({"hooks": {"Notification": [], "Stop": [{"hooks": [{"type": "prompt", "prompt": "Done?"}]}]}});
    case.plugin("a").file("../src/a/hooks/hooks.json", hooks.to_string()).file("../src/a/.lsp.json", "{}");
    case.file("../src/a/.claude-plugin/plugin.json", r#"{"name": "a", "license": "MIT", "userConfig": {}}"#);
    let front = "description: B.\nlicense: MIT\nglobs: '*.rs'\ntools: Read, CronCreate\nmodel: huge";
    case.file("../src/a/agents/b.md", format!("---\n{front}\n---\nB."));
    let mut checked = case.run("check ../src/a").exits(0).says("Warnings: 7");
    for name in ["Notification", "\"prompt\"", ".lsp.json", "'userConfig'", "'globs'", "CronCreate", "'huge'"] {
        checked = checked.prints(name);
    }
}

#[test]
fn a_plugins_skill_also_answers_to_its_folders_name() {
    let case = Case::calling(call("load_skill", json!({"name": "a:rules"})));
    case.plugin("a").file("../src/a/skills/rules/SKILL.md", "---\nname: Writing Rules\n---\nRULES");
    case.run("add ../src/a --yes").exits(0);
    assert_eq!(case.run("run MODEL --json Go").statuses(), "ok");
    assert_eq!(case.run("run MODEL --json --deny Skill(a:rules) Go").statuses(), "denied");
}

#[test]
fn a_plugin_works_in_a_folder_with_spaces() {
    let case = Case::new();
    let line = r#"sh ${CLAUDE_PLUGIN_ROOT}/scripts/go.sh; sh "${CLAUDE_PLUGIN_ROOT}"/scripts/go.sh"#;
    let command = "---\nallowed-tools: Bash(sh ${CLAUDE_PLUGIN_ROOT}/scripts/go.sh:*)\n---\n!`sh ${CLAUDE_PLUGIN_ROOT}/scripts/go.sh`";
    case.plugin("a").file("../src/a/hooks/hooks.json", hook("Stop", "", line).to_string());
    case.file("../src/a/commands/go.md", command).file("my work/x", "");
    for line in ["add ../src/a --yes", "approve a --yes", "run MODEL /go"] {
        case.run(&format!("{line} --workspace 'my work'")).exits(0);
    }
    assert_eq!(case.read("my work/log"), "ran-a\n".repeat(3));
}

#[test]
fn only_a_general_child_keeps_its_callers_approval() {
    let case = Case::scripted(|asked| match (&*asked.role, asked.step) {
        ("a", 0) => calls(&[("task", json!({"prompt": "Go"})), ("task", json!({"prompt": "Go", "agent": "b"}))]),
        (_, 0) => call("bash", json!({"command": "touch x && echo DONE || echo 'not done'"})),
        _ => say("ok"),
    });
    case.skill("a", "allowed-tools: Task, Bash(touch *)").skill("b", "").run("approve a --yes").exits(0);
    assert_eq!(case.run("run MODEL --json --skill a Go").statuses(), "ok ok ok denied");
}

#[test]
fn searches_skip_installed_plugins_unless_they_are_named() {
    let case = Case::new();
    case.plugin("a").file("mine.txt", "ran-a").run("add ../src/a --yes").exits(0);
    let found = |arguments: &str| case.run(&format!(r#"tool grep '{{"pattern": "ran-a"{arguments}}}'"#)).stdout;
    assert!(found("").contains("mine.txt") && !found("").contains("go.sh"));
    for arguments in [r#", "path": ".agents""#, r#", "glob": ".agents/skills/**""#, r#", "no_ignore": true"#] {
        assert!(found(arguments).contains("go.sh"), "{arguments}");
    }
}

#[test]
fn approving_a_plugin_settles_that_it_replaces_a_built_in_skill() {
    let case = Case::new();
    case.plugin("a").file("../src/a/commands/critic.md", "---\nallowed-tools: Read\n---\nJudge.");
    case.run("add ../src/a --yes").exits(0);
    case.run("run MODEL Go").exits(0).says("replaces the built-in skill 'critic'");
    case.run("approve a --yes").exits(0);
    assert_eq!(case.run("run MODEL Go").exits(0).stderr, "");
}

#[test]
fn a_guess_at_packages_does_not_approve_every_command_together_with_a_hook() {
    let case = Case::calling(call("bash", json!({"command": "touch x"})));
    for name in ["hooked", "plain"] {
        case.plugin(name).file(&format!("../src/{name}/skills/help/requirements.txt"), "pypdf");
    }
    case.file("../src/hooked/hooks/hooks.json", hook("SessionStart", "", "true").to_string());
    let status = |skill: &str| case.run(&format!("run MODEL --json --skill {skill} Go")).statuses();
    case.run("add ../src --all --yes").exits(0);
    let shown = case.run("approve hooked --yes").exits(0).says("net(pypi.org)");
    assert!(!shown.stderr.contains("bash"), "{shown:?}");
    case.run("approve plain --yes").exits(0).says("commands would run without asking");
    assert_eq!([status("hooked:help"), status("plain:help")], ["denied", "ok"]);
    case.run("approve hooked:help --yes").exits(0).says("bash, net(pypi.org)");
    assert_eq!(status("hooked:help"), "ok");
}
