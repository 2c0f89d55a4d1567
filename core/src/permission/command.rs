use std::borrow::Cow;
use std::fmt;

use super::wildcard::{Match, Wildcard};

/// Joins words for matching, so that a space inside a quoted word is not a word boundary.
const BOUNDARY: &str = "\0";

/// One simple command of a shell line.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Command {
    /// Its words as written, leading assignments included.
    pub words: Vec<Word>,
    /// The positions of the words that may name a program: after the assignments, and after a wrapper such as `env`.
    pub programs: Vec<usize>,
    /// The home folder, so that a rule can spell it `~`.
    pub home: Option<String>,
}

impl Command {
    /// The command as it is, and with `~` for the home folder if it names that.
    fn spellings(&self) -> impl Iterator<Item = Cow<'_, [Word]>> {
        let short = |word: &Word| {
            let rest =
                word.text.strip_prefix(self.home.as_ref()?).filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
            Some(Word { text: format!("~{rest}"), ..*word })
        };
        let names_home = self.words.iter().any(|word| short(word).is_some());
        let with_tilde =
            names_home.then(|| self.words.iter().map(|word| short(word).unwrap_or(word.clone())).collect());
        std::iter::once(Cow::Borrowed(&self.words[..])).chain(with_tilde)
    }
}

/// A word of a [`Command`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Word {
    /// The word without its quotes. Expansions stay as written.
    pub text: String,
    /// False if the shell expands it, so that its value is not known.
    pub literal: bool,
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let needs_quotes = |c: char| c.is_whitespace() || matches!(c, '\'' | '"' | '\\' | '#');
        let quoted = self.words.iter().map(|Word { text, .. }| {
            if text.is_empty() || text.contains(needs_quotes) {
                format!("'{}'", text.replace('\'', r"'\''"))
            } else {
                text.clone()
            }
        });
        f.write_str(&quoted.collect::<Vec<_>>().join(" "))
    }
}

#[derive(Debug)]
pub(super) struct CommandPattern {
    /// Each way in which the whole command may read.
    forms: Vec<Wildcard>,
    /// The words that a restriction looks for, in order.
    words: Vec<Wildcard>,
}

impl CommandPattern {
    pub(super) fn new(pattern: &str) -> Result<Self, String> {
        let prefix = pattern.strip_suffix(":*").or(pattern.strip_suffix(" *"));
        let mut words = shlex::split(prefix.unwrap_or(pattern)).ok_or("a quote is not closed")?;
        let stem = words.join(BOUNDARY);
        let mut forms = vec![Wildcard::new(&stem)];
        if prefix.is_some() {
            forms.push(Wildcard::new(&format!("{stem}{BOUNDARY}*")));
        }
        // Scripts are often named `test:unit`, so `npm run test:*` also means what it says.
        if pattern.ends_with(":*") && words.len() > 1 {
            forms.push(Wildcard::new(&format!("{stem}:*")));
        }
        if let Some(program) = words.first_mut() {
            // `scripts/*` is about that folder, and not about every program.
            let in_folder = program.contains('/') && file_name(program).contains('*');
            *program =
                if in_folder { format!("*{}", program.trim_start_matches("./")) } else { file_name(program).into() };
        }
        let words = words.into_iter().enumerate().filter(|(at, word)| *at == 0 || word != "*");
        Ok(Self { forms, words: words.map(|(_, word)| Wildcard::new(&word)).collect() })
    }

    /// The reading for grants and `allow`: the command as written.
    pub(super) fn matches(&self, command: &Command) -> bool {
        command.spellings().any(|words| self.matches_words(words.iter().map(|word| word.text.as_str())))
    }

    /// The reading for `deny` and `ask`: past assignments, folders and wrappers, with other words between.
    pub(super) fn may_match(&self, command: &Command) -> Match {
        let surest = |words: Cow<'_, [Word]>| {
            command.programs.iter().map(|&start| self.may_match_from(words.get(start..).unwrap_or_default())).max()
        };
        command.spellings().filter_map(surest).fold(self.matches(command).into(), Match::max)
    }

    fn matches_words<'a>(&self, words: impl Iterator<Item = &'a str>) -> bool {
        let line = words.collect::<Vec<_>>().join(BOUNDARY);
        self.forms.iter().any(|form| form.matches(&line))
    }

    fn may_match_from(&self, words: &[Word]) -> Match {
        let Some((program, arguments)) = words.split_first() else { return Match::No };
        let Some((wanted, rest)) = self.words.split_first() else { return Match::No };
        let name = file_name(&program.text);
        if !wanted.matches(name) && !wanted.matches(&program.text) {
            return if program.literal { Match::No } else { Match::Maybe };
        }
        let texts = arguments.iter().map(|word| word.text.as_str());
        let mut remaining = texts.clone();
        let is = |wanted: &Wildcard, word: &str| {
            wanted.matches(word) || word.split_once(':').is_some_and(|(stem, _)| wanted.matches(stem))
        };
        if rest.iter().all(|wanted| remaining.any(|word| is(wanted, word)))
            || self.matches_words(std::iter::once(name).chain(texts))
        {
            Match::Yes
        } else if arguments.iter().any(|word| !word.literal) {
            Match::Maybe
        } else {
            Match::No
        }
    }
}

fn file_name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}
