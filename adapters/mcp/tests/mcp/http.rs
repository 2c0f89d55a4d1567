use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

use rolecast_core::{Caller, ScriptedModel, SkillDefinition};
use serde_json::json;

use crate::kit::*;

/// Gives every request this status and body. Returns its URL, and the heads of the requests.
fn answering(status: String, body: &'static str) -> (String, Receiver<String>) {
    let (listener, (sender, heads)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten().map(BufReader::new) {
            let head: Vec<_> =
                stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            stream.read_exact(&mut vec![0; length.unwrap_or(0)]).unwrap();
            let _ = sender.send(head.join("\n"));
            let _ = write!(stream.get_mut(), "HTTP/1.1 {status}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        }
    });
    (url, heads)
}

#[tokio::test]
async fn headers_are_sent_and_their_variables_stay_out_of_errors() {
    let (url, heads) = answering("400 Bad Request".into(), concat!("bad key ", env!("CARGO_PKG_NAME")));
    let error =
        start_error(&server(json!({"url": url, "headers": {"Authorization": "Bearer ${CARGO_PKG_NAME}"}}))).await;
    holds(&heads.recv().unwrap(), &[&format!("authorization: Bearer {VARIABLE_VALUE}")]);
    holds(&error, &["400", "bad key [redacted]", &url]);
    let written_out = json!({"url": url, "headers": {"Authorization": format!("Bearer {VARIABLE_VALUE}")}});
    holds(&start_error(&server(written_out)).await, &["bad key [redacted]"]);
}

#[tokio::test]
async fn a_demand_for_authorization_names_the_remedy() {
    let (url, _) = answering("401 Unauthorized\r\nwww-authenticate: Bearer".into(), "");
    holds(&start_error(&server(json!({"url": url}))).await, &["token in its 'headers'"]);
}

#[tokio::test]
async fn an_error_shows_only_the_origin_of_a_url() {
    let (url, _) = answering("nonsense".into(), "");
    let error = start_error(&server(json!({"url": format!("{url}/s3cret?key=s3cret")}))).await;
    assert!(error.contains(&url) && !error.contains("s3cret"), "{error}");
}

#[tokio::test]
async fn headers_do_not_follow_a_redirect_to_another_origin() {
    let (other, heads) = answering("500 Oops".into(), "");
    let (url, _) = answering(format!("307 Moved\r\nlocation: {other}"), "");
    holds(&start_error(&server(json!({"url": url, "headers": {"X-Key": "k"}}))).await, &["307"]);
    assert!(heads.try_recv().is_err());
}

#[tokio::test]
async fn a_callers_values_stay_one_part_of_a_url() {
    let (url, heads) = answering("403 No".into(), "not with a%26b");
    let hook = server(json!({"url": url + "/users/${caller}/mcp?key=${credential:key}"})).into_hook();
    let skill = SkillDefinition::new("crm", "Uses the CRM.", "Work.").on_activate("login");
    let runtime = builder(ScriptedModel::new([])).skill(skill.clone()).hook("login", [skill], hook).build().unwrap();
    let run = runtime.run("Go.").skill("crm").caller(Caller::new("../é?").with_credential("key", "a&b"));
    holds(&run.await.unwrap_err().to_string(), &["not with [redacted]"]);
    holds(&heads.recv().unwrap(), &["POST /users/..%2F%C3%A9%3F/mcp?key=a%26b "]);
}

#[tokio::test]
async fn an_event_that_cannot_be_read_fails_its_request() {
    let event = "data: {\"jsonrpc\":\"2.0\",\"id\":0,\"result\":NaN}\n\n";
    let (url, _) = answering("200 OK\r\ncontent-type: text/event-stream".into(), event);
    holds(&start_error(&server(json!({"url": url}))).await, &["its answer cannot be read"]);
}

#[tokio::test]
async fn an_older_sse_server_gets_its_messages_at_its_own_origin_alone() {
    let event = "event: endpoint\ndata: http://127.0.0.1:1/inbox\n\n";
    let (url, heads) = answering("200 OK\r\ncontent-type: text/event-stream".into(), event);
    holds(&start_error(&server(json!({"type": "sse", "url": url}))).await, &["another origin"]);
    holds(&heads.recv().unwrap(), &["GET / "]);
}
