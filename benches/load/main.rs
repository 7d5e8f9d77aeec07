//! Compares kfresh's resource usage with other exporters on one broker, and runs the chaos test.

#![allow(
    clippy::disallowed_methods,
    reason = "tests measure with their own clock"
)]

#[path = "../../tests/harness/mod.rs"]
mod harness;

mod broker;
mod chaos;
mod cluster;
mod cold_start;
mod commands;
mod cost;
mod daemon;
mod figures;
mod group;
mod page;
mod routes;
mod shape;
mod workload;

use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use clap::{Parser, ValueEnum};
use humantime::parse_duration;

use group::GroupType;
use harness::java::get_kafka_version;
use harness::monitor::{ExporterKind, Program};
use harness::proxy::Proxy;
use shape::Shape;
use workload::Workload;

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Size {
    /// 5 topics and 10 groups
    Small,
    /// 500 topics and 1,000 groups
    Large,
    /// 500 topics and 10,000 groups
    Tenfold,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Phase {
    /// CPU, memory, traffic and response latency
    Cost,
    /// The CPU time that each monitor costs the brokers
    Broker,
    /// kfresh's time from a cold start to correct freshness
    Cold,
    /// The cold start of klag-exporter's message mode, and the bytes of its second poll
    Message,
    /// The time that each of kfresh's one-shot commands takes
    Commands,
    /// The response time of each API route
    Routes,
    /// The time that each view of the page takes in Chromium
    Page,
}

#[derive(Parser)]
#[command(name = "cargo bench --bench load --")]
struct Options {
    /// The workload sizes. Each runs on a new broker
    #[arg(default_values = ["small", "large"])]
    workloads: Vec<Size>,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Override the workload's topic count
    #[arg(long)]
    topics: Option<usize>,
    /// Override the workload's group count
    #[arg(long)]
    groups: Option<usize>,
    /// Partitions per topic
    #[arg(long, default_value_t = 20)]
    partitions: i32,
    /// Additional groups with old commits and no members
    #[arg(long, default_value_t = 0)]
    dead_groups: usize,
    /// Records per second in each partition. 80 makes batches of 1 MB
    #[arg(long, default_value_t = 1)]
    rate: usize,
    /// Pad the names of topics and groups to this many characters
    #[arg(long, default_value_t = 0)]
    name_length: usize,
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(i32).range(1..))]
    brokers: i32,
    /// The type of the live groups
    #[arg(long, default_value = "classic")]
    group_type: GroupType,
    /// Give kfresh a policy with owners, and with pipelines of this many stages
    #[arg(long, value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(2..))]
    pipeline_length: Option<usize>,

    #[arg(long, value_name = "PATH", default_value = env!("CARGO_BIN_EXE_kfresh"))]
    kfresh: String,
    /// An extra flag for kfresh, such as --kfresh-flag=--read-budget=4MiB/s
    #[arg(long, value_name = "FLAG")]
    kfresh_flag: Vec<String>,
    #[arg(long, value_name = "PATH")]
    kminion: Option<String>,
    #[arg(long, value_name = "PATH")]
    klag_exporter: Option<String>,
    #[arg(long, value_name = "PATH")]
    kafka_exporter: Option<String>,

    #[arg(long, value_delimiter = ',', default_value = "cost,cold,message")]
    phases: Vec<Phase>,
    /// The poll and scrape interval
    #[arg(long, value_parser = parse_duration, default_value = "15s")]
    interval: Duration,
    /// The number of measurement periods, and of kfresh cold starts
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    repeats: u32,
    /// Polls in one measuring period
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u32).range(1..))]
    polls: u32,
    /// Polls before the first period
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u32).range(1..))]
    warm_up: u32,
    /// The timeout for a monitor's first correct result
    #[arg(long, value_parser = parse_duration, default_value = "60s")]
    timeout: Duration,
    /// klag-exporter's interval and poll timeout in message mode [default: 15s up to 1,000 group
    /// partitions, else 240s]
    #[arg(long, value_parser = parse_duration)]
    message_interval: Option<Duration>,
    /// The latency added to every round trip to the broker
    #[arg(long, value_parser = parse_duration, default_value = "0s")]
    latency: Duration,
    /// Connect without the proxies that count requests and bytes
    #[arg(long, conflicts_with = "latency")]
    direct: bool,
    /// Connect kfresh over TLS. Its requests and bytes are then not counted
    #[arg(long, conflicts_with_all = ["kminion", "klag_exporter", "kafka_exporter"])]
    tls: bool,
    /// Like --tls, with SCRAM authentication
    #[arg(long, conflicts_with_all = ["kminion", "klag_exporter", "kafka_exporter"])]
    sasl: bool,

    /// Measure nothing: print the broker's address and keep the workload running
    #[arg(long)]
    hold: bool,
    /// Instead of a workload, inject faults into a three-broker cluster for this duration
    #[arg(long, value_parser = parse_duration, num_args = 0..=1, default_missing_value = "20m")]
    chaos: Option<Duration>,
    /// Passed by Cargo
    #[arg(long, hide = true)]
    bench: bool,
}

impl Options {
    fn get_program(&self, kind: ExporterKind, workload: &Workload) -> Option<Program> {
        let path = match kind {
            ExporterKind::Kfresh => Some(&self.kfresh),
            ExporterKind::Kminion => self.kminion.as_ref(),
            ExporterKind::KlagRate | ExporterKind::KlagMessage => self.klag_exporter.as_ref(),
            ExporterKind::KafkaExporter => self.kafka_exporter.as_ref(),
        };
        if path.is_none() {
            println!("{} is absent: no path was given.", kind.get_name());
        }
        Some(Program {
            kind,
            path: path?.clone(),
            args: [&self.kfresh_flag[..], &workload.flags].concat(),
        })
    }

    fn build_shape(&self, size: Size) -> Shape {
        let (topics, groups) = match size {
            Size::Small => (5, 10),
            Size::Large => (500, 1000),
            Size::Tenfold => (500, 10_000),
        };
        Shape {
            topics: self.topics.unwrap_or(topics),
            partitions: self.partitions,
            groups: self.groups.unwrap_or(groups),
            group_type: self.group_type,
            dead_groups: self.dead_groups,
            rate: self.rate,
            name_length: self.name_length,
        }
    }

    fn uses_tls(&self) -> bool {
        self.tls || self.sasl
    }

    /// Returns the broker addresses for one monitor, and its proxy if it has one.
    fn connect_broker(&self, workload: &Workload) -> (String, Option<Proxy>) {
        if self.direct || self.uses_tls() {
            return (workload.broker.clone(), None);
        }
        let proxy = Proxy::start(&workload.broker);
        proxy.set_latency(self.latency);
        (proxy.bootstrap(), Some(proxy))
    }
}

fn main() -> ExitCode {
    let options = Options::parse();
    let cores = thread::available_parallelism().map_or(0, usize::from);
    println!(
        "Kafka {}, {cores} cores, seed {}.",
        get_kafka_version(),
        options.seed
    );
    let correct = match options.chaos {
        Some(duration) => chaos::run_chaos_test(&options.kfresh, options.seed, duration),
        None => options
            .workloads
            .iter()
            .all(|&size| measure_workload(&options, size)),
    };
    if correct {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

/// Returns whether kfresh's results were correct.
fn measure_workload(options: &Options, size: Size) -> bool {
    let shape = options.build_shape(size);
    println!(
        "\n## {size:?}: {shape}, {:?} of added latency\n",
        options.latency
    );
    let cluster = cluster::start_cluster(options);
    let mut workload = Workload::build(&cluster, shape, options.seed);
    if let Some(length) = options.pipeline_length {
        let policy = daemon::build_policy(shape, length).to_string();
        let path = cluster.directory.write_file("policy.yaml", policy);
        workload.flags.push(format!("--policy={path}"));
    }
    if options.hold {
        let _traffic = workload.start_traffic();
        let (address, _proxy) = options.connect_broker(&workload);
        println!("The workload is running at {address}. Ctrl-C ends it.");
        println!("kfresh's flags: {}", workload.flags.join(" "));
        loop {
            thread::park();
        }
    }
    options.phases.iter().all(|phase| match phase {
        Phase::Cost => cost::measure_costs(options, &workload),
        Phase::Broker => broker::measure_broker_costs(options, &workload),
        Phase::Cold => cold_start::measure_kfresh(options, &workload),
        Phase::Commands => commands::measure_commands(options, &workload),
        Phase::Routes => routes::measure_routes(options, &workload),
        Phase::Page => page::measure_views(options, &workload),
        Phase::Message => {
            cold_start::measure_message_mode(options, &workload);
            true
        }
    })
}
