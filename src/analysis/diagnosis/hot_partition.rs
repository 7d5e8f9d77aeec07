//! Diagnoses a member that one partition overloads.

use super::context::DiagnosisContext;
use crate::analysis::skew::exceeds_hot_ratio;
use crate::model::diagnosis::{Diagnosis, LateCause};
use crate::model::keys::{SkewCause, TrafficSnapshot};
use crate::model::{Partition, Status};
use crate::support::format::{format_count, format_percent};

impl DiagnosisContext<'_> {
    /// Returns `None` unless the member's busiest partition is skewed, and is the member's
    /// bottleneck.
    pub(super) fn diagnose_hot_partition(&self) -> Option<Diagnosis> {
        // The members of a share group divide a partition among them.
        let traffic = &self.topic.filter(|_| !self.group.is_share_group())?.traffic;
        let get_rate = |partition: Partition| {
            let rate = traffic.rates.get(partition.as_index()).copied().flatten();
            rate.unwrap_or(0.0)
        };
        let has_large_records =
            |partition| traffic.find_skew_cause(partition) == Some(SkewCause::LargeRecords);
        let partitions = || self.subscription.partitions.iter();
        let partition = partitions()
            .filter(|state| state.owner == self.worst.owner && state.backlog.is_some())
            .map(|state| state.partition)
            .max_by(|&a, &b| {
                has_large_records(a)
                    .cmp(&has_large_records(b))
                    .then(get_rate(a).total_cmp(&get_rate(b)))
            })?;
        let cause = traffic.find_skew_cause(partition);
        let is_only_backlog =
            partitions().all(|state| state.status == Status::Ok || state.partition == partition);
        let can_scale_out = match self.get_member_count() {
            Some(_) => self.subscription.consumers_needed.is_some(),
            None => {
                2 * partitions()
                    .filter(|state| state.status != Status::Ok)
                    .count()
                    > partitions().len()
            }
        };
        // Hot partition detection needs a full window. Until then, `is_skewed` depends only on the
        // rates.
        let is_skewed = cause.is_some() || exceeds_hot_ratio(&traffic.rates, partition);
        (is_skewed && (is_only_backlog || !can_scale_out))
            .then(|| self.describe_skew(traffic, partition, cause))
    }

    /// `cause` is `None` until the partition has been skewed for long enough to be classified as
    /// hot.
    fn describe_skew(
        &self,
        traffic: &TrafficSnapshot,
        partition: Partition,
        cause: Option<SkewCause>,
    ) -> Diagnosis {
        let mut evidence = self.describe_rates();
        let (ratios, measure) = match cause {
            Some(SkewCause::LargeRecords) => (&traffic.byte_shares, "bytes"),
            _ => (&traffic.compute_partition_ratios(), "traffic"),
        };
        if let Some(&Some(ratio)) = ratios.get(partition.as_index()) {
            let (share, even) = (
                format_percent(ratio),
                format_percent(1.0 / traffic.rates.len() as f64),
            );
            evidence.push(format!(
                "It takes {share} of the topic's {measure}, where {even} would be even."
            ));
        }
        let keys = traffic
            .hot_keys
            .iter()
            .filter(|key| key.partition == partition);
        let key = keys.max_by(|a, b| a.share.total_cmp(&b.share));
        // The first sample can be inaccurate; a partition is hot only after several samples.
        evidence.extend(key.filter(|_| cause.is_some()).map(|key| {
            let (hash, share, offset) = (key.hash, format_percent(key.share), key.offset);
            format!("Key {hash} is {share} of the topic. The record at offset {offset} has it.")
        }));
        let cause_text = match cause.unwrap_or(SkewCause::Unknown) {
            SkewCause::HotKey => "One hot key",
            SkewCause::FewKeys => {
                let distinct = traffic
                    .distinct_keys
                    .map(|keys| format_count(keys.round() as i64, "distinct key"));
                evidence.extend(distinct.map(|keys| format!("The topic has about {keys}.")));
                "A small set of keys"
            }
            SkewCause::NullKeys => {
                let share = traffic.null_key_ratio.map(format_percent);
                evidence.extend(
                    share.map(|share| format!("{share} of the topic's records have no key.")),
                );
                "Traffic without a key"
            }
            SkewCause::Partitioner => "The producers' partitioner",
            SkewCause::LargeRecords => "The size of its records",
            SkewCause::Unknown => "Uneven traffic",
        };
        let alone = "One consumer reads a partition, so more consumers will not help.";
        let (cause, remedy) = match cause {
            Some(SkewCause::HotKey) => (LateCause::HotKey, SkewCause::HotKey.get_remedy().into()),
            Some(cause @ SkewCause::LargeRecords) => {
                (LateCause::HotPartition, cause.get_remedy().into())
            }
            Some(cause) => (
                LateCause::HotPartition,
                format!("{alone} {}", cause.get_remedy()),
            ),
            None => (
                LateCause::HotPartition,
                format!("{alone} If the skew lasts, kfresh keys names its cause."),
            ),
        };
        Diagnosis::new(
            cause,
            format!("{cause_text} overloads partition {partition}."),
            evidence,
            remedy,
        )
    }
}
