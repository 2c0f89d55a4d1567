//! The protocol's JSON Schema, in the plain shapes that code generators handle well.

use rolecast::journal::RunSummary;
use rolecast::tools::{Changes, Undone};
use rolecast::{ApprovalRequest, QuestionRequest, RunResult, SkillDefinition};
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::by_id::{FollowParams, SendParams, StopParams};
use super::catalog::*;
use super::failure::Failure;
use super::messages::*;
use super::middleware::*;
use super::model::{ModelReply, ModelRequest};
use super::records::*;
use super::use_chat::ChatParams;

pub fn protocol() -> Value {
    let mut settings = SchemaSettings::draft07();
    settings.transforms = vec![Box::new(RecursiveTransform(simplify))];
    let types = &mut settings.into_generator();
    let to_server = json!({
        "open": request::<OpenParams, OpenResult>(types),
        "run": request::<RunParams, RunResult>(types),
        "call": request::<CallParams, RunResult>(types),
        "resume": request::<ResumeParams, RunResult>(types),
        "send": request::<SendParams, ()>(types),
        "stop": request::<StopParams, ()>(types),
        "follow": request::<FollowParams, RunResult>(types),
        "work": request::<Map<String, Value>, ()>(types),
        "tools": request::<Map<String, Value>, Vec<String>>(types),
        "search": request::<SearchParams, Vec<Hit>>(types),
        "skills": request::<SkillsParams, Vec<SkillDefinition>>(types),
        "addSkill": request::<AddSkillParams, ()>(types),
        "removeSkill": request::<RemoveSkillParams, ()>(types),
        "declared": request::<DeclaredParams, Declared>(types),
        "approveSkill": request::<ApproveSkillParams, Declared>(types),
        "history": request::<HistoryParams, Vec<Map<String, Value>>>(types),
        "runs": request::<RunsParams, Vec<RunSummary>>(types),
        "forget": request::<ForgetParams, usize>(types),
        "chat": request::<ChatParams, RunResult>(types),
        "diff": request::<ChangesParams, Changes>(types),
        "undo": request::<ChangesParams, Undone>(types),
        "redo": request::<RedoParams, Undone>(types),
        "cancel": notification::<CancelParams>(types),
        "credit": notification::<CreditParams>(types),
    });
    let to_client = json!({
        "tool": callback::<ToolParams, Value>(types),
        "checkArguments": callback::<ToolParams, ()>(types),
        "activate": callback::<Activation, ActivateResult>(types),
        "approve": callback::<ApprovalRequest, ApproveResult>(types),
        "ask": callback::<QuestionRequest, Option<String>>(types),
        "checkOutput": callback::<CheckOutputParams, ()>(types),
        "model": callback::<ModelRequest, ModelReply>(types),
        "beforeTask": callback::<TaskStep, Option<ContextChange>>(types),
        "beforeAnswer": callback::<AnswerStep, Option<AnswerChange>>(types),
        "beforeModel": callback::<ModelStep, Option<ContextChange>>(types),
        "afterModel": callback::<ReplyStep, Option<ReplyChange>>(types),
        "beforeTool": callback::<ToolStep, Option<ToolChange>>(types),
        "afterTool": callback::<ResultStep, Option<ResultChange>>(types),
        "observed": notification::<EventParams>(types),
        "event": notification::<EventParams>(types),
        "cancel": notification::<CancelParams>(types),
        "release": notification::<ReleaseParams>(types),
    });
    types.subschema_for::<ToolOutput>();
    let error = types.subschema_for::<Failure>();
    let mut definitions = Value::from(types.take_definitions(true));
    let settings = &mut definitions["Settings"]["properties"];
    *settings = entries(settings.take()).map(|(key, schema)| (camel_case(&key), schema)).collect();
    merge_variants(&mut definitions["RunResult"], "status");
    let description = "With the option `messages`, the conversation, which `history` takes.";
    let message = json!({ "type": "object", "additionalProperties": true });
    definitions["RunResult"]["properties"]["messages"] =
        json!({ "description": description, "type": "array", "items": message });
    merge_variants(&mut definitions["Pending"], "type");
    definitions["Pending"]["properties"]["type"]["title"] = "PendingType".into();
    name_events(&mut definitions);
    definitions.as_object_mut().into_iter().for_each(Map::sort_keys);
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Rolecast",
        "protocol": PROTOCOL,
        "toServer": to_server,
        "toClient": to_client,
        "error": error,
        "definitions": definitions,
    })
}

fn request<P: JsonSchema, R: JsonSchema>(types: &mut SchemaGenerator) -> Value {
    json!({ "params": types.subschema_for::<P>(), "result": types.subschema_for::<R>() })
}

fn callback<P: JsonSchema, R: JsonSchema>(types: &mut SchemaGenerator) -> Value {
    let mut callback = request::<P, R>(types);
    callback["params"] = json!({ "allOf": [callback["params"], types.subschema_for::<CallbackOrigin>()] });
    callback
}

fn notification<P: JsonSchema>(types: &mut SchemaGenerator) -> Value {
    json!({ "params": types.subschema_for::<P>() })
}

fn entries(object: Value) -> serde_json::map::IntoIter {
    if let Value::Object(object) = object { object.into_iter() } else { Map::new().into_iter() }
}

fn items(array: Option<Value>) -> Vec<Value> {
    if let Some(Value::Array(items)) = array { items } else { Vec::new() }
}

fn simplify(schema: &mut Schema) {
    for key in ["default", "format"] {
        schema.remove(key);
    }
    // Draft 7 gives the siblings of a reference no meaning.
    if schema.get("$ref").is_some() {
        schema.remove("description");
    }
    let word = |variant: &Value| variant.get("const").cloned();
    if let Some(words) = schema.get("oneOf").and_then(|all| all.as_array()?.iter().map(word).collect::<Option<Value>>())
    {
        schema.remove("oneOf");
        schema.insert("type".into(), "string".into());
        schema.insert("enum".into(), words);
    }
}

/// Makes an enum, such as a flattened `Ending`, one field that names the variant, beside optional fields.
fn merge_variants(object: &mut Value, tag: &str) {
    let mut names = Vec::new();
    for mut variant in items(object.as_object_mut().and_then(|object| object.shift_remove("oneOf"))) {
        names.push(variant["properties"][tag]["const"].take());
        entries(variant["properties"].take()).for_each(|(key, schema)| object["properties"][key] = schema);
    }
    if !names.is_empty() {
        object["type"] = "object".into();
        object["properties"][tag] = json!({ "type": "string", "enum": names });
        object["required"] = [items(Some(object["required"].take())), vec![tag.into()]].concat().into();
    }
}

/// Makes `Event` a union of named types, such as `TextEvent`, each with the fields that all share.
fn name_events(definitions: &mut Value) {
    let mut shared = definitions["Event"].take();
    let mut union = Vec::new();
    let mut types = Vec::new();
    for mut event in items(Some(shared["oneOf"].take())) {
        merge_variants(&mut event, "status");
        entries(shared["properties"].clone()).for_each(|(key, schema)| event["properties"][key] = schema);
        event["required"] = [&event, &shared].map(|part| items(part.get("required").cloned())).concat().into();
        let tag = event["properties"]["type"]["const"].as_str().unwrap_or_default().to_owned();
        let name = format!("{}Event", heck::AsUpperCamelCase(&tag));
        types.push(tag);
        union.push(json!({ "$ref": format!("#/definitions/{name}") }));
        definitions[name] = event;
    }
    definitions["EventType"]["enum"] = types.into();
    definitions["Event"] = json!({ "description": shared["description"], "oneOf": union });
}
