//! Detects Kafka Streams' windowed keys, which are partitioned by their base key alone.
//!
//! An ordinary key can also end in a timestamp, so a suffix is removed only if the base keys match
//! their partitions better than the whole keys do.

use super::collector::KeyCollector;
use super::partitioner::{HASH_PARTITIONERS, ObservedKey};
use crate::model::RecordSummary;
use crate::model::keys::KeySample;
use crate::support::key_hasher::KeyHasher;

/// The suffix lengths in bytes. Each suffix starts with an 8-byte timestamp: a time window's start;
/// a window store's start and sequence number; a session's end and start.
const SUFFIX_LENGTHS: [usize; 3] = [8, 12, 16];
/// The year 2100, in Unix milliseconds.
const MAX_TIMESTAMP: u64 = 4_102_444_800_000;
/// The ratio of base keys that one partitioner must match.
const MIN_MATCH_RATIO: f64 = 0.9;

/// Collects base keys for each suffix length that is consistent with all keys added so far.
pub struct BaseKeyCollector {
    candidates: Vec<(usize, KeyCollector)>,
}

impl BaseKeyCollector {
    pub fn new(hasher: &KeyHasher, sketch_size: usize) -> Self {
        let candidates = SUFFIX_LENGTHS
            .map(|length| (length, KeyCollector::with_sketch_size(hasher, sketch_size)));
        Self {
            candidates: candidates.into(),
        }
    }

    pub fn add_record(&mut self, record: RecordSummary) {
        self.candidates.retain_mut(|(suffix_length, collector)| {
            let key = match record.key.map(|key| strip_suffix(key, *suffix_length)) {
                Some(None) => return false,
                key => key.flatten(),
            };
            collector.add_record(RecordSummary { key, ..record });
            true
        });
    }

    /// Replaces the keys of `sample` with base keys, if the topic is partitioned by those.
    pub fn replace_windowed_keys(self, sample: &mut KeySample, partition_count: u32) {
        for (_, mut collector) in self.candidates {
            let Some(base) = collector.take_sample(&sample.topic, sample.topic_id) else {
                continue;
            };
            let ratio = compute_match_ratio(&base, partition_count);
            if ratio >= MIN_MATCH_RATIO && ratio > compute_match_ratio(sample, partition_count) {
                (sample.frequent, sample.sketch, sample.cutoff) =
                    (base.frequent, base.sketch, base.cutoff);
            }
        }
    }
}

/// Returns `None` unless `key` is a non-empty base key and a suffix that starts with a timestamp.
fn strip_suffix(key: &[u8], suffix_length: usize) -> Option<&[u8]> {
    let (base, suffix) = key.split_at(key.len().checked_sub(suffix_length)?);
    let timestamp = u64::from_be_bytes(*suffix.first_chunk()?);
    (!base.is_empty() && timestamp <= MAX_TIMESTAMP).then_some(base)
}

/// Returns the largest ratio of the sketch's keys that one partitioner matches. A key on several
/// partitions matches none.
fn compute_match_ratio(sample: &KeySample, partition_count: u32) -> f64 {
    let match_counts = HASH_PARTITIONERS.map(|partitioner| {
        (sample.sketch.iter())
            .filter(|key| {
                key.other_partition.is_none()
                    && ObservedKey(key.partition_hashes, key.latest.partition)
                        .matches_partitioner(partitioner, &[partition_count])
            })
            .count()
    });
    match_counts.into_iter().max().unwrap_or(0) as f64 / sample.sketch.len().max(1) as f64
}
