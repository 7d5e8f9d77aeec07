//! The text output of `kfresh check`.

use std::fmt;

use bytesize::ByteSize;

use crate::model::check::{CheckFinding, CheckFindingKind, ClusterReport, CostEstimate};
use crate::support::format::{escape_controls, format_count, format_number, format_rate};

impl fmt::Display for ClusterReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = match self.findings.len() {
            0 => "ok".into(),
            count => format_count(count, "finding"),
        };
        let mode_suffix = if self.cost.is_some() {
            ""
        } else {
            " (checked offline)"
        };
        writeln!(f, "Cluster {}: {verdict}{mode_suffix}", self.name)?;
        if self.policy.is_some() {
            let topics = format_count(self.topic_entries, "topic");
            let groups = format_count(self.group_entries, "top-level group");
            writeln!(f, "  The policy loads, with {topics} and {groups}.")?;
        }
        for &kind in CheckFindingKind::ALL {
            let heading = match kind {
                CheckFindingKind::MissingAcl => "Missing ACLs",
                CheckFindingKind::Violation => "Violations",
                CheckFindingKind::Drift => "Drift",
            };
            let findings = self.findings.iter().filter(|finding| finding.kind == kind);
            write_section(f, heading, findings)?;
        }
        write_section(f, "Notes", &self.notes)?;
        write_section(
            f,
            "Cost",
            self.cost.iter().flat_map(CostEstimate::format_lines),
        )
    }
}

fn write_section(
    f: &mut fmt::Formatter<'_>,
    heading: &str,
    lines: impl IntoIterator<Item = impl fmt::Display>,
) -> fmt::Result {
    for (index, line) in lines.into_iter().enumerate() {
        if index == 0 {
            writeln!(f, "  {heading}")?;
        }
        writeln!(f, "    {line}")?;
    }
    Ok(())
}

impl fmt::Display for CheckFinding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let subjects = [("topic", &self.topic), ("group", &self.group)].into_iter();
        let descriptions = subjects
            .filter_map(|(kind, name)| Some(format!("{kind} {}", escape_controls(name.as_ref()?))));
        let subject = descriptions.collect::<Vec<_>>().join(", ");
        write!(f, "{} on {subject}: {}", self.name, self.detail)?;
        (self.remedy).map_or(Ok(()), |remedy| write!(f, "\n      {remedy}"))
    }
}

impl CostEstimate {
    fn format_lines(&self) -> Vec<String> {
        let mut lines = vec![
            format!(
                "kfresh would watch {} (declared or not, and Kafka's own too), {} and {}.",
                format_count(self.topics, "topic"),
                format_count(self.partitions, "partition"),
                format_count(self.groups, "group"),
            ),
            format!(
                "They make about {} series; --max-series is {}.",
                format_number(self.series as i64),
                format_number(self.max_series as i64),
            ),
            format!(
                "Probes and samples read at most {}/s, and {} more at start-up.",
                ByteSize(self.read_budget_bytes_per_second),
                ByteSize(self.startup_budget_bytes),
            ),
        ];
        for audit in &self.audited {
            let records = audit
                .records_per_second
                .map_or("an unknown rate".into(), format_rate);
            let bytes = audit.bytes_per_second.map_or(String::new(), |bytes| {
                format!(", about {}/s before compression", ByteSize(bytes as u64))
            });
            lines.push(format!(
                "The audit reads all of {}: records at {records}{bytes}.",
                audit.topic
            ));
        }
        lines
    }
}
