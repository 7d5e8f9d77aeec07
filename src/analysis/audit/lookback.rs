//! Counts the records from before start-up that were consumed or skipped.

use std::time::Duration;

use super::cursor::PartitionCursor;
use crate::model::{Record, Time};

/// The approximate size of a record in a batch, excluding key and payload.
const RECORD_OVERHEAD_BYTES: u64 = 12;

#[derive(Default)]
pub struct LookbackState {
    pub record_count: u64,
    pub byte_count: u64,
    /// The number of skipped offsets at or after `PartitionCursor::recent_start`.
    pub skipped_recent_count: u64,
    pub skipped_at: Time,
}

impl LookbackState {
    #[inline]
    pub fn add_record(&mut self, record: &Record) {
        let bytes = record.key.map_or(0, <[u8]>::len) + record.payload.map_or(0, <[u8]>::len);
        self.record_count += 1;
        self.byte_count += bytes as u64 + RECORD_OVERHEAD_BYTES;
    }

    /// The ratio of the offsets of the last `gap_expiry` that were not skipped, if it is below 1.
    /// It assumes that the skipped records expire at a constant rate.
    pub fn compute_history_ratio(
        &self,
        cursors: &[PartitionCursor],
        gap_expiry: Duration,
        now: Time,
    ) -> Option<f64> {
        let unexpired_ratio = 1.0 - (now - self.skipped_at).div_duration_f64(gap_expiry);
        let unexpired_count = self.skipped_recent_count as f64 * unexpired_ratio;
        (unexpired_count > 0.0).then(|| {
            let recent_counts = cursors.iter().filter_map(|cursor| {
                Some(cursor.lookback_end.max(cursor.get_offset())? - cursor.recent_start?)
            });
            let retained_count =
                (recent_counts.sum::<i64>() - self.skipped_recent_count as i64).max(0) as f64;
            retained_count / (retained_count + unexpired_count)
        })
    }
}
