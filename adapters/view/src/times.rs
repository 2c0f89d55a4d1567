//! Places rows on the timeline. It counts working time, so that a day's wait for approval does not dwarf the work.

use rolecast_core::journal::Record;
use serde::Serialize;

use crate::tree::{Kind, Tree};

/// Time between a stop and a resume, in milliseconds.
#[derive(Serialize)]
pub struct Pause {
    at: u64,
    length: u64,
}

/// Gives each row its times, and returns the pauses that the timeline leaves out.
pub fn place(tree: &mut Tree, records: &[Record]) -> Vec<Pause> {
    let (mut pauses, mut spans) = (Vec::new(), vec![None; tree.rows.len()]);
    let (mut origin, mut latest) = (records.first().map_or(0, |first| first.span().from), 0);
    for record in records {
        let resumes = record.limits().is_some() && record.start().is_none();
        if resumes {
            pauses.push(Pause { at: latest, length: record.span().from.saturating_sub(origin + latest) });
            origin = record.span().from.saturating_sub(latest);
        }
        let (from, to) = (record.span().from.saturating_sub(origin), record.span().to.saturating_sub(origin));
        latest = latest.max(to);
        let Some(address) = record.address() else { continue };
        let index = tree.nearest(address);
        // An attempt that a resume made again is not part of the call or the reply, but is part of its frame.
        spans[index] = hull(spans[index].filter(|_| tree.rows[index].kind == Kind::Frame), Some((from, to.max(from))));
    }
    spans[0] = Some((0, latest));
    for (index, row) in tree.rows.iter().enumerate().rev() {
        spans[row.parent] = hull(spans[row.parent], spans[index]);
    }
    // A row with no record, such as a call that never began, sits where the one before it ended.
    let mut reached = vec![0; spans.len()];
    for (index, row) in tree.rows.iter_mut().enumerate() {
        (row.from, row.to) = spans[index].unwrap_or((reached[row.parent], reached[row.parent]));
        reached[row.parent] = row.to;
        reached[index] = row.from;
    }
    pauses
}

fn hull(a: Option<(u64, u64)>, b: Option<(u64, u64)>) -> Option<(u64, u64)> {
    a.into_iter().chain(b).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}
