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
    /// What is approved for the conversation. See [`keys`].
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
        let always: Vec<_> = rule_keys(&in_file).collect();
        let keys = keys(&request);
        if keys.iter().all(|key| always.contains(key) || lock(&self.0).answers.approved.contains(key)) {
            return Approval::Once.into();
        }
        let to_save = saved.zip(request.suggested.clone());
        let offer = Offer { covered: covered(&request), can_save: to_save.is_some(), is_confined };
        let line = request.preview.as_deref().filter(|_| request.exact && request.suggested.is_none());
        let shown = line.map_or_else(|| covered(&request), |line| format!("`{}`", one_line(line, 100)));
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

/// What must have been approved for a call to run unasked: its suggested rules, or else each very objection.
fn keys(request: &ApprovalRequest) -> Vec<String> {
    if let Some(rules) = &request.suggested {
        return rule_keys(rules).collect();
    }
    let shown = request.exact.then(|| request.preview.clone().unwrap_or_else(|| request.arguments.to_string()));
    let key = |Objection { layer, rule, subject, .. }: &Objection| {
        let skill = (*layer == Layer::Grant).then_some(&request.skill);
        format!("{:?}", (layer, skill, rule, subject, &shown))
    };
    request.objections.iter().map(key).collect()
}

fn rule_keys(rules: &SuggestedRules) -> impl Iterator<Item = String> {
    let allow = rules.allow.iter().map(|rule| format!("allow {rule}"));
    allow.chain(rules.grant.iter().map(|rule| format!("grant {rule}")))
}

/// What a lasting approval covers, in words, since that can be more than the call shown.
fn covered(request: &ApprovalRequest) -> String {
    let Some(rules) = &request.suggested else {
        return if request.exact { "this very line".into() } else { request.subjects().join(", ") };
    };
    let in_words = |rules: Vec<&str>| rules.join(", ").replace("edit, write, patch", "all edits");
    let allow = in_words(rules.allow.iter().map(String::as_str).collect());
    let grant = in_words(rules.grant.iter().filter_map(|grant| Some(grant.split_once('=')?.1)).collect());
    let skill = &request.skill;
    match (allow.is_empty(), grant.is_empty()) {
        (_, true) => allow,
        (true, false) => format!("add {grant} to the grant of '{skill}'"),
        _ if allow == grant => format!("{allow}, also added to the grant of '{skill}'"),
        _ => format!("{allow}, and add {grant} to the grant of '{skill}'"),
    }
}
