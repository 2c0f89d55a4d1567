//! The description of a sandbox, and the ways to start a command from it.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::process::Command;

use crate::environment::Environment;
use crate::network::Proxy;
use crate::scratch::{Scratch, private_folder};
use crate::{Child, Error, Form};

/// What a command may reach.
///
/// Relative paths start at the workspace, and every path is looked up anew for each command. `unreadable` beats
/// `read_only`, which beats `writable`. Clones share one private temporary folder and loopback, which go with the
/// last clone or [`Child`]: keep one value for a run, and add each command's paths to a clone of it.
#[derive(Clone)]
pub struct Sandbox {
    pub(crate) workspace: PathBuf,
    pub(crate) writable: Vec<PathBuf>,
    pub(crate) readable: Vec<PathBuf>,
    pub(crate) read_only: Vec<PathBuf>,
    pub(crate) unreadable: Vec<PathBuf>,
    pub(crate) redacted: Vec<PathBuf>,
    /// Absolute paths with git's wildcards.
    pub(crate) undiffable: Vec<PathBuf>,
    /// Shell patterns of absolute paths.
    pub(crate) reserved: Vec<String>,
    pub(crate) network: bool,
    pub(crate) proxy: Option<Proxy>,
    pub(crate) is_online: bool,
    pub(crate) only_looks: bool,
    pub(crate) form: Form,
    pub(crate) cache: PathBuf,
    pub(crate) tmp: PathBuf,
    pub(crate) host: Environment,
    pub(crate) scratch: Arc<Scratch>,
    pub(crate) passed: Vec<OsString>,
}

impl Sandbox {
    /// A sandbox whose commands start in `workspace`, and can write to it and to its git directory.
    pub fn new(workspace: impl AsRef<Path>) -> Result<Self, Error> {
        let workspace = workspace.as_ref().canonicalize().map_err(Error::at(workspace.as_ref()))?;
        let scratch = Scratch::new().map_err(Error::at(&std::env::temp_dir()))?;
        Ok(Self {
            workspace,
            writable: Vec::new(),
            readable: Vec::new(),
            read_only: Vec::new(),
            unreadable: Vec::new(),
            redacted: Vec::new(),
            undiffable: Vec::new(),
            reserved: Vec::new(),
            network: false,
            proxy: None,
            is_online: false,
            only_looks: false,
            form: Form::of_this_system(),
            cache: scratch.path().join("cache"),
            tmp: scratch.tmp(),
            host: Environment(std::env::vars_os().collect()),
            scratch: Arc::new(scratch),
            passed: Vec::new(),
        })
    }

    /// Makes this folder the commands' temporary folder. It is made if it is missing, and is never removed.
    pub fn tmp(self, folder: impl AsRef<Path>) -> Result<Self, Error> {
        let tmp = private_folder(folder.as_ref()).map_err(Error::at(folder.as_ref()))?;
        Ok(Self { tmp, ..self })
    }

    /// Starts commands in another workspace, with the same temporary folder and loopback. Add paths only after this.
    pub fn moved_to(self, workspace: impl AsRef<Path>) -> Result<Self, Error> {
        let workspace = workspace.as_ref().canonicalize().map_err(Error::at(workspace.as_ref()))?;
        Ok(Self { workspace, ..self })
    }

    /// The real path of the commands' temporary folder.
    pub fn tmp_folder(&self) -> &Path {
        &self.tmp
    }

    /// Where a confined command finds its temporary folder.
    pub fn tmp_inside(&self) -> &Path {
        if self.form == Form::Namespaces { Path::new("/tmp") } else { &self.tmp }
    }

    /// On Linux, takes this form in place of the best that the system gives.
    #[cfg(target_os = "linux")]
    pub fn form(self, form: Form) -> Self {
        Self { form, ..self }
    }

    /// Lets commands write to nothing but their temporary folder, whatever else was opened.
    pub fn look_only(self) -> Self {
        Self { only_looks: true, ..self }
    }

    /// Opens more existing paths for writing. The repository's `hooks`, `config` and `modules` open only if
    /// named exactly.
    pub fn writable(mut self, paths: impl IntoIterator<Item: AsRef<Path>>) -> Self {
        self.writable.extend(below(&self.workspace, paths));
        self
    }

    /// Keeps paths readable although they are in the home folder or the real `/tmp`. One of the
    /// [`CREDENTIALS`](crate::CREDENTIALS) opens only if named exactly.
    pub fn readable(mut self, paths: impl IntoIterator<Item: AsRef<Path>>) -> Self {
        self.readable.extend(below(&self.workspace, paths));
        self
    }

    /// Keeps files or folders from being changed, moved or created. Naming the workspace covers its git directory.
    pub fn read_only(mut self, paths: impl IntoIterator<Item: AsRef<Path>>) -> Self {
        self.read_only.extend(below(&self.workspace, paths));
        self
    }

    /// Closes existing files or folders to reading and writing.
    pub fn unreadable(mut self, paths: impl IntoIterator<Item: AsRef<Path>>) -> Self {
        self.unreadable.extend(below(&self.workspace, paths));
        self
    }

    /// Shows [config files](crate::is_tool_config) read-only and without their secrets. macOS closes those that have any.
    pub fn redacted(mut self, files: impl IntoIterator<Item: AsRef<Path>>) -> Self {
        self.redacted.extend(below(&self.workspace, files));
        self
    }

    /// Keeps git's diffs from showing the files that these paths match, with wildcards as in `.gitignore`.
    ///
    /// Unreadable files are treated so anyway. This is for those that only the index or the history has.
    pub fn undiffable(mut self, patterns: impl IntoIterator<Item: AsRef<Path>>) -> Self {
        self.undiffable.extend(below(&self.workspace, patterns));
        self
    }

    /// Makes git refuse to create the files that these shell patterns match, in which `*` matches `/` too.
    ///
    /// Nothing else is kept from making them. It is for a caller that takes such files away afterwards, which git
    /// would see as a change to commit.
    pub fn reserved(mut self, patterns: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let start = shell_pattern(&self.workspace);
        self.reserved.extend(patterns.into_iter().map(|pattern| format!("{start}/{}", pattern.as_ref())));
        self
    }

    /// Passes more environment variables, by name.
    pub fn pass_env(mut self, names: impl IntoIterator<Item: Into<OsString>>) -> Self {
        self.passed.extend(names.into_iter().map(Into::into));
        self
    }

    /// Takes `variables` for the user's environment, in place of this process's. They are filtered all the same.
    pub fn host_env(mut self, variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>) -> Self {
        self.host = Environment(variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect());
        self
    }

    /// Shares the host's network in place of a private loopback.
    pub fn network(mut self, shared: bool) -> Self {
        self.network = shared;
        self
    }

    /// Keeps build caches in `folder`, where they outlast this value. Commands can alter what later ones build
    /// from, so give each workspace its own.
    pub fn cache(mut self, folder: impl AsRef<Path>) -> Self {
        self.cache = self.workspace.join(folder);
        self
    }

    /// Starts a command in the sandbox. It needs a tokio runtime with I/O enabled, and blocks for some milliseconds.
    pub fn spawn(
        &self,
        program: impl AsRef<OsStr>,
        args: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> Result<Child, Error> {
        let mut command = Command::new(program);
        command.args(args);
        cfg_select! {
            target_os = "linux" => match self.form {
                Form::Landlock => crate::linux::brokered::spawn(self, command),
                _ => crate::linux::spawn(self, command),
            },
            target_os = "macos" => crate::seatbelt::spawn(self, command),
            _ => Err(Error::unavailable("confine a command", "only Linux and macOS are supported")),
        }
    }

    /// Starts a command with the filtered environment but the user's full access to files and the network.
    pub fn spawn_unconfined(
        &self,
        program: impl AsRef<OsStr>,
        args: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> Result<Child, Error> {
        let mut command = Command::new(program);
        command.args(args);
        let mut environment = self.environment(&self.tmp);
        environment.use_proxies_of(&self.host);
        Ok(Child::start_plain(self, command, environment)?)
    }

    /// The filtered environment of a command that finds its temporary folder at `tmp`.
    pub(crate) fn environment(&self, tmp: &Path) -> Environment {
        let mut environment = self.host.filtered(&self.passed);
        environment.set_default("TMPDIR", tmp);
        environment.set_defaults();
        environment
    }

    /// The same, with build tools set up for a read-only home folder.
    pub(crate) fn confined_environment(&self, tmp: &Path, caches: &Path) -> Environment {
        let mut environment = self.environment(tmp);
        crate::packages::use_cache(&mut environment, caches);
        environment.configure_git();
        if self.host.cargo_home().is_none() {
            environment.0.insert("CARGO_HOME".into(), caches.join("cargo").into());
        }
        if self.network {
            environment.use_proxies_of(&self.host);
        } else if let Some(proxy) = &self.proxy {
            proxy.announce(&mut environment);
        }
        if !self.network && !self.is_online {
            environment.set_default("CARGO_NET_OFFLINE", "true");
        }
        environment
    }
}

fn below(folder: &Path, paths: impl IntoIterator<Item: AsRef<Path>>) -> impl Iterator<Item = PathBuf> {
    paths.into_iter().map(move |path| folder.join(path))
}

/// A shell pattern that matches this path alone.
pub(crate) fn shell_pattern(path: &Path) -> String {
    let mut pattern = String::new();
    for letter in path.to_string_lossy().chars() {
        if letter.is_ascii_punctuation() && letter != '/' {
            pattern.push('\\');
        }
        pattern.push(letter);
    }
    pattern
}
