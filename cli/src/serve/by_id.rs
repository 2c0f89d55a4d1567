//! `send`, `stop` and `follow`, which reach a run by its id: in this session, on another replica, or on workers.

use std::num::NonZeroU16;
use std::sync::Arc;

use rolecast::journal::RunSummary;
use rolecast::{ErrorKind, Faults, RunResult};
use schemars::JsonSchema;
use serde::Deserialize;

use super::controls::Controls;
use super::event_type::EventType;
use super::feed::Feed;
use super::messages::Caller;
use super::session::Session;
use crate::traces;

/// Steers a run at work. The root frame reads the message before its next request.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SendParams {
    pub run_id: String,
    pub message: String,
    /// With it, another caller's run is refused.
    pub caller: Option<Caller>,
}

/// Cancels a run that is at work, waits on a person or was interrupted, and waits for its end.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct StopParams {
    pub run_id: String,
    /// With it, another caller's run is refused.
    pub caller: Option<Caller>,
}

/// Streams a stored run's events from its start. Cancelling this request does not cancel the run.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct FollowParams {
    pub run_id: String,
    #[serde(default)]
    pub options: FollowOptions,
    pub window: NonZeroU16,
}

/// How to follow a run.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FollowOptions {
    /// The caller that started the run.
    pub caller: Option<Caller>,
    /// The types of event to send. The default is all.
    pub events: Option<Vec<EventType>>,
    /// For a run on workers, the W3C id of the span that its spans go under.
    pub traceparent: Option<String>,
}

impl Session {
    /// `own` is the request that has the run, if it is one of this session's. Its message is on its way at once.
    pub fn send(
        self: Arc<Self>,
        own: Option<Controls>,
        SendParams { run_id, message, caller }: SendParams,
    ) -> impl Future<Output = Result<(), Faults>> + use<> {
        let own = own.and_then(|controls| controls.run);
        let receipt = own.map(|run| run.check_caller(caller.as_ref()).map(|()| run.handle.send(message.clone())));
        async move {
            match receipt {
                Some(receipt) => receipt?.await,
                None => self.host().send(&run_id, self.caller_for(&run_id, caller).await?, message).await,
            }
        }
    }

    pub async fn stop(&self, own: Option<Controls>, StopParams { run_id, caller }: StopParams) -> Result<(), Faults> {
        if let Some((controls, run)) = own.and_then(|controls| Some((controls.clone(), controls.run?))) {
            run.check_caller(caller.as_ref())?;
            controls.stop();
            run.has_ended.cancelled().await;
            // It may have come to wait on a person just before.
            if !self.is_unfinished(&run_id).await {
                return Ok(());
            }
        }
        self.host().cancel(&run_id, self.caller_for(&run_id, caller).await?).await.map(drop)
    }

    async fn is_unfinished(&self, run_id: &str) -> bool {
        let Ok(journal) = self.host().stored_runs().await else { return false };
        RunSummary::of(journal, run_id).await.is_ok_and(|run| run.is_unfinished())
    }

    pub async fn follow(
        &self,
        params: FollowParams,
        feed: Arc<Feed>,
        cancel: rolecast::CancellationToken,
    ) -> Result<RunResult, Faults> {
        let FollowParams { run_id, options, .. } = params;
        if self.host().setup().given().temporal.is_some() {
            traces::set_parent(&run_id, options.traceparent);
        }
        let following = feed.pace(self.host().follow(&run_id, self.caller(options.caller), feed.observer()));
        let left = || Err(Faults::new(ErrorKind::Conflict, format!("run {run_id} is no longer followed, and goes on")));
        cancel.run_until_cancelled(following).await.unwrap_or_else(left)
    }

    /// An application that names no caller, here or in its settings, may reach any run.
    async fn caller_for(&self, run_id: &str, given: Option<Caller>) -> Result<rolecast::Caller, Faults> {
        let caller = self.caller(given);
        if caller.id().is_some() { Ok(caller) } else { self.host().caller_of(run_id).await }
    }
}
