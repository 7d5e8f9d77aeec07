//! The metrics that the scalers read.

use kafka_protocol::messages::OffsetFetchRequest;
use serde_json::{Value, json};

use crate::deployment::Deployment;
use crate::harness::admin::Admin;
use crate::harness::kfresh::Kfresh;
use crate::harness::prometheus::Prometheus;
use crate::harness::wire::{Connection, to_protocol_string};
use crate::incidents::cluster::MAIN_BROKER;
use crate::shared::workload::{OBJECTIVE_SECONDS, PARTITION_COUNT};

/// kfresh with its default settings, and a Prometheus that scrapes it.
pub struct Monitoring {
    kfresh: Kfresh,
    prometheus: Prometheus,
    /// The query of the KEDA recipe.
    query: String,
}

impl Monitoring {
    pub fn start(binary: &str, brokers: &str) -> Self {
        let kfresh = Kfresh::builder()
            .binary(binary)
            .brokers(brokers)
            .policy(format!("defaults: {{freshness: {OBJECTIVE_SECONDS}s}}"))
            .start();
        // The interval is that of deploy/prometheus/prometheus.yml.
        let config = json!({
            "global": {"scrape_interval": "15s"},
            "scrape_configs": [{"job_name": "kfresh", "static_configs": [{"targets": [kfresh.address]}]}],
        });
        let recipe: Value =
            serde_saphyr::from_str(include_str!("../../deploy/autoscaling/keda.yaml")).unwrap();
        let query = &recipe["spec"]["triggers"][0]["metadata"]["query"];
        Self {
            kfresh,
            prometheus: Prometheus::with_config(&config.to_string()),
            query: query.as_str().unwrap().into(),
        }
    }

    /// Also logs the group's state, with the `second` of the run.
    pub fn query_replicas(&self, deployment: &Deployment, second: u32) -> Option<f64> {
        let group = &deployment.group;
        let document = self.kfresh.get(&format!("/api/v1/groups/{group}")).json();
        eprintln!(
            "{second} s, {group}: replicas={} lag_seconds={} {}",
            deployment.autoscaler.replica_count,
            document["lag_seconds"],
            document["scaling"]["summary"]
        );
        let samples = self.prometheus.query(&self.query.replace("billing", group));
        samples.first().map(|sample| sample.value)
    }
}

/// Reads committed offsets from the broker, as KEDA's Kafka scaler does.
pub struct OffsetReader(Connection);

impl OffsetReader {
    pub fn connect(admin: &Admin) -> Self {
        Self(admin.connect(MAIN_BROKER).unwrap())
    }

    /// Returns `None` unless every partition has a committed offset.
    pub fn fetch_total_lag(&mut self, deployment: &Deployment) -> Option<i64> {
        let request = OffsetFetchRequest::default()
            .with_group_id(to_protocol_string(&deployment.group))
            .with_topics(None);
        let response = self.0.exchange_request(6, &request).expect("OffsetFetch");
        let partitions = &response.topics.first()?.partitions;
        let committed: i64 = partitions.iter().map(|entry| entry.committed_offset).sum();
        let arrivals = deployment.topic.arrivals.lock().unwrap();
        let produced: usize = arrivals.iter().map(Vec::len).sum();
        (partitions.len() == PARTITION_COUNT as usize).then_some(produced as i64 - committed)
    }
}
