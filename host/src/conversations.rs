//! Stored conversations, and the chats among them.

use rolecast_core::journal::{Journal, JournalError, RunQuery};
use rolecast_core::{ErrorKind, Faults, Run, Session, SlashCommands};

use crate::error::{Result, blocking};
use crate::{Host, Setup, StoredRun, find_run};

impl Host {
    /// Opens the stored conversation with this id for the host's caller, or starts one under it.
    ///
    /// A server that takes one turn for each request needs only [`Run::conversation`].
    pub async fn conversation(&self, id: impl Into<String>) -> Result<Session> {
        self.session().open(id).await
    }

    /// Starts a conversation with a random id. It is stored if the host has a journal.
    pub async fn new_conversation(&self) -> Result<Session> {
        let session = self.session();
        if self.journal.is_some() { self.conversation(session.id()).await } else { Ok(session) }
    }

    /// Prepares the next turn of a conversation.
    pub fn turn(&self, session: &Session, prompt: impl Into<String>) -> Run {
        self.setup.apply_on_ask(session.turn(prompt).slash_commands(SlashCommands::Granted))
    }

    /// Like [`Host::turn`], for what the operator types: `/NAME` starts any skill, and `@path` reads a file.
    ///
    /// It labels the run so that [`Setup::find_chat`] finds it.
    pub fn chat_turn(&self, session: &Session, prompt: impl Into<String>) -> Run {
        self.turn(session, prompt).slash_commands(SlashCommands::Any).label(self.setup.chat_label())
    }

    /// Like [`Session::compact`], with the label of [`Host::chat_turn`].
    pub fn compact_chat(&self, session: &Session) -> Run {
        session.compact().label(self.setup.chat_label())
    }

    fn session(&self) -> Session {
        self.runtime.session().caller(self.caller())
    }
}

/// A place in the journal from which a chat can go on.
#[derive(Clone)]
#[non_exhaustive]
pub struct EarlierChat {
    /// The turn to go on from. [`HostBuilder::open_to_resume`](crate::HostBuilder::open_to_resume) takes up its settings.
    pub last_turn: StoredRun,
    /// Set unless the user named a run, or the run is in format 1.
    conversation: Option<String>,
}

impl EarlierChat {
    /// Opens the conversation on a host.
    pub async fn open(&self, host: &Host) -> Result<Session> {
        match &self.conversation {
            Some(id) => host.conversation(id).await,
            None => host.session().after(self.last_turn.id()).await,
        }
    }

    /// Gives a later turn the policies that the last one had of its own.
    pub fn restrict(&self, turn: Run) -> Run {
        self.last_turn.policies.iter().fold(turn, |turn, policy| turn.policy((**policy).clone()))
    }
}

/// A line of the list of chats.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ChatSummary {
    /// The conversation's id.
    pub id: String,
    /// The start of the prompt of its earliest turn that was looked at.
    pub first_prompt: String,
    /// When its latest turn began, in milliseconds since 1970.
    pub updated_ms: i64,
}

impl Setup {
    /// The caller's chats here, from the latest. It looks at their last 2,000 turns.
    pub async fn list_chats(&self) -> Result<Vec<ChatSummary>> {
        let setup = self.clone();
        let Some(journal) = blocking(move || setup.journal()).await? else { return Ok(Vec::new()) };
        let query = RunQuery::latest(2000).label(self.chat_label()).caller(self.settings.caller.as_deref());
        let mut chats = Vec::<ChatSummary>::new();
        for turn in journal.list(query).await? {
            let Some(id) = turn.conversation else { continue };
            match chats.iter_mut().find(|chat| chat.id == id) {
                Some(chat) => chat.first_prompt = turn.prompt,
                None => chats.push(ChatSummary { id, first_prompt: turn.prompt, updated_ms: turn.began_ms }),
            }
        }
        Ok(chats)
    }

    /// Finds a conversation by its id, or by the id of a run. Without one, it finds the caller's latest chat here.
    pub async fn find_chat(&self, id: Option<&str>) -> Result<EarlierChat> {
        let setup = self.clone();
        let journal = blocking(move || setup.journal()).await?;
        let journal = journal.ok_or("--continue needs the journal: leave out --no-journal")?;
        let caller = self.given.caller.as_deref();
        let query = match id {
            Some(id) => RunQuery::latest(1).conversation(id),
            None => RunQuery::latest(1).label(self.chat_label()).caller(self.settings.caller.as_deref()),
        };
        let (run_id, conversation) = match (journal.list(query).await?.pop(), id) {
            (Some(latest), Some(id)) if caller.is_some() && latest.caller.as_deref() != caller => {
                return Err(JournalError::foreign_conversation(id).into());
            }
            (Some(latest), _) => (latest.run_id, latest.conversation),
            (None, Some(id)) => (find_run(&journal, id, caller).await?, None),
            (None, None) => {
                let message = "this workspace has no conversation yet: start one with `rolecast chat`";
                return Err(Faults::new(ErrorKind::NotFound, message));
            }
        };
        let mut last_turn = StoredRun::read(&journal, &run_id).await?;
        // An application may have given the role to that one turn.
        last_turn.note.settings.role = last_turn.role.clone().or(last_turn.note.settings.role);
        Ok(EarlierChat { last_turn, conversation })
    }

    /// Journals hold this text, so its form cannot change.
    fn chat_label(&self) -> String {
        match &self.workspace {
            Some(workspace) => format!("chat {}", workspace.to_string_lossy()),
            None => "chat".into(),
        }
    }
}
