use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::Dir;
use rolecast_core::permission::{Access, Anchors, Place};
use rolecast_core::{Tool, ToolError};

use crate::per_caller::PerCaller;
use crate::private::PrivateFolder;
use crate::secrets::{Sighted, Vault};
use crate::{files, private, protected, shell, survey};

/// How many links one path may lead through.
const MAX_LINKS: u32 = 40;

type Make = fn(Arc<Workspace>) -> Tool;

/// A folder that tools work in, and what else they may reach.
///
/// The tools that read are allowed once registered. The others need approval or an `allow` rule.
#[derive(Clone)]
#[must_use]
pub struct Workspace {
    pub(crate) anchors: Arc<Anchors>,
    /// A handle on the workspace, and on each added folder.
    pub(crate) roots: Vec<(PathBuf, Arc<Dir>)>,
    pub(crate) guarded: Vec<PathBuf>,
    /// Protected too: see [`protected::indirect_paths`].
    pub(crate) indirect: Vec<PathBuf>,
    pub(crate) secret: Vec<PathBuf>,
    /// Each link with a secret's name, such as `.env`, and the file that it leads to.
    pub(crate) secret_links: Vec<(PathBuf, PathBuf)>,
    pub(crate) vault: Arc<Vault>,
    pub(crate) sighted: Arc<Sighted>,
    pub(crate) listings: Arc<shell::tree::Listings>,
    pub(crate) shell: shell::Settings,
    pub(crate) closed: Vec<PathBuf>,
    /// The workspace that holds this one, for a child that works in a git worktree.
    pub(crate) around: Option<Arc<Self>>,
    pub(crate) per_caller: Vec<PerCaller>,
    /// Set for a call of a file tool by a caller, to whom the folders of `per_caller` are closed.
    pub(crate) is_for_caller: bool,
    /// Set for a call of a file tool that names a path in the commands' `/tmp`, or in a folder of the caller's own.
    pub(crate) private: Option<PrivateFolder>,
    #[cfg(feature = "undo")]
    pub(crate) recorder: Option<Arc<crate::undo::Recorder>>,
}

impl Workspace {
    /// Opens a folder.
    pub fn new(root: impl AsRef<Path>) -> io::Result<Self> {
        let root = open_root(root.as_ref())?;
        let home = std::env::home_dir().map(|home| home.canonicalize().unwrap_or(home));
        let indirect = protected::indirect_paths(&root.0);
        let anchors = Arc::new(Anchors { workspace: root.0.clone(), added: Vec::new(), home });
        let mut workspace = Self {
            anchors,
            secret_links: Vec::new(),
            vault: Arc::default(),
            sighted: Arc::default(),
            listings: Arc::default(),
            roots: Vec::new(),
            guarded: Vec::new(),
            indirect,
            secret: Vec::new(),
            shell: shell::Settings::default(),
            closed: Vec::new(),
            around: None,
            per_caller: Vec::new(),
            is_for_caller: false,
            private: None,
            #[cfg(feature = "undo")]
            recorder: None,
        };
        workspace.add_root(root);
        Ok(workspace)
    }

    fn add_root(&mut self, root: (PathBuf, Arc<Dir>)) {
        let secret_files = protected::secret_files(&root.0);
        self.vault.watch(&secret_files);
        let links = secret_files.into_iter().filter(|file| file.is_symlink());
        self.secret_links.extend(links.filter_map(|link| link.canonicalize().ok().map(|target| (link, target))));
        self.roots.push(root);
    }

    /// The folder's real path.
    pub fn root(&self) -> &Path {
        &self.anchors.workspace
    }

    /// Lets the tools read and write another folder too.
    pub fn add_dir(mut self, folder: impl AsRef<Path>) -> io::Result<Self> {
        let root = open_root(folder.as_ref())?;
        Arc::make_mut(&mut self.anchors).added.push(root.0.clone());
        self.add_root(root);
        Ok(self)
    }

    /// Makes writing to more paths ask, as writing to skill folders does.
    pub fn protect(mut self, paths: impl IntoIterator<Item: AsRef<Path>>) -> Self {
        self.guarded.extend(paths.into_iter().filter_map(|path| real_path(&std::path::absolute(path).ok()?).ok()));
        self
    }

    /// Makes reading or writing a path ask, as reading `.env` does.
    pub fn keep_secret(mut self, path: impl AsRef<Path>) -> Self {
        self.secret.extend(std::path::absolute(path).and_then(|path| real_path(&path)));
        self
    }

    /// Gives commands the host's network in place of a private loopback.
    pub fn network(mut self, shared: bool) -> Self {
        self.shell.network = shared;
        self
    }

    /// Passes more environment variables to commands, by name. The tools blank their values in results.
    pub fn pass_env(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.shell.passed_env.extend(names.into_iter().map(Into::into));
        self
    }

    /// Blanks the values of these environment variables in results. Name the `secrets` of your skills, so that a value
    /// which an earlier process left in a file is blanked too.
    pub fn blank_env(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        for name in names {
            crate::lock(&self.shell.secrets).entry(name.into()).or_default();
        }
        self
    }

    /// Keeps the sandbox's build caches in a folder that outlasts a run. Give each workspace its own.
    pub fn cache(mut self, folder: impl Into<PathBuf>) -> Self {
        self.shell.cache = Some(folder.into());
        self
    }

    /// Keeps the private `/tmp` of each conversation or single run below this folder, so that a later process finds it again. Without
    /// this, it lasts as long as the `Session`. [`prune_scratch`](crate::prune_scratch) removes what is not needed.
    pub fn scratch(mut self, folder: impl Into<PathBuf>) -> Self {
        self.shell.scratch = Some(folder.into());
        self
    }

    /// Takes what the user should hear at once, also between runs, such as why a background command was stopped.
    pub fn on_notice(mut self, tell: impl Fn(String) + Send + Sync + 'static) -> Self {
        self.shell.on_notice = Some(Arc::new(tell));
        self
    }

    /// Whether commands run in the sandbox, as they do by default. Without it, they can do all that the user can.
    pub fn sandbox(mut self, confined: bool) -> Self {
        self.shell.unconfined = !confined;
        self
    }

    /// Starts a command that does nothing in the sandbox. It gives the form of the sandbox, and why that failed if it did.
    pub async fn try_sandbox(root: &Path) -> (String, Option<ToolError>) {
        let root = root.to_owned();
        let attempt = async {
            let start = move |_: &_| Ok(rolecast_sandbox::Sandbox::new(root)?.spawn("bash", ["-c", "true"])?);
            let status = crate::blocking::blocking(start).await?.wait().await?;
            if status.success() { Ok(()) } else { Err(ToolError::from(format!("`bash -c true` ended with {status}"))) }
        };
        let fault = attempt.await.err();
        (rolecast_sandbox::Form::of_this_system().to_string(), fault)
    }

    /// `read`, `ls`, `glob` and `grep`.
    pub fn reading_tools(&self) -> Vec<Tool> {
        self.make(&[files::read::tool, files::list::ls, files::list::glob, files::grep::tool])
    }

    /// `write`, `edit` and `patch`.
    pub fn writing_tools(&self) -> Vec<Tool> {
        self.make(&[files::change::write, files::change::edit, files::change::patch])
    }

    /// `bash`, `task_output`, `task_stop` and `git_worktree`.
    pub fn shell_tools(&self) -> Vec<Tool> {
        self.make(&[shell::bash::tool, shell::jobs::output_tool, shell::jobs::stop_tool, shell::worktree::tool])
    }

    /// All eleven tools.
    pub fn tools(&self) -> Vec<Tool> {
        [self.reading_tools(), self.writing_tools(), self.shell_tools()].concat()
    }

    fn make(&self, makers: &[Make]) -> Vec<Tool> {
        let shared = Arc::new(self.clone());
        makers.iter().map(|make| shared.tool(*make)).collect()
    }

    fn tool(self: &Arc<Self>, make: Make) -> Tool {
        let original = self.clone();
        let surveyed = self.clone();
        let mut tool = make(self.clone()).surveys(move |context, wanted| survey::survey(&surveyed, context, wanted));
        if !matches!(tool.name(), "bash" | "git_worktree") {
            let workspace = self.clone();
            tool = tool.varies_by_call(move |context, arguments| {
                let own = workspace.for_caller(context, private::paths_in(arguments))?;
                let wider = own.as_ref().unwrap_or(&workspace).with_tmp(context, arguments)?;
                Ok(wider.or(own).map(|varied| make(Arc::new(varied))))
            });
        }
        tool.in_workspace(self.root(), move |folder| {
            // A worktree holds the whole repository, of which the workspace may be a part, and an uncommitted one.
            let part = open_root(folder)?.0.join(original.repository().map_or(Path::new(""), |(_, part)| part));
            if part.starts_with(original.root()) {
                original.open_folder(&part, true)?;
            }
            Ok(Arc::new(original.moved_to(&part)?).tool(make))
        })
    }

    /// The same settings, with a folder inside this workspace as the whole workspace.
    pub(crate) fn moved_to(self: &Arc<Self>, folder: &Path) -> Result<Self, ToolError> {
        let mut moved = Self::clone(self);
        let root = open_root(folder)?;
        if !root.0.starts_with(self.root()) {
            return Err(format!("{} leads out of the workspace", folder.display()).into());
        }
        Arc::make_mut(&mut moved.anchors).workspace.clone_from(&root.0);
        moved.indirect.extend(protected::indirect_paths(&root.0));
        moved.roots[0] = root;
        moved.around.get_or_insert_with(|| self.clone());
        Ok(moved)
    }

    /// What reading this path would touch, for a tool of another crate that reads it. It need not exist.
    pub fn access_to_read(&self, path: impl AsRef<Path>) -> Result<Access, ToolError> {
        Ok(self.reading(&self.locate(path)?))
    }

    /// Where a path that a call names leads. It need not exist.
    pub(crate) fn locate(&self, path: impl AsRef<Path>) -> Result<Place, ToolError> {
        let path = path.as_ref();
        let written = self.absolute(path);
        let written = self.private.as_ref().and_then(|private| private.outside(&written)).unwrap_or(written);
        let (real, aliases) = resolve(&written).map_err(|error| format!("{}: {error}", path.display()))?;
        let is_dir = real.is_dir();
        let mut place = self.place(real, is_dir, &self.linked_worktrees());
        place.aliases.extend(aliases);
        self.unless_closed(place)
    }

    pub(crate) fn absolute(&self, path: &Path) -> PathBuf {
        match (path.strip_prefix("~"), &self.anchors.home) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => self.root().join(path),
        }
    }

    /// A place whose real path is known. A file of a git worktree also stands for its original in the workspace.
    pub(crate) fn place(&self, real: PathBuf, is_dir: bool, worktrees: &[Worktree]) -> Place {
        // Git knows a worktree in the private `/tmp` by the path that commands see.
        let seen = self.private.as_ref().and_then(|private| private.inside(&real));
        let seen = seen.as_ref().unwrap_or(&real);
        let originals = worktrees.iter().filter_map(|worktree| worktree.original_of(seen));
        let links = self.secret_links.iter().filter(|(_, target)| *target == real).map(|(link, _)| link.clone());
        let aliases = originals.chain(links).collect();
        Place { real, aliases, is_dir, protected: None, anchors: self.anchors.clone() }
    }

    /// A place below `start`, which has an alias below each of that folder's.
    pub(crate) fn place_below(&self, start: &Place, real: PathBuf, is_dir: bool, worktrees: &[Worktree]) -> Place {
        let mut place = self.place(real, is_dir, worktrees);
        if let Ok(rest) = place.real.strip_prefix(&start.real) {
            place.aliases.extend(start.aliases.iter().map(|alias| alias.iter().chain(rest).collect::<PathBuf>()));
        }
        place
    }

    /// The top of the repository that holds the workspace, and the way from there to the workspace.
    fn repository(&self) -> Option<(&Path, &Path)> {
        let top = repository_top(self.root())?;
        Some((top, self.root().strip_prefix(top).ok()?))
    }

    /// The other checkouts of the repository, except one whose copy of the workspace is around it.
    pub(crate) fn linked_worktrees(&self) -> Vec<Worktree> {
        let Some((top, part)) = self.repository() else { return Vec::new() };
        // In a linked worktree, the list is with the main checkout.
        let git = top.join(".git");
        let git = if git.is_dir() { git } else { rolecast_sandbox::git_dir(top).unwrap_or(git) };
        let entries = std::fs::read_dir(git.join("worktrees")).into_iter().flatten().flatten();
        let pointers = entries.map(|entry| entry.path().join("gitdir")).filter(|pointer| pointer.is_file());
        let links = pointers.filter_map(|pointer| std::fs::read_to_string(pointer).ok());
        let main = Some(git.clone()).filter(|git| git.ends_with(".git"));
        (links.map(|link| PathBuf::from(link.trim_end())).chain(main))
            .filter_map(|dot_git| Some(Worktree { top: dot_git.parent()?.into(), own_top: top.into() }))
            .filter(|worktree| !self.root().starts_with(worktree.top.join(part)))
            .collect()
    }

    pub(crate) fn reading(&self, place: &Place) -> Access {
        let place = self.for_rules(place);
        Access::Read(Place { protected: self.secret_name(&place), ..place })
    }

    pub(crate) fn writing(&self, place: &Place) -> Access {
        let place = self.for_rules(place);
        Access::Write(Place { protected: self.guarded_name(&place), ..place })
    }

    /// Rules name a file of a private folder as the model does.
    pub(crate) fn for_rules(&self, place: &Place) -> Place {
        self.private.as_ref().and_then(|private| private.place(place)).unwrap_or_else(|| place.clone())
    }

    /// A path as results show it.
    pub(crate) fn shown(&self, real: &Path) -> String {
        let inside = self.private.as_ref().and_then(|private| private.inside(real));
        let real = inside.as_deref().unwrap_or(real);
        match real.strip_prefix(self.root()) {
            Ok(relative) if relative.as_os_str().is_empty() => ".".into(),
            relative => relative.unwrap_or(real).to_string_lossy().into_owned(),
        }
    }

    /// An adapter for `map_err` that names the path.
    pub(crate) fn at<E: std::fmt::Display>(&self, place: &Place) -> impl Fn(E) -> ToolError + use<E> {
        let shown = self.shown(&place.real);
        move |error| format!("{shown}: {error}").into()
    }
}

/// Another checkout of the workspace's repository.
pub(crate) struct Worktree {
    pub top: PathBuf,
    /// The top of the workspace's own checkout. Rules may name any of its files, also from a subfolder.
    own_top: PathBuf,
}

impl Worktree {
    fn original_of(&self, path: &Path) -> Option<PathBuf> {
        let rest = path.strip_prefix(&self.top).ok()?;
        let is_own = self.own_top.starts_with(&self.top) && path.starts_with(&self.own_top);
        if is_own { None } else { Some(self.own_top.join(rest)) }
    }
}

pub(crate) fn repository_top(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| folder.join(".git").exists())
}

pub(crate) fn open_root(folder: &Path) -> io::Result<(PathBuf, Arc<Dir>)> {
    let open = |real: PathBuf| Ok((real.clone(), Arc::new(Dir::open_ambient_dir(real, cap_std::ambient_authority())?)));
    folder
        .canonicalize()
        .and_then(open)
        .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", folder.display())))
}

/// Like `canonicalize`, for a path whose end does not exist yet or is a dangling link.
pub(crate) fn real_path(path: &Path) -> io::Result<PathBuf> {
    resolve(path).map(|(real, _)| real)
}

/// The real path, and its spelling by way of each link that leads to it.
fn resolve(path: &Path) -> io::Result<(PathBuf, Vec<PathBuf>)> {
    let mut path = path.to_owned();
    let mut aliases = Vec::new();
    for _ in 0..=MAX_LINKS {
        let mut parts = path.components();
        let mut real = PathBuf::new();
        let target = loop {
            match parts.next() {
                // Only the system knows a name's letter case, where that does not count.
                None => return Ok((real.canonicalize().unwrap_or(real), aliases)),
                Some(Component::ParentDir) => _ = real.pop(),
                Some(part) => real.push(part),
            }
            if let Ok(target) = real.read_link() {
                break target;
            }
        };
        aliases.extend(below(&real, parts.as_path()));
        real.pop();
        path = real.join(target).components().chain(parts).collect();
    }
    Err(io::Error::other("its links form a loop"))
}

/// `rest` below `folder`, without `..`. None if it leaves the folder.
fn below(folder: &Path, rest: &Path) -> Option<PathBuf> {
    let mut kept = Vec::new();
    for part in rest.components() {
        if part == Component::ParentDir {
            kept.pop()?;
        } else {
            kept.push(part);
        }
    }
    Some(folder.components().chain(kept).collect())
}
