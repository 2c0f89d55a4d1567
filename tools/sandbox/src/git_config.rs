//! Reads git's config files for the paths that they name.

use std::path::{Path, PathBuf};

use crate::environment::Environment;
use crate::git::{Repository, read_start};

/// Includes may form a loop.
const MAX_FILES: usize = 64;

/// The hooks that git runs in a checkout.
const HOOKS: &str = "applypatch-msg commit-msg post-applypatch post-checkout post-commit post-merge post-rewrite \
    pre-applypatch pre-commit pre-merge-commit pre-push pre-rebase prepare-commit-msg reference-transaction";

/// The config files that git may read in a workspace, with all that they include.
///
/// Git's own answer would hold for this moment only: here every conditional include counts, and every value of a key.
#[derive(Default)]
pub struct GitConfig {
    home: Option<PathBuf>,
    repository: Option<Repository>,
    /// One that is missing has no text.
    files: Vec<(PathBuf, String)>,
}

impl GitConfig {
    /// The user's config, and that of the repository around `workspace`.
    pub fn of(workspace: &Path) -> Self {
        Self::of_repository(&Environment(std::env::vars_os().collect()), Repository::around(workspace))
    }

    pub(crate) fn of_repository(host: &Environment, repository: Option<Repository>) -> Self {
        let mut config = Self::of_user(host);
        if let Some(repository) = repository {
            config.load(repository.git_dir.join("config"));
            config.repository = Some(repository);
        }
        config
    }

    pub(crate) fn of_user(host: &Environment) -> Self {
        let mut config = Self { home: host.home(), ..Self::default() };
        let in_home = |path: &str| Some(host.home()?.join(path));
        let folder = host.path("XDG_CONFIG_HOME").or_else(|| in_home(".config"));
        let files = [host.path("GIT_CONFIG_GLOBAL"), in_home(".gitconfig"), folder.map(|it| it.join("git/config"))];
        files.into_iter().flatten().for_each(|file| config.load(file));
        config
    }

    /// The text of each file.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(|(_, text)| text.as_str())
    }

    /// What decides which programs git runs, outside its own folder: config files, hook folders and linked hooks.
    pub fn launchers(&self) -> Vec<PathBuf> {
        let mut paths: Vec<_> = self.files.iter().map(|(path, _)| path.clone()).collect();
        let Some(Repository { top, git_dir, .. }) = &self.repository else { return paths };
        let folders: Vec<_> = self.values("core.hookspath").map(|folder| top.join(folder)).collect();
        for folder in folders.iter().chain([&git_dir.join("hooks")]) {
            let hooks = std::fs::read_dir(folder).into_iter().flatten().flatten();
            paths.extend(hooks.map(|hook| hook.path()).filter(|hook| hook.is_symlink()));
        }
        paths.extend(folders);
        paths.retain(|path| *path != git_dir.join("config"));
        paths
    }

    /// The hooks that are scripts. Git would skip one that it cannot reach.
    ///
    /// A command that starts a repository can plant a link among its hooks, so no other kind of file counts.
    pub(crate) fn hook_scripts(&self) -> Vec<PathBuf> {
        let Some(Repository { top, git_dir, .. }) = &self.repository else { return Vec::new() };
        let folders = self.values("core.hookspath").map(|folder| top.join(folder)).chain([git_dir.join("hooks")]);
        let hooks = folders.flat_map(|folder| HOOKS.split(' ').map(move |name| folder.join(name)));
        let text = |hook: &PathBuf| read_start(&hook.canonicalize().ok()?);
        hooks.filter(|hook| text(hook).is_some_and(|text| text.starts_with("#!"))).collect()
    }

    /// What git must be able to read.
    pub(crate) fn needed(&self) -> Vec<PathBuf> {
        let keys =
            ["core.excludesfile", "core.attributesfile", "core.hookspath", "commit.template", "init.templatedir"];
        let mut paths: Vec<_> = keys.into_iter().flat_map(|key| self.values(key)).collect();
        for (file, _) in &self.files {
            paths.push(file.clone());
            if file.ends_with("git/config") {
                paths.extend(["ignore", "attributes"].map(|name| file.with_file_name(name)));
            }
        }
        paths.retain(|path| path.is_absolute());
        paths
    }

    fn load(&mut self, file: PathBuf) {
        if self.files.len() == MAX_FILES || self.files.iter().any(|(known, _)| *known == file) {
            return;
        }
        let text = file.canonicalize().ok().and_then(|real| read_start(&real)).unwrap_or_default();
        let includes = [values(&text, "include.path"), values(&text, "includeif.path")].concat();
        let folder = file.parent().unwrap_or(&file).to_owned();
        self.files.push((file, text));
        for include in includes {
            self.load(folder.join(self.expanded(&include)));
        }
    }

    fn values(&self, key: &str) -> impl Iterator<Item = PathBuf> {
        self.texts().flat_map(move |text| values(text, key)).map(|value| self.expanded(&value))
    }

    fn expanded(&self, path: &str) -> PathBuf {
        match (path.strip_prefix("~/"), &self.home) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => path.into(),
        }
    }
}

/// The values of `section.name`, in any subsection.
fn values(text: &str, key: &str) -> Vec<String> {
    let mut found = Vec::new();
    let mut section = "";
    for mut line in text.lines().map(str::trim) {
        if let Some(header) = line.strip_prefix('[') {
            section = header.split([' ', '\t', '.', ']']).next().unwrap_or_default();
            line = header.split_once(']').unwrap_or_default().1;
        }
        if let Some((name, value)) = line.split_once('=')
            && format!("{section}.{}", name.trim()).eq_ignore_ascii_case(key)
        {
            found.push(unquoted(value));
        }
    }
    found.retain(|value| !value.is_empty());
    found
}

fn unquoted(written: &str) -> String {
    let mut value = String::new();
    let mut is_quoted = false;
    let mut letters = written.chars();
    while let Some(letter) = letters.next() {
        match letter {
            '"' => is_quoted = !is_quoted,
            '#' | ';' if !is_quoted => break,
            '\\' => value.extend(letters.next()),
            _ => value.push(letter),
        }
    }
    value.trim().into()
}
