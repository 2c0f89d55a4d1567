//! A JSON-RPC client of `rolecast serve` or `rolecast mcp`.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use crate::kit::*;

pub struct Client {
    pub child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Client {
    pub fn start(case: &Case) -> Self {
        Self::spawn(case, "serve MODEL")
    }

    pub fn spawn(case: &Case, line: &str) -> Self {
        Self::of(&mut case.command(line))
    }

    pub fn of(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
        Self { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    /// A session with one host tool, in the case's workspace unless `params` names another.
    pub fn open(case: &Case, mut params: Value) -> Self {
        let mut client = Self::spawn(case, "serve MODEL --workspace .");
        params["protocol"] = 1.into();
        params["tools"] = json!([{ "name": "host", "description": "A host tool.", "parameters": {} }]);
        assert_eq!(client.ask("open", params)["result"]["protocol"], 1);
        client
    }

    pub fn write(&mut self, line: impl AsRef<[u8]>) {
        self.child.stdin.as_mut().unwrap().write_all(&[line.as_ref(), b"\n"].concat()).unwrap();
    }

    pub fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.write(message.to_string());
    }

    pub fn next(&mut self) -> Value {
        serde_json::from_str(&self.lines.next().unwrap().unwrap()).unwrap()
    }

    /// Makes a request, and gives the next message.
    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({ "id": method, "method": method, "params": params }));
        self.next()
    }

    #[track_caller]
    pub fn refuses(&mut self, method: &str, params: Value, text: &str) {
        let answer = self.ask(method, params);
        assert!(answer["error"]["message"].as_str().is_some_and(|message| message.contains(text)), "{answer}");
    }
}
