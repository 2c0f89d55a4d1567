//! Requests from one process to the holder of a run, and their replies.
//!
//! They go through a table, and a notification only says that there is mail. Any user of a database can send and hear
//! notifications, and they hold 8,000 bytes at most.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures::channel::mpsc::{self, UnboundedReceiver, UnboundedSender};
use futures::stream::{self, BoxStream, StreamExt};
use rolecast_core::journal::{JournalError, Replies, Responder};
use rolecast_core::{ErrorKind, lock};
use tokio::time::{Instant, sleep, timeout};

use crate::log::row;
use crate::problem::Problem;
use crate::store::Store;

/// After a silence of this length, a process checks that the holder still lives.
const SILENCE: Duration = Duration::from_secs(1);
/// How long a holder that lives may take for its first reply.
const PATIENCE: Duration = Duration::from_secs(30);

/// Mail for a process that has died is not stored.
const POST: &str = "
    WITH mail AS (
        INSERT INTO rolecast_mail (recipient, sender, call, run, body)
        SELECT $1, $2, $3, $4, $5 WHERE rolecast_is_held($1) RETURNING recipient)
    SELECT pg_notify('rolecast_' || to_hex(recipient), '') FROM mail";
const COLLECT: &str = "
    WITH mail AS (DELETE FROM rolecast_mail WHERE recipient = $1 RETURNING *)
    SELECT sender, call, run, body FROM mail ORDER BY key";
/// Removes the mail of processes that died before they had read it.
pub(crate) const SWEEP: &str = "DELETE FROM rolecast_mail WHERE NOT rolecast_is_held(recipient)";

/// The channel on which the process with this lock is told of mail, as [`POST`] spells it.
pub(crate) fn channel(holder: i64) -> String {
    format!("rolecast_{holder:x}")
}

#[derive(Default)]
pub(crate) struct Calls {
    /// By the key of each run that this process holds.
    pub responders: Mutex<HashMap<i64, Responder>>,
    /// The ends of calls that are here. Both ends of a call may be, so each also says whether it is the asking one.
    open: Mutex<HashMap<(i64, bool), UnboundedSender<String>>>,
}

/// One end of a call. Dropping it tells the other.
struct Call {
    store: Arc<Store>,
    route: Route,
    received: UnboundedReceiver<String>,
}

#[derive(Clone, Copy)]
struct Route {
    own: i64,
    peer: i64,
    call: i64,
    /// Set at the asking end, and so in its mail.
    run: Option<i64>,
}

impl Route {
    fn end(self) -> (i64, bool) {
        (self.call, self.run.is_some())
    }

    /// Says whether the other process lives. Mail without a body ends the call.
    async fn post(self, store: &Store, body: Option<&str>) -> Result<bool, Problem> {
        let connection = store.connection().await?;
        Ok(row(&connection, POST, &[&self.peer, &self.own, &self.call, &self.run, &body]).await?.is_some())
    }
}

impl Call {
    fn open(store: Arc<Store>, route: Route) -> Self {
        let (sender, received) = mpsc::unbounded();
        lock(&store.calls.open).insert(route.end(), sender);
        Self { store, route, received }
    }

    /// The next reply. There is none once the holder has ended the call, or has died.
    async fn receive(&mut self, deadline: Option<Instant>) -> Result<Option<String>, Problem> {
        loop {
            if let Ok(received) = timeout(SILENCE, self.received.next()).await {
                return Ok(received);
            }
            let Route { own, peer, .. } = self.route;
            let select = "SELECT rolecast_is_held($1), rolecast_is_held($2)";
            let lives = self.store.connection().await?.query_one(select, &[&peer, &own]).await?;
            if !lives.try_get::<_, bool>(0)? {
                return Ok(None);
            }
            if !lives.try_get::<_, bool>(1)? || deadline.is_some_and(|deadline| deadline < Instant::now()) {
                let message = "no reply came from the process that works on the run: try again";
                return Err(JournalError::new(ErrorKind::Unavailable, message).into());
            }
        }
    }

    /// Posts the replies, until they end or nobody wants them.
    async fn reply(mut self, replies: BoxStream<'static, String>) {
        let mut replies = replies.take_until(self.received.next());
        while let Some(reply) = replies.next().await {
            if !matches!(self.route.post(&self.store, Some(&reply)).await, Ok(true)) {
                return;
            }
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let was_open = lock(&self.store.calls.open).remove(&self.route.end()).is_some();
        let (true, Ok(runtime)) = (was_open, tokio::runtime::Handle::try_current()) else { return };
        let (store, route) = (self.store.clone(), self.route);
        runtime.spawn(async move { crate::store::keep_trying(|| route.post(&store, None)).await });
    }
}

pub(crate) async fn ask_holder(store: &Arc<Store>, run_id: &str, request: String) -> Result<Replies, Problem> {
    let own = store.holder().await?;
    let select = "SELECT key, holder FROM rolecast_runs WHERE id = $1 AND holder IS NOT NULL";
    let Some(run) = row(&store.connection().await?, select, &[&run_id]).await? else {
        return Ok(stream::empty().boxed());
    };
    let route = Route { own, peer: run.try_get(1)?, call: fastrand::i64(..), run: Some(run.try_get(0)?) };
    let call = Call::open(store.clone(), route);
    route.post(store, Some(&request)).await?;
    let replies = stream::try_unfold((call, Some(Instant::now() + PATIENCE)), async |(mut call, deadline)| {
        let store = call.store.clone();
        Ok(store.explained(call.receive(deadline)).await?.map(|reply| (reply, (call, None))))
    });
    Ok(replies.boxed())
}

/// Reads this process's mail whenever it is told of some, for as long as the holder's connection lasts.
pub(crate) async fn read_mail(store: Weak<Store>, own: i64, notifications: UnboundedReceiver<()>) {
    let mut notifications = notifications.ready_chunks(1024);
    while notifications.next().await.is_some() {
        while let Some(store) = store.upgrade()
            && collect(&store, own).await.is_err()
        {
            sleep(SILENCE).await;
        }
    }
}

async fn collect(store: &Arc<Store>, own: i64) -> Result<(), Problem> {
    let connection = store.connection().await?;
    for mail in connection.query(&connection.prepare_cached(COLLECT).await?, &[&own]).await? {
        let route = Route { own, peer: mail.try_get(0)?, call: mail.try_get(1)?, run: None };
        let run: Option<i64> = mail.try_get(2)?;
        let end = (route.call, run.is_none());
        match (run, mail.try_get::<_, Option<String>>(3)?) {
            (_, None) => drop(lock(&store.calls.open).remove(&end)),
            (None, Some(reply)) => {
                if let Some(sender) = lock(&store.calls.open).get(&end) {
                    let _ = sender.unbounded_send(reply);
                }
            }
            (Some(run), Some(request)) => {
                // If the run has just ended, the call ends with no reply.
                let call = Call::open(store.clone(), route);
                let responder = lock(&store.calls.responders).get(&run).cloned();
                if let Some(responder) = responder {
                    tokio::spawn(call.reply(responder(&request)));
                }
            }
        }
    }
    Ok(())
}
