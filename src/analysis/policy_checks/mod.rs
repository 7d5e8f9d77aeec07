//! Evaluates the cluster against the policy.

use super::declared_consumers::{DeclaredConsumer, DeclaredConsumers};
use crate::model::keys::expects_keys;

use crate::model::{Check, Name, Severity, Snapshot, TopicSnapshot, Violation, labelled};
use crate::policy::{ConsumerPolicy, Policy, TopicPolicy};

labelled! {
    pub enum PolicyRule {
        TopicMissing = "topic_missing",
        PartitionCount = "partition_count",
        GlobalOrdering = "global_ordering",
        OrderingWithoutKey = "ordering_without_key",
        CompactedHistory = "compacted_history",
        TooManyMembers = "too_many_members",
        InstancesOverPartitions = "instances_over_partitions",
        RetryBreaksOrder = "retry_breaks_order",
    }
}

impl PolicyRule {
    pub fn get_remedy(self) -> &'static str {
        match self {
            Self::TopicMissing => {
                "Create the topic, grant kfresh Describe on it, or correct its name in the policy."
            }
            Self::PartitionCount => {
                "If the count is intended, update partitions.count. Kafka cannot remove \
                 partitions, and adding some moves keys, so let consumers catch up first if order \
                 matters."
            }
            Self::GlobalOrdering => {
                "Move to a topic with one partition, or replace globalOrdering with \
                 guaranteedWithinKey and a key."
            }
            Self::OrderingWithoutKey => {
                "Declare the key with key.field, key.template or key.required."
            }
            Self::CompactedHistory => {
                "Publish the transitions to a topic without compaction, or remove \
                 ordering.transitions if consumers need only each key's latest state."
            }
            Self::TooManyMembers => {
                "Scale the group down, look for another deployment with the same group.id, or \
                 raise maxInstances."
            }
            Self::InstancesOverPartitions => {
                "Lower maxInstances to the partition count, or add partitions. That moves keys, so \
                 let consumers catch up first if order matters."
            }
            Self::RetryBreaksOrder => {
                "Retry in place, which blocks the partition and keeps its order, or remove \
                 orderingRequired if the consumer tolerates reordering."
            }
        }
    }
}

/// Sets the checks and violations of every topic in an otherwise complete `snapshot`.
pub fn evaluate_policy(snapshot: &mut Snapshot, policy: &Policy) {
    let consumers = DeclaredConsumers::from_snapshot(snapshot, policy);
    let mut topics = std::mem::take(&mut snapshot.topics);
    for topic in &mut topics {
        let topic_policy = policy.resolve_topic_policy(&topic.name);
        topic.violations = find_violations(
            topic,
            &topic_policy,
            consumers.get_consumers(&topic.name),
            snapshot,
        );
        topic.checks = list_enabled_checks(topic, &topic_policy);
    }
    snapshot.topics = topics;
}

/// Returns the checks that alert on `topic`, with their severities.
pub fn list_enabled_checks(topic: &TopicSnapshot, policy: &TopicPolicy) -> Vec<(Check, Severity)> {
    let policy_severity = policy.routing.severity;
    let capped_severity = policy_severity.min(Severity::Warning);
    let enable_if = |is_enabled: bool| is_enabled.then_some(policy_severity);
    let is_versioned = policy.version.is_some();
    let is_ordered = policy.ordered_within_key || policy.global_ordering;
    let alerts_on_gaps = !policy.sparse_versions
        && !policy.mute_gaps
        && policy.gap_policy.as_deref() != Some("accept");
    let expects_keys = expects_keys(policy.key_required, topic.traffic.is_mostly_keyed());
    let get_severity = |check| match check {
        Check::HotPartition => Some(capped_severity),
        Check::Transaction => Some(policy_severity),
        Check::PartitionCount if policy.resize_needs_review => Some(Severity::Critical),
        Check::PartitionCount => Some(capped_severity),
        Check::SequenceGap => enable_if(is_versioned && alerts_on_gaps),
        Check::NullKey if policy.mute_null_keys || !expects_keys => None,
        Check::NullKey => enable_if(policy.key_required.is_some()).or(Some(capped_severity)),
        Check::OutOfOrder => enable_if(is_versioned && is_ordered),
        Check::Duplicate => {
            enable_if(is_versioned && policy.duplicate_policy.as_deref() == Some("alert"))
        }
        Check::KeySplit => enable_if(policy.ordered_within_key),
        Check::KeyMismatch => enable_if(policy.entity.is_some()),
        Check::InvalidTransition => enable_if(!policy.transitions.is_empty()),
        Check::Silence => enable_if(policy.max_silence.is_some()),
        Check::Policy => enable_if(policy.routing.declared || !topic.violations.is_empty()),
        Check::Audit => policy.is_audited().then_some(capped_severity),
    };
    let pair_with_severity = |&check| Some((check, get_severity(check)?));
    Check::ALL.iter().filter_map(pair_with_severity).collect()
}

/// Returns the actual partition count, or the declared count if `topic` has no partitions.
fn get_partition_count(topic: &TopicSnapshot, policy: &TopicPolicy) -> Option<usize> {
    match topic.partitions.len() {
        0 => policy.partition_count.map(|count| count as usize),
        actual => Some(actual),
    }
}

fn create_violation(
    rule: PolicyRule,
    group: Option<&Name>,
    detail: impl Into<String>,
) -> Violation {
    Violation {
        rule: rule.as_str().into(),
        group: group.cloned(),
        detail: detail.into(),
        remedy: rule.get_remedy(),
    }
}

/// Uses only the groups of `snapshot`. If `snapshot.up` is false, returns only the policy's
/// internal contradictions.
pub fn find_violations(
    topic: &TopicSnapshot,
    policy: &TopicPolicy,
    consumers: &[DeclaredConsumer],
    snapshot: &Snapshot,
) -> Vec<Violation> {
    let mut violations = Vec::new();
    let mut add_violation =
        |rule, detail: String| violations.push(create_violation(rule, None, detail));
    if policy.routing.declared && snapshot.up && topic.partitions.is_empty() {
        let detail = "the topic is declared and does not exist, or kfresh may not describe it";
        add_violation(PolicyRule::TopicMissing, detail.into());
    }
    let partitions = get_partition_count(topic, policy);
    if let (Some(actual), Some(declared)) = (partitions, policy.partition_count)
        && actual != declared as usize
    {
        let detail = format!("the partition count is {actual}, and the policy says {declared}");
        add_violation(PolicyRule::PartitionCount, detail);
    }
    if let Some(count @ 2..) = partitions.filter(|_| policy.global_ordering) {
        let detail = format!("globalOrdering needs one partition, and there are {count}");
        add_violation(PolicyRule::GlobalOrdering, detail);
    }
    let has_ordering_scope = policy
        .ordering_scope
        .as_deref()
        .is_some_and(|scope| scope != "none");
    let guarantees_key_order =
        (policy.ordered_within_key || has_ordering_scope) && !policy.global_ordering;
    if guarantees_key_order && policy.entity.is_none() && policy.key_required != Some(true) {
        let detail = "order is promised within a key, and no key is declared";
        add_violation(PolicyRule::OrderingWithoutKey, detail.into());
    }
    // A version field alone is valid: a compacted table of latest states also has one.
    if topic.compacted && !policy.transitions.is_empty() {
        let detail = "transitions are declared, and compaction removes all but a key's last step";
        add_violation(PolicyRule::CompactedHistory, detail.into());
    }
    for (group, consumer) in consumers {
        violations.extend(find_consumer_violations(
            group, consumer, partitions, snapshot,
        ));
    }
    violations
}

pub fn find_consumer_violations(
    group: &Name,
    policy: &ConsumerPolicy,
    partitions: Option<usize>,
    snapshot: &Snapshot,
) -> Vec<Violation> {
    let mut violations = Vec::new();
    let mut add_violation =
        |rule, detail: String| violations.push(create_violation(rule, Some(group), detail));
    if let Some(max_instances) = policy.max_instances {
        let members = snapshot.find_group(group).and_then(|group| group.members);
        if let Some(members) = members.filter(|&members| members > max_instances) {
            let detail =
                format!("the group has {members} members, and maxInstances is {max_instances}");
            add_violation(PolicyRule::TooManyMembers, detail);
        }
        let is_share_group = snapshot
            .find_group(group)
            .is_some_and(|group| group.is_share_group());
        if let Some(count) =
            partitions.filter(|&count| count < max_instances as usize && !is_share_group)
        {
            let detail = format!(
                "maxInstances is {max_instances} and the partition count {count}, so some would be idle"
            );
            add_violation(PolicyRule::InstancesOverPartitions, detail);
        }
    }
    if policy.ordering_required && policy.retry_policy.as_deref() == Some("delayed-retry-topic") {
        let detail =
            "order is required, and delayed-retry-topic lets later records overtake a retried one";
        add_violation(PolicyRule::RetryBreaksOrder, detail.into());
    }
    violations
}

#[cfg(test)]
mod tests;
