//! An activation: a skill's text, grant, delegates and hook join the frame.

use std::collections::BTreeMap;

use serde_json::json;

use crate::effect::{Call, CallResult, ChildMode, ChildSpec, ControlKind, Frame, Origin};
use crate::error::ErrorKind;
use crate::helpers::lock;
use crate::model::Restrictions;
use crate::permission::ACTIVATE_SKILL;
use crate::plan::ActiveSkills;
use crate::report::{Address, CallStatus, Ending, EventKind};
use crate::run::agent::Agent;
use crate::run::conversation::Conversation;

/// A skill that joins the frame once the calls of this reply have their results.
pub(in crate::run) struct Joining {
    call: Address,
    skill: String,
}

impl Agent<'_> {
    pub(super) async fn activate(&self, call: &Call, name: &str) -> Result<CallResult, CallResult> {
        let name = self.frame.plan.own_name(name);
        let skills = self.admit_activation(call, &name).await?;
        if !skills.handoffs.is_empty() {
            let message = format!("skill '{name}' is activated without its hand-offs, which only its own frames have");
            self.frame.emit(|| EventKind::Notice { message });
        }
        let result = self.bring_in(call, name.clone(), &skills.parts).await?;
        lock(&self.joining).push(Joining { call: call.address.clone(), skill: name });
        Ok(result)
    }

    /// Activates the skill that a call has made. That holds no more than this frame, so it needs no place in the grant.
    pub async fn activate_created(&self, call: &Call, name: &str, mut result: CallResult) -> CallResult {
        // Only a model can follow it.
        if lock(&self.last_request).is_none() {
            return result;
        }
        let call = Call { declared: true, ..activation_call(call.address.part(1), name) };
        let activation = self.activate(&call, name).await.unwrap_or_else(|result| result);
        if let Some(wait) = activation.stopped.as_deref().filter(|ending| ending.is_waiting()) {
            return wait.clone().into();
        }
        let state = if activation.status == CallStatus::Ok { "It is active, so follow it" } else { "It is not active" };
        result.content += &format!("\n\n{state}:\n\n{activation}");
        CallResult { loaded: activation.loaded, ..result }
    }

    async fn admit_activation(&self, call: &Call, name: &str) -> Result<ActiveSkills, CallResult> {
        self.admit(call, ControlKind::Activate(name.into()), Vec::new()).await?;
        Ok(self.frame.plan.resolve_activation(self.frame.control_tool(ACTIVATE_SKILL)?, name)?)
    }

    /// Lets the activated skills join, and says whether that changed the frame.
    pub fn let_skills_join(&mut self) -> bool {
        let joining = std::mem::take(&mut *lock(&self.joining));
        let mut is_changed = false;
        for Joining { call, skill } in joining {
            if self.activations().contains(&skill) {
                continue;
            }
            match self.frame.child(call, activation_spec(&skill)) {
                Ok(frame) => {
                    self.frame = frame;
                    is_changed = true;
                }
                Err(refusal) => self.report_inactive(&skill, &refusal),
            }
        }
        is_changed
    }

    /// Makes the activations of earlier turns again, under today's rules. Their text is in the conversation already.
    pub async fn repeat_activations(&mut self, conversation: &Conversation) -> Result<(), Ending> {
        for (skill, number) in conversation.stored_activations().iter().zip(1..) {
            let call = activation_call(self.frame.address.start_up().step("activate").part(number), skill);
            match Box::pin(self.admit_activation(&call, skill)).await {
                Ok(_) => {
                    lock(&self.joining).push(Joining { call: call.address, skill: skill.clone() });
                    self.let_skills_join();
                }
                Err(CallResult { stopped: Some(ending), .. }) => return Err(*ending),
                Err(refusal) => self.report_inactive(skill, &refusal),
            }
        }
        self.keep_restrictions(conversation)
    }

    /// The text of a skill that could not join is still followed, so what that skill took away stays away.
    fn keep_restrictions(&mut self, conversation: &Conversation) -> Result<(), Ending> {
        let active = self.activations();
        for (skill, restrictions) in conversation.stored_restrictions() {
            if !active.contains(&skill) {
                let spec = ChildSpec { remnant: Some(restrictions.into()), ..activation_spec(&skill) };
                let joined = self.frame.child(self.frame.address.start_up().step("activate"), spec);
                self.frame = joined.map_err(|refusal| Ending::failed(ErrorKind::Forbidden, refusal.content))?;
            }
        }
        Ok(())
    }

    fn report_inactive(&self, skill: &str, refusal: &CallResult) {
        let message = format!(
            "'{skill}' was activated in this conversation, and only its text and its restrictions remain. {refusal}"
        );
        self.frame.emit(|| EventKind::Notice { message });
    }

    /// The skills that were activated since the last hand-off, in order.
    pub fn activations(&self) -> Vec<String> {
        let whole = self.joins().filter(|(_, origin)| origin.spec.remnant.is_none());
        let mut skills: Vec<_> = whole.map(|(_, origin)| origin.spec.skill.clone()).collect();
        skills.reverse();
        skills
    }

    /// What those skills have taken from the frame, and those of which nothing else remains.
    pub fn restrictions(&self) -> BTreeMap<String, Restrictions> {
        let mut all = BTreeMap::new();
        for (frame, origin) in self.joins() {
            let taken = frame.plan.restrictions_since(&origin.frame.plan);
            if taken != Restrictions::default() {
                all.entry(origin.spec.skill.clone()).or_insert(taken);
            }
        }
        all
    }

    /// The frame as each activation since the last hand-off left it, the latest first.
    fn joins(&self) -> impl Iterator<Item = (&Frame, &Origin)> {
        let frames = std::iter::successors(Some(&*self.frame), |frame| frame.before_activation());
        frames.zip(self.frame.lineage().take_while(|origin| origin.spec.mode == ChildMode::Activation))
    }
}

fn activation_spec(skill: &str) -> ChildSpec {
    ChildSpec { mode: ChildMode::Activation, tool: ACTIVATE_SKILL.into(), skill: skill.into(), ..ChildSpec::default() }
}

fn activation_call(address: Address, skill: &str) -> Call {
    Call::new(address, ACTIVATE_SKILL, json!({ "name": skill }))
}
