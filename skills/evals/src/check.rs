//! The checks that need no model.

use std::path::Path;

use regex::{Regex, RegexBuilder};
use rolecast_core::permission::canonical_tool_name;
use rolecast_core::{CallRecord, CallStatus, Rule, RunResult, Runtime, Tool, did_you_mean, encoding};
use serde::Deserialize;
use serde_json::Value;

use crate::files::{self, Relative};

const MAX_FILE_MIB: u64 = 16;
const MAX_REGEX_BYTES: usize = 2 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a check such as {\"contains\": \"text\"}")]
struct Written {
    file: Option<Relative>,
    exists: Option<bool>,
    equals: Option<String>,
    contains: Option<String>,
    not_contains: Option<String>,
    matches: Option<Pattern>,
    not_matches: Option<Pattern>,
    json: Option<Value>,
    json_schema: Option<Value>,
    called: Option<Rule>,
    not_called: Option<Rule>,
    with: Option<Pattern>,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern(Regex);

impl TryFrom<String> for Pattern {
    type Error = regex::Error;

    fn try_from(text: String) -> Result<Self, regex::Error> {
        RegexBuilder::new(&text).size_limit(MAX_REGEX_BYTES).build().map(Self)
    }
}

/// Something that must be true of a text. A `false` turns the test around.
pub enum Test {
    Equals(String),
    Contains(String, bool),
    Matches(Pattern, bool),
    Json(Value),
    Schema(Box<jsonschema::Validator>),
}

#[derive(Deserialize)]
#[serde(try_from = "Written")]
pub enum Check {
    Answer(Vec<Test>),
    File(Relative, Vec<Test>),
    NoFile(Relative),
    Call { tool: Rule, with: Option<Pattern>, wanted: bool },
}

impl TryFrom<Written> for Check {
    type Error = String;

    fn try_from(check: Written) -> Result<Self, String> {
        if [&check.contains, &check.not_contains].into_iter().flatten().any(String::is_empty) {
            return Err("every text contains the empty text".into());
        }
        let schema = check.json_schema.as_ref().map(jsonschema::validator_for).transpose();
        let tests = [
            check.equals.map(Test::Equals),
            check.contains.map(|text| Test::Contains(text, true)),
            check.not_contains.map(|text| Test::Contains(text, false)),
            check.matches.map(|pattern| Test::Matches(pattern, true)),
            check.not_matches.map(|pattern| Test::Matches(pattern, false)),
            check.json.map(Test::Json),
            schema.map_err(|error| format!("json_schema: {error}"))?.map(|schema| Test::Schema(schema.into())),
        ];
        let tests: Vec<_> = tests.into_iter().flatten().collect();
        let wanted = check.called.is_some();
        match (check.file, check.exists, check.called, check.not_called, check.with) {
            (None, None, None, None, None) if tests.is_empty() => Err("this check is empty".into()),
            (None, None, None, None, None) => Ok(Self::Answer(tests)),
            (Some(file), None | Some(true), None, None, None) => Ok(Self::File(file, tests)),
            (Some(file), Some(false), None, None, None) if tests.is_empty() => Ok(Self::NoFile(file)),
            (None, None, Some(tool), None, with) | (None, None, None, Some(tool), with) if tests.is_empty() => {
                match tool.pattern() {
                    Some(_) => Err(format!("{tool} has a pattern: name the tool alone, and put a regex in `with`")),
                    None => Ok(Self::Call { tool, with, wanted }),
                }
            }
            _ => Err("these keys do not go together: a check is about the answer, one `file` or one tool".into()),
        }
    }
}

impl Check {
    /// What is wrong with a finished run.
    pub fn failures(&self, run: &RunResult, workspace: &Path) -> Vec<String> {
        let of = |subject: &str, text: &str, tests: &[Test]| {
            let text = text.replace("\r\n", "\n");
            tests.iter().filter_map(|test| Some(format!("{subject} {}", test.failure(text.trim())?))).collect()
        };
        match self {
            Self::Answer(tests) => of("the answer", &run.content, tests),
            Self::File(Relative(name), tests) => match text_of(workspace, name) {
                Ok(text) => of(name, &text, tests),
                Err(error) => vec![format!("{name} cannot be read: {error}")],
            },
            Self::NoFile(Relative(name)) => {
                workspace.join(name).symlink_metadata().iter().map(|_| format!("{name} exists")).collect()
            }
            Self::Call { tool, with, wanted } => {
                // An attempt breaks `not_called`, but only a call that worked meets `called`.
                let counts = |call: &CallRecord| {
                    tool.names(canonical_tool_name(&call.name))
                        && with.as_ref().is_none_or(|with| mentions(&call.arguments, &with.0))
                        && (!wanted || call.status == CallStatus::Ok)
                };
                let with = with.as_ref().map(|with| format!(" with /{}/", with.0)).unwrap_or_default();
                match (run.tool_calls.iter().any(counts), wanted) {
                    (false, true) => vec![format!("no call of {tool}{with} succeeded")],
                    (true, false) => vec![format!("{tool} was called{with}")],
                    _ => Vec::new(),
                }
            }
        }
    }

    /// A `not_called` with a misspelled tool could never fail.
    pub fn misspelling(&self, runtime: &Runtime) -> Option<String> {
        let Self::Call { tool, .. } = self else { return None };
        let (name, names) = (tool.tool(), || runtime.tools().map(Tool::name));
        let comes_later = name.starts_with("mcp__") || name.starts_with("delegate_") || name.contains('*');
        // Only the names of built-in tools are known in any letter case, and a runtime may leave those out.
        let is_built_in = canonical_tool_name(&name.to_uppercase()) != name.to_uppercase();
        let hint = did_you_mean(name, names());
        (!comes_later && !is_built_in && !hint.is_empty() && !names().any(|known| tool.names(known)))
            .then(|| format!("a check names the tool '{tool}', and there is none.{hint}"))
    }
}

/// A file of the workspace, where a command may have left a link or a pipe.
pub fn text_of(workspace: &Path, name: &str) -> std::io::Result<String> {
    let bytes = files::read(&files::inside(workspace, name)?, MAX_FILE_MIB)?;
    // A check may only ask that the file exists, so bytes that are not text are no error.
    Ok(encoding::Encoding::default().decode(&bytes).text)
}

impl Test {
    fn failure(&self, text: &str) -> Option<String> {
        let verb = |wanted: bool, positive, negative| if wanted { negative } else { positive };
        match self {
            Self::Equals(other) => (text != other.trim()).then(|| format!("is not {other:?}")),
            Self::Contains(part, wanted) => {
                (text.contains(part) != *wanted).then(|| format!("{} {part:?}", verb(*wanted, "contains", "lacks")))
            }
            Self::Matches(Pattern(regex), wanted) => (regex.is_match(text) != *wanted)
                .then(|| format!("{} /{regex}/", verb(*wanted, "matches", "does not match"))),
            Self::Json(part) => {
                json_failure(text, |json| (!includes(json, part)).then(|| format!("does not hold {part}")))
            }
            Self::Schema(schema) => json_failure(text, |json| {
                let error = schema.validate(json).err()?;
                Some(format!("breaks the schema at '{}': {}", error.instance_path(), error.masked()))
            }),
        }
    }
}

fn json_failure(text: &str, failure: impl Fn(&Value) -> Option<String>) -> Option<String> {
    let block = || text.split("```").nth(1).map(|block| block.trim_start_matches("json"));
    match serde_json::from_str(text).or_else(|_| serde_json::from_str(block().unwrap_or(text))) {
        Ok(json) => failure(&json),
        Err(error) => Some(format!("is not JSON: {error}")),
    }
}

/// Equality, except that an object may have more keys.
fn includes(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Object(whole), Value::Object(part)) => {
            part.iter().all(|(key, part)| whole.get(key).is_some_and(|whole| includes(whole, part)))
        }
        (Value::Array(whole), Value::Array(part)) => {
            whole.len() == part.len() && whole.iter().zip(part).all(|(whole, part)| includes(whole, part))
        }
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
        _ => whole == part,
    }
}

fn mentions(arguments: &Value, regex: &Regex) -> bool {
    match arguments {
        Value::String(text) => regex.is_match(text),
        Value::Array(items) => items.iter().any(|item| mentions(item, regex)),
        Value::Object(fields) => fields.values().any(|field| mentions(field, regex)),
        other => regex.is_match(&other.to_string()),
    }
}
