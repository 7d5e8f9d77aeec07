use std::sync::Arc;

use super::*;
use crate::model::diagnosis::{Assessment, LagTrend, Throughput};
use crate::model::keys::{HotKey, KeyHash, SkewCause};
use crate::model::{
    Age, AgeMethod, BacklogSnapshot, GroupPartitionSnapshot, GroupType, Member, Offset, Partition,
    Totals, Transaction,
};

/// A group of two members that is caught up on every partition of `orders`.
pub(crate) fn build_healthy_group(id: &str, partitions: u32) -> GroupSnapshot {
    let build_state = |partition| GroupPartitionSnapshot {
        partition: Partition(partition),
        status: Status::Ok,
        commit: Some(Offset(500)),
        share_start_offset: None,
        high_watermark: Some(Offset(500)),
        lag: Some(0),
        age: Some(build_age(0.0, AgeMethod::CaughtUp)),
        reason: None,
        assigned: Some(true),
        owner: Some(Arc::new(Member {
            id: format!("member-{}", partition % 2).into(),
            client_id: format!("worker-{}", partition % 2),
            host: format!("10.0.0.{}", partition % 2),
        })),
        backlog: None,
    };
    let subscription = SubscriptionSnapshot {
        topic: Some("orders".into()),
        routing: Arc::default(),
        abandoned: false,
        slo: None,
        status: Status::Ok,
        late: false,
        has_external_cause: false,
        assessment: None,
        diagnosis: None,
        throughput: None,
        seconds_until_late: None,
        consumers_needed: None,
        worst_partition: None,
        max_lag: Some(0),
        max_lag_partition: None,
        total_lag: Some(0),
        max_lag_seconds: Some(0.0),
        unmeasured: 0,
        uncommitted: 0,
        ahead_of_log: None,
        catch_up_seconds: None,
        retention_headroom_seconds: None,
        members: Some(2),
        totals: Totals::default(),
        recent_rebalances: 0,
        freshness_objective_seconds: 300.0,
        max_lag_objective: 100_000,
        max_lag_declared: false,
        per_partition: true,
        trend: Default::default(),
        partitions: (0..partitions).map(build_state).collect(),
    };
    GroupSnapshot {
        id: id.into(),
        group_type: Some(GroupType::Classic),
        routing: Arc::default(),
        members: Some(2),
        idle_members: Some(0),
        rebalancing: false,
        membership_events: Arc::default(),
        is_home_shard: true,
        error: None,
        scaling: Err(crate::model::scaling::ScalingUnknown::Unmeasured),
        subscriptions: vec![subscription],
    }
}

fn build_age(seconds: f64, method: AgeMethod) -> Age {
    Age {
        seconds,
        at_least: seconds,
        at_most: Some(seconds),
        method,
        verified: true,
    }
}

/// The partitions in `behind` each lag by 1,000 offsets and ten minutes, at a produce rate of 100
/// offsets per second.
pub(crate) fn build_late_group(
    partitions: u32,
    behind: &[u32],
    symptom: Symptom,
    consumed: Option<f64>,
) -> GroupSnapshot {
    let status = match symptom {
        Symptom::Overloaded => Status::FallingBehind,
        Symptom::Draining => Status::CatchingUp,
        Symptom::NoMembers => Status::Stopped,
        _ => Status::Stalled,
    };
    let mut group = build_healthy_group("billing", partitions);
    let subscription = &mut group.subscriptions[0];
    for &partition in behind {
        let state = &mut Arc::make_mut(&mut subscription.partitions)[partition as usize];
        (state.status, state.lag, state.high_watermark) = (status, Some(1000), Some(Offset(1500)));
        state.age = Some(build_age(600.0, AgeMethod::Observed));
        state.backlog = Some(Box::new(BacklogSnapshot {
            seconds_without_commit: 400.0,
            consume_rate: consumed,
            produce_rate: Some(100.0),
            ..BacklogSnapshot::default()
        }));
    }
    (subscription.status, subscription.late) = (status, true);
    subscription.worst_partition = behind.first().copied().map(Partition);
    subscription.max_lag_partition = subscription.worst_partition;
    subscription.throughput = consumed.map(|consume_rate| Throughput {
        consume_rate,
        produce_rate: 100.0,
        lag_trend: if consume_rate > 100.0 {
            LagTrend::Draining
        } else {
            LagTrend::Growing
        },
    });
    subscription.assessment = subscription.worst_partition.map(|partition| Assessment {
        symptom,
        partition,
        is_provisional: false,
        member_throughput: subscription.throughput,
    });
    (subscription.max_lag, subscription.max_lag_seconds) = (Some(1000), Some(600.0));
    subscription.total_lag = Some(1000 * behind.len() as i64);
    group
}

fn build_slow_group(partitions: u32, members: u32, consumed: f64) -> GroupSnapshot {
    let all: Vec<_> = (0..partitions).collect();
    let mut group = build_late_group(partitions, &all, Symptom::Overloaded, Some(consumed));
    group.subscriptions[0].members = Some(members);
    group
}

#[track_caller]
fn assert_diagnosis(
    group: &GroupSnapshot,
    topic: Option<&TopicSnapshot>,
    cause: LateCause,
    phrases: &[&str],
) {
    let actual = diagnose_subscription(group, &group.subscriptions[0], topic, Time(0)).unwrap();
    let text = format!(
        "{} {} {}",
        actual.summary,
        actual.evidence.join(" "),
        actual.remedy
    );
    assert_eq!(actual.cause, cause, "{text}");
    for phrase in phrases {
        assert!(text.contains(phrase), "no {phrase:?} in: {text}");
    }
}

fn build_skewed_topic(cause: SkewCause) -> TopicSnapshot {
    let mut topic = TopicSnapshot::default();
    topic.traffic.rates = [10.0, 70.0, 10.0, 10.0].map(Some).to_vec();
    topic.traffic.hot = vec![(Partition(1), cause)];
    topic.traffic.null_key_ratio = Some(0.55);
    topic.traffic.hot_keys = vec![HotKey {
        hash: KeyHash(0xabc),
        share: 0.6,
        error: 0.0,
        partition: Partition(1),
        offset: Offset(1400),
    }];
    topic
}

#[test]
fn group_that_is_not_behind_has_no_diagnosis() {
    let group = build_healthy_group("billing", 4);
    assert_eq!(
        diagnose_subscription(&group, &group.subscriptions[0], None, Time(0)),
        None
    );
}

#[test]
fn stuck_record_reports_offset_duration_and_host() {
    let phrases = [
        "Partition 3 is stuck at offset 500",
        "worker-1 on 10.0.0.1",
        "6m 40s",
        "1 of 12",
        "database",
    ];
    let group = build_late_group(12, &[3], Symptom::NoCommits, None);
    assert_diagnosis(&group, None, LateCause::StuckRecord, &phrases);
}

#[test]
fn stuck_record_takes_precedence_over_hot_partition() {
    let group = build_late_group(4, &[1], Symptom::Skipped, None);
    let topic = build_skewed_topic(SkewCause::HotKey);
    assert_diagnosis(&group, Some(&topic), LateCause::StuckRecord, &["pause()"]);
}

#[test]
fn open_transaction_is_attributed_to_producer() {
    let mut group = build_late_group(1, &[0], Symptom::OpenTransaction, None);
    let partition = &mut Arc::make_mut(&mut group.subscriptions[0].partitions)[0];
    partition.backlog.as_mut().unwrap().transaction = Some(Box::new(Transaction::new(Offset(503))));
    let phrases = ["offset 503", "--topic=orders --partition 0"];
    assert_diagnosis(&group, None, LateCause::OpenTransaction, &phrases);
}

#[test]
fn share_group_remedies_ignore_the_partition_count() {
    let mut group = build_slow_group(2, 2, 40.0);
    group.group_type = Some(GroupType::Share);
    group.subscriptions[0].consumers_needed = Some(6);
    assert_diagnosis(
        &group,
        None,
        LateCause::TooSlow,
        &["Add members, for 6 in all"],
    );

    let mut group = build_late_group(1, &[0], Symptom::NoCommits, None);
    group.group_type = Some(GroupType::Share);
    assert_diagnosis(
        &group,
        None,
        LateCause::StuckRecord,
        &["kafka-share-groups.sh"],
    );
}

#[test]
fn hot_partition_is_explained_by_its_skew() {
    // The oldest record is on partition 3, which is queued behind the hot partition.
    let group = build_late_group(4, &[3, 1], Symptom::Overloaded, Some(40.0));
    let phrases = [
        "0000000000000abc is 60%",
        "overloads partition 1",
        "70% of the topic",
        "offset 1400",
        "consumers won't help",
    ];
    let topic = build_skewed_topic(SkewCause::HotKey);
    assert_diagnosis(&group, Some(&topic), LateCause::HotKey, &phrases);
    let topic = build_skewed_topic(SkewCause::NullKeys);
    assert_diagnosis(&group, Some(&topic), LateCause::HotPartition, &["55%"]);
}

#[test]
fn recent_skew_is_the_cause_only_if_more_consumers_would_not_help() {
    let mut topic = build_skewed_topic(SkewCause::HotKey);
    topic.traffic.hot.clear();
    let mut group = build_late_group(4, &[1, 0, 2, 3], Symptom::Overloaded, Some(60.0));
    let phrases = ["will not help", "70% of the topic"];
    assert_diagnosis(&group, Some(&topic), LateCause::HotPartition, &phrases);
    group.subscriptions[0].consumers_needed = Some(4);
    assert_diagnosis(&group, Some(&topic), LateCause::TooSlow, &["Add 2"]);
}

#[test]
fn draining_backlog_reports_catch_up_time() {
    let mut group = build_late_group(4, &[0, 1], Symptom::Draining, Some(110.0));
    group.subscriptions[0].catch_up_seconds = Some(200.0);
    let phrases = ["2,000", "3m 20s", "up to 2 more consumers"];
    assert_diagnosis(&group, None, LateCause::Burst, &phrases);
}

#[test]
fn scaling_advice_is_capped_at_partition_count() {
    for (members, remedy) in [
        (0, "Run more consumers, up to 12"),
        (
            4,
            "Add 8 consumers, to have one for each of the 12 partitions",
        ),
        (12, "more will not help"),
    ] {
        assert_diagnosis(
            &build_slow_group(12, members, 20.0),
            None,
            LateCause::TooSlow,
            &[remedy],
        );
    }
}

#[test]
fn single_slow_member_is_named() {
    let group = build_late_group(4, &[1, 3], Symptom::Overloaded, Some(50.0));
    assert_diagnosis(
        &group,
        None,
        LateCause::TooSlow,
        &["Look at worker-1 on 10.0.0.1"],
    );
}

#[test]
fn missing_group_reports_missing_topic() {
    let mut group = build_healthy_group("billing", 0);
    (group.members, group.subscriptions[0].status) = (Some(0), Status::Missing);
    assert_diagnosis(&group, None, LateCause::Missing, &["no topic named orders"]);
}
