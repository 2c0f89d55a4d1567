//! Holds a reply to its form: a call names a real tool and meets its schema, and a typed answer parses.

use std::sync::Arc;

use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::{TokEnv, TokRxInfo, TokTrie, TokenizerEnv};
use llguidance::{Matcher, ParserFactory};
use rolecast_core::model::Request;
use serde_json::{Value, json};

use super::{Dialect, Vocabulary};
use crate::{Error, Result};

pub(crate) struct Grammars {
    vocabulary: Arc<Vocabulary>,
    dialect: Dialect,
    factory: ParserFactory,
}

struct Tokens {
    trie: TokTrie,
    vocabulary: Arc<Vocabulary>,
}

impl TokenizerEnv for Tokens {
    fn tok_trie(&self) -> &TokTrie {
        &self.trie
    }

    fn tokenize_bytes(&self, bytes: &[u8]) -> Vec<u32> {
        let encode = |text: &str| self.vocabulary.encode_plain(text).unwrap_or_default();
        self.trie.tokenize_with_greedy_fallback(bytes, encode)
    }
}

impl Grammars {
    pub fn new(vocabulary: Arc<Vocabulary>, dialect: Dialect, size: usize) -> Result<Self> {
        let end = vocabulary.control(dialect.turn_end()).unwrap_or_default();
        let trie = TokTrie::from(&TokRxInfo::new(size as u32, end), &vocabulary.bytes(size));
        let tokens: TokEnv = Arc::new(Tokens { trie, vocabulary: vocabulary.clone() });
        let mut factory = ParserFactory::new(&tokens, Default::default(), &[]).map_err(Error::compute)?;
        factory.quiet();
        Ok(Self { vocabulary, dialect, factory })
    }

    pub fn matcher(&self, request: Request<'_>) -> Result<Matcher> {
        // The runtime checks every call and answer, so a schema that cannot be enforced here still holds.
        let enforced =
            |schema: &Value| Some(rule_for(schema)).filter(|rule| self.compile(format!("start: {rule}")).is_ok());
        let lenient = |schema: &Value| enforced(schema).unwrap_or_else(|| rule_for(&json!({})));
        self.compile(self.grammar(request, &rule_for)).or_else(|_| self.compile(self.grammar(request, &lenient)))
    }

    pub(crate) fn compile(&self, grammar: String) -> Result<Matcher> {
        let parser = self.factory.create_parser(TopLevelGrammar::from_lark(grammar)).map_err(Error::compute)?;
        Ok(Matcher::new(Ok(parser)))
    }

    /// In Lark's syntax.
    fn grammar(&self, request: Request<'_>, rule_for: &dyn Fn(&Value) -> String) -> String {
        let [open, close] = self.dialect.call_markup().map(|markup| self.literal(markup));
        let calls = request.tools.iter().map(|tool| {
            let start = self.dialect.call_start(&tool.name);
            format!("{} {} \"}}\"", json!(start), rule_for(&closed(&tool.parameters)))
        });
        let calls = calls.collect::<Vec<_>>().join("\n    | ");
        let answer = request.output_schema.map_or("TEXT".into(), rule_for);
        // Text that begins as a call does is a call, whether or not its tags are tokens of their own.
        let text = r#"TEXT: /(?s:.+)/ & ~/\s*(<tool_call>|\{"name": )(?s:.*)/"#;
        if calls.is_empty() {
            return format!("start: {answer}\n{text}");
        }
        let start =
            if request.output_schema.is_some() { format!("calls | {answer}") } else { "calls | TEXT calls?".into() };
        format!("start: {start}\ncalls: call (\"\\n\" call)*\ncall: {open} ({calls}) {close}\n{text}")
    }

    /// Markup as a row of strings and control tokens.
    fn literal(&self, markup: &'static str) -> String {
        let quoted = |text: &str| if text.is_empty() { String::new() } else { json!(text).to_string() };
        let parts = self.vocabulary.split(markup).map(|(text, control)| match control {
            Some(token) => format!("{} <[{token}]>", quoted(text)),
            None => quoted(text),
        });
        parts.collect::<Vec<_>>().join(" ")
    }
}

/// JSON that meets a schema. It has the spaces that the model saw in training and no others, which forces more tokens.
fn rule_for(schema: &Value) -> String {
    let mut schema = schema.as_object().cloned().unwrap_or_default();
    let spacing = json!({
        "item_separator": ", ", "key_separator": ": ", "whitespace_flexible": false, "coerce_one_of": true, "lenient": true,
    });
    schema.insert("x-guidance".into(), spacing);
    format!("%json {}", Value::from(schema))
}

/// A tool takes no arguments beyond those that it lists, unless it says so.
fn closed(parameters: &Value) -> Value {
    let mut parameters = parameters.as_object().cloned().unwrap_or_default();
    parameters.entry("type").or_insert("object".into());
    if parameters.contains_key("properties") {
        parameters.entry("additionalProperties").or_insert(false.into());
    }
    parameters.into()
}
