//! Null, blank and split keys among the sampled records of a topic that is not audited.

use std::collections::BTreeMap;
use std::time::Duration;

use super::key_statistics::KeyStatistics;
use super::rates::list_high_watermarks;
use crate::model::keys::{KeySample, RecordRef, SketchKey};
use crate::model::{
    ClockOffset, Finding, FindingKind, Name, Offset, Partition, Time, TopicMetadata,
};

#[derive(Clone, Copy, Default)]
pub struct KeyFaultCounts {
    pub nulls: u64,
    pub blanks: u64,
    pub splits: u64,
}

pub struct KeyFaultDetector {
    pub clock_offset: ClockOffset,
    topic: Name,
    window: Duration,
    first_seen: Time,
    initial_watermarks: Vec<Option<Offset>>,
    /// `None` until a record has been sampled.
    pub counts: Option<KeyFaultCounts>,
    reported: BTreeMap<FindingKind, Time>,
}

impl KeyFaultDetector {
    pub fn new(metadata: &TopicMetadata, window: Duration, now: Time) -> Self {
        Self {
            clock_offset: ClockOffset::default(),
            topic: metadata.name.clone(),
            window,
            first_seen: now,
            initial_watermarks: list_high_watermarks(metadata),
            counts: None,
            reported: BTreeMap::new(),
        }
    }

    /// The high watermark of `partition` when the topic was first observed.
    pub fn get_initial_watermark(&self, partition: Partition) -> Option<Offset> {
        *self.initial_watermarks.get(partition.as_index())?
    }

    /// Counts the null and blank keys of `sample`, and reports them only if `expects_keys`: on a
    /// topic without keys, they would displace all other findings.
    pub fn count_null_keys(
        &mut self,
        sample: &KeySample,
        expects_keys: bool,
        now: Time,
    ) -> Vec<Finding> {
        let counts = self.counts.get_or_insert_default();
        for partition_sample in &sample.partitions {
            counts.nulls += partition_sample.nulls;
            counts.blanks += partition_sample.blanks;
        }
        let last_records = [
            (FindingKind::NullKey, sample.last_null),
            (FindingKind::BlankKey, sample.last_blank),
        ];
        let last_records = last_records.into_iter().filter(|_| expects_keys);
        last_records
            .filter_map(|(kind, record)| self.build_finding(kind, record?, now))
            .collect()
    }

    /// Counts the newly split `keys`, and reports the latest.
    pub fn count_split_keys(
        &mut self,
        keys: &[(&SketchKey, [Partition; 2])],
        statistics: &KeyStatistics,
        now: Time,
    ) -> Option<Finding> {
        self.counts.get_or_insert_default().splits += keys.len() as u64;
        let latest = |key: &SketchKey| {
            let later = key
                .other_partition
                .filter(|other| other.timestamp > key.latest.timestamp);
            later.unwrap_or(key.latest)
        };
        let &(key, partitions) = keys
            .iter()
            .max_by_key(|(key, _)| (latest(key).timestamp, key.hash))?;
        let explanation = statistics
            .find_split_cause(key.partition_hashes, partitions)
            .get_explanation();
        Some(Finding {
            key_hash: Some(key.hash),
            detail: Some(format!(
                "Seen on partitions {} and {}. {explanation}",
                partitions[0], partitions[1]
            )),
            ..self.build_finding(FindingKind::KeySplit, latest(key), now)?
        })
    }

    /// Rate-limited to five findings of each `kind` per window.
    fn build_finding(
        &mut self,
        kind: FindingKind,
        record: RecordRef,
        now: Time,
    ) -> Option<Finding> {
        let timestamp = record
            .timestamp
            .map(|timestamp| self.clock_offset.to_monotonic_time(timestamp));
        let at = if Some(record.offset) < self.get_initial_watermark(record.partition) {
            // The record predates startup, so a restart must not give it a recent time.
            timestamp?.min(self.first_seen)
        } else {
            // The record arrived after `first_seen`, regardless of its timestamp.
            let earliest = self.first_seen.max(now - self.window);
            timestamp
                .filter(|timestamp| (earliest..now).contains(timestamp))
                .unwrap_or(now)
        };
        let last = self.reported.get(&kind);
        if last.is_some_and(|last| at < *last + self.window / 5) {
            return None;
        }
        self.reported.insert(kind, at);
        Some(Finding {
            partition: Some(record.partition),
            offset: Some(record.offset),
            ..Finding::new(kind, at, self.topic.clone())
        })
    }
}
