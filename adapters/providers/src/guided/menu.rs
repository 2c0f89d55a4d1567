//! The tools that a guided model is shown.

use rolecast_core::model::{Cached, Message, Role, ToolSpec};
use serde_json::{Map, Value, json};

use super::step::object;

/// With more tools than this, the rarer of the standard ones are left out.
const FEW: usize = 10;
const MAX_CALLS: usize = 8;

/// The tools for files and commands, each with the arguments that it keeps and a short description.
const EVERYDAY: [(&str, &[&str], &str); 7] = [
    ("read", &["file_path"], "Shows a file."),
    ("ls", &["path"], "Lists a folder."),
    ("glob", &["pattern"], "Lists the files whose names match, as in **/*.txt."),
    ("grep", &["pattern"], "Searches the text of all files for a word or a regex."),
    ("write", &["file_path", "content"], "Creates a file, or replaces all of its text."),
    ("edit", &["file_path", "old_string", "new_string"], "Replaces one piece of text in a file that you have read."),
    ("bash", &["command"], "Runs a shell command."),
];

const RARE: &str = "Skill activate_skill ask_user batch create_skill git_worktree install_skill load_skill parallel_task \
    run_team search_skills send_message task task_create task_get task_list task_output task_stop task_update todo_write \
    web_search";

pub(super) struct Menu {
    tools: Vec<ToolSpec>,
    /// The names of those that are the everyday ones.
    everyday: Vec<&'static str>,
}

impl Menu {
    pub fn of(offered: &[Cached<ToolSpec>], messages: &[Cached<Message>]) -> Self {
        let has_link = messages.iter().any(|message| message.role == Role::User && message.content.contains("://"));
        let mut menu = Self { tools: Vec::new(), everyday: Vec::new() };
        for (name, kept, description) in EVERYDAY {
            let Some(tool) = offered.iter().find(|tool| tool.name == name) else { continue };
            // An application's own tool may have the name.
            if kept.iter().all(|argument| tool.parameters["properties"].get(argument).is_some()) {
                let text = |name: &str| json!({ "type": "string", "minLength": u8::from(name == "old_string") });
                let texts: Map<_, _> = kept.iter().map(|name| (name.to_string(), text(name))).collect();
                let parameters = object(texts.into());
                menu.tools.push(ToolSpec { name: name.into(), description: description.into(), parameters });
                menu.everyday.push(name);
            }
        }
        for tool in offered {
            let is_rare = RARE.split_whitespace().any(|it| it == tool.name) || (tool.name == "web_fetch" && !has_link);
            let is_rare = is_rare && offered.len() > FEW;
            let is_needless = tool.name == "patch" && menu.has("edit");
            if !menu.has(&tool.name) && !is_rare && !is_needless {
                menu.tools.push(ToolSpec::clone(tool));
            }
        }
        if menu.tools.is_empty() {
            menu.tools.extend(offered.iter().map(|tool| ToolSpec::clone(tool)));
        }
        menu
    }

    /// Whether it has this everyday tool.
    pub fn has(&self, name: &str) -> bool {
        self.everyday.contains(&name)
    }

    pub fn has_everyday_tools(&self) -> bool {
        !self.everyday.is_empty()
    }

    pub fn has_only_everyday_tools(&self) -> bool {
        self.everyday.len() == self.tools.len()
    }

    pub fn shows(&self, name: &str) -> bool {
        self.tools.iter().any(|tool| tool.name == name)
    }

    /// Its tool, if it has just one and that is the application's.
    pub fn only_tool(&self) -> Option<&ToolSpec> {
        let [tool] = &self.tools[..] else { return None };
        let is_ours = self.has_everyday_tools() || ["delegate_", "handoff_"].iter().any(|it| tool.name.starts_with(it));
        (!is_ours).then_some(tool)
    }

    /// The schema of a step's calls.
    pub fn calls(&self, has_read: bool) -> Value {
        self.calls_among(&[], &[], has_read)
    }

    /// The same for only these tools, if it has any of them. An argument in `choices` takes only those values.
    pub fn calls_among(&self, names: &[&str], choices: &[(&str, Vec<String>)], has_read: bool) -> Value {
        let is_any = !names.iter().any(|name| self.has(name));
        // It would invent the text to replace.
        let is_too_early = |name: &str| name == "edit" && self.has("edit") && self.has("read") && !has_read;
        let usable = self.tools.iter().filter(|it| (is_any || names.contains(&&*it.name)) && !is_too_early(&it.name));
        let call = |tool: &ToolSpec| {
            let mut arguments = arguments(tool);
            for (name, values) in choices {
                arguments["properties"][name] = json!({ "enum": values });
            }
            object(json!({ "name": { "const": tool.name }, "arguments": arguments }))
        };
        // Each step with files depends on the result of the last.
        let most = if self.has_everyday_tools() { 1 } else { MAX_CALLS };
        json!({ "type": "array", "minItems": 1, "maxItems": most, "items": { "anyOf": usable.map(call).collect::<Vec<_>>() } })
    }

    pub fn describe(&self) -> String {
        let mut lines = Vec::new();
        for tool in &self.tools {
            let properties = tool.parameters["properties"].as_object().cloned().unwrap_or_default();
            if self.has(&tool.name) {
                let names: Vec<_> = properties.keys().map(String::as_str).collect();
                lines.push(format!("- {}({}): {}", tool.name, names.join(", "), tool.description));
                continue;
            }
            lines.push(format!("- {}: {}", tool.name, tool.description));
            for (name, schema) in &properties {
                let is_required = tool.parameters["required"].as_array().is_some_and(|all| all.contains(&json!(name)));
                let need = if is_required { "" } else { ", optional" };
                let about = schema["description"].as_str().unwrap_or_default();
                lines.push(format!("  - {name} ({}{need}): {about}", kind(&inlined(schema, &tool.parameters, 0))));
            }
        }
        lines.join("\n")
    }
}

/// A tool takes no arguments beyond those that it lists, unless it says so.
fn arguments(tool: &ToolSpec) -> Value {
    let Value::Object(mut schema) = inlined(&tool.parameters, &tool.parameters, 0) else { return json!({}) };
    schema.entry("type").or_insert("object".into());
    if schema.contains_key("properties") {
        schema.entry("additionalProperties").or_insert(false.into());
    }
    schema.into()
}

/// A part of `root` without references, which would mean something else inside a step's schema.
fn inlined(schema: &Value, root: &Value, depth: usize) -> Value {
    // The runtime checks the rest of a type that contains itself.
    const MAX_DEPTH: usize = 3;
    if let Some(reference) = schema["$ref"].as_str() {
        let target = reference.strip_prefix('#').and_then(|pointer| root.pointer(pointer));
        return target.filter(|_| depth < MAX_DEPTH).map_or(json!({}), |target| inlined(target, root, depth + 1));
    }
    match schema {
        Value::Array(items) => items.iter().map(|item| inlined(item, root, depth)).collect(),
        Value::Object(fields) => {
            let kept = fields.iter().filter(|(key, _)| !matches!(key.as_str(), "$defs" | "$schema"));
            kept.map(|(key, field)| (key.clone(), inlined(field, root, depth))).collect()
        }
        other => other.clone(),
    }
}

/// A type in few words, such as `list of integer`.
fn kind(schema: &Value) -> String {
    let joined = |parts: Vec<String>| parts.join(" or ");
    if let Some(values) = schema["enum"].as_array() {
        return joined(values.iter().map(Value::to_string).collect());
    }
    if let Some(alternatives) = schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
        return joined(alternatives.iter().map(kind).collect());
    }
    if let Some(fields) = schema["properties"].as_object() {
        let fields: Vec<_> = fields.iter().map(|(name, field)| format!("{name}: {}", kind(field))).collect();
        return format!("{{{}}}", fields.join(", "));
    }
    match (&schema["type"], schema.get("items"), schema.get("const")) {
        (_, _, Some(value)) => value.to_string(),
        (_, Some(items), _) => format!("list of {}", kind(items)),
        (Value::Array(names), ..) => joined(names.iter().filter_map(Value::as_str).map(Into::into).collect()),
        (name, ..) => name.as_str().unwrap_or("any").into(),
    }
}
