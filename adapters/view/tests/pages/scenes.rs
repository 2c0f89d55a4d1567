//! Scripted runs, each of which gives its page.

use std::time::Duration;

use futures::{FutureExt, StreamExt};
use rolecast_core::model::{ModelError, Reply, Request};
use rolecast_core::*;
use rolecast_sqlite::SqliteJournal;
use serde_json::{Value, json};
use tokio::time::sleep;

pub const MARKUP: &str = "</script><b id=planted>bold</b><!--<script>/*script*/\"{data}\"{nonce}\u{2028}&amp;";
pub const PAUSE_MS: u64 = 50;

pub struct Stage {
    pub journal: SqliteJournal,
    _folder: tempfile::TempDir,
}

/// A skill whose prompt starts with its name, so that a script can tell who is asking.
fn skill(name: &str) -> SkillDefinition {
    SkillDefinition::new(name, "A skill.", format!("{name} "))
}

fn turn<'a>(request: &Request<'a>) -> (&'a str, usize) {
    (request.system.split_whitespace().next().unwrap_or_default(), request.step())
}

fn tool(name: &str, ms: u64, result: &'static str) -> Tool {
    Tool::with_schema(name, "A tool.", json!({ "type": "object" }), move |_: Value| async move {
        sleep(Duration::from_millis(ms)).await;
        Ok(result)
    })
}

impl Stage {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { journal: SqliteJournal::open(folder.path().join("runs.db")).unwrap(), _folder: folder }
    }

    fn runtime(&self, model: ScriptedModel) -> RuntimeBuilder {
        Runtime::builder(model).journal(self.journal.clone())
    }

    async fn page(&self, run: Run) -> String {
        rolecast_view::page(self.journal.clone(), &run.finish().await.unwrap().run_id).await.unwrap()
    }

    /// A lead whose worker calls `name` once.
    fn team(&self, name: &'static str) -> Runtime {
        let model = ScriptedModel::from_fn(move |request| match turn(&request) {
            ("lead", 0) => Reply::call("delegate_worker", json!({ "task": "Put the new build on staging." })),
            ("worker", 0) => Reply::call(name, json!({ "target": "staging" })),
            _ => Reply::say("That is all."),
        });
        let tools = [tool("deploy", 0, "Deployed.").needs_confirmation(), tool("hang", 60_000, "")];
        let skills = [skill("lead").delegates(["worker"]), skill("worker")];
        let policy = Policy::default().deny("Skill(lead)").unwrap();
        self.runtime(model).tools(tools).skills(skills).policy(policy).build().unwrap()
    }

    pub async fn waiting(&self) -> String {
        self.page(self.team("deploy").run("Ship it.").skill("lead").id("waits").wait_for_approval(true)).await
    }

    pub async fn resumed(&self, answer: Approval) -> String {
        sleep(Duration::from_millis(PAUSE_MS + 2)).await;
        self.page(self.team("deploy").resume("waits").answer(answer)).await
    }

    pub async fn interrupted(&self) -> String {
        let events = self.team("hang").run("Ship it.").skill("lead").id("cut").stream().await.unwrap();
        events.any(async |event| matches!(event.kind, EventKind::Decided { name, .. } if name == "hang")).await;
        rolecast_view::page(self.journal.clone(), "cut").await.unwrap()
    }

    pub async fn failed(&self) -> String {
        self.page(self.runtime(ScriptedModel::new([])).build().unwrap().run("Hello")).await
    }

    /// A second turn that begins by overflowing the model's context.
    pub async fn compacted(&self) -> String {
        let model = ScriptedModel::from_async(|request| {
            let fits = request.messages.len() == 1;
            async move { if fits { Ok(Reply::say("Fine.")) } else { Err(ModelError::overflow("too long")) } }
        });
        let mut session = self.runtime(model).build().unwrap().session();
        session.keep(&session.turn("One").await.unwrap());
        self.page(session.turn("Two")).await
    }

    pub async fn one_call(&self, name: &str, arguments: Value) -> String {
        self.page(self.team("deploy").call(name, arguments)).await
    }

    pub async fn markup(&self) -> String {
        let calls = Reply::say(MARKUP).and_call("echo", json!({ MARKUP: MARKUP })).and_call(MARKUP, json!(MARKUP));
        let runtime = self.runtime(ScriptedModel::new([calls, Reply::say(MARKUP)])).tool(tool("echo", 0, MARKUP));
        runtime.build().unwrap().run(MARKUP).id(MARKUP).await.unwrap();
        let diff = format!("--- a/page.html\n+++ b/page.html\n@@ -1 +1 @@\n-old\n+{MARKUP}\n");
        rolecast_view::page_with_diff(self.journal.clone(), MARKUP, &diff).await.unwrap()
    }

    /// 50 workers with 100 calls each, of about a kilobyte.
    pub async fn large(&self) -> String {
        let model = ScriptedModel::from_fn(|request| match turn(&request) {
            ("lead", 0) => (0..50).fold(Reply::say(""), |reply, n| {
                reply.and_call("delegate_worker", json!({ "task": format!("part {n}") }))
            }),
            ("worker", step @ ..100) => {
                Reply::call("read", json!({ "file_path": format!("{}/{step}.rs", request.messages[0].content) }))
            }
            _ => Reply::say("Finished."),
        });
        let read = tool("read", 1, "let total = prices.iter().sum();\n".repeat(32).leak()).idempotent();
        let runtime = self.runtime(model).tool(read).skills([skill("lead").delegates(["worker"]), skill("worker")]);
        let limits = Limits { max_steps: 200, max_calls: 6000, ..Limits::default() };
        self.page(runtime.limits(limits).build().unwrap().run("Read everything.").skill("lead")).await
    }

    /// The run in the manual's picture. `beat` is its unit of time, in milliseconds.
    pub async fn release(&self, beat: u64) -> String {
        let model = ScriptedModel::from_async(move |request| {
            let (beats, reply) = release_script(turn(&request));
            let usage = Usage::new(1840 + 1163 * request.step() as u64, 23 * beats);
            sleep(Duration::from_millis(beats * beat)).map(move |()| Ok(Reply { usage, ..reply }))
        });
        let tools = [
            tool("read", 2 * beat, "pub fn total(items: &[Item]) -> f64 {\n    items.iter().map(Item::price).sum()\n}"),
            tool("web_fetch", 11 * beat, "Amounts are whole numbers in the currency's smallest unit."),
            tool("edit", 2 * beat, "Edited src/cart.rs."),
            tool("run_tests", 16 * beat, "48 passed, 0 failed"),
            tool("bash", 0, ""),
        ];
        let skills = [
            skill("planner").delegates(["researcher", "coder", "reviewer"]),
            skill("researcher").allowed_tools(["read", "web_fetch"]),
            skill("coder").allowed_tools(["read", "edit", "run_tests"]),
            skill("reviewer").allowed_tools(["read"]),
        ];
        let runtime = self.runtime(model).tools(tools).skills(skills).build().unwrap();
        let run = runtime.run("Checkout totals are sometimes off by a cent. Find out why, and fix it.");
        self.page(run.skill("planner").caller(Caller::new("shop"))).await
    }
}

fn release_script(turn: (&str, usize)) -> (u64, Reply) {
    let (task, cart) = (|text: &str| json!({ "task": text }), json!({ "file_path": "src/cart.rs" }));
    match turn {
        ("planner", 0) => (
            12,
            Reply::say("This looks like rounding. I will have the rules checked while the code is fixed.")
                .and_call("delegate_researcher", task("How does the payment API round?"))
                .and_call("delegate_coder", task("Make cart totals exact.")),
        ),
        ("researcher", 0) => (
            9,
            Reply::call("web_fetch", json!({ "url": "https://example.com/docs/amounts" }))
                .and_call("read", json!({ "file_path": "src/payment.rs" })),
        ),
        ("researcher", _) => (13, Reply::say("It takes whole cents, and never rounds.")),
        ("coder", 0) => {
            (14, Reply::say("Prices are summed as floats.").and_call("edit", cart).and_call("run_tests", json!({})))
        }
        ("coder", 1) => (7, Reply::call("bash", json!({ "command": "git push origin main" }))),
        ("coder", _) => (9, Reply::say("Totals are in cents now. I could not push.")),
        ("planner", 1) => (8, Reply::call("delegate_reviewer", task("Check the change to the cart."))),
        ("reviewer", 0) => (6, Reply::call("read", cart)),
        ("reviewer", _) => (12, Reply::say("Correct, and covered by tests.")),
        _ => (
            13,
            Reply::say(
                "The cart summed prices as floats, so some totals lost a cent when they were converted for the \
                 payment API.\n\nIt now counts whole cents. All 48 tests pass, and the change is reviewed. Pushing \
                 was refused, so that is left to you.",
            ),
        ),
    }
}
