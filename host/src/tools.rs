//! The standard tools, with their safe defaults.

use std::path::{Path, PathBuf};

use rolecast_core::{Scope, Skill, Tool};
use rolecast_packages::install_skill;
use rolecast_skills::{Search, create_skill};
use rolecast_tools::Workspace;
use rolecast_web::{SearchEngine, web_fetch, web_search};

use crate::Setup;
use crate::callers::own_folder;
use crate::error::{Result, invalid, invalid_at};
use crate::folders::short_digest;
use crate::models::embedded;

/// The parts of the home folder that hold every caller's prompts and runs, and the user's logins.
const RECORDS: [&str; 5] = ["journal", "history", "temporal", crate::evals::IMPROVEMENTS, crate::servers::LOGINS];

impl Setup {
    /// Search for skills. It ranks by meaning too if the embedding models are there, and never downloads them.
    pub fn search(&self) -> Search {
        embedded::search(&self.home, false, &self.builder.notifier)
    }

    /// Like [`Setup::search`], but the first query downloads the embedding models if they are missing.
    pub fn search_with_download(&self) -> Search {
        embedded::search(&self.home, true, &self.builder.notifier)
    }

    pub(crate) fn search_engine(&self) -> Result<SearchEngine> {
        match &self.settings.search_engine {
            Some(name) => SearchEngine::named(name).map_err(invalid),
            None => Ok(SearchEngine::from_env()),
        }
    }

    pub(crate) fn standard_tools(&self, workspace: Option<&Workspace>, engine: SearchEngine) -> Result<Vec<Tool>> {
        let mut tools = workspace.map(Workspace::tools).unwrap_or_default();
        tools.extend([web_fetch(), web_search(engine), self.search().tool()]);
        match workspace {
            Some(workspace) => {
                let storing = [self.create_skill_tool(), install_skill(self.installer_factory(None)?)];
                tools.extend(storing.map(|tool| workspace.recording(tool)));
            }
            None => tools.push(self.create_skill_tool()),
        }
        Ok(tools)
    }

    fn create_skill_tool(&self) -> Tool {
        let setup = self.clone();
        create_skill(move |caller, scope| setup.created_skills_folder(caller.id(), scope))
    }

    /// The workspace as no skill has changed it, if there is one.
    pub(crate) fn plain_workspace(&self) -> Result<Option<Workspace>> {
        self.workspace.as_deref().map(|root| self.tool_workspace(root, &[])).transpose()
    }

    pub(crate) fn tool_workspace(&self, root: &Path, skills: &[Skill]) -> Result<Workspace> {
        let settings = &self.settings;
        let mut workspace = Workspace::new(root).map_err(invalid)?;
        for folder in &settings.add_dir {
            workspace = workspace.add_dir(folder).map_err(|error| invalid_at("--add-dir", error))?;
        }
        for memory in skills.iter().filter_map(|skill| skill.memory.as_ref()).filter(|folder| !folder.starts_with(root))
        {
            let added = std::fs::create_dir_all(memory).and_then(|()| workspace.add_dir(memory));
            workspace = added.map_err(|error| invalid_at(memory.display(), error))?;
        }
        for scope in [Scope::User, Scope::Workspace] {
            let Some(folder) = self.personal_memory(scope) else { continue };
            let (home, root) = (self.home.clone(), root.to_owned());
            workspace = workspace.per_caller(folder, move |id| own_folder(&home, id, scope, &root).join("memory"));
        }
        if let Some(folder) = &self.tested_workspace {
            workspace = workspace.keep_secrets_of(folder);
        }
        workspace = workspace.protect(self.protected_paths(skills)?);
        workspace = workspace.keep_secret(self.home.join("rolecast.toml"));
        // Approvals may be answered by one of the callers, so asking first would not protect the others.
        let records = RECORDS.map(|name| self.home.join(name)).into_iter().chain(settings.temporal_folder.clone());
        for path in records.chain(self.journal_files()).chain(self.caller_stores()).chain(settings.temporal_key.clone())
        {
            workspace = workspace.close(path);
        }
        if settings.no_journal != Some(true) {
            workspace = workspace.scratch(self.scratch_folder());
        }
        if self.records_changes {
            workspace = workspace.record_changes(self.undo_record(root));
            workspace.prepare_record();
        }
        let notifier = self.builder.notifier.clone();
        Ok(workspace
            .on_notice(move |message| notifier.send(crate::Notice::Command { message }))
            .cache(self.build_cache(root))
            .all_caches(self.build_caches())
            .pass_env(&settings.env)
            .blank_env(skills.iter().flat_map(|skill| &skill.secrets))
            .network(settings.net == Some(true))
            .sandbox(settings.no_sandbox != Some(true)))
    }

    /// The paths that decide what later runs may do, so that a tool must ask before it changes one.
    fn protected_paths(&self, skills: &[Skill]) -> Result<Vec<PathBuf>> {
        let skill_folders = self.skill_folders()?;
        let is_in_skill_folder = |path: &PathBuf| skill_folders.iter().any(|(folder, _)| path.starts_with(folder));
        // A link in a skills folder can lead anywhere, so its target needs protection of its own.
        let linked = skills
            .iter()
            .filter_map(|skill| skill.plugin_root.clone().or_else(|| skill.folder.clone()))
            .filter(|path| !is_in_skill_folder(path));
        let given_by_path = self.settings.skill.iter().map(PathBuf::from).filter(|path| path.is_absolute());

        let mut paths: Vec<_> = linked.chain(given_by_path).collect();
        paths.extend_from_slice(&self.settings.skills_dir);
        paths.extend_from_slice(&self.settings.mcp_config);
        paths.push(self.home.clone());
        Ok(paths)
    }

    pub(crate) fn build_caches(&self) -> PathBuf {
        self.home.join("caches")
    }

    /// The folder of the sandbox's build caches for a workspace.
    pub(crate) fn build_cache(&self, workspace: &Path) -> PathBuf {
        self.build_caches().join(short_digest(workspace.as_os_str().as_encoded_bytes()))
    }
}
