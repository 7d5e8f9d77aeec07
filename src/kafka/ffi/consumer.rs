//! A consumer that fetches committed records from explicit offsets, without a consumer group.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ptr;
use std::time::Duration;

use foldhash::{HashMap, HashSet};

pub use super::message::Event;
use super::message::to_event;
use super::{Handle, Owned, rd, to_c_string, to_slice};
use crate::kafka::ClientOptions;
use crate::kafka::fetch_size::FetchTotals;
use crate::model::{Name, Offset, Partition, Reason};

/// The maximum number of events that one `poll_events` call delivers.
const MAX_BATCH_EVENTS: usize = 1024;

/// Messages are destroyed in groups of this size. Each updates reference counts that librdkafka's
/// thread also updates, and a group moves those between the cores' caches only once.
const DESTROY_GROUP_SIZE: usize = 128;

/// The size of librdkafka's allocation for each queued record.
const RECORD_OVERHEAD_BYTES: usize = 384;

/// These override the user's properties.
const PROPERTIES: &[(&str, &str)] = &[
    ("isolation.level", "read_committed"),
    ("enable.partition.eof", "true"),
    ("auto.offset.reset", "error"),
    // The default values.
    ("fetch.error.backoff.ms", "500"),
    ("fetch.wait.max.ms", "500"),
    ("max.partition.fetch.bytes", "1048576"),
    // The maximum values: `QueueGate` limits the queue instead.
    ("queued.min.messages", "10000000"),
    ("queued.max.messages.kbytes", "2097151"),
    // librdkafka triples a zstd batch's buffer up to this size, so a batch of 64 MiB always fits.
    ("receive.message.max.bytes", "201326592"),
];

/// The index of a topic in its `Consumer`, in order of opening.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct TopicRef(pub usize);

pub struct Consumer {
    started: HashSet<(TopicRef, Partition)>,
    /// The handle's `QueueGate` owns the queue until `drop`.
    queue: *mut rd::rd_kafka_queue_t,
    // Topics are dropped before the handle, as librdkafka requires.
    topics: Vec<Owned<rd::rd_kafka_topic_t>>,
    topics_by_address: HashMap<usize, TopicRef>,
    handle: Handle,
}

impl Consumer {
    /// Creates the client without waiting for a connection. A response has at most `fetch_bytes` of
    /// records, or one batch if that is larger.
    pub fn connect(options: &ClientOptions, fetch_bytes: u64) -> anyhow::Result<Self> {
        let fetch_bytes = fetch_bytes.to_string();
        // `message.max.bytes` must not exceed `fetch.max.bytes`. It does not limit fetched records.
        let sizes = ["fetch.max.bytes", "message.max.bytes"].map(|name| (name, &*fetch_bytes));
        let handle = Handle::connect(options, &[PROPERTIES, &sizes].concat())?;
        let queue = handle.new_queue();
        Ok(Self {
            started: HashSet::default(),
            queue: handle.get_queue_gate().set_queue(queue),
            topics: Vec::new(),
            topics_by_address: HashMap::default(),
            handle,
        })
    }

    pub fn get_handle(&self) -> &Handle {
        &self.handle
    }

    /// Must be called once for each `name`. librdkafka never releases a topic's state, and does not
    /// detect that a topic was re-created.
    pub fn open_topic(&mut self, name: &Name) -> Result<TopicRef, Reason> {
        let name = to_c_string(name)?;
        // SAFETY: the handle is live, and the topic is owned by this function.
        let topic = unsafe {
            let topic =
                rd::rd_kafka_topic_new(self.handle.as_ptr(), name.as_ptr(), ptr::null_mut());
            Owned::new(topic, rd::rd_kafka_topic_destroy).ok_or(Reason::NotFound)?
        };
        let topic_ref = TopicRef(self.topics.len());
        self.topics_by_address
            .insert(topic.as_ptr().addr(), topic_ref);
        self.topics.push(topic);
        Ok(topic_ref)
    }

    /// Starts fetching `partition`, which must be stopped, at `offset`.
    pub fn start_partition(&mut self, topic: TopicRef, partition: Partition, offset: Offset) {
        let native = self.topics[topic.0].as_ptr();
        // SAFETY: the topic and queue are live, and the partition is stopped before they are freed.
        let result = unsafe {
            rd::rd_kafka_consume_start_queue(
                native,
                partition.0 as i32,
                offset.0.max(0),
                self.queue,
            )
        };
        if result == 0 {
            self.started.insert((topic, partition));
        }
    }

    /// Stops the started partitions that `should_stop` selects, and discards their queued events.
    pub fn stop_partitions(&mut self, should_stop: impl Fn(TopicRef, Partition) -> bool) {
        for (topic, partition) in self
            .started
            .extract_if(|&(topic, partition)| should_stop(topic, partition))
        {
            // SAFETY: the topic is live.
            unsafe { rd::rd_kafka_consume_stop(self.topics[topic.0].as_ptr(), partition.0 as i32) };
        }
    }

    /// Waits up to `timeout` for an event, and calls `on_event` for it and for those queued behind it.
    pub fn poll_events(
        &self,
        timeout: Duration,
        mut on_event: impl FnMut(TopicRef, Partition, Event),
    ) -> FetchTotals {
        let mut batch = [MaybeUninit::<*mut rd::rd_kafka_message_t>::uninit(); MAX_BATCH_EVENTS];
        let entries: *mut *mut rd::rd_kafka_message_t = batch.as_mut_ptr().cast();
        // SAFETY: the queue is live, librdkafka sets as many entries as it returns, and each message
        // is owned by this function.
        unsafe {
            // Waiting for a full batch would empty the queue, and so admit responses, meanwhile.
            let timeout_ms = timeout.as_millis() as c_int;
            let mut count = rd::rd_kafka_consume_batch_queue(self.queue, timeout_ms, entries, 1);
            // At this point the totals include the response that contained the first event.
            let (response_count, response_bytes) = self.handle.take_fetch_totals();
            if count == 1 {
                let (rest, capacity) = (entries.add(1), MAX_BATCH_EVENTS - 1);
                count += rd::rd_kafka_consume_batch_queue(self.queue, 0, rest, capacity).max(0);
            }
            let messages = to_slice(entries.cast_const(), count);
            if (1..MAX_BATCH_EVENTS).contains(&messages.len()) {
                self.handle.get_queue_gate().notify_empty();
            }
            let (mut decompressed_bytes, mut header_bytes) = (0, None);
            let (mut address, mut topic) = (0, None);
            for group in messages.chunks(DESTROY_GROUP_SIZE) {
                for &message in group {
                    if (*message).rkt.addr() != address {
                        address = (*message).rkt.addr();
                        (topic, header_bytes) = (self.topics_by_address.get(&address), None);
                    }
                    if let (Some(&topic), Some((partition, event))) = (topic, to_event(message)) {
                        if let Event::Record { headers, .. } = event {
                            // Parsing headers allocates, so one record's size stands for its topic's.
                            decompressed_bytes += *header_bytes
                                .get_or_insert_with(|| headers.count_bytes())
                                + (*message).key_len
                                + (*message).len
                                + RECORD_OVERHEAD_BYTES;
                        }
                        on_event(topic, partition, event);
                    }
                }
                group
                    .iter()
                    .for_each(|&message| rd::rd_kafka_message_destroy(message));
            }
            FetchTotals {
                response_count,
                response_bytes,
                event_count: messages.len(),
                decompressed_bytes: decompressed_bytes as u64,
            }
        }
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        self.stop_partitions(|_, _| true);
        self.handle.get_queue_gate().destroy_queue();
    }
}
