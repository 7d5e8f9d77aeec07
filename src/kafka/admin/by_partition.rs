//! Requests that list partitions by topic, and whose replies have one entry for each partition.

use kafka_protocol::messages::describe_producers_response::PartitionResponse;
use kafka_protocol::messages::list_offsets_response::ListOffsetsPartitionResponse;
use kafka_protocol::messages::offset_for_leader_epoch_response::EpochEndOffset;
use kafka_protocol::messages::{
    DescribeProducersRequest, ListOffsetsRequest, OffsetForLeaderEpochRequest, TopicName,
};

use super::client::{Client, match_entries};
use super::error::check_error_code;
use super::request::{Request, to_protocol_string};
use crate::model::{BrokerId, Partition, Reason, Time};
use crate::support::clock;

/// A topic name and a partition index.
type PartitionKey<'a> = (&'a str, i32);

#[derive(Clone, Copy)]
pub struct ReplyTimes {
    pub sent_at: Time,
    pub received_at: Time,
}

pub trait PartitionRequest: Request {
    type Entry: 'static;

    /// Returns each partition's entry, or the reason for its error code.
    fn iter_entries(
        response: &Self::Response,
    ) -> impl Iterator<Item = (PartitionKey<'_>, Result<&Self::Entry, Reason>)>;
}

macro_rules! define_partition_requests {
    ($($request:ident: $entry:ident, $topic_field:ident, $partition_field:ident;)*) => {$(
        impl PartitionRequest for $request {
            type Entry = $entry;

            fn iter_entries(
                response: &Self::Response,
            ) -> impl Iterator<Item = (PartitionKey<'_>, Result<&Self::Entry, Reason>)> {
                response.topics.iter().flat_map(|topic| {
                    topic.partitions.iter().map(|entry| {
                        let key = (topic.$topic_field.as_str(), entry.$partition_field);
                        (key, check_error_code(entry.error_code).map(|()| entry))
                    })
                })
            }
        }
    )*};
}

define_partition_requests! {
    ListOffsetsRequest: ListOffsetsPartitionResponse, name, partition_index;
    OffsetForLeaderEpochRequest: EpochEndOffset, topic, partition;
    DescribeProducersRequest: PartitionResponse, name, partition_index;
}

/// Sends each index of `routes` to its broker. `get_partition` maps the indices to distinct
/// partitions, those of one topic being adjacent. `build_request` gets a batch's indices by topic, and
/// the version. `on_entry` gets each index once, with its entry.
pub async fn send_partition_requests<'a, R: PartitionRequest>(
    client: &Client,
    routes: impl IntoIterator<Item = (BrokerId, usize)>,
    get_partition: impl Fn(usize) -> (&'a str, Partition),
    build_request: impl Fn(Vec<(TopicName, &[usize])>, i16) -> R,
    mut on_entry: impl FnMut(usize, Result<(&R::Entry, ReplyTimes), Reason>),
) {
    let get_key = |&index: &usize| {
        let (topic, partition) = get_partition(index);
        (topic, partition.0 as i32)
    };
    let build_request = |batch: &[usize], version| {
        let topics = batch.chunk_by(|a, b| get_key(a).0 == get_key(b).0);
        let topics = topics.map(|indices| (to_protocol_string(get_key(&indices[0]).0), indices));
        build_request(topics.collect(), version)
    };
    client
        .send_to_brokers(routes, build_request, |batch, reply| {
            let entries = reply.as_ref().map_err(|&reason| reason).map(|reply| {
                let times = ReplyTimes {
                    sent_at: reply.sent_at,
                    received_at: clock::now(),
                };
                R::iter_entries(&reply.body)
                    .map(move |(key, entry)| (key, entry.map(|entry| (entry, times))))
            });
            for (&index, entry) in match_entries(batch, |&index| get_key(&index), entries) {
                on_entry(index, entry.and_then(|entry| entry));
            }
        })
        .await;
}
