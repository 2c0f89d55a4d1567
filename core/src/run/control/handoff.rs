//! A hand-off: another skill takes over the frame and its conversation.

use std::sync::Arc;

use serde_json::json;

use crate::effect::{Call, CallResult, ChildMode, ChildSpec, ControlKind, Frame};
use crate::helpers::lock;
use crate::plan::control::{HandoffArgs, handoff_tool};
use crate::report::{Ending, EventKind};
use crate::run::agent::Agent;
use crate::run::conversation::Conversation;

/// The frame that takes over once the calls of this reply have their results.
pub(in crate::run) struct Successor {
    frame: Arc<Frame>,
    reason: Option<String>,
}

impl Agent<'_> {
    pub(super) async fn hand_off(&self, call: &Call, skill: &str, args: HandoffArgs) -> Result<CallResult, CallResult> {
        if let Some(Successor { frame, .. }) = &*lock(&self.successor) {
            return Err(CallResult::error(format!(
                "This reply has handed over to '{}' already.",
                frame.plan.guard.skill
            )));
        }
        let spec = ChildSpec {
            mode: ChildMode::Handoff,
            tool: call.name.clone(),
            skill: skill.into(),
            output_schema: self.frame.plan.skills.given_schema().cloned(),
            ..ChildSpec::default()
        };
        self.admit(call, ControlKind::Spawn(spec.clone()), Vec::new()).await?;
        let frame = self.frame.child(call.address.clone(), spec)?;
        *lock(&self.successor) = Some(Successor { frame, reason: args.reason });
        Ok(CallResult::ok(format!("The skill '{skill}' has taken over, and you now work as it. Go on from here.")))
    }

    /// Lets the successor take over, and says whether there was one.
    pub fn take_over(&mut self, conversation: &mut Conversation) -> bool {
        let successor = lock(&self.successor).take();
        let Some(Successor { frame, reason }) = successor.filter(|_| self.first_wait().is_none()) else { return false };
        self.leave_seat();
        // The successor has its own grant.
        lock(&self.joining).clear();
        let earlier = std::mem::replace(&mut self.frame, frame);
        self.frame.emit(|| EventKind::HandedOff { from: earlier.plan.guard.skill.to_string(), reason });
        conversation.restart_steps();
        self.reopen_skill_folders(conversation);
        self.take_notes_from(conversation);
        true
    }

    /// Makes the frame what earlier turns left it as, by hand-offs and activations.
    pub async fn take_up_skills(&mut self, conversation: &mut Conversation) -> Result<(), Ending> {
        self.repeat_handoffs(conversation).await?;
        self.repeat_activations(conversation).await
    }

    /// Makes the hand-offs of earlier turns again, under today's rules. A turn with other skills starts afresh.
    async fn repeat_handoffs(&mut self, conversation: &mut Conversation) -> Result<(), Ending> {
        let stored = conversation.stored_handoffs().to_vec();
        let Some((_, successors)) = stored.split_first().filter(|(first, _)| **first == *self.frame.plan.guard.skill)
        else {
            return Ok(());
        };
        for (skill, number) in successors.iter().zip(1..) {
            let Err(refusal) = self.repeat_handoff(skill, number).await else {
                self.take_over(conversation);
                continue;
            };
            if let Some(ending) = refusal.stopped {
                return Err(*ending);
            }
            let message = format!("'{skill}' had taken over this conversation, and no longer can. {refusal}");
            self.frame.emit(|| EventKind::Notice { message });
            break;
        }
        Ok(())
    }

    async fn repeat_handoff(&self, skill: &str, number: usize) -> Result<CallResult, CallResult> {
        let entry = self.frame.plan.skills.handoffs.iter().find(|entry| entry.skill.name == skill);
        let entry = entry.ok_or_else(|| CallResult::error("It is not among the hand-offs."))?;
        let address = self.frame.address.start_up().step("handoff").part(number);
        let call = Call::new(address, handoff_tool(entry).name(), json!({}));
        self.hand_off(&call, skill, HandoffArgs { reason: None }).await
    }

    /// The frame's first skill and each that took over, without the detours. It is empty if the first is at work.
    pub fn handoffs(&self) -> Vec<String> {
        let origins = self.frame.lineage().take_while(|origin| origin.spec.mode.is_in_place());
        let earlier: Vec<_> = origins.map(|origin| &origin.frame).collect();
        if earlier.is_empty() {
            return Vec::new();
        }
        let mut skills = Vec::<String>::new();
        for frame in earlier.into_iter().rev().chain([&self.frame]) {
            let skill = &*frame.plan.guard.skill;
            skills.truncate(skills.iter().position(|known| known == skill).unwrap_or(skills.len()));
            skills.push(skill.into());
        }
        if skills.len() == 1 { Vec::new() } else { skills }
    }
}
