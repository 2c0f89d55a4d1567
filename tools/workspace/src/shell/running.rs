//! A command from its start in the sandbox to the text that the model reads.

use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rolecast_core::{ToolContext, ToolError};
use rolecast_sandbox::{Child, Error, Sandbox};
use tokio::io::AsyncReadExt;

use super::net::{Gate, Router};
use super::output::Captured;
use super::redraw::Redraws;
use super::{confine, scratch};
use crate::blocking::blocking;
use crate::secrets::{Blanker, Secrets};
use crate::{Workspace, lock};

const KEPT_OUTPUTS: usize = 8;

pub(super) struct Running {
    // Fields drop in this order: the processes end before we tidy up after them.
    child: Child,
    gate: Option<Gate>,
    pub redirect: GitRedirect,
    pub output: Arc<Mutex<Transcript>>,
}

impl Running {
    pub async fn start(
        workspace: &Arc<Workspace>,
        context: &ToolContext,
        program: &str,
        args: Vec<String>,
    ) -> Result<Self, ToolError> {
        let redirect = GitRedirect::watch(workspace);
        let (sandbox, mut gate) = open(workspace, context)?;
        let (child, secrets) = spawn(sandbox, workspace, context.clone(), program, args).await?;
        gate.iter_mut().for_each(|gate| gate.admit(&child));
        let output = Transcript {
            redraws: Redraws::default(),
            blanker: secrets.stream(),
            unread: Captured::default(),
            router: gate.as_ref().map(|gate| gate.router.clone()),
        };
        Ok(Self { child, gate, redirect, output: Arc::new(Mutex::new(output)) })
    }

    /// Lets go of the call, which the command is to outlast.
    pub fn detach(&self) {
        self.gate.iter().for_each(|gate| gate.router.detach());
    }

    /// The time that it has spent waiting for a person.
    fn waited(&self) -> Duration {
        self.gate.as_ref().map_or(Duration::ZERO, |gate| gate.router.waited())
    }

    /// Like [`Self::wait`], but None once the command has had this much time of its own.
    pub async fn wait_for(&mut self, time: Duration) -> Option<Result<ExitStatus, ToolError>> {
        // A question may stay open for long, and is then looked at this often.
        const SHORTEST_WAIT: Duration = Duration::from_millis(50);
        let began = Instant::now();
        loop {
            let left = (time + self.waited()).checked_sub(began.elapsed())?;
            if let Ok(outcome) = tokio::time::timeout(left.max(SHORTEST_WAIT), self.wait()).await {
                return Some(outcome);
            }
        }
    }

    /// Takes the output in and serves the network until the command ends. It can be dropped and called again.
    pub async fn wait(&mut self) -> Result<ExitStatus, ToolError> {
        let Self { child, gate, output, .. } = self;
        let reading = async {
            let mut buffer = vec![0; 1 << 16];
            while let size @ 1.. = child.output().read(&mut buffer).await? {
                lock(output).push(&buffer[..size])?;
            }
            lock(output).end_line()?;
            child.wait().await
        };
        let Some(gate) = gate else { return Ok(reading.await?) };
        let status = tokio::select! {
            status = reading => status?,
            stop = gate.serve() => return Err(stop),
        };
        gate.close().await?;
        Ok(status)
    }

    /// Ends the command, and blocks until it has.
    pub fn end_now(&mut self) {
        self.child.end();
    }

    /// Ends the command. It may take seconds to tidy up, for which a drop would block the thread.
    pub async fn stop(&mut self) {
        self.child.kill();
        self.gate = None;
        _ = self.wait().await;
    }
}

/// What a command has printed, as the model may see it.
pub(super) struct Transcript {
    // Escape codes go first, as one may stand inside a secret.
    redraws: Redraws,
    blanker: Blanker,
    unread: Captured,
    router: Option<Arc<Router>>,
}

/// The outputs of a run's commands that were cut.
#[derive(Default)]
struct CutOutputs(Mutex<VecDeque<(String, Captured)>>);

impl Transcript {
    fn push(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.unread.push(&self.blanker.push(&self.redraws.push(bytes)))
    }

    fn end_line(&mut self) -> io::Result<()> {
        self.unread.push(&self.blanker.push(&self.redraws.finish()))
    }

    /// Which connections have failed since the last call, and why.
    pub fn network_notes(&self) -> Vec<String> {
        self.router.as_ref().map(|router| router.take_notes()).unwrap_or_default()
    }

    /// The whole lines since the last call. If they are cut, [`page`] finds the rest under `command`.
    pub fn take(&mut self, context: &ToolContext, command: &str) -> io::Result<String> {
        self.unread.push(&self.blanker.finish())?;
        let mut output = std::mem::take(&mut self.unread);
        let mut text = output.text();
        let overwritten = std::mem::take(&mut self.redraws.overwritten);
        if overwritten > 0 {
            let note = format!("Left out: {overwritten} lines that were drawn over. `| tr '\\r' '\\n'` shows them.");
            text = format!("{}\n[{note}]", text.trim_end());
        }
        forget_pages(context, command);
        if output.is_cut() {
            let kept = context.run_state::<CutOutputs>();
            let mut kept = lock(&kept.0);
            kept.push_front((output_key(context, command), output));
            kept.truncate(KEPT_OUTPUTS);
        }
        Ok(text)
    }
}

/// Awaits `work`, and meanwhile shows observers the last lines of `output`. A quick command shows none.
pub(super) async fn with_progress<T>(
    context: &ToolContext,
    output: Arc<Mutex<Transcript>>,
    work: impl Future<Output = T>,
) -> T {
    const LINES: usize = 5;
    const PAUSE: std::time::Duration = std::time::Duration::from_millis(500);
    let mut work = std::pin::pin!(work);
    let mut shown = String::new();
    loop {
        if let Ok(done) = tokio::time::timeout(PAUSE, &mut work).await {
            return done;
        }
        let tail = lock(&output).blanker.last_lines(LINES);
        if tail != shown {
            context.report_progress(&tail);
            shown = tail;
        }
    }
}

/// A page of what this command printed when it last ran, if that was cut.
pub(super) fn page(context: &ToolContext, command: &str, number: u64) -> Option<io::Result<String>> {
    let key = output_key(context, command);
    let kept = context.run_state::<CutOutputs>();
    lock(&kept.0).iter().find(|(earlier, _)| *earlier == key).map(|(_, output)| output.page(number))
}

pub(super) fn forget_pages(context: &ToolContext, command: &str) {
    let key = output_key(context, command);
    lock(&context.run_state::<CutOutputs>().0).retain(|(earlier, _)| *earlier != key);
}

/// Frames run side by side under different grants, so none sees another's output.
fn output_key(context: &ToolContext, command: &str) -> String {
    format!("{} {command}", context.frame())
}

/// A `commondir` file would lead git to a config and hooks that the sandbox does not guard. No mount can keep it from
/// being made, since git fails on anything else at that path, so one that a command leaves is removed.
pub(super) struct GitRedirect(Option<PathBuf>);

impl GitRedirect {
    pub fn watch(workspace: &Workspace) -> Self {
        let git_dir = rolecast_sandbox::git_dir(workspace.root()).unwrap_or_else(|| workspace.root().join(".git"));
        let file = git_dir.join("commondir");
        Self((!workspace.shell.unconfined && file.symlink_metadata().is_err()).then_some(file))
    }

    pub fn remove(&self) {
        let in_real_folder = |file: &&PathBuf| file.parent().is_some_and(|git| !git.is_symlink());
        let _ = self.0.as_ref().filter(in_real_folder).map(std::fs::remove_file);
    }
}

impl Drop for GitRedirect {
    fn drop(&mut self) {
        self.remove();
    }
}

/// A sandbox with its variables, but without the paths that the rules decide.
pub(super) fn without_proxy(workspace: &Workspace, context: &ToolContext) -> Result<Sandbox, ToolError> {
    let settings = &workspace.shell;
    let sandbox = scratch::sandbox_for(workspace, context)?.readable(&settings.readable).writable(&settings.writable);
    if settings.only_looks {
        return Ok(sandbox.look_only());
    }
    let secrets: Vec<_> = given_secrets(context).collect();
    lock(&settings.secrets).extend(secrets.iter().map(|name| (name.to_string(), true)));
    let passed = settings.passed_env.iter().filter(|name| !context.withholds(name));
    Ok(sandbox.pass_env(passed).pass_env(secrets).network(settings.has_whole_network(context)))
}

fn open(workspace: &Workspace, context: &ToolContext) -> Result<(Sandbox, Option<Gate>), ToolError> {
    let settings = &workspace.shell;
    let sandbox = without_proxy(workspace, context)?;
    if settings.only_looks || settings.has_whole_network(context) {
        return Ok((sandbox, None));
    }
    let (gate, sandbox) = Gate::open(sandbox, workspace, context).map_err(|error| match error.downcast() {
        Ok(error) => explained(*error),
        Err(other) => other,
    })?;
    Ok((sandbox, Some(gate)))
}

pub(super) fn given_secrets(context: &ToolContext) -> impl Iterator<Item = &String> {
    context.secrets().iter().filter(|(_, outcome)| outcome.is_ok()).map(|(name, _)| name)
}

/// What the model must know of the secrets that the command did not get.
pub(super) fn secret_notes(context: &ToolContext) -> impl Iterator<Item = String> {
    let refused = context.secrets().iter().filter_map(|(name, outcome)| Some((name, outcome.as_ref().err()?)));
    refused.map(|(name, why)| format!("[It ran without {name}. {why}]"))
}

pub(super) async fn spawn(
    sandbox: Sandbox,
    workspace: &Arc<Workspace>,
    context: ToolContext,
    program: &str,
    args: Vec<String>,
) -> Result<(Child, Secrets), ToolError> {
    let (workspace, unconfined) = (workspace.clone(), workspace.shell.unconfined);
    let line = args.last().cloned().unwrap_or_default();
    let prepared = blocking(move |stop| {
        workspace.search_files_in(&line);
        let (sandbox, settings) =
            if unconfined { (sandbox, Vec::new()) } else { confine::confine(sandbox, &workspace, &context, stop) };
        Ok((sandbox, workspace.secrets_in_output(&context, &settings)))
    });
    let (sandbox, secrets) = prepared.await?;
    let child = if unconfined { sandbox.spawn_unconfined(program, args) } else { sandbox.spawn(program, args) };
    Ok((child.map_err(explained)?, secrets))
}

/// Has the output that is still unread blanked of what secret files have come to hold since the command began.
pub(super) async fn update_secrets(
    output: &Mutex<Transcript>,
    workspace: &Arc<Workspace>,
    context: &ToolContext,
) -> Result<(), ToolError> {
    let (workspace, context) = (workspace.clone(), context.clone());
    let known = blocking(move |_| Ok(workspace.secrets_closed_to(&context))).await?;
    lock(output).blanker.update(known);
    Ok(())
}

fn explained(error: Error) -> ToolError {
    match error {
        Error::Unavailable { .. } => {
            format!("{error}. The operator can pass --no-sandbox to run commands unconfined.").into()
        }
        other => other.into(),
    }
}
