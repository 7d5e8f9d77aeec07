//! Records each group's freshness, lag and events in the snapshot's history store.

use std::sync::Arc;
use std::time::Duration;

use crate::model::diagnosis::{LateCause, MembershipChange, MembershipEvent};
use crate::model::history::{
    GroupHistory, HISTORY_DURATION, Lateness, Sample, SubscriptionHistory, TimelineEvent,
    TimelineEventKind,
};
use crate::model::{
    Finding, FindingKind, GroupSnapshot, Name, Snapshot, Status, SubscriptionSnapshot, Time,
};
use crate::support::format::format_count;

/// A gap between samples that exceeds three poll intervals by this much is recorded as unknown.
const GAP_TOLERANCE: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct HistoryRecorder {
    /// The number and time of the latest sampled poll.
    sampled_poll: Option<(u64, Time)>,
}

impl HistoryRecorder {
    /// Samples each poll once, after its probes, because an earlier age may be that of a control
    /// record. While fetches do not complete, it samples every second poll.
    pub fn record_samples(&mut self, snapshot: &Snapshot) {
        let (sampled_count, sampled_at) = self.sampled_poll.unwrap_or((0, snapshot.at));
        let is_final = !snapshot.up || snapshot.last_fetched_poll == snapshot.poll_count;
        if snapshot.poll_count <= sampled_count + u64::from(!is_final) {
            return;
        }
        self.sampled_poll = Some((snapshot.poll_count, snapshot.at));
        let timeout = Duration::from_secs_f64(3.0 * snapshot.interval_seconds) + GAP_TOLERANCE;
        let gap_start = Some(sampled_at + timeout).filter(|start| *start < snapshot.at);

        let mut histories = snapshot.history.lock_for_write();
        for group in &snapshot.groups {
            let history = histories.entry(group.id.clone()).or_default();
            record_group(history, group, snapshot, gap_start);
        }
        if snapshot.up && histories.len() > snapshot.groups.len() {
            histories.retain(|id, _| snapshot.find_group(id).is_some());
        }
    }
}

fn record_group(
    history: &mut GroupHistory,
    group: &GroupSnapshot,
    snapshot: &Snapshot,
    gap_start: Option<Time>,
) {
    align_subscriptions(&mut history.subscriptions, group);
    (history.timeline).evict_events_before(snapshot.at - HISTORY_DURATION);
    for (recorded, subscription) in history.subscriptions.iter_mut().zip(&group.subscriptions) {
        let quiet_seconds = match subscription.abandoned {
            true => f64::INFINITY,
            false => (snapshot.interval_seconds).min(subscription.freshness_objective_seconds),
        } as f32;
        if let Some(at) = gap_start {
            (recorded.series).add_sample(at, Sample::UNKNOWN, quiet_seconds);
        }
        if !snapshot.up {
            (recorded.series).add_sample(snapshot.at, Sample::UNKNOWN, quiet_seconds);
            continue;
        }
        let seconds = subscription.get_freshness_seconds();
        let sample = Sample::new(seconds, subscription.total_lag.or(seconds.map(|_| 0)));
        (recorded.series).add_sample(snapshot.at, sample, quiet_seconds);
        if let Some(event) = update_lateness(&mut recorded.lateness, subscription, snapshot.at) {
            history.timeline.add_event(event);
        }
    }
}

/// Makes `histories` parallel to `group.subscriptions`.
fn align_subscriptions(histories: &mut Vec<SubscriptionHistory>, group: &GroupSnapshot) {
    let topics = group.subscriptions.iter().map(|current| &current.topic);
    if histories.iter().map(|old| &old.topic).eq(topics.clone()) {
        return;
    }
    let mut previous = std::mem::take(histories).into_iter().peekable();
    let aligned = topics.map(|topic| {
        while previous.next_if(|old| old.topic < *topic).is_some() {}
        let existing = previous.next_if(|old| old.topic == *topic);
        existing.unwrap_or_else(|| SubscriptionHistory {
            topic: topic.clone(),
            ..SubscriptionHistory::default()
        })
    });
    *histories = aligned.collect();
}

/// Returns an event if `subscription` became late, changed its cause or recovered.
fn update_lateness(
    lateness: &mut Lateness,
    subscription: &SubscriptionSnapshot,
    at: Time,
) -> Option<TimelineEvent> {
    if subscription.abandoned || (subscription.status == Status::Unknown && !subscription.late) {
        return None;
    }
    let cause =
        (subscription.late).then(|| subscription.get_late_cause().unwrap_or(LateCause::Unknown));
    let previous = std::mem::replace(lateness, cause.map_or(Lateness::OnTime, Lateness::Late));
    let diagnosis = subscription.diagnosis.as_ref();
    let explanation = diagnosis.map_or("The cause is unknown.", |diagnosis| &diagnosis.summary);
    let (kind, summary) = match (previous, *lateness) {
        (previous, current) if previous == current => return None,
        (Lateness::Unobserved, Lateness::Late(_)) => (
            TimelineEventKind::Late,
            format!("Already late when first measured. {explanation}"),
        ),
        (_, Lateness::Late(_)) => (TimelineEventKind::Late, explanation.into()),
        (Lateness::Late(_), _) => (TimelineEventKind::Recovered, "No longer late.".into()),
        _ => return None,
    };
    Some(TimelineEvent {
        at,
        kind,
        topic: subscription.topic.clone(),
        cause,
        summary,
    })
}

/// Groups that `snapshot` does not report have no history.
fn add_event(snapshot: &Snapshot, group: &Name, event: TimelineEvent) {
    if snapshot.find_group(group).is_some() {
        let mut histories = snapshot.history.lock_for_write();
        let history = histories.entry(group.clone()).or_default();
        history.timeline.add_event(event);
    }
}

/// Adds rewinds and expiry to their group's timeline, and resizes and truncation to that of each of
/// the topic's groups.
pub fn record_findings(snapshot: &Snapshot, findings: &[Arc<Finding>]) {
    for finding in findings {
        let kind = match finding.kind {
            FindingKind::Rewind => TimelineEventKind::Rewind,
            FindingKind::Expired => TimelineEventKind::Expired,
            FindingKind::Resize => TimelineEventKind::Resize,
            FindingKind::Truncation => TimelineEventKind::Truncation,
            _ => continue,
        };
        let detail = finding.detail.as_deref().unwrap_or(finding.kind.as_str());
        let event = TimelineEvent {
            at: finding.at,
            kind,
            topic: Some(finding.topic.clone()),
            cause: None,
            summary: match finding.partition {
                Some(partition) if kind != TimelineEventKind::Expired => {
                    format!("On partition {partition}, {detail}.")
                }
                _ => format!("{}.", detail.trim_end_matches('.')),
            },
        };
        match &finding.group {
            Some(group) => add_event(snapshot, group, event),
            None => (snapshot.groups.iter())
                .filter(|group| group.find_subscription(Some(&finding.topic)).is_some())
                .for_each(|group| add_event(snapshot, &group.id, event.clone())),
        }
    }
}

/// Adds one event for all members with the same change.
pub fn record_membership_events(snapshot: &Snapshot, group: &Name, events: &[MembershipEvent]) {
    for (change, kind, action) in [
        (MembershipChange::Left, TimelineEventKind::Left, "left"),
        (
            MembershipChange::LeftAfterStall,
            TimelineEventKind::Left,
            "stopped committing, and then left",
        ),
        (
            MembershipChange::Evicted,
            TimelineEventKind::Left,
            "left after a batch exceeded max.poll.interval.ms",
        ),
        (
            MembershipChange::Joined,
            TimelineEventKind::Joined,
            "joined",
        ),
    ] {
        let mut matching = events.iter().filter(|event| event.change == change);
        let Some(first) = matching.next() else {
            continue;
        };
        let other_count = matching.count();
        let subject = match &first.member {
            None => "A member that no poll observed".into(),
            Some(member) if other_count == 0 => format!("{} on {}", member.client_id, member.host),
            Some(member) => format!(
                "{} on {} and {}",
                member.client_id,
                member.host,
                format_count(other_count, "other member")
            ),
        };
        let event = TimelineEvent {
            at: first.at,
            kind,
            topic: None,
            cause: None,
            summary: format!("{subject} {action}."),
        };
        add_event(snapshot, group, event);
    }
}
