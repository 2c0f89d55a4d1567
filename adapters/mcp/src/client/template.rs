//! Fills in `${…}` in a server's config.

use std::path::Path;

use rolecast_core::Activation;

use super::config::{Config, ConfigError};
use super::secrets::{SHORTEST_SECRET, Secrets};

/// What a config may refer to.
#[derive(Clone, Copy)]
pub(super) enum Values<'a> {
    AsWritten,
    Environment,
    /// The environment, and the id and credentials of this caller.
    Caller(&'a Activation),
}

pub(super) struct Filler<'a> {
    pub config: &'a Config,
    pub values: Values<'a>,
    pub workspace: Option<&'a Path>,
    /// What has been filled in, and must not come back.
    pub secrets: Secrets,
}

impl Filler<'_> {
    /// A value that is filled in is never scanned again.
    pub fn fill(&mut self, field: &str, mut rest: &str) -> Result<String, ConfigError> {
        let (config, mut filled) = (self.config, String::new());
        let fault = |problem: &str| config.fault(field, problem);
        while let Some((before, after)) = rest.split_once("${").filter(|_| !matches!(self.values, Values::AsWritten)) {
            let (reference, after) = after.split_once('}').ok_or_else(|| fault("a '${' has no closing '}'"))?;
            filled += before;
            let inside_url = field == "url" && !filled.is_empty();
            filled += &self.look_up(reference, inside_url).map_err(|problem| fault(&problem))?;
            rest = after;
        }
        Ok(filled + rest)
    }

    fn look_up(&mut self, reference: &str, inside_url: bool) -> Result<String, String> {
        if let Some(value) = self.editor_variable(reference) {
            return value;
        }
        let credential = reference.strip_prefix("credential:");
        if credential.is_none() && reference != "caller" {
            return self.variable(reference.strip_prefix("env:").unwrap_or(reference));
        }
        let Values::Caller(activation) = self.values else {
            return Err(format!("only a hook's servers can use ${{{reference}}}: move this server to a hook"));
        };
        let value = match credential {
            Some(name) => activation.credential(name).map_err(|error| error.to_string())?,
            None => activation.caller().id().ok_or("${caller} needs a caller with an id")?.to_owned(),
        };
        let written = if inside_url { url_part(&value)? } else { value.clone() };
        if credential.is_some() {
            self.secrets.add(&value);
            self.secrets.add(&written);
        }
        Ok(written)
    }

    /// The variables of VS Code and Cursor.
    fn editor_variable(&self, reference: &str) -> Option<Result<String, String>> {
        let path = match reference {
            "workspaceFolder" => self.workspace.map(Path::to_owned),
            "workspaceFolderBasename" => self.workspace.and_then(Path::file_name).map(Into::into),
            "userHome" => std::env::home_dir(),
            "pathSeparator" | "/" => Some(std::path::MAIN_SEPARATOR_STR.into()),
            _ if reference.starts_with("input:") => {
                let remedy = "put the value in an environment variable, and write ${NAME}";
                return Some(Err(format!("Rolecast does not prompt for ${{{reference}}}: {remedy}")));
            }
            _ => return None,
        };
        let missing = || format!("there is no folder for ${{{reference}}} here: write the path out");
        Some(path.map(|path| path.to_string_lossy().into_owned()).ok_or_else(missing))
    }

    fn variable(&mut self, reference: &str) -> Result<String, String> {
        let (name, default) = reference.split_once(":-").map_or((reference, None), |(name, text)| (name, Some(text)));
        if default.is_some_and(|default| default.contains("${")) {
            return Err(format!("the default of {name} cannot hold another '${{'"));
        }
        match (std::env::var(name), default) {
            (Ok(value), _) if !value.is_empty() || default.is_none() => {
                // A file server is of no use to a model that cannot read the paths in its results.
                let is_folder = Path::new(&value).is_absolute() && Path::new(&value).is_dir();
                if value.len() >= SHORTEST_SECRET && !is_folder {
                    self.secrets.add(&value);
                }
                Ok(value)
            }
            (_, Some(default)) => Ok(default.into()),
            (_, None) => Err(format!("the variable {name} is not set: set it, or write ${{{name}:-default}}")),
        }
    }
}

/// A caller's text, encoded so that it stays one part of a URL.
fn url_part(text: &str) -> Result<String, String> {
    if matches!(text, "." | "..") {
        return Err(format!("'{text}' cannot be a part of a URL"));
    }
    let encode = |byte: u8| match byte {
        b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' | b'-' | b'.' | b'_' | b'~' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    Ok(text.bytes().map(encode).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_is_filled_or_refused_and_a_skills_is_untouched() {
        let (config, mut random) = (Config::default(), fastrand::Rng::with_seed(5));
        let pieces = ["${", "}", ":-", "$", "{", "é", "=", "\0", "env:", "caller", "credential:", "NO_SUCH_VARIABLE"];
        for _ in 0..5000 {
            let text: String = (0..random.usize(..8)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let fill = |values| {
                Filler { config: &config, values, workspace: None, secrets: Secrets::default() }.fill("args", &text)
            };
            assert_eq!(fill(Values::AsWritten).unwrap(), text);
            match fill(Values::Environment) {
                Ok(filled) => assert_eq!(filled == text, !text.contains("${"), "{text:?}"),
                Err(_) => assert!(text.contains("${"), "{text:?}"),
            }
        }
    }
}
