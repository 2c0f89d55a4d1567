//! The errors that the server answers with.

use rolecast::{ErrorKind, Faults};
use schemars::JsonSchema;
use serde::Serialize;

const NOT_JSON: i32 = -32700;
const BAD_REQUEST: i32 = -32600;
const NO_METHOD: i32 = -32601;
const BAD_PARAMS: i32 = -32602;
const INTERNAL: i32 = -32603;
/// The request was well formed, but nothing ran.
const NO_RUN: i32 = -32000;

/// A JSON-RPC error.
#[derive(Serialize, JsonSchema)]
pub struct Failure {
    code: i32,
    message: String,
    /// Every error from the server has it. An error from a client's callback needs none.
    data: Option<FailureData>,
}

/// What a program can act on in an error.
#[derive(Serialize, JsonSchema)]
struct FailureData {
    kind: ErrorKind,
}

impl Failure {
    pub fn not_json(message: impl ToString) -> Self {
        Self::new(NOT_JSON, ErrorKind::Invalid, message)
    }

    pub fn bad_request(message: impl ToString) -> Self {
        Self::new(BAD_REQUEST, ErrorKind::Invalid, message)
    }

    pub fn no_method(name: &str) -> Self {
        Self::new(NO_METHOD, ErrorKind::Invalid, format!("there is no method named '{name}'"))
    }

    pub fn bad_params(message: impl ToString) -> Self {
        Self::new(BAD_PARAMS, ErrorKind::Invalid, message)
    }

    pub fn internal(message: impl ToString) -> Self {
        Self::new(INTERNAL, ErrorKind::Other, message)
    }

    pub fn no_run(kind: ErrorKind, message: impl ToString) -> Self {
        Self::new(NO_RUN, kind, message)
    }

    fn new(code: i32, kind: ErrorKind, message: impl ToString) -> Self {
        Self { code, message: message.to_string(), data: Some(FailureData { kind }) }
    }
}

impl From<Faults> for Failure {
    fn from(faults: Faults) -> Self {
        Self::no_run(faults.kind(), faults)
    }
}
