//! The membership and subscriptions of one consumer group.

use std::sync::Arc;

use super::assessment::GroupContext;
use super::membership::{self, MembershipHistory, OwnersByTopic, list_owners};
use super::progress::GroupProgress;
use super::rollup::{self, GroupInputs};
use super::scaling::{self, AssignedPartitions, PlannerInputs, ScalingPlanner};
use super::subscription::Subscription;
use crate::analysis::topics::{ChangedTopics, TopicStates};
use crate::analysis::{MAX_FAILED_POLLS, PollTiming};
use crate::model::diagnosis::MembershipEvent;
use crate::model::{
    AlertRouting, Finding, GroupOffsets, GroupSnapshot, GroupType, Member, MemberAssignment,
    Membership, Name, Partition, Reason, Time, TopicCommits, Topology, Unavailability,
};
use crate::policy::{ConsumerPolicy, Policy};

pub struct GroupState {
    id: Name,
    group_type: Option<GroupType>,
    routing: Arc<AlertRouting>,
    /// Sorted by topic.
    pub subscriptions: Vec<Subscription>,
    /// The topics with commits of the group that this instance does not monitor.
    pub other_topics: Vec<Name>,
    pub topology: Option<Arc<Topology>>,
    membership: Option<Arc<Membership>>,
    idle_members: Option<u32>,
    /// The number of consecutive polls that returned no membership. `offset_failures` counts those
    /// that returned no commits.
    describe_failures: u8,
    offset_failures: u8,
    error: Option<Reason>,
    /// True if the group has no members and no committed offsets on any shard.
    consumes_nothing: Option<bool>,
    history: MembershipHistory,
    progress: GroupProgress,
    consumers_needed: Option<u32>,
    planner: ScalingPlanner,
    /// True if the commits have advanced with no members, and no member has been seen since.
    commits_without_members: bool,
    offsets_outage: Option<(Partition, Unavailability)>,
    polled_at: Time,
}

fn find_commits<'a>(offsets: &'a GroupOffsets, topic: &str) -> Option<&'a TopicCommits> {
    let commits = offsets.commits.as_deref().ok()?;
    let index = commits.binary_search_by(|commits| (*commits.topic).cmp(topic));
    Some(&commits[index.ok()?])
}

fn find_owners<'a, 'b>(
    owners: &'a OwnersByTopic<'b>,
    subscription: &Subscription,
) -> &'a [(Partition, &'b Arc<Member>)] {
    let assigned = subscription
        .topic
        .as_ref()
        .and_then(|topic| owners.get(topic));
    assigned.map_or(&[], Vec::as_slice)
}

fn resolve_policy(policy: &Policy, group: &str, topic: Option<&Name>) -> Arc<ConsumerPolicy> {
    match topic {
        Some(topic) => policy.resolve_consumer_policy(group, topic),
        None => policy.resolve_group(group),
    }
}

impl GroupState {
    pub fn new(id: Name, policy: &Policy) -> Self {
        Self {
            routing: policy.resolve_group(&id).routing.clone(),
            id,
            group_type: None,
            subscriptions: Vec::new(),
            other_topics: Vec::new(),
            topology: None,
            membership: None,
            idle_members: None,
            describe_failures: 0,
            offset_failures: 0,
            error: None,
            consumes_nothing: None,
            history: MembershipHistory::default(),
            progress: GroupProgress::default(),
            consumers_needed: None,
            planner: ScalingPlanner::new(),
            commits_without_members: false,
            offsets_outage: None,
            polled_at: Time::default(),
        }
    }

    pub fn apply_policy(&mut self, policy: &Policy) {
        self.routing = policy.resolve_group(&self.id).routing.clone();
        for subscription in &mut self.subscriptions {
            subscription.policy = resolve_policy(policy, &self.id, subscription.topic.as_ref());
        }
    }

    fn search_subscriptions(&self, topic: Option<&Name>) -> Result<usize, usize> {
        (self.subscriptions).binary_search_by(|existing| existing.topic.as_ref().cmp(&topic))
    }

    pub fn find_subscription(&self, topic: Option<&Name>) -> Option<&Subscription> {
        Some(&self.subscriptions[self.search_subscriptions(topic).ok()?])
    }

    /// Returns true if the subscription to `topic` gained or lost its limit.
    pub fn set_pipeline_age_limit(&mut self, topic: &Name, limit: Option<f64>) -> bool {
        self.search_subscriptions(Some(topic)).is_ok_and(|index| {
            let subscription = &mut self.subscriptions[index];
            let previous = std::mem::replace(&mut subscription.pipeline_age_limit, limit);
            subscription.is_up_to_date = false;
            previous.is_some() != limit.is_some()
        })
    }

    fn ensure_subscription(&mut self, topic: Option<&Name>, policy: &Policy) -> &mut Subscription {
        let index = self.search_subscriptions(topic).unwrap_or_else(|index| {
            self.subscriptions
                .reserve_exact(usize::from(self.subscriptions.is_empty()));
            self.subscriptions.insert(
                index,
                Subscription::new(topic.cloned(), resolve_policy(policy, &self.id, topic)),
            );
            index
        });
        &mut self.subscriptions[index]
    }

    /// Sets the topics on which the policy expects the group. `None` means any topic.
    pub fn set_expected_topics(&mut self, topics: &[Option<Name>], policy: &Policy) {
        self.subscriptions
            .iter_mut()
            .for_each(|subscription| subscription.expected = false);
        for topic in topics {
            let has_topics = self.consumes_nothing == Some(false) || topics.len() > 1;
            if !(topic.is_none() && has_topics) {
                self.ensure_subscription(topic.as_ref(), policy).expected = true;
            }
        }
        self.subscriptions
            .retain(|subscription| subscription.expected || !subscription.partitions.is_empty());
    }

    /// Resets or removes the subscriptions to deleted or re-created topics.
    pub fn evict_deleted_topics(&mut self, topics: &TopicStates) {
        self.subscriptions.retain_mut(|subscription| {
            let id = subscription.find_topic(topics).map(|topic| topic.id);
            if subscription.topic_id.is_some() && subscription.topic_id != id {
                let empty =
                    Subscription::new(subscription.topic.clone(), subscription.policy.clone());
                subscription.expected = std::mem::replace(subscription, empty).expected;
                return subscription.expected;
            }
            true
        });
    }

    pub fn apply_offsets(
        &mut self,
        offsets: &GroupOffsets,
        topics: &TopicStates,
        policy: &Policy,
        timing: PollTiming,
        findings: &mut Vec<Finding>,
    ) {
        let is_deleted = !offsets.listed && offsets.commits.as_ref().is_ok_and(Vec::is_empty);
        self.group_type = offsets.group_type.filter(|_| !is_deleted);
        let commits = match offsets.commits {
            Ok(ref commits) => commits,
            Err(reason) => {
                self.record_poll_failure(reason, offsets.at);
                self.offsets_outage = offsets.offsets_partition_outage;
                return;
            }
        };
        (self.offsets_outage, self.polled_at) = (offsets.offsets_partition_outage, offsets.at);
        self.other_topics.clone_from(&offsets.other_topics);
        self.topology.clone_from(&offsets.topology);
        let was_empty = self.count_members() == Some(0);
        (self.error, self.offset_failures) = (None, 0);
        for commits in commits {
            self.ensure_subscription(Some(&commits.topic), policy);
        }
        match &offsets.membership {
            Some(membership) => {
                self.record_membership_changes(membership, timing);
                self.apply_membership(membership, topics, policy, offsets.at);
            }
            None => self.record_describe_failure(offsets.at),
        }
        let is_stable = self
            .membership
            .as_ref()
            .is_none_or(|membership| !membership.rebalancing);
        let has_members = self
            .membership
            .as_ref()
            .is_some_and(|membership| !membership.members.is_empty());
        self.consumes_nothing =
            Some(commits.is_empty() && offsets.other_topics.is_empty() && !has_members);
        for subscription in &mut self.subscriptions {
            let name = subscription.topic.clone();
            let commits = name.as_ref().and_then(|name| find_commits(offsets, name));
            if let Some(topic) = subscription.find_topic(topics) {
                subscription.topic_id = Some(topic.id);
                findings.extend(subscription.apply_commits(
                    offsets,
                    commits,
                    topic,
                    has_members,
                    timing,
                ));
            }
            let is_unassigned = subscription.member_count.is_none_or(|members| members == 0);
            let denied = name.is_some_and(|name| topics.denied.contains(&name));
            self.error = self.error.or(denied.then_some(Reason::Denied));
            subscription.missing =
                subscription.expected && commits.is_none() && is_unassigned && is_stable && !denied;
        }
        let exists = offsets.listed || !commits.is_empty();
        let consumes_nothing = self.consumes_nothing == Some(true);
        self.subscriptions
            .retain(|subscription| match subscription.topic {
                None => consumes_nothing,
                Some(_) => subscription.expected || (exists && !subscription.partitions.is_empty()),
            });
        self.update_progress(was_empty, topics, timing);
    }

    fn count_members(&self) -> Option<u32> {
        (self.membership.as_ref()).map(|membership| membership.members.len() as u32)
    }

    fn record_membership_changes(&mut self, current: &Arc<Membership>, timing: PollTiming) {
        let Some(previous) =
            (self.membership.as_ref()).filter(|previous| !Arc::ptr_eq(previous, current))
        else {
            return;
        };
        let commit_intervals = self
            .subscriptions
            .iter()
            .map(Subscription::estimate_commit_interval);
        let commit_interval = commit_intervals.fold(0.0, f64::max);
        let classify_departure = |member: &_| {
            let progress = self.progress.find_member(Some(member));
            membership::classify_departure(progress, commit_interval, timing, self.polled_at)
        };
        self.history
            .record_changes(previous, current, classify_departure, self.polled_at);
    }

    pub fn take_unreported_membership_events(&mut self) -> Vec<MembershipEvent> {
        std::mem::take(&mut self.history.unreported)
    }

    fn update_progress(&mut self, was_empty: bool, topics: &TopicStates, timing: PollTiming) {
        let member_count = self.count_members();
        let mut partitions = self
            .subscriptions
            .iter()
            .flat_map(|subscription| &subscription.partitions);
        // A member that joined and left between two polls may also have committed.
        let had_member = (self.history.events.last())
            .is_some_and(|event| self.polled_at - event.at < timing.window);
        self.commits_without_members = member_count == Some(0)
            && !had_member
            && (self.commits_without_members
                || (was_empty && partitions.any(|state| state.consumed > 0)));
        let membership = self.membership.as_deref();
        self.progress.apply_poll(
            &mut self.subscriptions,
            topics,
            self.group_type,
            membership,
            timing,
            self.polled_at,
        );
        let partitions = AssignedPartitions::new(&self.subscriptions, topics, self.group_type);
        self.consumers_needed =
            scaling::count_consumers_needed(partitions, &self.progress, member_count);
    }

    fn apply_membership(
        &mut self,
        membership: &Arc<Membership>,
        topics: &TopicStates,
        policy: &Policy,
        now: Time,
    ) {
        self.describe_failures = 0;
        let is_unchanged = self
            .membership
            .as_ref()
            .is_some_and(|existing| Arc::ptr_eq(existing, membership));
        if is_unchanged
            && self
                .subscriptions
                .iter()
                .all(|subscription| subscription.member_count.is_some())
        {
            return;
        }
        let is_first = self.membership.replace(membership.clone()).is_none();
        let count = membership.members.len() as u32;
        if membership.rebalancing || !membership.assigns_partitions {
            // Skip topics that were unassigned while others were assigned: they are probably
            // unsubscribed.
            let has_assignments = self
                .subscriptions
                .iter()
                .any(|subscription| subscription.member_count > Some(0));
            let is_unsubscribed = |subscription: &Subscription| {
                subscription.abandoned || (has_assignments && subscription.member_count == Some(0))
            };
            for subscription in self
                .subscriptions
                .iter_mut()
                .filter(|subscription| !is_unsubscribed(subscription))
            {
                if membership.rebalancing && !is_first && !is_unchanged {
                    subscription.record_rebalance(now);
                }
                // Until the assignment is known, any member may be assigned any topic.
                subscription.set_member_count(Some(count), now);
            }
            // These protocols reassign one partition at a time, so the assignments stay valid.
            if matches!(
                self.group_type,
                Some(GroupType::Consumer | GroupType::Streams)
            ) {
                let owners = list_owners(membership, topics);
                for subscription in &mut self.subscriptions {
                    subscription.set_owners(find_owners(&owners, subscription), now);
                }
            }
            return;
        }
        self.planner.record_assignment_change();
        let is_idle = |member: &&MemberAssignment| {
            member
                .assigned
                .iter()
                .all(|(_, partitions)| partitions.is_empty())
        };
        self.idle_members = Some(membership.members.iter().filter(is_idle).count() as u32);
        let owners = list_owners(membership, topics);
        for topic in owners.keys() {
            self.ensure_subscription(Some(topic), policy);
        }
        for subscription in &mut self.subscriptions {
            subscription.apply_assignment(find_owners(&owners, subscription), now);
        }
    }

    fn record_describe_failure(&mut self, now: Time) {
        self.describe_failures = self.describe_failures.saturating_add(1);
        if self.describe_failures >= MAX_FAILED_POLLS {
            (self.membership, self.idle_members) = (None, None);
            self.subscriptions
                .iter_mut()
                .for_each(|subscription| subscription.set_member_count(None, now));
        }
    }

    pub fn record_poll_failure(&mut self, reason: Reason, now: Time) {
        (self.error, self.offset_failures) = (Some(reason), self.offset_failures.saturating_add(1));
        (self.offsets_outage, self.polled_at) = (None, now);
        self.record_describe_failure(now);
        for subscription in &mut self.subscriptions {
            subscription.missing &= self.offset_failures < MAX_FAILED_POLLS;
            subscription
                .partitions
                .iter_mut()
                .for_each(|state| state.record_poll_failure(reason));
        }
    }

    /// True if a log start offset is above a committed offset, which must be refetched to confirm.
    pub fn check_expiry(&mut self, topics: &TopicStates) -> bool {
        let results = self.subscriptions.iter_mut().filter_map(|subscription| {
            Some(subscription.check_expiry(subscription.find_topic(topics)?))
        });
        results.filter(|&has_expired| has_expired).count() > 0
    }

    pub fn count_expired_offsets(
        &mut self,
        refetched: &GroupOffsets,
        topics: &TopicStates,
        had_complete_poll: bool,
        findings: &mut Vec<Finding>,
    ) {
        for subscription in &mut self.subscriptions {
            if let Some(topic) = subscription.find_topic(topics)
                && let Some(commits) = find_commits(refetched, &topic.name)
            {
                findings.extend(subscription.count_expired_offsets(
                    &self.id,
                    commits,
                    topic,
                    had_complete_poll,
                    refetched.at,
                ));
            }
        }
    }

    /// Updates the status and the ages of each subscription that `changed` affects.
    pub fn evaluate_subscriptions(
        &mut self,
        topics: &TopicStates,
        changed: &ChangedTopics,
        timing: PollTiming,
    ) {
        let group = GroupInputs {
            context: GroupContext {
                history: &self.history,
                member_count: self.count_members(),
                is_rebalancing: (self.membership.as_ref())
                    .is_some_and(|membership| membership.rebalancing),
                is_share_group: self.group_type == Some(GroupType::Share),
                commits_without_members: self.commits_without_members,
            },
            progress: &self.progress,
            offsets_outage: self.offsets_outage,
            consumers_needed: self.consumers_needed,
            polled_at: self.polled_at,
        };
        for subscription in &mut self.subscriptions {
            if subscription.needs_evaluation(changed) {
                let topic = subscription.find_topic(topics);
                subscription.snapshot = Some(rollup::evaluate_subscription(
                    subscription,
                    topic,
                    &group,
                    timing,
                ));
            }
        }
        let has_failed = self.error.is_some() || self.describe_failures > 0;
        self.planner.apply_poll(&PlannerInputs {
            partitions: AssignedPartitions::new(&self.subscriptions, topics, self.group_type),
            progress: &self.progress,
            membership: (self.membership.as_deref())
                .filter(|_| !has_failed || self.offsets_outage.is_some()),
            idle_members: self.idle_members,
            membership_changed_at: self.history.events.last().map(|event| event.at),
            timing,
            polled_at: self.polled_at,
        });
    }

    /// Returns the result of the latest evaluation, or `None` if there is nothing to report.
    /// `is_home_shard` is true on the shard that reports the group's members.
    pub fn build_snapshot(&self, is_home_shard: bool) -> Option<GroupSnapshot> {
        let is_reported =
            self.consumes_nothing == Some(false) || self.routing.declared || self.error.is_some();
        if self.subscriptions.is_empty() && !(is_home_shard && is_reported) {
            return None;
        }
        let membership = self.membership.as_deref();
        let subscriptions = self
            .subscriptions
            .iter()
            .filter_map(|subscription| subscription.snapshot.clone());
        // `collect` would allocate for at least four.
        let mut snapshots = Vec::with_capacity(self.subscriptions.len());
        snapshots.extend(subscriptions);
        Some(GroupSnapshot {
            id: self.id.clone(),
            group_type: self.group_type,
            routing: self.routing.clone(),
            members: self.count_members(),
            membership_events: self.history.events.clone(),
            idle_members: self.idle_members,
            rebalancing: membership.is_some_and(|membership| membership.rebalancing),
            is_home_shard,
            error: self.error,
            scaling: self.planner.plan,
            subscriptions: snapshots,
        })
    }
}
