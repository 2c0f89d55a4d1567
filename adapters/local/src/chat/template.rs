//! Prompts in the form that each family of models was trained on. The fixed phrases follow its chat template.
//!
//! The templates are not run as Jinja: they join markup and text into one string, after which nobody can tell them
//! apart, and some leave out earlier calls.

use rolecast_core::model::{Cached, Message, Request, Role, ToolSpec};
use serde_json::{Value, json};

use super::Piece::{self, Markup, Text};
use super::Vocabulary;

/// How a family of models chats. All but Llama 3 use a variety of ChatML.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    SmolLm2,
    SmolLm3,
    Qwen2,
    Qwen3,
    Llama3,
}

impl Dialect {
    pub fn of(architecture: &str, vocabulary: &Vocabulary) -> Option<Self> {
        let in_chatml = match architecture {
            "smollm3" => Self::SmolLm3,
            "qwen2" => Self::Qwen2,
            "qwen3" => Self::Qwen3,
            _ => Self::SmolLm2,
        };
        [in_chatml, Self::Llama3].into_iter().find(|dialect| vocabulary.control(dialect.turn_end()).is_some())
    }

    /// The control token that ends a turn.
    pub fn turn_end(self) -> &'static str {
        if self == Self::Llama3 { "<|eot_id|>" } else { "<|im_end|>" }
    }

    /// What stands before and after a call's JSON.
    pub fn call_markup(self) -> [&'static str; 2] {
        match self {
            Self::SmolLm2 => ["<tool_call>[", "]</tool_call>"],
            Self::Llama3 => ["", ""],
            _ => ["<tool_call>\n", "\n</tool_call>"],
        }
    }

    /// A call's JSON, up to its arguments.
    pub fn call_start(self, name: &str) -> String {
        let key = if self == Self::Llama3 { "parameters" } else { "arguments" };
        format!(r#"{{"name": {}, "{key}": "#, Value::from(name))
    }

    /// The prompt for the next reply. The prompt of a later step starts with it.
    pub fn render(self, request: Request<'_>) -> Vec<Piece> {
        let end = || Markup(if self == Self::Llama3 { "<|eot_id|>" } else { "<|im_end|>\n" });
        let mut prompt = self.system(request.system.trim(), request.tools);
        prompt.push(end());
        for turn in request.messages.chunk_by(|a, b| a.role == Role::Tool && b.role == Role::Tool) {
            prompt.push(Markup(self.turn_start(turn[0].role)));
            for (index, message) in turn.iter().enumerate() {
                prompt.extend((index > 0).then_some(Markup("\n")));
                self.message(message, &mut prompt);
            }
            prompt.push(end());
        }
        prompt.push(Markup(self.turn_start(Role::Assistant)));
        prompt
    }

    /// An empty thought makes a reasoning model answer at once, where thinking would take minutes on a CPU.
    fn turn_start(self, role: Role) -> &'static str {
        match (self, role) {
            (Self::Llama3, Role::Assistant) => "<|start_header_id|>assistant<|end_header_id|>\n\n",
            (Self::Llama3, Role::Tool) => "<|start_header_id|>ipython<|end_header_id|>\n\n",
            (Self::Llama3, _) => "<|start_header_id|>user<|end_header_id|>\n\n",
            (Self::SmolLm3, Role::Assistant) => "<|im_start|>assistant\n<think>\n\n</think>\n",
            (Self::Qwen3, Role::Assistant) => "<|im_start|>assistant\n<think>\n\n</think>\n\n",
            (_, Role::Assistant) => "<|im_start|>assistant\n",
            _ => "<|im_start|>user\n",
        }
    }

    fn system(self, instructions: &str, tools: &[Cached<ToolSpec>]) -> Vec<Piece> {
        let mut prompt = vec![Markup(match self {
            Self::Llama3 => "<|begin_of_text|><|start_header_id|>system<|end_header_id|>\n\n",
            _ => "<|im_start|>system\n",
        })];
        if self == Self::SmolLm3 {
            prompt.push(Markup(
                "## Metadata\n\nKnowledge Cutoff Date: June 2025\nReasoning Mode: /no_think\n\n\
                 ## Custom Instructions\n\n",
            ));
        }
        prompt
            .push(Text(if instructions.is_empty() { "You are a helpful AI assistant." } else { instructions }.into()));
        if !tools.is_empty() {
            prompt.extend(self.tools(tools));
        }
        prompt
    }

    fn tools(self, tools: &[Cached<ToolSpec>]) -> Vec<Piece> {
        let scalar = if self == Self::SmolLm3 { python_scalar } else { Value::to_string };
        let tools = tools.iter().map(|tool| spaced(&json!({ "type": "function", "function": **tool }), scalar));
        if self == Self::Llama3 {
            return vec![
                Markup(
                    "\n\nYou have access to the following functions. To call a function, please respond with JSON for a \
                     function call. Respond in the format {\"name\": function name, \"parameters\": dictionary of \
                     argument name and its value}.\n\n",
                ),
                Text(tools.map(|tool| tool + "\n\n").collect()),
            ];
        }
        if self == Self::SmolLm2 {
            return vec![
                Markup("\n\nYou have access to the following tools:\n<tools>["),
                Text(tools.collect::<Vec<_>>().join(", ")),
                Markup(
                    "]</tools>\n\nTo call tools, use this format:\n<tool_call>[{\"name\": \"func_name1\", \
                     \"arguments\": {\"argument1\": \"value1\"}}]</tool_call>",
                ),
            ];
        }
        vec![
            Markup(if self == Self::SmolLm3 { "\n\n### Tools\n\n" } else { "\n\n# Tools\n\n" }),
            Markup(
                "You may call one or more functions to assist with the user query.\n\
                 You are provided with function signatures within <tools></tools> XML tags:\n\n<tools>\n",
            ),
            Text(tools.map(|tool| tool + "\n").collect()),
            Markup(
                "</tools>\n\nFor each function call, return a json object with function name and arguments within \
                 <tool_call></tool_call> XML tags:\n<tool_call>\n\
                 {\"name\": <function-name>, \"arguments\": <args-json-object>}\n</tool_call>\n\n",
            ),
        ]
    }

    fn message(self, message: &Message, prompt: &mut Vec<Piece>) {
        let content = Text(message.content.clone());
        if message.role == Role::Tool && self != Self::Llama3 {
            return prompt.extend([Markup("<tool_response>\n"), content, Markup("\n</tool_response>")]);
        }
        prompt.push(content);
        let [open, close] = self.call_markup();
        for (index, call) in message.calls.iter().enumerate() {
            prompt.extend((index > 0 || !message.content.is_empty()).then_some(Markup("\n")));
            let json = format!("{}{}}}", self.call_start(&call.name), call.arguments);
            prompt.extend([Markup(open), Text(json), Markup(close)]);
        }
    }
}

/// A value with a space after each comma and colon, as in the training data.
fn spaced(value: &Value, scalar: fn(&Value) -> String) -> String {
    match value {
        Value::Array(items) => {
            format!("[{}]", items.iter().map(|item| spaced(item, scalar)).collect::<Vec<_>>().join(", "))
        }
        Value::Object(fields) => {
            let fields =
                fields.iter().map(|(key, value)| format!("{}: {}", scalar(&json!(key)), spaced(value, scalar)));
            format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
        }
        _ => scalar(value),
    }
}

/// SmolLM3 saw its tools as Python prints them.
fn python_scalar(value: &Value) -> String {
    match value {
        Value::Null => "None".into(),
        Value::Bool(true) => "True".into(),
        Value::Bool(false) => "False".into(),
        Value::String(text) if !text.contains(['\'', '"']) => value.to_string().replace('"', "'"),
        _ => value.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use rolecast_core::model::ToolCall;

    use super::*;

    /// The prompt after this many messages of one conversation, with text that is not markup in «».
    fn prompt(dialect: Dialect, messages: usize) -> String {
        let call = |path| ToolCall { id: "1".into(), name: "read".into(), arguments: format!(r#"{{"p": "{path}"}}"#) };
        let conversation = [
            Message::user("Compare"),
            Message::assistant("", vec![call("a"), call("b")]),
            Message::tool("1", "A"),
            Message::tool("2", "B"),
        ]
        .map(Cached::new);
        let tool = ToolSpec { name: "read".into(), description: "Reads".into(), parameters: json!({"a": [1, true]}) };
        let (system, tools) = (Cached::new("Be brief.".into()), [Cached::new(tool)]);
        let pieces = dialect.render(Request::new(&system, &tools, &conversation[..messages]));
        let show = |piece| match piece {
            Markup(markup) => markup.into(),
            Text(text) => format!("«{text}»"),
        };
        pieces.into_iter().map(show).collect()
    }

    #[test]
    fn renders_calls_and_results() {
        let expected = "<|im_start|>user\n«Compare»<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n«»\
            <tool_call>\n«{\"name\": \"read\", \"arguments\": {\"p\": \"a\"}}»\n</tool_call>\n\
            <tool_call>\n«{\"name\": \"read\", \"arguments\": {\"p\": \"b\"}}»\n</tool_call><|im_end|>\n\
            <|im_start|>user\n<tool_response>\n«A»\n</tool_response>\n<tool_response>\n«B»\n</tool_response>\
            <|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n";
        let prompt = prompt(Dialect::SmolLm3, 4);
        assert!(prompt.ends_with(expected), "{prompt}");
    }

    #[test]
    fn every_dialect_shows_the_tools_and_extends_its_prompt() {
        for dialect in [Dialect::SmolLm2, Dialect::SmolLm3, Dialect::Qwen2, Dialect::Qwen3, Dialect::Llama3] {
            let first = prompt(dialect, 1);
            assert!(first.contains("«Be brief.»"));
            assert!(first.contains(match dialect {
                Dialect::SmolLm3 => "{'name': 'read', 'description': 'Reads', 'parameters': {'a': [1, True]}}",
                _ => r#"{"name": "read", "description": "Reads", "parameters": {"a": [1, true]}}"#,
            }));
            assert!(prompt(dialect, 4).starts_with(&first));
        }
    }
}
