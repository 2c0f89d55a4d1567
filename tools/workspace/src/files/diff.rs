//! Applies a unified diff as models write them: with wrong counts, and often with no line numbers.

use super::text::{BOM, is_mostly_crlf};

struct Hunk<'a> {
    /// The line that its header names.
    line: Option<usize>,
    body: Vec<&'a str>,
}

/// The file with a diff applied. Hunks are found by their context, near the lines that they name.
pub(super) fn patched(file: &[u8], diff: &str) -> Result<Vec<u8>, String> {
    let (bom, body) = file.split_at(if file.starts_with(BOM) { BOM.len() } else { 0 });
    let mut header = diff.lines().take_while(|line| !line.starts_with("@@"));
    if header.clone().any(|line| line.starts_with("+++ /dev/null")) {
        return Err("patch does not delete files: use a shell command".into());
    } else if !body.is_empty() && header.any(|line| line.starts_with("--- /dev/null")) {
        return Err("the diff makes a new file, but this one exists".into());
    }
    let (hunks, usual) = (hunks(diff)?, is_mostly_crlf(file));
    let mut applied = apply(body, &hunks, usual).or_else(|problem| apply(body, &hunks, !usual).map_err(|_| problem))?;
    applied.splice(..0, bom.iter().copied());
    Ok(applied)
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

/// `read` cannot show whether the last line is ended, so it is ended for matching, and put back as it was unless the
/// diff says otherwise.
fn apply(file: &[u8], hunks: &[Hunk<'_>], crlf: bool) -> Result<Vec<u8>, String> {
    let end = if crlf { "\r\n" } else { "\n" };
    let was_open = !file.is_empty() && !file.ends_with(b"\n");
    let file = if was_open { &[file, end.as_bytes()].concat() } else { file };
    let line_ends = || memchr::memchr_iter(b'\n', file);
    let lines = line_ends().count();
    let (mut text, mut old_end, mut new_end) = (String::new(), 0, 0);
    for (Hunk { line, body }, number) in hunks.iter().zip(1..) {
        let side = |sign| body.iter().filter(move |line| line.starts_with([' ', sign]));
        let (old, new) = (side('-').count(), side('+').count());
        let context: String = side('-').map(|line| format!("{}{end}", &line[1..])).collect();
        let starts = [0].into_iter().chain(line_ends().map(|at| at + 1));
        let mut places = starts.filter(|&at| file[at..].starts_with(context.as_bytes()));
        if line.is_none() && !file.is_empty() && places.nth(1).is_some() {
            return Err(format!("hunk {number} fits in several places: add context, or its line number"));
        }
        // A hunk that only adds names the line before it, and has nothing else to be found by.
        if old == 0 && line.is_some_and(|line| line < old_end || line > lines + 1) {
            return Err(format!("hunk {number} adds past the end, or out of order: give it lines of context"));
        }
        let old_start = (line.unwrap_or(0) + usize::from(old == 0)).max(old_end + 1);
        let new_start = old_start - old_end + new_end;
        (old_end, new_end) = (old_start + old - 1, new_start + new - 1);
        text += &format!("@@ -{old_start},{old} +{new_start},{new} @@\n");
        text.extend(body.iter().filter(|line| !line.starts_with('\\')).map(|line| format!("{line}{end}")));
    }
    let patch =
        diffy::Patch::from_bytes(text.as_bytes()).map_err(|error| format!("the diff cannot be read: {error}"))?;
    let mut applied = diffy::apply_bytes(file, &patch)
        .map_err(|error| format!("{error}: its context is not in the file. Read the file again"))?;

    let open_lines =
        hunks.iter().flat_map(|hunk| hunk.body.windows(2)).filter(|pair| pair[1].starts_with('\\')).map(|pair| pair[0]);
    let is_last = |line: &str| !line.starts_with('-') && applied.ends_with(format!("{}{end}", &line[1..]).as_bytes());
    let is_open = open_lines.clone().any(is_last) || (was_open && open_lines.count() == 0);
    if is_open && applied.ends_with(end.as_bytes()) {
        applied.truncate(applied.len() - end.len());
    }
    Ok(applied)
}
