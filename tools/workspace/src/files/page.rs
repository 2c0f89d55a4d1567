use std::collections::BinaryHeap;
use std::fmt::Write;

use crate::MAX_RESULT_BYTES;

const ROWS: usize = 500;
/// Rows before the page are held too, so the offset bounds the memory.
pub(super) const MAX_OFFSET: usize = 100_000;

/// A path, a line number, and that line.
type Row = (String, u64, String);

/// One page of sorted rows, chosen while they arrive in any order.
pub(super) struct Page {
    offset: usize,
    first: BinaryHeap<Row>,
    total: usize,
    /// Files that the policy closes.
    pub withheld: usize,
    /// Files and folders that could not be read.
    pub unreadable: usize,
}

impl Page {
    pub fn new(offset: Option<usize>) -> Self {
        Self {
            offset: offset.unwrap_or(0).min(MAX_OFFSET),
            first: BinaryHeap::new(),
            total: 0,
            withheld: 0,
            unreadable: 0,
        }
    }

    /// Counts a row, and makes its text only if it may be shown.
    pub fn add(&mut self, path: &str, line: u64, text: impl FnOnce() -> String) {
        self.total += 1;
        if self.first.len() == self.offset + ROWS {
            if self.first.peek().is_some_and(|last| (last.0.as_str(), last.1) < (path, line)) {
                return;
            }
            self.first.pop();
        }
        self.first.push((path.into(), line, text()));
    }

    pub fn merge(&mut self, other: Self) {
        self.total += other.total - other.first.len();
        self.withheld += other.withheld;
        self.unreadable += other.unreadable;
        other.first.into_iter().for_each(|(path, line, text)| self.add(&path, line, || text));
    }

    pub fn render(self, nothing: &str) -> String {
        let (mut text, mut next) = (String::new(), self.offset);
        for (path, line, content) in self.first.into_sorted_vec().into_iter().skip(self.offset) {
            if text.len() + path.len() + content.len() > MAX_RESULT_BYTES {
                break;
            }
            let _ =
                if line == 0 { writeln!(text, "{path}{content}") } else { writeln!(text, "{path}:{line}:{content}") };
            next += 1;
        }
        if text.is_empty() && self.total > 0 {
            let _ = writeln!(text, "[There are only {}: use a lower offset.]", self.total);
        } else if text.is_empty() {
            let _ = writeln!(text, "[{nothing}]");
        } else if next < self.total {
            let _ =
                writeln!(text, "[There are {} more: go on with offset {next}, or ask for less.]", self.total - next);
        }
        for (count, why) in [(self.withheld, "closed by the permission policy"), (self.unreadable, "could not be read")]
        {
            if count > 0 {
                let _ = writeln!(text, "[Left out: {count} {why}.]");
            }
        }
        text
    }
}
