//! Splits fetched bytes into batches, and finds the deliverable ones from their headers.

use bytes::Buf;
use foldhash::HashSet;

use crate::model::Offset;

/// The offset and the length, which precede a batch in every format.
const PREFIX_SIZE: usize = 12;
const MAGIC_INDEX: usize = 16;

const CODEC_MASK: u16 = 0x07;
const LOG_APPEND_TIME_FLAG: u16 = 0x08;
const TRANSACTIONAL_FLAG: u16 = 0x10;
const CONTROL_FLAG: u16 = 0x20;
/// With this flag, `base_timestamp` is the log cleaner's deadline instead of a record's timestamp.
const DELETE_HORIZON_FLAG: u16 = 0x40;

#[derive(Debug, Clone, Copy)]
pub struct AbortedTransaction {
    pub producer_id: i64,
    pub first_offset: Offset,
}

/// Identifies consecutive offsets that one producer wrote in one transaction.
///
/// A producer's sequence number counts its records in a partition. Any other producer's record, and
/// any transaction marker, advances only the offset. Two batches of a producer with the same
/// difference between offset and sequence number therefore have nothing else between them.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct SequenceRun {
    producer_id: i64,
    producer_epoch: i16,
    /// The offset minus the sequence number, modulo 2^31, at which sequence numbers wrap.
    sequence_origin: i64,
}

/// A batch with a valid checksum. In the formats before Kafka 0.11, one top-level message.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    /// A compressed message of an old format also contains lower offsets.
    pub first_offset: Offset,
    /// The offset after the last, which compaction does not change.
    pub end_offset: Offset,
    pub size: usize,
    /// False for control batches, aborted batches and batches that compaction has emptied.
    pub is_deliverable: bool,
    /// `Some` for a batch of an aborted transaction.
    pub aborted_run: Option<SequenceRun>,
    pub(super) magic: u8,
    attributes: u16,
    producer_id: i64,
    pub(super) base_timestamp: i64,
    pub(super) max_timestamp: i64,
    pub(super) record_count: i32,
    /// The records or old-format messages, compressed with the batch's codec.
    pub(super) body: &'a [u8],
}

impl Batch<'_> {
    /// Returns 0 if the batch is not compressed.
    pub(super) fn get_codec(&self) -> u16 {
        self.attributes & CODEC_MASK
    }

    /// Returns the timestamp that replaces those of the records, if the broker set one.
    pub(super) fn get_append_timestamp(&self) -> Option<i64> {
        (self.attributes & LOG_APPEND_TIME_FLAG != 0).then_some(self.max_timestamp)
    }

    /// Returns the first record's timestamp, if the header has it and every offset has a record.
    pub(super) fn get_first_timestamp(&self) -> Option<i64> {
        let is_dense = i64::from(self.record_count) == self.end_offset - self.first_offset;
        let has_delete_horizon = self.attributes & DELETE_HORIZON_FLAG != 0;
        self.get_append_timestamp()
            .or((!has_delete_horizon).then_some(self.base_timestamp))
            .filter(|_| self.magic == 2 && is_dense)
    }
}

/// The complete batches that a response has for one partition.
#[derive(Default)]
pub struct BatchList<'a> {
    pub batches: Vec<Batch<'a>>,
    /// The size of the largest batch, including the truncated one that usually ends a response.
    pub max_batch_size: usize,
    /// True if the batch after `batches` has an invalid header or checksum.
    pub is_corrupt: bool,
}

/// `aborted` is the response's list for the partition, in any order.
pub fn parse_batches(mut bytes: &[u8], mut aborted: Vec<AbortedTransaction>) -> BatchList<'_> {
    aborted.sort_unstable_by_key(|transaction| transaction.first_offset);
    let mut aborted = aborted.into_iter().peekable();
    let mut aborted_producers = HashSet::default();
    let (mut list, mut min_offset) = (BatchList::default(), Offset(0));
    while let Some(mut length) = bytes.get(8..PREFIX_SIZE) {
        let size = PREFIX_SIZE + usize::try_from(length.get_i32()).unwrap_or(0);
        list.max_batch_size = list.max_batch_size.max(size);
        let Some((encoded, remainder)) = bytes.split_at_checked(size) else {
            break;
        };
        let batch = match encoded.get(MAGIC_INDEX) {
            Some(0 | 1) => parse_legacy_message(encoded),
            Some(2) => parse_batch(encoded),
            _ => None,
        };
        let Some(mut batch) = batch.filter(|batch| batch.first_offset >= min_offset) else {
            list.is_corrupt = true;
            break;
        };
        while let Some(transaction) = aborted.next_if(|next| next.first_offset < batch.end_offset) {
            aborted_producers.insert(transaction.producer_id);
        }
        if batch.attributes & CONTROL_FLAG != 0 {
            // A producer has one open transaction at a time, so any marker of it ends that one.
            aborted_producers.remove(&batch.producer_id);
        }
        if batch.attributes & TRANSACTIONAL_FLAG != 0
            && aborted_producers.contains(&batch.producer_id)
        {
            batch.is_deliverable = false;
        } else {
            batch.aborted_run = None;
        }
        list.batches.push(batch);
        (bytes, min_offset) = (remainder, batch.end_offset);
    }
    list
}

/// Sets `aborted_run` for any batch with a sequence number. The caller clears it unless aborted.
fn parse_batch(encoded: &[u8]) -> Option<Batch<'_>> {
    const HEADER_SIZE: usize = 61;
    let (mut header, body) = encoded.split_at_checked(HEADER_SIZE)?;
    let first_offset = header.get_i64();
    // The length, the leader epoch and the magic byte.
    header.advance(9);
    if header.get_u32() != crc_fast::crc32_iscsi(&encoded[HEADER_SIZE - header.len()..]) {
        return None;
    }
    let attributes = header.get_u16();
    let last_offset_delta = u32::try_from(header.get_i32()).ok()?;
    let (base_timestamp, max_timestamp) = (header.get_i64(), header.get_i64());
    let (producer_id, producer_epoch) = (header.get_i64(), header.get_i16());
    let (base_sequence, record_count) = (header.get_i32(), header.get_i32());
    Some(Batch {
        first_offset: Offset(first_offset),
        end_offset: Offset(first_offset.checked_add(i64::from(last_offset_delta) + 1)?),
        size: encoded.len(),
        is_deliverable: attributes & CONTROL_FLAG == 0 && record_count > 0,
        aborted_run: (base_sequence >= 0).then(|| SequenceRun {
            producer_id,
            producer_epoch,
            sequence_origin: first_offset.wrapping_sub(base_sequence.into()) & i64::from(i32::MAX),
        }),
        magic: 2,
        attributes,
        producer_id,
        base_timestamp,
        max_timestamp,
        record_count,
        body,
    })
}

/// Parses a message with magic 0 or 1. If it is compressed, its value is a set of messages, and its
/// offset is that of the last one.
fn parse_legacy_message(encoded: &[u8]) -> Option<Batch<'_>> {
    let (mut prefix, mut message) = encoded.split_at_checked(MAGIC_INDEX)?;
    let (offset, _length, checksum) = (prefix.get_i64(), prefix.get_i32(), prefix.get_u32());
    if checksum != crc32fast::hash(message) {
        return None;
    }
    let magic = message.try_get_u8().ok()?;
    let attributes = u16::from(message.try_get_u8().ok()?) & (CODEC_MASK | LOG_APPEND_TIME_FLAG);
    let timestamp = match magic {
        0 => -1,
        _ => message.try_get_i64().ok()?,
    };
    let key_length = usize::try_from(message.try_get_i32().ok()?).unwrap_or(0);
    let value = message.get(key_length..)?.get(size_of::<i32>()..)?;
    Some(Batch {
        first_offset: Offset(offset),
        end_offset: Offset(offset.checked_add(1)?),
        size: encoded.len(),
        is_deliverable: true,
        aborted_run: None,
        magic,
        attributes,
        producer_id: -1,
        base_timestamp: timestamp,
        max_timestamp: timestamp,
        // The header has no count, so the messages are read up to the end of the body.
        record_count: i32::MAX,
        body: match attributes & CODEC_MASK {
            0 => encoded,
            _ => value,
        },
    })
}
