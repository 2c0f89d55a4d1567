//! Applies a unified diff as models write them: with wrong counts, and often with no line numbers.

use std::collections::HashMap;
use std::ops::Range;

use super::text::{Misfit, is_mostly_crlf};

struct Hunk<'a> {
    /// The line that its header names.
    line: Option<usize>,
    body: Vec<&'a str>,
}

#[derive(Clone, Copy)]
struct Line<'a> {
    text: &'a [u8],
    crlf: bool,
}

/// The file with a diff applied. Hunks are found by their context, near the lines that they name.
pub(super) fn patched(file: &[u8], diff: &str) -> Result<Vec<u8>, Misfit> {
    let mut header = diff.lines().take_while(|line| !line.starts_with("@@"));
    if header.clone().any(|line| line.starts_with("+++ /dev/null")) {
        return Err("patch does not delete files: use a shell command".into());
    } else if !file.is_empty() && header.any(|line| line.starts_with("--- /dev/null")) {
        return Err("the diff makes a new file, but this one exists".into());
    }
    let hunks = hunks(diff)?;
    let old = lines(file);
    let new = apply(&old, &hunks)?;
    let is_open = stays_open(file, &hunks, &new);
    let mut bytes = Vec::with_capacity(file.len() + diff.len());
    for (line, number) in new.iter().zip(1..) {
        bytes.extend_from_slice(line.text);
        if number < new.len() || !is_open {
            bytes.extend_from_slice(if line.crlf { b"\r\n" } else { b"\n" });
        }
    }
    Ok(bytes)
}

fn lines(file: &[u8]) -> Vec<Line<'_>> {
    let line = |line| match <[u8]>::strip_suffix(line, b"\n") {
        Some(text) => Line { text: text.strip_suffix(b"\r").unwrap_or(text), crlf: text.ends_with(b"\r") },
        None => Line { text: line, crlf: is_mostly_crlf(file) },
    };
    file.split_inclusive(|byte| *byte == b'\n').map(line).collect()
}

fn hunks(diff: &str) -> Result<Vec<Hunk<'_>>, String> {
    let is_closing = |line: &&str| line.is_empty() || *line == "```" || line.starts_with("*** End");
    let mut lines: Vec<_> = diff.lines().collect();
    while lines.pop_if(|line| is_closing(line)).is_some() {}
    let mut hunks = Vec::<Hunk<'_>>::new();
    for (at, line) in lines.iter().enumerate() {
        let names_files = line.starts_with("--- ") && lines.get(at + 1).is_some_and(|next| next.starts_with("+++ "));
        match hunks.last_mut() {
            _ if line.starts_with("@@") => {
                let number =
                    line.strip_prefix("@@ -").and_then(|rest| rest.split([',', ' ']).next()?.parse::<u32>().ok());
                hunks.push(Hunk { line: number.map(|number| number as usize), body: Vec::new() });
            }
            None => {}
            Some(_) if names_files || line.starts_with("diff ") || line.starts_with("*** ") => {
                return Err("the diff covers several files: send each on its own".into());
            }
            Some(hunk) if line.is_empty() => hunk.body.push(" "),
            Some(hunk) if line.starts_with([' ', '+', '-', '\\']) => hunk.body.push(line),
            Some(_) => return Err(format!("this line of the diff starts with none of ' ', '+' and '-': {line}")),
        }
    }
    if hunks.iter().all(|hunk| hunk.line.is_some()) {
        hunks.sort_by_key(|hunk| hunk.line);
    }
    if hunks.is_empty() {
        Err("the diff has no hunk: start each with a line like @@ -1,3 +1,4 @@".into())
    } else {
        Ok(hunks)
    }
}

fn apply<'a>(old: &[Line<'a>], hunks: &[Hunk<'a>]) -> Result<Vec<Line<'a>>, Misfit> {
    let mut finder = Finder::new(old);
    let mut placed = Vec::new();
    for (hunk, number) in hunks.iter().zip(1..) {
        placed.push((finder.place(hunk, number)?, hunk, number));
    }
    placed.sort_by_key(|(place, ..)| (place.start, place.end));

    let mut new = Vec::with_capacity(old.len());
    let mut next = 0;
    for (place, hunk, number) in placed {
        let before = old.get(next..place.start);
        new.extend(before.ok_or_else(|| format!("hunk {number} adds inside another: join the two"))?);
        next = place.start;
        for line in &hunk.body {
            if let Some(text) = line.strip_prefix('+') {
                // A new line ends like the one that it follows or replaces.
                let crlf = old.get(next.saturating_sub(1)).is_some_and(|line| line.crlf);
                new.push(Line { text: text.as_bytes(), crlf });
            } else if line.starts_with(' ') {
                new.push(old[next]);
            }
            next += usize::from(line.starts_with([' ', '-']));
        }
    }
    new.extend(&old[next..]);
    Ok(new)
}

/// Finds hunks through an index, so that none costs a pass over the file.
struct Finder<'a> {
    lines: &'a [Line<'a>],
    places: HashMap<&'a [u8], Vec<usize>>,
    /// Whether a hunk already covers each line.
    taken: Vec<bool>,
}

impl<'a> Finder<'a> {
    fn new(lines: &'a [Line<'a>]) -> Self {
        let mut places = HashMap::<_, Vec<_>>::new();
        for (at, line) in lines.iter().enumerate() {
            places.entry(line.text).or_default().push(at);
        }
        Self { lines, places, taken: vec![false; lines.len()] }
    }

    /// The lines that a hunk replaces.
    fn place(&mut self, hunk: &Hunk, number: usize) -> Result<Range<usize>, Misfit> {
        let quoted: Vec<_> = hunk.body.iter().filter_map(|line| line.strip_prefix([' ', '-'])).collect();
        let ambiguous = || format!("hunk {number} fits in several places: add context, or its line number").into();
        if quoted.is_empty() {
            // A hunk that only adds names the line before it, and has nothing else to be found by.
            let at = match hunk.line {
                None if !self.lines.is_empty() => return Err(ambiguous()),
                Some(line) if line > self.lines.len() + 1 => {
                    return Err(format!("hunk {number} adds past the end: give it lines of context").into());
                }
                line => line.unwrap_or(0).min(self.lines.len()),
            };
            return Ok(at..at);
        }
        let mut fits = self.fits(&quoted, hunk.line.unwrap_or(0).saturating_sub(1));
        let Some(start) = fits.next() else {
            let problem = format!("the context of hunk {number} is not in the file, or overlaps another hunk");
            return Err(Misfit { problem, missing: Some(quoted.join("\n")) });
        };
        if hunk.line.is_none() && fits.next().is_some() {
            return Err(ambiguous());
        }
        drop(fits);
        let place = start..start + quoted.len();
        self.taken[place.clone()].fill(true);
        Ok(place)
    }

    /// Where the quoted lines start in the file, nearest to `near` first.
    fn fits(&self, quoted: &[&str], near: usize) -> impl Iterator<Item = usize> {
        let places_of = |line: &&str| self.places.get(line.as_bytes()).map_or(&[][..], Vec::as_slice);
        let rarest = quoted.iter().map(places_of).enumerate().min_by_key(|(_, places)| places.len());
        let (index, places) = rarest.unwrap_or_default();
        let is_at = move |start: &usize| {
            let is_free_match = |(text, at): (&&str, usize)| {
                self.lines.get(at).is_some_and(|line| line.text == text.as_bytes()) && !self.taken[at]
            };
            quoted.iter().zip(*start..).all(is_free_match)
        };
        nearest_first(places, near + index).filter_map(move |at| at.checked_sub(index)).filter(is_at)
    }
}

fn nearest_first(sorted: &[usize], target: usize) -> impl Iterator<Item = usize> {
    let (below, above) = sorted.split_at(sorted.partition_point(|at| *at < target));
    let mut below = below.iter().copied().rev().peekable();
    let mut above = above.iter().copied().peekable();
    std::iter::from_fn(move || match (below.peek(), above.peek()) {
        (Some(low), Some(high)) if high - target < target - low => above.next(),
        _ => below.next().or_else(|| above.next()),
    })
}

/// `read` cannot show whether the last line is ended, so that stays as it was unless the diff says otherwise.
fn stays_open(file: &[u8], hunks: &[Hunk], new: &[Line]) -> bool {
    let pairs = hunks.iter().flat_map(|hunk| hunk.body.windows(2));
    let open_lines: Vec<_> = pairs.filter(|pair| pair[1].starts_with('\\')).map(|pair| pair[0]).collect();
    if open_lines.is_empty() {
        return !file.is_empty() && !file.ends_with(b"\n");
    }
    let is_last = |text: &str| new.last().is_some_and(|last| last.text == text.as_bytes());
    open_lines.iter().filter_map(|line| line.strip_prefix([' ', '+'])).any(is_last)
}
