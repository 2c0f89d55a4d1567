//! Asks a frame's workspace about itself.

use std::sync::Arc;

use crate::effect::{Frame, Outcome};
use crate::error::ErrorKind;
use crate::report::Ending;
use crate::tool::{Findings, Survey, Surveyor, Tool};

pub(super) async fn call(frame: &Arc<Frame>, survey: &Survey) -> Outcome {
    let Some((tool, surveyor)) = surveyor_of(frame) else { return Outcome::Surveyed(Box::default()) };
    let context = frame.context_for(tool);
    let survey = survey.clone();
    match tokio::task::spawn_blocking(move || surveyor(&context, &survey)).await {
        Ok(findings) => Outcome::Surveyed(Box::new(redacted(frame, findings))),
        Err(error) => Ending::failed(ErrorKind::Other, format!("the workspace could not be read: {error}")).into(),
    }
}

/// The same on this thread, for a frame that does not run.
pub(crate) fn survey_now(frame: &Arc<Frame>, survey: &Survey) -> Findings {
    let surveying = surveyor_of(frame).map(|(tool, surveyor)| surveyor(&frame.context_for(tool), survey));
    redacted(frame, surveying.unwrap_or_default())
}

fn surveyor_of(frame: &Frame) -> Option<(&Tool, Arc<Surveyor>)> {
    frame.plan.env.tools.iter().find_map(|tool| Some((tool, tool.surveyor()?.clone())))
}

fn redacted(frame: &Frame, mut findings: Findings) -> Findings {
    if let Some(surroundings) = &mut findings.surroundings {
        for text in surroundings.instructions.iter_mut().chain(&mut surroundings.memory) {
            *text = frame.run.redacted(std::mem::take(text));
        }
    }
    findings
}
