//! Leaves of a command's output what a terminal would show: no escape codes, and a redrawn line only as it ended.

use std::sync::LazyLock;

use regex::bytes::Regex;

const LONGEST_LINE: usize = 64 << 10;

static ESCAPE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"(?-u)\x1b\[[0-9;?]*[A-Za-z]").ok());
/// Moves the cursor to the line's start, as a carriage return does.
static TO_FIRST_COLUMN: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"(?-u)\x1b\[[01]?G").ok());

#[derive(Default)]
pub(super) struct Redraws {
    /// The line so far.
    pending: Vec<u8>,
    /// How many versions of lines were left out.
    pub overwritten: u64,
}

impl Redraws {
    /// Takes the next piece, and gives what can no longer be drawn over.
    pub fn push(&mut self, piece: &[u8]) -> Vec<u8> {
        self.pending.extend_from_slice(piece);
        let line_start = self.pending.len() - piece.len();
        let ended = memchr::memrchr(b'\n', piece).map_or(0, |at| line_start + at + 1);
        let rest = self.pending.split_off(ended);
        let lines = std::mem::replace(&mut self.pending, rest);
        let mut settled = self.collapse(&lines);
        if self.pending.len() > LONGEST_LINE {
            let line = std::mem::take(&mut self.pending);
            // The version after the last return is not complete yet.
            let last_return = memchr::memrchr(b'\r', &line).unwrap_or(line.len());
            self.pending = [&self.collapse(&line[..last_return]), &line[last_return..]].concat();
        }
        if self.pending.len() > LONGEST_LINE {
            settled.append(&mut self.pending);
        }
        settled
    }

    pub fn finish(&mut self) -> Vec<u8> {
        let line = std::mem::take(&mut self.pending);
        self.collapse(&line)
    }

    fn collapse(&mut self, lines: &[u8]) -> Vec<u8> {
        if memchr::memchr2(b'\r', 0x1b, lines).is_none() {
            return lines.into();
        }
        let mut shown = Vec::with_capacity(lines.len());
        for line in lines.split_inclusive(|byte| *byte == b'\n') {
            let is_text = !line.contains(&0) && str::from_utf8(line).is_ok();
            if is_text { self.add_last_version(line, &mut shown) } else { shown.extend_from_slice(line) }
        }
        shown
    }

    fn add_last_version(&mut self, line: &[u8], shown: &mut Vec<u8>) {
        let (Some(escape), Some(to_first_column)) = (&*ESCAPE, &*TO_FIRST_COLUMN) else { return };
        let line = to_first_column.replace_all(line, b"\r");
        let line = escape.replace_all(&line, b"");
        let end_length = if line.ends_with(b"\r\n") { 2 } else { usize::from(line.ends_with(b"\n")) };
        let (text, end) = line.split_at(line.len() - end_length);
        let mut versions = text.split(|byte| *byte == b'\r').filter(|version| !version.trim_ascii().is_empty());
        shown.extend_from_slice(versions.next_back().unwrap_or(text));
        shown.extend_from_slice(end);
        self.overwritten += versions.count() as u64;
    }
}
