//! The history of one partition's backlog, and the time until retention deletes it.

use std::time::Duration;

use crate::analysis::log::{PartitionLog, PendingRecord};
use crate::model::diagnosis::{LagTrend, Throughput};
use crate::model::history::Trend;
use crate::model::{Retention, Time};

/// The number of fetches in which a member can omit a partition that it is still reading. Each
/// fetch covers every partition, but their records are handled in any order.
pub const MAX_SKIPPED_FETCHES: u8 = 2;

/// Exists while a partition's next record is older than one poll interval.
#[derive(Debug, Default)]
pub struct Backlog {
    pub trend: Trend,
    /// The latest time at which the partition was blocked by its member's backlog on another
    /// partition, an open transaction or a broker outage.
    pub deferred_at: Option<Time>,
    /// The latest time at which the partition was reassigned or could not be consumed.
    pub resumed_at: Option<Time>,
    /// The number of known fetches by the partition's member since the commit last changed.
    pub skipped_fetches: u8,
    /// True if its member has committed a backlog on another partition since the commit last moved.
    pub is_queued: bool,
    /// The value of the stall timer, in seconds, while it is paused.
    pub paused_wait_seconds: Option<f64>,
    /// Exponentially decaying sums, with a time constant of about one window.
    consumed: f64,
    produced: f64,
    seconds: f64,
}

impl Backlog {
    pub fn record_poll(&mut self, consumed: f64, produced: f64, seconds: f64, window: f64) {
        let decay = (1.0 - seconds / window).max(0.0);
        self.consumed = self.consumed * decay + consumed;
        self.produced = self.produced * decay + produced;
        self.seconds = self.seconds * decay + seconds;
    }

    /// Returns `None` until the commit has advanced.
    pub fn compute_consume_rate(&self) -> Option<f64> {
        (self.consumed > 0.0 && self.seconds > 0.0).then(|| self.consumed / self.seconds)
    }

    pub fn compute_produce_rate(&self) -> Option<f64> {
        (self.seconds > 0.0).then(|| self.produced / self.seconds)
    }

    /// True if the owning member fetches and commits other partitions, but not this partition.
    pub fn is_skipped(&self) -> bool {
        self.skipped_fetches > MAX_SKIPPED_FETCHES
    }

    /// Keeps the stall timer at `wait_seconds`, or at its value when the pause began.
    pub fn pause_stall_timer(&mut self, wait_seconds: f64, now: Time) {
        let seconds = *self.paused_wait_seconds.get_or_insert(wait_seconds);
        self.deferred_at = Some(now - Duration::from_secs_f64(seconds));
    }
}

/// Returns the seconds until retention may delete `pending`, or `None` if the lag is steady or
/// draining. `throughput` is that of the partition's member, if it is consuming the partition.
pub fn estimate_retention_headroom(
    retention: Retention,
    log: &PartitionLog,
    pending: &PendingRecord,
    throughput: Option<Throughput>,
    now: Time,
) -> Option<f64> {
    if throughput.is_some_and(|throughput| throughput.lag_trend != LagTrend::Growing) {
        return None;
    }
    let age_growth_rate = throughput.map_or(1.0, Throughput::compute_age_growth_rate);
    let by_time = retention.by_time.map(|limit| {
        // The broker applies `retention.ms` to the uncorrected record timestamp.
        let delay = log.delay.get_delay_ms() as f64 / 1000.0;
        let timestamp_age = pending.next.timestamp.map(|timestamp| {
            now.as_seconds() - log.clock_offset.to_monotonic_time(timestamp).as_seconds()
        });
        (limit.as_secs_f64() - timestamp_age.unwrap_or(pending.age.seconds + delay)).max(0.0)
            / age_growth_rate
    });
    // A size limit deletes offsets at the rate at which they arrive.
    let by_size = log
        .get_deletion_rate()
        .zip(log.log_start)
        .filter(|&(rate, _)| retention.by_size && rate > 0.0)
        .map(|(rate, start)| (pending.next.offset - start) as f64 / (rate * age_growth_rate));
    by_time.into_iter().chain(by_size).reduce(f64::min)
}
