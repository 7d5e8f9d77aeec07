//! A group's assignments, and a bounded history of the members that joined and left it.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;

use super::member::MemberProgress;
use crate::analysis::PollTiming;
use crate::analysis::topics::TopicStates;
use crate::model::diagnosis::{MembershipChange, MembershipEvent};
use crate::model::{Member, Membership, Name, Partition, Time};

/// The number of events retained.
const MAX_EVENTS: usize = 24;

/// The default `session.timeout.ms`, after which a killed member is removed from its group.
const SESSION_TIMEOUT_SECONDS: f64 = 45.0;
/// The default `max.poll.interval.ms`, after which a blocked member leaves its group.
const MAX_POLL_INTERVAL_SECONDS: f64 = 300.0;

/// Each list is sorted by partition and then by member id, without duplicates.
pub type OwnersByTopic<'a> = BTreeMap<&'a Name, Vec<(Partition, &'a Arc<Member>)>>;

/// Returns the owners of the partitions that exist in `topics`.
pub fn list_owners<'a>(membership: &'a Membership, topics: &'a TopicStates) -> OwnersByTopic<'a> {
    let mut owners = OwnersByTopic::new();
    for assignment in &membership.members {
        for (name, partitions) in &assignment.assigned {
            let Some(topic) = topics.get(name) else {
                continue;
            };
            let valid_partitions = partitions
                .iter()
                .filter(|partition| partition.as_index() < topic.logs.len());
            (owners.entry(&topic.name).or_default())
                .extend(valid_partitions.map(|&partition| (partition, &assignment.member)));
        }
    }
    for owners in owners.values_mut() {
        owners.sort_by_key(|&(partition, member)| (partition, &member.id));
        owners.dedup_by_key(|&mut (partition, member)| (partition, &member.id));
    }
    owners
}

#[derive(Debug, Default)]
pub struct MembershipHistory {
    /// The membership events, oldest first.
    pub events: Arc<[MembershipEvent]>,
    /// The events since the latest evaluation, without the limit of `MAX_EVENTS`.
    pub unreported: Vec<MembershipEvent>,
}

impl MembershipHistory {
    /// Records the difference between two polls. `classify_departure` describes a member that left.
    pub fn record_changes(
        &mut self,
        previous: &Membership,
        current: &Membership,
        classify_departure: impl Fn(&Arc<Member>) -> MembershipChange,
        at: Time,
    ) {
        let create_event = |member: &Arc<Member>, change| MembershipEvent {
            at,
            change,
            member: Some(member.clone()),
        };
        let departures = list_absent_members(previous, current)
            .map(|member| create_event(member, classify_departure(member)));
        let joins = list_absent_members(current, previous)
            .map(|member| create_event(member, MembershipChange::Joined));
        let mut events = Vec::from_iter(departures.chain(joins));
        // Only a member changes the epoch of a group that is empty before and after.
        if previous.members.is_empty()
            && current.members.is_empty()
            && current.epoch > previous.epoch
            && previous.epoch.is_some()
        {
            events.extend(
                [MembershipChange::Joined, MembershipChange::Left].map(|change| MembershipEvent {
                    at,
                    change,
                    member: None,
                }),
            );
        }
        if !events.is_empty() {
            self.unreported.extend_from_slice(&events);
            events.splice(..0, self.events.iter().cloned());
            self.events = events[events.len().saturating_sub(MAX_EVENTS)..].into();
        }
    }

    pub fn list_events_since(&self, time: Time) -> &[MembershipEvent] {
        &self.events[self.events.partition_point(|event| event.at <= time)..]
    }
}

/// Returns the members of `membership` that are not in `other`.
fn list_absent_members<'a>(
    membership: &'a Membership,
    other: &'a Membership,
) -> impl Iterator<Item = &'a Arc<Member>> {
    let other_ids = HashSet::from_iter(other.members.iter().map(|entry| &entry.member.id));
    (membership.members.iter().map(|entry| &entry.member))
        .filter(move |member| !other_ids.contains(&member.id))
}

/// Infers why a member left, from the time since its last commit. `commit_interval` is the group's
/// usual time between commits, in seconds.
pub fn classify_departure(
    progress: Option<&MemberProgress>,
    commit_interval: f64,
    timing: PollTiming,
    now: Time,
) -> MembershipChange {
    let Some(progress) = progress else {
        return MembershipChange::Left;
    };
    let (poll_interval, window) = (timing.interval.as_secs_f64(), timing.window.as_secs_f64());
    let idle_seconds = now.seconds_since(progress.progressed_at);
    let stall_timeout = 0.4 * MAX_POLL_INTERVAL_SECONDS.min(window) + commit_interval;
    let may_be_session_timeout = (SESSION_TIMEOUT_SECONDS - 5.0 - poll_interval
        ..=SESSION_TIMEOUT_SECONDS + commit_interval + 2.0 * poll_interval)
        .contains(&idle_seconds);
    if idle_seconds >= 0.8 * MAX_POLL_INTERVAL_SECONDS
        && progress.is_batch_duration_plausible(idle_seconds)
    {
        MembershipChange::Evicted
    } else if idle_seconds >= stall_timeout && !may_be_session_timeout {
        MembershipChange::LeftAfterStall
    } else {
        MembershipChange::Left
    }
}
