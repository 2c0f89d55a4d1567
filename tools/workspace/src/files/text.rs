//! Changes to a text that keep its line ends.

use memchr::memmem;

use crate::secrets::BLANK;

/// Why a change does not fit.
pub(super) struct Misfit {
    pub problem: String,
    /// Text that the call quotes and the file lacks.
    pub missing: Option<String>,
}

impl<T: Into<String>> From<T> for Misfit {
    fn from(problem: T) -> Self {
        Self { problem: problem.into(), missing: None }
    }
}

pub(super) fn is_mostly_crlf(file: &[u8]) -> bool {
    memmem::find_iter(file, b"\r\n").count() * 2 > memchr::memchr_iter(b'\n', file).count()
}

fn with_line_ends(text: &str, crlf: bool) -> String {
    let plain = text.replace("\r\n", "\n");
    if crlf { plain.replace('\n', "\r\n") } else { plain }
}

/// `content` with the line ends of `file`, if that has any.
pub(super) fn with_line_ends_of(file: &[u8], content: &str) -> Vec<u8> {
    if file.contains(&b'\n') { with_line_ends(content, is_mostly_crlf(file)).into() } else { content.into() }
}

/// A file as `read` shows it, with LF for each CRLF.
struct Plain {
    text: Vec<u8>,
    /// The places in `text` of the line ends that lost a CR.
    crlf: Vec<usize>,
}

impl Plain {
    fn of(file: &[u8]) -> Self {
        let mut plain = Self { text: Vec::with_capacity(file.len()), crlf: Vec::new() };
        let mut taken = 0;
        for at in memmem::find_iter(file, b"\r\n") {
            plain.text.extend_from_slice(&file[taken..at]);
            plain.crlf.push(plain.text.len());
            taken = at + 1;
        }
        plain.text.extend_from_slice(&file[taken..]);
        plain
    }

    fn place_in_file(&self, at: usize) -> usize {
        at + self.crlf.partition_point(|end| *end < at)
    }
}

/// The file with `old` replaced, and how often. Any line end matches any other.
pub(super) fn edited(file: &[u8], old: &str, new: &str, all: bool) -> Result<(Vec<u8>, usize), Misfit> {
    let old = with_line_ends(old, false);
    let new = with_line_ends(new, false);
    let plain = Plain::of(file);
    let places = find(&plain.text, &old, all)?;

    // What both texts start and end with stays as it is in the file, whatever line ends it has there.
    let same_start = shared_length(old.chars(), new.chars());
    let same_end = shared_length(old[same_start..].chars().rev(), new[same_start..].chars().rev());
    let added = &new[same_start..new.len() - same_end];
    let added_with_crlf = with_line_ends(added, true);

    let usually_crlf = is_mostly_crlf(file);
    let mut line_ends = memchr::memchr_iter(b'\n', &plain.text).peekable();
    let mut changed = Vec::with_capacity(file.len() + new.len());
    let mut taken = 0;
    for at in &places {
        let start = at + same_start;
        // New lines end like the line in which the change starts.
        while line_ends.next_if(|end| *end < start).is_some() {}
        let crlf = line_ends.peek().map_or(usually_crlf, |end| plain.crlf.binary_search(end).is_ok());
        changed.extend_from_slice(&file[taken..plain.place_in_file(start)]);
        changed.extend_from_slice(if crlf { added_with_crlf.as_bytes() } else { added.as_bytes() });
        taken = plain.place_in_file(at + old.len() - same_end);
    }
    changed.extend_from_slice(&file[taken..]);
    Ok((changed, places.len()))
}

/// The bytes that two texts share before they first differ.
fn shared_length(a: impl Iterator<Item = char>, b: impl Iterator<Item = char>) -> usize {
    a.zip(b).take_while(|(a, b)| a == b).map(|(letter, _)| letter.len_utf8()).sum()
}

fn find(text: &[u8], old: &str, all: bool) -> Result<Vec<usize>, Misfit> {
    if old.is_empty() {
        return Err("old_string is empty: use write to make a file".into());
    }
    let places: Vec<_> = memmem::find_iter(text, old).collect();
    let Some(first) = places.first() else {
        if old.contains(BLANK) || old.contains(char::REPLACEMENT_CHARACTER) {
            let remedy = format!("Leave out {BLANK} and \u{FFFD}, which stand for other text");
            return Err(format!("old_string matches nowhere. {remedy}").into());
        }
        let problem = "old_string matches nowhere. Copy the text from the file, without its line numbers";
        return Err(Misfit { problem: problem.into(), missing: Some(old.into()) });
    };
    // Two matches that overlap are as ambiguous as any two.
    if !all && memmem::find(&text[first + 1..], old.as_bytes()).is_some() {
        let times = places.len().max(2);
        return Err(format!("old_string matches {times} times. Add the lines around it, or set replace_all").into());
    }
    Ok(places)
}
