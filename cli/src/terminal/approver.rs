//! Answers approvals at the terminal, and remembers those that were given for longer than one call.

use std::sync::{Arc, Mutex};

use rolecast::host::settings::{Answers, SavedRules, StoredAnswers};
use rolecast::permission::{Layer, Objection, SuggestedRules};
use rolecast::{Answer, Approval, ApprovalRequest, Host, lock};

use super::approval::{ALL_CONFINED, Choice, Offer, choose};
use super::{note, one_line, warning};

/// Clones share what they remember.
#[derive(Clone, Default)]
pub struct Approver(Arc<Mutex<Memory>>);

#[derive(Default)]
struct Memory {
    /// What is approved for the conversation. See [`ApprovalRequest::lasting_keys`].
    answers: Answers,
    stored: Option<StoredAnswers>,
    saved: Option<SavedRules>,
    /// Whether commands run in the sandbox, with the network closed.
    has_sandbox: bool,
}

impl Approver {
    /// Lets the person save rules for this host's workspace.
    pub fn serve(&self, host: &Host) {
        let setup = host.setup();
        let mut memory = lock(&self.0);
        memory.has_sandbox = host.settings().no_sandbox != Some(true) && host.settings().net != Some(true);
        memory.saved = setup.workspace().ok().map(|workspace| SavedRules::of(workspace, setup.home()));
    }

    /// Takes up what was approved for this conversation, in place of the last one's, and keeps new answers with it.
    pub async fn join(&self, host: &Host, conversation: &str) {
        let stored = host.answers_of(conversation);
        let file = stored.clone();
        let answers = tokio::task::spawn_blocking(|| Some(file?.read())).await.ok().flatten().unwrap_or_default();
        if !answers.shown.is_empty() {
            note(&format!("Still allowed in this conversation: {}.", answers.shown.join("; ")));
        }
        let mut memory = lock(&self.0);
        memory.answers = answers;
        memory.stored = stored;
    }

    /// Forgets what was approved for the conversation.
    pub async fn forget(&self) {
        self.change(|answers| *answers = Answers::default()).await;
    }

    async fn change(&self, change: impl FnOnce(&mut Answers)) {
        let (answers, stored) = {
            let mut memory = lock(&self.0);
            change(&mut memory.answers);
            (memory.answers.clone(), memory.stored.clone())
        };
        let Some(stored) = stored else { return };
        if let Ok(Err(error)) = tokio::task::spawn_blocking(move || stored.write(&answers)).await {
            warning(&format!("a later `chat --continue` will not know of this: {error}"));
        }
    }

    pub async fn answer(self, request: ApprovalRequest) -> Answer {
        self.answer_by(request, |request, offer| async move { choose(&request, offer).await }).await
    }

    /// `choose` asks the person. The run always hears "once", so that each later call comes here too.
    pub async fn answer_by<F: Future<Output = Choice>>(
        self,
        request: ApprovalRequest,
        choose: impl FnOnce(ApprovalRequest, Offer) -> F,
    ) -> Answer {
        let is_confined = lock(&self.0).has_sandbox && request.objections.iter().all(is_about_plain_work);
        if is_confined && lock(&self.0).answers.approves_confined {
            return Approval::Once.into();
        }
        let saved = lock(&self.0).saved.clone();
        // The file is read each time, so a rule that is saved or removed counts at once.
        let file = saved.clone();
        let in_file = tokio::task::spawn_blocking(move || file?.read().ok()).await.ok().flatten().unwrap_or_default();
        let always: Vec<_> = in_file.keys().collect();
        let keys = request.lasting_keys();
        if keys.iter().all(|key| always.contains(key) || lock(&self.0).answers.approved.contains(key)) {
            return Approval::Once.into();
        }
        let to_save = saved.zip(request.suggested.clone());
        let offer = Offer { covered: request.lasting_scope(), can_save: to_save.is_some(), is_confined };
        let line = request.preview.as_deref().filter(|_| request.exact && request.suggested.is_none());
        let shown = line.map_or_else(|| request.lasting_scope(), |line| format!("`{}`", one_line(line, 100)));
        match choose(request, offer).await {
            Choice::Once => {}
            Choice::Conversation => {
                let approve = |answers: &mut Answers| {
                    answers.approved.extend(keys);
                    answers.shown.push(shown);
                };
                self.change(approve).await;
            }
            Choice::AllConfined => {
                let approve = |answers: &mut Answers| {
                    answers.approves_confined = true;
                    answers.shown.push(ALL_CONFINED.into());
                };
                self.change(approve).await;
            }
            Choice::Always => _ = tokio::task::spawn_blocking(|| to_save.map(save)).await,
            Choice::No(reason) if reason.is_empty() => return Approval::No.into(),
            Choice::No(reason) => return Answer::from(Approval::No).because(reason),
        }
        Approval::Once.into()
    }
}

/// Whether it only says that no rule allows an edit or a command. A host, a secret or a protected path is more than that.
fn is_about_plain_work(objection: &Objection) -> bool {
    let tool = objection.subject.split('(').next().unwrap_or_default();
    let is_work = matches!(tool, "bash" | "git_worktree" | "edit" | "write" | "patch");
    is_work && objection.layer == Layer::Policy && objection.rule.is_none()
}

fn save((saved, rules): (SavedRules, SuggestedRules)) {
    match saved.add(&rules) {
        Ok(()) => note(&format!("Saved. To take it back, edit {}.", saved.path().display())),
        Err(error) => warning(&format!("this holds only once, as it could not be saved: {error}")),
    }
}
