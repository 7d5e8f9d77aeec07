//! The CPU time that each monitor costs the brokers.
//!
//! The workload costs far more than a monitor, so they take turns. Each poll interval has one round
//! of traffic, an idle time slot, and a slot for each monitor while the others are suspended.

use std::thread;

use crate::Options;
use crate::figures::{format_summary, print_table};
use crate::harness::monitor::{ExporterKind, Monitor};
use crate::harness::time::{now, sleep_until};
use crate::workload::{ROUND, Workload};

/// The pause after the traffic, in seconds, in which the brokers complete its requests.
const SETTLE_SECONDS: f64 = 1.0;

/// Returns whether every measured scrape succeeded.
pub fn measure_broker_costs(options: &Options, workload: &Workload) -> bool {
    let kinds = [
        ExporterKind::Kfresh,
        ExporterKind::Kminion,
        ExporterKind::KafkaExporter,
    ];
    let programs =
        Vec::from_iter((kinds.into_iter()).filter_map(|kind| options.get_program(kind, workload)));
    let (kafka, interval) = (workload.get_kafka(), options.interval.as_secs_f64());
    let first_slot = ROUND.as_secs_f64() + SETTLE_SECONDS;
    let slot_seconds = (interval - first_slot) / (programs.len() + 1) as f64;
    let mut monitors: Vec<Monitor> = Vec::new();
    let mut costs_ms = vec![Vec::new(); programs.len()];
    let mut all_succeeded = true;
    let start = now();
    for poll in 0..options.warm_up + options.repeats * options.polls {
        let poll_start = start + interval * f64::from(poll);
        // Returns the brokers' CPU seconds in the slot, and its duration.
        let measure_slot = |index: usize, action: &mut dyn FnMut()| {
            let slot_start = poll_start + first_slot + slot_seconds * index as f64;
            sleep_until(slot_start);
            let (started_at, cpu_seconds) = (now(), kafka.read_cpu_seconds());
            action();
            sleep_until(slot_start + slot_seconds);
            (kafka.read_cpu_seconds() - cpu_seconds, now() - started_at)
        };
        let traffic = workload.start_traffic();
        thread::sleep(ROUND.mul_f64(0.99));
        drop(traffic);
        let (idle_cpu_seconds, idle_seconds) = measure_slot(0, &mut || {});
        for (index, program) in programs.iter().enumerate() {
            let mut has_response = false;
            let (cpu_seconds, seconds) = measure_slot(index + 1, &mut || {
                // A monitor starts in its slot, so that its later polls are due there too.
                match monitors.get(index) {
                    Some(monitor) => monitor.process.send_signal("CONT"),
                    None => monitors.push(program.start(&workload.broker, options.interval)),
                }
                has_response = monitors[index].get("/metrics", "gzip").is_some();
            });
            monitors[index].process.send_signal("STOP");
            if poll >= options.warm_up {
                all_succeeded &= has_response;
                let idle_share = idle_cpu_seconds * seconds / idle_seconds;
                costs_ms[index].push((cpu_seconds - idle_share) * 1000.0);
            }
        }
    }
    let rows = programs.iter().zip(costs_ms);
    print_table(
        &["Monitor", "Broker CPU a poll, ms"],
        rows.map(|(program, costs)| vec![program.kind.get_name().into(), format_summary(costs)]),
    );
    all_succeeded
}
