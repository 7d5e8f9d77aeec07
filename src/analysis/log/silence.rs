//! Tracks the time since a topic's last append.

use std::collections::BTreeMap;
use std::time::Duration;

use super::partition::PartitionLog;
use crate::model::{ClockOffset, Offset, Partition, ProbeOutcome, RecordRun, Time, Timestamp};

/// The state of the search for a partition's last record from before monitoring started.
#[derive(Debug, Clone, Copy)]
enum LastRecord {
    /// The next offset to probe. The offsets already probed are control records or aborted.
    Before(Offset),
    Fetched(Option<Timestamp>),
}

#[derive(Debug)]
pub struct SilenceTracker {
    observed_since: Time,
    last_append: Option<Time>,
    last_records: BTreeMap<Partition, LastRecord>,
}

impl SilenceTracker {
    pub fn new(now: Time) -> Self {
        Self {
            observed_since: now,
            last_append: None,
            last_records: BTreeMap::new(),
        }
    }

    pub fn record_append(&mut self, at: Time) {
        (self.last_append, self.last_records) = (Some(at), BTreeMap::new());
    }

    /// Returns the offset to probe for the last record's timestamp, until an append is observed.
    pub fn plan_probe(&self, partition: Partition, log: &PartitionLog) -> Option<Offset> {
        let high_watermark = log
            .history
            .get_high_watermark()
            .filter(|_| self.last_append.is_none())?;
        let offset = match self.last_records.get(&partition) {
            None => high_watermark + -1,
            Some(&LastRecord::Before(offset)) => offset,
            Some(LastRecord::Fetched(_)) => return None,
        };
        Some(log.clamp_to_log_start(offset.max(Offset(0))))
            .filter(|&offset| offset < high_watermark)
    }

    pub fn apply_probe(
        &mut self,
        partition: Partition,
        log: &PartitionLog,
        from: Offset,
        outcome: &ProbeOutcome,
    ) {
        if self.plan_probe(partition, log) != Some(from) {
            return;
        }
        let last_record = match *outcome {
            ProbeOutcome::Records(ref runs) => {
                LastRecord::Fetched(runs.iter().filter_map(RecordRun::get_last_timestamp).max())
            }
            ProbeOutcome::Blocked(_, timestamp) => LastRecord::Fetched(timestamp),
            ProbeOutcome::Drained(high_watermark) if from > log.clamp_to_log_start(Offset(0)) => {
                LastRecord::Before(from + (from - high_watermark))
            }
            ProbeOutcome::Drained(_) => LastRecord::Fetched(None),
            ProbeOutcome::Failed(_) => return,
        };
        self.last_records.insert(partition, last_record);
    }

    /// Returns the seconds since the last append, or since `observed_since` if its time is unknown.
    /// A mirrored topic has old timestamps even when active, so a result above `limit` requires an
    /// observed idle time of `limit` or `window`, whichever is shorter.
    pub fn compute_silence_seconds(
        &self,
        logs: &[PartitionLog],
        limit: Duration,
        window: Duration,
        now: Time,
        clock_offset: ClockOffset,
    ) -> Option<f64> {
        if logs.iter().any(PartitionLog::is_stale) {
            return None;
        }
        if let Some(last_append) = self.last_append {
            return Some(now.seconds_since(last_append));
        }
        let is_search_complete = (0..)
            .map(Partition)
            .zip(logs)
            .all(|(partition, log)| self.plan_probe(partition, log).is_none());
        let timestamps = self
            .last_records
            .values()
            .map(|last_record| match *last_record {
                LastRecord::Fetched(timestamp) => timestamp
                    .and_then(|timestamp| super::validate_timestamp(timestamp, clock_offset)),
                LastRecord::Before(_) => None,
            });
        let latest_time = timestamps
            .reduce(|a, b| Some(a?.max(b?)))
            .flatten()
            .filter(|_| is_search_complete);
        let silence = now
            - latest_time.map_or(self.observed_since, |latest_time| {
                latest_time.min(self.observed_since)
            });
        let is_reliable = silence <= limit || now - self.observed_since >= limit.min(window);
        (is_reliable && !silence.is_zero()).then_some(silence.as_secs_f64())
    }
}
