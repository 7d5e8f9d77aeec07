//! The freshness accuracy of kfresh and klag-exporter for several traffic patterns on a real
//! broker. All patterns and monitors run concurrently, in real time, with a short poll interval.

#![allow(
    clippy::disallowed_methods,
    reason = "tests measure with their own clock"
)]

#[path = "../../tests/harness/mod.rs"]
mod harness;

mod traffic;

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use clap::Parser;
use humantime::parse_duration;

use harness::java::get_kafka_version;
use harness::kafka::Kafka;
use harness::monitor::{ExporterKind, Program};
use harness::scenario::Scenario;
use harness::time::{millis, now, sleep_until};
use traffic::{Stream, TrafficPattern};

#[derive(Parser)]
#[command(name = "cargo bench --bench accuracy --")]
struct Options {
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[arg(long, value_name = "PATH", default_value = env!("CARGO_BIN_EXE_kfresh"))]
    kfresh: String,
    #[arg(long, value_name = "PATH")]
    klag_exporter: Option<String>,
    /// The poll interval. Traffic timing scales with it, and the run takes 90 intervals
    #[arg(long, value_parser = parse_duration, default_value = "2s")]
    interval: Duration,
    /// Passed by Cargo
    #[arg(long, hide = true)]
    bench: bool,
}

/// The start times of the cold monitors and of scoring, and the run's end time, in poll intervals.
const COLD_START: f64 = 45.0;
const END: f64 = 90.0;
/// The maximum delay in detecting the end of a poll, in seconds.
const DETECTION_DELAY: f64 = 0.25;

#[derive(Clone, Copy, Default)]
struct Score {
    correct_count: u32,
    sample_count: u32,
    /// The maximum error in seconds, excluding missing values.
    max_error: f64,
}

fn main() -> ExitCode {
    let options = Options::parse();
    let mut programs = vec![Program {
        kind: ExporterKind::Kfresh,
        path: options.kfresh.clone(),
        args: Vec::new(),
    }];
    match &options.klag_exporter {
        Some(path) => programs.extend([ExporterKind::KlagRate, ExporterKind::KlagMessage].map(
            |kind| Program {
                kind,
                path: path.clone(),
                args: Vec::new(),
            },
        )),
        None => println!("klag-exporter is absent: no path was given."),
    }
    let scenario = Scenario::on(&Kafka::builder().start());
    let interval = options.interval.as_secs_f64();
    let mut rng = fastrand::Rng::with_seed(options.seed);
    let streams = TrafficPattern::ALL.map(|pattern| Stream::new(&scenario, pattern, interval));

    // The warm monitors have polled before the first record is written.
    let started_at = now() + 3.0 * interval;
    let columns: Vec<_> = programs
        .iter()
        .flat_map(|program| [(program, false), (program, true)])
        .collect();
    let scores: Vec<_> = thread::scope(|scope| {
        let scorers: Vec<_> = (columns.iter())
            .map(|&(program, cold)| {
                let scorer = Scorer {
                    program,
                    cold,
                    started_at,
                    interval,
                    streams: &streams,
                };
                let brokers = scenario.brokers();
                scope.spawn(move || scorer.score_monitor(brokers))
            })
            .collect();
        sleep_until(started_at);
        let _traffic: Vec<_> = streams
            .iter()
            .map(|stream| stream.start_traffic(&scenario, started_at, rng.fork()))
            .collect();
        scorers
            .into_iter()
            .map(|scorer| scorer.join().unwrap())
            .collect()
    });

    println!(
        "Kafka {}, seed {}, polls of {interval} s. The share of answers within one poll or 1% of the \
         truth, or within a second for the stalled consumer, and in brackets the worst error. \
         No answer counts as a wrong one.\n",
        get_kafka_version(),
        options.seed
    );
    print_table(&columns, &scores);
    let all_correct = scores[..2].iter().all(|column| {
        !column.is_empty()
            && column
                .values()
                .all(|score| score.correct_count == score.sample_count)
    });
    if all_correct {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

struct Scorer<'a> {
    program: &'a Program,
    cold: bool,
    started_at: f64,
    interval: f64,
    streams: &'a [Stream],
}

impl Scorer<'_> {
    /// Scores one scrape per interval against the true ages at the end of that poll.
    fn score_monitor(&self, brokers: &str) -> BTreeMap<TrafficPattern, Score> {
        let scoring_start = self.started_at + COLD_START * self.interval;
        if self.cold {
            sleep_until(scoring_start);
        }
        let kind = self.program.kind;
        let monitor = self
            .program
            .start(brokers, Duration::from_secs_f64(self.interval));
        let mut scores = BTreeMap::<TrafficPattern, Score>::new();
        let mut last_poll_timestamp = None;
        while now() < self.started_at + END * self.interval {
            thread::sleep(millis(50));
            let poll_timestamp = monitor
                .scrape()
                .and_then(|scrape| kind.get_poll_timestamp(&scrape));
            if poll_timestamp.is_none() || poll_timestamp == last_poll_timestamp {
                continue;
            }
            let first_poll = std::mem::replace(&mut last_poll_timestamp, poll_timestamp).is_none();
            let polled = now();
            sleep_until(polled + self.interval / 2.0);
            let Some(scrape) = monitor.scrape().filter(|_| polled >= scoring_start) else {
                continue;
            };
            let ages = kind.index_by_partition(&scrape, &kind.get_time_lag_metric_name());
            // Until it observes an append, no monitor can distinguish a mirror from a backlog.
            let is_scored =
                |stream: &&Stream| !(first_poll && stream.pattern == TrafficPattern::Mirrored);
            for stream in self.streams.iter().filter(is_scored) {
                for (group_partition, true_ages) in stream.compute_true_ages(
                    polled - DETECTION_DELAY - kind.get_poll_duration_seconds(&scrape)..polled,
                ) {
                    let actual = ages.get(&group_partition).copied();
                    if !self.score_age(
                        scores.entry(stream.pattern).or_default(),
                        stream.pattern,
                        actual,
                        &true_ages,
                    ) && kind == ExporterKind::Kfresh
                    {
                        let (at, cold) = (polled - self.started_at, self.cold);
                        eprintln!(
                            "at {at:.0} s, cold {cold}: {} is {actual:?}, not {true_ages:.1?}",
                            group_partition.0
                        );
                    }
                }
            }
        }
        scores
    }

    /// `true_ages` has one age per committed offset that the poll could have fetched.
    fn score_age(
        &self,
        score: &mut Score,
        pattern: TrafficPattern,
        actual: Option<f64>,
        true_ages: &[f64],
    ) -> bool {
        score.sample_count += 1;
        let Some(actual) = actual else { return false };
        let errors = true_ages
            .iter()
            .map(|&true_age| ((actual - true_age).abs(), true_age));
        let (error, true_age) = errors.min_by(|a, b| a.0.total_cmp(&b.0)).expect("a commit");
        let tolerance = if pattern == TrafficPattern::Stalled {
            1.0
        } else {
            self.interval.max(true_age / 100.0)
        };
        score.max_error = score.max_error.max(error);
        score.correct_count += u32::from(error <= tolerance);
        error <= tolerance
    }
}

fn print_table(columns: &[(&Program, bool)], scores: &[BTreeMap<TrafficPattern, Score>]) {
    let heading = |&(program, cold): &(&Program, bool)| {
        format!(
            "{}, {}",
            program.kind.get_name(),
            if cold { "cold" } else { "warm" }
        )
    };
    let headings: Vec<_> = columns.iter().map(heading).collect();
    println!(
        "| Traffic | {} |\n|---|{}",
        headings.join(" | "),
        "---|".repeat(columns.len())
    );
    for pattern in TrafficPattern::ALL {
        let cell = |column: &BTreeMap<TrafficPattern, Score>| match column.get(&pattern) {
            Some(Score {
                correct_count,
                sample_count,
                max_error,
            }) => {
                format!(
                    "{}% of {sample_count} ({max_error:.1} s)",
                    100 * correct_count / sample_count
                )
            }
            None => "no poll ended".into(),
        };
        println!(
            "| {pattern:?} | {} |",
            scores.iter().map(cell).collect::<Vec<_>>().join(" | ")
        );
    }
}
