//! Blanks secrets wherever they turn up: those that are known by their value, and those that have a secret's shape.

mod agents;
mod escaped;
mod headings;
mod history;
mod known;
mod named;
mod names;
mod random;
mod shapes;
mod sighted;
mod stream;

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memchr::memmem;
use percent_encoding::percent_decode_str;
use regex::bytes::Regex;
use rolecast_core::ToolContext;
use rolecast_core::permission::is_secret_name;

pub(crate) use self::agents::is_agent_settings;
use self::agents::{AGENT_SETTINGS, has_settings_ending, tokens_in_settings};
use self::escaped::Unescaped;
use self::known::is_secret_file;
pub(crate) use self::known::{Known, Vault};
use self::random::is_key;
use self::shapes::{CREDENTIAL, KEY_HEADER, KEY_LINE, KNOWN_SHAPE, PACKED_FILE, RANDOM_PASSWORD};
use self::shapes::{confirmed_matches, git_patterns, private_key};
pub(crate) use self::sighted::Sighted;
pub(crate) use self::stream::Blanker;
use crate::Workspace;
use crate::workspace::repository_top;

/// What stands for a secret, here and in the runtime.
pub(crate) const BLANK: &str = "[redacted]";

/// A stream holds back this much, so that no secret is cut in two.
const LONGEST_SECRET: usize = 16 << 10;
/// An address inside an address, or inside JSON, has two.
const ESCAPE_LAYERS: usize = 2;
/// Shorter values, such as `true`, would match all over.
const SHORTEST_VALUE: usize = 8;
const SHORTEST_NAMED_SECRET: usize = 4;

/// What to blank in one text.
#[derive(Clone, Default)]
pub(crate) struct Secrets {
    known: Option<Arc<Known>>,
    values: Vec<Vec<u8>>,
    patterns: Vec<&'static Regex>,
    /// Whether a random value after a secret's name is one.
    goes_by_names: bool,
    /// Whether a command wrote the text, which may then hold a diff of files with secrets.
    is_output: bool,
    /// The values that have had such a name. Those in this text are added.
    sighted: Option<Arc<Sighted>>,
}

/// A secret, and where the text that gives it away starts.
struct Found {
    clue: usize,
    secret: Range<usize>,
}

impl Workspace {
    /// Gives a function that blanks secrets in a text, as they are in a command's output. It blocks.
    pub fn blanker(&self) -> impl Fn(&str) -> String + use<> {
        let secrets = Secrets { known: self.known_secrets(), ..self.shapes_in_output(&[]) };
        move |text| String::from_utf8_lossy(&secrets.blank(text.as_bytes())).into_owned()
    }

    /// Gives a function that finds the first line of a text file that is all but sure to hold a secret. It blocks.
    pub fn secret_finder(&self) -> impl Fn(&Path, &[u8]) -> Option<usize> {
        let known = self.known_secrets();
        move |file, text| {
            if text.contains(&0) {
                return None;
            }
            let secrets = Secrets { sighted: None, ..self.secrets_among(&self.root().join(file), known.clone()) };
            // A name alone also tells on samples, such as `citation_key: Smith2023`.
            let keys = secrets.find(text).into_iter().filter(|found| is_key(&text[found.secret.clone()]));
            let certain = Secrets { goes_by_names: false, ..secrets }.find(text);
            let start = keys.chain(certain).map(|found| found.secret.start).min()?;
            Some(memchr::memchr_iter(b'\n', &text[..start]).count() + 1)
        }
    }

    /// The values of all secret files. One that a rule opens may be read, but that does not open its copies.
    pub(crate) fn known_secrets(&self) -> Option<Arc<Known>> {
        self.known_where(|_| true)
    }

    fn known_where(&self, is_closed: impl Fn(&Path) -> bool) -> Option<Arc<Known>> {
        self.search_for_secrets();
        self.vault.known(&self.folders_and_tops(), is_closed).map(Arc::new)
    }

    /// The workspace, or the one around it, the added folders, and the one that it has copies from.
    fn folders(&self) -> impl Iterator<Item = &Path> {
        let root = self.around.as_deref().unwrap_or(self).root();
        std::iter::once(root).chain(self.anchors.added.iter().chain(&self.copied_from).map(PathBuf::as_path))
    }

    /// Those, and the tops of their repositories.
    fn folders_and_tops(&self) -> BTreeSet<&Path> {
        let folders = self.folders().chain([self.root()]);
        folders.flat_map(|folder| [Some(folder), repository_top(folder)]).flatten().collect()
    }

    pub(crate) fn secrets_in_file(&self, real: &Path) -> Secrets {
        self.secrets_among(real, self.known_secrets())
    }

    /// Like [`Self::secrets_in_file`], for one of many files.
    pub(crate) fn secrets_among(&self, real: &Path, known: Option<Arc<Known>>) -> Secrets {
        // What is in the commands' `/tmp` is their output.
        if self.private.as_ref().is_some_and(|private| private.inside(real).is_some()) {
            return Secrets { known, ..self.shapes_in_output(&[]) };
        }
        // Elsewhere, an address with a plain password is most often a sample that the model has to work on.
        let mut patterns = if belongs_to_git(real) { git_patterns() } else { Vec::new() };
        patterns.extend(KNOWN_SHAPE.iter().chain(RANDOM_PASSWORD.iter()));
        // A secret file gets this far only if somebody has opened it.
        let is_opened = is_secret_file(real) || self.secret_links.iter().any(|(_, target)| target == real);
        let known = known.filter(|_| !is_opened);
        let mut values = self.passed_values();
        if is_agent_settings(real) {
            values.extend(tokens_in_settings(real));
        }
        if has_settings_ending(real) {
            let known = AGENT_SETTINGS.iter().map(|name| self.root().join(name));
            let links = known.filter(|link| link != real && link.canonicalize().is_ok_and(|target| target == real));
            values.extend(links.flat_map(|link| tokens_in_settings(&link)));
        }
        let sighted = Some(self.sighted.clone()).filter(|_| !is_opened);
        Secrets { known, values, patterns, goes_by_names: !is_opened, is_output: false, sighted }
    }

    /// `settings` are the agents' settings in subfolders, which only a scan finds.
    pub(crate) fn secrets_in_output(&self, context: &ToolContext, settings: &[PathBuf]) -> Secrets {
        self.folders().filter_map(repository_top).for_each(|top| self.vault.read_history(top));
        Secrets { known: self.secrets_closed_to(context), ..self.shapes_in_output(settings) }
    }

    /// The values of the secret files that a command may not read.
    pub(crate) fn secrets_closed_to(&self, context: &ToolContext) -> Option<Arc<Known>> {
        let is_closed = |file: &Path| !context.may_touch(self.reading(&self.place(file.into(), false, &[])));
        self.known_where(is_closed)
    }

    fn shapes_in_output(&self, settings: &[PathBuf]) -> Secrets {
        let mut values = self.passed_values();
        let in_config = Secrets { patterns: git_patterns(), ..Secrets::default() };
        let roots = std::iter::once(self.root()).chain(self.folders().skip(1));
        let configs: Vec<_> = roots.map(rolecast_sandbox::GitConfig::of).collect();
        for config in configs.iter().flat_map(rolecast_sandbox::GitConfig::texts) {
            let tokens = in_config.all(config.as_bytes());
            values.extend(tokens.into_iter().filter(|token| token.len() >= SHORTEST_VALUE).map(Vec::from));
        }
        // The workspace is most often the top too, and the scan finds its files again.
        let mut files: BTreeSet<_> = settings.iter().cloned().collect();
        for folder in self.folders_and_tops() {
            files.extend(AGENT_SETTINGS.map(|name| folder.join(name)));
        }
        values.extend(files.iter().flat_map(|file| tokens_in_settings(file)));
        let patterns = [&CREDENTIAL, &KEY_LINE, &KNOWN_SHAPE, &PACKED_FILE];
        let patterns = patterns.into_iter().flat_map(|pattern| pattern.iter()).chain(RANDOM_PASSWORD.iter()).collect();
        Secrets {
            known: None,
            values,
            patterns,
            goes_by_names: true,
            is_output: true,
            sighted: Some(self.sighted.clone()),
        }
    }

    fn passed_values(&self) -> Vec<Vec<u8>> {
        let mut values = Vec::new();
        let secrets = crate::lock(&self.shell.secrets).clone();
        let passed = self.shell.passed_env.iter().map(|name| (name, &false));
        for (name, was_given) in passed.chain(&secrets) {
            let Some(value) = std::env::var_os(name) else { continue };
            // What a command got as a secret is one, whatever it is called.
            let name = if *was_given { "SECRET" } else { name };
            let value = value.to_string_lossy();
            values.extend(value.lines().map(str::trim).filter(|line| is_secret_value(name, line)).flat_map(spellings));
            values.extend(password_in(&value).into_iter().flat_map(spellings));
        }
        values
    }
}

/// A value as it is, as JSON escapes it, with the spaces of a form, and as it reads when taken out of an address.
fn spellings(value: &str) -> Vec<Vec<u8>> {
    let quoted = serde_json::Value::from(value).to_string();
    let escaped = &quoted[1..quoted.len() - 1];
    let mut all = vec![value.into(), escaped.into(), escaped.replace('/', r"\/").into()];
    all.push(percent_decode_str(value).collect());
    all.push(value.replace(' ', "+").into());
    all.sort();
    all.dedup();
    all
}

/// The password in an address such as `postgres://app:PASSWORD@host/db`, unless it is a plain word such as `postgres`.
fn password_in(address: &str) -> Option<&str> {
    let (user, _) = address.split_once("://")?.1.rsplit_once('@')?;
    let (_, password) = user.split_once(':')?;
    (password.len() >= SHORTEST_NAMED_SECRET && !is_word(password)).then_some(password)
}

fn belongs_to_git(real: &Path) -> bool {
    let mut names = real.iter().map(|name| name.as_encoded_bytes());
    let is_in_git_dir = names.any(|name| name == b".git");
    let is_bare_config = real.ends_with("config") && real.with_file_name("HEAD").exists();
    is_in_git_dir || is_bare_config || [".gitconfig", ".gitmodules", "git/config"].iter().any(|end| real.ends_with(end))
}

/// Blanking `production` or a folder's path would garble every file that mentions it.
fn is_secret_value(name: &str, value: &str) -> bool {
    let path = Path::new(value);
    if path.is_absolute() && path.exists() {
        return false;
    }
    if is_secret_name(name) && !matches!(value, "true" | "false") {
        return value.len() >= SHORTEST_NAMED_SECRET;
    }
    value.len() >= SHORTEST_VALUE && !is_word(value)
}

fn is_word(value: &str) -> bool {
    value.len() <= 12 && value.bytes().all(|byte| byte.is_ascii_lowercase())
}

impl Secrets {
    /// The secrets in `text`.
    pub fn all<'a>(&self, text: &'a [u8]) -> Vec<&'a [u8]> {
        self.find(text).into_iter().map(|found| &text[found.secret]).collect()
    }

    /// `text` without its secrets. Each line keeps its number.
    pub fn blank(&self, text: &[u8]) -> Vec<u8> {
        blanked(text, &self.find(text))
    }

    /// These, less the values that are known only from elsewhere in the workspace, as they may not be later.
    pub fn without_sighted(&self) -> Self {
        Self { sighted: None, ..self.clone() }
    }

    /// In the order of the text.
    fn find(&self, text: &[u8]) -> Vec<Found> {
        let mut found: Vec<_> = KEY_HEADER.find_iter(text).filter_map(|at| private_key(text, at)).collect();
        if self.goes_by_names {
            let named = named::find(text);
            if let Some(sighted) = &self.sighted {
                sighted.add(named.iter().map(|found| &text[found.secret.clone()]));
            }
            found.extend(named);
        }
        found.extend(self.find_values(text, ESCAPE_LAYERS));
        if self.is_output {
            found.extend(headings::find(text));
        }
        for groups in self.patterns.iter().flat_map(|pattern| confirmed_matches(pattern, text)) {
            let clue = groups.get_match().start();
            found.extend(groups.iter().skip(1).flatten().map(|group| Found { clue, secret: group.range() }));
        }
        found.retain(|found| !found.secret.is_empty());
        found.sort_by_key(|found| (found.secret.start, std::cmp::Reverse(found.secret.end)));
        found
    }

    /// The secrets that are known by their value, as they are and under this many layers of escapes.
    fn find_values(&self, text: &[u8], layers: usize) -> Vec<Found> {
        let sighted = self.sighted.as_ref().filter(|sighted| !sighted.is_empty());
        if self.values.is_empty() && self.known.is_none() && sighted.is_none() {
            return Vec::new();
        }
        let mut places = sighted.map(|sighted| sighted.find(text)).unwrap_or_default();
        for value in &self.values {
            places.extend(memmem::find_iter(text, value).map(|at| at..at + value.len()));
        }
        let mut found: Vec<_> = places.into_iter().map(|secret| Found { clue: secret.start, secret }).collect();
        let known = self.known.iter().flat_map(|known| known.find(text));
        found.extend(known.map(|(clue, secret)| Found { clue, secret }));
        if let Some(plain) = (layers > 0).then(|| Unescaped::of(text)).flatten() {
            for Found { clue, secret } in self.find_values(&plain.text, layers - 1) {
                found.push(Found { clue: plain.original(clue), secret: plain.original_range(secret) });
            }
        }
        found
    }
}

fn blanked(text: &[u8], found: &[Found]) -> Vec<u8> {
    let mut result = Vec::with_capacity(text.len());
    let mut taken = 0;
    for Found { secret, .. } in found {
        if secret.end <= taken {
            continue;
        }
        let start = secret.start.max(taken);
        result.extend_from_slice(&text[taken..start]);
        for line in text[start..secret.end].split_inclusive(|byte| *byte == b'\n') {
            let content = line.trim_ascii_end();
            if !content.is_empty() {
                result.extend_from_slice(BLANK.as_bytes());
            }
            result.extend_from_slice(&line[content.len()..]);
        }
        taken = secret.end;
    }
    result.extend_from_slice(&text[taken..]);
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_known_in_its_other_spellings() {
        assert!(spellings("a\"b/c").contains(&br#"a\"b/c"#.to_vec()));
        let password = password_in("postgres://app:p%40ss1@db.test/app").unwrap();
        assert!(spellings(password).contains(&b"p@ss1".to_vec()));
        assert_eq!(password_in("postgres://postgres:postgres@db.test"), None);
    }

    #[test]
    fn settings_are_told_from_secrets() {
        for (name, value) in [("NPM_TOKEN", "abcd"), ("DB_PASSWORD", "postgres"), ("DSN", "postgres://a:b@c/d")] {
            assert!(is_secret_value(name, value), "{name}");
        }
        for (name, value) in [("NODE_ENV", "production"), ("CI", "1"), ("USE_AUTH", "true"), ("KEY_FOLDER", "/usr")] {
            assert!(!is_secret_value(name, value), "{name}");
        }
    }
}
