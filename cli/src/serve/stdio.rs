//! Lines in and out.

use std::io;
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::mpsc::UnboundedReceiver;

const MAX_LINE_BYTES: usize = 64 << 20;
/// How long an event waits for others to share its write. Each write wakes the client, which is most of its cost.
const LINGER: Duration = Duration::from_millis(4);

type Input = Box<dyn AsyncRead + Unpin + Send>;
type Output = Box<dyn AsyncWrite + Unpin + Send>;

pub enum Outgoing {
    /// Written at once, with all that came before it.
    Urgent(Vec<u8>),
    /// Written within [`LINGER`].
    Batched(Vec<u8>),
    /// Nothing follows.
    End,
}

pub struct Lines {
    input: BufReader<Input>,
    line: Vec<u8>,
}

impl Lines {
    pub fn new() -> io::Result<Self> {
        Ok(Self { input: BufReader::with_capacity(1 << 16, input()?), line: Vec::new() })
    }

    /// The next line, or None at the end. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<Option<Vec<u8>>> {
        let room = MAX_LINE_BYTES + 1 - self.line.len();
        (&mut self.input).take(room as u64).read_until(b'\n', &mut self.line).await?;
        // Its id is unknown, so no answer could reach whoever waits for one.
        ensure!(self.line.len() <= MAX_LINE_BYTES, "a message is over 64 MiB: pass large data in a file");
        Ok(Some(std::mem::take(&mut self.line)).filter(|line| !line.is_empty()))
    }
}

pub async fn write(mut outbox: UnboundedReceiver<Outgoing>, mut output: Output) -> io::Result<()> {
    let mut open = true;
    while open {
        let first = outbox.recv().await;
        let mut may_wait = matches!(first, Some(Outgoing::Batched(_)));
        let Some(Outgoing::Urgent(mut bytes) | Outgoing::Batched(mut bytes)) = first else { break };
        let gather = async {
            while open && (may_wait || !outbox.is_empty()) {
                let next = outbox.recv().await;
                may_wait &= matches!(next, Some(Outgoing::Batched(_)));
                match next {
                    Some(Outgoing::Urgent(line) | Outgoing::Batched(line)) => bytes.extend(line),
                    Some(Outgoing::End) | None => open = false,
                }
            }
        };
        let _ = tokio::time::timeout(LINGER, gather).await;
        output.write_all(&bytes).await?;
        output.flush().await?;
    }
    Ok(())
}

/// Makes the standard streams blocking again when it is dropped, for the next program that shares them.
#[cfg(unix)]
pub struct SavedModes([rustix::io::Result<rustix::fs::OFlags>; 2]);

#[cfg(unix)]
impl SavedModes {
    pub fn new() -> Self {
        Self([rustix::fs::fcntl_getfl(io::stdin()), rustix::fs::fcntl_getfl(io::stdout())])
    }
}

#[cfg(unix)]
impl Drop for SavedModes {
    fn drop(&mut self) {
        let [input, output] = self.0;
        let _ = input.and_then(|flags| rustix::fs::fcntl_setfl(io::stdin(), flags));
        let _ = output.and_then(|flags| rustix::fs::fcntl_setfl(io::stdout(), flags));
    }
}

fn input() -> io::Result<Input> {
    #[cfg(unix)]
    if let Some(pipe) = pollable(io::stdin())? {
        return Ok(Box::new(tokio::net::unix::pipe::Receiver::from_owned_fd_unchecked(pipe)?));
    }
    Ok(Box::new(tokio::io::stdin()))
}

pub fn output() -> io::Result<Output> {
    #[cfg(unix)]
    if let Some(pipe) = pollable(io::stdout())? {
        return Ok(Box::new(tokio::net::unix::pipe::Sender::from_owned_fd_unchecked(pipe)?));
    }
    Ok(Box::new(tokio::io::stdout()))
}

/// The stream, if it is a pipe or a socket. Tokio's own standard streams cross to a thread and back for each message.
#[cfg(unix)]
fn pollable(stream: impl std::os::fd::AsFd) -> io::Result<Option<std::os::fd::OwnedFd>> {
    use std::os::unix::{fs::FileTypeExt, net::UnixStream};
    let file = std::fs::File::from(stream.as_fd().try_clone_to_owned()?);
    let kind = file.metadata()?.file_type();
    if !kind.is_fifo() && !kind.is_socket() {
        return Ok(None);
    }
    // The standard library has this switch on sockets alone, but it works on a pipe too.
    let stream = UnixStream::from(std::os::fd::OwnedFd::from(file));
    stream.set_nonblocking(true)?;
    Ok(Some(stream.into()))
}
