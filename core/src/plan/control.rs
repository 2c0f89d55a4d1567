//! The tools that steer a run, as the model sees them. The loop carries out their calls.

use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::CatalogEntry;
use crate::helpers::clip;
use crate::model::{Cached, ToolSpec};
use crate::permission::{ACTIVATE_SKILL, PatternKind};
use crate::report::Todo;
use crate::tool::{Body, Control, ListTool, Tool, ask_user, schema_of};

/// The skill of a task that names none. Where no skill has this name, the child has no prompt and inherits.
pub const GENERAL: &str = "general";
/// The name by which a child sends a message to the frame that started it.
pub const PARENT: &str = "parent";
/// The longest tool name that every provider takes.
const MAX_TOOL_NAME: usize = 64;

#[derive(Deserialize, JsonSchema)]
pub struct DelegateArgs {
    /// The whole task. The delegate sees nothing else of this conversation.
    pub task: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct SkillArgs {
    /// A name from Available Skills.
    pub skill_name: String,
    /// The whole task. The skill sees nothing else of this conversation.
    pub prompt: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct TaskArgs {
    /// The whole task.
    pub prompt: String,
    /// The skill that does it. Default: general.
    pub agent: Option<String>,
    /// Work in a git worktree of its own.
    pub worktree: Option<bool>,
    /// A name by which you can reach it later.
    #[schemars(length(max = 64))]
    pub name: Option<String>,
    /// Return at once. Its answer comes later, as a message.
    pub run_in_background: Option<bool>,
    /// Start it from this conversation.
    pub fork: Option<bool>,
    /// Give it the user's attachments.
    pub attachments: Option<bool>,
    /// A model tier, such as haiku.
    pub model: Option<String>,
    /// In Claude Code this makes it a member of a team, who works in the background.
    #[schemars(skip)]
    pub team_name: Option<String>,
    /// Claude Code's title for the task, which means nothing to the child.
    #[schemars(skip)]
    #[serde(rename = "description", default)]
    pub _title: Option<Value>,
}

#[derive(Deserialize, JsonSchema)]
pub struct ParallelArgs {
    #[schemars(length(min = 1, max = 100))]
    pub tasks: Vec<TaskArgs>,
}

#[derive(Deserialize, JsonSchema)]
pub struct TeamArgs {
    /// What the team is to achieve, in full.
    pub goal: String,
    /// The skill that splits the goal. Default: general.
    pub lead: Option<String>,
    /// The skill that does each part. Default: general.
    pub worker: Option<String>,
    /// The skill that checks the parts. Default: critic.
    pub reviewer: Option<String>,
    /// Give each worker a git worktree of its own.
    pub worktree: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
pub struct LoadArgs {
    /// A name from Available Skills.
    pub name: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct HandoffArgs {
    /// Why, in a few words.
    pub reason: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct MessageArgs {
    /// A child's name, a skill's name for its latest child, or `parent`.
    pub to: String,
    #[schemars(length(min = 1))]
    pub message: String,
    /// Claude Code's title for the message, which means nothing to its reader.
    #[schemars(skip)]
    #[serde(rename = "summary", default)]
    pub _title: Option<Value>,
}

#[derive(Deserialize, JsonSchema)]
pub struct OutputArgs {
    pub name: String,
    /// Wait until it ends.
    pub wait: Option<bool>,
    /// The longest wait, in seconds.
    #[schemars(range(min = 0))]
    pub timeout: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
pub struct StopArgs {
    pub name: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct TodoArgs {
    #[schemars(length(max = 200))]
    pub todos: Vec<Todo>,
}

#[derive(Deserialize, JsonSchema)]
pub struct BatchArgs {
    #[schemars(length(min = 1, max = 100))]
    pub invocations: Vec<Invocation>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Invocation {
    pub tool: String,
    #[serde(default)]
    pub args: Map<String, Value>,
}

pub(super) fn tool<A: JsonSchema>(name: &str, control: Control, description: &str) -> Tool {
    let names_skills = control.takes_any_skill() || control.declared_skill().is_some();
    let patterns = if names_skills { PatternKind::Skill } else { PatternKind::Text };
    let aliases = argument_aliases(&control);
    let spec = ToolSpec { name: name.into(), description: description.into(), parameters: schema_of::<A>() };
    Tool::from_body(Cached::new(spec), Body::Control(control))
        .patterns(patterns)
        .argument_aliases(aliases.iter().copied())
}

/// The names that models know from other products.
fn argument_aliases(control: &Control) -> &'static [(&'static str, &'static str)] {
    match control {
        Control::Delegate(_) => &[("prompt", "task")],
        Control::Skill => &[("skill", "skill_name"), ("name", "skill_name"), ("args", "prompt"), ("task", "prompt")],
        Control::Task => &[("subagent_type", "agent"), ("task", "prompt")],
        Control::Load | Control::Activate => &[("skill", "name"), ("skill_name", "name")],
        Control::Message => &[("recipient", "to"), ("content", "message")],
        Control::Output => &[("task_id", "name"), ("block", "wait")],
        Control::Stop => &[("task_id", "name")],
        Control::List(ListTool::Get | ListTool::Update) => &[("task_id", "taskId"), ("id", "taskId")],
        Control::List(_) => &[],
        Control::Handoff(_) | Control::ParallelTask | Control::Team | Control::Batch | Control::Todos => &[],
    }
}

/// The tools that every runtime has.
pub fn tools() -> &'static [Tool] {
    static TOOLS: LazyLock<Vec<Tool>> = LazyLock::new(|| {
        let mut tools = vec![
            tool::<SkillArgs>(
                "Skill",
                Control::Skill,
                "Has a skill do the task in prompt with its own tools, and returns its answer. \
                 To follow a skill yourself, use load_skill.",
            ),
            tool::<LoadArgs>(
                "load_skill",
                Control::Load,
                "Returns a skill's instructions, for you to follow yourself.",
            ),
            tool::<LoadArgs>(
                ACTIVATE_SKILL,
                Control::Activate,
                "Returns a skill's instructions, and gives you its tools from your next reply on.",
            )
            .ordered(),
            tool::<TaskArgs>("task", Control::Task, "Hands a task to a fresh agent, and returns its answer."),
            tool::<ParallelArgs>(
                "parallel_task",
                Control::ParallelTask,
                "Hands independent tasks to agents that work at once.",
            ),
            tool::<TeamArgs>(
                "run_team",
                Control::Team,
                "Has a lead split a goal, workers do the parts, and a reviewer check them.",
            ),
            tool::<BatchArgs>("batch", Control::Batch, "Makes several tool calls in one."),
            tool::<MessageArgs>(
                "send_message",
                Control::Message,
                "Sends a message to a child or to your parent. A finished child goes on, and answers it.",
            ),
            tool::<OutputArgs>("task_output", Control::Output, "Returns a background child's answer or progress."),
            tool::<StopArgs>("task_stop", Control::Stop, "Stops a background child."),
            tool::<TodoArgs>("todo_write", Control::Todos, "Replaces your plan, for work of many steps.").ordered(),
            ask_user(),
        ];
        tools.extend(super::task_list::tools());
        tools
    });
    &TOOLS
}

/// The form for children of a tool that also serves background commands, and that another crate may register.
pub fn form_for_children(name: &str) -> Option<&'static Tool> {
    tools().iter().find(|tool| tool.name() == name && matches!(tool.control(), Some(Control::Output | Control::Stop)))
}

/// The `delegate_<name>` tool of a skill.
pub fn delegate_tool(entry: &CatalogEntry) -> &Tool {
    entry.delegate_tool.get_or_init(|| {
        let skill = &entry.skill;
        let control = Control::Delegate(skill.name.clone());
        tool::<DelegateArgs>(&tool_name("delegate", &skill.name), control, &clip(&skill.summary(), 1020))
    })
}

/// The `handoff_<name>` tool of a skill.
pub fn handoff_tool(entry: &CatalogEntry) -> &Tool {
    entry.handoff_tool.get_or_init(|| {
        let skill = &entry.skill;
        let description = format!("Hands this conversation over for good, to this skill: {}", skill.summary());
        let control = Control::Handoff(skill.name.clone());
        tool::<HandoffArgs>(&tool_name("handoff", &skill.name), control, &clip(&description, 1020)).ordered()
    })
}

fn tool_name(verb: &str, skill: &str) -> String {
    let mut name = format!("{verb}_{}", skill.replace(':', "_"));
    if name.len() > MAX_TOOL_NAME {
        let hash = format!("_{:08x}", crc32fast::hash(name.as_bytes()));
        name.truncate(name.floor_char_boundary(MAX_TOOL_NAME - hash.len()));
        name += &hash;
    }
    name
}
