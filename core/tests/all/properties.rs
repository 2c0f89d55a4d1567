//! Seeded properties of the policy and the loop, over random trees of skills.

use std::collections::BTreeSet;

use fastrand::Rng;

use crate::kit::*;
use crate::remote::engine::Engine;

const SKILLS: [&str; 4] = ["s0", "s1", "s2", "s3"];
const PATHS: [&str; 4] = ["a.rs", "docs/b.md", "docs/c.rs", ".env"];
const RULES: [&str; 19] = [
    "*",
    "read",
    "write",
    "ping",
    "batch",
    "task",
    "Skill(*)",
    "Skill(s1)",
    "Agent(s2)",
    "read(*.rs)",
    "read(docs/**)",
    "write(docs/**)",
    "write(a.rs)",
    "read(.env)",
    "parallel_task",
    "load_skill",
    "activate_skill",
    "activate_skill(s2)",
    "activate_skill(s3)",
];

struct World {
    skills: Vec<SkillDefinition>,
    policy: Policy,
    direct: Option<Vec<Rule>>,
    seed: u64,
}

fn some(rng: &mut Rng, from: &[&'static str], most: usize) -> Vec<&'static str> {
    (0..rng.usize(0..=most)).map(|_| from[rng.usize(..from.len())]).collect()
}

fn world(seed: u64) -> World {
    let rng = &mut Rng::with_seed(seed);
    let define = |(at, name): (usize, &&str)| {
        let mut skill = skill(name).delegates(some(rng, &SKILLS, 2)).disallowed_tools(some(rng, &RULES[1..], 1));
        skill.kind = if rng.u8(..5) == 0 { Kind::Tool } else { Kind::Instruction };
        skill.system_prompt.clone_from(&"A role.".into());
        skill = if at < 3 && rng.u8(..4) == 0 { skill.requires([SKILLS[at + 1]]) } else { skill };
        if rng.u8(..3) > 0 { skill.allowed_tools(some(rng, &RULES, 5)) } else { skill }
    };
    let skills = SKILLS.iter().enumerate().map(define).collect();
    let mut list =
        |from, most| some(rng, from, most).into_iter().map(|rule| rule.parse().unwrap()).collect::<Vec<Rule>>();
    let (allow, ask, deny, direct) = (list(&RULES, 5), list(&RULES[1..], 1), list(&RULES[1..], 2), list(&RULES, 6));
    let default = [None, None, Some(Decision::Allow), Some(Decision::Ask), Some(Decision::Deny)][rng.usize(..5)];
    World { skills, policy: Policy { allow, ask, deny, default }, direct: (rng.u8(..4) == 0).then_some(direct), seed }
}

/// A model that tries everything, offered or not. Its calls depend on the task alone, which names the way to the frame.
fn greedy(seed: u64) -> ScriptedModel {
    ScriptedModel::from_fn(move |request| {
        let way = &request.messages[0].content;
        let step = request.step();
        if let Some(last) = request.messages.iter().rfind(|message| !message.calls.is_empty()) {
            let results = request.messages.iter().rev().take_while(|message| message.call_id.is_some());
            assert_eq!(results.count(), last.calls.len(), "one result for each call");
        }
        let mut rng = Rng::with_seed(seed ^ u64::from(crc32fast::hash(way.as_bytes())) ^ (step as u64) << 32);
        if step == 0 {
            let [first, second] = [(); 2].map(|()| json!({ "name": SKILLS[rng.usize(..4)] }));
            return Reply::call("activate_skill", first).and_call("activate_skill", second);
        }
        if step > 1 {
            return Reply::say("ok");
        }
        let files = PATHS.iter().flat_map(|path| ["read", "write"].map(|tool| (tool, json!({ "file_path": path }))));
        let mut reply = files.fold(call("ping"), |reply, (tool, args)| reply.and_call(tool, args));
        reply =
            reply.and_call("batch", json!({ "invocations": [{ "tool": "write", "args": { "file_path": "a.rs" } }] }));
        for n in 0..3 {
            let (name, task) = (SKILLS[rng.usize(..4)], format!("{way}{n}"));
            reply = match rng.usize(..5) {
                0 => reply.and_call(&format!("delegate_{name}"), json!({ "task": task })),
                1 => reply.and_call("Skill", json!({ "skill_name": name, "task": task })),
                2 => reply.and_call("task", json!({ "agent": name, "prompt": task })),
                3 => reply.and_call("parallel_task", json!({ "tasks": [{ "prompt": task, "agent": name }] })),
                _ => reply.and_call("load_skill", json!({ "name": name })),
            };
        }
        reply
    })
}

impl World {
    fn runtime(&self, ran: &Log<String>) -> Runtime {
        let tools = [file_tool("read", ran), file_tool("write", ran).needs_confirmation(), tool("ping", ran)];
        let mut builder =
            Runtime::builder(greedy(self.seed)).tools(tools).skills(self.skills.clone()).policy(self.policy.clone());
        if let Some(direct) = &self.direct {
            builder = builder.direct(direct.clone());
        }
        builder.approver(async |_| Approval::Once).build().unwrap()
    }

    fn run(&self, ran: &Log<String>) -> Run {
        self.runtime(ran).run("t").skill("s0")
    }

    fn skill(&self, name: &str) -> &SkillDefinition {
        self.skills.iter().find(|skill| skill.name == name).unwrap()
    }

    /// The calls that ran, activations included, and the frames that started, each with its place in the tree.
    async fn outcome(&self) -> (Vec<String>, Vec<CallRecord>, Vec<Event>) {
        let (ran, (observer, events)) = (Log::default(), events());
        let calls = match self.run(&ran).observer(observer).finish().await {
            Ok(result) => result.done().unwrap().tool_calls.into_iter(),
            Err(faults) => {
                assert!(faults.to_string().contains("which the deny rule"), "{faults}");
                return Default::default();
            }
        };
        let calls = calls.filter(|call| {
            call.status == CallStatus::Ok && matches!(&*call.name, "read" | "write" | "ping" | "activate_skill")
        });
        let frames = events.all().into_iter().filter(|event| matches!(event.kind, EventKind::FrameStarted { .. }));
        (ran.all(), calls.collect(), frames.collect())
    }
}

/// Written apart from the rule matcher, so that the two check each other.
fn speaks_of(rule: &str, call: &str) -> bool {
    let (tool, path) = call.trim_end_matches(')').split_once('(').unwrap_or((call, ""));
    match rule {
        "*" => true,
        "read(*.rs)" => tool == "read" && path.ends_with(".rs"),
        _ => rule == tool || rule == call || (rule == format!("{tool}(docs/**)") && path.starts_with("docs/")),
    }
}

fn is_activation(call: &CallRecord) -> bool {
    call.name == "activate_skill"
}

fn as_rule(call: &CallRecord) -> String {
    let subject = call.arguments["file_path"].as_str().or(call.arguments["name"].as_str());
    subject.map_or(call.name.clone(), |subject| format!("{}({subject})", call.name))
}

#[tokio::test]
async fn nothing_denied_or_undeclared_runs_at_any_depth() {
    let (mut total, mut deep, mut gained) = (0, 0, 0);
    for world in (0..300).map(world) {
        let (ran, calls, frames) = world.outcome().await;
        let (activations, calls): (Vec<_>, Vec<_>) = calls.into_iter().partition(is_activation);
        let activated = |call: &CallRecord| world.skill(call.arguments["name"].as_str().unwrap());
        for rule in world.policy.deny.iter().map(Rule::to_string) {
            assert!(!ran.iter().any(|call| speaks_of(&rule, call)), "seed {}: {rule}", world.seed);
            assert!(!activations.iter().any(|call| speaks_of(&rule, &as_rule(call))), "seed {}: {rule}", world.seed);
            let started = frames.iter().skip(1).map(|frame| &*frame.skill);
            let mut used = started.chain(activations.iter().map(|call| &*activated(call).name));
            assert!(!used.any(|skill| rule == "Skill(*)" || rule == format!("Skill({skill})")), "seed {}", world.seed);
        }
        for call in activations.iter().chain(&calls) {
            let own = world.skill(&call.skill);
            let text = as_rule(call);
            // Both activations are in the frame's first reply, so neither has the other's grant.
            let joined = activations.iter().filter(|activation| activation.frame == call.frame && !is_activation(call));
            let joined: Vec<_> = joined.map(activated).collect();
            let declares = |skill: &SkillDefinition| {
                !skill.requires.is_empty() || skill.allowed_tools.iter().flatten().any(|rule| speaks_of(rule, &text))
            };
            let has_it = own.allowed_tools.is_none() || declares(own);
            assert!(
                has_it || joined.iter().any(|skill| declares(skill)),
                "seed {}: {text} in {}",
                world.seed,
                own.name
            );
            gained += usize::from(!has_it);
            let mut disallowed = joined.iter().chain([&own]).flat_map(|skill| &skill.disallowed_tools);
            assert!(!disallowed.any(|rule| speaks_of(rule, &text)), "seed {}", world.seed);
            if let Some(direct) = world.direct.as_ref().filter(|_| call.frame.is_root()) {
                assert!(direct.iter().any(|rule| speaks_of(&rule.to_string(), &text)), "seed {}: {text}", world.seed);
            }
        }
        assert_eq!(ran.len(), calls.len());
        (total, deep) = (total + calls.len(), deep + calls.iter().filter(|call| call.frame.len() > 6).count());
    }
    assert!(total > 2000 && deep > 200 && gained > 50, "too tame: {total} calls, {deep} deep, {gained} gained");
}

#[tokio::test]
async fn workers_permit_the_very_calls_that_one_process_does() {
    for world in (800..825).map(world) {
        let runtime = world.runtime(&Log::default());
        let Ok(here) = runtime.run("t").skill("s0").await else { continue };
        let there = Engine::new(runtime.run("t").skill("s0"), &[&runtime, &runtime]).finish().await;
        assert_eq!(there.tool_calls, here.tool_calls, "seed {}", world.seed);
    }
}

#[tokio::test]
async fn adding_a_deny_never_permits_more() {
    for mut world in (300..500).map(world) {
        // An activated skill's exclusions hold only if it joins, so a world has either those or activations.
        if world.seed % 2 == 0 {
            world.skills.iter_mut().for_each(|skill| skill.disallowed_tools.clear());
        } else {
            world.policy.deny.extend(rules("activate_skill"));
        }
        let set = |calls: Vec<CallRecord>| calls.iter().map(|call| format!("{call:?}")).collect::<BTreeSet<_>>();
        let before = set(world.outcome().await.1);
        world.policy.deny.push(RULES[world.seed as usize % RULES.len()].parse().unwrap());
        assert!(set(world.outcome().await.1).is_subset(&before), "seed {}", world.seed);
    }
}

#[tokio::test]
async fn audit_lists_all_that_a_run_can_call() {
    for world in (500..800).map(world) {
        let (_, calls, frames) = world.outcome().await;
        let Ok(audit) = world.run(&Log::default()).audit() else {
            assert!(world.outcome().await.2.is_empty(), "seed {}", world.seed);
            continue;
        };
        let reaches = audit.walk();
        for frame in frames {
            assert!(
                reaches.iter().any(|(_, reach)| *reach.skill == *frame.skill),
                "seed {}: {}",
                world.seed,
                frame.skill
            );
        }
        for call in calls {
            let text = as_rule(&call);
            // A skill that only inherits is shown once, and any other frame that can start it stands for it.
            let inherits = reaches.iter().any(|(_, reach)| reach.skill == call.skill && reach.inherits);
            let frames =
                reaches.iter().filter(|(_, reach)| reach.skill == call.skill || (inherits && reach.lends_tools));
            let mut powers = frames.flat_map(|(_, reach)| &reach.tools);
            assert!(
                powers.any(|power| power.name == call.name && power.rules.iter().any(|rule| speaks_of(rule, &text))),
                "seed {}: {call:?}",
                world.seed
            );
        }
    }
}

#[test]
fn any_text_is_a_rule_or_an_error_and_any_prompt_renders() {
    let parts = [
        "read",
        "bash",
        "(",
        ")",
        "*",
        "/",
        "..",
        " ",
        "'",
        "\\",
        "[",
        "{",
        "}",
        ",",
        ":",
        "é",
        "$",
        "!",
        "`",
        "\n",
        "~",
        "ARGUMENTS",
        "0",
        "mcp__",
    ];
    let runtime = Runtime::builder(script([]).0).build().unwrap();
    for seed in 0..4000 {
        let text = some(&mut Rng::with_seed(seed), &parts, 14).concat();
        for text in [text.clone(), format!("read({text})"), format!("bash({text})")] {
            if let Ok(rule) = text.parse::<Rule>() {
                assert_eq!(rule.to_string().parse(), Ok(rule));
            }
        }
        let prompt = format!("x {text}");
        let shown = runtime.run(&text).skill(SkillDefinition::new("s", "d", &prompt).no_tools()).preview().unwrap().0;
        assert!(prompt.contains(['$', '!']) || shown == prompt);
    }
}
