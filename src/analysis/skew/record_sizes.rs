//! Estimates each partition's bytes from its offset count and sampled record sizes, and detects
//! partitions that are hot because their records are large.
//!
//! With heavy-tailed sizes, one record can dominate a partition's mean. The standard errors are
//! therefore computed from uncentered squares, by which that record alone is never significant.

use std::time::Duration;

use crate::model::keys::{KeySample, PartitionSample};
use crate::model::{Partition, Time};

/// The thresholds for a partition to become or remain hot.
#[derive(Clone, Copy)]
struct SizeThreshold {
    /// The minimum multiple of the other partitions' mean, both in bytes and in record size.
    ratio: f64,
    /// The standard errors by which the record size must exceed that of the other partitions.
    deviations: f64,
    /// The weighted fraction of recent samples in which `ratio` must be exceeded.
    persistence: f32,
    bytes_per_second: f64,
}

const ENTER_THRESHOLD: SizeThreshold = SizeThreshold {
    ratio: 2.0,
    deviations: 3.5,
    persistence: 0.5,
    bytes_per_second: 1000.0,
};
const STAY_THRESHOLD: SizeThreshold = SizeThreshold {
    ratio: 1.5,
    deviations: 0.0,
    persistence: 0.25,
    bytes_per_second: 500.0,
};

/// The lowest weight that earlier samples keep when one is added, so that persistence always takes
/// three samples.
const MIN_DECAY: f32 = 0.75;

/// The persistence after one sample that exceeds the ratio is above this value.
const MIN_SUSPECTED_PERSISTENCE: f32 = 0.1;

/// Sums over the sampled records of one partition, which decay over about one window.
#[derive(Clone, Copy, Default)]
struct SizeSums {
    records: f32,
    bytes: f32,
    squared_bytes: f32,
    persistence: f32,
}

impl SizeSums {
    fn compute_mean_size(self) -> Option<f64> {
        (self.records > 0.0).then(|| f64::from(self.bytes / self.records))
    }
}

/// The estimated traffic of a set of sampled partitions.
#[derive(Clone, Copy, Default)]
struct ByteTraffic {
    partition_count: f64,
    offsets: f64,
    bytes: f64,
    /// An upper bound on the variance of `bytes`.
    variance: f64,
}

impl ByteTraffic {
    /// Returns the sum of `self` and `sign` times `other`.
    fn add_traffic(self, other: Self, sign: f64) -> Self {
        Self {
            partition_count: self.partition_count + sign * other.partition_count,
            offsets: self.offsets + sign * other.offsets,
            bytes: self.bytes + sign * other.bytes,
            variance: (self.variance + sign * other.variance).max(0.0),
        }
    }

    fn compute_mean_size(self) -> f64 {
        self.bytes / self.offsets
    }

    /// False if `self` or `others` has no offsets.
    fn exceeds_threshold(self, others: Self, threshold: SizeThreshold) -> bool {
        let (size, other_size) = (self.compute_mean_size(), others.compute_mean_size());
        let variance =
            self.variance / self.offsets.powi(2) + others.variance / others.offsets.powi(2);
        self.bytes * others.partition_count > threshold.ratio * others.bytes
            && size > threshold.ratio * other_size
            && size - other_size > threshold.deviations * variance.sqrt()
    }
}

/// In each method, `offsets` has the offset count or rate of each partition.
#[derive(Default)]
pub struct RecordSizes {
    /// The sums, indexed by partition.
    partitions: Vec<SizeSums>,
    sampled_at: Option<Time>,
    /// The partitions that are hot in bytes, sorted.
    pub hot: Vec<Partition>,
}

impl RecordSizes {
    pub fn add_sample(
        &mut self,
        sample: &KeySample,
        offsets: &[Option<f64>],
        window: Duration,
        now: Time,
    ) {
        let iter_counts = || sample.partitions.iter().filter(|counts| counts.records > 0);
        let Some(last) = iter_counts().next_back() else {
            return;
        };
        let partition_count = (self.partitions.len()).max(last.partition.as_index() + 1);
        self.partitions.resize(partition_count, SizeSums::default());
        let elapsed = self.sampled_at.replace(now).map(|at| now - at);
        let decay = elapsed.map_or(1.0, |elapsed| {
            (-elapsed.div_duration_f32(window)).exp().max(MIN_DECAY)
        });
        for counts in iter_counts() {
            let sums = &mut self.partitions[counts.partition.as_index()];
            sums.records = sums.records * decay + counts.records as f32;
            sums.bytes = sums.bytes * decay + counts.bytes as f32;
            sums.squared_bytes = sums.squared_bytes * decay * decay + counts.squared_bytes as f32;
        }
        let total = self.sum_traffic(offsets);
        for counts in iter_counts() {
            let is_exceeded = self.exceeds_ratio_in_sample(counts, offsets, total);
            let persistence = &mut self.partitions[counts.partition.as_index()].persistence;
            *persistence = *persistence * decay + (1.0 - decay) * f32::from(is_exceeded);
        }
    }

    fn exceeds_ratio_in_sample(
        &self,
        counts: &PartitionSample,
        offsets: &[Option<f64>],
        total: ByteTraffic,
    ) -> bool {
        let traffic = self.estimate_traffic(counts.partition.as_index(), offsets);
        traffic.is_some_and(|traffic| {
            let sampled = ByteTraffic {
                bytes: traffic.offsets * counts.bytes as f64 / counts.records as f64,
                ..traffic
            };
            let threshold = SizeThreshold {
                deviations: 0.0,
                ..self.select_threshold(counts.partition)
            };
            sampled.exceeds_threshold(total.add_traffic(traffic, -1.0), threshold)
        })
    }

    /// True if a partition exceeded the size ratio in one of its latest samples.
    pub fn has_suspected_outlier(&self) -> bool {
        (self.partitions.iter()).any(|sums| sums.persistence > MIN_SUSPECTED_PERSISTENCE)
    }

    fn select_threshold(&self, partition: Partition) -> SizeThreshold {
        match self.hot.binary_search(&partition) {
            Ok(_) => STAY_THRESHOLD,
            Err(_) => ENTER_THRESHOLD,
        }
    }

    /// Returns `None` if the partition has an unknown rate, or traffic and no sample.
    fn estimate_traffic(&self, index: usize, offsets: &[Option<f64>]) -> Option<ByteTraffic> {
        let mut traffic = ByteTraffic {
            partition_count: 1.0,
            offsets: (*offsets.get(index)?)?,
            ..ByteTraffic::default()
        };
        if traffic.offsets > 0.0 {
            let sums = self.partitions.get(index)?;
            traffic.bytes = traffic.offsets * sums.compute_mean_size()?;
            traffic.variance =
                (traffic.offsets / f64::from(sums.records)).powi(2) * f64::from(sums.squared_bytes);
        }
        Some(traffic)
    }

    fn sum_traffic(&self, offsets: &[Option<f64>]) -> ByteTraffic {
        (0..offsets.len())
            .filter_map(|index| self.estimate_traffic(index, offsets))
            .fold(ByteTraffic::default(), |sum, traffic| {
                sum.add_traffic(traffic, 1.0)
            })
    }

    /// Lists the partitions whose excess in bytes is significant, regardless of its duration.
    pub fn list_outliers(&self, offsets: &[Option<f64>]) -> Vec<Partition> {
        let total = self.sum_traffic(offsets);
        let partitions = (0..self.partitions.len() as u32).map(Partition);
        Vec::from_iter(partitions.filter(|&partition| {
            (self.estimate_traffic(partition.as_index(), offsets)).is_some_and(|traffic| {
                let others = total.add_traffic(traffic, -1.0);
                traffic.exceeds_threshold(others, self.select_threshold(partition))
            })
        }))
    }

    /// Updates `hot` from the offsets per second in `rates`. Returns the newly hot partitions.
    pub fn evaluate_rates(&mut self, rates: &[Option<f64>]) -> Vec<Partition> {
        let is_persistent = |sums: &SizeSums| sums.persistence > STAY_THRESHOLD.persistence;
        let mut hot = match self.partitions.iter().any(is_persistent) {
            true => self.list_outliers(rates),
            false => Vec::new(),
        };
        hot.retain(|&partition| {
            let (index, threshold) = (partition.as_index(), self.select_threshold(partition));
            self.partitions[index].persistence > threshold.persistence
                && (self.estimate_traffic(index, rates))
                    .is_some_and(|traffic| traffic.bytes >= threshold.bytes_per_second)
        });
        // A partition keeps its state while its rate is unknown.
        let is_unknown =
            |partition: &&Partition| (rates.get(partition.as_index()).copied().flatten()).is_none();
        hot.extend(self.hot.iter().filter(is_unknown));
        hot.sort_unstable();
        let previous = std::mem::replace(&mut self.hot, hot);
        let is_new = |partition: &Partition| previous.binary_search(partition).is_err();
        self.hot.iter().copied().filter(is_new).collect()
    }

    /// Returns each partition's ratio of the topic's bytes, or nothing without a sample. Unsampled
    /// partitions have no ratio, and count in the total with the mean record size.
    pub fn compute_byte_ratios(&self, offsets: &[Option<f64>]) -> Vec<Option<f64>> {
        let sampled = self.sum_traffic(offsets);
        if sampled.bytes <= 0.0 {
            return Vec::new();
        }
        let total_bytes = offsets.iter().flatten().sum::<f64>() * sampled.compute_mean_size();
        let traffic = (0..offsets.len()).map(|index| self.estimate_traffic(index, offsets));
        Vec::from_iter(traffic.map(|traffic| Some((traffic?.bytes / total_bytes).min(1.0))))
    }
}
