//! Short questions that a small model answers well when they stand alone, although it ignores them in mid-task.

use rolecast_core::clip;
use rolecast_core::model::ToolSpec;
use serde::Deserialize;
use serde_json::{Value, json};

use super::step::object;

/// A request says what it wants at its start. What follows is material.
const MAX_BYTES: usize = 600;

const JOB: &str = r#"You say which files a request is about, and what it needs. You do not carry it out.
The user is in a project's folder, so a name that you do not know is something in its files.
- "nothing": it can be answered from general knowledge, or from text that is in the request.
- "list": it asks only for the names of files.
- "look": it asks what some file says, or which file says something.
- "compute": it asks for a count, sum, mean or other figure over the data in a file.
- "change": it asks to create a file, or to change the text in one.
- "command": it asks to run a program, or to move, rename, copy or delete a file.
- "repair": it names a command or test that fails, and asks for a fix.

Request: Why is the sky blue?
{"files": "none", "needs": "nothing"}
Request: Which licence does package.json name?
{"files": "package.json", "needs": "look"}
Request: Put today's agenda into agenda.txt
{"files": "agenda.txt", "needs": "change"}
Request: Write a limerick about a cat.
{"files": "none", "needs": "nothing"}
Request: How many rows of orders.csv are from Spain?
{"files": "orders.csv", "needs": "compute"}
Request: npm test is red. Get it working.
{"files": "the project's code", "needs": "repair"}
Request: Where is the class Parser declared?
{"files": "the project's code", "needs": "look"}
Request: Set debug to false in settings.ini.
{"files": "settings.ini", "needs": "change"}
Request: How do I delete a file in Python?
{"files": "none", "needs": "nothing"}
Request: Who wrote the last entry, according to AUTHORS?
{"files": "AUTHORS", "needs": "look"}
Request: Correct the grammar: me and him goes home
{"files": "none", "needs": "nothing"}
Request: Fix the typo in README.
{"files": "README", "needs": "change"}
Request: Give old.bak the name new.bak
{"files": "old.bak", "needs": "command"}
Request: What is 12 times 14?
{"files": "none", "needs": "nothing"}
Request: node app.js crashes. Fix the mistake in util.js.
{"files": "app.js, util.js", "needs": "repair"}
Request: How much disk space is free?
{"files": "none", "needs": "command"}
Request: What does this repository do?
{"files": "the project's README", "needs": "look"}
Request: Who won the World Cup in 1998?
{"files": "none", "needs": "nothing"}
Request: Which file talks about refunds?
{"files": "all files", "needs": "look"}
Request: What files are in docs?
{"files": "docs", "needs": "list"}
Request: Delete the build folder.
{"files": "build", "needs": "command"}
Request: Which files contain qx_41?
{"files": "all files", "needs": "look"}
Request: Summarize report.md.
{"files": "report.md", "needs": "look"}"#;

const FIT: &str = r#"You compare what a request asks for with what a tool gives.

Tool: tide_times: Gives the times of high and low tide at a port.
Request: When is the next low tide in Brest?
{"asked": "time of low tide", "given": "times of tides", "same": true}

Tool: loan_payment: Works out the monthly payment of a loan.
Request: What is the tax on a salary of 40,000?
{"asked": "tax on a salary", "given": "payment of a loan", "same": false}

Tool: find_flights: Searches for flights between two cities.
Request: I need to get from Oslo to Rome by air on Friday.
{"asked": "flights", "given": "flights", "same": true}

Tool: film_cast: Gives the actors of a film.
Request: How much money did Jaws make?
{"asked": "earnings of a film", "given": "actors of a film", "same": false}

Tool: cone_volume: Works out the volume of a cone.
Request: What is the surface area of a cube with side 3?
{"asked": "surface area of a cube", "given": "volume of a cone", "same": false}

Tool: plant_info: Gives facts about a plant.
Request: How tall does an oak grow?
{"asked": "a fact about a plant", "given": "facts about a plant", "same": true}"#;

pub(super) struct Question {
    pub system: &'static str,
    pub text: String,
    pub schema: Value,
}

#[derive(Deserialize)]
pub(super) struct Job {
    files: Option<String>,
    needs: Need,
}

impl Job {
    /// A request that is about files needs at least a look at them.
    pub fn need(&self) -> Need {
        let has_files = self.files.as_ref().is_some_and(|files| !["", "none"].contains(&files.as_str()));
        if has_files && self.needs == Need::Nothing { Need::Look } else { self.needs }
    }
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(super) enum Need {
    Nothing,
    List,
    Look,
    Compute,
    Change,
    Command,
    Repair,
}

#[derive(Deserialize)]
pub(super) struct Fit {
    pub same: bool,
}

/// Asks for a [`Job`].
pub(super) fn job(request: &str) -> Question {
    let needs = json!({ "enum": ["nothing", "list", "look", "compute", "change", "command", "repair"] });
    // Having named the files, it seldom says that none is needed.
    let schema = object(json!({ "files": phrase(), "needs": needs }));
    Question { system: JOB, text: format!("Request: {}", clip(request, MAX_BYTES)), schema }
}

/// Asks for a [`Fit`].
pub(super) fn fit(request: &str, tool: &ToolSpec) -> Question {
    let schema = object(json!({ "asked": phrase(), "given": phrase(), "same": { "type": "boolean" } }));
    let (about, request) = (clip(&tool.description, MAX_BYTES), clip(request, MAX_BYTES));
    Question { system: FIT, text: format!("Tool: {}: {about}\nRequest: {request}", tool.name), schema }
}

fn phrase() -> Value {
    json!({ "type": "string", "maxLength": 80 })
}
