//! The inputs of partition availability that Metadata lacks: `min.insync.replicas`, and the
//! partition of the offsets topic that stores each group.

use std::time::Duration;

use foldhash::HashMap;

use super::admin::Client;
use super::admin::topics::fetch_min_in_sync_replicas;
use crate::model::{Name, Operation, Partition, Reason, Time, TopicMetadata, Unavailability};
use crate::support::clock;

const VALUE_TTL: Duration = Duration::from_secs(60);
/// The TTL of a cached denial. Longer than `VALUE_TTL`, because the broker logs each denial.
const DENIAL_TTL: Duration = Duration::from_secs(300);

/// Holds `min.insync.replicas` only for under-replicated topics, since no other topic can be below
/// that minimum.
#[derive(Default)]
pub struct MinIsrCache {
    entries: HashMap<Name, CacheEntry>,
}

#[derive(Clone, Copy)]
struct CacheEntry {
    /// `None` if DescribeConfigs is denied or unsupported.
    min_in_sync: Option<u16>,
    fetched_at: Time,
}

impl CacheEntry {
    /// The cached `min.insync.replicas` of an unavailable topic is always stale, because lowering
    /// it ends the outage.
    fn is_stale(&self, topic: &TopicMetadata, now: Time) -> bool {
        match self.min_in_sync {
            None => now - self.fetched_at >= DENIAL_TTL,
            Some(minimum) => {
                now - self.fetched_at >= VALUE_TTL
                    || topic.partitions.iter().any(|partition| {
                        partition.replicas.in_sync < minimum.min(partition.replicas.count)
                    })
            }
        }
    }
}

impl MinIsrCache {
    /// Sets `min_in_sync` on each under-replicated topic in `topics`.
    pub async fn update_topics(
        &mut self,
        client: &Client,
        topics: impl Iterator<Item = &mut TopicMetadata>,
    ) {
        let topics = Vec::from_iter(topics.filter(|topic| topic.is_under_replicated()));
        let now = clock::now();
        let previous_entries = std::mem::take(&mut self.entries);
        let mut stale_names = Vec::new();
        for topic in &topics {
            let entry = previous_entries.get(&topic.name).copied();
            if entry.is_none_or(|entry| entry.is_stale(topic, now)) {
                stale_names.push(topic.name.clone());
            }
            (self.entries).extend(entry.map(|entry| (topic.name.clone(), entry)));
        }
        // A monitored offsets topic occurs twice in `topics`.
        stale_names.sort_unstable();
        stale_names.dedup();
        if let Ok(broker) = client.select_broker() {
            for (name, result) in fetch_min_in_sync_replicas(client, broker, &stale_names).await {
                match result {
                    // The ACL is optional, so a denial is not counted as an error.
                    Ok(_) | Err(Reason::Denied | Reason::Unsupported) => {
                        let entry = CacheEntry {
                            min_in_sync: result.ok(),
                            fetched_at: now,
                        };
                        self.entries.insert(name, entry);
                    }
                    Err(reason) => (client.get_metrics()).count_error(Operation::Configs, reason),
                }
            }
        }
        for topic in topics {
            topic.min_in_sync = (self.entries.get(&topic.name)).and_then(|entry| entry.min_in_sync);
        }
    }
}

/// Returns the partition of `offsets_topic` that stores `group`, if it is unavailable.
pub fn find_offsets_partition_outage(
    offsets_topic: &TopicMetadata,
    group: &str,
) -> Option<(Partition, Unavailability)> {
    let partition = compute_offsets_partition(group, offsets_topic.partitions.len() as u32)?;
    Some((partition, offsets_topic.find_unavailability(partition)?))
}

/// Kafka's `Utils.abs(groupId.hashCode()) % partitionCount`, where the `abs` of `i32::MIN` is 0.
fn compute_offsets_partition(group: &str, partition_count: u32) -> Option<Partition> {
    let hash = (group.encode_utf16()).fold(0i32, |hash, unit| {
        hash.wrapping_mul(31).wrapping_add(unit.into())
    });
    let magnitude = hash.checked_abs().unwrap_or(0) as u32;
    magnitude.checked_rem(partition_count).map(Partition)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offsets_partition_uses_java_string_hash() {
        // The hashes are 99162322, -109829509, i32::MIN and 1772899 (a surrogate pair).
        for (group, expected) in [
            ("hello", 22),
            ("billing", 9),
            ("polygenelubricants", 0),
            ("\u{1f600}", 49),
        ] {
            assert_eq!(
                compute_offsets_partition(group, 50),
                Some(Partition(expected)),
                "{group}"
            );
        }
        assert_eq!(compute_offsets_partition("hello", 0), None);
    }
}
