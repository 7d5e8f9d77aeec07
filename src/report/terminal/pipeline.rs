//! The lines of `kfresh explain` about a subscription's pipeline.

use super::format_optional_value;
use crate::model::Name;
use crate::model::pipeline::StageId;
use crate::report::api::EndToEnd;
use crate::support::format::{format_duration, format_stage};

/// Returns `seconds`, or else the lower bound `at_least_seconds`.
pub(super) fn format_end_to_end(seconds: Option<f64>, at_least_seconds: Option<f64>) -> String {
    match at_least_seconds {
        Some(seconds) => format!(">={}", format_duration(seconds)),
        None => format_optional_value(seconds, format_duration),
    }
}

/// Returns the label and the content of each line.
pub(super) fn list_pipeline_lines(end_to_end: &EndToEnd) -> Vec<(&'static str, String)> {
    let format_name = |group: &Name, topic: &Option<Name>| {
        let (group, topic) = (group.clone(), topic.clone());
        format_stage(&StageId { group, topic })
    };
    let mut summary = format_end_to_end(end_to_end.seconds, end_to_end.at_least_seconds);
    summary += " stale end to end";
    if let Some(seconds) = end_to_end.objective_seconds {
        summary += &format!(" (objective {})", format_duration(seconds));
    }
    if let Some(stage) = &end_to_end.unknown_stage {
        let name = format_name(&stage.group, &stage.topic);
        summary += &format!("; the freshness of {name} is unknown");
    } else if end_to_end.seconds.is_none() {
        summary += "; kfresh did not observe the earlier stages when the next record was written";
    }
    let path = end_to_end.path.iter().map(|stage| {
        let blame = (end_to_end.late_stage.as_ref())
            .filter(|late| (&late.group, &late.topic) == (&stage.group, &stage.topic))
            .map_or_else(String::new, |late| {
                format!(", to blame (owner {})", late.owner)
            });
        let seconds = format_optional_value(stage.seconds, format_duration);
        (
            "",
            format!(
                "{}: {seconds}{blame}",
                format_name(&stage.group, &stage.topic)
            ),
        )
    });
    [("Pipeline", summary)].into_iter().chain(path).collect()
}
