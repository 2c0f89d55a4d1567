//! Arguments as models really write them.

use crate::kit::*;

#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
struct Args {
    path: String,
    #[serde(default)]
    count: u64,
    #[serde(default)]
    deep: bool,
    #[serde(default)]
    parts: Vec<Part>,
    note: Option<String>,
}

#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
struct Part {
    size: i32,
}

async fn result_of(tool: &Tool, arguments: &str) -> String {
    let mut reply = call(tool.name());
    reply.message.calls[0].arguments = arguments.into();
    let (model, seen) = script([("root", vec![reply])]);
    Runtime::builder(model).tool(tool.clone()).build().unwrap().run("go").await.unwrap();
    seen.last("root").results.remove(0)
}

fn echo() -> Tool {
    Tool::new("echo", "", async |arguments: Args| Ok(arguments)).argument_aliases([("file", "path")])
}

#[tokio::test]
async fn what_is_certain_is_converted() {
    let wanted = json!({ "path": "7", "count": 2, "deep": true, "parts": [{ "size": -3 }], "note": "" }).to_string();
    for arguments in [
        r#"{"path": 7, "count": "2", "deep": "True", "parts": [{"size": "-3"}], "note": ""}"#,
        r#"{"file": "7", "count": 2.0, "deep": true, "parts": "[{\"size\": -3}]", "note": "", "other": null}"#,
        r#""{\"path\": \"7\", \"count\": 2, \"deep\": true, \"parts\": [{\"size\": -3}], \"note\": \"\"}""#,
    ] {
        assert_eq!(result_of(&echo(), arguments).await, wanted, "{arguments}");
    }
    let absent = result_of(&echo(), r#"{"path": "", "count": "", "deep": null}"#).await;
    assert_eq!(absent, json!({ "path": "", "count": 0, "deep": false, "parts": [], "note": null }).to_string());
    assert!(
        result_of(&echo(), r#"{"path": "a", "count": "18446744073709551615"}"#)
            .await
            .contains(":18446744073709551615,")
    );
}

#[tokio::test]
async fn the_rest_is_refused_with_the_valid_names() {
    let schema = json!({ "type": "object", "properties": { "path": {}, "size": { "type": "number" } } });
    let listed = Tool::with_schema("listed", "", schema, async |arguments: Value| Ok(arguments));
    for (tool, arguments, wanted) in [
        (
            echo(),
            r#"{"path": "a", "append": true}"#,
            "no argument 'append', so nothing was done. The valid ones: path, count",
        ),
        (echo(), r#"{"path": "a", "parts": [{"size": 1, "sise": 2}]}"#, "Did you mean 'size'? The valid ones: size."),
        (echo(), r#"{"path": "a", "file": "b"}"#, "no argument 'file'"),
        (echo(), r#"{"path": "a", "count": "2.5"}"#, "/count"),
        (echo(), r#"{"path": "a", "deep": 1}"#, "/deep"),
        (listed.clone(), r#"{"path": "a", "cwd": "b"}"#, "The valid ones: path, size."),
        (listed, r#"{"size": 20000000000000000001}"#, "does not fit in 64 bits"),
    ] {
        let result = result_of(&tool, arguments).await;
        assert!(result.contains(wanted), "{arguments}: {result}");
    }
}

#[tokio::test]
async fn a_task_takes_claude_codes_names() {
    let task = |kind| Reply::call("task", json!({ "subagent_type": kind, "description": "Look", "prompt": "p" }));
    let (model, seen) = script([("lead", vec![task("scout"), task("general-purpose")])]);
    let runtime = Runtime::builder(model).skills([skill("lead"), skill("scout")]).build().unwrap();
    assert_eq!(statuses(&runtime.run("go").skill("lead").await.unwrap()), [CallStatus::Ok; 2]);
    assert_eq!((seen.of("scout").len(), seen.of("root").len()), (1, 1));
}

#[tokio::test]
async fn a_wrong_value_deep_in_a_recursive_schema_is_refused() {
    let term = json!({ "$ref": "#/$defs/term" });
    let operation = |op| json!({ "type": "object", "properties": { "left": term, "op": { "const": op } } });
    let terms = json!({ "anyOf": [{ "type": "number" }, operation("+"), operation("-"), operation("*")] });
    let schema = json!({ "properties": { "term": term }, "$defs": { "term": terms } });
    let tool = Tool::with_schema("solve", "", schema, async |_: Value| Ok(()));
    // Trying every alternative at every level would never end.
    let deep = (0..60).fold(json!([]), |left, _| json!({ "left": left, "op": "*" }));
    assert!(result_of(&tool, &json!({ "term": deep }).to_string()).await.contains("does not meet the schema"));
}
