//! Tool calls as an editor shows them: with a kind, a title, a place and a diff.

use std::path::{Path, PathBuf};

use agent_client_protocol::v1::schema::{self, ToolCall, ToolCallContent, ToolCallId, ToolCallStatus, ToolKind};
use rolecast::model::{self, Message};
use rolecast::{Address, ApprovalRequest, clip};
use serde_json::Value;

use crate::terminal::{escape_controls, one_line, subject};

const MAX_RESULT_BYTES: usize = 20_000;

pub fn id(run: &str, call: &Address) -> ToolCallId {
    ToolCallId::new(format!("{run}:{call}"))
}

fn kind(tool: &str) -> ToolKind {
    match tool.to_lowercase().replace('_', "").as_str() {
        "read" | "ls" | "loadskill" => ToolKind::Read,
        "write" | "edit" | "multiedit" | "patch" => ToolKind::Edit,
        "glob" | "grep" | "searchskills" | "searchtools" => ToolKind::Search,
        "bash" | "gitworktree" => ToolKind::Execute,
        "webfetch" | "websearch" => ToolKind::Fetch,
        "todowrite" | "skill" | "task" | "agent" | "batch" => ToolKind::Think,
        _ if tool.starts_with("delegate_") => ToolKind::Think,
        _ if tool.starts_with("handoff_") => ToolKind::SwitchMode,
        _ => ToolKind::Other,
    }
}

pub fn title(tool: &str, arguments: &Value) -> String {
    one_line(format!("{tool} {}", subject(arguments)).trim_end(), 200)
}

fn path(tool: &str, arguments: &Value, workspace: &Path) -> Option<PathBuf> {
    let has_files = matches!(kind(tool), ToolKind::Read | ToolKind::Edit | ToolKind::Search);
    let named = ["file_path", "filePath", "path"].into_iter().find_map(|key| arguments[key].as_str());
    named.filter(|_| has_files).map(|path| workspace.join(path).components().collect())
}

/// A call that has just been made.
pub fn started(id: ToolCallId, tool: &str, arguments: &Value, workspace: &Path) -> ToolCall {
    let mut call = ToolCall::new(id, title(tool, arguments)).name(tool).kind(kind(tool)).raw_input(arguments.clone());
    let Some(path) = path(tool, arguments, workspace) else { return call };
    let line = arguments["offset"].as_u64().filter(|_| tool.eq_ignore_ascii_case("read"));
    call.locations.push(schema::ToolCallLocation::new(&path).line(line.and_then(|line| u32::try_from(line).ok())));
    if call.kind == ToolKind::Edit {
        call.content = changes(arguments, &path);
    }
    call
}

/// The change as the call's arguments give it.
fn changes(arguments: &Value, path: &Path) -> Vec<ToolCallContent> {
    if let Some(diff) = arguments["diff"].as_str() {
        return hunks(diff, path);
    }
    if let Some(content) = arguments["content"].as_str() {
        return vec![schema::Diff::new(path, content).into()];
    }
    let edits = arguments["edits"].as_array().map_or(std::slice::from_ref(arguments), Vec::as_slice);
    let diff = |edit: &Value| {
        Some(schema::Diff::new(path, edit["new_string"].as_str()?).old_text(edit["old_string"].as_str()?).into())
    };
    edits.iter().filter_map(diff).collect()
}

/// Each hunk of a unified diff, as its text before and after.
fn hunks(diff: &str, path: &Path) -> Vec<ToolCallContent> {
    let mut hunks = Vec::<(String, String)>::new();
    for line in diff.split_inclusive('\n') {
        let (mark, text) = line.split_at_checked(1).unwrap_or_default();
        match (mark, hunks.last_mut()) {
            ("@", _) => hunks.push(Default::default()),
            ("-", Some((old, _))) => *old += text,
            ("+", Some((_, new))) => *new += text,
            (" " | "\n", Some((old, new))) => {
                let text = if mark == "\n" { mark } else { text };
                *old += text;
                *new += text;
            }
            _ => {}
        }
    }
    hunks.into_iter().map(|(old, new)| schema::Diff::new(path, new).old_text(old).into()).collect()
}

/// Editors read Markdown, so a tool's text goes between fences that nothing in it can close.
pub fn verbatim(text: &str) -> ToolCallContent {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{}\n{fence}", escape_controls(text.trim_end())).into()
}

pub fn result(text: &str) -> ToolCallContent {
    verbatim(&clip(text, MAX_RESULT_BYTES))
}

pub fn status(is_ok: bool) -> ToolCallStatus {
    if is_ok { ToolCallStatus::Completed } else { ToolCallStatus::Failed }
}

/// The whole command or the file's real diff, and why it asks.
pub fn to_approve(request: &ApprovalRequest, workspace: &Path) -> schema::ToolCallUpdate {
    let mut call = started(id(&request.run_id, &request.call.of_call()), &request.name, &request.arguments, workspace);
    if request.skill != "root" {
        call.title = format!("{}: {}", request.skill, call.title);
    }
    let detail = request.preview.clone().unwrap_or_else(|| format!("{:#}", request.arguments));
    call.content = match call.locations.first().filter(|_| call.kind == ToolKind::Edit && detail.starts_with("--- ")) {
        Some(location) => hunks(&detail, &location.path),
        None => vec![verbatim(&detail)],
    };
    let reasons: Vec<_> = request.objections.iter().map(|objection| objection.reason.as_str()).collect();
    call.content.push(verbatim(&reasons.join("\n")));
    call.into()
}

/// A call of an earlier turn.
pub fn earlier(id: String, call: &model::ToolCall, answer: Option<&Message>, workspace: &Path) -> ToolCall {
    let arguments = serde_json::from_str(&call.arguments).unwrap_or_default();
    let mut shown = started(ToolCallId::new(id), &call.name, &arguments, workspace);
    shown.content.extend(answer.map(|answer| result(&answer.content)));
    shown.status(status(answer.is_some_and(|answer| !answer.is_error)))
}
