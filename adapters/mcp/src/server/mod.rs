//! Skills as an MCP server.

mod call;
mod listing;

use std::io;
use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, GetPromptRequestParams, GetPromptResponse, GetPromptResult, JsonObject,
    ListPromptsResult, ListToolsResult, PaginatedRequestParams, PromptMessage, Role, ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use rolecast_core::{Caller, Limits, Policy, Rule, Run, Runtime, Skill};
use serde::Deserialize;

/// Serves a [`SkillServer`] on standard input and output, until the input closes. Nothing else may write to standard
/// output or read standard input meanwhile, the runtime's observers and approver included.
pub async fn serve_stdio(runtime: Runtime, caller: Caller) -> io::Result<()> {
    match SkillServer::new(runtime, caller).serve(rmcp::transport::stdio()).await {
        Ok(service) => service.waiting().await.map(drop).map_err(io::Error::other),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(io::Error::other(error)),
    }
}

/// Offers a runtime's skills as MCP tools and prompts, on any transport that [`ServiceExt::serve`] takes.
///
/// A tool call is the run's one `Skill` call, so the policy decides on it as on a model's.
#[derive(Clone)]
pub struct SkillServer {
    runtime: Runtime,
    caller: Caller,
}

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
        Self { runtime, caller }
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
        let capabilities = ServerCapabilities::builder().enable_prompts().enable_tools().build();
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
        let wanted = |skill: &Skill| self.is_permitted(skill);
        let (skills, next_cursor) = listing::page(self.runtime.skills(&self.caller), request, wanted)?;
        let prompts = skills.iter().map(|skill| listing::prompt(skill)).collect();
        Ok(ListPromptsResult { prompts, next_cursor, ..Default::default() })
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let skill = self.find(&request.name, |skill| skill.model_invocable)?;
        let answer = async { self.run_skill(&skill, task_in(request.arguments)?, &context).await };
        Ok(CallToolResponse::Complete(call::result(&skill, answer.await)))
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
