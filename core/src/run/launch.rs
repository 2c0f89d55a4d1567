//! From a [`Run`]'s options to its root frame, and from that frame's end to the result.

use std::sync::Arc;
use std::time::Instant;

use futures::future::BoxFuture;
use serde_json::Value;

use super::event::Observer;
use super::options::Origin;
use super::{Brief, CallStatus, Ending, EventKind, Faults, Frame, FrameResult, Run, RunResult, Setting, Task, Tree};
use crate::effects::{Budget, Call, Effects, Live, Spent};
use crate::journal::{Journal, Recorder, Recording};
use crate::model::{Cached, ToolSpec};
use crate::permission::Layer;
use crate::skill::Entry;
use crate::{Message, Runtime, lock};

/// A resolved run whose root frame is ready.
pub(crate) struct Launched {
    root: Arc<Frame>,
    task: Task,
    call: Option<(String, Value)>,
}

impl Run {
    /// The system prompt and tools that the root's model would get. No hook, server or inline command runs.
    pub fn preview(mut self) -> Result<(String, Vec<ToolSpec>), Faults> {
        let root = self.inspect()?;
        let tools = root.offered(&[]).iter().map(|spec| (**spec).clone()).collect();
        Ok((root.preview_prompt(&self.brief.prompt), tools))
    }

    /// Resolves the run as starting it would, and reports every fault.
    pub fn validate(mut self) -> Result<(), Faults> {
        self.inspect().map(drop)
    }

    /// Whether the policy lets the root call or load this skill, perhaps after asking.
    pub fn may_call(mut self, skill: &str) -> Result<bool, Faults> {
        let root = self.inspect()?;
        Ok(root.tool("Skill").is_some_and(|tool| root.may_call(&tool, skill)))
    }

    /// The skills that a model may choose for this caller, under the policy.
    pub fn callable_skills(mut self) -> Result<Vec<Arc<crate::Skill>>, Faults> {
        Ok(self.inspect()?.callable_skills().into_iter().map(|entry| entry.skill.clone()).collect())
    }

    pub(super) fn launch(mut self) -> BoxFuture<'static, Result<Launched, Faults>> {
        Box::pin(async move {
            let journal = self.runtime.0.journal.clone();
            if self.brief.note.is_null() && journal.is_some() {
                self.brief.note = self.runtime.0.note.clone();
            }
            let root = match (self.origin, journal) {
                (Origin::Prompt, None) if self.brief.waits != Some(true) => {
                    self.root(self.budget(Spent::default()), None)?
                }
                (_, None) => return Err("resume, replay and waiting for approval need a journal on the runtime".into()),
                (Origin::Prompt, Some(journal)) => self.begin(&*journal).await?,
                (_, Some(journal)) => self.recall(&*journal).await?,
            };
            Ok(Launched::new(root, self.brief))
        })
    }

    async fn begin(&mut self, journal: &dyn Journal) -> Result<Arc<Frame>, Faults> {
        let recorder = Arc::new(Recorder::new(self.budget(Spent::default()), Recording::default()));
        let root = self.root(Box::new(recorder.clone()), None)?;
        let mut brief =
            Brief { limits: Some(root.tree.limits), aliases: self.runtime.0.aliases.clone(), ..self.brief.clone() };
        if brief.after.is_some() {
            brief.history.clear();
        }
        recorder.begin(journal.create(&root.tree.id).await?, brief, &root).await?;
        Ok(root)
    }

    async fn recall(&mut self, journal: &dyn Journal) -> Result<Arc<Frame>, Faults> {
        let id = self.id.clone().unwrap_or_default();
        // The run is held before it is read, so that no other process adds to it in between.
        let log = if self.origin == Origin::Resume { Some(journal.reopen(&id).await?) } else { None };
        let mut recording = Recording::new(journal.read(&id).await?, log.is_some())?;
        self.adopt(std::mem::take(&mut recording.brief))?;
        if let Some(earlier) = self.brief.after.as_deref().filter(|_| !self.unobserved) {
            self.brief.history = self.runtime.conversation(earlier, &self.caller).await?;
        }
        let answer = match (self.answer, recording.pending.take()) {
            (Some(approval), Some(request)) => Some(request.answered(approval)),
            (Some(_), None) => return Err(format!("run {id} is not waiting for approval: resume it plainly").into()),
            (None, _) => None,
        };
        let skills = std::mem::take(&mut recording.skills);
        let answers = recording.answers.iter().cloned().chain(answer.clone()).collect();
        let recorder = Arc::new(Recorder::new(self.budget(recording.spent), recording));
        let root = self.root(Box::new(recorder.clone()), Some(skills))?;
        *lock(&root.tree.answers) = answers;
        if let Some(log) = log {
            recorder.resume(log, answer, root.tree.limits, self.brief.note.clone()).await?;
        }
        Ok(root)
    }

    /// Takes over a stored brief. What this run was given may narrow it, and set new limits.
    fn adopt(&mut self, stored: Brief) -> Result<(), Faults> {
        let id = self.id.as_deref().unwrap_or_default();
        if stored.caller != self.caller.id {
            return Err(Faults::new(
                crate::ErrorKind::Forbidden,
                format!("run {id} belongs to another caller: give the caller that started it"),
            ));
        }
        let given = std::mem::replace(&mut self.brief, stored);
        self.brief.policies.extend(given.policies);
        self.brief.limits = given.limits.or(self.brief.limits);
        self.brief.note = given.note;
        self.brief.waits = given.waits.or(self.brief.waits);
        if self.brief.history.is_empty() {
            self.brief.history = given.history;
        }
        if self.origin == Origin::Replay {
            return Ok(());
        }
        self.caller.role = self.caller.role.take().or(self.brief.role.take());
        for delegate in &mut self.brief.delegates {
            match given.delegates.iter().find(|again| again.name == delegate.name) {
                Some(again) => *delegate = again.clone(),
                None if delegate.has_code => {
                    let name = &delegate.name;
                    return Err(
                        format!("run {id} gave '{name}' its own tools or model: pass that delegate again").into()
                    );
                }
                None => {}
            }
        }
        Ok(())
    }

    fn budget(&self, spent: Spent) -> Box<dyn Effects> {
        let limits = self.brief.limits.unwrap_or(self.runtime.0.limits);
        Box::new(Budget::new(Live, limits, spent, self.cancel.clone()))
    }

    /// Resolves the root's skills, and all that they delegate to, and activates the root frame.
    pub(crate) fn root(
        &mut self,
        effects: Box<dyn Effects>,
        journaled: Option<Vec<crate::Skill>>,
    ) -> Result<Arc<Frame>, Faults> {
        let Runtime(shared) = &self.runtime;
        (self.brief.caller, self.brief.role) = (self.caller.id.clone(), self.caller.role.clone());
        let of_delegates = self.brief.delegates.iter_mut().flat_map(|delegate| &mut delegate.policy);
        Faults::unless_empty(shared.unalias(self.brief.policies.iter_mut().chain(of_delegates), []))?;
        let mut policies = vec![(Layer::Policy, shared.policy.clone())];
        policies.extend(shared.also_ask.clone().map(|policy| (Layer::Policy, policy)));
        if let Some(role) = self.caller.role().filter(|_| self.origin != Origin::Replay) {
            policies.push((Layer::Role, shared.role(role)?.clone()));
        }
        policies.extend(self.brief.policies.iter().map(|policy| (Layer::Delegate, policy.clone())));
        let tools = shared.tools.with(&self.tools);
        let setting = Setting {
            anchor: tools.workspace(),
            tools,
            model: shared.model.clone(),
            policies,
            max_steps: None,
            unnamed: "root",
            revoked: None,
        };

        let tree = Arc::new(Tree::new(self, effects));
        self.brief.prompt = tree.redacted(std::mem::take(&mut self.brief.prompt));
        let given = self.given.drain(..).map(Entry::new);
        let stored = journaled.into_iter().flatten().map(|skill| {
            let mut entry = Entry::new(skill);
            entry.journaled = true;
            entry
        });
        given.chain(stored).for_each(|entry| tree.add(Arc::new(entry)));
        let delegates: Vec<_> = tree.delegates.iter().map(|delegate| delegate.name.clone()).collect();
        let plan = tree.resolve(&self.brief.skills, &delegates, self.brief.output_schema.clone(), &setting)?;
        let root = Frame::activate(tree, "0".into(), plan, setting, None);
        // The operator chose the root's skills, but not what those bring in.
        let brought =
            root.plan.parts.iter().map(|part| &part.skill.name).filter(|name| !self.brief.skills.contains(name));
        let denied = brought.filter(|_| !root.tree.replaying).filter_map(|name| {
            let rule = root.guard.denial_by_name(name)?;
            Some(format!(
                "'{}' requires '{name}', which the deny rule {rule} refuses. Remove either.",
                root.guard.skill
            ))
        });
        Faults::unless_empty(denied.collect())?;
        Ok(root)
    }

    /// The root frame alone, for a look at what it could do.
    pub(crate) fn inspect(&mut self) -> Result<Arc<Frame>, Faults> {
        self.root(Box::new(Live), None)
    }
}

impl Launched {
    pub fn new(root: Arc<Frame>, Brief { prompt, images, history, call, .. }: Brief) -> Self {
        Self { root, task: Task { prompt, images, history }, call }
    }

    pub(super) fn observe(&self, observer: Observer) {
        self.root.tree.observe(observer);
    }

    pub async fn drive(self) -> RunResult {
        let (Self { root, task, call }, started) = (self, Instant::now());
        let FrameResult { ending, content, output, steps, messages } = match call {
            Some((name, arguments)) => call_alone(&root, name, arguments).await,
            None => root.work(task).await,
        };
        let (usage, tool_calls) = root.tree.tally();
        let mut result = RunResult {
            run_id: root.tree.id.to_string(),
            ending,
            content,
            output,
            steps,
            duration_ms: started.elapsed().as_millis().try_into().unwrap_or(u64::MAX),
            usage,
            tool_calls,
            messages: messages.into_iter().map(Cached::into_inner).collect::<Vec<Message>>(),
        };
        root.tree.effects.end(&root, &mut result).await;
        root.emit(|| EventKind::RunEnded { result: Box::new(result.clone()) });
        result
    }
}

async fn call_alone(root: &Arc<Frame>, name: String, arguments: Value) -> FrameResult {
    let result = root.call(Call::new("0/1".into(), name, arguments)).await;
    let ending = match (result.status, result.stopped) {
        (CallStatus::Ok, _) => Ending::Done,
        // The call's own text says which child failed, and holds the work of the others.
        (_, Some(ending)) if !matches!(*ending, Ending::Failed { .. }) => *ending,
        _ => Ending::failed(&result.content),
    };
    FrameResult { ending, content: result.content, output: None, steps: 0, messages: Vec::new() }
}
