use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use futures::future::BoxFuture;
use futures::{FutureExt, Stream};

use super::{Event, Observer};
use crate::helpers::lock;

/// A run as a stream. It advances only while it is polled, so a slow reader holds it back, and dropping it stops it.
pub struct Events {
    run: Option<BoxFuture<'static, ()>>,
    queue: Arc<Mutex<Queue>>,
}

#[derive(Default)]
struct Queue {
    events: VecDeque<Event>,
    reader: Option<Waker>,
}

impl Events {
    pub(crate) fn new(start: impl FnOnce(Observer) -> BoxFuture<'static, ()>) -> Self {
        let queue = Arc::new(Mutex::new(Queue::default()));
        let sink = queue.clone();
        let run = start(Arc::new(move |event| {
            let mut queue = lock(&sink);
            queue.events.push_back(event.clone());
            // A model may report from a thread of its own.
            if let Some(reader) = queue.reader.take() {
                reader.wake();
            }
        }));
        Self { run: Some(run), queue }
    }
}

impl Stream for Events {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Event>> {
        if lock(&self.queue).events.is_empty() {
            self.run.take_if(|run| run.poll_unpin(context).is_ready());
        }
        let mut queue = lock(&self.queue);
        match queue.events.pop_front() {
            None if self.run.is_some() => {
                queue.reader = Some(context.waker().clone());
                Poll::Pending
            }
            next => Poll::Ready(next),
        }
    }
}
