//! What is nearest to a text or a file name that was not found.

use std::collections::{BTreeSet, HashMap};

use rolecast_core::permission::Place;
use rolecast_core::{ToolContext, did_you_mean};

use crate::Workspace;

const SHOWN_BYTES: usize = 300;
const COMPARED_BYTES: usize = 1000;
const COMPARED_NAMES: usize = 5000;
const LEAST_SIMILARITY: f64 = 0.5;

/// A sentence on the line of `text` at which `missing` most likely went wrong.
pub(super) fn line(text: &str, missing: &str) -> Option<String> {
    let lines: Vec<_> = text.lines().collect();
    let wanted: Vec<_> = missing.lines().collect();
    let start = start_by_equal_lines(&lines, &wanted).or_else(|| start_by_longest_line(&lines, &wanted))?;
    let differs = |index: &usize| {
        let line = lines.get(start + index).copied().unwrap_or_default();
        // The quoted text may start and end inside a line.
        match (*index == 0, index + 1 == wanted.len()) {
            (true, true) => !line.contains(wanted[*index]),
            (true, false) => !line.ends_with(wanted[*index]),
            (false, true) => !line.starts_with(wanted[*index]),
            (false, false) => line != wanted[*index],
        }
    };
    let index = (0..wanted.len()).find(differs).unwrap_or(0);
    let line = lines.get(start + index)?;
    let shown = &line[..line.floor_char_boundary(SHOWN_BYTES)];
    let cut = if shown.len() < line.len() { "…" } else { "" };
    let number = start + index + 1;
    Some(format!(
        "The nearest text differs at line {number}, which is `{shown}{cut}`{}",
        look_alikes(shown, wanted[index])
    ))
}

/// Where most of the wanted lines agree that they start, if spaces, punctuation and case do not count.
fn start_by_equal_lines(lines: &[&str], wanted: &[&str]) -> Option<usize> {
    let mut indexes: HashMap<_, _> = wanted.iter().enumerate().rev().map(|(at, line)| (letters(line), at)).collect();
    indexes.remove("");
    let mut votes = HashMap::<usize, usize>::new();
    for (at, line) in lines.iter().enumerate() {
        if let Some(start) = indexes.get(&letters(line)).and_then(|index| at.checked_sub(*index)) {
            *votes.entry(start).or_default() += 1;
        }
    }
    votes.into_iter().max_by_key(|(start, votes)| (*votes, std::cmp::Reverse(*start))).map(|(start, _)| start)
}

fn start_by_longest_line(lines: &[&str], wanted: &[&str]) -> Option<usize> {
    let (index, longest) = wanted.iter().map(|line| letters(line)).enumerate().max_by_key(|(_, line)| line.len())?;
    if longest.is_empty() {
        return None;
    }
    let similarity = |line: &str| {
        let line = letters(line);
        let is_comparable = line.len() * 3 >= longest.len() && line.len() <= longest.len() * 3;
        if line.contains(&longest) {
            1.0
        } else if is_comparable {
            strsim::sorensen_dice(&line, &longest)
        } else {
            0.0
        }
    };
    let scores = lines.iter().map(|line| similarity(line)).enumerate().rev();
    let (at, _) = scores.filter(|(_, score)| *score >= LEAST_SIMILARITY).max_by(|a, b| a.1.total_cmp(&b.1))?;
    at.checked_sub(index)
}

fn letters(line: &str) -> String {
    let start = &line[..line.floor_char_boundary(COMPARED_BYTES)];
    start.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Names the characters of `real` that `given` lacks and that are easily taken for others.
fn look_alikes(real: &str, given: &str) -> String {
    let is_easily_missed = |letter: &char| letter.is_control() || !(letter.is_ascii() || letter.is_alphanumeric());
    let lacking: BTreeSet<_> =
        real.chars().filter(is_easily_missed).filter(|letter| !given.contains(*letter)).collect();
    let name = |letter: char| if letter == '\t' { "a tab".into() } else { format!("U+{:04X}", u32::from(letter)) };
    let names: Vec<_> = lacking.into_iter().take(5).map(name).collect();
    if names.is_empty() { String::new() } else { format!(" (with {})", names.join(", ")) }
}

/// Says that a file is missing, and offers the nearest name in its folder that the frame may read.
pub(super) fn no_such_file(workspace: &Workspace, context: &ToolContext, place: &Place) -> String {
    let wanted = place.real.file_name().unwrap_or_default().to_string_lossy();
    let entries = place.real.parent().and_then(|folder| workspace.open_folder(folder, false).ok()?.entries().ok());
    let names = entries.into_iter().flatten().flatten().take(COMPARED_NAMES);
    let names: Vec<_> = names.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    let may_read = |name: &&str| {
        let written = place.aliases.first().unwrap_or(&place.real).with_file_name(name);
        workspace.locate(written).is_ok_and(|sibling| context.may_touch(workspace.reading(&sibling)))
    };
    let is_near = |name: &&str| !did_you_mean(&wanted, [*name]).is_empty();
    let hint = did_you_mean(&wanted, names.iter().map(String::as_str).filter(is_near).filter(may_read));
    format!("there is no such file.{hint}{}", look_alikes(&hint, &wanted))
}
