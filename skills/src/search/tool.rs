//! The `search_skills` tool.

use futures::channel::oneshot;
use rolecast_core::permission::PatternKind;
use rolecast_core::{Action, Tool};
use schemars::JsonSchema;
use serde::Deserialize;

use super::meaning::Pace;
use super::{Hit, Search};

const DEFAULT_LIMIT: usize = 5;
const MAX_LIMIT: usize = 25;
const SUMMARY_BYTES: usize = 400;

#[derive(Deserialize, JsonSchema)]
struct Args {
    /// What you need done.
    query: String,
    /// Default 5, at most 25.
    limit: Option<usize>,
}

impl Search {
    /// The `search_skills` tool. It finds only [what the calling frame may](rolecast_core::ToolContext::findable_skills).
    ///
    /// Like [`Search::choose`], it embeds only a few new skills at a call, and is lexical until all have a vector.
    pub fn tool(&self) -> Tool {
        let search = self.clone();
        let prepare = move |Args { query, limit }| {
            if query.trim().is_empty() {
                return Err("the query is empty: say what you need done".into());
            }
            let (search, limit) = (search.clone(), limit.unwrap_or(DEFAULT_LIMIT).clamp(1, MAX_LIMIT));
            Ok(Action::new(Vec::new(), move |context| async move {
                let (skills, (sender, receiver)) = (context.findable_skills(), oneshot::channel());
                let work = move || sender.send(search.hits(&skills, &[&query], limit, Pace::Prompt).concat());
                std::thread::Builder::new().spawn(work)?;
                let lines: Vec<_> = receiver.await.map_err(|_| "the search failed")?.iter().map(line).collect();
                Ok(if lines.is_empty() { "No skill matches.".into() } else { lines.join("\n") })
            }))
        };
        Tool::guarded("search_skills", "Finds skills by what they are for.", prepare)
            .patterns(PatternKind::Skill)
            .idempotent()
    }
}

/// One line, so that a description cannot pass for another result.
fn line(hit: &Hit) -> String {
    let summary = hit.skill.summary().split_whitespace().collect::<Vec<_>>().join(" ");
    format!("- {}: {}", hit.skill.name, rolecast_core::clip(&summary, SUMMARY_BYTES))
}
