//! Tells the files that a switch of branches brought from those that a command made.

use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// The commits that a repository's refs named before a command.
pub(super) struct Checkout {
    root: PathBuf,
    head: Vec<u8>,
    tips: Vec<u8>,
}

impl Checkout {
    pub fn of(root: &Path) -> Option<Self> {
        rolecast_sandbox::git_dir(root)?;
        let mut head = git(root, &["rev-parse", "HEAD", "--all"])?;
        let tips = head.split_off(head.iter().position(|byte| *byte == b'\n')? + 1);
        Some(Self { root: root.into(), head, tips })
    }

    /// Whether `file` is as a branch has it that was checked out since. A commit that is newer than the command
    /// does not count, or the command could keep any file by committing it.
    pub fn brought(&self, file: &Path) -> bool {
        self.committed_text(file).is_some_and(|text| file.is_file() && std::fs::read(file).is_ok_and(|it| it == text))
    }

    fn committed_text(&self, file: &Path) -> Option<Vec<u8>> {
        let head = git(&self.root, &["rev-parse", "HEAD"]).filter(|head| *head != self.head)?;
        memchr::memmem::find(&self.tips, &head)?;
        let name = file.strip_prefix(&self.root).ok()?.to_str()?;
        git(&self.root, &["cat-file", "blob", &format!("{}:./{name}", str::from_utf8(&head).ok()?.trim())])
    }
}

/// This runs outside the sandbox, so it is only for commands that start no hook or filter.
pub(crate) fn git(root: &Path, args: &[&str]) -> Option<Vec<u8>> {
    output_of(program(root, args)?.stdin(Stdio::null()))
}

/// Like [`git`], with a standard input.
pub(crate) fn git_with_input(root: &Path, args: &[&str], input: &[u8]) -> Option<Vec<u8>> {
    let mut file = tempfile::tempfile().ok()?;
    file.write_all(input).and_then(|()| file.rewind()).ok()?;
    output_of(program(root, args)?.stdin(file))
}

fn output_of(command: &mut Command) -> Option<Vec<u8>> {
    command.output().ok().filter(|output| output.status.success()).map(|output| output.stdout)
}

fn program(root: &Path, args: &[&str]) -> Option<Command> {
    // Commands can write to a folder of the workspace that is on `PATH`.
    let path = std::env::var_os("PATH")?;
    let folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute() && !folder.starts_with(root));
    let mut command = Command::new(folders.map(|folder| folder.join("git")).find(|program| program.is_file())?);
    // Without a protocol, a missing object is not fetched.
    command.env_clear().env("GIT_ALLOW_PROTOCOL", "").env("GIT_NO_REPLACE_OBJECTS", "1");
    // Reading the index would start the program that a repository's config names there.
    command.args(["-c", "core.fsmonitor=false"]).args(args).current_dir(root);
    Some(command)
}
