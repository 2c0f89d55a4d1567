//! Finds every frame that a run could start.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::slice;
use std::sync::Arc;

use indexmap::IndexMap;

use crate::permission::Rule;
use crate::plan::FramePlan;
use crate::plan::control::GENERAL;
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
}

/// Goes breadth first, so that each distinct frame is explored where it has the most depth left.
pub(super) fn explore(root: FramePlan) -> Vec<Node> {
    let mut nodes = Vec::new();
    let mut explored_frames = HashSet::new();
    let mut explored_powers = HashSet::new();
    let mut listed = HashSet::new();
    let skill = root.guard.skill.to_string();
    let mut waiting = VecDeque::from([Node { parent: None, skill, via: Vec::new(), frame: Ok(root), repeated: false }]);
    while let Some(mut node) = waiting.pop_front() {
        node.repeated = node.frame.as_ref().is_ok_and(|frame| !explored_frames.insert(signature(frame)));
        if let Some(frame) = node.explored() {
            // Frames with the same powers can start the same undeclared children, so the first stands for all.
            let with_undeclared = explored_powers.insert(powers(frame));
            for child in children(frame, nodes.len(), with_undeclared) {
                // An undeclared child is listed once, or every skill that may call any skill would list them all.
                let is_declared = child.via.iter().any(|tool| tool.starts_with("delegate_"));
                let is_new = listed.insert(child.frame.as_ref().map_or_else(|_| child.skill.clone(), signature));
                if is_new || is_declared {
                    waiting.push_back(child);
                }
            }
        }
        nodes.push(node);
    }
    nodes
}

impl Node {
    /// The frame, unless it would not start or another node stands for it.
    pub fn explored(&self) -> Option<&FramePlan> {
        self.frame.as_ref().ok().filter(|_| !self.repeated)
    }
}

/// Frames with one signature can do the same things.
fn signature(frame: &FramePlan) -> String {
    format!("{} {}", frame.guard.skill, powers(frame))
}

fn powers(frame: &FramePlan) -> String {
    let grant = &frame.guard.grant;
    let held: BTreeSet<_> = grant.heritable().iter().map(Rule::to_string).collect();
    let excluded: BTreeSet<_> = grant.exclusions().map(Rule::to_string).collect();
    let policies: BTreeSet<_> = frame.guard.policies.iter().map(|(_, policy)| Arc::as_ptr(policy)).collect();
    let tools = Arc::as_ptr(&frame.env.tools);
    format!("{held:?} {excluded:?} {policies:?} {tools:?} {}", grant.direct.is_some())
}

fn children(frame: &FramePlan, parent: usize, with_undeclared: bool) -> Vec<Node> {
    if frame.depth >= frame.planner.max_depth {
        return Vec::new();
    }
    let names = skill_names(frame, with_undeclared);
    let mut found = IndexMap::<String, Node>::new();
    for tool in frame.delegate_tools().chain(frame.env.tools.iter()) {
        let skills = match tool.control() {
            Some(Control::Delegate(skill)) => slice::from_ref(skill),
            Some(control) if control.spawns() => &names[..],
            _ => continue,
        };
        for skill in skills.iter().filter(|skill| frame.may_call(tool, skill)) {
            if frame.planner.skill(skill).is_none() && child(frame, tool, skill).is_err() {
                continue;
            }
            let node = found.entry(skill.clone()).or_insert_with(|| Node {
                parent: Some(parent),
                skill: skill.clone(),
                via: Vec::new(),
                frame: child(frame, tool, skill),
                repeated: false,
            });
            node.via.push(tool.name().into());
        }
    }
    found.into_values().collect()
}

/// The names that the model could give to a tool that takes any skill.
fn skill_names(frame: &FramePlan, with_undeclared: bool) -> Vec<String> {
    let skills = if with_undeclared { frame.planner.skills() } else { frame.delegates().cloned().collect() };
    let invocable = skills.iter().filter(|entry| entry.skill.model_invocable);
    let mut names: Vec<_> = invocable.map(|entry| entry.skill.name.clone()).collect();
    if with_undeclared && frame.planner.skill(GENERAL).is_none() {
        names.push(GENERAL.into());
    }
    names
}

fn child(parent: &FramePlan, tool: &Tool, skill: &str) -> Result<FramePlan, String> {
    let (skills, env) = parent.resolve_child(tool, skill, None).map_err(|rejection| rejection.to_string())?;
    Ok(FramePlan::new(parent.planner.clone(), skills, env, Some(parent)))
}
