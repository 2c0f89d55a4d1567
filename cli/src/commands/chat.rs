use std::io::IsTerminal;

use anyhow::{Context, Result};
use clap::Args;
use rolecast::journal::Journal;
use rolecast::{Runtime, Session, SqliteJournal};
use rustyline::error::ReadlineError;
use rustyline::{Config, DefaultEditor};

use super::DONE;
use super::drive::{CANCELLED, Output, Signals};
use super::journal::{Start, start_of};
use crate::app::App;
use crate::models::Models;
use crate::terminal;

const HELP: &str = "/skill NAME…  use these skills from now on; with no name, none
/skills       list the skills
/new          start a new conversation
/exit         leave, as Ctrl-D does. Ctrl-C stops an answer.
End a line with \\ to go on in the next.";

#[derive(Args)]
pub struct Chat {
    /// Pick up this workspace's last conversation, or the one that ends in this run
    #[arg(long = "continue", short = 'c', alias = "resume", value_name = "ID", num_args = 0..=1, default_missing_value = "")]
    earlier: Option<String>,
    #[command(flatten)]
    output: Output,
}

impl Chat {
    pub async fn execute(self, app: &App) -> Result<u8> {
        let journal = app.journal()?;
        let earlier = match &self.earlier {
            Some(id) => Some(
                last_turn(app, journal.as_ref().context("--continue needs the journal: leave out --no-journal")?, id)
                    .await?,
            ),
            None => None,
        };
        let mut skills = app.settings.skill.clone();
        let recalled = earlier
            .as_ref()
            .map(|(_, start)| start.recall(Some(app.workspace.clone()), app.given.clone(), app.json))
            .transpose()?;
        let app = recalled.as_ref().unwrap_or(app);
        let models = Models::new(app).checked()?;
        let runtime = app.live_runtime(models.clone(), journal.clone())?;
        let (mut session, mut code) = (runtime.session().caller(app.caller()?), DONE);
        if let Some((id, start)) = earlier {
            session = session.after(&id).await?;
            skills = if skills.is_empty() { start.skills } else { skills };
            terminal::note(&format!("Continuing after run {id}, with {} messages.", session.messages().len()));
        }
        app.activate(&runtime, runtime.run(""), &skills)?.preview()?;

        let mut editor =
            DefaultEditor::with_config(Config::builder().max_history_size(1000)?.auto_add_history(true).build())?;
        let history = journal.as_ref().map(|_| app.home.join("history"));
        // The history is a convenience, and the first chat has none.
        let _ = history.as_ref().map(|path| editor.load_history(path));
        terminal::note("/help lists the commands.");
        let restore_terminal = terminal::keep_modes();
        while !Signals::was_terminated() {
            let (prompt, mut signals) = (format!("{}> ", terminal::one_line(&skills.join("+"), 40)), Signals::new()?);
            let reading = tokio::task::spawn_blocking(move || (read(&mut editor, prompt), editor));
            let line;
            (line, editor) = tokio::select! { read = reading => read?, () = signals.next() => {
                restore_terminal();
                return Ok(CANCELLED);
            } };
            let Some(line) = line? else { break };
            let _ = history.as_ref().map(|path| editor.append_history(path));
            let mut words = line.split_whitespace();
            let outcome = match words.next() {
                None => Ok(()),
                Some("/exit" | "/quit") => break,
                Some("/new") => app.caller().map(|caller| {
                    session = runtime.session().caller(caller);
                    terminal::note("This is a new conversation.");
                }),
                Some("/skills") => app.caller().map(|caller| super::catalog::print_skills(&runtime.skills(&caller))),
                Some("/skill") => switch(app, &runtime, words.map(Into::into).collect()).map(|chosen| skills = chosen),
                Some(word) if word.starts_with('/') && !word[1..].contains('/') => {
                    if runtime.skill(&word[1..], &app.caller()?).is_some() {
                        terminal::warning(&format!(
                            "that is a skill: write /skill {}, and then your message",
                            &word[1..]
                        ));
                    } else if word != "/help" {
                        terminal::warning(&format!("there is no command {word}"));
                    }
                    terminal::note(HELP);
                    Ok(())
                }
                Some(_) => {
                    self.turn(app, (&runtime, &models), &mut session, &skills, &line).await.map(|ended| code = ended)
                }
            };
            outcome.unwrap_or_else(|error| terminal::error(&format!("{error:#}")));
        }
        if let Some(id) = session.last_run().filter(|_| journal.is_some()) {
            terminal::note(&format!("Pick this up with `rolecast chat --continue {id}`."));
        }
        // A script that pipes its lines in learns how the last one went.
        Ok(if std::io::stdin().is_terminal() && !Signals::was_terminated() { DONE } else { code })
    }

    async fn turn(
        &self,
        app: &App,
        (runtime, models): (&Runtime, &Models),
        session: &mut Session,
        skills: &[String],
        line: &str,
    ) -> Result<u8> {
        let run = app.recallable(app.activate(runtime, session.turn(line), skills)?, models, true);
        let (result, code) = self.output.drive(run, app.json, false).await?;
        // A turn that the model never answered would only be in the way of the next.
        if result.steps > 0 {
            session.keep(&result);
        }
        Ok(code)
    }
}

fn switch(app: &App, runtime: &Runtime, skills: Vec<String>) -> Result<Vec<String>> {
    app.activate(runtime, runtime.run(""), &skills)?.preview()?;
    Ok(skills)
}

fn read(editor: &mut DefaultEditor, mut prompt: String) -> Result<Option<String>> {
    let mut text = String::new();
    loop {
        match editor.readline(&prompt) {
            Ok(line) => match line.strip_suffix('\\') {
                Some(start) => (text, prompt) = (text + start + "\n", "… ".into()),
                None => return Ok(Some(text + &line)),
            },
            Err(ReadlineError::Interrupted) => return Ok(Some(String::new())),
            Err(ReadlineError::Eof) => return Ok(None),
            Err(error) => return Err(error.into()),
        }
    }
}

/// The run to continue from, and how it was set up.
async fn last_turn(app: &App, journal: &SqliteJournal, id: &str) -> Result<(String, Start)> {
    let ids = if id.is_empty() {
        journal.list(rolecast::journal::RunQuery::latest(1000)).await?.into_iter().map(|run| run.run_id).collect()
    } else {
        vec![journal.find(id).await?]
    };
    for candidate in ids {
        let start = match start_of(journal, &candidate).await {
            Err(_) if id.is_empty() => continue,
            start => start?,
        };
        if !id.is_empty()
            || (start.is_chat
                && start.workspace.as_ref() == Some(&app.workspace)
                && start.caller == app.settings.caller)
        {
            return Ok((candidate, start));
        }
    }
    anyhow::bail!("this workspace has no conversation yet: start one with `rolecast chat`")
}
