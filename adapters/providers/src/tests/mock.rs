//! An HTTP server that answers as a test tells it to.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::{Provider, RemoteModel};

pub const KEY: &str = "sk-test-0123456789";

#[derive(Clone, Copy, PartialEq)]
pub enum End {
    Clean,
    Dropped,
    Stalled,
}

#[derive(Clone)]
pub struct Answer {
    pub status: u16,
    pub headers: String,
    /// Each is a chunk of the HTTP body, so the client reads it by itself.
    pub chunks: Vec<Vec<u8>>,
    pub delay: Duration,
    /// The time before each chunk.
    pub pause: Duration,
    pub end: End,
}

impl Answer {
    pub fn stream<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let chunks = chunks.into_iter().filter(|chunk| !chunk.is_empty()).map(Vec::from).collect();
        let headers = "content-type: text/event-stream\r\n".into();
        Self { status: 200, headers, chunks, delay: Duration::ZERO, pause: Duration::ZERO, end: End::Clean }
    }

    pub fn events(events: impl IntoIterator<Item: std::fmt::Display>) -> Self {
        Self::stream([events.into_iter().map(|event| format!("data: {event}\n\n")).collect::<String>().as_bytes()])
    }

    pub fn error(status: u16, body: &str) -> Self {
        Self { status, headers: "content-type: application/json\r\n".into(), ..Self::stream([body.as_bytes()]) }
    }

    pub fn header(self, line: &str) -> Self {
        Self { headers: format!("{}{line}\r\n", self.headers), ..self }
    }

    pub fn say(preset: &str, text: &str) -> Self {
        Self::reply(preset, text, &[])
    }

    /// A whole reply in the preset's format.
    pub fn reply(preset: &str, text: &str, calls: &[(&str, Value)]) -> Self {
        let calls = calls.iter().zip(1..).map(|((name, input), n)| (n, format!("call_{n}"), name, input));
        let mut events = Vec::new();
        match preset {
            "anthropic" => {
                let start = |n, block| json!({"type": "content_block_start", "index": n, "content_block": block});
                events.push(start(0, json!({"type": "text", "text": text})));
                for (n, id, name, input) in calls {
                    events.push(start(n, json!({"type": "tool_use", "id": id, "name": name, "input": {}})));
                    let delta = json!({"partial_json": input.to_string()});
                    events.push(json!({"type": "content_block_delta", "index": n, "delta": delta}));
                }
                events.push(json!({"type": "message_stop"}));
            }
            "gemini" => {
                let calls = calls.map(|(.., name, input)| json!({"functionCall": {"name": name, "args": input}}));
                let parts = [json!({"text": text})].into_iter().chain(calls);
                events.extend(parts.map(|part| json!({"candidates": [{"content": {"parts": [part]}}]})));
                events.push(json!({"candidates": [{"finishReason": "STOP"}]}));
            }
            "openai-responses" | "azure" => {
                events.push(json!({"type": "response.output_text.delta", "delta": text}));
                for (_, id, name, input) in calls {
                    let item =
                        json!({"type": "function_call", "call_id": id, "name": name, "arguments": input.to_string()});
                    events.push(json!({"type": "response.output_item.done", "item": item}));
                }
                events.push(json!({"type": "response.completed", "response": {}}));
            }
            _ => {
                let delta = |delta| json!({"choices": [{"delta": delta}]});
                events.push(delta(json!({"content": text})));
                for (n, id, name, input) in calls {
                    events.push(delta(json!({"tool_calls": [{"index": n, "id": id, "function": {"name": name}}]})));
                    events.push(delta(
                        json!({"tool_calls": [{"index": n, "function": {"arguments": input.to_string()}}]}),
                    ));
                }
                events.push(json!({"choices": [{"finish_reason": "stop"}]}));
            }
        }
        Self::events(events)
    }
}

#[derive(Clone)]
pub struct Seen {
    pub head: String,
    pub body: String,
    pub at: Instant,
}

impl Seen {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

pub struct Server {
    pub url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Server {
    /// `script` gets each request, and how many came before it.
    pub async fn start(script: impl Fn(&Seen, usize) -> Answer + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Self { url: format!("http://{}", listener.local_addr().unwrap()), seen: Arc::default() };
        let log = server.seen.clone();
        let script = Arc::new(move |request: Seen| {
            let mut log = log.lock().unwrap();
            let answer = script(&request, log.len());
            log.push(request);
            answer
        });
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(serve(socket, script.clone()));
            }
        });
        server
    }

    /// Gives these answers in turn, and the last one from then on.
    pub async fn in_turn(answers: impl Into<Vec<Answer>>) -> Self {
        let answers = answers.into();
        Self::start(move |_, n| answers[n.min(answers.len() - 1)].clone()).await
    }

    pub fn provider(&self, preset: &str) -> Provider {
        self.named(&format!("{preset}:m"))
    }

    pub fn named(&self, spec: &str) -> Provider {
        let provider = Provider::named(spec).unwrap();
        provider.base_url(&self.url).api_key(KEY).retries(3, Duration::from_millis(1))
    }

    pub fn model(&self, preset: &str) -> RemoteModel {
        self.provider(preset).connect().unwrap()
    }

    pub fn model_without_retries(&self, preset: &str) -> RemoteModel {
        self.provider(preset).retries(1, Duration::ZERO).connect().unwrap()
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }

    pub fn last(&self) -> Seen {
        self.seen.lock().unwrap().last().unwrap().clone()
    }
}

async fn serve(socket: TcpStream, script: Arc<impl Fn(Seen) -> Answer>) -> Option<()> {
    socket.set_nodelay(true).ok()?;
    let mut socket = BufReader::new(socket);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            socket.read_line(&mut head).await.ok().filter(|read| *read > 0)?;
        }
        let mut body = vec![0; head.lines().find_map(|line| line.strip_prefix("content-length: "))?.parse().ok()?];
        socket.read_exact(&mut body).await.ok()?;
        let Answer { status, headers, chunks, delay, pause, end } =
            script(Seen { head, body: String::from_utf8(body).ok()?, at: Instant::now() });
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        let mut out = format!("HTTP/1.1 {status} X\r\n{headers}transfer-encoding: chunked\r\n\r\n").into_bytes();
        for chunk in chunks.into_iter().chain((end == End::Clean).then(Vec::new)) {
            if !pause.is_zero() {
                socket.write_all(&std::mem::take(&mut out)).await.ok()?;
                tokio::time::sleep(pause).await;
            }
            out.extend_from_slice(&[format!("{:x}\r\n", chunk.len()).as_bytes(), &chunk, b"\r\n"].concat());
        }
        socket.write_all(&out).await.ok()?;
        match end {
            End::Clean => {}
            End::Dropped => return None,
            End::Stalled => return socket.read_u8().await.ok().map(drop),
        }
    }
}
