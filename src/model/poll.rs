//! The results of one poll of the cluster, including errors.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    BrokerId, Name, Offset, Partition, Reason, Replicas, Time, TopicId, Unavailability, labelled,
};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Poll {
    pub started: Time,
    pub ended: Time,
    pub brokers: Vec<Broker>,
    /// Every monitored topic, sorted by name. An absent topic has been deleted.
    pub topics: Vec<TopicMetadata>,
    /// Declared topics without a Describe ACL. Their existence is unknown.
    pub denied: Vec<Name>,
    /// Every monitored group that is listed, declared or known from an earlier poll.
    pub groups: Vec<GroupOffsets>,
    /// `__consumer_offsets`, without offsets. `None` if it does not exist or Describe is denied.
    pub offsets_topic: Option<TopicMetadata>,
}

impl Poll {
    pub fn find_topic_index(&self, topic: &str) -> Option<usize> {
        self.topics
            .binary_search_by(|other| (*other.name).cmp(topic))
            .ok()
    }

    pub fn find_topic(&self, name: &str) -> Option<&TopicMetadata> {
        self.find_topic_index(name).map(|index| &self.topics[index])
    }

    /// True if the requests for every broker, partition and group completed.
    pub fn is_complete(&self) -> bool {
        self.brokers.iter().all(|broker| broker.reachable)
            && self
                .topics
                .iter()
                .flat_map(|topic| &topic.partitions)
                .all(|partition| partition.high_watermark.is_ok())
            && self.groups.iter().all(|group| {
                matches!(
                    group.commits,
                    Ok(_) | Err(Reason::Denied | Reason::Unsupported)
                )
            })
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Broker {
    #[schema(value_type = i32)]
    pub id: BrokerId,
    pub address: String,
    pub reachable: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TopicMetadata {
    pub name: Name,
    pub id: TopicId,
    /// Whether the principal has the Read ACL. `None` if the broker did not report it.
    pub readable: Option<bool>,
    /// `min.insync.replicas`. Fetched only while the topic is under-replicated.
    pub min_in_sync: Option<u16>,
    /// The partition metadata, indexed by partition.
    pub partitions: Vec<PartitionMetadata>,
}

impl TopicMetadata {
    pub fn is_read_denied(&self) -> bool {
        self.readable == Some(false)
    }

    /// True if a partition has a leader and a replica that is not in sync.
    pub fn is_under_replicated(&self) -> bool {
        self.partitions.iter().any(|partition| {
            partition.leader.is_some() && partition.replicas.in_sync < partition.replicas.count
        })
    }

    pub fn find_unavailability(&self, partition: Partition) -> Option<Unavailability> {
        let metadata = self.partitions.get(partition.as_index())?;
        Unavailability::detect_unavailability(metadata.leader, metadata.replicas, self.min_in_sync)
    }
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct PartitionMetadata {
    pub leader: Option<BrokerId>,
    pub replicas: Replicas,
    pub high_watermark: Result<HighWatermarkSample, Reason>,
    /// The log start offset, requested only if it can change a result.
    pub log_start: Option<Offset>,
}

/// The high watermark at some time between `requested_at` and `received_at`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct HighWatermarkSample {
    pub offset: Offset,
    pub requested_at: Time,
    pub received_at: Time,
    /// `None` before Kafka 2.1.
    #[serde(default)]
    pub leader_epoch: Option<i32>,
}

/// A request for the offset at which a past leader epoch ends in the current leader's log.
#[derive(Debug, Clone, PartialEq)]
pub struct EpochQuery {
    pub topic: Name,
    pub partition: Partition,
    pub leader: BrokerId,
    pub epoch: i32,
}

labelled! {
    pub enum GroupType {
        /// The classic group protocol. Also used for every group of a broker that reports no group
        /// types.
        Classic = "classic",
        /// The consumer group protocol (KIP-848).
        Consumer = "consumer",
        /// A share group (KIP-932).
        Share = "share",
        /// A streams group (KIP-1071).
        Streams = "streams",
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GroupOffsets {
    pub id: Name,
    /// The group type from the latest listing that included the group.
    pub group_type: Option<GroupType>,
    /// Whether a broker listed the group in this poll.
    pub listed: bool,
    /// The time when `commits` was received, always before the high watermarks were requested.
    pub at: Time,
    /// Committed offsets on monitored topics, sorted by topic. Empty if the coordinator has none.
    pub commits: Result<Vec<TopicCommits>, Reason>,
    /// The broker that returned `commits`. `None` if `commits` is an error.
    pub coordinator: Option<BrokerId>,
    /// The group's partition of `__consumer_offsets`, if it is known to be unavailable.
    pub offsets_partition_outage: Option<(Partition, Unavailability)>,
    /// The topics with commits of the group that are filtered out or on another shard.
    #[serde(default)]
    pub other_topics: Vec<Name>,
    /// The latest known topology of a streams group.
    #[serde(default)]
    pub topology: Option<Arc<Topology>>,
    /// `None` if DescribeGroups failed. The same `Arc` is reused while the membership is unchanged.
    pub membership: Option<Arc<Membership>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TopicCommits {
    pub topic: Name,
    /// The committed offsets, sorted by partition. For a share group, these are the stored start
    /// offsets.
    pub offsets: Vec<(Partition, Offset)>,
    /// For a share group, the broker's lag on each partition, sorted by partition. A partition
    /// with an error has no entry in `offsets`.
    pub share_lags: Vec<(Partition, Result<i64, Reason>)>,
}

impl TopicCommits {
    pub fn find_share_lag(&self, partition: Partition) -> Option<Result<i64, Reason>> {
        let index = self
            .share_lags
            .binary_search_by_key(&partition, |&(partition, _)| partition);
        let (_, lag) = self.share_lags[index.ok()?];
        Some(lag)
    }

    /// Returns `offsets`, with each start offset of a share group raised to the high watermark
    /// minus the lag.
    pub fn list_positions(
        &self,
        get_high_watermark: impl Fn(Partition) -> Option<Offset>,
    ) -> impl Iterator<Item = (Partition, Offset)> {
        self.offsets.iter().map(move |&(partition, offset)| {
            let lag = self.find_share_lag(partition).and_then(Result::ok);
            let position = lag.and_then(|lag| Some(get_high_watermark(partition)? + -lag));
            (partition, position.unwrap_or(offset).max(offset))
        })
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Membership {
    /// While true, a classic group's assignments in `members` are not valid.
    pub rebalancing: bool,
    /// False for Connect workers and others whose assignments are not partitions.
    pub assigns_partitions: bool,
    pub members: Vec<MemberAssignment>,
    /// The group epoch, which increases when a member joins or leaves or a subscription changes.
    /// `None` for a classic group, and for an empty group whose epoch has stopped changing.
    pub epoch: Option<i32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MemberAssignment {
    pub member: Arc<Member>,
    pub assigned: Vec<(Name, Vec<Partition>)>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Member {
    #[schema(value_type = String)]
    pub id: Name,
    pub client_id: String,
    pub host: String,
}

/// The topology of a streams group, as its coordinator describes it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Topology {
    /// False if the outputs include only repartition topics.
    pub has_sink_topics: bool,
    pub subtopologies: Vec<Subtopology>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Subtopology {
    pub input_topics: Vec<Name>,
    pub output_topics: Vec<Name>,
}

/// A topic's retention and cleanup settings.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Retention {
    pub compacts: bool,
    /// `retention.ms`, if it sets a limit and `cleanup.policy` includes `delete`.
    pub by_time: Option<Duration>,
    /// Whether `retention.bytes` sets a limit, and `cleanup.policy` has `delete`.
    pub by_size: bool,
}

labelled! {
    /// The type of a Kafka request.
    pub enum Operation {
        Metadata = "metadata",
        ListGroups = "list_groups",
        DescribeGroups = "describe_groups",
        Commits = "commits",
        Offsets = "offsets",
        Configs = "configs",
        Fetch = "fetch",
        Other = "other",
    }
}

labelled! {
    /// The purpose of a fetch.
    pub enum FetchPurpose {
        Probe = "probe",
        Sample = "sample",
        Audit = "audit",
    }
}
