//! Work that a run sees through before it ends.

use std::sync::Mutex;

use futures::future::{BoxFuture, join_all};
use tokio::sync::RwLock;
use tokio_util::sync::CancellationToken;

use super::{ToolContext, ToolError, ToolState};
use crate::helpers::lock;

#[derive(Default)]
struct Unfinished {
    /// Each shielded task holds a read lock.
    tasks: std::sync::Arc<RwLock<()>>,
    closers: Mutex<Vec<BoxFuture<'static, ()>>>,
}

impl ToolContext {
    /// Runs work that must tidy up when its call is cancelled, such as a program that needs time to exit.
    ///
    /// A cancel drops a call, and a drop cannot wait without blocking the thread. This work is not dropped. Its token
    /// is cancelled, and the run ends only when the work has returned. If the run itself is dropped, nothing waits.
    pub async fn shielded<T, F>(&self, work: impl FnOnce(CancellationToken) -> F) -> Result<T, ToolError>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, ToolError>> + Send + 'static,
    {
        let at_work = self.run_state::<Unfinished>().tasks.clone().read_owned().await;
        let cancel = CancellationToken::new();
        let work = work(cancel.clone());
        let _cancel_on_drop = cancel.drop_guard();
        let task = tokio::spawn(async move {
            let _at_work = at_work;
            work.await
        });
        task.await?
    }

    /// Has the run await `closer` at its end, unless the [conversation's state](Self::conversation_state) outlasts it.
    pub fn before_state_is_dropped(&self, closer: impl Future<Output = ()> + Send + 'static) {
        lock(&self.conversation_state::<Unfinished>().closers).push(Box::pin(closer));
    }
}

impl ToolState {
    /// Waits for what the calls of a run have left unfinished.
    pub(crate) async fn finish(&self) {
        let Some(unfinished) = self.existing::<Unfinished>() else { return };
        drop(unfinished.tasks.write().await);
        let closers = std::mem::take(&mut *lock(&unfinished.closers));
        join_all(closers).await;
    }
}
