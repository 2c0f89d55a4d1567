//! Ends a run that no process is working on: one that waits on a person, or whose process died.

use super::options::Origin;
use super::{Run, Runtime};
use crate::error::{ErrorKind, Faults};
use crate::journal::{Journal, JournalError, Record, RunSummary};
use crate::permission::Caller;
use crate::report::RunResult;

impl Runtime {
    /// Replays the run as far as its records go, and stores its end there, as cancelled. It needs no model or tool.
    ///
    /// A run that has ended in any other way stays as it is.
    pub(super) async fn abandon(&self, run_id: &str, caller: &Caller) -> Result<RunResult, Faults> {
        let mut run = Run::new(self.clone(), String::new(), Origin::Abandon).id(run_id).caller(caller.clone());
        run.unobserved = true;
        run.finish().await
    }
}

impl Run {
    /// Cancels the turn that this one overtakes, which could never be resumed. It says whether it is over now.
    pub(super) async fn overtake(&mut self, journal: &dyn Journal, turn: &str) -> Result<bool, Faults> {
        // A request that is sent twice must not cancel what the first one began.
        if let Some(id) = &self.id
            && RunSummary::of(journal, id).await.is_ok()
        {
            return Err(JournalError::existing_run(id).into());
        }
        match self.runtime.abandon(turn, &self.caller).await {
            Ok(_) => Ok(true),
            // A resume or another turn has come first.
            Err(faults) if matches!(faults.kind(), ErrorKind::Busy | ErrorKind::Conflict) => Ok(false),
            Err(faults) => Err(faults),
        }
    }
}

/// Whether the run whose last record this is has no end, or waits on a person.
pub(super) fn is_unfinished(last: Option<&Record>) -> bool {
    last.and_then(Record::end).is_none_or(|(ending, _)| ending.is_waiting())
}
