//! What went wrong with one attempt, and whether another could help.

use std::error::Error;
use std::fmt;
use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use rolecast_core::ErrorKind;
use serde_json::Value;

const MAX_MESSAGE_BYTES: usize = 600;
const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "maximum context length",
    "context window",
    "context size",
    "context length",
    "context limit",
    "prompt is too long",
    "input is too long",
    "exceeds the maximum number of tokens",
    "tokens exceed the configured limit",
    "exceeded model token limit",
    "reduce the length of the messages",
];
/// Other overflows are worded in many ways, each of which names a size of the prompt and says that it is too much.
const PROMPT_SIZE: &[&str] = &[
    "input token",
    "input length",
    "prompt token",
    "prompt length",
    "prompt exceeds",
    "total tokens",
    "tokens in request",
];
const TOO_MUCH: &[&str] = &["exceed", "too long", "too large", "too many", "maximum", "more than", "range of"];
const THROTTLED: &[&str] = &["rate limit", "rate_limit", "throttl", "per min", "quota"];
const SPENT: &[&str] = &[
    "insufficient_quota",
    "credit balance",
    "credit_balance",
    "spend_limit",
    "usage_limit_exceeded",
    "api usage limits",
    "insufficient balance",
    "exceeded_current_quota",
    "billing_error",
    "perday",
];
const BAD_KEY: &[&str] = &["api_key_invalid", "invalid_api_key", "authentication_error", "permission_error"];
const REFUSED: &[&str] =
    &["invalid_request", "invalid_argument", "invalid_prompt", "_policy", "image_", "_image", "not_found"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Another try may work.
    Passing,
    /// The server asks everybody to slow down.
    Busy,
    Unreachable,
    BadKey,
    Spent,
    Overflow,
    NotFound,
    /// The request as it stands will never work.
    Refused,
}

impl From<Kind> for ErrorKind {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Passing | Kind::Unreachable => Self::Unavailable,
            Kind::Busy | Kind::Spent => Self::RateLimit,
            Kind::BadKey => Self::Auth,
            Kind::Overflow => Self::Overflow,
            Kind::NotFound | Kind::Refused => Self::Invalid,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Failure {
    pub kind: Kind,
    pub message: String,
    /// The server's whole answer, in lower case.
    pub detail: String,
    pub delay: Option<Duration>,
}

impl Failure {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), detail: String::new(), delay: None }
    }

    pub fn passing(message: impl Into<String>) -> Self {
        Self::new(Kind::Passing, message)
    }

    pub fn unreachable(message: String) -> Self {
        Self::new(Kind::Unreachable, message)
    }

    pub fn cut() -> Self {
        Self::passing("the stream ended before the reply did")
    }

    pub fn abandoned(reason: &str) -> Self {
        Self::passing(format!("the server gave up on the reply ({reason})"))
    }

    pub fn full_window(reason: &str) -> Self {
        Self::new(Kind::Overflow, format!("the reply ran into the end of the context window ({reason})"))
    }

    pub fn filtered(reason: &str) -> Self {
        Self::new(Kind::Refused, format!("the provider withheld the reply ({reason}): reword the request"))
    }

    /// An error that came as an event, under status 200.
    pub fn in_stream(error: &Value) -> Self {
        let status =
            error["code"].as_u64().and_then(|code| u16::try_from(code).ok()).filter(|code| (400..600).contains(code));
        Self::from_response(
            status.unwrap_or(200),
            &HeaderMap::new(),
            &serde_json::json!({ "error": error }).to_string(),
        )
    }

    pub fn from_response(status: u16, headers: &HeaderMap, body: &str) -> Self {
        let (json, detail) = (serde_json::from_str::<Value>(body).unwrap_or_default(), body.to_lowercase());
        let places = ["/error/message", "/0/error/message", "/error", "/message", "/detail"];
        let said = places.into_iter().find_map(|place| json.pointer(place)?.as_str());
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| detail.contains(phrase));
        let kind = match status {
            200 if said.is_none() && json.get("error").is_none() => {
                return Self::new(Kind::NotFound, "the answer is not an event stream");
            }
            // Groq's word for a call that the model wrote badly. The body quotes the model, so no other phrase counts.
            _ if says(&["tool_use_failed"]) => Kind::Passing,
            _ if status == 402 || says(SPENT) => Kind::Spent,
            _ if status == 401 || status == 403 || says(BAD_KEY) => Kind::BadKey,
            // The request alone is over the limit for a minute, so no wait helps.
            429 if says(&["request too large"]) => Kind::Overflow,
            429 | 503 | 529 => Kind::Busy,
            _ if status == 413 || says(OVERFLOW) => Kind::Overflow,
            _ if says(PROMPT_SIZE) && says(TOO_MUCH) && !says(THROTTLED) => Kind::Overflow,
            200 if says(&["rate_limit", "overloaded"]) => Kind::Busy,
            200 if says(REFUSED) => Kind::Refused,
            300..400 | 404 | 405 | 501 => Kind::NotFound,
            200 | 408 | 409 | 425 | 498 | 500.. => Kind::Passing,
            _ => Kind::Refused,
        };
        // OpenRouter says only "Provider returned error", and gives the provider's words apart.
        let cause = json.pointer("/error/metadata/raw").and_then(Value::as_str).unwrap_or_default();
        let words: Vec<_> = said.unwrap_or(body).split_whitespace().chain(cause.split_whitespace()).collect();
        let text = words.join(" ");
        let message = if status == 200 { text } else { format!("HTTP {status}: {text}") };
        Self { kind, message, delay: header_delay(headers).or_else(|| body_delay(&detail)), detail }
    }

    /// The message, short and without the secrets, which some servers quote.
    pub fn shown<'a>(&self, secrets: impl Iterator<Item = &'a String>) -> String {
        let mut message = self.message.clone();
        for secret in secrets.filter(|secret| secret.len() >= 8) {
            message = message.replace(secret, "[redacted]");
        }
        message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)].trim_end_matches(['.', ' ', ':']).to_owned()
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for Failure {}

fn header_delay(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| Some(headers.get(name)?.to_str().ok()?.trim());
    let seconds = |text: &str, unit: f64| Duration::try_from_secs_f64(text.parse::<f64>().ok()? * unit).ok();
    let date = |text| httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    header("retry-after-ms").and_then(|text| seconds(text, 0.001)).or_else(|| {
        let text = header("retry-after")?;
        seconds(text, 1.0).or_else(|| date(text))
    })
}

/// Reads `"retryDelay": "3s"`, "try again in 1m2.5s" and "retry after 4 seconds".
fn body_delay(detail: &str) -> Option<Duration> {
    let leads = ["retrydelay", "try again in", "retry in", "retry after", "try again after"];
    let mut rest = leads.into_iter().find_map(|lead| detail.split_once(lead))?.1.trim_start_matches(['"', ':', ' ']);
    let mut total = None;
    loop {
        let after = rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let Ok(amount) = rest[..rest.len() - after.len()].parse::<f64>() else { break };
        let units = [("ms", 0.001), ("milli", 0.001), ("s", 1.0), ("m", 60.0), ("h", 3600.0)];
        let Some((unit, seconds)) = units.into_iter().find(|(unit, _)| after.trim_start().starts_with(unit)) else {
            break;
        };
        total = Some(total.unwrap_or(0.0) + amount * seconds);
        rest = &after.trim_start()[unit.len()..];
    }
    Duration::try_from_secs_f64(total?).ok()
}
