//! All that a skill can reach, worked out without a model.

mod activation;
mod explain;
mod explore;
mod risk;

use std::sync::Arc;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use explain::explain;
use explore::{Node, explore};
pub use risk::Risk;

use super::prompt::inline_commands;
use super::{CatalogEntry, FramePlan, Planner};
use crate::permission::{Access, Decision, Destination, NET, Need, Rule, SECRET, ToolTraits};
use crate::tool::{Control, Tool};

/// One frame that a run can come to, and what it can do there.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Reach {
    /// The frame's skill.
    pub skill: String,
    /// The tools through which its parent can start it. Empty at the root.
    pub via: Vec<String>,
    /// The skills that it composes in.
    pub prerequisites: Vec<String>,
    /// For a frame that is reached through `activate_skill`, the skills that can join it. It is shown with all of them.
    #[serde(default)]
    pub activates: Vec<String>,
    /// Whether it declares no grant, and so has its parent's.
    pub inherits: bool,
    /// What it can call.
    pub tools: Vec<Power>,
    /// The rules that its skills take out of that.
    pub disallowed: Vec<String>,
    /// The commands in its text. The first frame with a given grant also has those of the skills that it can load.
    pub inline_commands: Vec<String>,
    /// The hooks that give it more tools.
    pub hooks: Vec<String>,
    /// The MCP servers whose tools it can call.
    pub servers: Vec<String>,
    /// The best decision of the policy on a tool of those servers.
    #[serde(default)]
    pub server_decision: Option<Decision>,
    /// The hosts that its commands may ask for. `net(*)` stands for all others.
    #[serde(default)]
    pub hosts: Vec<Opening>,
    /// Whether its skills keep its commands to those hosts, even where they would have the whole network.
    #[serde(default)]
    pub limits_hosts: bool,
    /// The environment variables that its commands may ask for.
    #[serde(default)]
    pub secrets: Vec<Opening>,
    /// Why it would not start, if it would not.
    pub fault: Option<String>,
    /// Set if the same frame is shown in full elsewhere, no deeper than here.
    pub repeated: bool,
    /// Set if it can also start skills that declare nothing, which then have its tools. Each is shown once, elsewhere.
    #[serde(default)]
    pub lends_tools: bool,
    /// The frames that it can start.
    pub children: Vec<Reach>,
}

/// A host or a secret that a frame's commands may get.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Opening {
    /// As a rule, such as `net(pypi.org)`.
    pub rule: String,
    /// What the rules say of it.
    pub decision: Decision,
}

/// A tool that a frame can call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Power {
    /// The tool.
    pub name: String,
    /// The rules of the grant that bound its use.
    pub rules: Vec<String>,
    /// What the policy says of a call that none of its patterns matches.
    pub otherwise: Decision,
    /// The policy's patterns for this tool, such as `deny bash(git push *)`.
    pub policy: Vec<String>,
}

impl Reach {
    /// This frame and all below it, each with the skills on the way to it.
    pub fn walk(&self) -> Vec<(Vec<&str>, &Self)> {
        let mut all = vec![(vec![self.skill.as_str()], self)];
        for (mut path, reach) in self.children.iter().flat_map(Self::walk) {
            path.insert(0, &self.skill);
            all.push((path, reach));
        }
        all
    }
}

/// A skill whose loading runs commands.
struct Loadable {
    name: String,
    commands: Vec<String>,
}

pub(crate) fn audit(root: FramePlan) -> Reach {
    let loadable = loadable_with_commands(&root.planner);
    let mut nodes: Vec<_> = explore(root).into_iter().map(|node| (node.parent, describe(&node, &loadable))).collect();
    // Children come after their parents, so the last node already has all of its children.
    while let Some((parent, mut reach)) = nodes.pop() {
        reach.children.reverse();
        match parent {
            Some(parent) => nodes[parent].1.children.push(reach),
            None => return reach,
        }
    }
    Reach::default()
}

fn loadable_with_commands(planner: &Planner) -> Vec<Loadable> {
    let mut loadable = Vec::new();
    for entry in planner.skills().iter().filter(|entry| entry.skill.model_invocable) {
        let parts = planner.with_prerequisites(&entry.skill.name).unwrap_or_default();
        let commands = parts.iter().flat_map(|part| inline_commands(&part.skill.system_prompt));
        let commands: Vec<_> = commands.map(String::from).collect();
        if !commands.is_empty() {
            loadable.push(Loadable { name: entry.skill.name.clone(), commands });
        }
    }
    loadable
}

fn describe(node: &Node, loadable: &[Loadable]) -> Reach {
    let outline = Reach {
        skill: node.skill.clone(),
        via: node.via.clone(),
        fault: node.frame.as_ref().err().cloned(),
        repeated: node.repeated,
        ..Reach::default()
    };
    let Some(frame) = node.explored() else { return outline };
    let whole = &frame.skills.whole.skill;
    let parts = || frame.skills.parts.iter().map(|part| &part.skill);
    let names = |parts: &[Arc<CatalogEntry>]| parts.iter().map(|part| part.skill.name.clone()).collect::<Vec<_>>();
    let is_prerequisite = |name: &String| whole.name.split('+').all(|chosen| chosen != name);
    Reach {
        prerequisites: names(frame.skills.original()).into_iter().filter(is_prerequisite).collect(),
        activates: names(frame.skills.activated()),
        inherits: whole.tools.is_none() && whole.allowed_tools.is_none(),
        tools: powers(frame),
        disallowed: frame.guard.grant.exclusions().map(Rule::to_string).collect(),
        inline_commands: commands(frame, if node.has_new_powers { loadable } else { &[] }),
        lends_tools: node.lends_tools,
        hooks: parts().filter_map(|skill| skill.on_activate.clone()).collect(),
        servers: servers(frame),
        server_decision: server_decision(frame),
        hosts: openings(frame, NET, frame.guard.open_hosts().into_iter().chain(["*"])),
        limits_hosts: frame.guard.grant.limits_hosts,
        secrets: openings(frame, SECRET, frame.guard.secrets()),
        ..outline
    }
}

fn powers(frame: &FramePlan) -> Vec<Power> {
    let guard = &frame.guard;
    let held = guard.grant.heritable_at_most();
    // Tools that spawn are shown as children.
    let is_usable = |tool: &&Tool| match tool.control() {
        None => guard.could_run(tool.traits()),
        Some(Control::Message | Control::Output | Control::Stop) => frame.is_offered(tool),
        Some(control) => !control.spawns() && guard.offers(tool.name()),
    };
    let power = |tool: &Tool| {
        let mut rules: Vec<_> = held.iter().filter(|rule| rule.offers(tool.name())).map(Rule::to_string).collect();
        if tool.name() == "read" && guard.has_files {
            rules.extend(guard.grant.folders.iter().map(|folder| format!("read(/{}/**)", folder.display())));
        }
        let (otherwise, policy) = guard.policy_summary(tool.traits());
        Power { name: tool.name().into(), rules, otherwise, policy }
    };
    frame.env.tools.iter().filter(is_usable).map(power).collect()
}

fn commands(frame: &FramePlan, loadable: &[Loadable]) -> Vec<String> {
    let own = frame.skills.parts.iter().flat_map(|part| inline_commands(&part.skill.system_prompt));
    let mut commands: IndexSet<_> = own.map(String::from).collect();
    for skill in loadable.iter().filter(|skill| frame.may_load(&skill.name)) {
        commands.extend(skill.commands.iter().cloned());
    }
    commands.into_iter().collect()
}

fn own_servers(frame: &FramePlan) -> impl Iterator<Item = (&String, &Value)> {
    [&frame.skills.whole].into_iter().chain(frame.skills.activated()).flat_map(|entry| &entry.skill.mcp_servers)
}

fn servers(frame: &FramePlan) -> Vec<String> {
    let own = own_servers(frame);
    let own = own.map(|(name, config)| if config.is_null() { name.clone() } else { format!("{name} {config}") });
    let configured = frame.planner.registry.servers.iter().filter(|name| frame.guard.reaches(name));
    own.chain(configured.cloned()).collect()
}

fn server_decision(frame: &FramePlan) -> Option<Decision> {
    let guard = &frame.guard;
    let all = own_servers(frame).map(|(name, _)| name).chain(&frame.planner.registry.servers);
    let decide = |server: &String| {
        let tool = format!("mcp__{server}__tool");
        let (otherwise, _) = guard.policy_summary(ToolTraits { needs_confirmation: true, ..ToolTraits::named(&tool) });
        let mut allowed = guard.policies.iter().flat_map(|(_, policy)| &policy.allow);
        if allowed.any(|rule| rule.reaches(server) && !rule.names(&tool)) { Decision::Allow } else { otherwise }
    };
    all.filter(|server| guard.reaches(server)).map(decide).min()
}

fn openings<'a>(frame: &FramePlan, kind: &str, patterns: impl IntoIterator<Item = &'a str>) -> Vec<Opening> {
    if !frame.tool("bash").is_some_and(|shell| frame.guard.could_run(shell.traits())) {
        return Vec::new();
    }
    let patterns: IndexSet<_> = patterns.into_iter().collect();
    let open = |pattern: &str| {
        let need = Need::required(reach_access(kind, &pattern.replace('*', "any"))?);
        let decision = frame.guard.check(ToolTraits::named(kind), &[need], false).decision;
        (decision != Decision::Deny).then(|| Opening { rule: format!("{kind}({pattern})"), decision })
    };
    patterns.into_iter().filter_map(open).collect()
}

/// What a command asks for that is written as `net(subject)` or `secret(subject)`.
fn reach_access(kind: &str, subject: &str) -> Option<Access> {
    const HTTPS: u16 = 443;
    let with_port = subject.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
    let (host, port) = with_port.unwrap_or((subject, HTTPS));
    match kind {
        NET => Destination::new(host.trim_start_matches("domain:"), port).map(Access::Net),
        SECRET => Some(Access::Secret(subject.into())),
        _ => None,
    }
}
