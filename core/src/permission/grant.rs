use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::wildcard::Match;
use super::{ACTIVATE_SKILL, Access, Layer, Need, Rule, ToolTraits};

/// What one frame may ask for.
#[derive(Debug, Default)]
pub(crate) struct Grant {
    /// The skills' own rules, with the operator's additions.
    pub declared: Vec<Rule>,
    /// The caller's grant, for a skill that declares none.
    pub inherited: Option<Arc<Grant>>,
    /// The frame's delegates and hand-offs, which no child inherits.
    pub delegates: Vec<Rule>,
    /// The tools of its hooks and of its own servers, which no child inherits either.
    pub equipment: OnceLock<Vec<Rule>>,
    /// The skills' own folders, which they may read.
    pub folders: Vec<PathBuf>,
    pub disallowed: Vec<Rule>,
    /// Whether commands may ask only for the hosts that the `net` rules name.
    pub limits_hosts: bool,
    /// Set at the root.
    pub direct: Option<Vec<Rule>>,
}

impl Grant {
    /// The layer that does not let the frame ask for this, if any.
    pub(super) fn refuses(
        &self,
        tool: ToolTraits<'_>,
        need: &Need,
        declared: bool,
        anchor: Option<&Path>,
    ) -> Option<Layer> {
        let own_file = matches!(&need.access, Access::Read(place)
            if tool.name == "read" && self.folders.iter().any(|folder| place.real.starts_with(folder)));
        // `Skill(x)` lets a frame call x, and not take x's tools for itself.
        let is_about_tool = |rule: &Rule| tool.name != ACTIVATE_SKILL || rule.names(ACTIVATE_SKILL);
        self.refuses_by(declared || own_file, true, &|rule| is_about_tool(rule) && rule.permits(tool, need, anchor))
    }

    /// Whether a rule other than `*` gives the tool.
    pub(crate) fn spells_out(&self, tool: &str) -> bool {
        self.with_callers().flat_map(|grant| &grant.declared).any(|rule| rule.tool() != "*" && rule.names(tool))
    }

    /// A copy to which more rules can be added. The direct rules that it inherits hold for those too.
    pub(crate) fn to_widen(&self) -> Self {
        Self {
            declared: self.declared.clone(),
            inherited: self.inherited.clone(),
            delegates: self.delegates.clone(),
            equipment: OnceLock::new(),
            folders: self.folders.clone(),
            disallowed: self.disallowed.clone(),
            limits_hosts: self.limits_hosts,
            direct: self.with_callers().find_map(|grant| grant.direct.clone()),
        }
    }

    /// This grant, and those that it inherits from.
    fn with_callers(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |grant| grant.inherited.as_deref())
    }

    pub(super) fn offers(&self, tool: &str, has_files: bool) -> bool {
        let taken_out = self.exclusions().any(|rule| rule.names(tool) && rule.pattern().is_none());
        !taken_out && self.refuses_by(has_files && tool == "read", true, &|rule| rule.offers(tool)).is_none()
    }

    /// Whether any tool of this MCP server could be in the grant.
    pub(super) fn reaches(&self, server: &str) -> bool {
        self.refuses_by(false, true, &|rule| rule.reaches(server)).is_none()
    }

    fn refuses_by(&self, implied: bool, own_frame: bool, fits: &dyn Fn(&Rule) -> bool) -> Option<Layer> {
        if self.direct.as_ref().is_some_and(|direct| !direct.iter().any(fits)) {
            return Some(Layer::Direct);
        }
        let mut personal = self.delegates.iter().chain(self.equipment.get().into_iter().flatten());
        if implied || self.declared.iter().any(fits) || (own_frame && personal.any(fits)) {
            return None;
        }
        self.inherited.as_ref().map_or(Some(Layer::Grant), |caller| caller.refuses_by(false, false, fits))
    }

    /// The `disallowedTools` of this frame, and of the callers that it inherits from.
    pub(crate) fn exclusions(&self) -> impl Iterator<Item = &Rule> {
        self.with_callers().flat_map(|grant| &grant.disallowed)
    }

    pub(super) fn excluded_by(&self, tool: ToolTraits<'_>, need: &Need, anchor: Option<&Path>) -> Option<&Rule> {
        // Taking `edit` out of a grant leaves `write` in it, unlike denying a path.
        let applies = |rule: &&Rule| rule.pattern().is_some() || rule.names(tool.name) || tool.name == ACTIVATE_SKILL;
        self.exclusions().filter(applies).find(|rule| rule.restricts(tool, need, anchor) != Match::No)
    }

    /// Rules that permit no more than a child would inherit, before exclusions.
    pub(crate) fn heritable(&self) -> Vec<Rule> {
        let mut rules = self.declared.clone();
        rules.extend(self.inherited.iter().flat_map(|caller| caller.heritable()));
        self.direct.as_ref().map_or(rules.clone(), |direct| intersect(&rules, direct))
    }

    /// Rules that permit no less. No one rule says where two different patterns overlap, so the declared one stands.
    pub(crate) fn heritable_at_most(&self) -> Vec<Rule> {
        let mut rules = self.declared.clone();
        rules.extend(self.inherited.iter().flat_map(|caller| caller.heritable_at_most()));
        let Some(direct) = &self.direct else { return rules };
        let mut both = intersect(&rules, direct);
        for rule in rules.into_iter().filter(|rule| rule.pattern().is_some()) {
            if direct.iter().any(|bound| bound.names(rule.tool())) && !both.contains(&rule) {
                both.push(rule);
            }
        }
        both
    }
}

/// What else a skill means to give up by these exclusions. Other products have only `Write` and `Edit` to take out.
pub(crate) fn implied_exclusions(disallowed: &[Rule]) -> Vec<Rule> {
    let lacks = |tool: &str| disallowed.iter().any(|rule| rule.names(tool) && rule.pattern().is_none());
    let implied: &[&str] = match (lacks("write"), lacks("edit")) {
        // The pattern closes every path to commands and worktrees too.
        (true, true) => &["patch", "write(**)", "create_skill", "install_skill"],
        // It can both make a file and change one.
        (true, false) | (false, true) => &["patch"],
        (false, false) => &[],
    };
    implied.iter().filter_map(|rule| rule.parse().ok()).filter(|rule| !disallowed.contains(rule)).collect()
}

/// Rules that permit only what both lists do.
pub(crate) fn intersect(first: &[Rule], second: &[Rule]) -> Vec<Rule> {
    let mut both = Vec::new();
    for (rules, bounds) in [(first, second), (second, first)] {
        for rule in rules {
            if bounds.iter().any(|bound| bound.contains(rule)) && !both.contains(rule) {
                both.push(rule.clone());
            }
        }
    }
    both
}
