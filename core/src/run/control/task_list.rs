//! The calls that work on the shared task list.

use crate::effect::{Call, CallResult, ControlKind, ListCall, MailCall, Outcome};
use crate::helpers::lock;
use crate::plan::task_list::{GetArgs, NewTeamArgs, NoArgs};
use crate::report::EventKind;
use crate::run::agent::Agent;
use crate::tool::{ListTool, Tool};

impl Agent<'_> {
    pub(super) async fn use_task_list(
        &self,
        call: &Call,
        tool: &Tool,
        kind: ListTool,
    ) -> Result<CallResult, CallResult> {
        let request = match kind {
            ListTool::Create => ListCall::Create(self.arguments(call, tool)?),
            ListTool::Update => ListCall::Update(self.arguments(call, tool)?),
            ListTool::Get => ListCall::Get(self.arguments::<GetArgs>(call, tool)?.task_id),
            ListTool::List => self.arguments(call, tool).map(|NoArgs {}| ListCall::List)?,
            ListTool::CreateTeam => {
                let NewTeamArgs { team_name, description } = self.arguments(call, tool)?;
                ListCall::CreateTeam { name: team_name, description: description.unwrap_or_default() }
            }
            ListTool::DeleteTeam => self.arguments(call, tool).map(|NoArgs {}| ListCall::DeleteTeam)?,
        };
        self.admit(call, ControlKind::Use, Vec::new()).await?;
        if matches!(request, ListCall::DeleteTeam) && lock(&self.children).unreported() > 0 {
            return Err(CallResult::error(
                "Members are still at work. Wait for their reports, or end them with task_stop.",
            ));
        }
        let name = self.frame.as_child().and_then(|origin| origin.spec.name.clone());
        let caller = name.unwrap_or_else(|| self.frame.plan.guard.skill.to_string());
        match self.mail(call, MailCall::List { call: request, caller }).await {
            Outcome::Listed { text, changed } => {
                if !changed.is_empty() {
                    self.frame.emit(|| EventKind::TodosChanged { todos: self.frame.run.mail.task_list().as_plan() });
                }
                Ok(CallResult::ok(text))
            }
            other => Ok(other.into_result()),
        }
    }
}
