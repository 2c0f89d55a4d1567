use std::sync::{Arc, Mutex};

use rmcp::model::{CallToolRequestParams, GetPromptRequestParams, PaginatedRequestParams, object};
use rmcp::model::{CallToolResult, ProgressNotificationParam};
use rmcp::service::{NotificationContext, RunningService};
use rmcp::{ClientHandler, RoleClient, ServiceExt};
use rolecast_core::model::{ModelError, Reply};
use rolecast_core::{Caller, EventKind, Policy, Runtime, RuntimeBuilder, ScriptedModel, Skill, SkillDefinition, Tool};
use rolecast_mcp::SkillServer;
use serde_json::{Value, json};

use crate::kit::{eventually, holds};

#[derive(Default)]
struct Progress(Mutex<Vec<(f64, String)>>);

impl ClientHandler for Progress {
    async fn on_progress(&self, news: ProgressNotificationParam, _: NotificationContext<RoleClient>) {
        self.0.lock().unwrap().push((news.progress, news.message.unwrap()));
    }
}

type Client = RunningService<RoleClient, Progress>;

fn skill(name: &str) -> SkillDefinition {
    SkillDefinition::new(name, "Does a thing.", "Do $ARGUMENTS well.")
}

fn echoing() -> RuntimeBuilder {
    Runtime::builder(ScriptedModel::from_fn(|request| Reply::say(&request.messages[0].content))).skill(skill("echo"))
}

async fn connect(runtime: RuntimeBuilder) -> Client {
    let (server, (near, far)) =
        (SkillServer::new(runtime.build().unwrap(), Caller::new("me")), tokio::io::duplex(4096));
    tokio::spawn(async { server.serve(far).await.unwrap().waiting().await });
    Progress::default().serve(near).await.unwrap()
}

async fn call(client: &Client, name: &'static str, arguments: Value) -> CallToolResult {
    client.call_tool(CallToolRequestParams::new(name).with_arguments(object(arguments))).await.unwrap()
}

fn outcome(result: &CallToolResult) -> Result<&str, &str> {
    let text = &*result.content[0].as_text().unwrap().text;
    if result.is_error == Some(true) { Err(text) } else { Ok(text) }
}

#[tokio::test]
async fn a_skill_is_a_tool_that_reports_progress() {
    let client = connect(echoing()).await;
    assert_eq!(outcome(&call(&client, "echo", json!({"task": "this"})).await), Ok("this"));
    eventually("progress", || client.service().0.lock().unwrap().len() == 3).await;
    let expected = [(1.0, "echo started"), (2.0, "echo is at step 1"), (3.0, "echo finished")];
    assert_eq!(*client.service().0.lock().unwrap(), expected.map(|(count, text)| (count, text.to_owned())));
    holds(outcome(&call(&client, "echo", json!({"prompt": "this"})).await).unwrap_err(), &["expected `task`"]);
}

#[tokio::test]
async fn the_policy_the_owner_and_the_skill_decide_what_is_served() {
    let runtime = echoing().skills([skill("denied"), skill("manual").model_invocable(false)]);
    let runtime = runtime.skills(["me", "other"].map(|owner| Skill::from(skill(owner)).owned_by(owner)));
    let client = connect(runtime.policy(Policy::default().deny("Skill(denied)").unwrap())).await;
    let (tools, prompts) = (client.list_all_tools().await.unwrap(), client.list_all_prompts().await.unwrap());
    assert_eq!(tools.iter().map(|tool| &*tool.name).collect::<Vec<_>>(), ["echo", "me"]);
    assert_eq!(prompts.iter().map(|prompt| &*prompt.name).collect::<Vec<_>>(), ["echo", "manual", "me"]);
    holds(outcome(&call(&client, "denied", json!({})).await).unwrap_err(), &["blocked by permission policy"]);
    assert!(client.get_prompt(GetPromptRequestParams::new("denied")).await.is_err());
    for hidden in ["manual", "other", "absent"] {
        holds(&client.call_tool(CallToolRequestParams::new(hidden)).await.unwrap_err().to_string(), &["not found"]);
    }
}

#[tokio::test]
async fn an_output_schema_gives_structured_content() {
    let schema = json!({"type": "object", "required": ["n"]});
    let client = connect(echoing().skill(skill("data").output_schema(schema.clone()))).await;
    assert_eq!(client.list_all_tools().await.unwrap()[0].output_schema, Some(object(schema).into()));
    assert_eq!(call(&client, "data", json!({"task": r#"{"n": 1}"#})).await.structured_content, Some(json!({"n": 1})));
    let wrong = call(&client, "data", json!({"task": "{}"})).await;
    holds(outcome(&wrong).unwrap_err(), &["did not meet the output schema"]);
    assert_eq!(wrong.structured_content, None);
}

#[tokio::test]
async fn an_early_ending_is_an_error_with_its_reason() {
    let failing = ScriptedModel::from_async(|_| async { Err(ModelError::new("no quota")) });
    let client = connect(Runtime::builder(failing).skill(skill("work"))).await;
    holds(outcome(&call(&client, "work", json!({})).await).unwrap_err(), &["no quota"]);

    let risky = Tool::with_schema("risky", "", json!({}), async |_: Value| Ok("ran")).needs_confirmation();
    let looping = ScriptedModel::from_fn(|request| {
        assert!(request.results().iter().all(|result| result.contains("nobody to ask")));
        Reply::call("risky", json!({}))
    });
    let client = connect(Runtime::builder(looping).tool(risky).skill(skill("work").max_steps(2))).await;
    holds(outcome(&call(&client, "work", json!({})).await).unwrap_err(), &["stopped at", "step"]);
}

#[tokio::test]
async fn a_call_can_be_cancelled_and_holds_up_no_other() {
    let model = ScriptedModel::from_async(|request| {
        let waits = request.messages[0].content == "wait";
        async move { if waits { std::future::pending().await } else { Ok(Reply::say("done")) } }
    });
    let endings = Arc::new(Mutex::new(Vec::new()));
    let sink = endings.clone();
    let runtime = Runtime::builder(model).skill(skill("work")).observer(move |event| {
        if let EventKind::RunEnded { result } = &event.kind {
            sink.lock().unwrap().push(result.ending.to_string());
        }
    });
    let client = connect(runtime).await;
    let other = async {
        eventually("the first call", || !client.service().0.lock().unwrap().is_empty()).await;
        call(&client, "work", json!({"task": "go"})).await
    };
    tokio::select! {
        _ = call(&client, "work", json!({"task": "wait"})) => panic!("the call that waits has ended"),
        result = other => assert_eq!(outcome(&result), Ok("done")),
    }
    eventually("the cancel", || *endings.lock().unwrap() == ["finished", "was cancelled"]).await;
}

#[tokio::test]
async fn a_prompt_is_the_skills_text_and_then_the_task() {
    let client = connect(echoing().skill(skill("lead").delegates(["echo"]))).await;
    let request = GetPromptRequestParams::new("lead").with_arguments(object(json!({"task": "this"})));
    let messages = client.get_prompt(request).await.unwrap().messages;
    let texts: Vec<_> = messages.iter().map(|message| &*message.content.as_text().unwrap().text).collect();
    assert_eq!(texts, ["Do this well.", "this"]);
}

#[tokio::test]
async fn lists_come_in_pages() {
    let client = connect(echoing().skills((0..450).map(|n| skill(&format!("s{n}"))))).await;
    assert_eq!(client.list_tools(None).await.unwrap().tools.len(), 200);
    assert_eq!(client.list_all_tools().await.unwrap().len(), 451);
    assert_eq!(client.list_all_prompts().await.unwrap().len(), 451);
    assert!(client.list_tools(Some(PaginatedRequestParams::default().with_cursor(Some("7".into())))).await.is_err());
}
