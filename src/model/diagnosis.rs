//! The evidence for why a group is behind, and the diagnosis derived from it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Member, Partition, Time, Unavailability, labelled};

labelled! {
    pub enum LateCause {
        StuckRecord = "stuck_record",
        NoMembers = "no_members",
        OpenTransaction = "open_transaction",
        Rebalancing = "rebalancing",
        HotKey = "hot_key",
        HotPartition = "hot_partition",
        Burst = "burst",
        TooSlow = "too_slow",
        Missing = "missing",
        PartitionUnavailable = "partition_unavailable",
        MemberChurn = "member_churn",
        Unsubscribed = "unsubscribed",
        Upstream = "upstream",
        Unknown = "unknown",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Diagnosis {
    pub cause: LateCause,
    /// True if `cause` is only the most probable cause, or the group is not late yet.
    #[serde(default)]
    pub provisional: bool,
    pub summary: String,
    pub evidence: Vec<String>,
    pub remedy: String,
}

impl Diagnosis {
    pub fn new(cause: LateCause, summary: String, evidence: Vec<String>, remedy: String) -> Self {
        Self {
            cause,
            provisional: false,
            summary,
            evidence,
            remedy,
        }
    }
}

labelled! {
    /// The trend of a backlog. Variants are ordered from best to worst.
    #[derive(PartialOrd, Ord)]
    pub enum LagTrend {
        Draining = "draining",
        Steady = "steady",
        Growing = "growing",
    }
}

/// The rates over all partitions of a member that has a backlog, in offsets per second.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Throughput {
    pub consume_rate: f64,
    pub produce_rate: f64,
    pub lag_trend: LagTrend,
}

impl Throughput {
    /// Returns the seconds by which the next record's age grows each second.
    pub fn compute_age_growth_rate(self) -> f64 {
        1.0 - self.consume_rate / self.produce_rate
    }
}

labelled! {
    pub enum MembershipChange {
        Joined = "joined",
        /// The member was committing or had no lag, which indicates a shutdown or a crash.
        Left = "left",
        /// The member had not committed for longer than a session timeout, which indicates a hang.
        LeftAfterStall = "left_after_stall",
        /// Like `LeftAfterStall`, but the expected duration of the member's batch accounts for the
        /// stall.
        Evicted = "evicted",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct MembershipEvent {
    /// The time of the poll that observed the change.
    pub at: Time,
    pub change: MembershipChange,
    /// `None` for a member that joined and left between two polls.
    pub member: Option<Arc<Member>>,
}

/// The condition observed on a lagging partition.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Symptom {
    /// The partition cannot be written or read.
    PartitionUnavailable(Unavailability),
    /// This partition of `__consumer_offsets`, which stores the group's commits, is unavailable.
    OffsetsUnavailable(Partition, Unavailability),
    OpenTransaction,
    /// The group has members, and none is assigned a partition of the topic.
    Unsubscribed,
    /// Members joined and left while the commit was unchanged.
    Churn,
    /// A member left the group because its batch exceeded the processing time limit.
    Eviction,
    /// A member's commits stopped, and it then left.
    Hang,
    NoMembers,
    /// Other partitions of the topic are assigned, and this partition is not.
    Unassigned,
    Rebalancing,
    /// The member commits its other partitions and omits this partition.
    Skipped,
    /// The member commits no offsets.
    NoCommits,
    /// Records arrive at least as fast as the member consumes them.
    Overloaded,
    /// No commit by the member has been observed, and the ages of its partitions differ.
    UnevenBacklog,
    /// The member has not committed since the backlog began, or since consumption could resume.
    FirstBatch,
    Draining,
    /// The next commit is not due yet.
    AwaitingCommit,
    /// The partition's lag or age is unknown.
    Unmeasured,
}

impl Symptom {
    /// Returns a sort key that is higher for the symptom that is closer to a root cause.
    pub fn get_priority(self) -> u8 {
        match self {
            Self::PartitionUnavailable(_) | Self::OffsetsUnavailable(..) => 9,
            Self::OpenTransaction => 8,
            Self::Churn | Self::Eviction | Self::Hang => 7,
            Self::Unsubscribed | Self::NoMembers | Self::Unassigned => 6,
            Self::Rebalancing => 5,
            Self::Skipped | Self::NoCommits => 4,
            Self::Overloaded => 3,
            Self::UnevenBacklog | Self::FirstBatch | Self::Draining => 2,
            Self::AwaitingCommit => 1,
            Self::Unmeasured => 0,
        }
    }

    /// True if a broker or a producer is responsible, and not the consumer.
    pub fn is_external(self) -> bool {
        matches!(
            self,
            Self::PartitionUnavailable(_) | Self::OffsetsUnavailable(..) | Self::OpenTransaction
        )
    }

    /// True if the symptom does not indicate that the consumer is failing to drain its backlog.
    pub fn is_recovering(self) -> bool {
        matches!(
            self,
            Self::FirstBatch
                | Self::Draining
                | Self::AwaitingCommit
                | Self::UnevenBacklog
                | Self::Unmeasured
        )
    }
}

/// The most significant symptom of a subscription that is behind.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Assessment {
    pub symptom: Symptom,
    pub partition: Partition,
    /// True if a later poll is likely to change `symptom`.
    pub is_provisional: bool,
    /// The rates of the member that owns `partition`.
    pub member_throughput: Option<Throughput>,
}
