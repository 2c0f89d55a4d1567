//! The `web_fetch` and `web_search` tools. Both ask for approval unless the policy allows them.
//!
//! ```
//! use rolecast_web::{SearchEngine, web_fetch, web_search};
//!
//! let tools = [web_fetch(), web_search(SearchEngine::from_env())];
//! ```

mod address;
mod fetch;
mod html;
mod http;
mod search;
#[cfg(test)]
mod tests;

pub use fetch::web_fetch;
pub use search::{EngineError, SearchEngine, web_search, web_search_at};

/// `text` on one line, cut to at most `bytes`.
fn one_line(text: &str, bytes: usize) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    rolecast_core::clip(&words.collect::<Vec<_>>().join(" "), bytes).into_owned()
}
