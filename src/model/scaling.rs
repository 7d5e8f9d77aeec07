//! The number of members that a group needs. Rates are in offsets per second.

use super::labelled;

labelled! {
    /// The reason why the desired member count does not follow the load.
    pub enum HoldReason {
        PartitionUnavailable = "partition_unavailable",
        OpenTransaction = "open_transaction",
        StuckRecord = "stuck_record",
        MemberChurn = "member_churn",
        /// Saturated members consume more slowly than they did before.
        SlowerMembers = "slower_members",
        /// One skewed partition exceeds a member's capacity, as with a hot key.
        HotPartition = "hot_partition",
        PartitionCount = "partition_count",
        MaxInstances = "max_instances",
    }
}

/// The reason why a group has no desired member count.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ScalingUnknown {
    /// The membership has not been observed without a change for long enough.
    UnsettledMembership,
    NoAssignment,
    /// A member is assigned a topic that is filtered out or on another shard.
    UnmonitoredTopics,
    /// The latest poll lacks the members, the commits or a high watermark.
    Unmeasured,
}

/// The consume rate of one member.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum MemberCapacity {
    /// Measured while members were saturated.
    Measured(f64),
    /// The highest rate that members have sustained without a backlog.
    LowerBound(f64),
}

impl MemberCapacity {
    pub fn get_rate(self) -> f64 {
        let (Self::Measured(rate) | Self::LowerBound(rate)) = self;
        rate
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ScalingPlan {
    pub desired_members: u32,
    pub hold_reason: Option<HoldReason>,
    pub capacity: Option<MemberCapacity>,
    pub arrival_rate: f64,
    /// The member count for `arrival_rate` alone, if `desired_members` is higher to drain a backlog.
    pub count_without_backlog: Option<u32>,
}
