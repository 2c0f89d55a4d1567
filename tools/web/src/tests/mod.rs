//! Every request of these tests goes to a loopback server of their own.

mod address;
mod content;
mod fetch;
mod search;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use rolecast_core::model::{Reply, Role};
use rolecast_core::{Message, Policy, Runtime, ScriptedModel, Tool};
use serde_json::{Value, json};

struct Server {
    url: String,
    port: u16,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// Gives these responses in turn, and then the last one again.
    fn new(responses: impl IntoIterator<Item = Vec<u8>>) -> Self {
        let (listener, responses) = (TcpListener::bind("127.0.0.1:0").unwrap(), Vec::from_iter(responses));
        let (port, requests) = (listener.local_addr().unwrap().port(), Arc::<Mutex<Vec<_>>>::default());
        let log = requests.clone();
        std::thread::spawn(move || {
            for (index, stream) in listener.incoming().enumerate() {
                let (mut stream, mut request) = (BufReader::new(stream.unwrap()), String::new());
                while stream.read_line(&mut request).unwrap() > 2 {}
                let length = request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
                stream.by_ref().take(length.unwrap_or(0)).read_to_string(&mut request).unwrap();
                log.lock().unwrap().push(request);
                // The client may hang up on a long response.
                let _ = stream.get_mut().write_all(&responses[index.min(responses.len() - 1)]);
            }
        });
        Self { url: format!("http://127.0.0.1:{port}"), port, requests }
    }

    fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

fn response(status: u16, header: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    [format!("HTTP/1.1 {status} X\r\nconnection: close\r\n{header}\r\n\r\n").as_bytes(), body.as_ref()].concat()
}

fn typed(kind: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    response(200, &format!("content-type: {kind}"), body)
}

/// What the model is told of its call.
async fn call(tool: Tool, policy: Policy, arguments: Value) -> Message {
    let model = ScriptedModel::new([Reply::call(tool.name(), arguments), Reply::say("done")]);
    let result = Runtime::builder(model).tool(tool).policy(policy).build().unwrap().run("go").await.unwrap();
    result.messages.into_iter().find(|message| message.role == Role::Tool).unwrap()
}

fn allow(rules: &str) -> Policy {
    Policy::default().allow(rules).unwrap()
}

async fn fetch(url: &str, policy: Policy) -> Message {
    call(crate::web_fetch(), policy, json!({"url": url})).await
}

#[track_caller]
fn assert_fails(message: &Message, part: &str) {
    assert!(message.is_error && message.content.contains(part), "expected an error with {part:?}: {message:?}");
}
