//! Notices a stream that has stopped.

use std::pin::{Pin, pin};
use std::time::Duration;

use bytes::Bytes;
use futures::future::{Either, select};
use reqwest::Response;
use tokio::time::{Instant, Sleep, sleep};

use crate::failure::Failure;

/// A stream that has held nothing but pings for this many stall timeouts is stuck.
const STALLS_OF_PINGS: u32 = 12;

pub(crate) struct StallWatch {
    stall: Duration,
    /// Any bytes show that the server is alive: while a model thinks unseen, it sends only pings or comments.
    last_bytes: Instant,
    last_event: Instant,
    /// It is moved on only when it rings, since a reply has hundreds of chunks and setting a timer is not free.
    alarm: Pin<Box<Sleep>>,
}

impl StallWatch {
    pub fn new(stall: Duration) -> Self {
        let now = Instant::now();
        Self { stall, last_bytes: now, last_event: now, alarm: Box::pin(sleep(stall)) }
    }

    pub async fn next_chunk(&mut self, response: &mut Response) -> Result<Option<Bytes>, Failure> {
        loop {
            if let Either::Left((chunk, _)) = select(pin!(response.chunk()), &mut self.alarm).await {
                self.last_bytes = Instant::now();
                return Ok(chunk?);
            }
            let deadline = (self.last_bytes + self.stall).min(self.last_event + self.stall * STALLS_OF_PINGS);
            if deadline <= Instant::now() {
                return Err(stalled());
            }
            self.alarm.as_mut().reset(deadline);
        }
    }

    /// The latest chunk held more than a ping.
    pub fn note_event(&mut self) {
        self.last_event = self.last_bytes;
    }
}

pub(crate) fn stalled() -> Failure {
    Failure::passing("the server stopped sending")
}
