//! Lets a tool's own validator overrule its JSON Schema, which cannot say all that a validator does.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::Value;

use super::{Schema, Tool, ToolContext, ToolError};

type Verdict = BoxFuture<'static, Result<(), ToolError>>;

pub(super) struct SecondOpinion {
    outline: Value,
    schema: Schema,
    check: Box<dyn Fn(ToolContext, Value) -> Verdict + Send + Sync>,
}

impl Tool {
    /// Shows `check` the arguments that miss the tool's schema but meet the looser schema `outline`.
    ///
    /// If it accepts them, the call goes on to the permission check. Otherwise the model reads its error. Use it for a
    /// validator that takes more than its schema says, as one that trims a text does, or that has its own messages.
    #[must_use]
    pub fn second_opinion<F>(
        self,
        outline: Value,
        check: impl Fn(ToolContext, Value) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), ToolError>> + Send + 'static,
    {
        let check = Box::new(move |context, arguments| check(context, arguments).boxed());
        let opinion = SecondOpinion { outline, schema: Schema::default(), check };
        self.with(|parts| parts.second_opinion = Some(Arc::new(opinion)))
    }

    /// What the tool's own validator says to arguments that miss the schema, if it has a say.
    pub(crate) fn ask_validator(&self, context: &ToolContext, arguments: &Value) -> Option<Verdict> {
        let opinion = self.0.second_opinion.as_ref().filter(|_| arguments.is_object())?;
        opinion.schema.validate(&opinion.outline, arguments).ok()?;
        Some((opinion.check)(context.clone(), arguments.clone()))
    }
}
