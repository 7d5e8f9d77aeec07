//! A real Prometheus that scrapes and evaluates every second.

use std::process::Command;

use serde_json::{Value, json};

use super::http;
use super::process::{Process, TempDirectory, find_free_address};
use super::scrape::Sample;
use super::time::{WAIT_TIMEOUT, retry_until_ok, wait_until};

#[derive(Default)]
pub struct PrometheusBuilder {
    targets: Vec<String>,
    rules: Vec<String>,
    alertmanagers: Vec<String>,
}

impl PrometheusBuilder {
    /// Adds a `host:port` to the job `kfresh`.
    pub fn scrape(mut self, address: &str) -> Self {
        self.targets.push(address.into());
        self
    }

    /// Adds the text of a rule file.
    pub fn rules(mut self, yaml: &str) -> Self {
        self.rules.push(yaml.into());
        self
    }

    pub fn alertmanager(mut self, address: &str) -> Self {
        self.alertmanagers.push(address.into());
        self
    }

    pub fn start(self) -> Prometheus {
        let temp_directory = TempDirectory::new();
        let rules = self.rules.iter().enumerate();
        let rule_files: Vec<_> = rules
            .map(|(n, yaml)| temp_directory.write_file(&format!("rules-{n}.yml"), yaml))
            .collect();
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": rule_files,
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": self.alertmanagers}]}]},
            "scrape_configs": [{"job_name": "kfresh", "static_configs": [{"targets": self.targets}]}],
        });
        Prometheus::launch_process(&config.to_string(), temp_directory)
    }
}

pub struct Prometheus {
    pub process: Process,
    pub address: String,
    _temp_directory: TempDirectory,
}

impl Prometheus {
    pub fn builder() -> PrometheusBuilder {
        PrometheusBuilder::default()
    }

    /// Starts Prometheus with `yaml` as its complete configuration.
    pub fn with_config(yaml: &str) -> Self {
        Self::launch_process(yaml, TempDirectory::new())
    }

    fn launch_process(config: &str, temp_directory: TempDirectory) -> Self {
        let address = find_free_address();
        let mut process = Process::spawn(Command::new("prometheus").args([
            format!(
                "--config.file={}",
                temp_directory.write_file("prometheus.yml", config)
            ),
            format!(
                "--storage.tsdb.path={}/data",
                temp_directory.path().display()
            ),
            format!("--web.listen-address={address}"),
            "--rules.alert.resend-delay=1s".into(),
        ]));
        wait_until("Prometheus to start", || {
            process.assert_running();
            http::is_ok(&format!("http://{address}/-/ready"))
        });
        Self {
            process,
            address,
            _temp_directory: temp_directory,
        }
    }

    /// Posts `fields` to `endpoint`, such as `query_range`, and returns the response's `data`.
    #[track_caller]
    pub fn call_api(&self, endpoint: &str, fields: &[(&str, &str)]) -> Value {
        let url = format!("http://{}/api/v1/{endpoint}", self.address);
        let mut response = http::post_form(&url, fields)
            .expect("a response from Prometheus")
            .json();
        assert_eq!(response["status"], "success", "{fields:?}: {response}");
        response["data"].take()
    }

    /// Evaluates `expression` as an instant query.
    #[track_caller]
    pub fn query(&self, expression: &str) -> Vec<Sample> {
        let data = self.call_api("query", &[("query", expression)]);
        assert_eq!(data["resultType"], "vector", "{expression}");
        data["result"]
            .as_array()
            .unwrap()
            .iter()
            .map(parse_sample)
            .collect()
    }

    /// Waits until `expression` returns a non-empty vector.
    #[track_caller]
    pub fn wait_for_result(&self, expression: &str) -> Vec<Sample> {
        let try_query = || {
            Some(self.query(expression))
                .filter(|samples| !samples.is_empty())
                .ok_or(())
        };
        match retry_until_ok(WAIT_TIMEOUT, try_query) {
            Ok(samples) => samples,
            Err(()) => panic!(
                "{expression} returned no samples. Alerts: {:#?}",
                self.query("ALERTS")
            ),
        }
    }

    #[track_caller]
    pub fn wait_for_firing_alert(&self, alert: &str) -> Vec<Sample> {
        self.wait_for_result(&format!(
            r#"ALERTS{{alertstate="firing",alertname="{alert}"}}"#
        ))
    }
}

fn parse_sample(series: &Value) -> Sample {
    let mut sample = Sample {
        name: String::new(),
        labels: serde_json::from_value(series["metric"].clone()).unwrap(),
        value: series["value"][1].as_str().unwrap().parse().unwrap(),
    };
    sample.name = sample.labels.remove("__name__").unwrap_or_default();
    sample
}
