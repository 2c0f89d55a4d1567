//! The OpenAPI document. Its types are those of the JSON-RPC protocol.

use axum::Json;
use serde_json::{Value, json};

use crate::serve::schema;

pub async fn document() -> Json<Value> {
    let types = schema::protocol()["definitions"].to_string().replace("#/definitions/", "#/components/schemas/");
    let named = |name: &str| json!({ "$ref": format!("#/components/schemas/{name}") });
    let object =
        |required: &str, properties| json!({ "type": "object", "required": [required], "properties": properties });
    let (text, any, result) = (json!({ "type": "string" }), json!({ "type": "object" }), named("RunResult"));
    let status = json!({ "anyOf": [result, object("runId", json!({ "runId": text, "status": text }))] });
    let id = json!({ "name": "id", "in": "path", "required": true, "schema": text });
    let wait = json!({ "name": "wait", "in": "query", "schema": { "type": "boolean" } });
    let caller = json!({ "name": "caller", "in": "query", "schema": text });
    let erased = json!({ "name": "caller", "in": "query", "required": true, "schema": text });
    let conversation = json!({ "name": "conversation", "in": "query", "schema": text });
    let limit = json!({ "name": "limit", "in": "query", "schema": { "type": "integer" } });
    let last_event = json!({ "name": "Last-Event-ID", "in": "header", "schema": text });

    let start = object("prompt", json!({ "prompt": text, "options": named("RunOptions") }));
    let message = object("message", json!({ "message": text }));
    let messages = json!({ "type": "array", "items": any });
    let runs = json!({ "type": "array", "items": named("RunSummary") });
    let removed = object("removed", json!({ "removed": { "type": "integer" } }));
    let mut events = operation("Follows a run's events.", json!([id, caller, last_event]), None, &any);
    events["responses"]["2XX"]["content"] = json!({ "text/event-stream": { "schema": named("Event") } });
    let mut send = operation("Steers a run.", json!([id, caller]), Some(&message), &any);
    send["responses"]["2XX"] = json!({ "description": "The run has the message." });
    Json(json!({
        "openapi": "3.1.0",
        "info": { "title": "Rolecast", "version": env!("CARGO_PKG_VERSION") },
        "security": [{ "token": [] }],
        "paths": {
            "/v1/runs": {
                "post": operation("Starts a run.", json!([wait]), Some(&start), &status),
                "get": operation("Lists runs with their usage.", json!([caller, conversation, limit]), None, &runs),
                "delete": operation("Erases a caller's runs, conversations and skills.", json!([erased]), None, &removed),
            },
            "/v1/runs/{id}": { "get": operation("Gives a run's result or status.", json!([id, caller]), None, &status) },
            "/v1/runs/{id}/events": { "get": events },
            "/v1/runs/{id}/messages": { "post": send },
            "/v1/runs/{id}/cancel": { "post": operation("Cancels a run.", json!([id, caller]), None, &result) },
            "/v1/runs/{id}/resume": { "post": operation("Resumes a run.", json!([id, wait]), Some(&named("ResumeOptions")), &status) },
            "/v1/conversations/{id}": { "get": operation("Gives a conversation's messages.", json!([id, caller]), None, &messages) },
            "/v1/models": { "get": operation("Lists the skills, as OpenAI lists models.", json!([]), None, &any) },
            "/v1/models/{id}": { "get": operation("Gives one skill as a model.", json!([id]), None, &any) },
            "/v1/chat/completions": { "post": operation("Runs a skill, in OpenAI's format.", json!([]), Some(&any), &any) },
            "/mcp": { "post": operation("Serves the skills over MCP's streamable HTTP.", json!([]), Some(&any), &any) },
        },
        "components": {
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
            "schemas": serde_json::from_str::<Value>(&types).unwrap_or_default(),
        },
    }))
}

fn operation(summary: &str, parameters: Value, body: Option<&Value>, result: &Value) -> Value {
    let content = |schema: &Value| json!({ "application/json": { "schema": schema } });
    let responses = json!({
        "2XX": { "description": "It was done.", "content": content(result) },
        "default": { "description": "An error, with `error.message` and `error.kind`." },
    });
    let mut operation = json!({ "summary": summary, "parameters": parameters, "responses": responses });
    if let Some(body) = body {
        operation["requestBody"] = json!({ "required": true, "content": content(body) });
    }
    operation
}
