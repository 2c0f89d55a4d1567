//! How a task opens and closes: its system prompt, its slash command, the files that it names, and middleware.

use std::fmt::Write;

use indexmap::IndexSet;
use serde_json::{Value, json};

use super::agent::Agent;
use super::agent_loop::{self, FrameResult};
use super::conversation::Conversation;
use super::slash_command;
use crate::effect::{Call, Effect, Outcome};
use crate::helpers::lock;
use crate::journal::Opening;
use crate::model::{Cached, Expansion, FixedPrompt, LoadedSkill, Message, Surroundings};
use crate::plan::prompt::{Piece, Task, mentions, path_and_lines};
use crate::report::{Address, Ending, EventKind};
use crate::tool::Survey;

/// The most files that one task brings in by `@path`.
const MAX_FILES: usize = 20;

impl Agent<'_> {
    /// Works on the run's prompt. A slash command that forks sees no earlier turn, and leaves only its answer.
    pub async fn work_as_root(&mut self, conversation: &mut Conversation, task: agent_loop::Task) -> FrameResult {
        let command = self.command().and_then(|name| self.frame.plan.planner.skill(name));
        if command.is_some_and(|entry| entry.skill.forks()) {
            return Box::pin(self.work_apart(conversation, task)).await;
        }
        self.work(conversation, task).await
    }

    async fn work_apart(&mut self, conversation: &mut Conversation, task: agent_loop::Task) -> FrameResult {
        conversation.push(Message::user(&task.prompt));
        let mut own = Conversation::default();
        let result = self.work(&mut own, task).await;
        conversation.replies = own.replies;
        conversation.is_answered = own.is_answered;
        if !result.content.is_empty() {
            conversation.push(Message::assistant(&result.content, Vec::new()));
        }
        result
    }

    /// Completes the task's message, and gives the system prompt. A fork is `given` its caller's.
    pub async fn open_task(
        &self,
        conversation: &mut Conversation,
        task: &mut Message,
        given: Option<Cached<String>>,
    ) -> Result<Cached<String>, Ending> {
        if self.shows_tasks_to_middleware() {
            let address = self.frame.address.request(conversation.requests + 1).before();
            let effect = Effect::BeforeTask(task.content.clone(), conversation.messages.clone());
            if let Some(context) = self.context_from(&address, effect).await? {
                conversation.push(Message::user(context));
            }
        }
        if let Some(system) = given {
            return Ok(system);
        }
        self.report_unused_hooks(&self.frame.plan.skills.parts);
        self.system_prompt(conversation, task).await
    }

    /// The system prompt of a frame that a skill has just taken over, or joined.
    pub async fn renewed_prompt(&self, conversation: &mut Conversation, task: &str) -> Result<Cached<String>, Ending> {
        let mut task = Message::user(task);
        let system = self.system_prompt(conversation, &mut task).await?;
        if let Some(fixed) = task.fixed {
            conversation.keep(fixed);
        }
        Ok(system)
    }

    /// Shows an answer to the middleware, which may add a message for the model to go on from.
    pub async fn is_sent_back(
        &self,
        conversation: &mut Conversation,
        was_sent_back: &mut bool,
    ) -> Result<bool, Ending> {
        // With children yet to report, the frame does not end here.
        if !self.shows_tasks_to_middleware() || lock(&self.children).unreported() > 0 {
            return Ok(false);
        }
        let address = self.frame.address.request(conversation.requests).after();
        let effect = Effect::BeforeAnswer { messages: conversation.messages.clone(), was_sent_back: *was_sent_back };
        let Some(reason) = Box::pin(self.context_from(&address, effect)).await? else { return Ok(false) };
        conversation.push(Message::user(reason));
        *was_sent_back = true;
        Ok(true)
    }

    /// What it works out anew is kept on `task`, which also gets its slash command's text and the files that it names.
    async fn system_prompt(&self, conversation: &Conversation, task: &mut Message) -> Result<Cached<String>, Ending> {
        let plan = &self.frame.plan;
        let kept = latest_fixed(&conversation.messages).unwrap_or_default();
        let (instructions, expansion) = self.standing_instructions(&task.content, kept.expansion).await;
        if self.tree.opening.is_none() {
            return Ok(plan.skills.whole.share_prompt(plan.system_prompt(instructions, None)));
        }
        if conversation.requests == 0 {
            self.expand_command(task).await;
        }
        if let Some(ending) = self.first_wait() {
            return Err(ending);
        }

        let kept_surroundings = kept.surroundings.filter(|kept| self.is_about_this_frame(kept));
        let mut fixed = FixedPrompt { surroundings: None, expansion };
        let has_workspace = plan.has_workspace_tools();
        // A replay's tools need not be those that the run had.
        let is_replay = plan.planner.is_replay;
        if has_workspace || is_replay {
            let wants_surroundings = kept_surroundings.is_none() || is_replay;
            let mentions = self.mentions(conversation, task, wants_surroundings);
            if wants_surroundings || !mentions.is_empty() {
                let survey = Survey { wants_surroundings, memory_folders: self.frame.plan.memory_folders(), mentions };
                let request = self.frame.address.request(conversation.requests + 1);
                fixed.surroundings = self.survey(&request.step("survey"), survey, task).await?;
            }
        }
        let surroundings = fixed.surroundings.as_ref().or(kept_surroundings.as_ref()).filter(|_| has_workspace);
        let system = plan.skills.whole.share_prompt(plan.system_prompt(instructions, surroundings));
        if fixed != FixedPrompt::default() {
            task.fixed = Some(Box::new(fixed));
        }
        Ok(system)
    }

    /// The text of the frame's skills, and that text again if it is new and later turns must keep it.
    async fn standing_instructions(&self, task: &str, kept: Option<Expansion>) -> (String, Option<Expansion>) {
        let frame = &self.frame;
        let parts = frame.plan.skills.standing();
        let pieces = frame.plan.instructions(parts, Task::Text(task), self.session_id());
        let address = frame.start_up();
        let may_vary = parts.iter().any(|part| part.skill.system_prompt.contains(['$', '!']));
        if !may_vary || self.tree.opening.is_none() {
            return (self.run_inline_commands(pieces, &address).await.unwrap_or_else(|text| text), None);
        }
        let template = frame.plan.instructions(parts, Task::Text(""), "");
        let of = crc32fast::hash(format!("{template:?}").as_bytes());
        if let Some(kept) = kept.filter(|kept| kept.of == of) {
            return (kept.text, None);
        }
        let varies = pieces != template || pieces.iter().any(|piece| matches!(piece, Piece::Command(_)));
        match self.run_inline_commands(pieces, &address).await {
            Ok(text) if varies => (text.clone(), Some(Expansion { of, text })),
            Ok(text) | Err(text) => (text, None),
        }
    }

    /// Puts the text of a slash command's skill in place of the command.
    async fn expand_command(&self, task: &mut Message) {
        let plan = &self.frame.plan;
        if let Some(message) = self.root_opening().and_then(|opening| opening.refusal.clone()) {
            self.frame.emit(|| EventKind::Notice { message });
        }
        let Some((name, (_, arguments))) = self.command().zip(slash_command(&task.content)) else { return };
        let mut parts = plan.skills.original()[plan.skills.standing().len()..].to_vec();
        if parts.is_empty() {
            // The skill is active already.
            parts.extend(plan.planner.skill(name));
        }
        let session = self.session_id();
        let pieces = plan.instructions(&parts, Task::Arguments(arguments), session);
        let takes_arguments = pieces != plan.instructions(&parts, Task::Arguments(""), session);
        let address = self.frame.start_up().part(0);
        let instructions = self.run_inline_commands(pieces, &address).await.unwrap_or_else(|text| text);
        let mut content = instructions.clone();
        if !takes_arguments && !arguments.is_empty() {
            let _ = write!(content, "\n\nARGUMENTS: {arguments}");
        }
        self.frame.emit(|| EventKind::SkillLoaded { name: name.into() });
        task.loaded_skills.push(LoadedSkill { name: name.into(), instructions });
        task.content = content;
    }

    /// The words after `@` in the prompt, if a person wrote that, and in the text of skills that are new.
    fn mentions(&self, conversation: &Conversation, task: &Message, is_new: bool) -> Vec<String> {
        // The reads have their addresses in the frame's start-up, which comes once.
        if conversation.requests > 0 {
            return Vec::new();
        }
        let skills = self.frame.plan.skills.standing().iter().filter(|_| is_new);
        let mut found: Vec<_> = skills.flat_map(|part| mentions(&part.skill.system_prompt)).collect();
        if self.root_opening().is_some_and(|opening| opening.reads_mentions) {
            found.extend(mentions(&task.content));
        }
        found
    }

    /// Asks the workspace, and adds the files that it found to the task.
    async fn survey(
        &self,
        address: &Address,
        mut survey: Survey,
        task: &mut Message,
    ) -> Result<Option<Surroundings>, Ending> {
        let mentions: IndexSet<_> = survey.mentions.drain(..).collect();
        survey.mentions = mentions.iter().map(|mention| path_and_lines(mention).0.into()).collect();
        let mut findings = match self.perform(address, &Effect::Survey(survey)).await {
            Outcome::Surveyed(findings) => findings,
            other => return Err(other.into_ending()),
        };
        let of_file = |file: &String| -> Vec<_> {
            mentions.iter().map(String::as_str).filter(|mention| path_and_lines(mention).0 == file).collect()
        };
        let mut to_read: Vec<_> = findings.files.iter().flat_map(of_file).collect();
        if to_read.len() > MAX_FILES {
            let rest = to_read.split_off(MAX_FILES).join(", ");
            findings.notices.push(format!("a task brings in {MAX_FILES} files by @, so these were not read: {rest}"));
        }
        // Each child would say the same again.
        for message in findings.notices.into_iter().filter(|_| self.frame.address.is_root()) {
            self.frame.emit(|| EventKind::Notice { message });
        }
        let reads = self.frame.start_up().part(0).part(0);
        for (mention, number) in to_read.into_iter().zip(1..) {
            let result = self.call(Call::new(reads.part(number), "read", read_arguments(mention))).await;
            if let Some(ending) = result.stopped {
                return Err(*ending);
            }
            let _ = write!(task.content, "\n\n# @{mention}\n\n{}", result.content);
            task.images.extend(result.images);
            task.notes.extend(result.notes);
        }
        Ok(findings.surroundings)
    }

    async fn context_from(&self, address: &Address, effect: Effect) -> Result<Option<String>, Ending> {
        match self.perform(address, &effect).await {
            Outcome::Prepared(preparation) => Ok(preparation.context),
            other => Err(other.into_ending()),
        }
    }

    /// A fork may work in another worktree than its caller, and a later turn may have other skills.
    fn is_about_this_frame(&self, surroundings: &Surroundings) -> bool {
        self.frame.plan.env.anchor.as_deref() == Some(&surroundings.workspace)
            && surroundings.memory_folders == self.frame.plan.memory_folders()
    }

    fn shows_tasks_to_middleware(&self) -> bool {
        self.tree.has_middleware && self.tree.opening.as_ref().is_some_and(|opening| !opening.is_middleware_late)
    }

    fn root_opening(&self) -> Option<&Opening> {
        self.tree.opening.as_ref().filter(|_| self.frame.address.is_root())
    }

    fn command(&self) -> Option<&str> {
        self.root_opening()?.command.as_deref()
    }
}

fn read_arguments(mention: &str) -> Value {
    match path_and_lines(mention) {
        (path, Some(lines)) => {
            let limit = lines.end().saturating_sub(*lines.start()).saturating_add(1);
            json!({ "file_path": path, "offset": lines.start(), "limit": limit })
        }
        (path, None) => json!({ "file_path": path }),
    }
}

/// The latest of each part that these messages keep.
pub(super) fn latest_fixed(messages: &[Cached<Message>]) -> Option<Box<FixedPrompt>> {
    let all = || messages.iter().rev().filter_map(|message| message.fixed.as_ref());
    all().next()?;
    Some(Box::new(FixedPrompt {
        surroundings: all().find_map(|fixed| fixed.surroundings.clone()),
        expansion: all().find_map(|fixed| fixed.expansion.clone()),
    }))
}
