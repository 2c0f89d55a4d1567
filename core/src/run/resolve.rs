//! Follows `requires` and `delegates` and checks every name, before any model call.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Value;

use super::{Fault, Faults, Setting, Tree};
use crate::permission::{Rule, canonical_tool_name, escaped, takes_paths};
use crate::skill::Entry;
use crate::{Kind, Skill, SkillDefinition, did_you_mean};

/// How deep prerequisites may nest.
const MAX_REQUIRES_DEPTH: usize = 64;

/// The skills of one frame, resolved.
#[derive(Clone)]
pub(crate) struct Plan {
    /// The active skills, each after its prerequisites.
    pub parts: Vec<Arc<Entry>>,
    /// All of them as one.
    pub whole: Arc<Entry>,
    pub delegates: Vec<Arc<Entry>>,
}

impl Tree {
    /// Plans a frame of the named skills, and checks all that it can reach through delegates.
    pub fn resolve(
        &self,
        names: &[String],
        delegates: &[String],
        output_schema: Option<Value>,
        setting: &Setting,
    ) -> Result<Plan, Faults> {
        let mut resolver = Resolver { tree: self, faults: Vec::new() };
        let plan = resolver.plan(names, delegates, output_schema, setting);
        let mut seen = HashSet::new();
        let mut waiting: Vec<_> = plan.delegates.iter().map(|entry| (entry.clone(), setting.clone())).collect();
        while let Some((entry, caller)) = waiting.pop() {
            let setting = caller.for_delegate(self, &entry.skill.name);
            if seen.insert((Arc::as_ptr(&entry), Arc::as_ptr(&setting.tools))) {
                let child = resolver.plan(std::slice::from_ref(&entry.skill.name), &[], None, &setting);
                waiting.extend(child.delegates.into_iter().map(|entry| (entry, setting.clone())));
            }
        }
        Faults::unless_empty(resolver.faults).map(|()| plan)
    }

    /// A skill after its prerequisites, for joining a frame that is already at work.
    pub fn with_prerequisites(&self, name: &str) -> Result<Vec<Arc<Entry>>, Faults> {
        let (mut resolver, mut parts) = (Resolver { tree: self, faults: Vec::new() }, Vec::new());
        resolver.gather(name, None, &mut Vec::new(), &mut parts);
        Faults::unless_empty(resolver.faults).map(|()| parts)
    }

    /// A skill's declared and disallowed rules. An allowed rule that cannot be read grants nothing.
    pub fn rules_of<'a>(&self, entry: &'a Entry) -> &'a (Vec<Rule>, Vec<Rule>) {
        entry.rules.get_or_init(|| {
            let folders =
                [("${CLAUDE_SKILL_DIR}", &entry.skill.folder), ("${CLAUDE_PLUGIN_ROOT}", &entry.skill.plugin_root)];
            let known = folders.iter().filter_map(|(name, folder)| Some((name, folder.as_ref()?.to_str()?)));
            let filled = |text: &String| {
                let is_path = || takes_paths(canonical_tool_name(text.split('(').next().unwrap_or_default().trim()));
                known.clone().fold(text.clone(), |text, (name, folder)| match text.contains(*name) {
                    // An absolute pattern starts with two slashes.
                    true if is_path() => text.replace(name, &format!("/{}", escaped(folder))),
                    true if !folder.contains('*') => text.replace(name, folder),
                    _ => text,
                })
            };
            let read = |text: &String| self.shared.unaliased(filled(text).parse().ok()?).ok();
            let declared = entry.skill.tools.iter().chain(&entry.skill.allowed_tools).flatten();
            (declared.filter_map(read).collect(), entry.skill.disallowed_tools.iter().filter_map(read).collect())
        })
    }

    /// The names in a skill's `tools` that none of the `known` tools has.
    pub(super) fn missing_tools<'a>(&self, entry: &Entry, known: impl Iterator<Item = &'a str> + Clone) -> Vec<Fault> {
        let (rules, names) = (&self.rules_of(entry).0, entry.skill.tools.as_deref().unwrap_or_default());
        let exists = |rule: &Rule| known.clone().any(|tool| rule.names(tool));
        if rules.len() >= names.len() && entry.skill.allowed_tools.is_none() && rules.iter().all(exists) {
            return Vec::new();
        }
        let problem = |name: &String| match name.parse().and_then(|rule| self.shared.unaliased(rule)) {
            Ok(rule) if exists(&rule) => None,
            Ok(_) => Some(format!(
                "no tool is named '{name}'.{} Correct it, or register the tool.",
                did_you_mean(name, known.clone())
            )),
            Err(error) => Some(error.to_string()),
        };
        names
            .iter()
            .filter_map(|name| Some(Fault::in_field(&entry.skill, "tools", problem(name)?).about(name)))
            .collect()
    }
}

struct Resolver<'a> {
    tree: &'a Tree,
    faults: Vec<Fault>,
}

impl Resolver<'_> {
    fn plan(
        &mut self,
        names: &[String],
        more_delegates: &[String],
        output_schema: Option<Value>,
        setting: &Setting,
    ) -> Plan {
        let mut parts = Vec::new();
        for name in names {
            let first = parts.len();
            self.gather(name, None, &mut Vec::new(), &mut parts);
            self.check_hooks(&parts[first..]);
        }
        let personas: Vec<_> = parts.iter().filter(|part| part.skill.kind == Kind::Persona).collect();
        if let [first, second, ..] = personas[..] {
            let message =
                format!("'{}' is a persona too, and a frame has one: make either an instruction", first.skill.name);
            self.faults.push(Fault::in_field(&second.skill, "kind", message));
        }
        let mut delegates = Vec::new();
        let declared = parts.iter().flat_map(|part| part.skill.delegates.iter().map(|name| (name, Some(&*part.skill))));
        for (name, holder) in declared.chain(more_delegates.iter().map(|name| (name, None))) {
            let found = self.find(name, holder.map(|skill| (skill, "delegates")));
            delegates.extend(found.filter(|entry| !delegates.iter().any(|known| Arc::ptr_eq(known, entry))));
        }
        parts.iter().for_each(|part| self.check(part, &parts, setting));
        let whole = match (&parts[..], output_schema) {
            ([only], None) => only.clone(),
            (_, output_schema) => {
                let name = if names.is_empty() { setting.unnamed.into() } else { names.join("+") };
                let mut whole = SkillDefinition::compose(name, parts.iter().map(|part| &part.skill.definition));
                whole.output_schema = output_schema.or(whole.output_schema);
                Arc::new(Entry::new(whole.into()))
            }
        };
        if let Some(Err(problem)) = whole.skill.output_schema.as_ref().map(|schema| whole.output_schema.compile(schema))
        {
            self.faults.push(Fault::in_field(&whole.skill, "outputSchema", problem));
        }
        Plan { parts, whole, delegates }
    }

    fn find(&mut self, name: &str, named_by: Option<(&Skill, &'static str)>) -> Option<Arc<Entry>> {
        let found = self.tree.skill(name);
        if found.is_none() && !(self.tree.replaying && named_by.is_some()) {
            let skills = self.tree.skills();
            let hint = did_you_mean(name, skills.iter().map(|entry| entry.skill.name.as_str()));
            let message = format!("no skill is named '{name}'.{hint} Correct the name, or add the skill.");
            self.faults.push(
                named_by.map_or(message.clone().into(), |(skill, field)| {
                    Fault::in_field(skill, field, &message).about(name)
                }),
            );
        }
        found
    }

    fn gather(&mut self, name: &str, needed_by: Option<&Skill>, trail: &mut Vec<String>, parts: &mut Vec<Arc<Entry>>) {
        if let Some(skill) = needed_by {
            let optional = skill.preloads.iter().any(|listed| listed == name);
            let circular = trail.iter().any(|earlier| earlier == name);
            if optional && (circular || self.tree.skill(name).is_none()) {
                return;
            }
            if circular || trail.len() > MAX_REQUIRES_DEPTH {
                let kind =
                    if circular { "form a cycle".into() } else { format!("nest over {MAX_REQUIRES_DEPTH} deep") };
                let message = format!("prerequisites {kind}: {} → {name}. Remove one of them.", trail.join(" → "));
                return self.faults.push(Fault::in_field(skill, "requires", message));
            }
        }
        if parts.iter().any(|part| part.skill.name == name) {
            return;
        }
        let Some(entry) = self.find(name, needed_by.map(|skill| (skill, "requires"))) else { return };
        trail.push(name.into());
        entry.skill.requires.iter().for_each(|name| self.gather(name, Some(&entry.skill), trail, parts));
        trail.pop();
        parts.push(entry);
    }

    fn check(&mut self, entry: &Entry, parts: &[Arc<Entry>], setting: &Setting) {
        let skill = &entry.skill;
        self.faults.extend(Faults::of_definition(skill));
        if self.tree.rules_of(entry).1.len() < skill.disallowed_tools.len() {
            let errors = skill.disallowed_tools.iter().filter_map(|rule| rule.parse::<Rule>().err());
            self.faults.extend(errors.map(|error| Fault::in_field(skill, "disallowedTools", error)));
        }
        // Tools that a hook or a server brings are known, and checked, when the frame starts.
        if !self.tree.replaying && !self.tree.awaits_tools(entry, parts) {
            self.faults.extend(self.tree.missing_tools(entry, setting.tools.iter().map(|tool| tool.name())));
        }
    }

    /// `parts` ends with the skill that brought the others in. It would get their hooks' tools, so it must be named too.
    fn check_hooks(&mut self, parts: &[Arc<Entry>]) {
        let Some(active) = parts.last().filter(|_| !self.tree.replaying) else { return };
        for part in parts {
            let Some(name) = &part.skill.on_activate else { continue };
            let problem = match self.tree.shared.hooks.get(name) {
                None => format!("no hook is named '{name}'. Register it, or remove the field."),
                Some(hook) => match [part, active].into_iter().find(|entry| !hook.serves(entry)) {
                    Some(other) => {
                        format!("the hook '{name}' is not registered for this '{}' skill.", other.skill.name)
                    }
                    None => continue,
                },
            };
            self.faults.push(Fault::in_field(&part.skill, "onActivate", problem));
        }
    }
}
