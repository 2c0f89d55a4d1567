//! From a [`Run`]'s options, or from its journal, to its root frame.

use std::sync::{Arc, Mutex};

use futures::future::BoxFuture;

use super::Run;
use super::abandon::is_unfinished;
use super::agent::Tree;
use super::drive::Launched;
use super::history::check_owner;
use super::options::Origin;
use crate::effect::{Approvals, Budget, Frame, RunState, Spent, StoredAnswer};
use crate::error::{ErrorKind, Faults};
use crate::helpers::random_id;
use crate::journal::{Body, Journal, Recorder, Recording, Responder, RunChanges, RunLog, RunSpec};
use crate::report::{Answer, Transcript};
use crate::skill::Skill;

const NO_JOURNAL: &str = "resume, replay, stored conversations and waiting for approval need a journal on the runtime";

impl Run {
    pub(super) fn launch(mut self) -> BoxFuture<'static, Result<Box<Launched>, Faults>> {
        Box::pin(async move {
            self.runtime.load_caller_skills(&self.caller).await?;
            if let Some(server) = self.prompts_server() {
                Box::pin(self.expand_server_prompt(&server)).await?;
            }
            match (self.origin, self.runtime.0.journal.clone()) {
                (Origin::Prompt, None) if !self.needs_journal() => self.begin_unrecorded(),
                (_, None) => Err(NO_JOURNAL.into()),
                (Origin::Prompt, Some(journal)) => Box::pin(self.begin(&*journal)).await,
                (_, Some(journal)) => Box::pin(self.take_up(&*journal)).await,
            }
        })
    }

    fn needs_journal(&self) -> bool {
        self.spec.waits == Some(true) || self.follows_journal
    }

    fn begin_unrecorded(mut self) -> Result<Box<Launched>, Faults> {
        let root = self.root(Vec::new(), Approvals::default())?;
        let tree = Tree::new(Arc::new(self.budget(Spent::default())), self.runtime.0.registry.has_middleware);
        let earlier = self.earlier.take().unwrap_or_default();
        Ok(Launched::new(self, tree, root, earlier))
    }

    async fn begin(mut self, journal: &dyn Journal) -> Result<Box<Launched>, Faults> {
        let responder = self.responder(journal);
        let root = self.root(Vec::new(), Approvals::default())?;
        let may_branch = self.spec.conversation.is_some() && !self.follows_journal;
        let earlier = self.earlier_turn(journal).await?;
        let recorder = Arc::new(Recorder::new(self.budget(Spent::default()), Recording::default()));
        let skills = recorder.first_skills(&root);
        let store = async |run: &Self| {
            let begun = Body::begun(run.stored_spec(&earlier), skills.clone());
            let log = journal.create(&root.run.id).await?;
            recorder.attach(answered_by(log, responder.clone()), begun).await
        };
        match store(&self).await {
            // The conversation has gone on since the turn that this one comes after, so this one starts another.
            Err(error) if may_branch && error.kind() == ErrorKind::Busy => {
                self.spec.conversation = Some(random_id());
                store(&self).await?;
            }
            stored => stored?,
        }
        let tree = Tree::recorded(recorder, self.runtime.0.registry.has_middleware);
        Ok(Launched::new(self, tree, root, earlier))
    }

    fn stored_spec(&self, earlier: &Transcript) -> RunSpec {
        let shared = &self.runtime.0;
        let spec = RunSpec {
            caller: self.caller.id.clone(),
            role: self.caller.role.clone(),
            limits: Some(self.limits_in_force()),
            has_middleware: shared.registry.has_middleware,
            aliases: shared.registry.aliases.clone(),
            note: self.stored_note(),
            ..self.spec.clone()
        };
        spec.following(earlier)
    }

    fn stored_note(&self) -> serde_json::Value {
        if self.spec.note.is_null() { self.runtime.0.note.clone() } else { self.spec.note.clone() }
    }

    /// Resumes, replays or abandons a stored run.
    async fn take_up(mut self, journal: &dyn Journal) -> Result<Box<Launched>, Faults> {
        let id = self.id.clone().unwrap_or_default();
        if let Some(conversation) = &self.spec.conversation {
            return Err(format!("run {id} is resumed as it began, so it cannot join '{conversation}'").into());
        }
        // The run is held before it is read, so that no other process adds to it in between.
        let log = match self.origin {
            Origin::Resume => Some(answered_by(journal.reopen(&id).await?, self.responder(journal))),
            Origin::Abandon => Some(journal.reopen(&id).await?),
            _ => None,
        };
        let records = journal.read(&id).await?;
        let log = log.filter(|_| self.origin == Origin::Resume || is_unfinished(records.last()));
        let mut recording = Recording::new(records)?;
        check_owner(&id, recording.spec.caller.as_deref(), self.caller.id())?;
        let mut resumed = None;
        if let Some(log) = log {
            let record =
                if self.origin == Origin::Abandon { Body::Abandoned } else { self.resume_record(&id, &recording)? };
            recording.add(record.clone())?;
            resumed = Some((log, record));
        }
        self.spec = std::mem::take(&mut recording.spec);
        self.caller.role.clone_from(&self.spec.role);

        let root = self.root(std::mem::take(&mut recording.skills), recording.approvals.clone())?;
        *crate::helpers::lock(&root.run.retry_usage) = recording.retry_usage;
        root.run.mail.task_list().merge(&recording.tasks);
        root.run.mail.restore(std::mem::take(&mut recording.letters));
        let earlier = self.stored_history(journal).await?;
        let recorder = Arc::new(Recorder::new(self.budget(recording.spent), recording));
        if let Some((log, record)) = resumed {
            recorder.attach(log, record).await?;
        }
        let tree = Tree::recorded(recorder, self.spec.has_middleware);
        Ok(Launched::new(self, tree, root, earlier))
    }

    /// What this resume was given, as a record, so that it holds at the next resume too.
    fn resume_record(&self, id: &str, recording: &Recording) -> Result<Body, Faults> {
        self.check_code_is_given(id, &recording.spec)?;
        let answered = Answer::match_all(&self.answers, &recording.waiting, recording.approvals.has_answers())?;
        let answers =
            answered.iter().map(|(request, answer)| StoredAnswer::new(request, Answer::clone(answer))).collect();
        let changes = RunChanges {
            limits: self.spec.limits.or(recording.spec.limits).or(Some(self.runtime.0.limits)),
            policies: self.spec.policies.clone(),
            role: self.caller.role.clone(),
            delegates: self.spec.delegates.clone(),
            waits: self.spec.waits,
            has_middleware: self.runtime.0.registry.has_middleware,
        };
        Ok(Body::Resumed { answer: None, answers, note: self.stored_note(), changes: Box::new(changes) })
    }

    /// Code cannot be stored, and may be what restricts the run.
    fn check_code_is_given(&self, id: &str, stored: &RunSpec) -> Result<(), Faults> {
        let mut faults = Vec::new();
        if stored.has_middleware && !self.runtime.0.registry.has_middleware {
            faults.push(format!("run {id} had middleware or hooks: resume it where they are on too"));
        }
        if stored.has_own_model && self.model.is_none() {
            faults.push(format!("run {id} had a model of its own: give that model, and its key, again"));
        }
        for name in stored.delegates.iter().filter(|delegate| delegate.has_code).map(|delegate| &delegate.name) {
            if !self.spec.delegates.iter().any(|given| given.name == *name && given.has_code) {
                faults.push(format!("run {id} gave '{name}' its own tools or model: pass that delegate again"));
            }
        }
        Faults::unless_empty(faults)
    }

    fn budget(&self, spent: Spent) -> Budget {
        Budget::new(self.runtime.0.executor.clone(), self.limits_in_force(), spent, self.cancel.clone())
    }

    pub(crate) fn root(&mut self, journaled: Vec<Arc<Skill>>, approvals: Approvals) -> Result<Arc<Frame>, Faults> {
        let plan = self.plan(journaled)?;
        let mut state = self.state();
        for model in self.spec.delegates.iter().flat_map(|delegate| &delegate.model).chain(&self.model) {
            model.secrets().iter().for_each(|key| state.conceal(key));
        }
        state.own_model = self.model.take();
        state.output_check = self.output_check.take();
        state.has_journal = self.runtime.0.journal.is_some();
        state.waits = self.spec.waits == Some(true);
        state.approvals = Mutex::new(approvals);
        state.session_state = self.session_state.take();
        if !self.unobserved {
            state.observe(state.services.observers.iter().cloned().chain(self.observers.drain(..)));
        }
        self.spec.redact(&state);
        Ok(Frame::root(Arc::new(state), plan))
    }

    pub(crate) fn state(&self) -> RunState {
        let id = self.id.clone().unwrap_or_else(random_id);
        let services = self.services.clone();
        RunState::new(id.into(), self.caller.clone(), services, self.limits_in_force().max_parallel)
    }
}

fn answered_by(mut log: Box<dyn RunLog>, responder: Option<Responder>) -> Box<dyn RunLog> {
    if let Some(responder) = responder {
        log.respond_with(responder);
    }
    log
}
