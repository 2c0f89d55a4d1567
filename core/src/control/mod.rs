//! The tools that steer a run: they call, load or batch, and touch nothing themselves.

mod spawn;
mod team;

use std::sync::{Arc, LazyLock};

use futures::future::join_all;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::effects::{Admission, Call, CallResult, Entrance, Purpose};
use crate::run::Frame;
use crate::skill::Entry;
use crate::tool::{Body, schema_of};
use crate::{CallStatus, EventKind, Tool, clip, lock};
use spawn::Spawn;

/// The skill of a task that names none. Where no skill has this name, the child has no prompt and inherits.
pub(crate) const GENERAL: &str = "general";
/// The longest tool name that every provider takes.
const MAX_TOOL_NAME: usize = 64;

#[derive(Clone)]
pub(crate) enum Control {
    Delegate(String),
    Skill,
    Task,
    ParallelTask,
    Team,
    Load,
    Batch,
}

#[derive(Deserialize, JsonSchema)]
struct DelegateArgs {
    /// The whole task. The delegate sees nothing else of this conversation.
    task: String,
}

#[derive(Deserialize, JsonSchema)]
struct SkillArgs {
    /// A name from Available Skills.
    skill_name: String,
    /// The whole task. The skill sees nothing else of this conversation.
    prompt: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct TaskArgs {
    /// The whole task.
    prompt: String,
    /// The skill that does it. Default: general.
    agent: Option<String>,
    /// Work in a git worktree of its own.
    worktree: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
struct ParallelArgs {
    #[schemars(length(min = 1, max = 100))]
    tasks: Vec<TaskArgs>,
}

#[derive(Deserialize, JsonSchema)]
struct LoadArgs {
    /// A name from Available Skills.
    name: String,
}

#[derive(Deserialize, JsonSchema)]
struct BatchArgs {
    #[schemars(length(min = 1, max = 100))]
    invocations: Vec<Invocation>,
}

#[derive(Deserialize, JsonSchema)]
struct Invocation {
    tool: String,
    #[serde(default)]
    args: Map<String, Value>,
}

fn control<A: JsonSchema>(name: &str, control: Control, description: &str) -> Tool {
    Tool::from_body(name, description, schema_of::<A>(), Body::Control(control))
}

pub(crate) fn tools() -> &'static [Tool] {
    static TOOLS: LazyLock<[Tool; 6]> = LazyLock::new(|| {
        [
            control::<SkillArgs>(
                "Skill",
                Control::Skill,
                "Has a skill do a task with its own tools, and returns its answer.",
            ),
            control::<LoadArgs>(
                "load_skill",
                Control::Load,
                "Returns a skill's instructions, for you to follow yourself.",
            ),
            control::<TaskArgs>("task", Control::Task, "Hands a task to a fresh agent, and returns its answer."),
            control::<ParallelArgs>(
                "parallel_task",
                Control::ParallelTask,
                "Hands independent tasks to agents that work at once.",
            ),
            control::<team::Args>(
                "run_team",
                Control::Team,
                "Has a lead split a goal, workers do the parts, and a reviewer check them.",
            ),
            control::<BatchArgs>("batch", Control::Batch, "Makes several tool calls in one."),
        ]
    });
    &*TOOLS
}

pub(crate) fn delegate_tool(entry: &Entry) -> &Tool {
    entry.delegate_tool.get_or_init(|| {
        let skill = &entry.skill;
        let mut name = format!("delegate_{}", skill.name);
        if name.len() > MAX_TOOL_NAME {
            name = format!(
                "{}_{:08x}",
                &name[..name.floor_char_boundary(MAX_TOOL_NAME - 9)],
                crc32fast::hash(name.as_bytes())
            );
        }
        control::<DelegateArgs>(&name, Control::Delegate(skill.name.clone()), &clip(&skill.summary(), 1020))
    })
}

impl Control {
    pub fn spawns(&self) -> bool {
        !matches!(self, Self::Load | Self::Batch)
    }

    pub fn takes_any_skill(&self) -> bool {
        !matches!(self, Self::Delegate(_) | Self::Batch)
    }

    pub async fn run(&self, frame: &Arc<Frame>, call: &Call, tool: &Tool) -> CallResult {
        self.try_run(frame, call, tool).await.unwrap_or_else(|result| result)
    }

    async fn try_run(&self, frame: &Arc<Frame>, call: &Call, tool: &Tool) -> Result<CallResult, CallResult> {
        let spawn = |skill: &str, task| Spawn::new(call, tool, skill, task);
        let task = |TaskArgs { prompt, agent, worktree }| {
            spawn(agent.as_deref().unwrap_or(GENERAL), prompt).in_worktree(worktree)
        };
        match self {
            Self::Delegate(skill) => spawn(skill, arguments::<DelegateArgs>(call, tool)?.task).answer(frame).await,
            Self::Skill => {
                let SkillArgs { skill_name, prompt } = arguments(call, tool)?;
                spawn(&skill_name, prompt.unwrap_or_default()).answer(frame).await
            }
            Self::Task => task(arguments(call, tool)?).answer(frame).await,
            Self::ParallelTask => {
                let tasks = arguments::<ParallelArgs>(call, tool)?.tasks.into_iter().map(task);
                let children: Vec<_> = tasks.zip(1..).map(|(task, n)| task.numbered(n).answer(frame)).collect();
                let results = join_all(children).await.into_iter().map(|result| result.unwrap_or_else(|result| result));
                Ok(combined((1..).map(|n| format!("Task {n}")).zip(results)))
            }
            Self::Team => team::run(frame, call, tool, arguments(call, tool)?).await,
            Self::Load => load(frame, call, tool, &arguments::<LoadArgs>(call, tool)?.name).await,
            Self::Batch => {
                let invocations = arguments::<BatchArgs>(call, tool)?.invocations;
                frame.tree.effects.admit(frame, Entrance { call, tool, purpose: Purpose::Use }).await?;
                let numbered = invocations.into_iter().zip(1..);
                let calls: Vec<_> = numbered
                    .map(|(one, n)| Call::new(format!("{}.{n}", call.address), one.tool, one.args.into()))
                    .collect();
                let titles: Vec<_> = calls.iter().zip(1..).map(|(call, n)| format!("{n}. {}", call.name)).collect();
                Ok(combined(titles.into_iter().zip(frame.call_all(calls).await)))
            }
        }
    }
}

fn arguments<A: DeserializeOwned>(call: &Call, tool: &Tool) -> Result<A, CallResult> {
    A::deserialize(call.checked(tool)?).map_err(CallResult::error)
}

async fn load(frame: &Arc<Frame>, call: &Call, tool: &Tool, name: &str) -> Result<CallResult, CallResult> {
    let Admission::Load(parts) =
        frame.tree.effects.admit(frame, Entrance { call, tool, purpose: Purpose::Load(name) }).await?
    else {
        return Err(CallResult::error("The journal does not match this run."));
    };
    lock(&frame.guard.folders).extend(parts.iter().filter_map(|part| part.skill.folder.clone()));
    let instructions = frame.instructions(&parts, "", &call.address).await;
    lock(&frame.loaded).insert(name.into(), instructions.clone());
    frame.emit(|| EventKind::SkillLoaded { name: name.into() });
    Ok(CallResult::ok(instructions))
}

/// Several results as one, which is `ok` only if they all are.
fn combined(parts: impl IntoIterator<Item = (String, CallResult)>) -> CallResult {
    let (mut all, mut sections) = (CallResult::ok(String::new()), Vec::new());
    for (title, part) in parts {
        let mark = match part.status {
            CallStatus::Ok => "",
            CallStatus::Error => " (failed)",
            CallStatus::Denied => " (refused)",
        };
        sections.push(format!("## {title}{mark}\n\n{}", part.content));
        all.status = if part.status == CallStatus::Ok { all.status } else { CallStatus::Error };
        all.images.extend(part.images);
        all.stopped = all.stopped.or(part.stopped);
    }
    CallResult { content: sections.join("\n\n"), ..all }
}
