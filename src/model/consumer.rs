//! Snapshots of groups, their subscriptions and their partitions. Durations are in seconds and
//! rates in offsets per second.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::diagnosis::{Assessment, Diagnosis, LateCause, MembershipEvent, Throughput};
use super::history::Trend;
use super::scaling::{ScalingPlan, ScalingUnknown};
use super::{
    AlertRouting, GroupType, Member, Name, Offset, Partition, Reason, Transaction, labelled,
};

labelled! {
    /// The state of a group on one partition. A subscription has the status of its worst partition.
    pub enum Status {
        Ok = "ok",
        CatchingUp = "catching_up",
        FallingBehind = "falling_behind",
        Unknown = "unknown",
        Stalled = "stalled",
        Stopped = "stopped",
        Blocked = "blocked",
        Missing = "missing",
        Unavailable = "unavailable",
    }
}

impl Status {
    /// True if the committed offset does not or cannot advance.
    pub fn is_stuck(self) -> bool {
        matches!(
            self,
            Self::Stalled | Self::Stopped | Self::Blocked | Self::Missing | Self::Unavailable
        )
    }

    /// True if the status is known and is not stuck.
    pub fn is_progressing(self) -> bool {
        matches!(self, Self::Ok | Self::CatchingUp | Self::FallingBehind)
    }

    /// Returns a sort key that is higher for a worse status.
    pub fn get_severity_rank(self) -> u8 {
        match self {
            Self::Ok => 0,
            Self::CatchingUp => 1,
            Self::FallingBehind => 2,
            Self::Unknown => 3,
            Self::Stalled => 4,
            Self::Stopped => 5,
            Self::Blocked => 6,
            Self::Missing => 7,
            Self::Unavailable => 8,
        }
    }
}

labelled! {
    /// The method used to estimate an age.
    pub enum AgeMethod {
        /// The committed offset is at the high watermark.
        CaughtUp = "caught_up",
        /// Only control records, aborted records or compacted offsets remain.
        Drained = "drained",
        /// Interpolated between the polls before and after the record's arrival.
        Observed = "watched",
        /// The record's timestamp, clamped to the polls before and after its arrival.
        ObservedRecord = "watched_record",
        /// The timestamp of a record from before start-up, plus the producer's measured delay.
        Record = "record",
        /// Like `Record`, but no arrival has been observed yet, so the producer delay is unknown.
        Provisional = "provisional",
        /// The previous poll's age, reused while the probe is pending.
        Carried = "carried",
        /// A lower bound: the offset already existed when monitoring started.
        LowerBound = "lower_bound",
    }
}

/// The time since the arrival of the next record that a group has not committed.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Age {
    pub seconds: f64,
    pub at_least: f64,
    pub at_most: Option<f64>,
    pub method: AgeMethod,
    /// False if the record was not fetched. If the offset is a control record, the next data record
    /// may be younger than `at_least`.
    pub verified: bool,
}

#[derive(Debug, Clone)]
pub struct GroupSnapshot {
    pub id: Name,
    /// `None` if the group does not exist, or the brokers do not list it.
    pub group_type: Option<GroupType>,
    pub routing: Arc<AlertRouting>,
    pub members: Option<u32>,
    pub idle_members: Option<u32>,
    pub rebalancing: bool,
    /// The latest joins and departures, oldest first.
    pub membership_events: Arc<[MembershipEvent]>,
    /// False if another shard reports this group's members.
    pub is_home_shard: bool,
    /// The reason why the latest poll has no committed offsets for the group.
    pub error: Option<Reason>,
    pub scaling: Result<ScalingPlan, ScalingUnknown>,
    /// The group's subscriptions, sorted by topic.
    pub subscriptions: Vec<SubscriptionSnapshot>,
}

impl GroupSnapshot {
    pub fn get_desired_members(&self) -> Option<u32> {
        self.scaling.ok().map(|plan| plan.desired_members)
    }

    pub fn is_share_group(&self) -> bool {
        self.group_type == Some(GroupType::Share)
    }

    pub fn find_subscription(&self, topic: Option<&str>) -> Option<&SubscriptionSnapshot> {
        let index = self
            .subscriptions
            .binary_search_by(|other| other.topic.as_deref().cmp(&topic));
        index.ok().map(|index| &self.subscriptions[index])
    }
}

/// The state of one group on one topic.
#[derive(Debug, Clone)]
pub struct SubscriptionSnapshot {
    /// `None` for a declared group that consumes no topic.
    pub topic: Option<Name>,
    pub routing: Arc<AlertRouting>,
    /// True if undeclared, without members or an observed commit, and over a day behind.
    pub abandoned: bool,
    pub status: Status,
    /// True if the status is stuck or missing, or an objective is exceeded.
    pub late: bool,
    /// `assessment` and `diagnosis` are `Some` once a partition is behind, which may be before
    /// `late`.
    pub assessment: Option<Assessment>,
    pub diagnosis: Option<Diagnosis>,
    /// True while a broker outage or an open transaction, or the resulting backlog, explains
    /// `late`.
    pub has_external_cause: bool,
    /// The total rates of the members that have a backlog on the topic, over all their partitions.
    pub throughput: Option<Throughput>,
    /// The time until the freshness objective is exceeded at the current rates.
    pub seconds_until_late: Option<f64>,
    /// The member count at which the group would drain its backlog. `None` if more members would
    /// not help.
    pub consumers_needed: Option<u32>,
    /// The partition with the worst status, and among those the oldest record.
    pub worst_partition: Option<Partition>,
    pub max_lag: Option<i64>,
    pub max_lag_partition: Option<Partition>,
    pub total_lag: Option<i64>,
    pub max_lag_seconds: Option<f64>,
    pub unmeasured: u32,
    pub uncommitted: u32,
    pub ahead_of_log: Option<i64>,
    pub catch_up_seconds: Option<f64>,
    pub retention_headroom_seconds: Option<f64>,
    /// The number of members assigned a partition of this topic.
    pub members: Option<u32>,
    pub totals: Totals,
    /// Assignment changes within the window.
    pub recent_rebalances: u32,
    pub freshness_objective_seconds: f64,
    /// `Some` if the policy sets `freshnessTarget`.
    pub slo: Option<Box<super::SloSnapshot>>,
    pub max_lag_objective: i64,
    pub max_lag_declared: bool,
    /// False if the policy disables per-partition series.
    pub per_partition: bool,
    /// Total lag and maximum age at the latest polls, oldest first.
    pub trend: Trend,
    /// The partition snapshots, sorted by partition.
    pub partitions: Arc<[GroupPartitionSnapshot]>,
}

impl SubscriptionSnapshot {
    /// Returns the value of the `topic` label. Prometheus treats an empty label as absent.
    pub fn get_topic_label(&self) -> &str {
        self.topic.as_deref().unwrap_or_default()
    }

    pub fn find_partition(&self, partition: Partition) -> Option<&GroupPartitionSnapshot> {
        let index = self
            .partitions
            .binary_search_by_key(&partition, |state| state.partition);
        index.ok().map(|index| &self.partitions[index])
    }

    /// Returns `max_lag_seconds`, or 0 for a topic that has never had a record, such as an unused
    /// retry topic, where a group commits nothing.
    pub fn get_freshness_seconds(&self) -> Option<f64> {
        let is_empty =
            |partition: &GroupPartitionSnapshot| partition.high_watermark == Some(Offset(0));
        (self.max_lag_seconds).or_else(|| {
            (self.status == Status::Ok && self.partitions.iter().all(is_empty)).then_some(0.0)
        })
    }

    /// Returns the cause, if the subscription is late.
    pub fn get_late_cause(&self) -> Option<LateCause> {
        Some(self.diagnosis.as_ref().filter(|_| self.late)?.cause)
    }

    /// Returns the status of `partition`, or `Missing` if the subscription is missing.
    pub fn get_partition_status(&self, partition: &GroupPartitionSnapshot) -> Status {
        match self.status {
            Status::Missing => Status::Missing,
            _ => partition.status,
        }
    }

    /// True if the freshness objective is exceeded only by unfetched offsets, which may all be
    /// control records.
    pub fn is_staleness_uncertain(&self) -> bool {
        let is_stale = |partition: &&GroupPartitionSnapshot| {
            partition
                .age
                .is_some_and(|age| age.seconds > self.freshness_objective_seconds)
        };
        let is_uncertain = |partition: &GroupPartitionSnapshot| {
            partition.status == Status::Unknown
                && partition.age.is_some_and(|age| !age.verified)
                && partition
                    .backlog
                    .as_ref()
                    .is_some_and(|backlog| backlog.seconds_without_commit > 0.0)
        };
        self.max_lag_seconds > Some(self.freshness_objective_seconds)
            && self.partitions.iter().filter(is_stale).all(is_uncertain)
    }
}

/// Cumulative counters since start-up.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Totals {
    /// Offsets consumed.
    pub records: u64,
    /// Offsets that retention deleted before they were consumed.
    pub expired: u64,
    pub rewinds: u64,
    pub rebalances: u64,
}

/// The state of one group on one partition.
#[derive(Debug, Clone)]
pub struct GroupPartitionSnapshot {
    pub partition: Partition,
    pub status: Status,
    /// For a share group, the high watermark minus the lag.
    pub commit: Option<Offset>,
    /// A share group's stored start offset. Its oldest unfinished record is between this and `commit`.
    /// It is boxed, since most partitions have none.
    pub share_start_offset: Option<Box<Offset>>,
    pub high_watermark: Option<Offset>,
    pub lag: Option<i64>,
    pub age: Option<Age>,
    /// The reason why `lag` or `age` is absent or uncertain.
    pub reason: Option<Reason>,
    pub assigned: Option<bool>,
    /// The assigned member. `None` if there is none, or if several members of a share group are
    /// assigned the partition.
    pub owner: Option<Arc<Member>>,
    /// `Some` if the next record is older than one poll interval.
    pub backlog: Option<Box<BacklogSnapshot>>,
}

#[derive(Debug, Clone, Default)]
pub struct BacklogSnapshot {
    /// The observed time with pending records and no commit.
    pub seconds_without_commit: f64,
    /// True if the partition is queued while its member consumes the backlog of another partition.
    pub is_queued: bool,
    /// `consume_rate` and `produce_rate` are averages over about one window.
    pub consume_rate: Option<f64>,
    pub produce_rate: Option<f64>,
    /// The time until the member has drained all of its partitions.
    pub catch_up_seconds: Option<f64>,
    pub retention_headroom_seconds: Option<f64>,
    /// The open transaction that the next record belongs to.
    pub transaction: Option<Box<Transaction>>,
    pub trend: Trend,
}
