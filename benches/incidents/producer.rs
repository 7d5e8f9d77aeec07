//! Sends the records of all scenarios in one Produce request for each broker. librdkafka sends one
//! for each partition, which costs the broker several times the CPU.

use std::collections::BTreeMap;

use anyhow::Result;
use bytes::Bytes;
use kafka_protocol::messages::ProduceRequest;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::records::{
    Compression, Record, RecordBatchEncoder, RecordEncodeOptions, TimestampType,
};

use crate::cluster::{EXTRA_BROKER, MAIN_BROKER};
use crate::harness::admin::Admin;
use crate::harness::time::{now, to_timestamp};
use crate::harness::wire::{Connection, check_error_code, to_protocol_string};

/// The record limit per batch, which approximates the Java producer's 16 KB batches.
const MAX_BATCH_RECORDS: usize = 100;

pub struct PendingRecord {
    pub leader: i32,
    pub topic: String,
    pub partition: i32,
    pub key: Bytes,
    pub value: Bytes,
}

pub struct BatchProducer {
    main_broker: Connection,
    extra_broker: Connection,
}

impl BatchProducer {
    pub fn connect(admin: &Admin) -> Self {
        Self {
            main_broker: admin.connect(MAIN_BROKER).unwrap(),
            extra_broker: admin.connect(EXTRA_BROKER).unwrap(),
        }
    }

    /// Records for the extra broker are dropped once it has stopped.
    pub fn send_records(&mut self, records: Vec<PendingRecord>) {
        let (main, extra): (Vec<_>, Vec<_>) =
            (records.iter()).partition(|record| record.leader == MAIN_BROKER);
        send_batches(&mut self.main_broker, &main).expect("produce to the main broker");
        _ = send_batches(&mut self.extra_broker, &extra);
    }
}

fn send_batches(broker: &mut Connection, records: &[&PendingRecord]) -> Result<()> {
    let mut topics = BTreeMap::<&str, BTreeMap<i32, Vec<_>>>::new();
    for &record in records {
        let partitions = topics.entry(&record.topic).or_default();
        partitions.entry(record.partition).or_default().push(record);
    }
    // A request holds at most one batch for each partition.
    while !topics.is_empty() {
        let mut request = ProduceRequest::default()
            .with_acks(1)
            .with_timeout_ms(30_000);
        topics.retain(|name, partitions| {
            let mut data = TopicProduceData::default().with_name(to_protocol_string(name));
            partitions.retain(|&index, records| {
                let batch = encode_batch(records.drain(..records.len().min(MAX_BATCH_RECORDS)));
                let partition = PartitionProduceData::default().with_index(index);
                data.partition_data
                    .push(partition.with_records(Some(batch)));
                !records.is_empty()
            });
            request.topic_data.push(data);
            !partitions.is_empty()
        });
        let topics = broker.exchange_request(9, &request)?.responses;
        (topics.iter().flat_map(|topic| &topic.partition_responses))
            .try_for_each(|partition| check_error_code(partition.error_code))?;
    }
    Ok(())
}

fn encode_batch<'a>(records: impl Iterator<Item = &'a PendingRecord>) -> Bytes {
    let timestamp = to_timestamp(now());
    let records = Vec::from_iter(records.zip(0..).map(|(record, index)| Record {
        transactional: false,
        control: false,
        delete_horizon: false,
        partition_leader_epoch: -1,
        producer_id: -1,
        producer_epoch: -1,
        timestamp_type: TimestampType::Creation,
        offset: i64::from(index),
        // The encoder starts a new batch where `offset - sequence` changes.
        sequence: index - 1,
        timestamp,
        key: Some(record.key.clone()),
        value: Some(record.value.clone()),
        headers: Default::default(),
    }));
    let options = RecordEncodeOptions {
        version: 2,
        compression: Compression::None,
    };
    let mut batch = Vec::new();
    RecordBatchEncoder::encode(&mut batch, &records, &options).expect("encode a batch");
    batch.into()
}
