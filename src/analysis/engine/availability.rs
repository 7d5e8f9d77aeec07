//! Lists the unavailable partitions of a poll.

use std::sync::Arc;

use super::state::Engine;
use crate::model::{Name, OFFSETS_TOPIC, Partition, Poll, Unavailability, UnavailablePartition};

impl Engine {
    /// `poll` must have been applied to the topics. The offsets topic is included on one shard
    /// only, so that the shards' counts can be summed.
    pub(super) fn list_unavailable_partitions(&self, poll: &Poll) -> Arc<[UnavailablePartition]> {
        let mut partitions = Vec::new();
        for topic in self
            .topics
            .all
            .iter()
            .filter(|topic| !self.is_foreign_topic(&topic.name))
        {
            partitions.extend(iter_unavailable_partitions(
                &topic.name,
                topic.logs.len(),
                |partition| topic.find_unavailability(partition),
            ));
        }
        if let Some(topic) = &poll.offsets_topic
            && self.options.scope.shard.is_owner_of(OFFSETS_TOPIC)
            && self.topics.get(OFFSETS_TOPIC).is_none()
        {
            partitions.extend(iter_unavailable_partitions(
                &topic.name,
                topic.partitions.len(),
                |partition| topic.find_unavailability(partition),
            ));
        }
        partitions.sort_by(|a, b| a.topic.cmp(&b.topic));
        partitions.into()
    }
}

fn iter_unavailable_partitions(
    topic: &Name,
    partition_count: usize,
    find_unavailability: impl Fn(Partition) -> Option<Unavailability>,
) -> impl Iterator<Item = UnavailablePartition> {
    (0..partition_count as u32)
        .map(Partition)
        .filter_map(move |partition| {
            Some(UnavailablePartition {
                unavailability: find_unavailability(partition)?,
                topic: topic.clone(),
                partition,
            })
        })
}
