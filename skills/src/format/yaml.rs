//! Front matter as YAML, within limits.

use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Error, MessageFormatter, NonFiniteFloatPolicy, UserMessageFormatter};

use super::entry::{self, FrontEntry};
use super::pairs::{MAX_KEYS, Pairs};
use super::{Document, Field, keys, repair};
use crate::source::Source;
use crate::{Diagnostic, MAX_FILE_BYTES};

const MAX_DEPTH: usize = 64;
/// Counted after aliases are expanded.
const MAX_NODES: usize = 100_000;

pub fn parse(yaml: &str) -> Result<Vec<(String, Value)>, Box<Error>> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_NODES,
            max_total_scalar_bytes: MAX_FILE_BYTES,
            enforce_alias_anchor_ratio: false,
        },
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        strict_booleans: true,
        with_snippet: false,
    };
    let pairs: Option<Pairs<Value>> = serde_saphyr::from_str_with_options(yaml, options)?;
    Ok(pairs.map(|pairs| pairs.0).unwrap_or_default())
}

/// Adds the fields of `front` to the document, repairing it if need be.
pub fn read<'a>(front: &'a str, document: &mut Document<'a>) -> Result<(), Diagnostic> {
    let source = document.source;
    let mut entries = entry::split(front, false);
    if entries.len() > MAX_KEYS {
        let message = format!("the front matter has more than {MAX_KEYS} keys");
        return Err(source.error(source.offset_of(front), message, "move data into a file beside the skill"));
    }
    let pairs = match parse(front) {
        Ok(pairs) if !has_repeats(&pairs) && !entries.iter().any(repair::is_misread) => pairs,
        Err(error) if is_over_limit(&error) => return Err(describe(source, front, &error)),
        _ => {
            entries = entry::split(front, true);
            parse(&repair::repair(front, &entries, document)?).map_err(|error| describe(source, front, &error))?
        }
    };
    let mut entries = entries.into_iter();
    for (name, value) in pairs {
        let skipped = entries.as_slice().iter().position(|entry| entry.name == name);
        let entry = skipped.and_then(|skipped| entries.nth(skipped));
        let at = source.offset_of(entry.as_ref().map_or(front, |entry| entry.text));
        let written = entry.as_ref().map_or("", FrontEntry::value);
        document.fields.push(Field { key: keys::find(&name), name, value, at, written });
    }
    Ok(())
}

fn has_repeats(pairs: &[(String, Value)]) -> bool {
    pairs.iter().enumerate().any(|(index, (name, _))| pairs[..index].iter().any(|earlier| earlier.0 == *name))
}

fn is_over_limit(error: &Error) -> bool {
    error.budget_breach().is_some() || error.to_string().contains("limit exceeded")
}

fn describe(source: &Source, front: &str, error: &Error) -> Diagnostic {
    let (first_line, _) = source.position(source.offset_of(front));
    let (line, column) = error.location().map_or((1, 1), |at| (at.line() as usize, at.column() as usize));
    let (message, remedy) = if is_over_limit(error) {
        let limits = format!("{MAX_DEPTH} levels, {MAX_NODES} values and {} MiB", MAX_FILE_BYTES >> 20);
        ("the front matter is too large or too deep".into(), format!("stay within {limits}, with aliases expanded"))
    } else {
        let reason = UserMessageFormatter.format_message(error);
        (format!("the front matter is not YAML: {reason}"), "write 'key: value' lines, and quote the values".into())
    };
    Diagnostic::error(source.path, message, remedy).at((first_line + line.saturating_sub(1), column.max(1)))
}
