//! An admin client built on raw requests, which can send what client libraries reject.
//!
//! Calls retry until they succeed, since topic creation and leader changes cause transient errors.

use anyhow::{Context, Result, anyhow, ensure};
use kafka_protocol::ResponseError::{GroupIdNotFound, TopicAlreadyExists};
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_topics_request::{
    CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig,
};
use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::{
    BrokerId, CreatePartitionsRequest, CreateTopicsRequest, DeleteGroupsRequest,
    DeleteRecordsRequest, DeleteTopicsRequest, FindCoordinatorRequest, ListGroupsRequest,
    ListOffsetsRequest, MetadataRequest, MetadataResponse, OffsetCommitRequest, OffsetFetchRequest,
};

use super::time::{WAIT_TIMEOUT, retry_until_ok, secs};
use super::wire::{Connection, Request, check_error_code, to_protocol_string};

const TIMEOUT_MS: i32 = 30_000;
const LATEST: i64 = -1;
const EARLIEST: i64 = -2;

/// A topic of unreplicated partitions.
pub fn new_topic(name: &str, partitions: i32, configs: &[(&str, &str)]) -> CreatableTopic {
    let configs = configs.iter().map(|(name, value)| {
        CreatableTopicConfig::default()
            .with_name(to_protocol_string(name))
            .with_value(Some(to_protocol_string(value)))
    });
    CreatableTopic::default()
        .with_name(to_protocol_string(name))
        .with_num_partitions(partitions)
        .with_replication_factor(1)
        .with_configs(configs.collect())
}

/// A topic with one replica list per partition. The first replica is the leader.
pub fn new_assigned_topic(name: &str, replicas: &[&[i32]]) -> CreatableTopic {
    let assignments = replicas.iter().zip(0..).map(|(brokers, partition)| {
        CreatableReplicaAssignment::default()
            .with_partition_index(partition)
            .with_broker_ids(brokers.iter().copied().map(BrokerId).collect())
    });
    new_topic(name, -1, &[])
        .with_replication_factor(-1)
        .with_assignments(assignments.collect())
}

/// Builds a non-member OffsetCommit v7 request from `(partition, offset)` pairs.
pub fn build_commit_request(
    group: &str,
    topic: &str,
    offsets: &[(i32, i64)],
) -> OffsetCommitRequest {
    let partitions = offsets.iter().map(|&(partition, offset)| {
        OffsetCommitRequestPartition::default()
            .with_partition_index(partition)
            .with_committed_offset(offset)
    });
    let topic = OffsetCommitRequestTopic::default()
        .with_name(to_protocol_string(topic))
        .with_partitions(partitions.collect());
    OffsetCommitRequest::default()
        .with_group_id(to_protocol_string(group))
        .with_topics(vec![topic])
}

/// Retries `attempt` until it succeeds. Panics after `WAIT_TIMEOUT`.
#[track_caller]
pub fn retry_request<T>(description: &str, attempt: impl FnMut() -> Result<T>) -> T {
    match retry_until_ok(WAIT_TIMEOUT, attempt) {
        Ok(value) => value,
        Err(error) => panic!("can't {description}: {error:#}"),
    }
}

#[derive(Clone)]
pub struct Admin {
    bootstrap: String,
}

impl Admin {
    /// `bootstrap` is a comma-separated list of plaintext addresses.
    pub fn new(bootstrap: &str) -> Self {
        Self {
            bootstrap: bootstrap.to_owned(),
        }
    }

    pub fn get_bootstrap_servers(&self) -> &str {
        &self.bootstrap
    }

    /// Sends `request` to each bootstrap broker in order until one responds.
    pub fn send_request<R: Request>(&self, version: i16, request: &R) -> Result<R::Response> {
        // A suspended broker accepts connections, so use a short timeout if there are others.
        let timeout = if self.bootstrap.contains(',') {
            secs(3)
        } else {
            WAIT_TIMEOUT
        };
        let mut response = Err(anyhow!("no broker"));
        for address in self.bootstrap.split(',') {
            response = response.or_else(|_| {
                Connection::open(address, timeout)?.exchange_request(version, request)
            });
        }
        response
    }

    /// Fetches metadata for `topics`, or for all topics if it is `None`.
    pub fn fetch_metadata(&self, topics: Option<&[&str]>) -> Result<MetadataResponse> {
        let to_request_topic =
            |name: &&str| MetadataRequestTopic::default().with_name(Some(to_protocol_string(name)));
        let request = MetadataRequest::default()
            .with_topics(topics.map(|names| names.iter().map(to_request_topic).collect()))
            .with_allow_auto_topic_creation(false);
        self.send_request(9, &request)
    }

    pub fn connect(&self, broker: i32) -> Result<Connection> {
        let brokers = self.fetch_metadata(Some(&[]))?.brokers;
        let entry = brokers
            .iter()
            .find(|candidate| candidate.node_id.0 == broker);
        let entry = entry.with_context(|| format!("no broker {broker}"))?;
        Connection::open(&format!("{}:{}", entry.host, entry.port), secs(20))
    }

    pub fn find_leader(&self, topic: &str, partition: i32) -> Result<i32> {
        let topic = &self.fetch_metadata(Some(&[topic]))?.topics[0];
        check_error_code(topic.error_code)?;
        let entry = topic
            .partitions
            .iter()
            .find(|candidate| candidate.partition_index == partition);
        Ok(entry.context("no such partition")?.leader_id.0)
    }

    pub fn find_coordinator(&self, group: &str) -> Result<i32> {
        let response = self.send_request(
            3,
            &FindCoordinatorRequest::default().with_key(to_protocol_string(group)),
        )?;
        check_error_code(response.error_code)?;
        Ok(response.node_id.0)
    }

    pub fn connect_to_leader(&self, topic: &str, partition: i32) -> Result<Connection> {
        self.connect(self.find_leader(topic, partition)?)
    }

    pub fn connect_to_coordinator(&self, group: &str) -> Result<Connection> {
        self.connect(self.find_coordinator(group)?)
    }

    /// Creates topics, and waits until the last partition of each serves requests.
    pub fn create_topics(&self, topics: &[CreatableTopic]) {
        let request = CreateTopicsRequest::default()
            .with_topics(topics.to_vec())
            .with_timeout_ms(TIMEOUT_MS);
        retry_request("create topics", || {
            let codes = self
                .send_request(5, &request)?
                .topics
                .into_iter()
                .map(|topic| topic.error_code);
            // An attempt that timed out may have created the topic.
            codes
                .filter(|&code| code != TopicAlreadyExists.code())
                .try_for_each(check_error_code)
        });
        for topic in topics {
            let count = topic.num_partitions.max(topic.assignments.len() as i32);
            self.fetch_end_offset(&topic.name, count - 1);
        }
    }

    pub fn add_partitions(&self, topic: &str, partitions: i32) {
        let expansion = CreatePartitionsTopic::default()
            .with_name(to_protocol_string(topic))
            .with_count(partitions)
            .with_assignments(None);
        let request = CreatePartitionsRequest::default()
            .with_topics(vec![expansion])
            .with_timeout_ms(TIMEOUT_MS);
        retry_request("add partitions", || {
            check_error_code(self.send_request(2, &request)?.results[0].error_code)
        });
        self.fetch_end_offset(topic, partitions - 1);
    }

    /// Sends one DeleteTopics request and ignores per-topic errors.
    pub fn request_deletion(&self, topics: &[String]) -> Result<()> {
        let request = DeleteTopicsRequest::default()
            .with_topic_names(topics.iter().map(|name| to_protocol_string(name)).collect())
            .with_timeout_ms(TIMEOUT_MS);
        self.send_request(4, &request).map(drop)
    }

    pub fn delete_topic(&self, topic: &str) {
        retry_request("delete a topic", || {
            self.request_deletion(&[topic.to_owned()])?;
            ensure!(
                self.fetch_metadata(Some(&[topic]))?.topics[0].error_code != 0,
                "topic {topic} still exists"
            );
            Ok(())
        });
    }

    pub fn delete_records(&self, topic: &str, partition: i32, before: i64) {
        let range = DeleteRecordsPartition::default()
            .with_partition_index(partition)
            .with_offset(before);
        let ranges = DeleteRecordsTopic::default()
            .with_name(to_protocol_string(topic))
            .with_partitions(vec![range]);
        let request = DeleteRecordsRequest::default()
            .with_topics(vec![ranges])
            .with_timeout_ms(TIMEOUT_MS);
        retry_request("delete records", || {
            let response = self
                .connect_to_leader(topic, partition)?
                .exchange_request(2, &request)?;
            check_error_code(response.topics[0].partitions[0].error_code)
        });
    }

    pub fn fetch_end_offset(&self, topic: &str, partition: i32) -> i64 {
        retry_request("read an end offset", || {
            self.list_offset(topic, partition, LATEST)
        })
    }

    pub fn fetch_start_offset(&self, topic: &str, partition: i32) -> i64 {
        retry_request("read a start offset", || {
            self.list_offset(topic, partition, EARLIEST)
        })
    }

    /// Returns the local log start offset. Earlier offsets are in tiered storage.
    pub fn get_local_start_offset(&self, topic: &str, partition: i32) -> i64 {
        const EARLIEST_LOCAL: i64 = -4;
        retry_request("read a local start offset", || {
            self.list_offset(topic, partition, EARLIEST_LOCAL)
        })
    }

    fn list_offset(&self, topic: &str, partition: i32, time: i64) -> Result<i64> {
        let query = ListOffsetsPartition::default()
            .with_partition_index(partition)
            .with_timestamp(time);
        let query = ListOffsetsTopic::default()
            .with_name(to_protocol_string(topic))
            .with_partitions(vec![query]);
        let request = ListOffsetsRequest::default()
            .with_replica_id(BrokerId(-1))
            .with_topics(vec![query]);
        let response = self
            .connect_to_leader(topic, partition)?
            .exchange_request(8, &request)?;
        let result = &response.topics[0].partitions[0];
        check_error_code(result.error_code)?;
        Ok(result.offset)
    }

    /// Commits `(partition, offset)` pairs for a group without members.
    pub fn commit_offsets(&self, group: &str, topic: &str, offsets: &[(i32, i64)]) {
        let request = build_commit_request(group, topic, offsets);
        retry_request("commit", || {
            let response = self
                .connect_to_coordinator(group)?
                .exchange_request(7, &request)?;
            response.topics[0]
                .partitions
                .iter()
                .try_for_each(|result| check_error_code(result.error_code))
        });
    }

    /// Pipelines `requests` without retries. Requires a single-broker cluster.
    pub fn send_pipelined_commits(&self, requests: &[OffsetCommitRequest]) -> Result<()> {
        let mut broker = Connection::open(&self.bootstrap, WAIT_TIMEOUT)?;
        requests
            .iter()
            .try_for_each(|request| broker.send(7, request))?;
        requests.iter().try_for_each(|_| {
            let response = broker.receive::<OffsetCommitRequest>(7)?;
            response.topics[0]
                .partitions
                .iter()
                .try_for_each(|result| check_error_code(result.error_code))
        })
    }

    pub fn fetch_committed_offset(&self, group: &str, topic: &str, partition: i32) -> Option<i64> {
        let query = OffsetFetchRequestTopic::default()
            .with_name(to_protocol_string(topic))
            .with_partition_indexes(vec![partition]);
        let request = OffsetFetchRequest::default()
            .with_group_id(to_protocol_string(group))
            .with_topics(Some(vec![query]));
        retry_request("read a commit", || {
            let response = self
                .connect_to_coordinator(group)?
                .exchange_request(6, &request)?;
            check_error_code(response.error_code)?;
            let result = &response.topics[0].partitions[0];
            check_error_code(result.error_code)?;
            Ok(Some(result.committed_offset).filter(|&offset| offset != -1))
        })
    }

    /// Sends one DeleteGroups request. `GroupIdNotFound` counts as success.
    pub fn request_group_deletion(&self, group: &str) -> Result<()> {
        let request =
            DeleteGroupsRequest::default().with_groups_names(vec![to_protocol_string(group)]);
        let code = self
            .connect_to_coordinator(group)?
            .exchange_request(2, &request)?
            .results[0]
            .error_code;
        if code == GroupIdNotFound.code() {
            Ok(())
        } else {
            check_error_code(code)
        }
    }

    pub fn delete_group(&self, group: &str) {
        retry_request("delete a group", || self.request_group_deletion(group));
    }

    pub fn list_topics(&self) -> Vec<String> {
        let topics = retry_request("list topics", || self.fetch_metadata(None)).topics;
        topics
            .into_iter()
            .filter_map(|topic| Some(topic.name?.to_string()))
            .collect()
    }

    /// Groups of every type, from every broker.
    pub fn list_groups(&self) -> Vec<String> {
        retry_request("list groups", || {
            let mut groups = Vec::new();
            for broker in self.fetch_metadata(Some(&[]))?.brokers {
                let response = self
                    .connect(broker.node_id.0)?
                    .exchange_request(4, &ListGroupsRequest::default())?;
                check_error_code(response.error_code)?;
                groups.extend(
                    response
                        .groups
                        .iter()
                        .map(|group| group.group_id.to_string()),
                );
            }
            Ok(groups)
        })
    }
}
