//! Follows `requires`, `delegates` and `handoffs`, and checks every name, before any model call.

use std::collections::HashSet;
use std::fmt::Display;
use std::slice;
use std::sync::Arc;

use serde_json::Value;

use super::{CatalogEntry, FrameEnv, Planner};
use crate::error::{Fault, Faults};
use crate::helpers::did_you_mean;
use crate::permission::Rule;
use crate::skill::{Kind, Skill, SkillDefinition};
use crate::tool::Tool;

/// How deep prerequisites may nest.
const MAX_REQUIRES_DEPTH: usize = 64;

/// The skills of one frame.
#[derive(Clone)]
pub(crate) struct ActiveSkills {
    /// The active skills, each after its prerequisites.
    pub parts: Vec<Arc<CatalogEntry>>,
    /// All of them composed into one.
    pub whole: Arc<CatalogEntry>,
    pub delegates: Vec<Arc<CatalogEntry>>,
    pub handoffs: Vec<Arc<CatalogEntry>>,
    has_given_schema: bool,
    /// How many `parts` came with a slash command. They follow those that are in the system prompt.
    pub invoked: usize,
    /// How many `parts` were activated while the frame worked. They come last.
    joined: usize,
}

impl ActiveSkills {
    /// The skills whose text is in the system prompt.
    pub fn standing(&self) -> &[Arc<CatalogEntry>] {
        &self.parts[..self.parts.len() - self.invoked - self.joined]
    }

    /// The skills that the frame began with, those of a slash command included.
    pub fn original(&self) -> &[Arc<CatalogEntry>] {
        &self.parts[..self.parts.len() - self.joined]
    }

    /// The skills that were activated since.
    pub fn activated(&self) -> &[Arc<CatalogEntry>] {
        &self.parts[self.parts.len() - self.joined..]
    }

    pub fn has(&self, entry: &CatalogEntry) -> bool {
        self.parts.iter().any(|part| part.skill.name == entry.skill.name)
    }

    /// These skills, followed by the parts and the delegates of the others that they lack.
    pub(super) fn joined_by(&self, others: &[Self]) -> Self {
        let united = |list: fn(&Self) -> &Vec<Arc<CatalogEntry>>| {
            let mut names = HashSet::new();
            let all = [self].into_iter().chain(others).flat_map(list);
            all.filter(|entry| names.insert(&entry.skill.name)).cloned().collect::<Vec<_>>()
        };
        let parts = united(|skills| &skills.parts);
        let joined = self.joined + parts.len() - self.parts.len();
        Self { parts, joined, delegates: united(|skills| &skills.delegates), ..self.clone() }
    }

    /// The output schema, if it comes from whoever started the frame and not from a skill.
    pub fn given_schema(&self) -> Option<&Value> {
        self.whole.skill.output_schema.as_ref().filter(|_| self.has_given_schema)
    }

    /// The delegates, and the skills that the frame may hand off to.
    pub fn reached(&self) -> impl Iterator<Item = &Arc<CatalogEntry>> {
        self.delegates.iter().chain(&self.handoffs)
    }
}

impl Planner {
    /// Resolves the skills of a frame, and checks all that it can reach through delegates.
    pub fn resolve(
        &self,
        names: &[String],
        more_delegates: &[String],
        output_schema: Option<Value>,
        env: &FrameEnv,
    ) -> Result<ActiveSkills, Faults> {
        let mut resolver = Resolver { planner: self, faults: Vec::new() };
        let skills = resolver.frame(names, more_delegates, output_schema, env);
        let mut seen = HashSet::new();
        let mut waiting: Vec<_> = skills.reached().map(|entry| (entry.clone(), env.clone())).collect();
        while let Some((entry, parent_env)) = waiting.pop() {
            let env = parent_env.for_child(self, &entry.skill.name);
            if seen.insert((Arc::as_ptr(&entry), Arc::as_ptr(&env.tools))) {
                let child = resolver.frame(slice::from_ref(&entry.skill.name), &[], None, &env);
                waiting.extend(child.reached().map(|entry| (entry.clone(), env.clone())));
            }
        }
        Faults::unless_empty(resolver.faults)?;
        Ok(skills)
    }

    /// A skill after its prerequisites.
    pub fn with_prerequisites(&self, name: &str) -> Result<Vec<Arc<CatalogEntry>>, Faults> {
        let mut resolver = Resolver { planner: self, faults: Vec::new() };
        let mut parts = Vec::new();
        resolver.gather(name, None, &mut Vec::new(), &mut parts);
        Faults::unless_empty(resolver.faults)?;
        Ok(parts)
    }

    /// Whether a skill's `tools` may name some that a hook or a server brings when the frame starts.
    pub fn awaits_tools(&self, entry: &CatalogEntry, parts: &[Arc<CatalogEntry>]) -> bool {
        let brings_tools = |skill: &Skill| skill.on_activate.is_some() || !skill.mcp_servers.is_empty();
        let is_named = |server: &String| self.rules_of(entry).declared.iter().any(|rule| rule.reaches(server));
        parts.iter().any(|part| brings_tools(&part.skill)) || self.registry.servers.iter().any(is_named)
    }

    /// A fault for each name in a skill's `tools` that none of the `known` tools has.
    pub fn missing_tools<'a>(&self, entry: &CatalogEntry, known: impl Iterator<Item = &'a str> + Clone) -> Vec<Fault> {
        let skill = &entry.skill;
        let names = skill.tools.as_deref().unwrap_or_default();
        let exists = |rule: &Rule| known.clone().any(|tool| rule.names(tool));
        // This runs for every frame, so the usual case uses the rules that are parsed already.
        let rules = &self.rules_of(entry).declared;
        if skill.allowed_tools.is_none() && rules.len() >= names.len() && rules.iter().all(exists) {
            return Vec::new();
        }
        let mut faults = Vec::new();
        for name in names {
            let fault = match self.read_rule(name) {
                Ok(rule) if exists(&rule) => continue,
                Ok(rule) => {
                    let remedy = match self.registry.remedy_for(rule.tool()) {
                        Some(remedy) => remedy.to_owned(),
                        None => format!("{} Correct it, or register the tool.", did_you_mean(name, known.clone())),
                    };
                    fault_in(skill, "tools", format!("no tool is named '{name}'")).with_remedy(&remedy)
                }
                Err(problem) => fault_in(skill, "tools", problem),
            };
            faults.push(fault.about(name));
        }
        faults
    }
}

/// What is wrong with a skill on its own.
pub(crate) fn faults_of(skill: &Skill) -> Vec<Fault> {
    let is_named_in_plugin = skill.plugin.is_some() && SkillDefinition::is_valid_name(skill.short_name());
    let faults = skill.faults().into_iter().filter(|(field, _)| !(*field == "name" && is_named_in_plugin));
    faults.map(|(field, message)| fault_in(skill, field, message)).collect()
}

fn fault_in(skill: &Skill, field: &'static str, message: impl Display) -> Fault {
    let fault = Fault::new(format!("skill '{}', {field}: {message}", skill.name));
    Fault { source: skill.source.clone(), field: Some(field), ..fault }
}

struct Resolver<'a> {
    planner: &'a Planner,
    faults: Vec<Fault>,
}

impl Resolver<'_> {
    fn frame(
        &mut self,
        names: &[String],
        more_delegates: &[String],
        output_schema: Option<Value>,
        env: &FrameEnv,
    ) -> ActiveSkills {
        let mut parts = Vec::new();
        for name in names {
            let first = parts.len();
            self.gather(name, None, &mut Vec::new(), &mut parts);
            self.check_hooks(&parts[first..]);
        }
        self.check_personas(&parts);
        let delegates = self.find_all(&parts, "delegates", |skill| &skill.delegates, more_delegates);
        let handoffs = self.find_all(&parts, "handoffs", |skill| &skill.handoffs, &[]);
        let has_given_schema = output_schema.is_some();
        for part in &parts {
            self.check_skill(part, &parts, env);
        }
        let whole = match &parts[..] {
            [only] if output_schema.is_none() => only.clone(),
            _ => {
                let name = if names.is_empty() { env.unnamed.into() } else { names.join("+") };
                let mut whole = SkillDefinition::compose(name, parts.iter().map(|part| &part.skill.definition));
                whole.output_schema = output_schema.or(whole.output_schema);
                CatalogEntry::new(whole.into())
            }
        };
        if let Some(schema) = &whole.skill.output_schema
            && let Err(problem) = whole.output_schema.compile(schema)
        {
            self.faults.push(fault_in(&whole.skill, "outputSchema", problem));
        }
        ActiveSkills { parts, whole, delegates, handoffs, has_given_schema, invoked: 0, joined: 0 }
    }

    /// The skills that one field of the parts names, and `more`.
    fn find_all(
        &mut self,
        parts: &[Arc<CatalogEntry>],
        field: &'static str,
        names: fn(&Skill) -> &Vec<String>,
        more: &[String],
    ) -> Vec<Arc<CatalogEntry>> {
        let mut found = Vec::new();
        for skill in parts.iter().map(|part| &*part.skill) {
            found.extend(names(skill).iter().filter_map(|name| self.find(name, Some((skill, field)))));
        }
        found.extend(more.iter().filter_map(|name| self.find(name, None)));
        let mut seen = HashSet::new();
        found.retain(|entry| seen.insert(Arc::as_ptr(entry)));
        found
    }

    /// `named_by` is the skill, and the field of it, that has this name.
    fn find(&mut self, name: &str, named_by: Option<(&Skill, &'static str)>) -> Option<Arc<CatalogEntry>> {
        let found = self.planner.skill(&self.planner.meant_by(name, named_by.map(|(skill, _)| skill)));
        if found.is_some() || (self.planner.is_replay && named_by.is_some()) {
            return found;
        }
        let message = format!("no skill is named '{name}'");
        let fault = match named_by {
            Some((skill, field)) => fault_in(skill, field, message).about(name),
            None => Fault::new(message),
        };
        let known = self.planner.skills();
        let hint = did_you_mean(name, known.iter().map(|entry| entry.skill.name.as_str()));
        self.faults.push(fault.with_remedy(&format!("{hint} Correct the name, or add the skill.")));
        None
    }

    /// Adds a skill to `parts`, after its prerequisites. `trail` holds the skills that led to it.
    fn gather(
        &mut self,
        name: &str,
        needed_by: Option<&Skill>,
        trail: &mut Vec<String>,
        parts: &mut Vec<Arc<CatalogEntry>>,
    ) {
        let is_optional = needed_by.is_some_and(|skill| skill.preloads.iter().any(|preload| preload == name));
        let name = &*self.planner.meant_by(name, needed_by);
        if let Some(skill) = needed_by {
            let is_circular = trail.iter().any(|earlier| earlier == name);
            if is_optional && (is_circular || self.planner.skill(name).is_none()) {
                return;
            }
            if is_circular || trail.len() > MAX_REQUIRES_DEPTH {
                let problem =
                    if is_circular { "form a cycle".into() } else { format!("nest over {MAX_REQUIRES_DEPTH} deep") };
                let message = format!("prerequisites {problem}: {} → {name}", trail.join(" → "));
                self.faults.push(fault_in(skill, "requires", message).with_remedy("Remove one of them."));
                return;
            }
        }
        if parts.iter().any(|part| part.skill.name == name) {
            return;
        }
        let Some(entry) = self.find(name, needed_by.map(|skill| (skill, "requires"))) else { return };
        trail.push(name.into());
        for prerequisite in &entry.skill.requires {
            self.gather(prerequisite, Some(&entry.skill), trail, parts);
        }
        trail.pop();
        parts.push(entry);
    }

    fn check_personas(&mut self, parts: &[Arc<CatalogEntry>]) {
        let personas: Vec<_> = parts.iter().filter(|part| part.skill.kind == Kind::Persona).collect();
        if let [first, second, ..] = personas[..] {
            let first = &first.skill.name;
            let message = format!("'{first}' is a persona too, and a frame has one: make either an instruction");
            self.faults.push(fault_in(&second.skill, "kind", message));
        }
    }

    fn check_skill(&mut self, entry: &CatalogEntry, parts: &[Arc<CatalogEntry>], env: &FrameEnv) {
        let skill = &entry.skill;
        self.faults.extend(faults_of(skill));
        if self.planner.rules_of(entry).has_unreadable_ban {
            let problems = skill.disallowed_tools.iter().filter_map(|rule| self.planner.read_rule(rule).err());
            self.faults.extend(problems.map(|problem| fault_in(skill, "disallowedTools", problem)));
        }
        // Tools that a hook or a server brings are checked when the frame starts.
        if !self.planner.is_replay && !self.planner.awaits_tools(entry, parts) {
            self.faults.extend(self.planner.missing_tools(entry, env.tools.iter().map(Tool::name)));
        }
    }

    /// The last of `parts` requires the others, and would get their hooks' tools. So each hook must serve it too.
    fn check_hooks(&mut self, parts: &[Arc<CatalogEntry>]) {
        let Some(active) = parts.last().filter(|_| !self.planner.is_replay) else { return };
        for part in parts {
            let Some(name) = &part.skill.on_activate else { continue };
            let Some(hook) = self.planner.registry.hooks.get(name) else {
                let fault = fault_in(&part.skill, "onActivate", format!("no hook is named '{name}'"));
                self.faults.push(fault.with_remedy("Register it, or remove the field."));
                continue;
            };
            if let Some(other) = [part, active].into_iter().find(|entry| !hook.serves(entry)) {
                let message = format!("the hook '{name}' is not registered for this '{}' skill.", other.skill.name);
                self.faults.push(fault_in(&part.skill, "onActivate", message));
            }
        }
    }
}
