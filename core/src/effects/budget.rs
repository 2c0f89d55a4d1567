use std::future::pending;
use std::sync::{Arc, Mutex};

use futures::future::BoxFuture;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::{Admission, Call, CallResult, Effects, Entrance, Permitted, Purpose, Question};
use crate::model::Reply;
use crate::run::Frame;
use crate::{CancellationToken, Ending, Limit, Limits, Usage, lock};

/// What a tree has used of its limits.
#[derive(Clone, Copy, Default)]
pub(crate) struct Spent {
    pub calls: u32,
    pub spawns: u32,
    pub usage: Usage,
}

/// Holds a tree to its limits, and stops its effects on cancel.
pub(crate) struct Budget<E> {
    inner: E,
    limits: Limits,
    spent: Mutex<Spent>,
    /// Held by model and tool calls, never by a waiting frame, so nesting cannot deadlock.
    slots: Arc<Semaphore>,
    deadline: Option<Instant>,
    cancel: Option<CancellationToken>,
}

impl<E> Budget<E> {
    pub fn new(inner: E, limits: Limits, spent: Spent, cancel: Option<CancellationToken>) -> Self {
        let deadline = limits.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let slots = Arc::new(Semaphore::new(limits.max_parallel.max(1) as usize));
        Self { inner, limits, spent: Mutex::new(spent), slots, deadline, cancel }
    }

    /// Drops `work` on cancel or time-out.
    async fn interruptible<T, F: From<Ending>>(&self, work: impl Future<Output = Result<T, F>>) -> Result<T, F> {
        let cancelled = async {
            match &self.cancel {
                Some(token) => token.cancelled().await,
                None => pending().await,
            }
        };
        let expired = async {
            match self.deadline {
                // A tree that never waits gives the timer no turn.
                Some(deadline) if deadline <= Instant::now() => {}
                Some(deadline) => Box::pin(tokio::time::sleep_until(deadline)).await,
                None => pending().await,
            }
        };
        tokio::select! {
            biased;
            () = cancelled => Err(Ending::Cancelled.into()),
            () = expired => Err(Ending::from(Limit::Timeout).into()),
            outcome = work => outcome,
        }
    }

    fn spend_call(&self) -> Result<(), Limit> {
        let (mut spent, limits) = (lock(&self.spent), &self.limits);
        if spent.calls >= limits.max_calls {
            return Err(Limit::Calls);
        } else if limits.max_tokens.is_some_and(|max| spent.usage.total() >= max) {
            return Err(Limit::Tokens);
        } else if limits.max_cost.zip(spent.usage.cost).is_some_and(|(max, cost)| cost >= max) {
            return Err(Limit::Cost);
        }
        spent.calls += 1;
        Ok(())
    }

    fn spend_spawn(&self) -> Result<(), Limit> {
        let mut spent = lock(&self.spent);
        if spent.spawns >= self.limits.max_spawns {
            return Err(Limit::Spawns);
        }
        spent.spawns += 1;
        Ok(())
    }
}

fn halted(frame: &Frame) -> Result<(), Ending> {
    let revoked =
        frame.setting.revoked.as_ref().map(|skill| Ending::failed(format!("the policy now denies Skill({skill})")));
    frame.tree.halt.get().cloned().or(revoked).map_or(Ok(()), Err)
}

impl<E: Effects> Effects for Budget<E> {
    fn think<'a>(&'a self, frame: &'a Frame, question: Question<'a>) -> BoxFuture<'a, Result<Reply, Ending>> {
        Box::pin(self.interruptible(async move {
            halted(frame)?;
            if question.steps_taken >= frame.max_steps {
                return Err(Limit::Steps.into());
            }
            let _slot = self.slots.acquire().await;
            halted(frame)?;
            self.spend_call()?;
            let reply = self.inner.think(frame, question).await?;
            lock(&self.spent).usage += reply.usage;
            Ok(reply)
        }))
    }

    fn authorize<'a>(
        &'a self,
        frame: &'a Arc<Frame>,
        call: &'a Arc<Call>,
    ) -> BoxFuture<'a, Result<Permitted, CallResult>> {
        Box::pin(self.interruptible(async move {
            halted(frame)?;
            let mut permitted = self.inner.authorize(frame, call).await?;
            // The slot is taken here, so that the journal never marks a call as started while it only queues.
            permitted.slot = self.slots.clone().acquire_owned().await.ok();
            halted(frame)?;
            Ok(permitted)
        }))
    }

    fn perform<'a>(&'a self, frame: &'a Frame, mut permitted: Permitted) -> BoxFuture<'a, CallResult> {
        Box::pin(async move {
            let _slot = permitted.slot.take();
            let work = async { Ok(self.inner.perform(frame, permitted).await) };
            self.interruptible(work).await.unwrap_or_else(|stopped| stopped)
        })
    }

    fn admit<'a>(&'a self, frame: &'a Frame, entrance: Entrance<'a>) -> BoxFuture<'a, Result<Admission, CallResult>> {
        Box::pin(self.interruptible(async move {
            halted(frame)?;
            let admission = self.inner.admit(frame, entrance).await?;
            if let Purpose::Spawn(..) = entrance.purpose {
                let room = if frame.depth < self.limits.max_depth { self.spend_spawn() } else { Err(Limit::Depth) };
                room.map_err(Ending::from)?;
            }
            Ok(admission)
        }))
    }
}
