//! Derives member counts from a group's arrival rates, backlog, objective and capacity.

use std::ops::RangeInclusive;

use super::drain::DrainInputs;
use super::load::{AssignedPartitions, MAX_UTILIZATION, PartitionLoads};
use crate::analysis::consumer::progress::GroupProgress;
use crate::model::diagnosis::LagTrend;
use crate::model::scaling::{HoldReason, MemberCapacity};

/// The highest utilization after a decrease. Its distance from `MAX_UTILIZATION` is the hysteresis.
const SCALE_DOWN_UTILIZATION: f64 = 0.75;

/// The highest utilization that is accepted instead of doubling a group of several members.
const MAX_UTILIZATION_BEFORE_DOUBLING: f64 = 0.95;

/// The range of factors by which a group without a measured capacity follows its traffic.
const PROPORTIONAL_GROWTH: RangeInclusive<f64> = 1.15..=4.0;

/// Returns the smallest count above `member_count` that keeps up with the arrivals. `None` unless a
/// member is overloaded and more members would help.
pub fn count_consumers_needed(
    partitions: AssignedPartitions,
    progress: &GroupProgress,
    member_count: Option<u32>,
) -> Option<u32> {
    let capacity = progress.capacity?.rate;
    let member_count = member_count.filter(|&count| count > 0)?;
    (progress.iter_members())
        .filter_map(|member| member.throughput)
        .find(|throughput| throughput.lag_trend != LagTrend::Draining)?;
    let rates = partitions.collect_arrival_rates();
    let count = rates.count_members(MAX_UTILIZATION * capacity)?;
    Some(count.max(member_count + 1)).filter(|&count| count <= rates.get_max_count())
}

/// The member counts that suit the load of one poll.
pub struct Demand {
    pub counts: RangeInclusive<u32>,
    /// The count that the backlog requires whether or not the arrival rate lasts, or 0. It does not
    /// exceed the lowest of `counts`.
    pub surge_count: u32,
    /// The lowest of `counts` if there were no backlog.
    pub count_without_backlog: u32,
    pub hold_reason: Option<HoldReason>,
}

impl Demand {
    fn new(counts: RangeInclusive<u32>) -> Self {
        Self {
            count_without_backlog: *counts.start(),
            counts,
            surge_count: 0,
            hold_reason: None,
        }
    }

    fn raise_count(&mut self, count: u32) {
        self.counts = count.max(*self.counts.start())..=count.max(*self.counts.end());
    }

    fn set_surge_count(&mut self, count: Option<u32>) {
        self.surge_count = count.unwrap_or(0);
        self.raise_count(self.surge_count);
    }
}

pub struct DemandInputs<'a> {
    pub partitions: AssignedPartitions<'a>,
    pub drain: DrainInputs<'a>,
    pub arrival_rate: f64,
    pub settled_count: u32,
    /// The count that the diagnosis of an overload advises.
    pub consumers_needed: Option<u32>,
    pub has_backlog: bool,
    pub is_saturated: bool,
    /// True if records have arrived faster than they were committed.
    pub has_deficit: bool,
    /// The ratio by which the true capacity may exceed a measured one.
    pub capacity_error: f64,
}

impl DemandInputs<'_> {
    pub fn estimate_demand(&self, capacity: Option<MemberCapacity>) -> Demand {
        match capacity {
            Some(MemberCapacity::Measured(rate)) => self.estimate_measured_demand(rate),
            Some(MemberCapacity::LowerBound(rate)) => self.estimate_unmeasured_demand(rate),
            None => Demand::new(self.settled_count..=self.settled_count),
        }
    }

    fn estimate_unmeasured_demand(&self, sustained_rate: f64) -> Demand {
        let settled_count = self.settled_count;
        let mut rates = self.partitions.collect_arrival_rates();
        let mut demand = Demand::new(settled_count..=settled_count);
        if !(self.has_backlog || self.has_deficit) {
            // A lower bound alone can show that fewer members suffice, but not that more are needed.
            let count_members = |utilization: f64| {
                let count = rates.count_members(utilization * sustained_rate);
                count.map_or(settled_count, |count| count.min(settled_count))
            };
            demand =
                Demand::new(count_members(MAX_UTILIZATION)..=count_members(SCALE_DOWN_UTILIZATION));
        }
        let has_grown = self.has_traffic_above(sustained_rate);
        if !(has_grown || self.is_saturated) || rates.exclude_hot_partitions(sustained_rate) {
            return demand;
        }
        // Waiting for a measurement would let the backlog grow for several more polls.
        if has_grown && self.has_deficit {
            let count =
                self.limit_growth((self.arrival_rate / sustained_rate).ceil() as u32, &rates);
            demand = Demand::new(count..=count);
        }
        let surge_count = (self.drain).count_members_for_surge(sustained_rate, settled_count);
        demand.set_surge_count(surge_count.map(|count| self.limit_growth(count, &rates)));
        demand
    }

    /// True if the arrivals clearly exceed `member_rate` for each member.
    fn has_traffic_above(&self, member_rate: f64) -> bool {
        self.arrival_rate
            >= PROPORTIONAL_GROWTH.start() * member_rate * f64::from(self.settled_count)
    }

    /// Limits `count` to the maximum of `PROPORTIONAL_GROWTH`, and omits the members that would not
    /// reduce the busiest member's load.
    fn limit_growth(&self, count: u32, rates: &PartitionLoads) -> u32 {
        let max_count = f64::from(self.settled_count) * PROPORTIONAL_GROWTH.end();
        let count = count.min(max_count as u32);
        let useful_count = rates.count_members(rates.compute_max_load(count));
        useful_count.unwrap_or(count).max(self.settled_count)
    }

    fn estimate_measured_demand(&self, measured_rate: f64) -> Demand {
        // An increase must be required at the highest plausible capacity.
        let capacity = measured_rate * (1.0 + self.capacity_error);
        let settled_count = self.settled_count;
        let mut rates = self.partitions.collect_arrival_rates();
        let has_hot_partition = rates.exclude_hot_partitions(MAX_UTILIZATION * measured_rate);
        let unbounded_count = rates.get_max_count().max(settled_count);
        let count = self.count_members_for_arrivals(&rates, capacity);
        let max_count = rates.count_members(SCALE_DOWN_UTILIZATION * measured_rate);
        let min_count = count.unwrap_or(unbounded_count);
        let mut demand =
            Demand::new(min_count..=max_count.unwrap_or(unbounded_count).max(min_count));
        demand.hold_reason = count.is_none().then_some(HoldReason::PartitionCount);
        if has_hot_partition {
            demand.raise_count(settled_count);
            demand.count_without_backlog = *demand.counts.start();
            demand.hold_reason = Some(HoldReason::HotPartition);
            return demand;
        }
        if self.has_backlog {
            demand.count_without_backlog = self
                .consumers_needed
                .unwrap_or(demand.count_without_backlog);
            demand.raise_count(demand.count_without_backlog.max(settled_count));
        }
        if self.is_saturated {
            demand.raise_count(self.drain.count_members_to_drain(capacity));
        }
        if self.is_saturated || self.has_traffic_above(capacity) {
            demand.set_surge_count(self.drain.count_members_for_surge(capacity, settled_count));
        }
        demand
    }

    /// Returns `None` if one member for each partition does not keep up.
    fn count_members_for_arrivals(&self, rates: &PartitionLoads, capacity: f64) -> Option<u32> {
        let max_load = MAX_UTILIZATION * capacity;
        let count = rates.count_members(max_load);
        // `count` assumes the worst assignment, and the current assignment may be better.
        if count.is_none_or(|count| count > self.settled_count)
            && !self.partitions.is_share_group
            && self.partitions.compute_max_member_rate() <= max_load
        {
            return Some(self.settled_count);
        }
        let count = count?;
        let lower_count = rates.count_members(MAX_UTILIZATION_BEFORE_DOUBLING * capacity);
        lower_count
            .filter(|&lower| lower > 1 && 2 * lower <= count)
            .or(Some(count))
    }
}
