//! Partitions that brokers cannot serve.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{BrokerId, Name, Partition};

/// The internal topic that stores the committed offsets and the state of groups.
pub const OFFSETS_TOPIC: &str = "__consumer_offsets";

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Replicas {
    pub count: u16,
    pub in_sync: u16,
    pub leader_is_preferred: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Unavailability {
    NoLeader,
    /// Writes with `acks=all` fail, and since Kafka 3.7 the high watermark does not advance.
    UnderMinIsr {
        in_sync: u16,
        /// `min.insync.replicas`, or the replica count if that is lower.
        min_in_sync: u16,
    },
}

#[derive(Debug, Clone, PartialEq)]
pub struct UnavailablePartition {
    pub topic: Name,
    pub partition: Partition,
    pub unavailability: Unavailability,
}

impl Unavailability {
    /// Returns the value of the `reason` label.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::NoLeader => "no_leader",
            Self::UnderMinIsr { .. } => "under_min_isr",
        }
    }

    /// Returns `None` if the partition is available, or has a leader and `min_in_sync` is unknown.
    pub fn detect_unavailability(
        leader: Option<BrokerId>,
        replicas: Replicas,
        min_in_sync: Option<u16>,
    ) -> Option<Self> {
        if leader.is_none() {
            return Some(Self::NoLeader);
        }
        // The broker applies the same limit, in `Partition.effectiveMinIsr`.
        let min_in_sync = min_in_sync?.min(replicas.count);
        (replicas.in_sync < min_in_sync).then_some(Self::UnderMinIsr {
            in_sync: replicas.in_sync,
            min_in_sync,
        })
    }
}

impl fmt::Display for Unavailability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoLeader => f.write_str("no leader"),
            Self::UnderMinIsr {
                in_sync,
                min_in_sync,
            } => write!(f, "{in_sync} of {min_in_sync} required replicas in sync"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn detect_replica_shortage(
        count: u16,
        in_sync: u16,
        minimum: Option<u16>,
    ) -> Option<Unavailability> {
        let replicas = Replicas {
            count,
            in_sync,
            leader_is_preferred: true,
        };
        Unavailability::detect_unavailability(Some(1), replicas, minimum)
    }

    #[test]
    fn minimum_is_limited_to_replica_count() {
        assert_eq!(detect_replica_shortage(1, 1, Some(2)), None);
        assert_eq!(detect_replica_shortage(3, 2, Some(2)), None);
        let expected = Unavailability::UnderMinIsr {
            in_sync: 1,
            min_in_sync: 2,
        };
        assert_eq!(detect_replica_shortage(3, 1, Some(2)), Some(expected));
        assert_eq!(detect_replica_shortage(2, 1, Some(3)), Some(expected));
    }

    #[test]
    fn unknown_minimum_detects_only_missing_leader() {
        assert_eq!(detect_replica_shortage(3, 1, None), None);
        assert_eq!(
            Unavailability::detect_unavailability(None, Replicas::default(), None),
            Some(Unavailability::NoLeader)
        );
    }
}
