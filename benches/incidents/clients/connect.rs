//! A standalone Connect worker that runs `HandlerSinkConnector`. Each task is one member.

use serde_json::json;

use super::settings::Settings;
use crate::harness::http;
use crate::harness::java::Distribution;
use crate::harness::process::{Process, TempDirectory, find_free_address};
use crate::harness::time::wait_until;

pub struct ConnectWorker {
    process: Process,
    url: String,
}

impl ConnectWorker {
    /// `output_directory` is on the class path of `distribution`.
    pub fn start(
        distribution: &Distribution,
        output_directory: &TempDirectory,
        brokers: &str,
    ) -> Self {
        output_directory.write_file(
            "META-INF/services/org.apache.kafka.connect.sink.SinkConnector",
            "HandlerSinkConnector\n",
        );
        let url = format!("http://{}", find_free_address());
        let properties = format!(
            "bootstrap.servers={brokers}\n\
             listeners={url}\n\
             key.converter=org.apache.kafka.connect.storage.StringConverter\n\
             value.converter=org.apache.kafka.connect.storage.StringConverter\n\
             offset.storage.file.filename={}/connect.offsets\n\
             plugin.discovery=service_load\n",
            output_directory.path().display()
        );
        let mut process = Process::spawn(
            distribution
                .build_jvm_command(
                    &["-Xmx384m"],
                    "org.apache.kafka.connect.cli.ConnectStandalone",
                )
                .arg(output_directory.write_file("connect.properties", properties)),
        );
        wait_until("the Connect worker to start", || {
            process.assert_running();
            http::is_ok(&format!("{url}/health"))
        });
        Self { process, url }
    }

    /// Creates or reconfigures the connector of the group in `settings`.
    pub fn set_task_count(&self, settings: &Settings, task_count: usize) {
        let mut config = json!(settings);
        config["connector.class"] = "HandlerSinkConnector".into();
        config["tasks.max"] = task_count.to_string().into();
        let url = self.get_connector_url(&settings["group"]) + "/config";
        let response = http::put_json(&url, &config).expect("a response from Connect");
        assert!(response.status < 300, "PUT {url}: {}", response.text());
    }

    pub fn stop_connector(&self, group: &str) {
        let url = self.get_connector_url(group);
        let response = http::delete(&url).expect("a response from Connect");
        assert!(response.status < 300, "DELETE {url}: {}", response.text());
    }

    pub fn read_logs(&self) -> String {
        self.process.read_logs()
    }

    fn get_connector_url(&self, group: &str) -> String {
        let name = group.strip_prefix("connect-").expect("a sink's group id");
        format!("{}/connectors/{name}", self.url)
    }
}
