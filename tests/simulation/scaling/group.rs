//! A group of Java consumers on their default settings: the range assignor, eager rebalances, and
//! commits between batches.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;
use kfresh::model::{Member, MemberAssignment, Membership, Partition};

use crate::simulation::{Entry, SECOND, Simulation};

const MAX_POLL_RECORDS: usize = 500;
const AUTO_COMMIT_INTERVAL: i64 = 5 * SECOND;
const HEARTBEAT_INTERVAL: i64 = 3 * SECOND;

#[derive(Default)]
struct Consumer {
    number: u32,
    partitions: Range<usize>,
    /// The partition of each fetched record.
    buffer: VecDeque<usize>,
    batch: VecDeque<usize>,
    committed_at: i64,
    /// The fraction of a record that has been handled.
    progress: f64,
}

pub struct ConsumerGroup {
    pub simulation: Simulation,
    /// The records that one member handles in a second.
    pub capacity: f64,
    /// The partition and offset of a record that blocks its handler, and until when.
    pub stuck_record: Option<(usize, i64, i64)>,
    consumers: Vec<Consumer>,
    /// The next unhandled offset of each partition.
    positions: Vec<i64>,
    started_count: u32,
    rebalance_started_at: Option<i64>,
    random: Rng,
}

impl ConsumerGroup {
    pub fn new(simulation: Simulation, member_count: u32, capacity: f64, seed: u64) -> Self {
        let mut group = Self {
            positions: vec![0; simulation.logs.len()],
            simulation,
            capacity,
            stuck_record: None,
            consumers: Vec::new(),
            started_count: 0,
            rebalance_started_at: None,
            random: Rng::with_seed(seed),
        };
        group.set_member_count(member_count);
        group.assign_partitions();
        group
    }

    /// Starts members, or stops the newest ones.
    pub fn set_member_count(&mut self, count: u32) {
        if count as usize == self.consumers.len() {
            return;
        }
        for consumer in self.consumers.iter().skip(count as usize) {
            commit_positions(consumer, &self.positions, &mut self.simulation);
        }
        self.consumers.resize_with(count as usize, || {
            self.started_count += 1;
            Consumer {
                number: self.started_count,
                ..Consumer::default()
            }
        });
        self.rebalance_started_at.get_or_insert(self.simulation.now);
        self.publish_membership();
    }

    /// Appends a Poisson-distributed number of records, to random partitions if `partition` is
    /// `None`.
    pub fn produce_records(&mut self, mean_count: f64, partition: Option<usize>) {
        let now = self.simulation.now;
        let mut elapsed = -(1.0 - self.random.f64()).ln();
        while elapsed < mean_count {
            let index = partition.unwrap_or_else(|| self.random.usize(..self.positions.len()));
            self.simulation.logs[index].entries.push(Entry {
                arrival: now,
                timestamp: Some(now),
                deliverable: true,
            });
            elapsed -= (1.0 - self.random.f64()).ln();
        }
    }

    /// Makes the next record of a random partition block its handler for `duration`.
    pub fn inject_stuck_record(&mut self, duration: i64) {
        let partition = self.random.usize(..self.positions.len());
        let offset = self.simulation.logs[partition].get_end_offset();
        self.stuck_record = Some((partition, offset, self.simulation.now + duration));
    }

    /// Runs the consumers for one second, and advances the clock.
    pub fn consume_one_second(&mut self) {
        let now = self.simulation.now;
        let must_rejoin =
            (self.rebalance_started_at).is_some_and(|at| now - at >= HEARTBEAT_INTERVAL);
        for consumer in &mut self.consumers {
            consumer.progress = consumer.progress.fract() + self.capacity;
            while consumer.progress >= 1.0 {
                if consumer.batch.is_empty() {
                    poll_records(consumer, must_rejoin, &self.positions, &mut self.simulation);
                }
                let Some(&partition) = consumer.batch.front() else {
                    break;
                };
                if self.stuck_record.is_some_and(|(stuck, offset, deadline)| {
                    (stuck, offset) == (partition, self.positions[partition]) && now < deadline
                }) {
                    break;
                }
                consumer.batch.pop_front();
                self.positions[partition] += 1;
                consumer.progress -= 1.0;
            }
        }
        if must_rejoin && (self.consumers.iter()).all(|consumer| consumer.partitions.is_empty()) {
            self.assign_partitions();
        }
        self.simulation.now += SECOND;
    }

    /// Returns the age of the oldest unhandled record, in seconds.
    pub fn compute_max_age(&self) -> f64 {
        let logs = self.simulation.logs.iter().zip(&self.positions);
        logs.map(|(log, &position)| log.compute_age(position, self.simulation.now))
            .fold(0.0, f64::max)
    }

    fn assign_partitions(&mut self) {
        let (partition_count, member_count) = (self.positions.len(), self.consumers.len());
        let mut start = 0;
        for (index, consumer) in self.consumers.iter_mut().enumerate() {
            let end = start + (partition_count - start).div_ceil(member_count - index);
            (consumer.partitions, start) = (start..end, end);
        }
        self.rebalance_started_at = None;
        self.publish_membership();
    }

    fn publish_membership(&mut self) {
        let members = self.consumers.iter().map(|consumer| {
            let partitions = (consumer.partitions.clone()).map(|index| Partition(index as u32));
            MemberAssignment {
                member: Arc::new(Member {
                    id: format!("m-{:03}", consumer.number).into(),
                    client_id: "app".into(),
                    host: "127.0.0.1".into(),
                }),
                assigned: vec![("orders".into(), partitions.collect())],
            }
        });
        self.simulation.membership = Some(Arc::new(Membership {
            rebalancing: self.rebalance_started_at.is_some(),
            assigns_partitions: true,
            members: members.collect(),
            epoch: None,
        }));
    }
}

fn commit_positions(consumer: &Consumer, positions: &[i64], simulation: &mut Simulation) {
    for partition in consumer.partitions.clone() {
        simulation.logs[partition].commit = Some(positions[partition]);
    }
}

/// Models `KafkaConsumer.poll`. If `must_rejoin`, it revokes the consumer's partitions.
fn poll_records(
    consumer: &mut Consumer,
    must_rejoin: bool,
    positions: &[i64],
    simulation: &mut Simulation,
) {
    if must_rejoin || simulation.now - consumer.committed_at >= AUTO_COMMIT_INTERVAL {
        commit_positions(consumer, positions, simulation);
        consumer.committed_at = simulation.now;
    }
    if must_rejoin {
        consumer.partitions = 0..0;
        consumer.buffer.clear();
    }
    if consumer.buffer.is_empty() {
        for partition in consumer.partitions.clone() {
            let log = &simulation.logs[partition];
            let end = log.open_transaction_offset.unwrap_or(log.get_end_offset());
            (consumer.buffer).extend((positions[partition]..end).map(|_| partition));
        }
    }
    let count = consumer.buffer.len().min(MAX_POLL_RECORDS);
    consumer.batch.extend(consumer.buffer.drain(..count));
}
