//! The API representation of a group's desired member count.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::GroupSnapshot;
use crate::model::scaling::{HoldReason, MemberCapacity, ScalingPlan, ScalingUnknown};
use crate::support::format::{format_count, format_rate};

/// The number of members that a group needs, and the basis of that number.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Scaling {
    /// `None` if unknown.
    pub desired_members: Option<u32>,
    /// The offsets per second that one member consumes. `None` until a member has been saturated.
    pub member_capacity: Option<f64>,
    /// The reason why `desired_members` does not follow the load.
    pub hold_reason: Option<HoldReason>,
    pub summary: String,
}

pub fn build_scaling(group: &GroupSnapshot) -> Scaling {
    match group.scaling {
        Ok(plan) => Scaling {
            desired_members: Some(plan.desired_members),
            member_capacity: match plan.capacity {
                Some(MemberCapacity::Measured(rate)) => Some(rate),
                _ => None,
            },
            hold_reason: plan.hold_reason,
            summary: describe_plan(&plan),
        },
        Err(reason) => Scaling {
            summary: format!("Unknown, because {}.", describe_unknown_reason(reason)),
            ..Scaling::default()
        },
    }
}

fn describe_plan(plan: &ScalingPlan) -> String {
    let count = format_count(plan.desired_members, "member");
    if let Some(reason) = plan.hold_reason {
        return format!("Held at {count}, because {}.", describe_hold_reason(reason));
    }
    let arrivals = format!("Records arrive at {}", format_rate(plan.arrival_rate));
    match plan.capacity {
        Some(MemberCapacity::Measured(rate)) => {
            let backlog = plan.count_without_backlog.map(|count| {
                format!(" The arrivals alone need {count}, and the rest are for the backlog.")
            });
            format!(
                "{count}. {arrivals}, and one member consumes {}.{}",
                format_rate(rate),
                backlog.unwrap_or_default()
            )
        }
        Some(MemberCapacity::LowerBound(rate)) => format!(
            "{count}. {arrivals}, and one member consumes at least {}. It takes a backlog to \
             measure the capacity.",
            format_rate(rate)
        ),
        None => format!("{count}, as now. It takes a backlog to measure a member's capacity."),
    }
}

fn describe_hold_reason(reason: HoldReason) -> &'static str {
    match reason {
        HoldReason::PartitionUnavailable => "a partition is unavailable",
        HoldReason::OpenTransaction => "an open transaction blocks a partition",
        HoldReason::StuckRecord => "commits have stopped on a partition",
        HoldReason::MemberChurn => "members are leaving or rebalancing",
        HoldReason::SlowerMembers => {
            "members have become slower, and more would add load to a dependency that they share"
        }
        HoldReason::HotPartition => "one hot partition overloads its member",
        HoldReason::PartitionCount => "further members would get no partition",
        HoldReason::MaxInstances => "that is the policy's maxInstances",
    }
}

fn describe_unknown_reason(reason: ScalingUnknown) -> &'static str {
    match reason {
        ScalingUnknown::UnsettledMembership => {
            "kfresh has not yet observed an unchanged membership for a fifth of --window"
        }
        ScalingUnknown::NoAssignment => "no member is assigned a partition",
        ScalingUnknown::UnmonitoredTopics => {
            "the group has a topic that is filtered out or on another shard"
        }
        ScalingUnknown::Unmeasured => "its members, commits or high watermarks are missing",
    }
}
