//! `@path` in a text, which asks for that file.

use std::ops::RangeInclusive;

/// The most that one text is searched for.
const MAX_MENTIONS: usize = 200;

/// The words of a text that start with `@` and may be paths, each once. A path with spaces is written `@"my file"`.
/// Code blocks and code spans have none.
pub fn mentions(text: &str) -> Vec<String> {
    let mut found = Vec::new();
    let mut is_in_block = false;
    for line in text.lines() {
        is_in_block ^= line.trim_start().starts_with("```");
        if is_in_block {
            continue;
        }
        let outside_spans = line.split('`').step_by(2);
        for path in outside_spans.flat_map(paths_in) {
            if !path.is_empty() && found.len() < MAX_MENTIONS && !found.iter().any(|known| known == path) {
                found.push(path.to_owned());
            }
        }
    }
    found
}

fn paths_in(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices('@').filter_map(|(at, _)| {
        let before = text[..at].trim_end_matches('(');
        if before.ends_with(|letter: char| !letter.is_whitespace()) {
            return None;
        }
        let rest = &text[at + 1..];
        if let Some((quoted, _)) = rest.strip_prefix('"').and_then(|rest| rest.split_once('"')) {
            return Some(quoted);
        }
        Some(rest.split(char::is_whitespace).next()?.trim_end_matches(['.', ',', ';', ':', '!', '?', ')']))
    })
}

/// A mention's path, and the lines that it names, as in `a.txt#L5`, `#L5-9`, `#L5-L9` or `#L5:9`.
pub fn path_and_lines(mention: &str) -> (&str, Option<RangeInclusive<u64>>) {
    let split = || {
        let (path, lines) = mention.rsplit_once("#L")?;
        let (first, last) = lines.split_once(['-', ':']).unwrap_or((lines, lines));
        let lines = first.parse().ok()?..=last.trim_start_matches('L').parse().ok()?;
        Some((path, Some(lines)))
    };
    split().unwrap_or((mention, None))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mention_is_a_word_or_a_quoted_path() {
        let text = r#"See (@a.txt), @"my file.txt" and @b#L2:3. Not me@a.test, `@c` or @ alone."#;
        assert_eq!(mentions(text), ["a.txt", "my file.txt", "b#L2:3"]);
        for (mention, lines) in [("a#L5", 5..=5), ("a#L5-9", 5..=9), ("a#L5-L9", 5..=9), ("a#L5:9", 5..=9)] {
            assert_eq!(path_and_lines(mention), ("a", Some(lines)));
        }
        assert_eq!(path_and_lines("a#Later"), ("a#Later", None));
    }
}
