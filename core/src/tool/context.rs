use std::any::Any;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use futures::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{Question, Tool, ToolError};
use crate::helpers::lock;
use crate::permission::{
    Access, Caller, Decision, Guard, Need, Objection, Place, Policy, Rule, SECRET, ToolTraits, reasons_in, refusal,
};
use crate::skill::{Skill, SkillDefinition};

/// The key of the note by which a call has the loop activate a skill.
pub(crate) const CREATED_SKILL: &str = "rolecast.createdSkill";

/// What a running call may ask of the run that it is part of.
pub(crate) trait CallScope: Send + Sync {
    fn caller(&self) -> &Caller;
    fn run_id(&self) -> &str;
    fn call(&self) -> &str;
    fn metadata(&self) -> Option<&Map<String, Value>>;
    fn guard(&self) -> &Guard;
    fn frame(&self) -> &str;
    fn conversation(&self) -> Option<&str>;
    fn notes(&self, key: &str) -> Vec<Value>;
    fn add_note(&self, key: String, value: Value);
    fn report_progress(&self, _text: String) {}
    fn run_state(&self) -> &ToolState;
    fn conversation_state(&self) -> &ToolState;
    fn require(&self, needs: Vec<Need>, preview: Option<String>) -> BoxFuture<'_, Result<(), ToolError>>;
    fn confirm(&self, _access: Access, _preview: String) -> BoxFuture<'_, bool> {
        Box::pin(std::future::ready(false))
    }
    fn ask_user(&self, questions: Vec<Question>) -> BoxFuture<'_, Result<Option<String>, ToolError>>;
    /// Whether a question ends the call as waiting.
    fn waits(&self) -> bool {
        false
    }
    /// The hosts and secrets, as rules, that were approved for this skill for the whole run.
    fn approved_reach(&self) -> Vec<String>;
    fn skills(&self) -> Vec<Arc<Skill>>;
    fn confine(&self, definition: SkillDefinition) -> Result<SkillDefinition, ToolError>;
    fn add_skill(&self, skill: Skill);
}

/// Values that calls share, one of each type.
#[derive(Default)]
pub(crate) struct ToolState(Mutex<Vec<Arc<dyn Any + Send + Sync>>>);

impl ToolState {
    fn get<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let mut values = lock(&self.0);
        if let Some(value) = values.iter().find_map(|value| value.clone().downcast().ok()) {
            return value;
        }
        let value = Arc::<T>::default();
        values.push(value.clone());
        value
    }

    pub(super) fn existing<T: Send + Sync + 'static>(&self) -> Option<Arc<T>> {
        lock(&self.0).iter().find_map(|value| value.clone().downcast().ok())
    }
}

/// What somebody approved for one call.
#[derive(Clone, Default)]
pub(crate) struct Approved {
    pub objections: Vec<Objection>,
    pub protected_places: Vec<Place>,
    pub secrets: Vec<(String, Result<(), String>)>,
}

/// The error with which a tool refuses its own call.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Refusal(pub String);

/// The error of a question that the user would not answer.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Declined(pub String);

/// A running call's view of its frame.
#[derive(Clone)]
pub struct ToolContext {
    pub(crate) scope: Arc<dyn CallScope>,
    pub(crate) tool: Tool,
    pub(crate) approved: Approved,
}

impl ToolContext {
    /// Who started the run.
    pub fn caller(&self) -> &Caller {
        self.scope.caller()
    }

    /// The run's id.
    pub fn run_id(&self) -> &str {
        self.scope.run_id()
    }

    /// The name of the frame's skill.
    pub fn skill(&self) -> &str {
        &self.scope.guard().skill
    }

    /// Whether the frame may use this tool, so that a result can point to it.
    pub fn has_tool(&self, name: &str) -> bool {
        self.scope.guard().offers(name)
    }

    /// Whether somebody was asked about this call, and approved it.
    pub fn was_approved(&self) -> bool {
        !self.approved.objections.is_empty()
    }

    /// Whether the rules let a call with these needs run unasked.
    pub fn allows(&self, needs: &[Need]) -> bool {
        self.scope.guard().check(self.tool.traits(), needs, false).decision == Decision::Allow
    }

    /// Whether the call may also touch something that it came across, such as a file that a search found.
    pub fn may_touch(&self, access: Access) -> bool {
        let need = Need::incidental(access);
        let is_approved = |objection: &Objection| match &objection.rule {
            Some(rule) => self.approves_rule(rule),
            None => need.place().is_some_and(|place| self.approves_protected(place)),
        };
        let objections = self.scope.guard().restrictions(self.tool.traits(), &need);
        objections.iter().all(|objection| objection.decision == Decision::Ask && is_approved(objection))
    }

    /// Whether the policies let this file be read unasked, whatever the frame's own grant says.
    pub fn policy_lets_read(&self, file: Access) -> bool {
        self.scope.guard().policies_allow(ToolTraits::named("read"), Need::required(file))
    }

    /// An `ask` rule for a whole tool was answered by approving the call, whichever rule asked.
    fn approves_rule(&self, rule: &str) -> bool {
        let is_for_whole_tool = || rule.parse::<Rule>().is_ok_and(|rule| rule.pattern().is_none());
        self.was_asked_by(rule) || (!self.approved.objections.is_empty() && is_for_whole_tool())
    }

    fn was_asked_by(&self, rule: &str) -> bool {
        self.approved.objections.iter().any(|approved| approved.rule.as_deref() == Some(rule))
    }

    /// Approving a protected path also opens the protected folder above it, and the files below it.
    fn approves_protected(&self, place: &Place) -> bool {
        self.approved.protected_places.iter().any(|approved| {
            let on_one_branch = approved.real.starts_with(&place.real) || place.real.starts_with(&approved.real);
            approved.protected == place.protected && on_one_branch
        })
    }

    /// Checks one more access, such as the host of a redirect, and asks if the policy says so.
    pub async fn require(&self, access: Access) -> Result<(), ToolError> {
        self.scope.require(vec![Need::required(access)], None).await
    }

    /// Like [`Self::require`], for several needs at once. Whoever is asked is shown `preview`.
    pub async fn require_all(&self, needs: Vec<Need>, preview: String) -> Result<(), ToolError> {
        self.scope.require(needs, Some(preview)).await
    }

    /// Asks about something that has already happened, and shows `preview`. The run never stops to wait for the answer,
    /// so it is no if nobody is at hand.
    pub async fn confirm(&self, access: Access, preview: String) -> bool {
        self.scope.confirm(access, preview).await
    }

    /// Puts questions to the user, as `ask_user` does. It gives `None` if there is nobody to ask.
    ///
    /// Return its error as the call's own: it may say that the run now waits. An [idempotent](Tool::idempotent) call is
    /// then made again when the answer has come.
    pub async fn ask_user(&self, questions: Vec<Question>) -> Result<Option<String>, ToolError> {
        self.scope.ask_user(questions).await
    }

    /// Whether the answer to a question could reach this call. In a run that waits, only an idempotent call is made again.
    pub fn can_hear_answer(&self) -> bool {
        !self.scope.waits() || self.tool.is_idempotent()
    }

    /// Whether an error of [`Self::ask_user`] says that the user declined. If not, the call must end with it.
    pub fn is_declined(error: &ToolError) -> bool {
        error.is::<Declined>()
    }

    /// The reasons in an error of [`Self::require`]. None if it is no refusal, but the run's stop to wait for an
    /// answer, with which the call must end.
    pub fn reasons_of(error: &ToolError) -> Option<String> {
        let Refusal(text) = error.downcast_ref()?;
        Some(reasons_in(text).into())
    }

    /// The patterns of the hosts that the frame's skills declare for their commands, or that a `net` rule allows.
    pub fn open_hosts(&self) -> Vec<&str> {
        self.scope.guard().open_hosts()
    }

    /// Whether the frame's skills or a `net` rule keep commands from some host.
    pub fn limits_hosts(&self) -> bool {
        self.scope.guard().limits_hosts()
    }

    /// The variables that the frame's skills declare, each with the refusal if the call may not have it. Only those
    /// that [`Action::with_secrets`](super::Action::with_secrets) asked for are listed.
    pub fn secrets(&self) -> &[(String, Result<(), String>)] {
        &self.approved.secrets
    }

    /// The variables that the frame's skills declare.
    pub fn declared_secrets(&self) -> Vec<&str> {
        self.scope.guard().secrets()
    }

    /// Whether a `deny` or `ask` rule keeps this variable from commands.
    pub fn withholds(&self, variable: &str) -> bool {
        let need = Need::incidental(Access::Secret(variable.into()));
        let objections = self.scope.guard().restrictions(ToolTraits::named(SECRET), &need);
        objections.iter().any(|objection| objection.rule.as_ref().is_some_and(|rule| rule.starts_with(SECRET)))
    }

    /// An error that ends the call as refused, for a check that only the tool can make.
    pub fn refusal(&self, reason: &str) -> ToolError {
        Box::new(Refusal(refusal(self.tool.name(), [reason])))
    }

    /// Whether an `allow` rule of the operator names this host literally.
    pub fn is_named_host(&self, host: &str, port: u16) -> bool {
        let need = Need::required(Access::Host(host.into(), port));
        self.scope.guard().opens(self.tool.traits(), &need, host)
    }

    /// The path patterns of the rules in force, so that a sandbox knows which paths to ask [`Self::may_touch`] about.
    pub fn path_patterns(&self) -> Vec<&str> {
        let guard = self.scope.guard();
        guard.closing_patterns().chain(guard.opening_patterns()).collect()
    }

    /// The `deny` and `ask` rules in force, as in `deny read(.env)`.
    pub fn restrictions(&self) -> Vec<String> {
        let mut rules = Vec::new();
        for (_, policy) in &self.scope.guard().policies {
            rules.extend(policy.deny.iter().map(|rule| format!("deny {rule}")));
            rules.extend(policy.ask.iter().map(|rule| format!("ask {rule}")));
        }
        rules
    }

    /// The policies in force, for a tool that starts runs of its own, which must be held to them too.
    pub fn policies(&self) -> Vec<Policy> {
        self.scope.guard().policies.iter().map(|(_, policy)| Policy::clone(policy)).collect()
    }

    /// Those of the [path patterns](Self::path_patterns) that close something.
    pub fn closing_patterns(&self) -> Vec<&str> {
        self.scope.guard().closing_patterns().collect()
    }

    /// Whether a rule in force closes paths by a pattern, which may then match anywhere.
    pub fn closes_paths(&self) -> bool {
        self.scope.guard().closing_patterns().next().is_some()
    }

    /// The rule that keeps the call from touching something, unless that is open or only a protected path.
    pub fn rule_against(&self, access: Access) -> Option<String> {
        let objections = self.scope.guard().restrictions(self.tool.traits(), &Need::incidental(access));
        objections.into_iter().filter_map(|objection| objection.rule).find(|rule| !self.was_asked_by(rule))
    }

    /// The address of the call's frame, such as `0/2`, for state that frames must not share.
    pub fn frame(&self) -> &str {
        self.scope.frame()
    }

    /// The call's address, such as `0/2/1`.
    pub fn call(&self) -> &str {
        self.scope.call()
    }

    /// Names this call among all runs, and stays the same if it is made again. Give it to a service that takes one.
    pub fn idempotency_key(&self) -> String {
        format!("{}:{}", self.run_id(), self.call())
    }

    /// What the application gave the run with `Run::metadata`.
    pub fn metadata(&self) -> Map<String, Value> {
        self.scope.metadata().cloned().unwrap_or_default()
    }

    /// The id of the conversation, if the run is a turn of one.
    pub fn conversation(&self) -> Option<&str> {
        self.scope.conversation()
    }

    /// The folders of the frame's active and loaded skills.
    pub fn skill_folders(&self) -> Vec<PathBuf> {
        lock(&self.scope.guard().folders).clone()
    }

    /// Notes something for the later calls of this frame, such as which version of a file the model has now seen.
    ///
    /// A note is stored with the call's result, if the call succeeds. So it holds after a resume, on every worker, and
    /// in later turns for as long as that result is in the conversation. The model does not see it.
    pub fn add_note(&self, key: impl Into<String>, value: impl Serialize) {
        self.scope.add_note(key.into(), serde_json::to_value(value).unwrap_or_default());
    }

    /// What this frame's calls have noted under this key, in no fixed order. Of the calls of the same reply, only the
    /// [ordered](Tool::ordered) ones count, since the model has not seen the results of the others.
    pub fn notes<T: DeserializeOwned>(&self, key: &str) -> Vec<T> {
        self.scope.notes(key).into_iter().filter_map(|value| serde_json::from_value(value).ok()).collect()
    }

    /// Tells observers how far the call has come. The model does not see it, and the journal does not keep it.
    pub fn report_progress(&self, text: impl Into<String>) {
        self.scope.report_progress(text.into());
    }

    /// A value in this process that all calls of this run share, and that is dropped with the run.
    pub fn run_state<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        self.scope.run_state().get()
    }

    /// Like [`Self::run_state`], but all turns of one `Session` share it.
    pub fn conversation_state<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        self.scope.conversation_state().get()
    }

    /// The skills that the frame may call or load.
    pub fn skills(&self) -> Vec<Arc<Skill>> {
        self.scope.skills()
    }

    /// Cuts a new skill's grant down to what the frame holds, and checks that it could run.
    pub fn confine(&self, definition: SkillDefinition) -> Result<SkillDefinition, ToolError> {
        self.scope.confine(definition)
    }

    /// Makes a skill available at once: to this run, and to later ones unless its scope is the run.
    pub async fn add_skill(&self, skill: Skill) {
        self.scope.add_skill(skill);
    }

    /// Like [`Self::add_skill`], and the skill joins this frame when the call succeeds. The policy decides on that, but
    /// the frame's grant does not, so pass only what [`Self::confine`] gave. A call can activate one skill.
    pub async fn add_active_skill(&self, skill: Skill) {
        self.add_note(CREATED_SKILL, &skill.name);
        self.scope.add_skill(skill);
    }
}
