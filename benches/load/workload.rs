//! A seeded workload of topics, records, members and commits, with its expected lags and ages.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::ensure;
use bytes::Bytes;
use kafka_protocol::messages::ProduceRequest;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::records::{
    Compression, Record, RecordBatchEncoder, RecordEncodeOptions, TimestampType,
};

use crate::cluster::Cluster;
use crate::group::{CommitPattern, Group, GroupType};
use crate::harness::admin::{new_topic, retry_request};
use crate::harness::kafka::Kafka;
use crate::harness::monitor::GroupPartition;
use crate::harness::time::{BackgroundTask, WAIT_TIMEOUT, now, to_timestamp};
use crate::harness::wire::{Connection, check_error_code, to_protocol_string};
use crate::shape::Shape;

/// Seconds of initial records per partition, and per batch.
const HISTORY_SECONDS: usize = 600;
const HISTORY_BATCH_SECONDS: usize = 60;
const RECORD_BYTES: usize = 200;
/// The period in which each partition gets one batch and each group commits once.
pub const ROUND: Duration = Duration::from_secs(5);
/// The number of time slots per round over which topics and groups are distributed.
const SLOTS: u32 = 10;
const COMMITS_IN_FLIGHT: usize = 500;
/// The delay of a trailing group, in seconds.
const DELAY_SECONDS: usize = 300;

struct Topic {
    name: String,
    slot: u32,
    /// The leader of each partition.
    leaders: Vec<i32>,
    /// The append time of each offset, the same in every partition.
    append_times: Vec<f64>,
}

struct State {
    kafka: Arc<Kafka>,
    /// A connection to each broker, by id.
    brokers: BTreeMap<i32, Connection>,
    rng: fastrand::Rng,
    shape: Shape,
    topics: Vec<Topic>,
    groups: Vec<Group>,
}

/// The expected lag and age of one group partition.
pub struct ExpectedLag {
    pub lag: f64,
    pub seconds: f64,
}

pub struct Workload {
    pub shape: Shape,
    /// The broker address for monitors. `flags` are kfresh's connection flags for it.
    pub broker: String,
    pub flags: Vec<String>,
    state: Arc<Mutex<State>>,
}

impl Workload {
    /// Populates an empty cluster. Offsets are constant until [`Self::start_traffic`].
    pub fn build(cluster: &Cluster, shape: Shape, seed: u64) -> Self {
        let started_at = now();
        let addresses = (1..).zip(cluster.kafka.bootstrap().split(','));
        let connect =
            |address| Connection::open(address, WAIT_TIMEOUT).expect("connect to a broker");
        let mut state = State {
            kafka: cluster.kafka.clone(),
            brokers: addresses
                .map(|(id, address)| (id, connect(address)))
                .collect(),
            rng: fastrand::Rng::with_seed(seed),
            shape,
            topics: Vec::new(),
            groups: Vec::new(),
        };
        state.add_topics(shape.topics);
        state.add_groups(shape.groups);
        state.add_dead_groups();
        println!("Built in {:.0} s.", now() - started_at);
        Self {
            shape,
            broker: cluster.brokers.clone(),
            flags: cluster.flags.clone(),
            state: Arc::new(Mutex::new(state)),
        }
    }

    pub fn get_kafka(&self) -> Arc<Kafka> {
        self.state.lock().unwrap().kafka.clone()
    }

    /// Returns the name of the first group whose pattern matches, or else of the first group.
    pub fn find_group(&self, is_match: impl Fn(&CommitPattern) -> bool) -> String {
        let groups = &self.state.lock().unwrap().groups;
        let group = groups.iter().find(|group| is_match(&group.pattern));
        group.unwrap_or(&groups[0]).name.clone()
    }

    /// Produces and commits until the result is dropped.
    pub fn start_traffic(&self) -> BackgroundTask {
        let state = self.state.clone();
        let mut slots = (0..SLOTS).cycle();
        BackgroundTask::spawn_periodic(ROUND / SLOTS, move || {
            let slot = slots.next().unwrap();
            let mut state = state.lock().unwrap();
            for topic in 0..state.topics.len() {
                if state.topics[topic].slot == slot {
                    let records = state.shape.rate * ROUND.as_secs() as usize;
                    state.append_batch(topic, &vec![now(); records]);
                }
            }
            state.commit_offsets(|group| group.slot == Some(slot));
        })
    }

    pub fn compute_expected_lags(&self) -> HashMap<GroupPartition, ExpectedLag> {
        let state = self.state.lock().unwrap();
        let now = now();
        let mut expected = HashMap::new();
        for group in &state.groups {
            let Topic {
                name, append_times, ..
            } = &state.topics[group.topic];
            for partition in 0..state.shape.partitions {
                let commit = group.get_committed_offset(partition);
                let lag = (append_times.len() - commit) as f64;
                let seconds = append_times
                    .get(commit)
                    .map_or(0.0, |appended_at| now - appended_at);
                expected.insert(
                    (group.name.clone(), name.clone(), partition),
                    ExpectedLag { lag, seconds },
                );
            }
        }
        expected
    }
}

impl State {
    fn add_topics(&mut self, count: usize) {
        let new: Vec<_> = (0..count)
            .map(|n| new_topic(&self.shape.get_topic_name(n), self.shape.partitions, &[]))
            .collect();
        for chunk in new.chunks((1000 / self.shape.partitions as usize).max(1)) {
            self.kafka.admin().create_topics(chunk);
        }
        for n in 0..count {
            let slot = self.rng.u32(..SLOTS);
            let name = self.shape.get_topic_name(n);
            let leaders = retry_request("find the leaders", || {
                let mut metadata = self.kafka.admin().fetch_metadata(Some(&[&name]))?;
                let mut partitions = metadata.topics.remove(0).partitions;
                partitions.sort_by_key(|partition| partition.partition_index);
                ensure!(!partitions.is_empty(), "topic {name} has no partitions");
                Ok(partitions.iter().map(|it| it.replica_nodes[0].0).collect())
            });
            self.topics.push(Topic {
                name,
                slot,
                leaders,
                append_times: Vec::new(),
            });
            let first = now() - HISTORY_SECONDS as f64;
            let rate = self.shape.rate;
            let times: Vec<_> = (0..HISTORY_SECONDS * rate)
                .map(|n| first + n as f64 / rate as f64)
                .collect();
            times
                .chunks(HISTORY_BATCH_SECONDS * rate)
                .for_each(|batch| self.append_batch(n, batch));
        }
    }

    fn add_groups(&mut self, count: usize) {
        let (shape, twentieth) = (self.shape, count.div_ceil(20));
        let mut ranks: Vec<_> = (0..count).collect();
        self.rng.shuffle(&mut ranks);
        for (n, rank) in ranks.into_iter().enumerate() {
            let pattern = match rank / twentieth {
                0 => CommitPattern::Stuck(self.generate_history_offsets()),
                1 => CommitPattern::Trails(DELAY_SECONDS * shape.rate),
                _ => CommitPattern::KeepsUp,
            };
            let slot = Some(self.rng.u32(..SLOTS));
            self.add_group(n, shape.group_type.select_for_group(n), slot, pattern);
        }
        self.commit_offsets(|group| group.group_type == GroupType::Share);
        for group in &mut self.groups {
            let coordinator = self.brokers.get_mut(&group.coordinator).unwrap();
            group.add_member(
                coordinator,
                &self.topics[group.topic].name,
                shape.partitions,
            );
        }
        let mut unassigned = Vec::from_iter(&mut self.groups);
        retry_request("get the assignments", || {
            unassigned.retain_mut(|group| {
                let coordinator = self.brokers.get_mut(&group.coordinator).unwrap();
                !group.poll_assignment(coordinator).expect("a heartbeat")
            });
            ensure!(
                unassigned.is_empty(),
                "{} groups have none",
                unassigned.len()
            );
            Ok(())
        });
        self.commit_offsets(|_| true);
    }

    fn add_group(
        &mut self,
        n: usize,
        group_type: GroupType,
        slot: Option<u32>,
        pattern: CommitPattern,
    ) {
        let name = self.shape.get_group_name(n);
        let coordinator = match self.brokers.len() {
            1 => 1,
            _ => retry_request("find a coordinator", || {
                self.kafka.admin().find_coordinator(&name)
            }),
        };
        self.groups.push(Group {
            name,
            group_type,
            coordinator,
            topic: n % self.topics.len(),
            slot,
            pattern,
            member: None,
            last_high_watermark: 0,
        });
    }

    fn generate_history_offsets(&mut self) -> Vec<usize> {
        (0..self.shape.partitions)
            .map(|_| self.rng.usize(..HISTORY_SECONDS * self.shape.rate))
            .collect()
    }

    fn add_dead_groups(&mut self) {
        for n in (self.shape.groups..).take(self.shape.dead_groups) {
            let pattern = CommitPattern::Stuck(self.generate_history_offsets());
            self.add_group(n, GroupType::Classic, None, pattern);
        }
        self.commit_offsets(|group| group.slot.is_none());
    }

    /// Appends one batch with timestamps `times` to every partition of `topic`.
    fn append_batch(&mut self, topic: usize, times: &[f64]) {
        let mut batches_by_leader = BTreeMap::<_, Vec<_>>::new();
        for (partition, leader) in (0..).zip(self.topics[topic].leaders.clone()) {
            let batch = PartitionProduceData::default()
                .with_index(partition)
                .with_records(Some(self.encode_batch(partition, times)));
            batches_by_leader.entry(leader).or_default().push(batch);
        }
        let name = &self.topics[topic].name;
        for (leader, mut pending) in batches_by_leader {
            let broker = self.brokers.get_mut(&leader).unwrap();
            // A new partition returns transient errors. Only rejected batches may be retried.
            retry_request("produce", || {
                let data = TopicProduceData::default()
                    .with_name(to_protocol_string(name))
                    .with_partition_data(pending.clone());
                let request = ProduceRequest::default()
                    .with_acks(1)
                    .with_timeout_ms(30_000)
                    .with_topic_data(vec![data]);
                let mut response = broker
                    .exchange_request(9, &request)
                    .expect("a reply to Produce");
                let mut rejected = response.responses.remove(0).partition_responses;
                rejected.retain(|result| result.error_code != 0);
                pending.retain(|data| rejected.iter().any(|result| result.index == data.index));
                rejected
                    .iter()
                    .try_for_each(|result| check_error_code(result.error_code))
            });
        }
        self.topics[topic].append_times.extend(times);
    }

    /// Keys are unique to `partition`, as with any hash partitioner.
    fn encode_batch(&mut self, partition: i32, times: &[f64]) -> Bytes {
        const KEYS: Range<u32> = 0..10_000;
        let records: Vec<_> = (0..)
            .zip(times)
            .map(|(n, &time)| {
                let key = format!("customer-{partition}-{}", self.rng.u32(KEYS));
                let mut value = vec![0; RECORD_BYTES - key.len()];
                self.rng.fill(&mut value);
                Record {
                    transactional: false,
                    control: false,
                    delete_horizon: false,
                    partition_leader_epoch: -1,
                    producer_id: -1,
                    producer_epoch: -1,
                    timestamp_type: TimestampType::Creation,
                    offset: n.into(),
                    // The encoder batches consecutive sequence numbers, here from -1 (no sequence).
                    sequence: n - 1,
                    timestamp: to_timestamp(time),
                    key: Some(key.into()),
                    value: Some(value.into()),
                    headers: Default::default(),
                }
            })
            .collect();
        let mut batch = Vec::new();
        let options = RecordEncodeOptions {
            version: 2,
            compression: Compression::None,
        };
        RecordBatchEncoder::encode(&mut batch, &records, &options).expect("encode a batch");
        batch.into()
    }

    /// Commits the current position of the groups that match `is_due`, with pipelined requests.
    fn commit_offsets(&mut self, is_due: impl Fn(&Group) -> bool) {
        let mut due =
            Vec::from_iter((self.groups.iter_mut()).filter(|it| is_due(it) && it.can_commit()));
        for group in &mut due {
            group.last_high_watermark = self.topics[group.topic].append_times.len();
        }
        for groups in due.chunks(COMMITS_IN_FLIGHT) {
            retry_request("commit", || {
                for group in groups {
                    let broker = self.brokers.get_mut(&group.coordinator).unwrap();
                    let topic = &self.topics[group.topic].name;
                    (group.send_commit(broker, topic, self.shape.partitions))
                        .expect("send a commit");
                }
                // Every response is read, so that the connections are usable after an error.
                let results = Vec::from_iter(groups.iter().map(|group| {
                    group.receive_commit_response(self.brokers.get_mut(&group.coordinator).unwrap())
                }));
                results.into_iter().collect::<Result<(), _>>()
            });
        }
    }
}
