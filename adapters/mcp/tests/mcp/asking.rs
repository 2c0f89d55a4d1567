//! Our server's approvals and questions, in both forms of elicitation.

use std::sync::{Arc, Mutex};

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ClientConfig, ElicitRequestParams, ElicitResult, ProtocolVersion, object,
};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RequestContext, RunningService};
use rmcp::{ClientHandler, ErrorData, RoleClient, ServiceExt};
use rolecast_core::model::Reply;
use rolecast_core::{Caller, Runtime, ScriptedModel, SkillDefinition, Tool};
use rolecast_mcp::SkillServer;
use serde_json::{Value, json};

use crate::kit::holds;

/// Gives one answer to every form.
struct Person {
    answer: Value,
    forms: Mutex<Vec<Value>>,
}

impl ClientHandler for Person {
    fn get_info(&self) -> ClientConfig {
        let capabilities = serde_json::from_value(json!({"elicitation": {"form": {}}})).unwrap();
        ClientConfig::new(capabilities, Default::default())
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn create_elicitation(
        &self,
        form: ElicitRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        self.forms.lock().unwrap().push(json!(form));
        serde_json::from_value(self.answer.clone()).map_err(|_| ErrorData::internal_error("no screen", None))
    }
}

/// Its skill makes this call twice, and answers with the results.
fn server(tool: &'static str, arguments: Value) -> SkillServer {
    let model = ScriptedModel::from_fn(move |request| match request.results().len() {
        0 | 1 => Reply::call(tool, arguments.clone()),
        _ => Reply::say(request.results().join("|")),
    });
    let risky = Tool::with_schema("risky", "", json!({}), async |_: Value| Ok("ran")).needs_confirmation();
    let skill = |name| SkillDefinition::new(name, "Works.", "Work.");
    let runtime = Runtime::builder(model).tool(risky).skills([skill("work"), skill("other")]);
    SkillServer::new(runtime.build().unwrap(), Caller::default())
}

fn lifecycles() -> [ClientLifecycleMode; 2] {
    [
        ClientLifecycleMode::Initialize,
        ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] },
    ]
}

async fn connect(
    server: SkillServer,
    mode: ClientLifecycleMode,
    answer: Value,
) -> RunningService<RoleClient, Arc<Person>> {
    let (near, far) = tokio::io::duplex(4096);
    tokio::spawn(async { server.serve(far).await.unwrap().waiting().await });
    Arc::new(Person { answer, forms: Mutex::default() }).serve_with_lifecycle(near, mode).await.unwrap()
}

async fn work(server: SkillServer, mode: ClientLifecycleMode, answer: Value) -> (String, Vec<Value>) {
    let client = connect(server, mode, answer).await;
    let result = client.call_tool(CallToolRequestParams::new("work")).await.unwrap();
    (result.content[0].as_text().unwrap().text.clone(), client.service().forms.lock().unwrap().clone())
}

fn accept(content: Value) -> Value {
    json!({"action": "accept", "content": content})
}

#[tokio::test]
async fn only_a_choice_in_the_form_approves() {
    for mode in lifecycles() {
        let risky = async |answer| work(server("risky", json!({})), mode.clone(), answer).await;
        let (text, forms) = risky(accept(json!({"allow": "once"}))).await;
        assert_eq!((&*text, forms.len()), ("ran|ran", 2));
        holds(forms[0]["message"].as_str().unwrap(), &["Skill 'work' wants to call risky"]);
        let (text, forms) = risky(accept(json!({"allow": "run"}))).await;
        assert_eq!((&*text, forms.len()), ("ran|ran", 1));
        holds(&risky(accept(json!({"allow": "no", "reason": "not today"}))).await.0, &["refused", "not today"]);
        for refusal in [accept(json!({})), json!({"action": "decline", "content": {"allow": "once"}})] {
            holds(&risky(refusal).await.0, &["The operator was asked, and refused"]);
        }
    }
    holds(&work(server("risky", json!({})), ClientLifecycleMode::Initialize, Value::Null).await.0, &["refused"]);
}

#[tokio::test]
async fn a_server_can_keep_its_client_from_approving() {
    let server = server("risky", json!({})).elicitation(false);
    let (text, forms) = work(server, ClientLifecycleMode::Initialize, accept(json!({"allow": "once"}))).await;
    holds(&text, &["nobody to ask"]);
    assert!(forms.is_empty());
}

#[tokio::test]
async fn questions_become_a_form() {
    let options = json!([{"label": "red", "description": "Warm."}, {"label": "blue"}]);
    let questions = json!([{"question": "Name?"}, {"question": "Colors?", "options": options, "multiSelect": true}]);
    for mode in lifecycles() {
        let answer = accept(json!({"answer1": "Ada", "answer2": ["red"], "other2": "teal"}));
        let (text, forms) = work(server("ask_user", json!({"questions": questions})), mode, answer).await;
        holds(&text, &["Name?\nAda\n\nColors?\nred, teal|"]);
        let colors = &forms[0]["requestedSchema"]["properties"]["answer2"];
        assert_eq!(colors["items"]["enum"], json!(["red", "blue"]));
        assert_eq!(colors["description"], "Colors?\nred: Warm.");
    }
}

#[tokio::test]
async fn a_request_state_works_once_and_for_its_own_tool() {
    let [_, mode] = lifecycles();
    let client = connect(server("risky", json!({})), mode, Value::Null).await;
    let again = async |name: &'static str, state: Option<&String>, answers: Value| {
        let mut request = CallToolRequestParams::new(name);
        request.request_state = state.cloned();
        request.input_responses = Some(object(answers).into_iter().collect());
        let CallToolResponse::InputRequired(asked) = client.call_tool_once(request).await? else { panic!("it ended") };
        let key = asked.input_requests.unwrap().into_keys().next().unwrap();
        Ok::<_, rmcp::ServiceError>((asked.request_state.unwrap(), key))
    };
    let (first, key) = again("work", None, json!({})).await.unwrap();
    let approval = json!({&key: accept(json!({"allow": "once"}))});
    assert!(again("other", Some(&first), approval.clone()).await.is_err());
    let (second, same_key) = again("work", Some(&first), json!({})).await.unwrap();
    assert_eq!(same_key, key);
    assert!(again("work", Some(&first), approval.clone()).await.is_err());
    assert_ne!(again("work", Some(&second), approval).await.unwrap().1, key);
}
