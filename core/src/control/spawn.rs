//! The one spawn, to which every way of calling a skill lowers.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Control, GENERAL};
use crate::effects::{Admission, Call, CallResult, Entrance, Purpose};
use crate::model::Role;
use crate::permission::refusal;
use crate::run::{Frame, FrameResult, Setting, Task};
use crate::tool::Body;
use crate::{CallStatus, Ending, Tool, clip, did_you_mean};

/// How much of a child's unfinished work its parent gets, in bytes.
const WORK_SO_FAR: usize = 16_000;

pub(super) struct Spawn<'a> {
    call: Call,
    tool: &'a Tool,
    skill: String,
    task: String,
    output_schema: Option<Value>,
    worktree: Option<Worktree>,
}

/// A git worktree for a child, named for the address of the call that first needs it.
#[derive(Clone)]
pub(super) struct Worktree {
    pub address: String,
    pub exists: bool,
}

impl<'a> Spawn<'a> {
    pub fn new(call: &Call, tool: &'a Tool, skill: &str, task: String) -> Self {
        Self { call: call.clone(), tool, skill: skill.into(), task, output_schema: None, worktree: None }
    }

    /// One of several children of a call.
    pub fn numbered(mut self, n: usize) -> Self {
        self.call.address = format!("{}.{n}", self.call.address);
        if let Some(worktree) = &mut self.worktree {
            worktree.address.clone_from(&self.call.address);
        }
        self
    }

    pub fn in_worktree(self, wanted: Option<bool>) -> Self {
        let worktree = Worktree { address: self.call.address.clone(), exists: false };
        Self { worktree: wanted.unwrap_or(false).then_some(worktree), ..self }
    }

    /// Goes on in the worktree, if there is one, of the child at `address`.
    pub fn in_worktree_of(self, address: Option<String>) -> Self {
        Self { worktree: address.map(|address| Worktree { address, exists: true }), ..self }
    }

    pub fn answering_in(self, schema: Value) -> Self {
        Self { output_schema: Some(schema), ..self }
    }

    /// The child's answer as a call's result.
    pub async fn answer(self, caller: &Arc<Frame>) -> Result<CallResult, CallResult> {
        self.run(caller).await.map(|child| CallResult::ok(child.content))
    }

    /// `Err` is a refusal, or a child that ended early.
    pub async fn run(self, caller: &Arc<Frame>) -> Result<Child, CallResult> {
        let Self { call, tool, skill, task, output_schema, worktree } = self;
        let entrance = Entrance { call: &call, tool, purpose: Purpose::Spawn(&skill, output_schema.as_ref()) };
        let Admission::Spawn(plan, mut setting) = caller.tree.effects.admit(caller, entrance).await? else {
            return Err(CallResult::error("The journal does not match this run."));
        };
        let isolated = plan.whole.skill.isolation == Some(crate::Isolation::Worktree);
        let worktree = worktree.or_else(|| isolated.then(|| Worktree { address: call.address.clone(), exists: false }));
        let mut note = String::new();
        if let Some(worktree) = &worktree {
            (setting, note) = worktree.enter(caller, &setting).await?;
        }
        caller.leave_seat();
        let child = Frame::activate(caller.tree.clone(), call.address.into(), plan, setting, Some(caller));
        let result = Box::pin(child.work(Task { prompt: task, ..Task::default() })).await;
        if result.ending != Ending::Done {
            let content = format!("Skill '{skill}' {}.\n\n{}{note}", result.ending, work_so_far(&result));
            return Err(CallResult { content, ..result.ending.into() });
        }
        let content = result.output.as_ref().map_or(result.content, Value::to_string) + &note;
        Ok(Child {
            content,
            output: result.output.unwrap_or_default(),
            worktree: worktree.map(|worktree| worktree.address),
        })
    }
}

pub(super) struct Child {
    pub content: String,
    pub output: Value,
    pub worktree: Option<String>,
}

impl Worktree {
    /// Makes the worktree with an ordinary call, so that the caller's grant and the policy decide.
    async fn enter(&self, caller: &Arc<Frame>, setting: &Setting) -> Result<(Setting, String), CallResult> {
        let id = &*caller.tree.id;
        let mut run: String = id.chars().filter(char::is_ascii_alphanumeric).take(16).collect();
        if run != id {
            run += &format!("-{:08x}", crc32fast::hash(id.as_bytes()));
        }
        let name = format!("{run}-{}", self.address.replace('/', "-"));
        let (branch, path) = (format!("rolecast/{name}"), format!(".worktrees/{name}"));
        if !self.exists {
            let arguments = json!({ "command": "create", "branch": branch, "path": path });
            let made = caller.call(Call::new(format!("{}.0", self.address), "git_worktree".into(), arguments)).await;
            if made.status != CallStatus::Ok {
                return Err(made);
            }
        }
        let setting =
            if caller.tree.replaying { setting.clone() } else { setting.moved_to(&path).map_err(CallResult::error)? };
        Ok((setting, format!("\n\nThis work is in the git worktree {path}, on the branch {branch}.")))
    }
}

fn work_so_far(result: &FrameResult) -> String {
    let replies = result.messages.iter().filter(|message| message.role == Role::Assistant);
    let lines = replies.flat_map(|reply| {
        let calls = reply.calls.iter().map(|call| format!("[called {} {}]", call.name, clip(&call.arguments, 200)));
        Some(reply.content.clone()).filter(|text| !text.is_empty()).into_iter().chain(calls)
    });
    let work = lines.collect::<Vec<_>>().join("\n");
    match &work[work.ceil_char_boundary(work.len().saturating_sub(WORK_SO_FAR))..] {
        "" => "It had done nothing yet.".into(),
        latest => format!("Its work so far:\n{latest}"),
    }
}

impl Entrance<'_> {
    /// Finds the skills of a permitted call.
    pub fn resolve(&self, frame: &Frame) -> Result<Admission, CallResult> {
        let (Purpose::Load(name) | Purpose::Spawn(name, _)) = self.purpose else { return Ok(Admission::Use) };
        let (tree, body) = (&frame.tree, self.tool.body());
        let mut names = vec![name.to_owned()];
        match tree.skill(name) {
            None if name == GENERAL
                && matches!(body, Body::Control(Control::Task | Control::ParallelTask | Control::Team)) =>
            {
                names.clear()
            }
            None => {
                let skills = frame.callable_skills();
                let hint = did_you_mean(name, skills.iter().map(|entry| entry.skill.name.as_str()));
                return Err(CallResult::error(format!(
                    "Skill '{name}' not found{}{hint}",
                    if hint.is_empty() { "" } else { "." }
                )));
            }
            Some(entry) if !entry.skill.model_invocable && !matches!(body, Body::Control(Control::Delegate(_))) => {
                return Err(CallResult::denied(refusal(
                    self.tool.name(),
                    [format!("grant: only a person can start '{name}'.")],
                )));
            }
            Some(_) => {}
        }
        let admission = match self.purpose {
            Purpose::Spawn(_, schema) => {
                let setting = frame.setting.for_delegate(tree, name);
                tree.resolve(&names, &[], schema.cloned(), &setting).map(|plan| Admission::Spawn(plan, setting))
            }
            _ => tree.with_prerequisites(name).map(Admission::Load),
        };
        admission.map_err(CallResult::error)
    }
}
