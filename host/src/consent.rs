//! Works out which hooks, servers and declared tools the user has agreed to, by `trust` or by `approve`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use rolecast_core::{Scope, Skill};
use rolecast_mcp::McpServers;
use rolecast_packages::Installer;
use rolecast_skills::{Diagnostic, Found, Hooks, Plugin};
use serde_json::json;

use crate::approvals::{Digests, brings_code};
use crate::folders::short_digest;
use crate::hooks::HookSource;
use crate::settings::{ClaudeFile, Trust};
use crate::{Notice, Setup, plugin_servers};

#[derive(Default)]
pub(crate) struct Consent {
    /// The names of the skills whose declared tools run unasked.
    pub approved: HashSet<String>,
    pub hooks: Vec<HookSource>,
    /// The servers of plugins.
    pub servers: McpServers,
    /// The roots of the plugins that have hooks or servers. Without approvals, it is empty.
    pub plugins_with_code: HashSet<PathBuf>,
    /// Skills that `--skill` gives by their paths, and that are approved.
    pub approved_by_path: Vec<Skill>,
    /// What is off, and what cannot run although it is on.
    pub notices: Vec<Notice>,
}

impl Setup {
    /// It also tells each skill whether its hooks run, and where its memory is.
    pub(crate) fn consent(&self, found: &mut Found) -> Consent {
        let mut consent = Consent::default();
        if self.workspace.is_none() {
            return consent;
        }
        for file in ClaudeFile::all(&self.project, &self.home) {
            self.add_claude_file(file, &mut consent);
        }
        let mut digests = Digests::new();
        for plugin in &found.plugins {
            self.add_plugin(plugin, &mut digests, &mut consent);
        }
        let has_approvals = self.has_approvals();
        if has_approvals {
            let with_code = found.plugins.iter().filter(|plugin| brings_code(plugin, &found.skills));
            consent.plugins_with_code = with_code.map(|plugin| plugin.root.clone()).collect();
        }
        // A built-in skill that another hides comes later, and its approval must not pass to that one.
        for skill in found.skills.iter_mut().rev() {
            if self.add_skill(skill, has_approvals, &mut digests, &mut consent) {
                consent.approved.insert(skill.name.clone());
            } else if has_approvals {
                consent.approved.remove(&skill.name);
            }
        }
        let paths = self.settings.skill.iter().filter(|word| word.contains('/'));
        for mut skill in paths.filter_map(|path| rolecast_skills::load(path).ok()) {
            if self.add_skill(&mut skill, has_approvals, &mut digests, &mut consent) {
                consent.approved_by_path.push(skill);
            }
        }
        consent
    }

    /// Gives a skill that was loaded by its path what [`Setup::consent`] gave it when the host opened.
    pub(crate) fn settle_given_skill(&self, skill: &mut Skill) {
        let source = skill.source.clone().unwrap_or_default();
        if self.workspace.is_some() && self.settings.skill.iter().any(|path| source.starts_with(path)) {
            self.add_skill(skill, self.has_approvals(), &mut Digests::new(), &mut Consent::default());
        }
    }

    /// What `trust` accepts beside configs and skills.
    pub(crate) fn other_trustables(&self, plugins: &[Plugin]) -> Vec<(PathBuf, Trust)> {
        let files = ClaudeFile::all(&self.project, &self.home).into_iter();
        let files = files.filter(|file| !file.needs_trust_for().is_empty());
        let mut all: Vec<_> = files.map(|file| (file.path.clone(), file.trust(&self.home))).collect();
        for plugin in plugins.iter().filter(|plugin| !runs_of(plugin).is_empty() && !self.is_package(&plugin.name)) {
            all.push((plugin.root.clone(), self.trust_in(plugin)));
        }
        all
    }

    /// What the project's files for Claude Code have that means nothing here.
    pub fn claude_settings_problems(&self) -> Vec<Diagnostic> {
        ClaudeFile::all(&self.project, &self.home).iter().flat_map(ClaudeFile::problems).collect()
    }

    fn add_claude_file(&self, file: ClaudeFile, consent: &mut Consent) {
        if !file.is_trusted {
            let mut ignored = file.needs_trust_for();
            // The user may have named that very file with --mcp-config.
            ignored.retain(|_| !self.settings.mcp_config.contains(&file.path));
            if !ignored.is_empty() {
                consent.notices.push(Notice::UntrustedConfig { path: file.path, ignored });
            }
            return;
        }
        let unusable = file.hooks.ignored.iter().map(|what| rolecast_skills::ignored_hook(&file.path, what));
        consent.notices.extend(unusable.map(Notice::SkillProblem));
        let shown = file.project.as_ref().and_then(|folder| file.path.strip_prefix(folder).ok()).unwrap_or(&file.path);
        consent.hooks.push(HookSource {
            label: shown.display().to_string(),
            scripts: Some(file.path.with_file_name("hooks")),
            hooks: file.hooks.all,
            skill: None,
            project: file.project,
            plugin: None,
        });
    }

    fn add_plugin(&self, plugin: &Plugin, digests: &mut Digests, consent: &mut Consent) {
        let off = runs_of(plugin);
        if off.is_empty() {
            return;
        }
        let is_trusted = || self.trust_in(plugin).is_given() && !self.is_package(&plugin.name);
        if !self.is_plugin_approved(plugin, digests) && !is_trusted() {
            return consent.notices.push(Notice::NotApproved { name: plugin.name.clone(), off });
        }
        let data = self.plugin_data(&plugin.root);
        match plugin_servers::of(plugin, &data, self.workspace.as_deref()) {
            Ok(servers) => consent.servers = std::mem::take(&mut consent.servers).merge(servers),
            Err(problem) => consent.notices.push(Notice::SkillProblem(problem)),
        }
        consent.hooks.push(HookSource {
            label: plugin.name.clone(),
            hooks: plugin.hooks.clone(),
            skill: None,
            project: None,
            plugin: Some((plugin.root.clone(), data)),
            scripts: Some(plugin.root.clone()),
        });
    }

    /// Says whether the skill is approved.
    fn add_skill(&self, skill: &mut Skill, has_approvals: bool, digests: &mut Digests, consent: &mut Consent) -> bool {
        skill.memory = self.memory_folder(skill);
        let is_approved = has_approvals && self.is_skill_approved(skill, digests);
        let Some(written) = &skill.hooks else { return is_approved };
        let is_package = || self.is_package(skill.plugin.as_ref().unwrap_or(&skill.name));
        if is_approved || (Trust::of_skill(skill, &self.home).is_given() && !is_package()) {
            let Hooks { all, ignored, .. } = Hooks::parse(written);
            let source = skill.source.clone().unwrap_or_default();
            let unusable = ignored.iter().map(|what| rolecast_skills::ignored_hook(&source, what));
            consent.notices.extend(unusable.map(Notice::SkillProblem));
            skill.runs_hooks = true;
            consent.hooks.push(HookSource {
                label: skill.name.clone(),
                hooks: all,
                skill: Some(skill.clone()),
                project: None,
                plugin: skill.plugin_root.as_ref().map(|root| (root.clone(), self.plugin_data(root))),
                scripts: skill.plugin_root.clone().or_else(|| skill.folder.clone()),
            });
        }
        is_approved
    }

    /// Where Claude Code keeps an agent's memory, so that both have the same notes.
    fn memory_folder(&self, skill: &Skill) -> Option<PathBuf> {
        let scope = skill.metadata.get("memory")?.as_str()?;
        let all = match scope {
            "project" => self.workspace.as_ref()?.join(".claude/agent-memory"),
            // A stranger's skill must not open a folder in the user's home.
            "user" if !skill.is_untrusted => self.personal_memory(Scope::User)?,
            "user" | "local" => self.personal_memory(Scope::Workspace)?,
            _ => return None,
        };
        Some(all.join(skill.name.replace(':', "-")))
    }

    /// The folder of the notes that are one person's, for all workspaces or for this one. Each caller has their own.
    pub(crate) fn personal_memory(&self, scope: Scope) -> Option<PathBuf> {
        match scope {
            Scope::User => Some(std::env::home_dir()?.canonicalize().ok()?.join(".claude/agent-memory")),
            _ => Some(self.workspace.as_ref()?.join(".claude/agent-memory-local")),
        }
    }

    fn trust_in(&self, plugin: &Plugin) -> Trust {
        let hooks: Vec<_> = plugin.hooks.iter().map(ToString::to_string).collect();
        Trust::of_content(&plugin.root, &json!([hooks, plugin.servers]).to_string(), &self.home)
    }

    fn is_package(&self, name: &str) -> bool {
        self.project.repository().iter().any(|folder| Installer::pins(folder, name))
    }

    /// The folder in which a plugin keeps what must outlast an update.
    fn plugin_data(&self, root: &Path) -> PathBuf {
        self.home.join("plugin-data").join(short_digest(root.as_os_str().as_encoded_bytes()))
    }
}

/// What a plugin runs by itself, in words.
fn runs_of(plugin: &Plugin) -> Vec<String> {
    let parts = [(!plugin.hooks.is_empty(), "hooks"), (!plugin.servers.is_empty(), "MCP servers")];
    parts.into_iter().filter(|(is_there, _)| *is_there).map(|(_, what)| what.into()).collect()
}
