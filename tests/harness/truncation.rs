//! Log truncation on a real broker, as after a crash that loses unflushed records.

use std::fs;

use super::kafka::Kafka;
use super::scenario::Topic;

/// The size of the base offset and length fields that start a record batch.
const BATCH_PREFIX_BYTES: usize = 12;

/// Kills the private single-node cluster `kafka`, deletes the records of `partition` from `offset`
/// on, and restarts it with a new leader epoch. `offset` must start a batch, as the first record of
/// a `send` does. Use a new producer afterwards: the broker has lost the old one's sequence numbers.
pub fn truncate_log(kafka: &Kafka, topic: &Topic, partition: i32, offset: i64) {
    kafka.kill(1);
    let segment_path = kafka
        .get_log_directory(1)
        .join(format!("{topic}-{partition}/00000000000000000000.log"));
    let segment = fs::read(&segment_path).expect("read the log segment");
    let mut length = 0;
    loop {
        let prefix = segment
            .get(length..length + BATCH_PREFIX_BYTES)
            .unwrap_or_else(|| panic!("no batch of {topic} starts at offset {offset}"));
        let (base_offset, batch_length) = prefix.split_at(8);
        if base_offset == offset.to_be_bytes() {
            break;
        }
        length +=
            BATCH_PREFIX_BYTES + u32::from_be_bytes(batch_length.try_into().unwrap()) as usize;
    }
    fs::write(&segment_path, &segment[..length]).expect("truncate the log segment");
    kafka.restart(1);
    assert_eq!(topic.fetch_end_offset(partition), offset);
}
