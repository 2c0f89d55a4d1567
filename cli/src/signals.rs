//! The signals that stop a run: interrupt and terminate.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::terminal;

static TERMINATED: AtomicBool = AtomicBool::new(false);
static IS_WATCHED: AtomicBool = AtomicBool::new(false);

pub struct Signals {
    #[cfg(unix)]
    interrupt: Signal,
    #[cfg(unix)]
    terminate: Signal,
}

impl Signals {
    pub fn new() -> std::io::Result<Self> {
        // From now on no signal ends the process by itself, so even one that nobody waits for must end a blocked write.
        if !IS_WATCHED.swap(true, Ordering::Relaxed) {
            let mut watcher = Self::listen()?;
            tokio::spawn(async move {
                loop {
                    watcher.next().await;
                    terminal::set_deadline(Some(Instant::now()));
                }
            });
        }
        Self::listen()
    }

    fn listen() -> std::io::Result<Self> {
        Ok(Self {
            #[cfg(unix)]
            interrupt: signal(SignalKind::interrupt())?,
            #[cfg(unix)]
            terminate: signal(SignalKind::terminate())?,
        })
    }

    /// Whether the program was told to end. An interrupt only stops the work that is under way.
    pub fn was_terminated() -> bool {
        TERMINATED.load(Ordering::Relaxed)
    }

    /// Waits for either signal.
    pub async fn next(&mut self) {
        #[cfg(unix)]
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => TERMINATED.store(true, Ordering::Relaxed),
        }
        #[cfg(not(unix))]
        let _ = tokio::signal::ctrl_c().await;
    }
}
