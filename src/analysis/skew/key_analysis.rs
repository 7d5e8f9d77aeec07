//! One-off key analysis of an offset range of a topic, for `kfresh keys`.

use std::collections::BTreeMap;
use std::time::Duration;

use super::hot_partitions::OffsetDistribution;
use super::key_statistics::KeyStatistics;
use super::ranges::{self, SampleLimits};
use super::rates::list_high_watermarks;
use super::record_sizes::RecordSizes;
use super::sampling::SampleBuilder;
use crate::model::keys::{
    KeyHash, KeySample, PartitionSample, ResizePrediction, SampleRequest, SkewCause,
    TrafficSnapshot,
};
use crate::model::{Offset, Partition, Reason, Snapshot, Time, TopicMetadata};
use crate::support::key_hasher::KeyHasher;

const SAMPLE_LIMITS: SampleLimits = SampleLimits {
    total_ranges: 200,
    ranges_per_partition: 48,
    partitions: 400,
};
const SKETCH_SIZE: usize = 4096;

pub struct KeyAnalysis {
    topic: TopicMetadata,
    start_offsets: Vec<Option<Offset>>,
    /// The number of offsets in the analyzed range, indexed by partition.
    offset_counts: Vec<Option<f64>>,
    statistics: KeyStatistics,
    sample: KeySample,
    /// The records of `sample`, grouped by `SampleRange`.
    range_samples: Vec<KeySample>,
    split_keys: u64,
}

impl KeyAnalysis {
    /// Analyzes from `start_offsets` (indexed by partition) to the high watermarks.
    pub fn new(topic: TopicMetadata, start_offsets: Vec<Option<Offset>>) -> Self {
        let ranges = start_offsets.iter().zip(list_high_watermarks(&topic));
        let offsets =
            ranges.map(|(start_offsets, end)| Some((end? - (*start_offsets)?).max(0) as f64));
        Self {
            offset_counts: offsets.collect(),
            topic,
            start_offsets,
            statistics: KeyStatistics::default(),
            sample: KeySample::default(),
            range_samples: Vec::new(),
            split_keys: 0,
        }
    }

    pub fn get_offset_counts(&self) -> &[Option<f64>] {
        &self.offset_counts
    }

    pub fn plan_sample(&self, hasher: &KeyHasher) -> SampleBuilder {
        let mut random = fastrand::Rng::with_seed(self.topic.id.0 as u64);
        let request = SampleRequest {
            topic: self.topic.name.clone(),
            topic_id: self.topic.id,
            partition_count: self.topic.partitions.len() as u32,
            sketch_size: SKETCH_SIZE,
            ranges: ranges::plan_ranges(
                &self.topic,
                &self.start_offsets,
                &[],
                SAMPLE_LIMITS,
                &mut random,
            ),
        };
        SampleBuilder::new(request, hasher).with_per_range_counts(hasher)
    }

    pub fn apply_sample(&mut self, mut builder: SampleBuilder) {
        let (range_samples, sample) = (builder.take_range_samples(), builder.into_sample());
        let offsets = |partition_sample: &PartitionSample| {
            self.offset_counts[partition_sample.partition.as_index()].unwrap_or(0.0)
        };
        let (partitions, time_range) = (self.offset_counts.len() as u32, (Time(0), Time(0)));
        let split =
            self.statistics
                .merge_sample(&sample, partitions, SKETCH_SIZE, offsets, time_range);
        self.split_keys = split.len() as u64;
        (self.sample, self.range_samples) = (sample, range_samples);
    }

    pub fn record_failure(&mut self, reason: Reason) {
        self.sample.error = Some(reason);
    }

    /// Whether a resize was inferred, in which case `build_snapshot` needs the consumer groups.
    pub fn has_resize(&self) -> bool {
        self.statistics.resize.is_some()
    }

    /// The result has no rates: use [`Self::get_offset_counts`].
    pub fn build_snapshot(&self, snapshot: &Snapshot) -> TrafficSnapshot {
        let null_key_ratio = self
            .statistics
            .ratios
            .estimate_ratios(&self.offset_counts)
            .compute_null_key_ratio();
        let distribution =
            OffsetDistribution::from_counts(self.offset_counts.iter().flatten().copied());
        let draws = self.offset_counts.iter().flatten().sum::<f64>()
            / self.statistics.estimate_batch_size(null_key_ratio);
        let idle = distribution.is_idle_significant(draws);
        let is_hot = |count| {
            distribution.is_outlier(count)
                && (idle || distribution.is_excess_significant(count, draws))
        };
        let hot = (0..).map(Partition).zip(&self.offset_counts);
        let hot: Vec<_> = hot
            .filter(|(_, count)| count.is_some_and(is_hot))
            .map(|(partition, _)| partition)
            .collect();
        let sum = |get_count: fn(&PartitionSample) -> u64| {
            null_key_ratio.map(|_| self.sample.partitions.iter().map(get_count).sum())
        };
        let mut traffic = self.statistics.build_snapshot(
            &self.offset_counts,
            &hot,
            self.offset_counts.len() as u32,
        );
        for key in &mut traffic.hot_keys {
            key.error =
                compute_error_between_ranges(key.hash, &self.range_samples, &self.offset_counts)
                    .max(key.error);
        }
        if let Some(resize) = &self.statistics.resize
            && self.offset_counts[resize.from as usize..]
                .iter()
                .any(|count| *count > Some(0.0))
        {
            // The old partitions have more records only because they existed before the resize.
            traffic
                .hot
                .retain(|(_, cause)| *cause != SkewCause::Partitioner);
        }
        let mut sizes = RecordSizes::default();
        sizes.add_sample(&self.sample, &self.offset_counts, Duration::MAX, Time(0));
        traffic.add_large_record_partitions(&sizes.list_outliers(&self.offset_counts));
        TrafficSnapshot {
            byte_shares: sizes.compute_byte_ratios(&self.offset_counts),
            sample_problem: self.sample.error,
            null_keys: sum(|partition_sample| partition_sample.nulls),
            blank_keys: sum(|partition_sample| partition_sample.blanks),
            split_keys: null_key_ratio.map(|_| self.split_keys),
            resize: self
                .statistics
                .build_resize_snapshot(&self.topic.name, snapshot, |_| true),
            ..traffic
        }
    }

    /// `None` without a sample, or if no known partitioner matches the keys.
    pub fn predict_resize(&self, partitions: u32) -> Option<ResizePrediction> {
        self.statistics
            .predict_resize(&self.offset_counts, partitions)
    }
}

/// Two standard errors of the traffic ratio of `key`, from its variance between ranges. For bursty
/// keys, this is far larger than the record count implies.
fn compute_error_between_ranges(
    key: KeyHash,
    range_samples: &[KeySample],
    offsets: &[Option<f64>],
) -> f64 {
    let mut partitions = BTreeMap::<Partition, Vec<(f64, f64)>>::new();
    for range_sample in range_samples {
        let frequent = range_sample
            .frequent
            .iter()
            .find(|frequent| frequent.hash == key);
        let (partition_sample, key_records) = (
            range_sample.partitions[0],
            frequent.map_or(0, |frequent| frequent.records),
        );
        let counts = partitions.entry(partition_sample.partition).or_default();
        counts.push((key_records as f64, partition_sample.records as f64));
    }
    let total: f64 = offsets.iter().flatten().sum();
    let variance = partitions.iter().map(|(partition, counts)| {
        let offsets = offsets[partition.as_index()].unwrap_or(0.0);
        let records: f64 = counts.iter().map(|(_, records)| records).sum();
        let ratio = counts
            .iter()
            .map(|(key_records, _)| key_records)
            .sum::<f64>()
            / records;
        let residuals = counts
            .iter()
            .map(|(key_records, records)| key_records - ratio * records);
        let range_count = counts.len() as f64;
        let squared_error = residuals.map(|residual| residual * residual).sum::<f64>()
            * range_count
            / (range_count - 1.0).max(1.0);
        let unsampled_ratio = (1.0 - records / offsets).max(0.0);
        (offsets / total / records).powi(2) * squared_error * unsampled_ratio
    });
    2.0 * variance.sum::<f64>().sqrt()
}
