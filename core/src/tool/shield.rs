//! Work that a run sees through before it ends.

use std::future::poll_fn;
use std::sync::{Arc, Mutex, Weak};
use std::task::Poll;

use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use tokio::sync::RwLock;
use tokio_util::sync::CancellationToken;

use super::{ToolContext, ToolError, ToolState};
use crate::helpers::lock;

/// Work that its task polls, and that the run can take away.
type Slot = Mutex<Option<BoxFuture<'static, ()>>>;

#[derive(Default)]
struct Unfinished {
    /// Each piece of shielded work holds a read lock.
    at_work: Arc<RwLock<()>>,
    tasks: Mutex<Vec<(Weak<Slot>, tokio::task::AbortHandle)>>,
    closers: Mutex<Vec<BoxFuture<'static, ()>>>,
}

impl ToolContext {
    /// Runs work that must tidy up when its call is cancelled, such as a program that needs time to exit.
    ///
    /// A cancel drops a call, and a drop cannot wait without blocking the thread. This work is not dropped. Its token
    /// is cancelled, and the run ends only when the work has returned. It is dropped only with the run itself.
    pub async fn shielded<T, F>(&self, work: impl FnOnce(CancellationToken) -> F) -> Result<T, ToolError>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, ToolError>> + Send + 'static,
    {
        let unfinished = self.run_state::<Unfinished>();
        let at_work = unfinished.at_work.clone().read_owned().await;
        let cancel = CancellationToken::new();
        let (sender, outcome) = tokio::sync::oneshot::channel();
        let work = work(cancel.clone()).map(|result| _ = sender.send(result));
        let _cancel_on_drop = cancel.drop_guard();
        let slot: Arc<Slot> = Arc::new(Mutex::new(Some(work.map(move |()| drop(at_work)).boxed())));
        let watched = Arc::downgrade(&slot);
        let task =
            tokio::spawn(poll_fn(move |cx| lock(&slot).as_mut().map_or(Poll::Ready(()), |it| it.poll_unpin(cx))));
        unfinished.add(watched, task.abort_handle());
        task.await?;
        outcome.await?
    }

    /// Has the run await `closer` at its end, unless the [conversation's state](Self::conversation_state) outlasts it.
    pub fn before_state_is_dropped(&self, closer: impl Future<Output = ()> + Send + 'static) {
        lock(&self.conversation_state::<Unfinished>().closers).push(Box::pin(closer));
    }
}

impl Unfinished {
    fn add(&self, work: Weak<Slot>, task: tokio::task::AbortHandle) {
        let mut tasks = lock(&self.tasks);
        tasks.retain(|(_, task)| !task.is_finished());
        tasks.push((work, task));
    }
}

/// Drops a run's shielded work with the run, so that nothing of it goes on afterwards.
pub(crate) struct Shield<'a>(pub &'a ToolState);

impl Shield<'_> {
    /// Waits for what the run's calls have left unfinished.
    pub async fn finish(self) {
        let Some(unfinished) = self.0.existing::<Unfinished>() else { return };
        drop(unfinished.at_work.write().await);
        let closers = std::mem::take(&mut *lock(&unfinished.closers));
        join_all(closers).await;
    }
}

impl Drop for Shield<'_> {
    fn drop(&mut self) {
        let Some(unfinished) = self.0.existing::<Unfinished>() else { return };
        let tasks = std::mem::take(&mut *lock(&unfinished.tasks));
        for (work, task) in tasks {
            // An aborted task would drop it only when the runtime next gets to it.
            drop(work.upgrade().and_then(|slot| lock(&slot).take()));
            task.abort();
        }
    }
}
