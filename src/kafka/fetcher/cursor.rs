//! The position of a search for the next deliverable record.
//!
//! A response lists where aborted transactions start, but not where they end, and other producers'
//! records may be interleaved with them. The cursor skips only offsets that it has read, or that
//! lie between two batches of one aborted [`SequenceRun`]. It finds the end of a run by exponential
//! and then binary search.

use crate::kafka::records::{Batch, SequenceRun};
use crate::model::Offset;

/// A search that has fetched more undeliverable bytes than this is a long scan.
const LONG_SCAN_BYTES: u64 = 64 << 10;
const MAX_SCAN_FETCH_BYTES: u64 = 512 << 10;
/// A shorter run is read sequentially, since a jump past its end wastes a fetch.
const MIN_RUN_BATCHES: i64 = 4;
/// The maximum jump, as a multiple of the known length of the run.
const JUMP_FACTOR: i64 = 3;

#[derive(Debug, Clone, Copy)]
struct AbortedRun {
    id: SequenceRun,
    first_offset: Offset,
    /// The run ends at or before this offset.
    max_end_offset: Offset,
    /// The number of offsets in the run's latest batch.
    batch_length: i64,
}

#[derive(Debug, Clone, Copy)]
pub struct Cursor {
    /// No record is deliverable from the start of the search up to this offset.
    pub offset: Offset,
    /// The bytes fetched without finding a record.
    pub skipped_bytes: u64,
    /// The aborted run that includes the offset before `offset`.
    run: Option<AbortedRun>,
}

impl Cursor {
    pub fn new(offset: Offset) -> Self {
        Self {
            offset,
            skipped_bytes: 0,
            run: None,
        }
    }

    pub fn is_long_scan(&self) -> bool {
        self.skipped_bytes > LONG_SCAN_BYTES
    }

    /// Returns `offset`, or a higher offset that may be in the same aborted run.
    pub fn get_fetch_offset(&self) -> Offset {
        let jump = self.run.map_or(0, |run| {
            let length = self.offset - run.first_offset;
            let remaining = run.max_end_offset - self.offset;
            if length >= MIN_RUN_BATCHES * run.batch_length && remaining > run.batch_length {
                length.saturating_mul(JUMP_FACTOR).min(remaining / 2)
            } else {
                0
            }
        });
        self.offset + jump
    }

    /// Sequential fetches double in size. A jump needs only one batch.
    pub fn get_min_fetch_bytes(&self) -> u64 {
        if self.get_fetch_offset() == self.offset {
            self.skipped_bytes.min(MAX_SCAN_FETCH_BYTES)
        } else {
            0
        }
    }

    /// Applies the `first_batch` of a fetch at `fetch_offset`. Returns true if the response
    /// continues the search, and false if offsets before it remain to be read.
    pub fn apply_jump(&mut self, fetch_offset: Offset, first_batch: &Batch) -> bool {
        let start_offset = fetch_offset.min(first_batch.first_offset);
        match &mut self.run {
            Some(run) if start_offset > self.offset && first_batch.aborted_run != Some(run.id) => {
                run.max_end_offset = start_offset;
                self.skipped_bytes += first_batch.size as u64;
                false
            }
            _ => true,
        }
    }

    /// Advances past `batch`, which has no deliverable record at or after `offset`. `end_offset` is
    /// the last stable offset.
    pub fn skip_batch(&mut self, batch: &Batch, end_offset: Offset) {
        self.run = batch.aborted_run.map(|id| {
            let previous = self.run.filter(|run| run.id == id);
            AbortedRun {
                id,
                first_offset: previous.map_or(batch.first_offset, |run| run.first_offset),
                max_end_offset: previous.map_or(end_offset, |run| run.max_end_offset),
                batch_length: batch.end_offset - batch.first_offset,
            }
        });
        self.offset = batch.end_offset;
        self.skipped_bytes += batch.size as u64;
    }
}
