//! Changes to a file's bytes that keep its line ends and its byte-order mark.

use memchr::memmem;

const BOM: &[u8] = b"\xEF\xBB\xBF";

fn count(bytes: &[u8], needle: &[u8]) -> usize {
    memmem::find_iter(bytes, needle).count()
}

fn is_mostly_crlf(file: &[u8]) -> bool {
    count(file, b"\r\n") * 2 > count(file, b"\n")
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
    // `read` shows no line ends, so `old` is tried with each kind, the file's usual one first.
    let usual = is_mostly_crlf(file);
    let mut forms = [usual, !usual].into_iter().map(|crlf| (with_line_ends(old, crlf), with_line_ends(new, crlf)));
    let found = forms.find_map(|(old, new)| Some((memmem::find(file, old.as_bytes())?, old, new)));
    let (first, old, new) =
        found.ok_or("old_string matches nowhere. Read the file again, and copy the text without its line numbers")?;
    if !all && memmem::find(&file[first + 1..], old.as_bytes()).is_some() {
        let times = count(file, old.as_bytes()).max(2);
        return Err(format!("old_string matches {times} times. Add the lines around it, or set replace_all"));
    }
    let (mut changed, mut taken, mut times) = (Vec::with_capacity(file.len()), 0, 0);
    for at in memmem::find_iter(file, old.as_bytes()) {
        changed.extend([&file[taken..at], new.as_bytes()].concat());
        (taken, times) = (at + old.len(), times + 1);
    }
    changed.extend_from_slice(&file[taken..]);
    Ok((changed, times))
}

/// The file with a unified diff applied. Hunks are found by their context, near the lines that they name.
pub(super) fn patched(file: &[u8], diff: &str) -> Result<Vec<u8>, String> {
    let (bom, body) = file.split_at(if file.starts_with(BOM) { BOM.len() } else { 0 });
    let apply = |crlf| {
        let diff = recounted(diff, if crlf { "\r\n" } else { "\n" })?;
        let patch =
            diffy::Patch::from_bytes(diff.as_bytes()).map_err(|error| format!("the diff cannot be read: {error}"))?;
        diffy::apply_bytes(body, &patch)
            .map_err(|error| format!("{error}: its context is not in the file. Read the file again"))
    };
    let usual = is_mostly_crlf(file);
    Ok([bom, &apply(usual).or_else(|problem| apply(!usual).map_err(|_| problem))?].concat())
}

/// The diff's hunks under headers with true line counts, which models seldom get right.
fn recounted(diff: &str, line_end: &str) -> Result<String, String> {
    let mut hunks = Vec::<(&str, Vec<&str>)>::new();
    let mut lines = diff.trim_end_matches(['\r', '\n']).lines().peekable();
    while let Some(line) = lines.next() {
        let names_files = line.starts_with("--- ") && lines.peek().is_some_and(|next| next.starts_with("+++ "));
        match hunks.last_mut() {
            _ if line.starts_with("@@") => hunks.push((line, Vec::new())),
            None => {}
            Some(_) if names_files || line.starts_with("diff ") => {
                return Err("the diff covers several files: send each on its own".into());
            }
            Some((_, body)) if line.is_empty() => body.push(" "),
            Some((_, body)) if line.starts_with([' ', '+', '-', '\\']) => body.push(line),
            Some(_) if line.starts_with("```") || line.starts_with("***") => break,
            Some(_) => return Err(format!("this line of the diff starts with none of ' ', '+' and '-': {line}")),
        }
    }
    if hunks.is_empty() {
        return Err("the diff has no hunk: start each with a line like @@ -1,3 +1,4 @@".into());
    }
    let (mut text, mut old_end, mut new_end) = (String::new(), 0usize, 0);
    for (header, body) in hunks {
        let lines_of = |sign| body.iter().filter(|line| line.starts_with([' ', sign])).count();
        let (old, new) = (lines_of('-'), lines_of('+'));
        let named = header.split(['-', ',', ' ']).find_map(|number| number.parse::<u32>().ok()).unwrap_or(0) as usize;
        // A hunk that only adds names the line before it.
        let old_start = (named + usize::from(old == 0)).max(old_end + 1);
        let new_start = old_start - old_end + new_end;
        (old_end, new_end) = (old_start + old - 1, new_start + new - 1);
        text += &format!("@@ -{old_start},{old} +{new_start},{new} @@\n");
        for (at, line) in body.iter().enumerate() {
            let is_last = line.starts_with('\\') || body.get(at + 1).is_some_and(|next| next.starts_with('\\'));
            text += &format!("{line}{}", if is_last { "\n" } else { line_end });
        }
    }
    Ok(text)
}
