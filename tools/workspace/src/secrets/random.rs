//! Tells a value that was drawn at random from words, code and placeholders.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::SHORTEST_VALUE;

/// The numbers that code has in its names, as in `Base64Token`, beside single digits.
const NUMBERS_IN_NAMES: [&str; 17] = [
    "11", "12", "16", "20", "32", "64", "128", "192", "224", "256", "384", "448", "512", "509", "521", "1305", "25519",
];

/// For each letter from a to z, those that often follow it in English.
const FOLLOWERS: [&str; 26] = [
    "bcdgilmnprstuvy",
    "aeilouy",
    "aehiklortu",
    "adeiosu",
    "acdeflmnpqrstvxy",
    "aefioru",
    "aehinor",
    "aeio",
    "acdefglmnorstvz",
    "e",
    "ei",
    "adeilosuy",
    "abeimop",
    "acdegiost",
    "bcdfgklmnoprstuvw",
    "aehiloprtu",
    "u",
    "acdeimorsty",
    "aehiopstu",
    "aehiorstuy",
    "belmnprst",
    "aei",
    "aehio",
    "t",
    "ps",
    "e",
];

/// A placeholder, an address, a path, a time, a digest that names its kind, a pattern, or a number in code.
static PLAIN: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let placeholder =
        r"^\$[A-Z_][A-Z0-9_]*$|\$\{[\w.]{3,}(?:[}:]|$)|\{\{[\w.]{3}|^\$\([a-z]+$|^<[\w-]+>$|^%\w+%$|\[redacted\]";
    let place = r"\w\.(?:com|org|net)\b|^(?:[a-z][a-z0-9+.-]*:)?//\w+[.:/]|^\w+(?:\\+\w+){3}|^(?:\.\.?|~)/|^(?:/[\w.-]+)*/(?:run|etc|var|home|usr|tmp)/|^[\w./-]+\.(?:pem|der|key|json|html|txt|md|rs)$";
    let digest = r"^(?:sha\d+|h1|md5)[-:]|\d{4}-\d\d-\d\dT|^0x(?:[0-9a-fA-F]{1,16}|\w+_\w+)(?:[ui]\d+|U?L*)$|^-?[\d_.]+[uif]\d+$|@[~^]?\d+\.\d+\.|\{\w*:#";
    let pattern = r"\[\^?(?:a-z|A-Z|0-9)|\\[dsw][+*{]|\(\?(?:[:=!]\W|P?<)|a-zA-Z|\{[\w.]{4,}[}!]|^%[ds]\W|(?:\\x[0-9a-fA-F]{2}.*){2}|\\u\{|\\0$";
    Regex::new(&format!("(?-u){placeholder}|{place}|{digest}|{pattern}")).ok()
});

/// Whether a value may be a key or a generated password.
pub(super) fn is_random(value: &[u8]) -> bool {
    let is_varied = || value.iter().collect::<BTreeSet<_>>().len() >= 5;
    let is_mixed =
        || (is_jumbled(value) && has_symbol(value)) || (is_uuid(value) && value.iter().any(u8::is_ascii_alphabetic));
    value.len() >= SHORTEST_VALUE
        && (has_random_part(value) || is_mixed() || has_random_case(value))
        && is_varied()
        && !is_plain(value)
}

/// Whether a value can hardly be anything but a key. A UUID is more often an id.
pub(super) fn is_key(value: &[u8]) -> bool {
    let is_encoded = value.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+/=_-.".contains(byte));
    is_encoded && is_surely_random(value) && !is_uuid(value)
}

fn is_uuid(value: &[u8]) -> bool {
    value.split(|byte| *byte == b'-').map(<[u8]>::len).eq([8, 4, 4, 4, 12])
}

/// Whether its letters change case often and form no words, as in a short key that happens to have no digit.
fn has_random_case(value: &[u8]) -> bool {
    let humps = value.windows(2).filter(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
    value.len() >= 12 && humps.count() * 8 >= value.len() && percent_english(value) < 35
}

fn is_plain(value: &[u8]) -> bool {
    PLAIN.as_ref().is_some_and(|plain| plain.is_match(value))
}

/// Whether small letters, capitals, digits and signs take turns far more often than in words or code.
pub(super) fn is_jumbled(value: &[u8]) -> bool {
    let letters = value.iter().filter(|byte| byte.is_ascii_alphabetic()).count();
    value.len() >= 10 && letters >= 3 && changes_of_kind(value) * 10 >= value.len() * 3 && !reads_as_words(value)
}

/// Whether it is too long and too jumbled for a name in code, as `Aes256CbcIv` is not.
pub(super) fn is_surely_random(value: &[u8]) -> bool {
    value.len() >= 16 && changes_of_kind(value) * 5 >= value.len().max(25) && percent_english(value) < 45
}

fn changes_of_kind(value: &[u8]) -> usize {
    let kind = |byte: u8| (byte.is_ascii_lowercase(), byte.is_ascii_uppercase(), byte.is_ascii_digit());
    let starts_word = |pair: &[u8]| pair[0].is_ascii_uppercase() && pair[1].is_ascii_lowercase();
    value.windows(2).filter(|pair| kind(pair[0]) != kind(pair[1]) && !starts_word(pair)).count()
}

/// Whether it is a name or a phrase, with any signs in it.
pub(super) fn reads_as_words(value: &[u8]) -> bool {
    let numbers = value.split(|byte| !byte.is_ascii_digit()).filter(|number| !number.is_empty());
    is_code(value) || (percent_english(value) >= 50 && numbers.count() <= 3)
}

/// How many of its neighbours could be two letters of a word. It is about 20 in a key, and 70 in a name.
fn percent_english(value: &[u8]) -> usize {
    let is_english = |pair: &&[u8]| {
        let followers = FOLLOWERS.get(usize::from(pair[0].to_ascii_lowercase().wrapping_sub(b'a')));
        let starts_word = pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase();
        !starts_word && followers.is_some_and(|all| all.as_bytes().contains(&pair[1].to_ascii_lowercase()))
    };
    value.windows(2).filter(is_english).count() * 100 / value.len().saturating_sub(1).max(1)
}

/// Whether it has a sign that passwords have, and that names, paths and calls do not.
pub(super) fn has_symbol(value: &[u8]) -> bool {
    value.iter().any(|byte| b"!@#$%^&*~+=?|".contains(byte))
}

/// Whether a value reads as `*config.v2.oauth2Token`, whose parts are all short or names.
pub(super) fn is_name_in_code(value: &[u8]) -> bool {
    let value = &value[value.iter().take_while(|byte| b"*$@!&".contains(byte)).count()..];
    let value = &value[..value.len() - value.iter().rev().take_while(|byte| b");".contains(byte)).count()];
    let is_name =
        |part: &[u8]| (part.len() < SHORTEST_VALUE && part.iter().all(u8::is_ascii_alphanumeric)) || is_code(part);
    value.split(|byte| b"._-/$|".contains(byte)).all(is_name) || is_code(value)
}

/// Whether a value without quotes reads as an expression, as `keys[i+1].get(0)` does.
pub(super) fn is_expression(value: &[u8]) -> bool {
    let has = |signs: &[u8]| value.iter().any(|byte| signs.contains(byte));
    let starts_as_name = value.iter().find(|byte| !b"&*!$(".contains(byte)).is_some_and(|byte| !byte.is_ascii_digit());
    let mut open = Vec::new();
    let is_nested = value.iter().all(|byte| match byte {
        b'(' | b'[' => {
            open.push(*byte);
            true
        }
        b')' => open.pop().is_none_or(|last| last == b'('),
        b']' => open.pop().is_none_or(|last| last == b'['),
        _ => true,
    });
    let is_simple = starts_as_name && is_nested && !has(b"@#%^~") && changes_of_kind(value) < 16;
    let has_operator = value.windows(2).any(|pair| matches!(pair, b"->" | b"::" | b"()" | b");" | b".." | b"//"));
    let is_worded = percent_english(value) >= if has_operator { 22 } else { 30 };
    has(b"([.:<>") && (is_simple || (is_worded && (has_operator || value.len() >= 24)))
}

/// Whether a word looks drawn at random, as `anna` and `anna1985` do not.
pub(super) fn is_token(word: &[u8]) -> bool {
    let has_prefix = ["ghp_", "gho_", "ghs_", "ghu_", "glpat-", "hf_"].iter().any(|it| word.starts_with(it.as_bytes()));
    let is_long = word.len() >= 12 || (word.len() >= SHORTEST_VALUE && word.iter().any(u8::is_ascii_uppercase));
    has_prefix || (is_long && word.iter().any(u8::is_ascii_digit))
}

/// Whether a value is more than words and numbers, as `test-token-123` is not.
pub(super) fn has_random_part(value: &[u8]) -> bool {
    let is_jumbled = |part: &[u8]| part.len() >= 20 && !is_made_of_words(part);
    let is_random = |part: &[u8]| (is_token(part) || is_jumbled(part)) && part.iter().any(u8::is_ascii_alphabetic);
    value.split(|byte| b"-_/.".contains(byte)).any(is_random)
}

/// Whether a value reads as the name of a type or a variable, as `self.oauth2Token` does.
fn is_code(value: &[u8]) -> bool {
    let numbers = value.split(|byte| !byte.is_ascii_digit()).filter(|number| !number.is_empty());
    let is_usual = |number: &[u8]| number.len() == 1 || NUMBERS_IN_NAMES.iter().any(|it| it.as_bytes() == number);
    let is_identifier = value.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_.".contains(byte));
    let is_worded = is_made_of_words(value) && (value.len() < 12 || percent_english(value) >= 35);
    is_identifier && numbers.clone().count() <= 2 && numbers.into_iter().all(is_usual) && is_worded
}

/// Whether the letters mostly form words. Random ones change their case every other letter.
fn is_made_of_words(value: &[u8]) -> bool {
    let continues = |a: &u8, b: &u8| {
        (a.is_ascii_alphabetic() && b.is_ascii_lowercase()) || (a.is_ascii_uppercase() && b.is_ascii_uppercase())
    };
    let has_vowel = |run: &[u8]| run.iter().any(|letter| b"aeiouy".contains(&letter.to_ascii_lowercase()));
    // Capitals with a small letter after them, as in `XKq`, are no word.
    let has_one_case =
        |run: &[u8]| run[1..].iter().all(u8::is_ascii_lowercase) || run.iter().all(u8::is_ascii_uppercase);
    let words = value.chunk_by(continues).filter(|run| run.len() >= 3 && has_vowel(run) && has_one_case(run));
    let letters = value.iter().filter(|byte| byte.is_ascii_alphabetic()).count();
    words.map(<[u8]>::len).sum::<usize>() * 3 >= letters * 2
}
