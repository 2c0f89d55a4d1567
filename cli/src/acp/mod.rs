//! `rolecast acp`: an agent for editors, over the Agent Client Protocol. docs/editors.md describes it.

mod agent;
mod calls;
mod editor;
mod prompt;
mod session;
mod turn;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use agent_client_protocol::v1::{ConnectionTo, Responder, schema};
use agent_client_protocol::{Client, ConnectTo, Error, JsonRpcResponse, Lines};
use agent_client_protocol::{on_receive_notification, on_receive_request};
use anyhow::{Result, ensure};
use rolecast::{ErrorKind, Faults};
use tokio::io::AsyncWriteExt;

use crate::commands::DONE;
use crate::globals::Globals;
use crate::serve::stdio;
use crate::signals::Signals;
use agent::Agent;

/// How long cancelled turns get to record their end.
const GRACE: Duration = Duration::from_secs(3);

type Connection = ConnectionTo<Client>;

pub async fn serve(globals: &Globals) -> Result<u8> {
    ensure!(globals.workspace.is_none(), "the editor names each session's folder: leave out --workspace");
    let agent = Arc::new(Agent::new(globals.host()?, globals.settings.clone()));
    let mut signals = Signals::new()?;
    #[cfg(unix)]
    let _modes = stdio::SavedModes::new();
    let outcome = tokio::select! {
        outcome = connect(&agent, standard_streams()?) => outcome,
        () = signals.next() => Ok(()),
    };
    let _ = tokio::time::timeout(GRACE, agent.close_all()).await;
    outcome?;
    Ok(DONE)
}

/// No other message is read while a handler works, so each one that waits goes on in a task.
async fn connect(agent: &Arc<Agent>, streams: impl ConnectTo<agent_client_protocol::Agent>) -> Result<(), Error> {
    agent_client_protocol::Agent
        .v1()
        .on_receive_request(
            async |request: schema::InitializeRequest, reply: Responder<_>, _| reply.respond(agent.initialize(request)),
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: schema::NewSessionRequest, reply, connection| {
                let opening = agent.open(connection, request.into());
                start(reply, opening, |session| schema::NewSessionResponse::new(session.id()))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: schema::LoadSessionRequest, reply, connection| {
                start(reply, agent.open(connection, request.into()), |_| schema::LoadSessionResponse::new())
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: schema::ResumeSessionRequest, reply, connection| {
                start(reply, agent.open(connection, request.into()), |_| schema::ResumeSessionResponse::new())
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: schema::ListSessionsRequest, reply, _| answer(reply, agent.list(request.cwd)),
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: schema::CloseSessionRequest, reply, _| answer(reply, agent.close(&request.session_id)),
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: schema::PromptRequest, reply: Responder<_>, _| match agent.session(&request.session_id) {
                Ok(session) => {
                    let withdrawn = reply.cancellation();
                    answer(reply, session.prompt(request.prompt, async move { withdrawn.cancelled().await }))
                }
                Err(faults) => reply.respond_with_error(error(faults)),
            },
            on_receive_request!(),
        )
        .on_receive_notification(
            async |cancel: schema::CancelNotification, _| {
                agent.session(&cancel.session_id).iter().for_each(|session| session.cancel());
                Ok(())
            },
            on_receive_notification!(),
        )
        .connect_to(streams)
        .await
}

fn answer<T: JsonRpcResponse>(
    reply: Responder<T>,
    work: impl Future<Output = Result<T, Faults>> + Send + 'static,
) -> Result<(), Error> {
    tokio::spawn(async move { reply.respond_with_result(work.await.map_err(error)) });
    Ok(())
}

/// Answers a request that opens a session. The editor must know the session before it hears of its commands.
fn start<T: JsonRpcResponse>(
    reply: Responder<T>,
    opening: impl Future<Output = Result<Arc<session::Session>, Faults>> + Send + 'static,
    response: fn(&session::Session) -> T,
) -> Result<(), Error> {
    tokio::spawn(async move {
        let opened = opening.await.map_err(error);
        let _ = reply.respond_with_result(opened.as_deref().map(response).map_err(Error::clone));
        if let Ok(session) = opened {
            session.announce_commands().await;
        }
    });
    Ok(())
}

fn error(faults: Faults) -> Error {
    let code = match faults.kind() {
        ErrorKind::NotFound => schema::ErrorCode::ResourceNotFound,
        ErrorKind::Invalid => schema::ErrorCode::InvalidParams,
        _ => schema::ErrorCode::InternalError,
    };
    Error::new(code, faults.to_string()).data(serde_json::json!({ "kind": faults.kind() }))
}

fn standard_streams() -> io::Result<impl ConnectTo<agent_client_protocol::Agent>> {
    let input = futures::stream::try_unfold(stdio::Lines::new()?, |mut lines| async {
        let line = lines.next().await.map_err(io::Error::other)?;
        Ok(line.map(|line| (String::from_utf8_lossy(line.trim_ascii_end()).into_owned(), lines)))
    });
    let output = futures::sink::unfold(stdio::output()?, |mut output, line: String| async move {
        output.write_all((line + "\n").as_bytes()).await?;
        output.flush().await?;
        Ok::<_, io::Error>(output)
    });
    Ok(Lines::new(Box::pin(output), Box::pin(input)))
}
