use std::collections::BinaryHeap;
use std::fmt::Write;

use crate::MAX_RESULT_BYTES;

const ROWS: usize = 500;
/// Rows before the page are held too, so the offset bounds the memory.
pub(super) const MAX_OFFSET: usize = 100_000;

/// A path, a line number to sort by, and what follows the path.
type Row = (String, u64, String);

/// One page of sorted rows, chosen while they arrive in any order.
pub(super) struct Page {
    offset: usize,
    rows: usize,
    first: BinaryHeap<Row>,
    total: usize,
    /// Files that the policy closes.
    pub withheld: usize,
    /// Files and folders that could not be read.
    pub unreadable: usize,
    /// Binary files, which were not searched.
    pub binary: usize,
    /// Matching lines that are not valid in the encoding.
    pub garbled: usize,
}

impl Page {
    pub fn new(offset: Option<usize>, limit: Option<usize>) -> Self {
        Self {
            offset: offset.unwrap_or(0).min(MAX_OFFSET),
            rows: limit.filter(|limit| *limit > 0).unwrap_or(ROWS).min(ROWS),
            first: BinaryHeap::new(),
            total: 0,
            withheld: 0,
            unreadable: 0,
            binary: 0,
            garbled: 0,
        }
    }

    /// Counts a row, and makes its text only if it may be shown.
    pub fn add(&mut self, path: &str, line: u64, text: impl FnOnce() -> String) {
        self.total += 1;
        if self.first.len() == self.offset + self.rows {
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
        self.binary += other.binary;
        self.garbled += other.garbled;
        other.first.into_iter().for_each(|(path, line, text)| self.add(&path, line, || text));
    }

    pub fn render(self, nothing: &str) -> String {
        let (mut text, mut next) = (String::new(), self.offset);
        for (path, _, content) in self.first.into_sorted_vec().into_iter().skip(self.offset) {
            if text.len() + path.len() + content.len() > MAX_RESULT_BYTES {
                break;
            }
            let _ = writeln!(text, "{path}{content}");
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
        if self.garbled > 0 {
            text += "[\u{FFFD} stands for bytes that are not valid UTF-8. Set encoding, such as windows-1252.]\n";
        }
        let left_out = [
            (self.withheld, "closed by the permission policy"),
            (self.unreadable, "could not be read"),
            // Most folders have some, so they are worth a word only after a miss.
            (if self.total == 0 { self.binary } else { 0 }, "binary"),
        ];
        for (count, why) in left_out {
            if count > 0 {
                let _ = writeln!(text, "[Left out: {count} {why}.]");
            }
        }
        text
    }
}
