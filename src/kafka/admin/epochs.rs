//! The end offsets of leader epochs.

use kafka_protocol::messages::OffsetForLeaderEpochRequest;
use kafka_protocol::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};

use super::by_partition::send_partition_requests;
use super::client::Client;
use super::offsets::CONSUMER_REPLICA_ID;
use crate::model::{EpochQuery, Offset, Reason};

/// Returns one result for each of `queries`, which are sorted by topic. The result is `None` if
/// the leader's log has no record of the epoch.
pub async fn fetch_epoch_end_offsets(
    client: &Client,
    queries: &[EpochQuery],
) -> Vec<Result<Option<Offset>, Reason>> {
    let mut results = vec![Err(Reason::Pending); queries.len()];
    let to_partition = |&index: &usize| {
        OffsetForLeaderPartition::default()
            .with_partition(queries[index].partition.0 as i32)
            .with_leader_epoch(queries[index].epoch)
    };
    send_partition_requests(
        client,
        queries.iter().map(|query| query.leader).zip(0..),
        |index| (&*queries[index].topic, queries[index].partition),
        |topics, _| {
            let topics = topics.into_iter().map(|(name, indices)| {
                OffsetForLeaderTopic::default()
                    .with_topic(name)
                    .with_partitions(indices.iter().map(to_partition).collect())
            });
            OffsetForLeaderEpochRequest::default()
                .with_replica_id(CONSUMER_REPLICA_ID.into())
                .with_topics(topics.collect())
        },
        |index, entry| {
            results[index] =
                entry.map(|(entry, _)| (entry.end_offset >= 0).then_some(Offset(entry.end_offset)));
        },
    )
    .await;
    results
}
