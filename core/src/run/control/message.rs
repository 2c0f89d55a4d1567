//! The calls that reach a child again, or the parent: `send_message`, `task_output` and `task_stop`.

use std::time::Duration;

use super::spawn::Spawn;
use crate::effect::{Call, CallResult, ControlKind, Effect, Letter, MailCall, Outcome, Sender};
use crate::helpers::lock;
use crate::model::Role;
use crate::plan::control::{MessageArgs, OutputArgs, PARENT, StopArgs};
use crate::report::Address;
use crate::run::agent::Agent;
use crate::run::children::KnownChild;

impl Agent<'_> {
    pub(super) async fn send_message(&self, call: &Call, args: MessageArgs) -> Result<CallResult, CallResult> {
        self.admit(call, ControlKind::Use, Vec::new()).await?;
        // A member of a team in Claude Code has this name for its parent.
        if args.to == PARENT || (args.to == "team-lead" && lock(&self.children).find(&args.to).is_none()) {
            return self.send_to_parent(call, args.message).await;
        }
        let child = lock(&self.children).get(&args.to)?;
        if let Some(address) = self.address_if_unreported(&child)
            && self.send(call, address, Sender::Parent, args.message.clone()).await?
        {
            return Ok(CallResult::ok("It is still at work, and reads this before its next step.".into()));
        }
        self.leave_seat();
        let end = child.end.wait().await;
        // A request has its letters after its results, so an unread report would pass for the latest word.
        if let Some(address) = self.address_if_unreported(&child) {
            self.frame.run.mail.mark_earlier(&self.frame.address, &address);
        }
        Spawn::following(call, &child.profile, end, args.message).answer(self).await
    }

    async fn send_to_parent(&self, call: &Call, message: String) -> Result<CallResult, CallResult> {
        let origin = self.frame.as_child().ok_or_else(|| CallResult::error("You have no parent: answer the user."))?;
        let name = origin.spec.name.as_ref().unwrap_or(&origin.spec.skill);
        self.send(call, origin.frame.address.clone(), Sender::Child(name.clone()), message).await?;
        Ok(CallResult::ok("Your parent reads this before its next step.".into()))
    }

    /// Says whether the frame was still there to take it.
    async fn send(&self, call: &Call, to: Address, from: Sender, text: String) -> Result<bool, CallResult> {
        match self.mail(call, MailCall::Send(Letter { id: call.address.clone(), to, from, text })).await {
            Outcome::Sent { .. } => Ok(true),
            Outcome::ChildEnded { .. } => Ok(false),
            other => Err(other.into_result()),
        }
    }

    pub(super) async fn task_output(&self, call: &Call, args: OutputArgs) -> Result<CallResult, CallResult> {
        let waits = args.wait == Some(true);
        let timeout = args.timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        self.take_report(call, &args.name, |child| MailCall::Look { child, waits, timeout }).await
    }

    pub(super) async fn task_stop(&self, call: &Call, args: StopArgs) -> Result<CallResult, CallResult> {
        self.take_report(call, &args.name, |child| MailCall::Stop { child }).await
    }

    async fn take_report(
        &self,
        call: &Call,
        name: &str,
        request: impl FnOnce(Address) -> MailCall,
    ) -> Result<CallResult, CallResult> {
        self.admit(call, ControlKind::Use, Vec::new()).await?;
        let child = lock(&self.children).get(name)?;
        self.leave_seat();
        let Some(address) = self.address_if_unreported(&child) else { return Ok(self.reported_before(&child).await) };
        match self.mail(call, request(address)).await {
            Outcome::ChildEnded { report: Some(report), .. } => {
                self.mark_read(std::slice::from_ref(&report));
                Ok(CallResult::ok(report.text))
            }
            other => Ok(other.into_result()),
        }
    }

    /// An answer is given again only if compaction has removed it.
    async fn reported_before(&self, child: &KnownChild) -> CallResult {
        let last_reply = child.end.wait().await.messages.iter().rfind(|message| message.role == Role::Assistant);
        let words = last_reply.map_or("", |reply| &reply.content);
        let request = lock(&self.last_request);
        let messages = request.iter().flat_map(|request| request.messages.iter());
        let is_compacted = messages.clone().any(|message| message.summary.is_some());
        if is_compacted && !messages.clone().any(|message| message.content.contains(words)) {
            return CallResult::ok(format!("It has ended. Its last words: {words}"));
        }
        CallResult::ok("It has ended, and you have had its report.".into())
    }

    fn address_if_unreported(&self, child: &KnownChild) -> Option<Address> {
        lock(&self.children).address_if_unreported(child)
    }

    pub(super) async fn mail(&self, call: &Call, request: MailCall) -> Outcome {
        self.perform(&call.address.step("mail"), &Effect::Mail(Box::new(request))).await
    }
}
