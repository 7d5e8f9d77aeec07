//! Group members implemented with raw requests, to scale to thousands and support any protocol.

use anyhow::Result;
use bytes::Bytes;
use kafka_protocol::messages::consumer_protocol_assignment::TopicPartition;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::streams_group_heartbeat_request::{Subtopology, Topology};
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::{
    ConsumerGroupHeartbeatRequest, ConsumerProtocolAssignment, ConsumerProtocolSubscription,
    JoinGroupRequest, OffsetCommitRequest, ShareGroupHeartbeatRequest,
    StreamsGroupHeartbeatRequest, SyncGroupRequest,
};
use kafka_protocol::protocol::{Encodable, StrBytes};

use super::admin::build_commit_request;
use super::wire::{Connection, check_error_code, to_protocol_string};

/// The session timeout is one day, so that a classic member needs no heartbeat.
const SESSION_TIMEOUT_MS: i32 = 86_400_000;

/// The only member of its group.
pub struct Member {
    group: String,
    id: StrBytes,
    generation: i32,
    /// False until a heartbeat response has had partitions.
    is_assigned: bool,
}

/// The heartbeats of share groups and consumer groups have the same fields in different types.
macro_rules! define_heartbeat {
    ($name:ident, $request:ty) => {
        fn $name(&mut self, coordinator: &mut Connection, request: $request) -> Result<()> {
            let request = request
                .with_group_id(to_protocol_string(&self.group))
                .with_member_id(self.id.clone())
                .with_member_epoch(self.generation);
            let response = coordinator.exchange_request(1, &request)?;
            check_error_code(response.error_code)?;
            self.generation = response.member_epoch;
            self.is_assigned |=
                (response.assignment).is_some_and(|it| !it.topic_partitions.is_empty());
            Ok(())
        }
    };
}

impl Member {
    /// Joins as a classic consumer that is assigned every partition of `topic`.
    pub fn join_as_consumer(
        coordinator: &mut Connection,
        group: &str,
        topic: &str,
        partitions: i32,
    ) -> Result<Self> {
        let subscription =
            ConsumerProtocolSubscription::default().with_topics(vec![to_protocol_string(topic)]);
        let partitions = TopicPartition::default()
            .with_topic(to_protocol_string(topic))
            .with_partitions((0..partitions).collect());
        let assignment =
            ConsumerProtocolAssignment::default().with_assigned_partitions(vec![partitions]);
        let (subscription, assignment) = (
            encode_versioned_message(&subscription)?,
            encode_versioned_message(&assignment)?,
        );
        Self::join_classic_group(coordinator, group, "consumer", subscription, assignment)
    }

    /// A classic member of any protocol type, such as `connect`.
    pub fn join_classic_group(
        coordinator: &mut Connection,
        group: &str,
        protocol_type: &str,
        metadata: Bytes,
        assignment: Bytes,
    ) -> Result<Self> {
        let protocol = JoinGroupRequestProtocol::default()
            .with_name(to_protocol_string("range"))
            .with_metadata(metadata);
        let join = JoinGroupRequest::default()
            .with_group_id(to_protocol_string(group))
            .with_session_timeout_ms(SESSION_TIMEOUT_MS)
            .with_rebalance_timeout_ms(10_000)
            .with_protocol_type(to_protocol_string(protocol_type))
            .with_protocols(vec![protocol]);
        // The last version in which a new member joins with one request.
        let joined = coordinator.exchange_request(3, &join)?;
        check_error_code(joined.error_code)?;

        let assignment = SyncGroupRequestAssignment::default()
            .with_member_id(joined.member_id.clone())
            .with_assignment(assignment);
        let sync = SyncGroupRequest::default()
            .with_group_id(to_protocol_string(group))
            .with_generation_id(joined.generation_id)
            .with_member_id(joined.member_id.clone())
            .with_assignments(vec![assignment]);
        check_error_code(coordinator.exchange_request(3, &sync)?.error_code)?;
        Ok(Self {
            group: group.into(),
            id: joined.member_id,
            generation: joined.generation_id,
            is_assigned: true,
        })
    }

    /// Joins a streams group (KIP-1071). Without heartbeats the session expires in 45 s.
    pub fn join_streams_group(
        coordinator: &mut Connection,
        group: &str,
        topic: &str,
    ) -> Result<Self> {
        let subtopology = Subtopology::default()
            .with_subtopology_id(to_protocol_string("0"))
            .with_source_topics(vec![to_protocol_string(topic)]);
        let join = StreamsGroupHeartbeatRequest::default()
            .with_group_id(to_protocol_string(group))
            .with_member_id(to_protocol_string("member"))
            .with_process_id(Some(to_protocol_string("process")))
            .with_rebalance_timeout_ms(10_000)
            .with_topology(Some(
                Topology::default().with_subtopologies(vec![subtopology]),
            ))
            .with_active_tasks(Some(Vec::new()))
            .with_standby_tasks(Some(Vec::new()))
            .with_warmup_tasks(Some(Vec::new()));
        let joined = coordinator.exchange_request(0, &join)?;
        check_error_code(joined.error_code)?;
        Ok(Self {
            group: group.into(),
            id: joined.member_id,
            generation: joined.member_epoch,
            is_assigned: joined.active_tasks.is_some_and(|tasks| !tasks.is_empty()),
        })
    }

    /// Joins a share group (KIP-932). Without heartbeats the session expires in 45 s.
    pub fn join_share_group(
        coordinator: &mut Connection,
        group: &str,
        topic: &str,
    ) -> Result<Self> {
        let mut member = Self::new_unjoined(group);
        let join = ShareGroupHeartbeatRequest::default()
            .with_subscribed_topic_names(Some(vec![to_protocol_string(topic)]));
        member.send_share_heartbeat(coordinator, join)?;
        Ok(member)
    }

    /// Joins with the consumer protocol (KIP-848). Without heartbeats the session expires in 45 s.
    pub fn join_consumer_group(
        coordinator: &mut Connection,
        group: &str,
        topic: &str,
    ) -> Result<Self> {
        let mut member = Self::new_unjoined(group);
        let join = ConsumerGroupHeartbeatRequest::default()
            .with_rebalance_timeout_ms(10_000)
            .with_subscribed_topic_names(Some(vec![to_protocol_string(topic)]))
            .with_topic_partitions(Some(Vec::new()));
        member.send_consumer_heartbeat(coordinator, join)?;
        Ok(member)
    }

    /// Sends a heartbeat to a share group. Returns whether the member has partitions.
    pub fn poll_share_assignment(&mut self, coordinator: &mut Connection) -> Result<bool> {
        self.send_share_heartbeat(coordinator, Default::default())?;
        Ok(self.is_assigned)
    }

    /// Sends a heartbeat to a consumer group. Returns whether the member has partitions.
    pub fn poll_consumer_assignment(&mut self, coordinator: &mut Connection) -> Result<bool> {
        self.send_consumer_heartbeat(coordinator, Default::default())?;
        Ok(self.is_assigned)
    }

    fn new_unjoined(group: &str) -> Self {
        Self {
            group: group.into(),
            id: to_protocol_string("member"),
            generation: 0,
            is_assigned: false,
        }
    }

    define_heartbeat!(send_share_heartbeat, ShareGroupHeartbeatRequest);
    define_heartbeat!(send_consumer_heartbeat, ConsumerGroupHeartbeatRequest);

    /// A commit of `(partition, offset)` pairs from this member.
    pub fn build_commit_request(&self, topic: &str, offsets: &[(i32, i64)]) -> OffsetCommitRequest {
        build_commit_request(&self.group, topic, offsets)
            .with_member_id(self.id.clone())
            .with_generation_id_or_member_epoch(self.generation)
    }
}

/// The consumer protocol's messages start with their version.
fn encode_versioned_message(message: &impl Encodable) -> Result<Bytes> {
    let mut bytes = 0_i16.to_be_bytes().to_vec();
    message.encode(&mut bytes, 0)?;
    Ok(bytes.into())
}
