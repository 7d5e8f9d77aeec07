//! Log offsets, from each partition's leader.

use kafka_protocol::messages::ListOffsetsRequest;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};

use super::by_partition::send_partition_requests;
use super::client::Client;
use super::topics::describe_topics;
use crate::model::{
    BrokerId, HighWatermarkSample, Name, Offset, Partition, Reason, Timestamp, TopicMetadata,
};

/// The `replica_id` of a client, for which the latest offset is the high watermark.
pub(super) const CONSUMER_REPLICA_ID: i32 = -1;
/// The first version of ListOffsets that has `isolation_level`.
const ISOLATION_LEVEL_VERSION: i16 = 2;
/// The first version of ListOffsets that knows tiered storage.
const LOCAL_START_VERSION: i16 = 8;

/// Which offset of a partition to look up.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Lookup {
    /// The log start offset.
    Start,
    /// The first offset that is not only in tiered storage.
    LocalStart,
    /// The high watermark.
    End,
    /// The first offset of the oldest open transaction, or else the high watermark.
    LastStable,
    /// The first offset, in log order, whose timestamp is at or after this one.
    Timestamp(Timestamp),
}

/// A partition and its leader.
pub type PartitionLeader<'a> = (&'a str, Partition, BrokerId);

/// An offset with its request and response times, or `None` if a timestamp lookup finds no record.
pub type OffsetResult = Result<Option<HighWatermarkSample>, Reason>;

/// Sets the high watermark of every partition of `topics`.
pub async fn fetch_high_watermarks(
    client: &Client,
    topics: impl IntoIterator<Item = &mut TopicMetadata>,
) {
    let (mut partitions, mut destinations) = (Vec::new(), Vec::new());
    for topic in topics {
        for (partition, metadata) in (0..).map(Partition).zip(&mut topic.partitions) {
            metadata.high_watermark = Err(Reason::NoLeader);
            if let Some(leader) = metadata.leader {
                partitions.push((&*topic.name, partition, leader));
                destinations.push(&mut metadata.high_watermark);
            }
        }
    }
    let results = list_offsets(client, &partitions, Lookup::End).await;
    for (destination, result) in destinations.into_iter().zip(results) {
        *destination = result.and_then(|sample| sample.ok_or(Reason::NoLeader));
    }
}

/// Returns one result for each of the distinct `partitions`. A partition whose leader has changed
/// is retried once, at the new leader.
pub async fn list_offsets(
    client: &Client,
    partitions: &[PartitionLeader<'_>],
    lookup: Lookup,
) -> Vec<OffsetResult> {
    list_each_offset(client, partitions, &|_| lookup).await
}

/// Like `list_offsets`, with a lookup for each index of `partitions`. `Lookup::LastStable` applies
/// to a whole request, and cannot be mixed with others.
pub async fn list_each_offset(
    client: &Client,
    partitions: &[PartitionLeader<'_>],
    get_lookup: &impl Fn(usize) -> Lookup,
) -> Vec<OffsetResult> {
    let mut results = vec![Err(Reason::Pending); partitions.len()];
    let routes = partitions
        .iter()
        .enumerate()
        .map(|(index, &(_, _, leader))| (leader, index));
    send_requests(client, partitions, routes, get_lookup, &mut results).await;

    let failed_indices: Vec<usize> = (0..partitions.len())
        .filter(|&index| matches!(results[index], Err(Reason::NoLeader | Reason::Unreachable)))
        .collect();
    let mut names: Vec<&str> = failed_indices
        .iter()
        .map(|&index| partitions[index].0)
        .collect();
    names.sort_unstable();
    names.dedup();
    if !names.is_empty()
        && let Ok(topics) = describe_topics(
            client,
            &Vec::from_iter(names.iter().copied().map(Name::from)),
        )
        .await
    {
        let routes = failed_indices.into_iter().filter_map(|index| {
            let (name, partition, old_leader) = partitions[index];
            let topic = topics[names.binary_search(&name).ok()?].as_ref().ok()?;
            let leader = topic.partitions.get(partition.as_index())?.leader?;
            (leader != old_leader).then_some((leader, index))
        });
        send_requests(client, partitions, routes, get_lookup, &mut results).await;
    }
    results
}

/// `routes` pairs a broker with an index into `partitions` and `results`.
async fn send_requests(
    client: &Client,
    partitions: &[PartitionLeader<'_>],
    routes: impl Iterator<Item = (BrokerId, usize)>,
    get_lookup: &impl Fn(usize) -> Lookup,
    results: &mut [OffsetResult],
) {
    let get_timestamp = |index, version| match get_lookup(index) {
        Lookup::LocalStart if version >= LOCAL_START_VERSION => -4,
        Lookup::Start | Lookup::LocalStart => -2,
        Lookup::End | Lookup::LastStable => -1,
        Lookup::Timestamp(timestamp) => timestamp.0.max(0),
    };
    send_partition_requests(
        client,
        routes,
        |index| (partitions[index].0, partitions[index].1),
        |topics, version| {
            let is_read_committed = get_lookup(topics[0].1[0]) == Lookup::LastStable
                && version >= ISOLATION_LEVEL_VERSION;
            let to_partition = |&index: &usize| {
                ListOffsetsPartition::default()
                    .with_partition_index(partitions[index].1.0 as i32)
                    .with_timestamp(get_timestamp(index, version))
            };
            let topics = topics.into_iter().map(|(name, indices)| {
                ListOffsetsTopic::default()
                    .with_name(name)
                    .with_partitions(indices.iter().map(to_partition).collect())
            });
            ListOffsetsRequest::default()
                .with_replica_id(CONSUMER_REPLICA_ID.into())
                .with_isolation_level(is_read_committed.into())
                .with_topics(topics.collect())
        },
        |index, entry| {
            results[index] = entry.map(|(entry, times)| {
                (entry.offset >= 0).then_some(HighWatermarkSample {
                    offset: Offset(entry.offset),
                    requested_at: times.sent_at,
                    received_at: times.received_at,
                    leader_epoch: Some(entry.leader_epoch).filter(|&epoch| epoch >= 0),
                })
            });
        },
    )
    .await;
}
