//! `chat`.

mod editor;

use std::io::IsTerminal;

use anyhow::Result;
use clap::Args;
use rolecast::host::OpenOptions;
use rolecast::{Host, Session};

use super::catalog::print_skills;
use super::drive::{Output, exit_code};
use super::{CANCELLED, DONE};
use crate::globals::Globals;
use crate::signals::Signals;
use crate::terminal;
use editor::{Editor, Input};

const HELP: &str = "/skill NAME…  use these skills from now on; with no name, none
/skills       list the skills
/new          start a new conversation
/exit         leave, as Ctrl-D does. Ctrl-C stops an answer.
End a line with \\ to go on in the next.";

#[derive(Args)]
pub struct Chat {
    /// Pick up this workspace's last conversation, the one with this id, or the one that ends in this run
    #[arg(long = "continue", short = 'c', alias = "resume", value_name = "ID", num_args = 0..=1, default_missing_value = "")]
    earlier: Option<String>,
    #[command(flatten)]
    output: Output,
}

/// A chat that is under way.
struct ChatState {
    host: Host,
    session: Session,
    skills: Vec<String>,
    output: Output,
    json: bool,
    /// The exit code of the latest turn.
    code: u8,
}

impl Chat {
    pub async fn execute(self, globals: &Globals) -> Result<u8> {
        let mut chat = self.open(globals).await?;
        let is_recorded = chat.host.journal().is_some();
        let history = if is_recorded { Some(chat.host.setup().home().join("history")) } else { None };
        let mut editor = Editor::new(history)?;
        terminal::note("/help lists the commands.");
        while !Signals::was_terminated() {
            let prompt = format!("{}> ", terminal::one_line(&chat.skills.join("+"), 40));
            let line = match editor.read(prompt).await? {
                Input::Line(line) => line,
                Input::End => break,
                Input::Signal => return Ok(CANCELLED),
            };
            if matches!(line.split_whitespace().next(), Some("/exit" | "/quit")) {
                break;
            }
            if let Err(error) = chat.handle(&line).await {
                terminal::error(&format!("{error:#}"));
            }
        }
        if is_recorded && chat.session.last_run().is_some() {
            let id = chat.session.id();
            terminal::note(&format!("Pick this up with `rolecast chat --continue {id}`."));
        }
        // A script that pipes its lines in learns how the last one went.
        let has_left_normally = std::io::stdin().is_terminal() && !Signals::was_terminated();
        Ok(if has_left_normally { DONE } else { chat.code })
    }

    async fn open(self, globals: &Globals) -> Result<ChatState> {
        let builder = globals.interactive_host()?;
        let mut setup = builder.clone().load().await?;
        let mut skills = setup.settings().skill.clone();
        let mut earlier = None;
        if let Some(id) = &self.earlier {
            let found = setup.find_chat(Some(id.as_str()).filter(|id| !id.is_empty())).await?;
            setup = builder.workspace(setup.workspace()?).recall(found.last_turn.clone()).load().await?;
            earlier = Some(found);
        }

        let host = setup.open(OpenOptions::default()).await?;
        let Some(earlier) = earlier else {
            let session = host.new_conversation().await?;
            return self.state(host, session, skills, globals).await;
        };
        let session = earlier.open(&host).await?;
        if skills.is_empty() {
            skills = earlier.last_turn.skills();
        }
        let last_run = earlier.last_turn.id();
        terminal::note(&format!("Continuing after run {last_run}, with {} messages.", session.messages().len()));
        self.state(host, session, skills, globals).await
    }

    async fn state(self, host: Host, session: Session, skills: Vec<String>, globals: &Globals) -> Result<ChatState> {
        let mut chat =
            ChatState { host, session, skills: Vec::new(), output: self.output, json: globals.json, code: DONE };
        chat.use_skills(skills).await?;
        Ok(chat)
    }
}

impl ChatState {
    async fn handle(&mut self, line: &str) -> Result<()> {
        let mut words = line.split_whitespace();
        let Some(first) = words.next() else { return Ok(()) };
        // A word with a second slash is a path, and so part of a message.
        match first.strip_prefix('/').filter(|name| !name.contains('/')) {
            None => self.take_turn(line).await?,
            Some("new") => {
                self.session = self.host.new_conversation().await?;
                terminal::note("This is a new conversation.");
            }
            Some("skills") => print_skills(&self.host.runtime().skills(&self.host.caller())),
            Some("skill") => self.use_skills(words.map(Into::into).collect()).await?,
            Some(name) => self.show_help(name),
        }
        Ok(())
    }

    async fn take_turn(&mut self, line: &str) -> Result<()> {
        let run = self.host.activate(self.host.chat_turn(&self.session, line), &self.skills).await?;
        let result = self.output.drive(run, self.json).await?;
        self.session.keep(&result);
        self.code = exit_code(&result);
        Ok(())
    }

    /// Switches to these skills, unless a run could not start with them.
    async fn use_skills(&mut self, skills: Vec<String>) -> Result<()> {
        self.host.activate(self.host.prompt(""), &skills).await?.validate()?;
        self.skills = skills;
        Ok(())
    }

    fn show_help(&self, command: &str) {
        if self.host.runtime().skill(command, &self.host.caller()).is_some() {
            terminal::warning(&format!("that is a skill: write /skill {command}, and then your message"));
        } else if command != "help" {
            terminal::warning(&format!("there is no command /{command}"));
        }
        terminal::note(HELP);
    }
}
