//! Finds every frame that a run could start.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::sync::Arc;

use serde_json::Value;

use crate::control;
use crate::effects::{Admission, Call, Entrance, Purpose};
use crate::permission::Rule;
use crate::run::Frame;
use crate::tool::Body;

pub(super) struct Node {
    pub parent: Option<usize>,
    pub skill: String,
    pub via: Vec<String>,
    pub frame: Result<Arc<Frame>, String>,
    pub repeated: bool,
}

/// Breadth first, so that each distinct frame is opened where it has the most depth left.
pub(super) fn explore(root: Arc<Frame>) -> Vec<Node> {
    let (mut nodes, mut seen, mut listed) = (Vec::new(), HashSet::new(), HashSet::new());
    let (skill, mut opened) = (root.guard.skill.to_string(), HashSet::new());
    let mut waiting = VecDeque::from([Node { parent: None, skill, via: Vec::new(), frame: Ok(root), repeated: false }]);
    while let Some(mut node) = waiting.pop_front() {
        if let Ok(frame) = &node.frame {
            node.repeated = !seen.insert(signature(frame));
            if !node.repeated {
                // Frames that differ in their skill alone can start the same undeclared children.
                let any_skill = opened.insert(powers(frame));
                waiting.extend(children(frame, nodes.len(), any_skill).into_iter().filter(|child| {
                    // Every skill that may call any skill would list them all again. Only declared links are repeated.
                    let declared = child.via.iter().any(|tool| tool.starts_with("delegate_"));
                    let key = child.frame.as_ref().map_or_else(|_| child.skill.clone(), |frame| signature(frame));
                    listed.insert(key) || declared
                }));
            }
        }
        nodes.push(node);
    }
    nodes
}

/// Frames with one signature can do the same things.
fn signature(frame: &Frame) -> String {
    format!("{} {}", frame.guard.skill, powers(frame))
}

fn powers(frame: &Frame) -> String {
    let grant = &frame.guard.grant;
    let rules = |rules: &mut dyn Iterator<Item = &Rule>| rules.map(Rule::to_string).collect::<BTreeSet<_>>();
    let policies: BTreeSet<_> = frame.guard.policies.iter().map(|(_, policy)| Arc::as_ptr(policy)).collect();
    let (held, excluded) = (rules(&mut grant.heritable().iter()), rules(&mut grant.exclusions()));
    let tools = Arc::as_ptr(&frame.setting.tools);
    format!("{held:?} {excluded:?} {policies:?} {tools:?} {}", grant.direct.is_some())
}

fn children(frame: &Arc<Frame>, parent: usize, any_skill: bool) -> Vec<Node> {
    let mut found = indexmap::IndexMap::<String, Node>::new();
    let skills = if any_skill { frame.tree.skills() } else { frame.delegates().cloned().collect() };
    let mut names: Vec<_> =
        skills.iter().filter(|entry| entry.skill.model_invocable).map(|entry| entry.skill.name.clone()).collect();
    names.extend((any_skill && frame.tree.skill(control::GENERAL).is_none()).then(|| control::GENERAL.to_owned()));
    let delegates = frame.delegates().map(|entry| control::delegate_tool(entry));
    for tool in delegates.chain(frame.setting.tools.iter()).filter(|_| frame.depth < frame.tree.limits.max_depth) {
        let skills = match tool.body() {
            Body::Control(control::Control::Delegate(skill)) => std::slice::from_ref(skill),
            Body::Control(control) if control.spawns() => &names[..],
            _ => continue,
        };
        for skill in skills.iter().filter(|skill| frame.may_call(tool, skill)) {
            let call = Call::new(String::new(), tool.name().into(), Value::Null);
            let child = || match (Entrance { call: &call, tool, purpose: Purpose::Spawn(skill, None) }).resolve(frame) {
                Ok(Admission::Spawn(plan, setting)) => {
                    Ok(Frame::activate(frame.tree.clone(), "".into(), plan, setting, Some(frame)))
                }
                other => Err(other.err().map(|result| result.content).unwrap_or_default()),
            };
            if frame.tree.skill(skill).is_some() || child().is_ok() {
                let node = || Node {
                    parent: Some(parent),
                    skill: skill.clone(),
                    via: Vec::new(),
                    frame: child(),
                    repeated: false,
                };
                found.entry(skill.clone()).or_insert_with(node).via.push(tool.name().into());
            }
        }
    }
    found.into_values().collect()
}
