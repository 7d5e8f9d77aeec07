//! A demo consumer that processes records at the rate in its `ConsumerSpec`.

use std::collections::VecDeque;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::KafkaResult;
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use super::workload::{CYCLE_TICKS, ConsumerSpec, Event, PARTITIONS};

pub struct DemoConsumer {
    spec: &'static ConsumerSpec,
    consumer: BaseConsumer,
    /// Fetched but unprocessed records, indexed by partition.
    queues: Vec<VecDeque<QueuedRecord>>,
}

struct QueuedRecord {
    offset: i64,
    key: Option<String>,
    is_poison: bool,
}

impl DemoConsumer {
    pub fn new(config: &ClientConfig, spec: &'static ConsumerSpec) -> KafkaResult<Self> {
        let consumer: BaseConsumer = config
            .clone()
            .set("group.id", spec.group)
            .set("enable.auto.commit", "false")
            .set("fetch.wait.max.ms", "200")
            .create()?;
        let mut start_offsets = TopicPartitionList::new();
        for partition in 0..PARTITIONS {
            start_offsets.add_partition_offset(spec.topic, partition, Offset::Offset(0))?;
        }
        consumer.assign(&start_offsets)?;
        consumer.commit(&start_offsets, CommitMode::Sync)?;
        let queues = (0..PARTITIONS).map(|_| VecDeque::new()).collect();
        Ok(Self {
            spec,
            consumer,
            queues,
        })
    }

    /// Processes and commits up to `records_per_tick` per partition, or the whole backlog at the
    /// last tick of a cycle. Returns the events to forward to the output topic.
    pub fn consume_records_for_tick(&mut self, tick: u64) -> KafkaResult<Vec<Event>> {
        let cycle_tick = tick % CYCLE_TICKS;
        let recover = cycle_tick == CYCLE_TICKS - 1;
        let capacity = match self.spec.failure_tick {
            Some(failure_tick) if cycle_tick >= failure_tick => 0,
            _ => self.spec.records_per_tick,
        };
        while let Some(message) = self.consumer.poll(Duration::from_millis(1)) {
            let message = message?;
            let payload = String::from_utf8_lossy(message.payload().unwrap_or_default());
            self.queues[message.partition() as usize].push_back(QueuedRecord {
                offset: message.offset(),
                key: message.key().map(|key| String::from_utf8_lossy(key).into()),
                is_poison: self
                    .spec
                    .poison_text
                    .is_some_and(|text| payload.contains(text)),
            });
        }
        let mut commits = TopicPartitionList::new();
        let mut outputs = Vec::new();
        for (partition, queue) in (0..).zip(&mut self.queues) {
            let processable = queue
                .iter()
                .take(capacity)
                .take_while(|record| !record.is_poison);
            let processed_count = if recover {
                queue.len()
            } else {
                processable.count()
            };
            if let Some(topic) = self.spec.output_topic {
                outputs.extend(queue.range(..processed_count).map(|record| Event {
                    topic,
                    key: record.key.clone(),
                    payload: "{}".into(),
                }));
            }
            if let Some(last) = queue.drain(..processed_count).next_back() {
                commits.add_partition_offset(
                    self.spec.topic,
                    partition,
                    Offset::Offset(last.offset + 1),
                )?;
            }
        }
        if commits.count() > 0 {
            self.consumer.commit(&commits, CommitMode::Async)?;
        }
        Ok(outputs)
    }
}
