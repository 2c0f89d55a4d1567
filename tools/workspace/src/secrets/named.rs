//! Knows a secret by the name before it, as in `API_KEY: 9f8a7s6d5f4g`, in any format.

use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};

use super::{has_random_part, is_secret_name};

/// Names with these words are not those of secrets.
const PLAIN_WORDS: [&str; 9] =
    ["PUBLI", "CACHE", "PRIMARY", "FOREIGN", "PARTITION", "IDEMPOTENCY", "TOKENIZ", "KEYB", "AUTHOR_"];
/// The numbers that code has in its names, as in `Base64Token`, beside single digits.
const NUMBERS_IN_NAMES: [&str; 8] = ["16", "32", "64", "128", "256", "512", "509", "25519"];

/// It starts inside the name, at a word that the regex engine can find quickly.
pub(super) static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let name = r"(?<name>(?i:token|secret|pass|pwd|key|auth|credential)[\w-]*)";
    let assignment = r#"\\?["']?\]?[ \t]*(?:[:=]|:=|=>)[ \t]*|["'],[ \t]*"#;
    let kubernetes = r#"["']?,?\r?\n[-+ \t]*"?value"?:[ \t]*"#;
    let between = format!(r"(?<between>{assignment}|{kubernetes}|>|[ \t]+)");
    let value = r#"(?<quote>\\?["'`])?(?i:bearer +)?(?<named>[\w~+/=.!@#$%^*-]{8,})"#;
    Regex::new(&format!(r#"(?m-u){name}{between}{value}(?:["'`\\&<,;\s]|$)"#)).ok()
});

/// Whether a match of [`PATTERN`] is a secret.
pub(super) fn is_confirmed(groups: &Captures, text: &[u8]) -> bool {
    let Some(end_of_name) = groups.name("name") else { return false };
    let value = &groups["named"];
    if !has_random_part(value) || value.starts_with(b"$") {
        return false;
    }
    let is_in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
    let length = text[..end_of_name.start()].iter().rev().take(100).take_while(is_in_name).count();
    let name = String::from_utf8_lossy(&text[end_of_name.start() - length..end_of_name.end()]);
    let is_variable = !name.contains(char::is_lowercase);
    let between = &groups["between"];
    // After a space alone, a word is a name only in `ENV API_KEY value` and `--token value`.
    if between.trim_ascii().is_empty() && !(is_variable && name.contains('_')) && !name.starts_with("--") {
        return false;
    }
    let is_literal = groups.name("quote").is_some() || (is_variable && between == b"=");
    names_a_secret(&name) && (is_literal || !is_code(value))
}

fn names_a_secret(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    // Maps and lists have keys too.
    let is_bare_key = matches!(name.as_str(), "KEY" | "KEYS");
    is_secret_name(&name) && !is_bare_key && !PLAIN_WORDS.iter().any(|word| name.contains(word))
}

/// Whether a value without quotes reads as the name of a type or a variable, as `self.oauth2Token` does.
fn is_code(value: &[u8]) -> bool {
    let numbers = value.split(|byte| !byte.is_ascii_digit()).filter(|number| !number.is_empty());
    let is_usual = |number: &[u8]| number.len() == 1 || NUMBERS_IN_NAMES.iter().any(|it| it.as_bytes() == number);
    let is_identifier = value.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_.".contains(byte));
    is_identifier && numbers.clone().count() <= 2 && numbers.into_iter().all(is_usual) && is_made_of_words(value)
}

/// Whether the letters mostly form words. Random ones change their case every other letter.
pub(super) fn is_made_of_words(value: &[u8]) -> bool {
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

#[cfg(test)]
mod tests {
    use super::super::Secrets;
    use super::*;

    fn found_in(text: &str) -> Vec<String> {
        let secrets = Secrets { patterns: PATTERN.iter().collect(), ..Secrets::default() };
        secrets.all(text.as_bytes()).into_iter().map(|it| String::from_utf8_lossy(it).into()).collect()
    }

    #[test]
    fn a_random_value_is_found_after_its_name_in_any_format() {
        let letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
        let mut random = fastrand::Rng::with_seed(1);
        for form in [
            "  API_KEY: VALUE\n",
            "+  - JWT_SECRET=VALUE\n",
            "  - name: AUTH_TOKEN\n    value: VALUE\n",
            r#"{"clientSecret": "VALUE", "a": 1}"#,
            r#""{\"apiKey\":\"VALUE\"}""#,
            "aws_secret_access_key = VALUE\n",
            "db.password=VALUE\n",
            "const signingKey = 'VALUE';",
            "'secret' => 'VALUE',",
            "os.environ['APP_KEY'] = 'VALUE'",
            "<password>VALUE</password>",
            "ENV API_TOKEN VALUE\n",
            "serve --api-key VALUE --port 1",
            "Authorization: Bearer VALUE\n",
            "https://a.test/?token=VALUE&a=b",
            "Set the key API_KEY=VALUE",
        ] {
            for alphabet in [letters, "0123456789abcdef"].repeat(20) {
                let value: String =
                    (0..32).filter_map(|_| random.choice(alphabet.as_bytes())).map(|it| *it as char).collect();
                assert_eq!(found_in(&form.replace("VALUE", &value)), [value], "{form}");
            }
        }
    }

    #[test]
    fn code_and_samples_are_left_alone() {
        let text = "token: Base64EncodedToken,\nsecret = self.oauth2ClientSecret\nkey = hmacSha256Key(a1b2c3d4e5f6)\n\
            API_KEY: ${SERVICE2_API_KEY}\npassword: 'test-password-123'\ntokenizer: 'Llama2Tokenizer'\n\
            key: 0123456789abcdef0123\ncache_key = '0123456789abcdef'\nFix the token 0123456789abcdef\n\
            author: Anna1985Smith\nTOKEN_FILE=/run/Secrets2024/token\napiKey: process.env.S3_ACCESS_KEY,\n";
        assert_eq!(found_in(text), [""; 0]);
    }
}
