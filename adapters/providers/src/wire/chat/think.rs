//! Servers without a parser for reasoning leave it at the start of the text, between `<think>` tags.

use rolecast_core::model::Progress;

use crate::wire::{write_reasoning, write_text};

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";

/// A reply's text, parted into leading thoughts and the answer as it streams.
#[derive(Default)]
pub(super) struct Content {
    /// The thoughts as they came, tags included.
    pub thoughts: String,
    pub answer: String,
    /// What may yet turn out to be a tag.
    pending: String,
    is_thinking: bool,
}

impl Content {
    pub fn push(&mut self, more: &str, progress: Progress<'_>) {
        if !self.answer.is_empty() {
            return write_text(&mut self.answer, more, progress);
        }
        self.pending += more;
        while self.pass_tag(progress) {}
    }

    /// At the end of the stream, what was held back is no tag.
    pub fn flush(&mut self, progress: Progress<'_>) {
        if self.is_thinking {
            self.think(self.pending.len(), progress);
        } else {
            self.start_answer(progress);
        }
    }

    /// Passes on what is certain, up to the next tag. It says whether there was one.
    fn pass_tag(&mut self, progress: Progress<'_>) -> bool {
        if self.is_thinking {
            let Some(end) = self.pending.find(CLOSE) else {
                let held = (1..CLOSE.len()).rfind(|length| self.pending.ends_with(&CLOSE[..*length])).unwrap_or(0);
                self.think(self.pending.len() - held, progress);
                return false;
            };
            self.think(end, progress);
            self.skip(CLOSE.len());
        } else {
            let start = self.pending.trim_start();
            if !start.starts_with(OPEN) {
                if !OPEN.starts_with(start) {
                    self.start_answer(progress);
                }
                return false;
            }
            self.skip(self.pending.len() - start.len() + OPEN.len());
        }
        self.is_thinking = !self.is_thinking;
        true
    }

    fn start_answer(&mut self, progress: Progress<'_>) {
        if !self.thoughts.is_empty() {
            self.skip(self.pending.len() - self.pending.trim_start().len());
        }
        write_text(&mut self.answer, &std::mem::take(&mut self.pending), progress);
    }

    fn think(&mut self, bytes: usize, progress: Progress<'_>) {
        write_reasoning(&self.pending[..bytes], progress);
        self.skip(bytes);
    }

    fn skip(&mut self, bytes: usize) {
        self.thoughts.extend(self.pending.drain(..bytes));
    }
}
