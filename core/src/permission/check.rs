use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::names::searches_files;
use super::need::{Weight, unpermitted};
use super::wildcard::Match;
use super::{
    ACTIVATE_SKILL, Access, Decision, Grant, Layer, Need, Objection, Place, Policy, Rule, SuggestedRules, ToolTraits,
    Verdict,
};
use crate::helpers::{clip, lock};

/// All that decides the calls of one frame.
#[derive(Debug)]
pub(crate) struct Guard {
    pub skill: Arc<str>,
    pub grant: Arc<Grant>,
    pub policies: Vec<(Layer, Arc<Policy>)>,
    /// The workspace that path patterns start from.
    pub anchor: Option<Arc<Path>>,
    /// The folders of active and loaded skills, which may be read although they lie outside the workspace.
    pub folders: Mutex<Vec<PathBuf>>,
    pub has_files: bool,
}

impl Guard {
    /// The one permission check. `declared` is true for a command in the skill's own text.
    pub fn check(&self, tool: ToolTraits<'_>, needs: &[Need], declared: bool) -> Verdict {
        if let [need] = needs
            && let Some(kind) = need.access.reach()
        {
            return self.against_reach(kind, need).into();
        }
        let mut objections = self.against_grant(tool, needs, declared);
        objections.extend(self.against_workspace(tool.name, needs));
        objections.extend(needs.iter().flat_map(|need| self.restrictions(tool, need)));
        objections.extend(self.against_defaults(tool, needs));
        objections.extend(needs.iter().filter_map(|need| self.against_broad_rules(tool, need)));
        self.suggest_add_dir(tool.name, needs, &mut objections);
        objections.into()
    }

    /// Whether no rule, default or protected path stands against this need.
    pub fn policies_allow(&self, tool: ToolTraits<'_>, need: Need) -> bool {
        self.restrictions(tool, &need).is_empty() && self.against_defaults(tool, &[need]).is_empty()
    }

    /// The guard as it is now.
    pub fn snapshot(&self) -> Self {
        Self {
            skill: self.skill.clone(),
            grant: self.grant.clone(),
            policies: self.policies.clone(),
            anchor: self.anchor.clone(),
            folders: Mutex::new(lock(&self.folders).clone()),
            has_files: self.has_files,
        }
    }

    /// The verdict if a person may add to the grant. None unless the grant alone refuses, and only by lacking a rule.
    pub fn check_beyond_grant(&self, tool: ToolTraits<'_>, needs: &[Need], refused: &Verdict) -> Option<Verdict> {
        let only_lacks_rule = |objection: &Objection| objection.layer == Layer::Grant && objection.rule.is_none();
        // Other tools, such as those that start skills, were not set up for a frame that lacks them.
        // A skill that lists its commands' hosts and secrets may ask for those alone.
        let is_at_hand = |need: &Need| {
            (tool.is_in_workspace && need.access.reach().is_none()) || matches!(need.access, Access::Host(..))
        };
        let names_something = needs.iter().any(|need| !matches!(need.access, Access::Call) && is_at_hand(need));
        if refused.decision != Decision::Deny || !refused.objections.iter().all(only_lacks_rule) || !names_something {
            return None;
        }
        let as_question = |objection: &Objection| Objection { decision: Decision::Ask, ..objection.clone() };
        let mut objections: Vec<_> = refused.objections.iter().map(as_question).collect();
        objections.extend(needs.iter().flat_map(|need| self.restrictions(tool, need)));
        objections.extend(self.against_defaults(tool, needs));
        Some(objections.into())
    }

    /// The rules that would lift these objections, for this call and for others like it.
    pub fn suggest(&self, tool: &str, needs: &[Need], objections: &[Objection]) -> Option<SuggestedRules> {
        let need_of = |subject: &str| needs.iter().find(|need| need.rule(tool, self.anchor()) == subject);
        SuggestedRules::against(objections, &self.skill, need_of)
    }

    /// Whether some call of the tool with this name could run.
    pub fn offers(&self, tool: &str) -> bool {
        let opens = |rule: &Rule| rule.offers(tool) || (tool == ACTIVATE_SKILL && rule.names("Skill"));
        self.grant.offers(tool, self.has_files) && self.policies_leave_open(tool, opens)
    }

    /// Like [`Self::offers`], but rules for related tools count too: denying `write` denies `edit`.
    pub fn could_run(&self, tool: ToolTraits<'_>) -> bool {
        self.offers(tool.name) && !self.denials().any(|rule| rule.pattern().is_none() && is_related(rule, tool))
    }

    /// The `deny` rule whose pattern names this skill, if there is one.
    pub fn denial_by_name(&self, skill: &str) -> Option<&Rule> {
        let need = Need::incidental(Access::Skill(skill.into()));
        let mut with_patterns = self.denials().filter(|rule| rule.pattern().is_some());
        with_patterns.find(|rule| rule.restricts(ToolTraits::named("Skill"), &need, None) == Match::Yes)
    }

    /// Why the policies refuse the skill with these needs to a person, whom no grant binds.
    pub fn denial_of_skill(&self, needs: &[Need]) -> Option<Objection> {
        let tool = ToolTraits::named("Skill");
        let by_rules = needs.iter().flat_map(|need| self.restrictions(tool, need));
        let mut all = by_rules.chain(self.against_defaults(tool, needs));
        all.find(|objection| objection.decision == Decision::Deny && objection.layer != Layer::Grant)
    }

    /// Whether some tool of this MCP server could run, so that it is worth starting.
    pub fn reaches(&self, server: &str) -> bool {
        self.grant.reaches(server) && self.policies_leave_open(&format!("mcp__{server}__"), |rule| rule.reaches(server))
    }

    fn policies_leave_open(&self, tool: &str, fits: impl Fn(&Rule) -> bool) -> bool {
        self.policies.iter().all(|(_, policy)| {
            let closed = policy.deny.iter().any(|rule| rule.names(tool) && rule.pattern().is_none());
            !closed && (policy.default != Some(Decision::Deny) || policy.allow.iter().chain(&policy.ask).any(&fits))
        })
    }

    /// What the policies decide for a call that none of their patterns matches, and those patterns.
    pub fn policy_summary(&self, tool: ToolTraits<'_>) -> (Decision, Vec<String>) {
        let mut decision = Verdict::from(self.against_defaults(tool, &[Need::required(Access::Call)])).decision;
        let mut patterns = Vec::new();
        for (_, policy) in &self.policies {
            for (verb, rules) in [("deny", &policy.deny), ("ask", &policy.ask), ("allow", &policy.allow)] {
                let applies = |rule: &&Rule| rule.offers(tool.name) || (verb != "allow" && is_related(rule, tool));
                for rule in rules.iter().filter(applies) {
                    if rule.pattern().is_some() {
                        patterns.push(format!("{verb} {rule}"));
                    } else if verb == "ask" {
                        decision = decision.max(Decision::Ask);
                    }
                }
            }
        }
        (decision, patterns)
    }

    /// Whether the operator's `allow` rules spell out a protected name or a host, and so open it.
    pub fn opens(&self, tool: ToolTraits<'_>, need: &Need, name: &str) -> bool {
        let opens = |rule: &Rule| rule.restricts(tool, need, self.anchor()) == Match::Yes && rule.spells(name, need);
        self.operator_rules().any(opens)
    }

    /// The path patterns that close something, whatever the tool.
    pub fn closing_patterns(&self) -> impl Iterator<Item = &str> {
        let closing = self.policies.iter().flat_map(|(_, policy)| policy.deny.iter().chain(&policy.ask));
        closing.chain(self.grant.exclusions()).filter_map(Rule::path_pattern)
    }

    /// The path patterns that may open something.
    pub fn opening_patterns(&self) -> impl Iterator<Item = &str> {
        self.operator_rules().filter_map(Rule::path_pattern)
    }

    /// The objections of `disallowedTools`, of `deny` and `ask` rules, and of protected paths.
    pub fn restrictions(&self, tool: ToolTraits<'_>, need: &Need) -> Vec<Objection> {
        let mut found = Vec::new();
        if let Some(rule) = self.grant.excluded_by(tool, need, self.anchor()) {
            let reason = |_: &str| format!("skill '{}' runs with {rule} disallowed", self.skill);
            found.push(self.objection(Layer::Grant, Decision::Deny, tool.name, need, reason).by(rule));
        }
        for (layer, policy) in &self.policies {
            let denials = policy.deny.iter().map(|rule| (rule, Decision::Deny, "deny"));
            let questions = policy.ask.iter().map(|rule| (rule, Decision::Ask, "ask"));
            for (rule, decision, verb) in denials.chain(questions) {
                let (decision, how) = match rule.restricts(tool, need, self.anchor()) {
                    Match::No => continue,
                    Match::Maybe => (Decision::Ask, "may match, as the line does not show what it runs,"),
                    Match::Yes => (decision, "matches"),
                };
                let reason = |subject: &str| format!("the {verb} rule {rule} {how} {subject}");
                found.push(self.objection(*layer, decision, tool.name, need, reason).by(rule));
            }
        }
        let Some(place) = need.place() else { return found };
        if !place.is_dir && searches_files(tool.name) {
            found.extend(self.against_read_lists(tool.name, need, place));
        }
        if let Some(name) = place.protected.as_ref().filter(|name| !self.opens(tool, need, name)) {
            let reason = |_: &str| format!("{name} is a protected path");
            let objection = self.objection(Layer::Workspace, Decision::Ask, tool.name, need, reason);
            // The rule has to spell the protected name, which may be that of a link to the file.
            let named = need.by_path_with(name).rule(tool.name, self.anchor());
            found.push(Objection { remedy: Some(format!("--allow {}", quoted(&named))), ..objection });
        }
        found
    }

    fn against_broad_rules(&self, tool: ToolTraits<'_>, need: &Need) -> Option<Objection> {
        let (Weight::ByName(why), Access::Text(name)) = (need.weight, &need.access) else { return None };
        if self.operator_rules().any(|rule| rule.names(tool.name) && rule.pattern() == Some(name)) {
            return None;
        }
        let reason = |subject: &str| format!("{subject} {why}");
        Some(self.objection(Layer::Workspace, Decision::Ask, tool.name, need, reason).lifted_by("--allow", ""))
    }

    /// An allow-list of paths to read holds for the tools that search, too.
    fn against_read_lists(&self, tool: &str, need: &Need, place: &Place) -> Vec<Objection> {
        let mut found = Vec::new();
        for (layer, policy) in self.policies.iter().filter(|(_, policy)| policy.default == Some(Decision::Deny)) {
            let mut listed = policy.allow.iter().filter(|rule| rule.names("read")).peekable();
            let permits = |rule: &Rule| rule.permits(ToolTraits::named("read"), need, self.anchor());
            if listed.peek().is_some() && !listed.any(permits) {
                let path = place.real.display();
                let reason = |_: &str| format!("no rule allows reading {path}, and the default is deny");
                found.push(self.objection(*layer, Decision::Deny, tool, need, reason));
            }
        }
        found
    }

    fn against_grant(&self, tool: ToolTraits<'_>, needs: &[Need], declared: bool) -> Vec<Objection> {
        let refuses = |need: &Need| self.grant.refuses(tool, need, declared, self.anchor());
        let object = |need: &Need| {
            if refuses(need) == Some(Layer::Direct) {
                let reason = |subject: &str| format!("no direct rule permits {subject}");
                return self
                    .objection(Layer::Direct, Decision::Deny, tool.name, need, reason)
                    .lifted_by("--direct", "");
            }
            let granted = self.granted_patterns(tool.name);
            let reason = |subject: &str| format!("skill '{}' does not declare {subject}{granted}", self.skill);
            let objection = self.objection(Layer::Grant, Decision::Deny, tool.name, need, reason);
            objection.lifted_by("--grant", &format!("{}=", self.skill))
        };
        unpermitted(needs, |need| refuses(need).is_none()).into_iter().map(object).collect()
    }

    /// The model is not shown a grant's patterns, so a refusal is where it learns what would pass.
    fn granted_patterns(&self, tool: &str) -> String {
        let rules = self.grant.heritable().into_iter().filter(|rule| rule.names(tool) && rule.pattern().is_some());
        let list = rules.map(|rule| rule.to_string()).collect::<Vec<_>>().join(", ");
        if list.is_empty() { list } else { format!(", only {}", clip(&list, 600)) }
    }

    /// A redirection is left out: a bare rule for the shell lets it through, and the sandbox then holds it.
    fn against_workspace(&self, tool: &str, needs: &[Need]) -> Vec<Objection> {
        let mut found = Vec::new();
        for need in needs.iter().filter(|need| need.weight != Weight::Redirection) {
            let Some(place) = self.outside(need) else { continue };
            let reason = |_: &str| format!("{} is outside the workspace", place.real.display());
            let objection = self.objection(Layer::Workspace, Decision::Deny, tool, need, reason);
            found.push(Objection { remedy: Some(add_dir(place)), ..objection });
        }
        found
    }

    /// No path rule alone can permit a redirection that leaves the workspace, so its remedy adds the folder too.
    fn suggest_add_dir(&self, tool: &str, needs: &[Need], objections: &mut [Objection]) {
        for need in needs.iter().filter(|need| need.weight == Weight::Redirection) {
            let Some(place) = self.outside(need) else { continue };
            let subject = need.rule(tool, self.anchor());
            for objection in objections.iter_mut().filter(|objection| objection.subject == subject) {
                objection.remedy = objection.remedy.take().map(|remedy| format!("{} {remedy}", add_dir(place)));
            }
        }
    }

    /// The need's place, if that is outside the workspace. A skill may read its own folder wherever that is.
    fn outside<'a>(&self, need: &'a Need) -> Option<&'a Place> {
        let place = need.place().filter(|place| place.anchors.root_of(&place.real).is_none())?;
        let is_in_skill = lock(&self.folders).iter().any(|folder| place.real.starts_with(folder));
        if is_in_skill && matches!(need.access, Access::Read(_)) { None } else { Some(place) }
    }

    /// The objections to the needs that no rule of a policy matches.
    pub(super) fn against_defaults(&self, tool: ToolTraits<'_>, needs: &[Need]) -> Vec<Objection> {
        let mut found = Vec::new();
        let mut object = |layer, decision, missing: Vec<&Need>| {
            let default = if decision == Decision::Ask { "ask" } else { "deny" };
            let reason = |subject: &str| format!("no rule allows {subject}, and the default is {default}");
            for need in missing {
                let objection = self.objection(layer, decision, tool.name, need, reason);
                found.push(if layer == Layer::Policy { objection.lifted_by("--allow", "") } else { objection });
            }
        };
        let permits = |rule: &Rule, need: &Need| rule.permits(tool, need, self.anchor());
        let mut tool_asks = tool.needs_confirmation;
        for (layer, policy) in &self.policies {
            let Some(default) = policy.default else { continue };
            // The operator's default replaces the tool's own.
            tool_asks &= layer.only_narrows();
            if default != Decision::Allow {
                let is_listed = |need: &Need| policy.allow.iter().chain(&policy.ask).any(|rule| permits(rule, need));
                object(*layer, default, unpermitted(needs, is_listed));
            }
        }
        if tool_asks {
            let only_reads_inside = |need: &Need| {
                tool.name != "read" && need.judged_as(tool.name) == "read" && self.outside(need).is_none()
            };
            let is_allowed = |need: &Need| self.operator_rules().any(|rule| permits(rule, need));
            let missing = unpermitted(needs, |need| need.only_looks || only_reads_inside(need) || is_allowed(need));
            object(Layer::Policy, Decision::Ask, missing);
        }
        found
    }

    fn denials(&self) -> impl Iterator<Item = &Rule> {
        self.policies.iter().flat_map(|(_, policy)| &policy.deny)
    }

    /// The `allow` rules that can widen.
    pub(super) fn operator_rules(&self) -> impl Iterator<Item = &Rule> {
        self.policies.iter().filter(|(layer, _)| !layer.only_narrows()).flat_map(|(_, policy)| &policy.allow)
    }

    fn anchor(&self) -> Option<&Path> {
        self.anchor.as_deref()
    }

    pub(super) fn objection(
        &self,
        layer: Layer,
        decision: Decision,
        tool: &str,
        need: &Need,
        reason: impl Fn(&str) -> String,
    ) -> Objection {
        let subject = need.rule(tool, self.anchor());
        let reason = match &need.access {
            Access::Opaque(code) => reason(&format!("`{code}`")),
            _ => reason(&subject),
        };
        Objection { layer, decision, reason, subject, rule: None, remedy: None }
    }
}

fn is_related(rule: &Rule, tool: ToolTraits<'_>) -> bool {
    tool.is_in_workspace && rule.reaches_file_tool(tool.name)
}

impl Objection {
    fn by(self, rule: &Rule) -> Self {
        Self { rule: Some(rule.to_string()), ..self }
    }

    pub(super) fn lifted_by(self, option: &str, prefix: &str) -> Self {
        Self { remedy: Some(format!("{option} {}", quoted(&format!("{prefix}{}", self.subject)))), ..self }
    }
}

fn add_dir(place: &Place) -> String {
    let folder = if place.is_dir { &place.real } else { place.real.parent().unwrap_or(&place.real) };
    format!("--add-dir {}", quoted(&folder.to_string_lossy()))
}

pub(super) fn quoted(text: &str) -> String {
    shlex::try_quote(&text.replace('\0', "")).unwrap_or_default().into_owned()
}
