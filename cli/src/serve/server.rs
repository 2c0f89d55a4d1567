//! Takes the client's messages, and keeps its runs going.

use std::collections::HashMap;
use std::num::NonZeroU16;
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use futures::FutureExt;
use rolecast::{CancellationToken, Run, RunResult};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use tokio::task::{JoinSet, spawn_blocking};

use super::event_type::EventType;
use super::feed::Feed;
use super::messages::{CallParams, CancelParams, CreditParams, Failure, OpenResult, PROTOCOL, ResumeParams, RunParams};
use super::peer::{Incoming, Peer};
use super::session::Session;
use super::stdio::Lines;
use crate::settings::Settings;

const MAX_RUNS: usize = 10_000;

pub struct Server {
    peer: Arc<Peer>,
    workspace: Option<PathBuf>,
    flags: Settings,
    session: Option<Arc<Session>>,
    reins: HashMap<Value, Reins>,
    runs: JoinSet<(Value, Result<Box<RawValue>, Failure>)>,
}

/// The client's hold on one run.
#[derive(Clone, Default)]
struct Reins {
    cancel: CancellationToken,
    /// Set if it asked for events.
    feed: Option<Arc<Feed>>,
}

impl Reins {
    /// A run that waits for credit must go on too, to reach its end.
    fn stop(&self) {
        self.cancel.cancel();
        self.feed.iter().for_each(|feed| feed.grant(usize::MAX));
    }

    async fn drive(self, prepare: impl Future<Output = Result<Run>>) -> Result<RunResult> {
        let run = Box::pin(prepare).await?.cancel_on(self.cancel);
        Ok(match self.feed {
            Some(feed) => feed.drive(run).await?,
            None => run.finish().await?,
        })
    }
}

impl Server {
    pub fn new(peer: Arc<Peer>, workspace: Option<PathBuf>, flags: Settings) -> Self {
        Self { peer, workspace, flags, session: None, reins: HashMap::new(), runs: JoinSet::new() }
    }

    /// Serves until the input ends.
    pub async fn serve(&mut self, lines: &mut Lines) -> Result<()> {
        loop {
            tokio::select! {
                line = lines.next() => match line? {
                    Some(line) => self.take(&line),
                    None => return Ok(()),
                },
                Some(Ok((id, outcome))) = self.runs.join_next() => {
                    self.reins.remove(&id);
                    self.peer.respond(&id, outcome);
                }
            }
        }
    }

    /// Cancels every run, and answers for each.
    pub async fn close(mut self) {
        self.reins.values().for_each(Reins::stop);
        while let Some(Ok((id, outcome))) = self.runs.join_next().await {
            self.peer.respond(&id, outcome);
        }
        self.peer.end();
    }

    fn take(&mut self, line: &[u8]) {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
        let (id, failure) = match serde_json::from_slice::<Incoming>(line) {
            _ if line.is_empty() => return,
            Ok(Incoming { id: Some(id), method: Some(method), params, .. }) if line[0] == b'{' => {
                let Err(failure) = self.request(&id, &method, params) else { return };
                (id, failure)
            }
            Ok(Incoming { id: None, method: Some(method), params, .. }) => return self.notice(&method, params),
            Ok(answer) if answer.result.or(answer.error).is_some() => return self.peer.settle(&answer),
            Err(error) if !error.is_data() => (Value::Null, Failure::new(Failure::NOT_JSON, error)),
            other => {
                let id = other.ok().and_then(|message| message.id).unwrap_or_default();
                (
                    id,
                    Failure::new(Failure::BAD_REQUEST, "a line must hold one JSON-RPC request, answer or notification"),
                )
            }
        };
        self.peer.respond(&id, Err::<(), _>(failure));
    }

    fn request(&mut self, id: &Value, method: &str, params: Option<&RawValue>) -> Result<(), Failure> {
        let session = self.session.clone().context("there is no session: call `open` first");
        match method {
            "open" => {
                self.open(params)?;
                self.peer.respond(id, Ok(OpenResult { protocol: PROTOCOL, version: env!("CARGO_PKG_VERSION") }));
            }
            "tools" => self.peer.respond(id, Ok(session?.tools())),
            "search" => {
                let (session, params) = (session?, parse(params)?);
                // Ranking a large catalog would hold up the runs.
                self.spawn(id, Reins::default(), async { spawn_blocking(move || session.search(params)).await? })?;
            }
            "run" => {
                let (session, RunParams { prompt, mut options, window }) = (session?, parse(params)?);
                self.start(id, window, options.events.take(), async move { session.run(prompt, options).await })?;
            }
            "call" => {
                let (session, CallParams { name, arguments, mut options, window }) = (session?, parse(params)?);
                self.start(
                    id,
                    window,
                    options.events.take(),
                    async move { session.call(name, arguments.into(), options) },
                )?;
            }
            "resume" => {
                let (session, ResumeParams { run_id, mut options, window }) = (session?, parse(params)?);
                self.start(id, window, options.events.take(), async move { session.resume(run_id, options).await })?;
            }
            _ => return Err(Failure::new(Failure::NO_METHOD, format!("there is no method named '{method}'"))),
        }
        Ok(())
    }

    fn open(&mut self, params: Option<&RawValue>) -> Result<(), Failure> {
        let asked = &parse::<Value>(params)?["protocol"];
        if *asked != json!(PROTOCOL) {
            let advice = "use a client and a command of the same release";
            return Err(anyhow!("this rolecast speaks protocol {PROTOCOL}, not {asked}: {advice}").into());
        } else if self.session.is_some() {
            return Err(anyhow!("the session is open already: start another process for another").into());
        }
        let session = Session::open(&self.peer, parse(params)?, self.workspace.clone(), self.flags.clone())?;
        self.session = Some(Arc::new(session));
        Ok(())
    }

    /// A notification gets no answer, and one for a run that has just ended is no fault.
    fn notice(&self, method: &str, params: Option<&RawValue>) {
        if method == "cancel"
            && let Ok(CancelParams { id }) = parse(params)
            && let Some(reins) = self.reins.get(&id)
        {
            reins.stop();
        } else if method == "credit"
            && let Ok(CreditParams { id, events }) = parse(params)
            && let Some(feed) = self.reins.get(&id).and_then(|reins| reins.feed.as_ref())
        {
            feed.grant(events.into());
        }
    }

    fn start(
        &mut self,
        id: &Value,
        window: Option<NonZeroU16>,
        wanted: Option<Vec<EventType>>,
        prepare: impl Future<Output = Result<Run>> + Send + 'static,
    ) -> Result<(), Failure> {
        let feed = window.map(|events| Feed::new(self.peer.clone(), id.clone(), events.get().into(), wanted));
        let reins = Reins { feed, ..Reins::default() };
        self.spawn(id, reins.clone(), Box::pin(reins.drive(prepare)))
    }

    fn spawn(
        &mut self,
        id: &Value,
        reins: Reins,
        work: impl Future<Output = Result<impl Serialize>> + Send + 'static,
    ) -> Result<(), Failure> {
        if self.reins.contains_key(id) {
            return Err(Failure::new(Failure::BAD_REQUEST, format!("request {id} is still running: use a new id")));
        } else if self.reins.len() >= MAX_RUNS {
            return Err(anyhow!("{MAX_RUNS} runs are under way, which is the limit: wait for one to end").into());
        }
        self.reins.insert(id.clone(), reins);
        let id = id.clone();
        self.runs.spawn(async move {
            let work = async { anyhow::Ok(to_raw_value(&work.await?)?) };
            match AssertUnwindSafe(work).catch_unwind().await {
                Ok(outcome) => (id, outcome.map_err(Failure::from)),
                Err(_) => (id, Err(Failure::new(Failure::INTERNAL, "the run panicked"))),
            }
        });
        Ok(())
    }
}

fn parse<T: DeserializeOwned>(params: Option<&RawValue>) -> Result<T, Failure> {
    super::messages::read(params.map_or("{}", RawValue::get)).map_err(|error| Failure::new(Failure::BAD_PARAMS, error))
}
