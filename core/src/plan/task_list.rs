//! The tools of the shared task list, with the arguments that they have in Claude Code.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::FramePlan;
use super::control::tool;
use crate::model::TaskStatus;
use crate::permission::canonical_tool_name;
use crate::tool::{Control, ListTool, Tool};

pub type TaskId = String;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CreateArgs {
    #[schemars(length(min = 1, max = 500))]
    pub subject: String,
    #[schemars(length(max = 20_000))]
    pub description: Option<String>,
    #[schemars(skip)]
    pub active_form: Option<String>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UpdateArgs {
    pub task_id: TaskId,
    pub status: Option<TaskStatus>,
    /// The name of the agent that does it.
    #[schemars(length(max = 64))]
    pub owner: Option<String>,
    #[schemars(length(min = 1, max = 500))]
    pub subject: Option<String>,
    #[schemars(length(max = 20_000))]
    pub description: Option<String>,
    pub add_blocked_by: Option<Vec<TaskId>>,
    pub add_blocks: Option<Vec<TaskId>>,
    #[schemars(skip)]
    pub active_form: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GetArgs {
    pub task_id: TaskId,
}

#[derive(Deserialize, JsonSchema)]
pub struct NewTeamArgs {
    #[schemars(length(min = 1, max = 500))]
    pub team_name: String,
    #[schemars(length(max = 20_000))]
    pub description: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct NoArgs {}

const NAMES: [&str; 6] = ["task_create", "task_update", "task_get", "task_list", "team_create", "team_delete"];

pub(super) fn tools() -> [Tool; 6] {
    let [create, update, get, list, create_team, delete_team] = NAMES;
    [
        tool::<CreateArgs>(create, Control::List(ListTool::Create), "Adds a task to the list that all agents share."),
        tool::<UpdateArgs>(update, Control::List(ListTool::Update), "Changes a task of the shared list."),
        tool::<GetArgs>(get, Control::List(ListTool::Get), "Shows one task of the shared list in full."),
        tool::<NoArgs>(list, Control::List(ListTool::List), "Shows the shared list of tasks."),
        tool::<NewTeamArgs>(create_team, Control::List(ListTool::CreateTeam), "Starts a team, which shares the tasks."),
        tool::<NoArgs>(delete_team, Control::List(ListTool::DeleteTeam), "Ends the team, and deletes its tasks."),
    ]
    .map(Tool::ordered)
}

impl FramePlan {
    /// Most users have no skill that works with the list, and its tools would only lengthen their prompts.
    pub(super) fn has_use_for_task_list(&self) -> bool {
        let is_list_tool = |rule: &str| rule.starts_with(['t', 'T']) && NAMES.contains(&canonical_tool_name(rule));
        *self.shares_tasks.get_or_init(|| {
            let skills = self.planner.skills();
            let mut listed = skills.iter().flat_map(|entry| entry.skill.allowed_tools.iter().flatten());
            self.guard.grant.declared.iter().any(|rule| is_list_tool(rule.tool()))
                || listed.any(|rule| is_list_tool(rule))
        })
    }
}
