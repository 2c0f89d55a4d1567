//! An activation: a skill's text, grant, delegates and hook join the frame.

use serde_json::json;

use crate::effect::{Call, CallResult, ChildMode, ChildSpec, ControlKind};
use crate::helpers::lock;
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
            let spec = ChildSpec {
                mode: ChildMode::Activation,
                tool: ACTIVATE_SKILL.into(),
                skill: skill.clone(),
                ..ChildSpec::default()
            };
            match self.frame.child(call, spec) {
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
        Ok(())
    }

    fn report_inactive(&self, skill: &str, refusal: &CallResult) {
        let message = format!("'{skill}' was activated in this conversation, and only its text remains. {refusal}");
        self.frame.emit(|| EventKind::Notice { message });
    }

    /// The skills that were activated since the last hand-off, in order.
    pub fn activations(&self) -> Vec<String> {
        let origins = self.frame.lineage().take_while(|origin| origin.spec.mode == ChildMode::Activation);
        let mut skills: Vec<_> = origins.map(|origin| origin.spec.skill.clone()).collect();
        skills.reverse();
        skills
    }
}

fn activation_call(address: Address, skill: &str) -> Call {
    Call::new(address, ACTIVATE_SKILL, json!({ "name": skill }))
}
