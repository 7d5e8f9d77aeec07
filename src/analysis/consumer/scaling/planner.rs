//! Plans the desired member count of one group at each poll.

use std::time::Duration;

use super::capacity::{CapacityTracker, PeriodTotals};
use super::demand::DemandInputs;
use super::drain::DrainInputs;
use super::load::AssignedPartitions;
use super::stabilizer::{DELAY_DIVISOR, Stabilizer};
use crate::analysis::PollTiming;
use crate::analysis::consumer::member::MemberProgress;
use crate::analysis::consumer::progress::GroupProgress;
use crate::analysis::consumer::subscription::Subscription;
use crate::model::diagnosis::{Assessment, Symptom};
use crate::model::scaling::{HoldReason, ScalingPlan, ScalingUnknown};
use crate::model::{Membership, Time};

/// The state of a group after the evaluation of a poll.
pub struct PlannerInputs<'a> {
    pub partitions: AssignedPartitions<'a>,
    pub progress: &'a GroupProgress,
    /// `None` if the latest poll failed for the group.
    pub membership: Option<&'a Membership>,
    pub idle_members: Option<u32>,
    /// The time of the latest join or departure.
    pub membership_changed_at: Option<Time>,
    pub timing: PollTiming,
    pub polled_at: Time,
}

pub struct ScalingPlanner {
    pub plan: Result<ScalingPlan, ScalingUnknown>,
    polled_at: Option<Time>,
    /// True if every topic of the latest valid assignment is monitored.
    has_all_topics: bool,
    capacity: CapacityTracker,
    stabilizer: Stabilizer,
}

impl ScalingPlanner {
    pub fn new() -> Self {
        Self {
            plan: Err(ScalingUnknown::Unmeasured),
            polled_at: None,
            has_all_topics: false,
            capacity: CapacityTracker::default(),
            stabilizer: Stabilizer::default(),
        }
    }

    pub fn record_assignment_change(&mut self) {
        self.has_all_topics = false;
    }

    /// Does nothing if the poll at `group.polled_at` has been applied.
    pub fn apply_poll(&mut self, group: &PlannerInputs) {
        let previous = self.polled_at.replace(group.polled_at);
        if previous == self.polled_at {
            return;
        }
        let seconds = previous.map_or(0.0, |previous| group.polled_at.seconds_since(previous));
        self.plan = self.build_plan(group, seconds);
    }

    fn build_plan(
        &mut self,
        group: &PlannerInputs,
        seconds: f64,
    ) -> Result<ScalingPlan, ScalingUnknown> {
        let (partitions, timing, now) = (group.partitions, group.timing, group.polled_at);
        let fault = find_fault(partitions);
        let member_count = self.check_inputs(group, fault.is_some()).inspect_err(|_| {
            self.capacity.discard_period();
            self.stabilizer.record_interruption();
        })?;
        let is_saturated = (group.progress.iter_members()).any(MemberProgress::is_saturated);
        let has_backlog = is_saturated || iter_assessments(partitions).next().is_some();
        let totals = sum_poll(partitions, member_count, seconds);
        self.capacity.update_deficit(&totals);
        if has_backlog {
            self.capacity.discard_period();
        } else if self.plan != Err(ScalingUnknown::Unmeasured) {
            self.capacity.record_poll_without_backlog(&totals, timing);
        }
        if let Some(measured) = group.progress.measured_capacity
            && is_saturated
            && fault.is_none()
        {
            self.capacity.record_measurement(measured, timing, now);
        }
        let cycle_rates = (group.progress.iter_members()).map(|member| member.min_cycle_rate);
        if let Some(rate) = cycle_rates.reduce(f64::min).filter(|_| fault.is_none()) {
            self.capacity.record_cycle_rate(rate);
        }
        let changed_at = group.membership_changed_at;
        let settled_count = (self.stabilizer)
            .update_settled_count(member_count, changed_at, fault.is_some(), timing, now)
            .ok_or(ScalingUnknown::UnsettledMembership)?;

        let slowdown = (self.capacity.has_slowdown()).then_some((HoldReason::SlowerMembers, false));
        let mut plan = ScalingPlan {
            desired_members: settled_count,
            hold_reason: None,
            capacity: self.capacity.capacity,
            arrival_rate: partitions.sum_arrival_rates(),
            count_without_backlog: None,
        };
        if let Some((reason, is_provisional)) = fault.or(slowdown) {
            plan.desired_members = self.stabilizer.hold_count(settled_count, is_provisional);
            plan.hold_reason = Some(reason);
        } else {
            // A rebalance pauses the members, so that they appear overloaded just after it.
            let is_settled = changed_at.is_none_or(|at| now - at >= timing.window / DELAY_DIVISOR);
            let inputs = DemandInputs {
                partitions,
                drain: DrainInputs {
                    partitions,
                    progress: group.progress,
                    timing,
                },
                arrival_rate: plan.arrival_rate,
                settled_count,
                consumers_needed: partitions.find_consumers_needed().filter(|_| is_settled),
                has_backlog,
                is_saturated,
                has_deficit: self.capacity.has_deficit(),
                capacity_error: self.capacity.estimate_error(timing),
            };
            let demand = inputs.estimate_demand(plan.capacity);
            plan.desired_members = (self.stabilizer).approach_counts(
                &demand,
                is_saturated || self.capacity.has_latest_deficit(),
                compute_increase_delay(group),
                timing,
                now,
            );
            plan.hold_reason = demand.hold_reason;
            plan.count_without_backlog =
                (has_backlog || demand.surge_count > 0).then_some(demand.count_without_backlog);
        }
        Ok(apply_limits(plan, group, member_count))
    }

    /// Returns the member count, if the poll has everything that a plan depends on.
    fn check_inputs(
        &mut self,
        group: &PlannerInputs,
        has_fault: bool,
    ) -> Result<u32, ScalingUnknown> {
        let partitions = group.partitions;
        let membership = group.membership.ok_or(ScalingUnknown::Unmeasured)?;
        if membership.members.is_empty() || !membership.assigns_partitions {
            return Err(ScalingUnknown::NoAssignment);
        }
        if !self.has_all_topics {
            if membership.rebalancing {
                return Err(ScalingUnknown::UnsettledMembership);
            }
            let mut assigned = membership.members.iter().flat_map(|entry| &entry.assigned);
            if assigned.any(|(topic, _)| partitions.topics.get(topic).is_none()) {
                return Err(ScalingUnknown::UnmonitoredTopics);
            }
            self.has_all_topics = true;
        }
        if partitions.iter_subscriptions().next().is_none() {
            return Err(ScalingUnknown::NoAssignment);
        }
        let is_measured = partitions
            .iter_states()
            .all(|state| state.failure.is_none())
            && (partitions.iter_subscriptions()).any(Subscription::has_commits);
        (is_measured || has_fault)
            .then_some(membership.members.len() as u32)
            .ok_or(ScalingUnknown::Unmeasured)
    }
}

fn iter_assessments(partitions: AssignedPartitions<'_>) -> impl Iterator<Item = Assessment> {
    (partitions.iter_subscriptions())
        .filter_map(|subscription| subscription.snapshot.as_ref()?.assessment)
}

/// Returns the fault that more members would not fix, and whether it is provisional.
fn find_fault(partitions: AssignedPartitions) -> Option<(HoldReason, bool)> {
    let assessment =
        iter_assessments(partitions).max_by_key(|assessment| assessment.symptom.get_priority())?;
    let reason = match assessment.symptom {
        Symptom::PartitionUnavailable(_) | Symptom::OffsetsUnavailable(..) => {
            HoldReason::PartitionUnavailable
        }
        Symptom::OpenTransaction => HoldReason::OpenTransaction,
        Symptom::Hang | Symptom::Skipped | Symptom::NoCommits => HoldReason::StuckRecord,
        Symptom::Churn | Symptom::Eviction | Symptom::Rebalancing => HoldReason::MemberChurn,
        _ => return None,
    };
    Some((reason, assessment.is_provisional))
}

/// Returns the time for which a higher count must be required, which filters out a short surge.
fn compute_increase_delay(group: &PlannerInputs) -> Duration {
    if group.partitions.find_consumers_needed().is_some() {
        return Duration::ZERO;
    }
    let subscriptions = group.partitions.iter_subscriptions();
    let objectives = subscriptions.map(|subscription| subscription.policy.freshness);
    objectives.fold(group.timing.window, Duration::min) / DELAY_DIVISOR
}

fn sum_poll(partitions: AssignedPartitions, member_count: u32, seconds: f64) -> PeriodTotals {
    let mut totals = PeriodTotals {
        seconds,
        member_seconds: f64::from(member_count) * seconds,
        ..PeriodTotals::default()
    };
    for state in partitions.iter_states() {
        totals.consumed += f64::from(state.consumed);
        totals.produced += f64::from(state.produced);
    }
    totals
}

/// Limits the desired count to the partition count and to `maxInstances`.
fn apply_limits(mut plan: ScalingPlan, group: &PlannerInputs, member_count: u32) -> ScalingPlan {
    let subscriptions = group.partitions.iter_subscriptions();
    let max_instances = (subscriptions.clone())
        .filter_map(|subscription| subscription.policy.max_instances)
        .min();
    // Some assignors spread the partitions of several topics over more members than one topic has.
    let partition_counts = subscriptions.map(|subscription| subscription.partitions.len() as u32);
    let active_count = member_count.saturating_sub(group.idle_members.unwrap_or(0));
    let partition_count = (partition_counts.clone().max())
        .map(|count| count.max(active_count.min(partition_counts.sum())))
        .filter(|_| !group.partitions.is_share_group);
    if Some(plan.desired_members) < partition_count {
        plan.hold_reason
            .take_if(|reason| *reason == HoldReason::PartitionCount);
    }
    for (limit, reason) in [
        (max_instances, HoldReason::MaxInstances),
        (partition_count, HoldReason::PartitionCount),
    ] {
        if let Some(limit) = limit.filter(|&limit| limit < plan.desired_members) {
            plan.desired_members = limit;
            plan.hold_reason = (plan
                .hold_reason
                .filter(|&held| held != HoldReason::PartitionCount))
            .or(Some(reason));
        }
    }
    plan.count_without_backlog =
        (plan.count_without_backlog).filter(|&count| count < plan.desired_members);
    plan
}
