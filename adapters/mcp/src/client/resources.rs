//! A server's resources, as two more tools of that server.

use std::sync::Arc;

use futures::FutureExt;
use rmcp::model::{CallToolResult, ContentBlock, PaginatedRequestParams, ReadResourceRequestParams};
use rolecast_core::{Action, Output, Tool, ToolContext, ToolError};
use serde::Deserialize;
use serde_json::json;

use super::output;
use super::upstream::Upstream;

pub(super) const LIST: &str = "list_resources";
pub(super) const READ: &str = "read_resource";

#[derive(Deserialize)]
struct ListArgs {
    cursor: Option<String>,
}

#[derive(Deserialize)]
struct ReadArgs {
    uri: String,
}

fn line(uri: &str, name: &str, about: Option<&str>) -> String {
    format!("{uri} {name} {}", about.unwrap_or_default())
}

impl Upstream {
    pub(super) fn list_tool(self: &Arc<Self>, name: &str) -> Tool {
        let upstream = self.clone();
        let description = format!("Lists the resources of the MCP server '{}', such as files and records.", self.name);
        let schema = json!({"type": "object", "properties": {"cursor": {"type": "string"}}});
        Tool::guarded_with_schema(name, &description, schema, move |ListArgs { cursor }| {
            let upstream = upstream.clone();
            Ok(Action::new(Vec::new(), move |context| upstream.list_resources(cursor, context)))
        })
    }

    pub(super) fn read_tool(self: &Arc<Self>, name: &str) -> Tool {
        let upstream = self.clone();
        let description = format!("Reads a resource of the MCP server '{}'.", self.name);
        let schema = json!({"type": "object", "properties": {"uri": {"type": "string"}}, "required": ["uri"]});
        Tool::guarded_with_schema(name, &description, schema, move |ReadArgs { uri }| {
            let upstream = upstream.clone();
            Ok(Action::new(Vec::new(), move |context| upstream.read_resource(uri, context)))
        })
    }

    async fn list_resources(
        self: Arc<Self>,
        cursor: Option<String>,
        context: ToolContext,
    ) -> Result<Output, ToolError> {
        let listed = self.request(Some(&context), |service| {
            Box::pin(async {
                let is_first = cursor.is_none();
                let page = service.list_resources(Some(PaginatedRequestParams::default().with_cursor(cursor))).await?;
                let mut lines: Vec<_> =
                    page.resources.iter().map(|it| line(&it.uri, &it.name, it.description.as_deref())).collect();
                // Many servers have no templates, and refuse the request for them.
                if is_first && let Ok(templates) = service.list_all_resource_templates().await {
                    lines
                        .extend(templates.iter().map(|it| line(&it.uri_template, &it.name, it.description.as_deref())));
                }
                lines.extend(page.next_cursor.map(|cursor| format!("For more, give the cursor {}", json!(cursor))));
                Ok(lines)
            })
        });
        let text = listed.await?.iter().map(|line| line.trim_end()).collect::<Vec<_>>().join("\n");
        let text = if text.is_empty() { "There are none.".into() } else { text };
        output::of(CallToolResult::success(vec![ContentBlock::text(text)]), self.secrets())
    }

    async fn read_resource(self: Arc<Self>, uri: String, context: ToolContext) -> Result<Output, ToolError> {
        let request = ReadResourceRequestParams::new(uri);
        let read = self.request(Some(&context), |service| service.read_resource(request).boxed()).await?;
        output::of(
            CallToolResult::success(read.contents.into_iter().map(ContentBlock::resource).collect()),
            self.secrets(),
        )
    }
}
