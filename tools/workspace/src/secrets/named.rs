//! Knows a secret by the name before it, in any format: it is a random value near a telling name.
//!
//! This is no parser. From each name it reads on, past a type, a call or an operator, until the statement ends or
//! another name takes over.

use std::ops::Range;

use memchr::{memchr, memrchr};

use super::names::{Name, Weight, is_in_name, is_other_thing, names_in};
use super::random::{
    has_symbol, is_expression, is_jumbled, is_name_in_code, is_random, is_surely_random, reads_as_words,
};
use super::{Found, SHORTEST_VALUE};

/// How far a value may start from its name, and how many words may stand between them.
const MAX_DISTANCE: usize = 160;
const MAX_WORDS: usize = 9;
const LONGEST_VALUE: usize = 8 << 10;
const LONGEST_PUNCTUATED: usize = 200;
/// How many lines of a block are searched for its `value` or `default`.
const MAX_BLOCK_LINES: usize = 5;
/// The words that say that a value belongs to the name before them.
const VALUE_WORDS: [&str; 7] = ["value", "val", "default", "defaultvalue", "default_value", "fallback", "content"];
/// Other words that leave a value with that name.
const LINKING_WORDS: [&str; 15] = [
    "or",
    "else",
    "is",
    "by",
    "to",
    "return",
    "bearer",
    "basic",
    "token",
    "string",
    "cdata",
    "td",
    "unwrap_or",
    "unwrap_or_else",
    "orelse",
];

/// The secrets that have a name.
pub(super) fn find(text: &[u8]) -> Vec<Found> {
    let mut found = Vec::new();
    for name in names_in(text).filter(|name| !is_in_path(name, text)) {
        let mut values = Search::new(text, &name).values();
        values.extend(column_below(text, &name));
        found.extend(values.into_iter().map(|secret| Found { clue: name.place.start, secret }));
    }
    found
}

/// Whether a name is part of a path or of a closing tag, as in `src/token.rs:12:` and `</password>`.
fn is_in_path(name: &Name, text: &[u8]) -> bool {
    let after = &text[name.place.end..];
    let follows_slash = matches!(name.before(), [.., before, b'/'] if is_in_name(*before) || *before == b'<');
    let ending = after.strip_prefix(b".").map(|rest| rest.iter().take_while(|it| it.is_ascii_lowercase()).count());
    let has_line_number = |size| matches!(after.get(size + 1..size + 3), Some([b':' | b'-', b'0'..=b'9']));
    (follows_slash && !after.starts_with(b"=")) || after.starts_with(b"/") || ending.is_some_and(has_line_number)
}

/// The way from a name to its value.
struct Search<'a> {
    text: &'a [u8],
    name: &'a Name<'a>,
    at: usize,
    /// Where the last word ended, or the name.
    word_end: usize,
    words: usize,
    commas: usize,
    /// How many square brackets are open. A comma in those is part of a type or a list.
    brackets: usize,
    /// After a comma, a brace or a line's end, most words start something else.
    is_apart: bool,
    has_left_line: bool,
    is_in_list: bool,
}

impl<'a> Search<'a> {
    fn new(text: &'a [u8], name: &'a Name) -> Self {
        let at = name.place.end;
        Self {
            text,
            name,
            at,
            word_end: at,
            words: 0,
            commas: 0,
            brackets: 0,
            is_apart: false,
            has_left_line: false,
            is_in_list: false,
        }
    }

    fn values(mut self) -> Vec<Range<usize>> {
        let mut values = Vec::new();
        let mut limit = self.at + MAX_DISTANCE;
        while let Some(&byte) = self.text.get(self.at).filter(|_| self.at < limit) {
            let found = if is_quote(byte) { Vec::from_iter(self.quoted()) } else { self.bare() };
            if let Some(last) = found.last() {
                self.at = last.end + usize::from(is_quote(byte));
                self.word_end = self.at;
                limit = self.at + MAX_DISTANCE;
                values.extend(found);
                // Only a list has more.
                if self.brackets == 0 && !self.next_item() {
                    break;
                }
                continue;
            }
            let goes_on = match byte {
                b'\n' => self.next_line().inspect(|()| limit = self.at + MAX_DISTANCE).is_some(),
                _ if byte.is_ascii_alphanumeric() || byte == b'_' => self.pass_word(),
                _ => self.pass_sign(byte),
            };
            if !goes_on {
                break;
            }
        }
        values
    }

    /// Goes to the next item of a list in YAML, if there is one.
    fn next_item(&mut self) -> bool {
        let rest = &self.text[self.at..];
        let item = rest.trim_ascii_start().strip_prefix(b"- ").filter(|_| self.is_in_list);
        item.inspect(|item| self.at += rest.len() - item.len()).is_some()
    }

    fn pass_word(&mut self) -> bool {
        let size = self.text[self.at..].iter().take_while(|byte| is_in_name(**byte)).count();
        let word = &self.text[self.at..self.at + size];
        self.at += size;
        let next = self.text.get(self.at).copied().unwrap_or_default();
        // As in `b"…"`.
        if size <= 2 && is_quote(next) {
            return true;
        }
        self.word_end = self.at;
        self.words += 1;
        if self.is_apart {
            return self.words <= MAX_WORDS && (is_among(word, &VALUE_WORDS) || is_among(word, &LINKING_WORDS));
        }
        self.words <= MAX_WORDS && (size < 2 || !is_other_thing(word))
    }

    fn pass_sign(&mut self, sign: u8) -> bool {
        const ACCESSORS: &[u8] = b"{ get; set; }";
        let rest = &self.text[self.at..];
        self.at += 1;
        match sign {
            b'{' if rest.starts_with(ACCESSORS) => self.at += ACCESSORS.len() - 1,
            // A sentence ends, or an address begins.
            b'.' | b':' if rest.starts_with(b". ") || rest.starts_with(b"://") => return false,
            b'[' => self.brackets += 1,
            b']' => self.brackets = self.brackets.saturating_sub(1),
            b',' if self.brackets == 0 => {
                self.commas += 1;
                self.is_apart = true;
            }
            b'{' => self.is_apart = true,
            b';' if self.brackets == 0 => return false,
            b'}' => return false,
            _ => {}
        }
        self.commas <= 1
    }

    /// Goes to the later line that may hold the value, if there is one.
    fn next_line(&mut self) -> Option<()> {
        let so_far = self.text[self.name.place.end..self.at].trim_ascii_end();
        let is_alone = so_far.iter().all(|byte| is_quote(*byte) || *byte == b',');
        let mut lines = self.text[self.at + 1..].split(|byte| *byte == b'\n');
        let next = lines.clone().next()?.trim_ascii_start();
        let is_open = so_far
            .last()
            .is_some_and(|last| b"=:([|>-\\+?".contains(last) || (*last == b',' && (is_alone || self.brackets > 0)));
        let is_continued = [&b"||"[..], b"??", b"?:", b".", b"=", b"or "].iter().any(|start| next.starts_with(start));
        self.at += 1;
        self.is_apart = true;
        self.has_left_line = true;
        self.is_in_list = so_far.ends_with(b":") && next.starts_with(b"- ");
        if (is_open && !so_far.ends_with(b"{")) || is_continued {
            return Some(());
        }
        // A block, as Kubernetes and Terraform have, names its value.
        let is_block = is_alone || so_far.ends_with(b"{");
        for line in lines.by_ref().take(if is_block { MAX_BLOCK_LINES } else { 0 }) {
            let start =
                line.iter().position(u8::is_ascii_alphabetic).filter(|start| !line[..*start].contains(&b'}'))?;
            let word = line[start..].split(|byte| !is_in_name(*byte)).next()?;
            let is_comment = line[..start].contains(&b'#');
            if !is_comment && (is_among(word, &VALUE_WORDS) || word == b"return") {
                self.at += start;
                self.commas = 0;
                return Some(());
            }
            if !is_comment && !is_among(word, &["type", "description", "sensitive", "nullable", "required"]) {
                return None;
            }
            self.at += line.len() + 1;
        }
        None
    }

    /// The secret in the quotes that open here.
    fn quoted(&self) -> Option<Range<usize>> {
        let quote = self.text[self.at];
        let start = self.at + 1;
        let is_escaped = self.text[self.at - 1] == b'\\';
        let rest = &self.text[start..self.text.len().min(start + LONGEST_VALUE)];
        let mut size = 0;
        loop {
            match *rest.get(size)? {
                b'\\' if is_escaped && rest.get(size + 1) == Some(&quote) => break,
                b'\\' => size += 2,
                byte if byte == quote => break,
                byte if !byte.is_ascii_graphic() => return None,
                _ => size += 1,
            }
        }
        let value = &rest[..size];
        // What stands between two strings, as in `"a",b2c3d4e5f6g7,"d"`, is in no quotes.
        let closes_name = self.at - usize::from(is_escaped) == self.word_end && self.is_name_in(quote);
        if closes_name || !is_random(value) || !self.takes(value) {
            return None;
        }
        // Markdown has code in backquotes.
        let is_code = reads_as_words(value) || (quote == b'`' && is_expression(value));
        (!is_code || self.is_set_to(value)).then_some(start..start + size)
    }

    /// Whether words are a secret here all the same, as in `password = "Summer2024!"` and `API_KEY=Summer2024`.
    fn is_set_to(&self, value: &[u8]) -> bool {
        let is_variable = self.name.is_variable() && &self.text[self.name.place.end..self.at] == b"=";
        let is_quoted_password = self.name.is_of_password() && self.is_direct() && is_quote(self.text[self.at]);
        let has_number = value.windows(2).any(|pair| pair.iter().all(u8::is_ascii_digit));
        let is_assigned = self.is_assigned() && self.name.weight() == Weight::Telling;
        is_variable || is_quoted_password || (is_assigned && has_number && !is_name_in_code(value))
    }

    /// Whether the last word is inside a string that has these quotes.
    fn is_name_in(&self, quote: u8) -> bool {
        let before = &self.text[self.at.saturating_sub(MAX_DISTANCE)..self.at];
        before.rsplit(|byte| *byte == b'\n').next().is_some_and(|line| line.contains(&quote))
    }

    /// The secret without quotes that starts here: up to its first sign, and whole if it is a password with signs.
    fn bare(&self) -> Vec<Range<usize>> {
        let rest = &self.text[self.at..self.text.len().min(self.at + LONGEST_VALUE)];
        let is_long = || rest.get(..SHORTEST_VALUE).is_some_and(|start| start.iter().all(u8::is_ascii_graphic));
        if !self.may_start_bare() || !is_long() {
            return Vec::new();
        }
        let mut found = Vec::new();
        let size =
            rest.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"_~+/.!@#$%^*-".contains(byte)).count();
        let size = size + rest[size..].iter().take_while(|byte| **byte == b'=').count();
        let is_ended = rest.get(size).is_none_or(|byte| byte.is_ascii_whitespace() || b"\"'`\\&<,;)]}|".contains(byte));
        let plain = rest[..size].strip_suffix(b".").unwrap_or(&rest[..size]);
        if is_ended && self.is_bare_secret(plain, &rest[size..]) {
            found.push(self.at..self.at + plain.len());
        }
        let whole = if self.may_have_signs() { up_to_end_of_value(rest) } else { &[] };
        let is_password = || has_symbol(whole) && is_jumbled(whole) && !is_expression(whole);
        if whole.len() > size && is_password() && self.is_bare_secret(whole, &rest[whole.len()..]) {
            found.push(self.at..self.at + whole.len());
        }
        found
    }

    /// Whether a value here may have any sign in it. In a query or a line of pairs, a sign ends it.
    fn may_have_signs(&self) -> bool {
        let is_among_pairs = matches!(self.name.before().last(), Some(b'?' | b'&' | b';' | b',' | b'{'));
        let is_next = || self.words == 0 || is_among(self.last_word(), &VALUE_WORDS) || self.last_word() == b"CDATA";
        !is_among_pairs && is_next() && !self.text[self.at..].starts_with(b"<![")
    }

    /// Names in code have no quotes either, so only a plain setting may have a short value or one of words.
    fn is_bare_secret(&self, value: &[u8], after: &[u8]) -> bool {
        if !is_random(value) || !self.takes_bare(value) {
            return false;
        }
        let is_spaced = self.last_gap().ends_with(b" ");
        let goes_on_as_code =
            is_spaced && (after.first().is_some_and(|it| b",;)<".contains(it)) || after.starts_with(b" ="));
        let is_after_password = self.name.is_of_password()
            && self.name.bytes() != b"pass"
            && self.words == 0
            && self.last_gap().trim_ascii().is_empty();
        let is_announced = is_among(self.last_word(), &["value", "bearer", "token"]);
        if goes_on_as_code || !(self.is_assigned() || is_announced || is_after_password || self.last_gap() == b"=") {
            return is_surely_random(value) && !is_name_in_code(value);
        }
        !(reads_as_words(value) || is_name_in_code(value)) || self.is_set_to(value)
    }

    fn may_start_bare(&self) -> bool {
        let (before, byte) = (&self.text[self.name.place.end..self.at], self.text[self.at]);
        match before {
            // The second sign of `==`, `:=` and `=>`, and the dash of `${KEY:-VALUE}`.
            [.., b'=' | b':'] if byte == b'=' => false,
            [.., b':'] => byte != b'-' && byte != b':' && !before.ends_with(b"::"),
            [.., b'-', b'>'] => false,
            [.., b'=' | b'>' | b'|' | b','] | [.., b':', b'-'] | [.., b'A', b'['] => true,
            // An operator after a space is no part of the value.
            [.., b' ' | b'\t' | b'\n'] => self.last_gap().iter().any(|it| b"=:".contains(it)) || !b"=:".contains(&byte),
            _ => false,
        }
    }

    fn last_word(&self) -> &[u8] {
        self.text[..self.word_end].rsplit(|byte| !is_in_name(*byte)).next().unwrap_or_default()
    }

    /// The signs since the last word.
    fn last_gap(&self) -> &[u8] {
        &self.text[self.word_end..self.at]
    }

    /// Whether a value without quotes belongs to the name. In a sentence, a word such as `token` is often no name.
    fn takes_bare(&self, value: &[u8]) -> bool {
        let gap = self.last_gap();
        if self.is_in_list || gap.iter().any(|byte| b"=:>|[".contains(byte)) {
            return self.takes(value);
        }
        let last_word = self.last_word();
        let is_linked = is_among(last_word, &VALUE_WORDS) || is_among(last_word, &["is", "by", "bearer", "basic"]);
        let is_linked = is_linked || (self.words > 0 && is_among(last_word, &["token"]) && self.is_apart);
        // YAML's anchors and tags stand before their value.
        let is_linked = is_linked
            || matches!(self.text[..self.word_end - last_word.len()], [.., b':', b' ', b'&'] | [.., b' ', b'!', b'!']);
        let is_name = self.name.is_compound() || self.name.is_of_password() || self.name.is_variable();
        let is_next = self.words == 0 && !gap.ends_with(b", ") && !gap.contains(&b'\n');
        let is_near = is_linked || (is_next && (is_name || has_both_cases(value)));
        is_near && self.takes(value) && self.name.weight() != Weight::BareKey
    }

    /// Whether the name says enough for a value at this distance.
    fn takes(&self, value: &[u8]) -> bool {
        match self.name.weight() {
            Weight::Telling => true,
            Weight::Faint => self.is_direct(),
            Weight::BareKey => {
                self.is_direct()
                    && self.commas == 0
                    && value.len() >= 20
                    && (has_both_cases(value) || has_symbol(value))
            }
            Weight::Nothing => false,
        }
    }

    fn is_direct(&self) -> bool {
        self.is_assigned() || (self.words == 0 && !self.has_left_line && self.name.is_of_password())
    }

    /// Whether only the sign of an assignment stands between the name and this place.
    fn is_assigned(&self) -> bool {
        let gap = &self.text[self.name.place.end..self.at];
        let signs: Vec<_> = gap.iter().copied().filter(|byte| !is_quote(*byte) && !b" \t]*\\".contains(byte)).collect();
        matches!(&signs[..], b"=" | b":" | b":=" | b"=>" | b">" | b"|" | b":-")
    }
}

/// A value that may have any sign in it ends at a space, or where what holds it does.
fn up_to_end_of_value(text: &[u8]) -> &[u8] {
    let word = text.split(u8::is_ascii_whitespace).next().unwrap_or_default();
    let first_quote = word.iter().take(LONGEST_PUNCTUATED).position(|byte| is_quote(*byte));
    // As in `r#"…"#` and `value="…"`.
    if first_quote.is_some_and(|at| (at <= 2 || b"=(".contains(&word[at - 1])) && word[at + 1..].contains(&word[at])) {
        return &[];
    }
    let ends = |at: usize| {
        let is_closed = || text.get(at + 1).is_none_or(|next| next.is_ascii_whitespace() || b",;)]}>".contains(next));
        let is_closing = [&b"</"[..], b"]]>", b"\\n", b"\\\""].iter().any(|end| text[at..].starts_with(end));
        !text[at].is_ascii_graphic() || is_closing || (is_quote(text[at]) && is_closed())
    };
    let size = (0..text.len()).take(LONGEST_PUNCTUATED + 1).take_while(|at| !ends(*at)).count();
    match &text[..size] {
        _ if size > LONGEST_PUNCTUATED => &[],
        [value @ .., b',' | b'}'] | value => value,
    }
}

/// The random cells below a name that heads a column of a table, in Markdown, CSV or TSV.
fn column_below(text: &[u8], name: &Name) -> Vec<Range<usize>> {
    const LONGEST_ROW: usize = 1000;
    let row_before = |end: usize| {
        let from = end.saturating_sub(LONGEST_ROW);
        memrchr(b'\n', &text[from..end]).map_or(from, |at| from + at + 1)..end
    };
    let row_at = |start: usize| {
        let rest = text.get(start..text.len().min(start + LONGEST_ROW))?;
        Some(start..start + memchr(b'\n', rest).unwrap_or(rest.len()))
    };
    let after = text[name.place.end..].iter().find(|byte| !b" \"`*".contains(byte));
    if !after.is_some_and(|byte| b"|,\t\r\n".contains(byte)) {
        return Vec::new();
    }
    let start = row_before(name.place.start).start;
    let Some(head) = row_at(start) else { return Vec::new() };
    let Some(separator) = [b'|', b',', b'\t'].into_iter().find(|it| text[head.clone()].contains(it)) else {
        return Vec::new();
    };
    let count = |row: Range<usize>| text[row].iter().filter(|byte| **byte == separator).count();
    let (columns, column) = (count(head.clone()), count(start..name.place.start));
    let is_titles = text[head.clone()].iter().all(|it| is_in_name(*it) || *it == separator || b" \"`*\r".contains(it));
    let is_first = start == 0 || count(row_before(start - 1)) != columns;
    // A list of names in code is indented, or has a comma at its end.
    let is_list = separator == b',' && (text[head.clone()].trim_ascii_end().ends_with(b",") || text[start] == b' ');
    if !is_titles || !is_first || is_list || name.weight() < Weight::Telling {
        return Vec::new();
    }
    let rows = std::iter::successors(row_at(head.end + 1), |row| row_at(row.end + 1));
    let cells = rows.take_while(|row| count(row.clone()) == columns).filter_map(|row| {
        let mut cells = text[row.clone()].split(|byte| *byte == separator);
        let start = row.start + cells.by_ref().take(column).map(|cell| cell.len() + 1).sum::<usize>();
        let cell = cells.next()?;
        let is_value = |byte: &u8| byte.is_ascii_graphic() && !is_quote(*byte);
        Some(start + cell.iter().position(is_value)?..start + cell.iter().rposition(is_value)? + 1)
    });
    let is_secret = |value: &[u8]| {
        let is_code = reads_as_words(value) || is_expression(value) || is_name_in_code(value);
        value.iter().all(u8::is_ascii_graphic) && is_random(value) && !is_code
    };
    cells.filter(|cell| is_secret(&text[cell.clone()])).collect()
}

fn is_quote(byte: u8) -> bool {
    matches!(byte, b'"' | b'\'' | b'`')
}

fn is_among(word: &[u8], list: &[&str]) -> bool {
    list.iter().any(|listed| word.eq_ignore_ascii_case(listed.as_bytes()))
}

fn has_both_cases(value: &[u8]) -> bool {
    value.iter().any(u8::is_ascii_lowercase) && value.iter().any(u8::is_ascii_uppercase)
}

#[cfg(test)]
mod tests;
