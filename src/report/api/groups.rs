//! The API representation of the group list and of one group's details.

use std::cmp::Reverse;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::partitions::{GroupPartition, list_group_partitions};
use super::pipelines::{EndToEnd, build_end_to_end, summarize_end_to_end};
use super::query::{Page, Query, Sort, TrendPoint, convert_trend, matches_filter, to_sort_key};
use super::scaling::{Scaling, build_scaling};
use crate::analysis::group_rollup::{
    GroupRollup, build_severity_key, build_subscription_severity_key,
};
use crate::model::diagnosis::{Diagnosis, LateCause, MembershipEvent, Throughput};
use crate::model::{
    AlertRouting, GroupType, Name, Partition, Severity, SloSnapshot, Snapshot, Status,
    SubscriptionSnapshot, Totals,
};
use crate::support::format::describe_reason;

/// The maximum length of `Group::topics`. The `topic` parameter selects any other topic.
const MAX_TOPICS: usize = 100;

/// One row of the group list. `owner`, `severity`, `status` and `cause` are those of `worst_topic`.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct GroupSummary {
    #[schema(value_type = String)]
    pub id: Name,
    /// `None` for a group that Kafka does not list.
    #[serde(rename = "type")]
    pub group_type: Option<GroupType>,
    #[schema(value_type = String)]
    pub owner: Name,
    pub severity: Severity,
    pub status: Status,
    /// True if `worst_topic` is stuck, missing or over an objective, and not abandoned.
    pub late: bool,
    /// True if the group is undeclared, without members, and over a day behind.
    pub abandoned: bool,
    /// `None` unless `worst_topic` is late.
    pub cause: Option<LateCause>,
    /// The most probable cause, while the diagnosis is uncertain or the group is not late yet.
    #[serde(default)]
    pub provisional_cause: Option<LateCause>,
    /// The diagnosis summary, or the reason for a missing measurement.
    pub summary: Option<String>,
    /// The topic with the most severe state.
    #[schema(value_type = Option<String>)]
    pub worst_topic: Option<Name>,
    /// The values of `worst_topic` alone. `None` for a group without subscriptions.
    pub worst: Option<WorstTopic>,
    /// The number of topics that match the `topic` and `owner` parameters.
    pub topic_count: usize,
    /// The maximum age over all those topics.
    pub lag_seconds: Option<f64>,
    /// The objective of `worst_topic`.
    pub freshness_objective_seconds: Option<f64>,
    /// The highest end-to-end freshness among the topics with an upstream stage. `None` if there is
    /// none, or if one is not measured.
    #[serde(default)]
    pub end_to_end_seconds: Option<f64>,
    /// A lower bound, while `end_to_end_seconds` is `None`.
    #[serde(default)]
    pub end_to_end_at_least_seconds: Option<f64>,
    /// The maximum lag of a partition, over all those topics.
    pub max_lag: Option<i64>,
    /// The sum of the lag over all those topics.
    pub total_lag: Option<i64>,
    /// Above 0, the ages and lags are lower bounds.
    pub unmeasured_partitions: u32,
    pub members: Option<u32>,
    /// The number of members needed to keep up and meet the objective. `None` if unknown.
    pub desired_members: Option<u32>,
    /// The latest polls of `worst_topic`, oldest first. Present only with `trend=true`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub trend: Option<Vec<TrendPoint>>,
}

/// The values of a group on its worst topic. They equal those of the first item of its `topics`.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct WorstTopic {
    #[schema(value_type = Option<String>)]
    pub topic: Option<Name>,
    pub status: Status,
    pub late: bool,
    pub lag_seconds: Option<f64>,
    pub total_lag: Option<i64>,
    pub max_lag: Option<i64>,
    pub freshness_objective_seconds: f64,
    /// Above 0, the age and lags are lower bounds.
    pub unmeasured_partitions: u32,
}

impl From<&SubscriptionSnapshot> for WorstTopic {
    fn from(subscription: &SubscriptionSnapshot) -> Self {
        Self {
            topic: subscription.topic.clone(),
            status: subscription.status,
            late: subscription.late,
            lag_seconds: subscription.max_lag_seconds,
            total_lag: subscription.total_lag,
            max_lag: subscription.max_lag,
            freshness_objective_seconds: subscription.freshness_objective_seconds,
            unmeasured_partitions: subscription.unmeasured,
        }
    }
}

impl GroupSummary {
    pub fn is_late_or_unknown(&self) -> bool {
        self.late || (self.status == Status::Unknown && !self.abandoned)
    }

    pub fn get_severity_key(&self) -> impl Ord + use<> {
        let seconds = self.worst.as_ref().and_then(|worst| worst.lag_seconds);
        build_severity_key(self.abandoned, self.late, self.status, seconds)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Group {
    #[serde(flatten)]
    pub overview: GroupSummary,
    /// The number of members without a partition.
    pub idle_members: Option<u32>,
    pub rebalancing: bool,
    #[serde(default)]
    pub scaling: Scaling,
    /// The membership events, oldest first.
    #[serde(default)]
    pub membership_events: Vec<MembershipEvent>,
    /// The worst 100 topics, by descending severity.
    pub topics: Vec<GroupTopic>,
    /// A page of partitions, by descending severity.
    pub partitions: Page<GroupPartition>,
}

/// A group's subscription to one topic.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct GroupTopic {
    /// `None` for a declared group that consumes no topic.
    #[schema(value_type = Option<String>)]
    pub topic: Option<Name>,
    pub policy: Arc<AlertRouting>,
    pub status: Status,
    pub late: bool,
    /// The diagnosis while the subscription is late.
    pub diagnosis: Option<Diagnosis>,
    /// The diagnosis while the subscription is behind and not yet late.
    pub early_diagnosis: Option<Diagnosis>,
    /// The rates of the members that are behind, over all their partitions.
    pub throughput: Option<Throughput>,
    /// The time until the freshness objective is exceeded at the current rates.
    pub seconds_until_late: Option<f64>,
    /// `None` unless the group is overloaded and more members would help.
    pub consumers_needed: Option<u32>,
    /// The partition with the worst status.
    pub worst_partition: Option<Partition>,
    pub lag_seconds: Option<f64>,
    pub freshness_objective_seconds: f64,
    /// `null` unless the policy sets `freshnessTarget`.
    pub slo: Option<SloSnapshot>,
    pub max_lag: Option<i64>,
    pub max_lag_partition: Option<Partition>,
    /// The limit on `max_lag`.
    pub max_lag_objective: i64,
    pub total_lag: Option<i64>,
    /// Above 0, the ages and lags are lower bounds.
    pub unmeasured_partitions: u32,
    pub uncommitted_partitions: u32,
    /// The number of offsets by which committed offsets exceed the high watermark.
    pub ahead_of_log: Option<i64>,
    /// The time until the backlog is drained. `None` if it is not shrinking.
    pub catch_up_seconds: Option<f64>,
    /// The time until unread records are deleted. `None` if they will not be.
    pub retention_headroom_seconds: Option<f64>,
    /// The number of members assigned a partition of this topic.
    pub members: Option<u32>,
    pub totals: Totals,
    /// `None` if the subscription is in no pipeline.
    #[serde(default)]
    pub end_to_end: Option<EndToEnd>,
    /// The latest polls, oldest first. Present only with `trend=true`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub trend: Option<Vec<TrendPoint>>,
}

pub fn list_groups(snapshot: &Snapshot, query: &Query) -> Page<GroupSummary> {
    let matches_search = query.build_matcher();
    let matches_rollup = |rollup: &GroupRollup| {
        let (id, status) = (&rollup.group.id, rollup.get_status().as_str());
        let cause = rollup
            .get_diagnosis()
            .map_or("", |diagnosis| diagnosis.cause.as_str());
        matches_search(&[id, status, &rollup.get_routing().owner])
            || (rollup.iter_subscriptions()).any(|subscription| {
                matches_search(&[
                    id,
                    status,
                    cause,
                    subscription.get_topic_label(),
                    &subscription.routing.owner,
                ])
            })
    };
    let mut matching: Vec<_> = (snapshot.groups.iter())
        .map(|group| GroupRollup::new(group, query.topic.as_deref(), query.owner.as_deref()))
        .filter(|rollup| {
            rollup.matches_filters()
                && matches_filter(query.status, rollup.get_status())
                && matches_filter(query.late, rollup.is_late())
                && matches_rollup(rollup)
        })
        .collect();
    // The sorts are stable, so ties stay in the snapshot's order, which is by id.
    match query.sort.unwrap_or(Sort::Worst) {
        Sort::Worst => matching.sort_by_cached_key(|rollup| Reverse(rollup.get_severity_key())),
        Sort::Seconds => {
            matching.sort_by_cached_key(|rollup| Reverse(to_sort_key(rollup.get_lag_seconds())))
        }
        Sort::Lag => matching.sort_by_cached_key(|rollup| Reverse(rollup.get_total_lag())),
        Sort::WorstSeconds => matching.sort_by_cached_key(|rollup| {
            Reverse(to_sort_key(
                rollup.worst.and_then(|worst| worst.max_lag_seconds),
            ))
        }),
        Sort::WorstLag => {
            matching.sort_by_key(|rollup| Reverse(rollup.worst.and_then(|worst| worst.total_lag)))
        }
        Sort::Name => {}
    }
    query.build_page(matching, |rollup| {
        build_summary(&rollup, query.trend, snapshot)
    })
}

/// `None` if group `id` does not exist or does not match `query.topic` and `query.owner`.
pub fn get_group(snapshot: &Snapshot, id: &str, query: &Query) -> Option<Group> {
    let group = snapshot.find_group(id)?;
    let rollup = GroupRollup::new(group, query.topic.as_deref(), query.owner.as_deref());
    if !rollup.matches_filters() {
        return None;
    }
    let mut subscriptions: Vec<_> = rollup.iter_subscriptions().collect();
    subscriptions
        .sort_by_key(|subscription| Reverse(build_subscription_severity_key(subscription)));
    Some(Group {
        overview: build_summary(&rollup, false, snapshot),
        idle_members: group.idle_members,
        rebalancing: group.rebalancing,
        scaling: build_scaling(group),
        membership_events: (group.membership_events.iter())
            .map(|event| MembershipEvent {
                at: snapshot.clock_offset.to_wall_time(event.at),
                ..event.clone()
            })
            .collect(),
        topics: subscriptions
            .iter()
            .take(MAX_TOPICS)
            .map(|subscription| build_group_topic(id, subscription, query.trend, snapshot))
            .collect(),
        partitions: list_group_partitions(&subscriptions, query, snapshot.clock_offset),
    })
}

/// The error message for a `None` from [`get_group`].
pub fn format_group_not_found(id: &str, query: &Query) -> String {
    let format_filter = |prefix: &str, value: &Option<String>| {
        (value.as_ref()).map_or_else(String::new, |value| format!(" {prefix} {value:?}"))
    };
    format!(
        "kfresh sees no group {id:?}{}{}",
        format_filter("on topic", &query.topic),
        format_filter("with owner", &query.owner)
    )
}

fn build_group_topic(
    group: &str,
    subscription: &SubscriptionSnapshot,
    trend: bool,
    snapshot: &Snapshot,
) -> GroupTopic {
    let clock_offset = snapshot.clock_offset;
    GroupTopic {
        topic: subscription.topic.clone(),
        policy: subscription.routing.clone(),
        slo: subscription.slo.as_deref().copied(),
        status: subscription.status,
        late: subscription.late,
        diagnosis: subscription.diagnosis.clone().filter(|_| subscription.late),
        early_diagnosis: subscription
            .diagnosis
            .clone()
            .filter(|_| !subscription.late),
        throughput: subscription.throughput,
        seconds_until_late: subscription.seconds_until_late,
        consumers_needed: subscription.consumers_needed,
        worst_partition: subscription.worst_partition,
        lag_seconds: subscription.max_lag_seconds,
        freshness_objective_seconds: subscription.freshness_objective_seconds,
        max_lag: subscription.max_lag,
        max_lag_partition: subscription.max_lag_partition,
        max_lag_objective: subscription.max_lag_objective,
        total_lag: subscription.total_lag,
        unmeasured_partitions: subscription.unmeasured,
        uncommitted_partitions: subscription.uncommitted,
        ahead_of_log: subscription.ahead_of_log,
        catch_up_seconds: subscription.catch_up_seconds,
        retention_headroom_seconds: subscription.retention_headroom_seconds,
        members: subscription.members,
        totals: subscription.totals,
        end_to_end: build_end_to_end(&snapshot.pipelines, group, subscription.topic.as_deref()),
        trend: trend.then(|| convert_trend(&subscription.trend, clock_offset)),
    }
}

fn build_summary(rollup: &GroupRollup, trend: bool, snapshot: &Snapshot) -> GroupSummary {
    let clock_offset = snapshot.clock_offset;
    let (end_to_end_seconds, end_to_end_at_least_seconds) =
        summarize_end_to_end(&snapshot.pipelines, rollup);
    let routing = rollup.get_routing();
    GroupSummary {
        id: rollup.group.id.clone(),
        group_type: rollup.group.group_type,
        owner: routing.owner.clone(),
        severity: routing.severity,
        status: rollup.get_status(),
        late: rollup.is_late(),
        abandoned: rollup.is_abandoned(),
        cause: rollup.worst.and_then(SubscriptionSnapshot::get_late_cause),
        provisional_cause: (rollup
            .get_diagnosis()
            .filter(|diagnosis| diagnosis.provisional))
        .map(|diagnosis| diagnosis.cause),
        summary: describe_group(rollup),
        worst_topic: rollup.worst.and_then(|worst| worst.topic.clone()),
        worst: rollup.worst.map(WorstTopic::from),
        topic_count: rollup
            .iter_subscriptions()
            .filter(|subscription| subscription.topic.is_some())
            .count(),
        lag_seconds: rollup.get_lag_seconds(),
        freshness_objective_seconds: rollup.worst.map(|worst| worst.freshness_objective_seconds),
        end_to_end_seconds,
        end_to_end_at_least_seconds,
        max_lag: rollup.get_max_lag(),
        total_lag: rollup.get_total_lag(),
        unmeasured_partitions: rollup
            .iter_subscriptions()
            .map(|subscription| subscription.unmeasured)
            .sum(),
        members: rollup.group.members,
        desired_members: rollup.group.get_desired_members(),
        trend: trend.then(|| {
            rollup
                .worst
                .map_or_else(Vec::new, |worst| convert_trend(&worst.trend, clock_offset))
        }),
    }
}

fn describe_group(rollup: &GroupRollup) -> Option<String> {
    if let Some(diagnosis) = rollup.get_diagnosis() {
        return Some(diagnosis.summary.clone());
    }
    if rollup.is_abandoned() {
        return Some("Undeclared, without members, and over a day behind.".into());
    }
    if rollup.worst.is_none() && rollup.group.error.is_none() {
        return Some("It has no commit or assignment on a watched topic.".into());
    }
    let unmeasured = (rollup.iter_subscriptions()).filter(|subscription| {
        subscription.unmeasured > 0
            || subscription.max_lag_seconds.is_none()
            || subscription.max_lag.is_none()
    });
    let mut reasons = unmeasured
        .flat_map(|subscription| subscription.partitions.iter())
        .filter_map(|partition| partition.reason);
    let reason = rollup.group.error.or_else(|| reasons.next())?;
    Some(format!(
        "Not fully measured, because {}.",
        describe_reason(reason)
    ))
}
