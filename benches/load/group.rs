//! A group of the workload: its type, its member and its commits.

use anyhow::Result;
use clap::ValueEnum;
use kafka_protocol::messages::alter_share_group_offsets_request::{
    AlterShareGroupOffsetsRequestPartition, AlterShareGroupOffsetsRequestTopic,
};
use kafka_protocol::messages::{AlterShareGroupOffsetsRequest, OffsetCommitRequest};

use crate::harness::admin::{build_commit_request, retry_request};
use crate::harness::member::Member;
use crate::harness::wire::{Connection, check_error_code, to_protocol_string};

/// The first version that members of the consumer protocol may use.
const COMMIT_VERSION: i16 = 9;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum GroupType {
    Classic,
    /// The consumer protocol of KIP-848
    Consumer,
    Share,
    /// The three types in turn
    Mixed,
}

impl GroupType {
    pub fn select_for_group(self, index: usize) -> Self {
        match self {
            Self::Mixed => [Self::Classic, Self::Consumer, Self::Share][index % 3],
            _ => self,
        }
    }
}

pub enum CommitPattern {
    KeepsUp,
    /// The lag, in offsets.
    Trails(usize),
    /// The committed offset of each partition.
    Stuck(Vec<usize>),
}

pub struct Group {
    pub name: String,
    pub group_type: GroupType,
    pub coordinator: i32,
    pub topic: usize,
    /// `None` for a dead group.
    pub slot: Option<u32>,
    pub pattern: CommitPattern,
    pub member: Option<Member>,
    /// The topic's high watermark at the group's last commit.
    pub last_high_watermark: usize,
}

impl Group {
    pub fn get_committed_offset(&self, partition: i32) -> usize {
        match &self.pattern {
            CommitPattern::KeepsUp => self.last_high_watermark,
            CommitPattern::Trails(offsets) => self.last_high_watermark - offsets,
            CommitPattern::Stuck(offsets) => offsets[partition as usize],
        }
    }

    /// A share group's offsets can be set only while it is empty, so only a stuck one gets a member.
    pub fn add_member(&mut self, coordinator: &mut Connection, topic: &str, partitions: i32) {
        let name = &self.name;
        self.member = retry_request("join a group", || match (self.group_type, &self.pattern) {
            (GroupType::Share, CommitPattern::Stuck(_)) => {
                Member::join_share_group(coordinator, name, topic).map(Some)
            }
            (GroupType::Share, _) => Ok(None),
            (GroupType::Consumer, _) => {
                Member::join_consumer_group(coordinator, name, topic).map(Some)
            }
            _ => Member::join_as_consumer(coordinator, name, topic, partitions).map(Some),
        });
    }

    /// Sends a heartbeat. Returns false if the coordinator has not assigned the member's partitions.
    pub fn poll_assignment(&mut self, coordinator: &mut Connection) -> Result<bool> {
        match (self.group_type, &mut self.member) {
            (GroupType::Consumer, Some(member)) => member.poll_consumer_assignment(coordinator),
            (GroupType::Share, Some(member)) => member.poll_share_assignment(coordinator),
            _ => Ok(true),
        }
    }

    pub fn can_commit(&self) -> bool {
        self.group_type != GroupType::Share || self.member.is_none()
    }

    /// Sends the offsets without waiting for the response.
    pub fn send_commit(&self, broker: &mut Connection, topic: &str, partitions: i32) -> Result<()> {
        let offsets =
            Vec::from_iter((0..partitions).map(|it| (it, self.get_committed_offset(it) as i64)));
        if self.group_type != GroupType::Share {
            let request = match &self.member {
                Some(member) => member.build_commit_request(topic, &offsets),
                None => build_commit_request(&self.name, topic, &offsets),
            };
            return broker.send(COMMIT_VERSION, &request);
        }
        let partitions = offsets.into_iter().map(|(partition, offset)| {
            AlterShareGroupOffsetsRequestPartition::default()
                .with_partition_index(partition)
                .with_start_offset(offset)
        });
        let topic = AlterShareGroupOffsetsRequestTopic::default()
            .with_topic_name(to_protocol_string(topic))
            .with_partitions(partitions.collect());
        let request = AlterShareGroupOffsetsRequest::default()
            .with_group_id(to_protocol_string(&self.name))
            .with_topics(vec![topic]);
        broker.send(0, &request)
    }

    pub fn receive_commit_response(&self, broker: &mut Connection) -> Result<()> {
        if self.group_type == GroupType::Share {
            let response = broker.receive::<AlterShareGroupOffsetsRequest>(0)?;
            check_error_code(response.error_code)?;
            let mut results = response.responses.iter().flat_map(|it| &it.partitions);
            return results.try_for_each(|result| check_error_code(result.error_code));
        }
        let response = broker.receive::<OffsetCommitRequest>(COMMIT_VERSION)?;
        let mut results = response.topics.iter().flat_map(|it| &it.partitions);
        results.try_for_each(|result| check_error_code(result.error_code))
    }
}
