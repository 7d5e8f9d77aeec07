//! The detection accuracy for hot partitions and keys, and the cost of sampling a busy topic.
//!
//! `cargo bench --bench skew` runs every part; `-- simulated`, `-- bytes` or `-- broker` runs one.

#![allow(
    clippy::disallowed_methods,
    reason = "tests measure with their own clock"
)]

mod broker;
#[path = "../../tests/harness/mod.rs"]
mod harness;
#[path = "../../tests/skew/simulation.rs"]
mod simulation;
#[path = "../../tests/skew/trials.rs"]
mod trials;

use std::ops::Range;

use kfresh::model::Partition;
use trials::{SizeDistribution, UniformTraffic};

/// Returns `count` seeds that are disjoint from the seeds of the tests.
fn get_seed_range(count: u64) -> Range<u64> {
    1_000_000..1_000_000 + count
}

fn main() {
    let only = std::env::args().skip(1).find(|arg| !arg.starts_with('-'));
    let parts: [(&str, fn()); 3] = [
        ("simulated", run_simulations),
        ("bytes", run_byte_simulations),
        ("broker", broker::run_benchmark),
    ];
    let chosen = parts
        .iter()
        .filter(|(name, _)| only.as_deref().is_none_or(|only| only == *name));
    let ran = chosen.map(|(_, run)| run()).count();
    assert!(ran > 0, "the parts are `simulated`, `bytes` and `broker`");
}

fn compute_quantile(sorted: &[f64], part: f64) -> f64 {
    sorted[((sorted.len() - 1) as f64 * part).round() as usize]
}

fn run_simulations() {
    println!(
        "| Traffic, 200 topics | Keys with 5% or more | Found | Within 2 points | Median error | Worst |"
    );
    println!("|---|---|---|---|---|---|");
    for (name, zipf) in [("Zipf", true), ("Uniform, with one hot key", false)] {
        let keys: Vec<_> = get_seed_range(200)
            .flat_map(|seed| trials::compute_ratio_errors(seed, zipf))
            .collect();
        let mut points: Vec<f64> = keys.iter().flatten().map(|error| error * 100.0).collect();
        points.sort_by(f64::total_cmp);
        let close = points.iter().filter(|error| **error <= 2.0).count();
        let (median, worst) = (
            compute_quantile(&points, 0.5),
            compute_quantile(&points, 1.0),
        );
        println!(
            "| {name} | {} | {} | {close} | {median:.2} | {worst:.2} |",
            keys.len(),
            points.len()
        );
    }

    println!("\n| Evenly loaded, 500 topics for an hour | Ever called hot |\n|---|---|");
    for kind in UniformTraffic::ALL {
        let alarms = get_seed_range(500)
            .filter(|seed| kind.reports_hot_partition(*seed, 12))
            .count();
        println!("| {kind:?} | {alarms} ({:.1}%) |", alarms as f64 / 5.0);
    }

    let skewed: Vec<_> = get_seed_range(200).map(trials::measure_detection).collect();
    let polls = skewed.iter().filter_map(|(polls, _)| *polls);
    let mut seconds: Vec<_> = polls
        .map(|polls| polls as f64 * simulation::INTERVAL.as_secs_f64())
        .collect();
    seconds.sort_by(f64::total_cmp);
    println!(
        "\nOf 200 partitions with 3 to 10 times the others' load, {} were called hot, after {} s \
         (median) to {} s (worst); {} topics had more than one episode.\n",
        seconds.len(),
        compute_quantile(&seconds, 0.5),
        compute_quantile(&seconds, 1.0),
        skewed.iter().filter(|(_, episodes)| *episodes > 1).count(),
    );
}

fn run_byte_simulations() {
    println!("| Sizes | Even for 15 minutes, of 25: ever hot | 10 times as large, of 10: hot |");
    println!("|---|---|---|");
    for distribution in SizeDistribution::ALL {
        let false_count = get_seed_range(25)
            .filter(|&seed| !distribution.list_hot_partitions(seed, 1.0, 3).is_empty())
            .count();
        let detected_count = get_seed_range(10)
            .filter(|&seed| {
                distribution
                    .list_hot_partitions(seed, 10.0, 3)
                    .contains(&Partition(0))
            })
            .count();
        println!("| {distribution:?} | {false_count} | {detected_count} |");
    }
}
