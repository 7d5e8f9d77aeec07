//! Finds the symptom that explains why a subscription is behind.

use std::time::Duration;

use foldhash::HashSet;

use super::member::MemberProgress;
use super::membership::MembershipHistory;
use super::partition::GroupPartitionState;
use super::status::StatusThresholds;
use super::subscription::Subscription;
use crate::model::diagnosis::{Assessment, LagTrend, MembershipChange, MembershipEvent, Symptom};
use crate::model::{GroupPartitionSnapshot, Status, Time};

/// The number of rebalances per window that exceeds one deployment or scaling step.
const FREQUENT_REBALANCE_COUNT: usize = 3;
/// Twice the longest default commit interval, which is Kafka Connect's.
const DEFAULT_COMMIT_TIMEOUT_SECONDS: f64 = 120.0;

/// The state of the whole group.
pub struct GroupContext<'a> {
    pub history: &'a MembershipHistory,
    /// `None` if the group could not be described.
    pub member_count: Option<u32>,
    pub is_rebalancing: bool,
    pub is_share_group: bool,
    /// True if the group has committed without members, as with manual assignment.
    pub commits_without_members: bool,
}

/// Values computed once over all partitions of a subscription.
#[derive(Clone, Copy)]
struct PartitionSummary {
    age_spread: f64,
    has_advancing_backlog: bool,
}

pub struct Assessor<'a> {
    pub group: &'a GroupContext<'a>,
    pub subscription: &'a Subscription,
    pub thresholds: &'a StatusThresholds<'a>,
    /// The partition snapshots, in the order of `subscription.partitions`.
    pub partitions: &'a [GroupPartitionSnapshot],
    pub previous: Option<Assessment>,
    pub now: Time,
}

impl Assessor<'_> {
    /// Returns `None` if no partition is behind.
    pub fn assess_subscription(&self) -> Option<Assessment> {
        if !(self.partitions.iter()).any(|snapshot| self.is_behind(snapshot)) {
            return None;
        }
        let summary = PartitionSummary {
            age_spread: self.compute_age_spread(),
            has_advancing_backlog: self.has_advancing_backlog(),
        };
        let partitions = self.subscription.partitions.iter().zip(self.partitions);
        let blocked = self
            .subscription
            .partitions
            .iter()
            .filter(|state| state.is_blocked);
        let blocked_owners = HashSet::from_iter(blocked.map(GroupPartitionState::get_owner_id));
        let assessments = partitions
            .filter(|(_, snapshot)| self.is_behind(snapshot))
            .map(|(state, snapshot)| {
                let member = self.thresholds.progress.find_member(state.owner.as_ref());
                let (symptom, is_provisional) =
                    self.classify_partition(state, snapshot, member, summary);
                let assessment = Assessment {
                    symptom,
                    partition: state.partition,
                    is_provisional,
                    member_throughput: member.and_then(|member| member.throughput),
                };
                let is_late = self.thresholds.is_late(snapshot);
                let age_ms = snapshot.age.map(|age| (age.seconds * 1000.0) as u64);
                // An outage does not explain the failure of a member that it does not affect.
                let is_independent_failure = !(is_provisional
                    || symptom.is_recovering()
                    || blocked_owners.is_empty()
                    || blocked_owners.contains(&state.get_owner_id()));
                (
                    (
                        is_late,
                        is_independent_failure,
                        symptom.get_priority(),
                        age_ms,
                    ),
                    assessment,
                )
            });
        let (_, assessment) = assessments.rev().max_by_key(|&(key, _)| key)?;
        Some(assessment)
    }

    /// True if the partition is late, or its lag exceeds what the commit interval accounts for.
    fn is_behind(&self, snapshot: &GroupPartitionSnapshot) -> bool {
        let thresholds = self.thresholds;
        let usual_wait = if self.is_empty() {
            0.0
        } else if thresholds.commit_interval > 0.0 {
            2.0 * thresholds.commit_interval
        } else {
            DEFAULT_COMMIT_TIMEOUT_SECONDS.min(thresholds.freshness / 2.0)
        };
        let max_wait = usual_wait.max(2.0 * thresholds.timing.interval.as_secs_f64());
        thresholds.is_late(snapshot)
            || matches!(snapshot.status, Status::FallingBehind | Status::CatchingUp)
            || (snapshot.status == Status::Ok
                && snapshot.age.is_some_and(|age| age.seconds > max_wait))
    }

    /// True if the group has no active consumer.
    fn is_empty(&self) -> bool {
        self.group.member_count == Some(0) && !self.group.commits_without_members
    }

    /// Returns the symptom, and whether it is provisional.
    fn classify_partition(
        &self,
        state: &GroupPartitionState,
        snapshot: &GroupPartitionSnapshot,
        member: Option<&MemberProgress>,
        summary: PartitionSummary,
    ) -> (Symptom, bool) {
        if let Some(symptom) = self.find_external_symptom(state, snapshot) {
            return (symptom, false);
        }
        let is_stuck = snapshot.status.is_stuck();
        let throughput = member.and_then(|member| member.throughput);
        let has_members = self.group.member_count > Some(0);
        if has_members && self.subscription.member_count == Some(0) {
            return (Symptom::Unsubscribed, false);
        }
        let events = self
            .group
            .history
            .list_events_since(state.get_pending_start_time(snapshot, self.now));
        let is_measured =
            throughput.is_some() && member.is_some_and(|member| member.capacity.is_some());
        let is_skipped = state
            .backlog
            .as_ref()
            .is_some_and(|backlog| backlog.is_skipped());
        // A partition can be starved by rebalances, if its member has a backlog on other partitions.
        let is_starved =
            has_members && summary.has_advancing_backlog && self.has_frequent_rebalances();
        if !(is_measured || is_skipped || is_starved)
            && let Some(symptom) = find_membership_symptom(events)
        {
            return (symptom, symptom == Symptom::Eviction);
        }
        if self.is_empty() {
            // A job with manual assignment also has no members, and may not have committed yet.
            return (Symptom::NoMembers, !is_stuck && events.is_empty());
        }
        if is_skipped {
            return (self.classify_stall(snapshot, Symptom::Skipped), false);
        }
        if self.has_frequent_rebalances() {
            return (Symptom::Rebalancing, false);
        }
        match throughput.map(|throughput| throughput.lag_trend) {
            Some(LagTrend::Draining) => (Symptom::Draining, !is_measured),
            Some(LagTrend::Steady | LagTrend::Growing) => (Symptom::Overloaded, !is_measured),
            None if snapshot.status == Status::Unknown => (Symptom::Unmeasured, false),
            None => self.classify_cause_without_rates(state, snapshot, member, summary),
        }
    }

    fn find_external_symptom(
        &self,
        state: &GroupPartitionState,
        snapshot: &GroupPartitionSnapshot,
    ) -> Option<Symptom> {
        let backlog = snapshot.backlog.as_deref();
        let has_transaction = backlog.is_some_and(|backlog| backlog.transaction.is_some());
        (self.thresholds.find_outage(state.partition))
            .or(has_transaction.then_some(Symptom::OpenTransaction))
    }

    /// Classifies a partition whose member has no current commit cycle.
    fn classify_cause_without_rates(
        &self,
        state: &GroupPartitionState,
        snapshot: &GroupPartitionSnapshot,
        member: Option<&MemberProgress>,
        summary: PartitionSummary,
    ) -> (Symptom, bool) {
        let thresholds = self.thresholds;
        let poll_interval = thresholds.timing.interval.as_secs_f64();
        let age = snapshot.age.map_or(f64::MAX, |age| age.seconds);
        let wait = state.compute_wait_seconds(age, self.now);
        let active_wait = state.compute_active_wait_seconds(age, self.now);
        let previous = self.previous.map(|previous| previous.symptom);
        let stall = self.classify_stall(snapshot, Symptom::NoCommits);
        if self.group.is_rebalancing && !self.group.is_share_group {
            // A rebalance does not invalidate the `previous` symptom, unless it fails to complete.
            let is_prolonged = self.subscription.compute_rebalance_seconds(self.now)
                >= DEFAULT_COMMIT_TIMEOUT_SECONDS.min(thresholds.get_stall_timeout());
            return match previous {
                // A classic rebalance waits for a member that hangs.
                Some(Symptom::NoCommits | Symptom::Skipped) => (stall, true),
                _ if is_prolonged => (Symptom::Rebalancing, false),
                Some(Symptom::NoMembers | Symptom::Unsubscribed) => (Symptom::FirstBatch, true),
                Some(symptom @ (Symptom::FirstBatch | Symptom::Draining | Symptom::Overloaded)) => {
                    (symptom, true)
                }
                _ => (Symptom::Rebalancing, true),
            };
        }
        if active_wait >= thresholds.get_stall_timeout() || snapshot.commit.is_none() {
            return (stall, false);
        }
        if member.is_some_and(MemberProgress::is_commit_overdue) {
            return (stall, true);
        }
        let was_stalled = matches!(
            previous,
            Some(Symptom::NoCommits | Symptom::Skipped | Symptom::Hang)
        );
        let has_resumed = active_wait < wait || state.has_resumed_since_commit();
        // The commit stopped when the backlog began, rather than before monitoring did.
        let is_onset_observed = age - wait <= thresholds.commit_interval + 2.0 * poll_interval;
        let is_surge = is_onset_observed
            && member
                .is_some_and(|member| member.is_in_first_batch_of_surge(self.now, poll_interval));
        let symptom = if was_stalled && active_wait >= thresholds.commit_interval.min(wait) {
            stall
        } else if has_resumed || is_surge {
            Symptom::FirstBatch
        } else if thresholds.commit_interval > 0.0
            && wait <= thresholds.commit_interval + poll_interval
        {
            match previous {
                Some(symptom @ (Symptom::Draining | Symptom::Overloaded | Symptom::FirstBatch)) => {
                    symptom
                }
                _ if age - wait > 2.0 * poll_interval => Symptom::FirstBatch,
                _ => Symptom::AwaitingCommit,
            }
        } else if !is_onset_observed && summary.age_spread > 0.25 {
            Symptom::UnevenBacklog
        } else {
            stall
        };
        (symptom, true)
    }

    /// Returns `symptom`, unless the partition has no consumer that could be stuck.
    fn classify_stall(&self, snapshot: &GroupPartitionSnapshot, symptom: Symptom) -> Symptom {
        match self.group.member_count {
            Some(0) if symptom != Symptom::Skipped => Symptom::NoMembers,
            Some(1..) if snapshot.assigned == Some(false) && !self.group.is_rebalancing => {
                Symptom::Unassigned
            }
            _ => symptom,
        }
    }

    /// A share group does not pause for a rebalance, and adding members is not a fault.
    fn has_frequent_rebalances(&self) -> bool {
        let window = self.thresholds.timing.window;
        let list_recent =
            |duration: Duration| self.group.history.list_events_since(self.now - duration);
        !self.group.is_share_group
            && self.subscription.rebalances.len() >= FREQUENT_REBALANCE_COUNT
            && count_departures(list_recent(window)) >= 2
            && !list_recent(window / 2).is_empty()
    }

    /// True if a late partition is being consumed at a substantial part of its produce rate. A member
    /// in a crash loop commits only a few records before each crash.
    fn has_advancing_backlog(&self) -> bool {
        let mut partitions = self.subscription.partitions.iter().zip(self.partitions);
        partitions.any(|(state, snapshot)| {
            self.thresholds.is_late(snapshot)
                && state.backlog.as_ref().is_some_and(|backlog| {
                    let min_rate = backlog.compute_produce_rate().map(|rate| rate / 2.0);
                    min_rate.is_some() && backlog.compute_consume_rate() > min_rate
                })
        })
    }

    /// Returns the range of the partitions' ages, relative to the oldest. A consumer that hangs has
    /// similar ages on all partitions, and a slow one has different ages.
    fn compute_age_spread(&self) -> f64 {
        let ages = || {
            let lagging = self
                .partitions
                .iter()
                .filter(|partition| partition.lag > Some(0));
            lagging.filter_map(|partition| Some(partition.age?.seconds))
        };
        let (youngest, oldest) = (ages().fold(f64::MAX, f64::min), ages().fold(0.0, f64::max));
        if oldest > 0.0 {
            1.0 - youngest / oldest
        } else {
            0.0
        }
    }
}

fn count_departures(events: &[MembershipEvent]) -> usize {
    let is_departure = |event: &&MembershipEvent| event.change != MembershipChange::Joined;
    events.iter().filter(is_departure).count()
}

/// Classifies the membership `events` since a partition's commit last changed.
fn find_membership_symptom(events: &[MembershipEvent]) -> Option<Symptom> {
    use MembershipChange::{Evicted, Joined, LeftAfterStall};
    let is_stall = |event: &MembershipEvent| matches!(event.change, LeftAfterStall | Evicted);
    let has_failed_replacement = events.iter().enumerate().any(|(index, join)| {
        join.change == Joined
            && (events[index + 1..].iter())
                .any(|event| event.change != Joined && event.member == join.member)
    });
    if has_failed_replacement && count_departures(events) >= 2 {
        return Some(Symptom::Churn);
    }
    let stall = events.iter().find(|event| is_stall(event))?;
    let has_rejoined = (events.iter()).any(|event| event.change == Joined && event.at >= stall.at);
    Some(match stall.change {
        _ if has_rejoined => Symptom::Churn,
        Evicted => Symptom::Eviction,
        _ => Symptom::Hang,
    })
}
