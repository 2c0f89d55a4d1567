//! Small functions that Rolecast's own crates share.

use std::borrow::Cow;
use std::error::Error;
use std::net::IpAddr;
use std::panic::AssertUnwindSafe;
use std::sync::{Mutex, MutexGuard, PoisonError};

use futures::FutureExt;
use serde_json::Value;

/// Locks a mutex even if it is poisoned. A panic cannot leave any of our locked values half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// `text` cut to at most `bytes`, with a mark where it was cut.
pub fn clip(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes { text.into() } else { format!("{}…", &text[..text.floor_char_boundary(bytes)]).into() }
}

/// A sentence that names the known name nearest to a wrong one, or nothing if none is near.
pub fn did_you_mean<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let wrong = clip(wrong, 128).to_lowercase();
    let scored =
        known.into_iter().map(|name| (strsim::normalized_damerau_levenshtein(&wrong, &name.to_lowercase()), name));
    let best = scored.filter(|(score, _)| *score >= 0.5).max_by(|a, b| a.0.total_cmp(&b.0));
    best.map(|(_, name)| format!(" Did you mean '{name}'?")).unwrap_or_default()
}

/// Whether a URL's host is this machine. A name below `localhost` is not, as some resolvers ask the network for it.
pub fn is_loopback(host: Option<&str>) -> bool {
    let host = host.unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.to_canonical().is_loopback())
}

/// The innermost cause of an error, which for an HTTP client is the one that says what happened.
pub fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    error.source().map_or(error, root_cause)
}

/// Turns a panic in the application's code into an error.
pub(crate) async fn catch_panic<T, E: From<String>>(work: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(format!("it panicked: {}", message.unwrap_or("no message")).into())
    })
}

/// An id for a run or a conversation.
pub fn random_id() -> String {
    format!("{:016x}", fastrand::u64(..))
}

/// Parses a model's JSON. An integer past 64 bits is an error, since it would be rounded.
pub(crate) fn parse_json(text: &str) -> Result<Value, String> {
    let value = serde_json::from_str(text).map_err(|error| format!("it is not JSON ({error})"))?;
    let mut huge = Vec::new();
    find_huge_floats(&value, &mut huge);
    if huge.is_empty() {
        return Ok(value);
    }
    let mut numbers = text.split(|c: char| !c.is_ascii_digit() && !matches!(c, '.' | 'e' | 'E'));
    let is_rounded = |digits: &&str| {
        digits.bytes().all(|byte| byte.is_ascii_digit()) && digits.parse().is_ok_and(|float| huge.contains(&float))
    };
    match numbers.find(is_rounded) {
        Some(digits) => Err(format!("{} does not fit in 64 bits, so it must be given as a string", clip(digits, 60))),
        None => Ok(value),
    }
}

fn find_huge_floats(value: &Value, found: &mut Vec<f64>) {
    match value {
        Value::Number(number) if number.is_f64() => {
            found.extend(number.as_f64().map(f64::abs).filter(|float| *float >= 2f64.powi(63)));
        }
        Value::Array(items) => items.iter().for_each(|item| find_huge_floats(item, found)),
        Value::Object(fields) => fields.values().for_each(|field| find_huge_floats(field, found)),
        _ => {}
    }
}

/// Reads JSON that we wrote. A model may nest arguments as deep as JSON allows, and we wrap them in a few levels more.
pub fn from_deep_json<T: serde::de::DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    let mut reader = serde_json::Deserializer::from_slice(json);
    reader.disable_recursion_limit();
    T::deserialize(&mut reader)
}
