//! The API representation of a group's partitions, with the method of each age estimate.

use std::cmp::Reverse;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::query::{Page, Query, TrendPoint, convert_trend, matches_filter, to_sort_key};
use crate::model::{
    Age, AgeMethod, ClockOffset, GroupPartitionSnapshot, Member, Name, Offset, Partition, Reason,
    Status, SubscriptionSnapshot, Transaction,
};
use crate::support::format::describe_reason;

/// A group's state on one partition.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct GroupPartition {
    #[schema(value_type = String)]
    pub topic: Name,
    pub partition: Partition,
    pub status: Status,
    /// The committed offset. For a share group, the high watermark minus the lag.
    pub commit: Option<Offset>,
    /// A share group's stored start offset.
    pub share_start_offset: Option<Offset>,
    /// The high watermark.
    pub end: Option<Offset>,
    pub lag: Option<i64>,
    pub age: Option<Age>,
    /// The reason why `lag` or `age` is absent or uncertain.
    pub reason: Option<Reason>,
    /// A human-readable description of `age.method` and `reason`.
    pub how: String,
    pub assigned: Option<bool>,
    /// `None` if the partition is unassigned, or assigned to several members.
    pub member: Option<Arc<Member>>,
    /// The observed time with pending records and no commit.
    pub standing_seconds: Option<f64>,
    /// True while the partition is queued behind the backlog of another partition of its member.
    #[serde(default)]
    pub queued: bool,
    /// The average over the window. Like the next three fields, `None` without a backlog.
    pub consume_rate: Option<f64>,
    pub produce_rate: Option<f64>,
    pub catch_up_seconds: Option<f64>,
    pub retention_headroom_seconds: Option<f64>,
    /// Equal to `transaction.first_offset`.
    pub held_at: Option<Offset>,
    /// The open transaction that blocks the partition.
    pub transaction: Option<Transaction>,
    /// The latest polls, oldest first. Present only with `trend=true`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub trend: Option<Vec<TrendPoint>>,
}

pub(super) fn list_group_partitions(
    subscriptions: &[&SubscriptionSnapshot],
    query: &Query,
    clock_offset: ClockOffset,
) -> Page<GroupPartition> {
    let matches_search = query.build_matcher();
    let mut partitions: Vec<_> = (subscriptions.iter())
        .flat_map(|subscription| {
            subscription.partitions.iter().filter_map(move |state| {
                Some((
                    subscription.topic.as_ref()?,
                    subscription.get_partition_status(state),
                    state,
                ))
            })
        })
        .filter(|(topic, status, state)| {
            let member = state.owner.as_deref();
            let (client, host) =
                member.map_or(("", ""), |member| (&member.client_id, &member.host));
            matches_filter(query.status, *status)
                && matches_search(&[topic, status.as_str(), client, host])
        })
        .collect();
    // `Status::Ok` partitions sort by topic and index only, so their order is stable across polls.
    partitions.sort_by_key(|(topic, status, state)| {
        let age = state.age.filter(|_| *status != Status::Ok);
        (
            Reverse((
                status.get_severity_rank(),
                to_sort_key(age.map(|age| age.seconds)),
            )),
            *topic,
            state.partition,
        )
    });
    query.build_page(partitions, |(topic, status, state)| {
        let backlog = state.backlog.as_deref();
        let transaction = backlog.and_then(|backlog| backlog.transaction.as_deref());
        GroupPartition {
            topic: topic.clone(),
            partition: state.partition,
            status,
            commit: state.commit,
            share_start_offset: state.share_start_offset.as_deref().copied(),
            end: state.high_watermark,
            lag: state.lag,
            age: state.age,
            reason: state.reason,
            how: describe_age_method(state),
            assigned: state.assigned,
            member: state.owner.clone(),
            standing_seconds: backlog.map(|backlog| backlog.seconds_without_commit),
            queued: backlog.is_some_and(|backlog| backlog.is_queued),
            consume_rate: backlog.and_then(|backlog| backlog.consume_rate),
            produce_rate: backlog.and_then(|backlog| backlog.produce_rate),
            catch_up_seconds: backlog.and_then(|backlog| backlog.catch_up_seconds),
            retention_headroom_seconds: backlog
                .and_then(|backlog| backlog.retention_headroom_seconds),
            held_at: transaction.map(|transaction| transaction.first_offset),
            transaction: transaction.cloned(),
            trend: (query.trend).then(|| {
                backlog.map_or_else(Vec::new, |backlog| {
                    convert_trend(&backlog.trend, clock_offset)
                })
            }),
        }
    })
}

fn describe_age_method(state: &GroupPartitionSnapshot) -> String {
    let method = match state.age.map(|age| age.method) {
        None => "Not known",
        Some(AgeMethod::CaughtUp) if state.share_start_offset.is_some() => {
            "The broker reports no unfinished record"
        }
        Some(AgeMethod::CaughtUp) => "The commit is at the end of the log",
        Some(AgeMethod::Drained) => "Only markers, aborted records or compaction holes remain",
        Some(AgeMethod::Observed) => {
            "Interpolated between the two polls that the record arrived between"
        }
        Some(AgeMethod::ObservedRecord) => {
            "The record's timestamp, held to the two polls that it arrived between"
        }
        Some(AgeMethod::Record) => {
            "The record's timestamp, corrected by the producer's measured delay"
        }
        Some(AgeMethod::Provisional) => {
            "The record's timestamp, with the producer's clock not yet checked"
        }
        Some(AgeMethod::Carried) => "Carried over from the previous poll",
        Some(AgeMethod::LowerBound) => "A lower bound: the record was there when watching began",
    };
    let mut text = match state.reason {
        Some(reason) => format!("{method}; {}.", describe_reason(reason)),
        None => format!("{method}."),
    };
    if state.lag > Some(0)
        && state
            .share_start_offset
            .as_deref()
            .copied()
            .is_some_and(|offset| Some(offset) < state.commit)
    {
        text += " An older record of this share group may be unfinished.";
    }
    text
}
