//! The text output of `kfresh explain`: the diagnosis and partitions of one group.

use std::fmt::Write;

use super::pipeline::list_pipeline_lines;
use super::status::{format_staleness, format_status};
use super::{escape_controls, format_optional_value, render_table};
use crate::model::{Age, SloSnapshot};
use crate::report::api::{Group, GroupPartition, GroupTopic};
use crate::support::format::{
    describe_transaction, format_count, format_duration, format_number, format_rate,
};

/// Renders the status, and the diagnosis of each topic.
pub fn render_overview(group: &Group) -> String {
    let overview = &group.overview;
    let mut text = format!(
        "Group {}: {}\nOwner {}, {}{}{}\n",
        escape_controls(&overview.id),
        format_status(overview),
        escape_controls(&overview.owner),
        overview.members.map_or_else(
            || "members unknown".into(),
            |members| format_count(members, "member")
        ),
        (group.idle_members.filter(|idle| *idle > 0))
            .map_or_else(String::new, |idle| format!(" ({idle} idle)")),
        (overview.group_type).map_or_else(String::new, |name| format!(", {name} group")),
    );
    if let (None, Some(summary)) = (
        overview.cause.or(overview.provisional_cause),
        &overview.summary,
    ) {
        let _ = writeln!(text, "{}", escape_controls(summary));
    }
    if group.scaling.desired_members.is_some() {
        let summary = escape_controls(&group.scaling.summary);
        let _ = writeln!(text, "{:<10}{summary}", "Desired");
    }
    for group_topic in &group.topics {
        text += &render_topic(group_topic);
    }
    if overview.topic_count > group.topics.len() {
        let _ = writeln!(
            text,
            "\nand {} more; pick one with --topic",
            overview.topic_count - group.topics.len()
        );
    }
    text
}

pub fn render_partitions(group: &Group) -> String {
    let (mut text, partitions) = (String::new(), &group.partitions);
    if partitions.total > 0 {
        let headings = [
            "TOPIC",
            ">PARTITION",
            "STATUS",
            ">COMMIT",
            ">END",
            ">LAG",
            ">STALENESS",
            "BOUNDS",
            "METHOD",
            "HOST",
        ];
        text += "\n";
        text += &render_table(&headings, partitions.items.iter().map(build_partition_row));
        if partitions.total > partitions.items.len() {
            let _ = writeln!(
                text,
                "and {} more; raise --limit to see them",
                partitions.total - partitions.items.len()
            );
        }
        let mut methods: Vec<_> = partitions
            .items
            .iter()
            .map(|partition| {
                format!(
                    "{}: {}\n",
                    format_method(partition),
                    escape_controls(&partition.how)
                )
            })
            .collect();
        methods.sort_unstable();
        methods.dedup();
        text += "\n";
        text.extend(methods);
        for item in &partitions.items {
            if let Some(transaction) = &item.transaction {
                let description = format!(
                    "{}/{}: {}",
                    item.topic,
                    item.partition,
                    describe_transaction(transaction)
                );
                let _ = writeln!(text, "{}", escape_controls(&description));
            }
        }
    }
    text
}

fn render_topic(group_topic: &GroupTopic) -> String {
    let mut text = String::from("\n");
    let mut write_line = |label: &str, content: &str| {
        let _ = writeln!(text, "{label:<10}{}", escape_controls(content));
    };
    if let Some(topic) = &group_topic.topic {
        let staleness =
            format_staleness(group_topic.lag_seconds, group_topic.unmeasured_partitions);
        let (objective, lag) = (
            format_duration(group_topic.freshness_objective_seconds),
            format_optional_value(group_topic.total_lag, format_number),
        );
        write_line(
            "Topic",
            &format!(
                "{topic}: {}, {staleness} stale (objective {objective}), total lag {lag}",
                group_topic.status
            ),
        );
    }
    for (label, content) in group_topic.end_to_end.iter().flat_map(list_pipeline_lines) {
        write_line(label, &content);
    }
    if let Some(slo) = group_topic.slo {
        write_line("SLO", &format_slo(slo));
    }
    if let Some(rates) = group_topic.throughput {
        let (produced, consumed) = (
            format_rate(rates.produce_rate),
            format_rate(rates.consume_rate),
        );
        write_line(
            "Trend",
            &format!(
                "{}: {produced} arriving, {consumed} consumed",
                rates.lag_trend
            ),
        );
    }
    if let Some(diagnosis) = group_topic
        .diagnosis
        .as_ref()
        .or(group_topic.early_diagnosis.as_ref())
    {
        let qualifier = if diagnosis.provisional {
            " (provisional)"
        } else {
            ""
        };
        write_line(
            "Cause",
            &format!("{}{qualifier}. {}", diagnosis.cause, diagnosis.summary),
        );
        for (index, fact) in diagnosis.evidence.iter().enumerate() {
            write_line(if index == 0 { "Evidence" } else { "" }, fact);
        }
        write_line("Remedy", &diagnosis.remedy);
        if let Some(url) = &group_topic.policy.runbook_url {
            write_line("Runbook", url);
        }
    }
    if let Some(ahead) = group_topic.ahead_of_log.filter(|ahead| *ahead > 0) {
        write_line(
            "Warning",
            &format!(
                "Its commits pass the end of the log by {}.",
                format_count(ahead, "offset")
            ),
        );
    }
    text
}

fn format_slo(slo: SloSnapshot) -> String {
    let durations = (slo.list_seconds())
        .map(|(state, seconds)| format!("{} {state}", format_duration(seconds)));
    let percentage = (slo.target * 100.0) as f32;
    format!(
        "target {percentage}%; since kfresh started: {}",
        durations.join(", ")
    )
}

fn build_partition_row(partition: &GroupPartition) -> Vec<String> {
    let host = partition.member.as_ref().map(|member| member.host.as_str());
    vec![
        partition.topic.to_string(),
        partition.partition.to_string(),
        partition.status.to_string(),
        format_optional_value(partition.commit, |offset| offset.to_string()),
        format_optional_value(partition.end, |offset| offset.to_string()),
        format_optional_value(partition.lag, format_number),
        format_optional_value(partition.age, |age| format_duration(age.seconds)),
        format_optional_value(partition.age, format_bounds),
        format_method(partition),
        host.unwrap_or(match partition.assigned {
            Some(true) => "several",
            Some(false) => "-",
            None => "?",
        })
        .to_owned(),
    ]
}

fn format_bounds(age: Age) -> String {
    match (
        format_duration(age.at_least),
        age.at_most.map(format_duration),
    ) {
        (min, Some(max)) if min == max => min,
        (min, Some(max)) => format!("{min} to {max}"),
        (min, None) => format!(">={min}"),
    }
}

fn format_method(partition: &GroupPartition) -> String {
    let names = [
        partition.age.map(|age| age.method.as_str()),
        partition.reason.map(|reason| reason.as_str()),
    ];
    names.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
