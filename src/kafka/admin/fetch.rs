//! Fetch requests, without a fetch session.

use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;

use super::client::{Client, match_entries};
use super::error::check_error_code;
use super::pool::ReplyResult;
use super::request::to_protocol_string;
use crate::kafka::records::AbortedTransaction;
use crate::model::{BrokerId, Offset, Partition, Reason};

/// The Java consumer's default `fetch.max.wait.ms`. With `min_bytes` 0 the broker responds at once,
/// unless it reads from tiered storage: before Kafka 3.8, this is the deadline of that read.
const SHORT_WAIT: Duration = Duration::from_millis(500);
const LONG_WAIT: Duration = Duration::from_secs(5);

pub struct PartitionQuery<'a> {
    pub topic: &'a str,
    pub partition: Partition,
    pub offset: Offset,
    /// Only the first partition with records may exceed this. Any other partition whose first batch
    /// is larger gets no records, and no error.
    pub max_bytes: u64,
}

pub struct FetchQuery<'a> {
    /// Distinct partitions, in the order in which the broker fills the response.
    pub partitions: Vec<PartitionQuery<'a>>,
    pub max_bytes: u64,
    pub is_read_committed: bool,
    /// True to wait up to `LONG_WAIT` for records.
    pub is_retry: bool,
}

pub struct FetchedPartition {
    /// The last stable offset with `is_read_committed`, and otherwise the high watermark.
    pub end_offset: Offset,
    pub aborted_transactions: Vec<AbortedTransaction>,
    pub records: Bytes,
}

pub struct FetchReply {
    /// One result for each partition of the query. Empty if a quota made the broker discard them.
    pub partitions: Vec<Result<FetchedPartition, Reason>>,
    pub size: usize,
}

pub async fn fetch_partitions(
    client: &Client,
    broker: BrokerId,
    query: &FetchQuery<'_>,
) -> Result<FetchReply, Reason> {
    let mut result = Err(Reason::Other);
    pipeline_fetches(client, broker, [query], |_, reply| result = reply).await;
    result
}

/// Sends `queries` without waiting for responses, and passes the index and the result of each to
/// `on_result`. A connection failure is reported once, for the first unanswered query.
pub async fn pipeline_fetches<'a>(
    client: &Client,
    broker: BrokerId,
    queries: impl IntoIterator<Item = &'a FetchQuery<'a>>,
    mut on_result: impl FnMut(usize, Result<FetchReply, Reason>),
) {
    client
        .send_to_brokers(
            queries.into_iter().enumerate().map(|item| (broker, item)),
            |batch, _| build_request(batch[0].1),
            |batch, reply| on_result(batch[0].0, convert_reply(batch[0].1, reply)),
        )
        .await;
}

fn build_request(query: &FetchQuery) -> FetchRequest {
    let to_size = |bytes: u64| i32::try_from(bytes).unwrap_or(i32::MAX);
    let to_partition = |partition: &PartitionQuery| {
        FetchPartition::default()
            .with_partition(partition.partition.0 as i32)
            .with_fetch_offset(partition.offset.0)
            .with_partition_max_bytes(to_size(partition.max_bytes))
    };
    let topics = (query.partitions.chunk_by(|a, b| a.topic == b.topic)).map(|partitions| {
        FetchTopic::default()
            .with_topic(to_protocol_string(partitions[0].topic))
            .with_partitions(partitions.iter().map(to_partition).collect())
    });
    let max_wait = if query.is_retry {
        LONG_WAIT
    } else {
        SHORT_WAIT
    };
    FetchRequest::default()
        .with_max_wait_ms(max_wait.as_millis() as i32)
        .with_min_bytes(query.is_retry.into())
        .with_max_bytes(to_size(query.max_bytes))
        .with_isolation_level(query.is_read_committed.into())
        .with_topics(topics.collect())
}

fn convert_reply(
    query: &FetchQuery,
    reply: ReplyResult<FetchRequest>,
) -> Result<FetchReply, Reason> {
    let reply = reply?;
    check_error_code(reply.body.error_code)?;
    let is_discarded = reply.body.responses.is_empty() && reply.body.throttle_time_ms > 0;
    let queries = if is_discarded {
        &[]
    } else {
        &query.partitions[..]
    };
    let entries = reply.body.responses.iter().flat_map(|topic| {
        (topic.partitions.iter())
            .map(|entry| ((topic.topic.as_str(), entry.partition_index), entry))
    });
    let entries = match_entries(
        queries,
        |partition| (partition.topic, partition.partition.0 as i32),
        Ok(entries),
    );
    Ok(FetchReply {
        partitions: entries
            .map(|(_, entry)| convert_partition(entry?, query.is_read_committed))
            .collect(),
        size: reply.size,
    })
}

fn convert_partition(
    entry: &PartitionData,
    is_read_committed: bool,
) -> Result<FetchedPartition, Reason> {
    check_error_code(entry.error_code)?;
    // A broker without transactions sends a last stable offset of -1.
    let end_offset = match entry.last_stable_offset {
        offset @ 0.. if is_read_committed => offset,
        _ => entry.high_watermark,
    };
    let aborted = entry.aborted_transactions.iter().flatten();
    let aborted = aborted.map(|transaction| AbortedTransaction {
        producer_id: transaction.producer_id.0,
        first_offset: Offset(transaction.first_offset),
    });
    Ok(FetchedPartition {
        end_offset: Offset(end_offset),
        aborted_transactions: aborted.collect(),
        records: entry.records.clone().unwrap_or_default(),
    })
}
