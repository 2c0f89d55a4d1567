//! Guesses from a failed command's output which switch would let it through.

use std::fmt;
use std::path::Path;

/// Lower-case parts of the messages that common tools print without a network.
const NO_NETWORK: &[&str] = &[
    "network is unreachable",
    "could not resolve",
    "couldn't resolve",
    "couldn't connect to server",
    "could not connect to server",
    "failure in name resolution",
    "name or service not known",
    "failed to lookup address",
    "eai_again",
    "enetunreach",
    "enotfound",
    "--offline",
];

/// What shells and tools print after the name of a variable that they miss.
const UNSET: &[&str] =
    &["unbound variable", "parameter null or not set", "parameter not set", "not set", "must be set"];

/// A switch that may help. Its `Display` is a sentence for the operator.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Hint {
    /// `--net`.
    Network,
    /// `--add-dir` with this folder.
    AddDir(String),
    /// `--env` with this name.
    Env(String),
    /// An `--allow` rule for reading this path.
    AllowRead(String),
    /// An `--allow` rule for writing this path.
    AllowWrite(String),
}

impl fmt::Display for Hint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        // In a rule, an absolute path starts with two slashes.
        let root = |path: &str| if path.starts_with('/') { "/" } else { "" };
        f.write_str("The sandbox may have caused this: ")?;
        match self {
            Self::Network => write!(f, "`--net` opens the network."),
            Self::AddDir(folder) => write!(f, "`--add-dir {folder}` makes that folder writable."),
            Self::Env(name) => write!(f, "`--env {name}` passes that variable."),
            Self::AllowRead(path) => write!(f, "`--allow 'read({}{path})'` opens that path.", root(path)),
            Self::AllowWrite(path) => write!(f, "`--allow 'write({}{path})'` opens that path.", root(path)),
        }
    }
}

/// The switch that may help a command that ran in `workspace` and failed with `output`, judged by the text alone.
pub fn hint(output: &str, workspace: &Path) -> Option<Hint> {
    let mut previous = "";
    output.lines().filter(|line| !line.trim().is_empty() && *line != "Caused by:").find_map(|line| {
        // Cargo names the path on one line and the error on the next.
        let before = std::mem::replace(&mut previous, line);
        let path = || path_in(line).or_else(|| path_in(before)).map(Path::new);
        let shown = |path: &Path| path.strip_prefix(workspace).unwrap_or(path).display().to_string();
        let lower = line.to_ascii_lowercase();
        if lower.contains("read-only file system") || lower.contains("resource busy") {
            let path = path()?;
            if workspace.join(path).starts_with(workspace) && !path.starts_with("..") {
                return Some(Hint::AllowWrite(shown(path)));
            }
            let folder = path.parent().filter(|parent| parent.parent().is_some()).unwrap_or(path);
            Some(Hint::AddDir(shown(folder)))
        } else if lower.contains("permission denied") {
            path().map(shown).map(Hint::AllowRead)
        } else if lower.contains("does not appear to be a git repository") {
            let remote = workspace.join(path()?).canonicalize().ok()?;
            (!remote.starts_with(workspace)).then(|| Hint::AddDir(shown(&remote)))
        } else if NO_NETWORK.iter().any(|sign| lower.contains(sign)) {
            Some(Hint::Network)
        } else if lower.contains("environment variable") || lower.starts_with("keyerror") {
            variable_in(line)
        } else {
            variable_in(&line[..UNSET.iter().find_map(|sign| lower.find(sign))?])
        }
    })
}

/// The last quoted text of a message, or else the last word that looks like a path, or else the word before the error.
fn path_in(line: &str) -> Option<&str> {
    let quoted = line.rsplit(['\'', '"', '`', '‘', '’']).nth(1);
    let quoted = quoted.filter(|_| line.matches(['\'', '"', '`', '‘', '’']).count() >= 2);
    // The first field is the program's name.
    let (_, message) = line.split_once(": ").unwrap_or(("", line));
    let word =
        || message.rsplit(' ').map(|word| word.trim_end_matches([':', ',', '.'])).find(|word| word.contains('/'));
    let subject = || message.rsplit_once(": ")?.0.rsplit(' ').next();
    quoted.or_else(word).or_else(subject).filter(|path| !path.is_empty())
}

fn variable_in(text: &str) -> Option<Hint> {
    let is_name = |word: &&str| {
        word.len() > 2 && word.starts_with(|c: char| c.is_ascii_uppercase()) && !word.contains(char::is_lowercase)
    };
    text.rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '_').find(is_name).map(|name| Hint::Env(name.into()))
}
