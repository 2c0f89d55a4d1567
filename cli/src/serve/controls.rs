//! What a client's later messages can do to a request that is under way.

use std::sync::Arc;

use rolecast::{CancellationToken, ErrorKind, Faults, Host, Run, RunHandle, RunResult, Steering};

use super::feed::Feed;
use super::messages::Caller;

#[derive(Clone, Default)]
pub struct Controls {
    pub cancel: CancellationToken,
    /// It is set if the client asked for events.
    pub feed: Option<Arc<Feed>>,
    pub run: Option<Arc<OwnRun>>,
}

/// A run that a request of this session has started or resumed.
pub struct OwnRun {
    pub id: String,
    pub caller: Option<String>,
    pub handle: RunHandle,
    pub has_ended: CancellationToken,
}

impl Controls {
    pub fn stop(&self) {
        self.cancel.cancel();
        // A run that waits for credit could not reach its end.
        if let Some(feed) = &self.feed {
            feed.grant(usize::MAX);
        }
    }

    pub async fn drive(
        self,
        host: Host,
        steering: Steering,
        prepare: impl Future<Output = Result<Run, Faults>>,
    ) -> Result<RunResult, Faults> {
        let _tells_the_end = self.run.map(|run| run.has_ended.clone().drop_guard());
        let run = Box::pin(prepare).await?.cancel_on(self.cancel).steered_by(steering);
        match self.feed {
            Some(feed) => feed.pace(host.finish(run.observer(feed.observer()))).await,
            None => host.finish(run).await,
        }
    }
}

impl OwnRun {
    /// Without a caller, it is the application itself that asks.
    pub fn check_caller(&self, asking: Option<&Caller>) -> Result<(), Faults> {
        if asking.is_none_or(|asking| self.caller.as_ref() == Some(&asking.id)) {
            return Ok(());
        }
        Err(Faults::new(ErrorKind::Forbidden, "that run belongs to another caller: give the caller that started it"))
    }
}
