//! Scales groups of real Java consumers by kfresh's desired member count and by KEDA's lag
//! thresholds, concurrently and on the same records, and compares lateness and cost.

#![allow(
    clippy::disallowed_methods,
    reason = "tests measure with their own clock"
)]

#[path = "../../tests/harness/mod.rs"]
mod harness;

#[allow(dead_code, reason = "this benchmark uses a subset")]
#[path = "../incidents"]
mod incidents {
    pub mod cluster;
    #[path = "clients/java.rs"]
    pub mod java;
    pub mod producer;
    pub mod scenario;
    #[path = "clients/settings.rs"]
    pub mod settings;
    pub mod traffic;
}

mod deployment;
mod ground_truth;
mod metrics;
mod shared;
mod topic;

use std::path::PathBuf;
use std::process::ExitCode;
use std::{fs, thread};

use clap::Parser;

use deployment::Deployment;
use harness::java::{Distribution, get_kafka_version};
use harness::process::TempDirectory;
use harness::time::{now, sleep_until, wait_until};
use incidents::java::JavaHost;
use incidents::{cluster, producer, scenario};
use metrics::{Monitoring, OffsetReader};
use shared::autoscaler::{Scaler, compute_lag_replicas, is_sync_due};
use shared::score::{Results, Score};
use shared::workload::{RUN_SECONDS, Shape, generate_workloads};
use topic::Topic;

const JAVA_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/incidents/java");
/// A longer delay of the producer or the autoscalers invalidates the run.
const MAX_DELAY_SECONDS: f64 = 15.0;

#[derive(Parser)]
#[command(name = "cargo bench --bench scaling --")]
struct Options {
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[arg(long, value_name = "PATH", default_value = env!("CARGO_BIN_EXE_kfresh"))]
    kfresh: String,
    /// Write the consumers' log
    #[arg(long, value_name = "FILE")]
    client_log: Option<PathBuf>,
    /// End the run after this many seconds
    #[arg(long, default_value_t = RUN_SECONDS)]
    seconds: u32,
    /// Passed by cargo bench
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> ExitCode {
    let options = Options::parse();
    let topics = generate_workloads(options.seed).map(Topic::new);
    let kafka = cluster::start_cluster(&topics.each_ref().map(|topic| topic.scenario.clone()));
    let brokers = cluster::get_main_address(&kafka);
    let mut producer = producer::BatchProducer::connect(kafka.admin());
    kafka.stop(cluster::EXTRA_BROKER);
    let output_directory = TempDirectory::new();
    let distribution =
        Distribution::resolve(&get_kafka_version()).with_sources(JAVA_DIRECTORY, &output_directory);
    let java = JavaHost::start(&distribution, &output_directory);
    let mut deployments = Vec::from_iter(topics.iter().flat_map(|topic| {
        Scaler::ALL.map(|scaler| Deployment::start(topic, scaler, &java, brokers))
    }));
    let mut offsets = OffsetReader::connect(kafka.admin());
    for deployment in &deployments {
        wait_until("the first commits", || {
            offsets.fetch_total_lag(deployment).is_some()
        });
    }

    let monitoring = Monitoring::start(&options.kfresh, brokers);
    let started_at = now();
    let iter_seconds = || {
        (0..options.seconds).inspect(move |&second| {
            sleep_until(started_at + f64::from(second));
            let delay = now() - started_at - f64::from(second);
            assert!(
                delay < MAX_DELAY_SECONDS,
                "second {second} is {delay:.0} s behind schedule: the machine is overloaded"
            );
        })
    };
    let mut max_delay = 0.0_f64;
    thread::scope(|scope| {
        scope.spawn(|| {
            for second in iter_seconds() {
                max_delay = max_delay.max(now() - started_at - f64::from(second));
                let records = topics.iter();
                let records = records.flat_map(|topic| topic.generate_records(started_at, second));
                producer.send_records(records.collect());
                java.log_handled_offsets();
            }
        });
        for second in iter_seconds() {
            for deployment in &mut deployments {
                if is_sync_due(&deployment.topic.workload, second) {
                    let replicas = match deployment.scaler {
                        Scaler::Kfresh => monitoring.query_replicas(deployment, second),
                        Scaler::LagThreshold(threshold) => (offsets.fetch_total_lag(deployment))
                            .map(|lag| compute_lag_replicas(lag, threshold)),
                    };
                    deployment.autoscaler.reconcile_replicas(replicas, second);
                }
                let pod_count = deployment.autoscaler.advance_one_second();
                deployment.set_member_count(pod_count);
            }
        }
    });

    let log = java.read_logs();
    if let Some(path) = &options.client_log {
        fs::write(path, &log).expect("write the --client-log file");
    }
    assert!(
        !log.lines().any(|line| line.ends_with(" failure")),
        "a member failed: see --client-log"
    );
    let results = Results(Vec::from_iter(deployments.iter().map(|deployment| {
        let score = Score {
            late_seconds: ground_truth::count_late_seconds(&log, deployment),
            ..deployment.autoscaler.score
        };
        (deployment.scaler, deployment.topic.workload.shape, score)
    })));
    println!(
        "Seed {}. The producer was at most {max_delay:.1} s behind schedule.\n\n{}",
        options.seed,
        results.format_table()
    );
    let best = results.find_best_threshold();
    let kfresh = results.sum_scores(Scaler::Kfresh, &Shape::ALL);
    let is_met = kfresh.meets_target(results.sum_scores(best, &Shape::ALL));
    let verdict = if is_met { "met" } else { "missed" };
    println!("\nThe target is {verdict} against {best}, the threshold with the least late time.");
    ExitCode::from(u8::from(!is_met))
}
