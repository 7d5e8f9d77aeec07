//! The inputs of a diagnosis, and the evidence that every cause shares.

use crate::model::diagnosis::Throughput;
use crate::model::{
    AgeMethod, BacklogSnapshot, GroupPartitionSnapshot, GroupSnapshot, Member,
    SubscriptionSnapshot, Time, TopicSnapshot,
};
use crate::support::format::{format_count, format_duration, format_number};

pub struct DiagnosisContext<'a> {
    pub group: &'a GroupSnapshot,
    pub subscription: &'a SubscriptionSnapshot,
    pub topic: Option<&'a TopicSnapshot>,
    /// The partition that has the symptom, and the rates of its member.
    pub worst: &'a GroupPartitionSnapshot,
    pub throughput: Option<Throughput>,
    pub now: Time,
}

impl DiagnosisContext<'_> {
    pub fn get_backlog(&self) -> Option<&BacklogSnapshot> {
        self.worst.backlog.as_deref()
    }

    pub fn format_partition_count(&self, count: usize) -> String {
        format!(
            "{count} of {}",
            format_count(self.subscription.partitions.len(), "partition")
        )
    }

    pub fn format_owner(&self) -> String {
        (self.worst.owner.as_deref()).map_or_else(|| "the consumer".into(), format_member)
    }

    pub fn format_position(&self) -> String {
        (self.worst.commit).map_or_else(
            || "before its first commit".into(),
            |offset| format!("at offset {offset}"),
        )
    }

    pub fn describe_missing_commit(&self) -> String {
        match self
            .get_backlog()
            .map(|backlog| backlog.seconds_without_commit)
        {
            Some(seconds) if seconds > 0.0 => format!(
                "Records have waited there with no commit for {}.",
                format_duration(seconds)
            ),
            _ => "kfresh has seen no commit there.".into(),
        }
    }

    /// Returns `None` if the lag is unknown.
    pub fn describe_lag(&self) -> Option<String> {
        let Self {
            subscription,
            worst,
            ..
        } = self;
        let behind = match worst.lag {
            Some(lag) if lag > subscription.max_lag_objective => format!(
                "is {} behind (the limit is {})",
                format_count(lag, "offset"),
                format_number(subscription.max_lag_objective)
            ),
            Some(lag) => format!("is {} behind", format_count(lag, "offset")),
            None if worst.high_watermark.is_none() => return None,
            None => "has no commit".to_owned(),
        };
        let age_text = worst.age.map_or_else(String::new, |age| {
            format!(
                ", and its next record has waited {}{} (the objective is {})",
                if age.method == AgeMethod::LowerBound {
                    "at least "
                } else {
                    ""
                },
                format_duration(age.seconds),
                format_duration(subscription.freshness_objective_seconds)
            )
        });
        Some(format!("Partition {} {behind}{age_text}.", worst.partition))
    }

    /// Describes the data loss risks and measurement gaps, independent of the cause.
    pub fn describe_risks(&self) -> impl Iterator<Item = String> {
        let subscription = self.subscription;
        let (expired, unmeasured) = (subscription.totals.expired, subscription.unmeasured);
        let rewinds = subscription.totals.rewinds;
        [
            (subscription.seconds_until_late).map(|seconds| {
                format!(
                    "At this rate it is late in about {}.",
                    format_duration(seconds)
                )
            }),
            (subscription.retention_headroom_seconds).map(|left| {
                format!(
                    "Retention starts to delete unread records in {}.",
                    format_duration(left)
                )
            }),
            (expired > 0).then(|| {
                format!(
                    "Retention has deleted {} unread.",
                    format_count(expired, "offset")
                )
            }),
            (rewinds > 0).then(|| {
                format!(
                    "Its commits have moved back {} since kfresh started.",
                    format_count(rewinds, "time")
                )
            }),
            (unmeasured > 0).then(|| {
                format!(
                    "{} could not be measured.",
                    format_count(unmeasured, "partition")
                )
            }),
        ]
        .into_iter()
        .flatten()
    }
}

pub fn format_member(member: &Member) -> String {
    format!("{} on {}", member.client_id, member.host)
}
