//! Reads a commit through the `git` program.
//!
//! Nothing is checked out: files come straight from a bare repository's objects. So no hook, filter or submodule is
//! ever involved, and line ends are the same on every machine.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::Mutex;

use tempfile::TempDir;

use super::http;
use crate::error::{At, Result, ensure, error};
use crate::files;
use crate::tree::{Kind, MAX_ENTRIES, Tree, TreeEntry};

const SETTINGS: [&str; 6] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=30",
];
/// Set when Rolecast runs inside a git hook, where they would point at the user's own repository.
const REPOSITORY_VARIABLES: [&str; 6] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_NAMESPACE"];

/// `user@host:path`, which git reads as SSH.
pub fn is_scp_like(url: &str) -> bool {
    let is_plain = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_alphanumeric())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    let parts = url.split_once('@').and_then(|(user, rest)| Some((user, rest.split_once(':')?)));
    parts.is_some_and(|(user, (host, path))| is_plain(user) && is_plain(host) && !path.starts_with([':', '-']))
}

pub fn check(url: &str, reference: Option<&str>) -> Result<()> {
    if url.starts_with("http://") || url.starts_with("https://") {
        http::checked(url)?;
    } else {
        let has_no_password = || url::Url::parse(url).is_ok_and(|url| url.password().is_none());
        let is_known =
            url.starts_with("file://") || (url.starts_with("ssh://") && has_no_password()) || is_scp_like(url);
        ensure!(is_known, "give a git URL as https://…, ssh://…, user@host:path or file://…, with no password");
    }
    let is_plain = |name: &str| {
        name.starts_with(char::is_alphanumeric) && name.chars().all(|c| c.is_alphanumeric() || "._-/@+".contains(c))
    };
    ensure!(reference.is_none_or(is_plain), "{:?} is not a branch, tag or commit", reference.unwrap_or_default());
    Ok(())
}

struct Repository {
    folder: TempDir,
    protocols: &'static str,
}

impl Repository {
    /// An empty one, which may fetch from `url`.
    fn new(url: &str) -> Result<Self> {
        let protocols = if url.starts_with("http://") { "http:https" } else { "https:ssh:file" };
        let repository = Self { folder: tempfile::tempdir().at("no temporary folder")?, protocols };
        repository.run(&["init", "--quiet", "--bare", "--template="])?;
        Ok(repository)
    }

    fn git(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("git");
        for variable in REPOSITORY_VARIABLES {
            command.env_remove(variable);
        }
        command.env("GIT_ALLOW_PROTOCOL", self.protocols).current_dir(self.folder.path()).stdin(Stdio::null());
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting])).arg("--git-dir=.").args(arguments);
        command
    }

    fn run(&self, arguments: &[&str]) -> Result<String> {
        let output = self.git(arguments).output().at("git sources need the git program")?;
        ensure!(output.status.success(), "git: {}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(String::from_utf8_lossy(&output.stdout).into())
    }

    /// Fetches a branch, tag or commit, and gives the commit's id.
    fn fetch(&self, url: &str, reference: &str) -> Result<String> {
        let fetch = |options: &[&str], wanted: &[&str]| {
            self.run(&[&["fetch", "--quiet", "--no-recurse-submodules"], options, &["--", url], wanted].concat())
        };
        let is_id = reference.chars().all(|c| c.is_ascii_hexdigit());
        let name = match fetch(&["--depth=1", "--no-tags"], &[reference]) {
            Ok(_) => "FETCH_HEAD",
            // A short id cannot be asked for, and some servers give out no single commits.
            Err(_) if is_id => fetch(&["--tags"], &["+refs/heads/*:refs/remotes/source/*"]).map(|_| reference)?,
            Err(problem) => return Err(problem),
        };
        let id = self.run(&["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{name}^{{commit}}")]);
        Ok(id.map_err(|_| error!("it has no commit {reference}: was its history rewritten?"))?.trim().into())
    }
}

/// One `git cat-file` that serves every read.
struct Objects {
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    child: Child,
    _repository: Repository,
}

impl Objects {
    fn open(repository: Repository) -> Option<Self> {
        let mut command = repository.git(&["cat-file", "--batch"]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
        let input = child.stdin.take()?;
        let output = BufReader::new(child.stdout.take()?);
        Some(Self { input, output, child, _repository: repository })
    }

    fn read(&mut self, id: &str, size: u64) -> std::io::Result<Vec<u8>> {
        self.input.write_all(format!("{id}\n").as_bytes())?;
        let mut header = String::new();
        self.output.read_line(&mut header)?;
        if header != format!("{id} blob {size}\n") {
            return Err(std::io::Error::other(header));
        }
        let mut bytes = vec![0; size as usize];
        self.output.read_exact(&mut bytes)?;
        self.output.read_exact(&mut [0])?;
        Ok(bytes)
    }
}

impl Drop for Objects {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// Splits `feature/x/docs` into the branch or tag that the repository has and the folder after it.
pub fn split_reference(url: &str, path: &str) -> Option<(String, String)> {
    check(url, None).ok()?;
    let listing = Repository::new(url).ok()?.run(&["ls-remote", "--heads", "--tags", "--", url]).ok()?;
    let names = listing.lines().filter_map(|line| line.splitn(3, '/').nth(2));
    let name = names.filter(|name| Path::new(path).starts_with(name)).max_by_key(|name| name.len())?;
    Some((name.into(), path.strip_prefix(name)?.trim_start_matches('/').into()))
}

/// The files of a branch, tag or commit, and the commit's id.
pub fn open(url: &str, reference: Option<&str>) -> Result<(Tree, String)> {
    check(url, reference)?;
    let repository = Repository::new(url)?;
    let commit = repository.fetch(url, reference.unwrap_or("HEAD"))?;

    // A few nested trees can describe billions of paths, so the listing is read no further than the limit.
    let mut command = repository.git(&["ls-tree", "-r", "-z", "--long", &commit]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().at("git")?;
    let listing = child.stdout.take().and_then(|output| files::read_up_to(output, 320 * MAX_ENTRIES as u64).ok());
    let is_whole = child.wait().at("git")?.success();
    let listing = listing.filter(|_| is_whole).ok_or_else(|| error!("it has too many files to list"))?;
    let mut entries = BTreeMap::new();
    let mut ids = Vec::new();
    for (about, path) in String::from_utf8_lossy(&listing).split('\0').filter_map(|line| line.split_once('\t')) {
        ensure!(ids.len() < MAX_ENTRIES, "it holds more than {MAX_ENTRIES} files, which is the limit of a source");
        let [mode, _, id, size] = about.split_whitespace().collect::<Vec<_>>()[..] else { continue };
        files::check_inside(path)?;
        let kind = u32::from_str_radix(mode, 8).map_or(Kind::Other, Kind::of_mode);
        entries.insert(path.to_owned(), TreeEntry { kind, size: size.parse().unwrap_or(0), index: ids.len() });
        ids.push(id.to_owned());
    }
    let objects = Mutex::new(Objects::open(repository).ok_or_else(|| error!("git did not start"))?);
    let reader = move |entry: &TreeEntry| rolecast_core::lock(&objects).read(&ids[entry.index], entry.size).at("git");
    let name = url.trim_end_matches('/').trim_end_matches(".git").rsplit(['/', ':']).next().unwrap_or_default();
    Ok((Tree { name: name.into(), entries, reader: Box::new(reader) }, commit))
}
