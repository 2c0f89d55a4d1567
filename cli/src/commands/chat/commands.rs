//! The chat's own commands, such as `/model` and `/undo`.

use anyhow::{Context, Result, ensure};
use rolecast::journal::{Journal, RunQuery};
use rolecast::{Answer, Approval, Ending, Pending, RunSummary, Usage};

use super::ChatState;
use crate::commands::catalog::print_skills;
use crate::commands::undo::{listed, print_changes, print_undone};
use crate::terminal;

/// Each command with its arguments, and what it does.
pub const COMMANDS: [(&str, &str); 12] = [
    ("model [NAME]", "show the model, or go on with another"),
    ("cost", "show the tokens and cost of this conversation"),
    ("compact", "replace the conversation so far by a summary"),
    ("clear", "start a new conversation"),
    ("diff", "show the latest turn's changes to files"),
    ("undo", "take back the latest turn's changes; again for the turn before"),
    ("skill [NAME…]", "use these skills from now on; with no name, none"),
    ("skills", "list the skills"),
    ("approve", "let the call that waits run"),
    ("refuse [TEXT]", "refuse that call; the text tells the model why"),
    ("help", "show this"),
    ("exit", "leave, as Ctrl-D does"),
];
const KEYS: &str =
    "/NAME TEXT starts a skill, and @FILE adds a file. Tab completes both. End a line with \\ to go on in the next.
During a turn, what you type steers it, and Esc or Ctrl-C stops it.";

/// The name and the rest of a line that starts with a slash. A word with a second slash is a path, and so no command.
pub fn split(line: &str) -> Option<(&str, &str)> {
    let line = line.trim().strip_prefix('/')?;
    let (name, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    (!name.contains('/')).then_some((name, rest.trim()))
}

impl ChatState<'_> {
    pub(super) async fn handle(&mut self, line: &str) -> Result<()> {
        let Some((name, rest)) = split(line) else {
            return if line.trim().is_empty() { Ok(()) } else { self.say(line).await };
        };
        let takes_nothing = name == "new" || COMMANDS.iter().any(|(usage, _)| *usage == name);
        ensure!(!takes_nothing || rest.is_empty(), "write /{name} alone");
        match name {
            "model" if rest.is_empty() => terminal::note(&self.host.model_name()),
            "model" => self.switch_model(rest).await?,
            "cost" => self.show_cost().await?,
            "compact" => self.compact().await?,
            "clear" | "new" => self.clear().await?,
            "diff" => self.diff().await?,
            "undo" => self.undo().await?,
            "skill" => self.use_skills(rest.split_whitespace().map(Into::into).collect()).await?,
            "skills" => print_skills(&self.host.runtime().skills(&self.host.caller())),
            "approve" => self.decide(Approval::Once, rest).await?,
            "refuse" => self.decide(Approval::No, rest).await?,
            "help" => show_help(),
            _ if self.host.is_slash_command(line) => self.take_turn(line).await?,
            _ => terminal::warning(&format!("there is no command or skill /{name}: /help and /skills list them")),
        }
        Ok(())
    }

    async fn switch_model(&mut self, name: &str) -> Result<()> {
        let mut settings = self.settings.clone();
        let provider = |model: &str| model.split_once(':').map(|(provider, _)| provider.to_owned());
        // An address belongs to its provider. Without it, the next prompt would go to the public service.
        let is_same_provider = provider(name).is_some() && provider(name) == provider(&self.host.model_name());
        settings.base_url = self.host.settings().base_url.clone().filter(|_| is_same_provider);
        settings.model = Some(name.into());
        self.reopen(settings).await?;
        let address = self.host.settings().base_url.as_ref().map(|_| ", at the same address").unwrap_or_default();
        terminal::note(&format!("The model is now {name}{address}."));
        Ok(())
    }

    async fn show_cost(&self) -> Result<()> {
        let mut usage = self.usage;
        if self.host.journal().is_some() {
            usage = Usage::default();
            self.turns().await?.iter().filter_map(|turn| turn.usage).for_each(|turn| usage += turn);
        }
        let cost = usage.cost.map_or("No price is known".into(), |cost| format!("The cost is {cost:.4}"));
        let Usage { input_tokens, cached_tokens, output_tokens, .. } = usage;
        terminal::note(&format!("{input_tokens} tokens in ({cached_tokens} cached) and {output_tokens} out. {cost}."));
        Ok(())
    }

    async fn compact(&mut self) -> Result<()> {
        ensure!(!self.session.messages().is_empty(), "there is nothing to compact yet");
        let run = self.prepared(self.host.compact_chat(&self.session)).await?;
        self.drive(run).await
    }

    async fn clear(&mut self) -> Result<()> {
        self.session = self.host.new_conversation().await?;
        self.globals.approver.join(&self.host, self.session.id()).await;
        self.waiting = None;
        self.news.clear();
        self.usage = Usage::default();
        terminal::note("This is a new conversation.");
        Ok(())
    }

    /// The conversation's runs, the latest first.
    async fn turns(&self) -> Result<Vec<RunSummary>> {
        let journal = self.host.journal().context("this needs the journal: leave out --no-journal")?;
        Ok(journal.list(RunQuery::default().conversation(self.session.id())).await?)
    }

    async fn diff(&self) -> Result<()> {
        for turn in self.turns().await?.iter().filter(|turn| !self.undone.contains(&turn.run_id)) {
            let changes = self.host.diff(&turn.run_id, &self.host.caller()).await?;
            if !changes.files.is_empty() || !changes.skipped.is_empty() {
                print_changes(&changes);
                return Ok(());
            }
        }
        terminal::note("No turn has changes to show.");
        Ok(())
    }

    async fn undo(&mut self) -> Result<()> {
        for turn in self.turns().await? {
            if !self.undone.insert(turn.run_id.clone()) {
                continue;
            }
            let undone = self.host.undo(&turn.run_id, &self.host.caller()).await;
            let undone = undone.inspect_err(|_| _ = self.undone.remove(&turn.run_id))?;
            if undone.files.is_empty() && undone.skipped.is_empty() {
                continue;
            }
            terminal::note(&format!(
                "Undoing “{}”, which is run {}.",
                terminal::one_line(&turn.prompt, 50),
                turn.run_id
            ));
            print_undone(&undone, &turn.run_id);
            if !undone.files.is_empty() {
                self.news.push(format!("[I have undone your changes of one turn to {}.]", listed(&undone.files)));
            }
            return Ok(());
        }
        terminal::note("There is nothing to undo.");
        Ok(())
    }

    /// Answers the first call that waits. A question can only be refused this way.
    async fn decide(&mut self, decision: Approval, reason: &str) -> Result<()> {
        let fits = |request: &Pending| decision == Approval::No || matches!(request, Pending::Approval { .. });
        let request = self.waiting_for(fits).context("no call waits for approval")?;
        let answer = Answer::to(request.call().clone(), decision);
        self.resume(if reason.is_empty() { answer } else { answer.because(reason) }).await
    }

    /// A plain line answers an open question, and otherwise starts a turn.
    async fn say(&mut self, line: &str) -> Result<()> {
        match self.waiting_for(|request| matches!(request, Pending::Question { .. })) {
            Some(question) => self.resume(Answer::to_question(question.call().clone(), line)).await,
            None => self.take_turn(line).await,
        }
    }

    fn waiting_for(&self, fits: impl Fn(&Pending) -> bool) -> Option<&Pending> {
        self.waiting.as_ref()?.waiting.iter().find(|request| fits(request))
    }

    async fn resume(&mut self, answer: Answer) -> Result<()> {
        let run_id = &self.waiting.as_ref().context("no turn waits")?.run_id;
        self.undone.remove(run_id);
        let run = self.host.resume(run_id, self.host.caller()).await?;
        self.drive(run.answer(answer)).await
    }
}

/// Says how to go on with a turn that waits.
pub fn explain_wait(ending: &Ending, run_id: &str) {
    let how = if matches!(ending, Ending::Asking { .. }) { "your answer, or /refuse" } else { "/approve or /refuse" };
    terminal::note(&format!("Write {how}. Later, use `rolecast resume {run_id}`."));
}

fn show_help() {
    let lines: String = COMMANDS.iter().map(|(usage, meaning)| format!("/{usage:<15}{meaning}\n")).collect();
    terminal::note(&(lines + KEYS));
}
