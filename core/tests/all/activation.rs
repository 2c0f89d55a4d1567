//! Resolve, composition, prompts, and the catalog.

use rolecast_core::CallStatus::{Denied, Error, Ok as Fine};

use crate::kit::*;

fn runtime(skills: impl IntoIterator<Item: Into<Skill>>) -> Runtime {
    Runtime::builder(script([]).0).tool(tool("read", &Log::default())).skills(skills).build().unwrap()
}

fn prompt(skill: SkillDefinition, task: &str) -> String {
    runtime([skill.no_tools()]).run(task).skill("s").preview().unwrap().0
}

fn with_text(text: &str) -> SkillDefinition {
    SkillDefinition::new("s", "d", text)
}

#[test]
fn removing_a_skill_leaves_its_namesakes_of_other_owners() {
    let runtime = runtime([Skill::from(skill("a")), Skill::from(skill("a")).owned_by("ann")]);
    let has = |id: &str| runtime.skill("a", &Caller::new(id)).is_some();
    assert!(!runtime.remove_skill("a", Some("bob")));
    assert!(runtime.remove_skill("a", None));
    assert_eq!((has("ann"), has("bob")), (true, false));
    assert!(runtime.remove_skill("a", Some("ann")) && !has("ann"));
}

#[test]
fn compose_joins_in_order() {
    let first = skill("a").example("1", "2").tools(["x", "y"]).delegates(["d"]).temperature(0.1).max_steps(3);
    let second = skill("b").example("3", "4").tools(["y", "z"]).delegates(["d", "e"]).temperature(0.9).max_steps(9);
    let all = SkillDefinition::compose("all", [&first, &second, &skill("c").kind(Kind::Persona)]);
    assert_eq!(all.system_prompt, "ROLE:c \n\nROLE:a \n\nROLE:b ");
    assert_eq!(all.examples.iter().map(|example| &example.input).collect::<Vec<_>>(), ["1", "3"]);
    assert_eq!((all.tools.unwrap().concat(), all.delegates.concat()), ("xyz".into(), "de".into()));
    assert_eq!((all.temperature, all.max_steps, all.allowed_tools), (Some(0.9), Some(3), None));
}

#[test]
fn all_faults_are_reported_together_with_the_nearest_name() {
    let skills = [
        skill("lead").tools(["raed"]).delegates(["scuot", "scout"]).requires(["p", "q"]),
        skill("scout").requires(["loop"]).disallowed_tools(["bash(git"]).output_schema(json!({ "type": 3 })),
        skill("loop").requires(["scout"]).on_activate("nope"),
        skill("p").kind(Kind::Persona),
        skill("q").kind(Kind::Persona),
    ];
    let faults = runtime(skills).run("").skill("lead").preview().unwrap_err();
    for wanted in
        ["mean 'read'", "mean 'scout'", "scout → loop → scout", "'bash(git'", "outputSchema", "no hook", "persona"]
    {
        assert!(faults.iter().any(|fault| fault.to_string().contains(wanted)), "{wanted} in {faults}");
    }
    let invalid = Runtime::builder(script([]).0).skill(SkillDefinition::new("a b", "", " ").temperature(3.0)).build();
    assert_eq!(invalid.err().unwrap().iter().count(), 4);
}

#[test]
fn a_prerequisite_comes_once_and_a_preload_may_be_missing() {
    let mut top = skill("top").requires(["left", "right", "absent"]).no_tools();
    top.metadata.insert("skills".into(), json!(["absent"]));
    let skills = [top, skill("left").requires(["base"]), skill("right").requires(["base"]), skill("base")];
    let (system, tools) = runtime(skills).run("").skill("top").preview().unwrap();
    assert_eq!(
        (system.split_whitespace().collect::<String>(), tools.len()),
        ("ROLE:baseROLE:leftROLE:rightROLE:top".into(), 0)
    );
}

#[test]
fn arguments_are_replaced_only_where_declared() {
    let text = "$1,000 $0 $name $9 ${x} {{x}} {{y}} $ARGUMENTS[1] $ARGUMENTS. $ARGUMENTSX";
    let plain = with_text(text).variable("x", "$ARGUMENTS");
    assert!(
        prompt(plain.clone(), "a 'b c'")
            .starts_with("$1,000 $0 $name $9 $ARGUMENTS $ARGUMENTS {{y}} b c a 'b c'. $ARGUMENTSX")
    );
    let mut declared = plain;
    declared.metadata.insert("arguments".into(), json!(["first", "name"]));
    assert!(prompt(declared, "it's $0").starts_with("$0,000 it's $0 $9 "));
}

#[test]
fn arguments_stay_text_in_inline_commands() {
    let task = "a'; touch x; \"$(b)";
    for (command, wanted) in [
        ("echo $ARGUMENTS", task.to_owned()),
        (r#"echo "<$ARGUMENTS>""#, format!("<{task}>")),
        ("echo '<$ARGUMENTS>'", format!("<{task}>")),
    ] {
        let shown = prompt(with_text(&format!("!`{command}`")), task);
        assert_eq!(shlex::split(&shown[2..shown.len() - 1]).unwrap(), ["echo".to_owned(), wanted]);
    }
    for command in [
        r#"echo "$(cat $ARGUMENTS)""#,
        r#"echo "${X:-$ARGUMENTS}""#,
        "echo $[$ARGUMENTS]",
        "a[$ARGUMENTS]=1",
        "a=([$ARGUMENTS]=1)",
        "a[b[1]+$ARGUMENTS]=1",
        "a[ $ARGUMENTS ]=1",
    ] {
        assert!(prompt(with_text(&format!("!`{command}`")), task).contains("was not run"), "{command}");
    }
    assert!(!prompt(with_text("!`[ -f ${HOME}/$ARGUMENTS ]`"), task).contains("was not run"));
}

#[tokio::test]
async fn inline_commands_count_as_declared_and_need_the_policy() {
    let text = "ROLE:s a: !`one` b: `no!` or `this` $ARGUMENTS\n```!\ntwo\n```\nend";
    for (policy, runs) in [(Policy::default().allow("bash").unwrap(), 2), (Policy::default(), 0)] {
        let (ran, (model, seen)) = (Log::default(), script([]));
        let runtime =
            Runtime::builder(model).tool(tool("bash", &ran).needs_confirmation()).policy(policy).build().unwrap();
        runtime.run(" !`three`").skill(with_text(text).no_tools()).await.unwrap();
        let Seen { system, tools, .. } = seen.last("s");
        assert_eq!((ran.all().len(), system.matches("blocked").count(), tools.len()), (runs, 2 - runs, 0));
        assert!(runs == 0 || system == "ROLE:s a: bash ran b: `no!` or `this`  !`three`\nbash ran\nend", "{system}");
    }
}

#[tokio::test]
async fn the_listing_shows_what_may_be_called_and_loading_changes_no_grant() {
    let by_name = |tool: &str, name: &str| Reply::call(tool, json!({ "name": name, "skill_name": name }));
    let replies = vec![
        by_name("load_skill", "pdf"),
        call("read"),
        by_name("Skill", "deploy"),
        by_name("Skill", "nope"),
        by_name("load_skill", "secret"),
    ];
    let (model, seen) = script([("lead", replies)]);
    let skills = [
        skill("pdf").tools(["read"]),
        skill("deploy").model_invocable(false),
        skill("secret"),
        skill("calc").kind(Kind::Tool),
    ];
    let builder = Runtime::builder(model).tool(tool("read", &Log::default())).skills(skills);
    let runtime = builder.policy(Policy::default().deny("Skill(secret)").unwrap()).build().unwrap();
    let result = runtime.run("Go.").skill(skill("lead").allowed_tools(["Skill(*)"])).await.unwrap();
    let request = seen.last("lead");
    assert!(
        request.system.ends_with("# Available Skills\n\n- calc: The calc skill.\n- pdf: The pdf skill."),
        "{}",
        request.system
    );
    assert_eq!(request.tools, ["Skill", "load_skill", "delegate_calc"]);
    assert_eq!(statuses(&result), [Fine, Denied, Denied, Error, Denied]);
    assert_eq!((request.results[0].as_str(), request.results[3].as_str()), ("ROLE:pdf ", "Skill 'nope' not found"));
}

#[test]
fn a_large_catalog_stays_within_its_budget() {
    let many = (0..3000).map(|n| {
        Skill::from(SkillDefinition::new(format!("s{n}"), "Handles ledgers. ".repeat(30), "p")).in_scope(Scope::User)
    });
    let (system, _) = runtime(many.chain([skill("zebra").into()])).run("").preview().unwrap();
    assert!(system.len() < 16_200 && system.contains("- zebra") && system.ends_with(" more."), "{}", system.len());
}

#[test]
fn a_long_delegate_name_is_shortened_and_stays_distinct() {
    let names = ["a", "b"].map(|end| "n".repeat(63) + end);
    let runtime = runtime(names.iter().map(|name| skill(name)));
    let (_, tools) = runtime.run("").skill(skill("lead").no_tools().delegates(names)).preview().unwrap();
    assert!(tools.iter().all(|tool| tool.name.len() == 64) && tools[0].name != tools[1].name);
}

#[tokio::test]
async fn an_owned_skill_exists_for_its_owner_alone() {
    let scoped = |text: &str, scope| Skill::from(SkillDefinition::new("shared", text, "p")).in_scope(scope);
    let runtime = runtime([
        Skill::from(skill("diary")).owned_by("ann"),
        scoped("near", Scope::Workspace),
        scoped("far", Scope::User),
    ]);
    assert_eq!(runtime.skill("shared", &Caller::default()).unwrap().description, "near");
    for (caller, sees) in [(Caller::new("ann"), true), (Caller::new("bob"), false), (Caller::default(), false)] {
        assert_eq!(runtime.skills(&caller).len(), 1 + usize::from(sees));
        assert_eq!(runtime.run("").caller(caller.clone()).preview().unwrap().0.contains("diary"), sees);
        assert_eq!(runtime.call("Skill", json!({ "skill_name": "diary" })).caller(caller.clone()).await.is_ok(), sees);
        let error = runtime.run("").skill("diarz").caller(caller).await.unwrap_err();
        assert_eq!(error.to_string().contains("diary"), sees);
    }
}

#[tokio::test]
async fn a_delegate_can_have_its_own_tools_and_model() {
    let (ran, own) = (Log::default(), Log::default());
    let (lead_model, _) = script([("lead", vec![delegate("coder")])]);
    let (coder_model, seen) = script([("coder", vec![call("a").and_call("b", json!({}))])]);
    let runtime = Runtime::builder(lead_model).tools([tool("a", &ran), tool("b", &ran)]).build().unwrap();
    let coder = Delegate::to(skill("coder")).tools([tool("a", &own)]).model(coder_model);
    let result = runtime.run("a private brief").skill(skill("lead").no_tools()).delegate(coder).await.unwrap();
    assert_eq!((statuses(&result), ran.all().len(), own.all().len()), (vec![Fine, Fine, Error], 0, 1));
    assert_eq!((seen.last("coder").messages[0].content.as_str(), result.usage), ("go", Usage::new(40, 8)));
}

#[test]
fn an_apostrophe_is_no_quote() {
    let mut skill = with_text("$0|$1|$2");
    skill.metadata.insert("argument-hint".into(), "WORDS".into());
    assert_eq!(prompt(skill.clone(), "don't stop it's fine"), "don't|stop|it's");
    assert_eq!(prompt(skill, "'a b' \"it's on\" c"), "a b|it's on|c");
}
