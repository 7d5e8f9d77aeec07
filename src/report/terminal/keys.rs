//! The text output of `kfresh keys`.

use super::{escape_controls, format_optional_value, render_table};
use crate::model::keys::{KeysReport, Partitioner, ResizePrediction, SkewCause, TrafficSnapshot};
use crate::model::{Partition, Reason};
use crate::support::format::{
    describe_reason, format_count, format_duration, format_number, format_percent,
};

const BAR_WIDTH: f64 = 36.0;

pub fn render_report(report: &KeysReport) -> String {
    let traffic = &report.traffic;
    let total: f64 = report.offsets.iter().flatten().sum();
    let time_range = match report.since_seconds {
        Some(seconds) => format!("in the last {}", format_duration(seconds)),
        None => "in the whole log".into(),
    };
    let title = format!(
        "{}: {}, {} {time_range}",
        escape_controls(&report.topic),
        format_count(report.offsets.len(), "partition"),
        format_count(total as i64, "offset"),
    );
    let max_load = report.offsets.iter().flatten().copied().fold(0.0, f64::max);
    let prediction = report.prediction.iter();
    let sections = [
        vec![title],
        render_bars(report, total.max(1.0), max_load.max(1.0)),
        render_hot_keys(report),
        render_key_summary(traffic),
        render_skew_summary(traffic, total),
        render_key_moves(traffic),
        prediction
            .flat_map(|next| render_prediction(next, report.offsets.len(), max_load / total))
            .collect(),
    ];
    let sections = sections.iter().filter(|lines| !lines.is_empty());
    sections
        .map(|lines| lines.join("\n") + "\n")
        .collect::<Vec<_>>()
        .join("\n")
}

fn format_precise_percent(ratio: f64) -> String {
    format!("{:.1}%", ratio * 100.0)
}

fn render_bars(report: &KeysReport, total: f64, max_load: f64) -> Vec<String> {
    let rows = (0..)
        .map(Partition)
        .zip(&report.offsets)
        .map(|(partition, offsets)| {
            let length = (offsets.unwrap_or(0.0) / max_load * BAR_WIDTH).ceil();
            let hot = report.traffic.find_skew_cause(partition);
            vec![
                partition.to_string(),
                format_optional_value(*offsets, |offsets| format_precise_percent(offsets / total)),
                format_optional_value(
                    report.traffic.get_byte_share(partition),
                    format_precise_percent,
                ),
                "█".repeat(length as usize),
                hot.map(|cause| format!("hot: {cause}")).unwrap_or_default(),
            ]
        });
    vec![
        render_table(&[">PARTITION", ">SHARE", ">BYTES", "", ""], rows)
            .trim_end()
            .into(),
    ]
}

fn render_hot_keys(report: &KeysReport) -> Vec<String> {
    if report.traffic.hot_keys.is_empty() {
        return Vec::new();
    }
    let rows = report.traffic.hot_keys.iter().map(|key| {
        let (partition, offset) = (key.partition.to_string(), key.offset.to_string());
        vec![
            key.hash.to_string(),
            format_precise_percent(key.share),
            format_precise_percent(key.error),
            partition,
            offset,
        ]
    });
    let headings = ["KEY HASH", ">SHARE", ">±", ">PARTITION", ">OFFSET"];
    let mut lines = vec![render_table(&headings, rows).trim_end().to_owned()];
    if !report.key_secret_set {
        lines.push("No key secret is set, so these hashes match no other run's.".into());
    }
    lines
}

fn render_key_summary(traffic: &TrafficSnapshot) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some((distinct, null_key_ratio)) = traffic.distinct_keys.zip(traffic.null_key_ratio) {
        let counts = (traffic.null_keys.zip(traffic.blank_keys)).map(|(nulls, blanks)| {
            let [nulls, blanks] = [nulls, blanks].map(|count| format_number(count as i64));
            format!(" ({nulls} null and {blanks} blank in the sample)")
        });
        lines.extend([
            format!(
                "Sampled      {}",
                format_count(traffic.sampled_records, "record")
            ),
            match distinct as i64 {
                0 => "Keys         none in the sample".into(),
                distinct => format!("Keys         about {} distinct", format_number(distinct)),
            },
            format!(
                "No key       {}{}",
                format_precise_percent(null_key_ratio),
                counts.unwrap_or_default()
            ),
            format!("Partitioner  {}", format_partitioners(traffic)),
        ]);
    }
    lines.extend(traffic.sample_problem.map(|reason| {
        let explanation = if reason == Reason::Denied {
            "kfresh lacks Read on the topic"
        } else {
            describe_reason(reason)
        };
        let prefix = if traffic.sampled_records == 0 {
            "Keys were not read"
        } else {
            "Some reads failed"
        };
        format!("{prefix}, because {explanation}.")
    }));
    lines
}

fn format_partitioners(traffic: &TrafficSnapshot) -> String {
    let descriptions = traffic.partitioners.iter().map(|ratio| {
        let clients = match ratio.partitioner {
            Partitioner::Murmur2 => "Java, franz-go, KafkaJS",
            Partitioner::Crc32 => "librdkafka",
            Partitioner::Fnv1a => "sarama",
            Partitioner::Fnv1aReference => "sarama's reference hash",
            Partitioner::Fnv1aUnsigned => "franz-go's SaramaHasher",
            Partitioner::None => "round robin or custom",
        };
        format!(
            "{} {} ({clients})",
            format_percent(ratio.share),
            ratio.partitioner
        )
    });
    match descriptions.collect::<Vec<_>>().join(", ") {
        none if none.is_empty() => "the sample does not tell".into(),
        some => some,
    }
}

fn render_skew_summary(traffic: &TrafficSnapshot, total: f64) -> Vec<String> {
    if traffic.hot.is_empty() {
        let message = if total > 0.0 {
            "No partition is hot."
        } else {
            "There are no records to judge."
        };
        return vec![message.into()];
    }
    let causes = SkewCause::ALL.iter().filter_map(|cause| {
        let hot = traffic
            .hot
            .iter()
            .filter(|(_, actual)| actual == cause)
            .count();
        (hot > 0).then(|| {
            format!(
                "{} ({cause}). {}",
                format_count(hot, "hot partition"),
                cause.get_remedy()
            )
        })
    });
    causes.collect()
}

fn render_key_moves(traffic: &TrafficSnapshot) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(split) = traffic.split {
        lines.push(format!(
            "{} of the keys seen twice or more are on more than one partition. {}",
            format_precise_percent(split.share),
            split.cause.get_explanation(),
        ));
    }
    if let Some(resize) = &traffic.resize {
        lines.push(format!(
            "Some records were placed as if on {} partitions, and there are now {}. {}",
            resize.from, resize.to, resize.risk
        ));
        let unread = resize.unread.iter();
        lines.extend(unread.map(|(group, offsets)| {
            format!(
                "  {} ({})",
                escape_controls(group),
                format_count(*offsets, "offset")
            )
        }));
        lines.push(resize.remedy.clone());
    }
    lines
}

fn render_prediction(next: &ResizePrediction, partitions: usize, max_ratio: f64) -> Vec<String> {
    let mut lines = vec![format!(
        "On {}, the busiest would take about {} (now {}), and about {} of the keys would move.",
        format_count(next.partitions, "partition"),
        format_precise_percent(next.busiest_share),
        format_precise_percent(max_ratio),
        format_percent(next.moved_share),
    )];
    if (next.partitions as usize) < partitions {
        lines.push("Kafka cannot remove partitions, so that would take a new topic.".into());
    }
    lines
}
