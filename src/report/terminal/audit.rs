//! The text output of `kfresh audit`.

use std::time::{Duration, UNIX_EPOCH};

use super::{escape_controls, render_table};
use crate::model::audit::{CheckedCounts, HistoryReport};
use crate::model::{Finding, Time};
use crate::support::format::{format_count, format_number};

/// Prints "No findings." only if `has_coverage` is true.
pub fn render_report(history: &HistoryReport, has_coverage: bool) -> String {
    let audit = &history.snapshot;
    let range = history.since.map_or("in the whole log".into(), |time| {
        format!("since {}", format_time(time))
    });
    let record_count = audit.sum_counts().events;
    let records = format_count(record_count, "record");
    let mut text = format!("{}: {records} {range}\n", escape_controls(&history.topic));
    if record_count > 0 {
        let headings = [
            "EVENT TYPE",
            ">RECORDS",
            ">GAPS",
            ">OUT OF ORDER",
            ">DUPLICATES",
            ">BAD TRANSITIONS",
            ">NULL KEYS",
            ">BLANK KEYS",
            ">WRONG KEYS",
        ];
        let rows = audit
            .iter_checked_counts()
            .map(|(name, counts)| build_counts_row(&name, &counts));
        text += &format!("\n{}\n", render_table(&headings, rows));
        text += &format!(
            "Entities: {}, of which {} on more than one partition. Gaps still open: {}.\n",
            format_number(history.entities as i64),
            format_number(audit.split_keys as i64),
            format_checked_count(audit.get_open_gaps()),
        );
    }
    for (reason, records) in &audit.undecodable {
        text += &format!(
            "Undecodable ({reason}): {}.\n",
            format_count(*records, "record")
        );
    }
    if let Some(coverage) = audit.coverage.filter(|&coverage| coverage < 1.0) {
        // `coverage` is rounded down, so that partial coverage never prints as 100%.
        text += &format!("Coverage: {:.1}%.\n", (coverage * 1000.0).floor() / 10.0);
    }
    if history.withheld_offsets > 0 {
        let offsets = format_count(history.withheld_offsets, "offset");
        text += &format!("An open transaction holds back the last {offsets}.\n");
    }
    if history.findings.is_empty() {
        return text + if has_coverage { "No findings.\n" } else { "" };
    }
    let headings = [
        "ARRIVED",
        "FINDING",
        ">PARTITION",
        ">OFFSET",
        "KEY HASH",
        "EVENT TYPE",
        ">EXPECTED",
        ">SEEN",
        "STATE",
    ];
    let findings = render_table(&headings, history.findings.iter().map(build_finding_row));
    text + &format!("\nThe latest findings of each kind:\n{findings}")
}

fn format_checked_count(count: Option<u64>) -> String {
    count.map_or("not checked".into(), |count| format_number(count as i64))
}

fn build_counts_row(name: &str, counts: &CheckedCounts) -> Vec<String> {
    let numbers = [
        Some(counts.events),
        counts.gaps,
        counts.out_of_order,
        counts.duplicates,
        counts.invalid_transitions,
        Some(counts.null_keys),
        Some(counts.blank_keys),
        counts.key_mismatches,
    ];
    [name.into()]
        .into_iter()
        .chain(numbers.map(format_checked_count))
        .collect()
}

fn build_finding_row(finding: &Finding) -> Vec<String> {
    fn format_cell(value: Option<impl ToString>) -> String {
        value.map_or("-".into(), |value| value.to_string())
    }
    vec![
        format_time(finding.at),
        finding.kind.to_string(),
        format_cell(finding.partition),
        format_cell(finding.offset),
        format_cell(finding.key_hash),
        format_cell(finding.event_type.as_ref()),
        format_cell(finding.expected_text.as_ref()),
        format_cell(finding.seen_text.as_ref()),
        format_cell(finding.state),
    ]
}

fn format_time(time: Time) -> String {
    let since_epoch: Duration = time - Time::default();
    humantime::format_rfc3339_seconds(UNIX_EPOCH + since_epoch).to_string()
}
