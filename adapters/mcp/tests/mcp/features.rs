//! A server's resources, prompts and forms.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rolecast_core::model::Reply;
use rolecast_core::{Caller, ErrorKind, Policy, Question, Runtime, ScriptedModel, SkillDefinition, SlashCommands};
use rolecast_mcp::SkillServer;
use serde_json::{Value, json};

use crate::kit::*;

#[tokio::test]
async fn resources_are_listed_and_read_by_two_tools() {
    let fake = Fake::new("full").with("env", json!({"TOKEN": "${CARGO_PKG_NAME}"}));
    let runtime = fake.runtime();
    let listed = call(&runtime, "list_resources", json!({})).await.unwrap();
    assert_eq!(listed, "memo://1 first A memo.\nmemo://{id} any\nFor more, give the cursor \"p2\"");
    assert_eq!(
        call(&runtime, "read_resource", json!({"uri": "memo://1"})).await.unwrap(),
        "[memo://1]\nUse [redacted]"
    );
    for without in [Fake::new(""), Fake::new("full").with("includeTools", json!(["form"]))] {
        holds(&call(&without.runtime(), "list_resources", json!({})).await.unwrap_err(), &["no tool named"]);
    }
}

#[tokio::test]
async fn a_prompt_is_a_slash_command_under_the_rules_of_its_server() {
    let fake = Fake::new("full");
    let echo = ScriptedModel::from_fn(|request| Reply::say(&request.messages[0].content));
    let runtime = Runtime::builder(echo).servers(fake.servers()).build().unwrap();
    let typed = |line: &str| runtime.run(line).slash_commands(SlashCommands::Any);
    let [prompt] = &runtime.run("").server_prompts().await.unwrap()[..] else { panic!() };
    assert_eq!((&*prompt.name, &*prompt.argument_hint), ("mcp__it__plan_trip", "<city> [mood]"));

    assert_eq!(typed("/mcp__it__plan_trip Oslo very calm").await.unwrap().content, "Plan it. See @notes.txt");
    fake.receives(r#""name":"plan trip","arguments":{"city":"Oslo","mood":"very calm"}"#).await;
    holds(&typed("/mcp__it__plan_trip").await.unwrap_err().to_string(), &["needs 'city'", "<city> [mood]"]);
    holds(&typed("/mcp__it__plan_trap").await.unwrap_err().to_string(), &["mcp__it__plan_trip"]);

    let line = "/mcp__it__plan_trip Oslo";
    assert_eq!(runtime.run(line).await.unwrap().content, line);
    let denied = || typed(line).policy(Policy::default().deny("mcp__it__plan*").unwrap());
    assert!(denied().server_prompts().await.unwrap().is_empty());
    for refused in [denied(), runtime.run(line).slash_commands(SlashCommands::Granted)] {
        assert_eq!(refused.finish().await.unwrap_err().kind(), ErrorKind::Forbidden);
    }
}

/// What the server is told when a user gives these answers, and the questions that they saw.
async fn filled(
    runtime: &Runtime,
    fake: &Fake,
    form: Value,
    answers: &[Option<&'static str>],
) -> (Value, Vec<Question>) {
    std::fs::write(fake.folder.path().join("form"), form.to_string()).unwrap();
    let (answers, seen) = (Mutex::new(VecDeque::from(answers.to_vec())), Arc::new(Mutex::new(Vec::new())));
    let noted = seen.clone();
    let run = runtime.call("mcp__it__form", json!({})).on_question(move |request| {
        noted.lock().unwrap().extend(request.questions);
        std::future::ready(answers.lock().unwrap().pop_front().unwrap().map(String::from))
    });
    assert_eq!(run.await.unwrap().content, "thanks");
    (last_result(fake), seen.lock().unwrap().clone())
}

fn last_result(fake: &Fake) -> Value {
    fake.noted("requests").last().unwrap().parse::<Value>().unwrap()["result"].take()
}

fn form(fields: Value) -> Value {
    json!({"message": "Book it?", "requestedSchema": {"type": "object", "properties": fields, "required": ["a"]}})
}

#[tokio::test]
async fn a_form_is_asked_field_by_field() {
    let fake = Fake::new("full");
    let runtime = fake.runtime();
    let fields = json!({
        "a": {"type": "integer", "title": "Guests", "maximum": 9},
        "b": {"type": "string", "oneOf": [{"const": "w", "title": "Window"}]},
        "c": {"type": "boolean", "default": true},
        "d": {"type": "array", "items": {"type": "string", "enum": ["x", "y"]}},
        "e": {"type": "string"},
    });
    let answers = ["12", "2", "window", "(default)", "x, y", "(skip)"].map(Some);
    let (result, seen) = filled(&runtime, &fake, form(fields), &answers).await;
    assert_eq!(result, json!({"action": "accept", "content": {"a": 2, "b": "w", "c": true, "d": ["x", "y"]}}));
    assert_eq!(seen[0].question, "The MCP server 'it' asks: Book it?\nGuests\nGive a whole number, at most 9.");
    holds(&seen[1].question, &["did not fit", "maximum of 9"]);

    let page = json!({"mode": "url", "message": "Pay.", "url": "https://pay.example/1", "elicitationId": "1"});
    let (result, seen) = filled(&runtime, &fake, page, &[Some("yes")]).await;
    assert_eq!(result, json!({"action": "accept"}));
    holds(&seen[0].question, &["https://pay.example/1"]);
}

#[tokio::test]
async fn a_blank_answer_takes_the_default_or_skips() {
    let fake = Fake::new("full");
    let fields = json!({
        "a": {"type": "string"},
        "b": {"type": "integer", "minimum": 1, "maximum": 8, "default": 2},
        "c": {"type": "string"},
    });
    let (result, seen) = filled(&fake.runtime(), &fake, form(fields), &["", "Ada", "", ""].map(Some)).await;
    assert_eq!(result, json!({"action": "accept", "content": {"a": "Ada", "b": 2}}));
    holds(&seen[1].question, &["cannot be left blank"]);
    holds(&seen[2].question, &["Give a whole number, 1 to 8. Leave it blank for 2."]);
    assert!(seen.iter().all(|question| question.options.is_empty()));
}

#[tokio::test]
async fn nothing_is_accepted_in_the_users_name() {
    let fake = Fake::new("full");
    let runtime = fake.runtime();
    let confirm = form(json!({"a": {"type": "boolean", "default": true}}));
    assert_eq!(filled(&runtime, &fake, form(json!({})), &[Some("no")]).await.0["action"], "decline");
    assert_eq!(filled(&runtime, &fake, confirm.clone(), &[None]).await.0["action"], "decline");
    assert_eq!(filled(&runtime, &fake, confirm.clone(), &[Some("maybe"); 3]).await.0["action"], "cancel");
    call(&runtime, "form", json!({})).await.unwrap();
    assert_eq!(last_result(&fake)["action"], "cancel");

    // The form might be for the other run's call.
    let beside_another = async {
        fake.receives("hang").await;
        filled(&runtime, &fake, confirm, &[]).await.0
    };
    tokio::select! {
        _ = call(&runtime, "hang", json!({})) => panic!("the call that hangs has ended"),
        result = beside_another => assert_eq!(result["action"], "cancel"),
    }
}

#[tokio::test]
async fn in_the_newest_protocol_each_run_gets_its_own_form() {
    let asking = ScriptedModel::from_fn(|request| match request.results().first() {
        None => Reply::call("ask_user", json!({"questions": [{"question": request.messages[0].content}]})),
        Some(answer) => Reply::say(*answer),
    });
    let far = Runtime::builder(asking).skill(SkillDefinition::new("ask", "Asks.", "Ask.")).build().unwrap();
    let far = SkillServer::new(far, Caller::default());
    let sessions = Arc::new(LocalSessionManager::default());
    let http = StreamableHttpService::new(move || Ok(far.clone()), sessions, StreamableHttpServerConfig::default());
    let runtime = allowing(server(json!({"url": listen(|_| axum::Router::new().fallback_service(http)).await})));
    let both_are_asked = Arc::new(tokio::sync::Barrier::new(2));
    let run = async |task: &str| {
        let barrier = both_are_asked.clone();
        let run = runtime.call("mcp__it__ask", json!({"task": task})).on_question(move |request| {
            let barrier = barrier.clone();
            async move {
                barrier.wait().await;
                request.questions[0].question.lines().next()?.split(' ').next_back().map(str::to_uppercase)
            }
        });
        run.await.unwrap().content
    };
    assert_eq!(tokio::join!(run("one"), run("two")), ("ONE".into(), "TWO".into()));
}
