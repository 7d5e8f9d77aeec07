//! The state of one group on one topic: partitions, assignment and counters.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::commit::CommitChange;
use super::partition::GroupPartitionState;
use super::slo::SloTracker;
use crate::analysis::PollTiming;
use crate::analysis::log::TopicState;
use crate::analysis::topics::{ChangedTopics, TopicStates};
use crate::model::history::Trend;
use crate::model::{
    Finding, FindingKind, GroupOffsets, Member, Name, Partition, Reason, SubscriptionSnapshot,
    Time, TopicCommits, TopicId, Totals,
};
use crate::policy::ConsumerPolicy;

/// The number of observed commit intervals retained.
const MAX_COMMIT_INTERVALS: usize = 16;
/// The time allowed for draining the backlog of an external cause, as a multiple of its duration.
const MAX_DRAIN_RATIO: u32 = 4;

pub struct Subscription {
    /// `None` for the placeholder of a declared group that consumes no topic.
    pub topic: Option<Name>,
    pub topic_id: Option<TopicId>,
    pub policy: Arc<ConsumerPolicy>,
    /// True if the policy declares the group on this specific topic.
    pub expected: bool,
    /// True if the subscription is expected but has no committed offsets or assigned members.
    pub missing: bool,
    pub abandoned: bool,
    /// Sorted by partition.
    pub partitions: Vec<GroupPartitionState>,
    pub totals: Totals,
    /// `Some` while the policy sets `freshnessTarget`.
    pub slo: Option<Box<SloTracker>>,
    /// The number of members assigned a partition of the topic. `None` if unknown.
    pub member_count: Option<u32>,
    pub unassigned_since: Option<Time>,
    pub rebalances: VecDeque<Time>,
    pub trend: Trend,
    /// The age in seconds above which the subscription is late, while it is blamed for a pipeline.
    pub pipeline_age_limit: Option<f64>,
    /// The result of the latest evaluation.
    pub snapshot: Option<SubscriptionSnapshot>,
    /// True if every partition was within one poll interval of its high watermark at the latest
    /// evaluation. Planning and fetch results then skip the subscription.
    pub is_up_to_date: bool,
    /// True if a partition has lag and its commit did not change in the latest poll.
    pub has_unchanged_commit: bool,
    /// The start of the rebalance in progress.
    rebalancing_since: Option<Time>,
    /// The first and last polls of the latest broker outage or open transaction that blocked the
    /// subscription.
    external_cause: Option<RangeInclusive<Time>>,
    /// The time until which an external cause accounts for a backlog.
    pub drain_deadline: Option<Time>,
    commit_intervals: VecDeque<f32>,
    /// The latest wait for a commit that was made while other partitions stayed stuck.
    unconfirmed_wait_seconds: Option<f64>,
}

impl Subscription {
    pub fn new(topic: Option<Name>, policy: Arc<ConsumerPolicy>) -> Self {
        Self {
            topic,
            topic_id: None,
            policy,
            expected: false,
            missing: false,
            abandoned: false,
            partitions: Vec::new(),
            totals: Totals::default(),
            slo: None,
            member_count: None,
            unassigned_since: None,
            rebalances: VecDeque::new(),
            trend: Trend::default(),
            pipeline_age_limit: None,
            snapshot: None,
            is_up_to_date: false,
            has_unchanged_commit: false,
            rebalancing_since: None,
            external_cause: None,
            drain_deadline: None,
            commit_intervals: VecDeque::new(),
            unconfirmed_wait_seconds: None,
        }
    }

    /// True if the subscription is undeclared, has no member, and was never seen to commit.
    pub fn is_inactive(&self) -> bool {
        let mut commits = self.partitions.iter().filter_map(|state| state.commit);
        !self.policy.routing.declared
            && self.member_count == Some(0)
            && !commits.any(|commit| commit.has_changed)
    }

    pub fn needs_evaluation(&self, changed: &ChangedTopics) -> bool {
        match changed {
            ChangedTopics::All => true,
            _ if self.is_up_to_date => false,
            _ => self.snapshot.is_none() || changed.contains(self.topic.as_deref()),
        }
    }

    pub fn find_topic<'a>(&self, topics: &'a TopicStates) -> Option<&'a TopicState> {
        topics.get(self.topic.as_ref()?)
    }

    /// Adds a state for each of the sorted `partitions` that has none.
    fn add_partitions(&mut self, partitions: impl Iterator<Item = Partition>) {
        let previous_count = self.partitions.len();
        let mut cursor = 0;
        for partition in partitions {
            while cursor < previous_count && self.partitions[cursor].partition < partition {
                cursor += 1;
            }
            if cursor == previous_count || self.partitions[cursor].partition != partition {
                self.partitions.push(GroupPartitionState::new(partition));
            }
        }
        if self.partitions.len() > previous_count {
            self.partitions.sort_by_key(|state| state.partition);
            self.partitions.shrink_to_fit();
        }
    }

    /// Returns true if an owner changed. `owners` is sorted by partition and then by member id.
    pub fn set_owners(&mut self, owners: &[(Partition, &Arc<Member>)], now: Time) -> bool {
        self.add_partitions(owners.chunk_by(|(a, _), (b, _)| a == b).map(|chunk| {
            let (partition, _) = chunk[0];
            partition
        }));
        let mut changed = false;
        for state in &mut self.partitions {
            let mut members = owners
                [owners.partition_point(|&(partition, _)| partition < state.partition)..]
                .iter()
                .take_while(|&&(partition, _)| partition == state.partition)
                .map(|&(_, member)| member);
            let owner = members.next();
            state.has_multiple_owners = members.next().is_some();
            changed |= state.set_owner(owner, now);
        }
        changed
    }

    /// Applies the assignment of a group that is not rebalancing.
    pub fn apply_assignment(&mut self, owners: &[(Partition, &Arc<Member>)], now: Time) {
        if self.set_owners(owners, now) && self.member_count.is_some() {
            self.record_rebalance(now);
        }
        // A rebalance can pause the members that keep their partitions too.
        if self.rebalancing_since.take().is_some() {
            let backlogs = self
                .partitions
                .iter_mut()
                .filter_map(|state| state.backlog.as_mut());
            backlogs.for_each(|backlog| backlog.resumed_at = Some(now));
        }
        let mut members: Vec<_> = owners
            .iter()
            .map(|&(_, member)| Arc::as_ptr(member))
            .collect();
        members.sort_unstable();
        members.dedup();
        self.set_member_count(Some(members.len() as u32), now);
    }

    pub fn record_rebalance(&mut self, now: Time) {
        if self.rebalancing_since.is_none() {
            self.rebalancing_since = Some(now);
            self.totals.rebalances += 1;
            self.rebalances.push_back(now);
        }
    }

    pub fn record_external_cause(&mut self, now: Time, timing: PollTiming) {
        let ongoing = self
            .external_cause
            .take()
            .filter(|polls| now - *polls.end() <= timing.interval * 2);
        let since = ongoing.map_or(now, |polls| *polls.start());
        self.external_cause = Some(since..=now);
        let drain_time = ((now - since + timing.interval) * MAX_DRAIN_RATIO).min(timing.window);
        self.drain_deadline = self.drain_deadline.max(Some(now + drain_time));
    }

    /// Returns the duration of the rebalance in progress, or 0.
    pub fn compute_rebalance_seconds(&self, now: Time) -> f64 {
        self.rebalancing_since
            .map_or(0.0, |since| now.seconds_since(since))
    }

    pub fn set_member_count(&mut self, members: Option<u32>, now: Time) {
        self.member_count = members;
        self.unassigned_since = (members == Some(0)).then(|| self.unassigned_since.unwrap_or(now));
    }

    /// Applies the group's commits on the topic.
    pub fn apply_commits(
        &mut self,
        offsets: &GroupOffsets,
        topic_commits: Option<&TopicCommits>,
        topic: &TopicState,
        has_members: bool,
        timing: PollTiming,
    ) -> Option<Finding> {
        let (group, at) = (&offsets.id, offsets.at);
        let commits = topic_commits.map_or(&[][..], |commits| &commits.offsets);
        self.add_partitions(commits.iter().map(|&(partition, _)| partition));
        let share_lags = topic_commits.iter().flat_map(|commits| &commits.share_lags);
        self.add_partitions(
            share_lags
                .filter(|&&(_, lag)| lag != Err(Reason::Uncommitted))
                .map(|&(partition, _)| partition),
        );
        if self.expected {
            self.add_partitions((0..topic.logs.len() as u32).map(Partition));
        }
        // An uncommitted partition is retained while the group is empty, to report a consumer that
        // stopped before its first commit.
        let (expected, is_group_empty) =
            (self.expected, self.member_count == Some(0) && !has_members);
        let mut commits = commits.iter().peekable();
        let (mut max_advanced_wait, mut max_unchanged_wait, mut rewind) = (None::<f64>, 0.0, None);
        self.partitions.retain_mut(|state| {
            let offset = commits
                .next_if(|&&(partition, _)| partition == state.partition)
                .map(|&(_, offset)| offset);
            let share_lag =
                topic_commits.and_then(|commits| commits.find_share_lag(state.partition));
            let has_share_state = share_lag
                .is_some_and(|lag| lag != Err(Reason::Uncommitted) || state.share.is_some());
            if offset.is_none()
                && !has_share_state
                && !expected
                && state.owner.is_none()
                && !(is_group_empty && state.uncommitted.is_some())
            {
                return false;
            }
            let wait_seconds = state.get_last_wait_seconds();
            match state.apply_commit(
                offset,
                share_lag,
                offsets.coordinator,
                topic.logs.get(state.partition.as_index()),
                at,
                timing,
            ) {
                CommitChange::Advanced(count) => {
                    self.totals.records = self.totals.records.saturating_add(count);
                    max_advanced_wait = Some(max_advanced_wait.unwrap_or(0.0).max(wait_seconds));
                }
                CommitChange::Rewound(from) => {
                    self.totals.rewinds += 1;
                    rewind = Some((
                        state.partition,
                        from,
                        state.commit.map(|commit| commit.offset),
                    ));
                }
                CommitChange::Unchanged => {
                    max_unchanged_wait = wait_seconds.max(max_unchanged_wait)
                }
                CommitChange::BelowMaximum => {}
            }
            true
        });
        self.has_unchanged_commit =
            (self.partitions.iter()).any(|state| state.get_unchanged_commit().is_some());
        // A periodic commit covers all partitions. If others remain stuck, this commit only ends
        // one stall and does not measure the commit interval, unless such commits recur.
        if let Some(wait_seconds) = max_advanced_wait
            && (max_unchanged_wait < timing.window.as_secs_f64()
                || self.is_repeated_wait(wait_seconds))
        {
            self.commit_intervals.truncate(MAX_COMMIT_INTERVALS - 1);
            // The commit occurred up to one poll interval after the previous sample.
            self.commit_intervals
                .push_front((wait_seconds + timing.interval.as_secs_f64()) as f32);
        }
        while self
            .rebalances
            .pop_front_if(|&mut rebalanced_at| at - rebalanced_at > timing.window)
            .is_some()
        {}
        rewind.map(|(partition, from, to)| Finding {
            partition: Some(partition),
            offset: to,
            group: Some(group.clone()),
            detail: to.map(|to| format!("the commit moved back from {from} to {to}")),
            ..Finding::new(FindingKind::Rewind, at, topic.name.clone())
        })
    }

    /// Records `wait_seconds`, and returns true if the previous call had a similar value.
    fn is_repeated_wait(&mut self, wait_seconds: f64) -> bool {
        let previous = self.unconfirmed_wait_seconds.replace(wait_seconds);
        previous.is_some_and(|previous| (0.5 * previous..=2.0 * previous).contains(&wait_seconds))
    }

    /// Returns the seconds between the group's commits while records are pending.
    pub fn estimate_commit_interval(&self) -> f64 {
        if let Some(declared) = self.policy.commit_interval {
            return declared.as_secs_f64();
        }
        let iter_intervals = || {
            self.commit_intervals
                .iter()
                .map(|&interval| f64::from(interval))
        };
        let longest = iter_intervals().fold(0.0, f64::max);
        // A single long interval followed by short ones was a stall, and is ignored.
        let is_long = |interval: f64| interval > longest / 4.0;
        if iter_intervals()
            .filter(|&interval| is_long(interval))
            .count()
            == 1
            && !iter_intervals().take(2).any(is_long)
        {
            iter_intervals()
                .filter(|&interval| !is_long(interval))
                .fold(0.0, f64::max)
        } else {
            longest
        }
    }

    pub fn has_commits(&self) -> bool {
        self.partitions.iter().any(|state| state.commit.is_some())
    }

    /// True if any partition has expired offsets that have not been counted.
    pub fn check_expiry(&mut self, topic: &TopicState) -> bool {
        let mut has_expired = false;
        for state in &mut self.partitions {
            if let (Some(commit), Some(log)) = (
                &mut state.commit,
                topic.logs.get(state.partition.as_index()),
            ) {
                has_expired |= commit.check_expiry(log);
            }
        }
        has_expired
    }

    /// Counts the offsets deleted before being consumed. `commits` must have been fetched after the
    /// log start offsets.
    ///
    /// Unless `had_complete_poll` or `seen_without_loss` is true, the loss may predate start-up and
    /// produces no finding.
    pub fn count_expired_offsets(
        &mut self,
        group: &Name,
        commits: &TopicCommits,
        topic: &TopicState,
        had_complete_poll: bool,
        at: Time,
    ) -> Option<Finding> {
        let (mut total, mut worst) = (0, None);
        let get_high_watermark = |partition: Partition| {
            topic
                .logs
                .get(partition.as_index())?
                .history
                .get_high_watermark()
        };
        for (partition, refetched_commit) in commits.list_positions(get_high_watermark) {
            let Ok(index) = self
                .partitions
                .binary_search_by_key(&partition, |state| state.partition)
            else {
                continue;
            };
            if let (Some(commit), Some(log)) = (
                &mut self.partitions[index].commit,
                topic.logs.get(partition.as_index()),
            ) {
                let is_new_loss = had_complete_poll || commit.seen_without_loss;
                let expired_count = commit.count_expired_offsets(refetched_commit, log);
                total += expired_count as u64;
                worst = worst.max((is_new_loss && expired_count > 0).then_some((
                    expired_count,
                    partition,
                    refetched_commit,
                )));
            }
        }
        self.totals.expired += total;
        worst
            .filter(|_| !self.abandoned)
            .map(|(_, partition, commit)| Finding {
                partition: Some(partition),
                offset: Some(commit),
                group: Some(group.clone()),
                detail: Some(format!(
                    "{total} offsets were deleted before the group committed them"
                )),
                ..Finding::new(FindingKind::Expired, at, topic.name.clone())
            })
    }
}
