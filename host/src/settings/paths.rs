//! Makes the paths in settings absolute.

use std::path::{Path, PathBuf};

use rolecast_core::SkillDefinition;

use super::Settings;

impl Settings {
    /// Makes relative paths start at `folder`, so that they mean the same from anywhere.
    pub(super) fn anchor_paths(&mut self, folder: &Path) {
        let hook_skills = self.hooks.values_mut().flat_map(|hook| &mut hook.skills);
        let lists = [&mut self.skills_dir, &mut self.mcp_config, &mut self.add_dir];
        let temporal =
            [&mut self.temporal_folder, &mut self.temporal_cert, &mut self.temporal_key, &mut self.temporal_ca];
        for path in lists.into_iter().flatten().chain(hook_skills).chain(temporal.into_iter().flatten()) {
            *path = anchored(path, folder);
        }
        for location in self.registries.values_mut() {
            let is_url = location.contains(':');
            if !is_url {
                *location = anchored(Path::new(location), folder).to_string_lossy().into_owned();
            }
        }
        if let Some(path) = self.journal.as_mut().filter(|location| !crate::journal::is_url(location)) {
            *path = anchored(Path::new(path), folder).to_string_lossy().into_owned();
        }
        for word in self.skill.iter_mut().filter(|word| !SkillDefinition::is_valid_name(word)) {
            let path = anchored(Path::new(word), folder);
            if path.exists() {
                *word = path.to_string_lossy().into_owned();
            }
        }
    }
}

fn anchored(path: &Path, folder: &Path) -> PathBuf {
    if let Ok(rest) = path.strip_prefix("~")
        && let Some(home) = std::env::home_dir()
    {
        return home.join(rest);
    }
    folder.join(path)
}
