//! The `type` of an event, as serde names it, so that no list of types is kept here.

use std::collections::HashMap;
use std::mem::{Discriminant, discriminant};
use std::sync::{LazyLock, Mutex};

use rolecast::EventKind;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::lock;

/// The `type` of an event.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct EventType(String);

impl TryFrom<String> for EventType {
    type Error = serde_json::Error;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        match EventKind::deserialize(json!({ "type": name })) {
            Err(error) if error.to_string().starts_with("unknown variant") => Err(error),
            _ => Ok(Self(name)),
        }
    }
}

impl EventType {
    pub fn is_of(&self, kind: &EventKind) -> bool {
        static NAMES: LazyLock<Mutex<HashMap<Discriminant<EventKind>, Value>>> = LazyLock::new(Mutex::default);
        *lock(&NAMES).entry(discriminant(kind)).or_insert_with(|| json!(kind)["type"].take()) == self.0
    }
}
