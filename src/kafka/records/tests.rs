use fastrand::Rng;

use super::test_log::*;
use super::*;
use crate::model::{Offset, Partition};

struct ReadResult {
    /// A payload that was skipped is replaced with as many zero bytes.
    records: Vec<TestRecord>,
    decompressed_bytes: u64,
    error: Option<String>,
}

fn read_records(bytes: &[u8], offset: i64, detail: RecordDetail, max_records: usize) -> ReadResult {
    let mut records = Vec::new();
    let position = (Partition(0), Offset(offset));
    let mut reader = RecordReader::new(position, detail, max_records, |record, payload| {
        let zeros = || {
            record
                .payload_length
                .map(|length| vec![0; length.min(1 << 21)])
        };
        records.push(TestRecord {
            offset: record.offset.0,
            timestamp: record.timestamp.map_or(-1, |timestamp| timestamp.0),
            key: record.key.map(Vec::from),
            payload: payload.map(Vec::from).or_else(zeros),
        })
    });
    let batches = parse_batches(bytes, Vec::new()).batches;
    let result = batches
        .iter()
        .try_for_each(|batch| reader.read_batch(batch));
    let decompressed_bytes = reader.decompressed_bytes;
    ReadResult {
        records,
        decompressed_bytes,
        error: result.err().map(|error| format!("{error:#}")),
    }
}

/// Returns a batch of any format, which may be compacted, and the records that a consumer gets.
fn generate_batch(random: &mut Rng, first_offset: i64) -> (TestBatch, Vec<TestRecord>) {
    let mut batch = TestBatch::new(first_offset..first_offset + random.i64(1..20), 0);
    (batch.magic, batch.codec) = (random.u8(..5).min(2), random.choice(Codec::ALL).unwrap());
    batch.flags = match (batch.magic, random.u8(..4)) {
        (1 | 2, 0) if batch.codec != Codec::None || batch.magic == 2 => LOG_APPEND_TIME,
        (2, 1) => DELETE_HORIZON,
        _ => 0,
    };
    if random.bool() {
        batch.records.retain(|_| random.bool());
    }
    for record in &mut batch.records {
        let mut generate_field = |max_size| {
            let bytes = vec![random.u8(..); random.usize(..max_size)];
            (random.u8(..5) > 0).then_some(bytes)
        };
        (record.key, record.payload) = (generate_field(20), generate_field(400));
    }
    let mut expected = batch.records.clone();
    for record in &mut expected {
        if batch.magic == 0 {
            record.timestamp = -1;
        } else if batch.flags == LOG_APPEND_TIME {
            record.timestamp = batch.get_max_timestamp();
        }
    }
    (batch, expected)
}

#[test]
fn reader_returns_encoded_records_for_every_format_codec_and_truncation() {
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let (mut bytes, mut records, mut offset) = (Vec::new(), Vec::new(), random.i64(0..1 << 40));
        let first_offset = offset;
        for _ in 0..random.usize(1..5) {
            let (batch, batch_records) = generate_batch(&mut random, offset);
            bytes.extend(batch.encode_batch());
            records.extend(batch_records);
            offset = batch.offsets.end + random.i64(0..2);
        }
        let truncated = TestBatch::new(offset..offset + 1, 100).encode_batch();
        bytes.extend(&truncated[..random.usize(..truncated.len())]);

        let (from, max_records) = (random.i64(first_offset..offset), random.usize(1..40));
        records.retain(|record| record.offset >= from);
        records.truncate(max_records);
        use RecordDetail::*;
        for detail in [Payloads, Keys, Timestamps] {
            for record in &mut records {
                match detail {
                    Payloads => {}
                    Keys => record.payload.iter_mut().for_each(|bytes| bytes.fill(0)),
                    Timestamps => (record.key, record.payload) = (None, None),
                }
            }
            let actual = read_records(&bytes, from, detail, max_records);
            assert_eq!(actual.error, None, "seed {seed}");
            assert_eq!(actual.records, records, "seed {seed}, {detail:?}");
        }
    }
}

#[test]
fn only_aborted_batch_has_run_although_emptied_batch_is_also_undeliverable() {
    let mut batch = TestBatch::new(0..5, 10);
    (batch.flags, batch.producer_id, batch.base_sequence) = (TRANSACTIONAL, 7, 0);
    batch.records.clear();
    let bytes = batch.encode_batch();
    for (producer_id, has_run) in [(7, true), (8, false)] {
        let aborted = AbortedTransaction {
            producer_id,
            first_offset: Offset(0),
        };
        let batch = parse_batches(&bytes, vec![aborted]).batches[0];
        assert_eq!(
            (batch.is_deliverable, batch.aborted_run.is_some()),
            (false, has_run)
        );
    }
}

#[test]
fn changed_byte_in_checksummed_part_makes_batch_corrupt() {
    for magic in 0..=2 {
        let encode_batch = |offset| {
            let batch = TestBatch::new(offset..offset + 1, 10);
            TestBatch { magic, ..batch }.encode_batch()
        };
        let (first, second) = (encode_batch(0), encode_batch(1));
        for index in 16..second.len() {
            let mut bytes = [&first[..], &second].concat();
            bytes[first.len() + index] ^= 0x04;
            let list = parse_batches(&bytes, Vec::new());
            assert_eq!((list.batches.len(), list.is_corrupt), (1, true));
        }
    }
}

#[test]
fn corrupt_body_with_valid_checksum_yields_only_increasing_offsets_of_its_batch() {
    let mut error_count = 0;
    for seed in 0..1500 {
        let mut random = Rng::with_seed(seed);
        let batch = TestBatch {
            magic: 2,
            ..generate_batch(&mut random, 100).0
        };
        let mut bytes = batch.encode_batch();
        for _ in 0..3 {
            let index = random.usize(57..bytes.len());
            bytes[index] = random.u8(..);
        }
        let checksum = crc_fast::crc32_iscsi(&bytes[21..]);
        bytes[17..21].copy_from_slice(&checksum.to_be_bytes());
        let actual = read_records(&bytes, 100, RecordDetail::Payloads, 100);
        let offsets = Vec::from_iter(actual.records.iter().map(|record| record.offset));
        assert!(offsets.is_sorted_by(|a, b| a < b), "seed {seed}");
        assert!(offsets.iter().all(|offset| batch.offsets.contains(offset)));
        error_count += usize::from(actual.error.is_some());
    }
    assert!(error_count > 500, "{error_count}");
}

#[test]
fn timestamps_are_read_without_decompression_where_header_determines_them() {
    for (flags, spread_ms, offset, max_records, expected_timestamp, is_decompressed) in [
        (0, 101, 0, 1, 5000, false),
        (0, 100, 1, 2, 5000, false),
        (LOG_APPEND_TIME, 101, 1, 2, 5101, false),
        (0, 101, 0, 2, 5000, true),
        (0, 101, 1, 1, 5101, true),
        (0, -100, 1, 2, 4900, true),
        (DELETE_HORIZON, 0, 0, 1, 5000, true),
    ] {
        let mut batch = TestBatch::new(0..3, 100);
        (batch.codec, batch.flags) = (Codec::Zstd, flags);
        for record in &mut batch.records {
            record.timestamp = 5000 + record.offset.min(1) * spread_ms;
        }
        let bytes = batch.encode_batch();
        let actual = read_records(&bytes, offset, RecordDetail::Timestamps, max_records);
        assert_eq!(actual.records.len(), max_records);
        assert_eq!(actual.records[0].timestamp, expected_timestamp);
        assert_eq!(actual.decompressed_bytes > 0, is_decompressed);
    }
}

#[test]
fn read_ahead_ends_at_its_byte_limit_and_skips_large_payloads() {
    let mut batch = TestBatch::new(0..20, 1 << 20);
    batch.codec = Codec::StreamedZstd(21);
    let actual = read_records(&batch.encode_batch(), 10, RecordDetail::Payloads, 100);
    assert_eq!(actual.records, batch.records[10..12]);
    assert!(actual.decompressed_bytes < 12 << 20);
}

#[test]
fn batch_above_window_limit_fails_but_its_first_timestamp_is_read() {
    for (codec, expected_error) in [
        (Codec::RawSnappy, "snappy block size"),
        (Codec::StreamedZstd(27), "the batch ends within a record"),
    ] {
        let batch = TestBatch::new(0..18, 1 << 20);
        let bytes = TestBatch { codec, ..batch }.encode_batch();
        let last = read_records(&bytes, 17, RecordDetail::Timestamps, 1);
        assert!(last.records.is_empty() && last.error.unwrap().contains(expected_error));
        let first = read_records(&bytes, 0, RecordDetail::Timestamps, 1);
        assert_eq!((first.records.len(), first.error), (1, None));
    }
}
