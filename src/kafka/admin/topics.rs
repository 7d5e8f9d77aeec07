//! Topic metadata and configs.

use std::time::Duration;

use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::DescribeConfigsResult;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::{DescribeConfigsRequest, MetadataRequest, MetadataResponse};

use super::client::{Client, match_entries};
use super::error::check_error_code;
use super::request::to_protocol_string;
use crate::model::{
    BrokerId, Name, PartitionMetadata, Reason, Replicas, Retention, TopicId, TopicMetadata,
};

const TOPIC_RESOURCE_TYPE: i8 = 2;
/// The bit of Read in `topic_authorized_operations`.
const READ_OPERATION_MASK: i32 = 1 << 3;
const RETENTION_KEYS: [&str; 3] = ["cleanup.policy", "retention.ms", "retention.bytes"];
const MIN_IN_SYNC_KEY: &str = "min.insync.replicas";

/// Lists the topics that match `is_included`. The broker omits topics that are denied.
pub async fn list_topics(
    client: &Client,
    is_included: impl Fn(&str) -> bool,
) -> Result<Vec<TopicMetadata>, Reason> {
    let response = fetch_metadata(client, None).await?;
    let topics = response.topics.iter().filter_map(|topic| {
        let name = topic.name.as_ref().filter(|name| is_included(name))?;
        convert_topic(name.as_str().into(), topic).ok()
    });
    Ok(topics.collect())
}

/// Returns one result for each of the distinct `names`. Unlike a listing, this distinguishes a
/// topic that is denied from one that does not exist.
pub async fn describe_topics(
    client: &Client,
    names: &[Name],
) -> Result<Vec<Result<TopicMetadata, Reason>>, Reason> {
    let response = fetch_metadata(client, Some(names)).await?;
    let entries =
        (response.topics.iter()).filter_map(|topic| Some((topic.name.as_ref()?.as_str(), topic)));
    let topics = match_entries(names, |name| &**name, Ok(entries));
    Ok(topics
        .map(|(name, topic)| convert_topic(name.clone(), topic?))
        .collect())
}

/// Updates the client's list of brokers.
pub async fn refresh_brokers(client: &Client) -> Result<(), Reason> {
    fetch_metadata(client, Some(&[])).await.map(drop)
}

async fn fetch_metadata(
    client: &Client,
    names: Option<&[Name]>,
) -> Result<MetadataResponse, Reason> {
    let to_topic =
        |name: &Name| MetadataRequestTopic::default().with_name(Some(to_protocol_string(name)));
    let build_request = |version| {
        MetadataRequest::default()
            .with_topics(names.map(|names| names.iter().map(to_topic).collect()))
            .with_allow_auto_topic_creation(false)
            .with_include_topic_authorized_operations(version >= 8)
    };
    client.send_metadata_request(build_request).await
}

/// Converts `topic`, with every high watermark set to pending.
fn convert_topic(name: Name, topic: &MetadataResponseTopic) -> Result<TopicMetadata, Reason> {
    check_error_code(topic.error_code)?;
    let leaderless = PartitionMetadata {
        leader: None,
        replicas: Replicas::default(),
        high_watermark: Err(Reason::Pending),
        log_start: None,
    };
    let mut partitions = vec![leaderless; topic.partitions.len()];
    for metadata in &topic.partitions {
        let partition = partitions.get_mut(metadata.partition_index as usize);
        let partition = partition.ok_or(Reason::MalformedReply)?;
        partition.leader = Some(metadata.leader_id.0).filter(|&id| id >= 0);
        partition.replicas = Replicas {
            count: metadata.replica_nodes.len() as u16,
            in_sync: metadata.isr_nodes.len() as u16,
            leader_is_preferred: metadata.replica_nodes.first() == Some(&metadata.leader_id),
        };
    }
    // A described topic allows at least the Describe operation, so a value that is not positive
    // means "not sent".
    let operations = topic.topic_authorized_operations;
    Ok(TopicMetadata {
        name,
        id: TopicId(topic.topic_id.as_u128()),
        readable: (operations > 0).then_some(operations & READ_OPERATION_MASK != 0),
        min_in_sync: None,
        partitions,
    })
}

/// Returns the retention settings of the distinct `topics`, as reported by `broker`.
pub async fn fetch_retention(
    client: &Client,
    broker: BrokerId,
    topics: &[Name],
) -> Vec<(Name, Result<Retention, Reason>)> {
    describe_configs(client, broker, topics, &RETENTION_KEYS, parse_retention).await
}

/// Returns `min.insync.replicas` of the distinct `topics`, as reported by `broker`.
pub async fn fetch_min_in_sync_replicas(
    client: &Client,
    broker: BrokerId,
    topics: &[Name],
) -> Vec<(Name, Result<u16, Reason>)> {
    describe_configs(
        client,
        broker,
        topics,
        &[MIN_IN_SYNC_KEY],
        parse_min_in_sync_replicas,
    )
    .await
}

async fn describe_configs<T>(
    client: &Client,
    broker: BrokerId,
    topics: &[Name],
    keys: &[&'static str],
    parse_result: fn(&DescribeConfigsResult) -> Result<T, Reason>,
) -> Vec<(Name, Result<T, Reason>)> {
    let to_resource = |name: &&Name| {
        DescribeConfigsResource::default()
            .with_resource_type(TOPIC_RESOURCE_TYPE)
            .with_resource_name(to_protocol_string(name))
            .with_configuration_keys(Some(keys.iter().map(|&key| key.into()).collect()))
    };
    let mut results = Vec::with_capacity(topics.len());
    client
        .send_to_brokers(
            topics.iter().map(|name| (broker, name)),
            |batch, _| {
                DescribeConfigsRequest::default()
                    .with_resources(batch.iter().map(to_resource).collect())
            },
            |batch, reply| {
                let entries = reply.as_ref().map_err(|&reason| reason).map(|reply| {
                    reply
                        .body
                        .results
                        .iter()
                        .map(|result| (result.resource_name.as_str(), result))
                });
                for (&name, result) in match_entries(batch, |name| &***name, entries) {
                    results.push((name.clone(), result.and_then(parse_result)));
                }
            },
        )
        .await;
    results
}

fn find_config_value<'a>(result: &'a DescribeConfigsResult, key: &str) -> Option<&'a str> {
    let config = result.configs.iter().find(|config| config.name == *key)?;
    config.value.as_deref()
}

fn parse_min_in_sync_replicas(result: &DescribeConfigsResult) -> Result<u16, Reason> {
    check_error_code(result.error_code)?;
    let value = find_config_value(result, MIN_IN_SYNC_KEY).ok_or(Reason::Unsupported)?;
    let value: u32 = value.parse().map_err(|_| Reason::MalformedReply)?;
    Ok(value.try_into().unwrap_or(u16::MAX))
}

fn parse_retention(result: &DescribeConfigsResult) -> Result<Retention, Reason> {
    check_error_code(result.error_code)?;
    let [policy, retention_ms, retention_bytes] =
        RETENTION_KEYS.map(|key| find_config_value(result, key).unwrap_or(""));
    // Each retention limit is -1 if unlimited.
    let parse_limit = |value: &str| {
        value
            .parse::<u64>()
            .ok()
            .filter(|_| policy.contains("delete"))
    };
    Ok(Retention {
        compacts: policy.contains("compact"),
        by_time: parse_limit(retention_ms).map(Duration::from_millis),
        by_size: parse_limit(retention_bytes).is_some(),
    })
}
