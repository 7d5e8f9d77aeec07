//! The state of one partition's log, shared by every group that consumes it.

use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use super::delay::{DelayEstimator, ProducerDelay};
use super::history::{Arrival, WatermarkHistory};
use super::probe_cache::ProbeCache;
use super::recent_rate::RecentRate;
use super::transaction::TransactionCache;
use crate::analysis::{MAX_FAILED_POLLS, PollTiming};
use crate::model::{
    BrokerId, ClockOffset, HighWatermarkSample, OLD_READ_AHEAD_RECORDS, Offset, PartitionMetadata,
    PartitionSnapshot, ProbeOutcome, READ_AHEAD_RECORDS, Reason, RecordRun, Replicas, Time,
    Timestamp, Transaction,
};

/// The number of calibrations after which a non-zero delay is measured only once per window.
const MAX_INITIAL_CALIBRATIONS: u8 = 5;

/// The advance of the log start offset since its first observed increase.
#[derive(Debug, Clone, Copy)]
struct DeletionRate {
    since: Time,
    first_log_start: Offset,
    offsets_per_second: f64,
}

#[derive(Debug, Default)]
pub struct PartitionLog {
    pub history: WatermarkHistory,
    pub probe_cache: ProbeCache,
    pub transaction: TransactionCache,
    pub delay: DelayEstimator,
    /// Converts record timestamps, which are cached unconverted.
    pub clock_offset: ClockOffset,
    /// True if a probe found a control record, an aborted record or a compacted offset. `None`
    /// while every probe has returned only a single record.
    pub has_holes: Option<bool>,
    pub leader: Option<BrokerId>,
    pub(super) replicas: Replicas,
    /// The most recently fetched log start offset, which may be below the current one.
    pub log_start: Option<Offset>,
    deletion: Option<Box<DeletionRate>>,
    /// The produce rate in offsets per second, as a moving average over about one window.
    pub rate: Option<f64>,
    recent_rate: Option<RecentRate>,
    last_sampled_at: Option<Time>,
    /// The leader epoch of the latest high watermark.
    leader_epoch: Option<i32>,
    /// The reason why the latest poll has no high watermark.
    pub failure: Option<Reason>,
    failed_polls: u8,
    /// The reason and time of the latest probe's failure.
    probe_error: Option<(Reason, Time)>,
    /// The time of the latest delay calibration, and the calibration count.
    calibration: Option<(Time, u8)>,
}

/// The offset ranges of the history and the probe cache that a partition's groups still need.
pub struct RetainedRanges {
    pub from: Offset,
    pub precise_from: Offset,
    pub probe_ranges: Vec<RangeInclusive<Offset>>,
}

impl Default for RetainedRanges {
    fn default() -> Self {
        Self {
            from: Offset(i64::MAX),
            precise_from: Offset(i64::MAX),
            probe_ranges: Vec::new(),
        }
    }
}

impl PartitionLog {
    /// Creates the log of a partition that did not exist at `time`, so every arrival is observed.
    pub fn new_created_after(time: Time) -> Self {
        let mut log = Self {
            last_sampled_at: Some(time),
            ..Self::default()
        };
        log.history.add_sample(HighWatermarkSample {
            offset: Offset(0),
            requested_at: time,
            received_at: time,
            leader_epoch: None,
        });
        log
    }

    /// Returns the number of offsets appended since the previous sample.
    pub fn apply_metadata(&mut self, metadata: &PartitionMetadata, timing: PollTiming) -> i64 {
        (self.leader, self.replicas) = (metadata.leader, metadata.replicas);
        let sample = match metadata.high_watermark {
            Ok(sample) => sample,
            Err(reason) => {
                self.record_poll_failure(reason);
                return 0;
            }
        };
        let appended = self
            .history
            .get_high_watermark()
            .map_or(0, |previous| sample.offset - previous);
        if appended < 0 {
            // A former leader can return a stale high watermark once. A second occurrence indicates
            // a truncation that no leader epoch revealed.
            if self.failure != Some(Reason::OutOfRange) {
                self.record_poll_failure(Reason::OutOfRange);
                return 0;
            }
            self.clear_cached_offsets();
        }
        (self.failure, self.failed_polls) = (None, 0);
        if appended == 0 {
            self.delay.record_idle_poll();
        }
        self.history.add_sample(sample);
        self.leader_epoch = self.leader_epoch.max(sample.leader_epoch);
        if let Some(elapsed) = self
            .last_sampled_at
            .map(|last| sample.requested_at.seconds_since(last))
            .filter(|&seconds| seconds > 0.0)
        {
            let (latest, weight) = (
                appended.max(0) as f64 / elapsed,
                (elapsed / timing.window.as_secs_f64()).min(1.0),
            );
            self.rate = Some(
                self.rate
                    .map_or(latest, |rate| rate + (latest - rate) * weight),
            );
            match &mut self.recent_rate {
                Some(rate) => rate.record_poll(latest, elapsed, timing.window.as_secs_f64()),
                None => self.recent_rate = Some(RecentRate::new(latest)),
            }
        }
        self.last_sampled_at = Some(sample.requested_at);
        if let Some(start) = metadata.log_start {
            if self.log_start.is_some_and(|previous| start > previous) {
                let (since, first_log_start) = self
                    .deletion
                    .as_ref()
                    .map_or((sample.requested_at, start), |deletion| {
                        (deletion.since, deletion.first_log_start)
                    });
                let elapsed = sample.requested_at.seconds_since(since);
                // Until measured, assume that deletion equals the produce rate, as at
                // `retention.bytes`.
                let rate = if elapsed > 0.0 {
                    (start - first_log_start) as f64 / elapsed
                } else {
                    self.rate.unwrap_or(0.0)
                };
                self.deletion = Some(Box::new(DeletionRate {
                    since,
                    first_log_start,
                    offsets_per_second: rate,
                }));
            }
            self.log_start = Some(start);
        }
        appended.max(0)
    }

    /// Returns the leader epoch of the latest high watermark, if `sample` has a later one.
    pub fn find_ended_epoch(&self, sample: HighWatermarkSample) -> Option<i32> {
        (self.leader_epoch).filter(|&epoch| sample.leader_epoch > Some(epoch))
    }

    /// Applies the offset at which the epoch from `find_ended_epoch` ends in the leader's log.
    /// Returns the offsets that were below the high watermark and are lost.
    pub fn apply_epoch_end(&mut self, end: Offset) -> Option<Range<Offset>> {
        self.leader_epoch = None;
        let lost = end..self.history.get_high_watermark().filter(|&old| end < old)?;
        let sampled_at = self.last_sampled_at?;
        self.history.add_sample(HighWatermarkSample {
            offset: end,
            requested_at: sampled_at,
            received_at: sampled_at,
            leader_epoch: None,
        });
        self.clear_cached_offsets();
        Some(lost)
    }

    fn clear_cached_offsets(&mut self) {
        (self.probe_cache, self.transaction) = Default::default();
        (self.log_start, self.deletion) = (None, None);
    }

    /// `describe_at` is the field of the query that returned `transaction`.
    pub fn set_transaction(
        &mut self,
        transaction: Option<Transaction>,
        describe_at: Option<Offset>,
        now: Time,
    ) {
        let is_same_transaction = self.transaction.update(transaction, describe_at, now);
        // Once a transaction ends, its records may have been aborted.
        self.probe_cache.uncommitted_records.retain(|&offset, _| {
            is_same_transaction
                || self
                    .transaction
                    .find_transaction_at_offset(offset)
                    .is_some()
        });
    }

    pub fn set_clock_offset(&mut self, offset: ClockOffset) {
        self.delay.apply_clock_step(self.clock_offset, offset);
        self.clock_offset = offset;
    }

    pub fn record_poll_failure(&mut self, reason: Reason) {
        (self.failure, self.failed_polls) = (Some(reason), self.failed_polls.saturating_add(1));
    }

    /// Returns the high watermark from the latest poll.
    pub fn get_current_high_watermark(&self) -> Result<Offset, Reason> {
        self.failure.map_or(
            self.history.get_high_watermark().ok_or(Reason::Pending),
            Err,
        )
    }

    pub fn is_stale(&self) -> bool {
        self.failed_polls >= MAX_FAILED_POLLS || self.history.get_high_watermark().is_none()
    }

    /// Returns the offset at which a consumer with `commit` would resume.
    pub fn clamp_to_log_start(&self, commit: Offset) -> Offset {
        self.log_start.map_or(commit, |start| start.max(commit))
    }

    /// Returns the expected produce rate, in offsets per second. Unlike `rate`, it follows a step.
    pub fn estimate_arrival_rate(&self) -> Option<f64> {
        Some(self.recent_rate?.select_rate(self.rate?))
    }

    /// Returns the observed rate of the log start offset, in offsets per second.
    pub fn get_deletion_rate(&self) -> Option<f64> {
        self.deletion
            .as_ref()
            .map(|deletion| deletion.offsets_per_second)
            .filter(|&rate| rate > 0.0)
    }

    /// Applies `outcome`, and returns the producer delay measured from its records.
    pub fn apply_probe(
        &mut self,
        from: Offset,
        outcome: &ProbeOutcome,
        now: Time,
    ) -> Option<ProducerDelay> {
        if !matches!(
            outcome,
            ProbeOutcome::Failed(Reason::OverBudget | Reason::Pending)
        ) && matches!(self.history.find_arrival(from), Arrival::Within(_))
        {
            self.calibration = Some((
                now,
                self.calibration
                    .map_or(1, |(_, count)| count.saturating_add(1)),
            ));
        }
        if let ProbeOutcome::Failed(reason) = *outcome {
            self.probe_error = Some((reason, now));
            return None;
        }
        self.probe_error = None;
        self.probe_cache.apply_probe(from, outcome);
        let is_single_record = matches!(outcome, ProbeOutcome::Records(runs) if runs.len() == 1 && runs[0].get_end() - runs[0].first == 1)
            || matches!(outcome, ProbeOutcome::Blocked(..));
        self.has_holes = self.has_holes.max(
            Some(self.probe_cache.has_holes()).filter(|&has_holes| has_holes || !is_single_record),
        );
        let ProbeOutcome::Records(runs) = outcome else {
            return None;
        };
        let records = runs.iter().flat_map(RecordRun::iter_endpoints);
        if let Arrival::Within(interval) = self.history.find_arrival(from) {
            self.delay.check_arrival_pace(records.clone(), interval);
        }
        self.measure_delay(records)
    }

    /// Returns the last offset whose cached record an advancing commit at `offset` may need.
    pub fn find_read_ahead_end(&self, offset: Offset) -> Offset {
        let end = offset + READ_AHEAD_RECORDS as i64;
        let max_end = offset + OLD_READ_AHEAD_RECORDS as i64;
        (self.history.get_first_offset())
            .map_or(end, |first_observed| first_observed.clamp(end, max_end))
    }

    /// Returns the producer delay measured from those `records` whose arrival was observed.
    pub fn measure_delay(
        &mut self,
        records: impl IntoIterator<Item = (Offset, Option<Timestamp>)>,
    ) -> Option<ProducerDelay> {
        let delays = records.into_iter().filter_map(|(offset, timestamp)| {
            let Arrival::Within(interval) = self.history.find_arrival(offset) else {
                return None;
            };
            Some((self.delay).add_record(offset, timestamp?, interval, self.clock_offset))
        });
        delays.reduce(ProducerDelay::merge_with)
    }

    pub fn get_probe_error(&self) -> Option<Reason> {
        self.probe_error.map(|(reason, _)| reason)
    }

    /// A denied fetch is retried only once per window, because the broker logs each denial.
    pub fn can_probe(&self, now: Time, timing: PollTiming) -> bool {
        self.failure.is_none()
            && self
                .probe_error
                .is_none_or(|(reason, at)| reason != Reason::Denied || now - at >= timing.window)
    }

    /// Returns the offset to probe to measure the producer delay, if a calibration is due.
    pub fn plan_calibration(&self, now: Time, timing: PollTiming) -> Option<Offset> {
        if self.delay.is_final() {
            return None;
        }
        let is_due = self.calibration.is_none_or(|(at, count)| {
            let min_interval = if count < MAX_INITIAL_CALIBRATIONS {
                Duration::ZERO
            } else {
                timing.window
            };
            self.history.get_last_change_time() > Some(at) && now - at >= min_interval
        });
        self.history
            .find_calibration_offset()
            .filter(|_| is_due)
            .map(|offset| self.clamp_to_log_start(offset))
    }

    pub fn evict_unused_entries(&mut self, ranges: RetainedRanges, now: Time) {
        self.history
            .compact_points(ranges.from, ranges.precise_from, now);
        if !self.probe_cache.is_empty() {
            self.probe_cache.retain_ranges(ranges.probe_ranges);
        }
    }

    pub fn build_snapshot(&self) -> PartitionSnapshot {
        let is_fresh = !self.is_stale();
        PartitionSnapshot {
            leader: self.leader,
            replicas: self.replicas,
            log_start: self.log_start.filter(|_| is_fresh),
            high_watermark: self.history.get_high_watermark().filter(|_| is_fresh),
        }
    }
}
