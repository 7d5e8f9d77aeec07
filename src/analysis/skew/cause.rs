//! The causes of hot partitions and split keys, and their remedies.

use super::hot_partitions::{SIGNIFICANCE_THRESHOLD, compute_log_likelihood_ratio};
use super::key_ratios::TopicEstimate;
use crate::model::Partition;
use crate::model::keys::{SkewCause, SplitCause};

const MIN_RECORDS: f64 = 10.0;

/// At or below this number of keys per partition, even a uniform hash distributes them unevenly.
const FEW_KEYS_PER_PARTITION: f64 = 8.0;

/// A key is hot above this multiple of the other keys' mean traffic ratio.
const HOT_KEY_RATIO: f64 = 3.0;

/// The distribution of a topic's distinct keys over partitions, not weighted by traffic.
pub struct KeyDistribution {
    pub partition_count: u32,
    pub distinct_keys: f64,
    /// The number of keys observed on the partition being diagnosed.
    pub partition_keys: f64,
    /// Whether most keys match no known hash partitioner.
    pub is_unhashed: bool,
}

impl KeyDistribution {
    /// Whether `partition_keys` is significantly higher than a uniform hash would produce.
    fn has_excess_keys(&self) -> bool {
        let ratio = (self.partition_keys / self.distinct_keys).min(1.0);
        let uniform_ratio = 1.0 / f64::from(self.partition_count);
        ratio >= 2.0 * uniform_ratio
            && compute_log_likelihood_ratio(self.distinct_keys, ratio, uniform_ratio)
                >= SIGNIFICANCE_THRESHOLD
    }
}

/// Returns the cause that accounts for at least half of the excess traffic of `partition`.
pub fn find_skew_cause(
    partition: Partition,
    estimate: &TopicEstimate,
    distribution: &KeyDistribution,
) -> SkewCause {
    let (distinct, partitions) = (distribution.distinct_keys, distribution.partition_count);
    let sampled = estimate.partitions.get(&partition);
    let Some(sampled) = sampled.filter(|sampled| sampled.records >= MIN_RECORDS) else {
        return SkewCause::Unknown;
    };
    let excess = sampled.ratio - (1.0 - sampled.ratio) / f64::from(partitions - 1);
    // Compare with the other keys: one of three equal keys has 33% of the traffic but is not hot.
    let keyed_ratio = 1.0 - estimate.compute_null_key_ratio().unwrap_or(0.0);
    let is_hot_key = |ratio: f64| {
        distinct <= 1.0 || ratio > HOT_KEY_RATIO * (keyed_ratio - ratio) / (distinct - 1.0)
    };
    let hot_keys = estimate.keys.iter().filter_map(|key| {
        let partition_ratio = *key.partition_ratios.get(&partition)?;
        (is_hot_key(key.hot_key.share) && partition_ratio >= excess / 10.0 && key.records >= 3)
            .then_some(partition_ratio)
    });
    let hot_keys: f64 = hot_keys.sum();
    // Null keys that are evenly distributed do not contribute to the excess.
    let other_count = estimate.partitions.len().saturating_sub(1).max(1) as f64;
    let null_key_ratio: f64 = estimate
        .partitions
        .values()
        .map(|sampled| sampled.null_key_ratio)
        .sum();
    let null_key_excess =
        sampled.null_key_ratio - (null_key_ratio - sampled.null_key_ratio) / other_count;

    if sampled.null_key_ratio >= 0.9 * sampled.ratio
        || null_key_excess >= hot_keys.max(excess / 2.0)
    {
        SkewCause::NullKeys
    } else if hot_keys >= excess / 2.0 {
        SkewCause::HotKey
    } else if distinct <= FEW_KEYS_PER_PARTITION * f64::from(partitions)
        && !distribution.is_unhashed
        && !distribution.has_excess_keys()
    {
        SkewCause::FewKeys
    } else {
        SkewCause::Partitioner
    }
}

impl SkewCause {
    /// Returns a clause that can follow "the partition is hot".
    pub fn get_explanation(self) -> &'static str {
        match self {
            Self::HotKey => "because of a hot key",
            Self::FewKeys => "because the topic has few keys",
            Self::NullKeys => "because of records without a key",
            Self::Partitioner => "because of a producer's partitioner",
            Self::LargeRecords => "because its records are large",
            Self::Unknown => "for an unknown cause",
        }
    }

    pub fn get_remedy(self) -> &'static str {
        match self {
            Self::HotKey => {
                "A single key stays on one partition, so more partitions or consumers won't help. \
                 Use a finer key, or give that key a topic of its own. Either moves keys, \
                 so let consumers catch up first if order matters."
            }
            Self::FewKeys => {
                "There are too few keys to fill the partitions, so more partitions won't help. \
                 Key by the entity whose order matters, and let consumers catch up first: \
                 that moves keys."
            }
            Self::NullKeys => {
                "Records with a null or blank key land unevenly. \
                 Give them a key, or check how their producer picks a partition."
            }
            Self::Partitioner => {
                "No key dominates, yet keys land less evenly than a hash would place them. \
                 Look for a custom partitioner, or a partition set by hand."
            }
            Self::LargeRecords => {
                "Its records are much larger than the other partitions', so more partitions or \
                 consumers won't help. Find the keys or the producer that write them. Shrink them, \
                 store their payloads elsewhere and send a reference, or give them a topic of their own."
            }
            Self::Unknown => {
                "If no keys were read, grant Read on the topic, \
                 and check --read-records and --read-budget. \
                 A Kafka Streams changelog has the skew of its source topic: run kfresh keys on that."
            }
        }
    }
}

impl SplitCause {
    pub fn get_remedy(self) -> &'static str {
        match self {
            Self::Resize => {
                "A change of the partition count moved them, so this ends once every producer uses \
                 the new count. Until then, check that consumers tolerate reordering."
            }
            Self::MixedPartitioners => self.get_explanation(),
            Self::KeyIgnored => {
                "If order matters, find the producer with a round-robin or custom partitioner, an \
                 explicit partition, or partitioner.ignore.keys=true, and make it hash the key."
            }
            Self::Unknown => "Run kfresh keys with a longer --since to identify the partitioners.",
        }
    }

    pub fn get_explanation(self) -> &'static str {
        match self {
            Self::Resize => "The partition count changed, which moved keys.",
            Self::MixedPartitioners => {
                "Producers hash keys in different ways. \
                 partitioner=murmur2_random makes librdkafka agree with Java. \
                 That moves keys, so let consumers catch up first if order matters."
            }
            Self::KeyIgnored => {
                "A producer places records by something other than a known hash of the key."
            }
            Self::Unknown => "Too few keys were seen to tell why.",
        }
    }
}
