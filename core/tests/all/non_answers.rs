//! Replies that are no answer.

use crate::durable::Memory;
use crate::kit::*;

fn cut(reply: Reply) -> Reply {
    Reply { truncated: true, ..reply }
}

#[tokio::test]
async fn the_model_is_asked_again_and_a_resume_goes_on() {
    let leaked = Reply::say("I will look.\n<function=read>\n</function>\n</tool_call>\n");
    for (reply, tries, limit) in [
        (Reply::say(" \n"), 3, Limit::Answer),
        (leaked, 3, Limit::Answer),
        (Reply::say(r#"{"name": "read", "arguments": {}}"#), 3, Limit::Answer),
        (cut(call("look")), 3, Limit::Output),
        (cut(Reply::say("The first half")), 1, Limit::Output),
        (call("nonesuch"), 9, Limit::Repeats),
    ] {
        let ran = Log::default();
        let (model, seen) = script([("root", vec![reply; tries])]);
        let runtime = Runtime::builder(model).tool(tool("look", &ran)).journal(Memory::default()).build().unwrap();
        let stopped = runtime.run("go").id("r").finish().await.unwrap();
        assert_eq!((&stopped.ending, seen.all().len()), (&limit.into(), tries));
        assert_ne!(stopped.messages.last().unwrap().role, model::Role::User);
        assert_eq!(runtime.replay("r").finish().await.unwrap().ending, stopped.ending);

        let resumed = runtime.resume("r").await.unwrap();
        assert_eq!((resumed.content.as_str(), seen.all().len(), ran.all().len()), ("ok", tries + 1, 0));
        assert_eq!(runtime.replay("r").await.unwrap().messages, resumed.messages);
    }
}

#[tokio::test]
async fn an_answer_may_speak_of_calls() {
    for text in ["It prints `</tool_call>`", "```\n<tool_call>{}</tool_call>\n```", r#"{"name": "Ada", "age": 3}"#] {
        let runtime = Runtime::builder(ScriptedModel::new([Reply::say(text)])).build().unwrap();
        assert_eq!(runtime.run("go").await.unwrap().content, text);
    }
}

#[tokio::test]
async fn a_child_that_says_nothing_has_failed() {
    let (model, seen) = script([("root", vec![delegate("scout")]), ("scout", vec![Reply::say(""); 3])]);
    let result = Runtime::builder(model).build().unwrap().run("go").delegate(Delegate::to(skill("scout"))).await;
    assert_eq!(statuses(&result.unwrap()), [CallStatus::Error]);
    assert!(seen.last("root").results[0].contains("empty"));
}

#[tokio::test]
async fn a_typed_answer_may_follow_reasoning_and_is_never_rounded() {
    let replies = ["20000000000000000001", "<think>```json\n1\n``` or</think>\n```json\n9\n```"].map(Reply::say);
    let runtime = Runtime::builder(ScriptedModel::new(replies)).build().unwrap();
    let result = runtime.run("go").output_schema(json!({ "type": "integer" })).await.unwrap();
    assert_eq!(result.output, Some(json!(9)));
}

#[tokio::test]
async fn a_complaint_of_the_runs_own_check_gets_two_repairs_and_is_journaled() {
    let (model, seen) = script([("root", ["2", "x", "4", "6", "7"].map(Reply::say).into())]);
    let runtime = Runtime::builder(model).journal(Memory::default()).build().unwrap();
    let is_odd = async |number: Value| if number == 7 { Ok(()) } else { Err("it must be odd".into()) };
    let run = runtime.run("go").id("r").output_schema(json!({ "type": "integer" })).check_output(is_odd);
    let stopped = run.finish().await.unwrap();
    assert!(stopped.ending.to_string().contains("2 repairs: it must be odd"), "{}", stopped.ending);
    assert_eq!(seen.all().len(), 3);

    let resumed = runtime.resume("r").check_output(is_odd).await.unwrap();
    assert_eq!((resumed.output, seen.all().len()), (Some(json!(7)), 5));
    assert_eq!(runtime.replay("r").await.unwrap().messages, resumed.messages);
}

#[tokio::test]
async fn no_limit_lets_a_chain_overflow_the_stack() {
    let (model, seen) = script([("relay", vec![delegate("relay")])]);
    let limits = Limits { max_depth: 5000, max_spawns: 5000, max_calls: 9000, ..Limits::default() };
    let runtime = Runtime::builder(model).skill(skill("relay").delegates(["relay"])).limits(limits).build().unwrap();
    runtime.run("go").skill("relay").await.unwrap();
    assert_eq!(seen.all().len(), 2 * 101);
}

#[tokio::test]
async fn a_later_summary_is_given_the_earlier_one_whole() {
    let summary = format!("{} The vault is K-7.", "Noted. ".repeat(2000));
    let steps = Log::default();
    let (seen, first) = (Log::default(), summary.clone());
    let log = seen.clone();
    let model = ScriptedModel::from_async(move |request| {
        log.note(&request);
        steps.push(());
        std::future::ready(match request.messages.len() {
            _ if request.tools.is_empty() => Ok(Reply::say(&first)),
            _ if steps.all().len() > 30 => Ok(Reply::say("ok")),
            11.. => Err(model::ModelError::overflow("too long")),
            _ => Ok(Reply::call("look", json!({ "at": "x".repeat(20_000) }))),
        })
    });
    Runtime::builder(model).tool(tool("look", &Log::default())).build().unwrap().run("go").await.unwrap();
    let summaries: Vec<_> = seen.all().into_iter().filter(|seen| seen.tools.is_empty()).collect();
    assert_eq!(summaries[1].messages[0].content.matches(&summary).count(), 1);
}
