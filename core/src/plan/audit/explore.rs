//! Finds every frame that a run could start.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::slice;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::activation::fully_activated;
use crate::permission::{ACTIVATE_SKILL, Rule};
use crate::plan::control::GENERAL;
use crate::plan::prompt::inline_commands;
use crate::plan::{ActiveSkills, FramePlan};
use crate::tool::{Control, Tool};

pub(super) struct Node {
    /// The index of the node that can start this one.
    pub parent: Option<usize>,
    pub skill: String,
    /// The tools through which it can.
    pub via: Vec<String>,
    /// The frame, or why it would not start.
    pub frame: Result<FramePlan, String>,
    /// Set if an earlier node can do the same things.
    pub repeated: bool,
    /// Set if no earlier node has the same grant and policies.
    pub has_new_powers: bool,
    /// Set if it can start skills that are listed elsewhere, and that would work with its tools.
    pub lends_tools: bool,
}

/// The skills that frames with one set of tools and policies may name. Planning each below every frame would take
/// quadratic time.
#[derive(Default)]
struct Candidates {
    /// Those that may still give a new frame.
    open: IndexSet<String>,
    /// Those that are listed, and add nothing to the grant of whichever frame starts them.
    plain: Vec<String>,
}

impl Candidates {
    fn of(frame: &FramePlan) -> Self {
        let skills = frame.planner.skills();
        let invocable = skills.iter().filter(|entry| entry.skill.model_invocable);
        Self { open: invocable.map(|entry| entry.skill.name.clone()).collect(), plain: Vec::new() }
    }

    fn close(&mut self, children: &[Node]) {
        let mut closed = HashSet::new();
        let is_successor = |child: &Node| child.via.iter().any(|tool| tool.starts_with("handoff_"));
        for child in children.iter().filter(|child| self.open.contains(&child.skill) && !is_successor(child)) {
            match &child.frame {
                Ok(frame) if is_plain(frame) => self.plain.push(child.skill.clone()),
                Ok(frame) if frame.guard.grant.inherited.is_some() => continue,
                // It is the same below any parent.
                _ => {}
            }
            closed.insert(&child.skill);
        }
        self.open.retain(|name| !closed.contains(name));
    }
}

fn is_plain(frame: &FramePlan) -> bool {
    let grant = &frame.guard.grant;
    let only_inherits = grant.inherited.is_some() && grant.declared.is_empty() && grant.delegates.is_empty();
    only_inherits && frame.planner.delegate(&frame.guard.skill).is_none() && !runs_programs(&frame.skills)
}

fn runs_programs(skills: &ActiveSkills) -> bool {
    skills.parts.iter().map(|part| &part.skill).any(|skill| {
        let has_commands = inline_commands(&skill.system_prompt).into_iter().next().is_some();
        has_commands || skill.on_activate.is_some() || !skill.mcp_servers.is_empty()
    })
}

/// Goes breadth first, so that each distinct frame is explored where it has the most depth left.
pub(super) fn explore(root: FramePlan) -> Vec<Node> {
    let mut nodes = Vec::new();
    let mut explored_frames = HashSet::new();
    let mut explored_powers = HashSet::new();
    let mut listed = HashSet::new();
    let mut candidates = HashMap::new();
    let skill = root.guard.skill.to_string();
    let mut waiting = VecDeque::from([Node::new(None, skill, Ok(root))]);
    while let Some(mut node) = waiting.pop_front() {
        node.repeated = node.frame.as_ref().is_ok_and(|frame| !explored_frames.insert(signature(frame)));
        if let Some(frame) = node.explored() {
            // Frames with the same powers can start the same undeclared children, so the first stands for all.
            let with_undeclared = explored_powers.insert(powers(frame));
            let candidates = candidates.entry(environment(frame)).or_insert_with(|| Candidates::of(frame));
            let lends_tools = with_undeclared && can_start_any(frame, &candidates.plain);
            let mut children = children(frame, nodes.len(), with_undeclared.then_some(&candidates.open));
            if with_undeclared {
                candidates.close(&children);
            }
            // A skill that only inherits can activate what the frame that lends it its tools can.
            let is_stood_for = !with_undeclared && is_plain(frame) && !node.is_declared();
            if !is_stood_for && let Some(activated) = fully_activated(frame) {
                let child = Node::new(Some(nodes.len()), node.skill.clone(), Ok(activated));
                children.push(Node { via: vec![ACTIVATE_SKILL.into()], ..child });
            }
            node.has_new_powers = with_undeclared;
            node.lends_tools = lends_tools;
            for child in children {
                // An undeclared child is listed once, or every skill that may call any skill would list them all.
                let is_new = listed.insert(child.frame.as_ref().map_or_else(|_| child.skill.clone(), signature));
                if is_new || child.is_declared() {
                    waiting.push_back(child);
                }
            }
        }
        nodes.push(node);
    }
    nodes
}

impl Node {
    fn new(parent: Option<usize>, skill: String, frame: Result<FramePlan, String>) -> Self {
        Self { parent, skill, via: Vec::new(), frame, repeated: false, has_new_powers: false, lends_tools: false }
    }

    fn is_declared(&self) -> bool {
        self.via
            .iter()
            .any(|tool| tool.starts_with("delegate_") || tool.starts_with("handoff_") || tool == ACTIVATE_SKILL)
    }

    /// The frame, unless it would not start or another node stands for it.
    pub fn explored(&self) -> Option<&FramePlan> {
        self.frame.as_ref().ok().filter(|_| !self.repeated)
    }
}

/// Frames with one signature can do the same things.
fn signature(frame: &FramePlan) -> String {
    let activated: BTreeSet<_> = frame.skills.activated().iter().map(|part| &part.skill.name).collect();
    format!("{} {activated:?} {}", frame.guard.skill, powers(frame))
}

fn powers(frame: &FramePlan) -> String {
    let grant = &frame.guard.grant;
    let held: BTreeSet<_> = grant.heritable_at_most().iter().map(Rule::to_string).collect();
    let excluded: BTreeSet<_> = grant.exclusions().map(Rule::to_string).collect();
    let reach = (grant.limits_hosts, frame.guard.secrets());
    format!("{held:?} {excluded:?} {reach:?} {} {}", environment(frame), grant.direct.is_some())
}

fn environment(frame: &FramePlan) -> String {
    let policies: BTreeSet<_> = frame.guard.policies.iter().map(|(_, policy)| Arc::as_ptr(policy)).collect();
    let tools = Arc::as_ptr(&frame.env.tools);
    format!("{policies:?} {tools:?}")
}

fn can_start_any(frame: &FramePlan, skills: &[String]) -> bool {
    let mut spawners = frame.env.tools.iter().filter(|tool| tool.control().is_some_and(Control::spawns));
    frame.depth < frame.planner.max_depth && spawners.any(|tool| skills.iter().any(|skill| frame.may_call(tool, skill)))
}

fn children(frame: &FramePlan, parent: usize, undeclared: Option<&IndexSet<String>>) -> Vec<Node> {
    let names = skill_names(frame, undeclared);
    // A skill that takes over the frame is not the frame that a call of it would start.
    let mut found = IndexMap::<(String, bool), Node>::new();
    for tool in frame.skill_tools().chain(frame.env.tools.iter()) {
        let skills = match tool.control() {
            Some(Control::Handoff(skill)) => slice::from_ref(skill),
            _ if frame.depth >= frame.planner.max_depth => continue,
            Some(Control::Delegate(skill)) => slice::from_ref(skill),
            Some(control) if control.spawns() => &names[..],
            _ => continue,
        };
        for skill in skills.iter().filter(|skill| frame.may_call(tool, skill)) {
            if frame.planner.skill(skill).is_none() && child(frame, tool, skill).is_err() {
                continue;
            }
            let node = found
                .entry((skill.clone(), is_handoff(tool)))
                .or_insert_with(|| Node::new(Some(parent), skill.clone(), child(frame, tool, skill)));
            node.via.push(tool.name().into());
        }
    }
    found.into_values().collect()
}

/// The names that the model could give to a tool that takes any skill.
fn skill_names(frame: &FramePlan, undeclared: Option<&IndexSet<String>>) -> Vec<String> {
    let mut names: Vec<_> = undeclared.into_iter().flatten().cloned().collect();
    let delegates = frame.delegates().filter(|entry| entry.skill.model_invocable).map(|entry| &entry.skill.name);
    names.extend(delegates.filter(|name| undeclared.is_none_or(|open| !open.contains(*name))).cloned());
    if undeclared.is_some() && frame.planner.skill(GENERAL).is_none() {
        names.push(GENERAL.into());
    }
    names
}

fn child(parent: &FramePlan, tool: &Tool, skill: &str) -> Result<FramePlan, String> {
    let (skills, env) = parent.resolve_child(tool, skill, None).map_err(|rejection| rejection.to_string())?;
    if is_handoff(tool) {
        return Ok(parent.successor(skills, env));
    }
    Ok(FramePlan::new(parent.planner.clone(), skills, env, Some(parent)))
}

fn is_handoff(tool: &Tool) -> bool {
    matches!(tool.control(), Some(Control::Handoff(_)))
}
