//! Generates one scenario's records, with Poisson arrivals.

use fastrand::Rng;
use kfresh::model::keys::{PartitionHashes, Partitioner};

use crate::cluster::{EXTRA_BROKER, MAIN_BROKER};
use crate::producer::PendingRecord;
use crate::scenario::{ExtraReplicas, Scenario};

const CUSTOMER_COUNT: u32 = 100_000;
const HOT_CUSTOMER: u32 = 7;

/// The traffic generator of one scenario. Rates are in records per second.
pub struct Traffic {
    pub rate: f64,
    pub hot_key_rate: f64,
    pub hot_partition_rate: f64,
    /// The kind of the generated records. Handlers process `expensive` records at `slow_capacity`.
    pub record_kind: &'static str,
    topics: Vec<String>,
    partition_count: u32,
    random: Rng,
    extra_replicas: ExtraReplicas,
    /// The records for the next Produce request.
    pub pending: Vec<PendingRecord>,
}

impl Traffic {
    pub fn new(scenario: &Scenario) -> Self {
        Self {
            rate: scenario.rate,
            hot_key_rate: 0.0,
            hot_partition_rate: 0.0,
            record_kind: "standard",
            topics: scenario.list_topics(),
            partition_count: scenario.partition_count,
            random: Rng::with_seed(scenario.seed),
            extra_replicas: scenario.extra_replicas,
            pending: Vec::new(),
        }
    }

    /// Enqueues the records that arrive in `seconds`.
    pub fn enqueue_arrivals(&mut self, seconds: f64) {
        let count = self.sample_poisson_count(self.rate * seconds);
        self.enqueue_records(count, self.record_kind);
        for _ in 0..self.sample_poisson_count(self.hot_key_rate * seconds) {
            self.enqueue_record(0, None, Some(HOT_CUSTOMER), self.record_kind);
        }
        for _ in 0..self.sample_poisson_count(self.hot_partition_rate * seconds) {
            self.enqueue_record(0, Some(0), None, self.record_kind);
        }
    }

    pub fn enqueue_records(&mut self, count: usize, kind: &str) {
        for _ in 0..count {
            let topic_index = self.random.usize(..self.topics.len());
            self.enqueue_record(topic_index, None, None, kind);
        }
    }

    pub fn enqueue_record_per_partition(&mut self) {
        for topic_index in 0..self.topics.len() {
            for partition in 0..self.partition_count as i32 {
                self.enqueue_record(topic_index, Some(partition), None, self.record_kind);
            }
        }
    }

    fn sample_poisson_count(&mut self, mean: f64) -> usize {
        let mut elapsed = 0.0;
        (0..)
            .take_while(|_| {
                elapsed -= (1.0 - self.random.f64()).ln();
                elapsed < mean
            })
            .count()
    }

    fn enqueue_record(
        &mut self,
        topic_index: usize,
        partition: Option<i32>,
        customer: Option<u32>,
        kind: &str,
    ) {
        let customer = customer.unwrap_or_else(|| self.random.u32(..CUSTOMER_COUNT));
        let key = format!("customer-{customer}");
        let value = format!(
            r#"{{"order":"{:032x}","customer":"{key}","cents":{},"currency":"EUR","kind":"{kind}"}}"#,
            self.random.u128(..),
            self.random.u32(100..100_000),
        );
        let partition = partition.unwrap_or_else(|| {
            let hashes = PartitionHashes::from_key(key.as_bytes());
            let partition = hashes.compute_partition(Partitioner::Murmur2, self.partition_count);
            partition.unwrap().0 as i32
        });
        self.pending.push(PendingRecord {
            leader: match (self.extra_replicas, partition) {
                (ExtraReplicas::Leader, 0) => EXTRA_BROKER,
                _ => MAIN_BROKER,
            },
            topic: self.topics[topic_index].clone(),
            partition,
            key: key.into(),
            value: value.into(),
        });
    }
}
