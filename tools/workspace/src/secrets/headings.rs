//! Finds the pieces of secrets in a diff's hunk headings.
//!
//! After `@@ … @@`, a diff repeats an earlier line of the file, cut to a fixed width and without its neighbours. A
//! secret in that line then has neither its whole value nor its shape.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::random::reads_as_words;
use super::shapes::is_base64;
use super::{Found, SHORTEST_NAMED_SECRET, SHORTEST_VALUE};

/// `diff -p` cuts at 40 bytes and git at 80. Both then drop white space.
const SHORTEST_CUT: usize = 38;

static HEADING: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let colour = r"(?:\x1b\[[\d;]*m)*";
    Regex::new(&format!(r"(?-u)@@ -\d[-+, \d]* @@+{colour} {colour}([^\x1b\r\n]+)")).ok()
});

pub(super) fn find(text: &[u8]) -> impl Iterator<Item = Found> {
    HEADING.iter().flat_map(|pattern| pattern.captures_iter(text)).filter_map(|groups| {
        let heading = groups.get(1)?;
        let start = heading.start() + start_of_piece(heading.as_bytes())?;
        Some(Found { clue: groups.get_match().start(), secret: start..heading.end() })
    })
}

/// Where the end of a heading starts to look like a part of a value.
fn start_of_piece(heading: &[u8]) -> Option<usize> {
    if heading.len() < SHORTEST_CUT {
        // The last line of a private key is short.
        let is_encoded = heading.len() >= SHORTEST_VALUE && heading.iter().all(|byte| is_base64(*byte));
        return (is_encoded && !reads_as_words(heading)).then_some(0);
    }
    if let Some(quote) = open_quote(heading) {
        return Some(quote + 1);
    }
    let start = heading.iter().rposition(|byte| b" \t\"'`(),;".contains(byte)).map_or(0, |at| at + 1);
    let word = &heading[start..];
    let is_address = memchr::memmem::find(word, b"://").is_some();
    let is_value = is_address || word.contains(&b'=') || !reads_as_words(word);
    (word.len() >= SHORTEST_NAMED_SECRET && is_value).then_some(start)
}

/// The quote that starts a string which the line does not end. That of `&'a` or `don't` starts none.
fn open_quote(line: &[u8]) -> Option<usize> {
    let mut open: Option<usize> = None;
    for (at, pair) in line.windows(2).enumerate() {
        let (before, byte) = (pair[0], pair[1]);
        let starts_string = byte == b'"' || (b"'`".contains(&byte) && b" \t(=:,[".contains(&before));
        match open {
            Some(quote) if byte == line[quote] && before != b'\\' => open = None,
            None if starts_string => open = Some(at + 1),
            _ => {}
        }
    }
    open
}

#[cfg(test)]
mod tests {
    use super::super::blanked;
    use super::*;

    fn shown(line: &str, width: usize) -> String {
        let hunk = format!("@@ -2,5 +2,5 @@ {}\n", &line[..line.len().min(width)]);
        String::from_utf8(blanked(hunk.as_bytes(), &find(hunk.as_bytes()).collect::<Vec<_>>())).unwrap()
    }

    #[test]
    fn a_secret_is_blanked_wherever_its_line_is_cut() {
        let secret = "7c1e9a4b0d6f42e3a85b9c07d1f3e6a2";
        for start in [
            r#"const maps = require("@example/maps").init(""#,
            "CLIENT_FOR_THE_MAPS = Client(region, key='",
            "export DATABASE=postgresql+psycopg2://app:",
            "machine maps.example.test login app password ",
        ] {
            for length in 4..secret.len() {
                let heading = shown(&format!("{start}{secret}"), start.len() + length);
                assert!(!heading.contains(&secret[..4]), "{heading}");
            }
        }
        assert!(!shown("ZJhjeJuQlgeZoPe0jOa5zw==", 80).contains("ZJhj"));
    }

    #[test]
    fn ordinary_headings_stay() {
        for line in [
            "pub fn resolve<'a>(catalog: &'a Catalog, names: &[String], options: ResolveOptions) -> Plan {",
            r#"describe("the cart's totals", async function totalsOfTheCart(context) {"#,
            "Installation",
            "class Cart:",
        ] {
            assert!(!shown(line, 80).contains("redacted"), "{line}");
        }
    }
}
