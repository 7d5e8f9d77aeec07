//! CPU, memory, broker traffic and response latency, with all monitors running concurrently.

use std::collections::HashMap;
use std::thread;

use crate::Options;
use crate::figures::{MIB, format_number, format_summary, measure_elapsed_millis, print_table};
use crate::harness::monitor::{ExporterKind, GroupPartition, Monitor};
use crate::harness::proxy::{Proxy, Traffic};
use crate::harness::scrape::select_metric;
use crate::harness::time::{now, secs, sleep_until};
use crate::workload::{ExpectedLag, Workload};

struct ProxiedMonitor {
    monitor: Monitor,
    proxy: Option<Proxy>,
}

/// A monitor's cumulative counters at a period boundary.
struct CounterSample {
    at: f64,
    cpu_seconds: f64,
    traffic: Option<Traffic>,
}

struct Measurements {
    samples: Vec<CounterSample>,
    scrapes_ms: Vec<f64>,
    peak_mib: f64,
}

/// Returns whether kfresh's lags were correct.
pub fn measure_costs(options: &Options, workload: &Workload) -> bool {
    let kinds = [
        ExporterKind::Kfresh,
        ExporterKind::Kminion,
        ExporterKind::KlagRate,
        ExporterKind::KafkaExporter,
    ];
    let programs = kinds
        .into_iter()
        .filter_map(|kind| options.get_program(kind, workload));
    let mut exporters: Vec<_> = programs
        .map(|program| {
            let (broker, proxy) = options.connect_broker(workload);
            ProxiedMonitor {
                monitor: program.start(&broker, options.interval),
                proxy,
            }
        })
        .collect();

    // Traffic has not started, so the expected lags are constant.
    let expected = workload.compute_expected_lags();
    exporters.retain(|exporter| exporter.wait_for_correct_lags(&expected, options));
    let Some(kfresh) = exporters
        .first()
        .filter(|first| first.monitor.kind == ExporterKind::Kfresh)
    else {
        return false;
    };

    let _traffic = workload.start_traffic();
    let start = now();
    let stagger = options.interval.as_secs_f64() / exporters.len() as f64;
    let (measured, probe_bytes) = thread::scope(|scope| {
        let runs: Vec<_> = (exporters.iter().zip(0..))
            .map(|(exporter, n)| {
                scope.spawn(move || {
                    exporter.collect_measurements(start + stagger * f64::from(n), options)
                })
            })
            .collect();
        // Scrape outside the measured periods, so that kfresh's CPU time excludes it.
        sleep_until(start + options.interval.as_secs_f64() * (f64::from(options.warm_up) - 0.5));
        let probe_bytes = kfresh.fetch_probe_bytes();
        (
            runs.into_iter()
                .map(|run| run.join().unwrap())
                .collect::<Vec<_>>(),
            probe_bytes,
        )
    });
    let (first_at, first_bytes) = probe_bytes;
    let (at, bytes) = kfresh.fetch_probe_bytes();
    let probe_bytes = (bytes - first_bytes) / (at - first_at) * options.interval.as_secs_f64();

    print_costs(&exporters, &measured, options);
    println!(
        "\nkfresh read {} MiB of records a poll for freshness.",
        format_number(probe_bytes / MIB)
    );
    print_scrapes(&exporters, &measured, options);
    true
}

impl ProxiedMonitor {
    fn wait_for_correct_lags(
        &self,
        expected: &HashMap<GroupPartition, ExpectedLag>,
        options: &Options,
    ) -> bool {
        let kind = self.monitor.kind;
        let deadline = now() + options.timeout.as_secs_f64();
        loop {
            let lags = self
                .monitor
                .scrape()
                .map(|scrape| kind.index_by_partition(&scrape, kind.get_lag_metric_name()));
            let lags = lags.unwrap_or_default();
            let correct = expected
                .iter()
                .filter(|(group_partition, expected)| {
                    lags.get(group_partition) == Some(&expected.lag)
                })
                .count();
            if correct == expected.len() {
                println!(
                    "{} reports the correct lag for all {correct} group partitions.",
                    kind.get_name()
                );
                return true;
            }
            if now() > deadline {
                let (name, all, timeout) = (kind.get_name(), expected.len(), options.timeout);
                println!(
                    "{name} is excluded: after {timeout:?}, {correct} of {all} lags are correct."
                );
                eprintln!("{}", self.monitor.process.read_log_tail());
                return false;
            }
            thread::sleep(secs(2));
        }
    }

    /// Scrapes once per interval, as Prometheus does, and samples counters at period boundaries.
    fn collect_measurements(&self, start: f64, options: &Options) -> Measurements {
        let (mut samples, mut scrapes_ms) = (Vec::new(), Vec::new());
        let last = options.warm_up + options.repeats * options.polls;
        for poll in 0..=last {
            sleep_until(start + options.interval.as_secs_f64() * f64::from(poll));
            let measured = poll.checked_sub(options.warm_up);
            if measured.is_some_and(|poll| poll % options.polls == 0) {
                samples.push(CounterSample {
                    at: now(),
                    cpu_seconds: self.monitor.process.read_cpu_seconds(),
                    traffic: self.proxy.as_ref().map(Proxy::get_traffic),
                });
            }
            if poll < last {
                let elapsed_ms = self.measure_scrape_millis("gzip");
                scrapes_ms.extend(measured.and(elapsed_ms));
            }
        }
        Measurements {
            samples,
            scrapes_ms,
            peak_mib: self.monitor.process.read_peak_resident_mib(),
        }
    }

    fn measure_scrape_millis(&self, encoding: &str) -> Option<f64> {
        let mut body = Vec::new();
        let elapsed_ms = measure_elapsed_millis(|| {
            self.monitor
                .get("/metrics", encoding)
                .map(|response| body = response.body)
        });
        // A monitor whose polls time out responds quickly with no lag series: exclude that.
        let empty = str::from_utf8(&body)
            .is_ok_and(|text| !text.contains(self.monitor.kind.get_lag_metric_name()));
        if empty {
            println!(
                "A scrape of {} failed or had no lags.",
                self.monitor.kind.get_name()
            );
        }
        elapsed_ms.filter(|_| !empty)
    }

    /// Returns the current time and the bytes that kfresh's probes have fetched.
    fn fetch_probe_bytes(&self) -> (f64, f64) {
        let scrape = self.monitor.scrape().expect("a scrape of kfresh");
        (
            now(),
            scrape.sum(&select_metric("kfresh_read_bytes_total").label("purpose", "probe")),
        )
    }
}

fn print_costs(exporters: &[ProxiedMonitor], measured: &[Measurements], options: &Options) {
    let interval = options.interval.as_secs_f64();
    let rows = exporters.iter().zip(measured).map(|(exporter, measured)| {
        let growth = |seconds: f64, total: &dyn Fn(&CounterSample) -> Option<f64>| {
            format_summary(measured.samples.windows(2).filter_map(|bounds| {
                let delta = total(&bounds[1])? - total(&bounds[0])?;
                Some(delta / (bounds[1].at - bounds[0].at) * seconds)
            }))
        };
        let per_poll =
            |total: fn(&Traffic) -> f64| growth(interval, &|at| at.traffic.as_ref().map(total));
        vec![
            exporter.monitor.kind.get_name().into(),
            growth(60.0, &|at| Some(at.cpu_seconds)),
            format_number(measured.peak_mib),
            per_poll(|traffic| traffic.requests as f64),
            per_poll(|traffic| traffic.bytes as f64 / MIB),
            per_poll(|traffic| traffic.fetch_bytes as f64 / MIB),
        ]
    });
    let (repeats, polls) = (options.repeats, options.polls);
    println!("\nMedians (least-greatest) of {repeats} periods of {polls} polls of {interval} s.");
    let headings = [
        "Monitor",
        "CPU-s a minute",
        "Peak MiB",
        "Requests a poll",
        "MiB a poll",
        "Of that, fetched",
    ];
    print_table(&headings, rows);
}

fn print_scrapes(exporters: &[ProxiedMonitor], measured: &[Measurements], options: &Options) {
    let rows = exporters.iter().zip(measured).map(|(exporter, measured)| {
        let alone = |encoding| {
            format_summary(
                (0..options.repeats).filter_map(|_| exporter.measure_scrape_millis(encoding)),
            )
        };
        vec![
            exporter.monitor.kind.get_name().into(),
            format_summary(measured.scrapes_ms.iter().copied()),
            alone("gzip"),
            alone("identity"),
        ]
    });
    let headings = [
        "Scrape, ms",
        "gzip, in the periods",
        "gzip, alone",
        "Plain, alone",
    ];
    print_table(&headings, rows.collect::<Vec<_>>());
}
