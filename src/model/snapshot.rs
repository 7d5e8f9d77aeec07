//! The state of one cluster at one point in time. Every output is rendered from it.

use std::sync::Arc;

use super::audit::AuditSnapshot;
use super::history::HistoryStore;
use super::keys::TrafficSnapshot;
use super::pipeline::PipelineSet;
use super::{
    AlertRouting, Broker, BrokerId, ClockOffset, Finding, FindingKind, GroupSnapshot, Name, Offset,
    Replicas, Severity, Time, UnavailablePartition, labelled,
};

#[derive(Debug, Clone, Default)]
pub struct Snapshot {
    pub cluster: Name,
    pub at: Time,
    /// Converts the times in this snapshot for output. The times of findings are already converted.
    pub clock_offset: ClockOffset,
    /// The number of finished polls, including failed ones.
    pub poll_count: u64,
    /// True if the latest poll reached the cluster. Otherwise `error` has the reason.
    pub up: bool,
    pub error: Option<String>,
    pub last_poll: Option<Time>,
    pub poll_seconds: f64,
    pub interval_seconds: f64,
    pub window_seconds: f64,
    /// The number of the latest poll whose fetch job has completed, within the read budget.
    pub last_fetched_poll: u64,
    /// The error from loading the policy file, while the previous policy stays active.
    pub policy_error: Option<String>,
    pub brokers: Vec<Broker>,
    /// The unavailable partitions of the monitored topics and the offsets topic, sorted by topic.
    /// `None` without recent metadata.
    pub unavailable_partitions: Option<Arc<[UnavailablePartition]>>,
    /// The groups, sorted by id.
    pub groups: Vec<GroupSnapshot>,
    pub pipelines: Arc<PipelineSet>,
    /// The topics, sorted by name. A declared topic is included even if it does not exist, with no
    /// partitions.
    pub topics: Vec<TopicSnapshot>,
    /// The most recent findings, newest first.
    pub findings: Vec<Arc<Finding>>,
    pub last_findings: Vec<LastFinding>,
    pub history: HistoryStore,
    /// True if key hashes use a configured secret.
    pub key_secret_set: bool,
}

impl Snapshot {
    pub fn find_group(&self, id: &str) -> Option<&GroupSnapshot> {
        let index = self.groups.binary_search_by(|group| (*group.id).cmp(id));
        index.ok().map(|index| &self.groups[index])
    }

    pub fn find_topic(&self, name: &str) -> Option<&TopicSnapshot> {
        let index = self
            .topics
            .binary_search_by(|topic| (*topic.name).cmp(name));
        index.ok().map(|index| &self.topics[index])
    }

    /// Returns the routing of `group` on `topic` if the group exists, or else that of `topic`.
    pub fn find_routing(&self, topic: &str, group: Option<&str>) -> Option<&AlertRouting> {
        let Some(group) = group.and_then(|id| self.find_group(id)) else {
            return Some(&self.find_topic(topic)?.routing);
        };
        let subscription = group.find_subscription(Some(topic));
        Some(subscription.map_or(&group.routing, |subscription| &subscription.routing))
    }
}

#[derive(Debug, Clone, Default)]
pub struct TopicSnapshot {
    pub name: Name,
    pub routing: Arc<AlertRouting>,
    /// The partitions, indexed by partition. Empty if the topic does not exist or its metadata is
    /// stale.
    pub partitions: Vec<PartitionSnapshot>,
    /// True if the topic is compacted. False while the topic's configuration is unknown.
    pub compacted: bool,
    /// Offsets appended since kfresh started.
    pub records: u64,
    pub producer_delay_seconds: Option<f64>,
    /// `silence_seconds` and `silence_objective_seconds` are set only with `producer.maxSilence`.
    pub silence_seconds: Option<f64>,
    pub silence_objective_seconds: Option<f64>,
    pub traffic: TrafficSnapshot,
    pub audit: Option<Arc<AuditSnapshot>>,
    pub checks: Vec<(Check, Severity)>,
    pub violations: Vec<Violation>,
}

impl TopicSnapshot {
    /// Returns the severity of `check`, if it is enabled.
    pub fn find_check(&self, check: Check) -> Option<Severity> {
        let mut checks = self.checks.iter();
        checks.find_map(|&(other, severity)| (other == check).then_some(severity))
    }

    /// True if nothing has been appended for longer than `producer.maxSilence`.
    pub fn is_silent(&self) -> bool {
        self.silence_seconds
            .zip(self.silence_objective_seconds)
            .is_some_and(|(seconds, limit)| seconds > limit)
    }
}

#[derive(Debug, Clone, Copy)]
pub struct PartitionSnapshot {
    pub leader: Option<BrokerId>,
    pub replicas: Replicas,
    pub log_start: Option<Offset>,
    pub high_watermark: Option<Offset>,
}

labelled! {
    /// A condition that can be enabled to alert on a topic.
    pub enum Check {
        HotPartition = "hot_partition",
        Transaction = "transaction",
        PartitionCount = "partition_count",
        SequenceGap = "sequence_gap",
        NullKey = "null_key",
        OutOfOrder = "out_of_order",
        Duplicate = "duplicate",
        KeySplit = "key_split",
        KeyMismatch = "key_mismatch",
        InvalidTransition = "invalid_transition",
        Silence = "silence",
        Policy = "policy",
        Audit = "audit",
    }
}

/// A policy rule violated by the cluster or by the policy itself.
#[derive(Debug, Clone, PartialEq)]
pub struct Violation {
    pub rule: Name,
    pub group: Option<Name>,
    pub detail: String,
    pub remedy: &'static str,
}

#[derive(Debug, Clone, PartialEq)]
pub struct LastFinding {
    pub topic: Name,
    pub group: Option<Name>,
    pub kind: FindingKind,
    pub at: Time,
    /// The number of reported findings. The audit and the key sample report only some occurrences.
    pub count: u64,
}
