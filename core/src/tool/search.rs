//! `search_tools`, which stands in for MCP tools when they would crowd the request.
//!
//! A tool that was found comes as text in a result, and `call_tool` calls it. So the request's list of tools never
//! changes, and a provider's cache of it holds.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Tool, ToolError};
use crate::model::{Cached, ToolSpec};

pub(crate) const SEARCH_TOOLS: &str = "search_tools";
pub(crate) const CALL_TOOL: &str = "call_tool";
const PREFIX: &str = "mcp__";

/// More tools than this, or more bytes of them, crowd a request.
const MAX_TOOLS: usize = 30;
const MAX_BYTES: usize = 50_000;
const SHOWN_IN_FULL: usize = 5;
const SHOWN_BY_NAME: usize = 40;
const NAME_WEIGHT: f64 = 3.0;

#[derive(Deserialize, JsonSchema)]
struct SearchArgs {
    /// Words for what you want to do, or a tool's name.
    query: String,
}

pub(crate) fn is_from_server(spec: &ToolSpec) -> bool {
    spec.name.starts_with(PREFIX)
}

pub(crate) fn crowd_request(specs: &[Cached<ToolSpec>]) -> bool {
    let bytes = |spec: &Cached<ToolSpec>| spec.description.len() + spec.parameters.to_string().len();
    specs.len() > MAX_TOOLS || specs.iter().map(bytes).sum::<usize>() > MAX_BYTES
}

/// The two tools that take the place of these.
pub(crate) fn stand_ins(specs: Vec<Cached<ToolSpec>>) -> [Tool; 2] {
    let servers: BTreeSet<_> = specs.iter().filter_map(|spec| spec.name.split("__").nth(1)).collect();
    let servers = servers.into_iter().collect::<Vec<_>>().join(", ");
    let description = format!("Finds tools of these MCP servers, which are too many to list: {servers}.");
    let search = Tool::new(SEARCH_TOOLS, &description, move |SearchArgs { query }| {
        std::future::ready(Ok(search(&specs, &query)))
    });

    let properties = json!({"name": {"type": "string"}, "arguments": {"type": "object", "additionalProperties": true}});
    let schema = json!({"type": "object", "properties": properties, "required": ["name", "arguments"]});
    // A call that names a server's tool never gets here: see `called`.
    let misused = async |_: Value| Err::<String, ToolError>(format!("Give a name that {SEARCH_TOOLS} found.").into());
    [search.idempotent(), Tool::with_schema(CALL_TOOL, "Calls a tool that search_tools found.", schema, misused)]
}

/// The call that a `call_tool` stands for. Rules, middleware and the journal see that one.
pub(crate) fn called(arguments: &Value) -> Option<(&str, Value)> {
    let name = arguments["name"].as_str().filter(|name| name.starts_with(PREFIX))?;
    let inner = match &arguments["arguments"] {
        // Some models put the tool's arguments beside its name.
        Value::Null => {
            let beside = arguments.as_object()?.iter().filter(|(key, _)| *key != "name" && *key != "arguments");
            Value::Object(beside.map(|(key, value)| (key.clone(), value.clone())).collect::<Map<_, _>>())
        }
        _ if arguments.as_object()?.len() > 2 => return None,
        Value::String(text) => crate::helpers::parse_json(text).unwrap_or_else(|_| text.as_str().into()),
        given => given.clone(),
    };
    Some((name, inner))
}

fn search(specs: &[Cached<ToolSpec>], query: &str) -> String {
    let found = rank(specs, query);
    let (best, rest) = found.split_at(found.len().min(SHOWN_IN_FULL));
    let in_full = |spec: &&ToolSpec| format!("{}: {}\nArguments: {}\n\n", spec.name, spec.description, spec.parameters);
    let mut text: String = best.iter().map(in_full).collect();
    let (label, others) = match best {
        [] => ("No tool matches. Try other words. There are", specs.iter().map(|spec| &**spec).collect()),
        _ => ("Search for one of these names to see its arguments", rest.to_vec()),
    };
    if !others.is_empty() {
        let names: Vec<_> = others.iter().take(SHOWN_BY_NAME).map(|spec| spec.name.as_str()).collect();
        let more = others.len().checked_sub(SHOWN_BY_NAME + 1).map(|more| format!(", and {} more", more + 1));
        text += &format!("{label}: {}{}.", names.join(", "), more.unwrap_or_default());
    }
    text.trim_end().into()
}

/// A rare word counts for more than a common one, and one in the name for more than one in the description.
fn rank<'a>(specs: &'a [Cached<ToolSpec>], query: &str) -> Vec<&'a ToolSpec> {
    let indexed: Vec<_> = specs.iter().map(|spec| (words(&spec.name), words(&spec.description))).collect();
    let mut scores = BTreeMap::<usize, f64>::new();
    for word in words(query) {
        let weight = |(name, description): &(BTreeSet<String>, BTreeSet<String>)| {
            // Of two names with the word, the shorter is more about it.
            let in_name = name.contains(&word).then(|| NAME_WEIGHT + 1.0 / name.len() as f64);
            in_name.or(description.contains(&word).then_some(1.0))
        };
        let hits: Vec<_> = indexed.iter().enumerate().filter_map(|(at, words)| Some((at, weight(words)?))).collect();
        let rarity = (1.0 + specs.len() as f64 / hits.len().max(1) as f64).ln();
        hits.into_iter().for_each(|(at, weight)| *scores.entry(at).or_default() += weight * rarity);
    }
    if let Some(named) = specs.iter().position(|spec| spec.name == query.trim()) {
        return vec![&specs[named]];
    }
    let mut ranked: Vec<_> = scores.into_iter().collect();
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    ranked.into_iter().map(|(at, _)| &*specs[at]).collect()
}

/// In lower case and without a plural's ending. `listIssues` and `list_issues` are the same two words.
fn words(text: &str) -> BTreeSet<String> {
    let mut spaced = String::new();
    let mut was_lower = false;
    for c in text.chars() {
        // Chinese and Japanese have no spaces, so each character is a word.
        if (was_lower && c.is_uppercase()) || c >= '\u{2E80}' {
            spaced.push(' ');
        }
        spaced.extend(c.to_lowercase());
        was_lower = c.is_lowercase();
    }
    let singular = |word: &str| {
        word.strip_suffix("ies").map_or(word.trim_end_matches(['s', 'e']).into(), |stem| format!("{stem}y"))
    };
    spaced.split(|c: char| !c.is_alphanumeric()).map(singular).filter(|word| !word.is_empty()).collect()
}
