//! The start offsets and lag of share groups, from each group's coordinator.

use std::collections::BTreeMap;

use kafka_protocol::messages::DescribeShareGroupOffsetsRequest;
use kafka_protocol::messages::describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestGroup;
use kafka_protocol::messages::describe_share_group_offsets_response::{
    DescribeShareGroupOffsetsResponseGroup, DescribeShareGroupOffsetsResponsePartition,
};

use super::client::{Client, match_entries};
use super::commits::{CommitQuery, GroupCommits};
use super::error::check_error_code;
use super::request::to_protocol_string;
use crate::model::{Name, Offset, Partition, Reason, TopicCommits};

/// The lag value that means unknown. It is also the decoded value when the reply's version has no
/// lag.
const UNKNOWN_LAG: i64 = -1;

/// The equivalent of `fetch_commits` for share groups. It always requests all topics.
pub async fn fetch_share_offsets(
    client: &Client,
    queries: &[CommitQuery<'_>],
    resolve_topic: impl Fn(&str) -> Option<Name>,
    mut on_result: impl FnMut(usize, Result<GroupCommits, Reason>),
) {
    let to_group = |&index: &usize| {
        DescribeShareGroupOffsetsRequestGroup::default()
            .with_group_id(to_protocol_string(queries[index].group))
            .with_topics(None)
    };
    client
        .send_to_brokers(
            queries.iter().map(|query| query.coordinator).zip(0..),
            |batch, _| {
                DescribeShareGroupOffsetsRequest::default()
                    .with_groups(batch.iter().map(to_group).collect())
            },
            |batch, reply| {
                let entries = reply.as_ref().map_err(|&reason| reason).map(|reply| {
                    (reply.body.groups.iter()).map(|group| (group.group_id.as_str(), group))
                });
                for (&index, group) in match_entries(batch, |&index| queries[index].group, entries)
                {
                    on_result(
                        index,
                        group.and_then(|group| convert_group(group, &resolve_topic)),
                    );
                }
            },
        )
        .await;
}

fn convert_group(
    group: &DescribeShareGroupOffsetsResponseGroup,
    resolve_topic: impl Fn(&str) -> Option<Name>,
) -> Result<GroupCommits, Reason> {
    let mut commits = GroupCommits::default();
    match check_error_code(group.error_code) {
        Err(Reason::NotFound) => return Ok(commits),
        result => result?,
    }
    let mut topics = BTreeMap::<Name, BTreeMap<_, _>>::new();
    for topic in group
        .topics
        .iter()
        .filter(|topic| !topic.partitions.is_empty())
    {
        let Some(name) = resolve_topic(&topic.topic_name) else {
            commits
                .excluded_topics
                .push(topic.topic_name.as_str().into());
            continue;
        };
        let partitions = topic.partitions.iter().filter_map(|entry| {
            let partition = Partition(entry.partition_index.try_into().ok()?);
            Some((partition, convert_partition(entry)))
        });
        topics.entry(name).or_default().extend(partitions);
    }
    commits.topics = Vec::from_iter(topics.into_iter().map(|(topic, partitions)| {
        TopicCommits {
            topic,
            offsets: (partitions.iter())
                .filter_map(|(&partition, state)| Some((partition, state.ok()?.0)))
                .collect(),
            share_lags: (partitions.iter())
                .map(|(&partition, state)| (partition, state.map(|(_, lag)| lag)))
                .collect(),
        }
    }));
    Ok(commits)
}

/// Returns the start offset and the lag. The start offset is -1, with no error, both before the
/// first acknowledgement and when the broker fails to read the state.
fn convert_partition(
    entry: &DescribeShareGroupOffsetsResponsePartition,
) -> Result<(Offset, i64), Reason> {
    check_error_code(entry.error_code)?;
    match (entry.start_offset, entry.lag) {
        (..0, _) => Err(Reason::Uncommitted),
        (_, UNKNOWN_LAG) => Err(Reason::Unsupported),
        (start_offset, lag) => Ok((Offset(start_offset), lag.max(0))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_start_offset_and_lag_are_errors() {
        let entry = DescribeShareGroupOffsetsResponsePartition::default;
        let convert = |entry| convert_partition(&entry);
        assert_eq!(
            convert(entry().with_start_offset(-1)),
            Err(Reason::Uncommitted)
        );
        assert_eq!(
            convert(entry().with_start_offset(7)),
            Err(Reason::Unsupported)
        );
        assert_eq!(
            convert(entry().with_lag(0).with_error_code(6)),
            Err(Reason::NoLeader)
        );
        assert_eq!(
            convert(entry().with_start_offset(7).with_lag(3)),
            Ok((Offset(7), 3))
        );
    }
}
