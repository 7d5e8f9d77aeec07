//! Estimates the age of the next record at a committed offset.

use std::time::Duration;

use super::delay::TIMESTAMP_TOLERANCE_MS;
use super::history::{Arrival, ArrivalInterval};
use super::partition::PartitionLog;
use super::probe_cache::NextRecord;
use super::validate_timestamp;
use crate::model::{Age, AgeMethod, Offset, Time, Timestamp};

const TIMESTAMP_TOLERANCE: Duration = Duration::from_millis(TIMESTAMP_TOLERANCE_MS as u64);

#[derive(Debug, Clone, Copy)]
pub struct PendingRecord {
    pub next: NextRecord,
    /// `None` if the offset predates the watermark history.
    pub interval: Option<ArrivalInterval>,
    pub age: Age,
}

/// An estimated arrival time and its bounds.
struct ArrivalEstimate {
    method: AgeMethod,
    at: Time,
    earliest: Option<Time>,
    latest: Time,
}

/// Returns the next record in `commit..high_watermark` and its age at `now`, if there is one.
pub fn find_pending_record(
    log: &PartitionLog,
    commit: Offset,
    high_watermark: Offset,
    now: Time,
) -> Option<PendingRecord> {
    let next = Some(
        log.probe_cache
            .find_next_record(log.clamp_to_log_start(commit)),
    )
    .filter(|next| next.offset < high_watermark)?;
    let (interval, estimate) = match log.history.find_arrival(next.offset) {
        Arrival::NotYet => return None,
        Arrival::Within(interval) => (
            Some(interval),
            estimate_age_within_interval(next, interval, log),
        ),
        Arrival::Before(first_seen) => (None, estimate_age_from_timestamp(next, first_seen, log)),
    };
    let age = Age {
        seconds: now.seconds_since(estimate.at),
        at_least: now.seconds_since(estimate.latest),
        at_most: estimate
            .earliest
            .map(|earliest| now.seconds_since(earliest)),
        method: estimate.method,
        // A transaction starts with a data record, never a control record.
        verified: next.is_fetched
            || log
                .transaction
                .find_transaction_at_offset(next.offset)
                .is_some(),
    };
    Some(PendingRecord {
        next,
        interval,
        age,
    })
}

fn shift_timestamp(log: &PartitionLog, timestamp: Timestamp, shift_ms: i64) -> Time {
    (log.clock_offset).to_monotonic_time(Timestamp(timestamp.0.saturating_add(shift_ms)))
}

/// `interval` bounds the arrival time. The timestamp refines it only if consistent with `interval`.
fn estimate_age_within_interval(
    next: NextRecord,
    interval: ArrivalInterval,
    log: &PartitionLog,
) -> ArrivalEstimate {
    let is_within_interval = |time: &Time| {
        (interval.earliest - TIMESTAMP_TOLERANCE..=interval.latest + TIMESTAMP_TOLERANCE)
            .contains(time)
    };
    let shifts = [0, log.delay.get_delay_ms()];
    let timestamp_arrival = next.timestamp.and_then(|timestamp| {
        shifts
            .into_iter()
            .map(|shift_ms| shift_timestamp(log, timestamp, shift_ms))
            .find(is_within_interval)
    });
    ArrivalEstimate {
        method: if timestamp_arrival.is_some() {
            AgeMethod::ObservedRecord
        } else {
            AgeMethod::Observed
        },
        at: timestamp_arrival
            .unwrap_or_else(|| interval.interpolate_arrival(next.offset))
            .min(interval.latest)
            .max(interval.earliest),
        earliest: Some(interval.earliest),
        latest: interval.latest,
    }
}

/// Estimates the arrival of a record that already existed at `first_seen`. Its timestamp is ignored
/// if it implies a later arrival.
fn estimate_age_from_timestamp(
    next: NextRecord,
    first_seen: Time,
    log: &PartitionLog,
) -> ArrivalEstimate {
    let error_ms = i64::from(next.max_error_ms);
    let max_arrival = first_seen + TIMESTAMP_TOLERANCE + Duration::from_millis(error_ms as u64);
    let estimate_with_delay = |timestamp: Timestamp| {
        let delay = log
            .delay
            .get_delay()
            .filter(|delay| shift_timestamp(log, timestamp, delay.min_ms) <= max_arrival)?;
        let at = validate_timestamp(
            Timestamp(timestamp.0.saturating_add(delay.estimate_delay_ms())),
            log.clock_offset,
        )?
        .min(first_seen);
        Some(ArrivalEstimate {
            method: AgeMethod::Record,
            at,
            earliest: Some(
                shift_timestamp(log, timestamp, delay.min_ms.saturating_sub(error_ms)).min(at),
            ),
            latest: shift_timestamp(log, timestamp, delay.max_ms.saturating_add(error_ms))
                .max(at)
                .min(first_seen),
        })
    };
    let estimate_without_delay = |timestamp| {
        let at = validate_timestamp(timestamp, log.clock_offset)
            .filter(|&at| at <= max_arrival)?
            .min(first_seen);
        Some(ArrivalEstimate {
            method: AgeMethod::Provisional,
            at,
            earliest: None,
            latest: first_seen,
        })
    };
    let estimate = next.timestamp.and_then(|timestamp| {
        estimate_with_delay(timestamp).or_else(|| estimate_without_delay(timestamp))
    });
    estimate.unwrap_or(ArrivalEstimate {
        method: AgeMethod::LowerBound,
        at: first_seen,
        earliest: None,
        latest: first_seen,
    })
}
