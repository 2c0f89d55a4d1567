//! Calls and conversations, in the form in which Claude Code shows them to hooks.

use std::path::{Component, Path, PathBuf};

use rolecast_core::middleware::ToolStep;
use rolecast_core::model::{Cached, Role};
use rolecast_core::{Message, Rule};
use serde_json::{Map, Value, json};

/// Our tools with their names there. The first is `tool_name`, and a matcher may use any, or ours.
const NAMES: [(&str, &[&str]); 26] = [
    ("bash", &["Bash"]),
    ("read", &["Read", "NotebookRead"]),
    ("write", &["Write"]),
    ("edit", &["Edit", "MultiEdit", "NotebookEdit"]),
    // A guard of edits must see every way to make one.
    ("patch", &["Edit", "MultiEdit", "Write"]),
    ("ls", &["LS"]),
    ("glob", &["Glob"]),
    ("grep", &["Grep"]),
    ("web_fetch", &["WebFetch"]),
    ("web_search", &["WebSearch"]),
    ("task", &["Task", "Agent"]),
    ("parallel_task", &["Task", "Agent"]),
    ("run_team", &["Task", "Agent"]),
    ("load_skill", &["Skill"]),
    ("activate_skill", &["Skill"]),
    ("ask_user", &["AskUserQuestion"]),
    ("todo_write", &["TodoWrite"]),
    ("task_create", &["TaskCreate"]),
    ("task_update", &["TaskUpdate"]),
    ("task_get", &["TaskGet"]),
    ("task_list", &["TaskList"]),
    ("team_create", &["TeamCreate"]),
    ("team_delete", &["TeamDelete"]),
    ("send_message", &["SendMessage"]),
    ("task_output", &["TaskOutput", "BashOutput"]),
    ("task_stop", &["TaskStop", "KillShell"]),
];
/// A tool, one of its arguments, and that argument's name there.
const ARGUMENTS: [(&str, &str, &str); 6] = [
    ("task", "agent", "subagent_type"),
    ("delegate_", "task", "prompt"),
    ("Skill", "skill_name", "skill"),
    ("Skill", "prompt", "args"),
    ("load_skill", "name", "skill"),
    ("activate_skill", "name", "skill"),
];

pub(super) struct ShownCall {
    /// The tool's names, with ours last.
    pub names: Vec<String>,
    pub input: Map<String, Value>,
    pub id: String,
    /// The tool as the tables here name it.
    tool: String,
}

impl ShownCall {
    pub fn of(step: &ToolStep<'_>) -> Self {
        let delegate = step.name.strip_prefix("delegate_");
        let like = if delegate.is_some() { "task" } else { step.name };
        let theirs = NAMES.iter().filter(|(ours, _)| *ours == like).flat_map(|(_, theirs)| theirs.iter().copied());
        let mut call = Self {
            names: theirs.chain([step.name]).map(String::from).collect(),
            input: Map::new(),
            id: step.address.to_string(),
            tool: if delegate.is_some() { "delegate_" } else { step.name }.into(),
        };
        for (name, value) in step.arguments.as_object().into_iter().flatten() {
            let name = call.renamed(name, |ours, theirs| (ours, theirs));
            call.input.insert(name, value.clone());
        }
        if let Some(skill) = delegate {
            call.input.insert("subagent_type".into(), skill.into());
        }
        if let Some((path, workspace)) = step.arguments["file_path"].as_str().zip(step.frame.workspace()) {
            call.input.insert("file_path".into(), absolute(path, workspace).into());
        }
        if let Some(diff) = step.arguments["diff"].as_str().filter(|_| step.name == "patch") {
            call.input.insert("old_string".into(), lines_marked(diff, '-').into());
            call.input.insert("new_string".into(), lines_marked(diff, '+').into());
        }
        if step.name == "edit" && call.input.contains_key("edits") {
            call.names.swap(0, 1);
        }
        call
    }

    /// Makes our `arguments` what a hook's `updatedInput` says. What it left as it was shown stays as it was written.
    pub fn apply(&self, updated: &Map<String, Value>, arguments: &mut Value) {
        let Some(arguments) = arguments.as_object_mut() else { return };
        let ours = |name: &str| self.renamed(name, |ours, theirs| (theirs, ours));
        for name in self.input.keys().filter(|name| !updated.contains_key(*name)) {
            arguments.shift_remove(&ours(name));
        }
        for (name, value) in updated.iter().filter(|(name, value)| self.input.get(*name) != Some(value)) {
            arguments.insert(ours(name), value.clone());
        }
    }

    /// `direction` orders our name and theirs as from and to.
    fn renamed(&self, name: &str, direction: fn(&'static str, &'static str) -> (&'static str, &'static str)) -> String {
        let pairs = ARGUMENTS.iter().filter(|(tool, ..)| *tool == self.tool);
        let found = pairs.map(|(_, ours, theirs)| direction(ours, theirs)).find(|(from, _)| *from == name);
        found.map_or(name, |(_, to)| to).into()
    }

    /// `tool_response`. A command's two streams are one here.
    pub fn response(&self, content: &str) -> Value {
        match self.input.get("file_path") {
            _ if self.tool == "bash" => json!({ "stdout": content, "stderr": "", "interrupted": false }),
            Some(path) => json!({ "filePath": path, "success": true, "content": content }),
            None => json!({ "success": true, "content": content }),
        }
    }

    /// Whether a hook's `if` may be about this call. It errs towards yes, since the hook may be a guard.
    pub fn may_match(&self, rule: &Rule) -> bool {
        if !self.names.iter().any(|name| rule.names(name) || rule.names(&name.to_lowercase())) {
            return false;
        }
        let texts: Vec<_> = self.input.values().filter_map(Value::as_str).collect();
        let pattern = rule.pattern().filter(|pattern| !pattern.contains(['{', '['])).unwrap_or_default();
        let mut words = pattern.trim_start_matches("domain:").split(['*', '?', ':', '/', '~', ' ']);
        words.all(|word| word == "." || word.is_empty() || texts.iter().any(|text| text.contains(word)))
    }
}

/// Guards compare paths as text, so `.` and `..` are taken out.
fn absolute(path: &str, workspace: &Path) -> String {
    let start = match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => workspace.join(path),
    };
    let mut plain = PathBuf::new();
    for step in start.components() {
        if step == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(step);
        }
    }
    plain.to_string_lossy().into_owned()
}

fn lines_marked(diff: &str, mark: char) -> String {
    let changes = diff.lines().filter(|line| !line.starts_with("+++ ") && !line.starts_with("--- "));
    changes.filter_map(|line| line.strip_prefix(mark)).collect::<Vec<_>>().join("\n")
}

/// The conversation, as one object a line.
pub(super) fn transcript(messages: &[Cached<Message>]) -> String {
    messages.iter().map(|message| format!("{}\n", entry(message))).collect()
}

fn entry(message: &Message) -> Value {
    let (role, content) = match message.role {
        Role::User => ("user", json!(message.content)),
        Role::Tool => {
            let result = json!({
                "type": "tool_result",
                "tool_use_id": message.call_id,
                "content": message.content,
                "is_error": message.is_error,
            });
            ("user", json!([result]))
        }
        Role::Assistant => {
            let mut blocks = Vec::new();
            if !message.content.is_empty() {
                blocks.push(json!({ "type": "text", "text": message.content }));
            }
            for call in &message.calls {
                let name =
                    NAMES.iter().find(|(ours, _)| *ours == call.name).map_or(&*call.name, |(_, theirs)| theirs[0]);
                let input = serde_json::from_str(&call.arguments).unwrap_or_else(|_| json!({}));
                blocks.push(json!({ "type": "tool_use", "id": call.id, "name": name, "input": input }));
            }
            ("assistant", blocks.into())
        }
    };
    json!({ "type": role, "message": { "role": role, "content": content } })
}
