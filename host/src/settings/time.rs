//! Lengths of time, as settings write them.

use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A longer time could overflow when it is added to the clock.
const MAX_SECONDS: u64 = 1 << 40;

/// A length of time. It is read from seconds, or from text such as `90s`, `10m` or `2h`, and stored as seconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub struct Time(f64);

impl Time {
    /// The same length as a `Duration`.
    pub fn duration(self) -> Duration {
        Duration::from_secs_f64(self.0)
    }
}

impl FromStr for Time {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        match seconds.or_else(|| humantime::parse_duration(text).ok()) {
            Some(duration) if duration.as_secs() < MAX_SECONDS => Ok(Self(duration.as_secs_f64())),
            _ => Err(format!("'{text}' is not a time: write it as in 90, 90s, 10m or 2h")),
        }
    }
}

impl TryFrom<Value> for Time {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value {
            Value::String(text) => text.parse(),
            other => other.to_string().parse(),
        }
    }
}
