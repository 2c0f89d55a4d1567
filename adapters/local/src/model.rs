use std::sync::mpsc;

use futures::StreamExt;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use rolecast_core::model::{BoxFuture, Cached, Delta, Message, Model, ModelError, Progress, Reply, Request, ToolSpec};
use serde_json::Value;

use crate::engine::{Engine, Listener};
use crate::{Error, Options, Result};

/// A language model that runs inside this process.
///
/// It works on threads of its own, under any executor. Concurrent requests are answered in the order they came.
pub struct LocalModel {
    name: String,
    jobs: mpsc::Sender<Job>,
}

/// A request on its way to the model's thread.
struct Job {
    system: Cached<String>,
    tools: Vec<Cached<ToolSpec>>,
    messages: Vec<Cached<Message>>,
    temperature: Option<f64>,
    output_schema: Option<Value>,
    caller: Option<String>,
    events: UnboundedSender<Event>,
}

enum Event {
    Text(String),
    Done(Result<Box<Reply>>),
}

impl LocalModel {
    /// Opens a model by hub name or folder, downloading and quantizing it if that has not been done.
    ///
    /// This blocks for seconds, and the first time for minutes. In async code, call it through `spawn_blocking`.
    pub fn open(name: &str, options: &Options) -> Result<Self> {
        let mut engine = Engine::open(name, options)?;
        let (jobs, queue) = mpsc::channel::<Job>();
        // On a thread of the pool, handing work to the others needs no system call.
        let pool = rayon::ThreadPoolBuilder::new().num_threads(candle_core::utils::get_num_threads());
        let pool = pool.thread_name(|_| "rolecast-local".into()).build().map_err(Error::compute)?;
        pool.spawn(move || queue.into_iter().for_each(|job| job.run(&mut engine)));
        Ok(Self { name: format!("local:{name}"), jobs })
    }
}

impl Model for LocalModel {
    fn name(&self) -> &str {
        &self.name
    }

    fn complete<'a>(
        &'a self,
        request: Request<'a>,
        progress: Progress<'a>,
    ) -> BoxFuture<'a, Result<Reply, ModelError>> {
        Box::pin(async move {
            let stopped = || ModelError::new("the embedded model's thread has stopped. Open the model again");
            let (events, mut received) = unbounded();
            let job = Job {
                system: request.system.clone(),
                tools: request.tools.into(),
                messages: request.messages.into(),
                temperature: request.temperature,
                output_schema: request.output_schema.cloned(),
                caller: request.caller.map(String::from),
                events,
            };
            self.jobs.send(job).map_err(|_| stopped())?;
            loop {
                match received.next().await.ok_or_else(stopped)? {
                    Event::Text(text) => progress(Delta::Text(&text)),
                    Event::Done(Err(full @ Error::ContextFull { .. })) => {
                        return Err(ModelError::overflow(full.to_string()));
                    }
                    Event::Done(reply) => {
                        return reply.map(|it| *it).map_err(|error| ModelError::new(error.to_string()));
                    }
                }
            }
        })
    }
}

impl Job {
    fn run(self, engine: &mut Engine) {
        if self.is_gone() {
            return;
        }
        let mut request = Request::new(&self.system, &self.tools, &self.messages);
        request.temperature = self.temperature;
        request.output_schema = self.output_schema.as_ref();
        request.caller = self.caller.as_deref();
        if let Some(reply) = engine.answer(request, &self).transpose() {
            self.send(Event::Done(reply.map(Box::new)));
        }
    }

    fn send(&self, event: Event) {
        // This fails only once the future is dropped, which the engine learns from `is_gone`.
        let _ = self.events.unbounded_send(event);
    }
}

impl Listener for Job {
    fn text(&self, text: &str) {
        if !text.is_empty() {
            self.send(Event::Text(text.into()));
        }
    }

    fn is_gone(&self) -> bool {
        self.events.is_closed()
    }
}
