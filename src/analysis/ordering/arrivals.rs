//! Estimates record arrival times on one partition, and tracks consumption progress.
//!
//! A finding alerts for a period from its record's arrival. A record timestamp gives the same
//! arrival time on every replica and after every restart, so it is used whenever it is plausible.

use std::collections::VecDeque;
use std::time::Duration;

use crate::model::{HighWatermarkSample, Offset, Time};

/// The maximum difference between a plausible timestamp and the arrival time.
const CLOCK_TOLERANCE: Duration = Duration::from_secs(5);
const MAX_WATERMARKS: usize = 256;

pub struct ArrivalTracker {
    /// High watermarks that the consumer has not reached, oldest first.
    pending_watermarks: VecDeque<HighWatermarkSample>,
    /// All unconsumed records arrived after this time. `None` while consuming records that predate
    /// startup.
    consumed_until: Option<Time>,
    lookback_start: Time,
    /// The latest estimated arrival time.
    latest: Option<Time>,
}

impl ArrivalTracker {
    pub fn new(lookback_start: Time) -> Self {
        Self {
            pending_watermarks: VecDeque::new(),
            consumed_until: None,
            lookback_start,
            latest: None,
        }
    }

    /// Creates the tracker of a partition that did not yet exist at `absent_at`.
    pub fn new_created_after(absent_at: Time) -> Self {
        Self {
            consumed_until: Some(absent_at),
            ..Self::new(absent_at)
        }
    }

    pub fn add_high_watermark(&mut self, watermark: HighWatermarkSample) {
        if self.pending_watermarks.len() == MAX_WATERMARKS {
            let mut keep = false;
            self.pending_watermarks.retain(|_| {
                keep = !keep;
                keep
            });
        }
        self.pending_watermarks.push_back(watermark);
    }

    /// Records that all offsets below `position` are consumed.
    #[inline]
    pub fn advance_position(&mut self, position: Offset) {
        while let Some(watermark) = self
            .pending_watermarks
            .pop_front_if(|watermark| watermark.offset <= position)
        {
            self.consumed_until = Some(watermark.requested_at);
        }
    }

    #[inline]
    pub fn estimate_arrival(&mut self, offset: Offset, timestamp: Option<Time>, now: Time) -> Time {
        self.advance_position(offset);
        let upper_bound = self
            .pending_watermarks
            .front()
            .map_or(now, |watermark| watermark.received_at);
        if let Some(lower_bound) = self.consumed_until {
            let apply_lower_bound = |timestamp: Time| {
                if timestamp < lower_bound - CLOCK_TOLERANCE {
                    lower_bound
                } else {
                    timestamp
                }
            };
            let arrival = timestamp.map_or(upper_bound, |timestamp| {
                apply_lower_bound(timestamp).min(upper_bound)
            });
            self.latest = Some(arrival);
            return arrival;
        }
        // The record predates startup, but arrived after the preceding records. Using the startup
        // time for an implausible timestamp would fire its alert again on every restart.
        let timestamp = timestamp
            .filter(|&timestamp| timestamp <= upper_bound + CLOCK_TOLERANCE)
            .map(|timestamp| timestamp.min(upper_bound));
        self.latest = self.latest.max(timestamp);
        let recent = timestamp.filter(|&timestamp| timestamp >= self.lookback_start);
        recent.or(self.latest).unwrap_or(self.lookback_start)
    }

    /// Discards the samples above `high_watermark` after a log truncation.
    pub fn truncate_samples(&mut self, high_watermark: Offset) {
        self.pending_watermarks
            .retain(|sample| sample.offset <= high_watermark);
    }

    pub fn is_caught_up(&self) -> bool {
        self.pending_watermarks.is_empty()
    }

    pub fn get_consumed_until_time(&self) -> Option<Time> {
        self.consumed_until
    }

    /// An upper bound on the age of the next record; 0 at the latest high watermark.
    pub fn compute_lag(&self, now: Time) -> Duration {
        if self.is_caught_up() {
            return Duration::ZERO;
        }
        now - self
            .consumed_until
            .max(self.latest)
            .unwrap_or(self.lookback_start)
    }
}
