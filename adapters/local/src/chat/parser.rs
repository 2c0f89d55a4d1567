use rolecast_core::model::{Message, ToolCall};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{CALL_END, CALL_START, THOUGHT_END, THOUGHT_START};

/// Sorts a reply into text, calls and thoughts while it is being written.
#[derive(Default)]
pub(crate) struct Parser {
    /// How a call to each tool begins. Models sometimes open a reply with one and forget its tags.
    call_starts: Vec<String>,
    section: Section,
    /// Input that cannot be placed yet: an open call or thought, white space, or what may be the start of a tag.
    pending: String,
    text: String,
    calls: Vec<ToolCall>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Section {
    #[default]
    Text,
    Call,
    Thought,
}

impl Section {
    /// The tags that end this section, and what follows each. A stray closing tag in text is dropped.
    fn exits(self) -> &'static [(&'static str, Self)] {
        match self {
            Self::Text => &[
                (CALL_START, Self::Call),
                (THOUGHT_START, Self::Thought),
                (CALL_END, Self::Text),
                (THOUGHT_END, Self::Text),
            ],
            Self::Call => &[(CALL_END, Self::Text), (CALL_START, Self::Call)],
            Self::Thought => &[(THOUGHT_END, Self::Text)],
        }
    }
}

impl Parser {
    pub fn new(call_starts: impl IntoIterator<Item = String>) -> Self {
        Self { call_starts: call_starts.into_iter().collect(), ..Self::default() }
    }

    pub fn in_call(&self) -> bool {
        self.section == Section::Call
    }

    /// Takes more of the reply, and returns the text that can now be shown.
    pub fn push(&mut self, more: &str) -> &str {
        let shown = self.text.len();
        self.pending.push_str(more);
        if self.section == Section::Text && self.text.is_empty() {
            let opening = self.pending.trim_start();
            if self.call_starts.iter().any(|start| opening.starts_with(start)) {
                self.section = Section::Call;
            } else if self.call_starts.iter().any(|start| start.starts_with(opening)) {
                return "";
            }
        }
        while let Some((at, tag, next)) = self.next_tag() {
            self.pending.replace_range(at..at + tag.len(), "");
            self.place(at);
            if self.in_call() {
                // Text on both sides of a call must not run together.
                self.pending.insert(0, '\n');
            }
            self.section = next;
        }
        if self.section == Section::Text {
            let may_be_tag =
                |&at: &usize| self.section.exits().iter().any(|exit| exit.0.starts_with(&self.pending[at..]));
            self.place(self.pending.rfind('<').filter(may_be_tag).unwrap_or(self.pending.len()));
        }
        &self.text[shown..]
    }

    /// The text not yet shown, and the whole message. A call that the output limit cut off is left out.
    pub fn finish(mut self, truncated: bool) -> (String, Message) {
        let shown = self.text.len();
        if !(truncated && self.in_call()) {
            self.place(self.pending.len());
        }
        (self.text[shown..].into(), Message::assistant(self.text, self.calls))
    }

    fn next_tag(&self) -> Option<(usize, &'static str, Section)> {
        let found = self
            .section
            .exits()
            .iter()
            .flat_map(|&(tag, next)| self.pending.match_indices(tag).map(move |(at, _)| (at, tag, next)));
        // The arguments of a call may quote a tag.
        found.filter(|&(at, ..)| !(self.in_call() && ends_in_string(&self.pending[..at]))).min_by_key(|found| found.0)
    }

    /// Moves the pending input up to `end` where it belongs. Trailing white space waits for text to follow it.
    fn place(&mut self, mut end: usize) {
        let input = &self.pending[..end];
        match self.section {
            Section::Text => {
                let input = input.trim_end();
                end = input.len();
                self.text.push_str(if self.text.is_empty() { input.trim_start() } else { input });
            }
            Section::Call => self.calls.extend(parse_calls(input.trim())),
            Section::Thought => {}
        }
        self.pending.drain(..end);
    }
}

fn ends_in_string(json: &str) -> bool {
    json.replace(r"\\", "").replace(r#"\""#, "").matches('"').count() % 2 == 1
}

/// Reads one call, several, or a list. What is not JSON still becomes a call, so that the model hears what was wrong.
fn parse_calls(body: &str) -> Vec<ToolCall> {
    #[derive(Deserialize)]
    struct Written<'a> {
        name: String,
        #[serde(borrow, alias = "parameters")]
        arguments: Option<&'a RawValue>,
    }
    let call =
        |name: &str, arguments: &str| ToolCall { id: String::new(), name: name.into(), arguments: arguments.into() };
    let written: Vec<Written<'_>> = match serde_json::from_str(body) {
        Ok(list) => list,
        Err(_) if body.is_empty() => Vec::new(),
        Err(_) => {
            let sequence: Vec<_> = serde_json::Deserializer::from_str(body).into_iter().map_while(Result::ok).collect();
            if sequence.is_empty() {
                let name = body.split_once("\"name\"").and_then(|(_, rest)| rest.split('"').nth(1));
                let arguments = body.split_once("\"arguments\":").map_or(body, |(_, rest)| rest.trim());
                return vec![call(name.unwrap_or("unnamed"), arguments)];
            }
            sequence
        }
    };
    let calls = written.iter().map(|Written { name, arguments }| {
        let arguments = arguments.map_or("{}", RawValue::get);
        // Some models quote the arguments as one string.
        call(name, serde_json::from_str::<String>(arguments).as_deref().unwrap_or(arguments))
    });
    calls.collect()
}

#[cfg(test)]
mod tests {
    use super::super::Dialect;
    use super::*;

    /// Checks the outcome with the reply whole, and cut at random points.
    #[track_caller]
    fn check(reply: &str, truncated: bool, text: &str, calls: &[(&str, &str)]) {
        let mut random = fastrand::Rng::with_seed(3);
        for cuts_in_100 in 0..=100 {
            let (mut parser, mut shown) =
                (Parser::new(["a", "b"].map(|name| Dialect::Qwen3.call_start(name))), String::new());
            for part in reply.split_inclusive(|_| random.u8(..100) < cuts_in_100) {
                shown += parser.push(part);
            }
            let (rest, message) = parser.finish(truncated);
            assert_eq!((&*(shown + &rest), &*message.content), (text, text));
            assert_eq!(message.calls.iter().map(|call| (&*call.name, &*call.arguments)).collect::<Vec<_>>(), calls);
        }
    }

    #[test]
    fn shows_text_without_thoughts() {
        check("<think>hm <tool_call></think>\n\né < <b> 🦀\n\nend <to", false, "é < <b> 🦀\n\nend <to", &[]);
        check("one </think>two\n", false, "one two", &[]);
    }

    #[test]
    fn finds_calls_among_text() {
        let reply = "Look.\n<tool_call>\n{\"name\": \"a\", \"arguments\": {\"x\": 1}}\n</tool_call>\n\
                     <tool_call>{\"name\": \"b\"}</tool_call>Done.";
        check(reply, false, "Look.\nDone.", &[("a", r#"{"x": 1}"#), ("b", "{}")]);
    }

    #[test]
    fn accepts_lists_quoted_arguments_and_a_missing_end_tag() {
        let reply = r#"<tool_call>[{"name": "a", "arguments": "{\"x\":1}"}, {"name": "b", "parameters": {}}]"#;
        check(reply, false, "", &[("a", r#"{"x":1}"#), ("b", "{}")]);
        check("<tool_call>[]</tool_call>", false, "", &[]);
    }

    #[test]
    fn json_without_tags_is_a_call_only_to_a_tool_on_offer() {
        check(r#" {"name": "a", "arguments": {}}"#, false, "", &[("a", "{}")]);
        for answer in [r#"{"name": "c", "arguments": {}}"#, r#"{"name": "a"}"#, "{"] {
            check(answer, false, answer, &[]);
        }
    }

    #[test]
    fn a_tag_inside_an_argument_is_data() {
        let reply = r#"<tool_call>{"name": "a", "arguments": {"x": "</tool_call>"}}</tool_call>"#;
        check(reply, false, "", &[("a", r#"{"x": "</tool_call>"}"#)]);
    }

    #[test]
    fn a_malformed_call_is_passed_on_and_a_cut_one_is_not() {
        check(r#"<tool_call>{"name": "a", "arguments": {x}}</tool_call>"#, false, "", &[("a", "{x}}")]);
        check(r#"Wait <tool_call>{"name": "a", "argu"#, true, "Wait", &[]);
    }
}
