//! JSON-RPC towards the client: answers, notifications, and the requests that run its callbacks.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use rolecast::{ErrorKind, Event, Faults, lock};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::{mpsc, oneshot};

use super::failure::Failure;
use super::messages::{CallbackOrigin, CancelParams, EventParams};
use super::stdio::Outgoing;

type Reply = Result<Box<RawValue>, String>;

tokio::task_local! {
    /// The id of the request that this task serves. A run's whole tree is one task, so this holds for its callbacks.
    pub static REQUEST_ID: Value;
}

#[derive(Serialize)]
struct CallbackParams<T> {
    #[serde(flatten)]
    own: T,
    #[serde(flatten)]
    origin: CallbackOrigin,
}

/// Any message from the client. The parts stay raw, so that a fault in one is still answered under its id.
#[derive(Deserialize)]
pub struct Incoming<'a> {
    pub id: Option<Value>,
    pub method: Option<String>,
    #[serde(borrow)]
    pub params: Option<&'a RawValue>,
    #[serde(borrow, default, deserialize_with = "keep_null")]
    pub result: Option<&'a RawValue>,
    #[serde(borrow)]
    pub error: Option<&'a RawValue>,
}

/// Reads `"result": null` as a result that is there, which `Option` alone would not.
fn keep_null<'a, D: Deserializer<'a>>(from: D) -> Result<Option<&'a RawValue>, D::Error> {
    Deserialize::deserialize(from).map(Some)
}

/// The part of a callback's error that is passed on.
#[derive(Deserialize)]
struct CallbackError {
    message: String,
}

#[derive(Serialize)]
struct Envelope<'a, T> {
    jsonrpc: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a Value>,
    #[serde(flatten)]
    body: Body<T>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Body<T> {
    Call { method: &'static str, params: T },
    Result { result: T },
    Error { error: Failure },
}

fn line(id: Option<&Value>, body: Body<impl Serialize>) -> Vec<u8> {
    // Only a map with keys that are not strings could fail, and no message has one.
    let mut line = serde_json::to_vec(&Envelope { jsonrpc: "2.0", id, body }).unwrap_or_default();
    line.push(b'\n');
    line
}

/// The outbox needs no bound of its own: a run adds its window of events, its parallel calls and one result.
pub struct Peer {
    outbox: mpsc::UnboundedSender<Outgoing>,
    waiting: Mutex<HashMap<u64, oneshot::Sender<Reply>>>,
    last_id: AtomicU64,
    /// The id of the `work` request. A worker's jobs are tasks of their own, and their callbacks belong to it.
    worker: Mutex<Option<Value>>,
}

/// Lasts as long as a `work` request.
pub struct ServingWorkers(Arc<Peer>);

impl Drop for ServingWorkers {
    fn drop(&mut self) {
        lock(&self.0.worker).take();
    }
}

impl Peer {
    pub fn new() -> (Arc<Self>, mpsc::UnboundedReceiver<Outgoing>) {
        let (outbox, receiver) = mpsc::unbounded_channel();
        (
            Arc::new(Self { outbox, waiting: Mutex::default(), last_id: AtomicU64::new(0), worker: Mutex::default() }),
            receiver,
        )
    }

    pub fn new_id(&self) -> u64 {
        self.last_id.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub fn serve_workers_under(self: &Arc<Self>, id: &Value) -> Result<ServingWorkers, Faults> {
        let mut worker = lock(&self.worker);
        if worker.is_some() {
            return Err(Faults::new(ErrorKind::Conflict, "the session is a worker already: open another for a second"));
        }
        *worker = Some(id.clone());
        Ok(ServingWorkers(self.clone()))
    }

    fn request_id(&self) -> Option<Value> {
        REQUEST_ID.try_with(Value::clone).ok().or_else(|| lock(&self.worker).clone())
    }

    pub fn respond(&self, id: &Value, outcome: Result<impl Serialize, Failure>) {
        let body = match outcome {
            Ok(result) => Body::Result { result },
            Err(error) => Body::Error { error },
        };
        self.send(Outgoing::Urgent(line(Some(id), body)));
    }

    pub fn fail(&self, id: &Value, failure: Failure) {
        self.respond(id, Err::<(), _>(failure));
    }

    pub fn notify(&self, method: &'static str, params: impl Serialize) {
        self.send(Outgoing::Urgent(line(None, Body::Call { method, params })));
    }

    pub fn event(&self, params: EventParams<impl Serialize>) {
        self.send(Outgoing::Batched(line(None, Body::Call { method: "event", params })));
    }

    /// Sends an event for the client's observers. It needs no credit, since they take each as it arrives.
    pub fn observed(&self, event: &Event) {
        // A worker sees only part of a run's events. The session that follows the run gets them all.
        let id = &match REQUEST_ID.try_with(Value::clone) {
            Ok(id) => id,
            Err(_) if lock(&self.worker).is_some() => return,
            Err(_) => 0.into(),
        };
        self.send(Outgoing::Batched(line(None, Body::Call { method: "observed", params: EventParams { id, event } })));
    }

    /// Runs a callback. If the future is dropped first, the client is told to stop it.
    pub async fn request<T: DeserializeOwned>(
        &self,
        method: &'static str,
        params: impl Serialize,
    ) -> Result<T, String> {
        let request_id = self.request_id().ok_or("the callback belongs to no request")?;
        let params = CallbackParams { own: params, origin: CallbackOrigin { request_id } };
        let waiter = Waiter { peer: self, id: self.new_id() };
        let (sender, reply) = oneshot::channel();
        lock(&self.waiting).insert(waiter.id, sender);
        self.send(Outgoing::Urgent(line(Some(&waiter.id.into()), Body::Call { method, params })));
        let raw = reply.await.map_err(|_| "the client has gone")??;
        super::messages::read(raw.get()).map_err(|error| format!("the callback's result cannot be read: {error}"))
    }

    /// Takes the client's answer to a request. One that comes too late is dropped.
    pub fn settle(&self, answer: &Incoming) {
        let Some(waiter) = answer.id.as_ref().and_then(|id| lock(&self.waiting).remove(&id.as_u64()?)) else { return };
        let _ = waiter.send(match answer.error {
            Some(raw) => {
                Err(serde_json::from_str(raw.get()).map_or(raw.to_string(), |error: CallbackError| error.message))
            }
            None => Ok(answer.result.unwrap_or(RawValue::NULL).to_owned()),
        });
    }

    pub fn end(&self) {
        self.send(Outgoing::End);
    }

    fn send(&self, message: Outgoing) {
        // The writer ends only when the client has gone, and then the server is closing.
        let _ = self.outbox.send(message);
    }
}

struct Waiter<'a> {
    peer: &'a Peer,
    id: u64,
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        if lock(&self.peer.waiting).remove(&self.id).is_some() {
            self.peer.notify("cancel", CancelParams { id: self.id.into() });
        }
    }
}
