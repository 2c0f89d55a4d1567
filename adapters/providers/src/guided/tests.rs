use std::sync::Mutex;

use rolecast_core::model::ToolSpec;
use rolecast_core::{ScriptedModel, lock};

use super::*;

const ANSWER: &str = r#"{"thought": "Done.", "action": "answer"}"#;

fn tool(name: &str, arguments: &[&str]) -> Cached<ToolSpec> {
    let properties: serde_json::Map<_, _> = arguments.iter().map(|it| (it.to_string(), json!({}))).collect();
    let parameters = json!({ "properties": properties });
    Cached::new(ToolSpec { name: name.into(), description: "Does it.".into(), parameters })
}

fn workspace() -> Vec<Cached<ToolSpec>> {
    let edit = tool("edit", &["file_path", "old_string", "new_string"]);
    vec![tool("read", &["file_path", "offset"]), edit, tool("bash", &["command"])]
}

fn call(name: &str, command: &str) -> ToolCall {
    ToolCall { id: String::new(), name: name.into(), arguments: format!(r#"{{"command": "{command}"}}"#) }
}

/// A task and its calls. A line such as `bash ls !` stands for a call that failed.
fn after(lines: &[&str]) -> Vec<Cached<Message>> {
    let mut messages = vec![Message::user("Do it.")];
    for (line, id) in lines.iter().zip(1..) {
        let (name, command) = line.split_once(' ').unwrap_or((line, ""));
        let call = ToolCall { id: format!("{id}"), ..call(name, command.trim_end_matches(" !")) };
        let mut result = Message::tool(&call.id, "text");
        result.is_error = line.ends_with('!');
        messages.extend([Message::assistant("", vec![call]), result]);
    }
    messages.into_iter().map(Cached::new).collect()
}

/// The reply, and the system prompt and schema of each request.
async fn guide(
    tools: &[Cached<ToolSpec>],
    messages: &[Cached<Message>],
    replies: &[&str],
) -> (Result<Message, ModelError>, Vec<String>) {
    let asked = Arc::new(Mutex::new(Vec::new()));
    let (log, replies) = (asked.clone(), replies.iter().map(|text| Reply::say(*text)).collect::<Vec<_>>());
    let model = Guided::new(ScriptedModel::from_fn(move |request| {
        assert!(request.tools.is_empty());
        let mut log = lock(&log);
        log.push(format!("{} {}", **request.system, json!(request.output_schema)));
        replies[log.len() - 1].clone()
    }));
    let system = Cached::new("Be kind.\n\n# Environment\n\n- Workspace: /w\n- Date: today\n\n# Memory\n\nNone.".into());
    let reply = model.complete(Request::new(&system, tools, messages), &|_| {}).await;
    (reply.map(|reply| reply.message), lock(&asked).clone())
}

#[test]
fn a_task_lacks_what_its_calls_do_not_show() {
    let menu = Menu::of(&workspace(), &[]);
    for (need, calls, lack) in [
        (Need::Nothing, &[][..], None),
        (Need::Look, &[], Some(Lack::Look)),
        (Need::Look, &["read !"], None),
        (Need::Look, &["ls"], Some(Lack::Read)),
        (Need::List, &["ls"], None),
        (Need::Change, &["read", "edit !", "bash sed"], Some(Lack::Change)),
        (Need::Compute, &["read"], Some(Lack::Computation)),
        (Need::Compute, &["read", "bash python3 !"], Some(Lack::Computation)),
        (Need::Compute, &["bash python3"], None),
        (Need::Change, &["read", "edit !", "bash cat a"], Some(Lack::Change)),
        (Need::Change, &["bash mv a b"], None),
        (Need::Repair, &["bash make !", "edit"], Some(Lack::Test)),
        (Need::Repair, &["edit", "bash make !"], Some(Lack::Repair)),
        (Need::Repair, &["bash make !", "edit", "bash make"], None),
    ] {
        assert_eq!(Task::of(&after(calls)).lack(need, &menu), lack, "{calls:?}");
    }
}

#[test]
fn a_call_may_be_repeated_once_something_has_changed() {
    let make = [call("bash", "make")];
    assert!(Task::of(&after(&["bash make !", "read"])).has_made(&make));
    assert!(!Task::of(&after(&["bash make !", "edit"])).has_made(&make));
}

#[tokio::test]
async fn a_model_that_stops_early_is_sent_back_and_at_last_fails() {
    let mut messages = after(&["read"]);
    let step = step::written(Lack::Change.thought(), &[call("bash", "false")]);
    for _ in 0..3 {
        let (reply, asked) = guide(&workspace(), &messages, &[ANSWER, r#"{"needs": "change"}"#, &step]).await;
        assert!(!asked[2].contains(r#"{"const":"answer"}"#));
        messages.push(Cached::new(reply.unwrap()));
    }
    let (reply, _) = guide(&workspace(), &messages, &[ANSWER, r#"{"needs": "change"}"#]).await;
    assert!(reply.unwrap_err().to_string().contains("did not make the change"));
}

#[tokio::test]
async fn the_prompt_is_short_and_a_step_is_never_the_answer() {
    let mut tools = workspace();
    tools.extend(
        ["task", "batch", "run_team", "Skill", "load_skill", "todo_write", "ask_user", "own"].map(|it| tool(it, &[])),
    );
    let replies = [ANSWER, r#"{"needs": "nothing"}"#, ANSWER, r#"{"answer": "Hello."}"#];
    let (reply, asked) = guide(&tools, &after(&[]), &replies).await;
    assert_eq!(reply.unwrap().content, "Hello.");
    for shown in ["- read(file_path)", "- own", "Be kind.", "- Date: today", "# Memory"] {
        assert!(asked[0].contains(shown), "{shown}");
    }
    for hidden in ["run_team", "offset", "Workspace: /w", r#"{"const":"edit"}"#] {
        assert!(!asked[0].contains(hidden), "{hidden}");
    }
}

#[tokio::test]
async fn an_only_tool_is_called_only_if_it_fits() {
    let step = step::written("I call it.", &[call("own", "a")]);
    for (fit, calls) in [(r#"{"same": true}"#, 1), (r#"{"same": false}"#, 0)] {
        let (reply, _) = guide(&[tool("own", &["command"])], &after(&[]), &[&step, fit, "No."]).await;
        assert_eq!(reply.unwrap().calls.len(), calls);
    }
}

#[tokio::test]
async fn a_server_that_ignores_the_schema_is_named() {
    let (reply, _) = guide(&workspace(), &after(&[]), &["Sure!"]).await;
    assert!(reply.unwrap_err().to_string().contains("must keep to a JSON Schema"));
}

#[test]
fn a_file_that_the_user_named_is_known_in_a_call() {
    let messages = [Cached::new(Message::user("Count the lines of a.txt"))];
    assert!(Task::of(&messages).names_file_of(&call("bash", "wc -l a.txt")));
    assert!(!Task::of(&messages).names_file_of(&call("bash", "grep lines b.txt")));
}

#[tokio::test]
async fn after_an_edit_that_missed_the_text_must_be_a_line_of_the_file() {
    let mut messages = vec![Message::user("Do it.")];
    for (name, result) in [("read", "1\t{\n2\t  size = 3\n"), ("edit", "a: old_string matches nowhere.")] {
        let call = ToolCall { id: name.into(), name: name.into(), arguments: r#"{"file_path": "a"}"#.into() };
        let mut result = Message::tool(name, result);
        result.is_error = name == "edit";
        messages.extend([Message::assistant("", vec![call]), result]);
    }
    let messages: Vec<_> = messages.into_iter().map(Cached::new).collect();
    let (_, asked) = guide(&workspace(), &messages, &[&step::written("", &[call("edit", "")])]).await;
    assert!(asked[0].contains(r#""old_string":{"enum":["size = 3","{"]}"#), "{}", asked[0]);
}
