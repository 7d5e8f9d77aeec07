//! librdkafka group members with a configurable delay, rate limit or stall offset.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer as _};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use super::time::{BackgroundTask, millis, secs, wait_until};

type Partition = (String, i32);

/// Limits on the processing of fetched records.
#[derive(Default)]
struct ConsumeLimits {
    paused: bool,
    delay: Duration,
    per_second: Option<f64>,
    stall_at: BTreeMap<i32, i64>,
}

pub struct ConsumerBuilder {
    config: ClientConfig,
    topics: Vec<String>,
    manual_partitions: Option<Vec<i32>>,
    commit_interval: Duration,
    limits: ConsumeLimits,
}

impl ConsumerBuilder {
    /// A classic member that starts at the log start offset and commits every 100 ms.
    pub fn new(brokers: &str, group: &str, topic: &str) -> Self {
        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", brokers)
            .set("group.id", group)
            .set("enable.auto.commit", "false")
            .set("enable.metrics.push", "false")
            .set("auto.offset.reset", "earliest")
            .set("fetch.queue.backoff.ms", "10")
            .set("heartbeat.interval.ms", "500");
        let topics = vec![topic.into()];
        Self {
            config,
            topics,
            manual_partitions: None,
            commit_interval: millis(100),
            limits: ConsumeLimits::default(),
        }
    }

    pub fn property(mut self, name: &str, value: &str) -> Self {
        self.config.set(name, value);
        self
    }

    /// Joins with the consumer protocol of KIP-848.
    pub fn use_consumer_protocol(mut self) -> Self {
        self.config.remove("heartbeat.interval.ms");
        self.property("group.protocol", "consumer")
    }

    /// Assigns `partitions` manually, without joining the group, as Flink does.
    pub fn assign(mut self, partitions: impl IntoIterator<Item = i32>) -> Self {
        self.manual_partitions = Some(partitions.into_iter().collect());
        self
    }

    pub fn commit_every(mut self, interval: Duration) -> Self {
        self.commit_interval = interval;
        self
    }

    /// Processes each record `delay` after fetching it.
    pub fn delay_by(mut self, delay: Duration) -> Self {
        self.limits.delay = delay;
        self
    }

    /// Processes at most `per_second` records per second across all partitions.
    pub fn rate(mut self, per_second: f64) -> Self {
        self.limits.per_second = Some(per_second);
        self
    }

    /// Stops processing `partition` at `offset`, so the committed offset stays there.
    pub fn stall_at(mut self, partition: i32, offset: i64) -> Self {
        self.limits.stall_at.insert(partition, offset);
        self
    }

    /// Joins, but processes and commits nothing until [`Consumer::resume`].
    pub fn paused(mut self) -> Self {
        self.limits.paused = true;
        self
    }

    /// Starts the consumer and waits for a non-empty assignment.
    pub fn start(self) -> Consumer {
        let consumer = self.spawn();
        wait_until("an assignment", || consumer.count_assigned_partitions() > 0);
        consumer
    }

    /// Starts the consumer without waiting for an assignment.
    pub fn spawn(self) -> Consumer {
        let client: BaseConsumer = self.config.create().expect("create a consumer");
        if let Some(partitions) = &self.manual_partitions {
            let mut list = TopicPartitionList::new();
            for &partition in partitions {
                list.add_partition(&self.topics[0], partition);
            }
            client.assign(&list).unwrap();
        } else {
            client
                .subscribe(&self.topics.iter().map(String::as_str).collect::<Vec<_>>())
                .unwrap();
        }
        let client = Arc::new(client);
        let limits = Arc::new(Mutex::new(self.limits));
        let mut worker = Worker {
            client: client.clone(),
            fetched: BTreeMap::new(),
            processed: BTreeMap::new(),
            tokens: 0.0,
            processed_at: Instant::now(),
            committed_at: Instant::now(),
        };
        let shared_limits = limits.clone();
        let _worker = BackgroundTask::spawn_periodic(millis(50), move || {
            worker.fetch_records();
            worker.process_records(&shared_limits.lock().unwrap());
            if worker.committed_at.elapsed() >= self.commit_interval {
                worker.commit_offsets();
            }
        });
        Consumer {
            _worker,
            client,
            limits,
        }
    }
}

struct Worker {
    client: Arc<BaseConsumer>,
    fetched: BTreeMap<Partition, VecDeque<(i64, Instant)>>,
    /// Processed offsets that are not yet committed.
    processed: BTreeMap<Partition, i64>,
    /// Token bucket of the rate limit, in records.
    tokens: f64,
    processed_at: Instant,
    committed_at: Instant,
}

impl Worker {
    fn fetch_records(&mut self) {
        // The loop is bounded, so that a large backlog cannot delay commits.
        for _ in 0..20_000 {
            let Some(Ok(message)) = self.client.poll(secs(0)) else {
                break;
            };
            let partition = (message.topic().to_owned(), message.partition());
            let queue = self.fetched.entry(partition).or_default();
            queue.push_back((message.offset(), Instant::now()));
        }
        let assignment = self.client.assignment().unwrap();
        let is_assigned = |(topic, id): &Partition| assignment.find_partition(topic, *id).is_some();
        self.fetched.retain(|partition, _| is_assigned(partition));
        self.processed.retain(|partition, _| is_assigned(partition));
    }

    fn process_records(&mut self, limits: &ConsumeLimits) {
        let elapsed = std::mem::replace(&mut self.processed_at, Instant::now()).elapsed();
        if limits.paused {
            return;
        }
        let new_tokens = limits
            .per_second
            .map_or(1e9, |rate| rate * elapsed.as_secs_f64());
        self.tokens = self.tokens.fract() + new_tokens;
        // Round-robin over partitions, so that the rate limit affects all equally.
        while self.tokens >= 1.0 {
            let mut ready: Vec<_> = (self.fetched.iter_mut())
                .filter(|(partition, queue)| {
                    let stall = limits
                        .stall_at
                        .get(&partition.1)
                        .copied()
                        .unwrap_or(i64::MAX);
                    let next = queue.front();
                    next.is_some_and(|(offset, fetched_at)| {
                        *offset < stall && fetched_at.elapsed() >= limits.delay
                    })
                })
                .collect();
            if ready.is_empty() {
                return;
            }
            fastrand::shuffle(&mut ready);
            for (partition, queue) in ready.into_iter().take(self.tokens as usize) {
                let (offset, _) = queue.pop_front().unwrap();
                self.processed.insert(partition.clone(), offset + 1);
                self.tokens -= 1.0;
            }
        }
    }

    fn commit_offsets(&mut self) {
        self.committed_at = Instant::now();
        let mut offsets = TopicPartitionList::new();
        for ((topic, partition), &offset) in &self.processed {
            offsets
                .add_partition_offset(topic, *partition, Offset::Offset(offset))
                .unwrap();
        }
        // A commit rejected during a rebalance is retried on the next call.
        if offsets.count() > 0 && self.client.commit(&offsets, CommitMode::Sync).is_ok() {
            self.processed.clear();
        }
    }
}

/// A running consumer, which leaves its group when dropped.
#[must_use = "the consumer stops when this is dropped"]
pub struct Consumer {
    _worker: BackgroundTask,
    client: Arc<BaseConsumer>,
    limits: Arc<Mutex<ConsumeLimits>>,
}

impl Consumer {
    pub fn count_assigned_partitions(&self) -> usize {
        self.client.assignment().unwrap().count()
    }

    /// Stops processing records without leaving the group.
    pub fn pause(&self) {
        self.limits.lock().unwrap().paused = true;
    }

    /// Clears `paused` and all stall offsets.
    pub fn resume(&self) {
        let mut limits = self.limits.lock().unwrap();
        limits.paused = false;
        limits.stall_at.clear();
    }
}
