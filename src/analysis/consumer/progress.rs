//! Tracks the lagging members of a group, and their common capacity estimate.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use foldhash::fast::FixedState;

use super::member::{MemberProgress, PollTotals};
use super::subscription::Subscription;
use super::throughput::Capacity;
use crate::analysis::PollTiming;
use crate::analysis::topics::TopicStates;
use crate::model::{GroupType, Member, Membership, Name, Time};

/// The members of a group that have a backlog.
#[derive(Debug, Default)]
pub struct GroupProgress {
    /// Keyed by member id. The key is `None` for the partitions that no single member owns.
    members: BTreeMap<Option<Name>, Box<MemberProgress>>,
    /// The capacity of a single member, retained until the group has no backlog.
    pub capacity: Option<Capacity>,
    /// The part of `capacity` that the current members' commits show.
    pub measured_capacity: Option<Capacity>,
    /// `capacity` from before the latest rebalance, and the time of that rebalance.
    previous_capacity: Option<(Capacity, Time)>,
    /// The number of members that share the unowned partitions, in a share group.
    shared_member_count: Option<u32>,
    /// The times of the latest two polls, oldest first.
    poll_times: [Option<Time>; 2],
}

impl GroupProgress {
    fn get_key(&self, owner: Option<&Arc<Member>>) -> Option<Name> {
        owner
            .filter(|_| self.shared_member_count.is_none())
            .map(|member| member.id.clone())
    }

    pub fn find_member(&self, owner: Option<&Arc<Member>>) -> Option<&MemberProgress> {
        if self.members.is_empty() {
            return None;
        }
        self.members.get(&self.get_key(owner)).map(Box::as_ref)
    }

    pub fn iter_members(&self) -> impl Iterator<Item = &MemberProgress> {
        self.members.values().map(Box::as_ref)
    }

    /// Applies the poll whose commits `subscriptions` have just received.
    pub fn apply_poll(
        &mut self,
        subscriptions: &mut [Subscription],
        topics: &TopicStates,
        group_type: Option<GroupType>,
        membership: Option<&Membership>,
        timing: PollTiming,
        now: Time,
    ) {
        let [before_previous, previous] = self.poll_times;
        (self.poll_times, self.measured_capacity) = ([previous, Some(now)], None);
        let is_share_group = group_type == Some(GroupType::Share);
        self.shared_member_count = is_share_group
            .then(|| membership.map_or(1, |membership| membership.members.len() as u32));
        let partitions = || {
            subscriptions
                .iter()
                .flat_map(|subscription| &subscription.partitions)
        };
        let Some(previous) = previous.filter(|_| partitions().any(|state| state.is_behind()))
        else {
            (self.members, self.capacity, self.previous_capacity) = (BTreeMap::new(), None, None);
            return;
        };
        let is_empty = membership.is_some_and(|membership| membership.members.is_empty());
        if is_empty && self.members.is_empty() && partitions().all(|state| state.consumed == 0) {
            return;
        }
        // A classic group does not show which member commits while it rebalances.
        let are_owners_unknown = group_type == Some(GroupType::Classic)
            && membership.is_some_and(|membership| membership.rebalancing);

        let mut previous_members = std::mem::take(&mut self.members);
        let mut commits_by_member = BTreeMap::new();
        for (key, totals) in self.sum_partitions(subscriptions, topics, previous) {
            let was_tracked = previous_members.contains_key(&key);
            // Partitions without an owner are tracked only if their offsets are being committed.
            let is_active =
                key.is_some() || self.shared_member_count > Some(0) || totals.consumed > 0.0;
            let is_same = previous_members.get(&key).is_some_and(|member| {
                member.assignment_hash == totals.assignment_hash
                    && !(are_owners_unknown && totals.consumed > 0.0)
            });
            if !(totals.has_backlog && (is_active || is_same)) {
                continue;
            }
            let existing = is_same.then(|| previous_members.remove(&key)).flatten();
            let mut member = existing.unwrap_or_else(|| {
                let started_at = match totals.has_resumed || was_tracked {
                    true => Some(now),
                    // A backlog that predates start-up is first observed partway through a commit
                    // cycle.
                    false => before_previous.map(|_| previous),
                };
                Box::new(MemberProgress::new(&totals, started_at, now))
            });
            // The broker, and not the member, chooses the order of a share group's partitions.
            let has_fetched =
                member.record_poll(&totals, now.seconds_since(previous), now) && !is_share_group;
            if totals.consumed > 0.0 {
                commits_by_member.insert(key.clone(), (totals.is_saturated, has_fetched));
            }
            self.members.insert(key, member);
        }
        if previous_members
            .values()
            .any(|member| member.capacity.is_some())
        {
            self.previous_capacity = self.capacity.map(|capacity| (capacity, now));
        }

        for state in subscriptions
            .iter_mut()
            .flat_map(|subscription| &mut subscription.partitions)
        {
            if !commits_by_member.is_empty()
                && state.consumed == 0
                && let Some(&(is_saturated, has_fetched)) =
                    commits_by_member.get(&self.get_key(state.owner.as_ref()))
            {
                state.record_sibling_commit(is_saturated, has_fetched, now);
            }
        }
        self.update_throughput(group_type, timing, now);
    }

    fn sum_partitions(
        &self,
        subscriptions: &[Subscription],
        topics: &TopicStates,
        since: Time,
    ) -> Vec<(Option<Name>, PollTotals)> {
        let mut totals_by_member = BTreeMap::<Option<&Name>, PollTotals>::new();
        for subscription in subscriptions {
            let Some(topic) = subscription.find_topic(topics) else {
                continue;
            };
            for state in &subscription.partitions {
                let Some(log) = topic.logs.get(state.partition.as_index()) else {
                    continue;
                };
                let owner = (state.owner.as_deref()).filter(|_| self.shared_member_count.is_none());
                let totals = totals_by_member
                    .entry(owner.map(|member| &member.id))
                    .or_default();
                let mut hasher = FixedState::default().build_hasher();
                (totals.assignment_hash, self.shared_member_count).hash(&mut hasher);
                (&*topic.name, state.partition).hash(&mut hasher);
                totals.assignment_hash = hasher.finish();
                if !state.is_blocked {
                    totals.add_partition(state, log, since);
                }
            }
        }
        (totals_by_member.into_iter())
            .map(|(key, totals)| (key.cloned(), totals))
            .collect()
    }

    fn update_throughput(&mut self, group_type: Option<GroupType>, timing: PollTiming, now: Time) {
        let poll_interval = timing.interval.as_secs_f64();
        let member_count = f64::from(self.shared_member_count.unwrap_or(1).max(1));
        for member in self.members.values_mut() {
            member.capacity = member
                .estimator
                .estimate_capacity(poll_interval, group_type);
        }
        let previous = (self
            .previous_capacity
            .filter(|&(_, at)| now - at < timing.window))
        .map(|(capacity, _)| Capacity {
            span_seconds: capacity.span_seconds.min(timing.window.as_secs_f64() / 2.0),
            ..capacity
        });
        let measured = self.members.values().filter_map(|member| member.capacity);
        self.measured_capacity = measured
            .map(|capacity| capacity.scale_rate(1.0 / member_count))
            .reduce(Capacity::merge);
        let capacities = self.measured_capacity.into_iter().chain(previous);
        self.capacity = capacities.reduce(Capacity::merge).or(self.capacity);
        let capacity = self
            .capacity
            .map(|capacity| capacity.scale_rate(member_count));
        (self.members.values_mut())
            .for_each(|member| member.update_throughput(capacity, poll_interval, now));
    }
}
