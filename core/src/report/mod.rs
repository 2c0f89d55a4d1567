//! What a run tells the application: its events, the approvals that it asks for, how it ended and its result.

mod address;
mod approval;
mod ending;
mod event;
mod event_log;
mod form;
mod limits;
mod pending;
mod result;
mod stream;
mod todo;
mod transcript;

pub use address::Address;
pub use approval::{Approval, ApprovalRequest};
pub use ending::Ending;
pub(crate) use event::Observer;
pub use event::{Event, EventKind};
pub use event_log::{EventLog, NumberedEvent};
pub use limits::{Limit, Limits};
pub use pending::{Answer, Pending, QuestionRequest};
pub(crate) use result::AttachedTranscript;
pub use result::{CallRecord, CallStatus, RunError, RunResult};
pub use stream::Events;
pub use todo::{Todo, TodoStatus};
pub(crate) use transcript::{Transcript, TurnId};
