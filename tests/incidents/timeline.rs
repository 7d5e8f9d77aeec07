//! Prints one scenario's observations and results, poll by poll.

use kfresh::model::GroupOffsets;

use crate::shared::recording::Frame;
use crate::shared::scores::PollScore;
use crate::shared::table::format_optional_value;

pub fn print_timeline(score: &PollScore, frames: &[Frame], started_at: f64) {
    let truth = score.truth;
    let format_seconds = |seconds: Option<f64>| format_optional_value(seconds.map(f64::round));
    println!(
        "\n{}: objective {} s; {}; drained at {}",
        truth.group,
        truth.freshness_seconds,
        truth.format_causes(),
        format_seconds(truth.drained_at)
    );
    println!(
        " time truth            status         late  cause               lag  age catch-up needed \
         topic commit/high watermark, members"
    );
    for frame in frames {
        let at = frame.poll.ended.as_seconds() - started_at;
        let group = frame
            .poll
            .groups
            .iter()
            .find(|group| *group.id == truth.group);
        for sample in score.samples.iter().filter(|sample| sample.at == at) {
            let topic = sample.topic.as_deref().unwrap_or_default();
            let is_wrong = sample.late && !truth.accepts_cause(at, sample.get_cause());
            println!(
                "{at:5.0} {:16} {:14} {:5} {:16} {:>6} {:>4} {:>8} {:>6} {:5} {}, {}",
                truth.get_cause(at).unwrap_or("-"),
                sample.status,
                if is_wrong {
                    "WRONG".into()
                } else {
                    sample.late.to_string()
                },
                sample.get_cause(),
                format_optional_value(sample.total_lag),
                format_seconds(sample.lag_seconds),
                format_seconds(sample.catch_up_seconds),
                format_optional_value(sample.consumers_needed),
                topic.trim_start_matches(&truth.group),
                format_optional_value(group.and_then(|group| format_offsets(frame, group, topic))),
                format_optional_value(group.and_then(format_members)),
            );
        }
    }
}

fn format_offsets(frame: &Frame, group: &GroupOffsets, topic: &str) -> Option<String> {
    let mut all_commits = group.commits.as_ref().ok()?.iter();
    let commits = all_commits.find(|commits| &*commits.topic == topic)?;
    let partitions = &frame.poll.find_topic(topic)?.partitions;
    let offsets = partitions.iter().enumerate().map(|(index, metadata)| {
        let commit = commits
            .offsets
            .iter()
            .find(|commit| commit.0.as_index() == index);
        let high_watermark = metadata.high_watermark.ok().map(|sample| sample.offset);
        format!(
            "{}/{}",
            format_optional_value(commit.map(|commit| commit.1)),
            format_optional_value(high_watermark)
        )
    });
    Some(offsets.collect::<Vec<_>>().join(" "))
}

/// Formats the suffix of each member id in `group`, with the member's partition count.
fn format_members(group: &GroupOffsets) -> Option<String> {
    let membership = group.membership.as_ref()?;
    let members = Vec::from_iter(membership.members.iter().map(|assignment| {
        let id = &assignment.member.id;
        let partition_count: usize = assignment.assigned.iter().map(|topic| topic.1.len()).sum();
        format!("{}:{partition_count}", &id[id.len().saturating_sub(4)..])
    }));
    let state = if membership.rebalancing {
        " rebalancing"
    } else {
        ""
    };
    Some(format!("[{}]{state}", members.join(" ")))
}
