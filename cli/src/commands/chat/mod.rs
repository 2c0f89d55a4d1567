//! `chat`.

mod commands;
mod completion;
mod editor;
mod steering;

use std::collections::{HashSet, VecDeque};
use std::io::IsTerminal;

use anyhow::Result;
use clap::Args;
use rolecast::host::{EarlierChat, OpenOptions, Settings, Setup};
use rolecast::model::Message;
use rolecast::{Ending, Host, Run, RunResult, Session, Usage};

use super::drive::{Output, mention_kept_tmp};
use super::{CANCELLED, DONE};
use crate::globals::Globals;
use crate::signals::Signals;
use crate::terminal;
use completion::Completion;
use editor::{Editor, Input};

#[derive(Args)]
pub struct Chat {
    /// Pick up this workspace's last conversation, the one with this id, or the one that ends in this run
    #[arg(long = "continue", short = 'c', alias = "resume", value_name = "ID", num_args = 0..=1, default_missing_value = "")]
    earlier: Option<String>,
    #[command(flatten)]
    output: Output,
}

/// A chat that is under way.
struct ChatState<'a> {
    globals: &'a Globals,
    /// The flags, with the model that `/model` has chosen.
    settings: Settings,
    host: Host,
    session: Session,
    earlier: Option<EarlierChat>,
    editor: Editor,
    output: Output,
    skills: Vec<String>,
    /// The turn that waits on the user.
    waiting: Option<RunResult>,
    /// The lines that were typed during a turn, and come next.
    queued: VecDeque<String>,
    /// What the next line starts with.
    draft: String,
    /// What the model must be told before the next message.
    news: Vec<String>,
    /// The runs that `/undo` has dealt with.
    undone: HashSet<String>,
    usage: Usage,
    /// The exit code of the latest turn.
    code: u8,
}

impl Chat {
    pub async fn execute(self, globals: &Globals) -> Result<u8> {
        let mut chat = self.open(globals).await?;
        terminal::note("/help lists the commands.");
        while !Signals::was_terminated() {
            let line = match chat.next_line().await? {
                Input::Line(line) => line,
                Input::End => break,
                Input::Signal => return Ok(CANCELLED),
            };
            if matches!(commands::split(&line), Some(("exit" | "quit", _))) {
                break;
            }
            if let Err(error) = chat.handle(&line).await {
                terminal::error(&format!("{error:#}"));
            }
        }
        mention_kept_tmp(&chat.host, chat.session.id());
        if chat.host.journal().is_some() && chat.session.last_run().is_some() {
            let id = chat.session.id();
            terminal::note(&format!("Pick this up with `rolecast chat --continue {id}`."));
        }
        // A script that pipes its lines in learns how the last one went.
        let has_left_normally = std::io::stdin().is_terminal() && !Signals::was_terminated();
        Ok(if has_left_normally { DONE } else { chat.code })
    }

    async fn open(self, globals: &Globals) -> Result<ChatState<'_>> {
        let builder = globals.interactive_host()?;
        let setup = builder.clone().load().await?;
        let mut skills = setup.settings().skill.clone();
        let (host, session, earlier) = match &self.earlier {
            None => {
                let host = setup.open(OpenOptions::default()).await?;
                let session = host.new_conversation().await?;
                (host, session, None)
            }
            Some(id) => {
                let earlier = setup.find_chat(Some(id.as_str()).filter(|id| !id.is_empty())).await?;
                let host = builder.open_to_resume(earlier.last_turn.clone()).await?;
                let session = earlier.open(&host).await?;
                if skills.is_empty() {
                    skills = earlier.last_turn.skills();
                }
                announce(&earlier, &session, &setup);
                (host, session, Some(earlier))
            }
        };
        globals.approver.serve(&host);
        globals.approver.join(&host, session.id()).await;
        terminal::learn_colors(&host);
        let mut output = self.output;
        output.is_chat = true;
        let mut chat = ChatState {
            globals,
            settings: globals.settings.clone(),
            editor: Editor::new(host.journal().map(|_| host.setup().home().join("history")))?,
            host,
            session,
            earlier,
            output,
            skills: Vec::new(),
            waiting: None,
            queued: VecDeque::new(),
            draft: String::new(),
            news: Vec::new(),
            undone: HashSet::new(),
            usage: Usage::default(),
            code: DONE,
        };
        chat.use_skills(skills).await?;
        Ok(chat)
    }
}

fn announce(earlier: &EarlierChat, session: &Session, here: &Setup) {
    let last_run = earlier.last_turn.id();
    terminal::note(&format!("Continuing after run {last_run}, with {} messages.", session.messages().len()));
    if let Some(own) = earlier.last_turn.workspace().filter(|own| own.is_dir() && here.workspace().ok() != Some(own)) {
        terminal::note(&format!("It works in {}, where it began.", own.display()));
    }
}

impl ChatState<'_> {
    async fn next_line(&mut self) -> Result<Input> {
        if let Some(line) = self.queued.pop_front() {
            return Ok(Input::Line(line));
        }
        let prompt = format!("{}> ", terminal::one_line(&self.skills.join("+"), 40));
        let completion = self.completion();
        self.editor.read(prompt, std::mem::take(&mut self.draft), completion).await
    }

    fn completion(&self) -> Completion {
        let own = commands::COMMANDS.iter().filter_map(|(usage, _)| usage.split(' ').next()).map(String::from);
        Completion {
            commands: own.chain(self.host.slash_commands().iter().map(|skill| skill.name.clone())).collect(),
            skills: self.host.runtime().skills(&self.host.caller()).iter().map(|skill| skill.name.clone()).collect(),
            models: self.host.settings().models.keys().cloned().collect(),
            workspace: self.host.setup().workspace().ok().map(Into::into),
        }
    }

    async fn take_turn(&mut self, line: &str) -> Result<()> {
        if self.host.is_outdated() {
            self.reopen(self.settings.clone()).await?;
            self.globals.approver.forget().await;
            terminal::note("The settings have changed, and were read again.");
        }
        let run = self.prepared(self.host.chat_turn(&self.session, line)).await?;
        let news = std::mem::take(&mut self.news);
        self.drive(run.history(news.into_iter().map(Message::user))).await
    }

    /// Gives a new turn the chat's skills and rules.
    async fn prepared(&self, run: Run) -> Result<Run> {
        let mut run = self.host.activate(run, &self.skills).await?;
        if let Some(earlier) = &self.earlier {
            run = earlier.restrict(run);
        }
        if self.waiting.is_some() {
            terminal::warning("the call that waited for approval will not run");
        }
        Ok(run)
    }

    async fn drive(&mut self, run: Run) -> Result<()> {
        let json = self.globals.json;
        let result = if std::io::stdin().is_terminal() && self.output.is_drawn(json) {
            self.drive_with_keyboard(run).await?
        } else {
            self.output.drive(run, json).await?
        };
        self.session.keep(&result);
        self.usage += result.usage;
        self.code = self.output.exit_code(&result);
        self.waiting = None;
        if result.ending.is_waiting() {
            commands::explain_wait(&result.ending, &result.run_id);
            self.waiting = Some(result);
        }
        Ok(())
    }

    async fn drive_with_keyboard(&mut self, run: Run) -> Result<RunResult> {
        let (result, typed) = steering::drive(self.output, run, |line| commands::split(line).is_some()).await;
        typed.sent.iter().chain(&typed.for_later).for_each(|line| self.editor.remember(line));
        let mut unsent = vec![std::mem::take(&mut self.draft)];
        match &result {
            Ok(result) if result.ending == Ending::Done => self.queued.extend(typed.for_later),
            // After a stop, a failure or a wait, the user decides whether those lines still apply.
            _ => {
                // A turn that fails before the model has replied leaves nothing in the conversation.
                if result
                    .as_ref()
                    .is_ok_and(|result| matches!(result.ending, Ending::Failed { .. }) && result.steps == 0)
                {
                    unsent.extend(typed.sent);
                }
                unsent.extend(self.queued.drain(..).chain(typed.for_later));
            }
        }
        unsent.push(typed.draft);
        unsent.retain(|line| !line.is_empty());
        self.draft = unsent.join("\n");
        result
    }

    /// Switches to these skills, unless a run could not start with them.
    async fn use_skills(&mut self, skills: Vec<String>) -> Result<()> {
        self.host.activate(self.host.prompt(""), &skills).await?.validate()?;
        self.skills = skills;
        Ok(())
    }

    /// Goes on with a host that has these flags and the config as it now stands, unless that cannot open.
    async fn reopen(&mut self, settings: Settings) -> Result<()> {
        let builder = self.globals.interactive_host()?.settings(settings.clone());
        self.host = match &self.earlier {
            Some(earlier) => builder.open_to_resume(earlier.last_turn.clone()).await?,
            None => builder.open().await?,
        };
        self.globals.approver.serve(&self.host);
        self.session.move_to(self.host.runtime());
        self.settings = settings;
        Ok(())
    }
}
