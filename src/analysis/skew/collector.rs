//! Aggregates records into a [`KeySample`], in bounded memory, on the fetching thread.

use std::cmp::Reverse;
use std::mem;

use hashbrown::HashMap;

use crate::model::keys::{
    FrequentKey, KeyHash, KeySample, PartitionHashes, PartitionSample, RecordRef, SketchKey,
};
use crate::model::{Name, Offset, Partition, RecordSummary, TopicId, is_blank};
use crate::support::key_hasher::KeyHasher;

const AUDIT_SKETCH_SIZE: usize = 256;
/// The sampling stride doubles after this many counted records.
const COUNTS_PER_STRIDE: u64 = 8192;
/// At this size of `key_counts`, the least frequent 75% are evicted.
const MAX_COUNTED_KEYS: usize = 2048;
const MAX_FREQUENT_KEYS: usize = 96;
const MAX_STORED_KEY_BYTES: usize = 128;

/// Few keys are included in the sample, so slow hashes are deferred for keys up to
/// `MAX_STORED_KEY_BYTES`.
enum StoredKey {
    Raw(Box<[u8]>),
    Hashed(KeyHash, PartitionHashes),
}

impl StoredKey {
    fn new(key: &[u8], hasher: &KeyHasher) -> Self {
        if key.len() <= MAX_STORED_KEY_BYTES {
            Self::Raw(key.into())
        } else {
            Self::Hashed(hasher.compute_hmac(key), PartitionHashes::from_key(key))
        }
    }

    fn compute_hashes(&self, hasher: &KeyHasher) -> (KeyHash, PartitionHashes) {
        match self {
            Self::Raw(key) => (hasher.compute_hmac(key), PartitionHashes::from_key(key)),
            Self::Hashed(hash, partition_hashes) => (*hash, *partition_hashes),
        }
    }
}

struct KeyCount {
    key: StoredKey,
    record_count: u64,
    offset: Offset,
}

struct TrackedKey {
    key: StoredKey,
    record_count: u32,
    latest: RecordRef,
    other_partition: Option<RecordRef>,
}

/// Aggregates the records of one topic.
pub struct KeyCollector {
    hasher: KeyHasher,
    sketch_size: usize,
    /// The sample counts, indexed by partition.
    partitions: Vec<Option<PartitionSample>>,
    last_null: Option<RecordRef>,
    last_blank: Option<RecordRef>,
    sketch: HashMap<u64, TrackedKey>,
    cutoff: u64,
    key_counts: HashMap<(u64, Partition), KeyCount>,
    counted_records: u64,
    /// The number of keyed records to skip before the next is counted.
    records_to_skip: u64,
    random: fastrand::Rng,
}

impl KeyCollector {
    pub fn new(hasher: &KeyHasher) -> Self {
        Self::with_sketch_size(hasher, AUDIT_SKETCH_SIZE)
    }

    pub(super) fn with_sketch_size(hasher: &KeyHasher, sketch_size: usize) -> Self {
        Self {
            hasher: hasher.clone(),
            sketch_size,
            partitions: Vec::new(),
            last_null: None,
            last_blank: None,
            sketch: HashMap::new(),
            cutoff: u64::MAX,
            key_counts: HashMap::new(),
            counted_records: 0,
            records_to_skip: 0,
            random: fastrand::Rng::with_seed(0),
        }
    }

    /// On a busy topic, most records cost one fast hash and a few additions.
    #[inline]
    pub fn add_record<'a>(&mut self, record: impl Into<RecordSummary<'a>>) {
        let record = record.into();
        let record_ref = RecordRef {
            partition: record.partition,
            offset: record.offset,
            timestamp: record.timestamp,
        };
        let counts = self.extend_range(record.partition, record.offset, record.offset + 1);
        counts.records += 1;
        let size = record.get_size();
        counts.bytes += size as u64;
        counts.squared_bytes += size as f64 * size as f64;
        match record.key {
            None => {
                counts.nulls += 1;
                self.last_null = Some(record_ref);
            }
            Some(key) if is_blank(key) => {
                counts.blanks += 1;
                self.last_blank = Some(record_ref);
            }
            Some(key) => {
                let fast_hash = self.hasher.compute_fast_hash(key);
                if fast_hash < self.cutoff {
                    self.track_key(fast_hash, key, record_ref);
                }
                match self.records_to_skip.checked_sub(1) {
                    Some(remaining) => self.records_to_skip = remaining,
                    None => self.count_key(fast_hash, key, record_ref),
                }
            }
        }
    }

    /// Marks offsets `first..end` as sampled, even if they contain no record.
    #[inline]
    pub(super) fn extend_range(
        &mut self,
        partition: Partition,
        first: Offset,
        end: Offset,
    ) -> &mut PartitionSample {
        if self.partitions.len() <= partition.as_index() {
            self.partitions.resize(partition.as_index() + 1, None);
        }
        let counts = self.partitions[partition.as_index()].get_or_insert(PartitionSample {
            partition,
            first,
            end,
            records: 0,
            nulls: 0,
            blanks: 0,
            bytes: 0,
            squared_bytes: 0.0,
        });
        counts.first = counts.first.min(first);
        counts.end = counts.end.max(end);
        counts
    }

    fn track_key(&mut self, fast_hash: u64, key: &[u8], record_ref: RecordRef) {
        let tracked = self.sketch.entry(fast_hash).or_insert_with(|| TrackedKey {
            key: StoredKey::new(key, &self.hasher),
            record_count: 0,
            latest: record_ref,
            other_partition: None,
        });
        tracked.record_count = tracked.record_count.saturating_add(1);
        if tracked.latest.partition != record_ref.partition {
            tracked.other_partition = Some(mem::replace(&mut tracked.latest, record_ref));
        } else if tracked.latest.offset < record_ref.offset {
            tracked.latest = record_ref;
        }
        if self.sketch.len() >= 2 * self.sketch_size {
            self.trim_sketch();
        }
    }

    fn trim_sketch(&mut self) {
        if self.sketch.len() > self.sketch_size {
            let mut hashes: Vec<u64> = self.sketch.keys().copied().collect();
            self.cutoff = *hashes.select_nth_unstable(self.sketch_size).1;
            self.sketch.retain(|fast_hash, _| *fast_hash < self.cutoff);
        }
    }

    fn count_key(&mut self, fast_hash: u64, key: &[u8], record_ref: RecordRef) {
        let stride = 1 << (self.counted_records / COUNTS_PER_STRIDE);
        self.counted_records += 1;
        // `records_to_skip` is randomized to avoid aliasing with a producer that cycles through its
        // keys.
        self.records_to_skip = self.random.u64(..2 * stride - 1);
        let key_count = self.key_counts.entry((fast_hash, record_ref.partition));
        let key_count = key_count.or_insert_with(|| KeyCount {
            key: StoredKey::new(key, &self.hasher),
            record_count: 0,
            offset: record_ref.offset,
        });
        key_count.record_count += stride;
        key_count.offset = key_count.offset.max(record_ref.offset);
        if self.key_counts.len() >= MAX_COUNTED_KEYS {
            let mut counts: Vec<u64> = self
                .key_counts
                .values()
                .map(|key_count| key_count.record_count)
                .collect();
            let floor = *counts.select_nth_unstable(MAX_COUNTED_KEYS * 3 / 4).1;
            self.key_counts
                .retain(|_, key_count| key_count.record_count > floor);
        }
    }

    /// Returns the sample and resets the collector. `None` if nothing was added since the last
    /// call.
    pub fn take_sample(&mut self, topic: &Name, topic_id: TopicId) -> Option<KeySample> {
        if self.partitions.is_empty() {
            return None;
        }
        self.trim_sketch();
        let empty = Self::with_sketch_size(&self.hasher, self.sketch_size);
        let collected = mem::replace(self, empty);
        let sketch = collected.sketch.iter().map(|(&fast_hash, tracked)| {
            let (hash, partition_hashes) = tracked.key.compute_hashes(&collected.hasher);
            SketchKey {
                fast_hash,
                hash,
                partition_hashes,
                records: tracked.record_count,
                latest: tracked.latest,
                other_partition: tracked.other_partition,
            }
        });
        Some(KeySample {
            topic: topic.clone(),
            topic_id,
            frequent: collected.list_frequent_keys(),
            sketch: sketch.collect(),
            partitions: collected.partitions.into_iter().flatten().collect(),
            cutoff: collected.cutoff,
            last_null: collected.last_null,
            last_blank: collected.last_blank,
            ..KeySample::default()
        })
    }

    /// Lists the keys with at least 0.5% of the sample's records, or 10% of their partition's.
    fn list_frequent_keys(&self) -> Vec<FrequentKey> {
        let total: u64 = self
            .partitions
            .iter()
            .flatten()
            .map(|counts| counts.records)
            .sum();
        let get_record_count = |partition: Partition| {
            self.partitions[partition.as_index()].map_or(0, |counts| counts.records)
        };
        let mut frequent: Vec<_> = self.key_counts.iter().collect();
        frequent.retain(
            |(
                (_, partition),
                KeyCount {
                    record_count: records,
                    ..
                },
            )| {
                records * 200 >= total
                    || (*records >= 3 && records * 10 >= get_record_count(*partition))
            },
        );
        frequent.sort_unstable_by_key(|(id, key_count)| (Reverse(key_count.record_count), **id));
        let frequent = frequent.into_iter().take(MAX_FREQUENT_KEYS);
        frequent
            .map(|(&(_, partition), key_count)| {
                let (hash, partition_hashes) = key_count.key.compute_hashes(&self.hasher);
                FrequentKey {
                    hash,
                    partition_hashes,
                    partition,
                    offset: key_count.offset,
                    records: key_count.record_count.min(get_record_count(partition)),
                }
            })
            .collect()
    }
}
