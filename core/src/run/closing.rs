//! How a frame comes to its end: its mail, its children, what it waits for, and what its next task needs.

use super::agent::Agent;
use super::conversation::Conversation;
use crate::effect::{AfterAnswer, Letter};
use crate::helpers::lock;
use crate::model::{FrameState, ListEntry};
use crate::report::{Ending, Pending};

/// A child's conversation is stored inside its parent's, and JSON readers bound how deep that may nest.
const DEEPEST_STORED: u32 = 12;

impl Agent<'_> {
    pub fn mark_read(&self, letters: &[Letter]) {
        if !letters.is_empty() {
            self.frame.run.mail.mark_read(&self.frame.address, letters);
            lock(&self.children).mark_reported(letters.iter().map(|letter| &letter.id));
        }
    }

    pub fn awaits_reports(&self) -> bool {
        lock(&self.children).unreported() > 0
    }

    /// An answer is the last only if no letter is unread and no report is still to come.
    pub async fn after_answer(&self) -> AfterAnswer {
        let (mail, address) = (&self.frame.run.mail, &self.frame.address);
        let children = lock(&self.children).unreported();
        if let Some(next) = mail.after_answer(address, children) {
            return next;
        }
        self.leave_seat();
        Box::pin(mail.when(address, || mail.after_answer(address, children))).await
    }

    /// Waits for the children that are still at work. If the frame waits on a person, it gives every call that does.
    pub async fn close(&self, conversation: &mut Conversation, ending: &Ending) -> Vec<Pending> {
        self.leave_seat();
        let at_work = lock(&self.children).at_work();
        for child in at_work {
            Box::pin(child.end.wait()).await;
        }
        conversation.drop_unanswered_complaint();
        // A child that waits can still be sent messages. Otherwise, the frame's next task reads what this one could not.
        if !ending.is_waiting() || self.frame.address.is_root() {
            for letter in self.frame.run.mail.close(&self.frame.address) {
                conversation.push(letter.to_message());
            }
        }
        self.store_state(conversation);
        self.all_waiting(ending)
    }

    pub fn all_waiting(&self, ending: &Ending) -> Vec<Pending> {
        let Some(first) = ending.pending() else { return Vec::new() };
        let mut waiting = std::mem::take(&mut *lock(&self.waiting));
        waiting.push(first);
        waiting.extend(lock(&self.children).waiting());
        waiting.sort_by(|a, b| a.call().cmp(b.call()));
        waiting.dedup_by(|a, b| a.call() == b.call());
        waiting
    }

    /// Takes up the children of the frame's earlier tasks, and the task list of earlier turns.
    pub fn restore_state(&self, conversation: &Conversation) {
        self.frame.run.mail.task_list().merge(conversation.states().flat_map(|state| &state.tasks));
        for child in conversation.states().flat_map(|state| &state.children) {
            lock(&self.children).restore(child);
        }
    }

    fn store_state(&self, conversation: &mut Conversation) {
        let mut state = FrameState::default();
        let handoffs = self.handoffs();
        // A task that was stopped before any reply may not have got as far as repeating the hand-offs.
        let has_begun = conversation.is_answered || conversation.compactions > 0;
        if has_begun && handoffs != conversation.stored_handoffs() {
            state.handoffs = Some(handoffs);
        }
        let activations = self.activations();
        if has_begun && activations != conversation.stored_activations() {
            state.activations = Some(activations);
        }
        if lock(&self.children).has_any() && self.frame.plan.depth < DEEPEST_STORED && self.can_follow_up() {
            // Compaction has removed the messages that held the earlier ones.
            state.children = lock(&self.children).to_store(conversation.compactions > 0);
        }
        if self.frame.address.is_root() {
            let is_stored = |entry: &&ListEntry| conversation.states().any(|state| state.tasks.contains(entry));
            state.tasks =
                self.frame.run.mail.task_list().entries().filter(|entry| !is_stored(entry)).cloned().collect();
        }
        if state != FrameState::default() {
            conversation.attach(state);
        }
    }

    pub fn can_follow_up(&self) -> bool {
        self.frame.plan.guard.offers("send_message")
    }
}
