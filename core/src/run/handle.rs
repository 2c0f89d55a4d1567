//! Steering: messages from the user to a run at work.

use futures::channel::{mpsc, oneshot};
use futures::{FutureExt, StreamExt};

use super::agent::Agent;
use crate::effect::{Effect, Letter, MailCall, Outcome, Sender};
use crate::error::{ErrorKind, Faults};
use crate::report::{Address, Ending};

/// Sends messages to a run while it works. [`Run::handle`](super::Run::handle) gives one, and clones are cheap.
///
/// ```
/// # use rolecast_core::{Runtime, ScriptedModel, model::Reply};
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let runtime = Runtime::builder(ScriptedModel::new([Reply::say("It is 8,849 m high.")])).build()?;
/// let mut run = runtime.run("How high is Mount Everest?");
/// let handle = run.handle();
/// let (sent, result) = tokio::join!(handle.send("Use metric units."), run.finish());
/// sent?;
/// assert_eq!(result?.messages[1].content, "Use metric units.");
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct RunHandle(mpsc::UnboundedSender<SentMessage>);

/// A message on its way from a [`RunHandle`] to its run.
pub struct SentMessage {
    /// What the user says.
    pub text: String,
    receipt: oneshot::Sender<Result<(), Faults>>,
}

/// The run's end of its handles. Make one yourself to have a handle before there is a [`Run`](super::Run).
pub struct Steering {
    handle: RunHandle,
    messages: mpsc::UnboundedReceiver<SentMessage>,
}

impl Default for Steering {
    fn default() -> Self {
        let (sender, messages) = mpsc::unbounded();
        Self { handle: RunHandle(sender), messages }
    }
}

impl Steering {
    /// A handle for the run that gets this.
    pub fn handle(&self) -> RunHandle {
        self.handle.clone()
    }

    /// For an engine that runs the loop elsewhere: waits for the next message.
    pub async fn next(&mut self) -> Option<SentMessage> {
        self.messages.next().await
    }
}

impl RunHandle {
    /// Adds a message from the user to the root frame's next request. The run does not finish before it has read it.
    ///
    /// The message is on its way at once. The future tells that the run has it, and has stored it if there is a
    /// journal. It fails as [`ErrorKind::Conflict`] if the run has ended or waits, so the text can start the next turn.
    pub fn send<T: Into<String>>(&self, text: T) -> impl Future<Output = Result<(), Faults>> + Send + use<T> {
        let (receipt, received) = oneshot::channel();
        let message = SentMessage { text: text.into(), receipt };
        if message.text.trim().is_empty() {
            message.confirm(Err("the message is empty: write what the run should know".into()));
        } else {
            // If the run is gone, so is the receipt.
            let _ = self.0.unbounded_send(message);
        }
        received.map(|receipt| receipt.unwrap_or_else(|_| Err(too_late())))
    }

    pub(super) fn close(&self) {
        self.0.close_channel();
    }
}

impl SentMessage {
    /// Tells the sender whether the run has the message.
    pub fn confirm(self, result: Result<(), Faults>) {
        let _ = self.receipt.send(result);
    }
}

pub(super) fn too_late() -> Faults {
    Faults::new(ErrorKind::Conflict, "the run is not at work, so it takes no message: make it the next turn's prompt")
}

/// Posts the messages to the root frame, until the handles are closed.
pub(super) async fn steer(root: Agent<'_>, Steering { messages, .. }: Steering) {
    let mail = &root.frame.run.mail;
    mail.open(&root.frame.address, Default::default());
    let mut number = 0;
    let mut next_id = || loop {
        number += 1;
        let id = Address::root().step("user").part(number);
        // Earlier numbers are those of the messages from before a resume.
        if !mail.has_posted(&id) {
            return id;
        }
    };
    messages.for_each_concurrent(None, |message| post(&root, next_id(), message)).await;
}

async fn post(root: &Agent<'_>, id: Address, message: SentMessage) {
    let text = root.frame.run.redacted(message.text.clone());
    let letter = Letter { id: id.clone(), to: Address::root(), from: Sender::User, text };
    let result = match root.perform(&id, &Effect::Mail(Box::new(MailCall::Send(letter)))).await {
        Outcome::Sent { .. } => Ok(()),
        Outcome::Stopped { ending: Ending::Failed { error, kind }, .. } => Err(Faults::new(kind, error)),
        _ => Err(too_late()),
    };
    message.confirm(result);
}
