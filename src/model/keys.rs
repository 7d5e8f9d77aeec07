//! The distribution of a topic's traffic over partitions and keys.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    ClockOffset, LogPosition, Name, Offset, Partition, Reason, Time, Timestamp, TopicId, labelled,
};

/// The first 64 bits of a key's HMAC-SHA-256: the only form in which a key is shown.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema,
)]
#[serde(into = "String", try_from = "String")]
#[schema(value_type = String)]
pub struct KeyHash(pub u64);

impl fmt::Display for KeyHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl From<KeyHash> for String {
    fn from(hash: KeyHash) -> Self {
        hash.to_string()
    }
}

impl TryFrom<String> for KeyHash {
    type Error = std::num::ParseIntError;
    fn try_from(hex: String) -> Result<Self, Self::Error> {
        u64::from_str_radix(&hex, 16).map(Self)
    }
}

labelled! {
    pub enum SkewCause {
        HotKey = "hot_key",
        FewKeys = "few_keys",
        NullKeys = "null_keys",
        Partitioner = "partitioner",
        /// The partition is hot in bytes, and not in records.
        LargeRecords = "large_records",
        Unknown = "unknown",
    }
}

labelled! {
    /// The algorithm that a producer uses to map a key to a partition.
    #[derive(PartialOrd, Ord)]
    pub enum Partitioner {
        /// The default partitioner of the Java client, franz-go and KafkaJS.
        Murmur2 = "murmur2",
        /// The default partitioner of librdkafka.
        Crc32 = "crc32",
        /// The default partitioner of sarama.
        Fnv1a = "fnv1a",
        /// sarama's reference hash partitioner, which clears the sign bit.
        Fnv1aReference = "fnv1a_reference",
        /// franz-go's `SaramaHasher`, which treats the hash as unsigned.
        Fnv1aUnsigned = "fnv1a_unsigned",
        /// No known hash: round robin, an explicit partition, or a custom partitioner.
        None = "none",
    }
}

labelled! {
    /// The reason why keys occur on more than one partition.
    #[derive(PartialOrd, Ord)]
    pub enum SplitCause {
        Resize = "resize",
        MixedPartitioners = "mixed_partitioners",
        /// A producer does not partition by any known hash of the key.
        KeyIgnored = "key_ignored",
        Unknown = "unknown",
    }
}

/// The offset ranges to fetch for one topic's key sample.
#[derive(Debug, Clone)]
pub struct SampleRequest {
    pub topic: Name,
    pub topic_id: TopicId,
    pub partition_count: u32,
    /// The maximum number of distinct keys in `KeySample::sketch`.
    pub sketch_size: usize,
    /// The ranges, by descending priority. Ranges of the same partition do not overlap.
    pub ranges: Vec<SampleRange>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct SampleRange {
    pub from: LogPosition,
    /// The exclusive end offset.
    pub until: Offset,
}

/// A summary of the keys in some records of one topic.
#[derive(Debug, Clone, Default)]
pub struct KeySample {
    pub topic: Name,
    pub topic_id: TopicId,
    /// The sample counts, sorted by partition.
    pub partitions: Vec<PartitionSample>,
    pub frequent: Vec<FrequentKey>,
    /// The keys whose `fast_hash` is below `cutoff`: a uniform sample of the distinct keys.
    pub sketch: Vec<SketchKey>,
    pub cutoff: u64,
    pub last_null: Option<RecordRef>,
    pub last_blank: Option<RecordRef>,
    /// The reason why a fetch failed.
    pub error: Option<Reason>,
    /// The number of requested ranges, which took `fetch_count` fetches.
    pub range_count: usize,
    pub fetch_count: usize,
    /// The size of the topic's batches, each of which is fetched whole. 0 if unknown.
    pub batch_bytes: u64,
}

/// The sample counts of one partition.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct PartitionSample {
    pub partition: Partition,
    /// The fetched records are within `first..end`.
    pub first: Offset,
    pub end: Offset,
    pub records: u64,
    pub nulls: u64,
    pub blanks: u64,
    /// The total size of keys and payloads.
    pub bytes: u64,
    /// The sum of the squares of the records' sizes.
    pub squared_bytes: f64,
}

/// The position and timestamp of a record.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct RecordRef {
    pub partition: Partition,
    pub offset: Offset,
    pub timestamp: Option<Timestamp>,
}

/// A key's hashes under the known partitioners. They use no secret, so they are never output.
#[derive(Clone, Copy, PartialEq)]
pub struct PartitionHashes {
    pub murmur2: u32,
    pub crc32: u32,
    pub fnv1a: u32,
}

impl fmt::Debug for PartitionHashes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PartitionHashes").finish_non_exhaustive()
    }
}

/// A key with a high frequency in a sample, or in one of its partitions.
#[derive(Debug, Clone, Copy)]
pub struct FrequentKey {
    pub hash: KeyHash,
    pub partition_hashes: PartitionHashes,
    pub partition: Partition,
    pub offset: Offset,
    pub records: u64,
}

#[derive(Debug, Clone, Copy)]
pub struct SketchKey {
    pub fast_hash: u64,
    pub hash: KeyHash,
    pub partition_hashes: PartitionHashes,
    pub records: u32,
    pub latest: RecordRef,
    /// The key's latest record on a partition other than that of `latest`.
    pub other_partition: Option<RecordRef>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct TrafficSnapshot {
    /// Offsets per second over the window, indexed by partition. Empty before the second poll.
    pub rates: Vec<Option<f64>>,
    /// The duration that `rates` cover, which is less than the window after start-up or a resize.
    #[serde(skip)]
    pub rate_seconds: f64,
    /// Each partition's estimated ratio of the bytes of keys and payloads, indexed by partition.
    /// Empty without a sample.
    #[serde(default)]
    pub byte_shares: Vec<Option<f64>>,
    /// The hot partitions and their causes, sorted by partition.
    pub hot: Vec<(Partition, SkewCause)>,
    /// The number of times that each partition became hot.
    pub episodes: Vec<(Partition, u64)>,
    /// The hot keys, sorted by descending ratio.
    pub hot_keys: Vec<HotKey>,
    /// The sample size of the estimates.
    pub sampled_records: u64,
    /// The reason why the latest sample is missing or incomplete.
    pub sample_problem: Option<Reason>,
    /// The ratio of records with a null or blank key.
    pub null_key_ratio: Option<f64>,
    pub distinct_keys: Option<f64>,
    /// The number of null keys in sampled records. On audited topics, the audit counts them
    /// instead.
    pub null_keys: Option<u64>,
    pub blank_keys: Option<u64>,
    pub split_keys: Option<u64>,
    /// The inferred partitioners, by descending ratio. Empty if the sample is inconclusive.
    pub partitioners: Vec<PartitionerRatio>,
    /// `Some` while at least one key is on more than one partition.
    pub split: Option<SplitSnapshot>,
    /// `None` once the latest resize is a window old and no group is at risk.
    pub resize: Option<ResizeSnapshot>,
}

impl TrafficSnapshot {
    pub fn is_mostly_keyed(&self) -> bool {
        self.null_key_ratio.is_some_and(|ratio| ratio < 0.5)
    }

    /// True if there is a hot partition, a split key, a group at risk from a resize, or an
    /// unexpected null key.
    pub fn has_findings(&self, key_required: Option<bool>) -> bool {
        !self.hot.is_empty()
            || self.split.is_some()
            || self
                .resize
                .as_ref()
                .is_some_and(|resize| !resize.unread.is_empty())
            || (self.null_key_ratio > Some(0.0)
                && expects_keys(key_required, self.is_mostly_keyed()))
    }

    /// Adds `partitions` to `hot`, except those that are hot in records.
    pub fn add_large_record_partitions(&mut self, partitions: &[Partition]) {
        (self.hot).extend(
            partitions
                .iter()
                .map(|&partition| (partition, SkewCause::LargeRecords)),
        );
        self.hot.sort_by_key(|&(partition, _)| partition);
        self.hot.dedup_by_key(|&mut (partition, _)| partition);
    }

    pub fn get_byte_share(&self, partition: Partition) -> Option<f64> {
        *self.byte_shares.get(partition.as_index())?
    }

    /// True if a hot partition has over 1.5 times the bytes of the mean of the others.
    pub fn is_skewed_in_bytes(&self) -> bool {
        let other_count = self.byte_shares.len() as f64 - 1.0;
        let mut shares =
            (self.hot.iter()).filter_map(|&(partition, _)| self.get_byte_share(partition));
        shares.any(|share| share * other_count > 1.5 * (1.0 - share))
    }

    /// Returns the cause of the skew if `partition` is hot.
    pub fn find_skew_cause(&self, partition: Partition) -> Option<SkewCause> {
        let index = self
            .hot
            .binary_search_by_key(&partition, |&(hot, _)| hot)
            .ok()?;
        let (_, cause) = self.hot[index];
        Some(cause)
    }

    /// Returns the sum of the known rates, or `None` if that is 0 and a partition's rate is unknown.
    pub fn compute_total_rate(&self) -> Option<f64> {
        let total = self.rates.iter().flatten().copied().reduce(|a, b| a + b)?;
        (total > 0.0 || self.rates.iter().all(Option::is_some)).then_some(total)
    }

    /// Returns each partition's ratio of the topic's traffic, indexed by partition.
    pub fn compute_partition_ratios(&self) -> Vec<Option<f64>> {
        let total = self.compute_total_rate().filter(|total| *total > 0.0);
        self.rates
            .iter()
            .map(|rate| Some((*rate)? / total?))
            .collect()
    }
}

/// True if a null or blank key is an error. `key_required` is the policy's setting, if any.
pub fn expects_keys(key_required: Option<bool>, is_mostly_keyed: bool) -> bool {
    key_required.unwrap_or(is_mostly_keyed)
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct HotKey {
    pub hash: KeyHash,
    /// The key's ratio of the topic's records.
    pub share: f64,
    /// Two standard errors of `share`, assuming independent samples.
    pub error: f64,
    /// The location of a recent record with this key.
    pub partition: Partition,
    pub offset: Offset,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PartitionerRatio {
    pub partitioner: Partitioner,
    /// The ratio of observed (key, partition) pairs attributed to `partitioner`.
    pub share: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SplitSnapshot {
    /// The ratio of split keys among the keys sampled more than once.
    pub share: f64,
    pub cause: SplitCause,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ResizeSnapshot {
    /// The count before the earliest resize that is recent or still puts a group at risk.
    pub from: u32,
    pub to: u32,
    /// `None` if the resize was not observed, but inferred from the partitions of older records.
    pub at: Option<Time>,
    /// The ratio of keys that map to a different partition.
    pub moved_share: f64,
    /// Groups that may consume a key out of order, each with its count of uncommitted offsets from
    /// before the resize.
    #[schema(value_type = Vec<(String, i64)>)]
    pub unread: Vec<(Name, i64)>,
    /// What the resize means for the order of records.
    pub risk: String,
    pub remedy: String,
}

impl ResizeSnapshot {
    pub fn with_wall_time(&self, clock_offset: ClockOffset) -> Self {
        Self {
            at: self.at.map(|time| clock_offset.to_wall_time(time)),
            ..self.clone()
        }
    }
}

/// The predicted traffic distribution for a different partition count.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ResizePrediction {
    pub partitions: u32,
    pub busiest_share: f64,
    /// The ratio of keys that map to a different partition.
    pub moved_share: f64,
    /// The partitioner that the prediction assumes.
    pub partitioner: Partitioner,
}

/// The result of `kfresh keys` for a range of a topic's log.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct KeysReport {
    #[schema(value_type = String)]
    pub topic: Name,
    /// The duration of the range. `None` for the whole log.
    pub since_seconds: Option<f64>,
    /// The offset count of the range, indexed by partition.
    pub offsets: Vec<Option<f64>>,
    pub traffic: TrafficSnapshot,
    pub prediction: Option<ResizePrediction>,
    /// True if key hashes use a configured secret, and therefore match the daemon's.
    pub key_secret_set: bool,
    /// True if a record without a key is a finding.
    pub needs_keys: bool,
}
