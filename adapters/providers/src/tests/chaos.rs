//! Delegating runs against a server that spoils a fifth of its replies.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::{StreamExt, stream};
use rolecast_core::{Ending, Runtime, SkillDefinition, Tool};
use serde_json::{Value, json};

use super::FORMATS;
use super::mock::{Answer, End, Server};

const RUNS: usize = 1000;

/// What stands between each `<tag:` and `>` of a request.
fn marked<'a>(body: &'a str, tag: &str) -> Vec<&'a str> {
    body.split(&format!("<{tag}:")).skip(1).filter_map(|rest| Some(rest.split_once('>')?.0)).collect()
}

/// The lead hands two orders to clerks and joins their receipts. It reads nothing but the request.
fn honest_reply(preset: &str, body: &str) -> Answer {
    match (&marked(body, "run")[..], &marked(body, "order")[..], &marked(body, "receipt")[..]) {
        ([run], _, []) => {
            let orders = ["a", "b"].map(|part| ("delegate_clerk", json!({"task": format!("<order:{run}{part}>")})));
            Answer::reply(preset, "Ordering.", &orders)
        }
        ([_], _, [a, b]) => Answer::say(preset, &format!("{a} + {b} €")),
        ([_], ..) => Answer::say(preset, "a clerk failed"),
        (_, [order], []) => Answer::reply(preset, "", &[("charge", json!({"order": order}))]),
        (.., receipts) => Answer::say(preset, &format!("<receipt:{}>", receipts.concat())),
    }
}

fn spoiled(mut answer: Answer, rng: &mut fastrand::Rng) -> Answer {
    match rng.u8(..20) {
        0 => {
            answer.chunks.iter_mut().for_each(|chunk| chunk.truncate(rng.usize(1..chunk.len())));
            Answer { end: if rng.bool() { End::Clean } else { End::Dropped }, ..answer }
        }
        1 if rng.u8(..16) == 0 => Answer { end: End::Stalled, ..Answer::stream([&answer.chunks[0][..20]]) },
        1 => Answer { delay: Duration::from_millis(rng.u64(1..40)), ..answer },
        2 => Answer::error(429, "slow down").header("retry-after-ms: 1"),
        3 => Answer::error(500, "broken"),
        _ => answer,
    }
}

/// How many of the runs ended right. It panics on a wrong one.
async fn right_runs(preset: &'static str, runs: usize) -> usize {
    let tries = Mutex::new(HashMap::<String, u32>::new());
    let server = Server::start(move |seen, _| {
        // The seed comes from the request and its try, so the order of arrival changes nothing.
        let mut seed = DefaultHasher::new();
        (&seen.body, tries.lock().unwrap().entry(seen.body.clone()).and_modify(|n| *n += 1).or_default())
            .hash(&mut seed);
        spoiled(honest_reply(preset, &seen.body), &mut fastrand::Rng::with_seed(seed.finish()))
    });
    let model = server.await.provider(preset).stall_timeout(Duration::from_secs(1)).connect().unwrap();
    let charged = Arc::new(Mutex::new(HashMap::<String, u32>::new()));
    let ledger = charged.clone();
    let charge = Tool::with_schema("charge", "Charges.", json!({"type": "object"}), move |arguments: Value| {
        let order = arguments["order"].as_str().unwrap_or("none");
        *ledger.lock().unwrap().entry(order.into()).or_default() += 1;
        std::future::ready(Ok(format!("<receipt:paid {order}>")))
    });
    let lead = SkillDefinition::new("lead", "Leads.", "Lead.").delegates(["clerk"]);
    let clerk = SkillDefinition::new("clerk", "Charges.", "Charge.").tools(["charge"]);
    let runtime = Runtime::builder(model).tool(charge).skills([lead, clerk]).build().unwrap();

    let run = async |n| {
        let result = runtime.run(format!("<run:{n}>")).skill("lead").finish().await.unwrap();
        match &result.ending {
            Ending::Failed { error, .. } => assert!(error.contains("gave no reply"), "{error}"),
            Ending::Done if result.content == "a clerk failed" => {
                let failed =
                    |message: &rolecast_core::Message| message.is_error && message.content.contains("gave no reply");
                assert!(result.messages.iter().any(failed), "{result:?}");
            }
            ending => assert_eq!((ending, &*result.content), (&Ending::Done, &*format!("paid {n}a + paid {n}b €"))),
        }
        usize::from(result.content.starts_with("paid"))
    };
    let right = stream::iter(0..runs).map(run).buffer_unordered(16).collect::<Vec<_>>().await.into_iter().sum();
    let charged = charged.lock().unwrap();
    let is_order =
        |order: &str| order.strip_suffix(['a', 'b']).is_some_and(|n| n.parse().is_ok_and(|n: usize| n < runs));
    assert!(
        charged.iter().all(|(order, times)| is_order(order) && *times == 1) && charged.len() >= right * 2,
        "{charged:?}"
    );
    right
}

#[tokio::test]
async fn runs_end_right_or_in_a_typed_failure() {
    let all = futures::future::join_all(FORMATS.map(|preset| right_runs(preset, RUNS / FORMATS.len())));
    let right: usize = tokio::time::timeout(Duration::from_secs(600), all).await.expect("a run hung").iter().sum();
    println!("{right} of {RUNS} runs were right, and the rest failed with a reason");
    // With only three tries some runs fail, so both endings are seen.
    assert!((RUNS * 9 / 10..RUNS).contains(&right), "{right}");
}
