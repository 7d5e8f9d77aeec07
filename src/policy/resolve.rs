//! Builds resolved policies from merged entries, applying defaults and inheritance.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::merge::Merge;
use super::resolved::{ConsumerPolicy, TopicPolicy, ValueSource};
use super::schema::{ConsumerEntry, Defaults, TopicEntry};
use crate::model::{AlertRouting, Name, Severity};

/// Returns the id of a topic's consumer: its name, unless one of `layers` sets `groupId`.
pub fn get_group_id(consumer: &Name, layers: &[&TopicEntry]) -> Name {
    let mut layers = layers.iter().rev();
    let group_id = layers.find_map(|layer| layer.consumers.get(consumer)?.group_id.get());
    group_id.unwrap_or_else(|| consumer.clone())
}

/// Returns an upper bound on the consumers, labels and transitions in a topic's policy.
pub fn estimate_size(layers: &[&TopicEntry]) -> usize {
    let sum = |count: fn(&TopicEntry) -> usize| layers.iter().copied().map(count).sum::<usize>();
    let route_count = 1 + sum(|layer| layer.consumers.len());
    route_count * (1 + sum(|layer| layer.labels.len()))
        + sum(|layer| layer.ordering.transitions.len())
}

/// Returns a consumer entry with only the alert routing keys, which consumers inherit.
pub fn get_inherited_keys(topic: &TopicEntry) -> ConsumerEntry {
    ConsumerEntry {
        owner: topic.owner.clone(),
        purpose: topic.purpose.clone(),
        severity: topic.severity.clone(),
        runbook_url: topic.runbook_url.clone(),
        labels: topic.labels.clone(),
        ..ConsumerEntry::default()
    }
}

fn build_routing(entry: &ConsumerEntry) -> AlertRouting {
    let labels = entry.labels.iter();
    AlertRouting {
        declared: true,
        owner: entry
            .owner
            .get()
            .flatten()
            .unwrap_or(AlertRouting::default().owner),
        severity: entry.severity.get().unwrap_or(Severity::Critical),
        purpose: entry.purpose.get(),
        runbook_url: entry.runbook_url.get(),
        labels: labels
            .filter_map(|(name, value)| Some((name.to_string(), value.get()?)))
            .collect(),
    }
}

pub fn build_topic_policy(
    entry: &TopicEntry,
    consumers: Vec<(Name, Arc<ConsumerPolicy>)>,
) -> TopicPolicy {
    let (key, ordering, observability) = (&entry.key, &entry.ordering, &entry.observability);
    let transitions: BTreeMap<_, _> = (ordering.transitions.iter())
        .filter_map(|(from, to)| Some((from.to_string(), to.get()?)))
        .collect();
    TopicPolicy {
        routing: Arc::new(build_routing(&get_inherited_keys(entry))),
        max_silence: entry.producer.max_silence.get(),
        entity: key.entity.get(),
        ordering_scope: key.ordering_scope.get(),
        key_required: key.required.get(),
        partition_count: entry.partitions.count.get(),
        resize_needs_review: entry.partitions.change_requires_architecture_review.get()
            == Some(true),
        ordered_within_key: ordering.guaranteed_within_key.get() == Some(true),
        global_ordering: ordering.global_ordering.get() == Some(true),
        version: ordering.sequence_source.get(),
        sparse_versions: ordering.is_sparse.get() == Some(true)
            || (ordering.sequence_source.as_ref()).is_some_and(ValueSource::has_several_parts),
        event_type: ordering.event_type_source.get(),
        transitions,
        gap_policy: ordering.gap_policy.get(),
        duplicate_policy: ordering.duplicate_policy.get(),
        mute_gaps: observability.sequence_gap_alert.get() == Some(false),
        mute_null_keys: observability.null_key_alert.get() == Some(false),
        rollups_only: observability.lag_per_partition.get() == Some(false),
        consumers,
    }
}

/// `layers` are the entries that declare the group, in ascending order of precedence. It is empty
/// for an undeclared group.
pub fn build_consumer_policy(
    defaults: &Defaults,
    inherited: &ConsumerEntry,
    layers: &[&ConsumerEntry],
) -> ConsumerPolicy {
    let entry = ConsumerEntry::from_layers([inherited].into_iter().chain(layers.iter().copied()));
    let mut routing = build_routing(&entry);
    if layers.is_empty() {
        // Alerts for an undeclared group go to the topic's owner, at the default severity.
        routing = AlertRouting {
            owner: routing.owner,
            runbook_url: routing.runbook_url,
            labels: routing.labels,
            ..AlertRouting::default()
        };
    }
    let built_in = ConsumerPolicy::default();
    let freshness = entry.freshness.get().or(defaults.freshness.get());
    let max_lag = entry.max_lag.get().or(defaults.max_lag.get());
    let mut output_topics = entry.output_topics.get().unwrap_or_default();
    output_topics.sort();
    output_topics.dedup();
    ConsumerPolicy {
        routing: Arc::new(routing),
        freshness: freshness.unwrap_or(built_in.freshness),
        max_lag: max_lag.unwrap_or(built_in.max_lag),
        max_lag_declared: entry.max_lag.is_set(),
        commit_interval: entry
            .commit_interval
            .get()
            .or(defaults.commit_interval.get()),
        max_instances: entry.max_instances.get(),
        freshness_target: entry.freshness_target.get(),
        ordering_required: entry.ordering_required.get() == Some(true),
        retry_policy: entry.retry_policy.get(),
        retry_topics: entry.get_retry_and_dead_letter_topics(),
        output_topics,
        end_to_end_freshness: entry.end_to_end_freshness.get(),
    }
}
