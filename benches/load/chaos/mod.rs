//! Runs kfresh on a three-broker cluster under repeated fault injection, with groups whose expected
//! values are known. A series may be absent, but an exported value must be correct.

mod faults;

use std::collections::BTreeMap;
use std::ops::Range;
use std::thread;
use std::time::Duration;

use serde_json::json;

use crate::figures::{compute_median, format_number, format_summary, print_table};
use crate::harness::http;
use crate::harness::kafka::Kafka;
use crate::harness::kfresh::Kfresh;
use crate::harness::producer::Record;
use crate::harness::scenario::{Group, Scenario, Topic};
use crate::harness::scrape::{Scrape, select_metric};
use crate::harness::time::{
    BackgroundTask, WAIT_TIMEOUT, measure_interval, millis, now, retry_until_ok, secs,
};
use faults::{CHURN, Faults};

const REPLICAS: [&[i32]; 3] = [&[1, 2, 3], &[2, 3, 1], &[3, 1, 2]];
const INTERVAL: f64 = 2.0;
/// The minimum lag of the trailing groups on the live topic.
const TRAILING_LAG: i64 = 500;
/// Groups per topic: enough that each broker coordinates some of each kind.
const GROUPS: usize = 8;

const UNMEASURED: &str = "kfresh_consumer_unmeasured_partitions";
/// Metrics that must stay 0 during the run.
const FINDINGS: [&str; 9] = [
    "kfresh_consumer_rewinds_total",
    "kfresh_consumer_expired_offsets_total",
    "kfresh_consumer_ahead_of_log",
    "kfresh_sequence_gaps_total",
    "kfresh_sequence_out_of_order_total",
    "kfresh_sequence_duplicates_total",
    "kfresh_split_keys_total",
    "kfresh_producer_null_key_total",
    "kfresh_hot_partition",
];

/// A static topic with idle groups, and a live topic with trailing groups.
struct Fixtures {
    static_topic: Topic,
    write_interval: Range<f64>,
    idle_groups: Vec<Group>,
    live_topic: Topic,
    trailing_groups: Vec<Group>,
}

#[derive(Default)]
struct RunStats {
    scrapes_ms: Vec<f64>,
    /// Seconds since the last successful poll, at each scrape.
    staleness: Vec<f64>,
    failed_scrapes: u32,
    complete_scrapes: u32,
    values: u64,
    /// The number of incorrect values per series.
    incorrect_counts: BTreeMap<String, u32>,
    crashes: u32,
    resident_mib: Vec<f64>,
    sockets: Vec<f64>,
}

/// Returns true if there was no crash, failed scrape, incorrect value or stale series.
pub fn run_chaos_test(binary: &str, seed: u64, duration: Duration) -> bool {
    let kafka = (Kafka::builder().brokers(3))
        .property("min.insync.replicas", "2")
        .property("leader.imbalance.check.interval.seconds", "10")
        .start();
    let scenario = Scenario::on(&kafka);
    let fixtures = Fixtures::new(&scenario);
    let _traffic = fixtures.start_traffic();
    let policy = format!(
        "topics:\n  {}:\n    ordering: {{sequenceField: version, guaranteedWithinKey: true}}\n",
        fixtures.live_topic
    );
    let settings = scenario
        .configure_kfresh()
        .binary(binary)
        .interval(&format!("{INTERVAL}s"))
        .window("40s");
    let mut kfresh = settings.policy(policy).start();
    kfresh.wait_until("every value", |scrape| fixtures.is_complete(scrape));

    let mut stats = RunStats::default();
    let topics = [
        fixtures.static_topic.name.as_str(),
        &fixtures.live_topic.name,
    ];
    let faults = thread::scope(|scope| {
        let injector =
            scope.spawn(|| Faults::new(&scenario, &topics, seed).run_fault_injection(duration));
        while !injector.is_finished() {
            stats.record_scrape(&mut kfresh, &fixtures);
            thread::sleep(secs(1));
        }
        injector.join().unwrap()
    });
    let recovered = retry_until_ok(WAIT_TIMEOUT, || {
        thread::sleep(secs(1));
        let scrape = stats.record_scrape(&mut kfresh, &fixtures);
        let is_recovered =
            |scrape: &Scrape| fixtures.is_complete(scrape) && !scrape.text.contains(CHURN);
        scrape.filter(is_recovered).ok_or(())
    });

    print_table(
        &["Fault", "Times"],
        faults
            .iter()
            .map(|(fault, n)| vec![format!("{fault:?}"), n.to_string()]),
    );
    stats.print_summary(recovered.is_ok(), kfresh.read_logs().lines().count());
    if recovered.is_err() {
        eprintln!("{}\n{}", kfresh.scrape(), kfresh.process.read_log_tail());
    }
    recovered.is_ok()
        && stats.crashes == 0
        && stats.failed_scrapes == 0
        && stats.incorrect_counts.is_empty()
}

impl Fixtures {
    fn new(scenario: &Scenario) -> Self {
        let (static_topic, live_topic) = (
            scenario.create_topic_with_replicas("still", &REPLICAS),
            scenario.create_topic_with_replicas("live", &REPLICAS),
        );
        let write_interval = measure_interval(|| {
            (0..3).for_each(|partition| static_topic.append_records(partition, 100))
        });
        live_topic.send((0..3 * TRAILING_LAG as u64).map(build_event));
        let groups = |kind, topic, commit| {
            let groups = (0..GROUPS).map(|n| scenario.register_group(&format!("{kind}-{n}")));
            groups
                .inspect(|group| group.commit_partition_offsets(topic, [commit; 3]))
                .collect()
        };
        Self {
            idle_groups: groups("parked", &static_topic, 58),
            trailing_groups: groups("held", &live_topic, 0),
            static_topic,
            write_interval,
            live_topic,
        }
    }

    fn start_traffic(&self) -> [BackgroundTask; 2] {
        let (live_topic, trailing_groups) = (self.live_topic.clone(), self.trailing_groups.clone());
        let mut highest = [0; 3];
        let follow = move || {
            let commits =
                [0, 1, 2].map(|partition| live_topic.fetch_end_offset(partition) - TRAILING_LAG);
            // Keep commits monotonic: a former leader can return a stale high watermark.
            highest = [0, 1, 2].map(|n| commits[n].max(highest[n]));
            trailing_groups
                .iter()
                .for_each(|group| group.commit_partition_offsets(&live_topic, highest));
        };
        [
            self.live_topic
                .produce_at_rate(150.0, |n| build_event(n + 3 * TRAILING_LAG as u64)),
            BackgroundTask::spawn_periodic(millis(1000), follow),
        ]
    }

    fn is_complete(&self, scrape: &Scrape) -> bool {
        let unmeasured = select_metric(UNMEASURED);
        let measured = |topic| {
            let groups = scrape.find_matching_samples(&unmeasured.clone().topic(topic));
            groups.iter().filter(|group| group.value == 0.0).count() == GROUPS
        };
        measured(&self.static_topic) && measured(&self.live_topic)
    }

    /// Calls `record_result(series, value, is_correct)` for each series with an expected value.
    fn check_values(&self, scrape: &Scrape, mut record_result: impl FnMut(String, f64, bool)) {
        let lag = select_metric("kfresh_consumer_lag");
        // Values are exported for up to three failed polls, and a poll can block until a timeout.
        let tolerance = 4.0 * INTERVAL + scrape.sum(&select_metric("kfresh_poll_duration_seconds"));
        let ages = scrape.get_poll_time() - self.write_interval.end - tolerance
            ..now() - self.write_interval.start + INTERVAL;
        for sample in &scrape.samples {
            let (name, value) = (sample.name.as_str(), sample.value);
            let is_static = sample.get_label("topic") == self.static_topic.name;
            let is_live = sample.get_label("topic") == self.live_topic.name;
            let correct = match name {
                _ if !is_static && !is_live => continue,
                _ if FINDINGS.contains(&name) => value == 0.0,
                "kfresh_consumer_lag" | "kfresh_consumer_max_lag" if is_static => value == 42.0,
                "kfresh_consumer_total_lag" if is_static => value == 126.0,
                "kfresh_consumer_max_lag_seconds" if is_static => {
                    let unmeasured =
                        select_metric(UNMEASURED).group(sample.get_label("consumer_group"));
                    // With an unmeasured partition, the value is only a lower bound.
                    ages.contains(&value) || value < ages.end && scrape.sum(&unmeasured) > 0.0
                }
                "kfresh_consumer_lag" => value >= TRAILING_LAG as f64,
                "kfresh_consumer_status" => value == 0.0 || sample.get_label("status") != "missing",
                _ => continue,
            };
            record_result(format!("{name}{:?}", sample.labels), value, correct);
        }
        for group in self.idle_groups.iter().chain(&self.trailing_groups) {
            let info_count = scrape
                .find_matching_samples(&group.select_metric("kfresh_consumer_info"))
                .len();
            record_result(
                format!("the number of consumer_info series of {group}"),
                info_count as f64,
                info_count == 1,
            );
            let lags = scrape
                .find_matching_samples(&lag.clone().group(group))
                .len();
            record_result(
                format!("the number of lag series of {group}"),
                lags as f64,
                lags <= 3,
            );
        }
    }
}

/// Builds record `n` of an ordered stream: 300 entities, each on one partition.
fn build_event(n: u64) -> Record {
    let entity = n % 300;
    let record = Record::keyed(format!("entity-{entity}")).partition((entity % 3) as i32);
    record.json(json!({"version": n / 300 + 1}))
}

impl RunStats {
    fn record_scrape(&mut self, kfresh: &mut Kfresh, fixtures: &Fixtures) -> Option<Scrape> {
        if let Some(status) = kfresh.process.get_exit_status() {
            println!(
                "kfresh crashed: {status}\n{}",
                kfresh.process.read_log_tail()
            );
            self.crashes += 1;
            kfresh.restart();
        }
        let started_at = now();
        let Some(response) = http::get(&kfresh.get_url("/metrics"), &[])
            .ok()
            .filter(|response| response.status == 200)
        else {
            self.failed_scrapes += 1;
            return None;
        };
        self.scrapes_ms.push((now() - started_at) * 1000.0);
        self.resident_mib.push(kfresh.process.read_resident_mib());
        self.sockets
            .push(kfresh.process.count_open_sockets() as f64);

        let scrape = Scrape::parse(response.text());
        self.staleness.push(now() - scrape.get_poll_time());
        self.complete_scrapes += u32::from(fixtures.is_complete(&scrape));
        fixtures.check_values(&scrape, |series, value, correct| {
            self.values += 1;
            if !correct {
                let times = self.incorrect_counts.entry(series.clone()).or_default();
                if *times == 0 {
                    println!("Wrong: {series} is {value}");
                }
                *times += 1;
            }
        });
        Some(scrape)
    }

    fn print_summary(&self, recovered: bool, log_lines: usize) {
        // Skips the first 20% of samples, while buffers and histories are still growing.
        let drift = |values: &[f64]| {
            let fifth = values.len().div_ceil(5);
            let medians = values
                .chunks(fifth)
                .skip(1)
                .map(|part| format_number(compute_median(part)));
            medians.collect::<Vec<_>>().join(", ")
        };
        let scrapes = self.scrapes_ms.len();
        let rows = [
            ("Crashes", self.crashes.to_string()),
            (
                "Wrong values",
                format!(
                    "{} of {}",
                    self.incorrect_counts.values().sum::<u32>(),
                    self.values
                ),
            ),
            ("Failed scrapes", self.failed_scrapes.to_string()),
            (
                "Scrapes with every group measured",
                format!("{} of {scrapes}", self.complete_scrapes),
            ),
            (
                "Seconds since the last good poll",
                format_summary(self.staleness.iter().copied()),
            ),
            (
                "Scrape, ms",
                format_summary(self.scrapes_ms.iter().copied()),
            ),
            (
                "Resident MiB, in each fifth after the first",
                drift(&self.resident_mib),
            ),
            (
                "Sockets, in each fifth after the first",
                drift(&self.sockets),
            ),
            ("Log lines", log_lines.to_string()),
            (
                "Whole again at the end, with nothing left over",
                recovered.to_string(),
            ),
        ];
        print_table(
            &["kfresh", "Result"],
            rows.map(|(name, value)| vec![name.into(), value]),
        );
    }
}
