//! Compaction and typed answers.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use rolecast_core::model::{BoxFuture, ModelError, Progress, Role};

use crate::kit::*;

const WINDOW: usize = 3000;

/// Counts a token for three bytes. It loads a skill, fetches 30 pages, and is done.
struct Small {
    tells_window: bool,
    fetched: AtomicUsize,
    overflows: Log<()>,
    seen: Log<Seen>,
}

impl Model for Small {
    fn name(&self) -> &str {
        "small"
    }

    fn context_window(&self) -> Option<u64> {
        self.tells_window.then_some(WINDOW as u64)
    }

    fn complete<'a>(&'a self, request: Request<'a>, _: Progress<'a>) -> BoxFuture<'a, Result<Reply, ModelError>> {
        let size =
            (request.system.len() + request.messages.iter().map(|message| message.content.len()).sum::<usize>()) / 3;
        if size > WINDOW {
            self.overflows.push(());
            return Box::pin(async { Err(ModelError::overflow("too long")) });
        }
        self.seen.note(&request);
        let reply = match (request.tools.len(), self.fetched.fetch_add(usize::from(!request.tools.is_empty()), SeqCst))
        {
            (0, _) => Reply::say("pages so far"),
            (_, 0) => Reply::call("load_skill", json!({ "name": "pdf" })),
            (_, 1..=30) => call("page"),
            _ => Reply::say("done"),
        };
        Box::pin(async move { Ok(Reply { usage: Usage::new(size as u64, 1), ..reply }) })
    }
}

#[tokio::test]
async fn compaction_keeps_the_task_and_skills_and_whole_exchanges() {
    for (tells_window, page_bytes) in [(true, 900), (false, 900), (false, 50_000)] {
        let (overflows, seen) = (Log::default(), Log::default());
        let model =
            Small { tells_window, fetched: AtomicUsize::new(0), overflows: overflows.clone(), seen: seen.clone() };
        let page =
            Tool::with_schema("page", "Fetches.", json!({}), move |_: Value| async move { Ok("x".repeat(page_bytes)) });
        let limits = Limits { max_steps: 100, ..Limits::default() };
        let runtime =
            Runtime::builder(model).tool(page).skills([skill("pdf"), skill("lead")]).limits(limits).build().unwrap();
        assert_eq!(runtime.run("The task.").skill("lead").await.unwrap().content, "done");
        assert_eq!(overflows.all().is_empty(), tells_window);
        let requests = seen.of("lead");
        assert!(requests.last().unwrap().messages[0].content.ends_with("pages so far"));
        for Seen { system, messages, .. } in &requests[1..] {
            assert!(*system == requests[0].system && messages[0].content.starts_with("The task."));
            assert_eq!(messages.iter().filter(|message| message.content.contains("ROLE:pdf ")).count(), 1);
            let (asked, answered) = (
                messages.iter().flat_map(|m| &m.calls).count(),
                messages.iter().filter(|m| m.role == Role::Tool).count(),
            );
            assert!(asked == answered && asked > 0, "the last results are kept for the model to read");
        }
    }
}

#[tokio::test]
async fn a_skill_loaded_in_an_earlier_turn_survives_and_a_blank_summary_is_not_taken() {
    for (summary, ending) in [("so far", Ending::Done), (" ", Limit::Context.into())] {
        let model = ScriptedModel::from_async(move |request| {
            std::future::ready(match (request.tools.len(), request.messages.len(), request.messages[0].content.len()) {
                (0, ..) => Ok(Reply::say(summary)),
                (_, 1, 3) => Ok(Reply::call("load_skill", json!({ "name": "pdf" }))),
                (_, 1, _) => Ok(Reply::say(&request.messages[0].content)),
                (_, 3, _) if request.results().len() == 1 => Ok(Reply::say("long ".repeat(99))),
                _ => Err(ModelError::overflow("too long")),
            })
        });
        let runtime = Runtime::builder(model).skill(skill("pdf")).build().unwrap();
        let first = runtime.run("One").await.unwrap();
        let second = runtime.run("Two").history(first.messages).finish().await.unwrap();
        assert_eq!((second.content.contains("ROLE:pdf"), &second.ending), (ending == Ending::Done, &ending));
    }
}

#[tokio::test]
async fn a_task_that_cannot_fit_is_a_limit() {
    let model =
        Small { tells_window: false, fetched: AtomicUsize::new(0), overflows: Log::default(), seen: Log::default() };
    let result = Runtime::builder(model).build().unwrap().run("x".repeat(WINDOW * 4)).finish().await.unwrap();
    assert_eq!(result.ending, Ending::Limit { limit: Limit::Context });
}

#[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
struct Grade {
    score: u8,
}

#[tokio::test]
async fn a_typed_answer_is_repaired_a_bounded_number_of_times() {
    let answers = ["nine", r#"{"score": "high"}"#, "Here:\n```json\n{\"score\": 9}\n```"];
    let (model, seen) = script([("root", answers.map(Reply::say).to_vec())]);
    assert_eq!(
        Runtime::builder(model).build().unwrap().run("Grade.").typed::<Grade>().await.unwrap(),
        Grade { score: 9 }
    );
    assert!(seen.last("root").messages[4].content.contains("/score"));

    let (model, seen) = script([]);
    let error = Runtime::builder(model).build().unwrap().run("Grade.").typed::<Grade>().await.unwrap_err();
    assert!(error.to_string().contains("output schema") && seen.all().len() == 3);
}
