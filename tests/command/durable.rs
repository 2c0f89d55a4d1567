use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::time::{Duration, Instant};

use crate::kit::*;

/// A lead with two workers, each of which adds three marks to a file.
fn team(before_reply: impl Fn(&Asked) -> Option<Value> + Send + Sync + 'static) -> Case {
    let case = Case::scripted(move |asked| {
        before_reply(asked).unwrap_or_else(|| match (asked.role.as_str(), asked.step) {
            ("lead", 0) => calls(&["a", "b"].map(|task| ("delegate_worker", json!({ "task": task })))),
            ("worker", step @ 0..3) => call("edit", json!({ "file_path": "tally", "old_string": "$", "new_string": format!("{}{step} $", asked.texts("user")[0]) })),
            (role, _) => say(&format!("{role} done")),
        })
    });
    case.file("tally", "$").skill("lead", "delegates: [worker]").skill("worker", "allowed-tools: edit");
    case
}

fn latest(case: &Case) -> Option<(String, String)> {
    let run = &case.run("runs --json").exits(0).json()[0];
    Some((run["runId"].as_str()?.into(), run["status"].as_str()?.into()))
}

#[test]
fn a_run_that_is_at_work_cannot_be_taken_and_an_interrupted_one_can() {
    let (reached, first) = (Arc::new(Barrier::new(2)), AtomicBool::new(true));
    let signal = reached.clone();
    let case = team(move |asked| {
        if asked.role == "lead" && asked.step == 1 && first.swap(false, SeqCst) {
            signal.wait();
            std::thread::park();
        }
        None
    });
    let child = case.command("run MODEL --json --skill lead --allow edit Go").spawn().unwrap();
    reached.wait();
    let (id, status) = latest(&case).unwrap();
    case.run(&format!("resume {id}")).exits(2).says("at work");
    std::process::Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap();
    assert_eq!((status.as_str(), &Outcome::of(child).exits(130).json()["status"]), ("running", &json!("cancelled")));

    std::fs::remove_dir_all(case.workspace.join(".agents")).unwrap();
    let resumed =
        Outcome::of(case.command(&format!("resume {} --json", &id[..6])).current_dir(&case.home).spawn().unwrap())
            .exits(0)
            .json();
    assert_eq!((&resumed["content"], case.asked().len()), (&json!("lead done"), 11));
    assert_eq!(case.run(&format!("replay {id} --json")).json()["toolCalls"], resumed["toolCalls"]);
    case.run("runs --prune 0s").says("Removed 1 runs");
}

#[test]
fn a_waiting_run_takes_one_answer_a_process_and_a_new_deny_holds() {
    let case = team(|_| None);
    let waiting = case.run("run MODEL --json --skill lead --on-ask wait Go").exits(4).says("--approve").json();
    let (id, first) =
        (waiting["runId"].as_str().unwrap(), waiting["approval"]["arguments"]["new_string"].as_str().unwrap());
    case.run(&format!("resume {id} --approve")).exits(4);
    let call = case.run(&format!("resume {id} --refuse --json")).exits(4).json()["approval"]["call"].clone();
    case.file("rolecast.toml", "deny = ['edit']").run(&format!("resume {id} --approve={call}")).exits(0);
    assert_eq!(case.read("tally"), first);
}

#[test]
fn a_run_goes_on_after_an_outage_and_past_a_limit() {
    let down = Arc::new(AtomicBool::new(true));
    let outage = down.clone();
    let case = team(move |asked| (outage.load(SeqCst) && asked.step > 0).then(|| json!({ "status": 402 })));
    case.run("run MODEL --skill lead --allow edit --max-calls 6 Go").exits(1).says("rolecast resume");
    down.store(false, SeqCst);
    let (id, _) = latest(&case).unwrap();
    case.run(&format!("resume {id}")).exits(3).says("max-calls");
    assert_eq!(case.run(&format!("resume {id} --max-calls 10 --json")).exits(0).statuses(), ["ok"; 8].join(" "));
    assert_eq!(case.read("tally").len(), 6 * 3 + 1);
}

/// `ROLECAST_KILLS=200 cargo quick killed` runs it at length.
#[test]
fn a_run_killed_at_random_moments_ends_as_an_unbroken_one_does() {
    let wanted: u32 = std::env::var("ROLECAST_KILLS").map_or(15, |kills| kills.parse().unwrap());
    let (mut rng, mut kills, mut doubts) = (fastrand::Rng::with_seed(1), 0, 0);
    while kills < wanted {
        let case = team(|_| None);
        let (mut line, mut kills_here) = ("run MODEL --json --skill lead --allow edit Go".to_owned(), 0);
        let result = loop {
            // Each kill comes a random time after a random request, so it falls inside the run on any machine.
            let (target, deadline) = (case.asked().len() + rng.usize(1..5), Instant::now() + Duration::from_secs(60));
            let mut child = case.command(&line).spawn().unwrap();
            while case.asked().len() < target && child.try_wait().unwrap().is_none() && Instant::now() < deadline {
                std::thread::sleep(Duration::from_micros(200));
            }
            std::thread::sleep(Duration::from_micros(rng.u64(..4000)));
            child.kill().unwrap();
            let outcome = Outcome::of(child);
            if outcome.code != -1 {
                break outcome.exits(0);
            }
            (kills_here, line) = (kills_here + 1, format!("resume {} --json", latest(&case).unwrap().0));
        };
        let (asked, tally) = (case.asked(), case.read("tally"));
        let in_doubt = |worker: &str, step: usize| {
            asked.iter().any(|a| {
                a.texts("user") == [worker] && a.texts("tool").get(step).is_some_and(|text| text.contains("unknown"))
            })
        };
        for (worker, step) in ["a", "b"].into_iter().flat_map(|worker| (0..3).map(move |step| (worker, step))) {
            let times = tally.matches(&format!("{worker}{step}")).count();
            assert!(times == 1 || (times == 0 && in_doubt(worker, step)), "{worker}{step} in {tally}");
            doubts += usize::from(in_doubt(worker, step));
        }
        // A request is made again only if it was under way at a kill, so none follows a later one of its frame.
        for task in ["Go", "a", "b"] {
            assert!(asked.iter().filter(|asked| asked.texts("user") == [task]).map(|asked| asked.step).is_sorted());
        }
        assert!(asked.len() <= 10 + 2 * kills_here as usize);
        assert_eq!(
            (&result.json()["content"], &result.json()["usage"]["inputTokens"]),
            (&json!("lead done"), &json!(100))
        );
        kills += kills_here;
    }
    println!("{kills} kills, {doubts} calls in doubt");
}

#[test]
fn view_writes_a_page_in_which_markup_stays_text() {
    let case = Case::scripted(|_| say("</script><i>leaning</i>"));
    let id = case.run("run MODEL --json Go").json()["runId"].as_str().unwrap().to_owned();
    let page = case.read(case.run(&format!("view {id}")).exits(0).stdout.trim());
    assert!(page.contains("leaning") && !page.contains("<i>leaning"));
}

#[test]
fn a_page_is_closed_to_tools_and_goes_with_its_run() {
    let case = Case::new();
    let id = case.run("run MODEL --json --caller ann Go").json()["runId"].clone();
    let page = case.run(&format!("view {id} --json")).json()["path"].clone();
    let read = format!("tool read '{}' --json --allow '*' --add-dir ../home", json!({ "file_path": page }));
    case.run(&read).prints("closed to every tool");
    case.run("runs --forget --caller ann").exits(0);
    assert_eq!(case.read(page.as_str().unwrap()), "");
}

#[test]
fn flags_given_to_one_resume_hold_for_the_next() {
    let case = team(|_| None);
    let id = case.run("run MODEL --json --skill lead --allow edit --max-calls 1 Go").exits(3).json()["runId"].clone();
    case.run(&format!("resume {id} --deny edit --max-calls 3")).exits(3).says("--max-calls N");
    case.run(&format!("resume {id} --max-calls 99")).exits(0);
    assert_eq!(case.read("tally"), "$");
}
