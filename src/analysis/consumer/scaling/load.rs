//! Computes the number of members that a load requires. Loads are in offsets per second.

use foldhash::HashMap;

use crate::analysis::consumer::partition::GroupPartitionState;
use crate::analysis::consumer::subscription::Subscription;
use crate::analysis::skew::exceeds_hot_ratio;
use crate::analysis::topics::TopicStates;
use crate::model::{GroupType, Partition};

/// The highest utilization at which a member still drains a backlog in an acceptable time.
pub const MAX_UTILIZATION: f64 = 0.85;

/// The partitions of the topics that a group's members are assigned.
#[derive(Clone, Copy)]
pub struct AssignedPartitions<'a> {
    subscriptions: &'a [Subscription],
    pub topics: &'a TopicStates,
    pub is_share_group: bool,
}

impl<'a> AssignedPartitions<'a> {
    pub fn new(
        subscriptions: &'a [Subscription],
        topics: &'a TopicStates,
        group_type: Option<GroupType>,
    ) -> Self {
        Self {
            subscriptions,
            topics,
            is_share_group: group_type == Some(GroupType::Share),
        }
    }

    pub fn iter_subscriptions(self) -> impl Iterator<Item = &'a Subscription> + Clone {
        (self.subscriptions.iter()).filter(|subscription| subscription.member_count > Some(0))
    }

    pub fn iter_states(self) -> impl Iterator<Item = &'a GroupPartitionState> {
        (self.iter_subscriptions()).flat_map(|subscription| &subscription.partitions)
    }

    /// Returns the count that the diagnosis of an overload advises.
    pub fn find_consumers_needed(self) -> Option<u32> {
        (self.iter_subscriptions())
            .find_map(|subscription| subscription.snapshot.as_ref()?.consumers_needed)
    }

    /// Returns each partition of `subscription` with its arrival rate.
    fn iter_rates(
        self,
        subscription: &'a Subscription,
    ) -> impl Iterator<Item = (&'a GroupPartitionState, f64)> {
        let logs = (subscription.find_topic(self.topics)).map_or(&[][..], |topic| &topic.logs);
        subscription.partitions.iter().map(|state| {
            let log = logs.get(state.partition.as_index());
            let rate = log.and_then(|log| log.estimate_arrival_rate());
            (state, rate.unwrap_or(0.0))
        })
    }

    fn iter_all_rates(self) -> impl Iterator<Item = (&'a GroupPartitionState, f64)> {
        (self.iter_subscriptions()).flat_map(move |subscription| self.iter_rates(subscription))
    }

    pub fn sum_arrival_rates(self) -> f64 {
        self.iter_all_rates().map(|(_, rate)| rate).sum()
    }

    /// Returns the highest arrival rate of a member under the current assignment.
    pub fn compute_max_member_rate(self) -> f64 {
        let mut rates = HashMap::<_, f64>::default();
        for (state, rate) in self.iter_all_rates() {
            *rates.entry(state.get_owner_id()).or_default() += rate;
        }
        rates.into_values().fold(0.0, f64::max)
    }

    /// `compute_load` receives each partition with its arrival rate.
    pub fn collect_loads(
        self,
        compute_load: impl Fn(&Subscription, &GroupPartitionState, f64) -> f64,
    ) -> PartitionLoads {
        let topics = self.iter_subscriptions().map(|subscription| {
            let rates = self.iter_rates(subscription);
            Vec::from_iter(rates.map(|(state, rate)| compute_load(subscription, state, rate)))
        });
        PartitionLoads::new(topics.collect(), self.is_share_group)
    }

    pub fn collect_arrival_rates(self) -> PartitionLoads {
        self.collect_loads(|_, _, rate| rate)
    }
}

pub struct PartitionLoads {
    /// The loads of each topic's partitions, in descending order.
    topics: Vec<Vec<f64>>,
    /// True for a share group, whose members divide each partition among them.
    is_divisible: bool,
}

impl PartitionLoads {
    fn new(mut topics: Vec<Vec<f64>>, is_divisible: bool) -> Self {
        for loads in &mut topics {
            loads.sort_unstable_by(|a, b| b.total_cmp(a));
        }
        Self {
            topics,
            is_divisible,
        }
    }

    /// Returns the member count above which no member's load decreases.
    pub fn get_max_count(&self) -> u32 {
        match self.is_divisible {
            true => u32::MAX,
            false => self.topics.iter().map(Vec::len).max().unwrap_or(0).max(1) as u32,
        }
    }

    /// Returns the load of the busiest of `member_count` members. Assignors balance partition
    /// counts and ignore traffic, so one member may get the busiest partitions of every topic.
    pub fn compute_max_load(&self, member_count: u32) -> f64 {
        if self.is_divisible {
            return self.topics.iter().flatten().sum::<f64>() / f64::from(member_count);
        }
        (self.topics.iter())
            .flat_map(|loads| &loads[..loads.len().div_ceil(member_count as usize)])
            .sum()
    }

    /// Returns the smallest member count at which no member's load exceeds `max_load`, or `None` if
    /// one member for each partition is not enough.
    pub fn count_members(&self, max_load: f64) -> Option<u32> {
        let (mut low, mut high) = (1, self.get_max_count());
        while low < high {
            let middle = low.midpoint(high);
            match self.compute_max_load(middle) > max_load {
                true => low = middle + 1,
                false => high = middle,
            }
        }
        (self.compute_max_load(low) <= max_load).then_some(low)
    }

    /// Sets the load of each skewed partition above `max_load` to 0, because no member count
    /// suffices for it. Returns true if there was one.
    pub fn exclude_hot_partitions(&mut self, max_load: f64) -> bool {
        let mut has_hot_partition = false;
        for loads in &mut self.topics {
            if self.is_divisible || loads.first().is_none_or(|&load| load <= max_load) {
                continue;
            }
            let rates = Vec::from_iter(loads.iter().copied().map(Some));
            let indexes = Vec::from_iter(0..loads.len());
            let hot_count = indexes.partition_point(|&index| {
                loads[index] > max_load && exceeds_hot_ratio(&rates, Partition(index as u32))
            });
            loads[..hot_count].fill(0.0);
            loads.rotate_left(hot_count);
            has_hot_partition |= hot_count > 0;
        }
        has_hot_partition
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count_members(topics: Vec<Vec<f64>>) -> Option<u32> {
        PartitionLoads::new(topics, false).count_members(MAX_UTILIZATION * 10.0)
    }

    #[test]
    fn count_leaves_spare_capacity_on_the_member_with_the_most_partitions() {
        let count_for =
            |partitions: usize| count_members(vec![vec![20.0 / partitions as f64; partitions]]);
        assert_eq!(
            [2, 3, 4, 6].map(count_for),
            [None, Some(3), Some(4), Some(3)]
        );
    }

    #[test]
    fn count_includes_every_topic_and_uneven_traffic() {
        assert_eq!(count_members(vec![vec![2.0; 6]; 2]), Some(3));
        assert_eq!(count_members(vec![vec![1.0, 5.0, 1.0, 5.0]]), Some(4));
        assert_eq!(count_members(vec![vec![1.0, 12.0, 1.0]]), None);
    }

    #[test]
    fn share_group_count_exceeds_the_partition_count() {
        let loads = PartitionLoads::new(vec![vec![100.0]], true);
        assert_eq!(loads.count_members(MAX_UTILIZATION * 10.0), Some(12));
    }

    #[test]
    fn only_a_skewed_partition_above_the_limit_is_hot() {
        let exclude = |rates: &[f64]| {
            let mut loads = PartitionLoads::new(vec![rates.to_vec()], false);
            (loads.exclude_hot_partitions(8.5), loads.count_members(8.5))
        };
        assert_eq!(exclude(&[3.0, 30.0, 3.0, 3.0]), (true, Some(2)));
        assert_eq!(exclude(&[1.0, 8.0, 1.0, 1.0]), (false, Some(4)));
        assert_eq!(exclude(&[12.0; 4]), (false, None));
    }
}
