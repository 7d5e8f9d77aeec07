//! The difference between arrival time and record timestamp, caused by mirroring, event time or
//! clock skew.

use std::ops::RangeInclusive;

use super::history::ArrivalInterval;
use crate::model::{ClockOffset, Offset, Time, Timestamp};

/// The delay attributed to `linger.ms`, retries and normal clock skew, and treated as 0.
pub const TIMESTAMP_TOLERANCE_MS: i64 = 1_000;

/// The range of elapsed timestamp time divided by elapsed arrival time in a continuous stream.
const STREAM_PACE: RangeInclusive<f64> = 0.5..=1.5;
/// The number of distinct timestamps that show a continuous stream.
const MIN_STREAM_TIMESTAMPS: usize = 3;

/// The bounds of arrival time minus record timestamp.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ProducerDelay {
    pub min_ms: i64,
    pub max_ms: i64,
}

impl ProducerDelay {
    fn from_record(timestamp: Time, interval: ArrivalInterval) -> Self {
        Self {
            min_ms: interval.earliest.0.saturating_sub(timestamp.0),
            max_ms: interval.latest.0.saturating_sub(timestamp.0),
        }
    }

    /// A delay is relative to the wall clock, so a clock step changes it and leaves ages unchanged.
    pub fn apply_clock_step(&mut self, old: ClockOffset, new: ClockOffset) {
        self.min_ms = self.min_ms.saturating_add(new.0 - old.0);
        self.max_ms = self.max_ms.saturating_add(new.0 - old.0);
    }

    /// Returns the delay nearest to 0 within the bounds, or 0 if that is within the tolerance.
    fn get_smallest_delay_ms(self) -> i64 {
        let nearest = 0.clamp(self.min_ms, self.max_ms.max(self.min_ms));
        if nearest.unsigned_abs() <= TIMESTAMP_TOLERANCE_MS as u64 {
            0
        } else {
            nearest
        }
    }

    pub fn estimate_delay_ms(self) -> i64 {
        let smallest = self.get_smallest_delay_ms();
        let exceeds_uncertainty = smallest.unsigned_abs() > self.max_ms.abs_diff(self.min_ms);
        if exceeds_uncertainty {
            self.min_ms.midpoint(self.max_ms)
        } else {
            smallest
        }
    }

    /// Returns `None` if the bounds are disjoint, or only one of them allows a delay of 0.
    fn intersect_with(self, other: Self) -> Option<Self> {
        let intersection = Self {
            min_ms: self.min_ms.max(other.min_ms),
            max_ms: self.max_ms.min(other.max_ms),
        };
        (intersection.min_ms <= intersection.max_ms
            && (self.get_smallest_delay_ms() == 0) == (other.get_smallest_delay_ms() == 0))
            .then_some(intersection)
    }

    /// Returns the intersection of consistent bounds, or else the smaller delay.
    pub fn merge_with(self, other: Self) -> Self {
        self.intersect_with(other).unwrap_or_else(|| {
            std::cmp::min_by_key(self, other, |delay| {
                delay.get_smallest_delay_ms().unsigned_abs()
            })
        })
    }
}

/// The delay of one record whose arrival was observed.
#[derive(Debug, Clone, Copy)]
struct DelaySample {
    delay: ProducerDelay,
    offset: Offset,
    timestamp: Timestamp,
    interval_end: Offset,
}

impl DelaySample {
    /// One batch of late events must not count twice, whereas two records with no delay do.
    fn is_repeated_by(&self, other: &Self) -> bool {
        let is_delayed = |sample: &Self| sample.delay.get_smallest_delay_ms() != 0;
        self.offset == other.offset
            || (is_delayed(self)
                && is_delayed(other)
                && (self.interval_end == other.interval_end || self.timestamp == other.timestamp))
    }
}

/// Estimates a partition's minimum producer delay such that no single record or batch decides it
/// for more than one poll.
#[derive(Debug, Default)]
pub struct DelayEstimator {
    /// Up to three independent samples with the smallest delays, in ascending order.
    samples: Vec<DelaySample>,
    /// True if the timestamps of one poll's arrivals advanced at the pace of the clock, and every
    /// later poll had arrivals.
    is_stream: bool,
}

impl DelayEstimator {
    /// Returns the record's delay.
    pub fn add_record(
        &mut self,
        offset: Offset,
        timestamp: Timestamp,
        interval: ArrivalInterval,
        clock_offset: ClockOffset,
    ) -> ProducerDelay {
        let delay = ProducerDelay::from_record(clock_offset.to_monotonic_time(timestamp), interval);
        let mut new = DelaySample {
            delay,
            offset,
            timestamp,
            interval_end: interval.end,
        };
        for sample in &mut self.samples {
            if let Some(intersection) = sample.delay.intersect_with(new.delay) {
                (sample.delay, new.delay) = (intersection, intersection);
            }
        }
        match self
            .samples
            .iter_mut()
            .find(|sample| sample.is_repeated_by(&new))
        {
            Some(sample) => sample.delay = sample.delay.merge_with(new.delay),
            None => {
                self.samples.reserve_exact(1);
                self.samples.push(new);
            }
        }
        (self.samples).sort_by_key(|sample| sample.delay.get_smallest_delay_ms().unsigned_abs());
        // Once the estimate is final, a third sample cannot change it.
        self.samples.truncate(if self.is_final() { 2 } else { 3 });
        self.samples.shrink_to_fit();
        delay
    }

    /// Detects a mirror from the consecutive `records` of one poll. Its timestamps advance as fast as
    /// its records arrive, unlike those of a late event or of a replay.
    pub fn check_arrival_pace(
        &mut self,
        records: impl Iterator<Item = (Offset, Option<Timestamp>)>,
        interval: ArrivalInterval,
    ) {
        if self.is_stream || self.is_final() {
            return;
        }
        let records = records.take_while(|&(offset, _)| offset < interval.end);
        let mut records: Vec<_> = records
            .filter_map(|(offset, timestamp)| {
                Some((interval.interpolate_arrival(offset), timestamp?))
            })
            .collect();
        let timestamp_count = records.chunk_by(|a, b| a.1 == b.1).count();
        if let (Some(last), Some(first)) = (records.pop(), records.first()) {
            let pace = (last.1 - first.1).div_duration_f64(last.0 - first.0);
            self.is_stream =
                timestamp_count >= MIN_STREAM_TIMESTAMPS && STREAM_PACE.contains(&pace);
        }
    }

    /// Records a poll without arrivals. One batch of late events can have the pace of a stream, but
    /// does not continue.
    pub fn record_idle_poll(&mut self) {
        self.is_stream = false;
    }

    /// Returns the second smallest delay, or the smaller of two. A single sample counts only if it
    /// has no delay, or is from a continuous stream.
    pub fn get_delay(&self) -> Option<ProducerDelay> {
        match self.samples[..] {
            [only] => {
                Some(only.delay).filter(|delay| self.is_stream || delay.estimate_delay_ms() == 0)
            }
            [sample, _] | [_, sample, _] => Some(sample.delay),
            _ => None,
        }
    }

    /// Returns the value of `get_delay` in milliseconds, or 0 while it is unknown.
    pub fn get_delay_ms(&self) -> i64 {
        self.get_delay().map_or(0, ProducerDelay::estimate_delay_ms)
    }

    /// True if two records had no delay, so that no further sample can change the estimate.
    pub fn is_final(&self) -> bool {
        (self.samples.get(1)).is_some_and(|second| second.delay.estimate_delay_ms() == 0)
    }

    pub fn apply_clock_step(&mut self, old: ClockOffset, new: ClockOffset) {
        for sample in &mut self.samples {
            sample.delay.apply_clock_step(old, new);
        }
    }
}
