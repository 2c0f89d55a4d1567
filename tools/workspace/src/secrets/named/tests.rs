//! Every secret is drawn here from a fixed seed.

use super::super::blanked;
use super::*;

const LETTERS: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
const HEX: &str = "0123456789abcdef";
const DJANGO: &str = "abcdefghijklmnopqrstuvwxyz0123456789!@#$%^&*(-_=+)";

fn shown(text: &str) -> String {
    let mut found = find(text.as_bytes());
    found.sort_by_key(|found| (found.secret.start, std::cmp::Reverse(found.secret.end)));
    String::from_utf8(blanked(text.as_bytes(), &found)).unwrap()
}

/// The forms that keep a part of some value, or lose other text.
fn failures(forms: &str, alphabet: &str, size: usize, count: usize) -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut failures = Vec::new();
    for form in forms.split("\n\n") {
        for _ in 0..count {
            let value: String =
                (0..size).map(|_| alphabet.as_bytes()[random.usize(..alphabet.len())] as char).collect();
            // Without quotes, a first `=` passes for the operator's, and is shown.
            let value = value.trim_start_matches('=');
            let shown = shown(&form.replace("VALUE", value));
            if shown != form.replace("VALUE", "[redacted]") {
                failures.push(format!("{value}: {shown}"));
            }
        }
    }
    failures
}

#[test]
fn a_random_value_is_found_near_its_name_in_any_format() {
    for alphabet in [LETTERS, HEX] {
        assert_eq!(failures(include_str!("forms.txt"), alphabet, 32, 20), [""; 0]);
    }
}

#[test]
fn keys_of_other_lengths_and_alphabets_are_seldom_missed() {
    let forms = include_str!("forms.txt");
    let tries = forms.split("\n\n").count() * 20;
    let base64 = format!("{LETTERS}+/");
    let in_address = format!("{LETTERS}-_");
    for (alphabet, size, percent) in [
        (&base64[..], 40, 1),
        (&in_address, 43, 1),
        (LETTERS, 32, 1),
        (&LETTERS[26..], 20, 3),
        (HEX, 16, 3),
        (LETTERS, 16, 4),
    ] {
        let missed = failures(forms, alphabet, size, 20);
        println!("{} of {tries} of size {size}: {:#?}", missed.len(), &missed[..missed.len().min(6)]);
        assert!(missed.len() * 100 <= tries * percent);
    }
}

#[test]
fn a_value_with_punctuation_is_blanked_whole() {
    let forms = "SECRET_KEY = 'VALUE'\n\nSECRET_KEY=VALUE\n\n  secret_key: VALUE\n\n{\"password\": \"VALUE\", \"a\": 1}\n\n\
        SECRET_KEY = os.environ.get(\"SECRET_KEY\", \"VALUE\")\n\n<password>VALUE</password>\n\nENV SECRET_KEY VALUE";
    assert_eq!(failures(forms, DJANGO, 50, 300), [""; 0]);
    let missed = failures(forms, &format!("{LETTERS}!@#$%^&*"), 16, 300);
    assert!(missed.len() < 30, "{missed:#?}");
}

#[test]
fn code_hashes_and_samples_are_left_alone() {
    let text = include_str!("ordinary.txt");
    assert_eq!(shown(text).lines().filter(|line| line.contains("[redacted]")).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn no_text_makes_it_panic() {
    let pieces =
        ["token", "KEY", "\"", "\\", "\n", "=", ":", ",", "|", "[", " ", "é", "aB3dE6gH9jK2", "value", "{", "."];
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..20_000 {
        let text: String = (0..random.usize(..14)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        assert_eq!(shown(&text).lines().count(), text.lines().count(), "{text}");
    }
}

/// Prints what would be blanked in real source: `SOURCE=FOLDER cargo test -p rolecast-tools real_source -- --ignored --nocapture`.
#[test]
#[ignore = "needs a folder of source code"]
fn few_lines_of_real_source_are_blanked() {
    let (mut lines, mut hits) = (0, 0);
    for entry in ignore::Walk::new(std::env::var_os("SOURCE").unwrap()).flatten() {
        let Ok(text) = std::fs::read_to_string(entry.path()) else { continue };
        lines += text.lines().count();
        for Found { clue, secret } in find(text.as_bytes()) {
            hits += 1;
            println!(
                "{}: {:.200?}",
                entry.path().display(),
                String::from_utf8_lossy(&text.as_bytes()[clue..secret.end])
            );
        }
    }
    println!("{hits} values in {lines} lines");
    assert!(hits * 2000 < lines);
}
