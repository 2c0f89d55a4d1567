//! Reads a server's tools one by one, so that a faulty entry costs no other.

use rmcp::model::Tool;
use serde_json::{Value, json};

pub(super) struct Listed {
    pub name: String,
    /// The tool, or why it cannot be used.
    pub tool: Result<Tool, String>,
}

impl Listed {
    pub fn read(entry: Value) -> Self {
        let name = entry["name"].as_str().unwrap_or("unnamed").to_owned();
        Self { name, tool: read_tool(entry) }
    }
}

fn read_tool(entry: Value) -> Result<Tool, String> {
    let mut schema = match &entry["inputSchema"] {
        // Servers often give no schema for a tool without arguments.
        Value::Null => json!({"type": "object"}),
        schema => schema.clone(),
    };
    let Some(keywords) = schema.as_object_mut() else { return Err("its schema is not an object".into()) };
    // Go writes an empty list or map as null.
    keywords.retain(|_, value| !value.is_null());
    if keywords.get("type").and_then(Value::as_str).is_some_and(|kind| kind != "object") {
        return Err("its schema does not describe an object of arguments".into());
    }
    // A provider refuses a whole request over one invalid schema.
    if let Err(error) = jsonschema::validator_for(&schema) {
        return Err(format!("its schema is not valid at '{}': {error}", error.instance_path()));
    }

    // Only what we use is read, so a fault in any other field is harmless.
    let reads_only = entry["annotations"]["readOnlyHint"].as_bool();
    let used = json!({
        "name": entry["name"].as_str().ok_or("it has no name")?,
        "description": entry["description"].as_str().or(entry["title"].as_str()),
        "inputSchema": schema,
        "annotations": {"readOnlyHint": reads_only},
    });
    serde_json::from_value(used).map_err(|error| error.to_string())
}
