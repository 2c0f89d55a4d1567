//! The standard tools, with their safe defaults.

use std::path::PathBuf;

use rolecast_core::{Skill, Tool};
use rolecast_packages::install_skill;
use rolecast_skills::{Search, create_skill};
use rolecast_tools::Workspace;
use rolecast_web::{SearchEngine, web_fetch, web_search};

use crate::Setup;
use crate::catalog::created_skills_folder;
use crate::error::{Result, invalid, invalid_at};
use crate::folders::scratch_folder;
use crate::models::embedded;
use crate::settings::digest;

/// The parts of the home folder that no tool may read.
const SECRET_FILES: [&str; 3] = ["journal", "rolecast.toml", "history"];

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

    pub(crate) fn standard_tools(&self, skills: &[Skill], engine: SearchEngine) -> Result<Vec<Tool>> {
        let mut tools = self.tool_workspace(skills)?.tools();
        tools.extend([web_fetch(), web_search(engine), self.search().tool(), self.create_skill_tool()]);
        tools.push(install_skill(self.installer_factory(None)?));
        Ok(tools)
    }

    fn create_skill_tool(&self) -> Tool {
        let workspace = self.workspace.clone();
        let home = self.home.clone();
        create_skill(move |caller, scope| Some(created_skills_folder(&workspace, &home, caller.id(), scope)))
    }

    fn tool_workspace(&self, skills: &[Skill]) -> Result<Workspace> {
        let settings = &self.settings;
        let mut workspace = Workspace::new(&self.workspace).map_err(invalid)?;
        for folder in &settings.add_dir {
            workspace = workspace.add_dir(folder).map_err(|error| invalid_at("--add-dir", error))?;
        }
        workspace = workspace.protect(self.protected_paths(skills)?);
        for name in SECRET_FILES {
            workspace = workspace.keep_secret(self.home.join(name));
        }
        if settings.no_journal != Some(true) {
            workspace = workspace.scratch(scratch_folder(&self.home));
        }
        Ok(workspace
            .cache(self.build_cache())
            .pass_env(&settings.env)
            .network(settings.net == Some(true))
            .sandbox(settings.no_sandbox != Some(true)))
    }

    /// The paths that decide what later runs may do, so that a tool must ask before it changes one.
    fn protected_paths(&self, skills: &[Skill]) -> Result<Vec<PathBuf>> {
        let skill_folders = self.skill_folders()?;
        let is_in_skill_folder = |path: &PathBuf| skill_folders.iter().any(|(folder, _)| path.starts_with(folder));
        // A link in a skills folder can lead anywhere, so its target needs protection of its own.
        let linked = skills.iter().filter_map(|skill| skill.folder.clone()).filter(|path| !is_in_skill_folder(path));
        let given_by_path = self.settings.skill.iter().map(PathBuf::from).filter(|path| path.is_absolute());

        let mut paths: Vec<_> = linked.chain(given_by_path).collect();
        paths.extend_from_slice(&self.settings.skills_dir);
        paths.extend_from_slice(&self.settings.mcp_config);
        paths.push(self.home.clone());
        Ok(paths)
    }

    /// The folder of the sandbox's build caches for this workspace.
    pub(crate) fn build_cache(&self) -> PathBuf {
        self.home.join("caches").join(&digest(self.workspace.as_os_str().as_encoded_bytes())[..16])
    }
}
