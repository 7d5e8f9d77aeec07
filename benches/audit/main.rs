//! The ordering audit on a real broker: its rate against kcat's, bytes per entity, and its cost by
//! the number of audited topics.
//!
//! It needs `kcat` and GNU `time`, which `scripts/setup kcat time` installs.

#![allow(
    clippy::disallowed_methods,
    reason = "tests measure with their own clock"
)]

#[path = "../../tests/harness/mod.rs"]
mod harness;

#[allow(dead_code, reason = "the load benchmark uses the rest")]
#[path = "../load/figures.rs"]
mod figures;
mod formats;
mod inputs;
mod readers;
#[path = "../../tests/e2e/ordering/registry.rs"]
mod registry;

use std::thread;

use clap::Parser;

use figures::{MIB, format_summary, print_table};
use formats::Format;
use harness::time::{millis, secs};
use readers::{Cost, Input, measure_audit, measure_daemon, measure_kcat};
use registry::Registry;

#[derive(Parser)]
struct Options {
    #[arg(default_values = ["json", "avro", "protobuf"])]
    formats: Vec<Format>,
    /// The key count for each format; 0 skips the formats
    #[arg(long, default_value_t = 1_000_000)]
    keys: u64,
    /// The number of records per key
    #[arg(long, default_value_t = 3)]
    versions: u64,
    /// The entity count for the memory measurement; 0 skips it
    #[arg(long, default_value_t = 5_000_000)]
    entities: u64,
    /// Numbers of audited topics to compare, such as 200,2000
    #[arg(long, value_delimiter = ',')]
    topics: Vec<usize>,
    #[arg(long, value_name = "PATH", default_value = env!("CARGO_BIN_EXE_kfresh"))]
    kfresh: String,
    #[arg(long, default_value_t = 5)]
    repeats: usize,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Only write the topics and keep the broker running, for profiling
    #[arg(long)]
    hold: bool,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

const COST_HEADINGS: [&str; 4] = [
    "Million records a CPU-second",
    "CPU-s",
    "Elapsed s",
    "Peak MiB",
];

/// Returns `labels`, followed by a cell for each of `COST_HEADINGS`.
fn build_row(labels: &[&str], input: &Input, costs: &[&Cost]) -> Vec<String> {
    let columns: [&dyn Fn(&Cost) -> f64; 4] = [
        &|cost| input.record_count as f64 / cost.cpu_seconds / 1e6,
        &|cost| cost.cpu_seconds,
        &|cost| cost.elapsed_seconds,
        &|cost| cost.peak_mib,
    ];
    let cells = columns.map(|get_value| format_summary(costs.iter().copied().map(get_value)));
    (labels.iter().map(|&label| label.into()).chain(cells)).collect()
}

fn measure_throughput(format: Format, options: &Options, registry: &Registry) -> [Vec<String>; 3] {
    let input = inputs::write_events(format, options, registry);
    let flags = [
        "--key-field",
        "caseId",
        "--schema-registry-url",
        &registry.url,
    ];
    let measure_readers = |_| {
        [
            measure_kcat(&input),
            measure_audit(&options.kfresh, &input, &flags).0,
            measure_daemon(&options.kfresh, &input, &registry.url, millis(500)),
        ]
    };
    let runs: Vec<_> = (0..options.repeats).map(measure_readers).collect();
    [(0, "kcat"), (1, "kfresh audit"), (2, "kfresh run")].map(|(index, reader)| {
        let costs: Vec<_> = runs.iter().map(|run| &run[index]).collect();
        build_row(&[&format!("{format:?}"), reader], &input, &costs)
    })
}

/// Measures peak RSS minus that of a run with a 1 MiB state limit.
fn measure_entity_memory(options: &Options) {
    let input = inputs::write_entities(options.entities);
    let measure = |limit| measure_audit(&options.kfresh, &input, &["--ordering-memory", limit]);
    let (cost, entity_count) = measure("64GiB");
    assert_eq!(entity_count, options.entities);
    let baseline_mib = measure("1MiB").0.peak_mib - 1.0;
    println!(
        "\n{entity_count} entities: {:.1} bytes each at the peak ({:.0} MiB, and {baseline_mib:.0} MiB without state)",
        (cost.peak_mib - baseline_mib) * MIB / entity_count as f64,
        cost.peak_mib,
    );
}

fn measure_topic_count(topic_count: usize, options: &Options, registry: &Registry) -> Vec<String> {
    let input = inputs::write_many_topics(topic_count, options);
    let costs: Vec<_> = (0..options.repeats)
        .map(|_| measure_daemon(&options.kfresh, &input, &registry.url, secs(2)))
        .collect();
    let costs: Vec<_> = costs.iter().collect();
    build_row(&[&topic_count.to_string()], &input, &costs)
}

fn hold_inputs(options: &Options, registry: &Registry) -> ! {
    println!("Schema registry: {}", registry.url);
    let events = (options.formats.iter()).map(|&f| inputs::write_events(f, options, registry));
    let topics = (options.topics.iter()).map(|&count| inputs::write_many_topics(count, options));
    let print_input = |input: &Input| println!("{} at {}", input.topic, input.scenario.brokers());
    let _inputs: Vec<_> = events.chain(topics).inspect(print_input).collect();
    println!("The topics are written. Ctrl-C ends the broker.");
    loop {
        thread::park();
    }
}

fn main() {
    let options = &Options::parse();
    let registry = &Registry::start(&[]);
    if options.hold {
        hold_inputs(options, registry);
    }
    if options.keys > 0 {
        print_table(
            &[&["Format", "Reader"], &COST_HEADINGS[..]].concat(),
            (options.formats.iter())
                .flat_map(|&format| measure_throughput(format, options, registry)),
        );
    }
    if options.entities > 0 {
        measure_entity_memory(options);
    }
    if !options.topics.is_empty() {
        print_table(
            &[&["Audited topics"], &COST_HEADINGS[..]].concat(),
            (options.topics.iter()).map(|&count| measure_topic_count(count, options, registry)),
        );
    }
}
