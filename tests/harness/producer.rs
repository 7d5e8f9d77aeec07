//! Records, and a librdkafka producer that waits for them to be acknowledged.

use std::fmt::Display;
use std::sync::Mutex;
use std::thread;
use std::time::Instant;

use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::Header;
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer as _, ProducerContext};
use rdkafka::{ClientConfig, ClientContext};

use super::time::{WAIT_TIMEOUT, millis, secs};

#[derive(Clone, Debug)]
pub struct Record {
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    partition: Option<i32>,
    timestamp: Option<i64>,
    headers: Vec<(String, Vec<u8>)>,
}

impl Record {
    /// A record with a null key and the value `{}`.
    pub fn keyless() -> Self {
        let value = Some(b"{}".to_vec());
        Self {
            key: None,
            value,
            partition: None,
            timestamp: None,
            headers: Vec::new(),
        }
    }

    /// A record with the value `{}`.
    pub fn keyed(key: impl Into<Vec<u8>>) -> Self {
        Self {
            key: Some(key.into()),
            ..Self::keyless()
        }
    }

    pub fn value(self, value: impl Into<Vec<u8>>) -> Self {
        Self {
            value: Some(value.into()),
            ..self
        }
    }

    pub fn json(self, value: serde_json::Value) -> Self {
        self.value(value.to_string())
    }

    pub fn tombstone(self) -> Self {
        Self {
            value: None,
            ..self
        }
    }

    pub fn partition(self, partition: i32) -> Self {
        Self {
            partition: Some(partition),
            ..self
        }
    }

    /// The timestamp in milliseconds. librdkafka interprets 0 as the current time.
    pub fn timestamp(self, timestamp: i64) -> Self {
        Self {
            timestamp: Some(timestamp),
            ..self
        }
    }

    pub fn header(mut self, name: &str, value: impl Into<Vec<u8>>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    fn to_base_record<'a>(&'a self, topic: &'a str) -> BaseRecord<'a, [u8], [u8]> {
        let mut record = BaseRecord::to(topic);
        record.key = self.key.as_deref();
        record.payload = self.value.as_deref();
        record.partition = self.partition;
        record.timestamp = self.timestamp;
        for (key, value) in &self.headers {
            let headers = record.headers.take().unwrap_or_default();
            record.headers = Some(headers.insert(Header {
                key,
                value: Some(value),
            }));
        }
        record
    }
}

#[derive(Default)]
struct DeliveryErrors(Mutex<Vec<KafkaError>>);

impl ClientContext for DeliveryErrors {}

impl ProducerContext for DeliveryErrors {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            self.0.lock().unwrap().push(error.clone());
        }
    }
}

pub struct Producer {
    client: BaseProducer<DeliveryErrors>,
    /// Locked during `send`, so that a background sender cannot starve another caller.
    send_lock: Mutex<()>,
}

impl Producer {
    pub fn new(brokers: &str, properties: &[(&str, &str)]) -> Self {
        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", brokers)
            .set("allow.auto.create.topics", "false")
            .set("enable.metrics.push", "false")
            // Retries on a newly created partition must not reorder or duplicate records.
            .set("enable.idempotence", "true")
            .set("topic.metadata.refresh.interval.ms", "1000")
            .set("message.max.bytes", "100000000");
        for (name, value) in properties {
            config.set(*name, *value);
        }
        let client = config
            .create_with_context(DeliveryErrors::default())
            .expect("create a producer");
        Self {
            client,
            send_lock: Mutex::new(()),
        }
    }

    /// A transactional producer with a 10-minute transaction timeout.
    pub fn transactional(brokers: &str, properties: &[(&str, &str)]) -> Self {
        let id = format!("transaction-{:016x}", fastrand::u64(..));
        let defaults = [
            ("transactional.id", id.as_str()),
            ("transaction.timeout.ms", "600000"),
        ];
        let producer = Self::new(brokers, &[&defaults, properties].concat());
        producer
            .client
            .init_transactions(WAIT_TIMEOUT)
            .expect("initialise transactions");
        producer
    }

    /// Appends records and waits for them to be acknowledged.
    pub fn send(&self, topic: impl Display, records: impl IntoIterator<Item = Record>) {
        let topic = topic.to_string();
        self.send_to_topics(records.into_iter().map(|record| (&*topic, record)));
    }

    /// Like [`Self::send`], with a topic name for each record.
    pub fn send_to_topics<'a>(&self, records: impl IntoIterator<Item = (&'a str, Record)>) {
        let _guard = self.send_lock.lock().unwrap();
        for (topic, record) in records {
            self.enqueue_record(topic, &record);
        }
        let deadline = Instant::now() + WAIT_TIMEOUT;
        while self.client.in_flight_count() > 0 {
            assert!(
                Instant::now() < deadline,
                "timed out waiting for delivery reports"
            );
            self.poll_delivery_reports();
        }
        let errors = std::mem::take(&mut *self.client.context().0.lock().unwrap());
        assert!(errors.is_empty(), "a delivery failed: {}", errors[0]);
    }

    fn enqueue_record(&self, topic: &str, record: &Record) {
        let deadline = Instant::now() + WAIT_TIMEOUT;
        while let Err((error, _)) = self.client.send(record.to_base_record(topic)) {
            // A partition that was just added is unknown until metadata is refreshed.
            let is_retriable = matches!(
                error.rdkafka_error_code(),
                Some(RDKafkaErrorCode::QueueFull | RDKafkaErrorCode::UnknownPartition)
            );
            assert!(
                is_retriable && Instant::now() < deadline,
                "{topic}: {error}"
            );
            self.poll_delivery_reports();
        }
    }

    /// Sleeps when idle, because a blocking `poll` busy-waits for its last millisecond.
    fn poll_delivery_reports(&self) {
        let before = self.client.in_flight_count();
        self.client.poll(secs(0));
        if self.client.in_flight_count() == before {
            thread::sleep(millis(3));
        }
    }

    pub fn begin_transaction(&self) {
        self.client
            .begin_transaction()
            .expect("begin a transaction");
    }

    pub fn commit_transaction(&self) {
        self.client
            .commit_transaction(WAIT_TIMEOUT)
            .expect("commit a transaction");
    }

    pub fn abort_transaction(&self) {
        self.client
            .abort_transaction(WAIT_TIMEOUT)
            .expect("abort a transaction");
    }
}
