use super::*;
use crate::model::{GroupSnapshot, PartitionSnapshot};

fn parse_topic_policy(keys: &str) -> TopicPolicy {
    let policy = Policy::parse("p", &format!("topics: {{t: {{{keys}}}}}")).unwrap();
    (*policy.resolve_topic_policy("t")).clone()
}

fn create_topic(partitions: usize) -> TopicSnapshot {
    let partition = PartitionSnapshot {
        leader: Some(1),
        replicas: Default::default(),
        log_start: None,
        high_watermark: None,
    };
    TopicSnapshot {
        partitions: vec![partition; partitions],
        ..TopicSnapshot::default()
    }
}

fn find_severity(topic: &TopicSnapshot, policy: &TopicPolicy, check: Check) -> Option<Severity> {
    let mut checks = list_enabled_checks(topic, policy).into_iter();
    checks.find_map(|(enabled, severity)| (enabled == check).then_some(severity))
}

#[test]
fn undeclared_topic_checks_have_warning_severity() {
    let expected = [
        Check::HotPartition,
        Check::Transaction,
        Check::PartitionCount,
    ];
    let actual = list_enabled_checks(&create_topic(1), &TopicPolicy::default());
    assert_eq!(actual, expected.map(|check| (check, Severity::Warning)));
}

#[test]
fn policy_keys_set_check_severity() {
    use Check::*;
    let (critical, warning) = (Some(Severity::Critical), Some(Severity::Warning));
    let ordering = |keys| format!("ordering: {{sequenceField: v, {keys}}}");
    for (keys, check, expected) in [
        (ordering(""), SequenceGap, critical),
        (ordering("") + ", severity: warning", SequenceGap, warning),
        (
            ordering("") + ", observability: {sequenceGapAlert: false}",
            SequenceGap,
            None,
        ),
        (ordering("gapPolicy: accept"), SequenceGap, None),
        (ordering("sequence: increasing"), SequenceGap, None),
        (ordering(""), OutOfOrder, None),
        (ordering("guaranteedWithinKey: true"), OutOfOrder, critical),
        (ordering("guaranteedWithinKey: true"), KeySplit, critical),
        (
            ordering("duplicatePolicy: ignore-and-alert"),
            Duplicate,
            None,
        ),
        (ordering("duplicatePolicy: alert"), Duplicate, critical),
        (ordering("transitions: {A: B}"), InvalidTransition, critical),
        (ordering(""), Audit, warning),
        ("key: {field: id}".into(), KeyMismatch, critical),
        ("producer: {maxSilence: 1m}".into(), Silence, critical),
        ("partitions: {count: 1}".into(), PartitionCount, warning),
        (
            "partitions: {changeRequiresArchitectureReview: true}".into(),
            PartitionCount,
            critical,
        ),
        (String::new(), HotPartition, warning),
        (String::new(), Transaction, critical),
        (String::new(), Policy, critical),
        (String::new(), Audit, None),
    ] {
        assert_eq!(
            find_severity(&create_topic(1), &parse_topic_policy(&keys), check),
            expected,
            "{check}: {keys}"
        );
    }
}

#[test]
fn null_key_severity_depends_on_policy_and_null_key_ratio() {
    let get_null_key_severity = |policy: &TopicPolicy, ratio| {
        let mut topic = create_topic(1);
        topic.traffic.null_key_ratio = ratio;
        find_severity(&topic, policy, Check::NullKey)
    };
    let undeclared = TopicPolicy::default();
    assert_eq!(
        get_null_key_severity(&undeclared, Some(0.02)),
        Some(Severity::Warning)
    );
    assert_eq!(get_null_key_severity(&undeclared, Some(1.0)), None);
    assert_eq!(get_null_key_severity(&undeclared, None), None);
    assert_eq!(
        get_null_key_severity(&parse_topic_policy("key: {required: true}"), Some(1.0)),
        Some(Severity::Critical)
    );
    assert_eq!(
        get_null_key_severity(
            &parse_topic_policy("key: {nullKeyAllowed: true}"),
            Some(0.02)
        ),
        None
    );
    let muted = parse_topic_policy("key: {required: true}, observability: {nullKeyAlert: false}");
    assert_eq!(get_null_key_severity(&muted, Some(0.02)), None);
}

fn list_violated_rules(keys: &str, topic: &TopicSnapshot, up: bool) -> Vec<String> {
    let group = GroupSnapshot {
        scaling: Err(crate::model::scaling::ScalingUnknown::Unmeasured),
        membership_events: Default::default(),
        id: "g".into(),
        group_type: None,
        routing: Default::default(),
        members: Some(3),
        idle_members: None,
        rebalancing: false,
        is_home_shard: true,
        error: None,
        subscriptions: Vec::new(),
    };
    let snapshot = Snapshot {
        up,
        groups: vec![group],
        ..Snapshot::default()
    };
    let policy = parse_topic_policy(keys);
    let actual = find_violations(topic, &policy, &policy.consumers, &snapshot).into_iter();
    actual.map(|violation| violation.rule.to_string()).collect()
}

#[test]
fn rules_are_violated_only_beyond_their_boundary() {
    let retry = "consumers: {g: {retryPolicy: delayed-retry-topic, orderingRequired:";
    for (keys, partitions, expected) in [
        ("", 0, "topic_missing"),
        ("partitions: {count: 4}", 4, ""),
        ("partitions: {count: 4}", 5, "partition_count"),
        ("ordering: {globalOrdering: true}", 1, ""),
        ("ordering: {globalOrdering: true}", 2, "global_ordering"),
        (
            "ordering: {guaranteedWithinKey: true}",
            2,
            "ordering_without_key",
        ),
        ("key: {orderingScope: per-order}", 2, "ordering_without_key"),
        ("key: {orderingScope: per-order, required: true}", 2, ""),
        ("key: {orderingScope: per-order, field: id}", 2, ""),
        ("consumers: {g: {maxInstances: 3}}", 3, ""),
        ("consumers: {g: {maxInstances: 2}}", 3, "too_many_members"),
        (
            "consumers: {g: {maxInstances: 4}}",
            3,
            "instances_over_partitions",
        ),
        (&format!("{retry} false}}}}"), 1, ""),
        (&format!("{retry} true}}}}"), 1, "retry_breaks_order"),
    ] {
        assert_eq!(
            list_violated_rules(keys, &create_topic(partitions), true).join(","),
            expected,
            "{keys}"
        );
    }
}

#[test]
fn compaction_violates_transitions_but_not_sequence_field() {
    let compacted = TopicSnapshot {
        compacted: true,
        ..create_topic(1)
    };
    let transitions = "ordering: {transitions: {A: B}}";
    assert_eq!(
        list_violated_rules(transitions, &compacted, true),
        ["compacted_history"]
    );
    assert!(list_violated_rules(transitions, &create_topic(1), true).is_empty());
    assert!(list_violated_rules("ordering: {sequenceField: v}", &compacted, true).is_empty());
}

#[test]
fn offline_check_uses_declared_partition_count() {
    let keys = "partitions: {count: 2}, ordering: {globalOrdering: true}";
    assert_eq!(
        list_violated_rules(keys, &create_topic(0), false),
        ["global_ordering"]
    );
}

#[test]
fn policy_documentation_lists_every_rule() {
    let manual = include_str!("../../../docs/policy.md");
    for rule in PolicyRule::ALL {
        assert!(manual.contains(&format!("| `{rule}` |")), "{rule}");
    }
}
