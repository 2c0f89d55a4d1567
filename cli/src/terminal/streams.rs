//! Writes to standard output and error. A pipe gets a thread, so that a reader that stalls cannot stall the program.

use std::io::{self, ErrorKind, Write};
use std::sync::mpsc::{Sender, channel};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use rolecast::lock;
use tokio::sync::watch;

/// How long a reader may take nothing, once the deadline has passed.
const PATIENCE: Duration = Duration::from_secs(1);
/// Progress shows after each piece.
const PIECE_BYTES: usize = 16 << 10;

static BACKLOG: LazyLock<watch::Sender<usize>> = LazyLock::new(|| watch::Sender::new(0));
static DEADLINE: Mutex<Option<Instant>> = Mutex::new(None);
static FAILURE: Mutex<Option<io::Error>> = Mutex::new(None);

type Queue = Sender<(Stream, Vec<u8>)>;

static OUTPUT_QUEUE: LazyLock<Option<Queue>> = LazyLock::new(|| Stream::Output.pipe().and_then(|_| start_writer()));
static ERROR_QUEUE: LazyLock<Option<Queue>> = LazyLock::new(|| match Stream::Error.pipe()? {
    // After 2>&1, one queue keeps the order.
    pipe if Some(pipe) == Stream::Output.pipe() => OUTPUT_QUEUE.clone(),
    _ => start_writer(),
});

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stream {
    Output,
    Error,
}

impl Stream {
    pub fn write(self, text: &str) {
        let queue = if self == Self::Output { &*OUTPUT_QUEUE } else { &*ERROR_QUEUE };
        let Some(queue) = queue else { return self.write_now(text.as_bytes()) };
        BACKLOG.send_modify(|bytes| *bytes += text.len());
        let _ = queue.send((self, text.into()));
    }

    fn write_now(self, bytes: &[u8]) {
        let written = match self {
            Self::Output => write_all(io::stdout().lock(), bytes),
            Self::Error => write_all(io::stderr().lock(), bytes),
        };
        // It is not a failure if the reader, such as `head`, has closed the pipe.
        if let Err(error) = written
            && self == Self::Output
            && error.kind() != ErrorKind::BrokenPipe
        {
            lock(&FAILURE).get_or_insert(error);
        }
    }

    /// The device and inode, if the stream is a pipe or a socket.
    #[cfg(unix)]
    fn pipe(self) -> Option<(u64, u64)> {
        use std::os::fd::AsFd;
        use std::os::unix::fs::{FileTypeExt, MetadataExt};
        let copy = match self {
            Self::Output => io::stdout().as_fd().try_clone_to_owned(),
            Self::Error => io::stderr().as_fd().try_clone_to_owned(),
        };
        let file = std::fs::File::from(copy.ok()?).metadata().ok()?;
        (file.file_type().is_fifo() || file.file_type().is_socket()).then(|| (file.dev(), file.ino()))
    }

    #[cfg(not(unix))]
    fn pipe(self) -> Option<(u64, u64)> {
        None
    }
}

fn start_writer() -> Option<Queue> {
    let (queue, texts) = channel::<(Stream, Vec<u8>)>();
    let work = move || {
        for (stream, text) in texts {
            for piece in text.chunks(PIECE_BYTES) {
                stream.write_now(piece);
                BACKLOG.send_modify(|bytes| *bytes -= piece.len());
            }
        }
    };
    std::thread::Builder::new().name("writer".into()).spawn(work).ok().map(|_| queue)
}

fn write_all(mut stream: impl Write, mut bytes: &[u8]) -> io::Result<()> {
    loop {
        let step = if bytes.is_empty() { stream.flush().map(|()| 0) } else { stream.write(bytes) };
        match step {
            Ok(0) if bytes.is_empty() => return Ok(()),
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Ok(written) => bytes = &bytes[written..],
            // Another program that shares the pipe may have made it non-blocking.
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                std::thread::sleep(Duration::from_millis(2));
            }
            Err(error) => return Err(error),
        }
    }
}

/// From then on, [`flush`] waits only for a reader that keeps reading.
pub fn set_deadline(deadline: Option<Instant>) {
    *lock(&DEADLINE) = deadline;
}

/// Waits until all is written. False if the reader has stalled past the deadline.
pub async fn flush() -> bool {
    let mut backlog = BACKLOG.subscribe();
    while *backlog.borrow_and_update() > 0 {
        let has_stalled = tokio::time::timeout(PATIENCE, backlog.changed()).await.is_err();
        if has_stalled && lock(&DEADLINE).is_some_and(|deadline| deadline <= Instant::now()) {
            return false;
        }
    }
    true
}

/// Why standard output could not be written, if it could not.
pub fn take_output_failure() -> Option<io::Error> {
    lock(&FAILURE).take()
}
