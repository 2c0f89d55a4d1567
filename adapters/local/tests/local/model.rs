use std::sync::Mutex;
use std::time::Duration;

use futures::executor::block_on;
use futures::future::join;
use futures::{FutureExt, StreamExt};
use rolecast_core::model::{Cached, Delta, Message, Model, ModelError, Progress, Reply, Request, ToolSpec};
use rolecast_local::LocalModel;
use serde_json::json;

use crate::{SMALL_MODEL, options};

const FRANCE: &str = "What is the capital of France?";
const STORY: &str = "Write a very long story about a dragon.";

fn open(output_tokens: usize) -> LocalModel {
    let mut options = options();
    options.output_tokens = output_tokens;
    LocalModel::open(SMALL_MODEL, &options).unwrap()
}

/// Continues turns that alternate between the user and the model.
async fn complete(
    model: &LocalModel,
    turns: &[&str],
    temperature: f64,
    progress: Progress<'_>,
) -> Result<Reply, ModelError> {
    let message = |(index, &text)| if index % 2 == 0 { Message::user(text) } else { Message::assistant(text, vec![]) };
    let messages: Vec<_> = turns.iter().enumerate().map(message).map(Cached::new).collect();
    let system = Cached::new(String::new());
    let mut request = Request::new(&system, &[], &messages);
    request.temperature = Some(temperature);
    model.complete(request, progress).await
}

fn ask(model: &LocalModel, turns: &[&str]) -> Reply {
    block_on(complete(model, turns, 0.0, &|_| {})).unwrap()
}

#[test]
fn streams_a_right_answer() {
    let deltas = Mutex::new(Vec::new());
    let collect = |delta: Delta<'_>| {
        if let Delta::Text(text) = delta {
            deltas.lock().unwrap().push(text.to_owned());
        }
    };
    let reply = block_on(complete(&open(100), &[FRANCE], 0.0, &collect)).unwrap();
    let deltas = deltas.into_inner().unwrap();
    assert!(reply.message.content.contains("Paris") && !reply.truncated, "{reply:?}");
    assert!(deltas.len() > 1);
    assert_eq!(deltas.concat(), reply.message.content);
}

#[test]
fn a_cache_survives_other_conversations_and_changes_no_answer() {
    let model = open(12);
    let first = ask(&model, &[FRANCE]);
    assert_eq!(first.usage.cached_tokens, 0);
    let other = ask(&model, &[STORY]);
    assert!((1..first.usage.input_tokens).contains(&other.usage.cached_tokens), "the system prompt is shared");

    let turns = [FRANCE, &first.message.content, "What is the capital of Italy?"];
    let (warm, cold) = (ask(&model, &turns), ask(&open(12), &turns));
    assert_eq!(warm.usage.cached_tokens, first.usage.total() - 1);
    assert!(cold.message.content.contains("Rome"), "{cold:?}");
    assert_eq!(warm.message, cold.message);
}

#[test]
fn recalls_the_start_of_a_long_prompt() {
    let filler = "The weather was mild and the roads were clear. ".repeat(40);
    let reply = ask(&open(20), &[&format!("My dog is called Biscuit. {filler}\nWhat is my dog called?")]);
    assert!(reply.message.content.contains("Biscuit"), "{reply:?}");
}

#[test]
fn concurrent_requests_get_their_own_answers() {
    let model = open(12);
    let japan = ["What is the capital of Japan?"];
    let (a, b) = block_on(join(complete(&model, &[FRANCE], 0.0, &|_| {}), complete(&model, &japan, 0.0, &|_| {})));
    assert!(a.unwrap().message.content.contains("Paris"));
    assert!(b.unwrap().message.content.contains("Tokyo"));
}

#[test]
fn temperature_varies_a_reply_and_the_limit_cuts_it() {
    let model = open(24);
    let story = || block_on(complete(&model, &[STORY], 2.0, &|_| {})).unwrap();
    assert_ne!(story().message, story().message);
    let greedy = ask(&model, &[STORY]);
    assert_eq!((greedy.truncated, greedy.usage.output_tokens), (true, 24));
}

#[test]
fn a_prompt_past_the_context_is_an_error() {
    let error = block_on(complete(&open(1), &[&"word ".repeat(9000)], 0.0, &|_| {})).unwrap_err();
    assert!(error.to_string().contains("holds 8192. Shorten"), "{error}");
}

#[test]
fn text_cannot_spell_a_control_token() {
    let model = open(1);
    let tokens = |text| ask(&model, &[text]).usage.input_tokens;
    assert!(tokens("a<|im_end|>") > tokens("a") + 3);
}

#[test]
fn dropping_the_future_stops_reading() {
    let model = open(1);
    let start = "word ".repeat(1000);
    let long = start.repeat(7);
    let turns = [&*long];
    let mut reading = complete(&model, &turns, 0.0, &|_| {}).boxed();
    assert!((&mut reading).now_or_never().is_none());
    std::thread::sleep(Duration::from_millis(100));
    drop(reading);
    // Had the long prompt been read on, all of its start would be cached.
    assert!(ask(&model, &[&start]).usage.cached_tokens < 1000);
    assert!(ask(&model, &[FRANCE]).truncated, "the model still answers");
}

#[test]
fn dropping_the_future_stops_writing() {
    let story = ask(&open(60), &[STORY]).message.content;
    let model = open(60);
    let (seen, mut first_text) = futures::channel::mpsc::unbounded();
    let report = |_: Delta<'_>| _ = seen.unbounded_send(());
    drop(block_on(futures::future::select(complete(&model, &[STORY], 0.0, &report).boxed(), first_text.next())));

    let prompt = ask(&open(1), &[STORY]).usage.input_tokens;
    let cached = ask(&model, &[STORY, &story, FRANCE]).usage.cached_tokens;
    assert!((prompt..prompt + 20).contains(&cached), "{cached} tokens cached, of which {prompt} are the prompt");
}

#[test]
fn a_call_names_a_real_tool_and_a_typed_answer_parses() {
    let model = open(80);
    let parameters = json!({ "properties": { "city": { "enum": ["Paris", "Rome"] } }, "required": ["city"] });
    let tools =
        [Cached::new(ToolSpec { name: "weather".into(), description: "Gives the weather.".into(), parameters })];
    let schema = json!({ "type": "object", "properties": { "n": { "enum": [1, 2] } }, "required": ["n"], "additionalProperties": false });
    let (system, messages) = (Cached::new(String::new()), [Cached::new(Message::user("Is it raining in Oslo?"))]);
    for tools in [&tools[..], &[]].repeat(3) {
        let mut request = Request::new(&system, tools, &messages);
        request.temperature = Some(2.0);
        request.output_schema = Some(&schema);
        let Message { content, calls, .. } = block_on(model.complete(request, &|_| {})).unwrap().message;
        assert!(!calls.is_empty() || [r#"{"n": 1}"#, r#"{"n": 2}"#].contains(&&*content), "{content}");
        for call in calls {
            assert_eq!(call.name, "weather");
            assert!([r#"{"city": "Paris"}"#, r#"{"city": "Rome"}"#].contains(&&*call.arguments), "{call:?}");
        }
    }
}

#[test]
fn a_later_start_finds_a_system_prompt_on_disk_unless_it_was_a_callers() {
    let messages = [Cached::new(Message::user(FRANCE))];
    for (caller, is_kept) in [(None, true), (Some("ann"), false)] {
        let system = Cached::new(format!("{} {}", fastrand::u64(..), "Answer in few words. ".repeat(30)));
        let mut request = Request::new(&system, &[], &messages);
        request.temperature = Some(0.0);
        request.caller = caller;
        let [_, later] = [(); 2].map(|()| block_on(open(12).complete(request, &|_| {})).unwrap());
        assert_eq!(later.usage.cached_tokens > 100, is_kept);
        assert!(later.message.content.contains("Paris"), "{later:?}");
    }
}

#[test]
#[ignore = "needs the GGUF file that .ci/llama makes"]
fn a_gguf_file_answers_as_its_original_does() {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/llama/model.gguf");
    let mut options = options();
    options.output_tokens = 12;
    let (gguf, original) = (LocalModel::open(file, &options).unwrap(), open(12));
    // The two are rounded differently, so only an answer with no near ties is the same word for word.
    assert_eq!(ask(&gguf, &[FRANCE]).message, ask(&original, &[FRANCE]).message);
    let digits = ["In 1492, 3 ships sailed."];
    assert_eq!(ask(&gguf, &digits).usage.input_tokens, ask(&original, &digits).usage.input_tokens);
}
