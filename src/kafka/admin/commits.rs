//! Committed offsets, from each group's coordinator.

use kafka_protocol::messages::OffsetFetchRequest;
use kafka_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchRequestTopics,
};

use super::client::{Client, match_entries};
use super::error::check_error_code;
use super::request::to_protocol_string;
use crate::model::{BrokerId, Name, Offset, Partition, Reason, TopicCommits};

/// The first version of OffsetFetch that takes several groups.
const MULTI_GROUP_VERSION: i16 = 8;
const NO_COMMITTED_OFFSET: i64 = -1;

pub struct CommitQuery<'a> {
    pub group: &'a str,
    pub coordinator: BrokerId,
    /// Topics with their partition counts, or `None` for every topic that has commits.
    pub topics: Option<&'a [(Name, usize)]>,
}

#[derive(Default)]
pub struct GroupCommits {
    /// The commits, sorted by topic and then by partition.
    pub topics: Vec<TopicCommits>,
    /// The topics with commits that `resolve_topic` excluded.
    pub excluded_topics: Vec<Name>,
}

/// Passes the index of each query and its result to `on_result`. `resolve_topic` returns the shared
/// name of a topic, or `None` to exclude it. An unknown group has no commits.
pub async fn fetch_commits(
    client: &Client,
    queries: &[CommitQuery<'_>],
    resolve_topic: impl Fn(&str) -> Option<Name>,
    mut on_result: impl FnMut(usize, Result<GroupCommits, Reason>),
) {
    // The two layouts of the reply have the same fields in different types.
    macro_rules! convert_group {
        ($group:expr) => {{
            let topics = $group.topics.iter().map(|topic| {
                let partitions = topic.partitions.iter();
                let partitions = partitions.map(|entry| {
                    (
                        entry.error_code,
                        entry.partition_index,
                        entry.committed_offset,
                    )
                });
                (topic.name.as_str(), partitions)
            });
            convert_commits($group.error_code, topics, &resolve_topic)
        }};
    }
    client
        .send_to_brokers(
            queries
                .iter()
                .enumerate()
                .map(|(index, query)| (query.coordinator, (index, query))),
            build_request,
            |batch, reply| match &reply {
                Ok(reply) if reply.version < MULTI_GROUP_VERSION => {
                    on_result(batch[0].0, convert_group!(reply.body));
                }
                _ => {
                    let entries = reply.as_ref().map_err(|&reason| reason).map(|reply| {
                        reply
                            .body
                            .groups
                            .iter()
                            .map(|group| (group.group_id.as_str(), group))
                    });
                    for (&(index, _), group) in
                        match_entries(batch, |(_, query)| query.group, entries)
                    {
                        on_result(index, group.and_then(|group| convert_group!(group)));
                    }
                }
            },
        )
        .await;
}

fn build_request(batch: &[(usize, &CommitQuery)], version: i16) -> OffsetFetchRequest {
    macro_rules! build_topics {
        ($query:expr, $topic_type:ty) => {
            $query.topics.map(|topics| {
                Vec::from_iter(topics.iter().map(|(name, partition_count)| {
                    <$topic_type>::default()
                        .with_name(to_protocol_string(name))
                        .with_partition_indexes((0..*partition_count as i32).collect())
                }))
            })
        };
    }
    if version < MULTI_GROUP_VERSION {
        let (_, query) = batch[0];
        return OffsetFetchRequest::default()
            .with_group_id(to_protocol_string(query.group))
            .with_topics(build_topics!(query, OffsetFetchRequestTopic));
    }
    let groups = batch.iter().map(|(_, query)| {
        OffsetFetchRequestGroup::default()
            .with_group_id(to_protocol_string(query.group))
            .with_topics(build_topics!(query, OffsetFetchRequestTopics))
    });
    OffsetFetchRequest::default().with_groups(groups.collect())
}

/// Each partition is `(error_code, partition_index, committed_offset)`.
fn convert_commits<'a>(
    error_code: i16,
    topics: impl ExactSizeIterator<Item = (&'a str, impl ExactSizeIterator<Item = (i16, i32, i64)>)>,
    resolve_topic: impl Fn(&str) -> Option<Name>,
) -> Result<GroupCommits, Reason> {
    // An unknown group or topic is reported either with an error or without offsets.
    let check_unless_unknown = |error_code| match check_error_code(error_code) {
        Err(Reason::NotFound) => Ok(()),
        result => result,
    };
    check_unless_unknown(error_code)?;
    let mut commits = GroupCommits::default();
    commits.topics.reserve_exact(topics.len());
    for (name, partitions) in topics {
        let Some(topic) = resolve_topic(name) else {
            commits.excluded_topics.push(name.into());
            continue;
        };
        let mut offsets = Vec::with_capacity(partitions.len());
        for (error_code, partition_index, offset) in partitions {
            check_unless_unknown(error_code)?;
            if error_code == 0 && offset != NO_COMMITTED_OFFSET && partition_index >= 0 {
                offsets.push((Partition(partition_index as u32), Offset(offset)));
            }
        }
        if !offsets.is_empty() {
            commits.topics.push(TopicCommits {
                topic,
                offsets,
                share_lags: Vec::new(),
            });
        }
    }
    commits.topics.sort_by(|a, b| a.topic.cmp(&b.topic));
    commits.topics.dedup_by(|duplicate, first| {
        let is_duplicate = duplicate.topic == first.topic;
        if is_duplicate {
            first.offsets.append(&mut duplicate.offsets);
        }
        is_duplicate
    });
    for topic in &mut commits.topics {
        topic.offsets.sort_unstable();
        topic.offsets.dedup_by_key(|(partition, _)| *partition);
    }
    Ok(commits)
}
