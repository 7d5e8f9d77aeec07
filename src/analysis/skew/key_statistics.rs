//! The key statistics of one topic, accumulated over samples.

use std::collections::BTreeMap;

use super::cause::{self, KeyDistribution};
use super::key_ratios::{KeyEstimate, KeyRatios, TopicEstimate};
use super::partitioner::{self, HASH_PARTITIONERS, ObservedKey};
use super::resize::{self, Resize};
use super::sketch::BottomKSketch;
use crate::model::keys::{
    KeySample, PartitionHashes, PartitionSample, Partitioner, PartitionerRatio, ResizePrediction,
    ResizeSnapshot, SketchKey, SkewCause, SplitCause, SplitSnapshot, TrafficSnapshot,
};
use crate::model::{Partition, Snapshot, Time};

/// Kafka Streams writes such a topic's records to the partition of their task, with no partitioner.
const CHANGELOG_SUFFIX: &str = "-changelog";

const MAX_HOT_KEYS: usize = 5;
/// The minimum traffic ratio of a hot key. Low enough that a key with 5% of the traffic is reported
/// even if underestimated.
const MIN_HOT_KEY_RATIO: f64 = 0.025;

/// The `batch.size` at which the Java producer switches partition for null keys.
const BATCH_BYTES: f64 = 16_384.0;
const MAX_BATCH_RECORDS: f64 = 200.0;

#[derive(Default)]
pub struct KeyStatistics {
    pub ratios: KeyRatios,
    sketch: BottomKSketch,
    partitioners: Vec<PartitionerRatio>,
    pub resize: Option<Resize>,
    is_changelog: bool,
}

impl KeyStatistics {
    /// Evicts samples older than `horizon`, and returns the newly split keys.
    pub fn merge_sample<'a>(
        &mut self,
        sample: &'a KeySample,
        partitions: u32,
        sketch_size: usize,
        offsets: impl Fn(&PartitionSample) -> f64,
        (horizon, now): (Time, Time),
    ) -> Vec<(&'a SketchKey, [Partition; 2])> {
        self.is_changelog = sample.topic.ends_with(CHANGELOG_SUFFIX);
        self.ratios
            .add_sample(sample, sketch_size / 2, offsets, now);
        self.ratios.evict_samples_before(horizon);
        let oldest = self
            .ratios
            .get_time_range()
            .map_or(now, |(oldest, _)| oldest);
        let split = self
            .sketch
            .add_keys(&sample.sketch, sample.cutoff, sketch_size, (oldest, now));

        let observed: Vec<_> = self.iter_observed_keys().collect();
        if self.resize.is_none() {
            self.resize = Resize::infer_resize_from_keys(&observed, partitions);
        }
        self.partitioners =
            partitioner::infer_partitioners(&observed, &self.list_partition_counts(partitions));
        // With several partitioners, some keys would always match the old count by chance.
        if let (Some(resize), [only]) = (&mut self.resize, &self.partitioners[..]) {
            resize.extend_boundary(&self.sketch, only.partitioner);
        }
        split
    }

    fn iter_observed_keys(&self) -> impl Iterator<Item = ObservedKey> {
        self.sketch.iter_recent_entries().flat_map(|entry| {
            entry
                .iter_locations()
                .map(|location| ObservedKey(entry.partition_hashes, location.partition))
        })
    }

    /// Returns the current partition count, then the counts before any resizes.
    fn list_partition_counts(&self, partitions: u32) -> Vec<u32> {
        let previous_counts = self.resize.iter().flat_map(Resize::iter_previous_counts);
        [partitions].into_iter().chain(previous_counts).collect()
    }

    pub fn clear_keys(&mut self) {
        *self = Self {
            resize: self.resize.take(),
            ..Self::default()
        };
    }

    /// The most used partitioner, if it hashes keys.
    fn get_main_partitioner(&self) -> Option<Partitioner> {
        let most_used = self.partitioners.first().map(|first| first.partitioner);
        most_used.filter(|partitioner| *partitioner != Partitioner::None)
    }

    /// Estimates the number of records sent to a partition together from `null_key_ratio`.
    pub fn estimate_batch_size(&self, null_key_ratio: Option<f64>) -> f64 {
        match null_key_ratio.zip(self.ratios.compute_mean_bytes()) {
            Some((null_key_ratio, _)) if null_key_ratio < 0.1 => 1.0,
            Some((_, bytes)) => (BATCH_BYTES / bytes).clamp(2.0, MAX_BATCH_RECORDS),
            None => MAX_BATCH_RECORDS,
        }
    }

    pub fn find_split_cause(&self, key: PartitionHashes, partitions: [Partition; 2]) -> SplitCause {
        let ignores_keys = |used: &PartitionerRatio| used.partitioner == Partitioner::None;
        if self
            .resize
            .as_ref()
            .is_some_and(|resize| resize.is_split_cause(key, partitions))
        {
            SplitCause::Resize
        } else if self.partitioners.iter().any(ignores_keys) {
            SplitCause::KeyIgnored
        } else if self.partitioners.len() > 1 {
            SplitCause::MixedPartitioners
        } else {
            SplitCause::Unknown
        }
    }

    fn summarize_splits(&self) -> Option<SplitSnapshot> {
        let mut causes = BTreeMap::<_, usize>::new();
        for entry in self.sketch.iter_recent_entries() {
            if let Some(partitions) = entry.get_split_partitions() {
                *causes
                    .entry(self.find_split_cause(entry.partition_hashes, partitions))
                    .or_default() += 1;
            }
        }
        Some(SplitSnapshot {
            cause: causes.into_iter().max_by_key(|(_, keys)| *keys)?.0,
            share: self.sketch.compute_split_ratio()?,
        })
    }

    fn estimate_distinct_keys(&self, traffic: &[Option<f64>], estimate: &TopicEstimate) -> f64 {
        let sampled_distinct = self
            .sketch
            .estimate_distinct_keys(self.ratios.compute_rare_sampling_ratio());
        // Hash partitioning gives partitions disjoint keys, so extrapolate to the unsampled ones.
        let active_count = traffic.iter().filter(|rate| **rate > Some(0.0)).count();
        let scale = active_count as f64 / estimate.partitions.len() as f64;
        (sampled_distinct * self.get_main_partitioner().map_or(1.0, |_| scale.max(1.0))).round()
    }

    /// Builds the snapshot fields that derive from samples. `traffic` is indexed by partition.
    pub fn build_snapshot(
        &self,
        traffic: &[Option<f64>],
        hot: &[Partition],
        partitions: u32,
    ) -> TrafficSnapshot {
        let estimate = self.ratios.estimate_ratios(traffic);
        let records = self.ratios.count_records();
        let distinct = (records > 0).then(|| self.estimate_distinct_keys(traffic, &estimate));
        let find_cause = |partition| {
            let distribution = KeyDistribution {
                partition_count: partitions,
                distinct_keys: distinct.unwrap_or(0.0),
                partition_keys: self
                    .iter_observed_keys()
                    .filter(|&ObservedKey(_, observed_on)| observed_on == partition)
                    .count() as f64,
                is_unhashed: !self.partitioners.is_empty() && self.get_main_partitioner().is_none(),
            };
            match cause::find_skew_cause(partition, &estimate, &distribution) {
                SkewCause::Partitioner if self.is_changelog => SkewCause::Unknown,
                cause => cause,
            }
        };
        let hot: Vec<_> = hot
            .iter()
            .map(|&partition| (partition, find_cause(partition)))
            .collect();

        // With 1,000 partitions, a key with 1% of the topic's traffic dominates its partition.
        let causes_skew = |key: &KeyEstimate| {
            let partition = key.hot_key.partition;
            hot.contains(&(partition, SkewCause::HotKey))
                && key.hot_key.share >= estimate.partitions[&partition].ratio / 4.0
        };
        let reported = estimate.keys.iter().filter(|key| key.records >= 5);
        let reported =
            reported.filter(|key| key.hot_key.share >= MIN_HOT_KEY_RATIO || causes_skew(key));
        TrafficSnapshot {
            hot_keys: reported
                .take(MAX_HOT_KEYS)
                .map(|key| key.hot_key.clone())
                .collect(),
            hot,
            sampled_records: records,
            null_key_ratio: estimate.compute_null_key_ratio(),
            distinct_keys: distinct,
            partitioners: self.partitioners.clone(),
            split: self.summarize_splits(),
            ..TrafficSnapshot::default()
        }
    }

    /// `None` if records were sampled and none has a key.
    pub fn compute_moved_ratio(&self, from: u32, to: u32) -> Option<f64> {
        let is_keyless =
            self.ratios.count_records() > 0 && self.sketch.iter_recent_entries().next().is_none();
        (!is_keyless).then(|| {
            resize::compute_moved_ratio(&self.sketch, self.get_main_partitioner(), from, to)
        })
    }

    /// A resize is omitted unless its time satisfies `is_recent`, or it puts a group at risk.
    pub fn build_resize_snapshot(
        &self,
        topic: &str,
        snapshot: &Snapshot,
        is_recent: impl Fn(Option<Time>) -> bool,
    ) -> Option<ResizeSnapshot> {
        let compute_moved_ratio = |from, to| self.compute_moved_ratio(from, to);
        (self.resize.as_ref()?).build_snapshot(topic, snapshot, is_recent, compute_moved_ratio)
    }

    /// Assigns frequent keys to partitions by hash, and distributes the remaining traffic evenly.
    /// `None` without a sample, or if no known partitioner matches the keys.
    pub fn predict_resize(&self, traffic: &[Option<f64>], to: u32) -> Option<ResizePrediction> {
        let estimate = self.ratios.estimate_ratios(traffic);
        let null_key_ratio = estimate.compute_null_key_ratio()?;
        let from = traffic.len() as u32;
        let partitioner = if self.partitioners.is_empty() {
            // A sample too small to confirm a partitioner can still exclude a partitioner.
            let counts = self.list_partition_counts(from);
            let matches_all_keys = |hash: &Partitioner| {
                self.iter_observed_keys()
                    .all(|observed| observed.matches_partitioner(*hash, &counts))
            };
            HASH_PARTITIONERS.into_iter().find(matches_all_keys)?
        } else {
            self.get_main_partitioner()?
        };
        let mut loads = BTreeMap::<_, f64>::new();
        for key in &estimate.keys {
            if let Some(partition) = key.partition_hashes.compute_partition(partitioner, to) {
                *loads.entry(partition).or_default() += key.hot_key.share;
            }
        }
        let even_ratio = (1.0 - loads.values().sum::<f64>()).max(0.0) / f64::from(to);
        let moved = resize::compute_moved_ratio(&self.sketch, Some(partitioner), from, to);
        Some(ResizePrediction {
            partitions: to,
            busiest_share: loads.into_values().fold(0.0, f64::max) + even_ratio,
            moved_share: if null_key_ratio < 1.0 { moved } else { 0.0 },
            partitioner,
        })
    }
}
