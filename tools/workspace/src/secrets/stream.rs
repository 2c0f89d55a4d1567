//! Blanks a text that is too long to hold, or that is still being written.

use std::io::{self, Cursor, Read};
use std::sync::Arc;

use super::{Known, LONGEST_SECRET, Secrets, blanked};

impl Secrets {
    pub fn stream(self) -> Blanker {
        Blanker { secrets: self, pending: Vec::new() }
    }

    pub fn reader<R: Read>(self, source: R) -> BlankReader<R> {
        BlankReader { source: Some(source), blanker: self.stream(), ready: Cursor::default() }
    }
}

/// Blanks a text that arrives in pieces.
pub(crate) struct Blanker {
    secrets: Secrets,
    pending: Vec<u8>,
}

impl Blanker {
    const BATCH: usize = 8 * LONGEST_SECRET;

    /// Takes the next piece, and gives what is safe to show by now.
    pub fn push(&mut self, piece: &[u8]) -> Vec<u8> {
        self.pending.extend_from_slice(piece);
        if self.pending.len() < Self::BATCH { Vec::new() } else { self.release() }
    }

    /// Takes newer values for all that is still held back.
    pub fn update(&mut self, known: Option<Arc<Known>>) {
        self.secrets.known = known;
    }

    /// The last whole lines of what is held back, without their secrets.
    pub fn last_lines(&self, count: usize) -> String {
        let start = self.pending.len().saturating_sub(LONGEST_SECRET);
        let blanked = self.secrets.blank(&self.pending[start..]);
        let text = String::from_utf8_lossy(&blanked);
        // The first may start inside a secret.
        let lines: Vec<_> = text.lines().skip(usize::from(start > 0)).filter(|line| !line.trim().is_empty()).collect();
        lines[lines.len().saturating_sub(count)..].join("\n")
    }

    /// Gives all that was held back.
    pub fn finish(&mut self) -> Vec<u8> {
        let text = std::mem::take(&mut self.pending);
        let found = self.secrets.find(&text);
        if found.is_empty() { text } else { blanked(&text, &found) }
    }

    fn release(&mut self) -> Vec<u8> {
        let mut found = self.secrets.find(&self.pending);
        let mut cut = self.pending.len() - LONGEST_SECRET;
        while let Some(split) = found.iter().find(|found| found.clue < cut && cut < found.secret.end) {
            cut = split.clue;
        }
        if cut == 0 {
            return self.finish();
        }
        found.retain(|found| found.secret.end <= cut);
        let ready = blanked(&self.pending[..cut], &found);
        self.pending.drain(..cut);
        ready
    }
}

/// Reads a text without its secrets.
pub(crate) struct BlankReader<R> {
    /// None after its end.
    source: Option<R>,
    blanker: Blanker,
    ready: Cursor<Vec<u8>>,
}

impl<R: Read> Read for BlankReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let size = self.ready.read(buffer)?;
            let Some(source) = self.source.as_mut().filter(|_| size == 0 && !buffer.is_empty()) else {
                return Ok(size);
            };
            let ready = match source.read(buffer)? {
                0 => {
                    self.source = None;
                    self.blanker.finish()
                }
                size => self.blanker.push(&buffer[..size]),
            };
            self.ready = Cursor::new(ready);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::shapes::git_patterns;
    use super::*;

    #[test]
    fn a_stream_blanks_the_same_wherever_it_is_cut() {
        let body = format!("{}\n", "A".repeat(64)).repeat(25);
        let key = format!("-----BEGIN PRIVATE KEY-----\n{body}-----END PRIVATE KEY-----\n");
        let filler = "plain text\n".repeat(90);
        let pieces = [&key, "https://bot:hunter2@example.com\n", "made-up-value", &filler];
        let secrets = Secrets { values: vec!["made-up-value".into()], patterns: git_patterns(), ..Secrets::default() };
        for seed in 0..8 {
            let mut random = fastrand::Rng::with_seed(seed);
            let text: String = (0..500).map(|_| pieces[random.usize(..4)]).collect();
            let mut blanker = secrets.clone().stream();
            let chunks = text.as_bytes().chunks(random.usize(1..9000));
            let mut streamed: Vec<u8> = chunks.flat_map(|chunk| blanker.push(chunk)).collect();
            streamed.extend(blanker.finish());
            assert!(streamed == secrets.blank(text.as_bytes()), "seed {seed}");
            let streamed = String::from_utf8(streamed).unwrap();
            assert!(!["AAAA", "hunter2", "made-up"].iter().any(|secret| streamed.contains(secret)));
            assert_eq!(streamed.lines().count(), text.lines().count());
        }
    }
}
