//! Runs kcat, `kfresh audit` or `kfresh run` until it has read every record, and returns its cost.

use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use crate::figures::MIB;
use crate::harness::process::{self, Output};
use crate::harness::scenario::Scenario;
use crate::harness::scrape::select_metric;
use crate::harness::time::wait_until;

/// Records to read: those of `topic`, which is a glob for the daemon.
pub struct Input {
    pub scenario: Scenario,
    pub topic: String,
    pub record_count: u64,
}

pub struct Cost {
    pub cpu_seconds: f64,
    pub elapsed_seconds: f64,
    pub peak_mib: f64,
}

fn measure_command(command: &[&str]) -> (Cost, Output) {
    let mut timed = Command::new("time");
    timed.args(["-f", "%U %S %e %M"]).args(command);
    let output = process::run_command(&mut timed, b"").assert_success();
    let values = output.stderr.lines().last().unwrap().split(' ');
    let values: Vec<f64> = values.map(|value| value.parse().unwrap()).collect();
    let cost = Cost {
        cpu_seconds: values[0] + values[1],
        elapsed_seconds: values[2],
        peak_mib: values[3] * 1024.0 / MIB,
    };
    (cost, output)
}

pub fn measure_kcat(input: &Input) -> Cost {
    let script = r#"exec kcat -C -e -q -b "$0" -t "$1" >/dev/null"#;
    measure_command(&["sh", "-c", script, input.scenario.brokers(), &input.topic]).0
}

/// Asserts that `kfresh audit` exits 0 and decodes every record. Also returns its entity count.
pub fn measure_audit(binary: &str, input: &Input, extra_args: &[&str]) -> (Cost, u64) {
    let command = [binary, "audit", "--json", "--from-beginning", &input.topic];
    let brokers = input.scenario.brokers();
    let flags = ["--brokers", brokers, "--sequence-field", "version"];
    let (cost, output) = measure_command(&[&command, &flags[..], extra_args].concat());
    let report = output.json();
    assert_eq!(report["totals"]["events"], input.record_count);
    assert_eq!(report["undecodable"], serde_json::json!([]));
    (cost, report["entities"].as_u64().unwrap())
}

/// Measures the daemon, which also polls and sketches keys, reading `input` as its lookback. It
/// is scraped twice in each poll `interval`.
pub fn measure_daemon(binary: &str, input: &Input, registry_url: &str, interval: Duration) -> Cost {
    let policy = "{key: {field: caseId}, ordering: {sequenceField: version}}";
    let builder = (input.scenario.configure_kfresh().binary(binary))
        .policy(format!("topics: {{{:?}: {policy}}}", input.topic))
        .interval(&format!("{}ms", interval.as_millis()))
        .window(&format!("{}ms", 10 * interval.as_millis()))
        .args(["--audit-lookback", "1d", "--startup-budget", "100GiB"])
        .args(["--schema-registry-url", registry_url]);
    let started_at = Instant::now();
    let kfresh = builder.start();
    let events = select_metric("kfresh_producer_events_total");
    wait_until("the daemon to read every record", || {
        thread::sleep(interval / 2);
        kfresh.scrape().sum(&events) == input.record_count as f64
    });
    Cost {
        cpu_seconds: kfresh.process.read_cpu_seconds(),
        elapsed_seconds: started_at.elapsed().as_secs_f64(),
        peak_mib: kfresh.process.read_peak_resident_mib(),
    }
}
