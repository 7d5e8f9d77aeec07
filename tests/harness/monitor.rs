//! A common interface to kfresh and other exporters, for benchmarks. Each exporter uses the
//! cheapest configuration that still reports every partition's lag.

use std::collections::HashMap;
use std::process::Command;
use std::time::Duration;

use serde_json::json;

use super::http::{self, Response};
use super::kfresh::Kfresh;
use super::process::{Process, TempDirectory, find_free_port};
use super::scrape::{Scrape, select_metric};
use super::time::{WAIT_TIMEOUT, retry_until_ok};

/// A group, a topic and a partition.
pub type GroupPartition = (String, String, i32);

#[derive(Clone, Copy, PartialEq)]
pub enum ExporterKind {
    Kfresh,
    Kminion,
    KlagRate,
    KlagMessage,
    KafkaExporter,
}

impl ExporterKind {
    pub fn get_name(self) -> &'static str {
        match self {
            Self::Kfresh => "kfresh",
            Self::Kminion => "KMinion",
            Self::KlagRate => "klag-exporter (rate)",
            Self::KlagMessage => "klag-exporter (message)",
            Self::KafkaExporter => "kafka_exporter",
        }
    }

    /// The name of the per-partition lag metric.
    pub fn get_lag_metric_name(self) -> &'static str {
        match self {
            Self::Kfresh => "kfresh_consumer_lag",
            Self::Kminion => "kminion_kafka_consumer_group_topic_partition_lag",
            Self::KlagRate | Self::KlagMessage => "kafka_consumergroup_group_lag",
            Self::KafkaExporter => "kafka_consumergroup_lag",
        }
    }

    /// The name of the per-partition time lag metric.
    pub fn get_time_lag_metric_name(self) -> String {
        format!("{}_seconds", self.get_lag_metric_name())
    }

    /// The timestamp of the latest poll, for exporters that poll in the background.
    pub fn get_poll_timestamp(self, scrape: &Scrape) -> Option<f64> {
        scrape.get(&select_metric(match self {
            Self::Kfresh => "kfresh_last_poll_timestamp_seconds",
            _ => "kafka_lag_exporter_last_update_timestamp_seconds",
        }))
    }

    /// The duration of the latest poll, for exporters that poll in the background.
    pub fn get_poll_duration_seconds(self, scrape: &Scrape) -> f64 {
        match self {
            Self::Kfresh => scrape.sum(&select_metric("kfresh_poll_duration_seconds")),
            _ => scrape.sum(&select_metric("kafka_consumergroup_poll_time_ms")) / 1000.0,
        }
    }

    /// Indexes the values of metric `name` by group, topic and partition.
    pub fn index_by_partition(self, scrape: &Scrape, name: &str) -> HashMap<GroupPartition, f64> {
        let [group, topic, partition] = match self {
            Self::Kfresh => ["consumer_group", "topic", "partition"],
            Self::Kminion => ["group_id", "topic_name", "partition_id"],
            Self::KlagRate | Self::KlagMessage => ["group", "topic", "partition"],
            Self::KafkaExporter => ["consumergroup", "topic", "partition"],
        };
        let samples = scrape
            .find_matching_samples(&select_metric(name))
            .into_iter()
            .map(|sample| {
                let partition = sample
                    .get_label(partition)
                    .parse()
                    .expect("a partition number");
                (
                    (
                        sample.get_label(group).into(),
                        sample.get_label(topic).into(),
                        partition,
                    ),
                    sample.value,
                )
            });
        samples.collect()
    }
}

/// An exporter's binary and kind.
#[derive(Clone)]
pub struct Program {
    pub kind: ExporterKind,
    pub path: String,
    /// Extra flags, used only for kfresh.
    pub args: Vec<String>,
}

impl Program {
    /// Spawns the exporter for the comma-separated `brokers`, without waiting for it to listen.
    pub fn start(&self, brokers: &str, interval: Duration) -> Monitor {
        let broker = brokers.split(',').next().unwrap_or_default();
        let temp_directory = TempDirectory::new();
        let port = find_free_port();
        let address = format!("127.0.0.1:{port}");
        let mut command = Command::new(&self.path);
        match self.kind {
            ExporterKind::Kfresh => {
                command = (Kfresh::builder().binary(&self.path).brokers(brokers))
                    .interval(&format!("{}ms", interval.as_millis()))
                    // Other exporters have no series limit, and the default would drop series.
                    .env("KFRESH_MAX_SERIES", 5_000_000)
                    .args(&self.args)
                    .build_command(&["run", "--listen", &address]);
            }
            ExporterKind::Kminion => {
                let config = json!({
                    "logger": {"level": "warn"},
                    "kafka": {"brokers": [broker]},
                    "minion": {"topics": {"granularity": "topic"}, "logDirs": {"enabled": false}},
                    "exporter": {"host": "127.0.0.1", "port": port},
                });
                command.env(
                    "CONFIG_FILEPATH",
                    temp_directory.write_file("config.yaml", config.to_string()),
                );
            }
            ExporterKind::KlagRate | ExporterKind::KlagMessage => {
                let config = temp_directory.write_file(
                    "config.toml",
                    self.build_klag_config(broker, port, interval),
                );
                command.args(["--config", &config, "--log-level", "warn"]);
            }
            ExporterKind::KafkaExporter => {
                command
                    .arg(format!("--kafka.server={broker}"))
                    .arg("--no-offset.show-all");
                command.arg(format!("--web.listen-address={address}"));
            }
        }
        Monitor {
            kind: self.kind,
            process: Process::spawn(&mut command),
            address,
            _temp_directory: temp_directory,
        }
    }

    fn build_klag_config(&self, broker: &str, port: u16, interval: Duration) -> String {
        let mode = if self.kind == ExporterKind::KlagRate {
            "rate"
        } else {
            "message"
        };
        let interval = interval.as_millis();
        // The 5 s default, reduced so that a fetch at a control record cannot time out the poll.
        let fetch_timeout = (interval / 3).min(5000);
        format!(
            r#"
[exporter]
poll_interval = "{interval}ms"
http_host = "127.0.0.1"
http_port = {port}
granularity = "partition"

[exporter.timestamp_sampling]
mode = "{mode}"
cache_ttl = "1h"
max_concurrent_fetches = 50
fetch_timeout = "{fetch_timeout}ms"

[exporter.performance]
max_concurrent_groups = 30
max_blocking_threads = 96
client_recycle_interval = 0

[[clusters]]
name = "bench"
bootstrap_servers = "{broker}"

[clusters.consumer_properties]
"max.partition.fetch.bytes" = "16384"
"fetch.wait.max.ms" = "10"
"fetch.queue.backoff.ms" = "10"
"#
        )
    }
}

pub struct Monitor {
    pub kind: ExporterKind,
    pub process: Process,
    address: String,
    _temp_directory: TempDirectory,
}

impl Monitor {
    pub fn get_url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// Waits for `/readyz`, which only kfresh serves.
    pub fn wait_for_readiness(&self) {
        retry_until_ok(WAIT_TIMEOUT, || self.get("/readyz", "identity").ok_or(()))
            .expect("a first poll");
    }

    /// Returns the response if its status is 200.
    pub fn get(&self, path: &str, encoding: &str) -> Option<Response> {
        http::get(&self.get_url(path), &[("Accept-Encoding", encoding)])
            .ok()
            .filter(|response| response.status == 200)
    }

    /// Parses only the metrics that benchmarks use, a small part of a large scrape.
    pub fn parse_scrape(&self, response: &Response) -> Scrape {
        let is_relevant = |line: &&str| {
            let name = line.split(['{', ' ']).next().unwrap_or_default();
            name.starts_with(self.kind.get_lag_metric_name())
                || name.ends_with("_timestamp_seconds")
                || name.contains("_poll_")
                || [
                    "kfresh_consumer_unmeasured_partitions",
                    "kfresh_read_bytes_total",
                ]
                .contains(&name)
        };
        Scrape::parse(
            &response
                .text()
                .lines()
                .filter(is_relevant)
                .collect::<Vec<_>>()
                .join("\n"),
        )
    }

    pub fn scrape(&self) -> Option<Scrape> {
        Some(self.parse_scrape(&self.get("/metrics", "identity")?))
    }
}
