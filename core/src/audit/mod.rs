//! All that a skill can reach, worked out without a model.

mod explore;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::permission::{Access, Decision, Need, Rule, Verdict};
use crate::run::Tree;
use crate::tool::Body;
use crate::{Faults, Run, Tool, control, did_you_mean, prompt};
use explore::{Node, explore};

/// One frame that a run can come to, and what it can do there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Reach {
    /// The frame's skill.
    pub skill: String,
    /// The tools through which its caller can start it. Empty at the root.
    pub via: Vec<String>,
    /// The skills that it composes in.
    pub prerequisites: Vec<String>,
    /// Whether it declares no grant, and so has its caller's.
    pub inherits: bool,
    /// What it can call.
    pub tools: Vec<Power>,
    /// The rules that its skills take out of that.
    pub disallowed: Vec<String>,
    /// The commands in its text, and in the text of the skills that it can load.
    pub inline_commands: Vec<String>,
    /// The hooks that give it more tools.
    pub hooks: Vec<String>,
    /// The MCP servers whose tools it can call.
    pub servers: Vec<String>,
    /// Why it would not start, if it would not.
    pub fault: Option<String>,
    /// Set if the same frame is shown in full elsewhere, no deeper than here.
    pub repeated: bool,
    /// The frames that it can start.
    pub children: Vec<Reach>,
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
        let below = self
            .children
            .iter()
            .flat_map(Self::walk)
            .map(|(path, reach)| ([&[&*self.skill], &path[..]].concat(), reach));
        std::iter::once((vec![self.skill.as_str()], self)).chain(below).collect()
    }
}

impl Run {
    /// Everything that this run could call, at any depth, and by which path.
    pub fn audit(mut self) -> Result<Reach, Faults> {
        let root = self.inspect()?;
        let loadable = commands_on_loading(&root.tree);
        let mut nodes: Vec<_> =
            explore(root).into_iter().map(|node| (node.parent, describe(&node, &loadable))).collect();
        // Children come after their parents, so the last node has none left to collect.
        while let Some((parent, mut reach)) = nodes.pop() {
            reach.children.reverse();
            match parent {
                Some(parent) => nodes[parent].1.children.push(reach),
                None => return Ok(reach),
            }
        }
        Err("the run has no root".into())
    }

    /// The verdict on one call, written as a rule such as `bash(git push)`, in each frame that the run could reach.
    /// Each comes with the skills on the way to that frame, and the root's is first.
    pub fn explain(mut self, call: &str) -> Result<Vec<(Vec<String>, Verdict)>, Faults> {
        let (name, subject) = call
            .trim()
            .split_once('(')
            .map_or((call.trim(), ""), |(name, rest)| (name.trim(), rest.strip_suffix(')').unwrap_or(rest)));
        let root = self.inspect()?;
        let nodes = explore(root.clone());
        let mut verdicts = Vec::new();
        for (at, node) in nodes.iter().enumerate() {
            let Some(frame) = node.frame.as_ref().ok().filter(|_| !node.repeated) else { continue };
            let Some(tool) = frame.tool(name).or_else(|| name.starts_with("mcp__").then(|| server_tool(name))) else {
                continue;
            };
            let needs =
                needs_of(&tool, subject).map_err(|problem| format!("{call} is not a call of {name}: {problem}"))?;
            let mut path: Vec<_> =
                std::iter::successors(Some(at), |at| nodes[*at].parent).map(|at| nodes[at].skill.clone()).collect();
            path.reverse();
            verdicts.push((path, frame.guard.check(&tool, &needs, false)));
        }
        if verdicts.is_empty() {
            return Err(format!(
                "no tool is named '{name}'.{}",
                did_you_mean(name, root.setting.tools.iter().map(Tool::name))
            )
            .into());
        }
        Ok(verdicts)
    }
}

/// A stand-in for a tool of a server that is not started.
fn server_tool(name: &str) -> Tool {
    Tool::with_schema(name, "", Value::Bool(true), async |_: Value| Ok(())).needs_confirmation()
}

/// What a call would touch whose first argument is `subject`.
fn needs_of(tool: &Tool, subject: &str) -> Result<Vec<Need>, String> {
    let prepare = match tool.body() {
        Body::Control(control::Control::Delegate(skill)) => {
            return Ok(vec![Need::required(Access::Skill(skill.clone()))]);
        }
        Body::Control(_) if !subject.is_empty() => return Ok(vec![Need::required(Access::Skill(subject.into()))]),
        Body::Effect(prepare) if !subject.is_empty() => prepare,
        _ => return Ok(vec![Need::required(Access::Call)]),
    };
    let schema = &tool.spec().parameters;
    let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let mut arguments: Map<_, _> = required.map(|name| (name.to_owned(), Value::from(""))).collect();
    let first = if tool.name() == "glob" {
        Some("path")
    } else {
        schema["properties"].as_object().and_then(|all| all.keys().next()).map(String::as_str)
    };
    arguments.extend(first.map(|name| (name.to_owned(), subject.into())));
    prepare(&arguments.into()).map(|action| action.needs).map_err(|error| error.to_string())
}

/// The skills whose loading runs commands, with those commands.
fn commands_on_loading(tree: &Tree) -> Vec<(String, Vec<String>)> {
    let commands = |name: &str| {
        let parts = tree.with_prerequisites(name).unwrap_or_default();
        parts.iter().flat_map(|part| prompt::inline_commands(&part.skill.system_prompt)).map(Into::into).collect()
    };
    let loadable = tree.skills().into_iter().filter(|entry| entry.skill.model_invocable);
    let all = loadable.map(|entry| (entry.skill.name.clone(), commands(&entry.skill.name)));
    all.filter(|(_, commands): &(_, Vec<_>)| !commands.is_empty()).collect()
}

fn describe(node: &Node, loadable: &[(String, Vec<String>)]) -> Reach {
    let (prerequisites, tools, disallowed, inline_commands, hooks, servers, children) = Default::default();
    let (skill, via, fault, repeated) =
        (node.skill.clone(), node.via.clone(), node.frame.as_ref().err().cloned(), node.repeated);
    let mut reach = Reach {
        skill,
        via,
        prerequisites,
        inherits: false,
        tools,
        disallowed,
        inline_commands,
        hooks,
        servers,
        fault,
        repeated,
        children,
    };
    let Some(frame) = node.frame.as_ref().ok().filter(|_| !repeated) else { return reach };
    let (whole, grant) = (&frame.plan.whole.skill, &frame.guard.grant);
    let parts = frame.plan.parts.iter().map(|part| &part.skill);
    reach.prerequisites = parts
        .clone()
        .map(|skill| skill.name.clone())
        .filter(|name| whole.name.split('+').all(|own| own != name))
        .collect();
    reach.inherits = whole.tools.is_none() && whole.allowed_tools.is_none();
    reach.disallowed = grant.exclusions().map(Rule::to_string).collect();
    reach.hooks = parts.clone().filter_map(|skill| skill.on_activate.clone()).collect();
    let configured =
        frame.tree.shared.servers.iter().flat_map(|servers| servers.names()).filter(|name| frame.guard.reaches(name));
    reach.servers = whole
        .mcp_servers
        .iter()
        .map(|(name, config)| if config.is_null() { name.clone() } else { format!("{name} {config}") })
        .chain(configured)
        .collect();

    let load = frame.tool("load_skill");
    let loaded = loadable.iter().filter(|(name, _)| load.as_ref().is_some_and(|tool| frame.may_call(tool, name)));
    let own = parts.flat_map(|skill| prompt::inline_commands(&skill.system_prompt));
    let commands = own.chain(loaded.flat_map(|(_, commands)| commands).map(String::as_str));
    reach.inline_commands = commands.map(str::to_owned).collect::<indexmap::IndexSet<_>>().into_iter().collect();

    let held = grant.heritable();
    let usable = |tool: &&Tool| match tool.body() {
        Body::Effect(_) => frame.guard.could_run(tool),
        Body::Control(control) => !control.spawns() && frame.guard.offers(tool.name()),
    };
    for tool in frame.setting.tools.iter().filter(usable) {
        let mut rules: Vec<_> = held.iter().filter(|rule| rule.offers(tool.name())).map(Rule::to_string).collect();
        let own_files = grant.folders.iter().filter(|_| tool.name() == "read" && frame.guard.has_files);
        rules.extend(own_files.map(|folder| format!("read(/{}/**)", folder.display())));
        let (otherwise, policy) = frame.guard.stance(tool);
        reach.tools.push(Power { name: tool.name().into(), rules, otherwise, policy });
    }
    reach
}
