//! The journal of a driver's one run. The engine makes it durable, by giving the driver the same results again.

use std::future::ready;
use std::sync::{Arc, Mutex};

use crate::helpers::lock;
use crate::journal::{Journal, JournalFuture, Record, RunLog};

#[derive(Clone, Default)]
pub(super) struct MemoryJournal(Arc<Mutex<Vec<Record>>>);

impl Journal for MemoryJournal {
    fn create<'a>(&'a self, run_id: &'a str) -> JournalFuture<'a, Box<dyn RunLog>> {
        self.reopen(run_id)
    }

    fn reopen<'a>(&'a self, _: &'a str) -> JournalFuture<'a, Box<dyn RunLog>> {
        Box::pin(ready(Ok(Box::new(self.clone()) as _)))
    }

    fn read<'a>(&'a self, _: &'a str) -> JournalFuture<'a, Vec<Record>> {
        Box::pin(ready(Ok(lock(&self.0).clone())))
    }
}

impl RunLog for MemoryJournal {
    fn append<'a>(&'a self, record: &'a Record) -> JournalFuture<'a, ()> {
        lock(&self.0).push(record.clone());
        Box::pin(ready(Ok(())))
    }
}
