use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::command::Match;
use super::need::{Weight, unpermitted};
use super::{Access, Decision, Grant, Layer, Need, Objection, Place, Policy, Rule, Verdict};
use crate::{Tool, lock};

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
    pub fn check(&self, tool: &Tool, needs: &[Need], declared: bool) -> Verdict {
        let mut objections = self.against_grant(tool.name(), needs, declared);
        objections.extend(needs.iter().flat_map(|need| self.restrictions(tool.name(), need)));
        objections.extend(self.defaults(tool, needs));
        // No rule for a path can permit a redirection that leaves the workspace.
        for need in needs.iter().filter(|need| need.weight == Weight::Redirection && self.is_outside(need)) {
            let subject = need.rule(tool.name(), self.anchor());
            for remedy in objections
                .iter_mut()
                .filter(|objection| objection.subject == subject)
                .flat_map(|objection| &mut objection.remedy)
            {
                *remedy = format!("{} {remedy}", need.place().map(add_dir).unwrap_or_default());
            }
        }
        objections.into()
    }

    /// Whether some call of the tool could run.
    pub fn offers(&self, tool: &str) -> bool {
        self.grant.offers(tool, self.has_files) && self.policies_leave_open(tool, |rule| rule.offers(tool))
    }

    /// The same for a tool that is at hand, which the rules of its kin may close: denying `write` denies `edit`.
    pub fn could_run(&self, tool: &Tool) -> bool {
        let mut denials = self.policies.iter().flat_map(|(_, policy)| &policy.deny);
        self.offers(tool.name()) && !denials.any(|rule| rule.pattern().is_none() && is_kin(rule, tool))
    }

    /// The `deny` rule whose pattern names this skill, if there is one.
    pub fn denial_by_name(&self, skill: &str) -> Option<&Rule> {
        let (need, denials) =
            (Need::incidental(Access::Skill(skill.into())), self.policies.iter().flat_map(|(_, policy)| &policy.deny));
        denials.filter(|rule| rule.pattern().is_some()).find(|rule| rule.restricts("Skill", &need, None) == Match::Yes)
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

    /// What the policies say of a tool where none of their patterns matches, and those patterns.
    pub fn stance(&self, tool: &Tool) -> (Decision, Vec<String>) {
        let lists = self.policies.iter().flat_map(|(_, p)| [("deny", &p.deny), ("ask", &p.ask), ("allow", &p.allow)]);
        let rules = lists.flat_map(|(verb, rules)| rules.iter().map(move |rule| (verb, rule)));
        let about_tool =
            rules.filter(|(verb, rule)| rule.offers(tool.name()) || (*verb != "allow" && is_kin(rule, tool)));
        let asked = about_tool.clone().any(|(verb, rule)| verb == "ask" && rule.pattern().is_none());
        let by_default = Verdict::from(self.defaults(tool, &[Need::required(Access::Call)])).decision;
        let patterns =
            about_tool.filter(|(_, rule)| rule.pattern().is_some()).map(|(verb, rule)| format!("{verb} {rule}"));
        (by_default.max(if asked { Decision::Ask } else { Decision::Allow }), patterns.collect())
    }

    /// Whether the operator's `allow` rules spell out a protected name or a host, and so open it.
    pub fn opens(&self, tool: &str, need: &Need, name: &str) -> bool {
        self.operator_rules().any(|rule| rule.spells(name) && rule.restricts(tool, need, self.anchor()) == Match::Yes)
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

    /// The objections of `deny` and `ask` rules, the workspace's bounds and protected paths.
    pub fn restrictions(&self, tool: &str, need: &Need) -> Vec<Objection> {
        let mut found = Vec::new();
        if let Some(rule) = self.grant.excluded_by(tool, need, self.anchor()) {
            let reason = |_: &str| format!("skill '{}' runs with {rule} disallowed", self.skill);
            found.push(self.objection(Layer::Grant, Decision::Deny, tool, need, reason).by(rule));
        }
        for (layer, policy) in &self.policies {
            for (rules, decision, verb) in [(&policy.deny, Decision::Deny, "deny"), (&policy.ask, Decision::Ask, "ask")]
            {
                for rule in rules {
                    let (decision, how) = match rule.restricts(tool, need, self.anchor()) {
                        Match::No => continue,
                        Match::Maybe => (Decision::Ask, "may match, as the line does not show what it runs,"),
                        Match::Yes => (decision, "matches"),
                    };
                    let reason = |subject: &str| format!("the {verb} rule {rule} {how} {subject}");
                    found.push(self.objection(*layer, decision, tool, need, reason).by(rule));
                }
            }
        }
        let Some(place) = need.place() else { return found };
        // An allow-list of paths to read holds for the tools that search, too.
        let searched = !place.is_dir && matches!(tool, "grep" | "glob" | "ls");
        for (layer, policy) in
            self.policies.iter().filter(|(_, policy)| searched && policy.default == Some(Decision::Deny))
        {
            let mut listed = policy.allow.iter().filter(|rule| rule.names("read")).peekable();
            if listed.peek().is_some() && !listed.any(|rule| rule.permits("read", need, self.anchor())) {
                let reason =
                    |_: &str| format!("no rule allows reading {}, and the default is deny", place.real.display());
                found.push(self.objection(*layer, Decision::Deny, tool, need, reason));
            }
        }
        if let Some(name) = place.protected.as_ref().filter(|name| !self.opens(tool, need, name)) {
            let reason = |_: &str| format!("{name} is a protected path");
            found.push(self.objection(Layer::Workspace, Decision::Ask, tool, need, reason).lifted_by("--allow", ""));
        }
        found
    }

    fn against_grant(&self, tool: &str, needs: &[Need], declared: bool) -> Vec<Objection> {
        let refuses = |need: &Need| self.grant.refuses(tool, need, declared, self.anchor());
        let missing = unpermitted(needs, |need| refuses(need).is_none());
        let ungranted = missing.into_iter().map(|need| match refuses(need) {
            Some(Layer::Direct) => {
                let reason = |subject: &str| format!("no direct rule permits {subject}");
                self.objection(Layer::Direct, Decision::Deny, tool, need, reason).lifted_by("--direct", "")
            }
            _ => {
                // The model is not shown a grant's patterns, so this is where it learns what would pass.
                let held =
                    self.grant.heritable().into_iter().filter(|rule| rule.names(tool) && rule.pattern().is_some());
                let held = held.map(|rule| rule.to_string()).collect::<Vec<_>>().join(", ");
                let only = if held.is_empty() { held } else { format!(", only {}", crate::clip(&held, 600)) };
                let reason = |subject: &str| format!("skill '{}' does not declare {subject}{only}", self.skill);
                let objection = self.objection(Layer::Grant, Decision::Deny, tool, need, reason);
                objection.lifted_by("--grant", &format!("{}=", self.skill))
            }
        });
        // The sandbox holds a redirection that a bare rule for the shell lets through.
        let outside = needs.iter().filter(|need| need.weight != Weight::Redirection).filter_map(|need| {
            let place = need.place().filter(|_| self.is_outside(need))?;
            let reason = |_: &str| format!("{} is outside the workspace", place.real.display());
            let remedy = Some(add_dir(place));
            Some(Objection { remedy, ..self.objection(Layer::Workspace, Decision::Deny, tool, need, reason) })
        });
        ungranted.chain(outside).collect()
    }

    fn is_outside(&self, need: &Need) -> bool {
        need.place().is_some_and(|place| {
            let in_skill = || lock(&self.folders).iter().any(|folder| place.real.starts_with(folder));
            place.anchors.root_of(&place.real).is_none() && !(matches!(need.access, Access::Read(_)) && in_skill())
        })
    }

    /// The objections to what no rule of a policy speaks of.
    fn defaults(&self, tool: &Tool, needs: &[Need]) -> Vec<Objection> {
        let (name, mut found) = (tool.name(), Vec::new());
        let mut object = |layer, decision, missing: Vec<&Need>| {
            let default = if decision == Decision::Ask { "ask" } else { "deny" };
            let reason = |subject: &str| format!("no rule allows {subject}, and the default is {default}");
            let objections = missing.into_iter().map(|need| self.objection(layer, decision, name, need, reason));
            found.extend(objections.map(|o| if layer == Layer::Policy { o.lifted_by("--allow", "") } else { o }));
        };
        let mut tool_decides = tool.asks();
        for (layer, policy) in &self.policies {
            let Some(default) = policy.default else { continue };
            tool_decides &= *layer == Layer::Delegate;
            if default != Decision::Allow {
                let listed =
                    |need: &Need| policy.allow.iter().chain(&policy.ask).any(|r| r.permits(name, need, self.anchor()));
                object(*layer, default, unpermitted(needs, listed));
            }
        }
        if tool_decides {
            let reads_inside = |need: &Need| need.judged_as(name) == "read" && name != "read" && !self.is_outside(need);
            let allowed = |need: &Need| self.operator_rules().any(|rule| rule.permits(name, need, self.anchor()));
            object(Layer::Policy, Decision::Ask, unpermitted(needs, |need| reads_inside(need) || allowed(need)));
        }
        found
    }

    /// The `allow` rules that can widen: a delegate's settings only ever narrow.
    fn operator_rules(&self) -> impl Iterator<Item = &Rule> {
        self.policies.iter().filter(|(layer, _)| *layer != Layer::Delegate).flat_map(|(_, policy)| &policy.allow)
    }

    fn anchor(&self) -> Option<&Path> {
        self.anchor.as_deref()
    }

    fn objection(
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

fn is_kin(rule: &Rule, tool: &Tool) -> bool {
    tool.workspace().is_some() && rule.reaches_file_tool(tool.name())
}

impl Objection {
    fn by(self, rule: &Rule) -> Self {
        Self { rule: Some(rule.to_string()), ..self }
    }

    fn lifted_by(self, option: &str, prefix: &str) -> Self {
        Self { remedy: Some(format!("{option} {}", quoted(&format!("{prefix}{}", self.subject)))), ..self }
    }
}

fn add_dir(place: &Place) -> String {
    let folder = if place.is_dir { &place.real } else { place.real.parent().unwrap_or(&place.real) };
    format!("--add-dir {}", quoted(&folder.to_string_lossy()))
}

fn quoted(text: &str) -> String {
    shlex::try_quote(&text.replace('\0', "")).unwrap_or_default().into_owned()
}
