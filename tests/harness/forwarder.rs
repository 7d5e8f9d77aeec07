//! A pipeline stage: a librdkafka consumer that copies each record to another topic.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::{ClientConfig, Message};

use super::producer::Record;
use super::scenario::{Group, Scenario, Topic};
use super::time::{BackgroundTask, millis, now, secs};

/// The time at which a record was processed, and its payload.
type ProcessedRecord = (f64, Vec<u8>);

/// A running stage, which leaves its group when dropped.
#[must_use = "the stage stops when this is dropped"]
pub struct Forwarder {
    _worker: BackgroundTask,
    is_paused: Arc<AtomicBool>,
    processed: Arc<Mutex<Vec<ProcessedRecord>>>,
}

impl Forwarder {
    /// Commits after each batch. Without an `output`, the stage is a sink.
    pub fn start(
        scenario: &Scenario,
        group: &Group,
        input: &Topic,
        output: Option<&Topic>,
    ) -> Self {
        let client: BaseConsumer = ClientConfig::new()
            .set("bootstrap.servers", scenario.brokers())
            .set("group.id", &group.name)
            .set("enable.auto.commit", "false")
            .set("auto.offset.reset", "earliest")
            .create()
            .expect("create a consumer");
        client.subscribe(&[&input.name]).unwrap();
        let (is_paused, processed) = (
            Arc::<AtomicBool>::default(),
            Arc::<Mutex<Vec<_>>>::default(),
        );
        let (worker_is_paused, worker_processed) = (is_paused.clone(), processed.clone());
        let output = output.cloned();
        let _worker = BackgroundTask::spawn_periodic(millis(100), move || {
            if worker_is_paused.load(Ordering::Relaxed) {
                return;
            }
            let mut records = Vec::new();
            while let Some(Ok(message)) = client.poll(secs(0)) {
                let payload = message.payload().unwrap_or_default();
                worker_processed
                    .lock()
                    .unwrap()
                    .push((now(), payload.to_vec()));
                records.push(Record::keyed(message.key().unwrap_or_default()).value(payload));
            }
            if !records.is_empty() {
                if let Some(output) = &output {
                    output.send(records);
                }
                // The next batch's commit covers one that a rebalance rejects.
                let _ = client.commit_consumer_state(CommitMode::Sync);
            }
        });
        Self {
            _worker,
            is_paused,
            processed,
        }
    }

    /// Stops or resumes processing, without leaving the group.
    pub fn set_paused(&self, is_paused: bool) {
        self.is_paused.store(is_paused, Ordering::Relaxed);
    }

    pub fn list_processed_records(&self) -> Vec<ProcessedRecord> {
        self.processed.lock().unwrap().clone()
    }
}
