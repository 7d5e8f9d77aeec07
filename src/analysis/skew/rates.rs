//! Offsets appended to each partition of a topic, in slots that cover the window.

use std::collections::VecDeque;
use std::time::Duration;

use crate::model::{Offset, Partition, Time, TopicMetadata};

/// Above this many polls per window, polls are merged into slots to bound memory.
pub const SLOTS_PER_WINDOW: u32 = 20;

const UNKNOWN: u32 = u32::MAX;

pub fn list_high_watermarks(topic: &TopicMetadata) -> Vec<Option<Offset>> {
    let partitions = topic.partitions.iter();
    partitions
        .map(|partition| Some(partition.high_watermark.ok()?.offset))
        .collect()
}

pub struct TimeSlot {
    pub seconds: f64,
    /// The offset counts, indexed by partition, and empty if every count is 0.
    counts: Box<[u32]>,
}

impl TimeSlot {
    pub fn new(seconds: f64, counts: impl Iterator<Item = Option<i64>>) -> Self {
        let clamp_count = |count: i64| count.min(i64::from(UNKNOWN - 1)) as u32;
        let mut counts: Box<[u32]> = counts
            .map(|count| count.map_or(UNKNOWN, clamp_count))
            .collect();
        if counts.iter().all(|count| *count == 0) {
            counts = Box::default();
        }
        Self { seconds, counts }
    }

    pub fn is_idle(&self) -> bool {
        self.counts.is_empty()
    }

    /// Returns the offset count of `partition`, or `None` if a high watermark was missing.
    pub fn get_count(&self, partition: usize) -> Option<f64> {
        let count = self.counts.get(partition).copied().unwrap_or(0);
        (count != UNKNOWN).then_some(f64::from(count))
    }

    pub fn iter_known_counts(&self) -> impl Iterator<Item = f64> {
        (0..self.counts.len()).filter_map(|partition| self.get_count(partition))
    }
}

pub struct PartitionRates {
    pub window: Duration,
    polled_at: Option<Time>,
    high_watermarks: Vec<Option<Offset>>,
    /// The time slots, oldest first.
    pub slots: VecDeque<TimeSlot>,
    /// Offsets per second, indexed by partition. Empty while `slots` is empty.
    pub per_second: Vec<Option<f64>>,
}

impl PartitionRates {
    pub fn new(window: Duration) -> Self {
        Self {
            window,
            polled_at: None,
            high_watermarks: Vec::new(),
            slots: VecDeque::new(),
            per_second: Vec::new(),
        }
    }

    fn is_full(&self, slot: &TimeSlot) -> bool {
        // Allow for jitter, so that a slightly early poll is not merged with the next.
        slot.seconds >= 0.75 * (self.window / SLOTS_PER_WINDOW).as_secs_f64()
    }

    /// The latest slot, if no later poll will add to it.
    pub fn get_completed_slot(&self) -> Option<&TimeSlot> {
        self.slots.back().filter(|slot| self.is_full(slot))
    }

    pub fn apply_metadata(&mut self, metadata: &TopicMetadata, now: Time) {
        let high_watermarks = list_high_watermarks(metadata);
        if high_watermarks.len() != self.high_watermarks.len() {
            // Rates from before a resize do not apply to the new partition count.
            self.slots.clear();
        } else if let Some(polled_at) = self.polled_at.filter(|polled_at| *polled_at < now) {
            let open_slot = self
                .get_completed_slot()
                .is_none()
                .then(|| self.slots.pop_back());
            let open_slot = open_slot
                .flatten()
                .unwrap_or(TimeSlot::new(0.0, [].into_iter()));
            let counts = (0..high_watermarks.len()).map(|index| {
                // A high watermark decreases after log truncation, or in a stale leader's response.
                let added = Some(high_watermarks[index]? - self.high_watermarks[index]?)
                    .filter(|added| *added >= 0)?;
                Some(added.saturating_add(open_slot.get_count(index)? as i64))
            });
            let seconds = open_slot.seconds + now.seconds_since(polled_at);
            self.slots.push_back(TimeSlot::new(seconds, counts));
            while self.get_total_seconds() - self.slots[0].seconds / 2.0 > self.window.as_secs_f64()
                && self.slots.len() > 1
            {
                self.slots.pop_front();
            }
        }
        (self.high_watermarks, self.polled_at) = (high_watermarks, Some(now));
        self.per_second = self.compute_averages();
    }

    pub fn get_total_seconds(&self) -> f64 {
        self.slots.iter().map(|slot| slot.seconds).sum()
    }

    /// The offsets appended to `partition` per window, or 0 if its rate is unknown.
    pub fn estimate_window_offsets(&self, partition: Partition) -> f64 {
        let rate = self.per_second.get(partition.as_index()).copied().flatten();
        rate.unwrap_or(0.0) * self.window.as_secs_f64()
    }

    fn compute_averages(&self) -> Vec<Option<f64>> {
        let rate = |partition| {
            let known = self.slots.iter();
            let known = known.filter_map(|slot| Some((slot.get_count(partition)?, slot.seconds)));
            let (count, seconds) = known.fold(
                (0.0, 0.0),
                |(total_count, total_seconds), (count, seconds)| {
                    (total_count + count, total_seconds + seconds)
                },
            );
            (seconds > 0.0).then(|| count / seconds)
        };
        let partitions = if self.slots.is_empty() {
            0
        } else {
            self.high_watermarks.len()
        };
        (0..partitions).map(rate).collect()
    }
}
