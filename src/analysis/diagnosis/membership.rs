//! Diagnoses a group whose members are absent, or change repeatedly.

use super::context::{DiagnosisContext, format_member};
use crate::model::diagnosis::{Diagnosis, LateCause, MembershipChange, MembershipEvent};
use crate::model::{GroupSnapshot, Status, SubscriptionSnapshot, TopicSnapshot};
use crate::support::format::{format_count, format_duration};

/// The number of membership events quoted as evidence.
const MAX_QUOTED_EVENTS: usize = 4;

const SLOW_BATCH_ADVICE: &str = "lower max.poll.records, or raise max.poll.interval.ms, until one \
    batch takes less than that interval";

pub(super) fn diagnose_missing_consumer(
    group: &GroupSnapshot,
    subscription: &SubscriptionSnapshot,
    topic: Option<&TopicSnapshot>,
) -> Diagnosis {
    let mut diagnosis = match group.members {
        Some(1..) => diagnose_unsubscribed_topic(group, subscription),
        _ => Diagnosis::new(
            LateCause::Missing,
            "The group never ran, or has been gone so long that its offsets expired.".into(),
            Vec::new(),
            "Check that the service runs, and that its group.id is the one in the policy. If its \
             offsets expired, auto.offset.reset decides where it starts. If it is retired, take \
             it out of the policy."
                .into(),
        ),
    };
    (diagnosis.evidence)
        .push("The policy declares the group, and Kafka has no commits for it here.".into());
    if let Some(name) = &subscription.topic
        && topic.is_none_or(|topic| topic.partitions.is_empty())
    {
        (diagnosis.evidence).push(format!("kfresh sees no topic named {name} either."));
    }
    diagnosis
}

pub(super) fn diagnose_unsubscribed_topic(
    group: &GroupSnapshot,
    subscription: &SubscriptionSnapshot,
) -> Diagnosis {
    let members = format_count(group.members.unwrap_or_default(), "member");
    let retirement = match subscription.status {
        Status::Missing => "If it should not, correct the policy.",
        _ => {
            "If its owner confirms that it left the topic on purpose, follow \"Retiring a group\" \
             in the runbook, which saves the offsets and then runs --delete-offsets for this topic \
             alone, and take the topic out of its policy."
        }
    };
    Diagnosis::new(
        LateCause::Unsubscribed,
        "The group is running, but no member subscribes to this topic.".into(),
        vec![format!(
            "It has {members}, with no partition of this topic assigned."
        )],
        format!(
            "If it should read the topic, check the subscription in its latest deployment. {retirement}"
        ),
    )
}

impl DiagnosisContext<'_> {
    pub(super) fn diagnose_no_members(&self) -> Diagnosis {
        let mut evidence = vec![self.describe_missing_commit()];
        let events = &self.group.membership_events;
        evidence.extend(events.last().map(|event| self.describe_event(event)));
        if events.is_empty() && self.worst.status != Status::Stopped && !self.group.is_share_group()
        {
            evidence.push(
                "A job that assigns partitions manually, as Flink does, has no members even while \
                 it runs. It would commit at its next checkpoint."
                    .into(),
            );
        }
        Diagnosis::new(
            LateCause::NoMembers,
            "The group has no members, and records are waiting.".into(),
            evidence,
            "Start its consumers. Kafka does not show whether they were stopped or crashed, but \
             their exit codes and logs do. A batch job has no members between runs. If its owner \
             confirms that the group is retired, follow \"Retiring a group\" in the runbook, which \
             saves the offsets first."
                .into(),
        )
    }

    pub(super) fn diagnose_unassigned_partitions(&self) -> Diagnosis {
        Diagnosis::new(
            LateCause::NoMembers,
            format!(
                "No member holds partition {}, and records are waiting.",
                self.worst.partition
            ),
            vec![
                self.describe_missing_commit(),
                "The group's members hold other partitions of the topic.".into(),
            ],
            "A new partition is assigned once the consumers refresh their metadata, within \
             metadata.max.age.ms. Otherwise check the group's assignor."
                .into(),
        )
    }

    pub(super) fn diagnose_churn(&self) -> Diagnosis {
        Diagnosis::new(
            LateCause::MemberChurn,
            format!(
                "Members keep leaving and joining, and partition {} stays {}.",
                self.worst.partition,
                self.format_position()
            ),
            self.describe_stall_and_events(),
            format!(
                "Starting more consumers will not help. Read the log of one that left. An exception \
                 or an exit at the same offset each time is a crash loop: fix the handler or its \
                 deserializer. \"Poll timeout has expired\" or MAXPOLL is an eviction: \
                 {SLOW_BATCH_ADVICE}."
            ),
        )
    }

    pub(super) fn diagnose_eviction(&self) -> Diagnosis {
        Diagnosis::new(
            LateCause::MemberChurn,
            format!(
                "A member was evicted during a long batch, and partition {} stays {}.",
                self.worst.partition,
                self.format_position()
            ),
            self.describe_stall_and_events(),
            format!(
                "It will repeat that batch each time that it rejoins, so {SLOW_BATCH_ADVICE}. A \
                 handler that hangs looks the same until then: its log shows no more records."
            ),
        )
    }

    pub(super) fn diagnose_rebalancing(&self) -> Diagnosis {
        let mut evidence = Vec::from_iter(
            (self.group.rebalancing).then(|| "A rebalance is under way now.".to_owned()),
        );
        if self.subscription.recent_rebalances > 0 {
            let changes = format_count(self.subscription.recent_rebalances, "time");
            evidence.push(format!("Assignments changed {changes} within the window."));
        }
        evidence.extend(self.describe_recent_events());
        Diagnosis::new(
            LateCause::Rebalancing,
            "The group is rebalancing, and partitions wait while they are reassigned.".into(),
            evidence,
            "Look for members that restart, or that take longer than max.poll.interval.ms over a \
             batch; if so, lower max.poll.records. Static membership (group.instance.id) spares the \
             group a rebalance on each restart."
                .into(),
        )
    }

    pub(super) fn describe_stall_and_events(&self) -> Vec<String> {
        let stall = [self.describe_missing_commit()];
        stall
            .into_iter()
            .chain(self.describe_recent_events())
            .collect()
    }

    fn describe_recent_events(&self) -> impl Iterator<Item = String> {
        let events = &self.group.membership_events;
        let recent = &events[events.len().saturating_sub(MAX_QUOTED_EVENTS)..];
        recent.iter().map(|event| self.describe_event(event))
    }

    fn describe_event(&self, event: &MembershipEvent) -> String {
        let member = (event.member.as_deref()).map_or_else(|| "A member".into(), format_member);
        let ago = format_duration(self.now.seconds_since(event.at));
        match event.change {
            MembershipChange::Joined => format!("{member} joined {ago} ago."),
            MembershipChange::Left => format!("{member} left {ago} ago."),
            MembershipChange::LeftAfterStall | MembershipChange::Evicted => {
                format!("{member} left {ago} ago, long after its commits had stopped.")
            }
        }
    }
}
