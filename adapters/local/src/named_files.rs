//! Reads the files that a request names before the model answers, since a small model would rather invent their text.

use rolecast_core::model::{Message, Reply, Request, Role, ToolCall};
use serde_json::json;

const MOST_FILES: usize = 4;
/// A list, since `os.path` and `example.com` have the same shape as a file's name.
const EXTENSIONS: &str = "adoc c cc cfg conf cpp cs css csv diff eml go h hpp htm html ini java js json jsonl jsx kt \
    lock log lua md patch php pl py rb rs rst scala sh sql srt swift tex toml ts tsv tsx txt vue xml yaml yml";

/// Calls of `read` for the files that the first line of a new message names. Later lines are often piped-in text.
pub(crate) fn reads(request: Request<'_>) -> Option<Reply> {
    request.tools.iter().find(|tool| tool.name == "read" && tool.parameters["properties"]["file_path"].is_object())?;
    let message = request.messages.last().filter(|last| last.role == Role::User)?;
    let line =
        message.content.lines().next().filter(|line| !line.starts_with("diff -") && !line.starts_with("--- "))?;
    let mut paths = Vec::new();
    for path in line.split_whitespace().filter_map(as_path) {
        paths.extend((paths.len() < MOST_FILES && !paths.contains(&path)).then_some(path));
    }
    let call = |path| ToolCall {
        name: "read".into(),
        arguments: format!(r#"{{"file_path": {}}}"#, json!(path)),
        ..ToolCall::default()
    };
    let calls: Vec<_> = paths.into_iter().map(call).collect();
    (!calls.is_empty()).then(|| Reply { message: Message::assistant("", calls), ..Reply::say("") })
}

fn as_path(word: &str) -> Option<&str> {
    let word = word.trim_start_matches(['"', '\'', '`', '(', '@']).trim_end_matches(|c: char| !c.is_alphanumeric());
    // `notes.txt's` and `main.rs:12` name their files too.
    let word = word.split(['\'', '’', ':']).next()?;
    let (stem, extension) = word.rsplit_once('.')?;
    let is_product = extension == "js" && stem.starts_with(char::is_uppercase) && !stem.contains('/');
    let is_plain = word.chars().all(|c| c.is_alphanumeric() || "._-/~".contains(c)) && !stem.is_empty();
    (is_plain && !is_product && EXTENSIONS.split(' ').any(|known| extension.eq_ignore_ascii_case(known)))
        .then_some(word)
}

#[cfg(test)]
mod tests {
    use rolecast_core::model::{Cached, ToolSpec};

    use super::*;

    fn read_for(tool: &str, messages: Vec<Message>) -> Vec<String> {
        let parameters = json!({"properties": {"file_path": {}}});
        let tools = [Cached::new(ToolSpec { name: tool.into(), description: String::new(), parameters })];
        let (system, messages) = (Cached::new(String::new()), Vec::from_iter(messages.into_iter().map(Cached::new)));
        let calls = reads(Request::new(&system, &tools, &messages)).into_iter().flat_map(|reply| reply.message.calls);
        calls.map(|call| call.arguments.split('"').nth(3).unwrap().to_owned()).collect()
    }

    #[test]
    fn finds_the_files_of_the_first_line() {
        let read = |text: &str| read_for("read", vec![Message::user(text)]);
        assert_eq!(
            read("Is `src/a.rs:12` like (../B.MD), or notes.txt's end? See src/a.rs."),
            ["src/a.rs", "../B.MD", "notes.txt"]
        );
        for text in [
            "Node.js, e.g. os.path at example.com",
            "https://a.org/b.md *.rs .md me@a.org",
            "Sum up\n\nin a.txt",
            "diff --git a/x.rs b/x.rs",
        ] {
            assert!(read(text).is_empty(), "{text}");
        }
    }

    #[test]
    fn needs_the_tool_and_a_new_message() {
        assert!(read_for("grep", vec![Message::user("a.txt")]).is_empty());
        assert!(read_for("read", vec![Message::user("a.txt"), Message::tool("1", "b.txt")]).is_empty());
    }
}
