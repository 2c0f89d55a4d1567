//! A session, which is a chat in one folder.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_client_protocol::v1::schema::{self, ContentBlock, SessionId, SessionUpdate, StopReason};
use rolecast::host::{EarlierChat, HostBuilder, Notice};
use rolecast::model::{Message, Role};
use rolecast::{CancellationToken, Ending, Faults, Host, Limit, RunResult, Skill, lock};

use super::editor::Editor;
use super::turn::Turn;
use super::{calls, prompt};
use crate::terminal::{self, Approver};

pub struct Session {
    editor: Arc<Editor>,
    /// Cancels the turn at work, and those that wait behind it.
    cancel: Mutex<CancellationToken>,
    chat: tokio::sync::Mutex<Chat>,
}

struct Chat {
    builder: HostBuilder,
    host: Host,
    approver: Approver,
    conversation: rolecast::Session,
    earlier: Option<EarlierChat>,
    skills: Vec<String>,
}

impl Session {
    pub async fn open(builder: HostBuilder, editor: Arc<Editor>, id: Option<SessionId>) -> Result<Self, Faults> {
        let approver = Approver::default();
        let builder = attach(builder, &editor, &approver);
        let earlier = match &id {
            Some(id) => Some(builder.clone().load().await?.find_chat(Some(&id.0)).await?),
            None => None,
        };
        let host = open_host(&builder, earlier.as_ref()).await?;
        let mut skills = host.settings().skill.clone();
        let conversation = match &earlier {
            Some(earlier) => earlier.open(&host).await?,
            None => host.new_conversation().await?,
        };
        if let Some(earlier) = earlier.as_ref().filter(|_| skills.is_empty()) {
            skills = earlier.last_turn.skills();
        }
        host.activate(host.prompt(""), &skills).await?.validate()?;
        approver.serve(&host);
        approver.join(&host, conversation.id()).await;
        editor.settle(id.unwrap_or_else(|| SessionId::new(conversation.id())), host.setup().workspace()?.into());
        let chat = Chat { builder, host, approver, conversation, earlier, skills };
        Ok(Self { editor, cancel: Mutex::default(), chat: chat.into() })
    }

    pub fn id(&self) -> SessionId {
        self.editor.session_id()
    }

    pub async fn announce_commands(&self) {
        let chat = self.chat.lock().await;
        let (host, skills) = (chat.host.clone(), chat.skills.clone());
        drop(chat);
        let announce = |commands: &[_]| {
            self.editor
                .show(SessionUpdate::AvailableCommandsUpdate(schema::AvailableCommandsUpdate::new(commands.to_vec())));
        };
        let of_skill = |skill: &Arc<Skill>| {
            command(&skill.name, &skill.summary(), skill.argument_hint.as_deref().unwrap_or("the task"))
        };
        let mut commands: Vec<_> = host.slash_commands().iter().map(of_skill).collect();
        announce(&commands);
        // Servers take a while to start, so their prompts come second. Zed may drop a list that comes at once.
        let prompts = async { host.activate(host.prompt(""), &skills).await?.server_prompts().await };
        let (prompts, ()) = tokio::join!(prompts, tokio::time::sleep(Duration::from_millis(250)));
        commands.extend(prompts.iter().flatten().map(|it| command(&it.name, &it.description, &it.argument_hint)));
        announce(&commands);
    }

    /// Shows the conversation so far, as the model has it.
    pub async fn replay(&self) {
        let chat = self.chat.lock().await;
        let messages = chat.conversation.messages();
        for (at, message) in messages.iter().enumerate() {
            let chunk = |block| schema::ContentChunk::new(block).message_id(&*format!("earlier:{at}"));
            match message.role {
                Role::User => {
                    prompt::blocks_of(message)
                        .for_each(|it| self.editor.show(SessionUpdate::UserMessageChunk(chunk(it))));
                }
                Role::Assistant if !message.content.is_empty() => {
                    self.editor.show(SessionUpdate::AgentMessageChunk(chunk(message.content.as_str().into())));
                }
                _ => {}
            }
            for (call, number) in message.calls.iter().zip(1..) {
                let is_result = |later: &&Message| later.call_id.as_ref() == Some(&call.id);
                let result = messages[at..].iter().find(is_result);
                let shown = calls::earlier(format!("earlier:{at}:{number}"), call, result, &self.editor.workspace());
                self.editor.show(SessionUpdate::ToolCall(shown));
            }
        }
    }

    /// A cancel counts from now on, also before the future is polled.
    pub fn prompt<F: Future<Output = ()>>(
        self: Arc<Self>,
        blocks: Vec<ContentBlock>,
        withdrawn: F,
    ) -> impl Future<Output = Result<schema::PromptResponse, Faults>> + use<F> {
        let cancel = lock(&self.cancel).child_token();
        async move {
            let mut chat = self.chat.lock().await;
            self.editor.set_in_turn(true);
            let stop_if_withdrawn = async {
                withdrawn.await;
                cancel.cancel();
                std::future::pending().await
            };
            let result = tokio::select! {
                result = chat.take_turn(&self.editor, blocks, cancel.clone()) => result,
                never = stop_if_withdrawn => never,
            };
            self.editor.set_in_turn(false);
            let reason = if cancel.is_cancelled() { StopReason::Cancelled } else { self.stop_reason(result?)? };
            Ok(schema::PromptResponse::new(reason))
        }
    }

    fn stop_reason(&self, result: RunResult) -> Result<StopReason, Faults> {
        let reason = match result.ending {
            Ending::Done => return Ok(StopReason::EndTurn),
            Ending::Cancelled => return Ok(StopReason::Cancelled),
            Ending::Failed { error, kind } => return Err(Faults::new(kind, error)),
            Ending::Limit { limit: Limit::Output | Limit::Context | Limit::Tokens } => StopReason::MaxTokens,
            Ending::Limit { .. } => StopReason::MaxTurnRequests,
            _ => StopReason::EndTurn,
        };
        self.editor.warn(&format!("Run {} {}.", result.run_id, result.ending));
        Ok(reason)
    }

    pub fn cancel(&self) {
        std::mem::take(&mut *lock(&self.cancel)).cancel();
    }

    /// Cancels, and waits for the turn to end.
    pub async fn stop(&self) {
        self.cancel();
        drop(self.chat.lock().await);
    }
}

impl Chat {
    async fn take_turn(
        &mut self,
        editor: &Arc<Editor>,
        blocks: Vec<ContentBlock>,
        cancel: CancellationToken,
    ) -> Result<RunResult, Faults> {
        if self.host.is_outdated() {
            self.host = open_host(&self.builder, self.earlier.as_ref()).await?;
            self.conversation.move_to(self.host.runtime());
            self.approver.forget().await;
            self.approver.serve(&self.host);
            editor.warn("The settings have changed, and were read again.");
        }
        let (host, earlier, workspace) = (self.host.clone(), self.earlier.clone(), editor.workspace());
        let reading = tokio::task::spawn_blocking(move || {
            let sketch = || earlier.iter().fold(host.prompt(""), |run, earlier| earlier.restrict(run));
            prompt::read(blocks, &workspace, &host, |file| sketch().rules_close(file))
        });
        let prompt::Prompt { text, attachments, warnings } = reading.await.map_err(|error| error.to_string())??;
        warnings.iter().for_each(|warning| editor.warn(warning));
        let mut run = self.host.activate(self.host.chat_turn(&self.conversation, text), &self.skills).await?;
        if let Some(earlier) = &self.earlier {
            run = earlier.restrict(run);
        }
        // An observer, unlike a stream, shows a call before its approval is asked for.
        let turn = Mutex::new(Turn::new(editor.clone()));
        let run = attachments.into_iter().fold(run, rolecast::Run::attach).cancel_on(cancel);
        let result = run.observer(move |event| lock(&turn).show(event)).finish().await?;
        self.conversation.keep(&result);
        Ok(result)
    }
}

/// A conversation goes on with the rules that it had.
async fn open_host(builder: &HostBuilder, earlier: Option<&EarlierChat>) -> Result<Host, Faults> {
    match earlier {
        Some(earlier) => builder.clone().open_to_resume(earlier.last_turn.clone()).await,
        None => builder.clone().open().await,
    }
}

/// Sends a host's approvals, questions and notices to the editor.
fn attach(builder: HostBuilder, editor: &Arc<Editor>, approver: &Approver) -> HostBuilder {
    let (approvals, questions, notices, approver) = (editor.clone(), editor.clone(), editor.clone(), approver.clone());
    builder
        .approver(move |request| {
            let editor = approvals.clone();
            approver.clone().answer_by(request, |request, offer| editor.choose(request, offer))
        })
        .ask_beyond_grants(true)
        .on_question(move |request| questions.clone().ask(request))
        .on_notice(move |notice| match notice {
            Notice::Progress { .. } | Notice::Reading { .. } | Notice::LargeDownload | Notice::ModelChosen { .. } => {
                terminal::notice(notice)
            }
            _ => notices.notice(notice.to_string()),
        })
}

fn command(name: &str, description: &str, hint: &str) -> schema::AvailableCommand {
    let input = schema::AvailableCommandInput::Unstructured(schema::UnstructuredCommandInput::new(hint));
    schema::AvailableCommand::new(name, description).input(input)
}
