//! A uniform sample of a topic's distinct keys, with the partitions of each.
//!
//! Keeps the keys with the lowest hashes. Every sample selects the same keys, so a tracked key is
//! tracked on every partition.

use std::collections::VecDeque;

use crate::model::keys::{PartitionHashes, RecordRef, SketchKey};
use crate::model::{Offset, Partition, Time};

#[derive(Clone, Copy)]
pub struct KeyLocation {
    pub offset: Offset,
    pub partition: Partition,
    /// When the key was last observed on `partition`, in whole seconds since the epoch.
    seen_at: u32,
}

#[derive(Clone, Copy)]
pub struct SketchEntry {
    fast_hash: u64,
    pub partition_hashes: PartitionHashes,
    record_count: u32,
    latest: KeyLocation,
    /// The key's other location. Equal to `latest` unless the key is split.
    other_location: KeyLocation,
}

impl SketchEntry {
    pub fn get_split_partitions(&self) -> Option<[Partition; 2]> {
        let partitions = [self.latest.partition, self.other_location.partition];
        (partitions[0] != partitions[1]).then_some(partitions)
    }

    pub fn iter_locations(&self) -> impl Iterator<Item = KeyLocation> {
        [
            Some(self.latest),
            self.get_split_partitions().map(|_| self.other_location),
        ]
        .into_iter()
        .flatten()
    }

    fn add_location(&mut self, location: KeyLocation) {
        if location.partition != self.latest.partition {
            self.other_location = self.latest;
        } else if self.get_split_partitions().is_none() {
            self.other_location = location;
        }
        self.latest = location;
    }
}

#[derive(Default)]
pub struct BottomKSketch {
    /// Sorted by hash. Entries older than `horizon` are kept while capacity allows, to detect a key
    /// that reappears on another partition.
    entries: Vec<SketchEntry>,
    /// The time and the lowest excluded hash of recent samples, ascending in both.
    cutoffs: VecDeque<(Time, u64)>,
    horizon: u32,
}

impl BottomKSketch {
    /// Expires observations older than `horizon`. Returns the newly split keys and their
    /// partitions.
    pub fn add_keys<'a>(
        &mut self,
        keys: &'a [SketchKey],
        mut cutoff: u64,
        size: usize,
        (horizon, now): (Time, Time),
    ) -> Vec<(&'a SketchKey, [Partition; 2])> {
        self.horizon = horizon.as_seconds() as u32;
        let to_location = |at: RecordRef| KeyLocation {
            offset: at.offset,
            partition: at.partition,
            seen_at: now.as_seconds() as u32,
        };
        let (sorted_len, mut split) = (self.entries.len(), Vec::new());
        for key in keys {
            let search_result = self.entries[..sorted_len]
                .binary_search_by_key(&key.fast_hash, |entry| entry.fast_hash);
            let index = search_result.unwrap_or_else(|_| {
                self.entries.push(SketchEntry {
                    fast_hash: key.fast_hash,
                    partition_hashes: key.partition_hashes,
                    record_count: 0,
                    latest: to_location(key.latest),
                    other_location: to_location(key.latest),
                });
                self.entries.len() - 1
            });
            let entry = &mut self.entries[index];
            let was_split = entry.get_split_partitions().is_some();
            let earlier = if entry.latest.seen_at < self.horizon {
                0
            } else {
                entry.record_count
            };
            entry.record_count = key.records.saturating_add(earlier);
            for at in key.other_partition.into_iter().chain([key.latest]) {
                entry.add_location(to_location(at));
            }
            split.extend(
                entry
                    .get_split_partitions()
                    .filter(|_| !was_split)
                    .map(|partitions| (key, partitions)),
            );
            if was_split && entry.other_location.seen_at < self.horizon {
                entry.other_location = entry.latest;
            }
        }

        if self.entries.len() > size {
            self.entries
                .retain(|entry| entry.latest.seen_at >= self.horizon);
        }
        self.entries.sort_unstable_by_key(|entry| entry.fast_hash);
        cutoff = self
            .entries
            .get(size)
            .map_or(cutoff, |first_evicted| cutoff.min(first_evicted.fast_hash));
        self.entries.truncate(size);
        self.entries.shrink_to_fit();
        self.cutoffs
            .retain(|&(at, earlier)| at >= horizon && earlier < cutoff);
        self.cutoffs.push_back((now, cutoff));
        split
    }

    /// Iterates over the entries observed since `horizon`.
    pub fn iter_recent_entries(&self) -> impl Iterator<Item = &SketchEntry> {
        self.entries
            .iter()
            .filter(|entry| entry.latest.seen_at >= self.horizon)
    }

    fn get_hash_cutoff(&self) -> u64 {
        self.cutoffs.front().map_or(u64::MAX, |&(_, cutoff)| cutoff)
    }

    /// Whether the sketch contains every sampled key.
    pub fn is_complete(&self) -> bool {
        self.get_hash_cutoff() == u64::MAX
    }

    /// Estimates the distinct keys in traffic that was sampled at `sampling_ratio`.
    ///
    /// Infers unobserved keys from the counts of keys observed once and twice, with Chao and Lin's
    /// estimator for sampling without replacement.
    pub fn estimate_distinct_keys(&self, sampling_ratio: f64) -> f64 {
        let iter_sampled = || {
            self.iter_recent_entries()
                .filter(|entry| entry.fast_hash < self.get_hash_cutoff())
        };
        let count_keys = |record_count| {
            iter_sampled()
                .filter(|entry| entry.record_count == record_count)
                .count() as f64
        };
        let (once, twice) = (count_keys(1), count_keys(2));
        let unobserved = if once > 1.0 && sampling_ratio < 1.0 {
            once * once / (2.0 * twice + once * sampling_ratio / (1.0 - sampling_ratio))
        } else {
            0.0
        };
        // Cap the estimate, so that a few singleton keys cannot inflate it.
        let unobserved = if twice == 0.0 {
            unobserved.min(once * (once - 1.0) / 2.0)
        } else {
            unobserved
        };
        let scale = u64::MAX as f64 / self.get_hash_cutoff() as f64;
        ((iter_sampled().count() as f64 + unobserved) * scale)
            .max(self.iter_recent_entries().count() as f64)
    }

    /// The fraction of repeated keys that are split, or `None` if no key is split.
    pub fn compute_split_ratio(&self) -> Option<f64> {
        let split = self
            .iter_recent_entries()
            .filter_map(SketchEntry::get_split_partitions)
            .count();
        let repeated = self
            .iter_recent_entries()
            .filter(|entry| entry.record_count > 1 || entry.get_split_partitions().is_some());
        (split > 0).then(|| split as f64 / repeated.count() as f64)
    }
}
