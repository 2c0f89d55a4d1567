//! Commands that go on in the background, and the tools that read and stop them.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::{Duration, Instant};

use rolecast_core::{Action, Tool, ToolContext, ToolError};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::{Notify, watch};

use super::bash::{MAX_TIMEOUT, duration};
use super::hint::hint;
use super::hook::bash_arguments;
use super::running::{Running, Transcript, forget_pages, secret_notes, update_secrets};
use super::vigil::{Breach, Vigil};
use crate::blocking::{Stop, blocking};
use crate::{Workspace, lock};

const MAX_RUNNING: usize = 16;
/// How many commands that have ended keep their unread output.
const MAX_ENDED: usize = 32;
const MAX_NAME_BYTES: usize = 64;
const DEFAULT_WAIT: Duration = Duration::from_secs(30);
/// How often we look for files that its sandbox does not cover. A large workspace is searched less often.
const SWEEP: Duration = Duration::from_secs(2);
/// The key of the notes that hold the names of a frame's commands.
const STARTED: &str = "background commands";
const NAME_ALIASES: [(&str, &str); 4] =
    [("task_id", "name"), ("bash_id", "name"), ("shell_id", "name"), ("agentId", "name")];

/// A conversation's background commands, oldest first. Dropping it ends them.
#[derive(Default)]
struct Jobs(Mutex<Vec<Arc<Job>>>);

type Work = Arc<Mutex<Option<Pin<Box<dyn Future<Output = ()> + Send>>>>>;

struct Job {
    name: String,
    line: String,
    owner: String,
    warden: Arc<Warden>,
    output: Arc<Mutex<Transcript>>,
    /// What the next report adds.
    notes: Mutex<Vec<String>>,
    ending: watch::Receiver<Option<Ending>>,
    work: Work,
    task: tokio::task::AbortHandle,
}

#[derive(Clone, Copy)]
enum Ending {
    Exit(i32),
    Stopped,
}

impl Drop for Job {
    fn drop(&mut self) {
        // An aborted task would end the command only when the runtime next gets to it.
        drop(lock(&self.work).take());
        self.task.abort();
    }
}

/// Starts a shell line, and says how to go on with it.
pub(super) async fn start(
    workspace: Arc<Workspace>,
    context: ToolContext,
    line: String,
    name: Option<String>,
) -> Result<String, ToolError> {
    let jobs = context.conversation_state::<Jobs>();
    jobs.free_name(&context, name.as_deref())?;
    let vigil = Vigil::begin(&workspace, &context).await?;
    let running = Running::start(&workspace, &context, "bash", bash_arguments(&context, line.clone())).await?;
    running.detach();
    // Another frame may have started one meanwhile.
    let name = jobs.free_name(&context, name.as_deref())?;

    let output = running.output.clone();
    let notes = Mutex::new(secret_notes(&context).collect());
    let warden =
        Arc::new(Warden { name: name.clone(), workspace, vigil, breach: Mutex::default(), stop: Notify::new() });
    let (ended, ending) = watch::channel(None);
    let watching = watch_over(Watched { running, warden: warden.clone(), is_checked: false });
    let work: Work = Arc::new(Mutex::new(Some(Box::pin(async move { _ = ended.send(Some(watching.await)) }))));
    let polled = work.clone();
    let task =
        tokio::spawn(poll_fn(move |cx| lock(&polled).as_mut().map_or(Poll::Ready(()), |it| it.as_mut().poll(cx))));
    let task = task.abort_handle();
    // Dropping it would end it too, but would block the thread for as long as it takes to tidy up.
    let (to_stop, mut stopped) = (Arc::downgrade(&warden), ending.clone());
    context.before_state_is_dropped(async move {
        to_stop.upgrade().inspect(|warden| warden.stop.notify_one());
        _ = stopped.wait_for(Option::is_some).await;
    });
    jobs.add(Job { name: name.clone(), line, owner: owner(&context), warden, output, notes, ending, work, task });

    context.add_note(STARTED, &name);
    let next = if context.has_tool("task_output") {
        "task_output shows what it prints, and task_stop ends it."
    } else {
        "You do not have task_output, so you see only what it writes to files."
    };
    Ok(format!("Started '{name}' in the background, with no time limit. {next}"))
}

/// Stops a command whose sandbox no longer fits.
struct Warden {
    name: String,
    workspace: Arc<Workspace>,
    vigil: Vigil,
    breach: Mutex<Option<Breach>>,
    stop: Notify,
}

impl Warden {
    fn act_on(&self, found: Option<Breach>) {
        let Some(found) = found else { return };
        let mut breach = lock(&self.breach);
        if breach.as_ref().is_some_and(|known| known.hides_output || !found.hides_output) {
            return;
        }
        self.workspace.shell.tell(format!("the background command '{}' is stopped: {}.", self.name, found.reason));
        *breach = Some(found);
        self.stop.notify_one();
    }

    async fn check_files(self: &Arc<Self>) -> Result<(), ToolError> {
        let warden = self.clone();
        self.act_on(blocking(move |stop| Ok(warden.vigil.check_files(stop))).await?);
        Ok(())
    }
}

struct Watched {
    running: Running,
    warden: Arc<Warden>,
    /// Whether the workspace was checked after the command's end.
    is_checked: bool,
}

impl Drop for Watched {
    fn drop(&mut self) {
        if !self.is_checked {
            self.running.end_now();
            self.warden.act_on(self.warden.vigil.check_files(&Stop::default()));
        }
    }
}

async fn watch_over(mut job: Watched) -> Ending {
    let mut pause = SWEEP;
    loop {
        let ending = tokio::select! {
            status = job.running.wait() => Some(Ending::Exit(status.ok().and_then(|it| it.code()).unwrap_or(-1))),
            () = job.warden.stop.notified() => Some(Ending::Stopped),
            () = tokio::time::sleep(pause) => None,
        };
        if ending.is_some() {
            job.running.stop().await;
        }
        let began = Instant::now();
        job.running.redirect.remove();
        _ = job.warden.check_files().await;
        pause = SWEEP.max(began.elapsed() * 50);
        if let Some(ending) = ending {
            job.is_checked = true;
            return ending;
        }
    }
}

/// Stops the commands that began under wider rules than this call's.
pub(super) async fn apply_rules(context: &ToolContext) {
    let jobs = lock(&context.conversation_state::<Jobs>().0).clone();
    // A delegate may have rules of its own, which say nothing of the others' commands.
    let caller = owner(context);
    for job in jobs.iter().filter(|job| caller.is_empty() || job.owner == caller) {
        if let Some(breach) = job.warden.vigil.check_rules(context) {
            job.warden.act_on(Some(breach));
            job.ended().await;
        }
    }
}

/// Frames have different grants, so none sees another's output. A child's address comes up again in later turns.
fn owner(context: &ToolContext) -> String {
    if context.frame().contains('/') { format!("{} {}", context.frame(), context.skill()) } else { String::new() }
}

impl Jobs {
    fn free_name(&self, context: &ToolContext, wanted: Option<&str>) -> Result<String, ToolError> {
        let jobs = lock(&self.0);
        if jobs.iter().filter(|job| job.is_running()).count() >= MAX_RUNNING {
            return Err(format!("{MAX_RUNNING} commands run in the background already: end one with task_stop").into());
        }
        let Some(name) = wanted else {
            let earlier: Vec<String> = context.notes(STARTED);
            let is_free = |name: &String| !earlier.contains(name) && jobs.iter().all(|job| job.name != *name);
            return Ok((1..).map(|number| format!("bash-{number}")).find(is_free).unwrap_or_default());
        };
        if name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
            return Err(format!("a name is one line of at most {MAX_NAME_BYTES} bytes").into());
        }
        if jobs.iter().any(|job| job.name == name && job.is_running()) {
            return Err(format!("'{name}' is still running: end it with task_stop, or choose another name").into());
        }
        Ok(name.into())
    }

    fn add(&self, job: Job) {
        let mut jobs = lock(&self.0);
        jobs.retain(|earlier| earlier.name != job.name);
        if jobs.len() >= MAX_RUNNING + MAX_ENDED
            && let Some(oldest) = jobs.iter().position(|job| !job.is_running())
        {
            jobs.remove(oldest);
        }
        jobs.push(Arc::new(job));
    }
}

fn find(context: &ToolContext, name: &str) -> Result<Arc<Job>, ToolError> {
    let jobs = context.conversation_state::<Jobs>();
    let jobs = lock(&jobs.0);
    if let Some(job) = jobs.iter().find(|job| job.name == name) {
        return Ok(job.clone());
    }
    if context.notes::<String>(STARTED).iter().any(|started| started == name) {
        let why = "a command ends with the process that started it, as when a run is interrupted and resumed";
        return Err(format!("'{name}' is no longer running, and its output is gone: {why}. Start it again.").into());
    }
    let names: Vec<_> = jobs.iter().map(|job| job.name.as_str()).collect();
    let known = if names.is_empty() { "none".into() } else { names.join(", ") };
    Err(format!("nothing in the background is named '{name}'. Commands: {known}.").into())
}

impl Job {
    fn is_running(&self) -> bool {
        self.ending.borrow().is_none()
    }

    async fn ended(&self) {
        _ = self.ending.clone().wait_for(Option::is_some).await;
    }

    /// What it has printed since the last report, and how it stands.
    async fn report(&self, context: &ToolContext) -> Result<String, ToolError> {
        let name = &self.name;
        let mut ending = *self.ending.borrow();
        let is_own = self.owner == owner(context);
        update_secrets(&self.output, &self.warden.workspace, context).await?;
        // The check comes after the output is taken, so that it covers all of that.
        let mut text = if is_own { lock(&self.output).take(context, &self.line)? } else { String::new() };
        if ending.is_none() {
            self.warden.check_files().await?;
        }
        apply_rules(context).await;
        let breach = lock(&self.warden.breach).clone();
        if let Some(Breach { reason, hides_output }) = breach {
            self.ended().await;
            ending = *self.ending.borrow();
            lock(&self.notes).push(format!("[It may not go on, as {reason}. It can be started again.]"));
            if hides_output {
                forget_pages(context, &self.line);
                text = "[Its output is withheld.]".into();
            }
        }
        let state = match ending {
            None => format!("['{name}' is still running.]"),
            Some(Ending::Exit(code)) => format!("['{name}' ended with exit code {code}.]"),
            Some(Ending::Stopped) => format!("['{name}' was stopped.]"),
        };
        if !is_own {
            return Ok(format!("{state}\n[Its output goes only to the agent that started it.]"));
        }
        let mut lines = vec![text.trim_end().to_owned(), state];
        let mut notes = lock(&self.output).network_notes();
        notes.append(&mut lock(&self.notes));
        if notes.is_empty() && matches!(ending, Some(Ending::Exit(code)) if code != 0) {
            lines.extend(hint(&text, &self.warden.workspace, context).map(|hint| format!("[{hint}]")));
        }
        lines.append(&mut notes);
        Ok(lines.join("\n").trim_start().into())
    }
}

#[derive(Deserialize, JsonSchema)]
struct Reading {
    name: String,
    /// Waits for it to end.
    wait: Option<bool>,
    /// Seconds to wait for a command. Default: 30.
    timeout: Option<f64>,
    /// Claude Code's pattern for the lines to show.
    #[schemars(skip)]
    filter: Option<String>,
}

pub(crate) fn output_tool(_: Arc<Workspace>) -> Tool {
    let prepare = |Reading { name, wait, timeout, filter }| {
        let filter = filter.as_deref().map(regex::Regex::new).transpose()?;
        Ok(Action::new(Vec::new(), async move |context| {
            let job = find(&context, &name)?;
            if wait.unwrap_or(timeout.is_some()) {
                _ = tokio::time::timeout(timeout.and_then(duration).unwrap_or(DEFAULT_WAIT), job.ended()).await;
            }
            let report = job.report(&context).await?;
            let Some(filter) = filter else { return Ok(report) };
            let is_ours = |line: &str| line.starts_with('[') && line.ends_with(".]");
            Ok(report.lines().filter(|line| filter.is_match(line) || is_ours(line)).collect::<Vec<_>>().join("\n"))
        }))
    };
    Tool::guarded("task_output", "Gives the new output of a command or an agent in the background.", prepare)
        .argument_aliases(NAME_ALIASES)
        .argument_aliases([("block", "wait")])
        .ordered()
        .idempotent()
        .timeout(MAX_TIMEOUT * 2)
}

#[derive(Deserialize, JsonSchema)]
struct Stopping {
    name: String,
}

pub(crate) fn stop_tool(_: Arc<Workspace>) -> Tool {
    let prepare = |Stopping { name }| {
        Ok(Action::new(Vec::new(), async move |context| {
            let job = find(&context, &name)?;
            job.warden.stop.notify_one();
            job.ended().await;
            job.report(&context).await
        }))
    };
    Tool::guarded("task_stop", "Ends a command or an agent in the background.", prepare)
        .argument_aliases(NAME_ALIASES)
        .ordered()
        .idempotent()
}
