//! Golden tests of the scrape and docs/metrics.md. `UPDATE=1` rewrites the files.

use std::sync::Arc;

use kfresh::metrics::catalog;
use kfresh::report::exposition;
use kfresh::report::exposition::ExpositionOptions;
use kfresh::report::text::TextWriter;

use crate::golden::assert_file_matches;
use crate::simulation::*;

pub fn render_scrape(simulation: &Simulation, options: &ExpositionOptions) -> String {
    let mut out = TextWriter::default();
    exposition::write_metrics(&[Arc::new(simulation.snapshot.clone())], options, &mut out);
    String::from_utf8(out.into_bytes()).unwrap()
}

/// Simulates 10 minutes of traffic with the group stalled on the last partition.
fn simulate_last_partition_stall(partitions: usize, policy: &str) -> Simulation {
    let mut simulation = Simulation::new(partitions, policy);
    simulation.simulate_duration(10 * MINUTE, |simulation, _| {
        let entry = Entry {
            arrival: simulation.now,
            timestamp: Some(simulation.now),
            deliverable: true,
        };
        simulation
            .logs
            .iter_mut()
            .for_each(|log| log.entries.push(entry));
        simulation.commit_end_offsets();
        simulation.logs[partitions - 1].commit = Some(0);
    });
    simulation
}

const POLICY: &str = "
topics:
  orders:
    owner: shop
    labels: {tier: gold}
    runbookUrl: https://example.com/orders
    producer: {maxSilence: 1h}
    partitions: {count: 3}
    consumers:
      billing: {freshness: 2m, maxLag: 500}
";

#[test]
fn stalled_group_scrape_matches_golden_file() {
    let options = ExpositionOptions {
        owner_info: true,
        ..ExpositionOptions::default()
    };
    let text = render_scrape(&simulate_last_partition_stall(2, POLICY), &options)
        .replace(env!("CARGO_PKG_VERSION"), "VERSION");
    assert_file_matches("tests/simulation/stalled.prom", &text);
}

#[test]
fn series_limit_drops_healthy_partitions_except_in_declared_groups() {
    let count_lag_series = |text: &str| {
        text.lines()
            .filter(|line| line.starts_with("kfresh_consumer_lag{"))
            .count()
    };
    let options = ExpositionOptions {
        max_series: 40,
        ..ExpositionOptions::default()
    };
    let capped = render_scrape(&simulate_last_partition_stall(50, ""), &options);
    assert!((1..10).contains(&count_lag_series(&capped)), "{capped}");
    assert!(
        capped.contains("partition=\"49\"} 600\n")
            && !capped.contains("dropped_series{kafka_cluster=\"default\"} 0")
    );
    assert_eq!(
        count_lag_series(&render_scrape(
            &simulate_last_partition_stall(50, POLICY),
            &options
        )),
        50
    );
}

#[test]
fn metrics_reference_matches_catalog() {
    let page =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/metrics.md")).unwrap();
    let (prose, _) = page.split_once("| Metric |").unwrap();
    let rows = catalog::ALL.iter().map(|metric| {
        let labels: Vec<_> = metric
            .labels
            .iter()
            .filter(|&&label| label != "kafka_cluster")
            .copied()
            .collect();
        format!(
            "| `{}` | {} | {} |\n",
            metric.name,
            labels.join(", "),
            metric.help
        )
    });
    assert_file_matches(
        "docs/metrics.md",
        &format!(
            "{prose}| Metric | Labels | Meaning |\n|---|---|---|\n{}",
            rows.collect::<String>()
        ),
    );
}

#[test]
fn total_lag_is_absent_while_a_partition_is_unmeasured() {
    let mut simulation = Simulation::new(2, "");
    simulation.produce_records(42);
    let has_total_lag = |simulation: &mut Simulation| {
        simulation.simulate_duration(MINUTE, |_, _| ());
        render_scrape(simulation, &ExpositionOptions::default())
            .contains("\nkfresh_consumer_total_lag{")
    };
    assert!(has_total_lag(&mut simulation));
    simulation.logs[1].leaderless = true;
    assert!(!has_total_lag(&mut simulation));
}
