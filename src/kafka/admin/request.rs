//! The request types that the admin client can send. None of them writes to Kafka.

use std::ops::RangeInclusive;
use std::time::Duration;

use kafka_protocol::messages::{self, ApiKey};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, StrBytes};

use crate::model::Operation;

pub trait Request: Encodable + HeaderVersion {
    type Response: Decodable + HeaderVersion;
    const API_KEY: ApiKey;
    /// The versions that kfresh can build and interpret.
    const VERSIONS: RangeInclusive<i16>;
    /// The label under which the request is counted.
    const OPERATION: Operation;
    /// The time that a reply may take in addition to the request timeout.
    const EXTRA_TIMEOUT: Duration = Duration::from_secs(match Self::API_KEY {
        // The broker needs a response from other brokers for each partition.
        ApiKey::DescribeShareGroupOffsets => 15,
        // The broker may wait for tiered storage, and the reply is large.
        ApiKey::Fetch => 5,
        _ => 0,
    });

    /// The maximum number of groups, topics or partitions in one request.
    fn get_max_batch_size(_version: i16) -> usize {
        1
    }

    /// How long the client must pause after `response` (KIP-219).
    fn get_throttle_time_ms(_response: &Self::Response, _version: i16) -> i32 {
        0
    }
}

/// `batch: N since V` allows N items in a request from version V, and one before it.
/// `throttle since V` is the first version in which the client pauses instead of the broker.
macro_rules! define_requests {
    ($(
        $api_key:ident($request:ident, $response:ident): $versions:expr, $operation:ident
        $(, batch: $batch_size:literal since $batch_version:literal)?
        $(, throttle since $throttle_version:literal)?;
    )*) => {$(
        impl Request for messages::$request {
            type Response = messages::$response;
            const API_KEY: ApiKey = ApiKey::$api_key;
            const VERSIONS: RangeInclusive<i16> = $versions;
            const OPERATION: Operation = Operation::$operation;

            $(fn get_max_batch_size(version: i16) -> usize {
                if version >= $batch_version { $batch_size } else { 1 }
            })?

            $(fn get_throttle_time_ms(response: &Self::Response, version: i16) -> i32 {
                if version >= $throttle_version { response.throttle_time_ms } else { 0 }
            })?
        }
    )*};
}

define_requests! {
    // Every broker accepts version 0, so this request needs no negotiation.
    ApiVersions(ApiVersionsRequest, ApiVersionsResponse): 0..=0, Other;
    SaslHandshake(SaslHandshakeRequest, SaslHandshakeResponse): 1..=1, Other;
    SaslAuthenticate(SaslAuthenticateRequest, SaslAuthenticateResponse): 0..=2, Other;
    // Before version 4, naming a topic can create it.
    Metadata(MetadataRequest, MetadataResponse): 4..=12, Metadata, throttle since 6;
    // Version 4 adds transactions. Version 13 replaces topic names with ids.
    Fetch(FetchRequest, FetchResponse): 4..=12, Fetch, throttle since 8;
    ListOffsets(ListOffsetsRequest, ListOffsetsResponse):
        1..=8, Offsets, batch: 5000 since 1, throttle since 3;
    // Before version 3 (Kafka 2.3), only brokers are authorized to send it.
    OffsetForLeaderEpoch(OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse):
        3..=4, Offsets, batch: 5000 since 3, throttle since 3;
    DescribeConfigs(DescribeConfigsRequest, DescribeConfigsResponse):
        1..=4, Configs, batch: 2000 since 1, throttle since 2;
    ListGroups(ListGroupsRequest, ListGroupsResponse): 0..=5, ListGroups, throttle since 2;
    FindCoordinator(FindCoordinatorRequest, FindCoordinatorResponse):
        0..=4, Other, batch: 2000 since 4, throttle since 2;
    DescribeGroups(DescribeGroupsRequest, DescribeGroupsResponse):
        0..=5, DescribeGroups, batch: 500 since 0, throttle since 2;
    ConsumerGroupDescribe(ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse):
        0..=1, DescribeGroups, batch: 500 since 0, throttle since 0;
    // Version 2 can request all topics. Version 10 replaces topic names with ids.
    OffsetFetch(OffsetFetchRequest, OffsetFetchResponse):
        2..=9, Commits, batch: 250 since 8, throttle since 4;
    ShareGroupDescribe(ShareGroupDescribeRequest, ShareGroupDescribeResponse):
        1..=1, DescribeGroups, batch: 500 since 1, throttle since 1;
    // Version 1 (Kafka 4.4) adds the topology description.
    StreamsGroupDescribe(StreamsGroupDescribeRequest, StreamsGroupDescribeResponse):
        0..=1, DescribeGroups, batch: 500 since 0, throttle since 0;
    // Version 1 (Kafka 4.2) adds the lag.
    DescribeShareGroupOffsets(DescribeShareGroupOffsetsRequest, DescribeShareGroupOffsetsResponse):
        0..=1, Commits, batch: 250 since 0, throttle since 0;
    DescribeProducers(DescribeProducersRequest, DescribeProducersResponse):
        0..=0, Other, batch: 2000 since 0, throttle since 0;
    ListTransactions(ListTransactionsRequest, ListTransactionsResponse):
        0..=0, Other, batch: 2000 since 0, throttle since 0;
    DescribeTransactions(DescribeTransactionsRequest, DescribeTransactionsResponse):
        0..=0, Other, batch: 2000 since 0, throttle since 0;
}

/// Converts `text` to any of the protocol's string types.
pub fn to_protocol_string<T: From<StrBytes>>(text: &str) -> T {
    StrBytes::from_string(text.to_owned()).into()
}
