//! Runs incident and healthy scenarios concurrently on real clients, and scores kfresh's diagnoses
//! and notifications against each scenario's ground truth.

#![allow(
    clippy::disallowed_methods,
    reason = "tests measure with their own clock"
)]

#[path = "../../tests/harness/mod.rs"]
mod harness;

mod catalog;
mod clients;
mod cluster;
mod ground_truth;
mod monitoring;
mod notifications;
mod producer;
mod recorder;
mod report;
mod runner;
mod scenario;
mod shared;
mod traffic;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;
use std::{fs, mem, thread};

use clap::Parser;

use clients::Clients;
use harness::time::{now, sleep_until};
use monitoring::{Monitoring, generate_policy};
use notifications::Notification;
use producer::BatchProducer;
use recorder::Recorder;
use runner::Runner;
use shared::recording::{Header, write_recording};

const POLL_SECONDS: f64 = 15.0;
/// Arrivals are produced in batches at this interval, which keeps the request rate low.
const TICK_SECONDS: f64 = 1.0;
const JOIN_TIMEOUT_SECONDS: f64 = 240.0;

#[derive(Parser)]
#[command(name = "cargo bench --bench incidents --")]
struct Options {
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[arg(long, value_name = "PATH", default_value = env!("CARGO_BIN_EXE_kfresh"))]
    kfresh: String,
    /// The directory of kfresh.rules.yml and alertmanager.yml
    #[arg(long, value_name = "DIR", default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/alerts"))]
    rules: PathBuf,
    /// Write the observations and the ground truth, for `cargo test --test incidents`
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// Write the clients' logs
    #[arg(long, value_name = "FILE")]
    client_log: Option<PathBuf>,
    /// Run only the scenarios whose name contains one of these substrings
    #[arg(long, value_name = "TEXT", value_delimiter = ',')]
    only: Vec<String>,
    /// End the run after this duration, such as 3m
    #[arg(long, value_parser = humantime::parse_duration)]
    duration: Option<Duration>,
    /// Passed by cargo bench
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> ExitCode {
    let options = Options::parse();
    let duration = (options.duration).map_or(catalog::RUN_SECONDS, |span| span.as_secs_f64());
    let mut scenarios = catalog::generate_scenarios(options.seed);
    scenarios.retain(|scenario| {
        options.only.is_empty()
            || options
                .only
                .iter()
                .any(|text| scenario.group.contains(text))
    });

    eprintln!(
        "Starting Kafka and the clients of {} scenarios",
        scenarios.len()
    );
    let kafka = cluster::start_cluster(&scenarios);
    let brokers = cluster::get_main_address(&kafka);
    let clients = Clients::start(brokers);
    let mut producer = BatchProducer::connect(kafka.admin());
    let runners = Vec::from_iter(
        scenarios
            .iter()
            .map(|scenario| Runner::new(scenario, &kafka, &clients)),
    );
    join_groups(&runners, &clients, &mut producer);

    let policy = generate_policy(&scenarios);
    let mut recorder = Recorder::connect(brokers, &policy);
    let monitoring = Monitoring::start(&options.kfresh, &options.rules, brokers, &scenarios);
    let started_at = now();
    eprintln!("Running for {duration:.0} s from Unix time {started_at:.0}");
    let notifications = run_scenarios(
        &runners,
        &monitoring,
        &mut producer,
        &mut recorder,
        started_at,
        duration,
    );

    let events = clients.list_events();
    let mut is_valid = true;
    let truths = Vec::from_iter(runners.iter().map(|runner| {
        let (truth, deviations) =
            ground_truth::derive_ground_truth(runner, &events, started_at, duration);
        for deviation in deviations {
            eprintln!("{} did not run as described: {deviation}", truth.group);
            is_valid = false;
        }
        truth
    }));
    let header = Header {
        seed: options.seed,
        started_at,
        policy,
        truths,
    };
    if let Some(path) = &options.record {
        write_recording(path, &header, &recorder.frames).expect("write the --record file");
    }
    if let Some(path) = &options.client_log {
        fs::write(path, clients.read_logs()).expect("write the --client-log file");
    }
    println!("Seed {}\n", options.seed);
    let meets_targets = report::print_report(&report::Results {
        runners: &runners,
        truths: &header.truths,
        notifications: &notifications,
        frames: &recorder.frames,
        started_at,
    });
    ExitCode::from(u8::from(!(is_valid && meets_targets)))
}

/// Starts the initial members, and produces to each group until all of its members have received a
/// record.
fn join_groups(runners: &[Runner], clients: &Clients, producer: &mut BatchProducer) {
    for runner in runners {
        runner.start_members(runner.scenario.member_count);
    }
    let deadline = now() + JOIN_TIMEOUT_SECONDS;
    let mut waiting = Vec::from_iter(runners);
    while !waiting.is_empty() {
        assert!(
            now() < deadline,
            "a member of {} got no record:\n{}",
            waiting[0].scenario.group,
            clients.read_logs()
        );
        for runner in &waiting {
            runner
                .traffic
                .lock()
                .unwrap()
                .enqueue_record_per_partition();
        }
        send_pending_records(runners, producer);
        sleep_until(now() + 2.0);
        let events = clients.list_events();
        waiting.retain(|runner| {
            let first_records = (events.iter()).filter(|event| {
                event.group == runner.scenario.group && event.name == "first_record"
            });
            first_records.count() < runner.scenario.member_count as usize
        });
    }
}

fn send_pending_records(runners: &[Runner], producer: &mut BatchProducer) {
    let take_records = |runner: &Runner| mem::take(&mut runner.traffic.lock().unwrap().pending);
    producer.send_records(runners.iter().flat_map(take_records).collect());
}

fn run_scenarios(
    runners: &[Runner],
    monitoring: &Monitoring,
    producer: &mut BatchProducer,
    recorder: &mut Recorder,
    started_at: f64,
    duration: f64,
) -> Vec<Notification> {
    // A late tick is executed immediately, so rates are exact over time.
    let iter_ticks = |period: f64| {
        (0..=(duration / period) as u32).map(move |index| {
            sleep_until(started_at + f64::from(index) * period);
        })
    };
    thread::scope(|scope| {
        for runner in runners {
            scope.spawn(move || runner.run_steps(started_at, duration));
        }
        scope.spawn(|| {
            for () in iter_ticks(TICK_SECONDS) {
                for runner in runners {
                    runner
                        .traffic
                        .lock()
                        .unwrap()
                        .enqueue_arrivals(TICK_SECONDS);
                }
                send_pending_records(runners, producer);
            }
        });
        scope.spawn(|| iter_ticks(POLL_SECONDS).for_each(|()| recorder.record_frame()));
        scope.spawn(|| {
            for () in iter_ticks(POLL_SECONDS) {
                for runner in runners {
                    let samples =
                        monitoring.fetch_samples(&runner.scenario.group, now() - started_at);
                    runner.samples.lock().unwrap().extend(samples);
                }
            }
        });
        let received = iter_ticks(1.0).flat_map(|()| monitoring.webhook.take_notifications());
        received
            .filter_map(|(receiver, body)| Notification::parse(receiver, &body, now() - started_at))
            .inspect(|notification| eprintln!("{}", notification.format_summary()))
            .collect()
    })
}
