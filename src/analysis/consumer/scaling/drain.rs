//! Computes the number of members that drain a backlog within the objective.

use super::load::{AssignedPartitions, PartitionLoads};
use crate::analysis::PollTiming;
use crate::analysis::consumer::member::MemberProgress;
use crate::analysis::consumer::partition::GroupPartitionState;
use crate::analysis::consumer::progress::GroupProgress;
use crate::analysis::consumer::subscription::Subscription;

/// The time for new members to start and to complete a rebalance, as a ratio of the window. It
/// extends the objective, because a backlog that is gone by then needs none of them.
const START_WINDOW_RATIO: f64 = 0.1;
/// The time to measure the capacity and then to add members, as a ratio of the window. Only a
/// shorter objective justifies an increase on the first poll of a surge.
const REACTION_WINDOW_RATIO: f64 = 0.4;
/// The load by which the busiest member may exceed its lowest possible load, as a ratio of the
/// capacity, if no count drains a backlog in time.
const LOAD_MARGIN: f64 = 0.3;

/// The lag that more members would reduce. Each `capacity` is one member's, in offsets per second.
#[derive(Clone, Copy)]
pub struct DrainInputs<'a> {
    pub partitions: AssignedPartitions<'a>,
    pub progress: &'a GroupProgress,
    pub timing: PollTiming,
}

impl DrainInputs<'_> {
    /// Returns the count that drains the backlog in time while the current arrival rate lasts.
    pub fn count_members_to_drain(self, capacity: f64) -> u32 {
        let loads = self.partitions.collect_loads(|subscription, state, rate| {
            rate + self.compute_drain_rate(subscription, state, rate)
        });
        count_members_within_margin(&loads, capacity)
    }

    /// Returns the count that drains the backlog in time even if a rise in the arrival rate ends
    /// now. `None` if `member_count` members would drain it in time without any arrivals, or if
    /// every objective leaves the time for further polls.
    pub fn count_members_for_surge(self, capacity: f64, member_count: u32) -> Option<u32> {
        let reaction_time = self.timing.window.mul_f64(REACTION_WINDOW_RATIO);
        (self.partitions.iter_subscriptions())
            .find(|subscription| subscription.policy.freshness < reaction_time)?;
        let collect_loads = |arrival_weight: f64| {
            self.partitions.collect_loads(|subscription, state, rate| {
                let topic = subscription.find_topic(self.partitions.topics);
                let log = topic.and_then(|topic| topic.logs.get(state.partition.as_index()));
                let rate = rate.min(log.and_then(|log| log.rate).unwrap_or(0.0));
                arrival_weight * rate + self.compute_drain_rate(subscription, state, rate)
            })
        };
        (collect_loads(0.0).compute_max_load(member_count) > capacity)
            .then(|| count_members_within_margin(&collect_loads(1.0), capacity))
    }

    /// Returns the rate, in addition to `arrival_rate`, that drains one partition in time.
    fn compute_drain_rate(
        self,
        subscription: &Subscription,
        state: &GroupPartitionState,
        arrival_rate: f64,
    ) -> f64 {
        let snapshot = subscription.snapshot.as_ref().filter(|_| !state.is_blocked);
        let lag = snapshot.and_then(|snapshot| snapshot.find_partition(state.partition)?.lag);
        let mut lag = lag.unwrap_or(0) as f64;
        let member = self.progress.find_member(state.owner.as_ref());
        if !member.is_some_and(MemberProgress::is_saturated) {
            // Offsets from before the latest poll may only lack a commit.
            lag = lag.min(f64::from(state.produced));
        }
        let policy = &subscription.policy;
        let commit_delay = self.timing.interval + policy.commit_interval.unwrap_or_default();
        let drain_time = policy.freshness + self.timing.window.mul_f64(START_WINDOW_RATIO);
        (lag - arrival_rate * commit_delay.as_secs_f64()).max(0.0) / drain_time.as_secs_f64()
    }
}

/// Returns the smallest count whose busiest member is within `capacity`, or else has nearly the
/// lowest possible load.
fn count_members_within_margin(loads: &PartitionLoads, capacity: f64) -> u32 {
    let max_count = loads.get_max_count();
    let max_load = capacity.max(loads.compute_max_load(max_count) + LOAD_MARGIN * capacity);
    loads.count_members(max_load).unwrap_or(max_count)
}
