//! What a skill or a plugin declares, and the user's approval of that in one workspace.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use rolecast_core::{ErrorKind, Faults, Rule, Skill, did_you_mean};
use rolecast_packages::digest_of;
use rolecast_skills::{Found, Hooks, Plugin};
use serde::Serialize;

use crate::allow_for::rules_for_packages;
use crate::error::{Result, invalid};
use crate::folders::short_digest;
use crate::settings::{Trust, digest};
use crate::{Setup, load_if_path};

/// The tools that ask only if a rule or a default says so.
const ROUTINE_TOOLS: [&str; 16] = [
    "read",
    "ls",
    "glob",
    "grep",
    "Skill",
    "load_skill",
    "activate_skill",
    "task",
    "todo_write",
    "ask_user",
    "task_create",
    "task_update",
    "task_get",
    "task_list",
    "team_create",
    "team_delete",
];

/// What a skill or a plugin declares, each as a line for a person. Its methods block.
#[derive(Serialize)]
#[non_exhaustive]
pub struct Declared {
    /// The skill or the plugin.
    pub name: String,
    /// The rules that would run unasked, in the frames of the skill that declares them.
    pub tools: Vec<String>,
    /// The hosts that its commands would reach unasked.
    pub hosts: Vec<String>,
    /// The environment variables that its commands would get.
    pub secrets: Vec<String>,
    /// The rules with which it can install packages, if it seems to and lists no hosts.
    pub packages: Vec<String>,
    /// The hooks.
    pub hooks: Vec<String>,
    /// The MCP servers that it starts.
    pub servers: Vec<String>,
    #[serde(skip)]
    has_tools_that_ask: bool,
    #[serde(skip)]
    subject: Subject,
}

/// A skill or a plugin, as the record of its approval knows it.
struct Subject {
    record: PathBuf,
    /// The file or folder whose change ends the approval.
    files: Option<PathBuf>,
    /// What stands for the files of a skill that has none.
    definition: String,
    /// The records of a plugin's skills, which go with its own.
    parts: Vec<PathBuf>,
}

/// The hashes of files and folders, each worked out once.
pub(crate) type Digests = HashMap<PathBuf, String>;

impl Subject {
    fn trust(&self, digests: &mut Digests) -> Result<Trust> {
        let Some(files) = &self.files else { return Ok(Trust::at(self.record.clone(), &self.definition)) };
        if !digests.contains_key(files) {
            digests.insert(files.clone(), digest_of(files).map_err(invalid)?);
        }
        Ok(Trust::at(self.record.clone(), &digests[files]))
    }

    /// Files are read only if there is a record.
    fn is_approved(&self, digests: &mut Digests) -> bool {
        self.record.exists() && self.trust(digests).is_ok_and(|trust| trust.is_given())
    }
}

impl Declared {
    /// Whether there is nothing to approve.
    pub fn is_empty(&self) -> bool {
        [&self.tools, &self.hosts, &self.secrets, &self.packages, &self.hooks, &self.servers]
            .iter()
            .all(|it| it.is_empty())
    }

    /// Whether it only has tools that run unasked by default, such as `read`, so that approving it seldom matters.
    pub fn is_routine(&self) -> bool {
        let others = [&self.hosts, &self.secrets, &self.packages, &self.hooks, &self.servers];
        !self.has_tools_that_ask && others.iter().all(|lines| lines.is_empty())
    }

    /// Whether it is approved as its files now stand.
    pub fn is_approved(&self) -> bool {
        self.subject.is_approved(&mut Digests::new())
    }

    /// Approves it, for the hosts that open from now on and until its files change.
    pub fn approve(&self) -> Result<()> {
        self.subject.trust(&mut Digests::new())?.give()
    }

    /// Takes the approval back. For a plugin, that includes those of its single skills.
    pub fn revoke(&self) -> Result<()> {
        let mut records = self.subject.parts.iter().chain([&self.subject.record]);
        records.try_for_each(|record| Trust::at(record.clone(), "").withdraw())
    }

    fn new(name: &str, subject: Subject) -> Self {
        Self {
            name: name.into(),
            tools: Vec::new(),
            hosts: Vec::new(),
            secrets: Vec::new(),
            packages: Vec::new(),
            hooks: Vec::new(),
            servers: Vec::new(),
            has_tools_that_ask: false,
            subject,
        }
    }

    fn add_skill(&mut self, skill: &Skill, with_commands: bool) {
        let name = &skill.name;
        let mut rules: Vec<_> = skill.tools.iter().chain(&skill.allowed_tools).flatten().cloned().collect();
        if skill.metadata.contains_key("memory") {
            rules.push("the files of its memory".into());
        }
        let is_routine = |rule: &String| rule.parse::<Rule>().is_ok_and(|rule| ROUTINE_TOOLS.contains(&rule.tool()));
        self.has_tools_that_ask |= !rules.iter().all(is_routine);
        for (lines, items) in [
            (&mut self.tools, rules),
            (&mut self.hosts, skill.network.clone().unwrap_or_default()),
            (&mut self.secrets, skill.secrets.clone()),
            (&mut self.packages, rules_for_packages(skill, with_commands)),
        ] {
            if !items.is_empty() {
                lines.push(format!("{name}: {}", items.join(", ")));
            }
        }
        let hooks = skill.hooks.iter().flat_map(|hooks| Hooks::parse(hooks).all);
        self.hooks.extend(hooks.map(|hook| format!("{name}: {hook}")));
        let servers = skill.mcp_servers.iter().filter(|(_, config)| !config.is_null());
        self.servers.extend(servers.map(|(server, config)| format!("{name}/{server}: {config}")));
    }
}

impl Setup {
    /// What the plugin or the skill with this name declares. A plugin comes before a skill of the same name.
    pub fn declared(&self, found: &Found, name: &str) -> Result<Declared> {
        self.workspace()?;
        if let Some(plugin) = found.plugins.iter().find(|plugin| plugin.name == name) {
            let mut declared = Declared::new(name, self.plugin_subject(&plugin.root));
            declared.hooks.extend(plugin.hooks.iter().map(ToString::to_string));
            declared.servers.extend(plugin.servers.iter().map(|(server, config)| format!("{server}: {config}")));
            let with_commands = !brings_code(plugin, &found.skills);
            for skill in skills_of(plugin, &found.skills) {
                declared.add_skill(skill, with_commands);
                declared.subject.parts.push(self.skill_subject(skill).record);
            }
            return Ok(declared);
        }
        // Of a built-in skill and one that hides it, the second comes first.
        let known = found.skills.iter().find(|skill| skill.answers_to(name)).cloned();
        let Some(skill) = known.map_or_else(|| load_if_path(name, |_| false), |skill| Ok(Some(skill)))? else {
            let plugins = found.plugins.iter().map(|plugin| plugin.name.as_str());
            let hint = did_you_mean(name, plugins.chain(found.skills.iter().map(|skill| skill.name.as_str())));
            return Err(Faults::new(ErrorKind::NotFound, format!("no skill or plugin is named '{name}'.{hint}")));
        };
        let mut declared = Declared::new(&skill.name, self.skill_subject(&skill));
        declared.add_skill(&skill, !has_own_code(&skill));
        Ok(declared)
    }

    /// Whether anything has ever been approved in this workspace.
    pub(crate) fn has_approvals(&self) -> bool {
        self.approvals_folder().exists()
    }

    pub(crate) fn is_plugin_approved(&self, plugin: &Plugin, digests: &mut Digests) -> bool {
        self.plugin_subject(&plugin.root).is_approved(digests)
    }

    /// Whether it is approved by itself, or with its plugin.
    pub(crate) fn is_skill_approved(&self, skill: &Skill, digests: &mut Digests) -> bool {
        let plugin = skill.plugin_root.as_deref().map(|root| self.plugin_subject(root));
        plugin.into_iter().chain([self.skill_subject(skill)]).any(|subject| subject.is_approved(digests))
    }

    /// The rules that an approved skill has for installing packages, as its approval showed them.
    pub(crate) fn approved_for_packages(&self, skill: &Skill, plugins_with_code: &HashSet<PathBuf>) -> Vec<String> {
        let is_beside_code = skill.plugin_root.as_ref().is_some_and(|root| plugins_with_code.contains(root));
        let is_approved_by_itself = || self.skill_subject(skill).is_approved(&mut Digests::new());
        rules_for_packages(skill, !has_own_code(skill) && (!is_beside_code || is_approved_by_itself()))
    }

    fn plugin_subject(&self, root: &Path) -> Subject {
        let record = self.approvals_folder().join(digest(root.as_os_str().as_encoded_bytes()));
        Subject { record, files: Some(root.into()), definition: String::new(), parts: Vec::new() }
    }

    fn skill_subject(&self, skill: &Skill) -> Subject {
        let source = skill.source.as_ref().map(|file| file.canonicalize().unwrap_or_else(|_| file.clone()));
        let key = source.as_ref().map_or(skill.name.as_bytes(), |file| file.as_os_str().as_encoded_bytes());
        let record = self.approvals_folder().join(digest(key));
        // Its commands may run any script of its plugin.
        let files = skill.plugin_root.clone().or_else(|| skill.folder.clone()).or(source);
        let definition = if files.is_none() { rolecast_skills::stable_json(skill) } else { String::new() };
        Subject { record, files, definition, parts: Vec::new() }
    }

    pub(crate) fn approvals_folder(&self) -> PathBuf {
        let workspace = self.workspace.as_deref().unwrap_or(Path::new(""));
        self.home.join("approved").join(short_digest(workspace.as_os_str().as_encoded_bytes()))
    }
}

/// Whether it or one of its skills has a hook or a server, which people approve only so that the plugin works.
pub(crate) fn brings_code(plugin: &Plugin, skills: &[Skill]) -> bool {
    !plugin.hooks.is_empty() || !plugin.servers.is_empty() || skills_of(plugin, skills).any(has_own_code)
}

fn has_own_code(skill: &Skill) -> bool {
    skill.hooks.is_some() || skill.mcp_servers.values().any(|config| !config.is_null())
}

fn skills_of<'a>(plugin: &'a Plugin, skills: &'a [Skill]) -> impl Iterator<Item = &'a Skill> {
    skills.iter().filter(|skill| skill.plugin_root.as_ref() == Some(&plugin.root))
}
