//! Mends a server's messages. rmcp drops one that it cannot parse, and the call would wait out its time-out.

use std::borrow::Cow;
use std::fmt;
use std::io::{self, Cursor};

use futures::stream::try_unfold;
use rmcp::model::{ErrorData, RequestId, ServerJsonRpcMessage};
use rmcp::transport::async_rw::DEFAULT_MAX_LINE_LENGTH;
use serde::Deserializer;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio_util::io::StreamReader;

pub(super) type Lines = Box<dyn AsyncRead + Send + Unpin>;

/// The output of a server's process, with each line mended.
pub(super) fn mended_lines(output: impl AsyncRead + Send + Unpin + 'static) -> Lines {
    let lines = try_unfold((BufReader::new(output), true), |(mut output, starts_line)| async move {
        let mut piece = Vec::new();
        if (&mut output).take(DEFAULT_MAX_LINE_LENGTH as u64).read_until(b'\n', &mut piece).await? == 0 {
            return io::Result::Ok(None);
        }
        let ends_line = piece.ends_with(b"\n");
        // The pieces of a line that is too long pass as they are, and rmcp fails its call.
        if starts_line && ends_line {
            piece = format!("{}\n", mend(String::from_utf8_lossy(&piece).trim())).into_bytes();
        }
        Ok(Some((Cursor::new(piece), (output, ends_line))))
    });
    Box::new(StreamReader::new(Box::pin(lines)))
}

/// The message in a form that parses. An answer that has none becomes an error for its request.
pub(super) fn mend(text: &str) -> Cow<'_, str> {
    let text = without_lone_surrogates(text);
    let Err(problem) = serde_json::from_str::<ServerJsonRpcMessage>(&text) else { return text };
    let mut envelope = Envelope::default();
    // What comes before the fault is enough.
    let _ = serde_json::Deserializer::from_str(&text).deserialize_map(&mut envelope);
    let Envelope { id: Some(id), has_version: true, has_outcome: true } = envelope else { return text };
    let error = ErrorData::parse_error(format!("its answer cannot be read: {problem}"), None);
    serde_json::to_string(&ServerJsonRpcMessage::error(error, Some(id))).map_or(text, Cow::Owned)
}

/// JavaScript and Python write half of a surrogate pair where text was cut inside an emoji.
fn without_lone_surrogates(text: &str) -> Cow<'_, str> {
    const ESCAPE: usize = r"\u0000".len();
    let unit_at = |at: usize| u16::from_str_radix(text.get(at..at + ESCAPE)?.strip_prefix(r"\u")?, 16).ok();
    let mut mended = Cow::Borrowed(text);
    let mut next = 0;
    for (at, _) in text.match_indices('\\') {
        if at < next {
            continue;
        }
        next = at + 2;
        match (unit_at(at), unit_at(at + ESCAPE)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => next = at + 2 * ESCAPE,
            (Some(0xD800..=0xDFFF), _) => mended.to_mut().replace_range(at..at + ESCAPE, r"\ufffd"),
            _ => {}
        }
    }
    mended
}

/// What tells an answer from a line of a log.
#[derive(Default)]
struct Envelope {
    id: Option<RequestId>,
    has_version: bool,
    has_outcome: bool,
}

impl<'de> Visitor<'de> for &mut Envelope {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON-RPC message")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while let Some(key) = fields.next_key::<String>()? {
            self.has_version |= key == "jsonrpc";
            self.has_outcome |= key == "result" || key == "error";
            if key == "id" {
                self.id = fields.next_value()?;
            } else {
                fields.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lone_surrogates_are_replaced() {
        assert_eq!(without_lone_surrogates(r"\ud83d \ude00\ud83d\ude00"), r"\ufffd \ufffd\ud83d\ude00");
        assert_eq!(without_lone_surrogates(r"\\ud83d \u00e9 \é \u12"), r"\\ud83d \u00e9 \é \u12");
    }

    #[test]
    fn a_line_of_a_log_fails_no_call() {
        let line = r#"{"level": "warn", "id": 1, "error": "slow"}"#;
        assert_eq!(mend(line), line);
    }
}
