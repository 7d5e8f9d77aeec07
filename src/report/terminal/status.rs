//! The text output of `kfresh status`: a table of groups, by descending severity.

use std::fmt::Write;

use super::pipeline::format_end_to_end;
use super::{escape_controls, format_optional_value, render_table};
use crate::model::Status;
use crate::report::api::{Cluster, GroupSummary};
use crate::support::format::{format_count, format_duration, format_number};

/// The maximum number of group summaries printed below the table.
const MAX_NOTES: usize = 10;

/// `groups` is the first page, by severity, of `total` matching groups.
pub fn render_groups(cluster: &Cluster, groups: &[GroupSummary], total: usize) -> String {
    let counts = &cluster.counts;
    let mut text = format!(
        "Cluster {}: {}, {} late, {} unknown, {} abandoned\n",
        escape_controls(&cluster.name),
        format_count(counts.groups, "group"),
        counts.late_groups,
        counts.unknown_groups,
        counts.abandoned_groups,
    );
    for broker in cluster.brokers.iter().filter(|broker| !broker.reachable) {
        let _ = writeln!(
            text,
            "Broker {} at {} does not respond.",
            broker.id,
            escape_controls(&broker.address)
        );
    }
    if counts.groups == 0 {
        return text
            + "Kafka hides the groups that a principal may not describe. kfresh check shows the ACLs.\n";
    }
    if total == 0 {
        return text + "No group matches.\n";
    }
    let mut headings = vec![
        "GROUP",
        "TOPIC",
        "STATUS",
        ">STALENESS",
        ">MAX LAG",
        ">TOTAL LAG",
        ">MEMBERS",
        "OWNER",
        "CAUSE",
        "TYPE",
    ];
    let has_pipelines = groups.iter().any(|group| {
        group
            .end_to_end_seconds
            .or(group.end_to_end_at_least_seconds)
            .is_some()
    });
    headings.extend(has_pipelines.then_some(">END TO END"));
    let rows = groups.iter().map(|group| {
        let mut row = build_group_row(group);
        row.extend(has_pipelines.then(|| {
            match (group.end_to_end_seconds, group.end_to_end_at_least_seconds) {
                (None, None) => "-".into(),
                (seconds, at_least_seconds) => format_end_to_end(seconds, at_least_seconds),
            }
        }));
        row
    });
    text += "\n";
    text += &render_table(&headings, rows);
    if total > groups.len() {
        let _ = writeln!(
            text,
            "and {} more; raise --limit to see them",
            total - groups.len()
        );
    }
    let unhealthy = groups.iter().filter(|group| {
        group.late
            || group.provisional_cause.is_some()
            || group.status == Status::Unknown
            || group.unmeasured_partitions > 0
    });
    let notes = unhealthy.filter_map(|group| {
        Some(format!(
            "{}: {}\n",
            escape_controls(&group.id),
            escape_controls(group.summary.as_ref()?)
        ))
    });
    let notes: String = notes.take(MAX_NOTES).collect();
    if !notes.is_empty() {
        let _ = write!(
            text,
            "\n{notes}\nkfresh explain GROUP gives the evidence and what to do.\n"
        );
    }
    text
}

fn build_group_row(group: &GroupSummary) -> Vec<String> {
    let topic = group.worst_topic.as_deref().unwrap_or("-");
    let worst = group.worst.as_ref();
    vec![
        group.id.to_string(),
        match group.topic_count {
            0 | 1 => topic.to_owned(),
            topics => format!("{topic} +{}", topics - 1),
        },
        format_status(group),
        format_optional_value(worst, |worst| {
            format_staleness(worst.lag_seconds, worst.unmeasured_partitions)
        }),
        format_optional_value(worst.and_then(|worst| worst.max_lag), format_number),
        format_optional_value(worst.and_then(|worst| worst.total_lag), format_number),
        format_optional_value(group.members, |members| members.to_string()),
        group.owner.to_string(),
        match (group.provisional_cause, group.cause) {
            (Some(cause), _) => format!("{cause} (provisional)"),
            (None, cause) => cause.map_or_else(|| "-".into(), |cause| cause.to_string()),
        },
        format_optional_value(group.group_type, |group_type| group_type.to_string()),
    ]
}

pub(super) fn format_status(group: &GroupSummary) -> String {
    match group.status {
        _ if group.abandoned => "abandoned".into(),
        status if group.late && !status.is_stuck() => format!("{status}, late"),
        status => status.to_string(),
    }
}

pub(super) fn format_staleness(seconds: Option<f64>, unmeasured: u32) -> String {
    let bound = if unmeasured > 0 { ">=" } else { "" };
    format_optional_value(seconds, |seconds| {
        format!("{bound}{}", format_duration(seconds))
    })
}
