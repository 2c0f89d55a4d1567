//! A command's output: its start and end in memory, and all of it in a file for later pages.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

const PAGE_BYTES: usize = 30_000;
const MAX_KEPT_BYTES: u64 = 64 << 20;

#[derive(Default)]
pub(super) struct Captured {
    start: Vec<u8>,
    end: VecDeque<u8>,
    total: u64,
    whole: Option<File>,
}

impl Captured {
    pub fn push(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.whole.is_none() && self.total as usize + bytes.len() > PAGE_BYTES {
            let file = self.whole.insert(tempfile::tempfile()?);
            file.write_all(&self.start)?;
            file.write_all(self.end.make_contiguous())?;
        }
        if let Some(file) = self.whole.as_mut().filter(|_| self.total < MAX_KEPT_BYTES) {
            file.write_all(bytes)?;
        }
        let (first, rest) = bytes.split_at(bytes.len().min(PAGE_BYTES / 2 - self.start.len()));
        self.start.extend_from_slice(first);
        self.end.extend(&rest[rest.len().saturating_sub(PAGE_BYTES / 2)..]);
        self.end.drain(..self.end.len().saturating_sub(PAGE_BYTES / 2));
        self.total += bytes.len() as u64;
        Ok(())
    }

    pub fn is_cut(&self) -> bool {
        self.whole.is_some()
    }

    pub fn text(&mut self) -> String {
        let pages = self.pages();
        let (start, end) = (&self.start, self.end.make_contiguous());
        if self.whole.is_none() {
            return readable(&[start, &*end].concat());
        }
        let gap = format!(
            "[Cut: the output has {} bytes. Send the same command with page 1 to {pages} to read it without a new run.]",
            self.total
        );
        format!("{}\n{gap}\n{}", readable(start), readable(end))
    }

    pub fn page(&self, number: u64) -> io::Result<String> {
        let (mut bytes, pages) = (Vec::new(), self.pages());
        if let Some(mut file) = self.whole.as_ref().filter(|_| (1..=pages).contains(&number)) {
            file.seek(SeekFrom::Start((number - 1) * PAGE_BYTES as u64))?;
            file.take(PAGE_BYTES as u64).read_to_end(&mut bytes)?;
        }
        Ok(format!("{}\n[Page {number} of {pages}.]", readable(&bytes)))
    }

    fn pages(&self) -> u64 {
        self.total.min(MAX_KEPT_BYTES).div_ceil(PAGE_BYTES as u64)
    }
}

/// Binary output would fill the model's context with noise, so it is only described.
fn readable(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    if text.matches(['\0', char::REPLACEMENT_CHARACTER]).count() > 16.max(bytes.len() / 5) {
        return format!("[{} bytes of binary output. Pipe it through xxd or strings.]", bytes.len());
    }
    let text = text.replace('\0', "\n");
    // A page may start and end inside a character.
    let first = bytes.iter().take(4).position(|byte| byte & 0xC0 != 0x80).unwrap_or(0);
    if str::from_utf8(&bytes[first..]).is_err_and(|error| error.error_len().is_some()) {
        return format!("[\u{FFFD} stands for bytes that are not valid UTF-8. iconv can convert them.]\n{text}");
    }
    text
}
