//! A server that is a child process.

use std::collections::BTreeMap;
use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rmcp::RoleClient;
use rmcp::service::{RxJsonRpcMessage, TxJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::io::{AsyncReadExt, Empty, Sink};
use tokio::process::{Child, ChildStderr, ChildStdin, Command};
use tokio::sync::watch;
use tokio::time::timeout;

use super::config::ConfigError;
use super::message::{Lines, mended_lines};
use super::secrets::Secrets;
use super::template::Filler;

/// All that a server gets of our environment.
#[cfg(unix)]
const INHERITED: &str = "HOME LANG LC_ALL LC_CTYPE LOGNAME PATH SHELL TERM TMPDIR TZ USER";
#[cfg(not(unix))]
const INHERITED: &str = "APPDATA COMSPEC LOCALAPPDATA PATH PATHEXT PROGRAMFILES SYSTEMROOT TEMP USERNAME USERPROFILE";
const STDERR_KEPT: usize = 64 << 10;
const STDERR_SHOWN: usize = 2000;
/// How long the pipes of a process that has exited may take to drain. Its own children can hold them open for ever.
const DRAIN: Duration = Duration::from_millis(500);

pub(super) struct Program {
    command: String,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    cwd: Option<String>,
}

impl Program {
    pub fn new(command: &str, filler: &mut Filler) -> Result<Self, ConfigError> {
        let config = filler.config;
        let args = config.args.iter().enumerate().map(|(at, arg)| filler.fill(&format!("args[{at}]"), &arg.0));
        let args: Vec<_> = args.collect::<Result<_, _>>()?;
        filler.secrets.add_those_among(&args);
        let mut env = BTreeMap::new();
        for (name, value) in &config.env {
            let value = filler.fill(&format!("env.{name}"), &value.0)?;
            filler.secrets.add_if_secret(name, &value);
            env.insert(name.clone(), value);
        }
        let cwd = config.cwd.as_ref().map(|cwd| filler.fill("cwd", cwd)).transpose()?;
        Ok(Self { command: filler.fill("command", command)?, args, env, cwd })
    }

    pub fn spawn(&self) -> Result<(Process, Pipes), String> {
        let mut command = bare(&self.command);
        command.args(&self.args).envs(&self.env).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        if let Some(cwd) = &self.cwd {
            command.current_dir(cwd);
        }
        let warden = warden(&mut command).map_err(|error| format!("cannot run /bin/sh to watch over it: {error}"))?;
        let mut child = command.spawn().map_err(|error| {
            let folder = self.cwd.as_ref().map(|cwd| format!(" in '{cwd}'")).unwrap_or_default();
            format!("cannot run '{}'{folder}: {error}. Check its 'command', which is one program's name", self.command)
        })?;
        let (Some(stdin), Some(stdout), Some(stderr)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err("its standard streams could not be opened".into());
        };
        let (sender, life) = watch::channel(Life::default());
        tokio::spawn(follow(child, stderr, sender));
        let pipes = Pipes {
            from_server: AsyncRwTransport::new(mended_lines(stdout), tokio::io::sink()),
            to_server: AsyncRwTransport::new(tokio::io::empty(), stdin),
        };
        Ok((Process { life, _warden: warden }, pipes))
    }
}

fn bare(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs(INHERITED.split(' ').filter_map(|name| Some((name, std::env::var_os(name)?))));
    command
}

/// Puts the server in the process group of a shell that ends the whole group once its input closes. That happens when
/// the handle is dropped and also when we are killed, where no code of ours could run.
#[cfg(unix)]
fn warden(server: &mut Command) -> io::Result<Option<Child>> {
    // The first pause lets a server exit by itself, as the protocol asks, now that its own input is closed.
    const SCRIPT: &str = "trap '' HUP TERM; read -r _; sleep 1; kill -s TERM 0; sleep 2; kill -s KILL 0";
    let mut shell = bare("/bin/sh");
    shell.args(["-c", SCRIPT]).process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let warden = shell.spawn()?;
    server.process_group(warden.id().and_then(|id| id.try_into().ok()).ok_or(io::ErrorKind::NotFound)?);
    Ok(Some(warden))
}

#[cfg(not(unix))]
fn warden(server: &mut Command) -> io::Result<Option<Child>> {
    server.kill_on_drop(true);
    Ok(None)
}

#[derive(Default)]
struct Life {
    stderr: Vec<u8>,
    exit: Option<ExitStatus>,
}

/// Reads standard error, so that a noisy server never blocks on it, until the process ends or nobody cares.
async fn follow(mut child: Child, mut stderr: ChildStderr, life: watch::Sender<Life>) {
    let mut listen = async || {
        let mut chunk = vec![0; 8192];
        while let Ok(read @ 1..) = stderr.read(&mut chunk).await {
            life.send_modify(|life| {
                life.stderr.extend(&chunk[..read]);
                life.stderr.drain(..life.stderr.len().saturating_sub(STDERR_KEPT));
            });
        }
    };
    let released = async {
        life.closed().await;
        // A server that logs while it shuts down must not meet a closed pipe.
        if cfg!(unix) {
            std::future::pending::<()>().await;
        }
    };
    let exit = tokio::select! {
        exit = child.wait() => exit,
        _ = async { listen().await; std::future::pending::<()>().await } => return,
        () = released => return,
    };
    let _ = timeout(DRAIN, listen()).await;
    life.send_modify(|life| life.exit = exit.ok());
}

/// A running server. Dropping it ends the process and those that it started.
pub(super) struct Process {
    life: watch::Receiver<Life>,
    _warden: Option<Child>,
}

impl Process {
    pub fn has_exited(&self) -> bool {
        self.life.borrow().exit.is_some()
    }

    /// Waits until the process has exited, and what it wrote last has had time to arrive.
    pub async fn gone(&self) {
        let _ = self.life.clone().wait_for(|life| life.exit.is_some()).await;
        tokio::time::sleep(DRAIN).await;
    }

    /// The exit status if there is one soon, and the end of standard error, as sentences to add to an error.
    pub async fn last_words(&self, secrets: &Secrets) -> String {
        let _ = timeout(DRAIN * 2, self.life.clone().wait_for(|life| life.exit.is_some())).await;
        let life = self.life.borrow();
        let exit = life.exit.map(|status| format!(" It ended with {status}.")).unwrap_or_default();
        let mut text = secrets.blank(String::from_utf8_lossy(&life.stderr).into_owned());
        // This reaches terminals, where control characters would be commands.
        text.retain(|c| !c.is_control() || matches!(c, '\n' | '\t'));
        match text[text.ceil_char_boundary(text.len().saturating_sub(STDERR_SHOWN))..].trim() {
            "" => exit,
            tail => format!("{exit} The end of its standard error:\n{tail}"),
        }
    }
}

/// The server's standard streams, as two halves. Joined, rmcp would answer each JSON log line on standard output with
/// an error, which a server may log in turn, without end.
pub(super) struct Pipes {
    from_server: AsyncRwTransport<RoleClient, Lines, Sink>,
    to_server: AsyncRwTransport<RoleClient, Empty, ChildStdin>,
}

impl Transport<RoleClient> for Pipes {
    type Error = io::Error;

    fn send(&mut self, item: TxJsonRpcMessage<RoleClient>) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.to_server.send(item)
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleClient>> {
        self.from_server.receive().await
    }

    async fn close(&mut self) -> io::Result<()> {
        self.to_server.close().await
    }
}
