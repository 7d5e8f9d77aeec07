//! Runs `StreamsApplication.java`.

use super::java::{Distribution, get_kafka_version};
use super::process::{Process, TempDirectory};
use super::scenario::{Group, Scenario, Topic};

const MAIN_CLASS: &str = "StreamsApplication";

/// A Kafka Streams application, which is killed when dropped.
pub struct StreamsApplication {
    pub process: Process,
    _state_directory: TempDirectory,
}

impl StreamsApplication {
    /// Copies `input` to `output` through a repartition topic. `protocol` is `classic` or `streams`.
    pub fn start(
        scenario: &Scenario,
        group: &Group,
        protocol: &str,
        input: &Topic,
        output: Option<&Topic>,
    ) -> Self {
        let state_directory = TempDirectory::new();
        let distribution =
            Distribution::resolve(&get_kafka_version()).with_class(MAIN_CLASS, &state_directory);
        let process = Process::spawn(
            distribution
                .build_jvm_command(&["-Xmx192m"], MAIN_CLASS)
                .args([scenario.brokers(), &group.name, protocol])
                .arg(state_directory.path())
                .arg(&input.name)
                .args(output.map(|topic| &topic.name)),
        );
        Self {
            process,
            _state_directory: state_directory,
        }
    }
}
