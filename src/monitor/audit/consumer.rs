//! Keeps one Kafka consumer assigned to the audited topics. No call waits for a broker.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use crate::analysis::audit::{FetchPosition, PartitionCursor, TopicAuditState};
use crate::kafka::ClientOptions;
use crate::kafka::consumer::{Consumer, Event, TopicRef};
use crate::kafka::fetch_size::{FetchSizer, FetchTotals};
use crate::model::{ClockOffset, FetchPurpose, Name, Partition, Time, TopicId};
use crate::support::clock;

/// The maximum wait for an event.
pub const POLL_TIMEOUT: Duration = Duration::from_millis(100);

pub struct AuditConsumer {
    options: ClientOptions,
    sizer: FetchSizer,
    client: Option<Client>,
}

struct Client {
    consumer: Consumer,
    fetch_bytes: u64,
    /// Every topic that `consumer` has opened.
    opened: HashMap<Name, OpenedTopic>,
    /// Maps a `TopicRef` to the index of its topic in the latest assignment.
    topic_indices: Vec<Option<usize>>,
}

#[derive(Clone, Copy)]
struct OpenedTopic {
    id: TopicId,
    topic_ref: TopicRef,
    partition_count: usize,
}

impl AuditConsumer {
    pub fn new(options: ClientOptions) -> Self {
        Self {
            options,
            sizer: FetchSizer::default(),
            client: None,
        }
    }

    pub fn is_connected(&self) -> bool {
        self.client.is_some()
    }

    /// Returns librdkafka's latest connection or authentication error since the previous call.
    pub fn take_connection_error(&self) -> Option<String> {
        self.client
            .as_ref()?
            .consumer
            .get_handle()
            .take_last_error()
    }

    pub fn needs_assignment(&self, topics: &[TopicAuditState]) -> bool {
        let is_resized = |client: &Client| client.fetch_bytes != self.sizer.get_fetch_bytes();
        self.client.as_ref().is_none_or(is_resized)
            || topics.iter().any(|topic| topic.needs_assignment)
    }

    /// Starts the paused partitions of `topics`, and stops those that must not be fetched. Must be
    /// called before `consume_batch` whenever `topics` has different elements.
    pub fn assign_topics(&mut self, topics: &mut [TopicAuditState]) -> anyhow::Result<()> {
        let leaders: BTreeSet<_> = topics
            .iter()
            .flat_map(|topic| &topic.leaders)
            .copied()
            .collect();
        let partition_count = topics.iter().map(|topic| topic.cursors.len()).sum();
        self.sizer.set_assignment(partition_count, leaders.len());
        for topic in &mut *topics {
            if std::mem::take(&mut topic.needs_sampling) {
                self.sizer.restart_sampling();
            }
        }
        let fetch_bytes = self.sizer.get_fetch_bytes();
        let is_reusable =
            |client: &Client| client.fetch_bytes == fetch_bytes && !client.is_outdated(topics);
        let client = match self.client.take().filter(is_reusable) {
            Some(client) => client,
            None => {
                tracing::debug!(
                    partition_count,
                    fetch_bytes,
                    "creating the audit's consumer"
                );
                let cursors = topics.iter_mut().flat_map(|topic| &mut topic.cursors);
                cursors.for_each(PartitionCursor::pause);
                Client {
                    consumer: Consumer::connect(&self.options, fetch_bytes)?,
                    fetch_bytes,
                    opened: HashMap::new(),
                    topic_indices: Vec::new(),
                }
            }
        };
        let client = self.client.insert(client);
        let changed_names = client.assign_topics(topics);
        let handle = client.consumer.get_handle();
        handle.discard_events();
        if let Some(&broker) = leaders.first() {
            handle.request_leaders(broker, &changed_names);
        }
        Ok(())
    }

    /// Waits up to `POLL_TIMEOUT` for a batch of events, and applies each after `map_event`.
    pub fn consume_batch(
        &mut self,
        topics: &mut [TopicAuditState],
        map_event: impl for<'a> Fn(&TopicAuditState, Event<'a>) -> Event<'a>,
    ) -> FetchTotals {
        let Some(client) = &self.client else {
            return FetchTotals::default();
        };
        let (mut now, clock_offset) = (None, clock::measure_offset());
        let totals = client
            .consumer
            .poll_events(POLL_TIMEOUT, |topic_ref, partition, event| {
                if let Some(index) = client.topic_indices[topic_ref.0] {
                    let (topic, now) = (&mut topics[index], *now.get_or_insert_with(clock::now));
                    let event = map_event(topic, event);
                    apply_event(topic, partition, event, now, clock_offset);
                }
            });
        if totals.response_bytes > 0 {
            let metrics = client.consumer.get_handle().get_metrics();
            metrics.count_bytes(FetchPurpose::Audit, totals.response_bytes);
        }
        self.sizer
            .add_totals(totals, now.unwrap_or_else(clock::now));
        totals
    }
}

#[inline(always)]
fn apply_event(
    topic: &mut TopicAuditState,
    partition: Partition,
    event: Event,
    now: Time,
    clock_offset: ClockOffset,
) {
    match event {
        Event::Record {
            record,
            headers,
            leader_epoch,
        } => topic.apply_record(
            &record,
            leader_epoch,
            |name| headers.get_last_header(name),
            now,
            clock_offset,
        ),
        Event::Eof(offset) => topic.apply_end_of_partition(partition, offset),
        Event::UnreadableBatch(offset) => topic.apply_unreadable_batch(partition, offset),
        Event::Failed(reason) => topic.apply_fetch_error(partition, reason),
    }
}

impl Client {
    /// True if the credentials were rotated, one of `topics` was re-created, or over a fifth of the
    /// client's partitions are no longer audited: librdkafka keeps scanning and requesting those.
    fn is_outdated(&self, topics: &[TopicAuditState]) -> bool {
        let mut audited_count = 0;
        for topic in topics {
            match self.opened.get(&topic.name) {
                Some(opened) if opened.id != topic.id => return true,
                Some(opened) => audited_count += opened.partition_count,
                None => {}
            }
        }
        let known_count: usize = self
            .opened
            .values()
            .map(|opened| opened.partition_count)
            .sum();
        5 * audited_count < 4 * known_count || self.consumer.get_handle().is_outdated()
    }

    /// Returns the topics whose leaders the client must load. Starting a partition is faster before
    /// that, so a topic is not opened until it has a partition to start.
    fn assign_topics(&mut self, topics: &mut [TopicAuditState]) -> Vec<Name> {
        let mut changed_names = Vec::new();
        self.topic_indices.fill(None);
        for (index, topic) in topics.iter_mut().enumerate() {
            topic.needs_assignment = false;
            let is_paused =
                |cursor: &PartitionCursor| matches!(cursor.position, FetchPosition::Paused(_));
            if topic.readable
                && !self.opened.contains_key(&topic.name)
                && topic.cursors.iter().any(is_paused)
                && let Ok(topic_ref) = self.consumer.open_topic(&topic.name)
            {
                let opened = OpenedTopic {
                    id: topic.id,
                    topic_ref,
                    partition_count: 0,
                };
                self.opened.insert(topic.name.clone(), opened);
                self.topic_indices.push(None);
            }
            if let Some(opened) = self.opened.get_mut(&topic.name) {
                self.topic_indices[opened.topic_ref.0] = Some(index);
                if std::mem::replace(&mut opened.partition_count, topic.cursors.len())
                    != topic.cursors.len()
                {
                    changed_names.push(topic.name.clone());
                }
            }
        }
        self.consumer.stop_partitions(|topic_ref, partition| {
            let topic = self.topic_indices[topic_ref.0].map(|index| &topics[index]);
            let cursor = topic.and_then(|topic| topic.cursors.get(partition.as_index()));
            !cursor.is_some_and(PartitionCursor::is_fetching)
        });
        for (ref_index, index) in self.topic_indices.iter().enumerate() {
            if let Some(index) = *index {
                topics[index].resume_partitions(|partition, offset| {
                    self.consumer
                        .start_partition(TopicRef(ref_index), partition, offset)
                });
            }
        }
        changed_names
    }
}
