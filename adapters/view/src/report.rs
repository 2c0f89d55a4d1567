use rolecast_core::journal::Record;
use rolecast_core::{CallStatus, Ending, Pending, RunResult, Usage};
use serde::Serialize;
use serde_json::json;

use crate::times::{self, Pause};
use crate::tree::{Kind, Row, Tree};

/// All that the page shows. `Run` in `page/run.js` is its JSON form.
#[derive(Serialize)]
pub struct Report {
    id: String,
    started: u64,
    after: Option<String>,
    calls: usize,
    usage: Usage,
    waiting: Vec<WaitingCall>,
    pauses: Vec<Pause>,
    rows: Vec<Row>,
    diff: String,
}

#[derive(Serialize)]
struct WaitingCall {
    /// The address of its row.
    call: String,
    /// Why it needs approval. It is empty for a question.
    reasons: Vec<String>,
    preview: Option<String>,
}

impl Report {
    pub fn new(mut tree: Tree, skill: &str, result: RunResult, records: &[Record], diff: &str) -> Self {
        let RunResult { run_id, ending, content, usage, tool_calls, waiting, .. } = result;
        tree.rows[0].name = skill.into();
        tree.rows[0].end(&ending, content);
        add_refused_spawns(&mut tree, records);
        if ending != Ending::Done {
            mark_stopped(&mut tree.rows, &ending, records.last().and_then(Record::end).is_some());
        }
        let first = records.first();
        Self {
            id: run_id,
            started: first.map_or(0, |first| first.span().from),
            after: first.and_then(|first| Some(first.start()?.after?.into())),
            calls: tool_calls.len(),
            usage,
            waiting: waiting.into_iter().map(|request| WaitingCall::new(request, &tree)).collect(),
            pauses: times::place(&mut tree, records),
            rows: tree.rows,
            diff: diff.into(),
        }
    }
}

impl WaitingCall {
    fn new(request: Pending, tree: &Tree) -> Self {
        let call = tree.rows[tree.nearest(&request.call().of_call())].address.clone();
        let Pending::Approval { approval } = request else { return Self { call, reasons: Vec::new(), preview: None } };
        let reasons = approval.objections.into_iter().map(|objection| objection.reason).collect();
        Self { call, reasons, preview: approval.preview }
    }
}

/// One of a call's several children that was refused has a record, but no event.
fn add_refused_spawns(tree: &mut Tree, records: &[Record]) {
    for record in records {
        let Some(address) = record.address().filter(|address| tree.find(address).is_none()) else { continue };
        let result = &json!(record)["result"];
        if result["status"] == json!(CallStatus::Denied) {
            tree.start_call(address, "spawn".into(), Vec::new());
            tree.end_call(address, CallStatus::Denied, result["content"].as_str().unwrap_or_default().into());
        }
    }
}

/// What the run's ending cut short did not fail by itself, so it takes that ending's status.
fn mark_stopped(rows: &mut [Row], ending: &Ending, has_ended: bool) {
    let is_the_same = |stop: &Ending| stop == ending || (stop.is_waiting() && ending.is_waiting());
    for row in rows.iter_mut().filter(|row| row.status == "failed" && row.stopped_by.as_ref().is_some_and(is_the_same))
    {
        row.status = if has_ended { ending.status() } else { "unfinished" };
        match row.kind {
            _ if has_ended => {}
            Kind::Frame => row.problem = Some("was interrupted, or is still at work".into()),
            _ => row.output = "The journal has no result for this call.".into(),
        }
    }
}
