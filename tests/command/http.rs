//! `rolecast serve --http`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Child;
use std::sync::{Mutex, mpsc};

use crate::kit::*;
use crate::no_workspace;

const TOKEN: &str = "a-token-of-enough-length";

struct Server {
    child: Child,
    address: String,
}

impl Server {
    fn start(case: &Case, flags: &str) -> Self {
        let mut command = case.command(&format!("serve --http 127.0.0.1:0 MODEL {flags}"));
        let mut child = command.env("ROLECAST_TOKEN", TOKEN).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.as_mut().unwrap()).lines().map_while(Result::ok);
        let address = lines.find_map(|line| Some(line.split_once("http://")?.1.to_owned())).unwrap();
        Self { child, address }
    }

    /// `line` is the method and the path. HTTP/1.0 has no chunks, so a body is plain text.
    fn open(&self, line: &str, headers: &str, body: &Value) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let body = if body.is_null() { String::new() } else { body.to_string() };
        write!(stream, "{line} HTTP/1.0\r\n{headers}content-length: {}\r\n\r\n{body}", body.len()).unwrap();
        stream
    }

    fn text(&self, line: &str, headers: &str, body: Value) -> String {
        let mut text = String::new();
        self.open(line, &format!("authorization: Bearer {TOKEN}\r\n{headers}"), &body)
            .read_to_string(&mut text)
            .unwrap();
        text
    }

    fn ask(&self, line: &str, body: Value) -> (u16, Value) {
        let text = self.text(line, "", body);
        (text[9..12].parse().unwrap(), serde_json::from_str(text.split_once("\r\n\r\n").unwrap().1).unwrap_or_default())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}

fn lines<'a>(stream: &'a str, field: &str) -> Vec<&'a str> {
    stream.lines().filter_map(|line| line.strip_prefix(field)).collect()
}

#[test]
fn every_route_needs_the_token() {
    let case = Case::new();
    case.run("serve --http 127.0.0.1:0 MODEL").exits(2).says("ROLECAST_TOKEN");
    let server = Server::start(&case, "");
    let document = server.ask("GET /openapi.json", Value::Null).1;
    for (path, methods) in document["paths"].as_object().unwrap() {
        let line = format!(
            "{} {}",
            methods.as_object().unwrap().keys().next().unwrap().to_uppercase(),
            path.replace("{id}", "x")
        );
        for headers in ["", "authorization: Bearer wrong\r\n"] {
            let status = BufReader::new(server.open(&line, headers, &Value::Null)).lines().next().unwrap().unwrap();
            assert!(status.contains("401"), "{line}: {status}");
        }
        assert!(!server.text(&line, "", Value::Null).contains("no such route"), "{line}");
    }
}

#[test]
fn a_run_outlives_its_connection_takes_a_message_and_its_events_go_on_where_they_stopped() {
    let (release, released) = mpsc::channel();
    let released = Mutex::new(released);
    let case = Case::scripted(move |asked| {
        if asked.step == 0 {
            released.lock().unwrap().recv().unwrap();
            return call("ls", json!({}));
        }
        say(asked.texts("user").last().unwrap())
    });
    let server = Server::start(&case, "");
    let start = json!({ "prompt": "Go.", "options": { "runId": "r", "conversation": "c", "caller": { "id": "ann" } } });
    assert_eq!(server.ask("POST /v1/runs", start.clone()).0, 202);
    let stream = server.open("GET /v1/runs/r/events", &format!("authorization: Bearer {TOKEN}\r\n"), &Value::Null);
    let first =
        BufReader::new(stream).lines().find_map(|line| Some(line.unwrap().strip_prefix("id: ")?.to_owned())).unwrap();
    assert_eq!(
        (server.ask("POST /v1/runs", start).0, server.ask("GET /v1/runs/r", Value::Null).1["status"].as_str()),
        (409, Some("running"))
    );
    assert_eq!(server.ask("POST /v1/runs/r/messages", json!({ "message": "metric" })).0, 204);
    release.send(()).unwrap();

    let rest = server.text("GET /v1/runs/r/events", &format!("last-event-id: {first}\r\n"), Value::Null);
    assert!(
        lines(&rest, "id: ")[0].ends_with(".2") && lines(&rest, "data: ").pop().unwrap().contains("runEnded"),
        "{rest}"
    );
    assert_eq!(server.ask("GET /v1/runs/r", Value::Null).1["content"], "metric");
    assert_eq!(server.ask("GET /v1/conversations/c?caller=ann", Value::Null).1[0]["content"], "Go.");
    assert_eq!(server.ask("GET /v1/conversations/c?caller=bo", Value::Null).0, 403);
}

#[test]
fn another_process_answers_what_waits_and_a_repeated_answer_is_a_conflict() {
    let case = Case::calling(call("write", json!({ "file_path": "a", "content": "x" })));
    let [first, second] = [(); 2].map(|()| Server::start(&case, "--on-ask wait"));
    let waiting = first.ask("POST /v1/runs?wait=true", json!({ "prompt": "Go.", "options": { "runId": "r" } })).1;
    let answers = json!({ "answers": [{ "call": waiting["approval"]["call"], "decision": "once" }] });
    assert_eq!(second.ask("POST /v1/runs/r/resume?wait=true", answers.clone()).1["status"], "done");
    assert_eq!(first.ask("POST /v1/runs/r/resume", answers).1["error"]["kind"], "conflict");
    assert_eq!(
        (first.ask("GET /v1/runs/r", Value::Null).1["status"].as_str(), case.read("a")),
        (Some("done"), "x".into())
    );
}

#[test]
fn a_run_that_waits_is_cancelled_by_any_process() {
    let case = Case::calling(call("write", json!({ "file_path": "a", "content": "x" })));
    let [first, second] = [(); 2].map(|()| Server::start(&case, "--on-ask wait"));
    for (id, canceller) in [("own", &first), ("other", &second)] {
        let waiting = first.ask("POST /v1/runs?wait=true", json!({ "prompt": "Go.", "options": { "runId": id } })).1;
        assert_eq!(canceller.ask(&format!("POST /v1/runs/{id}/cancel"), Value::Null).1["status"], "cancelled");
        assert_eq!(first.ask(&format!("GET /v1/runs/{id}"), Value::Null).1["status"], "cancelled");
        let answers = json!({ "answers": [{ "call": waiting["approval"]["call"], "decision": "once" }] });
        assert_eq!(first.ask(&format!("POST /v1/runs/{id}/resume"), answers).1["error"]["kind"], "conflict");
    }
}

#[test]
fn a_callers_runs_are_read_listed_and_erased() {
    let case = Case::new();
    // This run has no workspace, and the server has one.
    let hello = json!({ "prompt": "Hello", "options": { "caller": { "id": "ann" } } });
    no_workspace::open(&case, json!({})).ask("run", hello);
    case.run("run MODEL --caller bob Hello").exits(0);
    let server = Server::start(&case, "");
    let ask = |line: &str| server.ask(line, Value::Null);
    let runs = ask("GET /v1/runs?caller=ann&limit=5").1;
    assert_eq!(runs.as_array().unwrap().len(), 1);
    let result = ask(&format!("GET /v1/runs/{}", runs[0]["runId"].as_str().unwrap())).1;
    assert_eq!([&result["status"], &result["content"]], ["done", "ok"]);
    assert_eq!(result["usage"], runs[0]["usage"]);

    let refused =
        [("DELETE /v1/runs", 400), ("GET /v1/runs?limit=x", 400), ("GET /v1/runs/%ff", 400), ("PUT /v1/runs", 405)];
    for (line, status) in refused {
        let answer = ask(line);
        assert_eq!((answer.0, answer.1["error"]["kind"].as_str()), (status, Some("invalid")), "{line}");
    }
    assert_eq!(ask("DELETE /v1/runs?caller=ann").1, json!({ "removed": 1 }));
    let left = ask("GET /v1/runs").1;
    assert_eq!((left.as_array().unwrap().len(), left[0]["caller"].as_str()), (1, Some("bob")));
}

#[test]
fn a_file_that_cannot_be_used_fails_only_its_own_turn() {
    let case = Case::new();
    case.skill("greeter", "allowed-tools: []");
    let server = Server::start(&case, "");
    let file = json!({ "filename": "a.docx", "file_data": "data:application/zip;base64,UEsDBAD/" });
    let upload = json!({ "role": "user", "content": [{ "type": "file", "file": file }] });
    let chat = |messages| server.ask("POST /v1/chat/completions", json!({ "model": "greeter", "messages": messages }));
    let refusal = chat(json!([upload])).1.to_string();
    assert!(refusal.contains("PDF or text file") && !refusal.contains("UTF-8"), "{refusal}");
    assert_eq!(chat(json!([upload, { "role": "user", "content": "Never mind." }])).0, 200);
    assert!(case.asked()[0].body.to_string().contains("a.docx"));
}

#[test]
fn a_skill_is_a_model() {
    let case = Case::new();
    case.skill("greeter", "allowed-tools: []");
    let server = Server::start(&case, "");
    assert!(server.ask("GET /v1/models", Value::Null).1["data"].to_string().contains("greeter"));
    assert_eq!(server.ask("GET /v1/models/greeter", Value::Null).1["id"], "greeter");
    assert_eq!(server.ask("GET /v1/models/nobody", Value::Null).0, 404);
    let file =
        json!({ "type": "file", "file": { "filename": "a.txt", "file_data": "data:text/plain;base64,aGVyb25z" } });
    let mut request = json!({ "model": "greeter", "temperature": 1, "messages": [
        { "role": "system", "content": "Be terse." },
        { "role": "user", "content": "Hi." },
        { "role": "assistant", "content": "Hello." },
        { "role": "user", "content": [{ "type": "text", "text": "Read this." }, file] },
    ] });
    let whole = server.text("POST /v1/chat/completions", "", request.clone());
    assert!(whole.contains("rolecast-ignored: temperature") && whole.contains(r#""content":"ok""#), "{whole}");
    let sent = case.asked()[0].body.to_string();
    assert!(["Be terse.", "Hello.", "herons", "Read this."].iter().all(|text| sent.contains(text)), "{sent}");

    request["stream"] = true.into();
    let streamed = server.text("POST /v1/chat/completions", "", request.clone());
    let chunks = lines(&streamed, "data: ");
    assert!(
        chunks[1].contains(r#""content":"ok""#) && chunks[2].contains("stop") && chunks[3] == "[DONE]",
        "{streamed}"
    );
    request["model"] = ".agents/skills/greeter".into();
    assert_eq!(server.ask("POST /v1/chat/completions", request).0, 404);
}

mod postgres {
    use super::*;

    #[test]
    #[ignore = "needs a PostgreSQL server: run .ci/postgres"]
    fn any_replica_follows_steers_and_cancels_a_run() {
        let (release, released) = mpsc::channel::<()>();
        let released = Mutex::new(released);
        let case = Case::scripted(move |asked| {
            if asked.texts("user").len() == 1 {
                let _ = released.lock().unwrap().recv();
            }
            say(asked.texts("user").last().unwrap())
        });
        let journal = format!("--journal {}/postgres?sslmode=disable", std::env::var("POSTGRES_URL").unwrap());
        let (holder, other) = (Server::start(&case, &journal), Server::start(&case, &journal));
        let start = |id: &str| {
            let run = json!({ "prompt": "Go.", "options": { "runId": id, "caller": { "id": "ann" } } });
            assert_eq!(holder.ask("POST /v1/runs", run).0, 202);
        };

        start("steered");
        assert_eq!(other.ask("GET /v1/runs/steered", Value::Null).1["status"], "running");
        let authorized = format!("authorization: Bearer {TOKEN}\r\n");
        let mut stream = BufReader::new(other.open("GET /v1/runs/steered/events", &authorized, &Value::Null));
        let mut followed = String::new();
        while !followed.contains("modelAsked") {
            stream.read_line(&mut followed).unwrap();
        }
        assert_eq!(other.ask("POST /v1/runs/steered/messages", json!({ "message": "In French." })).0, 204);
        release.send(()).unwrap();
        stream.read_to_string(&mut followed).unwrap();
        let own = holder.text("GET /v1/runs/steered/events", "", Value::Null);
        assert_eq!(
            (lines(&followed, "id: "), lines(&followed, "data: ")),
            (lines(&own, "id: "), lines(&own, "data: "))
        );
        assert_eq!(other.ask("GET /v1/runs/steered", Value::Null).1["content"], "In French.");

        start("cancelled");
        for server in [&holder, &other] {
            assert_eq!(server.ask("POST /v1/runs/cancelled/cancel?caller=bob", Value::Null).0, 403);
        }
        assert_eq!(other.ask("POST /v1/runs/cancelled/cancel", Value::Null).1["status"], "cancelled");
    }
}

#[test]
fn skills_are_served_at_mcp() {
    let case = Case::new();
    case.skill("helper", "");
    let server = Server::start(&case, "");
    let headers = "host: agents.example.com\r\ncontent-type: application/json\r\n\
        accept: application/json, text/event-stream\r\n\
        mcp-protocol-version: 2026-07-28\r\nmcp-method: tools/call\r\nmcp-name: helper\r\n";
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let params = json!({ "name": "helper", "arguments": { "task": "Go" }, "_meta": meta });
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    let answer = server.text("POST /mcp", headers, call.clone());
    assert!(answer.contains(r#""text":"ok""#), "{answer}");
    let foreign = server.text("POST /mcp", &format!("{headers}origin: https://other.example\r\n"), call.clone());
    assert_eq!(&foreign[9..12], "403");
    assert_eq!(server.ask("POST /mcp?caller=ann", call).0, 400);
    assert_eq!(case.asked().len(), 1);
}
