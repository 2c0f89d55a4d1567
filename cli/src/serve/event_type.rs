//! The `type` of an event. The names come from [`EventKind`] itself, so a new kind needs no change here.

use std::collections::HashMap;
use std::mem::{Discriminant, discriminant};
use std::sync::{LazyLock, Mutex};

use rolecast::{EventKind, did_you_mean, lock};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

/// Every type, as the schema of events lists them.
static TYPES: LazyLock<Vec<String>> = LazyLock::new(|| {
    let schema = schemars::schema_for!(EventKind);
    let variants = schema.get("oneOf").and_then(Value::as_array).into_iter().flatten();
    variants.filter_map(|variant| variant["properties"]["type"]["const"].as_str()).map(String::from).collect()
});

/// The `type` of an event.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct EventType(String);

impl TryFrom<String> for EventType {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        if TYPES.contains(&name) {
            return Ok(Self(name));
        }
        let hint = did_you_mean(&name, TYPES.iter().map(String::as_str));
        Err(format!("no event has the type '{name}'.{hint} The types are {}.", TYPES.join(", ")))
    }
}

impl EventType {
    /// With no list, every event is wanted.
    pub fn is_wanted(wanted: Option<&[Self]>, kind: &EventKind) -> bool {
        wanted.is_none_or(|wanted| wanted.iter().any(|name| name.is_of(kind)))
    }

    fn is_of(&self, kind: &EventKind) -> bool {
        // Finding an event's type means serializing it, so that is done once for each kind.
        static TYPE_OF: LazyLock<Mutex<HashMap<Discriminant<EventKind>, Value>>> = LazyLock::new(Mutex::default);
        *lock(&TYPE_OF).entry(discriminant(kind)).or_insert_with(|| json!(kind)["type"].take()) == self.0
    }
}
