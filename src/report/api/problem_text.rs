//! The summary and the remedy of each problem.

use crate::analysis::diagnosis::OUTAGE_REMEDY;
use crate::analysis::problems::Condition;
use crate::model::keys::SkewCause;
use crate::model::{Reason, Snapshot, UnavailablePartition};
use crate::support::format::{describe_reason, format_count, format_duration, format_percent};

/// The maximum number of brokers or partitions that a summary names.
const MAX_LISTED_ITEMS: usize = 3;

const CHECK_REMEDY: &str =
    "Run kfresh check, which names missing ACLs and brokers that do not respond.";

/// Returns the summary and the remedy.
pub(super) fn describe_condition<'a>(
    condition: Condition<'a>,
    snapshot: &Snapshot,
) -> (String, &'a str) {
    match condition {
        Condition::ClusterUnreachable => (
            format!(
                "kfresh has no reading of the cluster: {}",
                snapshot.error.as_deref().unwrap_or("no poll has ended yet")
            ),
            "Check that the brokers are running, and kfresh's network path and credentials, with \
             kfresh check. Until then no group is measured.",
        ),
        Condition::BrokersUnreachable => {
            let brokers = snapshot.brokers.iter().filter(|broker| !broker.reachable);
            let count = brokers.clone().count();
            let names = brokers.map(|broker| format!("{} at {}", broker.id, broker.address));
            (
                format!(
                    "No response from {}: {}.",
                    format_count(count, "broker"),
                    format_list(names, count)
                ),
                "Check those brokers, and the network path from kfresh to their advertised \
                 addresses. The partitions and groups that they serve are not measured.",
            )
        }
        Condition::PartitionsUnavailable(partitions) | Condition::TopicUnavailable(partitions) => {
            (describe_unavailable_partitions(partitions), OUTAGE_REMEDY)
        }
        Condition::UnmeasuredGroups {
            reason,
            group_count,
        } => (
            format!(
                "kfresh cannot measure {}, because {}.",
                format_count(group_count, "group"),
                describe_reason(reason)
            ),
            get_measurement_remedy(Some(reason)),
        ),
        Condition::PolicyInvalid(error) => (
            format!("The policy on disk is invalid, so the previous one is active: {error}"),
            "Correct the policy. kfresh check gives the file and line.",
        ),
        Condition::OpenTransaction(diagnosis) => (diagnosis.summary.clone(), &diagnosis.remedy),
        Condition::LateGroup(subscription) => match &subscription.diagnosis {
            Some(diagnosis) => (diagnosis.summary.clone(), &diagnosis.remedy),
            None => ("Late, for an unknown cause.".into(), CHECK_REMEDY),
        },
        Condition::UnknownGroup(reason) => (
            reason.map_or_else(
                || "Not fully measured.".into(),
                |reason| format!("Not fully measured, because {}.", describe_reason(reason)),
            ),
            get_measurement_remedy(reason),
        ),
        Condition::HotPartition(topic, partition, cause) => {
            let rate = topic.traffic.rates.get(partition.as_index()).copied();
            let load = rate.flatten().zip(topic.traffic.compute_total_rate());
            let load = (load.filter(|(_, total)| *total > 0.0)).map(|(rate, total)| {
                format!(", with {} of the traffic", format_percent(rate / total))
            });
            let byte_load = (topic.traffic.get_byte_share(partition))
                .filter(|_| cause == SkewCause::LargeRecords)
                .map(|share| format!(", with {} of the bytes", format_percent(share)));
            (
                format!(
                    "Partition {partition} is hot{}, {}.",
                    byte_load.or(load).unwrap_or_default(),
                    cause.get_explanation()
                ),
                cause.get_remedy(),
            )
        }
        Condition::SplitKeys(split) => (
            format!(
                "{} of the keys seen twice or more are on several partitions, so their order is \
                 not kept.",
                format_nonzero_percent(split.share)
            ),
            split.cause.get_remedy(),
        ),
        Condition::NullKeys { ratio } => (
            format!(
                "{} of the records have a null or blank key.",
                format_nonzero_percent(ratio)
            ),
            "Find the producer that omits the key: the topic's findings give a record's partition \
             and offset. If such records are intended, set key.nullKeyAllowed.",
        ),
        Condition::Resize(resize) => (
            format!(
                "Grew from {} to {} partitions. {}",
                resize.from, resize.to, resize.risk
            ),
            &resize.remedy,
        ),
        Condition::Silence {
            seconds,
            max_seconds,
        } => (
            format!(
                "No record has arrived for {}, and producer.maxSilence is {}.",
                format_duration(seconds),
                format_duration(max_seconds)
            ),
            "Check that the topic's producers are running and that their sends succeed. If such \
             a pause is normal, raise producer.maxSilence.",
        ),
        Condition::OpenGaps { count } => (
            format!(
                "{}: an entity skipped a version that has not arrived since.",
                format_count(count, "open gap")
            ),
            "The topic's findings give each gap's key hash, versions and offset. Look for a failed \
             send or a skipped outbox row in the producer, and publish the missing events.",
        ),
        Condition::AuditBehind(audit) => (
            match audit.and_then(|audit| audit.lag_seconds) {
                Some(seconds) => {
                    format!("The ordering audit is {} behind.", format_duration(seconds))
                }
                None => "The ordering audit has no current result.".into(),
            },
            "Check kfresh's Read ACL, --read-records, the topic's leaders and the schema registry, or add CPU or shards.",
        ),
        Condition::AuditPartial { coverage } => (
            format!(
                "The ordering audit checks only {} of the topic.",
                format_percent(coverage)
            ),
            "Raise --ordering-memory, or add shards.",
        ),
        Condition::Violation(violation) => (
            format!(
                "The rule {} is violated: {}.",
                violation.rule, violation.detail
            ),
            violation.remedy,
        ),
    }
}

fn get_measurement_remedy(reason: Option<Reason>) -> &'static str {
    match reason {
        Some(Reason::Pending) => "No action is needed: kfresh is about to read the record.",
        Some(Reason::OverBudget) => "If this lasts, raise --read-budget or --startup-budget.",
        Some(Reason::ReadsOff) => {
            "Allow the read with --read-records, or wait until the group commits past the records \
             from before kfresh started."
        }
        Some(Reason::Uncommitted | Reason::InvalidCommit) => {
            "Check that the consumer commits valid offsets to Kafka."
        }
        _ => CHECK_REMEDY,
    }
}

fn describe_unavailable_partitions(partitions: &[UnavailablePartition]) -> String {
    let names = (partitions.iter()).map(|item| {
        format!(
            "{}/{} ({})",
            item.topic, item.partition, item.unavailability
        )
    });
    format!(
        "Brokers cannot serve {}: {}.",
        format_count(partitions.len(), "partition"),
        format_list(names, partitions.len())
    )
}

fn format_list(items: impl Iterator<Item = String>, count: usize) -> String {
    let listed = Vec::from_iter(items.take(MAX_LISTED_ITEMS)).join(", ");
    match count.saturating_sub(MAX_LISTED_ITEMS) {
        0 => listed,
        omitted_count => format!("{listed} and {omitted_count} more"),
    }
}

fn format_nonzero_percent(ratio: f64) -> String {
    match ratio {
        ..0.01 => "Under 1%".into(),
        _ => format_percent(ratio),
    }
}
