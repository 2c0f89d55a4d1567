//! One session's view of the editor: what it is shown, and what its user is asked.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use agent_client_protocol::v1::schema::{
    self, PermissionOptionKind, RequestPermissionOutcome, SessionId, SessionUpdate,
};
use rolecast::{ApprovalRequest, QuestionRequest, lock};
use serde_json::json;

use super::{Connection, calls};
use crate::terminal::{Choice, Offer};

const NO_FORMS: &str = "Nobody has seen this yet, as the editor cannot show a form. End your turn with the question \
and its options. The user's next message will answer it.";

pub struct Editor {
    connection: Connection,
    capabilities: schema::ClientCapabilities,
    /// The session's id and workspace, once it is open.
    place: OnceLock<(SessionId, PathBuf)>,
    notices: Mutex<Notices>,
}

#[derive(Default)]
struct Notices {
    seen: HashSet<String>,
    /// Some editors drop what comes outside a turn, so a notice waits for one.
    held: Vec<String>,
    is_in_turn: bool,
}

impl Editor {
    pub fn new(connection: Connection, capabilities: schema::ClientCapabilities) -> Arc<Self> {
        Arc::new(Self { connection, capabilities, place: OnceLock::new(), notices: Mutex::default() })
    }

    pub fn settle(&self, session: SessionId, workspace: PathBuf) {
        self.place.get_or_init(|| (session, workspace));
    }

    pub fn session_id(&self) -> SessionId {
        self.place.get().map_or_else(|| SessionId::new(""), |(id, _)| id.clone())
    }

    pub fn workspace(&self) -> PathBuf {
        self.place.get().map(|(_, workspace)| workspace.clone()).unwrap_or_default()
    }

    /// If the editor has gone, the session is about to be closed.
    pub fn show(&self, update: SessionUpdate) {
        let _ = self.connection.send_notification(schema::SessionNotification::new(self.session_id(), update));
    }

    pub fn say(&self, text: &str) {
        self.show(SessionUpdate::AgentMessageChunk(schema::ContentChunk::new(text.into())));
    }

    /// Tells the user something that is not the model's.
    pub fn warn(&self, text: &str) {
        if self.capabilities.session.as_ref().is_some_and(|session| session.notices.is_some()) {
            self.show(SessionUpdate::Notice(schema::Notice::new(schema::NoticeSeverity::Warning, text)));
        } else {
            self.say(&format!("\n\n> Rolecast: {}\n\n", text.replace('\n', "\n> ")));
        }
    }

    /// Like [`Self::warn`], but once in a session.
    pub fn notice(&self, text: String) {
        let mut notices = lock(&self.notices);
        match (notices.seen.insert(text.clone()), notices.is_in_turn) {
            (false, _) => {}
            (true, true) => self.warn(&text),
            (true, false) => notices.held.push(text),
        }
    }

    pub fn set_in_turn(&self, is_in_turn: bool) {
        let mut notices = lock(&self.notices);
        notices.is_in_turn = is_in_turn;
        notices.held.drain(..).for_each(|text| self.warn(&text));
    }

    pub async fn choose(self: Arc<Self>, request: ApprovalRequest, offer: Offer) -> Choice {
        let Offer { covered, can_save, is_confined } = offer;
        let lasting = PermissionOptionKind::AllowAlways;
        let mut choices = vec![
            ("once", "Allow once".to_owned(), PermissionOptionKind::AllowOnce, Choice::Once),
            ("session", format!("Allow in this session: {covered}"), lasting, Choice::Conversation),
        ];
        if is_confined {
            let name = "Allow in this session: all edits, and all commands in the sandbox";
            choices.push(("confined", name.into(), lasting, Choice::AllConfined));
        }
        if can_save {
            choices.push(("always", format!("Always allow in this workspace: {covered}"), lasting, Choice::Always));
        }
        choices.push(("no", "Refuse".into(), PermissionOptionKind::RejectOnce, Choice::No(String::new())));

        let options = choices.iter().map(|(id, name, kind, _)| schema::PermissionOption::new(*id, name, *kind));
        let call = calls::to_approve(&request, &self.workspace());
        let asking = schema::RequestPermissionRequest::new(self.session_id(), call, options.collect());
        let chosen = match self.connection.send_request(asking).block_task().await.map(|answer| answer.outcome) {
            Ok(RequestPermissionOutcome::Selected(option)) => {
                choices.into_iter().find(|it| *it.0 == *option.option_id.0)
            }
            _ => None,
        };
        chosen.map_or(Choice::No(String::new()), |(.., choice)| choice)
    }

    pub async fn ask(self: Arc<Self>, request: QuestionRequest) -> Option<String> {
        if self.capabilities.elicitation.as_ref().is_none_or(|modes| modes.form.is_none()) {
            return Some(NO_FORMS.into());
        }
        let scope = schema::ElicitationSessionScope::new(self.session_id())
            .tool_call_id(calls::id(&request.run_id, &request.call.of_call()));
        let form = schema::ElicitationFormMode::new(scope, serde_json::from_value(request.form()).ok()?);
        let questions: Vec<_> = request.questions.iter().map(ToString::to_string).collect();
        let asking = schema::CreateElicitationRequest::new(form, questions.join("\n"));
        match self.connection.send_request(asking).block_task().await.ok()?.action {
            schema::ElicitationAction::Accept(filled) => Some(request.read_form(&json!(filled.content))),
            _ => None,
        }
    }
}
