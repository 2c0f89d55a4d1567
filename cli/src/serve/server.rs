//! Takes the client's messages, and keeps its runs going.

use std::collections::HashMap;
use std::num::NonZeroU16;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::{FutureExt, TryFutureExt};
use rolecast::host::{HostBuilder, Settings};
use rolecast::{CancellationToken, ErrorKind, Faults, Run, Steering, random_id};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use tokio::task::{JoinSet, spawn_blocking};

use super::by_id::{FollowParams, SendParams, StopParams};
use super::controls::{Controls, OwnRun};
use super::event_type::EventType;
use super::failure::Failure;
use super::feed::Feed;
use super::messages::{
    CallParams, Caller, CancelParams, CreditParams, Finished, OpenResult, PROTOCOL, ResumeParams, RunParams,
};
use super::peer::{Incoming, Peer, REQUEST_ID};
use super::session::Session;
use super::stdio::Lines;
use super::use_chat::{ChatParams, Chunks};

const MAX_RUNS: usize = 10_000;

pub struct Server {
    peer: Arc<Peer>,
    /// The host and the settings that the command line describes. `open` adds the client's to them.
    builder: HostBuilder,
    flags: Settings,
    session: Option<Arc<Session>>,
    /// The requests under way, by id.
    handles: HashMap<Value, Controls>,
    runs: JoinSet<(Value, Result<Box<RawValue>, Failure>)>,
}

/// What a client wants of a run beside its result.
struct Wanted {
    window: Option<NonZeroU16>,
    events: Option<Vec<EventType>>,
    messages: bool,
    chunks: Option<Chunks>,
}

impl Wanted {
    fn new(window: Option<NonZeroU16>, events: Option<Vec<EventType>>, messages: bool) -> Self {
        Self { window, events, messages, chunks: None }
    }
}

impl Server {
    pub fn new(peer: Arc<Peer>, builder: HostBuilder, flags: Settings) -> Self {
        Self { peer, builder, flags, session: None, handles: HashMap::new(), runs: JoinSet::new() }
    }

    /// Serves until the input ends.
    pub async fn serve(&mut self, lines: &mut Lines) -> anyhow::Result<()> {
        loop {
            tokio::select! {
                line = lines.next() => match line? {
                    Some(line) => self.handle_line(&line).await,
                    None => return Ok(()),
                },
                Some(Ok((id, outcome))) = self.runs.join_next() => {
                    self.handles.remove(&id);
                    self.peer.respond(&id, outcome);
                }
            }
        }
    }

    /// Cancels every run, and answers for each.
    pub async fn close(mut self) {
        self.handles.values().for_each(Controls::stop);
        while let Some(Ok((id, outcome))) = self.runs.join_next().await {
            self.peer.respond(&id, outcome);
        }
        self.peer.end();
    }

    async fn handle_line(&mut self, line: &[u8]) {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
        if line.is_empty() {
            return;
        }
        // Serde would read an array as a struct too.
        let is_object = line.starts_with(b"{");
        match serde_json::from_slice::<Incoming>(line) {
            Ok(Incoming { id: Some(id), method: Some(method), params, .. }) if is_object => {
                if let Err(failure) = self.handle_request(&id, &method, params).await {
                    self.peer.fail(&id, failure);
                }
            }
            Ok(Incoming { id: None, method: Some(method), params, .. }) => self.handle_notification(&method, params),
            Ok(answer) if answer.result.is_some() || answer.error.is_some() => self.peer.settle(&answer),
            Err(error) if !error.is_data() => self.peer.fail(&Value::Null, Failure::not_json(error)),
            other => {
                let id = other.ok().and_then(|message| message.id).unwrap_or_default();
                let message = "a line must hold one JSON-RPC request, answer or notification";
                self.peer.fail(&id, Failure::bad_request(message));
            }
        }
    }

    async fn handle_request(&mut self, id: &Value, method: &str, params: Option<&RawValue>) -> Result<(), Failure> {
        match method {
            "open" => {
                self.open(params).await?;
                self.peer.respond(id, Ok(OpenResult { protocol: PROTOCOL, version: env!("CARGO_PKG_VERSION") }));
                Ok(())
            }
            "tools" => {
                self.peer.respond(id, Ok(self.session()?.tools()));
                Ok(())
            }
            "search" => {
                let session = self.session()?;
                let params = parse(params)?;
                // Ranking a large catalog would hold up the runs.
                let search = async { spawn_blocking(move || session.search(params)).await.map_err(Failure::internal) };
                self.spawn(id, Controls::default(), search)
            }
            "skills" => self.answer(id, params, async |session, params| session.skills(params).await),
            "addSkill" => self.answer(id, params, async |session, params| session.add_skill(params)),
            "removeSkill" => self.answer(id, params, async |session, params| session.remove_skill(params)),
            "declared" => self.answer(id, params, async |session, params| session.declared(params).await),
            "approveSkill" => {
                let session = self.session()?;
                let declared = session.approve_skill(parse(params)?).await?;
                // Runs under way keep the session that they began in.
                self.session = Some(Arc::new(session.reopen().await?));
                self.peer.respond(id, Ok(declared));
                Ok(())
            }
            "history" => self.answer(id, params, async |session, params| session.history(params).await),
            "runs" => self.answer(id, params, async |session, params| session.runs(params).await),
            "forget" => self.answer(id, params, async |session, params| session.forget(params).await),
            "chat" => {
                let session = self.session()?;
                let params: ChatParams = parse(params)?;
                let window = Some(params.window);
                let turn = params.into_turn()?;
                let wanted = Wanted { chunks: Some(turn.chunks()), ..Wanted::new(window, None, false) };
                let own = self.own_run(&turn.run_id, &turn.options.caller);
                self.start(id, own, wanted, async move { turn.prepare(&session).await })
            }
            "diff" => {
                let session = self.session()?;
                let params = parse(params)?;
                self.spawn(id, Default::default(), async move { Ok(session.diff(params).await?) })
            }
            "undo" => {
                let session = self.session()?;
                let params = parse(params)?;
                self.spawn(id, Default::default(), async move { Ok(session.undo(params).await?) })
            }
            "redo" => {
                let session = self.session()?;
                let params = parse(params)?;
                self.spawn(id, Default::default(), async move { Ok(session.redo(params).await?) })
            }
            "run" => {
                let session = self.session()?;
                let RunParams { prompt, mut options, window } = parse(params)?;
                let wanted = Wanted::new(window, options.events.take(), options.messages);
                let own = self.own_run(options.run_id.get_or_insert_with(random_id), &options.caller);
                self.start(id, own, wanted, async move { session.run(prompt, options).await })
            }
            "call" => {
                let session = self.session()?;
                let CallParams { name, arguments, mut options, window } = parse(params)?;
                let wanted = Wanted::new(window, options.events.take(), options.messages);
                let own = self.own_run(options.run_id.get_or_insert_with(random_id), &options.caller);
                self.start(id, own, wanted, async move { session.call(name, arguments.into(), options).await })
            }
            "resume" => {
                let session = self.session()?;
                let ResumeParams { run_id, mut options, window } = parse(params)?;
                let wanted = Wanted::new(window, options.events.take(), options.messages);
                let own = self.own_run(&run_id, &options.caller);
                self.start(id, own, wanted, async move { session.resume(run_id, options).await })
            }
            "send" => {
                let params: SendParams = parse(params)?;
                let sent = self.session()?.send(self.request_of(&params.run_id), params);
                self.spawn(id, Controls::default(), sent.err_into())
            }
            "stop" => {
                let session = self.session()?;
                let params: StopParams = parse(params)?;
                let own = self.request_of(&params.run_id);
                self.spawn(id, Controls::default(), async move { Ok(session.stop(own, params).await?) })
            }
            "follow" => {
                let session = self.session()?;
                let mut params: FollowParams = parse(params)?;
                let feed = self.feed(id, params.window, params.options.events.take(), None);
                let controls = Controls { feed: Some(feed.clone()), ..Controls::default() };
                let cancel = controls.cancel.clone();
                self.spawn(id, controls, async move { Ok(session.follow(params, feed, cancel).await?) })
            }
            "work" => {
                let session = self.session()?;
                let serving = self.peer.serve_workers_under(id)?;
                let controls = Controls::default();
                let stop = controls.cancel.clone();
                self.spawn(id, controls, async move {
                    let _serving = serving;
                    Ok(session.host().work(stop).await?)
                })
            }
            _ => Err(Failure::no_method(method)),
        }
    }

    /// Takes a request that starts no run.
    fn answer<P: DeserializeOwned, R: Serialize, F: Future<Output = Result<R, Faults>> + Send + 'static>(
        &mut self,
        id: &Value,
        params: Option<&RawValue>,
        work: impl FnOnce(Arc<Session>, P) -> F,
    ) -> Result<(), Failure> {
        let work = work(self.session()?, parse(params)?);
        self.spawn(id, Controls::default(), work.err_into())
    }

    fn session(&self) -> Result<Arc<Session>, Failure> {
        let not_open = || Failure::no_run(ErrorKind::Conflict, "there is no session: call `open` first");
        self.session.clone().ok_or_else(not_open)
    }

    /// No other message is read meanwhile, so a client may send its first run without waiting for the answer.
    async fn open(&mut self, params: Option<&RawValue>) -> Result<(), Failure> {
        let asked = &parse::<Value>(params)?["protocol"];
        if *asked != json!(PROTOCOL) {
            let remedy = "use a client and a command of the same release";
            let message = format!("this rolecast speaks protocol {PROTOCOL}, not {asked}: {remedy}");
            return Err(Failure::no_run(ErrorKind::Invalid, message));
        }
        if self.session.is_some() {
            let message = "the session is open already: start another process for another";
            return Err(Failure::no_run(ErrorKind::Conflict, message));
        }
        let session = Session::open(&self.peer, parse(params)?, self.builder.clone(), self.flags.clone()).await?;
        self.session = Some(Arc::new(session));
        Ok(())
    }

    /// A notification gets no answer, so one for a run that has just ended is ignored.
    fn handle_notification(&self, method: &str, params: Option<&RawValue>) {
        if method == "cancel"
            && let Ok(CancelParams { id }) = parse(params)
            && let Some(handle) = self.handles.get(&id)
        {
            handle.stop();
        } else if method == "credit"
            && let Ok(CreditParams { id, events }) = parse(params)
            && let Some(feed) = self.handles.get(&id).and_then(|handle| handle.feed.as_ref())
        {
            feed.grant(events.into());
        }
    }

    /// The request that is working on a run.
    fn request_of(&self, run_id: &str) -> Option<Controls> {
        self.handles.values().find(|controls| controls.run.as_ref().is_some_and(|run| run.id == run_id)).cloned()
    }

    fn own_run(&self, run_id: &str, caller: &Option<Caller>) -> (OwnRun, Steering) {
        let by_default = || self.session.as_ref()?.host().settings().caller.clone();
        let caller = caller.as_ref().map(|caller| caller.id.clone()).or_else(by_default);
        let steering = Steering::default();
        (OwnRun { id: run_id.into(), caller, handle: steering.handle(), has_ended: CancellationToken::new() }, steering)
    }

    fn feed(
        &self,
        id: &Value,
        window: NonZeroU16,
        events: Option<Vec<EventType>>,
        chunks: Option<Chunks>,
    ) -> Arc<Feed> {
        Feed::new(self.peer.clone(), id.clone(), window.get().into(), events, chunks)
    }

    fn start(
        &mut self,
        id: &Value,
        (run, steering): (OwnRun, Steering),
        Wanted { window, events, messages, chunks }: Wanted,
        prepare: impl Future<Output = Result<Run, Faults>> + Send + 'static,
    ) -> Result<(), Failure> {
        let host = self.session()?.host().clone();
        let feed = window.map(|window| self.feed(id, window, events, chunks));
        let handle = Controls { feed, run: Some(Arc::new(run)), ..Controls::default() };
        let finished = handle.clone().drive(host, steering, prepare).err_into().map_ok(move |mut result| {
            let messages = messages.then(|| std::mem::take(&mut result.messages));
            Finished { result, messages }
        });
        self.spawn(id, handle, Box::pin(finished))
    }

    fn spawn(
        &mut self,
        id: &Value,
        handle: Controls,
        work: impl Future<Output = Result<impl Serialize, Failure>> + Send + 'static,
    ) -> Result<(), Failure> {
        if self.handles.contains_key(id) {
            return Err(Failure::bad_request(format!("request {id} is still running: use a new id")));
        }
        if self.handles.len() >= MAX_RUNS {
            let message = format!("{MAX_RUNS} runs are under way, which is the limit: wait for one to end");
            return Err(Failure::no_run(ErrorKind::Busy, message));
        }
        self.handles.insert(id.clone(), handle);
        let id = id.clone();
        self.runs.spawn(async move {
            let work = REQUEST_ID.scope(id.clone(), work);
            let work = async { to_raw_value(&work.await?).map_err(Failure::internal) };
            match AssertUnwindSafe(work).catch_unwind().await {
                Ok(outcome) => (id, outcome),
                Err(_) => (id, Err(Failure::internal("the run panicked"))),
            }
        });
        Ok(())
    }
}

fn parse<T: DeserializeOwned>(params: Option<&RawValue>) -> Result<T, Failure> {
    super::messages::read(params.map_or("{}", RawValue::get)).map_err(Failure::bad_params)
}
