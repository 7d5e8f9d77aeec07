//! The system under test: kfresh, Prometheus and Alertmanager, with their default configuration
//! files.

use std::fs;
use std::path::Path;

use serde_json::{Map, json};

use crate::harness::alertmanager::{Alertmanager, Webhook, add_webhook_routes};
use crate::harness::kfresh::Kfresh;
use crate::harness::prometheus::Prometheus;
use crate::scenario::Scenario;
use crate::shared::sample::Sample;

const DEFAULT_FRESHNESS_SECONDS: u64 = 300;

pub struct Monitoring {
    pub webhook: Webhook,
    kfresh: Kfresh,
    _prometheus: Prometheus,
    _alertmanager: Alertmanager,
}

impl Monitoring {
    pub fn start(
        binary: &str,
        rules_directory: &Path,
        brokers: &str,
        scenarios: &[Scenario],
    ) -> Self {
        let rules_directory = rules_directory
            .canonicalize()
            .expect("the --rules directory");
        let routing = fs::read_to_string(rules_directory.join("alertmanager.yml"))
            .expect("alertmanager.yml in the --rules directory");
        let owners = Vec::from_iter(
            (scenarios.iter())
                .flat_map(|scenario| [scenario.get_group_owner(), scenario.get_topic_owner()]),
        );
        let owners = Vec::from_iter(owners.iter().map(String::as_str));
        let webhook = Webhook::start();
        let alertmanager = Alertmanager::start(&add_webhook_routes(&routing, &webhook, &owners));
        let kfresh = Kfresh::builder()
            .binary(binary)
            .brokers(brokers)
            .policy(generate_policy(scenarios))
            .start();
        // The intervals are those of deploy/prometheus/prometheus.yml.
        let config = json!({
            "global": {"scrape_interval": "15s", "evaluation_interval": "15s"},
            "rule_files": [rules_directory.join("kfresh.rules.yml")],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alertmanager.address]}]}]},
            "scrape_configs": [{"job_name": "kfresh", "static_configs": [{"targets": [kfresh.address]}]}],
        });
        Self {
            webhook,
            kfresh,
            _prometheus: Prometheus::with_config(&config.to_string()),
            _alertmanager: alertmanager,
        }
    }

    /// Returns one sample for each subscription of `group`.
    pub fn fetch_samples(&self, group: &str, at: f64) -> Vec<Sample> {
        let response = self.kfresh.get(&format!("/api/v1/groups/{group}?limit=1"));
        Sample::parse_topics(&response.json()["topics"], at)
    }
}

pub fn generate_policy(scenarios: &[Scenario]) -> String {
    let mut topics = Map::new();
    for scenario in scenarios {
        let mut consumer = json!({"owner": scenario.get_group_owner()});
        if scenario.freshness_seconds != DEFAULT_FRESHNESS_SECONDS {
            consumer["freshness"] = format!("{}s", scenario.freshness_seconds).into();
        }
        for topic in scenario.list_topics() {
            let consumers = json!({&scenario.group: consumer});
            topics.insert(
                topic,
                json!({"owner": scenario.get_topic_owner(), "consumers": consumers}),
            );
        }
    }
    json!({"topics": topics}).to_string()
}
