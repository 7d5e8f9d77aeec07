//! A simulated topic, its producers and its polls, which drive the real skew analysis.

use std::sync::Arc;
use std::time::Duration;

use kfresh::analysis::skew::{KeyAccess, SampleBuilder, SkewAnalyzer};
use kfresh::model::keys::{
    KeyHash, KeySample, PartitionHashes, Partitioner, SampleRequest, TrafficSnapshot,
};
use kfresh::model::{
    HighWatermarkSample, Offset, Partition, PartitionMetadata, Poll, Record, Replicas, Snapshot,
    Time, Timestamp, TopicId, TopicMetadata,
};
use kfresh::support::key_hasher::KeyHasher;

pub const INTERVAL: Duration = Duration::from_secs(15);
pub const WINDOW: Duration = Duration::from_secs(300);
pub const POLLS_PER_WINDOW: usize = 20;
pub const TOPIC: &str = "orders";

/// The default `max.message.bytes`.
pub const MAX_PAYLOAD_BYTES: usize = 1 << 20;
static PAYLOAD: [u8; MAX_PAYLOAD_BYTES] = [0; _];
const FETCH_BYTES: usize = 16_384;
/// The number of records in a 16 KiB fetch or batch.
pub const BATCH_RECORDS: usize = 75;

pub struct Simulation {
    pub skew: SkewAnalyzer,
    pub access: KeyAccess,
    pub random: fastrand::Rng,
    pub now: Time,
    pub id: TopicId,
    /// The key id of each record, per partition.
    pub log: Vec<Vec<Option<u32>>>,
    pub hasher: KeyHasher,
    pub topic: &'static str,
    /// Returns the bytes that follow the key of the record at an offset.
    pub build_key_suffix: fn(usize) -> Vec<u8>,
    /// Returns the payload size of the record at a partition and an offset.
    pub get_payload_size: Box<dyn Fn(usize, usize) -> usize>,
}

impl Simulation {
    /// Creates a simulation and runs its first poll.
    pub fn new(partitions: usize, seed: u64) -> Self {
        let mut simulation = Self {
            skew: SkewAnalyzer::new(INTERVAL, WINDOW),
            access: KeyAccess::Undeclared,
            random: fastrand::Rng::with_seed(seed),
            now: Time(1_800_000_000_000),
            id: TopicId(seed.into()),
            log: vec![Vec::new(); partitions],
            hasher: KeyHasher::new(&seed.to_be_bytes()),
            topic: TOPIC,
            build_key_suffix: |_| Vec::new(),
            get_payload_size: Box::new(|_, _| 200),
        };
        simulation.run_poll();
        simulation
    }

    pub fn format_key(&self, key: u32) -> [u8; 8] {
        (self.id.0 as u64 * (1 << 32) + u64::from(key)).to_be_bytes()
    }

    pub fn hash_key(&self, key: u32) -> KeyHash {
        self.hasher.compute_hmac(&self.format_key(key))
    }

    pub fn compute_partition(&self, key: u32, partitioner: Partitioner) -> usize {
        let partition = PartitionHashes::from_key(&self.format_key(key))
            .compute_partition(partitioner, self.log.len() as u32);
        partition.expect("a partitioner that hashes").as_index()
    }

    /// Appends `records` records with keys from `draw`, partitioned by `partitioner`.
    pub fn send_records(
        &mut self,
        records: usize,
        partitioner: Partitioner,
        mut draw: impl FnMut(&mut fastrand::Rng) -> u32,
    ) {
        for _ in 0..records {
            let key = draw(&mut self.random);
            let partition = self.compute_partition(key, partitioner);
            self.log[partition].push(Some(key));
        }
    }

    pub fn build_metadata(&self) -> TopicMetadata {
        let partitions = self.log.iter().map(|keys| PartitionMetadata {
            leader: Some(1),
            replicas: Replicas::default(),
            log_start: None,
            high_watermark: Ok(HighWatermarkSample {
                offset: Offset(keys.len() as i64),
                requested_at: self.now,
                received_at: self.now,
                leader_epoch: None,
            }),
        });
        TopicMetadata {
            name: self.topic.into(),
            id: self.id,
            readable: Some(!matches!(self.access, KeyAccess::Restricted(_))),
            min_in_sync: None,
            partitions: partitions.collect(),
        }
    }

    /// Applies the next poll and returns its sample requests without executing them.
    pub fn apply_poll(&mut self, topics: Vec<TopicMetadata>) -> Vec<SampleRequest> {
        self.now = self.now + INTERVAL;
        let poll = Poll {
            started: self.now,
            ended: self.now,
            topics,
            ..Poll::default()
        };
        self.skew.apply_poll(&poll, |_| self.access)
    }

    pub fn build_record<T>(
        &self,
        partition: Partition,
        offset: usize,
        callback: impl FnOnce(&Record) -> T,
    ) -> T {
        let key = self.log[partition.as_index()][offset]
            .map(|key| [&self.format_key(key)[..], &(self.build_key_suffix)(offset)].concat());
        callback(&Record {
            partition,
            offset: Offset(offset as i64),
            timestamp: Some(Timestamp(self.now.0)),
            key: key.as_deref(),
            payload: Some(&PAYLOAD[..(self.get_payload_size)(partition.as_index(), offset)]),
        })
    }

    /// Executes the planned fetches. Each returns the remainder of one batch, and ends early after
    /// `FETCH_BYTES`.
    pub fn fetch_range(&self, builder: &mut SampleBuilder) {
        while let positions @ [_, ..] = &builder.plan_next_fetches()[..] {
            for (index, position) in positions.iter().enumerate() {
                let from = position.offset.0 as usize;
                let end = self.log[position.partition.as_index()].len();
                let mut fetched_bytes = 0;
                for offset in from..end.min((from + 1).next_multiple_of(BATCH_RECORDS)) {
                    self.build_record(position.partition, offset, |record| {
                        builder.add_record(index, record)
                    });
                    fetched_bytes += (self.get_payload_size)(position.partition.as_index(), offset);
                    if fetched_bytes >= FETCH_BYTES {
                        break;
                    }
                }
            }
        }
    }

    pub fn fetch_sample(&self, request: &SampleRequest) -> KeySample {
        let mut builder = SampleBuilder::new(request.clone(), &self.hasher);
        self.fetch_range(&mut builder);
        builder.into_sample()
    }

    pub fn run_poll(&mut self) -> TrafficSnapshot {
        for request in self.apply_poll(vec![self.build_metadata()]) {
            self.skew.apply_sample(self.fetch_sample(&request));
        }
        self.build_snapshot()
    }

    pub fn build_snapshot(&self) -> TrafficSnapshot {
        self.skew.build_snapshot(self.topic, &Snapshot::default())
    }

    /// Runs `polls` polls, calling `produce` before each, and returns the final snapshot.
    pub fn run_polls(
        &mut self,
        polls: usize,
        mut produce: impl FnMut(&mut Self),
    ) -> TrafficSnapshot {
        for _ in 0..polls {
            produce(self);
            self.run_poll();
        }
        self.build_snapshot()
    }
}

/// A cumulative distribution over key ids from 0.
#[derive(Clone)]
pub struct KeyGenerator(Arc<[f64]>);

impl KeyGenerator {
    fn from_weights(weights: impl Iterator<Item = f64>) -> Self {
        let cumulative = weights.scan(0.0, |sum, weight| {
            *sum += weight;
            Some(*sum)
        });
        Self(cumulative.collect())
    }

    pub fn from_zipf_distribution(keys: u32, exponent: f64) -> Self {
        Self::from_weights((1..=keys).map(|rank| f64::from(rank).powf(-exponent)))
    }

    /// Key 0 has probability `ratio`. The remainder is uniform over `others` keys.
    pub fn with_hot_key(ratio: f64, others: u32) -> Self {
        let rest = (0..others).map(|_| (1.0 - ratio) / f64::from(others));
        Self::from_weights([ratio].into_iter().chain(rest))
    }

    pub fn sample_key(&self, random: &mut fastrand::Rng) -> u32 {
        let point = random.f64() * self.0[self.0.len() - 1];
        self.0.partition_point(|below| *below <= point) as u32
    }
}
