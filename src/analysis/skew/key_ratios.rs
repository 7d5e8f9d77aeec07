//! Estimates the traffic ratio of each frequent key, and of null keys.
//!
//! Partitions are sampled at different rates, so a sample gives only the ratios within each. These
//! are weighted by partition traffic, which is exact from the high watermarks.

use std::collections::{BTreeMap, VecDeque};

use crate::model::keys::{
    FrequentKey, HotKey, KeyHash, KeySample, PartitionHashes, PartitionSample,
};
use crate::model::{Partition, Time};

/// Samples older than the window are kept while the newer ones have fewer records than this.
const MIN_RETAINED_RECORDS: u64 = 50;

struct PartitionCounts {
    partition: Partition,
    records: f32,
    keyless_records: f32,
    rare: f32,
    /// The number of offsets that each sampled record represents.
    weight: f32,
}

struct StoredSample {
    at: Time,
    records: u64,
    bytes: u64,
    /// The sample counts, sorted by partition.
    partitions: Box<[PartitionCounts]>,
    keys: Box<[FrequentKey]>,
}

#[derive(Default)]
pub struct KeyRatios {
    samples: VecDeque<StoredSample>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct PartitionEstimate {
    pub records: f64,
    /// `ratio` and `null_key_ratio` are fractions of the topic's traffic.
    pub ratio: f64,
    pub null_key_ratio: f64,
    /// The sums of the records' weights, and of their squares.
    offsets: f64,
    squared_weights: f64,
}

pub struct KeyEstimate {
    pub hot_key: HotKey,
    pub partition_hashes: PartitionHashes,
    pub records: u64,
    /// The key's fraction of the topic's traffic, by partition.
    pub partition_ratios: BTreeMap<Partition, f64>,
}

#[derive(Default)]
pub struct TopicEstimate {
    pub partitions: BTreeMap<Partition, PartitionEstimate>,
    /// The key estimates, sorted by descending traffic ratio.
    pub keys: Vec<KeyEstimate>,
}

impl TopicEstimate {
    /// Unsampled partitions are assumed to have the same ratio as the sampled ones.
    pub fn compute_null_key_ratio(&self) -> Option<f64> {
        let sum = |get_value: fn(&PartitionEstimate) -> f64| {
            self.partitions.values().map(get_value).sum::<f64>()
        };
        let covered = sum(|estimate| estimate.ratio);
        (covered > 0.0).then(|| (sum(|estimate| estimate.null_key_ratio) / covered).min(1.0))
    }
}

impl KeyRatios {
    /// `offsets` returns the number of offsets that a partition's sampled records represent.
    pub fn add_sample(
        &mut self,
        sample: &KeySample,
        max_keys: usize,
        offsets: impl Fn(&PartitionSample) -> f64,
        at: Time,
    ) {
        let iter_non_empty = || sample.partitions.iter().filter(|counts| counts.records > 0);
        let mut frequent = BTreeMap::<Partition, u64>::new();
        for key in sample.frequent.iter().filter(|key| key.records > 2) {
            *frequent.entry(key.partition).or_default() += key.records;
        }
        let count_common = |counts: &PartitionSample| {
            counts.nulls + counts.blanks + frequent.get(&counts.partition).unwrap_or(&0)
        };
        let partition_counts = iter_non_empty().map(|counts| PartitionCounts {
            partition: counts.partition,
            records: counts.records as f32,
            keyless_records: (counts.nulls + counts.blanks) as f32,
            rare: counts.records.saturating_sub(count_common(counts)) as f32,
            weight: (offsets(counts) / counts.records as f64).max(1.0) as f32,
        });
        let stored = StoredSample {
            at,
            records: iter_non_empty().map(|counts| counts.records).sum(),
            bytes: iter_non_empty().map(|counts| counts.bytes).sum(),
            partitions: partition_counts.collect(),
            keys: sample.frequent.iter().take(max_keys).copied().collect(),
        };
        if stored.records > 0 {
            self.samples.push_back(stored);
        }
    }

    pub fn evict_samples_before(&mut self, horizon: Time) {
        let mut records = self.count_records();
        while let Some(oldest) = self.samples.pop_front_if(|oldest| {
            oldest.at < horizon && records - oldest.records >= MIN_RETAINED_RECORDS
        }) {
            records -= oldest.records;
        }
    }

    /// Returns the times of the oldest and the latest sample.
    pub fn get_time_range(&self) -> Option<(Time, Time)> {
        Some((self.samples.front()?.at, self.samples.back()?.at))
    }

    pub fn count_records(&self) -> u64 {
        self.samples.iter().map(|stored| stored.records).sum()
    }

    pub fn compute_mean_bytes(&self) -> Option<f64> {
        let bytes: u64 = self.samples.iter().map(|stored| stored.bytes).sum();
        (!self.samples.is_empty()).then(|| bytes as f64 / self.count_records() as f64)
    }

    /// The sampling ratio of records with infrequent keys. It can differ greatly from the overall
    /// ratio, because a hot partition is sampled at a different rate.
    pub fn compute_rare_sampling_ratio(&self) -> f64 {
        let (mut records, mut offsets) = (0.0, 0.0);
        for counts in self.samples.iter().flat_map(|stored| &stored.partitions) {
            records += f64::from(counts.rare);
            offsets += f64::from(counts.rare * counts.weight);
        }
        if offsets > 0.0 {
            records / offsets
        } else {
            1.0
        }
    }

    /// `traffic` is indexed by partition. If no sampled partition has traffic, the samples' offset
    /// counts are used instead.
    pub fn estimate_ratios(&self, traffic: &[Option<f64>]) -> TopicEstimate {
        let mut partitions = BTreeMap::<_, PartitionEstimate>::new();
        for counts in self.samples.iter().flat_map(|stored| &stored.partitions) {
            let (records, weight) = (f64::from(counts.records), f64::from(counts.weight));
            let estimate = partitions.entry(counts.partition).or_default();
            estimate.records += records;
            estimate.null_key_ratio += f64::from(counts.keyless_records) * weight;
            estimate.offsets += records * weight;
            estimate.squared_weights += records * weight * weight;
        }
        let get_traffic = |partition: &Partition| {
            traffic
                .get(partition.as_index())
                .copied()
                .flatten()
                .unwrap_or(0.0)
        };
        let has_traffic = partitions
            .keys()
            .any(|partition| get_traffic(partition) > 0.0);
        let total = if has_traffic {
            traffic.iter().flatten().sum()
        } else {
            partitions
                .values()
                .map(|estimate| estimate.offsets)
                .sum::<f64>()
        };
        for (partition, estimate) in &mut partitions {
            estimate.ratio = if has_traffic {
                get_traffic(partition)
            } else {
                estimate.offsets
            } / total;
            estimate.null_key_ratio = estimate.ratio * (estimate.null_key_ratio / estimate.offsets);
        }
        TopicEstimate {
            keys: self.estimate_keys(&partitions),
            partitions,
        }
    }

    fn estimate_keys(
        &self,
        partitions: &BTreeMap<Partition, PartitionEstimate>,
    ) -> Vec<KeyEstimate> {
        let mut keys = BTreeMap::<KeyHash, KeyEstimate>::new();
        for stored in &self.samples {
            // Iterate by ascending frequency, so that the reported record is on the key's main
            // partition.
            for key in stored.keys.iter().rev() {
                let counts = stored
                    .partitions
                    .binary_search_by_key(&key.partition, |counts| counts.partition);
                let (Ok(index), Some(estimate)) = (counts, partitions.get(&key.partition)) else {
                    continue;
                };
                let key_estimate = keys.entry(key.hash).or_insert_with(|| KeyEstimate {
                    hot_key: HotKey {
                        hash: key.hash,
                        share: 0.0,
                        error: 0.0,
                        partition: key.partition,
                        offset: key.offset,
                    },
                    partition_hashes: key.partition_hashes,
                    records: 0,
                    partition_ratios: BTreeMap::new(),
                });
                let offsets = key.records as f64 * f64::from(stored.partitions[index].weight);
                *key_estimate
                    .partition_ratios
                    .entry(key.partition)
                    .or_default() += offsets / estimate.offsets * estimate.ratio;
                key_estimate.records += key.records;
                (key_estimate.hot_key.partition, key_estimate.hot_key.offset) =
                    (key.partition, key.offset);
            }
        }
        let mut keys: Vec<_> = keys.into_values().collect();
        for key in &mut keys {
            let variance = key.partition_ratios.iter().map(|(partition, ratio)| {
                let estimate = &partitions[partition];
                (ratio * (estimate.ratio - ratio)).max(0.0) * estimate.squared_weights
                    / estimate.offsets.powi(2)
            });
            key.hot_key.error = 2.0 * variance.sum::<f64>().sqrt();
            key.hot_key.share = key.partition_ratios.values().sum::<f64>().min(1.0);
        }
        keys.sort_by(|a, b| b.hot_key.share.total_cmp(&a.hot_key.share));
        keys
    }
}
