//! The members and assignments of groups, from their coordinators.

use std::sync::Arc;

use bytes::Buf;
use kafka_protocol::messages::{
    ConsumerGroupDescribeRequest, DescribeGroupsRequest, GroupId, ShareGroupDescribeRequest,
    StreamsGroupDescribeRequest, describe_groups_response, streams_group_describe_response,
};

use super::client::{Client, match_entries};
use super::error::check_error_code;
use super::groups::{GroupListing, is_consumer_protocol};
use super::request::to_protocol_string;
use crate::model::{GroupType, Member, MemberAssignment, Membership, Name, Partition, Reason};

/// Converts a consumer group or a share group, whose replies have the same fields in different types.
macro_rules! convert_assigned_group {
    ($group:expr) => {{
        let members = $group.members.iter().map(|member| MemberAssignment {
            member: build_member(&member.member_id, &member.client_id, &member.client_host),
            assigned: (member.assignment.topic_partitions.iter())
                .map(|topic| convert_assignment(&topic.topic_name, &topic.partitions))
                .collect(),
        });
        build_membership(
            $group.error_code,
            &$group.group_state,
            Some($group.group_epoch),
            true,
            members,
        )
    }};
}

pub struct MemberQuery {
    pub group: Name,
    pub listing: GroupListing,
    /// If true, an empty group is described too, unless it is classic and therefore has no epoch.
    pub needs_epoch: bool,
}

impl MemberQuery {
    fn needs_request(&self) -> bool {
        !self.listing.is_empty
            || (self.needs_epoch && self.listing.group_type != Some(GroupType::Classic))
    }

    /// Returns the membership that the listing implies, if the group is empty.
    fn infer_membership(&self) -> Option<Membership> {
        (self.listing.is_empty && self.listing.group_type.is_some()).then(|| Membership {
            assigns_partitions: self.listing.assigns_partitions,
            ..Membership::default()
        })
    }
}

/// Passes each group's id and membership to `on_result`. `on_result` is not called for a group
/// whose type cannot be described.
pub async fn describe_groups(
    client: &Client,
    queries: &[MemberQuery],
    mut on_result: impl FnMut(&Name, Result<Membership, Reason>),
) {
    for query in queries.iter().filter(|query| !query.needs_request()) {
        if let Some(membership) = query.infer_membership() {
            on_result(&query.group, Ok(membership));
        }
    }
    let to_group_ids = |batch: &[&MemberQuery]| -> Vec<GroupId> {
        batch
            .iter()
            .map(|query| to_protocol_string(&query.group))
            .collect()
    };
    // Each group type has its own request, and their replies share only field names.
    macro_rules! describe {
        ($group_type:expr, $request:ty, $set_ids:ident, $convert:expr) => {
            client.send_to_brokers(
                (queries.iter())
                    .filter(|query| {
                        query.listing.group_type == Some($group_type) && query.needs_request()
                    })
                    .map(|query| (query.listing.coordinator, query)),
                |batch, _| <$request>::default().$set_ids(to_group_ids(batch)),
                |batch, reply| {
                    let entries = reply.as_ref().map_err(|&reason| reason).map(|reply| {
                        reply
                            .body
                            .groups
                            .iter()
                            .map(|group| (group.group_id.as_str(), group))
                    });
                    for (query, group) in match_entries(batch, |query| &*query.group, entries) {
                        let result = (group.and_then($convert))
                            .or_else(|reason| query.infer_membership().ok_or(reason));
                        on_result(&query.group, result);
                    }
                },
            )
        };
    }
    describe!(
        GroupType::Classic,
        DescribeGroupsRequest,
        with_groups,
        convert_classic_group
    )
    .await;
    describe!(
        GroupType::Consumer,
        ConsumerGroupDescribeRequest,
        with_group_ids,
        |group| convert_assigned_group!(group)
    )
    .await;
    describe!(
        GroupType::Share,
        ShareGroupDescribeRequest,
        with_group_ids,
        |group| convert_assigned_group!(group)
    )
    .await;
    describe!(
        GroupType::Streams,
        StreamsGroupDescribeRequest,
        with_group_ids,
        convert_streams_group
    )
    .await;
}

fn convert_classic_group(
    group: &describe_groups_response::DescribedGroup,
) -> Result<Membership, Reason> {
    let assigns_partitions = is_consumer_protocol(&group.protocol_type);
    let members = group.members.iter().map(|member| MemberAssignment {
        member: build_member(&member.member_id, &member.client_id, &member.client_host),
        assigned: assigns_partitions
            .then(|| parse_assignment(&member.member_assignment))
            .flatten()
            .unwrap_or_default(),
    });
    build_membership(
        group.error_code,
        &group.group_state,
        None,
        assigns_partitions,
        members,
    )
}

/// An active task consumes the partition with its index in each source topic of its subtopology.
fn convert_streams_group(
    group: &streams_group_describe_response::DescribedGroup,
) -> Result<Membership, Reason> {
    let subtopologies = (group.topology.iter())
        .flat_map(|topology| topology.subtopologies.iter().flatten())
        .map(|subtopology| (&subtopology.subtopology_id, subtopology));
    let subtopologies = foldhash::HashMap::from_iter(subtopologies);
    let members = group.members.iter().map(|member| {
        let assigned = member.assignment.active_tasks.iter().filter_map(|tasks| {
            let subtopology = subtopologies.get(&tasks.subtopology_id)?;
            let repartition_topics = subtopology.repartition_source_topics.iter();
            let topics = (subtopology.source_topics.iter())
                .chain(repartition_topics.map(|topic| &topic.name));
            Some(topics.map(|topic| convert_assignment(topic, &tasks.partitions)))
        });
        MemberAssignment {
            member: build_member(&member.member_id, &member.client_id, &member.client_host),
            assigned: assigned.flatten().collect(),
        }
    });
    build_membership(
        group.error_code,
        &group.group_state,
        Some(group.group_epoch),
        true,
        members,
    )
}

fn convert_assignment(topic: &str, partitions: &[i32]) -> (Name, Vec<Partition>) {
    let partitions = partitions.iter().filter_map(|&index| index.try_into().ok());
    (topic.into(), partitions.map(Partition).collect())
}

fn build_membership(
    error_code: i16,
    group_state: &str,
    epoch: Option<i32>,
    assigns_partitions: bool,
    members: impl Iterator<Item = MemberAssignment>,
) -> Result<Membership, Reason> {
    check_error_code(error_code)?;
    let rebalancing = match group_state {
        "Dead" => return Err(Reason::NotFound),
        // A streams group is NotReady for as long as one of its topics is missing.
        "Stable" | "Empty" | "NotReady" => false,
        _ => true,
    };
    Ok(Membership {
        rebalancing,
        assigns_partitions,
        members: members.collect(),
        epoch,
    })
}

fn build_member(member_id: &str, client_id: &str, client_host: &str) -> Arc<Member> {
    Arc::new(Member {
        id: member_id.into(),
        client_id: client_id.into(),
        host: client_host.trim_start_matches('/').into(),
    })
}

/// Parses the prefix that all versions of ConsumerProtocolAssignment share. Any client may have
/// written `bytes`, so `None` is not an error.
fn parse_assignment(mut bytes: &[u8]) -> Option<Vec<(Name, Vec<Partition>)>> {
    let _version = bytes.try_get_i16().ok()?;
    (0..bytes.try_get_i32().ok()?)
        .map(|_| {
            let length = bytes.try_get_u16().ok()?;
            let topic = str::from_utf8(bytes.split_off(..usize::from(length))?).ok()?;
            let partitions =
                (0..bytes.try_get_i32().ok()?).map(|_| bytes.try_get_u32().ok().map(Partition));
            Some((topic.into(), partitions.collect::<Option<_>>()?))
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const ASSIGNMENT: &[u8] = b"\0\x03\0\0\0\x01\0\x06orders\0\0\0\x02\0\0\0\x00\0\0\0\x07";

    #[test]
    fn assignment_yields_topics_and_partitions() {
        let expected = vec![("orders".into(), vec![Partition(0), Partition(7)])];
        assert_eq!(parse_assignment(ASSIGNMENT), Some(expected));
    }

    #[test]
    fn truncated_assignment_and_oversized_count_are_rejected() {
        assert!(
            (0..ASSIGNMENT.len()).all(|length| parse_assignment(&ASSIGNMENT[..length]).is_none())
        );
        assert_eq!(parse_assignment(b"\0\0\x7f\xff\xff\xff"), None);
    }
}
