//! Cutting text into the forms that the lexical index holds.

use std::sync::LazyLock;

use foldhash::HashSet;
use rust_stemmers::{Algorithm, Stemmer};

static STOP_WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| stop_words::get("en").iter().copied().collect());

/// The runs of letters and digits. `+` and `#` stay, so that C, C++ and C# differ, and so do combining accents.
pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !(c.is_alphanumeric() || matches!(c, '+' | '#') || is_accent(c)))
        .filter(|word| !word.is_empty())
}

/// Visits the forms of one word: itself and its parts, in plain small letters, less stop words.
///
/// Those of a script without spaces are each letter and each pair of letters.
pub(super) fn forms(word: &str, mut visit: impl FnMut(&str)) {
    let mut offer = |form: &str| {
        if !form.is_empty() && !STOP_WORDS.contains(form) {
            visit(form);
        }
    };
    if word.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit()) {
        return offer(word);
    }
    let parts = parts(word);
    let is_compound = !parts.is_empty() && parts != [word] && !word.contains(is_unspaced);
    for part in parts.into_iter().chain(is_compound.then_some(word)) {
        if part.starts_with(is_unspaced) {
            let letters: Vec<_> = part.chars().collect();
            letters.chunks(1).chain(letters.windows(2)).for_each(|letters| offer(&String::from_iter(letters)));
        } else {
            offer(&deunicode::deunicode(&part.to_lowercase()).to_lowercase());
        }
    }
}

pub(super) fn stem(form: &str) -> String {
    // The stemmer knows `-ize` alone. Where `-ise` is no suffix, as in `exercise`, all forms still change alike.
    let british = ["ise", "ised", "ises", "iser", "isers", "ising", "isation", "isations"];
    let root = british.into_iter().find_map(|end| Some((form.strip_suffix(end).filter(|root| root.len() > 4)?, end)));
    let american = root.map(|(root, end)| format!("{root}iz{}", &end[2..]));
    Stemmer::create(Algorithm::English).stem(american.as_deref().unwrap_or(form)).into_owned()
}

/// The text without its stop words.
pub(super) fn keywords(text: &str) -> String {
    words(text).filter(|word| !STOP_WORDS.contains(&*word.to_lowercase())).collect::<Vec<_>>().join(" ")
}

/// A name cut at punctuation and at changes of case or script: `readPDFFile` is `read`, `PDF` and `File`.
pub(super) fn parts(name: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    for run in name.split(|c: char| !(c.is_alphanumeric() || is_accent(c))).filter(|run| !run.is_empty()) {
        let mut start = 0;
        for (before, (at, letter)) in run.chars().zip(run.char_indices().skip(1)) {
            // One small letter after capitals is a plural, as in `URLs`.
            let starts_word = || run[at..].chars().skip(1).take(2).filter(|c| c.is_lowercase()).count() == 2;
            let hump = letter.is_uppercase() && (before.is_lowercase() || starts_word());
            if hump || is_unspaced(before) != is_unspaced(letter) {
                parts.push(&run[start..at]);
                start = at;
            }
        }
        parts.push(&run[start..]);
    }
    parts
}

fn is_accent(c: char) -> bool {
    matches!(c, '\u{300}'..='\u{36f}')
}

/// Thai, Lao, Myanmar, Khmer, kana and Han, and Hangul, which joins particles to its words.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3005}'..='\u{9fff}'
        | '\u{ac00}'..='\u{d7af}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}')
}

#[cfg(test)]
mod tests {
    use super::stem;

    #[test]
    fn british_and_american_spellings_have_one_stem() {
        for pair in
            [["summarise", "summarizes"], ["optimisation", "optimize"], ["exercising", "exercise"], ["rises", "rise"]]
        {
            assert_eq!(stem(pair[0]), stem(pair[1]));
        }
    }
}
