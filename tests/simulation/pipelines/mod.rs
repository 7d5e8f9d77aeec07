//! End-to-end freshness and blame, against the ages that simulated records carry.

mod blame;
pub mod cluster;
mod graphs;
mod property;

use std::sync::Arc;

use kfresh::model::{MonitorScope, Snapshot};
use kfresh::report::exposition::{ExpositionOptions, write_metrics};
use kfresh::report::text::TextWriter;

use cluster::{Cluster, INTERVAL};

const CHAIN: [&str; 3] = ["first a b", "second b c", "sink c"];
const OBJECTIVE: &str = "defaults: {freshness: 1h}\ngroups: {sink: {endToEndFreshness: 2m}}";

/// Starts one instance with a policy that declares `stages`, and runs two healthy minutes.
fn start_cluster(stages: &[impl AsRef<str>], extra_policy: &str) -> Cluster {
    let mut cluster = Cluster::new(stages);
    cluster.start_instance(
        &cluster.format_policy(extra_policy),
        MonitorScope::default(),
    );
    cluster.simulate_duration(120);
    cluster
}

/// Asserts that the age of stage `index` is measured, and within one poll of the true age.
#[track_caller]
fn assert_true_age(cluster: &Cluster, index: usize) {
    let actual = cluster.get_stage(index).age.get_measured_seconds().unwrap();
    let expected = cluster.compute_true_age(index);
    assert!(
        (actual - expected as f64).abs() <= INTERVAL as f64,
        "actual={actual} expected={expected}"
    );
}

fn list_blamed_groups(cluster: &Cluster) -> Vec<&str> {
    let stages = cluster.get_snapshot().pipelines.stages.iter();
    (stages.filter(|stage| stage.blame.is_some()))
        .map(|stage| &*stage.id.group)
        .collect()
}

/// Returns the exposition lines of `snapshot` that start with one of `prefixes`.
fn list_samples(snapshot: &Snapshot, prefixes: &[&str]) -> Vec<String> {
    let mut out = TextWriter::default();
    write_metrics(
        &[Arc::new(snapshot.clone())],
        &ExpositionOptions::default(),
        &mut out,
    );
    let text = String::from_utf8(out.into_bytes()).unwrap();
    (text
        .lines()
        .filter(|line| prefixes.iter().any(|prefix| line.starts_with(prefix))))
    .map(String::from)
    .collect()
}
