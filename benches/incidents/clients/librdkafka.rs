//! librdkafka members, each on a thread of this process.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::BorrowedMessage;
use rdkafka::{ClientConfig, Message};

use super::settings::Settings;
use crate::harness::time::{BackgroundTask, millis, now, sleep_until, to_timestamp};

const BACKLOG_AGE_MS: i64 = 5000;
/// The maximum sleep overshoot that is deducted from the next record's processing time.
const MAX_OVERSLEEP_SECONDS: f64 = 0.02;

#[derive(Default)]
pub struct LibrdkafkaHost {
    members: Mutex<BTreeMap<String, BackgroundTask>>,
    logs: Arc<Mutex<String>>,
}

impl LibrdkafkaHost {
    pub fn start_member(&self, settings: Settings) {
        let consumer: BaseConsumer = ClientConfig::new()
            .set("bootstrap.servers", &settings["brokers"])
            .set("group.id", &settings["group"])
            .set("client.id", &settings["id"])
            .create()
            .expect("create a consumer");
        let topics = Vec::from_iter(settings["topics"].split(','));
        consumer.subscribe(&topics).expect("subscribe");
        let id = settings["id"].clone();
        let mut handler = Handler {
            random: Rng::with_seed(settings["seed"].parse().unwrap()),
            settings,
            logs: self.logs.clone(),
            busy_until: None,
            last_backlog_event: 0.0,
            is_hung: false,
        };
        let task = BackgroundTask::spawn_periodic(millis(0), move || {
            if handler.is_hung {
                sleep_until(now() + 1.0);
            } else if let Some(Ok(message)) = consumer.poll(millis(1000)) {
                handler.handle_record(&message);
            }
        });
        self.members.lock().unwrap().insert(id, task);
    }

    /// Closes the consumer, which commits and leaves the group.
    pub fn stop_member(&self, id: &str) {
        let task = self.members.lock().unwrap().remove(id);
        drop(task);
    }

    pub fn read_logs(&self) -> String {
        self.logs.lock().unwrap().clone()
    }
}

/// Times are Unix time in seconds.
struct Handler {
    settings: Settings,
    logs: Arc<Mutex<String>>,
    random: Rng,
    busy_until: Option<f64>,
    last_backlog_event: f64,
    is_hung: bool,
}

impl Handler {
    fn log_event(&self, name: &str) {
        let line = format!(
            "event {} {} {name}\n",
            to_timestamp(now()),
            self.settings["group"]
        );
        self.logs.lock().unwrap().push_str(&line);
    }

    fn handle_record(&mut self, message: &BorrowedMessage) {
        if self.busy_until.is_none() {
            self.log_event("first_record");
        }
        let value = String::from_utf8_lossy(message.payload().unwrap_or_default());
        if value.contains("hang") {
            self.log_event("hang");
            self.is_hung = true;
            return;
        }
        let setting = match value.contains("expensive") {
            true => "slow_handling_ms",
            false => "handling_ms",
        };
        let mean_seconds = self.settings[setting].parse::<f64>().unwrap() / 1000.0;
        let start = (now() - MAX_OVERSLEEP_SECONDS).max(self.busy_until.unwrap_or(0.0));
        let end = start + mean_seconds * (0.5 + self.random.f64());
        self.busy_until = Some(end);
        sleep_until(end);
        let age_ms = to_timestamp(end) - message.timestamp().to_millis().unwrap();
        if age_ms > BACKLOG_AGE_MS && end - self.last_backlog_event >= 1.0 {
            self.last_backlog_event = end;
            self.log_event("backlog");
        }
    }
}
