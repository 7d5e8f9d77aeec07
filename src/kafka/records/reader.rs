//! Reads records from consecutive batches, decompressing as little as possible.

use std::io::BufRead;

use anyhow::ensure;

use super::batch::Batch;
use super::compression::open_decoder;
use super::stream::RecordStream;
use crate::model::{Offset, Partition, RecordSummary, Timestamp};

/// The limit on the bytes that one reader decompresses to reach its first record.
pub const MAX_DECOMPRESSED_BYTES: u64 = 128 << 20;
/// The limit on the bytes that it decompresses for further records.
const MAX_READ_AHEAD_BYTES: u64 = 2 << 20;
const MAX_KEY_BYTES: usize = 1 << 20;
/// A larger payload is skipped, even with `RecordDetail::Payloads`.
const MAX_PAYLOAD_BYTES: usize = 256 << 10;

/// If a compressed batch's newest timestamp is at most this much after its first, the first is used
/// for all of its records.
const MAX_TIMESTAMP_SPREAD_MS: i64 = 100;

/// The fields to read. Each variant includes the previous ones.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum RecordDetail {
    /// The offset and the timestamp.
    Timestamps,
    /// The key and the payload's length.
    Keys,
    Payloads,
}

pub struct RecordReader<F> {
    partition: Partition,
    detail: RecordDetail,
    /// Records below this offset are skipped.
    pub next_offset: Offset,
    max_records: usize,
    /// The number of calls of `on_record`.
    pub record_count: usize,
    pub decompressed_bytes: u64,
    /// The limit on `decompressed_bytes`.
    max_position: u64,
    key: Vec<u8>,
    payload: Vec<u8>,
    on_record: F,
}

impl<F: FnMut(RecordSummary, Option<&[u8]>)> RecordReader<F> {
    /// `on_record` gets up to `max_records` records at or after `offset`, in order, each with its
    /// payload if that was read.
    pub fn new(
        (partition, offset): (Partition, Offset),
        detail: RecordDetail,
        max_records: usize,
        on_record: F,
    ) -> Self {
        Self {
            partition,
            detail,
            next_offset: offset,
            max_records,
            record_count: 0,
            decompressed_bytes: 0,
            max_position: MAX_DECOMPRESSED_BYTES,
            key: Vec::new(),
            payload: Vec::new(),
            on_record,
        }
    }

    pub fn is_complete(&self) -> bool {
        self.record_count >= self.max_records
    }

    /// Fails if `batch` is invalid or exceeds a limit. The records before the error are valid.
    pub fn read_batch(&mut self, batch: &Batch) -> anyhow::Result<()> {
        let is_compressed = batch.get_codec() != 0;
        if is_compressed && self.detail == RecordDetail::Timestamps {
            self.read_header(batch);
        }
        if !batch.is_deliverable || self.next_offset >= batch.end_offset || self.is_complete() {
            return Ok(());
        }
        let base_offset = match batch.magic {
            2 => batch.first_offset,
            1 if is_compressed => {
                Offset((batch.first_offset - self.find_last_offset(batch)?).max(0))
            }
            _ => Offset(0),
        };
        if !is_compressed {
            let mut stream = RecordStream::new(batch.body, batch, self.decompressed_bytes);
            return self.read_records(&mut stream, batch, base_offset);
        }
        let decoder = open_decoder(batch.get_codec(), batch.body)?;
        let mut stream = RecordStream::new(decoder, batch, self.decompressed_bytes);
        let result = self.read_records(&mut stream, batch, base_offset);
        self.decompressed_bytes = stream.position;
        result
    }

    /// Emits the records whose timestamps the header of `batch` determines.
    fn read_header(&mut self, batch: &Batch) {
        let Some(timestamp) = batch.get_first_timestamp().filter(|_| batch.is_deliverable) else {
            return;
        };
        let end_offset = match batch.max_timestamp.saturating_sub(timestamp) {
            // The header has no minimum, so the newest timestamp may be an outlier before older ones.
            0 if self.max_records > 1 && batch.get_append_timestamp().is_none() => {
                batch.first_offset + 1
            }
            0..=MAX_TIMESTAMP_SPREAD_MS => batch.end_offset,
            _ => batch.first_offset + 1,
        };
        let offsets = self.next_offset.max(batch.first_offset).0..end_offset.0;
        for offset in offsets.take(self.max_records - self.record_count) {
            let position = self.decompressed_bytes;
            self.emit_record(Offset(offset), timestamp, [None; 2], position);
        }
    }

    /// Returns the relative offset of the last message in a compressed message with magic 1.
    fn find_last_offset(&mut self, batch: &Batch) -> anyhow::Result<Offset> {
        let decoder = open_decoder(batch.get_codec(), batch.body)?;
        let mut stream = RecordStream::new(decoder, batch, self.decompressed_bytes);
        let mut last_offset = Offset(0);
        while let Some(prefix) = stream.read_prefix()? {
            stream.skip_to_position(prefix.end_position, self.max_position)?;
            (last_offset, self.decompressed_bytes) = (Offset(prefix.offset), stream.position);
        }
        Ok(last_offset)
    }

    fn read_records(
        &mut self,
        stream: &mut RecordStream<impl BufRead>,
        batch: &Batch,
        base_offset: Offset,
    ) -> anyhow::Result<()> {
        let mut end_position = stream.position;
        for _ in 0..batch.record_count {
            stream.skip_to_position(end_position, self.max_position)?;
            let Some(prefix) = stream.read_prefix()? else {
                break;
            };
            end_position = prefix.end_position;
            let offset = base_offset + prefix.offset;
            ensure!(
                offset < batch.end_offset,
                "record offset {offset} is outside its batch"
            );
            if offset >= self.next_offset {
                let lengths = self.read_fields(stream, end_position)?;
                self.emit_record(offset, prefix.timestamp, lengths, stream.position);
            }
            if self.is_complete() || self.next_offset == batch.end_offset {
                break;
            }
        }
        Ok(())
    }

    /// Fills `key` and `payload` as `detail` requires, and returns the lengths of both fields.
    fn read_fields(
        &mut self,
        stream: &mut RecordStream<impl BufRead>,
        end_position: u64,
    ) -> anyhow::Result<[Option<usize>; 2]> {
        if self.detail == RecordDetail::Timestamps {
            return Ok([None; 2]);
        }
        let key_length = stream.read_length(end_position)?;
        ensure!(
            key_length <= Some(MAX_KEY_BYTES),
            "a key exceeds {MAX_KEY_BYTES} bytes"
        );
        stream.read_bytes(key_length.unwrap_or(0), &mut self.key)?;
        let payload_length = stream.read_length(end_position)?;
        if let Some(length) = payload_length.filter(|&length| self.keeps_payload(length)) {
            stream.read_bytes(length, &mut self.payload)?;
        }
        Ok([key_length, payload_length])
    }

    fn keeps_payload(&self, length: usize) -> bool {
        self.detail == RecordDetail::Payloads && length <= MAX_PAYLOAD_BYTES
    }

    fn emit_record(
        &mut self,
        offset: Offset,
        timestamp: i64,
        [key_length, payload_length]: [Option<usize>; 2],
        position: u64,
    ) {
        let summary = RecordSummary {
            partition: self.partition,
            offset,
            timestamp: (timestamp >= 0).then_some(Timestamp(timestamp)),
            key: key_length.map(|_| &self.key[..]),
            payload_length,
        };
        let has_payload = payload_length.is_some_and(|length| self.keeps_payload(length));
        (self.on_record)(summary, has_payload.then_some(&self.payload[..]));
        (self.next_offset, self.record_count) = (offset + 1, self.record_count + 1);
        self.max_position = self.max_position.min(position + MAX_READ_AHEAD_BYTES);
    }
}
