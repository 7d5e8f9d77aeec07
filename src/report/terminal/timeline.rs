//! The timeline that `kfresh explain` prints.

use std::sync::Arc;

use super::render_table;
use crate::model::{Finding, FindingKind, Time};
use crate::report::api::HistoryEvent;
use crate::support::format::format_duration;

/// Renders `events` and the `findings` that are not among them, oldest first.
pub fn render_timeline(events: &[HistoryEvent], findings: &[Arc<Finding>], now: Time) -> String {
    let event_rows = events.iter().map(|event| {
        let cause = event.cause.map(|cause| format!(": {cause}"));
        let cells = [
            format!("{}{}", event.kind, cause.unwrap_or_default()),
            event.topic.as_deref().unwrap_or("-").into(),
            event.summary.clone(),
        ];
        (event.at, cells)
    });
    let finding_rows = (findings.iter())
        .filter(|finding| !matches!(finding.kind, FindingKind::Rewind | FindingKind::Expired))
        .map(|finding| {
            let partition = finding.partition.map(|partition| format!("/{partition}"));
            let cells = [
                finding.kind.to_string(),
                format!("{}{}", finding.topic, partition.unwrap_or_default()),
                finding.detail.clone().unwrap_or_default(),
            ];
            (finding.at, cells)
        });
    let mut rows: Vec<_> = event_rows.chain(finding_rows).collect();
    if rows.is_empty() {
        return String::new();
    }
    rows.sort_by_key(|(at, _)| *at);
    let rows = rows.into_iter().map(|(at, [event, topic, detail])| {
        vec![format_duration(now.seconds_since(at)), event, topic, detail]
    });
    format!(
        "\n{}",
        render_table(&[">AGO", "EVENT", "TOPIC", "DETAIL"], rows)
    )
}
