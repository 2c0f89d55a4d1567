use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rolecast_core::ToolError;

/// Tells work on another thread that its call was cancelled.
#[derive(Clone, Default)]
pub(crate) struct Stop(Arc<AtomicBool>);

impl Stop {
    pub fn requested(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    pub fn check(&self) -> std::io::Result<()> {
        if self.requested() { Err(std::io::Error::other("the call was cancelled")) } else { Ok(()) }
    }
}

/// Does file work off the async threads. A thread cannot be dropped, so it is asked to stop.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce(&Stop) -> Result<T, ToolError> + Send + 'static,
) -> Result<T, ToolError> {
    struct StopOnDrop(Stop);
    impl Drop for StopOnDrop {
        fn drop(&mut self) {
            self.0.0.store(true, Ordering::Relaxed);
        }
    }
    let guard = StopOnDrop(Stop::default());
    let stop = guard.0.clone();
    tokio::task::spawn_blocking(move || work(&stop)).await?
}
