//! Finds the call that a server's form is for. Many runs share a server, and no run may see another's form.

use std::sync::Mutex;

use rmcp::model::{ElicitRequestParams, ElicitResult, ElicitationAction};
use rolecast_core::lock;
use tokio::sync::{mpsc, oneshot};

pub(super) type Asked = (ElicitRequestParams, oneshot::Sender<ElicitResult>);
type Inbox = mpsc::UnboundedSender<Asked>;

tokio::task_local! {
    /// From protocol 2026-07-28 a form is a request's result, so rmcp hands it over from within that request.
    static OWN: Inbox;
}

/// The requests under way on one connection, each with its run.
#[derive(Default)]
pub(super) struct Requests(Mutex<Vec<(String, Inbox)>>);

impl Requests {
    /// The request, and the forms that come for it.
    pub fn watch<F: Future>(
        &self,
        run: &str,
        request: F,
    ) -> (impl Future<Output = F::Output> + use<F>, mpsc::UnboundedReceiver<Asked>) {
        let (inbox, forms) = mpsc::unbounded_channel();
        let mut all = lock(&self.0);
        all.retain(|(_, inbox)| !inbox.is_closed());
        all.push((run.into(), inbox.clone()));
        (OWN.scope(inbox, request), forms)
    }

    /// Older protocols do not say which request a form is for, so it is shown only if all are of one run.
    fn only_run(&self) -> Option<Inbox> {
        let mut all = lock(&self.0);
        all.retain(|(_, inbox)| !inbox.is_closed());
        let (run, inbox) = all.last()?;
        all.iter().all(|(other, _)| other == run).then(|| inbox.clone())
    }

    pub async fn show(&self, form: ElicitRequestParams) -> ElicitResult {
        let (reply, result) = oneshot::channel();
        let unanswered = ElicitResult::new(ElicitationAction::Cancel);
        let Some(inbox) = OWN.try_with(Inbox::clone).ok().or_else(|| self.only_run()) else { return unanswered };
        let _ = inbox.send((form, reply));
        result.await.unwrap_or(unanswered)
    }
}
