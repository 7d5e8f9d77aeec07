//! Schedules the samples of a topic, and tracks the sampled offsets of each partition.

use super::ranges::{self, SampleLimits};
use super::rates::{SLOTS_PER_WINDOW, list_high_watermarks};
use crate::analysis::PollTiming;
use crate::model::keys::{KeySample, PartitionSample, SampleRange};
use crate::model::{Offset, Partition, Reason, Time, TopicMetadata};

const SAMPLE_LIMITS: SampleLimits = SampleLimits {
    total_ranges: 16,
    ranges_per_partition: 8,
    partitions: 32,
};

/// The lookback of the first sample in offsets, divided among the partitions.
const LOOKBACK_OFFSETS: i64 = 4096;

/// The size of a sample's fetch where batches are no larger.
const FETCH_BYTES: u64 = 16 << 10;

/// The number of samples per window of a topic in rotation, if its batches fit in `FETCH_BYTES`.
const ROTATION_SAMPLES: u32 = 5;

/// Returns the cost of one fetch of `sample`, as a multiple of `FETCH_BYTES`.
pub fn compute_fetch_cost(sample: &KeySample) -> usize {
    (sample.batch_bytes / FETCH_BYTES).max(1) as usize
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum SamplePriority {
    /// The topic has hot partition candidates, or is declared in the policy.
    Urgent,
    Rotation,
}

pub struct SampleSchedule {
    /// For each partition, the lowest offset that may still be sampled.
    cursors: Vec<Option<Offset>>,
    requested_at: Option<Time>,
    is_pending: bool,
    /// The time of the latest sample that the byte budget did not reject.
    served_at: Time,
    /// The factor by which the cost of the latest sample lengthens the rotation interval.
    slowdown: u32,
    random: fastrand::Rng,
}

impl SampleSchedule {
    pub fn new(metadata: &TopicMetadata, now: Time) -> Self {
        Self {
            cursors: vec![None; metadata.partitions.len()],
            requested_at: None,
            is_pending: false,
            served_at: Time::default(),
            slowdown: 1,
            random: fastrand::Rng::with_seed(now.0.cast_unsigned() ^ metadata.id.0 as u64),
        }
    }

    pub fn get_cursors(&self) -> &[Option<Offset>] {
        &self.cursors
    }

    pub fn get_cursor(&self, partition: Partition) -> Option<Offset> {
        *self.cursors.get(partition.as_index())?
    }

    /// Initializes the cursor of each partition when its high watermark is first known.
    pub fn apply_metadata(&mut self, metadata: &TopicMetadata) {
        self.cursors.resize(metadata.partitions.len(), None);
        let lookback = (LOOKBACK_OFFSETS / self.cursors.len().max(1) as i64).max(64);
        for (cursor, partition) in self.cursors.iter_mut().zip(&metadata.partitions) {
            if let (None, Ok(end)) = (&cursor, partition.high_watermark) {
                *cursor = Some((end.offset + -lookback).max(Offset(0)));
            }
        }
    }

    /// Returns the sort key of the next sample request, or `None` if no sample is due.
    pub fn get_priority(
        &self,
        skewed: bool,
        declared: bool,
        PollTiming { interval, window }: PollTiming,
        now: Time,
    ) -> Option<(SamplePriority, Time)> {
        let (priority, since, mut min_interval) = if skewed {
            // These topics precede declared topics by only one `window`, so that they are not
            // starved.
            (
                SamplePriority::Urgent,
                self.served_at - window,
                window / SLOTS_PER_WINDOW,
            )
        } else if declared {
            (
                SamplePriority::Urgent,
                self.served_at,
                window / SLOTS_PER_WINDOW,
            )
        } else {
            (
                SamplePriority::Rotation,
                self.served_at,
                window / ROTATION_SAMPLES * self.slowdown,
            )
        };
        if self.is_pending {
            min_interval = min_interval.max(interval * 3);
        }
        // Allow for jitter in the poll interval.
        let due = self
            .requested_at
            .is_none_or(|requested_at| now - requested_at + interval / 4 >= min_interval);
        due.then_some((priority, since))
    }

    /// Plans the ranges of the next sample. For each partition, `window_offsets` returns the
    /// offsets appended per window, and `min_offset` the lowest offset to fetch.
    pub fn plan_ranges(
        &mut self,
        metadata: &TopicMetadata,
        candidates: &[Partition],
        window_offsets: impl Fn(Partition) -> f64,
        min_offset: impl Fn(Partition) -> Option<Offset>,
        now: Time,
    ) -> Vec<SampleRange> {
        let from = (0..)
            .map(Partition)
            .zip(list_high_watermarks(metadata))
            .map(|(at, end)| {
                // Records older than the window are unrepresentative, and may be in tiered storage.
                let max_lookback = (window_offsets(at) as i64).max(LOOKBACK_OFFSETS);
                Some((end? + -max_lookback).max(self.get_cursor(at)?)).max(min_offset(at))
            });
        let from: Vec<_> = from.collect();
        let planned =
            ranges::plan_ranges(metadata, &from, candidates, SAMPLE_LIMITS, &mut self.random);
        if !planned.is_empty() {
            (self.requested_at, self.is_pending) = (Some(now), true);
        }
        planned
    }

    /// Whether `sample` contains offsets that were already sampled.
    pub fn overlaps_sampled_offsets(&self, sample: &KeySample) -> bool {
        let overlaps = |partition_sample: &PartitionSample| {
            self.get_cursor(partition_sample.partition)
                .is_none_or(|at| partition_sample.first < at)
        };
        sample.partitions.iter().any(overlaps)
    }

    /// Lengthens the interval after a sample that large batches made expensive, up to one window.
    /// `suspects_skew` keeps it, since skew in bytes takes several samples to confirm.
    pub fn pace_rotation(&mut self, sample: &KeySample, suspects_skew: bool) {
        let fetch_cost = compute_fetch_cost(sample);
        let relative_cost = fetch_cost * sample.fetch_count / SAMPLE_LIMITS.partitions;
        self.slowdown = match suspects_skew || sample.partitions.is_empty() {
            true => 1,
            false => (fetch_cost.min(relative_cost)).clamp(1, ROTATION_SAMPLES as usize) as u32,
        };
    }

    pub fn advance_cursors(&mut self, sample: &KeySample, now: Time) {
        self.is_pending = false;
        if !sample.partitions.is_empty() || sample.error != Some(Reason::OverBudget) {
            self.served_at = now;
        }
        for partition_sample in &sample.partitions {
            if let Some(cursor) = self.cursors.get_mut(partition_sample.partition.as_index()) {
                *cursor = Some(partition_sample.end).max(*cursor);
            }
        }
    }
}
