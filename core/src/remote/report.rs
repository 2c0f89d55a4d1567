//! What a driver tells the client of a run that has ended or waits.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::History;
use super::history::Batch;
use super::wire::{pack_as, unpack_as};
use crate::error::{ErrorKind, Faults};
use crate::journal::Record;
use crate::model::Message;
use crate::report::RunResult;

/// An engine keeps the reports of finished runs, so their format has a version of its own. Version 1 is the result alone.
const VERSION: u32 = 2;
/// Engines bound a result's size. Past this, the children's conversations are left out.
const MAX_BYTES_WITH_CHILDREN: usize = 1 << 20;

/// How a run ended or why it waits, for its client.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Report(Box<RawValue>);

/// A result's JSON form has no messages.
type Whole = Result<(Vec<Message>, RunResult), String>;

#[derive(Serialize, Deserialize)]
struct Parts<R> {
    result: Whole,
    events: Batch,
    records: R,
}

impl Report {
    /// The report of a run that is over has its journal, so that reading it later needs no worker.
    pub(super) fn new(result: Result<RunResult, Faults>, history: &History, is_over: bool) -> Self {
        let mut result: Whole =
            result.map(|mut result| (std::mem::take(&mut result.messages), result)).map_err(|f| f.to_string());
        if pack_as(VERSION, &result).get().len() > MAX_BYTES_WITH_CHILDREN
            && let Ok((messages, _)) = &mut result
        {
            messages.iter_mut().filter_map(|message| message.state.as_mut()).for_each(|state| state.children.clear());
        }
        let records = if is_over { history.all_records() } else { Vec::new() };
        Self(pack_as(VERSION, &Parts { result, events: history.latest_events(), records }))
    }

    /// The run's result, or what kept it from starting.
    pub fn result(&self) -> Result<RunResult, Faults> {
        Ok(self.result_and_events()?.0)
    }

    /// The journal of a run that is over.
    pub fn records(&self) -> Result<Vec<Record>, Faults> {
        if self.is_version_1() {
            let message = "the run is from a release that kept its result alone: `resume` gives that";
            return Err(Faults::new(ErrorKind::NotFound, message));
        }
        Ok(unpack_as::<Parts<Vec<Record>>>(VERSION, self.0.get())?.records)
    }

    pub(super) fn result_and_events(&self) -> Result<(RunResult, Batch), Faults> {
        let parts: Parts<serde::de::IgnoredAny> = if self.is_version_1() {
            Parts { result: unpack_as(1, self.0.get())?, events: Batch::default(), records: Default::default() }
        } else {
            unpack_as(VERSION, self.0.get())?
        };
        let (messages, result) = parts.result?;
        Ok((RunResult { messages, ..result }, parts.events))
    }

    fn is_version_1(&self) -> bool {
        self.0.get().starts_with("[1,")
    }
}
