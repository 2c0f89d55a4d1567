//! Changes to a file's bytes that keep its line ends and its byte-order mark.

use memchr::memmem;

use crate::secrets::BLANK;

pub(super) const BOM: &[u8] = b"\xEF\xBB\xBF";

pub(super) fn is_mostly_crlf(file: &[u8]) -> bool {
    memmem::find_iter(file, b"\r\n").count() * 2 > memchr::memchr_iter(b'\n', file).count()
}

fn with_line_ends(text: &str, crlf: bool) -> String {
    let plain = text.replace("\r\n", "\n");
    if crlf { plain.replace('\n', "\r\n") } else { plain }
}

/// `content` in the manner of the file that it replaces.
pub(super) fn rewritten(file: &[u8], content: &str) -> Vec<u8> {
    let bom = if file.starts_with(BOM) && !content.starts_with('\u{FEFF}') { BOM } else { b"" };
    let content = if file.contains(&b'\n') { &with_line_ends(content, is_mostly_crlf(file)) } else { content };
    [bom, content.as_bytes()].concat()
}

/// The file with `old` replaced, and how often.
pub(super) fn edited(file: &[u8], old: &str, new: &str, all: bool) -> Result<(Vec<u8>, usize), String> {
    if old.is_empty() {
        return Err("old_string is empty: use write to make a file".into());
    }
    // `read` shows no line ends, so `old` matches with either kind, and `new` takes the kind of what it replaces.
    let kinds = if old.contains('\n') { vec![true, false] } else { vec![is_mostly_crlf(file)] };
    let forms: Vec<_> = kinds.into_iter().map(|crlf| (with_line_ends(old, crlf), with_line_ends(new, crlf))).collect();
    let mut found = Vec::new();
    for (old, new) in &forms {
        let (finder, mut from) = (memmem::Finder::new(old), 0);
        while let Some(at) = finder.find(&file[from..]).map(|at| from + at) {
            if !(old.starts_with('\n') && file[..at].ends_with(b"\r")) {
                found.push((at, old.len(), new));
            }
            // Two matches that overlap are as ambiguous as any two.
            from = at + if all || found.len() > 1 { old.len() } else { 1 };
        }
    }
    match found.len() {
        0 if old.contains(BLANK) || old.contains(char::REPLACEMENT_CHARACTER) => {
            return Err(format!(
                "old_string matches nowhere. Leave out {BLANK} and \u{FFFD}, which stand for other text"
            ));
        }
        0 => {
            return Err(
                "old_string matches nowhere. Read the file again, and copy the text without its line numbers".into()
            );
        }
        times if times > 1 && !all => {
            return Err(format!("old_string matches {times} times. Add the lines around it, or set replace_all"));
        }
        _ => found.sort_unstable(),
    }
    let (mut changed, mut taken, mut times) = (Vec::with_capacity(file.len() + new.len()), 0, 0);
    for (at, length, new) in found {
        let Some(before) = file.get(taken..at) else { continue };
        changed.extend_from_slice(before);
        changed.extend_from_slice(new.as_bytes());
        (taken, times) = (at + length, times + 1);
    }
    changed.extend_from_slice(&file[taken..]);
    Ok((changed, times))
}
