//! Lists groups and finds their coordinators.

use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::{FindCoordinatorRequest, ListGroupsRequest};

use super::client::{Client, match_entries};
use super::error::check_error_code;
use super::request::to_protocol_string;
use crate::model::{BrokerId, GroupType, Reason};

/// The first version of FindCoordinator that takes several keys.
const MULTI_KEY_VERSION: i16 = 4;

#[derive(Debug, Clone, Copy)]
pub struct GroupListing {
    pub coordinator: BrokerId,
    /// `None` for a type that kfresh does not know.
    pub group_type: Option<GroupType>,
    /// False for Connect workers and others whose assignments are not partitions.
    pub assigns_partitions: bool,
    /// False if the group has members, or the broker reports no states.
    pub is_empty: bool,
}

pub fn is_consumer_protocol(protocol_type: &str) -> bool {
    // A group that has only ever committed offsets has no protocol type.
    matches!(protocol_type, "consumer" | "")
}

/// Passes the groups that each broker coordinates to `on_group`, and returns each broker's result.
pub async fn list_groups(
    client: &Client,
    brokers: &[BrokerId],
    mut on_group: impl FnMut(&str, GroupListing),
) -> Vec<Result<(), Reason>> {
    let mut results = vec![Ok(()); brokers.len()];
    client
        .send_to_brokers(
            brokers.iter().copied().zip(0..),
            |_, _| ListGroupsRequest::default(),
            |batch: &[usize], reply| {
                results[batch[0]] = reply.and_then(|reply| {
                    // A coordinator that is loading some partitions still lists the others.
                    for group in &reply.body.groups {
                        on_group(&group.group_id, convert_listing(brokers[batch[0]], group));
                    }
                    check_error_code(reply.body.error_code)
                });
            },
        )
        .await;
    results
}

fn convert_listing(coordinator: BrokerId, group: &ListedGroup) -> GroupListing {
    let group_type = match group.group_type.as_str() {
        "" => Some(GroupType::Classic),
        name => (GroupType::ALL.iter().copied())
            .find(|group_type| name.eq_ignore_ascii_case(group_type.as_str())),
    };
    GroupListing {
        coordinator,
        group_type,
        assigns_partitions: group_type != Some(GroupType::Classic)
            || is_consumer_protocol(&group.protocol_type),
        is_empty: group.group_state == *"Empty",
    }
}

/// Returns one result for each of the distinct `groups`.
pub async fn find_coordinators(client: &Client, groups: &[&str]) -> Vec<Result<BrokerId, Reason>> {
    let broker = match client.select_broker() {
        Ok(broker) => broker,
        Err(reason) => return vec![Err(reason); groups.len()],
    };
    let build_request = |batch: &[&str], version| {
        let request = FindCoordinatorRequest::default();
        if version < MULTI_KEY_VERSION {
            request.with_key(to_protocol_string(batch[0]))
        } else {
            request.with_coordinator_keys(batch.iter().map(|id| to_protocol_string(id)).collect())
        }
    };
    let mut results = Vec::with_capacity(groups.len());
    let routes = groups.iter().map(|&group| (broker, group));
    client
        .send_to_brokers(routes, build_request, |batch, reply| match &reply {
            Ok(reply) if reply.version < MULTI_KEY_VERSION => {
                results
                    .push(check_error_code(reply.body.error_code).map(|()| reply.body.node_id.0));
            }
            _ => {
                let entries = reply.as_ref().map_err(|&reason| reason).map(|reply| {
                    reply
                        .body
                        .coordinators
                        .iter()
                        .map(|entry| (entry.key.as_str(), entry))
                });
                results.extend(
                    match_entries(batch, |&group| group, entries).map(|(_, entry)| {
                        check_error_code(entry?.error_code)?;
                        Ok(entry?.node_id.0)
                    }),
                );
            }
        })
        .await;
    results
}
