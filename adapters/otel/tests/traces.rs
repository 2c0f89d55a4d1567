//! Spans of scripted runs, on a tracer of the application's and through a collector on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::{Arc, Mutex, mpsc};

use futures::{FutureExt, future::join_all};
use opentelemetry::trace::{FutureExt as _, TraceContextExt, Tracer, TracerProvider};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use prost::Message;
use rolecast_core::model::{ModelError, Reply};
use rolecast_core::{Event, Runtime, ScriptedModel, SkillDefinition, Tool, Usage};
use rolecast_otel::Traces;
use serde_json::{Value, json};

/// A root whose worker makes a batch of two calls, one of them refused. The prompts `hang` and `fail` do so.
fn runtime(observer: impl Fn(&Event) + Send + Sync + 'static) -> Runtime {
    let model = ScriptedModel::from_async(|request| {
        let prompt = request.messages[0].content.clone();
        let calls = json!([{ "tool": "look", "args": { "for": "SECRET" } }, { "tool": "risk" }]);
        let reply = match (&*prompt, request.step()) {
            ("SECRET part", 0) => Reply::call("batch", json!({ "invocations": calls })),
            (_, 0) => Reply::call("task", json!({ "prompt": "SECRET part", "agent": "worker" })),
            _ => Reply::say("SECRET answer"),
        };
        async move {
            tokio::task::yield_now().await;
            match &*prompt {
                "hang" => std::future::pending().await,
                "fail" => Err(ModelError::new("SECRET failure")),
                _ => Ok(Reply { usage: Usage::new(10, 2), ..reply }),
            }
        }
    });
    let tool = |name| Tool::with_schema(name, "", json!({}), async |_: Value| Ok("SECRET result"));
    let builder = Runtime::builder(model).tools([tool("look"), tool("risk").needs_confirmation()]);
    builder.skill(SkillDefinition::new("worker", "Works.", "Work.")).observer(observer).build().unwrap()
}

#[derive(Clone, Debug, Default)]
struct Spans(Arc<Mutex<Vec<SpanData>>>);

impl SpanExporter for Spans {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        self.0.lock().unwrap().extend(batch);
        Ok(())
    }
}

impl Spans {
    fn tracer(&self) -> opentelemetry_sdk::trace::SdkTracer {
        SdkTracerProvider::builder().with_simple_exporter(self.clone()).build().tracer("app")
    }

    fn runtime(&self, content: bool) -> Runtime {
        runtime(Traces::new(self.tracer()).capture_content(content).observer())
    }

    /// `parent > name`, and the value of `key`, for each span that has that key.
    fn with(&self, key: &str) -> Vec<String> {
        let spans = self.0.lock().unwrap();
        let line = |span: &SpanData| {
            let value = &span.attributes.iter().find(|attribute| attribute.key.as_str() == key)?.value;
            let parent = spans.iter().find(|parent| parent.span_context.span_id() == span.parent_span_id);
            Some(format!("{} > {}: {value}", parent.map_or("", |parent| &parent.name), span.name))
        };
        spans.iter().filter_map(line).collect()
    }
}

#[tokio::test]
async fn spans_nest_as_the_tree_does_under_the_applications_own() {
    let spans = Spans::default();
    let request = opentelemetry::Context::new().with_span(spans.tracer().start("request"));
    spans.runtime(false).run("SECRET").finish().with_context(request).await.unwrap();
    assert_eq!(
        spans.with("gen_ai.tool.call.id"),
        [
            "execute_tool batch > execute_tool look: 0/1/1.1",
            "execute_tool batch > execute_tool risk: 0/1/1.2",
            "invoke_agent worker > execute_tool batch: 0/1/1",
            "invoke_agent root > execute_tool task: 0/1",
        ]
    );
    assert_eq!(
        spans.with("gen_ai.usage.input_tokens"),
        [
            "invoke_agent root > chat scripted: 10",
            "invoke_agent worker > chat scripted: 10",
            "invoke_agent worker > chat scripted: 10",
            "execute_tool task > invoke_agent worker: 20",
            "invoke_agent root > chat scripted: 10",
            "request > invoke_agent root: 20",
        ]
    );
    assert_eq!(spans.with("error.type")[0], "execute_tool batch > execute_tool risk: permission_denied");
}

#[tokio::test]
async fn content_is_there_only_when_asked_for() {
    for content in [false, true] {
        let spans = Spans::default();
        join_all(["SECRET", "fail"].map(|prompt| spans.runtime(content).run(prompt).finish())).await;
        let all = format!("{spans:?}");
        assert_eq!(all.contains("SECRET"), content);
        assert!(
            ["part", "answer", "result", "failure"].iter().all(|of| all.contains(&format!("SECRET {of}")) == content)
        );
        assert!(spans.with("error.type").contains(&"invoke_agent root > chat scripted: failed".into()));
    }
}

#[tokio::test]
async fn concurrent_runs_and_lone_calls_each_have_their_own_trace() {
    let spans = Spans::default();
    let runtime = spans.runtime(false);
    join_all((0..100).flat_map(|_| [runtime.run("go").finish(), runtime.call("look", json!({})).finish()])).await;
    let mut traces: Vec<_> =
        spans.0.lock().unwrap().iter().map(|span| span.span_context.trace_id().to_bytes()).collect();
    traces.sort();
    let mut sizes: Vec<_> = traces.chunk_by(PartialEq::eq).map(<[_]>::len).collect();
    sizes.sort();
    assert_eq!(sizes, [[1; 100], [10; 100]].concat());
}

#[tokio::test]
async fn what_dropped_runs_leave_is_bounded() {
    let spans = Spans::default();
    let runtime = spans.runtime(false);
    for id in [0, 0].into_iter().chain(1..=16_384) {
        assert!(runtime.run("hang").id(id.to_string()).finish().now_or_never().is_none());
    }
    // Run 0 was given up when its id came again, and once more to make room.
    let abandoned = ["invoke_agent root > chat scripted: abandoned", " > invoke_agent root: abandoned"];
    assert_eq!(spans.with("error.type"), abandoned.repeat(2));
}

/// The tests below start this in a process of its own, since they set environment variables.
#[tokio::test]
#[ignore = "other tests run it"]
async fn program() {
    let exporter = match rolecast_otel::from_env() {
        Ok(Some(exporter)) => exporter,
        other => return println!("off: {:?}", other.err()),
    };
    let runtime = runtime(exporter.observer());
    runtime.run("SECRET").await.unwrap();
    runtime.run("hang").finish().now_or_never();
    println!("finished: {:?}", exporter.finish());
}

fn program_with(variables: &[(&str, &str)]) -> String {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["program", "--exact", "--ignored", "--nocapture"]).env_clear();
    let output = command.envs(variables.iter().map(|(name, value)| (format!("OTEL_{name}"), value))).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

/// Takes one request, and gives its head and its body.
fn collect(listener: TcpListener) -> (String, Vec<u8>) {
    let (mut stream, mut head) = (BufReader::new(listener.accept().unwrap().0), String::new());
    while stream.read_line(&mut head).unwrap() > 2 {}
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    let mut body = vec![0; length.parse().unwrap()];
    stream.read_exact(&mut body).unwrap();
    stream.get_mut().write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").unwrap();
    (head, body)
}

#[test]
fn a_collector_gets_every_span_before_exit() {
    for (capture, service) in [("", ""), ("SPAN_ONLY", "shop")] {
        let ((listener, url), (sender, received)) = (listen(), mpsc::channel());
        std::thread::spawn(move || sender.send(collect(listener)));
        let printed = program_with(&[
            ("EXPORTER_OTLP_ENDPOINT", &url),
            ("EXPORTER_OTLP_HEADERS", "x-team=a"),
            ("INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", capture),
            ("SERVICE_NAME", service),
        ]);
        assert!(printed.contains("finished"), "{printed}");
        let (head, body) = received.recv_timeout(std::time::Duration::from_secs(30)).unwrap();
        assert!(head.starts_with("POST /v1/traces ") && head.contains("x-team: a"), "{head}");
        let sent = ExportTraceServiceRequest::decode(&*body).unwrap().resource_spans.remove(0);
        assert_eq!(sent.scope_spans[0].spans.len(), 12);
        assert!(format!("{:?}", sent.resource).contains(if service.is_empty() { "\"rolecast\"" } else { service }));
        assert_eq!(format!("{sent:?}").contains("SECRET"), !capture.is_empty());
    }
}

#[test]
fn a_collector_that_never_answers_is_given_up() {
    let (_listener, url) = listen();
    let printed = program_with(&[("EXPORTER_OTLP_TRACES_ENDPOINT", &url), ("EXPORTER_OTLP_TIMEOUT", "9999999")]);
    assert!(printed.contains("traces may be lost"), "{printed}");
}

#[test]
fn a_collector_that_is_down_is_reported() {
    let (listener, url) = listen();
    drop(listener);
    let printed = program_with(&[("EXPORTER_OTLP_TRACES_ENDPOINT", &url)]);
    assert!(printed.contains("traces may be lost"), "{printed}");
}

#[test]
fn it_is_off_unless_set_up_and_refuses_what_cannot_work() {
    let (_listener, url) = listen();
    let endpoint = ("EXPORTER_OTLP_ENDPOINT", &*url);
    for (variables, printed) in [
        (&[][..], "off: None"),
        (&[(endpoint.0, "")], "off: None"),
        (&[endpoint, ("SDK_DISABLED", "True")], "off: None"),
        (&[endpoint, ("TRACES_EXPORTER", "none")], "off: None"),
        (&[endpoint, ("EXPORTER_OTLP_PROTOCOL", "grpc")], "http/protobuf"),
        (&[(endpoint.0, &url["http://".len()..])], "to a URL"),
    ] {
        assert!(program_with(variables).contains(printed), "{variables:?}");
    }
}
