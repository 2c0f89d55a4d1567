//! Skills as an MCP server.

mod asking;
mod call;
mod listing;
mod skills;
mod waiting;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, GetPromptRequestParams, GetPromptResponse, GetPromptResult,
    GetSkillRequestParams, GetSkillResult, JsonObject, ListPromptsResult, ListResourcesResult, ListSkillsResult,
    ListToolsResult, PaginatedRequestParams, PromptMessage, ReadResourceRequestParams, ReadResourceResponse,
    ReadResourceResult, Role, SKILL_MD, ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use rolecast_core::{Caller, CancellationToken, Limits, Policy, Rule, Run, Runtime, Skill};
use serde::Deserialize;
use tokio_util::task::TaskTracker;

use waiting::Waiting;

/// How long cancelled runs get to record their end.
const GRACE: Duration = Duration::from_secs(3);

/// Serves a [`SkillServer`] on standard input and output, until the input closes. Nothing else may write to standard
/// output or read standard input meanwhile, the runtime's observers and approver included.
pub async fn serve_stdio(runtime: Runtime, caller: Caller) -> io::Result<()> {
    SkillServer::new(runtime, caller).serve_stdio().await
}

/// Offers a runtime's skills as MCP tools, prompts and skills, on any transport that [`ServiceExt::serve`] takes, or
/// in rmcp's `StreamableHttpService`. Clones share their calls.
///
/// A tool call is the run's one `Skill` call, so the policy decides on it as on a model's.
#[derive(Clone)]
pub struct SkillServer {
    runtime: Runtime,
    caller: Caller,
    elicits: bool,
    has_secret: Arc<SecretCheck>,
    waiting: Waiting,
    runs: TaskTracker,
    stop: CancellationToken,
}

type SecretCheck = dyn Fn(&std::path::Path, &[u8]) -> bool + Send + Sync;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    task: Option<String>,
}

fn task_in(arguments: Option<JsonObject>) -> Result<String, String> {
    let parsed = serde_json::from_value::<Arguments>(arguments.unwrap_or_default().into());
    parsed.map(|parsed| parsed.task.unwrap_or_default()).map_err(|error| format!("The arguments are wrong: {error}."))
}

impl SkillServer {
    /// Every request is made on behalf of `caller`.
    pub fn new(runtime: Runtime, caller: Caller) -> Self {
        let (waiting, runs, stop) = (Waiting::default(), TaskTracker::new(), CancellationToken::new());
        Self { runtime, caller, elicits: true, has_secret: Arc::new(|_, _| false), waiting, runs, stop }
    }

    /// Whether a client that has elicitation answers approvals and questions, as it does by default. Otherwise they go
    /// to the runtime's approver, if it has one.
    #[must_use]
    pub fn elicitation(self, elicits: bool) -> Self {
        Self { elicits, ..self }
    }

    /// Keeps back each file of a skill for whose path and content `has_secret` holds. That function may block.
    #[must_use]
    pub fn withhold(self, has_secret: impl Fn(&std::path::Path, &[u8]) -> bool + Send + Sync + 'static) -> Self {
        Self { has_secret: Arc::new(has_secret), ..self }
    }

    /// Like [`serve_stdio`], for a server that has options.
    pub async fn serve_stdio(self) -> io::Result<()> {
        let served = match self.clone().serve(rmcp::transport::stdio()).await {
            Ok(service) => service.waiting().await.map(drop).map_err(io::Error::other),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(io::Error::other(error)),
        };
        self.shut_down().await;
        served
    }

    /// Cancels the calls at work, and waits up to three seconds for their runs to record that.
    pub async fn shut_down(&self) {
        self.stop.cancel();
        self.runs.close();
        let _ = tokio::time::timeout(GRACE, self.runs.wait()).await;
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(Self) -> Result<T, ErrorData> + Send + 'static,
    ) -> Result<T, ErrorData> {
        let server = self.clone();
        let done = tokio::task::spawn_blocking(move || work(server)).await;
        done.map_err(|error| ErrorData::internal_error(error.to_string(), None))?
    }

    fn permitted_page(
        &self,
        request: Option<PaginatedRequestParams>,
    ) -> Result<(Vec<Arc<Skill>>, Option<String>), ErrorData> {
        listing::page(self.runtime.skills(&self.caller), request, |skill| self.is_permitted(skill))
    }

    /// A run that is only looked at, and that reaches no further than its root.
    fn sketch(&self, task: &str) -> Run {
        self.runtime.run(task).caller(self.caller.clone()).limits(Limits { max_depth: 0, ..Limits::default() })
    }

    fn is_permitted(&self, skill: &Skill) -> bool {
        self.sketch("").may_call(&skill.name).unwrap_or(false)
    }

    fn find(&self, name: &str, wanted: impl Fn(&Skill) -> bool) -> Result<Arc<Skill>, ErrorData> {
        let found = self.runtime.skill(name, &self.caller).filter(|skill| wanted(skill));
        found.ok_or_else(|| ErrorData::invalid_params(format!("Skill '{name}' not found"), None))
    }
}

impl ServerHandler for SkillServer {
    fn get_info(&self) -> ServerConfig {
        let capabilities =
            ServerCapabilities::builder().enable_prompts().enable_resources().enable_tools().enable_skills().build();
        ServerConfig::new(capabilities).with_server_info(crate::identity())
    }

    async fn list_tools(
        &self,
        request: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let wanted = |skill: &Skill| skill.model_invocable && self.is_permitted(skill);
        let (skills, next_cursor) = listing::page(self.runtime.skills(&self.caller), request, wanted)?;
        let tools = skills.iter().map(|skill| listing::tool(skill)).collect();
        Ok(ListToolsResult { tools, next_cursor, ..Default::default() })
    }

    async fn list_prompts(
        &self,
        request: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListPromptsResult, ErrorData> {
        let (skills, next_cursor) = self.permitted_page(request)?;
        let prompts = skills.iter().map(|skill| listing::prompt(skill)).collect();
        Ok(ListPromptsResult { prompts, next_cursor, ..Default::default() })
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        self.call(request, &context).await
    }

    async fn list_resources(
        &self,
        request: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListResourcesResult, ErrorData> {
        let (skills, next_cursor) = self.permitted_page(request)?;
        let resources = skills.iter().map(|skill| skills::resource(skill)).collect();
        Ok(ListResourcesResult { resources, next_cursor, ..Default::default() })
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let contents = self.blocking(move |server| server.read_file(&request.uri)).await?;
        Ok(ReadResourceResult::new(vec![contents]).into())
    }

    async fn list_skills(
        &self,
        request: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListSkillsResult, ErrorData> {
        let (skills, next_cursor) = self.permitted_page(request)?;
        let skills =
            self.blocking(move |server| skills.iter().map(|skill| server.skill_entry(skill)).collect()).await?;
        Ok(ListSkillsResult { skills, next_cursor, ..Default::default() })
    }

    async fn get_skill(
        &self,
        request: GetSkillRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<GetSkillResult, ErrorData> {
        let found = self.locate(&request.uri).filter(|(_, file)| file == SKILL_MD);
        let (skill, _) = found.ok_or_else(|| ErrorData::invalid_params("No skill has that URI.", None))?;
        self.blocking(move |server| server.skill_entry(&skill)).await.map(GetSkillResult::new)
    }

    async fn get_prompt(
        &self,
        request: GetPromptRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<GetPromptResponse, ErrorData> {
        let skill = self.find(&request.name, |skill| self.is_permitted(skill))?;
        let task = task_in(request.arguments).map_err(|problem| ErrorData::invalid_params(problem, None))?;
        // The client's model has no tool that loads our other skills, so the prompt should not list them.
        let alone = Policy { deny: Rule::parse_list("load_skill").unwrap_or_default(), ..Policy::default() };
        let preview = self.sketch(&task).policy(alone).skill(&*skill.name).preview();
        let (instructions, _) = preview.map_err(|faults| ErrorData::internal_error(faults.to_string(), None))?;
        let texts = [instructions, task].into_iter().filter(|text| !text.is_empty());
        let messages = texts.map(|text| PromptMessage::new_text(Role::User, text)).collect();
        Ok(GetPromptResponse::Complete(GetPromptResult::new(messages).with_description(skill.summary())))
    }
}
