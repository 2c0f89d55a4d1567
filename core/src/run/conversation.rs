use std::collections::HashSet;

use crate::model::{BYTES_PER_TOKEN, Cached, FixedPrompt, FrameState, Message, Messages, Role, ToolCall};
use crate::report::Transcript;

/// Providers refuse an empty message, and a skill such as a slash command needs no prompt.
const NO_TASK: &str = "Follow your instructions.";

/// A frame's messages, and the counters that give its effects their addresses. It outlives one task.
#[derive(Default)]
pub(super) struct Conversation {
    pub messages: Messages,
    /// About how many tokens the next request holds, once a reply has told.
    pub size: u64,
    /// Whether the model has replied to the task. A summary does not count.
    pub is_answered: bool,
    /// The latest message, if it asks the model to try again.
    complaint: Option<Cached<Message>>,
    pub compactions: u32,
    pub requests: u32,
    pub replies: u32,
    /// The replies that the step limit does not count.
    free_replies: u32,
    calls: usize,
    call_ids: HashSet<String>,
}

impl Conversation {
    /// Goes on from an earlier turn, and from the `history` that the application gave.
    pub fn after(earlier: &Transcript, history: Vec<Message>) -> Self {
        let mut messages = earlier.messages.clone();
        Messages::make_mut(&mut messages).extend(history.into_iter().map(Cached::new));
        Self::of(messages, earlier.size)
    }

    pub fn of(messages: Messages, size: u64) -> Self {
        let call_ids = messages.iter().flat_map(|message| &message.calls).map(|call| call.id.clone()).collect();
        Self { messages, size, call_ids, ..Self::default() }
    }

    /// Starts from another frame's last request. `messages` end with the reply to that, which is left out.
    pub fn forked(messages: &[Cached<Message>], size: u64) -> Self {
        // The other frame's children and hand-offs are not this one's.
        let without_state = |message: &Cached<Message>| match message.state {
            Some(_) => Cached::new(Message { state: None, ..Message::clone(message) }),
            None => message.clone(),
        };
        let request = messages.split_last().map_or(messages, |(_, request)| request);
        Self::of(Messages::new(request.iter().map(without_state).collect()), size)
    }

    pub fn steps_taken(&self) -> u32 {
        self.replies - self.free_replies
    }

    /// An answer after which a message came is no step towards the limit, or many children could use that up.
    pub fn discount_reply(&mut self) {
        self.free_replies += 1;
    }

    /// A skill that takes over has its own step limit.
    pub fn restart_steps(&mut self) {
        self.free_replies = self.replies;
    }

    /// What the frame's earlier tasks stored, the oldest first.
    pub fn states(&self) -> impl DoubleEndedIterator<Item = &FrameState> {
        self.messages.iter().filter_map(|message| message.state.as_deref())
    }

    pub fn stored_handoffs(&self) -> &[String] {
        self.states().rev().find_map(|state| state.handoffs.as_deref()).unwrap_or_default()
    }

    pub fn stored_activations(&self) -> &[String] {
        self.states().rev().find_map(|state| state.activations.as_deref()).unwrap_or_default()
    }

    pub fn attach(&mut self, state: FrameState) {
        if let Some(last) = Messages::make_mut(&mut self.messages).last_mut() {
            *last = Cached::new(Message { state: Some(Box::new(state)), ..Message::clone(last) });
        }
    }

    /// Keeps parts of the system prompt for later turns, after the task has been added.
    pub fn keep(&mut self, fixed: Box<FixedPrompt>) {
        if let Some(last) = Messages::make_mut(&mut self.messages).last_mut() {
            *last = Cached::new(Message { fixed: Some(fixed), ..Message::clone(last) });
        }
    }

    pub fn push_task(&mut self, mut task: Message) -> Cached<Message> {
        if task.content.trim().is_empty() {
            task.content = NO_TASK.into();
        }
        self.push(task)
    }

    pub fn push_complaint(&mut self, text: String) {
        self.complaint = Some(self.push(Message::user(text)));
    }

    /// A later turn would take it for the user's words.
    pub fn drop_unanswered_complaint(&mut self) {
        if let Some(complaint) = self.complaint.take() {
            Messages::make_mut(&mut self.messages).pop_if(|last| last.is(&complaint));
        }
    }

    /// Adds a message. The size of a reply is not guessed, since its usage tells.
    pub fn push(&mut self, message: Message) -> Cached<Message> {
        if message.role != Role::Assistant {
            self.size += message.content.len() as u64 / BYTES_PER_TOKEN;
        }
        let message = Cached::new(message);
        Messages::make_mut(&mut self.messages).push(message.clone());
        message
    }

    /// Makes the ids of these calls unique, even when the provider's are not. It gives the number of the first call.
    pub fn number_calls(&mut self, calls: &mut [ToolCall]) -> usize {
        for call in calls.iter_mut() {
            let mut spare = self.call_ids.len();
            while call.id.is_empty() || !self.call_ids.insert(call.id.clone()) {
                // Nine letters and digits suit the strictest provider.
                call.id = format!("c{spare:08}");
                spare += 1;
            }
        }
        let first = self.calls + 1;
        self.calls += calls.len();
        first
    }
}
