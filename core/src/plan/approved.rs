//! The rules that the operator approved for one skill's frames alone.

use std::sync::Arc;

use super::control::GENERAL;
use super::{ActiveSkills, CatalogEntry, FramePlan, Planner};
use crate::permission::{Layer, Policy, Rule};
use crate::skill::Scope;

impl Planner {
    /// The approved tools that a frame of these skills gets from its parent.
    ///
    /// A general child has no instructions but its caller's, so its work is that skill's. Hosts and secrets stay behind.
    pub(super) fn borrowed_approvals(&self, skills: &ActiveSkills, parent: Option<&FramePlan>) -> Vec<Rule> {
        let is_general = |part: &Arc<CatalogEntry>| part.skill.name == GENERAL && part.skill.scope == Scope::Builtin;
        let Some(parent) = parent.filter(|_| skills.parts.iter().all(is_general)) else { return Vec::new() };
        let own = parent.skills.original().iter().flat_map(|part| self.approved_rules(part));
        let tools = own.filter(|rule| !matches!(rule.tool(), "net" | "secret" | "mcp_server"));
        tools.chain(parent.borrowed_approvals.iter().cloned()).collect()
    }

    /// The policies of a frame of these skills, with the approvals that it has `borrowed`.
    pub(super) fn with_approved(
        &self,
        policies: &[(Layer, Arc<Policy>)],
        parts: &[Arc<CatalogEntry>],
        borrowed: &[Rule],
    ) -> Vec<(Layer, Arc<Policy>)> {
        let mut policies = policies.to_vec();
        let own = parts.iter().flat_map(|part| self.approved_rules(part));
        let named = parts.iter().filter_map(|part| self.registry.allowed_for.get(&part.skill.name)).flatten();
        let approved: Vec<_> = own.chain(named.chain(borrowed).cloned()).collect();
        if !approved.is_empty() {
            for (_, policy) in policies.iter_mut().filter(|(layer, _)| *layer == Layer::Policy) {
                Arc::make_mut(policy).allow.extend_from_slice(&approved);
            }
        }
        policies
    }

    fn approved_rules(&self, entry: &CatalogEntry) -> Vec<Rule> {
        let skill = &entry.skill;
        // Another skill of the same name, or an earlier version of this one, was not approved.
        let Some((_, more)) = self.registry.approved.get(&skill.name).filter(|(approved, _)| approved == skill) else {
            return Vec::new();
        };
        let servers = skill.mcp_servers.iter().filter(|(_, config)| !config.is_null());
        let starts = servers.filter_map(|(name, _)| format!("mcp_server({}/{name})", skill.name).parse().ok());
        self.rules_of(entry).declared.iter().chain(more).cloned().chain(starts).collect()
    }
}
