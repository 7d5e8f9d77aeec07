//! The history of polled high watermarks, which bounds the arrival time of each later offset.

use crate::model::{HighWatermarkSample, Offset, Time};

/// The number of points retained even if no group needs them, in case a new group appears.
const MIN_POINTS: usize = 3;

/// The number of points added between downsampling passes.
const DOWNSAMPLE_EVERY: usize = 16;

/// The log had reached `high_watermark` at `first_seen`, and had not exceeded it at `last_seen`.
#[derive(Debug, Clone, Copy)]
struct HistoryPoint {
    high_watermark: Offset,
    first_seen: Time,
    last_seen: Time,
}

/// Offsets `first..end` arrived between `earliest` and `latest`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ArrivalInterval {
    pub first: Offset,
    pub end: Offset,
    pub earliest: Time,
    pub latest: Time,
}

impl ArrivalInterval {
    /// Returns the arrival time of `offset`, assuming a constant produce rate.
    pub fn interpolate_arrival(&self, offset: Offset) -> Time {
        let ratio = ((offset - self.first) as f64 + 0.5) / (self.end - self.first) as f64;
        self.earliest + (self.latest - self.earliest).mul_f64(ratio)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Arrival {
    /// The offset already existed at the first point of the history.
    Before(Time),
    Within(ArrivalInterval),
    NotYet,
}

#[derive(Debug, Default)]
pub struct WatermarkHistory {
    /// The points, sorted by strictly increasing `high_watermark`.
    points: Vec<HistoryPoint>,
    points_since_downsample: usize,
}

impl WatermarkHistory {
    pub fn add_sample(&mut self, sample: HighWatermarkSample) {
        let HighWatermarkSample {
            offset: high_watermark,
            requested_at,
            received_at,
            ..
        } = sample;
        let index = self
            .points
            .partition_point(|point| point.high_watermark < high_watermark);
        // Several points are at or above `high_watermark` only after log truncation.
        let first_seen = self
            .points
            .get(index)
            .map_or(received_at, |point| point.first_seen);
        self.points_since_downsample += usize::from(index == self.points.len());
        self.points.truncate(index);
        if index == self.points.capacity() {
            // Doubling would waste a quarter of the memory of all partitions' histories.
            self.points.reserve_exact(MIN_POINTS + 1 + index / 8);
        }
        self.points.push(HistoryPoint {
            high_watermark,
            first_seen,
            last_seen: requested_at,
        });
    }

    pub fn get_high_watermark(&self) -> Option<Offset> {
        self.points.last().map(|point| point.high_watermark)
    }

    /// Returns the lowest offset whose arrival was observed.
    pub fn get_first_offset(&self) -> Option<Offset> {
        self.points.first().map(|point| point.high_watermark)
    }

    pub fn find_arrival(&self, offset: Offset) -> Arrival {
        let index = self
            .points
            .partition_point(|point| point.high_watermark <= offset);
        match (
            index.checked_sub(1).map(|previous| self.points[previous]),
            self.points.get(index),
        ) {
            (_, None) => Arrival::NotYet,
            (None, Some(first)) => Arrival::Before(first.first_seen),
            (Some(previous), Some(next)) => Arrival::Within(ArrivalInterval {
                first: previous.high_watermark,
                end: next.high_watermark,
                earliest: previous.last_seen,
                latest: next.first_seen,
            }),
        }
    }

    /// Returns the time when the current high watermark was first observed.
    pub fn get_last_change_time(&self) -> Option<Time> {
        self.points.last().map(|point| point.first_seen)
    }

    /// Returns an offset whose records arrived close to a recent poll, and therefore give the
    /// tightest bounds on the producer delay.
    pub fn find_calibration_offset(&self) -> Option<Offset> {
        let [.., previous, _] = self.points[..] else {
            return None;
        };
        Some((previous.high_watermark + -1).max(self.points[0].high_watermark))
    }

    /// Evicts the points below `retain_from`, and merges old intervals up to a width of 1% of their
    /// age from `precise_from` on, and 10% below it.
    pub fn compact_points(&mut self, retain_from: Offset, precise_from: Offset, now: Time) {
        let evictable_count = self
            .points
            .partition_point(|point| point.high_watermark <= retain_from)
            .saturating_sub(1);
        self.points
            .drain(..evictable_count.min(self.points.len().saturating_sub(MIN_POINTS)));
        if self.points_since_downsample < DOWNSAMPLE_EVERY || self.points.len() < 3 {
            return;
        }
        self.points_since_downsample = 0;
        let mut retained_count = 1;
        for index in 1..self.points.len() {
            let is_redundant = self.points.get(index + 1).is_some_and(|next| {
                let age_divisor = if next.high_watermark > precise_from {
                    100
                } else {
                    10
                };
                (next.first_seen - self.points[retained_count - 1].last_seen) * age_divisor
                    <= now - next.first_seen
            });
            if !is_redundant {
                self.points[retained_count] = self.points[index];
                retained_count += 1;
            }
        }
        self.points.truncate(retained_count);
        if self.points.capacity() > 2 * (retained_count + 1) {
            self.points.shrink_to(retained_count + 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POLL_INTERVAL_MS: i64 = 15_000;
    const WEEK_MS: i64 = 7 * 24 * 3_600_000;

    fn create_sample(end: i64, at: i64) -> HighWatermarkSample {
        HighWatermarkSample {
            offset: Offset(end),
            requested_at: Time(at),
            received_at: Time(at + 10),
            leader_epoch: None,
        }
    }

    /// Simulates one record per second for a week. Returns the history and its maximum point count.
    fn simulate_week(
        retain_from: impl Fn(i64) -> i64,
        precise_from: i64,
    ) -> (WatermarkHistory, usize) {
        let (mut history, mut max_points) = (WatermarkHistory::default(), 0);
        for now in (0..=WEEK_MS).step_by(POLL_INTERVAL_MS as usize) {
            history.add_sample(create_sample(now / 1000, now));
            history.compact_points(
                Offset(retain_from(now / 1000)),
                Offset(precise_from),
                Time(now),
            );
            max_points = max_points.max(history.points.len());
        }
        (history, max_points)
    }

    #[test]
    fn idle_polls_do_not_widen_next_arrival_interval() {
        let mut history = WatermarkHistory::default();
        (0..100).for_each(|poll| history.add_sample(create_sample(7, poll * POLL_INTERVAL_MS)));
        history.add_sample(create_sample(8, 100 * POLL_INTERVAL_MS));
        let interval = ArrivalInterval {
            first: Offset(7),
            end: Offset(8),
            earliest: Time(99 * POLL_INTERVAL_MS),
            latest: Time(100 * POLL_INTERVAL_MS + 10),
        };
        assert_eq!(history.find_arrival(Offset(7)), Arrival::Within(interval));
        assert_eq!(history.find_arrival(Offset(6)), Arrival::Before(Time(10)));
        assert_eq!(history.find_arrival(Offset(8)), Arrival::NotYet);
    }

    #[test]
    fn truncation_resets_arrival_time_of_rewritten_offsets() {
        let mut history = WatermarkHistory::default();
        for (poll, end) in (0..).zip([0, 100, 200, 150, 300]) {
            history.add_sample(create_sample(end, poll * POLL_INTERVAL_MS));
        }
        let find_earliest_poll = |offset| match history.find_arrival(Offset(offset)) {
            Arrival::Within(interval) => interval.earliest.0 / POLL_INTERVAL_MS,
            other => panic!("{other:?}"),
        };
        assert_eq!([find_earliest_poll(149), find_earliest_poll(150)], [1, 3]);
    }

    #[test]
    fn stuck_group_history_is_bounded_with_one_percent_error() {
        let (history, max_points) = simulate_week(|_| 0, 0);
        assert!(max_points < 1_200, "{max_points} points");
        for offset in (0..WEEK_MS / 1000).step_by(997) {
            let Arrival::Within(interval) = history.find_arrival(Offset(offset)) else {
                panic!("{offset} has no arrival interval")
            };
            let age = WEEK_MS - offset * 1000;
            assert!(
                interval.latest.0 - interval.earliest.0 <= (POLL_INTERVAL_MS + 10).max(age / 100),
                "{interval:?}"
            );
        }
    }

    #[test]
    fn abandoned_and_caught_up_groups_retain_few_points() {
        let (_, abandoned_points) = simulate_week(|_| 0, i64::MAX);
        assert!(abandoned_points < 160);
        let (_, caught_up_points) = simulate_week(|end| end - 5, 0);
        assert_eq!(caught_up_points, MIN_POINTS);
    }
}
