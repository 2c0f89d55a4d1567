use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rolecast_core::permission::PatternKind;
use rolecast_core::{Action, CancellationToken, Tool, ToolContext, ToolError};
use schemars::JsonSchema;
use serde::Deserialize;

use super::hint::hint;
use super::running::{self, Running};
use super::strays::Strays;
use super::{jobs, looks, parse};
use crate::undo::Recording;
use crate::{Workspace, lock};

pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
pub(super) const MAX_TIMEOUT: Duration = Duration::from_secs(900);
pub(super) const CANCELLED: &str = "the call was cancelled";
/// The most that Linux passes as one argument.
const MAX_LINE_BYTES: usize = 131_000;

#[derive(Deserialize, JsonSchema)]
struct Args {
    command: String,
    /// Seconds, up to 900. Default: 120.
    timeout: Option<f64>,
    /// Reads a page of this command's earlier output.
    page: Option<u64>,
    /// Returns at once, and lets it run on, as a server must.
    run_in_background: Option<bool>,
    /// What task_output and task_stop call it.
    name: Option<String>,
    // The rest is for models that know another product's shell tool.
    #[schemars(skip)]
    #[serde(alias = "workdir", alias = "working_directory", alias = "directory", alias = "dir_path")]
    cwd: Option<String>,
    #[schemars(skip)]
    timeout_ms: Option<f64>,
    #[schemars(skip)]
    #[serde(rename = "dangerouslyDisableSandbox")]
    disable_sandbox: Option<bool>,
    /// A label, which people see among the call's arguments.
    #[schemars(skip)]
    #[serde(rename = "description", alias = "explanation", alias = "justification")]
    _description: Option<String>,
}

impl Args {
    /// The line to check and run. A `cwd` becomes a `cd`, so that rules and approvers see it.
    fn line(&self, workspace: &Workspace) -> Result<String, ToolError> {
        if self.disable_sandbox == Some(true) && !workspace.shell.unconfined {
            return Err("only the operator can turn the sandbox off: leave out dangerouslyDisableSandbox".into());
        }
        let Some(cwd) = &self.cwd else { return Ok(self.command.clone()) };
        let folder = workspace.locate(cwd)?.real;
        if folder == workspace.root() {
            return Ok(self.command.clone());
        }
        let folder = Path::new(".").join(workspace.shown(&folder));
        let quoted = folder.to_string_lossy().replace('\'', r"'\''");
        Ok(format!("cd '{quoted}' && {{ {}\n}}", self.command))
    }

    fn timeout(&self) -> Duration {
        let in_milliseconds = self.timeout_ms.filter(|number| *number > 0.0).map(|number| at_most(number / 1000.0));
        self.timeout.and_then(duration).or(in_milliseconds).unwrap_or(DEFAULT_TIMEOUT)
    }
}

/// A `timeout` argument. Models that know another product's tools give milliseconds.
pub(super) fn duration(number: f64) -> Option<Duration> {
    let seconds = if number >= 10_000.0 || number % 1000.0 == 0.0 { number / 1000.0 } else { number };
    (seconds > 0.0).then(|| at_most(seconds))
}

fn at_most(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds.min(MAX_TIMEOUT.as_secs_f64()))
}

pub(crate) fn tool(workspace: Arc<Workspace>) -> Tool {
    let description = description(&workspace);
    let prepare = move |args: Args| {
        let command = args.line(&workspace)?;
        if command.len() > MAX_LINE_BYTES {
            return Err(format!("the command is over {MAX_LINE_BYTES} bytes: put its text in a file first").into());
        }
        let in_background = args.run_in_background == Some(true);
        let needs = parse::needs(&workspace, &command);
        let looking = if in_background { None } else { looks::needs(&workspace, &needs) };
        let only_looks = looking.is_some();
        let looking = looking.or_else(|| looks::needs_beside_work(&workspace, &needs));
        let shown = if in_background { format!("{command}\n# in the background") } else { command.clone() };
        let passed = workspace.shell.passed_env.clone();
        let wants =
            move |name: &str| !only_looks && std::env::var_os(name).is_some() && passed.iter().all(|it| it != name);
        let mut workspace = workspace.clone();
        let action = Action::new(looking.unwrap_or_else(|| needs.clone()), move |context| async move {
            if let Some(text) = args.page.and_then(|page| running::page(&context, &command, page)) {
                return Ok(text?);
            }
            if args.page.is_some_and(|page| page > 1) {
                return Err("no output of that command is kept: run it without page".into());
            }
            jobs::apply_rules(&context).await;
            if in_background {
                return jobs::start(workspace, context, command, args.name).await;
            }
            // What was allowed or approved gets the usual sandbox, in which a filter such as git-lfs can write.
            if only_looks && !context.was_approved() && !context.allows(&needs) {
                Arc::make_mut(&mut workspace).shell.only_looks = true;
                return run(workspace, context, "bash", vec!["-c".into(), command], args.timeout()).await;
            }
            let timeout = args.timeout();
            context.shielded(|cancel| run_line(workspace, context.clone(), command, timeout, cancel)).await
        });
        Ok(action.preview(move || shown.clone()).with_secrets(wants))
    };
    Tool::guarded("bash", &description, prepare)
        .argument_aliases([("cmd", "command")])
        .argument_aliases([("is_background", "run_in_background"), ("background", "run_in_background")])
        .patterns(PatternKind::Command)
        .prepares_slowly()
        .needs_confirmation()
        .ordered()
        .timeout(MAX_TIMEOUT * 2)
}

fn description(workspace: &Workspace) -> String {
    let surroundings = match &workspace.shell {
        shell if shell.unconfined => "",
        shell if shell.network => " It runs in a sandbox, with the network open.",
        _ => {
            " It runs in a sandbox whose network is closed: a proxy lets through only hosts that the user allows, and may ask them. Commands share a temporary folder and a loopback."
        }
    };
    format!(
        "Runs a bash command in the workspace.{surroundings} What it starts ends with it: for a server, set run_in_background."
    )
}

/// Runs a shell line that may change files, and records them for undo. It fails too if it made one that it may not write.
async fn run_line(
    workspace: Arc<Workspace>,
    context: ToolContext,
    line: String,
    timeout: Duration,
    cancel: CancellationToken,
) -> Result<String, ToolError> {
    // The first record of a large workspace takes a while.
    let recording = cancel.run_until_cancelled(Recording::begin(&workspace, &context)).await.ok_or(CANCELLED)??;
    let strays = Strays::watch(&workspace, &context).await?;
    let args = super::hook::bash_arguments(&context, line);
    let mut outcome = run_until(workspace.clone(), context.clone(), "bash", args, timeout, cancel.clone()).await;
    if let Some(notes) = strays.settle(&context, &cancel).await? {
        workspace.shell.tell(notes.lines().map(|note| note.trim_matches(['[', ']'])).collect::<Vec<_>>().join(" "));
        let text = outcome.unwrap_or_else(|error| error.to_string());
        outcome = Err(format!("{}\n{notes}", text.trim_end()).trim_start().into());
    }
    let note = recording.finish().await?;
    match outcome {
        Err(error) if !note.is_empty() => Err(format!("{error}{note}").into()),
        outcome => Ok(outcome? + &note),
    }
}

/// Runs a program under the rules in force. A failure is an error that holds the output.
pub(super) async fn run(
    workspace: Arc<Workspace>,
    context: ToolContext,
    program: &'static str,
    args: Vec<String>,
    timeout: Duration,
) -> Result<String, ToolError> {
    context.shielded(|cancel| run_until(workspace, context.clone(), program, args, timeout, cancel)).await
}

async fn run_until(
    workspace: Arc<Workspace>,
    context: ToolContext,
    program: &'static str,
    args: Vec<String>,
    timeout: Duration,
    cancel: CancellationToken,
) -> Result<String, ToolError> {
    let command = args.last().cloned().unwrap_or_default();
    let starting = cancel.run_until_cancelled(Running::start(&workspace, &context, program, args));
    let mut running = starting.await.ok_or(CANCELLED)??;
    let waiting = running::with_progress(&context, running.output.clone(), running.wait_for(timeout));
    let status = cancel.run_until_cancelled(waiting).await.flatten();
    if !matches!(status, Some(Ok(_))) {
        running.stop().await;
    }
    running::update_secrets(&running.output, &workspace, &context).await?;
    let text = lock(&running.output).take(&context, &command)?;
    let mut notes = lock(&running.output).network_notes();
    notes.extend(running::secret_notes(&context));
    drop(running);
    let ending = match status.transpose()? {
        Some(status) if status.success() && notes.is_empty() => return Ok(text),
        Some(status) if status.success() => return Ok(joined(&text, notes)),
        Some(status) => format!("[Exit code {}.]", status.code().unwrap_or(-1)),
        None => {
            format!("[Timed out after {} s. The command and all that it started were ended.]", timeout.as_secs_f32())
        }
    };
    // A known cause beats a guess.
    if notes.is_empty() {
        notes.extend(hint(&text, &workspace, &context).map(|hint| format!("[{hint}]")));
    }
    notes.insert(0, ending);
    Err(joined(&text, notes).into())
}

fn joined(output: &str, notes: Vec<String>) -> String {
    format!("{}\n{}", output.trim_end(), notes.join("\n")).trim_start().into()
}
