//! Middleware, live, under replay and on workers.

use rolecast_core::middleware::{ModelStep, ToolResult, ToolStep};

use crate::durable::Memory;
use crate::kit::CallStatus::{Denied, Ok as Ran};
use crate::kit::*;
use crate::remote::engine::Engine;

/// Does one of each thing that middleware can do, and notes each call that it sees.
#[derive(Clone, Default)]
struct Editor(Log<String>);

impl Middleware for Editor {
    async fn before_model(&self, step: &mut ModelStep<'_>) -> Result<(), ToolError> {
        if step.frame.address.is_root() && step.request().step() == 0 {
            step.add_context("It is Monday.");
        }
        Ok(())
    }

    async fn after_model(&self, _: &ModelStep<'_>, reply: &mut Message) -> Result<(), ToolError> {
        reply.content = reply.content.replace("ok", "fine");
        Ok(())
    }

    async fn before_tool(&self, step: &mut ToolStep<'_>) -> Result<(), ToolError> {
        self.0.push(step.name.into());
        match (step.name, step.arguments["file_path"].as_str()) {
            ("pay", _) => return Err("not today".into()),
            ("write", Some("draft")) => step.arguments["file_path"] = "final".into(),
            ("write", _) => step.arguments["file_path"] = "closed".into(),
            _ => {
                step.arguments["task"] = "changed".into();
                step.add_context("Check it.");
            }
        }
        Ok(())
    }

    async fn after_tool(&self, _: &ToolStep<'_>, result: &mut ToolResult) -> Result<(), ToolError> {
        result.content = result.content.replace("fine", "FINE");
        Ok(())
    }
}

fn setup() -> (RuntimeBuilder, Log<Seen>, Log<String>) {
    let ran = Log::default();
    let replies = vec![call("pay"), file("write", "draft"), file("write", "open"), delegate("clerk")];
    let (model, seen) = script([("root", replies)]);
    let builder = Runtime::builder(model).tools([tool("pay", &ran), file_tool("write", &ran)]);
    (builder.policy(Policy::default().deny("write(closed)").unwrap()), seen, ran)
}

fn start(runtime: &Runtime) -> Run {
    runtime.run("go").id("r").delegate(Delegate::to(skill("clerk")))
}

#[tokio::test]
async fn it_refuses_adds_context_and_changes_arguments_and_results() {
    let (builder, seen, ran) = setup();
    let result = start(&builder.middleware(Editor::default()).build().unwrap()).await.unwrap();
    // The changed arguments are checked, so the second write is refused.
    assert_eq!(statuses(&result), [Denied, Ran, Denied, Ran]);
    assert_eq!(ran.all(), ["write(final)"]);
    assert_eq!(result.tool_calls[1].arguments["file_path"], "final");
    assert_eq!(seen.last("clerk").messages[0].content, "changed");
    let root = seen.last("root");
    assert_eq!(root.messages[1].content, "It is Monday.");
    assert_eq!(root.results[0], "Tool 'pay' is refused: not today");
    assert_eq!(root.results[3], "FINE\n\nCheck it.");
    assert_eq!(result.content, "fine");
}

#[tokio::test]
async fn a_replay_needs_none_and_a_resume_does() {
    let journal = Memory::default();
    let editor = Editor::default();
    let with = setup().0.middleware(editor.clone()).journal(journal.clone()).build().unwrap();
    let without = setup().0.journal(journal).build().unwrap();
    start(&with).limits(Limits { max_steps: 2, ..Limits::default() }).await.unwrap_err();
    assert!(without.resume("r").await.unwrap_err().to_string().contains("had middleware"));

    let live = with.resume("r").limits(Limits::default()).await.unwrap();
    assert_eq!(editor.0.all(), ["pay", "write", "write", "delegate_clerk"]);
    let replayed = without.replay("r").await.unwrap();
    assert_eq!((replayed.messages, replayed.tool_calls), (live.messages, live.tool_calls));
}

#[tokio::test]
async fn one_added_at_a_resume_leaves_finished_work_alone() {
    let journal = Memory::default();
    let first = start(&setup().0.journal(journal.clone()).build().unwrap()).await.unwrap();
    let editor = Editor::default();
    let resumed = setup().0.middleware(editor.clone()).journal(journal).build().unwrap().resume("r").await.unwrap();
    assert_eq!((resumed.messages, editor.0.all().len()), (first.messages, 0));
}

#[tokio::test]
async fn workers_run_it() {
    let worker = setup().0.middleware(Editor::default()).build().unwrap();
    let here = start(&worker).await.unwrap();
    let client = Runtime::builder(ScriptedModel::new([])).build().unwrap();
    let there = Engine::new(start(&client), &[&worker, &worker]).finish().await;
    assert_eq!((there.messages, there.tool_calls), (here.messages, here.tool_calls));

    let lacking = setup().0.build().unwrap();
    let refusal = Engine::new(start(&worker), &[&lacking]).try_finish().await.unwrap_err();
    assert!(refusal.to_string().contains("this worker has none"), "{refusal}");
}

#[tokio::test]
async fn a_panic_refuses() {
    struct Broken;

    impl Middleware for Broken {
        async fn before_model(&self, _: &mut ModelStep<'_>) -> Result<(), ToolError> {
            panic!("a bug")
        }
    }

    let (builder, seen, _) = setup();
    let error = start(&builder.middleware(Broken).build().unwrap()).await.unwrap_err();
    assert_eq!((error.kind(), seen.all().len()), (ErrorKind::Forbidden, 0));
}
