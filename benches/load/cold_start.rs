//! The time from a monitor's start until its freshness is correct for every partition of a live group.
//! Monitors run sequentially, since this measures wall time.

use std::thread;
use std::time::Duration;

use crate::Options;
use crate::figures::{MIB, format_summary, print_table};
use crate::harness::monitor::{ExporterKind, Monitor, Program};
use crate::harness::proxy::Proxy;
use crate::harness::time::{now, retry_until_ok, secs};
use crate::workload::Workload;

struct ColdStart {
    seconds: f64,
    cpu_seconds: f64,
    peak_mib: f64,
    mib: Option<f64>,
}

/// Returns whether every start reached correct values before the timeout.
pub fn measure_kfresh(options: &Options, workload: &Workload) -> bool {
    let program = options
        .get_program(ExporterKind::Kfresh, workload)
        .expect("kfresh's default path");
    let _traffic = workload.start_traffic();
    let start = |_| {
        measure_cold_start(
            &program,
            options.interval,
            options.timeout,
            options,
            workload,
        )
    };
    let starts: Option<Vec<_>> = (0..options.repeats).map(|n| Some(start(n)?.0)).collect();
    starts
        .inspect(|starts| print_cold_starts(ExporterKind::Kfresh, starts))
        .is_some()
}

/// Measures a single cold start, which can take minutes, and then the second poll.
pub fn measure_message_mode(options: &Options, workload: &Workload) {
    let Some(program) = options.get_program(ExporterKind::KlagMessage, workload) else {
        return;
    };
    let default = secs(if workload.shape.count_group_partitions() <= 1000 {
        15
    } else {
        240
    });
    let interval = options.message_interval.unwrap_or(default);
    let _traffic = workload.start_traffic();
    let Some((cold, monitor, proxy)) =
        measure_cold_start(&program, interval, interval, options, workload)
    else {
        return;
    };
    print_cold_starts(program.kind, &[cold]);

    let Some(proxy) = proxy else { return };
    let poll_timestamp = || {
        monitor
            .scrape()
            .and_then(|scrape| program.kind.get_poll_timestamp(&scrape))
    };
    let (first, before) = (poll_timestamp(), proxy.get_traffic());
    let ended = retry_until_ok(interval * 2, || {
        thread::sleep(interval / 30);
        poll_timestamp()
            .filter(|&poll_timestamp| Some(poll_timestamp) != first)
            .ok_or(())
    });
    let after = proxy.get_traffic();
    match ended {
        Ok(_) => println!(
            "\nIts second poll, at an interval of {interval:?}: {} requests, {:.3} MiB fetched.",
            after.requests - before.requests,
            (after.fetch_bytes - before.fetch_bytes) as f64 / MIB,
        ),
        Err(()) => println!("\nIts second poll did not end."),
    }
}

fn measure_cold_start(
    program: &Program,
    interval: Duration,
    timeout: Duration,
    options: &Options,
    workload: &Workload,
) -> Option<(ColdStart, Monitor, Option<Proxy>)> {
    let (broker, proxy) = options.connect_broker(workload);
    let started_at = now();
    let monitor = program.start(&broker, interval);
    let shape = workload.shape;
    let first_dead_group = shape.get_group_name(shape.groups);
    let is_live = |group: &str| *group < *first_dead_group;
    let mut correct = 0;
    while now() - started_at < timeout.as_secs_f64() {
        // A sleep of 5% of the elapsed time bounds both the error and the scrape overhead.
        thread::sleep(Duration::from_secs_f64(
            ((now() - started_at) / 20.0).clamp(0.05, 2.0),
        ));
        let Some(response) = monitor.get("/metrics", "identity") else {
            continue;
        };
        let cold_start = ColdStart {
            seconds: now() - started_at,
            cpu_seconds: monitor.process.read_cpu_seconds(),
            peak_mib: monitor.process.read_peak_resident_mib(),
            mib: proxy
                .as_ref()
                .map(|proxy| proxy.get_traffic().bytes as f64 / MIB),
        };
        let has_unmeasured = |line: &str| {
            line.starts_with("kfresh_consumer_unmeasured_partitions")
                && !line.ends_with(" 0")
                && (line.split_once("consumer_group=\"")).is_some_and(|(_, rest)| is_live(rest))
        };
        // A lower bound does not count as correct, even if it is close to the true age.
        if response.text().lines().any(has_unmeasured) {
            continue;
        }
        let ages = program.kind.index_by_partition(
            &monitor.parse_scrape(&response),
            &program.kind.get_time_lag_metric_name(),
        );
        if ages.is_empty() {
            continue;
        }
        let mut expected = workload.compute_expected_lags();
        expected.retain(|(group, ..), _| is_live(group));
        let is_within_tolerance = |age: f64, expected: f64| {
            (age - expected).abs() <= interval.as_secs_f64().max(expected / 100.0)
        };
        correct = (expected.iter())
            .filter(|(group_partition, expected)| {
                ages.get(group_partition)
                    .is_some_and(|&age| is_within_tolerance(age, expected.seconds))
            })
            .count();
        if correct == expected.len() {
            return Some((cold_start, monitor, proxy));
        }
    }
    let (name, partition_count) = (
        program.kind.get_name(),
        shape.groups * shape.partitions as usize,
    );
    println!(
        "\n{name}: after {timeout:?}, {correct} of {partition_count} group partitions have the correct freshness."
    );
    eprintln!("{}", monitor.process.read_log_tail());
    None
}

fn print_cold_starts(kind: ExporterKind, starts: &[ColdStart]) {
    let row = vec![
        kind.get_name().into(),
        format_summary(starts.iter().map(|start| start.seconds)),
        format_summary(starts.iter().map(|start| start.cpu_seconds)),
        format_summary(starts.iter().map(|start| start.peak_mib)),
        format_summary(starts.iter().filter_map(|start| start.mib)),
    ];
    print_table(
        &[
            "Cold start",
            "Seconds to right freshness",
            "CPU-s",
            "Peak MiB",
            "MiB read",
        ],
        [row],
    );
}
