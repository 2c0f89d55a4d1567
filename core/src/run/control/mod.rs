//! Carries out the calls that steer a run: they call or load skills, or make other calls.

mod activation;
mod child;
mod handoff;
mod message;
mod spawn;
mod task_list;
mod team;
mod todo;

use std::sync::Arc;

use futures::future::join_all;
use serde::de::DeserializeOwned;

use super::agent::Agent;
use crate::effect::{Call, CallResult, ControlCall, ControlKind, Effect, Outcome};
use crate::model::LoadedSkill;
use crate::plan::CatalogEntry;
use crate::plan::control::{BatchArgs, DelegateArgs, LoadArgs, ParallelArgs, SkillArgs, TaskArgs};
use crate::report::{CallStatus, EventKind};
use crate::tool::{Control, Tool, read_all};
pub(super) use activation::Joining;
pub(super) use child::{ChildRun, run_in_background};
pub(super) use handoff::Successor;
use spawn::Spawn;
pub(super) use todo::latest_plan;

impl Agent<'_> {
    /// The loop does the work of such a call itself, so the middleware around it needs effects of its own.
    pub async fn call_control(&self, call: &Arc<Call>, tool: &Tool) -> CallResult {
        let call = &if self.tree.is_format_1 { call.clone() } else { call.normalized(tool) };
        if !self.tree.has_middleware {
            return self.run_control(call, tool).await.unwrap_or_else(|result| result);
        }
        let preparation = match self.perform(&call.address.before(), &Effect::BeforeControl(call.clone())).await {
            Outcome::Prepared(preparation) => preparation,
            refusal => return refusal.into_result(),
        };
        let call = preparation.apply_to_call(call);
        let result = self.run_control(&call, tool).await.unwrap_or_else(|result| result);
        if let Some(wait) = result.stopped.as_deref().filter(|ending| ending.is_waiting()) {
            // The middleware sees the call's real result, after the resume.
            return wait.clone().into();
        }
        let after = Effect::AfterControl(call.clone(), Box::new(result));
        let outcome = self.perform(&call.address.after(), &after).await;
        preparation.apply_to_result(outcome.into_result())
    }

    async fn run_control(&self, call: &Call, tool: &Tool) -> Result<CallResult, CallResult> {
        match tool.control() {
            Some(Control::Delegate(skill)) => {
                let DelegateArgs { task } = self.arguments(call, tool)?;
                Spawn::new(call, skill, task).answer(self).await
            }
            Some(Control::Skill) => {
                let SkillArgs { skill_name, prompt } = self.arguments(call, tool)?;
                if prompt.is_none() && self.is_guidance(&skill_name) {
                    return self.load(call, tool, LoadArgs { name: skill_name }).await;
                }
                Spawn::new(call, &skill_name, prompt.unwrap_or_default()).answer(self).await
            }
            Some(Control::Task) => self.task(call.clone(), self.arguments(call, tool)?).await,
            Some(Control::Handoff(skill)) => Box::pin(self.hand_off(call, skill, self.arguments(call, tool)?)).await,
            Some(Control::Message) => Box::pin(self.send_message(call, self.arguments(call, tool)?)).await,
            Some(Control::Output) => Box::pin(self.task_output(call, self.arguments(call, tool)?)).await,
            Some(Control::Stop) => Box::pin(self.task_stop(call, self.arguments(call, tool)?)).await,
            Some(Control::Todos) => self.write_todos(call, self.arguments(call, tool)?).await,
            Some(Control::List(kind)) => Box::pin(self.use_task_list(call, tool, *kind)).await,
            Some(Control::ParallelTask) => Ok(self.parallel_tasks(call, self.arguments(call, tool)?).await),
            Some(Control::Team) => Box::pin(team::run(self, call, tool, self.arguments(call, tool)?)).await,
            Some(Control::Load) => self.load(call, tool, self.arguments(call, tool)?).await,
            Some(Control::Activate) => {
                let LoadArgs { name } = self.arguments(call, tool)?;
                Box::pin(self.activate(call, &name)).await
            }
            Some(Control::Batch) => self.batch(call, self.arguments(call, tool)?).await,
            None => Err(CallResult::error(format!("'{}' does not steer the run.", call.name))),
        }
    }

    fn arguments<A: DeserializeOwned>(&self, call: &Call, tool: &Tool) -> Result<A, CallResult> {
        let arguments = call.checked(tool)?;
        if self.tree.is_format_1 {
            return A::deserialize(arguments).map_err(CallResult::error);
        }
        read_all(arguments, &tool.spec().parameters).map_err(CallResult::error)
    }

    /// Puts the call to the permission check and the limits.
    async fn admit(&self, call: &Call, kind: ControlKind, later_skills: Vec<String>) -> Result<(), CallResult> {
        let effect = Effect::Admit(Box::new(ControlCall { call: call.clone(), kind, later_skills }));
        match self.perform(&call.address, &effect).await {
            Outcome::Admitted { .. } => Ok(()),
            refusal => {
                let result = refusal.into_result();
                self.note_wait(&result);
                Err(result)
            }
        }
    }

    async fn task(&self, call: Call, args: TaskArgs) -> Result<CallResult, CallResult> {
        Spawn::for_task(self, &call, args)?.answer(self).await
    }

    async fn parallel_tasks(&self, call: &Call, ParallelArgs { tasks }: ParallelArgs) -> CallResult {
        let numbered = tasks.into_iter().zip(1..);
        let children: Vec<_> = numbered.map(|(args, n)| self.task(call.part(n), args)).collect();
        let results = join_all(children).await.into_iter().map(|result| result.unwrap_or_else(|result| result));
        combined((1..).map(|n| format!("Task {n}")).zip(results))
    }

    async fn load(&self, call: &Call, tool: &Tool, LoadArgs { name }: LoadArgs) -> Result<CallResult, CallResult> {
        let name = self.frame.plan.own_name(&name);
        self.admit(call, ControlKind::Load(name.clone()), Vec::new()).await?;
        let parts = self.frame.plan.resolve_load(tool, &name)?;
        self.bring_in(call, name, &parts).await
    }

    /// Gives a skill's text as the call's result, and opens its files.
    async fn bring_in(&self, call: &Call, name: String, parts: &[Arc<CatalogEntry>]) -> Result<CallResult, CallResult> {
        self.open_skill_folders(parts);
        let instructions = self.instructions(parts, "", &call.address).await;
        if let Some(wait) = self.wait_in(&call.address) {
            return Err(wait.into());
        }
        self.frame.emit(|| EventKind::SkillLoaded { name: name.clone() });
        let loaded = vec![LoadedSkill { name, instructions: instructions.clone() }];
        Ok(CallResult { loaded, ..CallResult::ok(instructions) })
    }

    async fn batch(&self, call: &Call, BatchArgs { invocations }: BatchArgs) -> Result<CallResult, CallResult> {
        self.admit(call, ControlKind::Use, Vec::new()).await?;
        let mut titles = Vec::new();
        let mut calls = Vec::new();
        for (invocation, n) in invocations.into_iter().zip(1..) {
            titles.push(format!("{n}. {}", invocation.tool));
            calls.push(Call::new(call.address.part(n), invocation.tool, invocation.args.into()));
        }
        Ok(combined(titles.into_iter().zip(self.call_all(calls).await)))
    }
}

/// Several results as one, which is `ok` only if they all are.
fn combined(parts: impl IntoIterator<Item = (String, CallResult)>) -> CallResult {
    let mut all = CallResult::ok(String::new());
    let mut sections = Vec::new();
    for (title, part) in parts {
        let mark = match part.status {
            CallStatus::Ok => "",
            CallStatus::Error => " (failed)",
            CallStatus::Denied => " (refused)",
        };
        sections.push(format!("## {title}{mark}\n\n{}", part.content));
        if part.status != CallStatus::Ok {
            all.status = CallStatus::Error;
        }
        all.images.extend(part.images);
        all.loaded.extend(part.loaded);
        all.notes.extend(part.notes);
        // A wait comes first, since the frame cannot go on without the answer.
        if all.stopped.as_ref().is_none_or(|_| part.stopped.as_ref().is_some_and(|ending| ending.is_waiting())) {
            all.stopped = part.stopped;
        }
    }
    CallResult { content: sections.join("\n\n"), ..all }
}
