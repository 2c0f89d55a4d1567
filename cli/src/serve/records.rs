//! Reading and erasing what the journal holds.

use std::sync::Arc;

use rolecast::journal::{Journal, RunQuery, RunSummary};
use rolecast::{ErrorKind, Faults, Message};
use schemars::JsonSchema;
use serde::Deserialize;

use super::messages::Caller;
use super::session::Session;

/// Asks for the messages of a stored conversation.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HistoryParams {
    conversation: String,
    /// The caller that it belongs to.
    caller: Option<Caller>,
}

/// Lists stored runs, latest first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunsParams {
    /// Only the runs of the caller with this id. The default is those of the `caller` setting, or else all.
    caller: Option<String>,
    /// Only the turns of this conversation.
    conversation: Option<String>,
    /// No more than this many.
    limit: Option<usize>,
}

/// Erases a caller's runs, conversations and skill files.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ForgetParams {
    /// The caller's id.
    caller: String,
}

impl Session {
    pub async fn history(&self, params: HistoryParams) -> Result<Vec<Message>, Faults> {
        self.messages_of(&params.conversation, self.caller(params.caller)).await
    }

    pub async fn messages_of(&self, id: &str, caller: rolecast::Caller) -> Result<Vec<Message>, Faults> {
        let stored = self.host().runtime().session().caller(caller).open(id).await?;
        if stored.last_run().is_none() {
            return Err(Faults::new(ErrorKind::NotFound, format!("there is no conversation '{id}': a run starts it")));
        }
        Ok(stored.messages().to_vec())
    }

    pub async fn runs(&self, params: RunsParams) -> Result<Vec<RunSummary>, Faults> {
        let mut query = RunQuery::default();
        query.caller = params.caller.or_else(|| self.host().settings().caller.clone()).map(Some);
        query.conversation = params.conversation;
        query.limit = params.limit;
        Ok(self.host().stored_runs().await?.list(query).await?)
    }

    /// Gives the number of runs that it erased.
    pub async fn forget(&self, params: ForgetParams) -> Result<usize, Faults> {
        let erased = self.host().setup().forget(self.journal()?, &params.caller).await?;
        self.remove_skills_of(&params.caller);
        Ok(erased)
    }

    fn journal(&self) -> Result<&Arc<dyn Journal>, Faults> {
        self.host().journal().ok_or_else(|| "stored runs need the journal: leave out noJournal".into())
    }
}
