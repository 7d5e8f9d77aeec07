//! Scores the desired member count in the recorded incidents.

use kfresh::model::GroupSnapshot;

use crate::shared::table::Total;
use crate::shared::truth::Truth;

/// The causes that more members do not fix.
const HELD_CAUSES: [&str; 5] = [
    "stuck_record",
    "member_churn",
    "hot_partition",
    "open_transaction",
    "partition_unavailable",
];

/// A group's snapshot at each poll, with the seconds since the start of the run.
pub type GroupHistory = Vec<(f64, GroupSnapshot)>;

pub fn compute_totals(truths: &[Truth], histories: &[GroupHistory]) -> [Total; 3] {
    let scenarios = || truths.iter().zip(histories);
    let held = scenarios().filter(|(truth, _)| {
        truth.is_healthy || (truth.causes.iter()).any(|(_, cause)| HELD_CAUSES.contains(&&**cause))
    });
    let is_held = |(truth, history): (&Truth, &GroupHistory)| {
        let mut max_member_count = None;
        history.iter().all(|(at, group)| {
            max_member_count = max_member_count.max(group.members);
            matches!(truth.get_cause(*at), Some("burst" | "too_slow"))
                || group.get_desired_members() <= max_member_count
        })
    };
    let overloads = scenarios().filter_map(|(truth, history)| {
        let scaling = truth.scaling.as_ref()?;
        let (_, group) = history.iter().rfind(|(at, _)| *at <= scaling.at)?;
        let count = group.get_desired_members();
        Some(count >= scaling.sufficient_counts.first().copied() || has_hold_reason(group))
    });
    let comparisons = histories.iter().flatten().filter_map(|(_, group)| {
        let needed = (group.subscriptions.iter()).find_map(|entry| entry.consumers_needed)?;
        (!has_hold_reason(group)).then_some(group.get_desired_members()? >= needed)
    });
    [
        Total::from_results(
            "No members added where they would not help",
            100,
            held.map(is_held),
        ),
        Total::from_results("Enough members in an overload", 100, overloads),
        Total::from_results("Polls with at least consumers_needed", 100, comparisons),
    ]
}

fn has_hold_reason(group: &GroupSnapshot) -> bool {
    group.scaling.is_ok_and(|plan| plan.hold_reason.is_some())
}
