//! Detects partitions whose excess traffic is statistically significant.
//!
//! A producer of null keys fills a batch for one partition before switching, so its records are not
//! independent draws. Significance is therefore computed over batches, unless the traffic is too
//! regular for a producer to be switching partitions.

use std::collections::BTreeMap;

use super::rates::{PartitionRates, TimeSlot};
use crate::model::Partition;

/// The thresholds for a partition to become or remain hot.
#[derive(Clone, Copy)]
struct HotThreshold {
    /// The minimum multiple of the other partitions' mean.
    ratio: f64,
    /// The fraction of the window in which `ratio` must be exceeded.
    persistence: f64,
    records: f64,
    per_second: f64,
}

const ENTER_THRESHOLD: HotThreshold = HotThreshold {
    ratio: 2.0,
    persistence: 0.5,
    records: 50.0,
    per_second: 1.0,
};
const STAY_THRESHOLD: HotThreshold = HotThreshold {
    ratio: 1.5,
    persistence: 0.25,
    records: 25.0,
    per_second: 0.5,
};

/// A result is significant if its p-value is below `exp(-SIGNIFICANCE_THRESHOLD)`.
pub const SIGNIFICANCE_THRESHOLD: f64 = 9.2;

/// The negative log of the Chernoff bound on observing `ratio` in `draws` trials of `probability`.
pub fn compute_log_likelihood_ratio(draws: f64, ratio: f64, probability: f64) -> f64 {
    let term = |observed: f64, expected: f64| {
        if observed > 0.0 {
            observed * (observed / expected).ln()
        } else {
            0.0
        }
    };
    if ratio > probability {
        draws * (term(ratio, probability) + term(1.0 - ratio, 1.0 - probability))
    } else {
        0.0
    }
}

/// The distribution of offsets over the partitions whose high watermarks are known.
#[derive(Clone, Copy, Default)]
pub struct OffsetDistribution {
    total: f64,
    partition_count: f64,
    active_count: f64,
}

impl OffsetDistribution {
    pub fn from_counts(counts: impl Iterator<Item = f64>) -> Self {
        counts.fold(Self::default(), |sum, count| Self {
            total: sum.total + count,
            partition_count: sum.partition_count + 1.0,
            active_count: sum.active_count + f64::from(count > 0.0),
        })
    }

    fn exceeds_ratio(self, count: f64, ratio: f64) -> bool {
        count * (self.partition_count - 1.0) > ratio * (self.total - count)
    }

    /// With half the partitions idle, the rest are at exactly twice the mean of the others and
    /// noise would determine the result, so they are tested as a set.
    fn is_half_idle(self) -> bool {
        self.partition_count >= 4.0 && self.active_count <= (self.partition_count / 2.0).ceil()
    }

    fn reaches_ratio(self, count: f64, ratio: f64) -> bool {
        self.exceeds_ratio(
            count,
            if self.is_half_idle() {
                ratio * 0.6
            } else {
                ratio
            },
        )
    }

    /// Whether `count` reaches the record count and the ratio of `ENTER_THRESHOLD`.
    pub fn is_outlier(self, count: f64) -> bool {
        count >= ENTER_THRESHOLD.records && self.reaches_ratio(count, ENTER_THRESHOLD.ratio)
    }

    /// Whether one partition's `count` is significant, given `draws` independent draws.
    pub fn is_excess_significant(self, count: f64, draws: f64) -> bool {
        let log_likelihood_ratio =
            compute_log_likelihood_ratio(draws, count / self.total, 1.0 / self.partition_count);
        log_likelihood_ratio > SIGNIFICANCE_THRESHOLD + self.partition_count.ln()
    }

    /// Whether the number of idle partitions is significant, given `draws` independent draws.
    pub fn is_idle_significant(self, draws: f64) -> bool {
        let indexes = (0..self.active_count as u32).map(f64::from);
        let log_subset_count: f64 = indexes
            .map(|i| ((self.partition_count - i) / (i + 1.0)).ln())
            .sum();
        self.is_half_idle()
            && compute_log_likelihood_ratio(draws, 1.0, self.active_count / self.partition_count)
                > SIGNIFICANCE_THRESHOLD + log_subset_count
    }
}

/// Whether the rate of `partition` exceeds the ratio of `ENTER_THRESHOLD`, for any duration.
pub fn exceeds_hot_ratio(rates: &[Option<f64>], partition: Partition) -> bool {
    let distribution = OffsetDistribution::from_counts(rates.iter().flatten().copied());
    let rate = rates.get(partition.as_index()).copied().flatten();
    rate.is_some_and(|rate| distribution.exceeds_ratio(rate, ENTER_THRESHOLD.ratio))
}

/// Counts offsets and bursts (non-empty slot and partition pairs). A burst is at most one draw.
#[derive(Clone, Copy, Default)]
struct TrafficVolume {
    offsets: f64,
    bursts: f64,
}

impl TrafficVolume {
    fn add_slot(self, slot: &TimeSlot) -> Self {
        let distribution = OffsetDistribution::from_counts(slot.iter_known_counts());
        Self {
            offsets: self.offsets + distribution.total,
            bursts: self.bursts + distribution.active_count,
        }
    }

    fn estimate_effective_sample_size(self, batch_size: f64) -> f64 {
        self.bursts.min(self.offsets / batch_size)
    }
}

#[derive(Default)]
pub struct HotPartitionDetector {
    /// `hot` and `candidates` are sorted. `candidates` exceed the thresholds over the window, and
    /// include `hot`.
    pub hot: Vec<Partition>,
    pub candidates: Vec<Partition>,
    pub episodes: BTreeMap<Partition, u64>,
    /// How long every busy partition has received records in every slot.
    regular_seconds: f64,
    /// The number of active partitions, and the traffic since that number changed.
    active_count: f64,
    since_active: TrafficVolume,
}

impl HotPartitionDetector {
    /// `batch_size` is the estimated number of records sent to a partition together.
    pub fn evaluate_rates(&mut self, rates: &PartitionRates, batch_size: f64) {
        let per_second = &rates.per_second;
        if per_second.is_empty() {
            // No rates exist immediately after a resize, so keep the current state.
            return;
        }
        let (seconds, window) = (rates.get_total_seconds(), rates.window.as_secs_f64());
        let counts = || {
            per_second
                .iter()
                .map(|rate| rate.map(|rate| rate * seconds))
        };
        let distribution = OffsetDistribution::from_counts(counts().flatten());
        if let Some(slot) = rates.get_completed_slot() {
            self.track_regularity(slot, distribution, counts());
        }
        let is_regular = self.regular_seconds
            >= if batch_size > 1.0 {
                2.0 * window
            } else {
                window
            };

        let mut slots = None;
        let (mut hot, mut candidates) = (Vec::new(), Vec::new());
        for (partition, count) in (0..).map(Partition).zip(counts()) {
            let was_hot = self.hot.binary_search(&partition).is_ok();
            let threshold = if was_hot {
                STAY_THRESHOLD
            } else {
                ENTER_THRESHOLD
            };
            let Some(count) = count else {
                hot.extend(was_hot.then_some(partition));
                continue;
            };
            if count < threshold.records.max(threshold.per_second * seconds)
                || !distribution.reaches_ratio(count, threshold.ratio)
            {
                continue;
            }
            candidates.push(partition);
            let (distributions, volume) = slots.get_or_insert_with(|| {
                let distributions = rates
                    .slots
                    .iter()
                    .map(|slot| OffsetDistribution::from_counts(slot.iter_known_counts()));
                let volume = rates
                    .slots
                    .iter()
                    .fold(TrafficVolume::default(), TrafficVolume::add_slot);
                (distributions.collect::<Vec<_>>(), volume)
            });
            let exceeding =
                rates
                    .slots
                    .iter()
                    .zip(distributions.iter())
                    .filter(|(slot, slot_distribution)| {
                        let ratio_factor = if distribution.is_half_idle() {
                            0.5
                        } else {
                            1.0
                        };
                        let count = slot.get_count(partition.as_index());
                        count.map_or(was_hot, |count| {
                            slot_distribution.exceeds_ratio(count, threshold.ratio * ratio_factor)
                        })
                    });
            let (slots_above, seconds_above) = exceeding
                .fold((0, 0.0), |(count, seconds), (slot, _)| {
                    (count + 1, seconds + slot.seconds)
                });
            let is_hot = if was_hot {
                seconds_above > threshold.persistence * seconds.min(window)
            } else {
                slots_above >= 3
                    && seconds_above > threshold.persistence * window
                    && (distribution.is_excess_significant(
                        count,
                        if is_regular {
                            distribution.total
                        } else {
                            volume.estimate_effective_sample_size(batch_size)
                        },
                    ) || distribution.is_idle_significant(
                        self.since_active.estimate_effective_sample_size(batch_size),
                    ))
            };
            if is_hot {
                hot.push(partition);
                *self.episodes.entry(partition).or_default() += u64::from(!was_hot);
            }
        }
        (self.hot, self.candidates) = (hot, candidates);
    }

    /// Counts that `partition` has become hot in bytes, unless it is already hot in records.
    pub fn record_byte_episode(&mut self, partition: Partition) {
        if self.hot.binary_search(&partition).is_err() {
            *self.episodes.entry(partition).or_default() += 1;
        }
    }

    fn track_regularity(
        &mut self,
        slot: &TimeSlot,
        window: OffsetDistribution,
        counts: impl Iterator<Item = Option<f64>>,
    ) {
        let is_busy = |count: f64| count * 2.0 * window.partition_count >= window.total;
        let mut busy = counts
            .enumerate()
            .filter(|(_, count)| count.is_some_and(is_busy));
        if slot.is_idle() || busy.any(|(partition, _)| slot.get_count(partition) == Some(0.0)) {
            self.regular_seconds = 0.0;
        } else {
            self.regular_seconds += slot.seconds;
        }
        if self.active_count != window.active_count {
            (self.active_count, self.since_active) =
                (window.active_count, TrafficVolume::default());
        }
        self.since_active = self.since_active.add_slot(slot);
    }
}
