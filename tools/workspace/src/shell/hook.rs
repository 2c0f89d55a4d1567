//! Runs a hook's command, in the sandbox and under the rules of the frame that it is about.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rolecast_core::middleware::FrameInfo;
use rolecast_core::{CancellationToken, ToolContext, ToolError};
use tokio::io::AsyncReadExt;

use super::bash::CANCELLED;
use super::running::{GitRedirect, spawn, without_proxy};
use super::strays::Strays;
use crate::undo::Recording;
use crate::{Workspace, lock};

/// The most that is kept of a hook's output.
const MAX_OUTPUT_BYTES: u64 = 1 << 20;
/// The sandbox has one pipe out, so standard error follows standard output there, after a NUL.
const WRAPPER: &str = r#"errors=$(mktemp) || exit
env "${@:3}" bash -c "$1" <"$2" 2>"$errors"
code=$?
printf '\0'; tr -d '\0' <"$errors"; rm -f "$errors"; exit $code"#;

/// A shell line that the operator has agreed to, so that no rule for `bash` is asked about it.
#[derive(Clone, Debug, Default)]
pub struct HookCommand {
    /// The line.
    pub line: String,
    /// The file that is its standard input.
    pub input: PathBuf,
    /// More variables, with their values.
    pub variables: Vec<(&'static str, String)>,
    /// More files and folders that it may read. `input` must be among them.
    pub readable: Vec<PathBuf>,
    /// More folders that it may write.
    pub writable: Vec<PathBuf>,
    /// How long it may take.
    pub timeout: Duration,
}

/// What a [`HookCommand`] did. Secrets are blanked in it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HookOutput {
    /// The exit code. None if it was ended for taking too long or printing too much.
    pub code: Option<i32>,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
    /// What the user should know of the files that it changed, such as those that it may not write. Usually empty.
    pub notes: String,
}

/// Shell code that sets up the variables of a run's commands.
#[derive(Default)]
struct Exports(Mutex<String>);

/// Has this shell code run in the sandbox before each later command of the run, which gets the variables that it exports.
/// A command that only looks, and so runs unasked, gets none.
pub fn set_exports(context: &ToolContext, code: &str) {
    code.clone_into(&mut lock(&context.run_state::<Exports>().0));
}

/// The arguments with which bash runs a line. The line comes last.
pub(super) fn bash_arguments(context: &ToolContext, line: String) -> Vec<String> {
    let exports = lock(&context.run_state::<Exports>().0).clone();
    if exports.is_empty() {
        return vec!["-c".into(), line];
    }
    vec!["-c".into(), r#"eval "$1"; exec "$BASH" -c "$2" bash"#.into(), "bash".into(), exports, line]
}

impl Workspace {
    /// Runs a hook in this frame's folder. An error means that it could not start.
    pub async fn run_hook(&self, frame: FrameInfo<'_>, command: HookCommand) -> Result<HookOutput, ToolError> {
        let mut workspace = self.for_frame_in(frame.workspace())?;
        workspace.shell.readable = command.readable.clone();
        workspace.shell.writable = command.writable.clone();
        let workspace = Arc::new(workspace);
        let context = frame.context_for(&super::bash::tool(workspace.clone()));
        context.shielded(|cancel| workspace.run_shielded(context.clone(), command, cancel)).await
    }

    async fn run_shielded(
        self: Arc<Self>,
        context: ToolContext,
        command: HookCommand,
        cancel: CancellationToken,
    ) -> Result<HookOutput, ToolError> {
        let workspace = self;
        let mut args =
            ["-c", WRAPPER, "hook", &command.line, &command.input.to_string_lossy()].map(String::from).to_vec();
        args.extend(command.variables.iter().map(|(name, value)| format!("{name}={value}")));

        // What a formatter changes is part of the run, so `undo` must know of it.
        let recording = cancel.run_until_cancelled(Recording::begin(&workspace, &context)).await.ok_or(CANCELLED)??;
        let strays = Strays::watch(&workspace, &context).await?;
        let _redirect = GitRedirect::watch(&workspace);
        let (mut child, secrets) =
            spawn(without_proxy(&workspace, &context)?, &workspace, context.clone(), "bash", args).await?;
        let mut bytes = Vec::new();
        let mut pipe = child.output().take(MAX_OUTPUT_BYTES);
        let read = tokio::time::timeout(command.timeout, pipe.read_to_end(&mut bytes));
        let read = cancel.run_until_cancelled(read).await;
        let has_ended = matches!(read, Some(Ok(Ok(size))) if (size as u64) < MAX_OUTPUT_BYTES);
        if !has_ended {
            child.kill();
        }
        let status = child.wait().await?;
        let mut notes = strays.settle(&context, &cancel).await?.unwrap_or_default();
        notes += &recording.finish().await?;

        let mut blanker = secrets.stream();
        let text = String::from_utf8_lossy(&[blanker.push(&bytes), blanker.finish()].concat()).into_owned();
        let (stdout, stderr) = text.rsplit_once('\0').unwrap_or(("", &text));
        Ok(HookOutput {
            code: status.code().filter(|_| has_ended),
            stdout: stdout.into(),
            stderr: stderr.into(),
            notes,
        })
    }

    /// This workspace, or the git worktree of it in which a child works.
    fn for_frame_in(&self, folder: Option<&Path>) -> Result<Self, ToolError> {
        match folder.filter(|folder| *folder != self.root()) {
            Some(worktree) => Arc::new(self.clone()).moved_to(worktree),
            None => Ok(self.clone()),
        }
    }
}
