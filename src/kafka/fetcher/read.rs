//! One read of a few records, which may take several fetches.

use std::ops::Range;

use super::batch_sizes::DEFAULT_BATCH_BYTES;
use super::cursor::Cursor;
use crate::kafka::records::{BatchList, RecordReader};
use crate::model::{LogPosition, ORDER_CHECK_RECORDS, Offset, Reason, RecordSummary};

/// A fetch has this size for each expected record, up to `MAX_READ_AHEAD_BYTES`, or else the size
/// of one batch if that is larger.
const BYTES_PER_RECORD: u64 = 1 << 10;
pub const MAX_READ_AHEAD_BYTES: u64 = 16 << 10;
/// After an empty response the fetch size is multiplied by this factor, up to `MAX_GROWN_BYTES`.
const GROWTH_FACTOR: u64 = 4;
/// The limit on the size of a fetch for successors.
const MAX_SUCCESSOR_BYTES: u64 = 32 << 10;
const MAX_GROWN_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy)]
pub struct ReadRequest<'a> {
    pub position: &'a LogPosition,
    pub max_records: usize,
    /// The number of records that determines the size of a fetch.
    pub expected_records: usize,
    /// True to fetch once more if the first response with a record has fewer than
    /// `ORDER_CHECK_RECORDS`. The successors show whether its timestamp is an outlier.
    pub needs_successors: bool,
    /// If committed records end below this offset, the first uncommitted record is read instead.
    pub high_watermark: Option<Offset>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum FetchOutcome {
    /// At least one committed record was read.
    Records,
    /// One record at or above the last stable offset was read.
    UncommittedRecord,
    /// No record was read, and none is deliverable below this offset.
    Eof(Offset),
    Failed(Reason),
}

pub struct Read<'a> {
    pub request: ReadRequest<'a>,
    pub cursor: Cursor,
    pub is_read_committed: bool,
    /// True if the read needs a request of its own, with the long wait: its batch is very large or
    /// in tiered storage.
    pub is_retry: bool,
    pub is_finished: bool,
    /// The number of records read so far. If it is not 0, the next fetch is for successors.
    pub record_count: u32,
    /// The minimum fetch size, after empty responses.
    pub grown_bytes: u64,
}

impl<'a> Read<'a> {
    pub fn new(request: ReadRequest<'a>, cursor: Cursor) -> Self {
        Self {
            request,
            cursor,
            is_read_committed: true,
            is_retry: false,
            is_finished: false,
            record_count: 0,
            grown_bytes: 0,
        }
    }

    pub fn get_max_records(&self) -> usize {
        match self.is_read_committed {
            true => self.request.max_records - self.record_count as usize,
            false => 1,
        }
    }

    /// Returns the expected size of the next fetch, where one batch needs `batch_bytes`.
    /// `scan_bytes` is the budget for long scans.
    pub fn estimate_bytes(&self, batch_bytes: u64, scan_bytes: u64) -> u64 {
        let record_count = self.request.expected_records.min(self.get_max_records());
        let min_bytes = MAX_READ_AHEAD_BYTES.min(record_count as u64 * BYTES_PER_RECORD);
        let batch_bytes = match self.record_count {
            0 => batch_bytes,
            _ => MAX_SUCCESSOR_BYTES.min(2 * batch_bytes),
        };
        (batch_bytes.max(min_bytes)).max(self.cursor.get_min_fetch_bytes().min(scan_bytes))
    }

    /// Continues after `record_count` records if their successors are needed, and small enough.
    /// `remaining` are the committed offsets after those records. Returns false if the read is
    /// complete.
    pub fn continue_for_successors(
        &mut self,
        record_count: usize,
        remaining: Range<Offset>,
        batch_bytes: u64,
    ) -> bool {
        let continues = self.request.needs_successors
            && self.record_count == 0
            && record_count < ORDER_CHECK_RECORDS
            && !remaining.is_empty()
            && batch_bytes <= MAX_SUCCESSOR_BYTES;
        if continues {
            (self.record_count, self.cursor) = (record_count as u32, Cursor::new(remaining.start));
        }
        continues
    }

    /// Handles a fetch of `fetch_bytes` that returned no batch, although one exists. The first
    /// partition of a request has no size limit.
    pub fn apply_empty_response(&mut self, fetch_bytes: u64, is_first: bool) {
        self.grown_bytes =
            (fetch_bytes * GROWTH_FACTOR).clamp(DEFAULT_BATCH_BYTES, MAX_GROWN_BYTES);
        if is_first || fetch_bytes >= MAX_GROWN_BYTES {
            (self.is_retry, self.grown_bytes) = (true, 0);
        }
    }

    /// Passes the batches from the cursor onwards to `reader`, and advances the cursor until the
    /// first record. Fails only if `reader` got no record.
    pub fn read_batches(
        &mut self,
        list: &BatchList,
        end_offset: Offset,
        reader: &mut RecordReader<impl FnMut(RecordSummary, Option<&[u8]>)>,
    ) -> anyhow::Result<()> {
        let first_index = (list.batches).partition_point(|it| it.end_offset <= self.cursor.offset);
        for batch in &list.batches[first_index..] {
            let result = reader.read_batch(batch);
            if reader.record_count == 0 {
                result?;
                self.cursor.skip_batch(batch, end_offset);
            } else if result.is_err() || reader.is_complete() {
                break;
            }
        }
        anyhow::ensure!(
            reader.record_count > 0 || !list.is_corrupt,
            "invalid batch header or checksum"
        );
        Ok(())
    }

    /// Returns the outcome of a read that has reached the end of what its isolation level can
    /// fetch, or `None` if it continues with uncommitted records.
    pub fn apply_end_of_log(&mut self) -> Option<FetchOutcome> {
        let offset = self.cursor.offset;
        if self.record_count > 0 || self.request.high_watermark <= Some(offset) {
            Some(FetchOutcome::Eof(offset))
        } else if self.is_read_committed {
            (self.is_read_committed, self.cursor) = (false, Cursor::new(offset));
            None
        } else {
            // The log is shorter than it was when the read was planned.
            Some(FetchOutcome::Failed(Reason::OutOfRange))
        }
    }
}
