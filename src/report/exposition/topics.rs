//! Per-topic metrics: traffic, keys, ordering audit and policy checks.

use super::family::{FamilyWriter, ScrapeWriter};
use crate::metrics::catalog::{self as metric, Metric};
use crate::model::TopicSnapshot;
use crate::model::audit::CheckedCounts;
use crate::report::text::SampleValue;

fn write_topic_samples(
    scrape: &mut ScrapeWriter,
    metric: &'static Metric,
    write: impl Fn(&mut FamilyWriter, &TopicSnapshot),
) {
    scrape.write_family(metric, |out, snapshot| {
        snapshot.topics.iter().for_each(|topic| write(out, topic))
    });
}

fn write_topic_value<N: SampleValue>(
    scrape: &mut ScrapeWriter,
    metric: &'static Metric,
    get_value: impl Fn(&TopicSnapshot) -> Option<N>,
) {
    write_topic_samples(scrape, metric, |out, topic| {
        out.write_optional_sample(&[&topic.name], get_value(topic))
    });
}

/// Key sampling does not decode payloads, so sampled counts have an empty `event_type` label.
fn write_event_type_samples(
    scrape: &mut ScrapeWriter,
    metric: &'static Metric,
    get_audited_count: fn(&CheckedCounts) -> Option<u64>,
    get_sampled_count: fn(&TopicSnapshot) -> Option<u64>,
) {
    write_topic_samples(scrape, metric, |out, topic| match &topic.audit {
        Some(audit) => {
            for (event_type, counts) in audit.iter_checked_counts() {
                out.write_optional_sample(&[&topic.name, &event_type], get_audited_count(&counts));
            }
        }
        None => out.write_optional_sample(&[&topic.name, ""], get_sampled_count(topic)),
    });
}

pub fn write_topic_metrics(scrape: &mut ScrapeWriter) {
    let has_partitions = |topic: &TopicSnapshot| !topic.partitions.is_empty();
    write_topic_value(scrape, &metric::PARTITIONS, |topic| {
        has_partitions(topic).then_some(topic.partitions.len())
    });
    write_topic_value(scrape, &metric::PRODUCED, |topic| {
        has_partitions(topic).then_some(topic.records)
    });
    write_topic_value(scrape, &metric::SILENCE, |topic| topic.silence_seconds);
    write_topic_value(scrape, &metric::SILENCE_OBJECTIVE, |topic| {
        topic.silence_objective_seconds
    });
    write_topic_value(scrape, &metric::PRODUCER_DELAY, |topic| {
        topic.producer_delay_seconds
    });
    write_key_metrics(scrape);
    write_audit_metrics(scrape);
    write_topic_samples(scrape, &metric::CHECK, |out, topic| {
        for (check, severity) in &topic.checks {
            out.write_info(
                &[
                    &topic.name,
                    check.as_str(),
                    &topic.routing.owner,
                    severity.as_str(),
                ],
                &topic.routing,
            );
        }
    });
    write_topic_samples(scrape, &metric::VIOLATION, |out, topic| {
        for violation in &topic.violations {
            out.set_labels(&[
                &topic.name,
                violation.group.as_deref().unwrap_or(""),
                &violation.rule,
            ])
            .write_value(1);
        }
    });
    scrape.write_family(&metric::LAST_FINDING, |out, snapshot| {
        for last in &snapshot.last_findings {
            out.set_labels(&[
                &last.topic,
                last.group.as_deref().unwrap_or(""),
                last.kind.as_str(),
            ])
            .write_value(last.at.as_seconds());
        }
    });
}

fn write_key_metrics(scrape: &mut ScrapeWriter) {
    write_topic_value(scrape, &metric::NULL_KEY_RATIO, |topic| {
        topic.traffic.null_key_ratio
    });
    write_topic_value(scrape, &metric::DISTINCT_KEYS, |topic| {
        topic.traffic.distinct_keys.map(f64::round)
    });
    write_topic_value(scrape, &metric::SPLIT_KEYS, |topic| {
        topic
            .audit
            .as_ref()
            .map(|audit| audit.split_keys)
            .or(topic.traffic.split_keys)
    });
    write_event_type_samples(
        scrape,
        &metric::NULL_KEYS,
        |counts| Some(counts.null_keys),
        |topic| topic.traffic.null_keys,
    );
    write_event_type_samples(
        scrape,
        &metric::BLANK_KEYS,
        |counts| Some(counts.blank_keys),
        |topic| topic.traffic.blank_keys,
    );
    write_topic_samples(scrape, &metric::HOT, |out, topic| {
        for &(partition, cause) in &topic.traffic.hot {
            out.set_labels(&[&topic.name, cause.as_str()])
                .write_partition_value(partition, 1);
        }
    });
    write_topic_samples(scrape, &metric::HOT_EPISODES, |out, topic| {
        for &(partition, episodes) in &topic.traffic.episodes {
            out.set_labels(&[&topic.name])
                .write_partition_value(partition, episodes);
        }
    });
    write_topic_samples(scrape, &metric::HOT_KEY, |out, topic| {
        for key in &topic.traffic.hot_keys {
            out.set_labels(&[&topic.name, &key.hash.to_string()])
                .write_partition_value(key.partition, key.share);
        }
    });
}

fn write_audit_metrics(scrape: &mut ScrapeWriter) {
    write_event_type_samples(
        scrape,
        &metric::EVENTS,
        |counts| Some(counts.events),
        |_| None,
    );
    write_event_type_samples(
        scrape,
        &metric::KEY_MISMATCHES,
        |counts| counts.key_mismatches,
        |_| None,
    );
    write_event_type_samples(scrape, &metric::GAPS, |counts| counts.gaps, |_| None);
    write_event_type_samples(
        scrape,
        &metric::OUT_OF_ORDER,
        |counts| counts.out_of_order,
        |_| None,
    );
    write_event_type_samples(
        scrape,
        &metric::DUPLICATES,
        |counts| counts.duplicates,
        |_| None,
    );
    write_event_type_samples(
        scrape,
        &metric::INVALID_TRANSITIONS,
        |counts| counts.invalid_transitions,
        |_| None,
    );
    write_topic_value(scrape, &metric::OPEN_GAPS, |topic| {
        topic.audit.as_ref()?.get_open_gaps()
    });
    write_topic_value(scrape, &metric::AUDIT_COVERAGE, |topic| {
        topic.audit.as_ref()?.coverage
    });
    write_topic_value(scrape, &metric::AUDIT_HISTORY, |topic| {
        topic.audit.as_ref()?.history_ratio
    });
    write_topic_value(scrape, &metric::AUDIT_LAG, |topic| {
        topic.audit.as_ref()?.lag_seconds
    });
    write_topic_samples(scrape, &metric::UNDECODABLE, |out, topic| {
        for (reason, count) in topic.audit.iter().flat_map(|audit| &audit.undecodable) {
            out.set_labels(&[&topic.name, reason]).write_value(*count);
        }
    });
}
