//! For any batch, the reader returns increasing offsets within it and respects its limits.

#![no_main]

use kfresh::kafka::records::{MAX_DECOMPRESSED_BYTES, RecordDetail, RecordReader, parse_batches};
use kfresh::model::{Offset, Partition};

const MAX_RECORDS: usize = 64;

/// Returns one batch with `content`, and a valid length and checksum, which a fuzzer rarely finds.
fn encode_batch(magic: u8, content: &[u8]) -> Vec<u8> {
    let body = if magic == 2 {
        let checksum = crc_fast::crc32_iscsi(content).to_be_bytes();
        [&[0, 0, 0, 0, magic], &checksum[..], content].concat()
    } else {
        let message = [&[magic], content].concat();
        [&crc32fast::hash(&message).to_be_bytes(), &message[..]].concat()
    };
    let length = (body.len() as u32).to_be_bytes();
    [&100_i64.to_be_bytes()[..], &length, &body].concat()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [format, offset, content @ ..] = input else {
        return;
    };
    let bytes = match format % 4 {
        3 => content.to_vec(),
        magic => encode_batch(magic, content),
    };
    let batches = parse_batches(&bytes, Vec::new()).batches;
    for detail in [RecordDetail::Timestamps, RecordDetail::Payloads] {
        let mut min_offset = Offset((*offset).into());
        let position = (Partition(0), min_offset);
        let mut reader = RecordReader::new(position, detail, MAX_RECORDS, |record, payload| {
            assert!((min_offset..batches[batches.len() - 1].end_offset).contains(&record.offset));
            assert!(payload.is_none_or(|payload| Some(payload.len()) == record.payload_length));
            min_offset = record.offset + 1;
        });
        _ = batches
            .iter()
            .try_for_each(|batch| reader.read_batch(batch));
        assert!(reader.record_count <= MAX_RECORDS);
        assert!(reader.decompressed_bytes <= MAX_DECOMPRESSED_BYTES + (2 << 20));
    }
});
