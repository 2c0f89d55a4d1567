//! All that a frame can become by activating skills.

use std::sync::Arc;

use crate::permission::{ACTIVATE_SKILL, Grant};
use crate::plan::{ActiveSkills, FramePlan};

/// The frame with every skill joined that it could activate, if there is any.
///
/// The model can pick any of them, so this one plan stands for every choice. It leaves out the skills' own
/// restrictions, which hold only if they are picked.
pub(super) fn fully_activated(frame: &FramePlan) -> Option<FramePlan> {
    let mut widest = None;
    loop {
        // A skill's grant may let the frame activate further skills.
        let so_far = widest.as_ref().unwrap_or(frame);
        let joining = open_to_activation(so_far);
        if joining.is_empty() {
            return widest;
        }
        let mut wider = so_far.joined_by(&joining);
        let Grant { disallowed, limits_hosts, .. } = &*frame.guard.grant;
        let grant =
            Grant { disallowed: disallowed.clone(), limits_hosts: *limits_hosts, ..wider.guard.grant.to_widen() };
        wider.guard.grant = Arc::new(grant);
        widest = Some(wider);
    }
}

fn open_to_activation(frame: &FramePlan) -> Vec<ActiveSkills> {
    let Some(tool) = frame.tool(ACTIVATE_SKILL).filter(|tool| tool.control().is_some()) else { return Vec::new() };
    if !frame.guard.offers(ACTIVATE_SKILL) {
        return Vec::new();
    }
    let mut skills = frame.planner.skills();
    skills.retain(|entry| {
        frame.could_gain_from(entry) && !frame.skills.has(entry) && frame.may_call(tool, &entry.skill.name)
    });
    skills.iter().filter_map(|entry| frame.resolve_activation(tool, &entry.skill.name).ok()).collect()
}
