//! Closes the user's home folder, but for what builds need.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::GitConfig;
use crate::environment::Environment;
use crate::route::Route;

/// Where toolchains, their packages and their settings are kept, relative to the home folder.
const TOOLCHAINS: &[&str] = &[
    // Version and package managers.
    ".asdf .tool-versions .config/mise .local/share/mise .local/state/mise .linuxbrew .nix-profile .pixi",
    ".local/bin .local/include .local/lib",
    // Rust and Go.
    ".cargo .rustup .config/go go/bin go/pkg sdk",
    // JavaScript.
    ".bun .deno .fnm .nvm .volta .yarn .local/share/fnm .local/share/pnpm Library/pnpm",
    ".cache/ms-playwright .cache/node/corepack",
    // Python.
    ".pyenv .python-version .virtualenvs .conda/envs anaconda3 mambaforge micromamba miniconda3 miniforge3",
    ".config/pip .config/uv .pip .local/pipx .local/share/pipx .local/share/uv .local/share/virtualenvs",
    ".cache/pypoetry/virtualenvs .local/share/pypoetry",
    // The JVM and .NET.
    ".gradle/caches .gradle/jdks .gradle/wrapper .jdks .m2/repository .m2/wrapper .sdkman .dotnet .nuget/packages",
    // Others.
    ".cabal/packages .cabal/store .elan .gem .ghcup .julia .local/share/gem .opam .rbenv .rvm .stack/programs",
];

pub(crate) fn toolchain_folders(home: &Path) -> impl Iterator<Item = PathBuf> {
    TOOLCHAINS.iter().flat_map(|group| group.split(' ')).map(|name| home.join(name))
}

/// The secret files at the top of each toolchain's folder, and of those on `PATH`. Deeper ones are packages' samples.
pub(crate) fn toolchain_secrets(home: &Path, host: &Environment) -> impl Iterator<Item = PathBuf> {
    let is_secret = |name: &str| name == ".env" || name == ".netrc" || name.starts_with(".env.");
    let on_path = host.search_path().filter(move |folder| folder.starts_with(home));
    let entries = toolchain_folders(home).chain(on_path).flat_map(fs::read_dir).flatten().flatten();
    entries.filter(move |entry| entry.file_name().to_str().is_some_and(is_secret)).map(|entry| entry.path())
}

/// What stays open in `home`, given the variables that a command gets.
pub(crate) fn toolchains(home: &Path, passed: &Environment) -> Vec<PathBuf> {
    let mut paths: Vec<_> = toolchain_folders(home).collect();
    // The folder of all settings holds other programs' tokens too.
    let settings = passed.path("XDG_CONFIG_HOME");
    paths.extend(passed.paths().filter(|path| Some(path) != settings.as_ref()));
    paths.extend(GitConfig::of_user(passed).needed());
    let is_below_home = |folder: &PathBuf| Route::of(folder).end.parent().is_some_and(|above| above.starts_with(home));
    for folder in passed.search_path().filter(is_below_home) {
        paths.extend(installation(&folder, home));
        let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        for link in entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink())) {
            let link = link.path();
            // By way of the link, so that one which a command planted opens nothing.
            let around = Route::of(&link).end.parent().and_then(|folder| installation(folder, home));
            paths.extend(around.map(|_| link.join("../..")));
            paths.push(link);
        }
    }
    paths
}

/// The folder around a `bin`, if programs there need the rest of it. A checkout with a `bin` is not one.
fn installation(bin: &Path, home: &Path) -> Option<PathBuf> {
    let around = bin.parent().filter(|around| bin.ends_with("bin") && *around != home.join(".local"))?;
    let has_libraries = ["lib", "libexec"].iter().any(|name| around.join(name).is_dir());
    (has_libraries && !around.join(".git").exists()).then(|| around.into())
}

/// The entries that close all of `home` but the `open` routes.
pub(crate) fn closed_entries(home: &Path, open: &[Route]) -> Vec<Route> {
    let ends: HashSet<_> = open.iter().map(|route| &route.end).collect();
    let on_the_way: HashSet<_> = open.iter().flat_map(|route| &route.entries).collect();
    let mut closed = Vec::new();
    let mut pending = vec![home.to_owned()];
    while let Some(folder) = pending.pop() {
        let Ok(entries) = fs::read_dir(&folder) else {
            closed.push(Route::of(&folder));
            continue;
        };
        // A link is as open as what it leads to.
        for entry in entries.flatten().filter(|entry| !entry.file_type().is_ok_and(|kind| kind.is_symlink())) {
            let path = entry.path();
            if !on_the_way.contains(&path) {
                closed.push(Route::of(&path));
            } else if !ends.contains(&path) {
                pending.push(path);
            }
        }
    }
    closed
}
